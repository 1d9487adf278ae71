//! Changes to a [`Cluster`], as the API server would show them.

use std::{collections::BTreeMap, sync::Arc};

use model::{
    Cluster, DaemonSet, Effect, Labels, Name, Node, ObjectKey, Pod, PodState, Resources, Taint, Template, Time,
    well_known::{DELETION_TAINT, HOSTNAME, OWN_NAME},
};

use crate::reference::{allocate_devices, publish_devices, selects_node, tolerates_node};

/// Adds a pod, where its state says.
pub fn add_pod(cluster: &mut Cluster, pod: Pod) {
    match &pod.state {
        PodState::Bound(node) => {
            let pods = Arc::make_mut(Arc::make_mut(&mut cluster.bound_pods).entry(node.clone()).or_default());
            let at = pods.partition_point(|p| (&p.name, &p.class.namespace) < (&pod.name, &pod.class.namespace));
            pods.insert(at, pod);
        }
        _ => drop(Arc::make_mut(&mut cluster.unbound_pods).insert(pod.key(), pod)),
    }
}

/// Takes a pod out of the cluster, wherever it is.
pub fn take_pod(cluster: &mut Cluster, key: &ObjectKey) -> Option<Pod> {
    if let Some(pod) = Arc::make_mut(&mut cluster.unbound_pods).remove(key) {
        return Some(pod);
    }
    take_bound_pods(cluster, |pod| pod.name == key.name && pod.class.namespace == key.namespace).pop()
}

pub fn take_bound_pods(cluster: &mut Cluster, take: impl Fn(&Pod) -> bool) -> Vec<Pod> {
    let table = Arc::make_mut(&mut cluster.bound_pods);
    let mut taken = Vec::new();
    for pods in table.values_mut().filter(|pods| pods.iter().any(&take)) {
        taken.extend(Arc::make_mut(pods).extract_if(.., |pod| take(pod)));
    }
    table.retain(|_, pods| !pods.is_empty());
    taken
}

/// The cluster as a pod finds it: with the expendable pods back on their nodes, if it never preempts.
pub fn as_met_by(cluster: &Cluster, pod: &Pod, expendable: &[Pod]) -> Cluster {
    let mut cluster = cluster.clone();
    if pod.class.never_preempts {
        for other in expendable {
            add_pod(&mut cluster, other.clone());
        }
    }
    cluster
}

/// Binds a pod that is not in the cluster, and its waiting claims: each to a volume, or else to the node. Its
/// resource claims are allocated.
pub fn bind(cluster: &mut Cluster, pod: &Pod, node: &Node) {
    // A pod may name one claim twice. Its first binding stands.
    let bindings = crate::reference::bindings(cluster, pod, node).unwrap_or_default();
    for (key, volume) in bindings.into_iter().rev().collect::<BTreeMap<_, _>>() {
        let Some(claim) = Arc::make_mut(&mut cluster.claims).get_mut(&key) else { continue };
        let claim = Arc::make_mut(claim);
        match volume.as_ref().and_then(|name| Arc::make_mut(&mut cluster.volumes).get_mut(name)) {
            Some(taken) => {
                Arc::make_mut(taken).claim = Some((key, claim.uid.clone()));
                (claim.volume, claim.bound) = (volume, true);
            }
            None => claim.selected_node = Some(node.name.clone()),
        }
    }
    allocate_devices(cluster, pod, node);
    add_pod(cluster, Pod { state: PodState::Bound(node.name.clone()), ..pod.clone() });
}

/// A ready node that looks like the template.
pub fn node_like(template: &Template, name: &str) -> Node {
    let either = |one: &Resources, other: &Resources| Arc::new(if one.is_empty() { other } else { one }.clone());
    let mut labels: Labels =
        template.labels.pairs().map(|(key, value)| (key, if value == OWN_NAME { name } else { value })).collect();
    labels.insert(HOSTNAME, name);
    Node {
        name: name.into(),
        uid: name.into(),
        labels,
        taints: template.taints.clone(),
        unschedulable: template.unschedulable,
        capacity: either(&template.capacity, &template.allocatable),
        allocatable: either(&template.allocatable, &template.capacity),
        ready: true,
        expected_devices: template.devices.clone(),
        features: template.features,
        ..Node::default()
    }
}

/// Adds a node, with the devices that it is expected to have, and a pod of each DaemonSet that wants one there.
pub fn add_node(cluster: &mut Cluster, mut node: Node) {
    publish_devices(cluster, &node.name, &std::mem::take(&mut node.expected_devices));
    for DaemonSet { pod, only_on } in cluster.daemon_sets.clone().values() {
        let rules = &pod.class.node_rules;
        if only_on.as_ref().is_none_or(|only| *only == node.name)
            && selects_node(rules, &node)
            && cluster.scheduler_of(pod).selects(&node.name, |key| node.labels.get(key))
            && tolerates_node(rules, &node)
        {
            let name = Name::from(format!("{}-{}", pod.name, node.name));
            let pod = Pod { uid: name.clone(), name, state: PodState::Bound(node.name.clone()), ..pod.clone() };
            allocate_devices(cluster, &pod, &node);
            add_pod(cluster, pod);
        }
    }
    Arc::make_mut(&mut cluster.nodes).insert(node.name.clone(), Arc::new(node));
}

/// Removes a node with its pods.
pub fn remove_node(cluster: &mut Cluster, name: &str) {
    Arc::make_mut(&mut cluster.nodes).remove(name);
    Arc::make_mut(&mut cluster.bound_pods).remove(name);
    Arc::make_mut(&mut cluster.csi_nodes).remove(name);
    Arc::make_mut(&mut cluster.resource_slices).retain(|_, slice| slice.node.as_deref() != Some(name));
}

/// Gives a node the deletion taint, unless it has it.
pub fn taint_for_deletion(cluster: &mut Cluster, name: &str, now: Time) {
    if let Some(node) = Arc::make_mut(&mut cluster.nodes).get_mut(name).filter(|node| !node.has_deletion_taint()) {
        Arc::make_mut(node).taints.push(Taint::new(DELETION_TAINT, now.seconds().to_string(), Effect::NoSchedule));
    }
}
