//! Notes the purchases that have helped, and lets old setbacks go.
//!
//! Finding that one has not helped takes the simulator, and so is left to [`crate::scale_up`].

use std::{cell::LazyCell, collections::BTreeSet};

use foldhash::HashMap;
use model::{Failure, Name, Node, Role, Time};

use super::{Inventory, NodeState};
use crate::{
    FUTILE, Memory, ScaleUpFailure,
    fingerprint::fingerprint,
    index::{ByNode, NodeIdx},
    memory::{GroupMemory, PodKind, PodKinds, SchedulerMemory},
};

/// Drops the setbacks and lessons that are too old, or that were about another description of their group.
pub(super) fn expire(inventory: &Inventory, memory: &mut Memory) {
    let now = inventory.now;
    let reset = inventory.config.health.backoff_reset;
    for group in &inventory.groups {
        let GroupMemory { outcomes, template, .. } = memory.group(group.id());
        // A setback is kept beyond its pause, so that the next pause is longer.
        outcomes.setbacks.retain(|_, setback| now < setback.until + setback.pause().max(reset));
        template.lesson.take_if(|lesson| now >= lesson.until);
        let stated = group.spec.and_then(|spec| spec.template.as_ref());
        let stated = stated.map(|stated| (&stated.allocatable, &stated.capacity, &stated.labels, &stated.taints));
        let description = fingerprint((template.provider_changed_at.map(|at| at.0), stated));
        if outcomes.description.replace(description).is_some_and(|before| before != description) {
            outcomes.setbacks.clear();
            template.lesson = None;
        }
    }
    memory.schedulers.unpredictable.retain(|pods| now < pods.until);
    memory.made_way.retain(|node| inventory.cluster.nodes.contains_key(node));
    memory.late_successors.retain(|late| late.is_remembered(now));
}

/// A node that vanishes while it is starting has helped nobody. Once may be bad luck; more often is a setback, unless
/// the group's other new nodes do take pods.
pub(super) fn note_lost_nodes(
    inventory: &Inventory,
    states: &ByNode<NodeState>,
    memory: &mut Memory,
) -> Vec<ScaleUpFailure> {
    let mut failures = Vec::new();
    if !inventory.sees_nodes() {
        return failures;
    }
    let Memory { groups, young, .. } = memory;
    for group in &inventory.groups {
        let outcomes = &mut groups.entry(group.id().clone()).or_default().outcomes;
        let name_of = |member: &NodeIdx| &inventory.nodes[*member].node.name;
        let starting = group.members.iter().filter(|member| states[**member] == NodeState::Starting);
        let before = std::mem::replace(&mut outcomes.starting, starting.map(name_of).cloned().collect());
        let Some(lost) = before.iter().find(|name| !inventory.cluster.nodes.contains_key(*name)) else { continue };
        let runs_pods =
            |name: &Name| inventory.cluster.pods_on(name).iter().any(|pod| pod.policy.role == Role::Ordinary);
        if group.members.iter().map(name_of).any(|name| young.contains_key(name) && runs_pods(name)) {
            continue;
        }

        let mut let_down: Vec<PodKind> = oldest_waiting(inventory).into_keys().collect();
        let_down.retain(|kind| outcomes.expected.contains(*kind));
        let_down.sort_unstable();
        let message = format!("node {lost} was deleted while it was starting");
        for kind in &let_down {
            outcomes.set_back(*kind, lost, &message, true, inventory.now);
        }
        if !let_down.is_empty() {
            let failure = Failure { sold_out: false, code: FUTILE.to_owned(), message };
            failures.push(ScaleUpFailure { group: group.id().clone(), count: 1, failure, waited: None });
        }
    }
    failures
}

/// Drops the arrivals that have helped or gone. A node that has helped ends its group's setbacks for those pods, even
/// if it does so only after it was judged.
pub(super) fn note_successes(inventory: &Inventory, memory: &mut Memory) {
    let oldest_waiting = LazyCell::new(|| oldest_waiting(inventory));
    for group in &inventory.groups {
        let GroupMemory { outcomes, template, .. } = memory.group(group.id());
        outcomes.arrivals.retain(|name, _| inventory.cluster.nodes.contains_key(name));
        let judged = outcomes.setbacks.values().map(|setback| &setback.node);
        let names: BTreeSet<&Name> = outcomes.arrivals.keys().chain(judged).collect();
        let nodes: Vec<&Node> =
            names.into_iter().filter_map(|name| inventory.cluster.nodes.get(name)).map(|node| &**node).collect();
        for node in nodes {
            let helped = kinds_helped(inventory, node, &outcomes.expected, &oldest_waiting);
            if helped.is_empty() {
                continue;
            }
            // What a node did before a setback that names another says nothing about that setback.
            let is_arrival = outcomes.arrivals.remove(&node.name).is_some();
            let setbacks_before = outcomes.setbacks.len();
            outcomes.setbacks.retain(|kind, setback| {
                let is_helped = *kind == PodKind::ANY || helped.contains(kind);
                !(is_helped && (is_arrival || setback.node == node.name))
            });
            if outcomes.setbacks.len() < setbacks_before {
                template.lesson = None;
            }
        }
    }
    note_slow_schedulers(inventory, memory);
}

/// If a refused pod ends up where we said that it fits, or on a sibling of that node, its scheduler was only slow.
fn note_slow_schedulers(inventory: &Inventory, memory: &mut Memory) {
    let SchedulerMemory { doubts, unpredictable } = &mut memory.schedulers;
    for doubt in doubts.values() {
        if doubt.refused_at.is_none() || inventory.cluster.unbound_pods.contains_key(&doubt.witness) {
            continue;
        }
        let Some(node) = inventory.node_index(&doubt.node) else { continue };
        let alike =
            inventory.nodes[node].group.map_or(std::slice::from_ref(&node), |group| &inventory.groups[group].members);
        let mut pods = alike.iter().flat_map(|node| inventory.cluster.pods_on(&inventory.nodes[*node].node.name));
        if let Some(witness) =
            pods.find(|pod| pod.name == doubt.witness.name && pod.class.namespace == doubt.witness.namespace)
        {
            unpredictable.retain(|pods| !pods.covers(witness));
        }
    }
}

/// The kinds of pod that were waiting before the node came, and of which it runs one.
///
/// A pod that only exists because the node does, as some operators make them, is no help. So a pod that is younger than
/// the node counts only if an older one of its kind still waits.
fn kinds_helped(
    inventory: &Inventory,
    node: &Node,
    expected: &PodKinds,
    oldest_waiting: &LazyCell<HashMap<PodKind, Time>, impl FnOnce() -> HashMap<PodKind, Time>>,
) -> Vec<PodKind> {
    let mut kinds = Vec::new();
    for pod in inventory.cluster.pods_on(&node.name).iter().filter(|pod| pod.policy.role == Role::Ordinary) {
        // No machine is bought for an expendable pod, or kept for one.
        if pod.class.priority < inventory.config.pods.expendable_cutoff {
            continue;
        }
        let kind = PodKind::of(pod);
        // Creation times are in whole seconds.
        let was_waiting = pod.created < node.created || (pod.created == node.created && expected.contains(kind));
        if was_waiting || oldest_waiting.get(&kind).is_some_and(|created| *created <= node.created) {
            kinds.push(kind);
        }
    }
    kinds
}

/// When the oldest pod of each kind that has no node was created.
fn oldest_waiting(inventory: &Inventory) -> HashMap<PodKind, Time> {
    let mut oldest = HashMap::default();
    for pod in inventory.cluster.unbound_pods.values() {
        let created = oldest.entry(PodKind::of(pod)).or_insert(pod.created);
        *created = pod.created.min(*created);
    }
    oldest
}
