//! Topology spread, and affinity between pods.

use std::collections::BTreeMap;

use model::{Cluster, Labels, Node, Pod, PodClass, PodState, PodTerm, Selector, Spread, well_known::NAMESPACE_NAME};

use super::{selects_labels, selects_node, tolerates_node};

pub(super) fn spreads(cluster: &Cluster, pod: &Pod, node: &Node) -> bool {
    let rules = cluster.scheduler_of(pod).spread_of(pod);
    rules.iter().all(|rule| keeps_skew(cluster, pod, rules, rule, node))
}

fn keeps_skew(cluster: &Cluster, own: &Pod, rules: &[Spread], rule: &Spread, node: &Node) -> bool {
    let class = &*own.class;
    let Some(own_domain) = node.labels.get(&rule.key) else { return false };
    let forms_domain = |node: &Node| {
        rules.iter().all(|any| node.labels.get(&any.key).is_some())
            && (!rule.honors_affinity || selects_node(&class.node_rules, node))
            && (!rule.honors_taints || tolerates_node(&class.node_rules, node))
    };
    // A scheduler's default constraint counts the pods of the same controller.
    let selected = |pod: &Pod| match &rule.selector {
        Some(selector) => selects_labels(selector, &pod.class.labels),
        None => class.spread.is_empty() && pod.policy.owner == own.policy.owner,
    };
    // An empty selector counts only nominated pods.
    let is_empty = rule.selector == Some(Selector::default());
    let mut counts = BTreeMap::new();
    for node in cluster.nodes.values().filter(|node| forms_domain(node)) {
        let counted = cluster.pods_on(&node.name).iter().filter(|pod| {
            pod.class.namespace == class.namespace
                && !pod.is_terminating()
                && (!is_empty || matches!(pod.state, PodState::Nominated(_)))
                && selected(pod)
        });
        *counts.entry(node.labels.get(&rule.key)).or_insert(0) += counted.count() as i64;
    }
    let smallest = counts.values().copied().min().filter(|_| counts.len() >= rule.min_domains as usize).unwrap_or(0);
    let here = counts.get(&Some(own_domain)).copied().unwrap_or(0) + i64::from(selected(own));
    here - smallest <= rule.max_skew.into()
}

pub(super) fn attracted(cluster: &Cluster, class: &PodClass, node: &Node) -> bool {
    let terms = &class.affinity;
    let matches_all = |other: &PodClass| terms.iter().all(|term| matches(cluster, term, other));
    let hosts = || placed(cluster).filter(|(other, _)| matches_all(&other.class)).map(|(_, host)| host);
    let has_company = |term: &PodTerm| hosts().any(|host| same_domain(term, host, node));
    let has_a_key = |host: &Node| terms.iter().any(|term| host.labels.get(&term.key).is_some());
    terms.iter().all(|term| node.labels.get(&term.key).is_some())
        && (terms.iter().all(has_company) || (matches_all(class) && !hosts().any(has_a_key)))
}

/// By its own anti-affinity, or by that of a placed pod.
pub(super) fn repelled(cluster: &Cluster, class: &PodClass, node: &Node) -> bool {
    let repels = |owner: &PodClass, target: &PodClass, host: &Node, node: &Node| {
        owner.anti_affinity.iter().any(|term| same_domain(term, host, node) && matches(cluster, term, target))
    };
    // Nominated pods alone do not make the scheduler run this filter.
    let is_bound = |pod: &Pod| matches!(pod.state, PodState::Bound(_));
    let runs = !class.affinity.is_empty()
        || !class.anti_affinity.is_empty()
        || placed(cluster).any(|(other, host)| is_bound(other) && repels(&other.class, class, host, host));
    runs && placed(cluster)
        .any(|(other, host)| repels(class, &other.class, host, node) || repels(&other.class, class, host, node))
}

fn placed(cluster: &Cluster) -> impl Iterator<Item = (&Pod, &Node)> {
    cluster.nodes.values().flat_map(|node| cluster.pods_on(&node.name).iter().map(move |pod| (pod, &**node)))
}

fn same_domain(term: &PodTerm, one: &Node, other: &Node) -> bool {
    one.labels.get(&term.key).is_some_and(|domain| other.labels.get(&term.key) == Some(domain))
}

fn matches(cluster: &Cluster, term: &PodTerm, class: &PodClass) -> bool {
    let selects_namespace = |selector: &Selector| {
        let bare = || Labels::from_iter([(NAMESPACE_NAME, class.namespace.clone())]);
        selects_labels(selector, &cluster.namespaces.get(&class.namespace).cloned().unwrap_or_else(bare))
    };
    (term.namespaces.contains(&class.namespace) || term.namespace_selector.iter().any(selects_namespace))
        && term.selector.iter().any(|selector| selects_labels(selector, &class.labels))
}
