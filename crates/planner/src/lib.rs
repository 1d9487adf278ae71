//! Decides what to buy and what to remove.
//!
//! [`plan`] is a function of a snapshot, the [`Memory`], the [`Config`] and the time. It does no I/O and reads no
//! clock, so the controller, `simulate`, the tests and the benchmarks all get the same answer to the same question.
//!
//! Start reading in `decision.rs`, which calls the phases in this order. `docs/architecture.md` has a glossary.
//!
//! | Module | Its one job |
//! |---|---|
//! | `memory` | All that outlives a decision, with the life of an increase, a deletion and a machine. |
//! | `reconcile` | Brings the memory up to date with what the cloud and the cluster show. |
//! | `view` | The groups, nodes and templates, read-only. |
//! | `demand` | Everything that wants room. |
//! | `scale_up` | Machines for the demand, chosen by `buying`. |
//! | `reserve` | Room for pods that have yet to come: headroom, buffers and requests. |
//! | `steering` | Which new node each pending pod is nominated to. |
//! | `replacement` | Buy, wait, check and drain, for a cause. |
//! | `scale_down` | The nodes that are not needed. |
//! | `disruption` | For the last two: who may be moved, where to, when, and in which order. |
//! | `repairs` | Machines that never came, and the marks on Nodes. |
//! | `what_if` | No phase: it decides again with an obstacle lifted, for `explain` and `cost`. |

#![warn(clippy::wildcard_imports, clippy::enum_glob_use, clippy::needless_for_each)]

mod buying;
mod capacity;
mod config;
mod decision;
mod demand;
mod disruption;
mod fingerprint;
mod index;
mod limits;
mod memory;
mod packing;
mod plan;
mod quotas;
mod reasons;
mod reconcile;
mod repairs;
mod replacement;
mod reserve;
mod retiring;
mod scale_down;
mod scale_up;
mod scheduling;
mod status;
mod steering;
mod view;
mod what_if;
mod world;

pub use capacity::{ConditionWords, Finding, Phase, Purpose, ReservationStatus, Shortage, Statement, StatusUpdate};
pub use config::{
    Balancing, BlockerConfig, CapacityConfig, Config, ConsolidationConfig, DailyWindow, Expander, HealthConfig, Limits,
    NodeConfig, PodConfig, RequestConfig, RetirementConfig, ScaleDownConfig, ScaleUpConfig, Span,
};
pub use decision::{Effort, Search, plan, plan_with};
pub use disruption::{
    Drain, EvictionRules, PodEviction, PriorityBand, eviction_order, holds_node, is_last_ready, must_end_first,
    plan_drain, plan_drain_in, recheck, recheck_deletion, uses_volumes,
};
pub use memory::{Answer, Blame, Memory, Question};
pub use packing::{Offer, least_price};
pub use plan::{
    Backoff, ClusterStatus, Cost, Futility, GroupReason, GroupStatus, Host, Ignored, NodeCounts, Nomination, Placement,
    Plan, PodRef, Removal, RemovalCause, Repair, Replacement, ReplacementStage, ReplacementStatus, ScaleUp,
    ScaleUpCause, ScaleUpFailure, Staying, Survey, TemplateSource, TemplateStatus, Unneeded, Unschedulable,
};
pub use reasons::{
    Blocker, Cooldown, CooldownCause, Halt, IgnoreReason, Limit, NoScaleUp, PriorityProblem, Skip, Stay, Utilization,
    Wait,
};
pub use reconcile::could_be;
pub use retiring::{Difference, Due, Hold, Retirement, RetirementCause, Retiring};
pub use scale_up::FUTILE;
pub use view::estimate as estimate_price;
pub use what_if::{GroupObstacles, NodeObstacles, Saving, Scenario};
