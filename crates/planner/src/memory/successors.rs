//! The workloads whose pods did not come back ready when a drain moved them, or only by preempting others.

use std::time::Duration;

use model::{ObjectKey, Pod, Time};

use super::{Memory, format::saved_structs, outcomes::nth_pause};

/// A workload's next pause is a longer one if it comes within this time of the end of its last.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);
const MAX_REMEMBERED: usize = 256;

saved_structs! {
    pub(crate) struct LateSuccessor {
        workload: ObjectKey,
        /// How many drains in a row have waited in vain.
        times: u32,
        /// Until then no node with one of its pods is drained.
        until: Time,
    }
}

impl LateSuccessor {
    pub(crate) fn covers(&self, pod: &Pod) -> bool {
        pod.workload().is_some_and(|own| *own.name == *self.workload.name && *own.namespace == *self.workload.namespace)
    }

    pub(crate) fn is_remembered(&self, now: Time) -> bool {
        now < self.until + REMEMBERED_FOR
    }
}

impl Memory {
    /// Records that a drain has waited in vain for another replica of the pod's workload to turn ready.
    pub fn successor_was_late(&mut self, pod: &Pod, now: Time) {
        let Some(workload) = pod.workload() else { return };
        let mut times = 1;
        if let Some(position) = self.late_successors.iter().position(|late| late.covers(pod)) {
            let last = self.late_successors.remove(position);
            // Several of its pods may have waited for the same successor.
            times = if now < last.until { last.times } else { last.times.saturating_add(1) };
        }
        if self.late_successors.len() >= MAX_REMEMBERED {
            self.late_successors.remove(0);
        }
        let workload = ObjectKey::new(workload.namespace, workload.name);
        self.late_successors.push(LateSuccessor { workload, times, until: now + nth_pause(times) });
    }
}
