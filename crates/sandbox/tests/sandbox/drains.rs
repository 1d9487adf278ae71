//! What the options of a drain do to pods and machines.

use model::{Kind, Name, well_known::DELAY_DELETION_PREFIX};
use sandbox::{App, Delay, Pool, WatchFault, World};

use crate::{
    apps::{Rules, app, daemon_set, group},
    run::{Run, START, add_node, seconds, world},
    timeline::Timeline,
};

/// A node that stays, and a node that is not needed and runs every pod of the apps. Returns the latter's name too.
pub fn two_nodes(apps: &[App]) -> (World, Name) {
    let mut world = world(0, [Pool::new(group("a", "a", 8))], apps.to_vec());
    let pods: Vec<String> = world.cluster().unbound_pods.values().map(|pod| pod.name.to_string()).collect();
    world.deploy(app("anchor", 1, 4500));
    add_node(&mut world, "a", &["anchor-0"]);
    let node = add_node(&mut world, "a", &pods.iter().map(String::as_str).collect::<Vec<_>>());
    (world, node)
}

/// One pod with a grace period of 30 s, which takes this long to end if it may.
fn ending_in(name: &str, shutdown: u64) -> App {
    App { shutdown: Delay::exactly(shutdown), ..app(name, 1, 100) }
}

/// Runs until only the node that stays is left.
pub fn drain(mut world: World) -> Timeline {
    let timeline = Timeline::of(&mut world);
    Run::new(world).until("one machine is left", |run| run.world().machines().len() == 1);
    timeline
}

#[test]
fn the_machine_stays_until_its_pods_have_ended() {
    let (world, _) = two_nodes(&[ending_in("quick", 1), ending_in("slow", 25)]);
    let timeline = drain(world);
    timeline.assert_gap("taint", "evict", 5..6);
    assert_eq!(timeline.all("evict"), ["evict quick-0 in 30s", "evict slow-0 in 30s"]);
    timeline.assert_gap("evict slow-0", "end slow-0", 25..27);
    timeline.assert_gap("end slow-0", "delete", 0..2);
}

#[test]
fn the_grace_period_is_capped() {
    let (mut world, _) = two_nodes(&[ending_in("slow", 25)]);
    world.settings.drain.max_grace = Some(seconds(10));
    drain(world).assert_gap("evict slow-0 in 10s", "delete", 10..13);
}

#[test]
fn priority_bands_leave_in_turn_each_with_its_own_grace() {
    let low = ending_in("low", 12).with_priority(5);
    let high = ending_in("high", 100).with_priority(1000);
    let (mut world, _) = two_nodes(&[high, low, ending_in("lowest", 1).with_priority(-5)]);
    world.settings.drain.priority_bands = vec![(0, seconds(20)), (1000, seconds(5))];
    let timeline = drain(world);
    assert_eq!(timeline.all("evict"), ["evict low-0 in 20s", "evict lowest-0 in 20s", "evict high-0 in 5s"]);
    timeline.assert_gap("end low-0", "evict high-0", 0..2);
    timeline.assert_gap("evict high-0", "end high-0", 5..7);
    timeline.assert_gap("end high-0", "delete", 0..2);
}

#[test]
fn a_budget_lets_the_next_pod_go_once_the_last_is_ready_again() {
    let web = App { startup: Delay::exactly(20), shutdown: Delay::exactly(1), ..app("web", 3, 100).with_budget(1) };
    let (world, _) = two_nodes(&[web]);
    let timeline = drain(world);
    assert!(timeline.has("refuse web-1"));
    timeline.assert_gap("end web-0", "evict web-1", 21..33);
}

/// The DaemonSets whose pods a drain evicts, of one that says nothing, one that asks for it and one that declines.
fn evicted_daemons(apps: &[App], change: impl FnOnce(&mut World)) -> Vec<&'static str> {
    let (mut world, _) = two_nodes(apps);
    let choices = [("silent", None), ("willing", Some(true)), ("unwilling", Some(false))];
    for (name, choice) in choices {
        let mut set = daemon_set(name, 10);
        set.policy.evict_daemon = choice;
        world.deploy(set);
    }
    change(&mut world);
    let timeline = drain(world);
    choices.into_iter().map(|(name, _)| name).filter(|name| timeline.has(&format!("evict {name}"))).collect()
}

#[test]
fn daemon_set_pods_are_evicted_from_occupied_nodes_unless_told_otherwise() {
    let web = [ending_in("web", 1)];
    assert_eq!(evicted_daemons(&web, |_| {}), ["silent", "willing"]);
    assert_eq!(evicted_daemons(&web, |world| world.settings.drain.evict_daemons_from_occupied = false), ["willing"]);
    assert_eq!(evicted_daemons(&[], |_| {}), ["willing"]);
    assert_eq!(
        evicted_daemons(&[], |world| world.settings.drain.evict_daemons_from_empty = true),
        ["silent", "willing"]
    );
}

#[test]
fn daemon_set_pods_outlast_the_pods_that_may_need_them() {
    let (mut world, _) = two_nodes(&[ending_in("web", 20)]);
    world.deploy(daemon_set("network", 10));
    let timeline = drain(world);
    timeline.assert_gap("end web-0", "evict network", 0..2);
    timeline.between("evict network", "delete");
}

#[test]
fn the_machine_waits_for_its_volumes_to_detach_but_not_for_ever() {
    for (detaches, waits) in [(30, 30..33), (1000, 120..123)] {
        let (mut world, _) = two_nodes(&[ending_in("db", 1).with_volume()]);
        world.control_plane.detaches = Delay::exactly(detaches);
        drain(world).assert_gap("end db-0", "delete", waits);
    }
}

fn delay_deletion(world: &mut World, node: &str) {
    world.change_node(node, |node| node.annotations.insert(format!("{DELAY_DELETION_PREFIX}balancer"), "true"));
}

#[test]
fn the_machine_waits_until_a_delay_deletion_annotation_is_taken_off() {
    let (mut world, node) = two_nodes(&[]);
    delay_deletion(&mut world, &node);
    let timeline = Timeline::of(&mut world);
    let mut run = Run::new(world);
    run.until("the node is tainted", |_| timeline.has("taint"));
    run.pass(seconds(60));
    assert!(!timeline.has("delete"));
    run.world().change_node(&node, |node| node.annotations.retain(|key, _| !key.starts_with(DELAY_DELETION_PREFIX)));
    run.pass(seconds(2));
    assert!(timeline.has("delete"));
}

#[test]
fn a_delay_deletion_annotation_holds_the_machine_only_until_the_timeout() {
    let (mut world, node) = two_nodes(&[ending_in("web", 1)]);
    delay_deletion(&mut world, &node);
    world.settings.drain.deletion_delay_timeout = seconds(45);
    drain(world).assert_gap("end web-0", "delete", 45..48);
}

#[test]
fn the_dynamic_delay_after_a_taint_follows_the_lag_of_the_watch() {
    let prepare = || {
        let (mut world, _) = two_nodes(&[ending_in("web", 1)]);
        world.settings.drain.dynamic_delay_after_taint = true;
        world
    };
    drain(prepare()).assert_gap("taint", "evict", 0..3);

    // The node is tainted after 40 to 41 s, so the taint takes about 20 s to come back.
    let mut world = prepare();
    let timeline = Timeline::of(&mut world);
    let mut run = Run::new(world);
    run.pass(seconds(30));
    run.world().faults.watches.insert(Kind::Node, WatchFault { until: START + seconds(61), is_noticed: false });
    run.until("the pod is evicted", |_| timeline.has("evict"));
    timeline.assert_gap("taint", "evict", 40..43);
}

#[test]
fn nodes_that_are_drained_within_the_batch_interval_go_in_one_call() {
    for (interval, calls) in [(0, 2), (30, 1)] {
        let (mut world, _) = two_nodes(&[ending_in("web", 10)]);
        add_node(&mut world, "a", &[]);
        world.settings.drain.batch_interval = seconds(interval);
        let timeline = drain(world);
        assert_eq!(timeline.all("delete").len(), calls);
        timeline.assert_gap("taint", "delete", 5 + interval..7 + interval);
    }
}
