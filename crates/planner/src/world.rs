//! The cluster as it will be once everything on order has come, in a simulator that the phases share.
//!
//! What one phase seats or buys here stays, so the next cannot count the same room again.

use std::sync::LazyLock;

use foldhash::HashSet;
use model::{Kind, Name, Node, Pod, Role};
use simulator::{NodeId, NodeSetup, PodId, Shelf, Simulator};

use crate::{
    Host, Placement,
    demand::Demand,
    index::{ByGroup, GroupIdx},
    reconcile::{NodeState, same_daemon},
    view::{GroupView, NodeView, View},
};

/// Nodes that take pods now.
pub(crate) const LIVE: Shelf = Shelf(0);
/// Nodes that are starting, and machines on order.
pub(crate) const ORDERED: Shelf = Shelf(1);
/// Machines that this decision buys.
pub(crate) const NEW: Shelf = Shelf(2);
/// Live nodes that may yet be found unneeded, and so get pods only as a last resort.
pub(crate) const SPARE: Shelf = Shelf(3);

/// A target can be any number. Machines on order change nothing beyond one for each pod that wants room, and this many
/// for the pods of removals.
const ORDERED_BEYOND_DEMAND: usize = 64;

/// A pod, and the node that it is expected to run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub pod: PodId,
    pub node: NodeId,
}

pub(crate) struct World<'a> {
    /// The placeholders, in the order in which every decision offers them room.
    pub seating_order: Vec<PodId>,
    pub sim: Simulator<'a>,
    /// What a plan calls each of the simulator's nodes, except those that are only being tried.
    hosts: Vec<Host>,
    named: ByGroup<NamedMachines>,
}

/// How many of a group's machines have a [`Host`].
#[derive(Clone, Copy, Default)]
struct NamedMachines {
    on_order: u32,
    new: u32,
}

/// Builds the [`World`] when a phase first asks for it. A quiet cluster needs none.
pub(crate) struct LazyWorld<'a> {
    view: &'a View<'a>,
    demand: &'a Demand<'a>,
    world: Option<World<'a>>,
}

/// The group of a node or machine of the simulator.
pub(crate) fn group_of(view: &View, sim: &Simulator, node: NodeId) -> Option<GroupIdx> {
    match sim.shape_of(node) {
        Some(shape) => Some(GroupIdx::of_shape(shape)),
        None => view.node_behind(node)?.group,
    }
}

impl<'a> LazyWorld<'a> {
    pub(crate) fn new(view: &'a View<'a>, demand: &'a Demand<'a>) -> Self {
        Self { view, demand, world: None }
    }

    pub(crate) fn get(&mut self) -> &mut World<'a> {
        self.world.get_or_insert_with(|| World::new(self.view, self.demand))
    }
}

impl<'a> World<'a> {
    pub(crate) fn new(view: &'a View<'a>, demand: &'a Demand<'a>) -> Self {
        let flaws = view.cluster.flaws.iter().filter(|((kind, _), _)| *kind == Kind::Pod);
        let with_unreadable_pod: HashSet<&Name> = flaws.filter_map(|(_, flaw)| flaw.node.as_ref()).collect();
        let nodes = view.nodes.iter().map(|node| node_setup(view, node, &with_unreadable_pod));
        let shapes = view.groups.iter().map(shape_setup);
        let mut world = Self {
            seating_order: Vec::new(),
            sim: Simulator::new(view.cluster, nodes, shapes, demand.pods()),
            hosts: Vec::with_capacity(view.nodes.len()),
            named: view.groups.iter().map(|_| NamedMachines::default()).collect(),
        };

        world.sim.add_expendable(expendable_pods(view));
        world.await_storage(view, demand);
        for node in &view.nodes {
            match node.group {
                Some(group) if node.stand_in.is_some() => world.name_machine_on_order(view, group),
                _ => world.hosts.push(Host::Existing { node: node.node.name.clone(), group: view.group_id_of(node) }),
            }
        }
        let most_useful =
            demand.with(|rights| rights.holds_room).len() + demand.placeholders().count() + ORDERED_BEYOND_DEMAND;
        for (index, group) in view.groups.iter_enumerated().filter(|(_, group)| group.new_node.is_ok()) {
            for _ in 0..(group.size.expected as usize).min(most_useful) {
                world.sim.add_node(index.shape(), ORDERED);
                world.name_machine_on_order(view, index);
            }
        }
        world
    }

    /// A node's storage driver reports some time after the node is ready. Until then, a node that has come while pods
    /// with claims were waiting must not count as having no room for them, or another would be bought.
    fn await_storage(&mut self, view: &View, demand: &Demand) {
        let waiting_since = demand.pods().filter(|pod| !pod.class.claims.is_empty()).map(|pod| pod.created).min();
        for (index, node) in view.nodes.iter_enumerated() {
            let created = node.node.created;
            let has_just_come = waiting_since.is_some_and(|since| since < created)
                && view.now.since(created) < view.config.nodes.startup_time;
            if node.stand_in.is_some() || (has_just_come && node.group.is_some() && !view.config.skip_waiting) {
                self.sim.await_storage(index.in_sim());
            }
        }
    }

    fn name_machine_on_order(&mut self, view: &View, group: GroupIdx) {
        self.named[group].on_order += 1;
        self.hosts.push(Host::OnOrder { group: view.groups[group].id().clone(), number: self.named[group].on_order });
    }

    /// Names the machines that have been added to the simulator, as bought by this decision.
    pub(crate) fn keep_new_machines(&mut self, view: &View) {
        for node in (self.hosts.len()..self.sim.node_count()).map(NodeId) {
            let Some(group) = self.sim.shape_of(node).map(GroupIdx::of_shape) else { continue };
            self.named[group].new += 1;
            self.hosts.push(Host::New { group: view.groups[group].id().clone(), number: self.named[group].new });
        }
    }

    /// How many machines this decision buys in a group.
    pub(crate) fn bought(&self, group: GroupIdx) -> u32 {
        self.named[group].new
    }

    /// The group of a node or machine.
    pub(crate) fn group_of(&self, view: &View, node: NodeId) -> Option<GroupIdx> {
        group_of(view, &self.sim, node)
    }

    pub(crate) fn host(&self, node: NodeId) -> &Host {
        &self.hosts[node.0]
    }

    /// Placeholders are left out.
    pub(crate) fn placements(&self, seats: &[Seat]) -> Vec<Placement> {
        let placement =
            |seat: &Seat| Placement { pod: self.sim.pod(seat.pod).into(), host: self.hosts[seat.node.0].clone() };
        seats.iter().filter(|seat| !self.sim.pod(seat.pod).policy.is_placeholder).map(placement).collect()
    }
}

fn expendable_pods<'a>(view: &'a View<'a>) -> impl Iterator<Item = (NodeId, &'a Pod)> {
    // A node that is starting keeps the pods that it was bought for until it has been judged, or one more would be
    // bought for them each time that expendable pods got to a node first.
    let started = view.nodes.iter_enumerated().filter(|(_, node)| node.stand_in.is_none());
    started.flat_map(move |(index, node)| {
        let pods = view.cluster.pods_on(&node.node.name).iter();
        pods.filter(|pod| view.config.pods.is_expendable(pod)).map(move |pod| (index.in_sim(), pod))
    })
}

fn node_setup<'a>(view: &'a View<'a>, node: &'a NodeView<'a>, with_unreadable_pod: &HashSet<&Name>) -> NodeSetup<'a> {
    let mut setup = NodeSetup::of(view.cluster, node.node);
    // Most pods would preempt these. The simulator is told of them apart, for the pods that never do.
    setup.pods.retain(|pod| !view.config.pods.is_expendable(pod));
    setup.shelf = match node.state {
        NodeState::Ready | NodeState::LacksResource => LIVE,
        NodeState::Starting | NodeState::Unready | NodeState::Suspended | NodeState::Going => Shelf::CLOSED,
    };

    if let Some(stand_in) = &node.stand_in
        && let Some(group) = node.group
        && let Ok(new) = &view.groups[group].new_node
    {
        let present = view.cluster.pods_on(&node.node.name);
        let has_static_pods = present.iter().any(|pod| pod.policy.role == Role::Mirror);
        setup.pods.extend(new.pods.iter().filter(|expected| match expected.policy.role {
            Role::Mirror => !has_static_pods,
            Role::Daemon | Role::Ordinary => !present.iter().any(|pod| same_daemon(pod, expected)),
        }));
        setup.node = stand_in;
        setup.csi = new.csi.as_ref();
        setup.shelf = ORDERED;
    }

    let is_leaving = view.is_in_removal(node.node) || node.node.has_deletion_taint();
    // How much room a pod takes is not known if it could not be decoded.
    if is_leaving || with_unreadable_pod.contains(&node.node.name) {
        setup.shelf = Shelf::CLOSED;
    }
    setup
}

/// A group without a template gets a shape that holds nothing, so that groups and shapes have the same numbers.
fn shape_setup<'a>(group: &'a GroupView) -> NodeSetup<'a> {
    static NO_NODE: LazyLock<Node> = LazyLock::new(Node::default);
    match &group.new_node {
        Ok(new) => NodeSetup { node: &new.node, pods: new.pods.iter().collect(), csi: new.csi.as_ref(), shelf: NEW },
        Err(_) => NodeSetup { node: &NO_NODE, pods: Vec::new(), csi: None, shelf: NEW },
    }
}
