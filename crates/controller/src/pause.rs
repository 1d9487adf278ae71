//! Follows the operator's pause.
//!
//! The planner obeys it through the memory. Work that is under way looks here, so that it stops without waiting for a
//! decision.

use std::{convert::Infallible, future::pending, time::Duration};

use cluster::Store;
use model::Pause;
use tokio::time::sleep;

use crate::{decisions::Wakeups, state::State};

/// The clock may jump, so the end of a pause is looked for at least this often.
const EXPIRY_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct PauseWatch<'a> {
    pub store: &'a Store,
    pub state: &'a State<'a>,
}

impl PauseWatch<'_> {
    /// The pause that holds now.
    pub(crate) fn current(self) -> Option<Pause> {
        let pause = self.store.pause().borrow().clone()?;
        pause.holds_at(self.state.now()).then_some(pause)
    }

    /// Resolves once a pause holds, which may be at once.
    pub(crate) async fn until_paused(self) -> Pause {
        let mut changes = self.store.pause();
        loop {
            if let Some(pause) = self.current() {
                return pause;
            }
            if changes.changed().await.is_err() {
                return pending().await;
            }
        }
    }

    /// Asks for a whole decision whenever a pause begins, changes or ends.
    pub(crate) async fn run(self, wakeups: &Wakeups) -> Infallible {
        let mut changes = self.store.pause();
        let mut known = self.current();
        loop {
            let can_expire = known.as_ref().is_some_and(|pause| pause.until.is_some());
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = sleep(EXPIRY_POLL), if can_expire => {}
            }
            let current = self.current();
            if current != known {
                known = current;
                wakeups.ask_for_search();
                wakeups.ask_for_decision();
            }
        }
    }
}
