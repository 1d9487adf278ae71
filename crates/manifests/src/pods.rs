//! Edits of a cluster's pods, and what their controllers would do about them.

use std::{cmp::Reverse, collections::HashMap};

use model::{
    Cluster, Kind, Name, ObjectKey, Pod, PodCreation, PodState, Role,
    decode::{Body, Decoded},
};

use crate::{Inventory, input::FileKind};

/// A workload, by its kind's name. That may be a custom kind, as an autoscaler's target.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Identity {
    pub kind: Name,
    pub key: ObjectKey,
}

impl Identity {
    pub fn new(kind: &str, namespace: &Name, name: &str) -> Self {
        Self { kind: kind.into(), key: ObjectKey::new(namespace.clone(), name) }
    }

    pub fn owner_of(pod: &Pod) -> Option<Self> {
        let owner = pod.policy.owner.as_ref()?;
        Some(Self::new(owner.kind?.name(), &pod.class.namespace, &owner.name))
    }

    pub fn is(&self, kind: FileKind) -> bool {
        &*self.kind == kind.name()
    }

    pub fn pod_key(&self, suffix: impl std::fmt::Display) -> ObjectKey {
        ObjectKey::new(self.key.namespace.clone(), format!("{}-{suffix}", self.key.name))
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

/// The pods of each workload. A ReplicaSet's also count for its Deployment, whose name is the ReplicaSet's without the
/// template's hash.
pub(crate) fn census(cluster: &Cluster) -> HashMap<Identity, Vec<&Pod>> {
    let mut census = HashMap::<Identity, Vec<&Pod>>::new();
    for pod in cluster.pods().filter(|pod| !pod.is_terminating()) {
        let Some(owner) = Identity::owner_of(pod) else { continue };
        if owner.is(FileKind::Read(Kind::ReplicaSet)) {
            let hash = pod.class.labels.get("pod-template-hash");
            let name = hash.and_then(|hash| owner.key.name.strip_suffix(hash)?.strip_suffix('-'));
            let name = name.unwrap_or(&owner.key.name);
            census.entry(Identity::new(FileKind::Deployment.name(), &owner.key.namespace, name)).or_default().push(pod);
        }
        census.entry(owner).or_default().push(pod);
    }
    census
}

pub(crate) fn node_of(pod: &Pod) -> Option<&Name> {
    if let PodState::Bound(node) = &pod.state { Some(node) } else { None }
}

/// The number of a StatefulSet's pod.
pub(crate) fn ordinal(pod: &Pod) -> Option<u64> {
    pod.name.rsplit_once('-')?.1.parse().ok()
}

/// As a ReplicaSet picks its victims: the pods without a node, the unready, those that share a node, and the young.
/// Ties go by uid, as they do there. By node, all workloads would leave the same nodes, which promises too much.
pub(crate) fn in_order_of_removal<'p>(pods: &[&'p Pod], cluster: &Cluster) -> Vec<&'p Pod> {
    let mut on_node = HashMap::<Option<&Name>, usize>::new();
    for pod in pods {
        *on_node.entry(node_of(pod)).or_default() += 1;
    }
    let mut pods = pods.to_vec();
    pods.sort_by_cached_key(|pod| {
        let is_ready = cluster.remark(Kind::Pod, pod.key()).is_none();
        (node_of(pod).is_some(), is_ready, Reverse(on_node[&node_of(pod)]), Reverse(pod.created), pod.uid.clone())
    });
    pods
}

fn without_body(kind: Kind, key: ObjectKey, node: Option<Name>) -> Decoded {
    Decoded {
        kind,
        key,
        resource_version: String::new(),
        node,
        body: None,
        remark: None,
        pod_creation: PodCreation::default(),
        flaw: None,
    }
}

pub(crate) fn insert(cluster: &mut Cluster, pod: Pod) {
    let place = without_body(Kind::Pod, pod.key(), node_of(&pod).cloned());
    cluster.apply(Decoded { body: Some(Body::Pod(pod)), ..place });
}

pub(crate) fn remove(cluster: &mut Cluster, key: ObjectKey, node: Option<&Name>) {
    cluster.delete(without_body(Kind::Pod, key, node.cloned()));
}

impl Inventory {
    pub(crate) fn remove_pod(&mut self, pod: &Pod) {
        self.store(without_body(Kind::Pod, pod.key(), node_of(pod).cloned()), "");
    }
}

/// Takes a node away. Its pods are pending again if `returns` says so, but for those that belong to the node.
pub fn vacate(cluster: &mut Cluster, node: &Name, mut returns: impl FnMut(&Pod) -> bool) {
    let pods = cluster.bound_pods.get(node).cloned().unwrap_or_default();
    for pod in pods.iter() {
        remove(cluster, pod.key(), Some(node));
        if pod.policy.role == Role::Ordinary && !pod.is_terminating() && returns(pod) {
            insert(cluster, Pod { state: PodState::Unprocessed, ..pod.clone() });
        }
    }
    cluster.delete(without_body(Kind::Node, ObjectKey::new("", node.clone()), None));
}
