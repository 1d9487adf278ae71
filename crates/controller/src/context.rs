//! What the decision loop and the work that it sets going share.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use cluster::{ApiError, NodeEdit};
use model::{Failure, Name, Node, Snapshot, Time};
use planner::{Answer, Memory};
use provider::{ErrorKind, Provider};
use report::Happening;
use tokio::{
    sync::{Notify, Semaphore},
    task::JoinSet,
};

use crate::{Controller, clock::Clock, readings::Readings, removal};

pub(crate) struct Context {
    pub parts: Controller,
    pub memory: RefCell<Memory>,
    pub readings: RefCell<Readings>,
    clock: RefCell<Clock>,
    lanes: RefCell<BTreeMap<Name, Rc<Lane>>>,
    /// Nodes that a repair is writing to.
    pub mending: RefCell<BTreeSet<Name>>,
    /// One for each drain that may be evicting.
    pub drain_turns: Semaphore,
    pub taint_lags: RefCell<removal::TaintLags>,
    /// Asks for a read of the cloud before the next scan.
    pub reread: Notify,
    /// Something has changed that may call for another purchase.
    pub reconsider: Notify,
    /// A scan's read has ended, and its search has not run yet.
    pub search_due: Cell<bool>,
}

/// The writes to one group, which take turns.
#[derive(Default)]
pub(crate) struct Lane {
    pub turn: tokio::sync::Mutex<()>,
    pub drained: RefCell<Vec<removal::Drained>>,
}

const NOT_LEADING: &str = "this process is no longer sure that it leads";

impl Context {
    pub(crate) fn new(parts: Controller, memory: Memory) -> Self {
        Self {
            memory: RefCell::new(memory),
            readings: RefCell::default(),
            clock: RefCell::new(Clock::new((parts.clock)())),
            lanes: RefCell::default(),
            mending: RefCell::default(),
            drain_turns: Semaphore::new((parts.config.scale_down.max_drain_parallelism as usize).clamp(1, 1 << 20)),
            taint_lags: RefCell::default(),
            reread: Notify::new(),
            reconsider: Notify::new(),
            search_due: Cell::new(false),
            parts,
        }
    }

    /// Neither the memory nor the readings may be borrowed at the time, since a jump of the clock moves both.
    pub(crate) fn now(&self) -> Time {
        let (now, jump) = self.clock.borrow_mut().read((self.parts.clock)());
        if jump != 0 {
            tracing::warn!("the clock jumped by {} s; timers go on as before", jump / 1000);
            self.memory.borrow_mut().shift(jump);
            self.readings.borrow_mut().shift(jump);
        }
        now
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot {
            cluster: self.parts.store.cluster(),
            cloud: self.readings.borrow().cloud().cloned().unwrap_or_default(),
        }
    }

    /// Changes the memory, and has it saved.
    pub(crate) fn record<T>(&self, change: impl FnOnce(&mut Memory, Time) -> T) -> T {
        let now = self.now();
        let result = change(&mut self.memory.borrow_mut(), now);
        self.parts.observer.remember(&self.memory.borrow(), now);
        result
    }

    pub(crate) fn tell(&self, happening: Happening) {
        self.parts.observer.happened(happening);
    }

    pub(crate) fn lane(&self, group: &Name) -> Rc<Lane> {
        self.lanes.borrow_mut().entry(group.clone()).or_default().clone()
    }

    pub(crate) fn check_leading(&self) -> Result<(), ApiError> {
        if (self.parts.may_act)() { Ok(()) } else { Err(ApiError::Failed(NOT_LEADING.to_owned())) }
    }

    pub(crate) async fn edit_node(&self, name: &str, edit: NodeEdit<'_>) -> Result<Option<Node>, ApiError> {
        self.check_leading()?;
        self.parts.api.edit_node(name, edit).await
    }

    /// Runs a call as a task of its own, so that it goes on while a plan is being made.
    pub(crate) async fn call<T, F>(&self, call: impl FnOnce(Arc<dyn Provider>) -> F) -> provider::Result<T>
    where
        T: Send + 'static,
        F: Future<Output = provider::Result<T>> + Send + 'static,
    {
        let mut task = JoinSet::new();
        task.spawn(call(self.parts.provider.clone()));
        let crashed = || Err(provider::Error::new(ErrorKind::Unknown, "the provider failed unexpectedly"));
        task.join_next().await.and_then(Result::ok).unwrap_or_else(crashed)
    }

    /// Sends a write, for which the caller holds the group's turn. A read that overlaps it is discarded, and a
    /// fresh one follows.
    pub(crate) async fn write<F>(
        &self,
        group: &Name,
        call: impl FnOnce(Arc<dyn Provider>, Name) -> F,
    ) -> provider::Result<()>
    where
        F: Future<Output = provider::Result<()>> + Send + 'static,
    {
        self.check_leading().map_err(|error| provider::Error::new(ErrorKind::Throttled, error))?;
        self.readings.borrow_mut().write_begins(group);
        let result = self.call(|provider| call(provider, group.clone())).await;
        self.readings.borrow_mut().write_ends(group);
        self.reread.notify_one();
        result
    }
}

pub(crate) fn failure_of(error: &provider::Error) -> Failure {
    let code = if error.code.is_empty() { "cloudProviderError" } else { &error.code };
    Failure { sold_out: error.kind == ErrorKind::SoldOut, code: code.to_owned(), message: error.message.clone() }
}

pub(crate) fn answer_of(result: &provider::Result<()>) -> Answer {
    match result {
        Ok(()) => Answer::Done,
        Err(error) if error.kind == ErrorKind::Unknown => Answer::Unknown,
        Err(error) if error.kind == ErrorKind::Throttled => Answer::Postponed,
        Err(error) => Answer::Refused(failure_of(error)),
    }
}
