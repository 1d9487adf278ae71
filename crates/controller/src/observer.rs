use std::time::Duration;

use model::{Snapshot, Time};
use planner::{Memory, Plan};
use report::Happening;

/// Hears what the controller does. No method may block: a decision never waits for a report or a save.
pub trait Observer: Send + Sync {
    /// The cloud was read, in whole or in part, or with `error` not at all.
    fn refreshed(&self, took: Duration, error: Option<&provider::Error>);

    /// A decision was made, and has been set going.
    fn planned(&self, plan: &Plan, snapshot: &Snapshot, took: Duration);

    fn happened(&self, happening: Happening);

    /// The memory may have changed. It is told after every decision and every answer of the cloud.
    fn remember(&self, memory: &Memory, now: Time);
}
