//! Plays the workload controllers, the scheduler and the kubelets. Every pod takes one core.

use std::sync::Arc;

use checker::edit;
use model::{
    decode::{Body, decode_value},
    *,
};
use serde_json::json;

use crate::world::World;

pub struct App {
    pod: Pod,
    pub replicas: usize,
}

pub fn is_protected(pod: &Pod) -> bool {
    pod.policy.safe_to_evict == Some(SafeToEvict::No)
}

const GUARDED: &str = "guarded";

impl World {
    pub fn create_apps(&mut self) {
        let mut interner = Interner::default();
        for name in ["web", "batch", GUARDED, "pinned"] {
            let annotations = if name == "pinned" { json!({well_known::SAFE_TO_EVICT: "false"}) } else { json!({}) };
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": true});
            let pod = json!({
                "apiVersion": "v1", "kind": "Pod",
                "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations, "ownerReferences": [owner]},
                "spec": {"terminationGracePeriodSeconds": 10, "containers": [{"resources": {"requests": {"cpu": 1}}}]},
            });
            let Some(Body::Pod(pod)) = decode_value(&pod, &mut interner).and_then(|decoded| decoded.body) else {
                panic!("the pod decodes");
            };
            let key = (Kind::ReplicaSet, ObjectKey::new("default", name));
            Arc::make_mut(&mut self.cluster.controllers).insert(key, Controller { replicas: None });
            self.apps.push(App { pod, replicas: 0 });
            self.rescale(self.apps.len() - 1);
        }
    }

    pub fn rescale(&mut self, app: usize) {
        let replicas = self.random.usize(..=[8, 6, 4, 1][app]);
        self.apps[app].replicas = if self.one_in(4) { 0 } else { replicas };
    }

    fn new_pod(&mut self, app: usize) -> Pod {
        let name = self.name(&self.apps[app].pod.name.clone());
        let created = Time::from_seconds(self.now().seconds());
        Pod { name: name.clone(), uid: name, created, ..self.apps[app].pod.clone() }
    }

    fn pods_of(&self, app: usize) -> impl Iterator<Item = &Pod> {
        self.cluster
            .pods()
            .filter(move |pod| Arc::ptr_eq(&pod.class, &self.apps[app].pod.class) && !pod.is_terminating())
    }

    pub fn terminate(&mut self, key: &ObjectKey) {
        let pod = edit::take_pod(&mut self.cluster, key).filter(|pod| matches!(pod.state, PodState::Bound(_)));
        let deadline = Some(self.now() + crate::world::seconds(10));
        pod.into_iter().for_each(|pod| edit::add_pod(&mut self.cluster, Pod { deadline, ..pod }));
        self.update_budget();
    }

    /// One pod of the guarded app may be down.
    fn update_budget(&mut self) {
        let running = self.pods_of(2).filter(|pod| matches!(pod.state, PodState::Bound(_))).count();
        let disruptions_allowed = u32::from(running >= self.apps[2].replicas);
        if self.cluster.budgets.values().next().is_none_or(|budget| budget.disruptions_allowed != disruptions_allowed) {
            let selector = Some(Selector(vec![Requirement::equals("app".into(), GUARDED.into())]));
            Arc::make_mut(&mut self.cluster.budgets)
                .insert(ObjectKey::new("default", GUARDED), Budget { selector, disruptions_allowed });
        }
    }

    pub fn budget_refuses(&self, pod: &Pod) -> bool {
        pod.class.labels.get("app") == Some(GUARDED)
            && self.cluster.budgets.values().all(|budget| budget.disruptions_allowed == 0)
    }

    pub fn free_slots(&self, node: &Node) -> usize {
        ((node.allocatable.cpu() / 1000) as usize).saturating_sub(self.cluster.pods_on(&node.name).len())
    }

    /// The scheduler has not seen the taint yet, and binds a protected pod.
    pub fn bind_late(&mut self, node: &Node) {
        if self.free_slots(node) > 0 && node.ready {
            self.apps[3].replicas += 1;
            let pod = self.new_pod(3);
            edit::bind(&mut self.cluster, &pod, node);
        }
    }

    pub fn step_kubernetes(&mut self) {
        let now = self.now();
        let has_ended = |world: &mut World, pod: &Pod| {
            let PodState::Bound(node) = &pod.state else { return false };
            let kubelet = world.cluster.nodes.get(node).map(|node| node.ready && world.is_running(&node.name));
            kubelet.is_none_or(|is_up| is_up && pod.deadline.is_some_and(|deadline| deadline <= now || world.one_in(3)))
        };
        let bound = self.cluster.bound_pods.clone();
        for pod in bound.values().flat_map(|pods| pods.iter()) {
            let on_dead_node =
                matches!(&pod.state, PodState::Bound(node) if self.cluster.nodes.get(node).is_some_and(|n| !n.ready));
            if has_ended(self, pod) {
                edit::take_pod(&mut self.cluster, &pod.key());
            } else if on_dead_node && !pod.is_terminating() && self.one_in(10) {
                self.terminate(&pod.key());
            }
        }
        for app in 0..self.apps.len() {
            let (present, wanted) = (self.pods_of(app).count(), self.apps[app].replicas);
            let surplus: Vec<ObjectKey> = self.pods_of(app).skip(wanted).map(Pod::key).collect();
            surplus.iter().for_each(|key| self.terminate(key));
            for _ in present..wanted {
                let pod = self.new_pod(app);
                edit::add_pod(&mut self.cluster, pod);
            }
        }
        self.schedule();
        self.update_budget();
    }

    fn schedule(&mut self) {
        for pod in self.cluster.unbound_pods.clone().values() {
            let takes_pods = |node: &&Arc<Node>| {
                !node.unschedulable && !node.taints.iter().any(Taint::is_hard) && self.free_slots(node) > 0
            };
            let mut nodes: Vec<Arc<Node>> = self.cluster.nodes.values().filter(takes_pods).cloned().collect();
            if nodes.iter().any(|node| node.taints.is_empty()) {
                nodes.retain(|node| node.taints.is_empty());
            }
            match self.random.choice(nodes) {
                Some(node) => {
                    edit::take_pod(&mut self.cluster, &pod.key());
                    edit::bind(&mut self.cluster, pod, &node);
                }
                None if pod.state == PodState::Unschedulable => {}
                None => drop(
                    Arc::make_mut(&mut self.cluster.unbound_pods)
                        .insert(pod.key(), Pod { state: PodState::Unschedulable, ..pod.clone() }),
                ),
            }
        }
    }

    pub fn change_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let Some(before) = self.cluster.nodes.get(name) else { return };
        let mut node = Node::clone(before);
        change(&mut node);
        if node != **before {
            Arc::make_mut(&mut self.cluster.nodes).insert(node.name.clone(), Arc::new(node));
        }
    }

    pub fn lose_kubelet(&mut self, name: &str) {
        self.change_node(name, |node| {
            if std::mem::take(&mut node.ready) {
                node.taints.push(Taint::new("node.kubernetes.io/unreachable", "", Effect::NoSchedule));
            }
        });
    }

    pub fn delete_node(&mut self, name: &str) {
        Arc::make_mut(&mut self.cluster.nodes).remove(name);
    }
}
