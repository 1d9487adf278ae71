//! The groups and nodes as one decision sees them. It is read-only, and whole from the start.

mod health;
mod prices;

use std::{cell::RefCell, rc::Rc, sync::LazyLock};

use model::{
    Cloud, Cluster, Group, Instance, Name, Node, Pause, Time,
    well_known::{HOSTNAME, OWN_NAME},
};
pub(crate) use prices::PER_GPU;
pub use prices::estimate;
use simulator::NodeId;

use crate::{
    Config, Halt, Memory, NodeCounts, ScaleUp, ScaleUpCause, Skip,
    index::{ByGroup, ByNode, GroupIdx, NodeIdx},
    memory::GroupMemory,
    quotas::QuotaLimit,
    reconcile::{Cleanup, Inventory, NewNode, NodeDevices, NodeState, Observed, Size},
};

pub(crate) struct View<'a> {
    pub cluster: &'a Cluster,
    pub cloud: &'a Cloud,
    pub config: &'a Config,
    pub memory: &'a Memory,
    pub now: Time,
    pub nodes: ByNode<NodeView<'a>>,
    pub groups: ByGroup<GroupView<'a>>,
    pub devices: NodeDevices<'a>,
    /// See [`Cluster::stale_kind`].
    pub stale_kind: Option<model::Kind>,
    /// Why nothing is bought or removed.
    pub halt: Option<Halt>,
    /// What turns an [`estimate`] into the unit of the real prices.
    pub price_scale: f64,
    pub quotas: Rc<[QuotaLimit]>,
    /// The one thing that phases write: what buying would like to ask the `grpc` expander.
    pub question: RefCell<Option<crate::Question>>,
}

pub(crate) struct NodeView<'a> {
    pub node: &'a Node,
    /// `None` for a stray.
    pub group: Option<GroupIdx>,
    /// `None` also for a node that its group only claims.
    pub instance: Option<&'a Instance>,
    /// What the cloud is told in order to delete its machine.
    pub instance_id: &'a Name,
    pub state: NodeState,
    /// For a starting node, what it is expected to become.
    pub stand_in: Option<Node>,
}

pub(crate) struct GroupView<'a> {
    pub group: &'a Group,
    pub memory: &'a GroupMemory,
    /// Its bounds, with the flags applied.
    pub min: u32,
    pub max: u32,
    pub members: Vec<NodeIdx>,
    pub size: Size,
    pub counts: NodeCounts,
    pub is_healthy: bool,
    pub new_node: Result<NewNode, Skip>,
    /// Per node and hour.
    pub price: f64,
    pub is_price_estimated: bool,
    /// Whether consolidation may replace its nodes, and buy more.
    pub consolidates: bool,
    pub cleanup: Option<Cleanup>,
    /// Why it cannot grow, cluster limits aside.
    pub skip: Option<Skip>,
}

impl<'a> View<'a> {
    /// `memory` is the one that was reconciled to make `observed`.
    pub(crate) fn new(observed: Observed<'a>, memory: &'a Memory) -> Self {
        static NO_MEMORY: LazyLock<GroupMemory> = LazyLock::new(GroupMemory::default);
        let nodes = node_views(&observed);
        let counts = health::count_groups(&observed);
        let halt = health::halt(&observed.inventory, &counts);
        let prices = prices::Prices::of(&observed);

        let Observed {
            inventory: Inventory { cluster, cloud, config, now, devices, groups: matched, .. }, groups, ..
        } = observed;
        let mut views = ByGroup::with_capacity(groups.len());
        for ((index, matched), observed) in matched.into_iter_enumerated().zip(groups) {
            let group_memory = memory.groups.get(matched.id()).unwrap_or(&NO_MEMORY);
            let is_healthy = health::is_group_healthy(&counts[index], &config.health);
            let skip = match (memory.pause_at(now), halt) {
                (Some(pause), _) if pause.stops_everything() => Some(Skip::Paused { pause: pause.clone() }),
                (_, Some(halt)) => Some(Skip::Halted { halt }),
                (_, None) => health::skip(&matched, &observed, group_memory, &counts[index], config, now),
            };
            views.push(GroupView {
                group: matched.group,
                memory: group_memory,
                min: matched.min,
                max: matched.max,
                members: matched.members,
                size: observed.size,
                counts: counts[index],
                is_healthy,
                new_node: observed.new_node,
                price: prices.by_group[index].hourly,
                is_price_estimated: prices.by_group[index].is_estimated,
                consolidates: matched.spec.and_then(|spec| spec.consolidate).unwrap_or(true),
                cleanup: observed.cleanup,
                skip,
            });
        }
        let quotas = QuotaLimit::all(cluster, config).into();
        Self {
            cluster,
            cloud,
            config,
            memory,
            now,
            nodes,
            groups: views,
            devices,
            stale_kind: cluster.stale_kind(),
            halt,
            quotas,
            question: RefCell::default(),
            price_scale: prices.scale,
        }
    }

    /// Keeps every group from growing in this decision.
    pub(crate) fn hold_purchases(&mut self) {
        for group in &mut self.groups {
            group.skip.get_or_insert(Skip::AwaitingExpander);
        }
    }

    pub(crate) fn declined(&self, group: GroupIdx) -> Option<Skip> {
        self.memory.advice.declines(self.groups[group].id()).then_some(Skip::DeclinedByExpander)
    }

    /// The operator's pause, while it holds.
    pub(crate) fn pause(&self) -> Option<&'a Pause> {
        self.memory.pause_at(self.now)
    }

    pub(crate) fn node_index(&self, name: &str) -> Option<NodeIdx> {
        self.nodes.binary_search_by(|view| (*view.node.name).cmp(name)).ok()
    }

    pub(crate) fn group_index(&self, id: &str) -> Option<GroupIdx> {
        self.groups.binary_search_by(|group| (**group.id()).cmp(id)).ok()
    }

    /// The Node behind one of the simulator's nodes. `None` for a machine that has none yet.
    pub(crate) fn node_behind(&self, node: NodeId) -> Option<&NodeView<'a>> {
        self.nodes.get(NodeIdx::from(node.0))
    }

    pub(crate) fn group_id_of(&self, node: &NodeView) -> Option<Name> {
        node.group.map(|group| self.groups[group].id().clone())
    }

    /// Whether this process is carrying out the node's removal, and has not yet asked the cloud to delete it.
    pub(crate) fn is_in_removal(&self, node: &Node) -> bool {
        self.memory.removals.contains_key(&node.name)
    }

    /// Whether the node is in removal, or going.
    pub(crate) fn is_leaving(&self, node: &NodeView) -> bool {
        node.state == NodeState::Going || self.is_in_removal(node.node)
    }

    /// How many machines a group has once the removals under way are done.
    pub(crate) fn staying_count(&self, group: GroupIdx) -> u32 {
        let group = &self.groups[group];
        group.size.target.saturating_sub(self.memory.draining(group.id()).count() as u32)
    }

    /// The hourly price of every group at its target.
    pub(crate) fn bill(&self) -> f64 {
        self.groups.iter().map(|group| group.price * f64::from(group.size.target)).sum()
    }
}

impl NodeView<'_> {
    pub(crate) fn is_unready(&self) -> bool {
        matches!(self.state, NodeState::Unready | NodeState::LacksResource)
    }

    pub(crate) fn is_protected(&self) -> bool {
        self.instance.is_some_and(|instance| instance.protected)
    }
}

impl<'a> GroupView<'a> {
    pub(crate) fn id(&self) -> &'a Name {
        &self.group.id
    }

    /// The machines that are expected, and the nodes that are starting.
    pub(crate) fn on_order(&self) -> u32 {
        self.size.expected + self.counts.not_started
    }

    /// Whether the cloud may be asked to change the group now.
    pub(crate) fn is_writable(&self) -> bool {
        self.group.error.is_none() && self.group.locked.is_none() && self.memory.paused_until.is_none()
    }

    /// How long one of its ready nodes has to be unneeded before it is removed.
    pub(crate) fn unneeded_time(&self, config: &Config) -> std::time::Duration {
        self.group.options.unneeded_time.unwrap_or(config.scale_down.unneeded_time)
    }

    /// When it last failed to make a machine, if that is recent enough to be remembered.
    pub(crate) fn last_failure(&self) -> Option<Time> {
        self.memory.backoff.as_ref().map(|backoff| backoff.failed_at)
    }

    /// An order for `count` more machines.
    pub(crate) fn scale_up(&self, count: u32, cause: ScaleUpCause) -> ScaleUp {
        let from = self.size.target;
        ScaleUp { group: self.id().clone(), from, to: from + count, max: self.max, cause }
    }

    /// Whether it grows to its maximum at once, and is removed only as a whole.
    pub(crate) fn comes_whole(&self) -> bool {
        self.group.options.zero_or_max
    }
}

fn node_views<'a>(observed: &Observed<'a>) -> ByNode<NodeView<'a>> {
    let mut views = ByNode::with_capacity(observed.node_states.len());
    for (matched, &state) in observed.inventory.nodes.iter().zip(&observed.node_states) {
        let stand_in = match matched.group.map(|group| &observed.groups[group].new_node) {
            Some(Ok(new)) if state == NodeState::Starting => Some(stand_in(&observed.inventory, matched.node, new)),
            _ => None,
        };
        views.push(NodeView {
            node: matched.node,
            group: matched.group,
            instance: matched.instance,
            instance_id: matched.instance_id(),
            state,
            stand_in,
        });
    }
    views
}

/// The group's next node, with the name of a starting one and the labels that it shows already.
///
/// In its size, and in the labels that pending pods ask for, it stays what it was bought as until it has been judged.
/// Otherwise each node that differs would lose its pods as it registers, and another would be bought for them.
fn stand_in(inventory: &Inventory, starting: &Node, new: &NewNode) -> Node {
    let mut shown = starting.labels.clone();
    let was_promised = |key: &str| new.node.labels.get(key).is_some_and(|value| value != OWN_NAME);
    shown.retain(|key, _| key == HOSTNAME || !(was_promised(key) && inventory.is_label_wanted(key)));
    let mut node = Node { name: starting.name.clone(), ..new.node.clone() };
    node.labels.overlay(&shown);
    node
}
