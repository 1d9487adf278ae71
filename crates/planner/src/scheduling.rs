//! Which node kube-scheduler's default profile would pick. It spreads pods, so a packing that exists may not be one
//! that it finds.
//!
//! The scores are those for resources and for spreading. Rules that spread a pod are taken to be about its own replicas.

use std::sync::Arc;

use fastrand::Rng;
use foldhash::HashMap;
use model::{
    Kind, Pod,
    well_known::{HOSTNAME, ZONE},
};
use simulator::{NodeId, PodId, Simulator};

use crate::world::{LIVE, NEW, SPARE};

/// In a large cluster the scheduler stops looking once it has found about this many nodes that fit.
const NODES_SCORED: usize = 100;
/// In a larger cluster than this, replicas are counted only on the nodes that are scored.
const NODES_COUNTED: usize = 200;
const SPREAD_WEIGHT: f64 = 2.0;
/// The scheduler's scores are whole numbers up to 100, so it takes nodes that are this close as equal.
const TIE: f64 = 0.01;

/// One rule that spreads a pod's replicas.
struct Spreading<'p> {
    key: &'p str,
    max_skew: u32,
}

/// The node with the best score, among those that take pods now or are being bought. `random` breaks ties.
pub(crate) fn pick_node(sim: &mut Simulator, pod: PodId, random: &mut Rng) -> Option<NodeId> {
    let count = sim.node_count();
    let first = if count > NODES_SCORED { random.usize(..count) } else { 0 };
    let mut fitting = Vec::new();
    for node in (first..count).chain(0..first).map(NodeId) {
        if matches!(sim.shelf(node), LIVE | SPARE | NEW) && sim.fits(pod, node) {
            fitting.push(node);
            if fitting.len() == NODES_SCORED {
                break;
            }
        }
    }
    if fitting.len() <= 1 {
        return fitting.pop();
    }

    let mut best = None;
    let mut best_score = f64::NEG_INFINITY;
    for (node, spread) in fitting.iter().zip(spread_scores(sim, sim.pod(pod), &fitting)) {
        let score = resource_score(sim, sim.pod(pod), *node) + SPREAD_WEIGHT * spread + TIE * random.f64();
        if score > best_score {
            best = Some(*node);
            best_score = score;
        }
    }
    best
}

/// Least allocated, and CPU in balance with memory.
fn resource_score(sim: &Simulator, pod: &Pod, node: NodeId) -> f64 {
    let allocatable = &sim.node(node).allocatable;
    let free = sim.free(node);
    let cpu = (free[0] - pod.class.requests.cpu()) as f64 / allocatable.cpu().max(1) as f64;
    let memory = (free[1] - pod.class.requests.memory()) as f64 / allocatable.memory().max(1) as f64;
    (cpu + memory) / 2.0 - (cpu - memory).abs() / 2.0
}

/// From 0 to 1 for each node. It is higher where the node's domains have fewer of the pod's replicas.
fn spread_scores(sim: &Simulator, pod: &Pod, fitting: &[NodeId]) -> Vec<f64> {
    let replicas_on = |node: NodeId| {
        let others = sim.pods_on(node).iter().map(|other| sim.pod(*other));
        others.filter(|other| Arc::ptr_eq(&other.policy, &pod.policy) && !other.is_terminating()).count() as f64
    };
    let mut penalties = vec![0.0; fitting.len()];
    for Spreading { key, max_skew } in spreadings(pod) {
        let mut in_domain: HashMap<&str, f64> = HashMap::default();
        if key != HOSTNAME {
            let all: Vec<NodeId> = (0..sim.node_count().min(NODES_COUNTED)).map(NodeId).collect();
            for &node in if sim.node_count() <= NODES_COUNTED { &all } else { fitting } {
                if let Some(domain) = sim.node(node).labels.get(key) {
                    *in_domain.entry(domain).or_default() += replicas_on(node);
                }
            }
        }
        let domain_count = if key == HOSTNAME { fitting.len() } else { in_domain.len() };
        for (penalty, &node) in penalties.iter_mut().zip(fitting) {
            let replicas = match sim.node(node).labels.get(key) {
                _ if key == HOSTNAME => replicas_on(node),
                Some(domain) => in_domain[domain],
                None => continue,
            };
            *penalty += replicas * (domain_count as f64 + 2.0).ln() + f64::from(max_skew) - 1.0;
        }
    }
    let most = penalties.iter().copied().fold(0.0, f64::max).round();
    let least = penalties.iter().copied().fold(f64::INFINITY, f64::min).round();
    penalties.iter().map(|penalty| if most > 0.0 { (most + least - penalty.round()) / most } else { 1.0 }).collect()
}

/// The pod's own soft rules, and the scheduler's defaults for a replica that has no spread constraint.
fn spreadings(pod: &Pod) -> Vec<Spreading<'_>> {
    let own = &pod.policy.soft_rules;
    let mut spreadings: Vec<Spreading> =
        own.iter().map(|rule| Spreading { key: &rule.term.key, max_skew: rule.max_skew.unwrap_or(1) }).collect();
    let kind = pod.policy.owner.as_ref().and_then(|owner| owner.kind);
    let is_replica = matches!(kind, Some(Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet));
    if is_replica && pod.class.spread.is_empty() && own.iter().all(|rule| rule.max_skew.is_none()) {
        spreadings.push(Spreading { key: HOSTNAME, max_skew: 3 });
        spreadings.push(Spreading { key: ZONE, max_skew: 5 });
    }
    spreadings
}
