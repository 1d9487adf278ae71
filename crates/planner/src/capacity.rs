//! What a plan says about the room that is kept for pods that have yet to come, and to the objects that ask for it.

use std::collections::BTreeMap;

use model::{Name, ObjectRef, Time};
use serde::Serialize;

use crate::{GroupReason, Host};

/// What room is reserved for. Earlier purposes come first to the room that there is, and real pods before all.
/// The last two are seated together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    /// A ProvisioningRequest that has been granted.
    Booking,
    /// An atomic ProvisioningRequest whose machines are on their way.
    Order,
    /// Pods that a controller is about to make.
    ExpectedPods,
    /// A ProvisioningRequest that is due for an answer.
    Request,
    Buffer,
    Headroom,
}

/// One headroom, buffer, request or workload, and the room that it has.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReservationStatus {
    /// As in `headroom/NAME` or `capacitybuffer/NAMESPACE/NAME`.
    pub subject: Name,
    pub purpose: Purpose,
    #[serde(skip)]
    pub object: Option<ObjectRef>,
    #[serde(flatten)]
    pub phase: Phase,
    /// How many pods it asks room for.
    pub wanted: u32,
    /// How many of those have room on nodes, and how many on machines that are on order or bought by this plan.
    pub ready: u32,
    pub coming: u32,
    /// Why groups do not grow for the others.
    pub obstacles: Vec<GroupReason>,
    /// The machines of this plan that it has room on.
    pub new_machines: Vec<Host>,
    /// Its share of the hourly price of the nodes that it has room on.
    pub price: f64,
}

impl ReservationStatus {
    /// The CapacityBuffer or ProvisioningRequest that it is for, which hears of it in events.
    pub fn asker(&self) -> Option<&ObjectRef> {
        self.object.as_ref().filter(|_| self.purpose != Purpose::ExpectedPods)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "phase", rename_all = "camelCase")]
pub enum Phase {
    Active {
        until: Option<Time>,
    },
    /// Its hours are about to begin.
    Preparing {
        begins: Time,
    },
    /// It is outside its hours.
    Idle {
        begins: Time,
    },
    /// It gives its room up, because pods are waiting at a limit of the cluster.
    Yielding,
}

/// Pods that have to get room together, and cannot.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Shortage {
    pub needed: u32,
    /// How many of them there is room for, with all that may be bought.
    pub possible: u32,
    /// Why groups do not grow for the others.
    pub obstacles: Vec<GroupReason>,
}

/// What an object's status has to say, and does not yet.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StatusUpdate {
    pub object: ObjectRef,
    pub statements: Vec<Statement>,
    /// For a CapacityQuota, what its nodes have of each limited resource.
    pub used: Option<BTreeMap<Name, i64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Statement {
    #[serde(flatten)]
    pub finding: Finding,
    /// In whole seconds, as the API server keeps it.
    pub since: Time,
}

/// What was found out about a ProvisioningRequest, a CapacityBuffer or a CapacityQuota. A `cause` names a field.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "finding", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Finding {
    Accepted,
    RoomFound,
    MachinesOrdered,
    MachinesReady,
    /// With `is_final`, the request is not tried again.
    NoRoom {
        shortage: Shortage,
        is_final: bool,
    },
    /// The cloud did not deliver all of an order.
    GivenBack {
        shortage: Shortage,
        is_final: bool,
    },
    /// The role may not read PodTemplates.
    TemplatesForbidden,
    RequestMalformed {
        cause: String,
    },
    BookingLost {
        cause: String,
    },
    RequestExpired,
    BookingTimedOut,
    BookingConsumed,
    BufferHeld,
    BufferNotReady,
    BufferEmpty,
    BufferLacksTemplate {
        cause: String,
    },
    BufferTooLarge {
        cause: String,
    },
    QuotaValid,
    QuotaMalformed {
        cause: String,
    },
    QuotaCounted,
    QuotaNotCounted,
}

/// A condition as upstream spells it. Other programs go by these words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConditionWords {
    pub name: &'static str,
    pub is_true: bool,
    pub reason: &'static str,
}

pub(crate) const ACCEPTED: &str = "Accepted";
pub(crate) const PROVISIONED: &str = "Provisioned";
pub(crate) const FAILED: &str = "Failed";
pub(crate) const BOOKING_EXPIRED: &str = "BookingExpired";

impl Finding {
    pub fn condition(&self) -> ConditionWords {
        let (name, is_true, reason) = match self {
            Self::Accepted => (ACCEPTED, true, "Accepted"),
            Self::RoomFound => (PROVISIONED, true, "CapacityIsFound"),
            Self::MachinesOrdered => (PROVISIONED, false, "CapacityIsOrdered"),
            Self::MachinesReady => (PROVISIONED, true, "CapacityIsProvisioned"),
            Self::NoRoom { is_final: true, .. } | Self::GivenBack { is_final: true, .. } => {
                (FAILED, true, "CapacityIsNotFound")
            }
            Self::NoRoom { .. } | Self::GivenBack { .. } => (PROVISIONED, false, "CapacityIsNotFound"),
            Self::TemplatesForbidden => (PROVISIONED, false, "FailedToCheckCapacity"),
            Self::RequestMalformed { .. } => (FAILED, true, "FailedToCreatePods"),
            Self::BookingLost { .. } => (FAILED, true, "FailedToBookCapacity"),
            Self::RequestExpired => (FAILED, true, "Expired"),
            Self::BookingTimedOut => (BOOKING_EXPIRED, true, "CapacityReservationTimeExpired"),
            Self::BookingConsumed => (BOOKING_EXPIRED, true, "CapacityBookingConsumed"),
            Self::BufferHeld => ("Provisioning", true, "FakePodsInjected"),
            Self::BufferNotReady => ("Provisioning", false, "NotReadyForProvisioning"),
            Self::BufferEmpty => ("Provisioning", false, "BufferIsEmpty"),
            Self::BufferLacksTemplate { .. } => ("Provisioning", false, "FailedToGetPodTemplate"),
            Self::BufferTooLarge { .. } => ("Provisioning", false, "FailedToMakeFakePods"),
            Self::QuotaValid => ("Valid", true, "ValidationSucceeded"),
            Self::QuotaMalformed { .. } => ("Valid", false, "ValidationFailed"),
            Self::QuotaCounted => ("Reconciled", true, "ReconciliationSucceeded"),
            Self::QuotaNotCounted => ("Reconciled", false, "ReconciliationFailed"),
        };
        ConditionWords { name, is_true, reason }
    }

    /// Whether the object does not get what it asks for.
    pub fn is_refusal(&self) -> bool {
        let words = self.condition();
        words.name == FAILED || !(words.is_true || matches!(self, Self::MachinesOrdered | Self::BufferEmpty))
    }

    /// Whether these conditions say it already.
    pub(crate) fn is_among(&self, conditions: &model::Conditions) -> bool {
        let words = self.condition();
        let cause = match self {
            Self::BufferLacksTemplate { cause } | Self::BufferTooLarge { cause } | Self::QuotaMalformed { cause } => {
                cause
            }
            _ => "",
        };
        conditions.get(words.name).is_some_and(|stored| {
            stored.is_true == words.is_true && *stored.reason == *words.reason && stored.message.contains(cause)
        })
    }

    pub(crate) fn stated_at(self, now: Time) -> Statement {
        Statement { finding: self, since: Time::from_seconds(now.seconds()) }
    }
}
