//! Which node kube-scheduler would pick. By default it spreads pods, so a packing that exists may not be one that it
//! finds.
//!
//! The scores are those for resources and for spreading. Rules that spread a pod are taken to be about its own replicas.

use std::sync::Arc;

use fastrand::Rng;
use foldhash::HashMap;
use model::{
    Pod, Scoring, ScoringStrategy,
    well_known::{CPU, EPHEMERAL_STORAGE, HOSTNAME, MEMORY},
};
use simulator::{NodeId, PodId, Simulator};

use crate::world::{LIVE, NEW, SPARE};

/// In a large cluster the scheduler stops looking once it has found about this many nodes that fit.
const NODES_SCORED: usize = 100;
/// In a larger cluster than this, replicas are counted only on the nodes that are scored.
const NODES_COUNTED: usize = 200;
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

    let scoring = &sim.scheduler_of(pod).scoring;
    let mut best = None;
    let mut best_score = f64::NEG_INFINITY;
    for (node, spread) in fitting.iter().zip(spread_scores(sim, scoring, sim.pod(pod), &fitting)) {
        let score =
            resource_score(sim, scoring, sim.pod(pod), *node) + scoring.spread_weight * spread + TIE * random.f64();
        if score > best_score {
            best = Some(*node);
            best_score = score;
        }
    }
    best
}

/// By the strategy, and for CPU in balance with memory.
fn resource_score(sim: &Simulator, scoring: &Scoring, pod: &Pod, node: NodeId) -> f64 {
    let allocatable = &sim.node(node).allocatable;
    let free = sim.free(node);
    let cpu = (free[0] - pod.class.requests.cpu()) as f64 / allocatable.cpu().max(1) as f64;
    let memory = (free[1] - pod.class.requests.memory()) as f64 / allocatable.memory().max(1) as f64;
    let fit = scoring.strategy.as_ref().map_or((cpu + memory) / 2.0, |strategy| fit_score(sim, strategy, pod, node));
    scoring.fit_weight * fit - scoring.balance_weight * (cpu - memory).abs() / 2.0
}

/// The weighted mean over the resources that the node has. An extended one counts only if the pod asks for it.
fn fit_score(sim: &Simulator, strategy: &ScoringStrategy, pod: &Pod, node: NodeId) -> f64 {
    let mut sum = 0.0;
    let mut weights = 0.0;
    for (resource, weight) in &strategy.resources {
        let (size, wanted) = (sim.node(node).allocatable.get(resource), pod.class.requests.get(resource));
        if size > 0 && (wanted > 0 || [CPU, MEMORY, EPHEMERAL_STORAGE].contains(&&**resource)) {
            let place = sim.resources().iter().position(|known| *known == &**resource);
            let free = place.map_or(size, |place| sim.free(node)[place]);
            let score = strategy.score(1.0 - free.saturating_sub(wanted) as f64 / size as f64);
            if score > 0.0 || !strategy.leaves_out_zeros {
                sum += weight * score;
                weights += weight;
            }
        }
    }
    if weights > 0.0 { sum / weights } else { 0.0 }
}

/// From 0 to 1 for each node. It is higher where the node's domains have fewer of the pod's replicas.
fn spread_scores(sim: &Simulator, scoring: &Scoring, pod: &Pod, fitting: &[NodeId]) -> Vec<f64> {
    let replicas_on = |node: NodeId| {
        let others = sim.pods_on(node).iter().map(|other| sim.pod(*other));
        others.filter(|other| Arc::ptr_eq(&other.policy, &pod.policy) && !other.is_terminating()).count() as f64
    };
    let mut penalties = vec![0.0; fitting.len()];
    for Spreading { key, max_skew } in spreadings(scoring, pod) {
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
fn spreadings<'p>(scoring: &'p Scoring, pod: &'p Pod) -> Vec<Spreading<'p>> {
    let own = &pod.policy.soft_rules;
    let mut spreadings: Vec<Spreading> =
        own.iter().map(|rule| Spreading { key: &rule.term.key, max_skew: rule.max_skew.unwrap_or(1) }).collect();
    if pod.takes_default_spread() {
        spreadings.extend(scoring.default_spread.iter().map(|(key, max_skew)| Spreading { key, max_skew: *max_skew }));
    }
    spreadings
}

#[cfg(test)]
mod tests {
    use model::{Cluster, Interner, decode};
    use serde_json::{Value, json};
    use simulator::NodeSetup;

    use super::*;

    /// Where a pod goes that asks for a core and a GPU. `cpu` has more cores in use, and `gpu` more GPUs.
    fn picked(strategy: Value) -> String {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [{
                "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
                "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}],
            }],
        });
        let schedulers = decode::SchedulerConfig::parse(&config.to_string()).unwrap().profiles;
        let mut cluster = Cluster { schedulers, ..Cluster::default() };
        let mut add = |kind: &str, name: &str, mut object: Value| {
            object["metadata"] = json!({"name": name});
            cluster.apply(decode::decode(
                model::Kind::identify("v1", kind).unwrap(),
                &object.to_string(),
                &mut Interner::default(),
            ));
        };
        for (node, cores, gpus) in [(None, 1, 1), (Some("cpu"), 6, 0), (Some("gpu"), 1, 6)] {
            let containers = json!([{"resources": {"requests": {"cpu": cores, "example.com/gpu": gpus}}}]);
            add("Pod", node.unwrap_or("pending"), json!({"spec": {"nodeName": node, "containers": containers}}));
            if let Some(node) = node {
                let size = json!({"cpu": 8, "memory": "8Gi", "pods": 9, "example.com/gpu": 8});
                add("Node", node, json!({"status": {"allocatable": size}}));
            }
        }
        let nodes = cluster.nodes.values().map(|node| NodeSetup::of(&cluster, node));
        let mut sim = Simulator::new(&cluster, nodes, [], cluster.unbound_pods.values());
        let node = pick_node(&mut sim, PodId(0), &mut Rng::with_seed(0)).unwrap();
        sim.node(node).name.to_string()
    }

    #[test]
    fn the_profiles_strategy_picks_the_node() {
        assert_eq!(picked(Value::Null), "gpu");
        assert_eq!(picked(json!({"type": "LeastAllocated"})), "gpu");
        assert_eq!(picked(json!({"type": "MostAllocated"})), "cpu");
        let resources = json!([{"name": "cpu"}, {"name": "example.com/gpu", "weight": 3}]);
        assert_eq!(picked(json!({"type": "MostAllocated", "resources": resources})), "gpu");
    }
}
