//! Apps, and the controllers that keep their pods up.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use model::{
    ClaimUse, Controller, DaemonSet, Effect, Kind, Name, Node, NodeTerm, ObjectKey, Owner, Pod, PodClass, PodPolicy,
    PodState, Remark, Requirement, Resources, Role, Selector, Toleration,
    decode::{Body, Decoded},
    well_known::{DEFAULT_SCHEDULER, UNSCHEDULABLE_TAINT},
};

use super::{objects::node_of, rollouts::Restarts};
use crate::{Delay, World};

/// Alike pods that a controller keeps up.
#[derive(Clone, Debug)]
pub struct App {
    /// No two apps share one, whatever their namespace.
    pub name: Name,
    /// A `StatefulSet` names its pods `NAME-0` and so on, and replaces one only once it has ended. A `DaemonSet`
    /// ignores `replicas`. Any other kind behaves as a `ReplicaSet`, which replaces a pod as soon as it is deleted.
    pub kind: Kind,
    pub replicas: u32,
    pub class: PodClass,
    /// Its role and owner follow from `kind`.
    pub policy: PodPolicy,
    /// What admission adds to the requests of each pod, as a LimitRange or a sidecar's webhook does. A DaemonSet's own
    /// template does not show it.
    pub added_by_admission: Resources,
    /// Groups whose nodes the scheduler refuses its pods, by a rule that no object shows.
    pub refused_groups: Vec<Name>,
    /// Each pod has a claim of its own name.
    pub has_volume: bool,
    /// Its disruption budget.
    pub max_unavailable: Option<u32>,
    /// A ReplicaSet is that of a Deployment with the default strategy, and can be restarted.
    pub is_deployment: bool,
    /// How long a pod takes to turn ready, and to end if its grace period lets it.
    pub startup: Delay,
    pub shutdown: Delay,
}

impl App {
    /// In the namespace `default`, with the label `app=NAME`.
    pub fn new(kind: Kind, name: &str, replicas: u32, requests: Resources) -> Self {
        let class = PodClass {
            namespace: "default".into(),
            labels: [("app", name)].into_iter().collect(),
            requests: Arc::new(requests),
            ..PodClass::default()
        };
        let policy = PodPolicy {
            role: Role::Ordinary,
            owner: None,
            safe_to_evict: None,
            local_volume: None,
            evict_daemon: None,
            scale_up_delay: Duration::ZERO,
            grace: Duration::from_secs(30),
            scheduler: DEFAULT_SCHEDULER.into(),
            ..PodPolicy::default()
        };
        Self {
            name: name.into(),
            kind,
            replicas,
            class,
            policy,
            added_by_admission: Resources::default(),
            refused_groups: Vec::new(),
            has_volume: false,
            max_unavailable: None,
            is_deployment: false,
            startup: Delay::seconds(1, 5),
            shutdown: Delay::seconds(1, 5),
        }
    }

    /// The class that its pods really have.
    pub fn admitted_class(&self) -> PodClass {
        let mut class = self.class.clone();
        Arc::make_mut(&mut class.requests).add(&self.added_by_admission);
        class
    }

    /// The key of its controller, and of its budget.
    pub(super) fn key(&self) -> ObjectKey {
        ObjectKey::new(self.class.namespace.clone(), self.name.clone())
    }

    pub(super) fn selector(&self) -> Selector {
        Selector(self.class.labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone())).collect())
    }
}

pub(crate) struct Workload {
    pub(super) app: App,
    /// Its pods share this one's class and policy, as decoded pods would.
    template: Pod,
    /// The class of a DaemonSet's bound pods, from which decoding drops the node rules.
    bound_class: Arc<PodClass>,
    pub(super) restarts: Restarts,
}

impl World {
    /// Adds an app, and creates its pods unless it is a DaemonSet.
    pub fn deploy(&mut self, mut app: App) {
        app.policy.owner = Some(Owner { kind: Some(app.kind), name: app.name.clone() });
        if app.kind == Kind::DaemonSet {
            app.policy.role = Role::Daemon;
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
        self.workloads.insert(name.clone(), Workload { app, template, bound_class, restarts: Restarts::default() });
        self.publish_controller(&name);
        self.keep_replicas(&name);
    }

    /// Does nothing if there is no such app.
    pub fn scale(&mut self, app: &str, replicas: u32) {
        if let Some(workload) = self.workloads.get_mut(app) {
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

    /// In name order.
    pub fn apps(&self) -> impl Iterator<Item = &App> {
        self.workloads.values().map(|workload| &workload.app)
    }

    /// With those that are terminating.
    pub fn pods_of<'a>(&'a self, app: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.cluster.pods().filter(move |pod| is_owned_by(pod, app))
    }

    pub(super) fn app_of(&self, pod: &Pod) -> Option<&App> {
        Some(&self.workloads.get(&pod.policy.owner.as_ref()?.name)?.app)
    }

    pub(super) fn class_of_bound_daemon(&self, pod: &Pod) -> Option<Arc<PodClass>> {
        let workload = self.workloads.get(&pod.policy.owner.as_ref()?.name)?;
        (workload.app.kind == Kind::DaemonSet).then(|| workload.bound_class.clone())
    }

    fn publish_controller(&mut self, name: &str) {
        let Workload { app, template, .. } = &self.workloads[name];
        let body = match app.kind {
            Kind::DaemonSet => {
                let pod = Pod { class: Arc::new(app.class.clone()), ..template.clone() };
                Body::DaemonSet(DaemonSet { pod, only_on: None })
            }
            _ => Body::Controller(Controller { replicas: Some(app.replicas), parallel_pods: 0 }),
        };
        let may_surge = app.is_deployment && app.replicas == 1;
        self.apply(Decoded {
            kind: app.kind,
            key: app.key(),
            resource_version: String::new(),
            node: None,
            body: Some(body),
            remark: may_surge.then(|| Remark::MaySurge { deployment: app.name.clone() }),
            flaw: None,
        });
    }

    pub(super) fn run_replica_controllers(&mut self) {
        for name in self.workloads.keys().cloned().collect::<Vec<_>>() {
            self.keep_replicas(&name);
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
            // Pods without a node go first, then unready ones, then the newest.
            let mut pods: Vec<Pod> = self.pods_of(app).filter(|pod| !pod.is_terminating()).cloned().collect();
            pods.sort_by_key(|pod| (node_of(pod).is_some(), self.is_ready(pod), Reverse(pod.created)));
            for pod in &pods[..present - replicas] {
                self.delete_pod(pod, pod.policy.grace);
            }
        }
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
    fn new_pod(&mut self, app: &str, name: Option<Name>) -> Pod {
        let uid = Name::from(format!("{app}-x{}", self.next_serial()));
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

    /// Gives each node a pod of every DaemonSet that wants one there. The scheduler binds it.
    pub(super) fn run_daemon_sets(&mut self) {
        let cluster = self.cluster.clone();
        for (key, set) in cluster.daemon_sets.iter() {
            if !self.workloads.contains_key(&key.name) {
                continue;
            }
            let mut waiting: Vec<&Pod> =
                cluster.unbound_pods.values().filter(|pod| is_owned_by(pod, &key.name)).collect();
            for node in cluster.nodes.values() {
                if cluster.pods_on(&node.name).iter().any(|pod| is_owned_by(pod, &key.name)) {
                    continue;
                }
                let rules = &set.pod.class.node_rules;
                let is_wanted = self.machine_of(&node.name).is_some_and(|machine| machine.admits_daemons)
                    && rules.selects(&node.name, |label| node.labels.get(label))
                    && rules.untolerated(&node.taints).is_none();
                if !is_wanted {
                    continue;
                }
                let name = Name::from(format!("{}-on-{}", key.name, node.name));
                match waiting.iter().position(|pod| pod.name == name) {
                    Some(at) => drop(waiting.remove(at)),
                    None => self.create_daemon(&key.name, name, &node.name),
                }
            }
            // Their nodes are gone, or no longer want them.
            for pod in waiting {
                self.remove_pod(pod);
            }
        }
    }

    fn create_daemon(&mut self, app: &str, name: Name, node: &Name) {
        let mut pod = self.new_pod(app, Some(name));
        let pin = NodeTerm {
            labels: Selector::default(),
            name: vec![Requirement::equals("metadata.name".into(), node.clone())],
        };
        Arc::make_mut(&mut Arc::make_mut(&mut pod.class).node_rules).terms = Some(vec![pin]);
        self.put_pod(pod);
    }
}

fn is_owned_by(pod: &Pod, app: &str) -> bool {
    pod.policy.owner.as_ref().is_some_and(|owner| &*owner.name == app)
}
