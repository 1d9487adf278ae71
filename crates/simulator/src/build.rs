use foldhash::{HashMap, HashMapExt};
use model::{
    Cluster, CsiNode, Node, Owner, Pod, PodClass, PodState,
    well_known::{CPU, HOSTNAME, MEMORY, OWN_NAME, PODS},
};

use crate::{
    Class, DEVICES, NodeId, PodId, Shape, ShapeId, Shelf, SimNode, SimPod, Simulator,
    devices::{Devices, NeedsId, Resident, UNBOUNDED},
    node_rules, search,
    topology::Topology,
};

/// A node, or a kind of new node, with the pods on it.
#[derive(Clone)]
pub struct NodeSetup<'a> {
    pub node: &'a Node,
    pub pods: Vec<&'a Pod>,
    pub csi: Option<&'a CsiNode>,
    pub shelf: Shelf,
}

impl<'a> NodeSetup<'a> {
    /// A node of the cluster as it is.
    pub fn of(cluster: &'a Cluster, node: &'a Node) -> Self {
        let pods = cluster.pods_on(&node.name).iter().collect();
        Self { node, pods, csi: cluster.csi_nodes.get(&node.name), shelf: Shelf::default() }
    }

    fn sim_node(&self, shape: Option<ShapeId>) -> SimNode<'a> {
        SimNode {
            node: self.node,
            csi: self.csi,
            shape,
            class: 0,
            shelf: self.shelf,
            doomed: false,
            awaits_storage: false,
            pods: Vec::with_capacity(self.pods.len()),
            nominated: Vec::new(),
        }
    }
}

/// What tells pods of one [`PodClass`] apart, in a cluster with devices or scheduler profiles.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Variant<'a> {
    devices: Option<NeedsId>,
    scheduler: &'a str,
    replica_of: Option<&'a Owner>,
    takes_default_spread: bool,
}

struct Classes<'a> {
    cluster: &'a Cluster,
    all: Vec<Class<'a>>,
    /// With the number of the variant.
    by_address: HashMap<(*const PodClass, usize), u32>,
    variants: HashMap<Variant<'a>, usize>,
    resources: Vec<&'a str>,
    devices: Devices<'a>,
    /// The places of the resources that devices serve, on the nodes that do not list them.
    served: Vec<usize>,
    measure_count: usize,
}

impl<'a> Classes<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            all: Vec::new(),
            by_address: HashMap::new(),
            variants: HashMap::new(),
            resources: vec![CPU, MEMORY, PODS],
            devices: Devices::new(cluster),
            served: Vec::new(),
            measure_count: 0,
        }
    }

    /// Most pods find their class at once, so that much is inlined.
    #[inline]
    fn of(&mut self, pod: &'a Pod, is_placed: bool) -> u32 {
        let is_plain = !self.devices.is_on && self.cluster.schedulers.is_empty();
        if !is_plain {
            let (number, variant) = self.variant_of(pod, is_placed);
            return self.find_or_add(pod, number, variant);
        }
        match self.by_address.get(&(&raw const *pod.class, 0)) {
            Some(class) => *class,
            None => self.find_or_add(pod, 0, Variant::default()),
        }
    }

    fn find_or_add(&mut self, pod: &'a Pod, number: usize, Variant { devices, replica_of, .. }: Variant<'a>) -> u32 {
        let Self { cluster, all, by_address, resources, .. } = self;
        *by_address.entry((&raw const *pod.class, number)).or_insert_with(|| {
            let mut class = Class { devices, replica_of, ..Class::of(cluster, pod) };
            let mut unchecked = Vec::new();
            let amounts = pod.class.requests.iter().map(|(name, amount)| (&**name, amount));
            for (name, amount) in amounts.filter(|(name, _)| *name != PODS).chain([(PODS, 1)]) {
                let place = resources.iter().position(|known| *known == name).unwrap_or_else(|| {
                    resources.push(name);
                    resources.len() - 1
                });
                if cluster.is_unchecked(pod, name) {
                    unchecked.push((place, amount));
                } else {
                    class.request.push((place, amount));
                }
            }
            all.push(Class { unchecked: unchecked.into(), ..class });
            all.len() as u32 - 1
        })
    }

    fn variant_of(&mut self, pod: &'a Pod, is_placed: bool) -> (usize, Variant<'a>) {
        let spreads_replicas = self.cluster.spreads_replicas();
        let variant = Variant {
            devices: self.devices.needs_of(self.cluster, pod, is_placed),
            scheduler: &self.cluster.scheduler_of(pod).name,
            replica_of: pod.replica_of().filter(|_| spreads_replicas),
            takes_default_spread: spreads_replicas && pod.takes_default_spread(),
        };
        let next = self.variants.len();
        (*self.variants.entry(variant).or_insert(next), variant)
    }

    /// Sets the devices up, and adds their measures to the resources. Each shape's room is then its room in those.
    fn add_devices(&mut self, nodes: &[SimNode<'a>], shapes: &mut [Shape<'a>], pods: &[SimPod<'a>]) {
        let needs_of = |class: u32| self.all[class as usize].devices;
        let residents = (0..).map(PodId).zip(pods).filter_map(|(id, &SimPod { pod, class, node })| {
            Some(Resident { id, pod, needs: needs_of(class)?, node: NodeId(node? as usize) })
        });
        let with_needs =
            shapes.iter().map(|shape| (&shape.node, shape.pods.iter().filter_map(|it| needs_of(it.1)).collect()));
        self.devices.furnish(self.cluster, nodes, with_needs, residents);

        self.served =
            (0..self.resources.len()).filter(|at| self.devices.serves(self.cluster, self.resources[*at])).collect();
        for measure in self.devices.measures(&shapes.iter().map(|shape| &shape.node).collect::<Vec<_>>()) {
            for class in &mut self.all {
                let amount = class.devices.map_or(0, |needs| measure.taken_by(needs));
                class.request.extend((amount > 0).then_some((self.resources.len(), amount)));
            }
            shapes.iter_mut().zip(measure.room).for_each(|(shape, room)| shape.room.push(room));
            self.resources.push(DEVICES);
            self.measure_count += 1;
        }
    }

    fn measure_shape(&mut self, id: ShapeId, shape: &mut Shape<'a>) {
        shape.free = self.free(shape.node.node, shape.pods.iter().map(|(_, class)| *class));
        shape.room = [&shape.free[..self.resources.len() - self.measure_count], &shape.room].concat();
        for &resource in &self.served {
            if shape.node.node.allocatable.get(self.resources[resource]) == 0 {
                shape.room[resource] = self.devices.room_in(self.resources[resource], id, &shape.node);
            }
        }
    }

    fn free(&self, node: &Node, classes: impl Iterator<Item = u32>) -> Vec<i64> {
        let mut room: Vec<i64> = self.resources.iter().map(|name| node.allocatable.get(name)).collect();
        for resource in self.served.iter().copied().chain(room.len() - self.measure_count..room.len()) {
            if room[resource] == 0 {
                room[resource] = UNBOUNDED;
            }
        }
        for class in classes {
            // This runs for every pod, and `for_each` walks a chain faster than `for` does.
            let amounts = self.all[class as usize].amounts();
            amounts.for_each(|&(resource, amount)| room[resource] = room[resource].saturating_sub(amount));
        }
        room
    }
}

fn node_naming_keys<'a>(shapes: &[Shape<'a>]) -> Vec<&'a str> {
    let mut keys = vec![HOSTNAME];
    for (key, value) in shapes.iter().flat_map(|shape| shape.node.node.labels.pairs()) {
        if value == OWN_NAME && !keys.contains(&key) {
            keys.push(key);
        }
    }
    keys
}

impl<'a> Simulator<'a> {
    /// `cluster` supplies volumes, devices and namespaces. Nominated pods among `unbound` hold their room.
    pub fn new(
        cluster: &'a Cluster,
        nodes: impl IntoIterator<Item = NodeSetup<'a>>,
        shapes: impl IntoIterator<Item = NodeSetup<'a>>,
        unbound: impl IntoIterator<Item = &'a Pod>,
    ) -> Self {
        let mut classes = Classes::new(cluster);
        let mut pods = Vec::new();
        let mut add = |classes: &mut Classes<'a>, pod: &'a Pod, node: Option<u32>| {
            let (id, class) = (PodId(pods.len() as u32), classes.of(pod, node.is_some()));
            classes.all[class as usize].members.push(id);
            pods.push(SimPod { pod, class, node });
            id
        };

        let mut nominated: HashMap<&str, Vec<PodId>> = HashMap::new();
        for pod in unbound {
            let id = add(&mut classes, pod, None);
            if let PodState::Nominated(node) = &pod.state {
                nominated.entry(node).or_default().push(id);
            }
        }
        let mut sim_nodes = Vec::new();
        for (index, setup) in nodes.into_iter().enumerate() {
            let mut node = setup.sim_node(None);
            node.pods.extend(setup.pods.iter().map(|pod| add(&mut classes, pod, Some(index as u32))));
            node.nominated = nominated.remove(&*setup.node.name).unwrap_or_default();
            sim_nodes.push(node);
        }
        let shapes = shapes.into_iter().enumerate().map(|(index, setup)| Shape {
            node: setup.sim_node(Some(ShapeId(index))),
            pods: setup.pods.iter().map(|pod| (*pod, classes.of(pod, true))).collect(),
            free: Vec::new(),
            room: Vec::new(),
        });
        let mut shapes: Vec<Shape> = shapes.collect();

        if classes.devices.is_on {
            classes.add_devices(&sim_nodes, &mut shapes, &pods);
        }
        // Only now are all the resources known.
        for (id, shape) in (0..).map(ShapeId).zip(&mut shapes) {
            classes.measure_shape(id, shape);
        }
        let class_of = |pod: &PodId| pods[pod.0 as usize].class;
        let free = sim_nodes.iter().flat_map(|node| classes.free(node.node, node.pods.iter().map(class_of))).collect();
        let node_naming_keys = node_naming_keys(&shapes);
        let all_nodes = sim_nodes.iter_mut().chain(shapes.iter_mut().map(|shape| &mut shape.node));
        let node_rules = node_rules::Verdicts::new(&classes.all, &cluster.schedulers, &node_naming_keys, all_nodes);
        Self {
            cluster,
            resources: classes.resources,
            search: search::Search::new(sim_nodes.len(), sim_nodes.iter().any(|node| !node.nominated.is_empty())),
            topology: Topology::new(node_naming_keys.clone()),
            node_naming_keys,
            nodes: sim_nodes,
            node_index: Default::default(),
            expendable: Default::default(),
            free,
            pods,
            classes: classes.all,
            shapes,
            node_rules,
            profiles: Default::default(),
            volumes: Default::default(),
            devices: classes.devices,
            nominees: Default::default(),
            undo: Vec::new(),
        }
    }
}
