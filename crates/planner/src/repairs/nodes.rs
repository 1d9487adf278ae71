//! Keeps the marks on Nodes true: taints, cordons and labels, and the Nodes of deleted machines.

use std::collections::{BTreeMap, BTreeSet};

use model::{Kind, Name, Time, well_known::SOFT_TAINT};

use crate::{
    Repair, Survey,
    reconcile::NodeState,
    view::{NodeView, View},
};

/// `timers` are those that run after the survey.
pub(crate) fn of_nodes(view: &View, survey: &Survey, timers: &BTreeMap<Name, Time>) -> Vec<Repair> {
    if view.cluster.stale.contains(&Kind::Node) {
        return Vec::new();
    }
    let unneeded: BTreeSet<&Name> = survey.unneeded.iter().map(|found| &found.node).collect();
    let removed_now: BTreeSet<&Name> =
        survey.unneeded.iter().filter(|found| found.wait.is_none()).map(|found| &found.node).collect();

    let mut repairs = Vec::new();
    let mut ours = Vec::new();
    for node in &view.nodes {
        let name = &node.node.name;
        if is_left_behind(view, node) {
            repairs.push(Repair::DeleteNode { node: name.clone() });
        }
        if lacks_taint_for_open_deletion(view, node) {
            repairs.push(Repair::TaintNode { node: name.clone() });
        }
        // Such a node keeps its marks. That includes one whose deletion is still in doubt.
        if view.is_leaving(node) || removed_now.contains(name) {
            continue;
        }
        // Marks on a stray may be another autoscaler's.
        let has_left = has_left_our_care(view, node);
        let are_marks_ours = node.group.is_some() || has_left || view.memory.failed_removals.contains_key(name);
        if node.node.has_removal_marks() && are_marks_ours {
            repairs.push(Repair::RestoreNode { node: name.clone() });
        }
        if let Some(group) = node.group {
            let labels = &view.groups[group].group.node_labels;
            if !node.node.labels.contains_all(labels) {
                repairs.push(Repair::LabelNode { node: name.clone(), labels: labels.clone() });
            }
        }
        if node.group.is_some() || has_left {
            ours.push(node);
        }
    }
    repairs.extend(soft_taints(view, &ours, &unneeded, timers));
    repairs
}

/// A machine may join after we have asked for its deletion, or somebody may take the taint off. Either way pods would
/// land on a machine that is about to go.
fn lacks_taint_for_open_deletion(view: &View, node: &NodeView) -> bool {
    let is_open = node.group.is_some_and(|group| view.groups[group].memory.deletions.contains(node.instance_id));
    is_open && !node.node.has_deletion_taint()
}

/// Whether a stray got its marks as a member, and no deletion of ours can still land on it.
fn has_left_our_care(view: &View, node: &NodeView) -> bool {
    if node.group.is_some() || !view.memory.marked.contains(&node.node.name) {
        return false;
    }
    let is_safe = match node.node.deletion_requested() {
        Some(at) => node.node.ready && view.now.since(at) >= view.config.nodes.provision_time,
        None => true,
    };
    // It may still be in a group that cannot be read.
    is_safe && view.groups.iter().all(|group| group.group.error.is_none())
}

/// Puts the soft taint on unneeded nodes, and takes it off those whose timer has stopped. Taking off comes first,
/// since only so many changes are made in one scan.
fn soft_taints(
    view: &View,
    nodes: &[&NodeView],
    unneeded: &BTreeSet<&Name>,
    timers: &BTreeMap<Name, Time>,
) -> Vec<Repair> {
    let most = view.config.scale_down.max_soft_taints as usize;
    let is_on = most > 0;
    let mut taken_off = Vec::new();
    let mut put_on = Vec::new();
    for node in nodes {
        let name = &node.node.name;
        let is_tainted = node.node.taint(SOFT_TAINT).is_some();
        if is_tainted && !(is_on && timers.contains_key(name)) {
            taken_off.push(Repair::SoftTaint { node: name.clone(), present: false });
        } else if !is_tainted && is_on && unneeded.contains(name) {
            put_on.push(Repair::SoftTaint { node: name.clone(), present: true });
        }
    }
    let mut changes = taken_off;
    if is_on {
        changes.extend(put_on);
        changes.truncate(most);
    }
    changes
}

/// Whether the node's machine is known to be gone, in a cloud where nothing else will remove the Node.
fn is_left_behind(view: &View, node: &NodeView) -> bool {
    let cloud = view.cloud;
    if !cloud.leaves_nodes_behind || node.group.is_some() {
        return false;
    }
    // A Node that is only claimed is no member while it is unready or a sibling goes, though its machine may run.
    let is_claimed = || cloud.groups.iter().any(|group| group.claimed_nodes.contains(&node.node.name));
    if node.state == NodeState::Going {
        return !is_claimed();
    }
    let is_said_to_be_gone = node.node.deletion_requested().is_some() || cloud.gone_nodes.contains(&node.node.name);
    // A group that cannot be read might list it.
    is_said_to_be_gone && !node.node.ready && !is_claimed() && cloud.groups.iter().all(|group| group.error.is_none())
}
