//! How a plan describes the cluster, its groups and its bill.

use model::{Name, PodState, Resources, Template};

use crate::{
    ClusterStatus, Cost, Futility, GroupStatus, Removal, ScaleUp, TemplateStatus,
    reconcile::{NewNode, NodeState},
    view::{GroupView, View},
};

pub(crate) fn cluster(view: &View) -> ClusterStatus {
    let mut status = ClusterStatus { halt: view.halt, pause: view.pause().cloned(), ..ClusterStatus::default() };
    let expects_machines = view.groups.iter().any(|group| group.size.expected > 0);
    for node in &view.nodes {
        status.nodes.count(node.state);
        if node.state == NodeState::Going {
            continue;
        }
        // Only the next read can tell the group of a node that has just joined.
        let is_new = view.now.since(node.node.created) < view.config.scan_interval.saturating_mul(3);
        if node.group.is_none() && !(expects_machines && is_new) {
            status.nodes_in_no_group += 1;
        }
        status.millicores = status.millicores.saturating_add(node.node.capacity.cpu());
        status.memory_bytes = status.memory_bytes.saturating_add(node.node.capacity.memory());
    }
    for group in &view.groups {
        status.nodes.unregistered += group.counts.unregistered;
        status.nodes.long_unregistered += group.counts.long_unregistered;
    }
    for pod in view.cluster.unbound_pods.values() {
        status.unschedulable_pods += u32::from(pod.state == PodState::Unschedulable);
        status.unprocessed_pods += u32::from(pod.state == PodState::Unprocessed);
        if let Some(gang) = crate::demand::gang_of(view.cluster, pod)
            && view.cluster.forbidden.contains(&gang.kind)
            && !status.forbidden_pod_groups.contains(&gang.kind)
        {
            status.forbidden_pod_groups.push(gang.kind);
        }
    }
    let in_flags = view.config.bounds.iter().map(|flag| &*flag.rest);
    let in_file = view.config.groups.iter().map(|spec| &*spec.id);
    status.unknown_groups =
        in_flags.chain(in_file).filter(|id| view.group_index(id).is_none()).map(Name::from).collect();
    status
}

pub(crate) fn groups(view: &View) -> Vec<GroupStatus> {
    view.groups.iter().map(|group| group_status(view, group)).collect()
}

fn group_status(view: &View, group: &GroupView) -> GroupStatus {
    let mut nodes: Vec<Name> = group.members.iter().map(|member| view.nodes[*member].node.name.clone()).collect();
    nodes.sort();
    GroupStatus {
        id: group.id().clone(),
        min: group.min,
        max: group.max,
        target: group.size.target,
        on_order: group.on_order(),
        healthy: group.is_healthy,
        counts: group.counts,
        nodes,
        draining: view.memory.draining(group.id()).filter(|name| counts_in_target(view, name)).cloned().collect(),
        unregistered: group.memory.orders.unregistered.keys().cloned().collect(),
        skip: group.skip.clone(),
        backoff: group.memory.running_backoff(view.now).cloned(),
        futility: futility(view, group),
        price: group.price,
        price_estimated: group.is_price_estimated,
        template: group.new_node.as_ref().ok().map(|new| template_status(view, new)),
    }
}

fn futility(view: &View, group: &GroupView) -> Option<Futility> {
    let last = group.memory.outcomes.setbacks.values().max_by_key(|setback| setback.until)?;
    (view.now < last.until).then(|| Futility { until: last.until, cause: last.cause.to_string() })
}

fn counts_in_target(view: &View, name: &str) -> bool {
    let Some(index) = view.node_index(name) else { return false };
    view.nodes[index].group.is_some() && view.nodes[index].state != NodeState::Going
}

fn template_status(view: &View, new: &NewNode) -> TemplateStatus {
    let node = Template {
        labels: new.node.labels.clone(),
        taints: new.node.taints.clone(),
        capacity: Resources::clone(&new.node.capacity),
        allocatable: Resources::clone(&new.node.allocatable),
        unschedulable: new.node.unschedulable,
        devices: new.node.expected_devices.clone(),
        features: new.node.features,
    };
    let gpu_model = view.cloud.gpu_model(&new.node).map(Name::from);
    TemplateStatus { source: new.source, node, overhead: new.overhead(), gpu_model }
}

pub(crate) fn cost(view: &View, scale_ups: &[ScaleUp], removals: &[Removal]) -> Cost {
    let price = |id: &str| view.group_index(id).map_or(0.0, |group| view.groups[group].price);
    let bought: f64 = scale_ups.iter().map(|scale_up| price(&scale_up.group) * f64::from(scale_up.count())).sum();
    let removed: f64 = removals.iter().map(|removal| price(&removal.group)).sum();
    let before = view.bill();
    let after = (before + bought - removed).max(0.0);
    let estimated = view.groups.iter().any(|group| group.is_price_estimated && group.price > 0.0);
    // An empty sum is negative zero, which adding zero makes positive.
    Cost { before: before + 0.0, after: after + 0.0, estimated }
}
