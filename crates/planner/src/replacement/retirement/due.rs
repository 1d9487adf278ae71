//! Which nodes have to be replaced, and in which order.

use std::time::Duration;

use model::{GroupSpec, Node, Time};

use super::outdated::Standard;
use crate::{
    Due,
    index::{ByGroup, NodeIdx},
    memory::ReplacementMemory,
    reconcile::NodeState,
    view::{GroupView, View},
};

pub(in crate::replacement) struct DueNode {
    pub node: NodeIdx,
    pub why: Due,
    /// For an outdated node, from when its group's template is trusted to stay.
    pub template_settles: Option<Time>,
}

/// What the flags and `--node-groups` ask of one group's nodes.
struct Rules<'a> {
    spec: Option<&'a GroupSpec>,
    /// Zero means no limit.
    max_age: Duration,
    replaces_outdated: bool,
}

impl<'a> Rules<'a> {
    fn of(view: &View<'a>, group: &GroupView) -> Self {
        let config = &view.config.retirement;
        let spec = view.config.groups.iter().find(|spec| spec.id == *group.id());
        Self {
            spec,
            max_age: spec.and_then(|spec| spec.max_node_age).unwrap_or(config.max_node_age),
            replaces_outdated: spec.and_then(|spec| spec.replace_outdated).unwrap_or(config.replace_outdated),
        }
    }

    /// When the node reached its greatest age, if it has. A Node from a file may have no age.
    fn expired_since(&self, node: &Node, now: Time) -> Option<Time> {
        let expiry = node.created + self.max_age;
        (!self.max_age.is_zero() && node.created != Time::default() && expiry <= now).then_some(expiry)
    }
}

/// Whether any node is due, or a template has to be followed.
pub(in crate::replacement) fn is_in_use(view: &View) -> bool {
    let has_rule_in_force = |group: &GroupView| {
        let rules = Rules::of(view, group);
        let is_expired = |member: &NodeIdx| rules.expired_since(view.nodes[*member].node, view.now).is_some();
        rules.replaces_outdated || group.members.iter().any(is_expired)
    };
    view.nodes.iter().any(|node| node.node.is_retired()) || view.groups.iter().any(has_rule_in_force)
}

/// A drain that an earlier process began comes first. The others go by cause, and then the oldest first.
/// It also brings what `memory` knows of the templates up to date.
pub(in crate::replacement) fn due_nodes(view: &View, memory: &mut ReplacementMemory) -> Vec<DueNode> {
    let rules: ByGroup<Rules> = view.groups.iter().map(|group| Rules::of(view, group)).collect();
    if !view.groups.is_empty() {
        memory.rests.retain(|id, _| view.group_index(id).is_some());
        memory.templates.retain(|id, _| view.group_index(id).is_some_and(|group| rules[group].replaces_outdated));
    }
    let mut standards = ByGroup::new();
    for (group, rules) in view.groups.iter().zip(&rules) {
        standards.push(if rules.replaces_outdated { Standard::follow(view, group, rules.spec, memory) } else { None });
    }

    let mut due = Vec::new();
    for (index, node) in view.nodes.iter_enumerated().filter(|(_, node)| node.state != NodeState::Going) {
        let mut template_settles = None;
        let why = if node.node.is_retired() {
            Due::Retired
        } else if let Some(standard) = node.group.and_then(|group| standards[group].as_ref())
            && let Some(difference) = standard.what_outdates(node.node)
        {
            template_settles = Some(standard.settles(view));
            Due::Outdated { difference }
        } else if let Some(since) = node.group.and_then(|group| rules[group].expired_since(node.node, view.now)) {
            Due::Expired { since }
        } else {
            continue;
        };
        due.push(DueNode { node: index, why, template_settles });
    }
    memory.node_rests.retain(|name, _| due.iter().any(|due| view.nodes[due.node].node.name == *name));
    due.sort_by_key(|due| {
        let node = view.nodes[due.node].node;
        (!node.has_deletion_taint(), due.why.cause(), node.created)
    });
    due
}
