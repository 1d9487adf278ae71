//! The snapshot's groups and Nodes, numbered and matched with each other. No memory goes into this.

use std::{cell::OnceCell, collections::BTreeSet};

use model::{Cloud, Cluster, Group, GroupSpec, Instance, Kind, Name, Node, Snapshot, Time};

use super::{NodeDevices, matching, templates::Neighbours, wanted_labels};
use crate::{
    Config,
    index::{ByGroup, ByNode, GroupIdx, NodeIdx},
    memory::Reading,
};

pub(crate) struct Inventory<'a> {
    pub cluster: &'a Cluster,
    pub cloud: &'a Cloud,
    pub config: &'a Config,
    pub now: Time,
    pub nodes: ByNode<MatchedNode<'a>>,
    pub groups: ByGroup<MatchedGroup<'a>>,
    pub devices: NodeDevices<'a>,
    /// See [`Cluster::declares_features`].
    pub declares_features: bool,
    neighbours: OnceCell<Neighbours<'a>>,
    wanted_labels: OnceCell<BTreeSet<&'a str>>,
}

pub(crate) struct MatchedNode<'a> {
    pub node: &'a Node,
    /// `None` for a stray.
    pub group: Option<GroupIdx>,
    /// `None` also for a node that its group only claims.
    pub instance: Option<&'a Instance>,
}

pub(crate) struct MatchedGroup<'a> {
    pub group: &'a Group,
    /// Its entry in `--node-groups`.
    pub spec: Option<&'a GroupSpec>,
    /// Its bounds, with the flags applied.
    pub min: u32,
    pub max: u32,
    pub reading: Reading,
    pub members: Vec<NodeIdx>,
    /// Its instances that match no Node.
    pub nodeless: Vec<&'a Instance>,
}

impl<'a> Inventory<'a> {
    pub(super) fn take(snapshot: &'a Snapshot, config: &'a Config, now: Time) -> Self {
        let Snapshot { cluster, cloud } = snapshot;
        let mut groups: Vec<&Group> = cloud.groups.iter().map(|group| &**group).collect();
        groups.sort_by_key(|group| &group.id);
        groups.dedup_by_key(|group| &group.id);
        let mut inventory = Self {
            cluster,
            cloud,
            config,
            now,
            nodes: cluster.nodes.values().map(|node| MatchedNode { node, group: None, instance: None }).collect(),
            groups: groups.into_iter().map(|group| MatchedGroup::new(group, cloud, config)).collect(),
            devices: NodeDevices::of(cluster),
            declares_features: cluster.declares_features(),
            neighbours: OnceCell::new(),
            wanted_labels: OnceCell::new(),
        };
        matching::match_nodes(&mut inventory);
        inventory
    }

    pub(super) fn node_index(&self, name: &str) -> Option<NodeIdx> {
        self.nodes.binary_search_by(|matched| (*matched.node.name).cmp(name)).ok()
    }

    pub(super) fn group_index(&self, id: &str) -> Option<GroupIdx> {
        self.groups.binary_search_by(|matched| (**matched.id()).cmp(id)).ok()
    }

    /// Whether the watch of Nodes works, so that what it shows is current and a Node's absence can be trusted.
    pub(super) fn sees_nodes(&self) -> bool {
        !self.cluster.stale.contains(&Kind::Node)
    }

    pub(super) fn neighbours(&self) -> &Neighbours<'a> {
        self.neighbours.get_or_init(|| Neighbours::survey(self))
    }

    /// Whether some pod without a node needs a label with this key.
    pub(crate) fn is_label_wanted(&self, key: &str) -> bool {
        self.wanted_labels.get_or_init(|| wanted_labels::of(self.cluster, self.config)).contains(key)
    }

    /// The Nodes in no group.
    pub(super) fn strays(&self) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(|matched| matched.group.is_none()).map(|matched| matched.node)
    }
}

impl<'a> MatchedNode<'a> {
    pub(crate) fn instance_id(&self) -> &'a Name {
        self.instance.map_or(&self.node.provider_id, |instance| &instance.id)
    }
}

impl<'a> MatchedGroup<'a> {
    fn new(group: &'a Group, cloud: &Cloud, config: &'a Config) -> Self {
        let spec = config.groups.iter().find(|spec| spec.id == group.id);
        let mut min = spec.and_then(|spec| spec.min).unwrap_or(group.min);
        let mut max = spec.and_then(|spec| spec.max).unwrap_or(group.max);
        for flag in config.bounds.iter().filter(|flag| *flag.rest == *group.id) {
            min = min.max(flag.min);
            max = max.min(flag.max);
        }
        let reading = Reading::of(group, cloud, config);
        Self { group, spec, min, max, reading, members: Vec::new(), nodeless: Vec::new() }
    }

    pub(crate) fn id(&self) -> &'a Name {
        &self.group.id
    }

    /// Whether this process has ever read the group. If only the latest read failed, the last good one stands.
    pub(super) fn has_been_read(&self) -> bool {
        self.group.error.is_none() || self.group.read_at != Time::default()
    }
}
