//! The workloads whose pods stay pending, as lines of the `reasons` key.

use std::{cmp::Reverse, collections::BTreeMap};

use model::{ObjectKey, Pod};
use planner::{Plan, PodRef};

use crate::{
    events,
    words::{self, Why, counted, one_line, truncated},
};

const PREFIX: &str = "stuck/";
const WORKLOADS_NAMED: usize = 10;
const MAX_LINE_BYTES: usize = 600;

struct Stuck {
    pods: u32,
    /// One of them, and the likeliest reason.
    example: ObjectKey,
    why: String,
}

/// One line for each of the workloads with the most such pods.
pub fn stuck_workloads(plan: &Plan, pending: &BTreeMap<ObjectKey, Pod>) -> String {
    let mut by_workload: BTreeMap<ObjectKey, Stuck> = BTreeMap::new();
    let mut count = |pod: &PodRef, why: &dyn Fn() -> String| {
        let workload = pending.get(&pod.key).map_or_else(|| pod.key.clone(), Pod::workload_key);
        by_workload.entry(workload).or_insert_with(|| Stuck { pods: 0, example: pod.key.clone(), why: why() }).pods +=
            1;
    };
    for class in plan.unschedulable.iter().filter(|class| events::is_lasting(&class.reasons)) {
        for pod in &class.pods {
            count(pod, &|| words::unschedulable(class, 1).swap_remove(0).cause);
        }
    }
    for ignored in plan.ignored.iter().filter(|it| events::is_held_back(it)) {
        count(&ignored.pod, &|| words::ignored(&ignored.why).cause);
    }

    let mut largest_first: Vec<(ObjectKey, Stuck)> = by_workload.into_iter().collect();
    largest_first.sort_by_key(|(_, stuck)| Reverse(stuck.pods));
    let mut text = String::new();
    for (workload, Stuck { pods, example, why }) in largest_first.iter().take(WORKLOADS_NAMED) {
        let line = format!("{PREFIX}{workload} has {}, such as pod/{example}: {why}", counted(pods, "stuck pod"));
        text += &truncated(&one_line(&line), MAX_LINE_BYTES);
        text.push('\n');
    }
    if largest_first.len() > WORKLOADS_NAMED {
        text += &format!("{PREFIX}and {}\n", counted(largest_first.len() - WORKLOADS_NAMED, "more workload"));
    }
    text
}

pub(crate) fn recorded(reasons: &str) -> Vec<Why> {
    reasons.lines().filter_map(|line| line.strip_prefix(PREFIX)).map(Why::new).collect()
}
