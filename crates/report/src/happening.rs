use model::{Failure, Name, ObjectRef};
use planner::{PodRef, Removal, ScaleUp, Stay};

/// A step in carrying out a plan, worth an event, a metric or a line in the log.
#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    Increasing(ScaleUp),
    /// `pods` are those that the new machines are for.
    Increased {
        scale_up: ScaleUp,
        pods: Vec<PodRef>,
    },
    /// Follows `Increased` if some of the machines are for these CapacityBuffers or ProvisioningRequests.
    RoomOrdered {
        scale_up: ScaleUp,
        objects: Vec<ObjectRef>,
    },
    /// With `unknown`, the request may have taken effect, and later reads will tell.
    IncreaseFailed {
        scale_up: ScaleUp,
        failure: Failure,
        unknown: bool,
    },
    RemovalBegun(Removal),
    Tainted(Removal),
    Evicting {
        pod: PodRef,
    },
    /// Only for pods that the drain depends on, not for those of DaemonSets.
    Evicted {
        pod: PodRef,
    },
    EvictionFailed {
        pod: PodRef,
        error: String,
    },
    /// The cloud has accepted the deletion.
    Removed(Removal),
    RemovalFailed {
        removal: Removal,
        cause: RemovalFailure,
    },
    InstancesRemoved {
        group: Name,
        instances: Vec<Name>,
        failed: bool,
        error: Option<String>,
    },
    OrderCancelled {
        group: Name,
        count: u32,
        error: Option<String>,
    },
    /// The taint of a removal that is not under way was taken off.
    NodeRestored {
        node: Name,
        uid: Name,
        error: Option<String>,
    },
    NodeDeleted {
        node: Name,
        error: Option<String>,
    },
    /// A soft taint or a label could not be written.
    NodeUpdateFailed {
        node: Name,
        error: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RemovalFailure {
    Taint(String),
    /// A fresh look found the node needed or protected after all.
    Needed(Stay),
    Drain(String),
    Cloud(String),
    /// The cloud may have deleted the machine. The node stays tainted until reads tell.
    OutcomeUnknown(String),
}
