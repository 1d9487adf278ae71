//! Notices a drain whose pod did not get the room that it was planned for, and preempted another instead.
//!
//! That other pod may buy a node, which then looks like room for the next drain, and so on without end.

use std::time::Duration;

use model::{Cluster, Pod, PodState};

use crate::{Config, Memory, Plan, must_end_first, steering::victims};

/// For how long after a pod was last seen on a node in removal a preemption by its workload is put down to that.
const WATCHED_FOR: Duration = Duration::from_secs(120);

pub(crate) fn follow_moves(cluster: &Cluster, plan: &Plan, config: &Config, memory: &mut Memory) {
    let now = plan.time;
    for (workload, _) in memory.moved.extract_if(.., |_, seen| now.since(*seen) >= WATCHED_FOR) {
        // It has moved without trouble since its last pause, so the next would be a first again.
        memory.late_successors.retain(|late| late.workload != workload || now < late.until);
    }
    if !memory.moved.is_empty() {
        for pod in cluster.unbound_pods.values().filter(|pod| is_preempting(cluster, config, pod)) {
            if memory.moved.remove(&pod.workload_key()).is_some() {
                memory.successor_was_late(pod, now);
            }
        }
    }
    let leaving = plan.removals.iter().map(|removal| &removal.node).chain(memory.removals.keys());
    let leaving = leaving.filter(|node| cluster.nodes.get(*node).is_some_and(|node| node.ready));
    let moving = leaving.flat_map(|node| cluster.pods_on(node)).filter(|pod| must_end_first(pod, config));
    memory.moved.extend(moving.map(|pod| (pod.workload_key(), now)));
}

/// A drain counts on the room of expendable pods, so preempting those is as planned.
fn is_preempting(cluster: &Cluster, config: &Config, pod: &Pod) -> bool {
    let PodState::Nominated(node) = &pod.state else { return false };
    victims(cluster, pod, node).any(|victim| !config.pods.is_expendable(victim))
}
