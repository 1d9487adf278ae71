//! Whatever is done to a simulator, it goes on agreeing with the reference on a cluster that was changed alike.

use std::sync::Arc;

use checker::{edit, reference};
use model::{well_known::HOSTNAME, *};
use simulator::{Mark, NodeId, NodeSetup, PodId, ShapeId, Shelf, Simulator};

use crate::{
    cluster_of,
    generate::{self, Features},
};

const SHELVES: [Shelf; 2] = [Shelf(0), Shelf(1)];
const STEPS: usize = 150;

/// What the simulator should hold, in plain form.
#[derive(Clone)]
struct Mirror {
    cluster: Cluster,
    /// By [`NodeId`].
    nodes: Vec<(Name, Shelf)>,
}

struct Walk<'a> {
    rng: fastrand::Rng,
    simulator: Simulator<'a>,
    shapes: Vec<NodeSetup<'a>>,
    /// Few, so that searches come back to the same cursors.
    pods: Vec<PodId>,
    /// They are in neither the mirror nor the simulator's nodes.
    expendable: &'a [Pod],
    mirror: Mirror,
    marks: Vec<(Mark, Mirror)>,
    found: usize,
}

#[test]
fn small_clusters_agree_with_the_reference() {
    let found: usize = (0..200).map(|seed| walk(seed, &generate::cluster(seed, 5, 6))).sum();
    assert!(found > 2000, "only {found} searches found a node");
}

/// Searches pass over whole blocks of nodes, and list the nodes of a rule only where they are few.
#[test]
fn large_clusters_agree_with_the_reference() {
    let found: usize = (0..20).map(|seed| walk(seed, &generate::cluster(seed, 62, 6))).sum();
    assert!(found > 200, "only {found} searches found a node");
}

#[test]
fn clusters_with_devices_agree_with_the_reference() {
    let found: usize = (0..40).map(|seed| walk(seed, &generate::cluster_with_devices(seed, 5, 6, Features::All))).sum();
    assert!(found > 400, "only {found} searches found a node");
}

#[test]
fn clusters_with_profiles_agree_with_the_reference() {
    let found: usize = (0..60).map(|seed| walk(seed, &generate::cluster_with_profiles(seed, 5, 6))).sum();
    assert!(found > 600, "only {found} searches found a node");
}

fn walk(seed: u64, objects: &[serde_json::Value]) -> usize {
    let mut cluster = cluster_of(objects);
    let nodes = cluster.nodes.len();
    for probe in cluster.unbound_pods.clone().values().filter(|pod| pod.name.starts_with(generate::PROBE)) {
        if probe.class.claims.iter().all(|used| used.owner.is_none()) {
            let replica = |number| {
                let name = Name::from(format!("{}-{number}", probe.name));
                Pod { uid: name.clone(), name, ..probe.clone() }
            };
            (0..4).for_each(|number| edit::add_pod(&mut cluster, replica(number)));
        }
    }
    let mut rng = fastrand::Rng::with_seed(seed);
    add_twins_with_claims_of_their_own(&mut cluster);
    let expendable = if seed.is_multiple_of(3) { set_expendable_apart(&mut cluster, &mut rng) } else { Vec::new() };
    let setups = || cluster.nodes.values().map(|node| NodeSetup::of(&cluster, node));
    let templates: Vec<Node> = cluster.nodes.values().take(3).map(|node| with_its_devices(&cluster, node)).collect();
    let mut shapes: Vec<NodeSetup> = templates.iter().map(|node| NodeSetup::of(&cluster, node)).collect();
    shapes
        .iter_mut()
        .for_each(|shape| shape.pods.retain(|pod| pod.class.claims.is_empty() && !pod.class.has_resource_claims));
    let (unbound, all) = (cluster.unbound_pods.len() as u32, cluster.pods().count() as u32);
    let mut walk = Walk {
        pods: (0..unbound).chain(rng.choose_multiple(unbound..all, 10)).map(PodId).collect(),
        rng,
        simulator: Simulator::new(&cluster, setups(), shapes.clone(), cluster.unbound_pods.values()),
        shapes,
        expendable: &expendable,
        mirror: Mirror {
            cluster: cluster.clone(),
            nodes: cluster.nodes.keys().map(|name| (name.clone(), SHELVES[0])).collect(),
        },
        marks: Vec::new(),
        found: 0,
    };
    let node_of = |pod: &Pod| cluster.nodes.keys().position(|name| pod.state == PodState::Bound(name.clone()));
    walk.simulator.add_expendable(expendable.iter().filter_map(|pod| Some((NodeId(node_of(pod)?), pod))));
    for step in 0..STEPS {
        walk.step(&format!("seed {seed} with {nodes} nodes, step {step}"));
    }
    walk.found
}

fn with_its_devices(cluster: &Cluster, node: &Node) -> Node {
    let pools = cluster.published_pools().into_iter().filter(|pool| pool.node() == Some(&node.name));
    Node { expected_devices: pools.map(|pool| pool.to_expected()).collect(), ..node.clone() }
}

/// Pods that differ only in the names of their claims share their searches.
fn add_twins_with_claims_of_their_own(cluster: &mut Cluster) {
    let originals = cluster.unbound_pods.clone();
    for original in originals.values().filter(|pod| pod.name.ends_with("-0") && !pod.class.claims.is_empty()) {
        for number in 0..3 {
            let renamed = |name: &str| Name::from(format!("{name}-of-{}-twin-{number}", original.name));
            let mut class = (*original.class).clone();
            for used in &mut class.claims {
                let old_key = ObjectKey::new(class.namespace.clone(), used.claim.clone());
                used.claim = renamed(&used.claim);
                let Some(mut claim) = cluster.claims.get(&old_key).map(|claim| (**claim).clone()) else { continue };
                if let Some(name) = &mut claim.volume
                    && let Some(mut volume) = cluster.volumes.get(name).map(|volume| (**volume).clone())
                {
                    *name = renamed(name);
                    if let Some(disk) = &mut volume.disk {
                        disk.handle = name.clone();
                    }
                    Arc::make_mut(&mut cluster.volumes).insert(name.clone(), Arc::new(volume));
                }
                let key = ObjectKey::new(class.namespace.clone(), used.claim.clone());
                Arc::make_mut(&mut cluster.claims).insert(key, Arc::new(claim));
            }
            edit::add_pod(cluster, Pod { name: renamed("pod"), class: Arc::new(class), ..original.clone() });
        }
    }
}

/// Takes a third of the bound pods out as expendable, and makes half of the pending ones never preempt.
fn set_expendable_apart(cluster: &mut Cluster, rng: &mut fastrand::Rng) -> Vec<Pod> {
    for pod in Arc::make_mut(&mut cluster.unbound_pods).values_mut() {
        Arc::make_mut(&mut pod.class).never_preempts = rng.bool();
    }
    let bound = cluster.pods().filter(|pod| matches!(pod.state, PodState::Bound(_)));
    let chosen: Vec<ObjectKey> = bound.filter(|_| rng.u8(..3) == 0).map(Pod::key).collect();
    edit::take_bound_pods(cluster, |pod| chosen.contains(&pod.key()))
}

impl Walk<'_> {
    fn step(&mut self, context: &str) {
        let pod = self.pods[self.rng.usize(..self.pods.len())];
        let node = NodeId(self.rng.usize(..self.mirror.nodes.len()));
        let (shelf, is_placed) = (SHELVES[usize::from(self.rng.u8(..5) == 0)], self.simulator.node_of(pod).is_some());
        // The scheduler seeks two volumes for a waiting claim that a pod names twice. What it then binds is undefined.
        if self.simulator.pod(pod).class.claims.windows(2).any(|pair| pair[0] == pair[1]) {
            return;
        }
        match self.rng.u8(..100) {
            0..8 => self.add_node(shelf),
            8..10 => {
                self.simulator.doom(node);
                edit::taint_for_deletion(&mut self.mirror.cluster, &self.mirror.nodes[node.0].0, Time(0));
                self.mirror.nodes[node.0].1 = Shelf::CLOSED;
            }
            10..13 if self.mirror.nodes[node.0].1 != Shelf::CLOSED => {
                self.simulator.shelve(node, shelf);
                self.mirror.nodes[node.0].1 = shelf;
            }
            13..18 => self.marks.push((self.simulator.mark(), self.mirror.clone())),
            18..22 => {
                if let Some((mark, mirror)) = self.marks.pop() {
                    self.simulator.rollback(mark);
                    self.mirror = mirror;
                }
            }
            22..45 if is_placed => {
                self.simulator.unplace(pod);
                let pod = self.simulator.pod(pod);
                edit::take_pod(&mut self.mirror.cluster, &pod.key());
                reference::release_devices(&mut self.mirror.cluster, pod);
                if matches!(pod.state, PodState::Bound(_)) {
                    reference::renew_ephemeral_claims(&mut self.mirror.cluster, pod);
                }
                edit::add_pod(&mut self.mirror.cluster, Pod { state: unbound_state(pod), ..pod.clone() });
            }
            _ if is_placed => {}
            22..40 => self.try_node(pod, node, context),
            _ => self.search(pod, shelf, context),
        }
    }

    fn node(&self, id: NodeId) -> Arc<Node> {
        self.mirror.cluster.nodes[&self.mirror.nodes[id.0].0].clone()
    }

    fn met_by(&self, pod: PodId) -> Cluster {
        edit::as_met_by(&self.mirror.cluster, self.simulator.pod(pod), self.expendable)
    }

    fn add_node(&mut self, shelf: Shelf) {
        let shape = self.rng.usize(..self.shapes.len());
        let name = Name::from(format!("new-{}", self.simulator.add_node(ShapeId(shape), shelf).0));
        let (NodeSetup { node, pods, csi, .. }, cluster) = (&self.shapes[shape], &mut self.mirror.cluster);
        let mut node = Node { name: name.clone(), ..(*node).clone() };
        node.labels.insert(HOSTNAME, name.clone());
        edit::add_node(cluster, node);
        reference::expect_local_storage(cluster, &name);
        Arc::make_mut(&mut cluster.csi_nodes).extend(csi.map(|csi| (name.clone(), csi.clone())));
        for &pod in pods {
            let state = PodState::Bound(name.clone());
            edit::add_pod(cluster, Pod { name: format!("{}-{name}", pod.name).into(), state, ..pod.clone() });
        }
        self.mirror.nodes.push((name, shelf));
    }

    fn try_node(&mut self, pod: PodId, node: NodeId, context: &str) {
        // A doomed node is only kept from searches.
        if self.mirror.nodes[node.0].1 == Shelf::CLOSED {
            return;
        }
        let wanted = reference::refusal(&self.met_by(pod), self.simulator.pod(pod), &self.node(node));
        let refusal = self.simulator.refusal(pod, node);
        assert_eq!(
            refusal.as_ref().map(|refusal| refusal.filter()),
            wanted,
            "{context}: {} on {node:?}: {refusal:?}",
            self.simulator.pod(pod).name
        );
        assert_eq!(self.simulator.fits(pod, node), wanted.is_none(), "{context}");
        if wanted.is_none() {
            self.place(pod, node);
        }
    }

    fn search(&mut self, pod: PodId, shelf: Shelf, context: &str) {
        let mut on_shelf = (0..self.mirror.nodes.len()).filter(|id| self.mirror.nodes[*id].1 == shelf).map(NodeId);
        let cluster = self.met_by(pod);
        let wanted = on_shelf.find(|id| reference::fits(&cluster, self.simulator.pod(pod), &self.node(*id)));
        assert_eq!(self.simulator.first_fit(pod, shelf), wanted, "{context}: {}", self.simulator.pod(pod).name);
        if let Some(node) = wanted {
            self.found += 1;
            if let Some(shape) = self.simulator.shape_of(node) {
                let fits_another = self.simulator.refusal_on_new(pod, shape).is_none();
                assert!(!fits_another || self.simulator.suits(pod, shape), "{context}: it fits, but does not suit");
            }
            self.place(pod, node);
        }
    }

    fn place(&mut self, pod: PodId, id: NodeId) {
        self.simulator.place(pod, id);
        let (pod, node) = (self.simulator.pod(pod), self.node(id));
        edit::take_pod(&mut self.mirror.cluster, &pod.key());
        edit::bind(&mut self.mirror.cluster, pod, &node);
    }
}

fn unbound_state(pod: &Pod) -> PodState {
    if matches!(pod.state, PodState::Bound(_)) { PodState::Unschedulable } else { pod.state.clone() }
}
