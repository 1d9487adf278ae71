//! How much a drain disturbs, counted in ordinary evictions.

use model::{Kind, Pod, Role};

use super::{
    blockers::must_move,
    replicas::{surging_deployment, wanted_replicas},
};
use crate::view::View;

/// What is added for a pod that no sibling covers for, that has state, or that has to begin its work again.
const FRAGILE: f64 = 0.5;
/// What is added for a pod that a recent replacement may have moved, so that the same pods do not move again and again.
const MOVED_LATELY: f64 = 1.0;

pub(super) fn of_drain(view: &View, pods: &[Pod]) -> f64 {
    let moved = pods.iter().filter(|pod| must_move(pod) && !view.config.pods.is_expendable(pod));
    // An empty sum would be a negative zero, whose bits sort last.
    moved.fold(0.0, |harm, pod| harm + of_eviction(view, pod))
}

fn of_eviction(view: &View, pod: &Pod) -> f64 {
    let mut harm = 1.0;
    let kind = pod.policy.owner.as_ref().and_then(|owner| owner.kind);
    let leaves_gap = || {
        wanted_replicas(view.cluster, pod) == Some(1) && surging_deployment(view.cluster, view.config, pod).is_none()
    };
    if matches!(kind, Some(Kind::StatefulSet | Kind::Job)) || leaves_gap() {
        harm += FRAGILE;
    }
    if view.memory.replacements.recent.first().is_some_and(|oldest| pod.created >= oldest.begun) {
        harm += MOVED_LATELY;
    }
    harm
}

/// What an average pod costs for an hour: the price of the groups' nodes, shared among the pods on them.
pub(crate) fn price_of_average_pod(view: &View) -> f64 {
    let mut price = 0.0;
    let mut pod_count = 0;
    for node in view.nodes.iter().filter(|node| !view.is_leaving(node)) {
        let Some(group) = node.group else { continue };
        let pods = view.cluster.pods_on(&node.node.name).iter().filter(|pod| pod.policy.role == Role::Ordinary).count();
        if pods > 0 {
            price += view.groups[group].price;
            pod_count += pods;
        }
    }
    price / pod_count.max(1) as f64
}
