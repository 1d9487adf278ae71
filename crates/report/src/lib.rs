//! Renders a plan for people and programs.
//!
//! Reasons are data until they get here: [`words`] holds the only wording of each, and the terminal, JSON, HTML,
//! events, the log and the status ConfigMap all use it. Nothing here does I/O or reads a clock.

mod cost;
mod document;
pub mod events;
mod explain;
mod happening;
mod history;
mod html;
mod journal;
pub mod log;
mod metrics;
mod reasons;
mod recorded_groups;
mod replay;
mod status;
mod stuck;
mod style;
mod text;
mod what_if;
pub mod words;

pub use cost::{CostReport, Usage};
pub use document::{to_json, to_yaml};
pub use explain::{Explanation, Investigation, WorkloadKind, explain_node, explain_pod, explain_reservation};
pub use happening::{Happening, RemovalFailure};
pub use history::{Entry, History, Repeats};
pub use journal::{Intentions, Journal};
pub use metrics::{Gauges, Metrics, counter_family};
use model::Snapshot;
use planner::Plan;
pub use reasons::{reasons, recorded_node, recorded_pod, recorded_reservation};
pub use recorded_groups::{read_groups, write_groups};
pub use replay::{Outage, Outages, Outcome, Recorded, Replay, Run, Sample, Waits};
pub use status::{Status, StatusFormat};
pub use stuck::stuck_workloads;
pub use style::Style;
pub use what_if::WhatIf;

/// The keys of the status ConfigMap: upstream's status, the saved memory, and the reasons in plain words.
pub const STATUS_KEY: &str = "status";
pub const STATE_KEY: &str = "state";
pub const REASONS_KEY: &str = "reasons";
/// What the autoscaler has done.
pub const HISTORY_KEY: &str = "history";
/// Its groups, and the settings that bear on plans, from which commands simulate as it would decide.
pub const GROUPS_KEY: &str = "groups";
pub const SETTINGS_KEY: &str = "settings";
/// Larger settings are not recorded.
pub const MAX_SETTINGS_BYTES: usize = 32 << 10;

/// A plan with what it was made from, as `simulate` shows it.
#[derive(Clone, Copy, Debug)]
pub struct Simulation<'a> {
    pub plan: &'a Plan,
    pub snapshot: &'a Snapshot,
    /// What was assumed, in whole sentences.
    pub notes: &'a [String],
}

/// Completes a plan that made no search with the findings of the last that did.
pub fn keep_survey(plan: &mut Plan, earlier: &mut Plan) {
    if plan.survey.is_none() {
        plan.survey = earlier.survey.take();
        plan.replacement = earlier.replacement.take();
        plan.retirement = earlier.retirement.take();
        plan.retiring = std::mem::take(&mut earlier.retiring);
    }
}
