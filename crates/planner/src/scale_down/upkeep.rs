//! Keeps the marks on Nodes true: taints, cordons and labels, and the Nodes of deleted machines.

use std::collections::BTreeSet;

use model::{
    Node,
    well_known::{CORDONED, SOFT_TAINT},
};

use crate::{
    Memory, Plan, Repair,
    view::{NodeState, NodeView, View},
};

fn is_marked(node: &Node) -> bool {
    node.has_deletion_taint() || node.annotations.get(CORDONED).is_some()
}

/// A failed removal is remembered until the node has rested and is clean, so that its marks are not taken for a
/// removal to resume.
pub(crate) fn expire_failures(view: &View, memory: &mut Memory) {
    let rest = view.config.scale_down.recheck_timeout;
    memory
        .failed_removals
        .retain(|name, at| view.cluster.nodes.get(name).is_some_and(|node| is_marked(node) || view.now < *at + rest));
}

pub(crate) fn node_repairs(view: &View, memory: &Memory, plan: &Plan) -> Vec<Repair> {
    let Some(survey) = plan.survey.as_ref().filter(|_| !view.cluster.stale.contains(&model::Kind::Node)) else {
        return Vec::new();
    };
    let removed: BTreeSet<&str> = plan.removals.iter().map(|removal| &*removal.node).collect();
    let unneeded: BTreeSet<&str> = survey.unneeded.iter().map(|found| &*found.node).collect();
    let most_soft = view.config.scale_down.max_soft_taints as usize;
    let (mut repairs, mut soft_off, mut soft_on) = (Vec::new(), Vec::new(), Vec::new());
    for node in &view.nodes {
        let (name, group) = (&node.node.name, node.group.map(|group| view.groups[group].group));
        if is_left_behind(view, node) {
            repairs.push(Repair::DeleteNode { node: name.clone() });
        }
        if node.state == NodeState::Going || memory.drains.contains_key(name) || removed.contains(&**name) {
            continue;
        }
        // Marks on a node in no group may be another autoscaler's.
        if is_marked(node.node) && (group.is_some() || memory.failed_removals.contains_key(name)) {
            repairs.push(Repair::RestoreNode { node: name.clone() });
        }
        let Some(group) = group else { continue };
        if !node.node.labels.contains_all(&group.node_labels) {
            repairs.push(Repair::LabelNode { node: name.clone(), labels: group.node_labels.clone() });
        }
        match (node.node.taint(SOFT_TAINT).is_some(), unneeded.contains(&**name) && most_soft > 0) {
            (true, false) if most_soft == 0 || !memory.unneeded.contains_key(name) => soft_off.push((name, false)),
            (false, true) => soft_on.push((name, true)),
            _ => {}
        }
    }
    let soft = soft_off.into_iter().chain(soft_on).take(if most_soft == 0 { usize::MAX } else { most_soft });
    repairs.extend(soft.map(|(node, present)| Repair::SoftTaint { node: node.clone(), present }));
    repairs
}

/// Whether the node's machine is known to be gone, in a cloud where nothing else will remove the Node.
fn is_left_behind(view: &View, node: &NodeView) -> bool {
    let cloud = &view.snapshot.cloud;
    let is_unlisted = || {
        node.group.is_none() && cloud.groups.iter().all(|group| group.error.is_none() || node.state == NodeState::Going)
    };
    let is_silent_and_gone =
        || !node.node.ready && (node.node.deletion_requested().is_some() || cloud.gone_nodes.contains(&node.node.name));
    cloud.leaves_nodes_behind && is_unlisted() && (node.state == NodeState::Going || is_silent_and_gone())
}
