//! Which Node is which machine.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use model::{Instance, InstanceState, Node, NodeMatch, Time};

use super::View;

fn lower(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text.into() }
}

/// The machine's own part of an id such as `openstack://region/uuid`.
fn tail(id: &str) -> Cow<'_, str> {
    lower(id.rsplit('/').next().unwrap_or(id))
}

fn scheme(id: &str) -> Option<Cow<'_, str>> {
    id.split_once("://").map(|(scheme, _)| lower(scheme))
}

/// Whether a Node that matches no instance might be this one all the same. Nodes created up to
/// `predated_until` are known to be older than the instance.
pub fn could_be(node: &Node, instance: &Instance, predated_until: Option<Time>) -> bool {
    let own = tail(&instance.id);
    let resembles = [&node.provider_id, &node.name, &node.system_uuid].iter().any(|text| tail(text) == own)
        || matches!(&instance.node, NodeMatch::Named(name) if *name == node.name);
    let names_another = scheme(&node.provider_id).is_some() && scheme(&node.provider_id) == scheme(&instance.id);
    let is_older = predated_until.is_some_and(|until| node.created <= until);
    let never_ran = instance.failure.is_some() && instance.state == InstanceState::Creating;
    resembles || !(names_another || is_older || never_ran)
}

/// Maps each key to its only holder, or to `None` if it has several.
fn unique<'k>(holders: impl Iterator<Item = (Cow<'k, str>, usize)>) -> HashMap<Cow<'k, str>, Option<usize>> {
    let mut map = HashMap::default();
    for (key, holder) in holders.filter(|(key, _)| !key.is_empty()) {
        map.entry(key).and_modify(|only| *only = None).or_insert(Some(holder));
    }
    map
}

impl<'a> View<'a> {
    pub(super) fn match_nodes(&mut self) {
        // Where a machine has had several Nodes, the one that is ready, or else the newest, is its Node now.
        let mut by_id: HashMap<Cow<str>, usize> = HashMap::default();
        let rank = |index: usize| (self.nodes[index].node.ready, self.nodes[index].node.created);
        for (index, view) in self.nodes.iter().enumerate().filter(|(_, view)| !view.node.provider_id.is_empty()) {
            let best = by_id.entry(lower(&view.node.provider_id)).or_insert(index);
            *best = if rank(index) > rank(*best) { index } else { *best };
        }

        let mut nodeless = Vec::new();
        let mut listed = HashSet::default();
        for group in 0..self.groups.len() {
            for instance in self.groups[group].group.instances.iter().filter(|instance| listed.insert(&instance.id)) {
                let node = match &instance.node {
                    NodeMatch::ById => by_id.get(&*lower(&instance.id)).copied(),
                    NodeMatch::Named(name) => self.node_index(name),
                    NodeMatch::Ambiguous => None,
                };
                if !node.is_some_and(|node| self.enrol(node, group, Some(instance))) {
                    nodeless.push((group, instance));
                }
            }
        }
        self.match_by_tail(nodeless);

        for group in 0..self.groups.len() {
            // A claim alone does not show that the machine exists: each needs a running instance without a Node.
            let running = |instance: &&Instance| instance.state == InstanceState::Running && instance.failure.is_none();
            let mut spare = self.groups[group].nodeless.iter().copied().filter(running).count();
            for name in &self.groups[group].group.claimed_nodes {
                let node = self.node_index(name).filter(|node| spare > 0 && self.nodes[*node].node.ready);
                spare -= usize::from(node.is_some_and(|node| self.enrol(node, group, None)));
            }
        }
    }

    /// Clouds and kubelets spell one machine's id in different ways, or leave the providerID out.
    fn match_by_tail(&mut self, nodeless: Vec<(usize, &'a Instance)>) {
        if nodeless.is_empty() {
            return;
        }
        let strays = self.nodes.iter().enumerate().filter(|(_, view)| view.group.is_none());
        let key = |node: &'a Node| tail(if node.provider_id.is_empty() { &node.name } else { &node.provider_id });
        let nodes = unique(strays.map(|(index, view)| (key(view.node), index)));
        let instances = unique(nodeless.iter().enumerate().map(|(at, (_, instance))| (tail(&instance.id), at)));
        for (group, instance) in nodeless {
            let own = tail(&instance.id);
            // Short tails, such as an index within a scale set, repeat from one set to the next.
            let telling = instance.node == NodeMatch::ById && own.parse::<u32>().is_err();
            let node =
                instances.get(&own).copied().flatten().filter(|_| telling).and(nodes.get(&own).copied().flatten());
            if !node.is_some_and(|node| self.enrol(node, group, Some(instance))) {
                self.groups[group].nodeless.push(instance);
            }
        }
    }

    /// `false` if the node is already taken.
    fn enrol(&mut self, node: usize, group: usize, instance: Option<&'a Instance>) -> bool {
        let view = &mut self.nodes[node];
        let is_free = view.group.is_none();
        if is_free {
            (view.group, view.instance) = (Some(group), instance);
            self.groups[group].members.push(node);
        }
        is_free
    }
}
