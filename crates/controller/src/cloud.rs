//! The controller's way to the cloud. Writes to one group take turns, and none passes unless this process is sure
//! that it leads and no pause forbids it.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use model::{Cloud, Failure, Name, Node};
use planner::Answer;
use provider::{ErrorKind, Provider, Tending, Victim};
use tokio::{
    sync::{Mutex, Notify, OwnedMutexGuard},
    task::JoinSet,
};

use crate::{NOT_LEADING, pause::PauseWatch, state::State};

const PAUSED: &str = "the autoscaler is paused";

pub(crate) struct CloudAccess<'a> {
    provider: Arc<dyn Provider>,
    state: &'a State<'a>,
    may_act: &'a dyn Fn() -> bool,
    pause: PauseWatch<'a>,
    locks: RefCell<BTreeMap<Name, Arc<Mutex<()>>>>,
    write_ended: Notify,
}

/// The sole right to write to one group, until it is dropped.
pub(crate) struct GroupLock {
    pub group: Name,
    _guard: OwnedMutexGuard<()>,
}

impl<'a> CloudAccess<'a> {
    pub(crate) fn new(
        provider: Arc<dyn Provider>,
        state: &'a State<'a>,
        may_act: &'a dyn Fn() -> bool,
        pause: PauseWatch<'a>,
    ) -> Self {
        Self { provider, state, may_act, pause, locks: RefCell::default(), write_ended: Notify::new() }
    }

    /// Callers get the lock in the order in which they asked for it.
    pub(crate) async fn lock(&self, group: &Name) -> GroupLock {
        let mutex = self.locks.borrow_mut().entry(group.clone()).or_default().clone();
        GroupLock { group: group.clone(), _guard: mutex.lock_owned().await }
    }

    pub(crate) async fn refresh(&self, nodes: Vec<Arc<Node>>) -> provider::Result<Cloud> {
        let provider = self.provider.clone();
        in_own_task(async move { provider.refresh(&nodes).await }).await
    }

    /// Lets the provider do its own upkeep, which may write. `None` if this process may not act.
    pub(crate) async fn tend(&self, nodes: Vec<Arc<Node>>) -> Option<provider::Result<()>> {
        let is_paused = match self.provider.tending() {
            Tending::StartsMachines => false,
            Tending::Tidies => self.is_all_paused(),
            Tending::Deletes => self.pause.current().is_some(),
        };
        if !(self.may_act)() || is_paused {
            return None;
        }
        let provider = self.provider.clone();
        Some(in_own_task(async move { provider.tend(&nodes).await }).await)
    }

    pub(crate) async fn increase(&self, lock: &GroupLock, count: u32) -> provider::Result<()> {
        self.write(lock, |provider, group| async move { provider.increase(&group, count).await }).await
    }

    pub(crate) async fn cancel(&self, lock: &GroupLock, count: u32) -> provider::Result<()> {
        self.write(lock, |provider, group| async move { provider.cancel(&group, count).await }).await
    }

    pub(crate) async fn remove(&self, lock: &GroupLock, victims: Vec<Victim>) -> provider::Result<()> {
        if self.pause.current().is_some() && !victims.iter().all(|victim| victim.failed) {
            return Err(not_sent(PAUSED));
        }
        self.write(lock, |provider, group| async move { provider.remove(&group, &victims).await }).await
    }

    /// Resolves once a write has ended since the last call, which calls for a fresh read. For one listener only.
    pub(crate) async fn write_ended(&self) {
        self.write_ended.notified().await;
    }

    fn is_all_paused(&self) -> bool {
        self.pause.current().is_some_and(|pause| pause.stops_everything())
    }

    /// A read that overlaps the write is discarded, because nobody can tell whether it shows the write.
    async fn write<F>(&self, lock: &GroupLock, call: impl FnOnce(Arc<dyn Provider>, Name) -> F) -> provider::Result<()>
    where
        F: Future<Output = provider::Result<()>> + Send + 'static,
    {
        if !(self.may_act)() {
            return Err(not_sent(NOT_LEADING));
        }
        if self.is_all_paused() {
            return Err(not_sent(PAUSED));
        }
        self.state.with_cloud_cache(|cache| cache.write_begins(&lock.group));
        let result = in_own_task(call(self.provider.clone(), lock.group.clone())).await;
        self.state.with_cloud_cache(|cache| cache.write_ends(&lock.group));
        self.write_ended.notify_one();
        result
    }
}

/// In a task of its own, a call goes on while a plan is being made. Dropping the future stops the task.
async fn in_own_task<T: Send + 'static>(
    call: impl Future<Output = provider::Result<T>> + Send + 'static,
) -> provider::Result<T> {
    let mut task = JoinSet::new();
    task.spawn(call);
    match task.join_next().await {
        Some(Ok(result)) => result,
        _ => Err(provider::Error::new(ErrorKind::Unknown, "the provider failed unexpectedly")),
    }
}

/// The error of a write that the controller held back. Like a throttled one it had no effect, and may be tried again.
pub(crate) fn not_sent(cause: &str) -> provider::Error {
    provider::Error::new(ErrorKind::Throttled, cause)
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

/// A cloud that refuses one machine of several may already have deleted the others. A denial is the exception: it
/// stops the first request, and a provider that meets one later reports the outcome as unknown. So is a refusal that
/// the provider has checked by a read.
pub(crate) fn answer_of_deletion(result: &provider::Result<()>, machines: usize) -> Answer {
    let none_went =
        result.as_ref().is_err_and(|error| error.kind == ErrorKind::Denied || error.is_seen_to_have_no_effect());
    match answer_of(result) {
        Answer::Refused(_) if machines > 1 && !none_went => Answer::Unknown,
        answer => answer,
    }
}

#[cfg(test)]
mod tests {
    use super::{Answer, ErrorKind, answer_of_deletion};

    #[test]
    fn only_a_denial_or_a_read_says_that_no_machine_of_a_batch_went() {
        let answer = |kind, machines| answer_of_deletion(&Err(provider::Error::new(kind, "no")), machines);
        assert!(matches!(answer(ErrorKind::Denied, 3), Answer::Refused(_)));
        assert!(matches!(answer(ErrorKind::Other, 1), Answer::Refused(_)));
        assert_eq!(answer(ErrorKind::Other, 3), Answer::Unknown);
        let checked = Err(provider::Error::other("no").seen_to_have_no_effect());
        assert!(matches!(answer_of_deletion(&checked, 3), Answer::Refused(_)));
    }
}
