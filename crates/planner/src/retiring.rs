//! What a plan says about the nodes that are replaced for their own sake, whatever that costs or saves.

use model::{Name, Taint, Time};
use serde::{Deserialize, Serialize};

use crate::{RemovalCause, ReplacementStatus, Skip, Stay, Wait};

/// The replacement of some due nodes, from the plan that begins it to the one that sees its end.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Retirement {
    pub cause: RetirementCause,
    #[serde(flatten)]
    pub status: ReplacementStatus,
}

/// Earlier causes are served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RetirementCause {
    Retired,
    Outdated,
    Expired,
}

/// A node that is due to be replaced.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Retiring {
    pub node: Name,
    pub group: Option<Name>,
    pub due: Due,
    /// `None` while its replacement goes ahead.
    pub hold: Option<Hold>,
}

/// Why a node is to be replaced.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "cause", rename_all = "camelCase")]
pub enum Due {
    /// Its annotation asks for that.
    Retired,
    /// It is not what its group's template describes.
    Outdated { difference: Difference },
    /// It reached the greatest age that its group allows at this time.
    Expired { since: Time },
}

/// One way in which a node differs from its group's template.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "in", rename_all = "camelCase")]
pub enum Difference {
    Label { key: Name, has: Option<Name>, wanted: Name },
    MissingTaint { taint: Taint },
    Capacity { resource: Name, has: i64, wanted: i64 },
}

/// Why a due node is not being replaced yet.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "hold", rename_all = "camelCase")]
pub enum Hold {
    /// Something protects it.
    Kept {
        why: Stay,
    },
    Waits {
        why: Wait,
    },
    /// A new node has to come first, and its group cannot add one.
    CannotGrow {
        why: Skip,
    },
    /// Other nodes come first.
    Queued,
    /// The last node that was bought for a retirement in its group was of no use, so none is bought for a while.
    BoughtInVain {
        until: Time,
    },
    /// A node was bought for it before, and then its drain failed or something came to protect it.
    FailedBefore {
        until: Time,
    },
    /// Its group's template has only just changed, and may yet be changed back.
    TemplateIsNew {
        until: Time,
    },
}

impl Due {
    pub fn cause(&self) -> RetirementCause {
        match self {
            Self::Retired => RetirementCause::Retired,
            Self::Outdated { .. } => RetirementCause::Outdated,
            Self::Expired { .. } => RetirementCause::Expired,
        }
    }
}

impl From<RetirementCause> for RemovalCause {
    fn from(cause: RetirementCause) -> Self {
        match cause {
            RetirementCause::Retired => Self::Retired,
            RetirementCause::Outdated => Self::Outdated,
            RetirementCause::Expired => Self::Expired,
        }
    }
}
