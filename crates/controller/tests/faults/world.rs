//! The truth: what the cluster and the cloud really hold, whatever the controller has been told.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use model::{Cluster, Name, Time};
use planner::{Config, ConsolidationConfig, Memory};
use tokio::{sync::Notify, time::Instant};

use crate::{
    cloud::{Pool, Queued},
    faults::Faults,
    kubernetes::App,
    safety::Witness,
};

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const EPOCH: Time = Time::from_seconds(1_800_000_000);
pub const PROVISION_TIME: Duration = seconds(60);

pub struct World {
    pub random: fastrand::Rng,
    began: Instant,
    pub config: Config,
    pub cluster: Cluster,
    pub apps: Vec<App>,
    pub pools: Vec<Pool>,
    /// Writes that the cloud has taken and does not show yet.
    pub queue: Vec<Queued>,
    /// Nothing but the controller removes the Node of a deleted machine.
    pub leaves_nodes: bool,
    pub faults: Faults,
    pub witness: Witness,
    /// What the status ConfigMap holds: the memory, the controller's time of saving, and the true time.
    pub saved: Option<(Memory, Time, Time)>,
    pub kill: Arc<Notify>,
    serial: u32,
    pub counts: BTreeMap<&'static str, u64>,
    pub log: Option<Vec<String>>,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().expect("no earlier panic")
    }
}

impl World {
    pub fn generate(seed: u64, logs: bool) -> Shared {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = Self {
            config: config(&mut random),
            began: Instant::now(),
            cluster: Cluster::default(),
            apps: Vec::new(),
            pools: (0..random.usize(1..=3)).map(|index| Pool::generate(index, &mut random)).collect(),
            queue: Vec::new(),
            leaves_nodes: random.u8(..4) == 0,
            faults: Faults::default(),
            witness: Witness::default(),
            saved: None,
            kill: Arc::default(),
            serial: 0,
            counts: BTreeMap::new(),
            log: logs.then(Vec::new),
            random,
        };
        world.create_apps();
        for pool in 0..world.pools.len() {
            let count = world.pools[pool].min + world.random.u32(..3);
            world.start_with_machines(pool, count);
        }
        Shared(Arc::new(Mutex::new(world)))
    }

    pub fn now(&self) -> Time {
        EPOCH + self.began.elapsed()
    }

    pub fn name(&mut self, prefix: &str) -> Name {
        self.serial += 1;
        format!("{prefix}-x{}", self.serial).into()
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn after(&mut self, least: u64, most: u64) -> Time {
        self.now() + Duration::from_millis(self.random.u64(least * 1000..=most * 1000))
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        let at = self.began.elapsed().as_secs_f64();
        self.log.iter_mut().zip(Some(line)).for_each(|(log, line)| log.push(format!("{at:8.3} {}", line())));
    }
}

/// Short times, in the same order as the defaults.
fn config(random: &mut fastrand::Rng) -> Config {
    let mut config = Config { scan_interval: seconds(5), ..Config::default() };
    (config.nodes.provision_time, config.nodes.startup_time) = (PROVISION_TIME, PROVISION_TIME);
    (config.health.initial_backoff, config.health.max_backoff) = (seconds(20), seconds(60));
    config.health.backoff_reset = seconds(300);
    // The generated clusters are so small that a few dead nodes would halt them for good.
    config.health.ok_unready_count = 100;
    let down = &mut config.scale_down;
    (down.unneeded_time, down.unready_time, down.recheck_timeout) = (seconds(15), seconds(30), seconds(10));
    (down.delay_after_add, down.delay_after_failure) = (seconds(random.u64(..20)), seconds(10));
    (down.max_drain_parallelism, down.delays_are_local) = (random.u32(1..=3), random.bool());
    config.consolidation = (random.u8(..3) == 0).then(ConsolidationConfig::default);
    config
}
