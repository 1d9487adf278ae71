//! What the controller has told and the renderer has not yet taken.

use std::{sync::Arc, time::Duration};

use model::{Cloud, Name, Node, ObjectKey, Pod, Table, Time};
use parking_lot::{Condvar, Mutex};
use planner::{Memory, Plan, ReplacementStatus, Retirement, ScaleUpFailure};
use report::{Happening, Intentions, Usage};
use tokio::sync::oneshot;

/// Only a log that nobody reads, and that therefore blocks, lets this many gather.
const MAX_NOTICES: usize = 20_000;
/// A plan, its first steps and the memory come one after the other. This pause makes one write of them, and lets the
/// request to the cloud go first.
const GATHER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Inbox {
    /// `None` while there is nothing to take.
    pending: Mutex<Option<Pending>>,
    arrival: Condvar,
}

/// Of each state only the latest is kept. Notices are all kept, in order.
#[derive(Default)]
pub(super) struct Pending {
    pub decision: Option<Decision>,
    /// The time of the last plan that made a search.
    pub surveyed: Option<Time>,
    /// By group id, as of that search.
    pub usages: Option<Vec<(Name, Usage)>>,
    pub memory: Option<TimedMemory>,
    /// How the last read of the cloud ended.
    pub refresh: Option<provider::Result<()>>,
    pub notices: Vec<Notice>,
    pub lost_notices: usize,
    /// Each is answered once all of the above has been rendered.
    pub flushes: Vec<oneshot::Sender<()>>,
    /// The publisher has been dropped, so nothing more will come.
    pub is_last: bool,
}

/// A plan, and the little that reports need of what it was made for.
pub(super) struct Decision {
    pub plan: Plan,
    pub nodes: Table<Name, Arc<Node>>,
    pub unbound_pods: Table<ObjectKey, Pod>,
    pub cloud: Cloud,
}

/// The memory, and what the controller's clock showed when it was copied.
pub(super) struct TimedMemory {
    pub memory: Memory,
    pub time: Time,
}

/// What happens once, as opposed to a state.
pub(super) enum Notice {
    Happening(Happening),
    Failure(ScaleUpFailure),
    Replacement(ReplacementStatus),
    Retirement(Retirement),
    /// It comes before the steps that it tells about.
    Intentions(Intentions),
}

impl Pending {
    pub(super) fn add(&mut self, notice: Notice) {
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(notice);
        } else {
            self.lost_notices += 1;
        }
    }
}

impl Inbox {
    pub(super) fn post(&self, change: impl FnOnce(&mut Pending)) {
        change(self.pending.lock().get_or_insert_default());
        self.arrival.notify_one();
    }

    /// Blocks until something is pending, or for `patience`, after which the result is empty.
    pub(super) fn take(&self, patience: Duration) -> Pending {
        self.arrival.wait_while_for(&mut self.pending.lock(), |pending| pending.is_none(), patience);
        std::thread::sleep(GATHER);
        self.pending.lock().take().unwrap_or_default()
    }
}
