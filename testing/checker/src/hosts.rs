//! The cluster as it will be once every machine of a plan has joined.

use std::sync::Arc;

use model::{Cluster, Name, Node, Pod, Role, Snapshot, Template, well_known::PODS};
use planner::{Config, GroupStatus, Host, Plan, TemplateStatus};

use crate::{edit, reference};

/// The name of the host's node in [`cluster_with_machines`].
pub(crate) fn name_of(host: &Host) -> Name {
    match host {
        Host::Existing { node, .. } => node.clone(),
        Host::OnOrder { group, number } => format!("({group}: on order {number})").into(),
        Host::New { group, number } => format!("({group}: new {number})").into(),
    }
}

const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// Those that [`cluster_with_machines`] takes off their nodes.
pub(crate) fn expendable_pods(snapshot: &Snapshot, config: &Config) -> Vec<Pod> {
    let is_expendable =
        |pod: &Pod| pod.class.priority < config.pods.expendable_cutoff && pod.policy.role == Role::Ordinary;
    edit::take_bound_pods(&mut snapshot.cluster.clone(), is_expendable)
}

/// Expendable pods are left out, starting nodes give way to their template, and draining nodes are tainted.
pub(crate) fn cluster_with_machines(snapshot: &Snapshot, config: &Config, plan: &Plan) -> Result<Cluster, String> {
    let mut cluster = snapshot.cluster.clone();
    let is_expendable = |pod: &Pod| pod.class.priority < config.pods.expendable_cutoff;
    edit::take_bound_pods(&mut cluster, |pod| is_expendable(pod) && pod.policy.role == Role::Ordinary);
    Arc::make_mut(&mut cluster.unbound_pods).retain(|_, pod| !is_expendable(pod));

    for group in &plan.groups {
        group.draining.iter().for_each(|node| edit::taint_for_deletion(&mut cluster, node, plan.time));
        let bought = plan.scale_ups.iter().find(|up| up.group == group.id).map_or(0, |up| up.count());
        let Some(template) = &group.template else {
            crate::ensure!(bought == 0, "{} grows without a template", group.id);
            continue;
        };
        // They are the first machines on order, in the order of their names, and keep the labels that they show.
        let mut starting = starting_nodes(&cluster, plan, group, &template.node);
        starting.iter().for_each(|node| edit::remove_node(&mut cluster, node));
        // One that its cloud has yet to initialize is starting even if it runs pods.
        let is_uninitialized =
            |name: &&Name| cluster.nodes.get(*name).is_some_and(|node| node.taint(UNINITIALIZED_TAINT).is_some());
        let unaccounted = (group.counts.not_started as usize).saturating_sub(starting.len());
        starting.extend(group.nodes.iter().filter(is_uninitialized).take(unaccounted).cloned());
        starting.sort();
        let mut shown_labels = starting.iter().map(|node| &snapshot.cluster.nodes[node].labels);
        for name in &group.nodes {
            if cluster.nodes.get(name).is_some_and(|node| plan.time.since(node.created) < config.nodes.startup_time) {
                reference::expect_local_storage(&mut cluster, name);
                reference::expect_drivers(&mut cluster, name);
            }
        }
        let csi = group.nodes.iter().find_map(|node| cluster.csi_nodes.get(node)).cloned();
        let on_order = (1..=group.on_order).map(|number| Host::OnOrder { group: group.id.clone(), number });
        let new = (1..=bought).map(|number| Host::New { group: group.id.clone(), number });
        for name in on_order.chain(new).map(|host| name_of(&host)) {
            let mut node = edit::node_like(&template.node, &name);
            for (key, value) in shown_labels.next().into_iter().flat_map(|labels| labels.iter()) {
                if node.labels.get(key).is_none() {
                    node.labels.insert(key.clone(), value.clone());
                }
            }
            edit::add_node(&mut cluster, node);
            add_static_pods(&mut cluster, &name, template);
            reference::expect_local_storage(&mut cluster, &name);
            Arc::make_mut(&mut cluster.csi_nodes).extend(csi.clone().map(|csi| (name.clone(), csi)));
            reference::expect_drivers(&mut cluster, &name);
        }
    }
    Ok(cluster)
}

/// A plan only counts them. They are the nodes that look least finished, and among equals the newest. A node to
/// which the plan sends a pod is not among them, and is judged as it is.
fn starting_nodes(cluster: &Cluster, plan: &Plan, group: &GroupStatus, template: &Template) -> Vec<Name> {
    let is_idle = |node: &&Arc<Node>| cluster.pods_on(&node.name).iter().all(|pod| pod.policy.role != Role::Ordinary);
    let nodes = group.nodes.iter().filter_map(|name| cluster.nodes.get(name));
    let mut idle: Vec<_> = nodes.filter(|node| !node.has_deletion_taint()).filter(is_idle).collect();
    let moves = plan.removals.iter().flat_map(|removal| &removal.moves);
    for placement in plan.placements.iter().chain(moves) {
        if let Host::Existing { node: host, .. } = &placement.host {
            idle.retain(|node| node.name != *host);
        }
    }
    let publishes = |node: &Node, driver: &Name| {
        cluster.resource_slices.values().any(|slice| slice.node.as_ref() == Some(&node.name) && slice.driver == *driver)
    };
    idle.sort_by_key(|node| {
        let finished = node.ready
            && node.taints.iter().all(|taint| !taint.is_hard() || template.taints.contains(taint))
            && template.allocatable.iter().all(|(resource, _)| node.allocatable.get(resource) > 0)
            && template.devices.iter().all(|pool| publishes(node, &pool.driver));
        (finished, std::cmp::Reverse(node.created), cluster.pods_on(&node.name).len())
    });
    idle.iter().take(group.counts.not_started as usize).map(|node| node.name.clone()).collect()
}

/// The part of the overhead that no DaemonSet explains is taken off the node's room.
fn add_static_pods(cluster: &mut Cluster, name: &Name, template: &TemplateStatus) {
    let daemons = cluster.pods_on(name).to_vec();
    let Some(node) = Arc::make_mut(&mut cluster.nodes).get_mut(name) else { return };
    let room = Arc::make_mut(&mut Arc::make_mut(node).allocatable);
    for (resource, amount) in template.overhead.iter() {
        let taken = |pod: &Pod| if &**resource == PODS { 1 } else { pod.class.requests.get(resource) };
        let unexplained = (amount - daemons.iter().map(taken).sum::<i64>()).max(0);
        room.set(resource.clone(), room.get(resource) - unexplained);
    }
}
