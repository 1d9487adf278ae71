//! What a node that was bought in vain teaches about its group.

use model::{
    Name, Node, Pod,
    well_known::{CPU, HOSTNAME, MEMORY},
};

use crate::{memory::Lesson, reconcile::is_lasting, view::View};

/// Whether the node would hold the pod if it were empty.
pub(crate) fn would_hold(view: &View, node: &Node, pod: &Pod) -> bool {
    let rules = &pod.class.node_rules;
    !node.unschedulable
        && view.cluster.scheduler_of(pod).untolerated(rules, &node.taints).is_none()
        && is_selected(view, node, pod)
        && has_features(view, node, pod)
        && counted_requests(view, node, pod).all(|(resource, amount)| amount <= node.allocatable.get(resource))
        && (!pod.class.has_resource_claims || view.devices.may_reach(node))
}

fn is_selected(view: &View, node: &Node, pod: &Pod) -> bool {
    let label = |key: &str| node.labels.get(key);
    pod.class.node_rules.selects(&node.name, label) && view.cluster.scheduler_of(pod).selects(&node.name, label)
}

fn has_features(view: &View, node: &Node, pod: &Pod) -> bool {
    let is_declared = |declared| pod.class.features.without(declared).is_empty();
    node.features.is_none_or(is_declared) || !view.cluster.declares_features()
}

/// The requests that have to fit in the node's allocatable.
pub(crate) fn counted_requests<'p>(view: &View, node: &Node, pod: &'p Pod) -> impl Iterator<Item = (&'p Name, i64)> {
    pod.class
        .requests
        .iter()
        .filter(move |(name, _)| !view.cluster.is_unchecked(pod, name) && !view.devices.may_serve(node, name))
}

/// Adds what keeps the pod off the node for good. Whatever else is odd about the node is none of the lesson.
pub(super) fn learn_from(lesson: &mut Lesson, view: &View, node: &Node, pod: &Pod) {
    for (resource, wanted) in counted_requests(view, node, pod) {
        let offered = node.allocatable.get(resource);
        // A node that shows no CPU or memory at all is broken, not small.
        let is_broken = offered == 0 && [CPU, MEMORY].contains(&&**resource);
        if offered < wanted && !is_broken {
            lesson.resources.insert(resource.clone(), offered);
        }
    }

    let rules = &pod.class.node_rules;
    for taint in &node.taints {
        let keeps_pod_off = view.cluster.scheduler_of(pod).untolerated(rules, std::slice::from_ref(taint)).is_some();
        if keeps_pod_off && is_lasting(taint, &view.config.nodes) && !lesson.taints.contains(taint) {
            lesson.taints.push(taint.clone());
        }
    }
    if !is_selected(view, node, pod) {
        let requirements = rules.label_requirements().chain(view.cluster.scheduler_of(pod).label_requirements());
        for requirement in requirements.filter(|requirement| &*requirement.key != HOSTNAME) {
            let value = node.labels.get(&requirement.key);
            if !requirement.admits(value) {
                lesson.labels.insert(requirement.key.clone(), value.map(Name::from));
            }
        }
    }
}
