//! Purchases that do not help, and pods that the scheduler refuses.

use std::time::Duration;

use model::{GroupSpec, ObjectKey};
use planner::{Answer, Blocker, FUTILE, IgnoreReason, NoScaleUp, Plan, Skip, Stay};
use serde_json::{Value, json};

use crate::scene::{MINUTE, Scene, blocker, bought, group, removed, stay};

const SECOND: Duration = Duration::from_secs(1);

fn stated(template: &str) -> Vec<GroupSpec> {
    vec![model::document::parse(&format!("{{id: a, template: {template}}}")).expect("a group")]
}

fn failure_codes(plan: &Plan) -> Vec<&str> {
    plan.failures.iter().map(|failed| &*failed.failure.code).collect()
}

fn wants_gpus(count: u32) -> Value {
    json!({"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": count}}}]}})
}

fn of_second_scheduler() -> Value {
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "not my pool"});
    json!({"spec": {"schedulerName": "second"}, "status": {"conditions": [condition]}})
}

/// Three pods want more than the group's nodes have, though no more than `--node-groups` says that they have.
fn overstated() -> Scene {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.groups = stated("{allocatable: {cpu: 8}}");
    scene.pods(3, "6", json!({}));
    assert_eq!(scene.buy_after(SECOND), 3);
    for name in ["n1", "n2", "n3"] {
        scene.young_node("a", name, json!({}));
    }
    scene
}

#[test]
fn a_purchase_in_vain_is_reported_learned_from_and_not_repeated() {
    let mut scene = overstated();
    let plan = scene.plan();
    assert_eq!((bought(&plan), failure_codes(&plan), plan.failures[0].count), (vec![], vec![FUTILE], 3));
    assert_eq!(plan.failures[0].failure.message, "node n1 did not take pod default/pod-1: Insufficient cpu");
    assert!(matches!(plan.unschedulable[0].reasons[0].why, NoScaleUp::Skipped(Skip::Futile { .. })));

    scene.pods(1, "5", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), failure_codes(&plan)), (vec![], vec![]), "other pods gain from the lesson");
    assert!(plan.groups[0].futility.is_some());
}

#[test]
fn each_pause_is_longer_and_ends_in_one_machine_also_at_size_zero_and_over_restarts() {
    let mut scene = overstated();
    scene.plan();
    for name in ["n1", "n2", "n3"] {
        scene.delete_node("a", name);
    }
    for pause in [10, 30, 90] {
        scene.restart();
        assert_eq!(scene.buy_after(MINUTE * (pause - 1)), 0, "within the pause of {pause} minutes");
        assert_eq!(scene.buy_after(MINUTE * 2), 1);
        assert_eq!(scene.buy_after(SECOND), 0, "the trial is on its way");
        scene.young_node("a", &format!("trial-{pause}"), json!({}));
        assert_eq!(failure_codes(&scene.plan()), [FUTILE]);
        scene.delete_node("a", &format!("trial-{pause}"));
    }
}

#[test]
fn an_expendable_pod_on_the_new_node_is_no_help() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.groups = stated("{allocatable: {cpu: 8}}");
    scene.pods(1, "6", json!({}));
    scene.pods(1, "1", json!({"spec": {"priority": -100}}));
    assert_eq!(scene.buy_after(SECOND), 1);
    scene.young_node("a", "n1", json!({}));
    scene.bind("pod-2", "n1");
    let plan = scene.plan();
    assert_eq!((bought(&plan), failure_codes(&plan)), (vec![], vec![FUTILE]));
}

#[test]
fn a_starting_node_that_differs_holds_its_pods_until_it_has_been_judged() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.groups = stated("{allocatable: {cpu: 8}, labels: {disk: ssd}}");
    scene.pods(1, "6", json!({"spec": {"nodeSelector": {"disk": "ssd"}}}));
    assert_eq!(scene.buy_after(SECOND), 1);
    let starting = json!({
        "metadata": {"labels": {"disk": "hdd"}},
        "status": {"allocatable": {"cpu": "8"}, "conditions": [{"type": "Ready", "status": "False"}]},
    });
    scene.young_node("a", "n1", starting);
    assert_eq!(scene.buy_after(SECOND), 0);
}

#[test]
fn a_node_that_expendable_pods_took_from_a_pod_that_never_preempts_makes_way_once() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.scale_down.unneeded_time = MINUTE;
    scene.config.scale_down.delay_after_add = MINUTE;
    scene.config.scale_down.recheck_timeout = MINUTE;
    scene.pods(1, "3", json!({"spec": {"preemptionPolicy": "Never"}}));
    assert_eq!(scene.buy_after(SECOND), 1);
    scene.young_node("a", "n1", json!({}));
    scene.pod_on("n1", "2", json!({"spec": {"priority": -100}}));
    assert_eq!(failure_codes(&scene.plan()), [FUTILE]);

    let plan = scene.plan_after(2 * MINUTE);
    assert_eq!(plan.removals[0].makes_way_for, Some(ObjectKey::new("default", "pod-1")));
    assert_eq!(&*plan.drains[0].waves[0][0].pod.key.name, "pod-2");
    scene.restart();
    let plan = scene.plan_after(2 * MINUTE);
    assert_eq!((&plan.removals[0].makes_way_for, plan.drains[0].waves.len()), (&None, 0));
}

#[test]
fn a_node_is_found_in_vain_although_its_pod_has_moved_on_to_another_order() {
    let mut scene = Scene::new([group("a", 4, 1.0), group("b", 8, 2.0)]);
    scene.config.groups = stated("{allocatable: {cpu: 8}}");
    scene.pods(1, "6", json!({}));
    assert_eq!(scene.buy_after(SECOND), 1);
    scene.group("b").target = 1;
    scene.young_node("a", "n1", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), failure_codes(&plan)), (vec![], vec![FUTILE]));
}

#[test]
fn a_refused_pod_does_not_put_off_the_verdict_for_pods_that_have_no_seat() {
    let mut scene = Scene::new([group("a", 4, 1.0), group("b", 2, 1.0)]);
    scene.config.groups = stated("{allocatable: {cpu: 8}}");
    scene.node("b", "old", json!({}));
    scene.pods(1, "1", of_second_scheduler());
    scene.plan();
    scene.plan_after(MINUTE);
    scene.pods(1, "6", json!({}));
    assert_eq!(scene.buy_after(SECOND), 1);
    scene.delete_node("b", "old");
    scene.young_node("a", "n1", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), failure_codes(&plan)), (vec![], vec![FUTILE]));
}

#[test]
fn the_taint_of_a_lone_node_that_was_bought_in_vain_lasts_no_longer_than_the_pause() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.pods(1, "1", json!({}));
    assert_eq!(scene.buy_after(SECOND), 1);
    scene.young_node("a", "warned", json!({"spec": {"taints": [{"key": "spot-warning", "effect": "NoSchedule"}]}}));
    scene.plan();
    assert_eq!(failure_codes(&scene.plan_after(16 * MINUTE)), [FUTILE]);
    scene.plan();
    scene.delete_node("a", "warned");
    assert_eq!(scene.buy_after(11 * MINUTE), 1);
}

#[test]
fn a_trial_that_helps_frees_the_group() {
    let mut scene = overstated();
    scene.plan();
    assert_eq!(scene.buy_after(11 * MINUTE), 1);
    scene.young_node("a", "mended", json!({"status": {"allocatable": {"cpu": "8"}}}));
    scene.bind("pod-1", "mended");
    assert_eq!(bought(&scene.plan()), [("a", 2)]);
}

#[test]
fn a_new_description_ends_the_pause() {
    let mut scene = overstated();
    scene.plan();
    scene.plan();
    scene.config.groups = stated("{allocatable: {cpu: 16}}");
    assert_eq!(bought(&scene.plan()), [("a", 2)]);
}

#[test]
fn pods_go_to_another_group_at_once() {
    let mut scene = Scene::new([group("a", 4, 1.0), group("b", 8, 5.0)]);
    scene.config.groups = stated("{allocatable: {cpu: 8}}");
    scene.pods(1, "6", json!({}));
    assert_eq!(scene.buy_after(SECOND), 1);
    scene.young_node("a", "small", json!({}));
    assert_eq!(bought(&scene.plan()), [("b", 1)]);
}

/// Two nodes come, and pods that did not exist until then fill them.
fn fill_new_nodes_with_other_pods(scene: &mut Scene, names: [&str; 2]) {
    scene.now = scene.now + MINUTE;
    for name in names {
        scene.young_node("a", name, json!({}));
    }
    scene.now = scene.now + MINUTE;
    for name in names {
        scene.pod_on(name, "3500m", json!({}));
    }
}

#[test]
fn nodes_that_later_pods_fill_are_excused_once_and_then_the_pods_ride_on_no_other_purchase() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.pods(2, "3", json!({}));
    for names in [["n1", "n2"], ["n3", "n4"]] {
        assert_eq!(scene.buy_after(SECOND), 2);
        fill_new_nodes_with_other_pods(&mut scene, names);
    }
    assert_eq!(scene.buy_after(SECOND), 0);
    scene.pods(1, "1", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), plan.placements.len()), (vec![("a", 1)], 1));
}

#[test]
fn a_pod_that_was_made_anew_while_its_node_started_is_let_down_all_the_same() {
    let mut scene = overstated();
    scene.snapshot.cluster.unbound_pods = Default::default();
    scene.now = scene.now + MINUTE;
    scene.pods(1, "6", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), failure_codes(&plan)), (vec![], vec![FUTILE]));
}

#[test]
fn a_scheduler_that_was_only_slow_leaves_no_pause_and_no_ban() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.pods(1, "1", of_second_scheduler());
    scene.buy_after(SECOND);
    scene.now = scene.now + MINUTE;
    scene.young_node("a", "new", json!({}));
    scene.plan();
    assert_eq!(failure_codes(&scene.plan_after(MINUTE)), [FUTILE]);
    scene.bind("pod-1", "new");
    let plan = scene.plan();
    assert_eq!(plan.groups[0].futility, None);
    assert!(matches!(stay(&plan, "new"), Some(Stay::NoPlace { .. })));
}

#[test]
fn a_pod_whose_volume_is_being_made_is_not_refused() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.node("a", "chosen", json!({}));
    scene.add(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"},
        "provisioner": "disk.example", "volumeBindingMode": "WaitForFirstConsumer",
    }));
    scene.add(json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"storageClassName": "disk"},
        "metadata": {"name": "data", "annotations": {"volume.kubernetes.io/selected-node": "chosen"}},
    }));
    scene.pods(1, "1", json!({"spec": {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}}));
    scene.plan();
    let plan = scene.plan_after(5 * MINUTE);
    assert_eq!((plan.ignored, plan.placements.len()), (vec![], 1));
}

#[test]
fn a_gang_is_not_refused_while_some_of_its_machines_are_still_coming() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.pods(2, "3", of_second_scheduler());
    scene.buy_after(SECOND);
    scene.young_node("a", "early", json!({}));
    scene.plan();
    let plan = scene.plan_after(5 * MINUTE);
    assert_eq!((plan.ignored, plan.failures), (vec![], vec![]));
}

#[test]
fn a_refused_pod_buys_as_soon_as_another_pod_has_taken_its_room() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.node("a", "gap", json!({}));
    scene.pods(1, "3", of_second_scheduler());
    scene.plan();
    assert_eq!(scene.plan_after(MINUTE).ignored.len(), 1);
    scene.pod_on("gap", "3", json!({}));
    assert_eq!(bought(&scene.plan()), [("a", 1)]);
}

#[test]
fn one_faulty_node_among_sound_siblings_is_excused_but_a_second_is_not() {
    let mut gpus = group("a", 8, 1.0);
    gpus.template.as_mut().unwrap().allocatable.set("nvidia.com/gpu", 8);
    let mut scene = Scene::new([gpus]);
    for name in ["sound-1", "sound-2", "sound-3"] {
        scene.node("a", name, json!({}));
        scene.pod_on(name, "1", wants_gpus(8));
    }
    scene.pods(1, "1", wants_gpus(8));
    for name in ["faulty-1", "faulty-2"] {
        assert_eq!(scene.buy_after(SECOND), 1);
        scene.young_node("a", name, json!({"status": {"allocatable": {"nvidia.com/gpu": "7"}}}));
    }
    assert_eq!(scene.buy_after(SECOND), 0);
    assert_eq!(scene.buy_after(11 * MINUTE), 1);
}

#[test]
fn a_node_that_other_waiting_pods_have_filled_was_not_in_vain() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.pods(2, "3", json!({}));
    scene.pods(2, "1", json!({}));
    assert_eq!(scene.buy_after(SECOND), 2);
    scene.young_node("a", "first", json!({}));
    scene.bind("pod-3", "first");
    scene.bind("pod-4", "first");
    let plan = scene.plan();
    assert_eq!((bought(&plan), failure_codes(&plan)), (vec![("a", 1)], vec![]));
}

#[test]
fn a_refused_pod_is_reported_in_the_schedulers_words_and_holds_no_node() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.scale_down.unneeded_time = MINUTE;
    scene.node("a", "empty", json!({}));
    scene.pods(1, "1", of_second_scheduler());
    scene.plan();
    assert!(matches!(stay(&scene.plan_after(15 * SECOND), "empty"), Some(Stay::Receives { .. })));

    let plan = scene.plan_after(10 * SECOND);
    let refused = IgnoreReason::RefusedByScheduler {
        scheduler: "second".into(),
        node: "empty".into(),
        message: "not my pool".into(),
    };
    assert_eq!((&plan.ignored[0].why, plan.placements.len()), (&refused, 0));
    assert_eq!(removed(&scene.plan_after(2 * MINUTE)), ["empty"]);
    scene.delete_node("a", "empty");
    assert_eq!(scene.buy_after(SECOND), 0, "its twin would do no better");
    assert_eq!(scene.buy_after(10 * MINUTE), 1);
}

#[test]
fn a_gap_that_the_scheduler_refuses_stops_no_purchase_for_the_other_pods() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.node("a", "gap", json!({}));
    scene.pods(1, "3", of_second_scheduler());
    scene.plan();
    scene.plan_after(MINUTE);
    scene.pods(5, "3", of_second_scheduler());
    let plan = scene.plan();
    assert_eq!((bought(&plan), plan.ignored.len()), (vec![("a", 5)], 1));
}

#[test]
fn a_new_node_that_the_scheduler_shuns_was_bought_in_vain() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.pods(1, "1", of_second_scheduler());
    scene.buy_after(SECOND);
    scene.young_node("a", "new", json!({}));
    assert_eq!(failure_codes(&scene.plan()), [""; 0]);
    let plan = scene.plan_after(MINUTE / 2);
    assert!(plan.failures[0].failure.message.ends_with("its scheduler refuses it: not my pool"));
}

#[test]
fn a_scheduler_that_is_busy_with_many_pods_is_given_longer() {
    let mut scene = Scene::new([group("a", 64, 1.0)]);
    for name in ["n1", "n2", "n3", "n4"] {
        scene.node("a", name, json!({}));
    }
    scene.pods(400, "100m", json!({}));
    scene.plan();
    assert_eq!(scene.plan_after(35 * SECOND).ignored, []);
    assert_eq!(scene.plan_after(10 * SECOND).ignored.len(), 400);
}

#[test]
fn pods_of_a_scheduler_that_has_surprised_us_are_not_evicted() {
    let mut scene = Scene::new([group("a", 8, 1.0)]);
    for name in ["busy", "light", "other"] {
        scene.node("a", name, json!({}));
    }
    scene.pod_on("busy", "5", json!({}));
    scene.pod_on("light", "100m", of_second_scheduler());
    scene.pod_on("other", "100m", json!({}));
    scene.pods(1, "1", of_second_scheduler());
    scene.plan();
    scene.plan_after(MINUTE);
    scene.snapshot.cluster.unbound_pods = Default::default();
    let plan = scene.plan_after(11 * MINUTE);
    assert!(matches!(
        stay(&plan, "light"),
        Some(Stay::Blocked { blocker: Blocker::UnpredictableScheduler { .. }, .. })
    ));
    assert_eq!(removed(&plan), ["other"]);
    scene.send(&plan, &Answer::Done);
    assert_eq!(stay(&scene.plan_after(180 * MINUTE), "light"), None);
}

#[test]
fn a_refused_pod_does_not_hide_that_a_node_was_in_vain_for_its_sibling() {
    let mut scene = Scene::new([group("a", 4, 1.0), model::Group { max: 1, ..group("b", 8, 1.0) }]);
    scene.config.groups = stated("{allocatable: {cpu: 8}}");
    scene.node("b", "gap", json!({}));
    scene.pods(1, "6", of_second_scheduler());
    scene.plan();
    scene.plan_after(MINUTE);
    scene.pods(1, "6", of_second_scheduler());
    assert_eq!(scene.buy_after(SECOND), 1);
    scene.young_node("a", "small", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), failure_codes(&plan)), (vec![], vec![FUTILE]));
}

#[test]
fn nodes_that_keep_vanishing_as_they_start_pause_their_group() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.pods(1, "3", json!({}));
    for name in ["n1", "n2"] {
        assert_eq!(scene.buy_after(SECOND), 1, "{name}");
        scene.young_node("a", name, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
        scene.plan();
        scene.delete_node("a", name);
    }
    let plan = scene.plan();
    assert_eq!(failure_codes(&plan), [FUTILE]);
    let NoScaleUp::Skipped(Skip::Futile { cause, .. }) = &plan.unschedulable[0].reasons[0].why else { panic!() };
    assert_eq!(cause, "node n2 was deleted while it was starting");
}

#[test]
fn nodes_that_vanish_beside_a_new_one_that_works_pause_nothing() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.young_node("a", "works", json!({}));
    scene.pod_on("works", "3", json!({}));
    scene.pods(1, "3", json!({}));
    for name in ["n1", "n2", "n3"] {
        assert_eq!(scene.buy_after(SECOND), 1, "{name}");
        scene.young_node("a", name, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
        scene.plan();
        scene.delete_node("a", name);
    }
}

#[test]
fn a_workload_whose_successor_preempted_is_left_alone() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    for name in ["light", "full"] {
        scene.node("a", name, json!({}));
    }
    scene.pod_on("light", "1", json!({"spec": {"priority": 100}}));
    scene.pod_on("full", "3", json!({}));
    scene.plan();
    assert_eq!(removed(&scene.plan_after(11 * MINUTE)), ["light"]);

    scene.pod_on("full", "100m", json!({"metadata": {"deletionTimestamp": scene.now.to_string()}}));
    scene.pods(1, "100m", json!({"spec": {"priority": 100}, "status": {"nominatedNodeName": "full"}}));
    scene.plan();
    assert!(matches!(blocker(&scene.plan(), "light"), Some(Blocker::SuccessorWasLate { .. })));
}

#[test]
fn a_node_whose_drains_keep_failing_is_left_alone_for_ever_longer() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    for (name, cpu) in [("light", "1"), ("full", "3")] {
        scene.node("a", name, json!({}));
        scene.pod_on(name, cpu, json!({}));
    }
    for rest in [5, 15, 45] {
        scene.plan_after(60 * MINUTE);
        let plan = scene.plan_after(11 * MINUTE);
        assert_eq!(removed(&plan), ["light"]);
        scene.send(&plan, &Answer::Done);
        scene.memory.evicting(&"light".into());
        scene.memory.removal_failed(&"a".into(), &"light".into(), planner::Blame::Node, scene.now);
        let until = scene.now + rest * MINUTE;
        assert_eq!(stay(&scene.plan(), "light"), Some(&Stay::RecentlyFailed { until }));
    }
}
