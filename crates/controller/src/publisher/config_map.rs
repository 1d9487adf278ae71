//! What the status ConfigMap says about the last plan, and how its keys share the MiB that it may hold.

use model::{Cloud, Time};
use planner::Plan;
use report::{GROUPS_KEY, HISTORY_KEY, History, MAX_SETTINGS_BYTES, REASONS_KEY, STATUS_KEY, Status, StatusFormat};

use super::{inbox::Decision, schedule::Change};

/// What is left beside the largest saved state and settings. The status is served first, and then the history.
const ROOM: usize = (610 << 10) - MAX_SETTINGS_BYTES;
const MAX_REASONS_BYTES: usize = 256 << 10;
/// The groups are recorded whole or not at all, and only if that leaves the reasons this much.
const MIN_REASONS_BYTES: usize = 64 << 10;

/// What the ConfigMap holds, or will at the next write.
pub(super) struct Contents {
    untimed: Status,
    timed: Status,
    /// The lines about stuck workloads, which go before the other reasons.
    stuck: String,
    reasons: String,
    reasons_limit: usize,
    cloud: Cloud,
}

impl Contents {
    pub(super) fn new() -> Self {
        Self {
            untimed: Status::default(),
            timed: Status::default(),
            stuck: String::new(),
            reasons: String::new(),
            reasons_limit: MAX_REASONS_BYTES,
            cloud: Cloud::default(),
        }
    }

    /// Returns which keys the decision changes.
    pub(super) fn adopt(&mut self, decision: &Decision) -> Vec<Change> {
        let mut changes = Vec::new();
        let status = Status::of(&decision.plan);
        if status != self.untimed {
            self.untimed = status;
            changes.push(Change::Status);
        }
        self.stuck = report::stuck_workloads(&decision.plan, &decision.unbound_pods);
        let reasons = self.reasons(&decision.plan);
        if reasons != self.reasons {
            self.reasons = reasons;
            changes.push(Change::Reasons);
        }
        self.cloud.clone_from(&decision.cloud);
        changes
    }

    fn reasons(&self, plan: &Plan) -> String {
        match self.reasons_limit.checked_sub(self.stuck.len()) {
            Some(limit) => self.stuck.clone() + &report::reasons(plan, limit),
            None => report::reasons(plan, self.reasons_limit),
        }
    }

    /// Each key with its text. `plan` is the one that was adopted last, and its survey was made at `surveyed`.
    pub(super) fn render(
        &mut self,
        plan: &Plan,
        surveyed: Time,
        history: Option<&mut History>,
        format: StatusFormat,
    ) -> Vec<(&'static str, String)> {
        self.timed = self.untimed.clone().timed(&self.timed, plan.time, surveyed);
        let status = self.timed.write(format);
        let mut room = ROOM.saturating_sub(status.len());
        let history = history.map(|history| history.write(History::MAX_BYTES.min(room / 2)));
        // One that is not ours to write may still be there.
        room = room.saturating_sub(history.as_ref().map_or(History::MAX_BYTES, String::len));

        let mut groups = report::write_groups(&self.cloud, plan);
        if groups.len() + MIN_REASONS_BYTES > room {
            groups.clear();
        }
        self.reasons_limit = MAX_REASONS_BYTES.min(room - groups.len());
        if self.reasons.len() > self.reasons_limit {
            self.reasons = self.reasons(plan);
        }
        let mut keys = vec![(STATUS_KEY, status), (REASONS_KEY, self.reasons.clone()), (GROUPS_KEY, groups)];
        keys.extend(history.map(|text| (HISTORY_KEY, text)));
        keys
    }
}
