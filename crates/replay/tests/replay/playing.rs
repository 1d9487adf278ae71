//! What comes of playing small recordings, whose right figures can be worked out by hand.

use model::Kind::{self, DaemonSet, Job, PersistentVolume, PersistentVolumeClaim, Pod, ReplicaSet, StatefulSet};
use planner::ConsolidationConfig;
use serde_json::json;

use crate::live::{Live, play, pod};

fn assert_near(value: f64, wanted: f64) {
    assert!((value - wanted).abs() < 1e-3, "{value} is not {wanted}");
}

fn last_size(outcome: &report::Outcome) -> u32 {
    outcome.samples.last().map_or(0, |sample| sample.nodes)
}

#[test]
fn a_steady_cluster_costs_its_nodes_and_its_floor_is_what_its_pods_fill() {
    let mut live = Live::with_nodes(&["x", "y"]);
    live.put(
        DaemonSet,
        json!({"metadata": {"name": "logs"}, "spec": {"template": pod(DaemonSet, "logs", 0, "500m", "")}}),
    );
    // Admission has doubled its request.
    live.put(Pod, pod(DaemonSet, "logs", 0, "1", "x"));
    live.run(ReplicaSet, "web", "2250m", &["x", "y"]);
    live.pass(1000);
    let outcome = live.play();
    assert_near(outcome.bill, 2.0);
    assert!((outcome.floor - 1.5).abs() < 0.01, "{}", outcome.floor);
    assert_eq!((outcome.waits.pods, outcome.evictions, outcome.outages.seconds), (0, 0, 0));
    assert_near(live.recording().recorded().unwrap().bill, 2.0);
}

#[test]
fn a_pod_waits_for_its_node_to_boot_and_one_that_fits_nowhere_to_the_end() {
    let mut live = Live::with_nodes(&["x"]);
    live.run(ReplicaSet, "web", "3", &["x"]);
    live.pass(10);
    live.run(ReplicaSet, "web", "3", &["x", ""]);
    live.run(Job, "small", "1", &[""]);
    live.run(Job, "huge", "64", &[""]);
    live.pass(290);
    let outcome = live.play();
    let waits = outcome.waits;
    assert_eq!((outcome.nodes_bought, waits.pods, waits.waited, waits.unplaced), (1, 3, 2, 1));
    assert!((45..=78).contains(&waits.median) && waits.p99 >= 288, "{waits:?}");
}

/// Two light nodes, each with the only replica of a workload.
fn two_light_nodes(edit: impl FnOnce(&mut Live)) -> report::Outcome {
    let mut live = Live::with_nodes(&["x", "y"]);
    live.run(ReplicaSet, "web", "1", &["x"]);
    live.run(StatefulSet, "db", "1", &["y"]);
    edit(&mut live);
    live.pass(400);
    live.play()
}

#[test]
fn moving_an_only_replica_is_an_eviction_and_an_outage() {
    let outcome = two_light_nodes(|_| {});
    assert_eq!((last_size(&outcome), outcome.evictions, outcome.outages.workloads.len()), (1, 1, 1));
    assert!((10..=18).contains(&outcome.outages.seconds), "{:?}", outcome.outages);
}

#[test]
fn budgets_bare_pods_and_volumes_keep_their_nodes() {
    let budget = json!({"metadata": {"name": "all"}, "spec": {"selector": {}, "minAvailable": "100%"}});
    assert_eq!(last_size(&two_light_nodes(|live| live.put(Kind::PodDisruptionBudget, budget))), 2);

    let outcome = two_light_nodes(|live| {
        live.put(Pod, json!({"metadata": {"name": "bare", "uid": "bare"}, "spec": {"nodeName": "x"}}));
        let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["y"]}]});
        let affinity = json!({"required": {"nodeSelectorTerms": [term]}});
        live.put(PersistentVolume, json!({"metadata": {"name": "disk"}, "spec": {"nodeAffinity": affinity}}));
        live.put(PersistentVolumeClaim, json!({"metadata": {"name": "data"}, "spec": {"volumeName": "disk"}}));
        let mut stateful = pod(StatefulSet, "db", 0, "1", "y");
        stateful["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        live.put(Pod, stateful);
    });
    assert_eq!((last_size(&outcome), outcome.evictions), (2, 0));
}

#[test]
fn a_rollout_that_has_to_wait_for_a_node_keeps_its_old_pod() {
    let mut live = Live::with_nodes(&["x"]);
    live.run(ReplicaSet, "web-h1", "3", &["x"]);
    live.pass(10);
    live.run(ReplicaSet, "web-h2", "3", &[""]);
    live.pass(5);
    live.run(ReplicaSet, "web-h1", "3", &[]);
    live.delete(Pod, pod(ReplicaSet, "web-h1", 0, "3", "x"));
    live.pass(400);
    let outcome = live.play();
    assert_eq!((outcome.nodes_bought, last_size(&outcome), outcome.outages.seconds), (1, 1, 0));
}

#[test]
fn the_example_repeats_and_consolidation_trades_evictions_for_money() {
    let mut recording = replay::example::day(1);
    recording.truncate(1500);
    let plain = play(&recording, |config| config.scale_down.enabled = false);
    assert_eq!(plain, play(&recording, |config| config.scale_down.enabled = false));
    let consolidated = play(&recording, |config| {
        config.consolidation = Some(ConsolidationConfig::default());
        config.scale_down.unneeded_time = std::time::Duration::from_secs(600);
    });
    // So short a time does not earn back the minutes in which old and new nodes both run.
    let [before, after] = [&plain, &consolidated].map(|outcome| *outcome.samples.last().unwrap());
    assert!(after.floor < after.price && after.price < before.price, "{before:?} {after:?}");
    assert!(consolidated.evictions > plain.evictions);
}

#[test]
fn a_rollout_without_a_surge_buys_nothing_and_is_an_outage() {
    let mut live = Live::with_nodes(&["x"]);
    live.run(ReplicaSet, "web-h1", "3900m", &["x"]);
    live.pass(10);
    live.run(ReplicaSet, "web-h1", "3900m", &[]);
    live.delete(Pod, pod(ReplicaSet, "web-h1", 0, "3900m", "x"));
    live.run(ReplicaSet, "web-h2", "3900m", &[""]);
    live.pass(100);
    let outcome = live.play();
    assert!(
        outcome.outages.seconds >= 10 && outcome.waits.waited == 0 && outcome.nodes_bought == 0,
        "{:?}",
        outcome.waits
    );
}

#[test]
fn the_next_pod_of_a_job_takes_the_room_of_the_last() {
    let mut live = Live::with_nodes(&["x"]);
    for number in 0..8 {
        live.put(Pod, pod(Job, "sum", number, "4", "x"));
        live.pass(31);
        live.delete(Pod, pod(Job, "sum", number, "4", "x"));
    }
    let outcome = live.play();
    assert_eq!((outcome.waits.pods, outcome.waits.waited, outcome.nodes_bought), (7, 0, 0));
}

#[test]
fn a_budget_on_a_role_protects_only_the_pod_that_has_it() {
    let mut live = Live::with_nodes(&["x", "y", "z"]);
    let spec = json!({"selector": {"matchLabels": {"role": "primary"}}, "maxUnavailable": 0});
    live.put(Kind::PodDisruptionBudget, json!({"metadata": {"name": "primary"}, "spec": spec}));
    live.put(StatefulSet, json!({"metadata": {"name": "db"}, "spec": {"replicas": 3}}));
    for (number, (node, role)) in [("x", "replica"), ("y", "primary"), ("z", "primary")].into_iter().enumerate() {
        let mut member = pod(StatefulSet, "db", number, "1", node);
        member["metadata"]["labels"] = json!({"role": role, "own": node});
        live.put(Pod, member);
    }
    assert_eq!(live.sample()["replicas"], json!({"1": 1, "2": 2}));
    live.pass(400);
    let outcome = live.play();
    assert_eq!((last_size(&outcome), outcome.evictions), (2, 1));
}

#[test]
fn a_volume_on_a_node_that_came_later_strands_no_pod() {
    let mut live = Live::with_nodes(&["x"]);
    live.pass(5);
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["later"]}]});
    let affinity = json!({"required": {"nodeSelectorTerms": [term]}});
    live.put(PersistentVolume, json!({"metadata": {"name": "disk"}, "spec": {"nodeAffinity": affinity}}));
    live.put(PersistentVolumeClaim, json!({"metadata": {"name": "data"}, "spec": {"volumeName": "disk"}}));
    let mut stateful = pod(StatefulSet, "db", 0, "1", "later");
    stateful["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    live.put(Pod, stateful);
    live.pass(30);
    let waits = live.play().waits;
    assert_eq!((waits.pods, waits.unplaced), (1, 0));
}

#[test]
fn a_deleted_group_sells_nothing() {
    let mut live = Live::with_nodes(&["x"]);
    live.run(ReplicaSet, "web", "3", &["x"]);
    live.pass(5);
    live.delete_group();
    live.run(ReplicaSet, "web", "3", &["x", ""]);
    live.pass(30);
    let outcome = live.play();
    assert_eq!((outcome.nodes_bought, outcome.waits.unplaced), (0, 1));
}

#[test]
fn a_group_with_nodes_cannot_change_its_machine_type() {
    let mut live = Live::with_nodes(&["x"]);
    live.sample();
    let check = |id: &str, cpu: &str| {
        let spec = serde_json::from_value(json!({"id": id, "template": {"allocatable": {"cpu": cpu}}})).unwrap();
        replay::check_groups(&live.recording(), &[spec]).is_ok()
    };
    assert_eq!([check("a", "16"), check("a", "2"), check("a", "3900m"), check("b", "16")], [false, false, true, true]);
}

#[test]
fn a_drain_lasts_as_long_as_the_recorded_pods_took_to_end() {
    let bill = |seconds_to_end: u32| {
        let mut live = Live::with_nodes(&["x", "y"]);
        live.run(ReplicaSet, "web", "500m", &["x", "y", "x"]);
        live.sample();
        live.run(ReplicaSet, "web", "500m", &["x", "y"]);
        let mut ending = pod(ReplicaSet, "web", 2, "500m", "x");
        ending["metadata"]["deletionTimestamp"] = "2026-01-05T00:00:31Z".into();
        live.put(Pod, ending.clone());
        live.pass(seconds_to_end);
        live.delete(Pod, ending);
        assert_eq!(live.sample()["shutdowns"], json!({"1": seconds_to_end}));
        live.pass(400 - seconds_to_end);
        live.play().bill
    };
    // The node costs 0.001 a second.
    let longer = bill(25) - bill(5);
    assert!((0.015..0.025).contains(&longer), "{longer}");
}
