//! Renders a plan for people and programs.
//!
//! Reasons are data until they get here: [`words`] holds the only wording of each, and the terminal, JSON, HTML,
//! events, the log and the status ConfigMap all use it. Nothing here does I/O or reads a clock.

mod document;
pub mod events;
mod explain;
mod happening;
mod html;
pub mod log;
mod metrics;
mod reasons;
mod status;
mod style;
mod text;
mod what_if;
pub mod words;

pub use document::{to_json, to_yaml};
pub use explain::{Explanation, explain_node, explain_pod, explain_reservation};
pub use happening::{Happening, RemovalFailure};
pub use metrics::{Gauges, Metrics, counter_family};
use model::Snapshot;
use planner::Plan;
pub use reasons::{reasons, recorded_node, recorded_pod, recorded_reservation};
pub use status::{Status, StatusFormat};
pub use style::Style;
pub use what_if::WhatIf;

/// The keys of the status ConfigMap: upstream's status, the saved memory, and the reasons in plain words.
pub const STATUS_KEY: &str = "status";
pub const STATE_KEY: &str = "state";
pub const REASONS_KEY: &str = "reasons";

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
    }
}
