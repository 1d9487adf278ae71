//! One unkindness at a time, with the default times for provisioning and backoff.

use model::{Group, Name, well_known::NVIDIA_GPU};
use sandbox::{Delay, Departure, Identity, Late, LatePart, Mishap, Pool, StockOut, World};

use crate::{
    apps::{Rules, app, daemon_set, group},
    judge::Excuse,
    run::{Run, START, add_node, seconds, world},
    timeline::Timeline,
};

fn pool() -> Pool {
    Pool::new(group("a", "a", 4))
}

fn start(mut world: World) -> (Run, Timeline) {
    let timeline = Timeline::of(&mut world);
    (Run::new(world), timeline)
}

fn until_all_pods_run(run: &mut Run) {
    run.until("every pod has a node", |run| run.pending_pods() == 0);
}

/// One empty node, whose deletion has just been sent and has met this mishap.
fn deleting_with(mishap: Mishap) -> (Run, Timeline, Name) {
    let mut world = world(0, [pool()], []);
    let node = add_node(&mut world, "a", &[]);
    world.faults.next_mishaps.push_back(mishap);
    let (mut run, timeline) = start(world);
    run.until("the deletion is sent", |_| timeline.has("delete"));
    (run, timeline, node)
}

#[test]
fn a_node_stays_tainted_while_its_deletion_may_still_land() {
    for restarts in [false, true] {
        let (mut run, timeline, node) = deleting_with(Mishap::ReplyLost { lands_after: Delay::exactly(600) });
        if restarts {
            run.world().kill_controller();
        }
        run.pass(seconds(120));
        run.world().deploy(app("web", 1, 3000));
        run.until("the deletion lands", |run| !run.world().machines().contains_key(&node));
        until_all_pods_run(&mut run);
        assert!(!timeline.has("untaint"));
        assert_eq!(timeline.all("delete").len(), 1);
    }
}

#[test]
fn a_node_whose_deletion_never_arrived_is_put_back_and_removed_later() {
    let (mut run, timeline, _) = deleting_with(Mishap::RequestLost);
    run.until("the machine is gone", |run| run.world().machines().is_empty());
    timeline.assert_gap("delete", "untaint", 900..930);
}

#[test]
fn the_judge_sees_a_deletion_land_under_a_pod() {
    let (mut run, _, node) = deleting_with(Mishap::Queued { lands_after: Delay::exactly(20) });
    run.world().deploy(app("web", 1, 3000));
    let pod = run.world().cluster().unbound_pods.values().next().unwrap().clone();
    run.world().bind(&pod, &node);
    run.sandbox.run_for(seconds(25));
    let violation = run.judge().violation.clone().unwrap();
    assert!(violation.contains("deleted under the pod web-0"), "{violation}");
}

#[test]
fn every_way_to_find_a_node_and_to_show_a_deletion_grows_and_shrinks_a_group() {
    use Identity::{Claimed, Named, SameId, SameTail, UpperCaseId};
    for identity in [SameId, UpperCaseId, SameTail, Named, Claimed] {
        for departure in [Departure::Announced, Departure::Silent, Departure::TargetDropsLast] {
            let mut pool = pool();
            pool.habits.identity = identity;
            pool.habits.departure = departure;
            pool.habits.lingering = Delay::exactly(20);
            let (mut run, timeline) = start(world(0, [pool], [app("web", 3, 3000)]));
            until_all_pods_run(&mut run);
            run.world().scale("web", 1);
            run.settle();
            assert_eq!(timeline.all("buy"), ["buy 3 of a"], "{identity:?}, {departure:?}");
            assert_eq!(run.world().machines().len(), 1, "{identity:?}, {departure:?}");
        }
    }
}

#[test]
fn a_node_that_boots_in_stages_is_bought_once() {
    let mut described = group("a", "a", 4);
    described.template.as_mut().unwrap().allocatable.set(NVIDIA_GPU, 1);
    let mut pool = Pool::new(described);
    pool.real.boot.ready = Delay::exactly(60);
    pool.real.boot.daemons = Delay::exactly(30);
    pool.real.boot.late = vec![
        Late { part: LatePart::Untainting("example.com/no-network".into()), after: Delay::exactly(60) },
        Late { part: LatePart::Resource(NVIDIA_GPU.into()), after: Delay::exactly(240) },
    ];
    let mut model = app("model", 1, 1000);
    std::sync::Arc::make_mut(&mut model.class.requests).set(NVIDIA_GPU, 1);
    let (mut run, timeline) = start(world(0, [pool], [model, daemon_set("agent", 100)]));
    run.until("the pod has a node", |_| timeline.has("bind model-0"));
    timeline.assert_gap("register", "bind agent", 120..123);
    timeline.assert_gap("register", "bind model-0", 300..303);
    assert_eq!(timeline.all("buy"), ["buy 1 of a"]);
}

#[test]
fn a_label_that_comes_late_is_waited_for() {
    let mut described = group("a", "a", 4);
    described.template.as_mut().unwrap().labels.insert("feature", "avx");
    let mut pool = Pool::new(described);
    pool.real.boot.late = vec![Late { part: LatePart::Label("feature".into()), after: Delay::exactly(240) }];
    let mut model = app("model", 1, 1000);
    let wanted = model::Requirement::equals("feature".into(), "avx".into());
    std::sync::Arc::make_mut(&mut model.class.node_rules).selector.0.push(wanted);
    let (mut run, timeline) = start(world(0, [pool], [model]));
    run.until("the pod has a node", |_| timeline.has("bind model-0"));
    timeline.assert_gap("register", "bind model-0", 240..300);
    assert_eq!(timeline.all("buy"), ["buy 1 of a"]);
}

#[test]
fn a_preempting_pod_buys_nothing_and_its_victim_gets_a_node() {
    let batch = sandbox::App { shutdown: Delay::exactly(25), ..app("batch", 1, 3000) };
    let mut world = world(0, [pool()], [batch]);
    let node = add_node(&mut world, "a", &["batch-0"]);
    world.deploy(app("urgent", 1, 3000).with_priority(100));
    let (mut run, timeline) = start(world);
    run.settle();
    timeline.assert_gap("preempt batch-0", &format!("bind urgent-0 to {node}"), 25..27);
    timeline.between("end batch-0", "buy");
    assert_eq!((timeline.all("buy").len(), run.pending_pods()), (1, 0));
}

#[test]
fn however_a_stock_out_shows_the_next_group_serves_and_the_order_is_taken_back() {
    for stock_out in [StockOut::Refusal, StockOut::FailedInstances, StockOut::LaunchFailure] {
        let mut cheap = Pool::new(Group { price: Some(1.0), ..group("cheap", "a", 4) });
        cheap.habits.stock_out = stock_out;
        cheap.sold_out_until = START + seconds(100_000);
        let (mut run, timeline) = start(world(0, [cheap, pool()], [app("web", 1, 3000)]));
        run.settle();
        timeline.assert_gap("buy 1 of cheap", "buy 1 of a", 0..11);
        assert_eq!(run.world().live_machines("cheap").count(), 0, "{stock_out:?}");
        assert_eq!(run.pending_pods(), 0);
    }
}

#[test]
fn pods_return_to_the_cheap_group_once_it_has_stock_and_are_not_evicted_before() {
    let mut spot = Pool::new(Group { price: Some(1.0), ..group("spot", "a", 4) });
    spot.sold_out_until = START + seconds(3600);
    let mut world = world(0, [spot, pool()], [app("web", 2, 3000)]);
    world.config.consolidation = Some(planner::ConsolidationConfig::default());
    let mut run = Run::new(world);
    run.pass(seconds(3600));
    let sizes = |run: &Run| ["spot", "a"].map(|group| run.world().live_machines(group).count());
    assert_eq!((sizes(&run)[1], run.pending_pods(), run.judge().tally.get("evictions")), (2, 0, 0));
    run.pass(seconds(3600));
    assert_eq!((sizes(&run), run.pending_pods()), ([2, 0], 0), "{}", run.account());
}

#[test]
fn a_cluster_recovers_when_a_cancellation_races_a_launch() {
    for (can_race, losses) in [(true, 1), (false, 0)] {
        let mut pool = pool();
        pool.habits.stock_out = StockOut::LaunchFailure;
        pool.habits.cancel_can_race = can_race;
        pool.sold_out_until = START + seconds(100_000);
        let mut world = world(0, [pool], [app("web", 2, 3000)]);
        add_node(&mut world, "a", &["web-0"]);
        let (mut run, timeline) = start(world);
        run.until("a machine is ordered", |_| timeline.has("buy"));
        run.world().faults.next_mishaps.push_back(Mishap::Queued { lands_after: Delay::exactly(35) });
        run.until("the order is cancelled", |_| timeline.has("cancel"));
        run.world().pool_mut("a").unwrap().sold_out_until = START;
        run.pass(seconds(40));
        until_all_pods_run(&mut run);
        assert_eq!(timeline.all("lose").len(), losses);
        assert_eq!(run.judge().tally.excused().contains_key(&Excuse::CancelRacedLaunch), can_race);
    }
}

#[test]
fn a_locked_group_is_asked_nothing_until_it_opens() {
    let mut locked = pool();
    locked.locked_until = START + seconds(100);
    let (mut run, timeline) = start(world(0, [locked], [app("web", 1, 3000)]));
    run.pass(seconds(99));
    assert!(!timeline.has("buy"));
    run.pass(seconds(12));
    assert_eq!(timeline.all("buy"), ["buy 1 of a"]);
}

#[test]
fn a_slow_machine_is_waited_for_only_while_the_cloud_shows_progress() {
    for shows_progress in [true, false] {
        let mut pool = pool();
        pool.real.boot.registers = Delay::exactly(1200);
        pool.habits.shows_progress = shows_progress;
        let (mut run, timeline) = start(world(0, [pool], [app("web", 1, 3000)]));
        run.pass(seconds(1220));
        assert_eq!(timeline.has("delete"), !shows_progress);
        assert_eq!(timeline.has("bind web-0"), shows_progress);
    }
}

#[test]
fn a_request_that_timed_out_is_awaited_for_as_long_as_the_cloud_may_queue_it() {
    let mut world = world(0, [pool()], [app("web", 1, 3000)]);
    world.request_lag = seconds(180);
    world.faults.next_mishaps.push_back(Mishap::ReplyLost { lands_after: Delay::exactly(170) });
    let (mut run, timeline) = start(world);
    until_all_pods_run(&mut run);
    assert_eq!(timeline.all("buy"), ["buy 1 of a"]);
}

#[test]
fn nothing_is_bought_or_removed_while_most_nodes_are_unready() {
    let mut world = world(0, [pool()], []);
    world.config.scale_down.unneeded_time = seconds(100);
    let nodes: Vec<Name> = (0..6).map(|_| add_node(&mut world, "a", &[])).collect();
    for node in &nodes[..4] {
        world.stop_kubelet(node);
    }
    let (mut run, timeline) = start(world);
    run.pass(seconds(300));
    run.world().deploy(app("web", 7, 3000));
    run.pass(seconds(1500));
    assert!(!timeline.has("buy") && !timeline.has("taint"));
    for node in &nodes {
        run.world().restart_kubelet(node);
    }
    until_all_pods_run(&mut run);
    assert_eq!(timeline.all("buy"), ["buy 1 of a"]);
}

#[test]
fn a_drain_stops_writing_while_the_leadership_is_in_doubt() {
    let mut world = world(0, [pool()], [app("web", 2, 500)]);
    add_node(&mut world, "a", &["web-0"]);
    add_node(&mut world, "a", &["web-1"]);
    let (mut run, timeline) = start(world);
    run.until("a node is tainted", |_| timeline.has("taint"));
    let now = run.world().now();
    run.judge().doubt_began = now;
    run.world().faults.leadership_in_doubt_until = now + seconds(300);
    run.pass(seconds(299));
    assert!(!timeline.has("evict") && !timeline.has("untaint"));
    run.until("one machine is left", |run| run.world().machines().len() == 1);
}
