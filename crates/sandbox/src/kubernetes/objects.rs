//! The API server's storage. Every change to the cluster goes through here.

use std::sync::Arc;

use model::{
    Change, Kind, Name, Node, ObjectKey, Pod, PodCreation, PodState, Remark, Role,
    decode::{Body, Decoded},
};

use super::workloads::app_name;
use crate::World;

pub(super) fn node_of(pod: &Pod) -> Option<&Name> {
    match &pod.state {
        PodState::Bound(node) => Some(node),
        _ => None,
    }
}

fn decoded(pod: &Pod, body: Option<Body>) -> Decoded {
    let node = node_of(pod).cloned();
    Decoded {
        kind: Kind::Pod,
        key: pod.key(),
        resource_version: String::new(),
        node,
        body,
        remark: None,
        pod_creation: PodCreation::default(),
        flaw: None,
    }
}

impl World {
    /// Stores an object, or removes it if it has no body.
    pub fn apply(&mut self, object: Decoded) {
        let bears_on_filters = !matches!(object.kind, Kind::PodDisruptionBudget) && !object.kind.replaces_pods();
        let node = (object.kind == Kind::Node).then(|| object.key.name.clone());
        if self.cluster.apply(object) == Change::None {
            return;
        }
        self.has_changed = true;
        self.chores.scheduling |= bears_on_filters;
        if let Some(node) = node {
            self.chores.daemon_sets = true;
            // They are only ready while it is.
            for pod in self.pods_on(&node).iter() {
                self.note_change_of(app_name(pod));
            }
        }
    }

    /// Like [`World::apply`], for an object that is not a pod.
    pub fn put(&mut self, kind: Kind, key: ObjectKey, body: Option<Body>) {
        self.apply(Decoded {
            kind,
            key,
            resource_version: String::new(),
            node: None,
            body,
            remark: None,
            pod_creation: PodCreation::default(),
            flaw: None,
        });
    }

    /// Stores a pod with the status that it has by now.
    pub(super) fn put_pod(&mut self, pod: Pod) {
        let remark = match pod.state {
            PodState::Unschedulable | PodState::Nominated(_) => Some(Remark::NotScheduled("no node fits".into())),
            PodState::Bound(_) if !self.is_ready(&pod) => Some(Remark::NotReady),
            PodState::Bound(_) | PodState::Unprocessed | PodState::Held => None,
        };
        self.apply(Decoded { remark, ..decoded(&pod, Some(Body::Pod(pod.clone()))) });
        self.note_change_of(app_name(&pod));
        if let Some(workload) = self.workloads.get_mut(app_name(&pod)) {
            workload.put_pod(pod);
        }
    }

    pub(super) fn remove_pod(&mut self, pod: &Pod) {
        self.started_pods.remove(&pod.uid);
        self.apply(decoded(pod, None));
        self.note_change_of(app_name(pod));
        self.chores.daemon_sets |= pod.policy.role == Role::Daemon;
        if let Some(workload) = self.workloads.get_mut(app_name(pod)) {
            workload.remove_pod(pod);
        }
    }

    pub(crate) fn put_node(&mut self, node: Node) {
        self.put(Kind::Node, ObjectKey::new("", node.name.clone()), Some(Body::Node(Arc::new(node))));
    }

    /// Does nothing if there is no such Node.
    pub fn change_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let Some(before) = self.cluster.nodes.get(name) else { return };
        let mut node = Node::clone(before);
        change(&mut node);
        self.put_node(node);
    }

    /// Deletes a Node, and what the garbage collectors delete after it.
    pub fn delete_node(&mut self, name: &str) {
        if !self.cluster.nodes.contains_key(name) {
            return;
        }
        self.put(Kind::Node, ObjectKey::new("", name), None);
        self.put(Kind::CSINode, ObjectKey::new("", name), None);
        for pod in self.pods_on(name).iter() {
            self.remove_pod(pod);
        }
    }

    /// A node's pods as they are now, for a loop that changes them.
    pub(super) fn pods_on(&self, node: &str) -> Arc<Vec<Pod>> {
        self.cluster.bound_pods.get(node).cloned().unwrap_or_default()
    }
}
