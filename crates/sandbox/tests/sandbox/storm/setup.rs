//! The cluster, the cloud and the settings of one seed. Every ordinary pod takes one core.

use std::time::Duration;

use fastrand::Rng;
use model::{
    Group, Kind, SafeToEvict, Template,
    well_known::{CPU, MEMORY, PODS},
};
use planner::{Config, ConsolidationConfig};
use sandbox::{
    App, Boot, ControlPlane, Delay, Departure, Habits, Identity, Late, LatePart, Picking, Pool, StockOut, World,
};

use super::operator::MAX_NODE_AGE;
use crate::{
    apps::{Rules, app_of_kind, daemon_set},
    run::{START, seconds},
    seeds::pick,
};

/// Its pods are not safe to evict.
pub const PINNED: &str = "pinned";
/// The apps that are scaled, each with the most replicas that it gets.
const APPS: [(&str, u32); 5] = [("web", 8), ("batch", 5), ("guarded", 4), ("urgent", 2), (PINNED, 1)];

const LATE_LABEL: &str = "example.com/inspected";
const LATE_DEVICE: &str = "example.com/device";

pub fn generate(seed: u64) -> World {
    let mut world = World::new(seed, START);
    let mut random = world.random.fork();
    world.config = config(&mut random);
    world.settings.drain.delay_after_taint = seconds(2);
    world.settings.drain.max_eviction_time = seconds(20);
    world.settings.drain.batch_interval = seconds(pick(&mut random, &[0, 0, 0, 3]));
    world.control_plane = ControlPlane {
        picking: pick(&mut random, &[Picking::ByScore, Picking::AtRandom]),
        notices_silence: Delay::seconds(0, 10),
        tolerates_silence: Delay::seconds(5, 20),
        ..ControlPlane::default()
    };
    world.request_lag = seconds(pick(&mut random, &[0, 0, 0, 0, 20]));
    world.leaves_nodes_behind = random.u8(..4) == 0;
    // The promise holds for a deletion that lands within the provisioning time.
    let latest = world.config.nodes.provision_time - seconds(2);
    world.faults.late_landing = Some(Delay::between(seconds(10), latest));

    for index in 0..random.usize(1..=3) {
        let pool = pool(index, &mut random);
        let id = pool.described.id.clone();
        let size = pool.described.min + random.u32(..3);
        world.add_pool(pool);
        for _ in 0..size {
            world.add_node(&id);
        }
    }
    if random.bool() {
        world.deploy(daemon_set("agent", 100));
    }
    world.config.scale_up.steer_pods = random.u8(..4) == 0;
    for (name, _) in APPS {
        world.deploy(app(name));
        rescale(&mut world, name);
    }
    world
}

/// Short times, in the same order as the defaults.
fn config(random: &mut Rng) -> Config {
    let mut config = Config { scan_interval: seconds(5), ..Config::default() };
    config.nodes.provision_time = seconds(pick(random, &[60, 60, 60, 180]));
    config.nodes.startup_time = seconds(60);
    config.health.initial_backoff = seconds(20);
    config.health.max_backoff = seconds(60);
    config.health.backoff_reset = seconds(300);
    config.health.ok_unready_count = pick(random, &[1, 3]);
    let down = &mut config.scale_down;
    down.unneeded_time = seconds(15);
    down.unready_time = seconds(30);
    down.recheck_timeout = seconds(10);
    down.delay_after_add = seconds(random.u64(..20));
    down.delay_after_failure = seconds(10);
    down.max_drain_parallelism = random.u32(1..=3);
    down.delays_are_local = random.bool();
    if random.u8(..3) == 0 {
        config.consolidation = Some(ConsolidationConfig::default());
    }
    config.retirement.max_node_age = MAX_NODE_AGE;
    config.retirement.replace_outdated = random.bool();
    config.retirement.max_parallelism = pick(random, &[1, 1, 3]);
    config
}

fn pool(index: usize, random: &mut Rng) -> Pool {
    let cores = pick(random, &[3, 4, 8]);
    // The odd fifth of a core is for the DaemonSet.
    let allocatable = [(CPU, cores * 1000 + 200), (MEMORY, 1 << 34), (PODS, 110), (LATE_DEVICE, 1)];
    let labels = [(LATE_LABEL, "true")].into_iter().collect();
    let mut described = Group {
        id: format!("pool{index}").into(),
        min: u32::from(random.u8(..3) == 0),
        // The first pool alone can hold every pod.
        max: if index == 0 { 30 } else { random.u32(3..8) },
        price: Some(cores as f64 * (0.6 + random.f64())),
        template: Some(Template { labels, allocatable: allocatable.into_iter().collect(), ..Template::default() }),
        ..Group::default()
    };
    if random.u8(..6) == 0 {
        described.node_labels.insert("node-role.kubernetes.io/worker", "");
    }
    let mut pool = Pool::new(described);
    pool.real.boot = boot(random);
    pool.habits = habits(random);
    pool
}

fn boot(random: &mut Rng) -> Boot {
    let parts = [
        LatePart::Label(LATE_LABEL.into()),
        LatePart::Resource(LATE_DEVICE.into()),
        LatePart::Untainting("example.com/network-not-ready".into()),
    ];
    let mut late = Vec::new();
    for part in parts {
        if random.u8(..3) == 0 {
            late.push(Late { part, after: Delay::seconds(0, 12) });
        }
    }
    Boot { registers: Delay::seconds(9, 25), ready: Delay::seconds(0, 6), daemons: Delay::seconds(0, 5), late }
}

fn habits(random: &mut Rng) -> Habits {
    let identities = [Identity::SameId, Identity::UpperCaseId, Identity::SameTail, Identity::Named, Identity::Claimed];
    let identity = if random.bool() { Identity::SameId } else { pick(random, &identities) };
    let departures = [Departure::Announced, Departure::Silent, Departure::Silent, Departure::TargetDropsLast];
    // Where Nodes are only claimed, a deleted machine that looks as before cannot be told from a working one. That can
    // cost an extra machine, so those groups announce their deletions.
    let departure = if identity == Identity::Claimed { Departure::Announced } else { pick(random, &departures) };
    let lingering = if departure == Departure::TargetDropsLast { &[0, 8][..] } else { &[0, 8, 100] };
    Habits {
        listing: Delay::seconds(0, pick(random, &[0, 0, 8])),
        lingering: Delay::seconds(0, pick(random, lingering)),
        departure,
        identity,
        stock_out: pick(random, &[StockOut::Refusal, StockOut::FailedInstances, StockOut::LaunchFailure]),
        shows_progress: random.u8(..4) == 0,
        cancel_can_race: random.bool(),
    }
}

fn app(name: &str) -> App {
    let mut app = app_of_kind(Kind::ReplicaSet, name, 0, 1000);
    app.policy.grace = Duration::from_secs(10);
    app.startup = Delay::seconds(0, 8);
    app.shutdown = Delay::seconds(0, 12);
    match name {
        "guarded" => app.with_budget(1),
        "urgent" => app.with_priority(100),
        PINNED => {
            app.policy.safe_to_evict = Some(SafeToEvict::No);
            app
        }
        _ => app,
    }
}

fn rescale(world: &mut World, name: &str) {
    let (_, most) = APPS.into_iter().find(|(app, _)| *app == name).unwrap();
    let replicas = if world.one_in(4) { 0 } else { world.random.u32(..=most) };
    world.scale(name, replicas);
}

pub fn rescale_any(world: &mut World) {
    let (name, _) = pick(&mut world.random, &APPS);
    rescale(world, name);
}
