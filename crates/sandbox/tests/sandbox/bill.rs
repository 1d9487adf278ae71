//! The bill and the evictions of 24 generated workloads on nine machine shapes, once they have grown and once they have
//! shrunk. `docs/cost.md` has the method and the figures.

use std::time::Duration;

use fastrand::Rng;
use model::{
    Group, Kind, Template,
    well_known::{CPU, HOSTNAME, MEMORY, PODS},
};
use planner::ConsolidationConfig;
use sandbox::{App, Delay, Pool, World};

use crate::{
    apps::{Rules, daemon_set},
    judge::Judge,
    run::{Run, START, seconds},
    seeds::{pick, setting},
};

const GIB: i64 = 1 << 30;
/// What a node keeps for itself, and what its DaemonSet pod takes.
const RESERVED: [i64; 2] = [100, GIB / 2];
const DAEMON: [i64; 2] = [200, GIB / 4];
const QUIET: Duration = seconds(30);

#[derive(Clone, Copy, Debug)]
struct Flags {
    steer_pods: bool,
    /// With `--consolidation`, its `--consolidation-eviction-cost`.
    eviction_cost: Option<Duration>,
}

#[derive(Clone, Copy, Default)]
struct Figures {
    /// The bill over the floor.
    grown: f64,
    shrunk: f64,
    evictions_when_grown: f64,
    evictions: f64,
    abandoned_drains: f64,
}

fn pools() -> Vec<Pool> {
    let mut pools = Vec::new();
    for (family, gib_per_core) in [("c", 2), ("m", 4), ("r", 8)] {
        for cores in [4, 16, 32] {
            let room =
                [(CPU, cores * 1000 - RESERVED[0]), (MEMORY, cores * gib_per_core * GIB - RESERVED[1]), (PODS, 110)];
            let mut pool = Pool::new(Group {
                id: format!("{family}{cores}").into(),
                max: 200,
                price: Some(cores as f64 * (0.033 + 0.0045 * gib_per_core as f64)),
                template: Some(Template { allocatable: room.into_iter().collect(), ..Template::default() }),
                ..Group::default()
            });
            pool.real.boot.registers = Delay::seconds(4, 14);
            pool.real.boot.ready = Delay::exactly(6);
            pool.habits.listing = Delay::NONE;
            pool.habits.lingering = Delay::NONE;
            pools.push(pool);
        }
    }
    pools
}

/// Every sixth must spread over hosts.
fn apps(random: &mut Rng) -> Vec<App> {
    let mut apps = Vec::new();
    for index in 0..24 {
        let millicores = pick(random, &[250, 500, 1000, 1000, 2000, 3000]);
        let memory = millicores * pick(random, &[1, 2, 4, 8]) * GIB / 1000;
        let requests = [(CPU, millicores), (MEMORY, memory)].into_iter().collect();
        let mut app = App::new(Kind::ReplicaSet, &format!("app{index}"), random.u32(4..=24), requests);
        app.startup = Delay::exactly(1);
        app.shutdown = Delay::NONE;
        apps.push(if index % 6 == 0 { app.spread_with(HOSTNAME, |rule| rule.max_skew = 3) } else { app });
    }
    apps
}

/// The price of covering the pods' CPU and memory with fractions of machines, which no packing can beat. Two shapes
/// always suffice for that.
fn floor(world: &World) -> f64 {
    let mut wanted = [0.0; 2];
    for app in world.apps() {
        wanted[0] += f64::from(app.replicas) * app.class.requests.cpu() as f64;
        wanted[1] += f64::from(app.replicas) * app.class.requests.memory() as f64;
    }
    let room = |pool: &Pool| {
        let allocatable = &pool.real.template.allocatable;
        [(allocatable.cpu() - DAEMON[0]) as f64, (allocatable.memory() - DAEMON[1]) as f64]
    };
    let mut least = f64::INFINITY;
    for one in world.pools().values() {
        let a = room(one);
        least = least.min((wanted[0] / a[0]).max(wanted[1] / a[1]) * price(one));
        for other in world.pools().values() {
            let b = room(other);
            let determinant = a[0] * b[1] - b[0] * a[1];
            let of_one = (wanted[0] * b[1] - wanted[1] * b[0]) / determinant;
            let of_other = (wanted[1] * a[0] - wanted[0] * a[1]) / determinant;
            if determinant != 0.0 && of_one >= 0.0 && of_other >= 0.0 {
                least = least.min(of_one * price(one) + of_other * price(other));
            }
        }
    }
    least
}

fn price(pool: &Pool) -> f64 {
    pool.described.price.unwrap()
}

fn bill(world: &World) -> f64 {
    world.pools().iter().map(|(id, pool)| price(pool) * world.live_machines(id).count() as f64).sum()
}

/// The bill over the floor, once every pod runs and nothing has been written for a while.
fn settle(run: &mut Run) -> f64 {
    let began = run.world().now();
    run.until("the bill settles", |run| {
        let last_write = run.judge().last_write.max(began);
        run.pending_pods() == 0 && run.world().now().since(last_write) > QUIET
    });
    let world = run.world();
    bill(&world) / floor(&world)
}

fn world(seed: u64, flags: Flags) -> World {
    let mut world = World::new(seed, START);
    let config = &mut world.config;
    config.scan_interval = seconds(2);
    config.scale_down.unneeded_time = seconds(3);
    config.scale_down.delay_after_add = seconds(3);
    config.scale_down.delay_after_failure = seconds(3);
    config.scale_down.recheck_timeout = seconds(1);
    config.scale_up.steer_pods = flags.steer_pods;
    config.consolidation =
        flags.eviction_cost.map(|cost| ConsolidationConfig { eviction_cost: cost, ..Default::default() });
    world.settings.drain.delay_after_taint = seconds(1);
    for pool in pools() {
        world.add_pool(pool);
    }
    world.deploy(daemon_set("agent", DAEMON[0]));
    world
}

fn measure(seed: u64, is_gradual: bool, flags: Flags) -> Figures {
    let mut random = Rng::with_seed(seed);
    let apps = apps(&mut random);
    let mut run = Run::with_judge(world(seed, flags), Judge::default());
    for app in &apps {
        run.world().deploy(app.clone());
        if is_gradual {
            run.pass(seconds(1));
        }
    }
    let count = |run: &Run, what| run.judge().tally.get(what) as f64;
    let grown = settle(&mut run);
    let evictions_when_grown = count(&run, "evictions");
    for app in &apps {
        run.world().scale(&app.name, random.u32(1..=app.replicas));
    }
    let shrunk = settle(&mut run);
    let evictions = count(&run, "evictions");
    Figures { grown, shrunk, evictions_when_grown, evictions, abandoned_drains: count(&run, "removals rolled back") }
}

/// The median, and the range. There is an even number of runs.
fn summary(runs: &[Figures], figure: fn(&Figures) -> f64, decimals: usize) -> String {
    let mut values: Vec<f64> = runs.iter().map(figure).collect();
    values.sort_by(f64::total_cmp);
    let median = values[values.len() / 2 - 1].midpoint(values[values.len() / 2]);
    format!("{median:.decimals$} ({:.decimals$} to {:.decimals$})", values[0], values[values.len() - 1])
}

#[test]
fn steering_makes_the_first_plan_come_true() {
    let steered = measure(0, false, Flags { steer_pods: true, eviction_cost: None });
    assert!(steered.grown < 1.05, "the bill is {} times the floor", steered.grown);
    assert_eq!(steered.evictions_when_grown, 0.0);
}

/// `SEEDS` and `FIRST_SEED` set the seeds, and `HOURS=0,2,8` other costs of an eviction than the default.
#[test]
#[ignore = "it prints a table, and takes minutes"]
fn table_of_bills() {
    let first = setting("FIRST_SEED").unwrap_or(0);
    let seeds = first..first + setting("SEEDS").unwrap_or(10);
    let costs: Vec<Option<Duration>> = match std::env::var("HOURS") {
        Ok(list) => {
            list.split(',').map(|hours| hours.parse().ok().map(|hours: f64| seconds(3600).mul_f64(hours))).collect()
        }
        Err(_) => vec![None, Some(ConsolidationConfig::default().eviction_cost)],
    };
    println!("| Steering | Eviction cost | Grown | Shrunk | Evictions | When grown | Abandoned drains |");
    for steer_pods in [false, true] {
        for &eviction_cost in &costs {
            let flags = Flags { steer_pods, eviction_cost };
            let at_once_and_gradual = |seed| [false, true].map(|is_gradual| measure(seed, is_gradual, flags));
            let runs: Vec<Figures> = seeds.clone().flat_map(at_once_and_gradual).collect();
            let cost = eviction_cost.map_or("-".to_owned(), |cost| format!("{} min", cost.as_secs() / 60));
            println!(
                "| {steer_pods} | {cost} | {} | {} | {} | {} | {} |",
                summary(&runs, |run| run.grown, 2),
                summary(&runs, |run| run.shrunk, 2),
                summary(&runs, |run| run.evictions, 0),
                summary(&runs, |run| run.evictions_when_grown, 0),
                summary(&runs, |run| run.abandoned_drains, 0),
            );
        }
    }
}
