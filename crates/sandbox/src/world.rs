//! The truth: what the cluster and the cloud really hold, whatever the controller has been told.

use std::{collections::BTreeMap, time::Duration};

use controller::Settings;
use foldhash::HashSet;
use model::{Cluster, Name, ObjectKey, Pause, Snapshot, Time};
use planner::Config;

use crate::{
    ControlPlane, Delay, Event, Faults, Machine, Pool, Write,
    agenda::Agenda,
    kubernetes::{Chores, DisruptionBudget, Workload},
    process::Process,
};

type Witness = Box<dyn FnMut(&World, &Event) + Send>;

pub struct World {
    /// The source of every choice in a run. A scenario may draw from it too.
    pub random: fastrand::Rng,
    /// What the controller is given each time that it starts.
    pub config: Config,
    pub settings: Settings,
    /// What the annotation on the status ConfigMap says. The controller sees it at the next step.
    pub pause: Option<Pause>,
    pub faults: Faults,
    pub control_plane: ControlPlane,
    /// How long the provider says that the cloud may queue a request. Most requests then do wait, for less than that.
    pub request_lag: Duration,
    /// Nothing but the controller removes the Node of a deleted machine.
    pub leaves_nodes_behind: bool,
    /// The node label whose value is the GPU model.
    pub gpu_label: Option<Name>,
    /// The labels by which the cloud names a node's group.
    pub pool_labels: Vec<Name>,

    pub(crate) now: Time,
    pub(crate) agenda: Agenda,
    pub(crate) process: Process,
    pub(crate) cluster: Cluster,
    /// Kubernetes' controllers and its scheduler have work only after a change.
    pub(crate) has_changed: bool,
    pub(crate) chores: Chores,
    pub(crate) workloads: BTreeMap<Name, Workload>,
    pub(crate) budgets: BTreeMap<ObjectKey, DisruptionBudget>,
    /// The uids of the pods that have started.
    pub(crate) started_pods: HashSet<Name>,
    pub(crate) pools: BTreeMap<Name, Pool>,
    /// By name, which is also the name of the machine's Node.
    pub(crate) machines: BTreeMap<Name, Machine>,
    pub(crate) queued_writes: Vec<Write>,
    serial: u64,
    witnesses: Vec<Witness>,
}

impl World {
    /// An empty cluster and cloud, with the controller's default settings.
    pub fn new(seed: u64, start: Time) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            config: Config::default(),
            settings: Settings::default(),
            pause: None,
            faults: Faults::default(),
            control_plane: ControlPlane::default(),
            request_lag: Duration::ZERO,
            leaves_nodes_behind: false,
            gpu_label: None,
            pool_labels: Vec::new(),
            now: start,
            agenda: Agenda::default(),
            process: Process::default(),
            cluster: Cluster::default(),
            has_changed: false,
            chores: Chores::default(),
            workloads: BTreeMap::new(),
            budgets: BTreeMap::new(),
            started_pods: HashSet::default(),
            pools: BTreeMap::new(),
            machines: BTreeMap::new(),
            queued_writes: Vec::new(),
            serial: 0,
            witnesses: Vec::new(),
        }
    }

    /// The true time. The controller's clock may differ.
    pub fn now(&self) -> Time {
        self.now
    }

    /// What the API server holds.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// What a controller with current watches and a fresh read of the cloud would see.
    pub fn snapshot(&self) -> Snapshot {
        let nodes: Vec<_> = self.cluster.nodes.values().cloned().collect();
        Snapshot { cluster: self.cluster.clone(), cloud: self.read_cloud(&nodes) }
    }

    /// From now on `witness` is called with every event.
    pub fn add_witness(&mut self, witness: impl FnMut(&World, &Event) + Send + 'static) {
        self.witnesses.push(Box::new(witness));
    }

    /// Lets the cloud and the cluster do all that is due by now.
    pub fn step(&mut self) {
        self.land_due_writes();
        self.run_due_tasks();
        self.step_kubernetes();
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count.max(1)) == 0
    }

    /// A moment that lies the delay ahead.
    pub fn after(&mut self, delay: Delay) -> Time {
        self.now + delay.draw(&mut self.random)
    }

    /// A number that no other machine or pod has.
    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// The time as the API server stamps it on an object, in whole seconds.
    pub(crate) fn timestamp(&self) -> Time {
        Time::from_seconds(self.now.seconds())
    }

    pub(crate) fn tell(&mut self, event: Event) {
        let mut witnesses = std::mem::take(&mut self.witnesses);
        for witness in &mut witnesses {
            witness(self, &event);
        }
        self.witnesses = witnesses;
    }
}
