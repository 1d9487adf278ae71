//! Each node's state. A new node is starting, and so counts as on order, until it is all that it should be.

use std::{collections::BTreeMap, time::Duration};

use model::{Failure, Name, Node, ObjectKey, Pod, PodState, Role, well_known::GPU_RESOURCES};

use super::{
    Inventory, MatchedGroup, NewNode, same_daemon,
    taints::{has_startup_taint, is_lasting, is_uninitialized},
    templates::{self, comes_late},
};
use crate::{
    Memory, ScaleUpFailure, Skip,
    index::{ByGroup, ByNode, NodeIdx},
    memory::Startup,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeState {
    Ready,
    /// It is young, and lacks something that its group's nodes have.
    Starting,
    Unready,
    /// It has the GPU label but no GPU.
    LacksResource,
    Suspended,
    /// Its machine is being deleted, or may be.
    Going,
}

pub(super) struct Startups {
    pub states: ByNode<NodeState>,
    pub new_nodes: ByGroup<Result<NewNode, Skip>>,
    /// One for each node whose start-up time has just run out.
    pub failures: Vec<ScaleUpFailure>,
}

/// Finds each node's state and each group's next node, which depend on one another.
pub(super) fn follow(inventory: &Inventory, going: &ByNode<bool>, memory: &mut Memory) -> Startups {
    let young_before = std::mem::take(&mut memory.young);
    let mut states = ByNode::with_capacity(inventory.nodes.len());
    let mut failures = Vec::new();
    for node in inventory.nodes.keys() {
        if going[node] {
            states.push(NodeState::Going);
        } else {
            states.push(state_by_age(inventory, node, &young_before, memory, &mut failures));
        }
    }
    let mut new_nodes = ByGroup::new();
    for group in &inventory.groups {
        new_nodes.push(settle_group(inventory, group, &mut states, memory));
    }
    Startups { states, new_nodes, failures }
}

/// A node's state before it is compared with its group's template. A group's young node is starting until that
/// comparison has once found it to have started.
fn state_by_age(
    inventory: &Inventory,
    index: NodeIdx,
    young_before: &BTreeMap<Name, Startup>,
    memory: &mut Memory,
    failures: &mut Vec<ScaleUpFailure>,
) -> NodeState {
    let node = inventory.nodes[index].node;
    let condition = condition(inventory, node);
    if condition == NodeState::Suspended {
        return condition;
    }
    let group = inventory.nodes[index].group.map(|group| inventory.groups[group].group);
    let allowed = group.and_then(|group| group.options.startup_time).unwrap_or(inventory.config.nodes.startup_time);
    let startup = young_before.get(&node.name).copied();
    let was_starting = startup == Some(Startup::Starting);
    // While the watch is broken, a node may have started unseen.
    let is_young = inventory.now.since(node.created) < allowed || (was_starting && !inventory.sees_nodes());

    let Some(group) = group else {
        return if is_young && condition != NodeState::Ready { NodeState::Starting } else { condition };
    };
    if is_young {
        let startup = startup.unwrap_or(Startup::Starting);
        memory.young.insert(node.name.clone(), startup);
        return if startup == Startup::Starting { NodeState::Starting } else { condition };
    }
    if was_starting {
        memory.group(&group.id).outcomes.arrive(node, inventory.now);
    }
    if was_starting && condition != NodeState::Ready {
        let failed = never_started(&group.id, node, allowed);
        memory.group(&group.id).back_off(failed.failure.clone(), &inventory.config.health, inventory.now);
        failures.push(failed);
    }
    condition
}

fn never_started(group: &Name, node: &Node, waited: Duration) -> ScaleUpFailure {
    let message = format!("node {} did not become ready in time", node.name);
    let failure = Failure { sold_out: false, code: "timeout".to_owned(), message };
    ScaleUpFailure { group: group.clone(), count: 1, failure, waited: Some(waited) }
}

/// The state of a node that is neither starting nor going.
fn condition(inventory: &Inventory, node: &Node) -> NodeState {
    let has_gpu_label = inventory.cloud.gpu_model(node).is_some();
    if node.suspended {
        NodeState::Suspended
    } else if !node.ready || has_startup_taint(node, &inventory.config.nodes) {
        NodeState::Unready
    } else if has_gpu_label && !offers_devices(inventory, node) {
        NodeState::LacksResource
    } else {
        NodeState::Ready
    }
}

/// As extended resources or in ResourceSlices. Where those are missing, a pod that has got a device shows it.
fn offers_devices(inventory: &Inventory, node: &Node) -> bool {
    let has_claims = |pod: &Pod| pod.class.has_resource_claims;
    node.allocatable.iter().any(|(name, _)| name.contains('/'))
        || inventory.devices.has_any(node)
        || inventory.cluster.pods_on(&node.name).iter().any(has_claims)
}

/// Returns the group's next node. Started nodes teach the template, and the template tells whether others have
/// started, so the two take turns until nothing changes.
fn settle_group(
    inventory: &Inventory,
    group: &MatchedGroup,
    states: &mut ByNode<NodeState>,
    memory: &mut Memory,
) -> Result<NewNode, Skip> {
    let Memory { groups, young, .. } = memory;
    let group_memory = groups.entry(group.id().clone()).or_default();
    loop {
        templates::learn(inventory, group, states, &mut group_memory.template);
        let new_node = templates::new_node(inventory, group, states, &group_memory.template);
        let mut any_started = false;
        for &member in &group.members {
            let node = inventory.nodes[member].node;
            if states[member] == NodeState::Starting && has_started(inventory, node, new_node.as_ref().ok()) {
                states[member] = condition(inventory, node);
                young.insert(node.name.clone(), Startup::Started(inventory.now));
                group_memory.outcomes.arrive(node, inventory.now);
                any_started = true;
            }
        }
        if !any_started {
            return new_node;
        }
        group_memory.orders.vanishings = 0;
    }
}

fn has_started(inventory: &Inventory, node: &Node, expected: Option<&NewNode>) -> bool {
    // Ordinary pods land on a GPU node long before its driver is up, so they prove nothing about any of these.
    let is_incomplete = condition(inventory, node) == NodeState::LacksResource
        || has_startup_taint(node, &inventory.config.nodes)
        || is_uninitialized(node)
        || expected.is_some_and(|new| lacks_what_comes_late(inventory, node, &new.node));
    if is_incomplete {
        return false;
    }
    if inventory.cluster.pods_on(&node.name).iter().any(shows_node_is_open) || node.has_deletion_taint() {
        return true;
    }
    node.ready && expected.is_none_or(|new| looks_like(inventory, node, new))
}

/// Many templates have labels that no node ever gets, so a label is awaited only while a pod needs it.
fn lacks_what_comes_late(inventory: &Inventory, node: &Node, expected: &Node) -> bool {
    // A provider promises GPUs as an extended resource, whichever way the nodes offer them. Some nodes do it both ways.
    let devices = &inventory.devices;
    let is_published = |name: &str| {
        GPU_RESOURCES.contains(&name)
            && devices.gpus(node) > 0
            && (devices.gpus(expected) == 0 || devices.may_serve(node, name))
    };
    expected
        .allocatable
        .iter()
        .any(|(name, _)| comes_late(name) && node.allocatable.get(name) == 0 && !is_published(name))
        || expected.expected_devices.iter().any(|pool| !inventory.devices.has_driver(node, &pool.driver))
        || expected.labels.iter().any(|(key, _)| node.labels.get(key).is_none() && inventory.is_label_wanted(key))
}

/// Whether the scheduler would have kept this pod off a node that was still tainted.
fn shows_node_is_open(pod: &Pod) -> bool {
    let tolerates_anything = pod.class.node_rules.tolerations.iter().any(|toleration| toleration.key.is_none());
    pod.policy.role == Role::Ordinary && !tolerates_anything
}

/// Whether the node has lost the taints that its template lacks, and has the template's DaemonSet pods and drivers.
fn looks_like(inventory: &Inventory, node: &Node, new: &NewNode) -> bool {
    let has_foreign_taint = node.taints.iter().any(|taint| {
        taint.is_hard() && is_lasting(taint, &inventory.config.nodes) && new.node.taint(&taint.key).is_none()
    });
    let mut daemons = new.pods.iter().filter(|pod| pod.policy.role == Role::Daemon);
    let drivers = inventory.cluster.csi_nodes.get(&node.name).map_or(&[][..], |csi| &csi.drivers);
    let mut expected_drivers = new.csi.iter().flat_map(|csi| &csi.drivers);
    !has_foreign_taint
        && !daemons.any(|daemon| is_daemon_yet_to_come(inventory, daemon, node))
        && expected_drivers.all(|(name, _)| drivers.iter().any(|(own, _)| own == name))
}

fn is_daemon_yet_to_come(inventory: &Inventory, daemon: &Pod, node: &Node) -> bool {
    let cluster = inventory.cluster;
    if cluster.pods_on(&node.name).iter().any(|pod| same_daemon(pod, daemon)) {
        return false;
    }
    let selects_node = |pod: &Pod| pod.class.node_rules.selects(&node.name, |key| node.labels.get(key));
    let Some(owner) = &daemon.policy.owner else { return false };
    let set = cluster.daemon_sets.get(&ObjectKey::new(daemon.class.namespace.clone(), owner.name.clone()));
    // The real node may differ from its template in what the DaemonSet selects.
    if !set.is_some_and(|set| selects_node(&set.pod)) {
        return false;
    }
    // A DaemonSet's pod that the scheduler has turned down will not come.
    let mut refused = cluster.unbound_pods.values().filter(|pod| pod.state == PodState::Unschedulable);
    !refused.any(|pod| pod.policy.role == Role::Daemon && same_daemon(pod, daemon) && selects_node(pod))
}
