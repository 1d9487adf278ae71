//! The pods that come with a node: those of DaemonSets, and static ones.
//!
//! Admission may change what a DaemonSet's pod requests, as a LimitRange or an injected sidecar does. So a pod that has
//! been admitted is a better model than its DaemonSet.

use std::sync::Arc;

use model::{
    DaemonSet, Kind, Name, Node, ObjectKey, Pod, PodClass, PodPolicy, PodState, Resources, Role, Time,
    well_known::HOSTNAME,
};

use crate::{
    memory::{AdmittedDaemon, Learned},
    reconcile::Inventory,
};

pub(crate) fn same_daemon(a: &Pod, b: &Pod) -> bool {
    a.policy.owner == b.policy.owner && a.class.namespace == b.class.namespace
}

pub(super) fn daemon_set_of(pod: &Pod) -> Option<ObjectKey> {
    let owner = pod.policy.owner.as_ref()?;
    (owner.kind == Some(Kind::DaemonSet)).then(|| ObjectKey::new(pod.class.namespace.clone(), owner.name.clone()))
}

/// The pods that a new node will run. `sample` is the group's newest ready node.
pub(super) fn pods_of(inventory: &Inventory, new: &Node, sample: Option<&Node>, learned: Option<&Learned>) -> Vec<Pod> {
    let running = sample.map_or(&[][..], |sample| inventory.cluster.pods_on(&sample.name));
    let mut pods = Vec::new();
    for (key, set) in inventory.cluster.daemon_sets.iter().filter(|(_, set)| would_run_on(inventory, set, new)) {
        if let Some(pod) = running.iter().find(|pod| !pod.is_terminating() && same_daemon(pod, &set.pod)) {
            pods.push(pod.clone());
            continue;
        }
        let mut remembered = learned.iter().flat_map(|learned| &learned.admitted_daemons);
        let admitted = match remembered.find(|daemon| daemon.set == *key && daemon.declared == *set.pod.class.requests)
        {
            Some(daemon) => Some(&daemon.admitted),
            None => inventory.neighbours().daemon_requests(key),
        };
        pods.push(with_requests(&set.pod, admitted));
    }
    pods.extend(learned.iter().flat_map(|learned| &learned.static_pods).map(static_pod));
    pods
}

fn would_run_on(inventory: &Inventory, set: &DaemonSet, node: &Node) -> bool {
    let (class, scheduler) = (&set.pod.class, inventory.cluster.scheduler_of(&set.pod));
    let label = |key: &str| if key == HOSTNAME { Some("") } else { node.labels.get(key) };
    set.only_on.is_none()
        && class.node_rules.selects("", label)
        && scheduler.selects("", label)
        && class.node_rules.untolerated(&node.taints).is_none()
        && class.requests.iter().all(|(resource, amount)| {
            amount <= node.allocatable.get(resource)
                || (scheduler.ignores(resource) && node.allocatable.get(resource) == 0)
                || inventory.devices.may_serve(node, resource)
        })
}

fn with_requests(pod: &Pod, requests: Option<&Resources>) -> Pod {
    let mut pod = pod.clone();
    if let Some(requests) = requests
        && *requests != *pod.class.requests
    {
        Arc::make_mut(&mut pod.class).requests = Arc::new(requests.clone());
    }
    pod
}

/// The node's DaemonSet pods that admission has changed, and those from `before` that the node says nothing about.
pub(super) fn admitted_on(inventory: &Inventory, node: &Node, before: &[AdmittedDaemon]) -> Vec<AdmittedDaemon> {
    let sets = &inventory.cluster.daemon_sets;
    let mut changed: Vec<AdmittedDaemon> =
        before.iter().filter(|daemon| sets.contains_key(&daemon.set)).cloned().collect();
    for pod in inventory.cluster.pods_on(&node.name).iter().filter(|pod| !pod.is_terminating()) {
        let Some(key) = daemon_set_of(pod) else { continue };
        let Some(set) = sets.get(&key) else { continue };
        changed.retain(|daemon| daemon.set != key);
        if pod.class.requests != set.pod.class.requests {
            let declared = Resources::clone(&set.pod.class.requests);
            changed.push(AdmittedDaemon { set: key, declared, admitted: Resources::clone(&pod.class.requests) });
        }
    }
    changed.sort_by(|a, b| a.set.cmp(&b.set));
    changed
}

/// The requests of the pods that come with the node and belong to no DaemonSet.
pub(super) fn static_pods_on(inventory: &Inventory, node: &Node) -> Vec<Resources> {
    let mut requests = Vec::new();
    for pod in inventory.cluster.pods_on(&node.name) {
        if pod.policy.role != Role::Ordinary && !pod.is_terminating() && daemon_set_of(pod).is_none() {
            requests.push(Resources::clone(&pod.class.requests));
        }
    }
    requests
}

fn static_pod(requests: &Resources) -> Pod {
    let policy = PodPolicy { role: Role::Mirror, ..PodPolicy::default() };
    Pod {
        name: Name::default(),
        uid: Name::default(),
        created: Time::default(),
        deadline: None,
        state: PodState::Unprocessed,
        class: Arc::new(PodClass { requests: Arc::new(requests.clone()), ..PodClass::default() }),
        policy: Arc::new(policy),
    }
}
