//! A drain waits for the successors of the pods that it moves, but not for ever.

use model::{Kind, well_known::RESTARTS};
use sandbox::{App, Delay};

use crate::{
    apps::{Rules, app, app_of_kind},
    drains::{drain, two_nodes},
    run::{Run, seconds},
    timeline::Timeline,
};

/// A Deployment of one replica, whose budget allows no disruption.
fn single() -> App {
    let app = app_of_kind(Kind::ReplicaSet, "api", 1, 100).with_budget(0);
    App { is_deployment: true, startup: Delay::exactly(20), ..app }
}

fn ready_count(run: &Run, app: &str) -> usize {
    let world = run.world();
    world.pods_of(app).filter(|pod| world.is_ready(pod) && !pod.is_terminating()).count()
}

#[test]
fn without_a_budget_the_last_replica_waits_until_another_is_ready_again() {
    let web = App { startup: Delay::exactly(20), shutdown: Delay::exactly(1), ..app("web", 2, 100) };
    let (world, _) = two_nodes(&[web]);
    drain(world).assert_gap("end web-0", "evict web-1", 20..24);
}

#[test]
fn a_successor_that_is_late_ends_the_drain_and_spares_its_workload_another() {
    let (mut world, node) = two_nodes(&[app("web", 2, 100)]);
    let timeline = Timeline::of(&mut world);
    let mut run = Run::new(world);
    run.until("both replicas are ready", |run| ready_count(run, "web") == 2);
    run.world().set_startup("web", Delay::exactly(200));
    run.until("the drain is given up", |_| timeline.has("untaint"));
    timeline.assert_gap("evict web-0", "untaint", 120..135);

    run.pass(seconds(9 * 60));
    assert_eq!(timeline.all("taint"), [format!("taint {node}")]);
    assert_eq!(timeline.all("evict"), ["evict web-0 in 30s"]);
    run.until("the node goes after the pause", |_| timeline.has("delete"));
}

#[test]
fn a_single_replica_keeps_its_node_unless_it_may_surge() {
    let (world, _) = two_nodes(&[single()]);
    let mut run = Run::new(world);
    run.settle();
    assert_eq!(run.world().machines().len(), 2);

    let (mut world, _) = two_nodes(&[single()]);
    world.config.surge_before_evict = true;
    let timeline = Timeline::of(&mut world);
    let mut run = Run::new(world);
    run.until("the replica is ready", |run| ready_count(run, "api") == 1);
    run.until("one machine is left", |run| {
        assert!(ready_count(run, "api") > 0);
        run.world().machines().len() == 1
    });
    assert!(!timeline.has("evict"));
    assert_eq!(run.world().pods_of("api").count(), 1);
}

#[test]
fn a_surge_whose_successor_is_late_is_called_off() {
    let (mut world, node) = two_nodes(&[single()]);
    world.config.surge_before_evict = true;
    let timeline = Timeline::of(&mut world);
    let mut run = Run::new(world);
    run.until("the replica is ready", |run| ready_count(run, "api") == 1);
    run.world().set_startup("api", Delay::exactly(10_000));
    run.until("the successor is there", |run| run.world().pods_of("api").count() == 2);
    run.until("the drain is given up", |_| timeline.has("untaint"));
    run.pass(seconds(60));

    assert_eq!(run.world().pods_of("api").count(), 1);
    assert_eq!(run.world().cluster().pods_on(&node).len(), 1);
    assert_eq!(ready_count(&run, "api"), 1);
}

#[test]
fn a_late_successor_costs_no_other_pod_its_place_and_the_next_process_calls_it_off() {
    let (mut world, node) = two_nodes(&[single(), app("bystander", 1, 100)]);
    world.config.surge_before_evict = true;
    let timeline = Timeline::of(&mut world);
    let mut run = Run::new(world);
    run.until("the replica is ready", |run| ready_count(run, "api") == 1);
    run.world().set_startup("api", Delay::exactly(10_000));
    run.until("the successor is there", |run| run.world().pods_of("api").count() == 2);
    run.pass(seconds(10));
    run.world().kill_controller();
    run.until("the node is restored", |_| timeline.has("untaint"));
    run.pass(seconds(10));

    assert!(!timeline.has("evict"));
    assert_eq!(run.world().pods_of("api").count(), 1);
    assert_eq!(run.world().cluster().nodes[&node].annotations.get(RESTARTS), None);
}

#[test]
fn a_surge_leaves_nothing_behind_when_the_controller_is_killed() {
    let (mut world, node) = two_nodes(&[single()]);
    world.config.surge_before_evict = true;
    let mut run = Run::new(world);
    run.until("the successor is there", |run| run.world().pods_of("api").count() == 2);
    run.world().kill_controller();
    run.until("the old pod has ended", |run| run.world().cluster().pods_on(&node).is_empty());
    assert_eq!(run.world().pods_of("api").count(), 1);
    assert_eq!(ready_count(&run, "api"), 1);
}
