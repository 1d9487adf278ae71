//! Each recorded workload as an app in the sandbox.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use model::{Interner, Kind, Name, Pod, PodClass, PodPolicy, Requirement, Resources};
use sandbox::{App, Delay, World};

use super::outages::{Service, is_serving};
use crate::{
    Frame, Recording,
    format::{Workload, WorkloadId},
};

/// For a recording in which no pod was seen to start.
const ASSUMED_STARTUP: Delay = Delay::exactly(10);
/// For one in which no pod was seen to be deleted.
const ASSUMED_SHUTDOWN: Delay = Delay::seconds(1, 5);

/// How long the pods of each workload take to start, or to end.
struct Times {
    recorded: BTreeMap<WorkloadId, u32>,
    /// For a workload that has no time of its own: the median of the others.
    usual: Delay,
}

impl Times {
    fn new(recording: &Recording, of_frame: fn(&Frame) -> &BTreeMap<WorkloadId, u32>, assumed: Delay) -> Self {
        let recorded: BTreeMap<_, _> = recording.frames.iter().flat_map(|frame| of_frame(frame).clone()).collect();
        let mut times: Vec<u32> = recorded.values().copied().collect();
        times.sort_unstable();
        let usual = times.get(times.len() / 2).map_or(assumed, |seconds| Delay::exactly((*seconds).into()));
        Self { recorded, usual }
    }

    fn of(&self, workload: WorkloadId) -> Delay {
        self.recorded.get(&workload).map_or(self.usual, |seconds| Delay::exactly((*seconds).into()))
    }
}

pub(super) struct Workloads<'r> {
    /// Those that a node can have here. A volume may be tied to another, such as the name of a node that came later.
    node_labels: BTreeSet<(&'r str, &'r str)>,
    startups: Times,
    shutdowns: Times,
    /// The apps of the workloads that have not ended.
    names: BTreeMap<WorkloadId, Name>,
    /// The ReplicaSets that have ended in the recording, and keep a pod until their successor has a ready one.
    outgoing: BTreeSet<Name>,
}

impl<'r> Workloads<'r> {
    pub fn new(recording: &'r Recording) -> Self {
        let startups = Times::new(recording, |frame| &frame.startups, ASSUMED_STARTUP);
        let shutdowns = Times::new(recording, |frame| &frame.shutdowns, ASSUMED_SHUTDOWN);
        let templates = recording.frames.iter().flat_map(|frame| {
            let of_groups = frame.groups.iter().flat_map(|group| &group.template);
            of_groups.chain(frame.nodes.iter().map(|first| &first.node))
        });
        let node_labels = templates.flat_map(|template| template.labels.pairs()).collect();
        Self { node_labels, startups, shutdowns, names: BTreeMap::new(), outgoing: BTreeSet::new() }
    }

    pub fn apply(&mut self, world: &mut World, frame: &Frame, interner: &mut Interner) {
        // Before the new workloads come: one that comes only as the old one ends shows that the rollout has no surge.
        let ends = frame.replicas.iter().filter(|(_, replicas)| **replicas == 0);
        for name in ends.filter_map(|(id, _)| self.names.remove(id)).collect::<Vec<_>>() {
            if self.awaits_successor(world, &name) {
                world.scale(&name, 1);
                self.outgoing.insert(name);
            } else {
                // Such a rollout makes its new pods only once the old ones have left their room.
                for pod in world.pods_of(&name).cloned().collect::<Vec<_>>() {
                    world.delete_pod(&pod, Duration::ZERO);
                }
                world.undeploy(&name);
            }
        }
        for workload in &frame.workloads {
            let Ok(pod) = workload.decode(interner) else { continue };
            let app = self.app_of(workload, &pod);
            let name = app.name.clone();
            world.deploy(app);
            for (node, count) in &workload.nodes {
                world.add_running_pods(&name, node, *count);
            }
            self.names.insert(workload.id, name);
        }
        for (id, count) in &frame.restarts {
            if let Some(name) = self.names.get(id) {
                world.restart_oldest_pods(name, *count);
            }
        }
        for (id, &replicas) in &frame.replicas {
            if let Some(name) = self.names.get(id) {
                world.scale(name, replicas);
            }
        }
    }

    /// A rollout keeps to the recorded clock. But a surge never ends its last ready pod for one that still waits.
    pub fn end_rollouts(&mut self, world: &mut World) {
        for name in self.outgoing.clone() {
            if !self.awaits_successor(world, &name) {
                world.undeploy(&name);
                self.outgoing.remove(&name);
            }
        }
    }

    fn awaits_successor(&self, world: &World, name: &Name) -> bool {
        let Some(old) = world.app(name).filter(|app| app.kind == Kind::ReplicaSet && is_serving(world, app)) else {
            return false;
        };
        let Some(service) = Service::of(old) else { return false };
        let apps = self.names.values().filter_map(|name| world.app(name));
        let successors: Vec<&App> = apps.filter(|app| Service::of(app).as_ref() == Some(&service)).collect();
        !successors.is_empty() && !successors.iter().any(|app| is_serving(world, app))
    }

    fn app_of(&self, workload: &Workload, pod: &Pod) -> App {
        let owner = pod.policy.owner.as_ref();
        let kind = owner.and_then(|owner| owner.kind).filter(|kind| *kind != Kind::DaemonSet).unwrap_or(Kind::Job);
        let name = format!("{}.{}", owner.map_or(&pod.name, |owner| &owner.name), workload.id);
        let mut app = App::new(kind, &name, 0, Resources::default());
        app.class = PodClass { claims: Vec::new(), disks: Vec::new(), ..PodClass::clone(&pod.class) };
        let mut pins = workload.pins.clone();
        pins.retain(|key, value| self.node_labels.contains(&(key, value)));
        for (key, value) in pins.pairs() {
            pin(&mut app.class, key, value);
        }
        app.policy = PodPolicy { gang: None, consumes_request: None, ..PodPolicy::clone(&pod.policy) };
        app.keeps_owner = true;
        // A new replica's volume is made where it first runs.
        app.has_volume = kind == Kind::StatefulSet
            && workload.nodes.is_empty()
            && pins.is_empty()
            && pod.class.claims.iter().any(|used| used.owner.is_none());
        app.is_deployment = kind == Kind::ReplicaSet && !workload.cannot_surge;
        app.survives_evictions = workload.survives_evictions;
        app.startup = self.startups.of(workload.id);
        // A pod that has done its work frees its room before the next one exists.
        app.shutdown = if kind == Kind::Job { Delay::NONE } else { self.shutdowns.of(workload.id) };
        app
    }
}

pub(super) fn pin(class: &mut PodClass, key: &str, value: &str) {
    Arc::make_mut(&mut class.node_rules).selector.0.push(Requirement::equals(key.into(), value.into()));
}
