//! What the controller has told and the scribe has not yet taken.

use std::{
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::Duration,
};

use model::{Name, Node, Table, Time};
use planner::{Memory, Plan, ReplacementStatus, ScaleUpFailure};
use report::Happening;
use tokio::sync::oneshot;

use crate::server::lock;

/// Only a log that nobody reads, and that therefore blocks, lets this many gather.
const MAX_NEWS: usize = 20_000;
/// A plan, its first steps and the memory come one after the other. This makes one write of them, and lets the
/// request to the cloud go first.
const GATHER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Inbox {
    /// `None` while there is nothing to take.
    mail: Mutex<Option<Mail>>,
    arrival: Condvar,
}

#[derive(Default)]
pub(super) struct Mail {
    pub plan: Option<(Plan, Table<Name, Arc<Node>>)>,
    /// The time of the last plan that made a search.
    pub surveyed: Option<Time>,
    pub memory: Option<(Memory, Time)>,
    /// How the last read of the cloud ended.
    pub refresh: Option<Option<provider::Error>>,
    pub news: Vec<News>,
    pub lost_news: usize,
    pub flushes: Vec<oneshot::Sender<()>>,
    pub closed: bool,
}

/// What happens once, as opposed to a state.
pub(super) enum News {
    Happening(Happening),
    Failure(ScaleUpFailure),
    Replacement(ReplacementStatus),
}

impl Mail {
    pub(super) fn tell(&mut self, news: News) {
        if self.news.len() < MAX_NEWS { self.news.push(news) } else { self.lost_news += 1 }
    }
}

impl Inbox {
    pub(super) fn post(&self, add: impl FnOnce(&mut Mail)) {
        add(lock(&self.mail).get_or_insert_default());
        self.arrival.notify_one();
    }

    /// Blocks until there is mail, or for `patience`, after which the mail is empty.
    pub(super) fn take(&self, patience: Duration) -> Mail {
        let waited = self.arrival.wait_timeout_while(lock(&self.mail), patience, |mail| mail.is_none());
        drop(waited.unwrap_or_else(PoisonError::into_inner));
        std::thread::sleep(GATHER);
        lock(&self.mail).take().unwrap_or_default()
    }
}
