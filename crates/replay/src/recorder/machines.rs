//! The groups, their sizes, and the nodes at the start.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    Cloud, Cluster, Group, Name, Node, ObjectKey, Pod, Resources, Role, Template,
    well_known::{DO_NOT_DISRUPT, PASSING_TAINTS, SCALE_DOWN_DISABLED},
};
use planner::GroupStatus;

use crate::{Frame, format::FirstNode};

#[derive(Default)]
pub(super) struct Machines {
    groups: BTreeMap<Name, Group>,
    /// The groups whose template was learned from a ready node.
    learned: BTreeSet<Name>,
    sizes: BTreeMap<Name, u32>,
    group_of_node: BTreeMap<Name, Name>,
    /// The changes that no frame has yet.
    unwritten: Frame,
}

impl Machines {
    pub fn note(&mut self, cloud: &Cloud, statuses: &[GroupStatus]) {
        let mut sizes: BTreeMap<Name, u32> = self.sizes.keys().map(|id| (id.clone(), 0)).collect();
        self.group_of_node.clear();
        for status in statuses {
            let Some(provided) = cloud.group(&status.id) else { continue };
            if provided.error.is_some() {
                sizes.remove(&status.id);
                continue;
            }
            sizes.insert(status.id.clone(), status.target);
            self.group_of_node.extend(status.nodes.iter().map(|node| (node.clone(), status.id.clone())));
            self.note_group(provided, status);
        }
        for (id, size) in sizes {
            if self.sizes.insert(id.clone(), size) != Some(size) {
                self.unwritten.sizes.insert(id, size);
            }
        }
    }

    pub fn close_missing(&mut self, cloud: &Cloud) {
        for group in self.groups.values_mut().filter(|group| group.max > 0 && cloud.group(&group.id).is_none()) {
            (group.min, group.max) = (0, 0);
            self.unwritten.groups.push(group.clone());
        }
    }

    /// A template is learned from whichever nodes there are, so it wavers. One that was learned from nodes is kept.
    fn note_group(&mut self, provided: &Group, status: &GroupStatus) {
        let earlier = self.groups.get(&status.id);
        let had_nodes = self.learned.contains(&status.id);
        let present = status.template.as_ref().map(|template| template.node.clone());
        let kept = earlier.and_then(|earlier| earlier.template.clone());
        let group = Group {
            id: status.id.clone(),
            min: status.min,
            max: status.max,
            price: Some(status.price),
            price_estimated: status.price_estimated,
            template: if had_nodes { kept.or(present) } else { present.or(kept) },
            options: provided.options.clone(),
            ..Group::default()
        };
        if earlier != Some(&group) {
            self.unwritten.groups.push(group.clone());
            self.groups.insert(status.id.clone(), group);
        }
        if status.counts.ready > 0 {
            self.learned.insert(status.id.clone());
        }
    }

    pub fn sample(&mut self, cluster: &Cluster, is_first: bool, frame: &mut Frame) {
        frame.groups = std::mem::take(&mut self.unwritten.groups);
        frame.sizes = std::mem::take(&mut self.unwritten.sizes);
        if is_first {
            frame.nodes = cluster.nodes.values().map(|node| self.first_node(cluster, node)).collect();
        }
    }

    /// The node as it is when all is well with it.
    fn first_node(&self, cluster: &Cluster, node: &Node) -> FirstNode {
        let group = self.group_of_node.get(&node.name);
        let mut own = Template {
            labels: node.labels.clone(),
            taints: node.taints.iter().filter(|taint| !PASSING_TAINTS.contains(&&*taint.key)).cloned().collect(),
            capacity: Resources::clone(&node.capacity),
            allocatable: Resources::clone(&node.allocatable),
            unschedulable: node.unschedulable && !node.has_removal_marks(),
            ..Template::default()
        };
        if !node.ready
            && let Some(finished) = group.and_then(|group| self.groups[group].template.as_ref())
        {
            own = finished.clone();
        }
        let mut annotations = node.annotations.clone();
        annotations.retain(|key, _| [SCALE_DOWN_DISABLED, DO_NOT_DISRUPT].contains(&key));
        let mut reserved = Resources::default();
        for pod in cluster.pods_on(&node.name).iter().filter(|pod| is_static(cluster, pod)) {
            reserved.add(&pod.class.requests);
        }
        FirstNode { name: node.name.clone(), group: group.cloned(), node: own, annotations, reserved }
    }
}

/// It belongs to its node, and no DaemonSet would make it again.
fn is_static(cluster: &Cluster, pod: &Pod) -> bool {
    let owner = pod.policy.owner.as_ref().map(|owner| ObjectKey::new(pod.class.namespace.clone(), owner.name.clone()));
    pod.policy.role != Role::Ordinary && owner.is_none_or(|owner| !cluster.daemon_sets.contains_key(&owner))
}
