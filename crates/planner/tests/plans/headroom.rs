//! Room that is kept ahead of pods: headroom, CapacityBuffers and the pods that controllers are about to make.

use model::{Group, document::parse};
use planner::{Answer, ConsolidationConfig, Finding, NoScaleUp, Phase, Plan, ScaleUpCause, Skip, Stay};
use serde_json::{Value, json};

use crate::scene::{MINUTE, Scene, bought, group, removed, stay};

fn scene(groups: impl IntoIterator<Item = Group>, headroom: &str) -> Scene {
    let mut scene = Scene::new(groups);
    scene.config.capacity.headroom = parse(headroom).expect("the headroom is well formed");
    scene
}

const SIX_CORES: &str = "[{name: spare, replicas: 6, requests: {cpu: 1}}]";

#[test]
fn headroom_shares_one_order_with_pending_pods_and_is_bought_once() {
    let mut scene = scene([group("a", 4, 1.0)], SIX_CORES);
    scene.pods(2, "1", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), plan.placements.len()), (vec![("a", 2)], 2));
    assert_eq!((plan.reservations[0].coming, plan.reservations[0].price), (6, 1.5));
    scene.send(&plan, &Answer::Done);
    assert_eq!(scene.buy_after(MINUTE), 0);
}

#[test]
fn headroom_keeps_enough_nodes_but_no_particular_one() {
    let mut scene = scene([group("dear", 4, 9.0), group("thrifty", 4, 1.0)], SIX_CORES);
    scene.config.skip_waiting = true;
    for (group, name) in [("dear", "dear-1"), ("thrifty", "thrifty-1"), ("thrifty", "thrifty-2")] {
        scene.node(group, name, json!({}));
    }
    let plan = scene.plan();
    assert_eq!(removed(&plan), ["dear-1"]);
    assert_eq!(plan.removals[0].moves, []);
    assert_eq!(stay(&plan, "thrifty-1"), Some(&Stay::Reserved { subject: "headroom/spare".into() }));
}

#[test]
fn headroom_makes_way_for_a_pod_that_has_only_one_node_to_go_to() {
    let mut scene = scene([group("a", 4, 1.0), group("b", 4, 1.0)], "[{name: spare, replicas: 1, requests: {cpu: 1}}]");
    scene.config.skip_waiting = true;
    for (group, name, cpu) in [("a", "a-1", "3"), ("a", "a-2", "1"), ("b", "b-1", "3")] {
        scene.node(group, name, json!({}));
        scene.pod_on(name, cpu, json!({"spec": {"nodeSelector": {"pool": group}}}));
    }
    assert_eq!(removed(&scene.plan()), ["a-2"]);
}

#[test]
fn consolidation_buys_for_the_headroom_too() {
    let mut scene = scene([group("dear", 8, 9.0), group("thrifty", 4, 1.0)], SIX_CORES);
    scene.config.skip_waiting = true;
    scene.config.consolidation = Some(ConsolidationConfig::default());
    scene.node("dear", "dear-1", json!({}));
    scene.pod_on("dear-1", "1", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), removed(&plan)), (vec![("thrifty", 2)], vec!["dear-1"]));
    assert_eq!(plan.replacement.unwrap().replacement.pods_moved, 1);
}

#[test]
fn idle_headroom_is_given_up_for_a_pod_that_waits_at_a_limit() {
    let mut scene = scene([group("a", 4, 1.0), group("b", 4, 2.0)], SIX_CORES);
    scene.config.skip_waiting = true;
    scene.config.limits.max_nodes = Some(2);
    scene.node("a", "a-1", json!({}));
    scene.node("a", "a-2", json!({}));
    assert!(removed(&scene.plan()).is_empty());

    scene.pods(1, "4", json!({"spec": {"nodeSelector": {"pool": "b"}}}));
    let plan = scene.plan();
    assert_eq!((plan.reservations[0].phase, removed(&plan).len()), (Phase::Yielding, 2));
    scene.delete_node("a", "a-1");
    scene.delete_node("a", "a-2");
    assert_eq!(bought(&scene.plan()), [("a", 1), ("b", 1)]);
}

#[test]
fn a_percentage_is_of_the_pods_on_the_selected_nodes() {
    let headroom = "[{name: sized, percent: 50, requests: {cpu: 500m}, nodeSelector: {pool: a}},
                     {name: average, percent: 100, nodeSelector: {pool: b}}]";
    let mut scene = scene([group("a", 4, 1.0), group("b", 4, 1.0)], headroom);
    for (group, name, cpu) in [("a", "a-1", "3200m"), ("b", "b-1", "3")] {
        scene.node(group, name, json!({}));
        scene.pod_on(name, cpu, json!({}));
    }
    let plan = scene.plan();
    assert_eq!(plan.reservations.iter().map(|it| (it.wanted, it.ready)).collect::<Vec<_>>(), [(4, 1), (1, 0)]);
    assert_eq!(bought(&plan), [("a", 1), ("b", 1)]);
    assert_eq!(plan.scale_ups[0].cause, ScaleUpCause::Reservation);
}

#[test]
fn headroom_spreads_as_it_is_told() {
    let headroom = "[{name: spare, replicas: 2, requests: {cpu: 1}, topologySpreadConstraints: [{topologyKey: pool, minDomains: 2}]}]";
    assert_eq!(bought(&scene([group("a", 4, 1.0), group("b", 4, 2.0)], headroom).plan()), [("a", 1), ("b", 1)]);
}

#[test]
fn a_group_whose_nodes_do_not_hold_the_headroom_is_not_bought_without_end() {
    let mut scene =
        scene([group("a", 4, 1.0)], "[{name: spare, replicas: 8, requests: {cpu: 1}, nodeSelector: {pool: a}}]");
    assert_eq!(scene.buy_after(MINUTE), 2);
    let mut orders = Vec::new();
    let mut joined = 0;
    for _ in 0..120 {
        while joined < scene.group("a").target {
            joined += 1;
            scene.young_node(
                "a",
                &format!("a-{joined}"),
                json!({"metadata": {"labels": {"pool": format!("wrong-{joined}")}}}),
            );
        }
        orders.push(scene.buy_after(MINUTE));
    }
    orders.retain(|count| *count > 0);
    assert!(orders.len() <= 2 && orders.iter().all(|count| *count == 1), "{orders:?}");
}

pub fn pod_template(name: &str, cpu: &str) -> Value {
    let template = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}});
    json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name, "generation": 2}, "template": template})
}

pub fn findings(plan: &Plan) -> Vec<&Finding> {
    plan.status_updates.iter().flat_map(|update| &update.statements).map(|statement| &statement.finding).collect()
}

#[test]
fn a_buffer_is_served_as_its_status_says() {
    let status = |template: &str, generation: i64, replicas: u32| json!({"podTemplateRef": {"name": template}, "podTemplateGeneration": generation, "replicas": replicas});
    for (status, machines, reason) in [
        (status("one", 2, 5), 2, "FakePodsInjected"),
        (status("one", 1, 5), 0, "FakePodsInjected"),
        (status("one", 2, 0), 0, "BufferIsEmpty"),
        (status("one", 2, 1_000_000), 0, "FailedToMakeFakePods"),
        (status("absent", 2, 5), 0, "FailedToGetPodTemplate"),
        (json!({}), 0, "NotReadyForProvisioning"),
    ] {
        let mut scene = Scene::new([group("a", 4, 1.0)]);
        scene.config.capacity.buffers = true;
        scene.add(pod_template("one", "1"));
        scene.add(json!({
            "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": "spare"},
            "spec": {"podTemplateRef": {"name": "one"}, "replicas": 50}, "status": status,
        }));
        let plan = scene.plan();
        assert_eq!(plan.scale_ups.iter().map(|it| it.count()).sum::<u32>(), machines, "{status}");
        assert_eq!(findings(&plan)[0].condition().reason, reason, "{status}");
    }
}

#[test]
fn pods_that_a_controller_has_yet_to_make_get_room_within_the_limit() {
    let job = json!({"parallelism": 30, "completions": 20});
    for (kind, spec, limit, pending, machines) in [
        ("ReplicaSet", json!({"replicas": 12}), 5000, 1, 3),
        ("ReplicaSet", json!({"replicas": 12}), 8, 1, 2),
        ("ReplicaSet", json!({"replicas": 12}), 5000, 0, 0),
        ("StatefulSet", json!({"replicas": 12, "podManagementPolicy": "Parallel"}), 5000, 1, 3),
        ("StatefulSet", json!({"replicas": 12, "podManagementPolicy": "OrderedReady"}), 5000, 1, 1),
        ("Job", job, 5000, 1, 4),
    ] {
        let mut scene = Scene::new([group("a", 4, 1.0)]);
        scene.config.capacity.expected_pods_limit = Some(limit);
        let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        scene.add(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec, "status": {"succeeded": 4}}));
        let owner = json!({"apiVersion": version, "kind": kind, "name": "web", "controller": true});
        scene.pods(pending, "1", json!({"metadata": {"ownerReferences": [owner]}}));
        assert_eq!(scene.buy_after(MINUTE), machines, "{kind} {spec} within {limit}");
    }
}

#[test]
fn a_quota_cuts_the_orders_of_the_groups_that_it_selects() {
    let mut scene = Scene::new([group("a", 4, 1.0), Group { max: 1, ..group("b", 4, 2.0) }]);
    scene.config.capacity.quotas = true;
    for (name, limits) in [("cores", json!({"cpu": 13, "nodes": 9})), ("broken", json!({"cpu": "many"}))] {
        scene.add(json!({
            "apiVersion": "autoscaling.x-k8s.io/v1alpha1", "kind": "CapacityQuota", "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": {"pool": "a"}}, "limits": {"resources": limits}},
        }));
    }
    scene.node("a", "a-1", json!({}));
    scene.pods(6, "4", json!({}));
    let plan = scene.plan();
    assert_eq!(bought(&plan), [("a", 2), ("b", 1)]);
    assert!(matches!(plan.unschedulable[0].reasons[0].why, NoScaleUp::Skipped(Skip::Limits { .. })));
    assert!(
        matches!(findings(&plan)[0], Finding::QuotaMalformed { cause } if cause.starts_with("spec.limits.resources.cpu: "))
    );
    assert_eq!(plan.status_updates[1].used, Some([("cpu".into(), 4000), ("nodes".into(), 1)].into()));
    scene.send(&plan, &Answer::Done);
    assert_eq!(scene.buy_after(MINUTE), 0);
}

#[test]
fn no_node_is_given_up_that_unlike_headrooms_would_buy_back() {
    let headroom = "[{name: picky, replicas: 1, requests: {cpu: 3}, nodeSelector: {pool: a}},
                     {name: any, replicas: 1, requests: {cpu: 4}}]";
    let mut scene = scene([Group { min: 1, ..group("a", 4, 1.0) }, Group { min: 1, ..group("b", 4, 1.0) }], headroom);
    scene.config.skip_waiting = true;
    for (group, name) in [("a", "a-1"), ("a", "a-2"), ("b", "b-1")] {
        scene.node(group, name, json!({}));
    }
    for node in removed(&scene.plan()) {
        scene.delete_node("a", node);
    }
    assert_eq!(bought(&scene.plan()), []);
}

#[test]
fn headroom_does_not_yield_to_what_its_room_would_not_help() {
    let gang = json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "gang"}}, "spec": {"nodeSelector": {"pool": "b"}}});
    let large = json!({"spec": {"nodeSelector": {"pool": "large"}}});
    for (pods, changes, yields) in [(2, gang.clone(), true), (3, gang, false), (1, large, false)] {
        let mut scene = scene([group("a", 4, 1.0), group("b", 4, 2.0), group("large", 96, 9.0)], SIX_CORES);
        scene.config.limits.cores.max = 8;
        scene.node("a", "a-1", json!({}));
        scene.node("a", "a-2", json!({}));
        scene.pods(pods, "4", changes);
        assert_eq!(scene.plan().reservations[0].phase == Phase::Yielding, yields, "{pods} pods");
    }
}

#[test]
fn headroom_leaves_the_limit_to_a_pod_whose_group_is_sold_out() {
    let mut scene = scene([group("a", 4, 1.0), group("b", 1, 2.0)], "[{name: spare, replicas: 2, requests: {cpu: 4}}]");
    scene.config.limits.max_nodes = Some(2);
    scene.pods(1, "1", json!({"spec": {"nodeSelector": {"pool": "b"}}}));
    let mut plan = scene.plan();
    plan.scale_ups.retain(|scale_up| &*scale_up.group == "b");
    scene.send(&plan, &Answer::Refused(model::Failure { sold_out: true, ..Default::default() }));
    assert_eq!(bought(&scene.plan()), [("a", 1)]);
}

#[test]
fn buffers_cannot_crowd_headroom_out() {
    let mut scene = scene([group("a", 4, 1.0)], SIX_CORES);
    scene.config.capacity.buffers = true;
    scene.add(pod_template("huge", "99"));
    for number in 0..10 {
        scene.add(json!({
            "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": format!("b{number}")},
            "status": {"podTemplateRef": {"name": "huge"}, "replicas": 20_000},
        }));
    }
    let plan = scene.plan();
    assert_eq!(bought(&plan), [("a", 2)]);
    assert_eq!(findings(&plan).iter().filter(|it| matches!(it, Finding::BufferTooLarge { .. })).count(), 1);
}

#[test]
fn no_pods_are_expected_of_a_workload_that_has_stalled_or_whose_pods_fit_nowhere() {
    let unbound = json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "absent"}}]}});
    for (changes, wait, machines) in [(json!({}), MINUTE, 3), (json!({}), 3 * MINUTE, 1), (unbound, MINUTE, 0)] {
        let mut scene = Scene::new([group("a", 4, 1.0)]);
        scene.config.capacity.expected_pods_limit = Some(5000);
        scene.pods(1, "1", changes);
        scene.add(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "app"}, "spec": {"replicas": 12}}));
        assert_eq!(scene.buy_after(wait), machines);
    }
}

/// Buys and removes what is planned, with no wait. Returns whether there was anything to do.
fn carry_out_a_plan(scene: &mut Scene, joined: &mut u32) -> bool {
    let plan = scene.plan_after(MINUTE);
    for (group, count) in bought(&plan) {
        for _ in 0..count {
            *joined += 1;
            scene.node(group, &format!("{group}-{joined}"), json!({}));
        }
    }
    for node in removed(&plan) {
        scene.delete_node(&node[..1], node);
    }
    !(plan.scale_ups.is_empty() && plan.removals.is_empty())
}

#[test]
fn any_mix_of_headrooms_comes_to_rest() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut headrooms = Vec::new();
        for name in 0..random.u32(2..5) {
            let mut headroom = json!({"name": format!("h{name}"), "replicas": random.u32(1..6), "requests": {"cpu": random.u32(1..5)}});
            match random.u32(0..5) {
                0 => headroom["nodeSelector"] = json!({"pool": "a"}),
                1 => headroom["nodeSelector"] = json!({"pool": "b"}),
                2 => headroom["topologySpreadConstraints"] = json!([{"topologyKey": "pool"}]),
                _ => {}
            }
            headrooms.push(headroom);
        }
        let headrooms = json!(headrooms).to_string();
        let groups = ["a", "b"].map(|id| group(id, random.i64(4..9), random.u32(1..4).into()));
        let mut scene = scene(groups, &headrooms);
        scene.config.skip_waiting = true;
        let mut joined = random.u32(0..8);
        for number in 1..=joined {
            let group = if random.bool() { "a" } else { "b" };
            scene.node(group, &format!("{group}-{number}"), json!({}));
        }
        assert!((0..12).any(|_| !carry_out_a_plan(&mut scene, &mut joined)), "seed {seed}: {headrooms}");
    }
}

#[test]
fn a_picky_headroom_chooses_before_one_that_can_go_anywhere() {
    let headroom = "[{name: any, replicas: 1, requests: {cpu: 4}},
                     {name: picky, replicas: 1, requests: {cpu: 3}, nodeSelector: {pool: a}}]";
    let mut scene = scene([group("a", 4, 1.0), group("b", 4, 1.0)], headroom);
    scene.node("a", "a-1", json!({}));
    scene.node("b", "b-1", json!({}));
    assert_eq!(bought(&scene.plan()), []);
}
