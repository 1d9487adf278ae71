//! What the snapshot and the memory say together: each node's group and state, and each group's size and template.

mod deletions;
mod learning;
mod ledger;
mod matching;
mod orders;
mod prices;
mod startup;
mod status;
mod template;

use std::time::Duration;

pub use matching::could_be;
use model::{Cluster, Group, GroupSpec, Instance, Name, Node, Snapshot, Time};
pub(crate) use prices::estimate;
pub(crate) use template::{NewNode, same_daemon};

use crate::*;

pub(crate) struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub now: Time,
    /// In name order.
    pub nodes: Vec<NodeView<'a>>,
    /// In id order.
    pub groups: Vec<GroupView<'a>>,
    pub halt: Option<Halt>,
    /// What turns an estimate into the unit of the real prices.
    pub price_scale: f64,
    pub failures: Vec<ScaleUpFailure>,
    /// For machines that failed or never came.
    pub repairs: Vec<Repair>,
}

pub(crate) struct NodeView<'a> {
    pub node: &'a Node,
    pub group: Option<usize>,
    /// `None` also for a node that its group only claims.
    pub instance: Option<&'a Instance>,
    pub state: NodeState,
    /// What a starting node is expected to become.
    pub stand_in: Option<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeState {
    Ready,
    Starting,
    Unready,
    /// It has the GPU label but no GPU.
    LacksResource,
    Suspended,
    /// Its machine is being deleted.
    Going,
}

impl NodeView<'_> {
    pub(crate) fn instance_id(&self) -> &Name {
        self.instance.map_or(&self.node.provider_id, |instance| &instance.id)
    }

    pub(crate) fn is_unready(&self) -> bool {
        matches!(self.state, NodeState::Unready | NodeState::LacksResource)
    }
}

pub(crate) struct GroupView<'a> {
    pub group: &'a Group,
    pub spec: Option<&'a GroupSpec>,
    pub min: u32,
    pub max: u32,
    /// Indexes of its nodes.
    pub members: Vec<usize>,
    /// Its instances that match no Node.
    pub nodeless: Vec<&'a Instance>,
    pub size: orders::Size,
    pub new_node: Result<NewNode, Skip>,
    pub price: f64,
    pub price_estimated: bool,
    pub counts: NodeCounts,
    /// Why it cannot grow, cluster limits aside.
    pub skip: Option<Skip>,
    /// Whether it may be written to now.
    pub writable: bool,
    pub last_failure: Option<Time>,
}

impl<'a> GroupView<'a> {
    fn new(group: &'a Group, config: &'a Config) -> Self {
        let spec = config.groups.iter().find(|spec| spec.id == group.id);
        let mut min = spec.and_then(|spec| spec.min).unwrap_or(group.min);
        let mut max = spec.and_then(|spec| spec.max).unwrap_or(group.max);
        for flag in config.bounds.iter().filter(|flag| *flag.rest == *group.id) {
            (min, max) = (min.max(flag.min), max.min(flag.max));
        }
        Self {
            group,
            spec,
            min,
            max,
            members: Vec::new(),
            nodeless: Vec::new(),
            size: orders::Size::default(),
            new_node: Err(Skip::NoTemplate),
            price: 0.0,
            price_estimated: true,
            counts: NodeCounts::default(),
            skip: None,
            writable: false,
            last_failure: None,
        }
    }

    pub(crate) fn id(&self) -> &'a Name {
        &self.group.id
    }

    /// Machines that are expected, and nodes that are starting.
    pub(crate) fn on_order(&self) -> u32 {
        self.size.expected + self.counts.not_started
    }

    pub(crate) fn provision_time(&self, config: &Config) -> Duration {
        self.group.options.provision_time.unwrap_or(config.nodes.provision_time)
    }
}

impl<'a> View<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, memory: &mut Memory, config: &'a Config, now: Time) -> Self {
        let mut groups: Vec<GroupView> =
            snapshot.cloud.groups.iter().map(|group| GroupView::new(group, config)).collect();
        groups.sort_by_key(GroupView::id);
        groups.dedup_by_key(|group| group.id());
        if !groups.is_empty() {
            memory.groups.retain(|id, _| groups.binary_search_by_key(&id, GroupView::id).is_ok());
        }
        let node_view = |node| NodeView { node, group: None, instance: None, state: NodeState::Ready, stand_in: None };
        let mut view = Self {
            snapshot,
            cluster: &snapshot.cluster,
            config,
            now,
            nodes: snapshot.cluster.nodes.values().map(|node| node_view(node)).collect(),
            groups,
            halt: None,
            price_scale: 1.0,
            failures: Vec::new(),
            repairs: Vec::new(),
        };
        view.match_nodes();
        view.settle_orders(memory);
        view.follow_startups(memory);
        view.set_prices();
        view.judge_health(memory);
        view
    }

    pub(crate) fn node_index(&self, name: &str) -> Option<usize> {
        self.nodes.binary_search_by(|view| (*view.node.name).cmp(name)).ok()
    }

    pub(crate) fn group_index(&self, id: &str) -> Option<usize> {
        self.groups.binary_search_by(|group| (**group.id()).cmp(id)).ok()
    }

    pub(crate) fn group_id(&self, node: usize) -> Option<Name> {
        self.nodes[node].group.map(|group| self.groups[group].id().clone())
    }

    pub(crate) fn gpu_model<'n>(&self, node: &'n Node) -> Option<&'n str> {
        node.labels.get(self.snapshot.cloud.gpu_label.as_deref()?)
    }

    pub(crate) fn is_expendable(&self, pod: &model::Pod) -> bool {
        pod.class.priority < self.config.pods.expendable_cutoff
    }
}
