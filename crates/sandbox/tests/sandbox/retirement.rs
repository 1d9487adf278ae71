//! Nodes that are replaced because they are retired, outdated or too old.

use std::sync::Arc;

use model::{Group, GroupSpec, Name, Pause, SafeToEvict, well_known::RETIRE};
use parking_lot::Mutex;
use planner::{Hold, Skip, Stay, Wait};
use sandbox::{App, Event, Pool, World};

use crate::{
    apps::{Rules, app, group},
    run::{Run, add_node, first_plan, seconds, world},
};

/// Three nodes of four cores, each with one pod of the app, in a group with these bounds.
fn three_nodes(min: u32, max: u32, web: App) -> (World, Vec<Name>) {
    let mut world = world(0, [Pool::new(Group { min, max, ..group("a", "a", 4) })], [web]);
    let nodes = ["web-0", "web-1", "web-2"].map(|pod| add_node(&mut world, "a", &[pod])).into();
    (world, nodes)
}

fn large_pods() -> App {
    app("web", 3, 3000)
}

fn retire(world: &mut World, node: &str, is_retired: bool) {
    world.change_node(node, |node| node.annotations.insert(RETIRE, is_retired.to_string()));
}

fn has_node(run: &Run, node: &str) -> bool {
    run.world().cluster().nodes.contains_key(node)
}

fn bought(run: &Run) -> u32 {
    run.judge().purchases.iter().sum()
}

fn hold(world: &World) -> Option<Hold> {
    first_plan(world).retiring[0].hold.clone()
}

/// The most machines that there have been at once, and the most pods that were not ready.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Peaks {
    machines: usize,
    unready: usize,
}

fn watch_peaks(world: &mut World) -> Arc<Mutex<Peaks>> {
    let peaks = Arc::new(Mutex::new(Peaks::default()));
    let seen = peaks.clone();
    let mut has_evicted = false;
    world.add_witness(move |world, event| {
        has_evicted |= matches!(event, Event::Eviction { .. });
        let mut seen = seen.lock();
        seen.machines = seen.machines.max(world.live_machines("a").count());
        if has_evicted {
            let ready = world.pods_of("web").filter(|pod| world.is_ready(pod) && !pod.is_terminating()).count();
            seen.unready = seen.unready.max(3 - ready);
        }
    });
    peaks
}

#[test]
fn at_its_minimum_a_group_grows_before_anything_is_evicted() {
    let (mut world, nodes) = three_nodes(3, 4, large_pods());
    retire(&mut world, &nodes[1], true);
    let mut run = Run::new(world);
    run.until("a pod is evicted", |run| run.judge().tally.get("evictions") == 1);
    assert_eq!(run.world().cluster().nodes.values().filter(|node| node.ready).count(), 4);
    run.settle();
    assert_eq!((has_node(&run, &nodes[1]), bought(&run), run.world().machines().len()), (false, 1, 3));
}

#[test]
fn at_its_maximum_it_waits_unless_the_pods_fit_elsewhere() {
    let (mut full, nodes) = three_nodes(0, 3, large_pods());
    retire(&mut full, &nodes[0], true);
    assert_eq!(hold(&full), Some(Hold::CannotGrow { why: Skip::MaxSize { max: 3 } }));
    full.add_pool(Pool::new(group("b", "a", 4)));
    assert_eq!(first_plan(&full).retirement.unwrap().status.replacement.buy, [("b".into(), 1)]);

    let (mut roomy, nodes) = three_nodes(0, 3, app("web", 3, 1900));
    roomy.config.scale_down.utilization_threshold = 0.1;
    retire(&mut roomy, &nodes[0], true);
    let mut run = Run::new(roomy);
    run.settle();
    assert_eq!((has_node(&run, &nodes[0]), bought(&run), run.pending_pods()), (false, 0, 0));
}

#[test]
fn its_own_group_comes_before_a_cheaper_one() {
    let (mut world, nodes) = three_nodes(0, 9, large_pods());
    world.add_pool(Pool::new(Group { price: Some(0.1), ..group("cheap", "a", 4) }));
    retire(&mut world, &nodes[0], true);
    assert_eq!(first_plan(&world).retirement.unwrap().status.replacement.buy, [("a".into(), 1)]);
}

#[test]
fn a_protected_node_buys_nothing_and_holds_up_no_other() {
    let (mut world, nodes) = three_nodes(0, 9, large_pods());
    let mut pinned = app("pinned", 1, 100);
    pinned.policy.safe_to_evict = Some(SafeToEvict::No);
    world.deploy(pinned);
    let pod = world.pods_of("pinned").next().unwrap().clone();
    world.bind(&pod, &nodes[0]);
    retire(&mut world, &nodes[0], true);
    retire(&mut world, &nodes[1], true);
    assert!(matches!(hold(&world), Some(Hold::Kept { why: Stay::Blocked { .. } })));
    let mut run = Run::new(world);
    run.settle();
    assert_eq!((has_node(&run, &nodes[0]), has_node(&run, &nodes[1]), bought(&run)), (true, false, 1));
}

#[test]
fn it_keeps_the_hours_and_the_hourly_cap() {
    let (mut world, nodes) = three_nodes(3, 9, large_pods());
    for node in &nodes {
        retire(&mut world, node, true);
    }
    // The world begins at 08:00 UTC.
    world.config.retirement.hours = vec!["08:10-12:00".parse().unwrap()];
    world.config.retirement.max_nodes_per_hour = Some(2);
    assert_eq!(hold(&world), Some(Hold::Waits { why: Wait::Hours }));
    let mut run = Run::new(world);
    for (wait, replaced) in [(590, 0), (3000, 2), (1200, 3)] {
        run.pass(seconds(wait));
        assert_eq!(bought(&run), replaced);
    }
}

#[test]
fn undoing_it_or_pausing_saves_the_node_even_during_its_drain() {
    let undo = |run: &Run, node: &Name| retire(&mut run.world(), node, false);
    let pause = |run: &Run, _: &Name| run.judge().set_pause(&mut run.world(), Some(Pause::default()));
    for call_off in [undo, pause] {
        let (mut world, nodes) = three_nodes(3, 4, large_pods());
        retire(&mut world, &nodes[0], true);
        let mut run = Run::new(world);
        run.until("it is tainted", |run| run.world().cluster().nodes[&nodes[0]].has_deletion_taint());
        call_off(&run, &nodes[0]);
        run.settle();
        assert_eq!((has_node(&run, &nodes[0]), run.judge().tally.get("evictions")), (true, 0));

        run.judge().set_pause(&mut run.world(), None);
        run.until("three machines are left", |run| run.world().machines().len() == 3);
    }
}

#[test]
fn old_nodes_go_one_at_a_time_unless_more_may() {
    for (at_once, machines) in [(1, 4), (3, 6)] {
        let (mut world, nodes) = three_nodes(3, 9, large_pods().with_budget(1));
        world.config.retirement.max_parallelism = at_once;
        let max_node_age = Some(seconds(100_000));
        world.config.groups.push(GroupSpec { id: "a".into(), max_node_age, ..GroupSpec::default() });
        for node in &nodes {
            world.change_node(node, |node| node.created = node.created - seconds(100_000));
        }
        let peaks = watch_peaks(&mut world);
        let mut run = Run::new(world);
        run.until("all have gone", |run| nodes.iter().all(|node| !has_node(run, node)));
        run.settle();
        assert_eq!((bought(&run), *peaks.lock()), (3, Peaks { machines, unready: 1 }), "{}", run.account());
    }
}

/// The template gains a label, and new nodes get it if `is_kept`.
fn with_new_image(is_kept: bool) -> (Run, Vec<Name>) {
    let (mut world, nodes) = three_nodes(3, 9, large_pods());
    world.config.retirement.replace_outdated = true;
    let mut run = Run::new(world);
    run.pass(seconds(300));
    assert_eq!(bought(&run), 0);
    let mut world = run.world();
    let pool = world.pool_mut("a").unwrap();
    pool.described.template.as_mut().unwrap().labels.insert("image", "2");
    if is_kept {
        pool.real.template.labels.insert("image", "2");
    }
    drop(world);
    run.pass(seconds(3600));
    (run, nodes)
}

#[test]
fn a_changed_template_is_rolled_out() {
    let (run, _) = with_new_image(true);
    assert!(run.world().cluster().nodes.values().all(|node| node.labels.get("image") == Some("2")));
    assert_eq!((bought(&run), run.pending_pods()), (3, 0));
}

#[test]
fn a_template_that_no_node_will_match_costs_one_machine_and_no_eviction() {
    let (run, nodes) = with_new_image(false);
    assert!(nodes.iter().all(|node| has_node(&run, node)));
    assert_eq!((bought(&run), run.world().machines().len()), (1, 3));
}

#[test]
fn new_nodes_that_cannot_take_the_pods_are_not_bought_without_end() {
    let (mut world, nodes) = three_nodes(0, 50, large_pods());
    world.pool_mut("a").unwrap().real.template.allocatable.set("cpu", 2000);
    retire(&mut world, &nodes[0], true);
    let mut run = Run::new(world);
    run.pass(seconds(3600));
    assert!(has_node(&run, &nodes[0]) && (1..=4).contains(&bought(&run)), "{}", run.account());
    assert_eq!(run.judge().tally.get("evictions"), 0);
}

#[test]
fn undoing_it_while_no_controller_runs_saves_the_node_too() {
    let (mut world, nodes) = three_nodes(0, 4, large_pods());
    retire(&mut world, &nodes[0], true);
    let mut run = Run::new(world);
    run.until("it is tainted", |run| run.world().cluster().nodes[&nodes[0]].has_deletion_taint());
    run.world().kill_controller();
    retire(&mut run.world(), &nodes[0], false);
    run.settle();
    assert_eq!((has_node(&run, &nodes[0]), run.judge().tally.get("evictions")), (true, 0), "{}", run.account());
}

#[test]
fn room_on_nodes_that_are_due_too_counts_only_if_the_group_cannot_grow() {
    for (max, buy) in [(9, vec![("a".into(), 1)]), (3, vec![])] {
        let (mut world, nodes) = three_nodes(0, max, app("web", 3, 1900));
        for node in &nodes {
            retire(&mut world, node, true);
        }
        assert_eq!(first_plan(&world).retirement.unwrap().status.replacement.buy, buy);
    }
}

#[test]
fn a_node_that_was_on_order_when_the_template_changed_does_not_cancel_the_rollout() {
    let (mut world, _) = three_nodes(0, 9, large_pods());
    world.config.retirement.replace_outdated = true;
    world.deploy(app("late", 1, 3000));
    let mut run = Run::new(world);
    run.until("a machine is on order", |run| run.world().machines().len() == 4);
    {
        let mut world = run.world();
        let pool = world.pool_mut("a").unwrap();
        pool.described.template.as_mut().unwrap().labels.insert("image", "2");
    }
    run.until("it has joined with the old image", |run| run.pending_pods() == 0);
    run.world().pool_mut("a").unwrap().real.template.labels.insert("image", "2");
    run.pass(seconds(3600));
    assert!(run.world().cluster().nodes.values().all(|node| node.labels.get("image") == Some("2")));
}

#[test]
fn many_nodes_that_cannot_go_do_not_hide_one_that_can() {
    let mut world = world(0, [Pool::new(Group { max: 21, ..group("a", "a", 4) })], [app("web", 20, 3000)]);
    let mut nodes: Vec<Name> = (0..20).map(|pod| add_node(&mut world, "a", &[&format!("web-{pod}")])).collect();
    // The last is the youngest. It has no room for a pod of `web`, and any other node has room for its own.
    world.deploy(app("small", 3, 900));
    nodes.push(add_node(&mut world, "a", &["small-0", "small-1", "small-2"]));
    world.change_node(&nodes[20], |node| node.created = node.created + seconds(60));
    for node in &nodes {
        retire(&mut world, node, true);
    }
    let mut run = Run::new(world);
    run.until("the last node is drained", |run| run.judge().tally.get("retired nodes removed") == 1);
    assert!(!has_node(&run, &nodes[20]));
}

#[test]
fn a_node_whose_drain_always_fails_buys_ever_more_rarely_and_holds_up_no_other() {
    let (mut world, nodes) = three_nodes(0, 50, large_pods());
    world.faults.refuses_evictions_from = Some(nodes[0].clone());
    retire(&mut world, &nodes[0], true);
    retire(&mut world, &nodes[1], true);
    let mut run = Run::new(world);
    run.pass(seconds(7200));
    assert_eq!((has_node(&run, &nodes[0]), has_node(&run, &nodes[1])), (true, false), "{}", run.account());
    // Rests of 3, 9, 27 and 81 minutes leave room for four tries, beside the other node's one.
    assert!(bought(&run) <= 5, "{}", run.account());
}

#[test]
fn changing_the_template_back_stops_the_rollout_and_lets_the_drain_under_way_end() {
    let (mut world, nodes) = three_nodes(3, 9, large_pods());
    world.config.retirement.replace_outdated = true;
    let mut run = Run::new(world);
    run.pass(seconds(60));
    let before = run.world().pool_mut("a").unwrap().described.template.clone();
    {
        let mut world = run.world();
        let pool = world.pool_mut("a").unwrap();
        pool.described.template.as_mut().unwrap().labels.insert("image", "2");
        pool.real.template.labels.insert("image", "2");
    }
    run.until("one is tainted", |run| run.world().cluster().nodes.values().any(|node| node.has_deletion_taint()));
    run.world().pool_mut("a").unwrap().described.template = before;
    run.pass(seconds(1800));
    let kept = nodes.iter().filter(|node| has_node(&run, node)).count();
    assert_eq!((kept, bought(&run), run.pending_pods()), (2, 1, 0), "{}", run.account());
}
