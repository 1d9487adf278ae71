//! The controllers that keep the pods of apps up.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    sync::Arc,
};

use foldhash::quality::FixedState;
use model::{
    ClaimUse, Controller, DaemonSet, Effect, Kind, Name, Node, ObjectKey, Owner, Pod, PodClass, PodCreation, PodState,
    Remark, Role, Toleration,
    decode::{Body, Decoded},
    well_known::UNSCHEDULABLE_TAINT,
};

use super::{objects::node_of, rollouts::Restarts};
use crate::{App, Delay, World};

/// Stands between the app's name and a serial number in a pod's uid.
const UID_INFIX: &str = "-x";

pub(crate) struct Workload {
    pub(super) app: App,
    /// Its pods share this one's class and policy, as decoded pods would.
    template: Pod,
    /// The class of a DaemonSet's bound pods, from which decoding drops the node rules.
    bound_class: Arc<PodClass>,
    pub(super) restarts: Restarts,
    /// Copies of its pods, in the cluster's order.
    pods: BTreeMap<(Place, Name), Pod>,
    /// Those that select its pods.
    pub(super) budgets: BTreeSet<ObjectKey>,
    /// It is forgotten once its last pod has ended.
    is_ending: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Node(Name),
    Nowhere,
}

impl Workload {
    pub(super) fn put_pod(&mut self, pod: Pod) {
        self.remove_pod(&pod);
        self.pods.insert((node_of(&pod).cloned().map_or(Place::Nowhere, Place::Node), pod.name.clone()), pod);
    }

    pub(super) fn remove_pod(&mut self, pod: &Pod) {
        self.pods.remove(&(Place::Nowhere, pod.name.clone()));
        if let Some(node) = node_of(pod) {
            self.pods.remove(&(Place::Node(node.clone()), pod.name.clone()));
        }
    }
}

pub(super) fn app_name(pod: &Pod) -> &str {
    pod.uid.rsplit_once(UID_INFIX).map_or("", |(app, _)| app)
}

impl World {
    /// Adds an app, and creates its pods unless it is a DaemonSet. An earlier app of its name leaves it its pods.
    pub fn deploy(&mut self, mut app: App) {
        if !app.keeps_owner {
            app.policy.owner = Some(Owner { kind: Some(app.kind), name: app.name.clone() });
        }
        if app.kind == Kind::DaemonSet {
            app.policy.role = Role::Daemon;
            self.chores.daemon_sets = true;
            let cordon =
                Toleration { key: Some(UNSCHEDULABLE_TAINT.into()), value: None, effect: Some(Effect::NoSchedule) };
            Arc::make_mut(&mut app.class.node_rules).tolerations.push(cordon);
        }
        let template = Pod {
            name: app.name.clone(),
            uid: Name::default(),
            created: self.timestamp(),
            deadline: None,
            state: PodState::Unprocessed,
            class: Arc::new(app.admitted_class()),
            policy: Arc::new(app.policy.clone()),
        };
        let bound_class = Arc::new(PodClass { node_rules: Arc::default(), ..app.admitted_class() });
        let name = app.name.clone();
        let workload = Workload {
            app,
            template,
            bound_class,
            restarts: Restarts::default(),
            pods: self.workloads.remove(&name).map(|earlier| earlier.pods).unwrap_or_default(),
            budgets: BTreeSet::new(),
            is_ending: false,
        };
        self.workloads.insert(name.clone(), workload);
        self.put_under_budgets(&name);
        self.publish_controller(&name);
        self.keep_replicas(&name);
    }

    /// Does nothing if there is no such app.
    pub fn scale(&mut self, app: &str, replicas: u32) {
        if let Some(workload) = self.workloads.get_mut(app) {
            self.has_changed |= workload.app.replicas != replicas;
            workload.app.replicas = replicas;
            self.publish_controller(app);
        }
    }

    /// Sets how long the app's pods take to turn ready from now on. Does nothing if there is no such app.
    pub fn set_startup(&mut self, app: &str, startup: Delay) {
        if let Some(workload) = self.workloads.get_mut(app) {
            workload.app.startup = startup;
        }
    }

    /// Ends an app's pods, and then the app.
    pub fn undeploy(&mut self, app: &str) {
        let Some(workload) = self.workloads.get_mut(app) else { return };
        workload.is_ending = true;
        workload.restarts = Restarts::default();
        self.has_changed = true;
        self.scale(app, 0);
        for pod in self.pods_of(app).cloned().collect::<Vec<_>>() {
            self.delete_pod(&pod, pod.policy.grace);
        }
    }

    /// Scales an app up by pods that are ready on this node at once, whether or not they fit.
    pub fn add_running_pods(&mut self, app: &str, node: &Name, count: u32) {
        let Some(&App { kind, replicas, .. }) = self.app(app) else { return };
        self.scale(app, replicas + count);
        for ordinal in replicas..replicas + count {
            let pod = self.new_pod(app, (kind == Kind::StatefulSet).then(|| format!("{app}-{ordinal}").into()));
            self.started_pods.insert(pod.uid.clone());
            self.bind(&pod, node);
        }
    }

    /// Pods that run end, and their controller makes new ones.
    pub fn restart_oldest_pods(&mut self, app: &str, count: u32) {
        let running = self.pods_of(app).filter(|pod| node_of(pod).is_some() && !pod.is_terminating());
        let mut pods: Vec<Pod> = running.cloned().collect();
        pods.sort_by_key(|pod| pod.created);
        for pod in pods.iter().take(count as usize) {
            self.delete_pod(pod, pod.policy.grace);
        }
    }

    pub fn app(&self, name: &str) -> Option<&App> {
        Some(&self.workloads.get(name)?.app)
    }

    /// In name order.
    pub fn apps(&self) -> impl Iterator<Item = &App> {
        self.workloads.values().map(|workload| &workload.app)
    }

    /// With those that are terminating.
    pub fn pods_of<'a>(&'a self, app: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.workloads.get(app).into_iter().flat_map(|workload| workload.pods.values())
    }

    pub(super) fn app_of(&self, pod: &Pod) -> Option<&App> {
        self.app(app_name(pod))
    }

    pub(super) fn class_of_bound_daemon(&self, pod: &Pod) -> Option<Arc<PodClass>> {
        let workload = self.workloads.get(app_name(pod))?;
        (workload.app.kind == Kind::DaemonSet).then(|| workload.bound_class.clone())
    }

    fn publish_controller(&mut self, name: &str) {
        self.note_change_of(name);
        let Workload { app, template, is_ending, .. } = &self.workloads[name];
        let Some(Owner { kind: Some(kind), name: owner }) = &app.policy.owner else { return };
        let is_sibling =
            |other: &&App| other.policy.owner == app.policy.owner && other.class.namespace == app.class.namespace;
        let replicas = self.apps().filter(is_sibling).map(|other| other.replicas).sum();
        let body = match kind {
            _ if *is_ending && replicas == 0 => None,
            Kind::DaemonSet => {
                let pod = Pod { class: Arc::new(app.class.clone()), ..template.clone() };
                Some(Body::DaemonSet(DaemonSet { pod, only_on: None }))
            }
            Kind::Job => Some(Body::Controller(Controller { replicas: None })),
            _ => Some(Body::Controller(Controller { replicas: Some(replicas) })),
        };
        let deployment = app.workload_name().filter(|_| app.is_deployment && replicas == 1);
        let may_surge = deployment.map(|deployment| Remark::MaySurge { deployment: deployment.into() });
        self.apply(Decoded {
            kind: *kind,
            key: ObjectKey::new(app.class.namespace.clone(), owner.clone()),
            resource_version: String::new(),
            node: None,
            body,
            remark: may_surge.or(app.survives_evictions.map(Remark::SurvivesEvictions)),
            pod_creation: PodCreation::default(),
            flaw: None,
        });
    }

    pub(super) fn run_replica_controllers(&mut self) {
        for name in std::mem::take(&mut self.chores.apps) {
            let Some(workload) = self.workloads.get(&name) else { continue };
            if workload.is_ending && workload.pods.is_empty() {
                self.note_change_of(&name);
                self.workloads.remove(&name);
            } else {
                self.keep_replicas(&name);
            }
        }
    }

    fn keep_replicas(&mut self, name: &str) {
        let App { kind, replicas, .. } = self.workloads[name].app;
        match kind {
            Kind::DaemonSet => {}
            Kind::StatefulSet => self.keep_stateful_set(name, replicas),
            _ => self.keep_replica_set(name, replicas as usize),
        }
    }

    fn keep_replica_set(&mut self, app: &str, replicas: usize) {
        let replicas = replicas + self.roll_out(app);
        let present = self.pods_of(app).filter(|pod| !pod.is_terminating()).count();
        for _ in present..replicas {
            let pod = self.new_pod(app, None);
            self.put_pod(pod);
        }
        if present > replicas {
            for pod in &self.in_order_of_removal(app)[..present - replicas] {
                self.delete_pod(pod, pod.policy.grace);
            }
        }
    }

    /// Pods without a node go first, then unready ones, then those that share a node, then the young. Ages count by
    /// their power of two, and ties go by uid, which is as good as chance.
    fn in_order_of_removal(&self, app: &str) -> Vec<Pod> {
        let active = || self.pods_of(app).filter(|pod| !pod.is_terminating());
        let mut on_node = BTreeMap::<Option<&Name>, u32>::new();
        for pod in active() {
            *on_node.entry(node_of(pod)).or_default() += 1;
        }
        let mut pods: Vec<Pod> = active().cloned().collect();
        pods.sort_by_cached_key(|pod| {
            let age = self.now.since(pod.created).as_nanos().checked_ilog2();
            let chance = FixedState::default().hash_one(&pod.uid);
            (node_of(pod).is_some(), self.is_ready(pod), Reverse(on_node[&node_of(pod)]), age, chance)
        });
        pods
    }

    /// Its pods are managed in parallel, so none waits for another.
    fn keep_stateful_set(&mut self, app: &str, replicas: u32) {
        let mut missing: Vec<Name> = (0..replicas).map(|ordinal| format!("{app}-{ordinal}").into()).collect();
        for pod in self.pods_of(app).cloned().collect::<Vec<_>>() {
            match missing.iter().position(|name| *name == pod.name) {
                Some(at) => drop(missing.remove(at)),
                None => self.delete_pod(&pod, pod.policy.grace),
            }
        }
        for name in missing {
            let pod = self.new_pod(app, Some(name));
            self.put_pod(pod);
        }
    }

    /// A pod that is not stored yet. Without a name it gets a fresh one.
    pub(super) fn new_pod(&mut self, app: &str, name: Option<Name>) -> Pod {
        let uid = Name::from(format!("{app}{UID_INFIX}{}", self.next_serial()));
        let workload = &self.workloads[app];
        let name = name.unwrap_or_else(|| uid.clone());
        let mut pod = Pod { name, uid, created: self.timestamp(), ..workload.template.clone() };
        if workload.app.has_volume {
            Arc::make_mut(&mut pod.class).claims.push(ClaimUse { claim: pod.name.clone(), owner: None });
            self.ensure_claim(pod.key());
        }
        pod
    }

    /// Scales a ReplicaSet up by one pod, which goes straight to this node. Does nothing unless the node has the CPU.
    pub(super) fn add_replica_on(&mut self, app: &str, node: &Node) {
        let Some(Workload { app: spec, .. }) = self.workloads.get(app) else { return };
        let used: i64 = self.cluster.pods_on(&node.name).iter().map(|pod| pod.class.requests.cpu()).sum();
        if node.ready && used + spec.class.requests.cpu() <= node.allocatable.cpu() {
            self.scale(app, spec.replicas + 1);
            let pod = self.new_pod(app, None);
            self.bind(&pod, &node.name);
        }
    }
}
