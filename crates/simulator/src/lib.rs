//! Would this pod fit this node, and if not, why?
//!
//! The filters are those of kube-scheduler 1.34. A [`Simulator`] borrows a cluster and lets pods and new nodes be
//! tried on it; [`Simulator::rollback`] undoes them. Work is shared: node rules are judged once for each class of
//! nodes, and spread and affinity read counters that are kept up as pods come and go.

mod attach_limits;
mod build;
mod changes;
mod counters;
mod devices;
mod expendable;
mod filters;
mod node_rules;
mod nominated;
mod packing;
mod pins;
mod profile;
mod refusal;
mod search;
mod topology;
mod volumes;

pub use build::NodeSetup;
pub use changes::Mark;
use model::{
    Cluster, CsiNode, Node, Owner, Pod, PodClass, SchedulerProfile, Spread,
    well_known::{HOSTNAME, OWN_NAME},
};
pub use packing::Token;
pub use refusal::{Refusal, Shortfall};
pub use search::{Kin, Shelf};
use smallvec::SmallVec;

/// The nodes that the simulator was built with come first, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// The unbound pods that the simulator was built with come first, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(pub u32);

/// A kind of new node, by its place among the shapes that the simulator was built with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShapeId(pub usize);

/// Pods with the same profile fit the same nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProfileId(usize);

/// See [`Simulator::resources`].
pub const DEVICES: &str = "devices";

/// The amounts that a pod takes, each with its place in [`Simulator::free`]. One of them is its pod slot.
pub type Request = SmallVec<[(usize, i64); 4]>;

pub struct Simulator<'a> {
    cluster: &'a Cluster,
    /// The resources that some pod asks for.
    resources: Vec<&'a str>,
    /// The labels whose value differs from node to node: the hostname, and those that some shape has as [`OWN_NAME`].
    node_naming_keys: Vec<&'a str>,
    nodes: Vec<SimNode<'a>>,
    node_index: pins::NodeIndex<'a>,
    /// For each node, an amount for each resource.
    free: Vec<i64>,
    pods: Vec<SimPod<'a>>,
    expendable: expendable::Expendable,
    classes: Vec<Class<'a>>,
    shapes: Vec<Shape<'a>>,
    node_rules: node_rules::Verdicts<'a>,
    profiles: profile::Profiles<'a>,
    topology: topology::Topology<'a>,
    volumes: volumes::Volumes<'a>,
    devices: devices::Devices<'a>,
    search: search::Search,
    /// The nominated pods that are on their node for the length of one question.
    nominees: SmallVec<[PodId; 4]>,
    undo: Vec<changes::Undo<'a>>,
}

#[derive(Clone)]
struct SimNode<'a> {
    node: &'a Node,
    csi: Option<&'a CsiNode>,
    /// Set for a machine that does not exist yet, and so has no name.
    shape: Option<ShapeId>,
    class: usize,
    shelf: Shelf,
    /// Treated as if it had the deletion taint.
    doomed: bool,
    /// See [`Simulator::await_storage`].
    awaits_storage: bool,
    pods: Vec<PodId>,
    nominated: Vec<PodId>,
}

struct SimPod<'a> {
    pod: &'a Pod,
    class: u32,
    node: Option<u32>,
}

struct Class<'a> {
    class: &'a PodClass,
    scheduler: &'a SchedulerProfile,
    /// The constraints that its pods are held to: their own, or the scheduler's defaults.
    spread: &'a [Spread],
    /// Set only where some scheduler spreads replicas by default.
    replica_of: Option<&'a Owner>,
    request: Request,
    /// The amounts that its pods take although their scheduler does not look whether they fit.
    unchecked: Box<[(usize, i64)]>,
    devices: Option<devices::NeedsId>,
    members: Vec<PodId>,
    /// The topology counters that count its pods.
    feeds: SmallVec<[usize; 2]>,
    profile: Option<ProfileId>,
    /// See [`Simulator::add_expendable`].
    is_expendable: bool,
}

impl<'a> Class<'a> {
    /// It takes nothing yet.
    fn of(cluster: &'a Cluster, pod: &'a Pod) -> Self {
        let scheduler = cluster.scheduler_of(pod);
        Self {
            class: &pod.class,
            scheduler,
            spread: scheduler.spread_of(pod),
            replica_of: None,
            request: Request::new(),
            unchecked: Box::default(),
            devices: None,
            members: Vec::new(),
            feeds: SmallVec::new(),
            profile: None,
            is_expendable: false,
        }
    }

    fn amounts(&self) -> impl Iterator<Item = &(usize, i64)> {
        self.request.iter().chain(&self.unchecked)
    }
}

struct Shape<'a> {
    node: SimNode<'a>,
    /// Its DaemonSet and static pods, with their classes.
    pods: Vec<(&'a Pod, u32)>,
    /// What they leave.
    free: Vec<i64>,
    /// The same, with its devices measured for a packer.
    room: Vec<i64>,
}

impl<'a> SimNode<'a> {
    fn name(&self) -> &'a str {
        if self.shape.is_some() { OWN_NAME } else { &self.node.name }
    }

    fn label(&self, key: &str) -> Option<&'a str> {
        if self.shape.is_some() && key == HOSTNAME { Some(OWN_NAME) } else { self.node.labels.get(key) }
    }

    fn labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let is_new = self.shape.is_some();
        let stated = self.node.labels.pairs().filter(move |(key, _)| !is_new || *key != HOSTNAME);
        stated.chain(is_new.then_some((HOSTNAME, OWN_NAME)))
    }
}

impl<'a> Simulator<'a> {
    pub fn cluster(&self) -> &'a Cluster {
        self.cluster
    }

    pub fn pod(&self, pod: PodId) -> &'a Pod {
        self.pods[pod.0 as usize].pod
    }

    pub fn node_of(&self, pod: PodId) -> Option<NodeId> {
        self.pods[pod.0 as usize].node.map(|node| NodeId(node as usize))
    }

    /// In no particular order.
    pub fn pods_on(&self, node: NodeId) -> &[PodId] {
        &self.nodes[node.0].pods
    }

    /// For a new node, its template.
    pub fn node(&self, node: NodeId) -> &'a Node {
        self.nodes[node.0].node
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// `None` for a node that the simulator was built with.
    pub fn shape_of(&self, node: NodeId) -> Option<ShapeId> {
        self.nodes[node.0].shape
    }

    /// The names of the amounts in [`Simulator::free`]. The first three are CPU, memory and pods. The last may be
    /// measures of devices, all named [`DEVICES`], which only [`Simulator::room`] puts a bound on.
    pub fn resources(&self) -> &[&'a str] {
        &self.resources
    }

    /// Negative where a node is overcommitted.
    pub fn free(&self, node: NodeId) -> &[i64] {
        let width = self.resources.len();
        &self.free[node.0 * width..][..width]
    }

    /// What is free on a new node.
    pub fn room(&self, shape: ShapeId) -> &[i64] {
        &self.shapes[shape.0].room
    }

    /// The profile that judges the pod.
    pub fn scheduler_of(&self, pod: PodId) -> &'a SchedulerProfile {
        self.class(pod).scheduler
    }

    /// The `DoNotSchedule` constraints that the pod is held to: its own, or its scheduler's defaults.
    pub fn spread_of(&self, pod: PodId) -> &'a [Spread] {
        self.class(pod).spread
    }

    /// Without the resources that the pod's scheduler ignores.
    pub fn request(&self, pod: PodId) -> &Request {
        &self.class(pod).request
    }

    fn class(&self, pod: PodId) -> &Class<'a> {
        &self.classes[self.pods[pod.0 as usize].class as usize]
    }
}

/// Whether `free` has enough of everything in `request`.
pub fn holds(free: &[i64], request: &[(usize, i64)]) -> bool {
    request.iter().all(|&(resource, amount)| amount <= free[resource])
}
