//! The filters of kube-scheduler, with no cache, counter or index: every question scans the cluster.

mod allocation;
mod claims;
mod expected;
mod matching;
mod topology;
mod volumes;

use std::sync::Arc;

pub use claims::{allocate_devices, publish_devices, release_devices};
pub use expected::{expect_drivers, expect_local_storage, renew_ephemeral_claims};
use matching::tolerates_taint;
pub(crate) use matching::{selects_labels, selects_node, tolerates_node};
use model::{
    Cluster, Effect, Node, NodeRules, NodeTerm, Operator, OptionalFilter, Pod, PodClass, PodState, Taint,
    well_known::{PODS, UNSCHEDULABLE_TAINT},
};
pub(crate) use volumes::bindings;

/// The name of the first of the scheduler's plugins to refuse the pod on this node, or `None` if it fits.
/// The pod must not be bound in `cluster`.
pub fn refusal(cluster: &Cluster, pod: &Pod, node: &Node) -> Option<&'static str> {
    let holds_room = |other: &&Pod| {
        matches!(&other.state, PodState::Nominated(name) if *name == node.name)
            && other.class.priority >= pod.class.priority
            && other.key() != pod.key()
    };
    let mut with_nominated = None;
    for other in cluster.unbound_pods.values().filter(holds_room) {
        let fuller = with_nominated.get_or_insert_with(|| cluster.clone());
        Arc::make_mut(Arc::make_mut(&mut fuller.bound_pods).entry(node.name.clone()).or_default()).push(other.clone());
    }
    with_nominated.and_then(|fuller| first_refusal(&fuller, pod, node)).or_else(|| first_refusal(cluster, pod, node))
}

pub fn fits(cluster: &Cluster, pod: &Pod, node: &Node) -> bool {
    refusal(cluster, pod, node).is_none()
}

fn first_refusal(cluster: &Cluster, pod: &Pod, node: &Node) -> Option<&'static str> {
    let (class, rules) = (&*pod.class, &*pod.class.node_rules);
    let neighbours = cluster.pods_on(&node.name);
    let scheduler = cluster.scheduler_of(pod);
    let filters: [(&str, &dyn Fn() -> bool); 16] = [
        ("NodeAffinity", &|| !names_conflict(rules)),
        ("VolumeBinding", &|| volumes::claims_are_usable(cluster, class, scheduler)),
        ("DynamicResources", &|| claims::are_usable(cluster, pod)),
        ("NodeUnschedulable", &|| {
            !node.unschedulable || tolerates_taint(rules, &Taint::new(UNSCHEDULABLE_TAINT, "", Effect::NoSchedule))
        }),
        ("TaintToleration", &|| tolerates_node(rules, node)),
        ("NodeAffinity", &|| {
            selects_node(rules, node)
                && scheduler.added_terms.iter().all(|terms| terms.iter().any(|term| matching::term_holds(term, node)))
        }),
        ("NodePorts", &|| ports_are_free(class, neighbours)),
        ("NodeResourcesFit", &|| has_room(cluster, pod, node, neighbours)),
        ("VolumeRestrictions", &|| volumes::may_share(cluster, class, neighbours)),
        ("NodeVolumeLimits", &|| {
            volumes::has_drivers(cluster, class, node) && volumes::within_attach_limits(cluster, class, node)
        }),
        ("VolumeBinding", &|| volumes::reaches_bound(cluster, class, node) && bindings(cluster, pod, node).is_some()),
        ("VolumeZone", &|| volumes::in_zones(cluster, class, node)),
        ("PodTopologySpread", &|| topology::spreads(cluster, pod, node)),
        ("InterPodAffinity", &|| {
            topology::attracted(cluster, class, node) && !topology::repelled(cluster, class, node)
        }),
        ("DynamicResources", &|| claims::can_be_served(cluster, pod, node)),
        ("NodeDeclaredFeatures", &|| {
            let is_declared = |name| node.features.is_none_or(|declared| declared.names().any(|own| own == name));
            class.features.names().all(is_declared) || !cluster.declares_features()
        }),
    ];
    let is_skipped = |name| OptionalFilter::ALL.iter().any(|(it, own)| *own == name && scheduler.skipped.contains(it));
    let kubelet_refuses = node.taints.iter().any(|it| it.effect == Effect::NoExecute && !tolerates_taint(rules, it));
    let is_off = |name| is_skipped(name) && !(name == "TaintToleration" && kubelet_refuses);
    filters.into_iter().find(|(name, passes)| !is_off(*name) && !passes()).map(|(name, _)| name)
}

fn names_conflict(rules: &NodeRules) -> bool {
    let wants_two_names = |term: &NodeTerm| {
        let wanted = || term.name.iter().filter(|requirement| requirement.operator == Operator::In);
        wanted().any(|one| wanted().any(|other| one.values != other.values))
    };
    rules.terms.as_ref().is_some_and(|terms| !terms.is_empty() && terms.iter().all(wants_two_names))
}

fn ports_are_free(class: &PodClass, neighbours: &[Pod]) -> bool {
    neighbours.iter().flat_map(|pod| &pod.class.ports).all(|used| class.ports.iter().all(|port| !port.clashes(used)))
}

fn has_room(cluster: &Cluster, pod: &Pod, node: &Node, neighbours: &[Pod]) -> bool {
    let used = |resource: &str| neighbours.iter().map(|pod| pod.class.requests.get(resource)).sum::<i64>();
    let is_listed = |resource: &str| cluster.nodes.values().any(|node| node.allocatable.get(resource) > 0);
    (neighbours.len() as i64) < node.allocatable.get(PODS)
        && pod.class.requests.iter().all(|(resource, amount)| {
            (cluster.scheduler_of(pod).ignores(resource) && !is_listed(resource))
                || claims::class_serving(cluster, resource, node).is_some()
                || used(resource) + amount <= node.allocatable.get(resource)
        })
}
