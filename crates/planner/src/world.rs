//! The cluster as it will be once everything on order has come, in a simulator.
//!
//! A node's index in the view is its [`NodeId`], and a group's index is its [`ShapeId`].

use std::{ops::Range, sync::LazyLock};

use model::{Kind, Node, Role};
use simulator::{NodeId, NodeSetup, PodId, ShapeId, Shelf, Simulator};

use crate::{
    Host, Placement,
    pending::Unbound,
    view::{NodeState, NodeView, View, same_daemon},
};

/// Nodes that take pods now.
pub(crate) const LIVE: Shelf = Shelf(0);
/// Nodes that are starting, and machines on order.
pub(crate) const ORDERED: Shelf = Shelf(1);
/// Machines that this decision buys.
pub(crate) const NEW: Shelf = Shelf(2);
/// Live nodes that may yet be found unneeded, and so get pods only as a last resort.
pub(crate) const SPARE: Shelf = Shelf(3);

pub(crate) struct World<'a> {
    pub sim: Simulator<'a>,
    pub pending: Vec<PodId>,
    pub imminent: Vec<PodId>,
    /// For each node of the simulator that is there to stay.
    hosts: Vec<Host>,
    /// For each group, how many of its machines are on order and how many are new.
    numbers: Vec<(u32, u32)>,
}

impl<'a> World<'a> {
    pub(crate) fn new(view: &'a View<'a>, unbound: &Unbound<'a>, memory: &crate::Memory) -> Self {
        static NO_NODE: LazyLock<Node> = LazyLock::new(Node::default);
        let flawed: Vec<_> = view
            .cluster
            .flaws
            .iter()
            .filter(|((kind, _), _)| *kind == Kind::Pod)
            .filter_map(|(_, flaw)| flaw.node.as_ref())
            .collect();
        let nodes = view.nodes.iter().map(|node| {
            let mut setup = setup(view, node);
            if memory.drains.contains_key(&node.node.name)
                || node.node.has_deletion_taint()
                || flawed.contains(&&node.node.name)
            {
                setup.shelf = Shelf::CLOSED;
            }
            setup
        });
        let shapes = view.groups.iter().map(|group| match &group.new_node {
            Ok(new) => {
                NodeSetup { node: &new.node, pods: new.pods.iter().collect(), csi: new.csi.as_ref(), shelf: NEW }
            }
            Err(_) => NodeSetup { node: &NO_NODE, pods: Vec::new(), csi: None, shelf: NEW },
        });
        let pods = unbound.pending.iter().chain(&unbound.imminent).chain(&unbound.nominated).copied();
        let ids = |range: Range<usize>| range.map(|id| PodId(id as u32)).collect();
        let (pending, imminent) = (unbound.pending.len(), unbound.imminent.len());
        let mut world = Self {
            sim: Simulator::new(view.cluster, nodes, shapes, pods),
            pending: ids(0..pending),
            imminent: ids(pending..pending + imminent),
            hosts: Vec::with_capacity(view.nodes.len()),
            numbers: vec![(0, 0); view.groups.len()],
        };
        for (index, node) in view.nodes.iter().enumerate() {
            let host = match node.group.filter(|_| node.stand_in.is_some()) {
                Some(group) => world.next_host(view, group, false),
                None => Host::Existing { node: node.node.name.clone(), group: view.group_id(index) },
            };
            world.hosts.push(host);
        }
        for (index, group) in view.groups.iter().enumerate().filter(|(_, group)| group.new_node.is_ok()) {
            // A target can be any number, but machines beyond one for each pod change nothing.
            for _ in 0..(group.size.expected as usize).min(pending + imminent + 64) {
                world.sim.add_node(ShapeId(index), ORDERED);
                let host = world.next_host(view, index, false);
                world.hosts.push(host);
            }
        }
        world
    }

    fn next_host(&mut self, view: &View, index: usize, new: bool) -> Host {
        let (group, numbers) = (view.groups[index].id().clone(), &mut self.numbers[index]);
        let number = if new { &mut numbers.1 } else { &mut numbers.0 };
        *number += 1;
        if new { Host::New { group, number: *number } } else { Host::OnOrder { group, number: *number } }
    }

    /// Names the machines that have been added to the simulator, as bought by this decision.
    pub(crate) fn keep_new_machines(&mut self, view: &View) {
        for node in (self.hosts.len()..self.sim.node_count()).map(NodeId) {
            let host = self.sim.shape_of(node).map(|shape| self.next_host(view, shape.0, true));
            self.hosts.extend(host);
        }
    }

    /// How many machines this decision buys in a group.
    pub(crate) fn bought(&self, group: usize) -> u32 {
        self.numbers[group].1
    }

    /// The group of a node or machine.
    pub(crate) fn group_of(&self, view: &View, node: NodeId) -> Option<usize> {
        self.sim.shape_of(node).map_or_else(|| view.nodes[node.0].group, |shape| Some(shape.0))
    }

    pub(crate) fn placements(&self, seats: &[(PodId, NodeId)]) -> Vec<Placement> {
        let placement = |&(pod, node): &(PodId, NodeId)| Placement {
            pod: self.sim.pod(pod).into(),
            host: self.hosts[node.0].clone(),
        };
        seats.iter().map(placement).collect()
    }
}

/// Expendable pods are left out, since any other pod would preempt them.
fn setup<'a>(view: &'a View<'a>, node: &'a NodeView<'a>) -> NodeSetup<'a> {
    let mut setup = NodeSetup::of(view.cluster, node.node);
    setup.pods.retain(|pod| !view.is_expendable(pod));
    setup.shelf = if matches!(node.state, NodeState::Ready | NodeState::LacksResource) { LIVE } else { Shelf::CLOSED };
    if let (Some(stand_in), Some(Ok(new))) = (&node.stand_in, node.group.map(|group| &view.groups[group].new_node)) {
        let present = view.cluster.pods_on(&node.node.name);
        let has_static_pods = present.iter().any(|pod| pod.policy.role == Role::Mirror);
        setup.pods.extend(new.pods.iter().filter(|expected| match expected.policy.role {
            Role::Mirror => !has_static_pods,
            _ => !present.iter().any(|pod| same_daemon(pod, expected)),
        }));
        (setup.node, setup.csi, setup.shelf) = (stand_in, new.csi.as_ref(), ORDERED);
    }
    setup
}
