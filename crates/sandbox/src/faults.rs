//! What goes wrong between the controller and the world. The faults of one group are on its [`crate::Pool`].

use std::collections::{BTreeMap, VecDeque};

use model::{Kind, Name, Time};
use provider::ErrorKind;

use crate::Delay;

/// By default nothing goes wrong.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// A third of the requests to the API server are lost, and a third of its replies.
    pub api_flaky_until: Time,
    /// A quarter of the reads of the cloud fail, most writes meet a [`Mishap`], and every call is slow.
    pub cloud_flaky_until: Time,
    /// While the cloud is flaky, how long after being sent a write that has timed out may still land. `None` keeps
    /// every write within the few seconds that the cloud's queue takes.
    pub late_landing: Option<Delay>,
    /// What the next writes to the cloud meet, in order, whether or not it is flaky.
    pub next_mishaps: VecDeque<Mishap>,
    /// Some new machines boot slowly, never join, are never listed or cannot be matched to their Node, and some
    /// launches succeed just as they are cancelled.
    pub bad_machines: bool,
    pub saves_fail_until: Time,
    /// The controller cannot be sure that it holds the Lease.
    pub leadership_in_doubt_until: Time,
    /// Of nodes, pods and budgets. Other kinds are always current.
    pub watches: BTreeMap<Kind, WatchFault>,
    pub clock_skew: ClockSkew,
    /// Each write may be the controller's last, and the save before it may be lost. The kill switches this off.
    pub kill_at_a_write: bool,
    /// Now and then the scheduler has not seen a deletion taint yet, and binds a new pod of this app to the node.
    pub binds_past_taint: Option<Name>,
    /// A webhook refuses every eviction from this node.
    pub refuses_evictions_from: Option<Name>,
}

/// What becomes of one write to the cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Refused(ErrorKind),
    /// The call times out, and the cloud never hears of it.
    RequestLost,
    /// The call times out, and the cloud carries the write out all the same.
    ReplyLost {
        lands_after: Delay,
    },
    /// The cloud says yes, and shows nothing until it gets to the write.
    Queued {
        lands_after: Delay,
    },
}

/// A watch that delivers nothing for a while.
#[derive(Clone, Copy, Debug)]
pub struct WatchFault {
    pub until: Time,
    /// It is known to be broken, as opposed to lagging in silence.
    pub is_noticed: bool,
}

/// How far the controller's clock is ahead, and until when.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockSkew {
    pub millis: i64,
    pub until: Time,
}
