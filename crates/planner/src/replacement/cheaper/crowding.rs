//! Whether moves would bring pods closer together that wish to be apart, by a soft spread or a preferred anti-affinity.

use std::collections::BTreeSet;

use foldhash::HashMap;
use model::{Cluster, Pod, PodTerm, SoftRule, well_known::HOSTNAME};
use simulator::{NodeId, PodId, Simulator};

use crate::disruption::Departure;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Domain<'a> {
    /// A new machine has no hostname yet.
    Node(NodeId),
    Label(&'a str),
}

/// The pods in one domain that a rule is about.
#[derive(Clone, Copy, Default)]
struct Crowd {
    /// Those that have the rule.
    holders: u64,
    /// Those that it selects.
    selected: u64,
    /// Those of which both is true.
    both: u64,
}

type Crowds<'a> = HashMap<Domain<'a>, Crowd>;

/// The moves must be in force in the simulator. The rules that count are those of the pods on the nodes that receive any.
pub(super) fn gets_worse(cluster: &Cluster, sim: &Simulator, departures: &[Departure]) -> bool {
    let mut origins: HashMap<PodId, NodeId> = HashMap::default();
    let mut receivers = BTreeSet::new();
    for Departure { candidate, moves, .. } in departures {
        for seat in moves {
            origins.insert(seat.pod, candidate.node.in_sim());
            receivers.insert(seat.node);
        }
    }
    let mut rules: Vec<&SoftRule> = Vec::new();
    for pod in receivers.into_iter().flat_map(|node| sim.pods_on(node)) {
        for rule in &sim.pod(*pod).policy.soft_rules {
            let is_touched = || {
                origins.contains_key(pod) || origins.keys().any(|moved| selects(cluster, &rule.term, sim.pod(*moved)))
            };
            if !rules.contains(&rule) && is_touched() {
                rules.push(rule);
            }
        }
    }
    rules.into_iter().any(|rule| is_worse_for(rule, cluster, sim, &origins))
}

fn is_worse_for(rule: &SoftRule, cluster: &Cluster, sim: &Simulator, origins: &HashMap<PodId, NodeId>) -> bool {
    let mut before = Crowds::default();
    let mut after = Crowds::default();
    for node in (0..sim.node_count()).map(NodeId) {
        for id in sim.pods_on(node) {
            let pod = sim.pod(*id);
            let holds = pod.policy.soft_rules.contains(rule);
            let is_selected = selects(cluster, &rule.term, pod);
            if pod.is_terminating() || pod.policy.is_placeholder || !(holds || is_selected) {
                continue;
            }
            for (crowds, node) in [(&mut before, origins.get(id).copied().unwrap_or(node)), (&mut after, node)] {
                let crowd = crowds.entry(domain(sim, &rule.term.key, node)).or_default();
                crowd.holders += u64::from(holds);
                crowd.selected += u64::from(is_selected);
                crowd.both += u64::from(holds && is_selected);
            }
        }
    }
    // A spread over hosts allows for as many pods on one as its skew. Giving up a zone is worse whatever the skew.
    let is_within_skew = rule.max_skew.is_some_and(|skew| after.values().all(|crowd| crowd.selected <= skew.into()));
    let loses_domain = &*rule.term.key != HOSTNAME && after.len() < before.len();
    loses_domain || (pairs(&after) > pairs(&before) && !is_within_skew)
}

/// How often a pod shares its domain with one that it wishes to be apart from.
fn pairs(crowds: &Crowds) -> u64 {
    crowds.values().map(|crowd| crowd.holders * crowd.selected - crowd.both).sum()
}

/// Nodes that lack the label count as one domain.
fn domain<'a>(sim: &Simulator<'a>, key: &str, node: NodeId) -> Domain<'a> {
    if key == HOSTNAME { Domain::Node(node) } else { Domain::Label(sim.node(node).labels.get(key).unwrap_or_default()) }
}

fn selects(cluster: &Cluster, term: &PodTerm, pod: &Pod) -> bool {
    let namespace = &pod.class.namespace;
    let by_labels = || {
        let selector = term.namespace_selector.as_ref();
        selector.is_some_and(|selector| cluster.namespaces.get(namespace).is_none_or(|labels| selector.matches(labels)))
    };
    (term.namespaces.contains(namespace) || by_labels())
        && term.selector.as_ref().is_some_and(|selector| selector.matches(&pod.class.labels))
}
