//! A cloud whose machines join one by one, controllers, and a scheduler that picks any feasible node at random.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use checker::{edit, reference};
use model::{well_known::ZONE, *};

use crate::app::{App, DISKS, pods_of};

pub const TICK: Duration = Duration::from_secs(20);

pub struct World {
    pub snapshot: Snapshot,
    pub now: Time,
    pub apps: Vec<App>,
    /// How many volumes a node can attach.
    pub attach_limit: Option<u32>,
    pub rng: fastrand::Rng,
    machines_made: u32,
}

impl World {
    pub fn new(seed: u64, groups: Vec<Group>) -> Self {
        let mut snapshot = Snapshot::default();
        snapshot.cloud.groups = groups.into_iter().map(Arc::new).collect();
        let (provisioner, driver) = (DISKS.into(), DISKS.into());
        let class = StorageClass { provisioner, driver, waits_for_consumer: true, topologies: Vec::new() };
        Arc::make_mut(&mut snapshot.cluster.storage_classes).insert(Name::default(), class);
        let (now, rng) = (Time::from_seconds(1_800_000_000), fastrand::Rng::with_seed(seed));
        Self { snapshot, now, apps: Vec::new(), attach_limit: None, rng, machines_made: 0 }
    }

    /// Nodes that join from now on get its pod.
    pub fn add_daemon_set(&mut self, app: &App) {
        let set = DaemonSet { pod: app.pod(app.name.clone(), Kind::DaemonSet, self.now), only_on: None };
        Arc::make_mut(&mut self.snapshot.cluster.daemon_sets).insert(app.key(), set);
    }

    /// Adds a ready node, with these pods bound to it whether or not they fit.
    pub fn add_node(&mut self, group: &str, pods: &[&str]) -> Name {
        let name = self.order(group);
        self.join(group, &name, true);
        self.reconcile();
        for pod in pods {
            let pod = edit::take_pod(&mut self.snapshot.cluster, &ObjectKey::new("default", *pod)).unwrap();
            self.bind(&pod, &self.snapshot.cluster.nodes[&name].clone());
        }
        name
    }

    pub fn group(&mut self, id: &str) -> &mut Group {
        Arc::make_mut(self.snapshot.cloud.groups.iter_mut().find(|group| &*group.id == id).unwrap())
    }

    /// Returns the name of the machine, and of its node.
    pub fn order(&mut self, group: &str) -> Name {
        self.machines_made += 1;
        let id = Name::from(format!("{group}-{}", self.machines_made));
        let group = self.group(group);
        group.instances.push(Instance { id: id.clone(), state: InstanceState::Creating, ..Instance::default() });
        group.target += 1;
        id
    }

    pub fn delete(&mut self, group: &str, machine: &Name) {
        let group = self.group(group);
        group.instances.iter_mut().find(|instance| instance.id == *machine).unwrap().state = InstanceState::Deleting;
        group.target -= 1;
    }

    pub fn pending(&self) -> Vec<Pod> {
        self.snapshot.cluster.unbound_pods.values().cloned().collect()
    }

    /// Whether no machine is on its way in or out.
    pub fn is_still(&self) -> bool {
        let mut machines = self.snapshot.cloud.groups.iter().flat_map(|group| &group.instances);
        machines.all(|machine| machine.state == InstanceState::Running)
    }

    pub fn advance(&mut self) {
        self.now = self.now + TICK;
        self.schedule();
        let groups = self.snapshot.cloud.groups.clone();
        let machines = groups.iter().flat_map(|group| group.instances.iter().map(|machine| (&group.id, machine)));
        let mut machines: Vec<_> = machines.collect();
        self.rng.shuffle(&mut machines);
        for (group, Instance { id, state, .. }) in machines {
            if *state == InstanceState::Running || self.rng.bool() {
                continue;
            }
            if *state == InstanceState::Deleting {
                self.group(group).instances.retain(|machine| machine.id != *id);
                edit::remove_node(&mut self.snapshot.cluster, id);
            } else {
                // Half of them show as unready first.
                let ready = self.snapshot.cluster.nodes.contains_key(id) || self.rng.bool();
                self.join(group, id, ready);
            }
            self.schedule();
        }
        self.snapshot.cloud.groups.iter_mut().for_each(|group| Arc::make_mut(group).read_at = self.now);
    }

    fn join(&mut self, group: &str, name: &Name, ready: bool) {
        let created = self.snapshot.cluster.nodes.get(name).map_or(self.now, |node| node.created);
        let group = self.group(group);
        let node = edit::node_like(group.template.as_ref().unwrap(), name);
        if ready {
            group.instances.iter_mut().find(|machine| machine.id == *name).unwrap().state = InstanceState::Running;
        }
        let cluster = &mut self.snapshot.cluster;
        edit::remove_node(cluster, name);
        edit::add_node(cluster, Node { provider_id: name.clone(), created, ready, ..node });
        let unready = (!ready).then(|| Taint::new(well_known::UNREADY_TAINTS[0], "", Effect::NoSchedule));
        self.edit_taints(name, |taints| taints.extend(unready));
        let csi = CsiNode { drivers: vec![(DISKS.into(), self.attach_limit)] };
        Arc::make_mut(&mut self.snapshot.cluster.csi_nodes).insert(name.clone(), csi);
    }

    pub fn edit_taints(&mut self, node: &str, edit: impl FnOnce(&mut Vec<Taint>)) {
        if let Some(node) = Arc::make_mut(&mut self.snapshot.cluster.nodes).get_mut(node) {
            edit(&mut Arc::make_mut(node).taints);
        }
    }

    /// Gives each app its controller, its budget, and just its pods.
    pub fn reconcile(&mut self) {
        let cluster = &mut self.snapshot.cluster;
        for app in &self.apps {
            let is_own = |pod: &&Pod| pod.class.labels == app.class.labels;
            let present: Vec<ObjectKey> = cluster.pods().filter(is_own).map(Pod::key).collect();
            let wanted: Vec<ObjectKey> = (0..app.replicas).map(|number| app.pod_key(number)).collect();
            present.iter().filter(|key| !wanted.contains(key)).for_each(|key| drop(edit::take_pod(cluster, key)));
            for key in wanted.into_iter().filter(|key| !present.contains(key)) {
                edit::add_pod(cluster, app.pod(key.name.clone(), Kind::StatefulSet, self.now));
                if app.has_volume {
                    Arc::make_mut(&mut cluster.claims).entry(key).or_default();
                }
            }
            let controller = Controller { replicas: Some(app.replicas) };
            Arc::make_mut(&mut cluster.controllers).insert((Kind::StatefulSet, app.key()), controller);
            if let Some(max_unavailable) = app.max_unavailable {
                let unavailable = cluster.unbound_pods.values().filter(is_own).count() as u32;
                let disruptions_allowed = max_unavailable.saturating_sub(unavailable);
                let budget = Budget { selector: pods_of(&app.name), disruptions_allowed };
                Arc::make_mut(&mut cluster.budgets).insert(app.key(), budget);
            }
        }
    }

    /// Goes on until no pending pod fits anywhere.
    pub fn schedule(&mut self) {
        loop {
            self.reconcile();
            let mut queue = self.pending();
            self.rng.shuffle(&mut queue);
            queue.sort_by_key(|pod| Reverse(pod.class.priority));
            let mut nodes: Vec<Arc<Node>> = self.snapshot.cluster.nodes.values().cloned().collect();
            for pod in &queue {
                self.rng.shuffle(&mut nodes);
                if let Some(node) = nodes.iter().find(|node| reference::fits(&self.snapshot.cluster, pod, node)) {
                    edit::take_pod(&mut self.snapshot.cluster, &pod.key());
                    self.bind(pod, node);
                }
            }
            if self.snapshot.cluster.unbound_pods.len() == queue.len() {
                return;
            }
        }
    }

    fn bind(&mut self, pod: &Pod, node: &Node) {
        let cluster = &mut self.snapshot.cluster;
        edit::bind(cluster, pod, node);
        let Some(claim) = Arc::make_mut(&mut cluster.claims).get_mut(&pod.key()).filter(|claim| !claim.bound) else {
            return;
        };
        *claim = Arc::new(Claim { volume: Some(pod.name.clone()), bound: true, ..Claim::default() });
        let in_zone = Requirement::equals(ZONE.into(), node.labels.get(ZONE).unwrap().into());
        let volume = Volume {
            node_terms: Some(vec![NodeTerm { labels: Selector(vec![in_zone]), name: Vec::new() }]),
            claim: Some((pod.key(), Name::default())),
            disk: Some(Disk { driver: DISKS.into(), handle: pod.name.clone(), in_tree: false }),
            ..Volume::default()
        };
        Arc::make_mut(&mut cluster.volumes).insert(pod.name.clone(), Arc::new(volume));
    }
}
