//! Generated workloads grow, shrink and grow again.

use std::ops::Range;

use checker::{edit, reference};
use fastrand::Rng;
use model::{
    Group,
    well_known::{HOSTNAME, ZONE},
};
use planner::{Balancing, Config, ConsolidationConfig, Expander};

use crate::{
    app::{App, POOL, ZONES, app, group},
    executor::{self, Autoscaler},
    world::World,
};

const EXPANDERS: [Expander; 7] = {
    use Expander::*;
    [LeastCost, LeastWaste, LeastNodes, MostPods, Price, Priority, Random]
};

#[test]
fn workloads_settle() {
    run_all(0..42, false);
}

#[test]
fn workloads_settle_with_consolidation() {
    run_all(42..70, true);
}

#[test]
#[ignore = "takes minutes"]
fn many_workloads_settle() {
    run_all(100..600, false);
    run_all(600..1100, true);
}

fn run_all(seeds: Range<u64>, consolidates: bool) {
    let removed: u32 = seeds.clone().map(|seed| run(seed, consolidates).removed).sum();
    assert!(removed as usize > seeds.count(), "only {removed} nodes were removed");
}

fn run(seed: u64, consolidates: bool) -> Autoscaler {
    let rng = &mut Rng::with_seed(seed);
    let mut world = World::new(seed, groups(rng));
    let config = config(seed, rng, consolidates);
    let (up, limits) = (&config.scale_up, &config.limits);
    let mut log =
        format!("seed {seed}: {:?}, {:?} nodes, {} cores\n", up.expanders, limits.max_nodes, limits.cores.max);
    world.attach_limit = pick(rng, &[None, Some(2), Some(4)]);
    world.add_daemon_set(&app("logs", 0, 100));
    world.add_daemon_set(&app("agent", 0, 100).only_on(ZONE, "a"));
    for number in 0..rng.usize(1..=4) {
        let (app, account) = workload(rng, &format!("app{number}"), &world);
        log += &format!("{account}\n");
        world.apps.push(app);
    }
    for group in &world.snapshot.cloud.groups {
        log += &format!("{}: at most {} at {:.1}\n", group.id, group.max, group.price.unwrap());
    }
    let mut autoscaler = Autoscaler::new(world, config);
    autoscaler.log = log;
    let full: Vec<u32> = autoscaler.world.apps.iter().map(|app| app.replicas).collect();
    for shrinks in [false, true, false] {
        for (app, &full) in autoscaler.world.apps.iter_mut().zip(&full) {
            app.replicas = if shrinks { rng.u32(0..=full / 2) } else { full };
            autoscaler.log += &format!("{} has {} replicas\n", app.name, app.replicas);
        }
        autoscaler.settle();
        assert_no_machine_would_help(&autoscaler);
    }
    autoscaler
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn groups(rng: &mut Rng) -> Vec<Group> {
    let sizes = pick(rng, &[&[4][..], &[2, 8], &[2, 4, 16]]);
    let mut groups = Vec::new();
    for (zone, cores) in ZONES[..pick(rng, &[1, 2, 3, 3])].iter().flat_map(|zone| sizes.iter().map(move |n| (zone, n)))
    {
        let (max, price) = (pick(rng, &[1, 3, 100, 100, 100, 100]), *cores as f64 * pick(rng, &[0.7, 1.0, 1.0, 1.2]));
        groups.push(Group { max, price: Some(price), ..group(&format!("{zone}{cores}"), zone, *cores) });
    }
    groups
}

fn config(seed: u64, rng: &mut Rng, consolidates: bool) -> Config {
    let mut config = executor::config();
    config.scale_up.expanders = vec![EXPANDERS[seed as usize % EXPANDERS.len()]];
    config.scale_up.balancing = (rng.u8(..3) == 0).then(Balancing::default);
    config.scale_up.max_nodes_per_request = pick(rng, &[Some(2), None, None, None]);
    config.scale_down.max_drain_parallelism = pick(rng, &[1, 10]);
    config.limits.max_nodes = pick(rng, &[Some(5), None, None, None, None, None]);
    config.limits.cores.max = pick(rng, &[24, 1000, 1000, 1000, 1000, 1000]);
    config.consolidation = consolidates.then(ConsolidationConfig::default);
    config
}

/// How often in a hundred it is picked, its account, and what it does.
type Rule<'r> = (u8, String, &'r dyn Fn(App) -> App);

/// With an account of it, for the message of a failure.
fn workload(rng: &mut Rng, name: &str, world: &World) -> (App, String) {
    let millicores = pick(rng, &[100, 300, 600, 900, 1500, 3000]);
    let (mut app, mut account) = (app(name, rng.u32(1..=12), millicores), format!("{name}: {millicores}m"));
    app.class.priority = pick(rng, &[0, 0, 0, 10]);
    let other = rng.choice(&world.apps).map_or("agent", |other| &other.name);
    let pool = &rng.choice(&world.snapshot.cloud.groups).unwrap().id;
    let (key, skew, domains, honors) = (pick(rng, &[ZONE, HOSTNAME]), rng.u32(1..=2), rng.u32(1..=3), rng.bool());
    let rules: [Rule; 9] = [
        (35, format!("spread over {domains} or more zones"), &|app| {
            app.spread_with(ZONE, |rule| (rule.min_domains, rule.honors_taints) = (domains, honors))
        }),
        (30, format!("spread over hosts by {skew}"), &|app| {
            app.spread_with(HOSTNAME, |rule| (rule.max_skew, rule.honors_taints) = (skew, honors))
        }),
        (20, format!("one per {key}"), &|app| app.one_per(key)),
        (18, format!("near {other} by {key}"), &|app| app.near(other, key)),
        (5, format!("near itself by {key}"), &|app| app.near(name, key)),
        (12, format!("away from {other}"), &|app| app.away_from(other, HOSTNAME)),
        (8, format!("only in {pool}"), &|app| app.only_on(POOL, pool)),
        (20, "with volumes".to_owned(), &App::with_volume),
        (20, "with a budget".to_owned(), &|app| app.with_budget(1)),
    ];
    for (_, words, add) in rules.into_iter().filter(|(percent, ..)| rng.u8(..100) < *percent) {
        (app, account) = (add(app), format!("{account}, {words}"));
    }
    (app, format!("{account}; honours taints: {honors}"))
}

/// Every pod that can run does: none that is left would fit a machine that may still be bought.
fn assert_no_machine_would_help(autoscaler: &Autoscaler) {
    let (snapshot, limits) = (&autoscaler.world.snapshot, &autoscaler.config.limits);
    for group in snapshot.cloud.groups.iter().filter(|group| group.target < group.max) {
        let (mut cluster, node) = (snapshot.cluster.clone(), edit::node_like(group.template.as_ref().unwrap(), "next"));
        edit::add_node(&mut cluster, node.clone());
        let millicores: i64 = cluster.nodes.values().map(|node| node.capacity.cpu()).sum();
        if millicores > limits.cores.max * 1000
            || limits.max_nodes.is_some_and(|max| cluster.nodes.len() > max as usize)
        {
            continue;
        }
        if let Some(pod) = cluster.unbound_pods.values().find(|pod| reference::fits(&cluster, pod, &node)) {
            autoscaler.fail(&format!("{} is pending, but would fit a new node of {}", pod.name, group.id));
        }
    }
}
