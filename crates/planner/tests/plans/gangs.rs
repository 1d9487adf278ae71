//! Pods that start only together.

use std::cell::Cell;

use model::Group;
use planner::{Blocker, Effort, IgnoreReason, Plan, Stay};
use serde_json::{Value, json};

use crate::scene::{MINUTE, Scene, bought, group, removed, stay};

/// The API version of each kind of PodGroup, and what makes a pod a member of the group `name`.
fn memberships(name: &str) -> [(&'static str, Value); 3] {
    [
        ("scheduling.volcano.sh/v1beta1", json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": name}}})),
        ("scheduling.x-k8s.io/v1alpha1", json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": name}}})),
        ("scheduling.k8s.io/v1alpha2", json!({"spec": {"schedulingGroup": {"podGroupName": name}}})),
    ]
}

fn member_of(name: &str) -> Value {
    memberships(name)[0].1.clone()
}

fn pod_group(version: &str, minimum: u32) -> Value {
    let own = json!({"schedulingPolicy": {"gang": {"minCount": minimum}}});
    let spec = if version.starts_with("scheduling.k8s.io") { own } else { json!({"minMember": minimum}) };
    json!({"apiVersion": version, "kind": "PodGroup", "metadata": {"name": "gang"}, "spec": spec})
}

fn scene(max: u32) -> Scene {
    Scene::new([Group { max, ..group("a", 4, 1.0) }])
}

fn set_aside(plan: &Plan) -> usize {
    plan.ignored.iter().filter(|it| matches!(it.why, IgnoreReason::GangDoesNotFit { .. })).count()
}

#[test]
fn enough_of_a_gang_is_bought_for_or_none() {
    for (version, membership) in memberships("gang") {
        for (minimum, max, machines) in [(None, 3, 3), (None, 2, 0), (Some(4), 2, 2), (Some(5), 2, 0), (Some(7), 9, 0)]
        {
            let mut scene = scene(max);
            scene.pods(6, "2", membership.clone());
            if let Some(minimum) = minimum {
                scene.add(pod_group(version, minimum));
            }
            assert_eq!(scene.buy_after(MINUTE), machines, "{version} with {minimum:?} of 6 and at most {max} nodes");
        }
    }
}

#[test]
fn members_that_their_scheduler_found_room_for_keep_it() {
    let verdict = |reason| json!([{"type": "PodScheduled", "status": "False", "reason": reason}]);
    for conditions in [verdict("Schedulable"), verdict("Undetermined"), json!([])] {
        let mut scene = scene(9);
        scene.node("a", "a-1", json!({}));
        scene.pods(2, "1", member_of("gang"));
        let mut with_room = member_of("gang");
        with_room["status"] = json!({"conditions": conditions});
        scene.pods(3, "1", with_room);
        assert_eq!(bought(&scene.plan()), [("a", 1)], "{conditions}");
    }
}

#[test]
fn of_gangs_that_compete_the_older_is_served_and_a_small_one_gets_the_rest() {
    let mut scene = scene(4);
    for (name, pods, cpu) in [("old", 6, "2"), ("young", 3, "4"), ("small", 2, "2")] {
        scene.pods(pods, cpu, member_of(name));
        scene.now = scene.now + MINUTE;
    }
    let plan = scene.plan();
    assert_eq!((bought(&plan), plan.placements.len(), set_aside(&plan)), (vec![("a", 4)], 8, 3));
}

#[test]
fn a_gang_that_other_pods_leave_short_buys_nothing() {
    let mut scene = scene(3);
    scene.pods(3, "4", member_of("gang"));
    scene.pods(1, "4", json!({"spec": {"priority": 10}}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), set_aside(&plan)), (vec![("a", 1)], 3));
}

#[test]
fn a_gang_may_take_several_orders() {
    let mut scene = scene(9);
    scene.config.scale_up.max_nodes_per_request = Some(2);
    scene.pods(3, "4", member_of("gang"));
    assert_eq!([scene.buy_after(MINUTE), scene.buy_after(MINUTE), scene.buy_after(MINUTE)], [2, 1, 0]);
}

#[test]
fn no_member_is_evicted_to_save_money() {
    for (name, is_gang) in [("gang", true), ("podgroup-of-a-deployment", false)] {
        let mut scene = scene(9);
        scene.config.skip_waiting = true;
        for node in ["a-1", "a-2"] {
            scene.node("a", node, json!({}));
            scene.pod_on(node, "1", member_of(name));
        }
        let plan = scene.plan();
        assert_eq!(removed(&plan).is_empty(), is_gang);
        assert_eq!(matches!(stay(&plan, "a-1"), Some(Stay::Blocked { blocker: Blocker::Gang { .. }, .. })), is_gang);
    }
}

#[test]
fn a_gang_of_unknown_size_that_runs_buys_what_it_can_and_a_gated_member_holds_none_up() {
    let mut running = scene(3);
    running.node("a", "a-1", json!({}));
    running.pod_on("a-1", "4", member_of("elastic"));
    running.pods(9, "4", member_of("elastic"));
    assert_eq!(running.buy_after(MINUTE), 2);

    let mut gated = scene(3);
    gated.pods(2, "4", member_of("gang"));
    let mut held = member_of("gang");
    held["spec"] = json!({"schedulingGates": [{"name": "example.com/later"}]});
    gated.pods(1, "4", held);
    assert_eq!(gated.buy_after(MINUTE), 2);
}

#[test]
fn an_expendable_member_and_one_whose_workload_names_a_minimum_keep_their_nodes() {
    let mut expendable = member_of("gang");
    expendable["spec"] = json!({"priority": -100});
    for (member, minimum) in [(expendable, "1"), (member_of("podgroup-1234"), "2")] {
        let mut scene = scene(9);
        scene.config.skip_waiting = true;
        for node in ["a-1", "a-2"] {
            scene.node("a", node, json!({}));
            scene.pod_on(node, "1", member.clone());
        }
        let metadata = json!({"name": "app", "annotations": {"scheduling.volcano.sh/group-min-member": minimum}});
        scene.add(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata}));
        assert!(removed(&scene.plan()).is_empty(), "{member}");
    }
}

#[test]
fn the_trials_of_gangs_heed_the_time_limit_on_packing() {
    let looks_at_the_clock = |changes: Value| {
        let mut scene = Scene::new([group("a", 4, 1.0), group("b", 8, 1.5)]);
        scene.pods(6, "2", changes);
        let looks = Cell::new(0);
        let is_late = || {
            looks.set(looks.get() + 1);
            true
        };
        let effort = Effort { stop_packing: &is_late, ..Effort::FULL };
        let plan = planner::plan_with(&scene.snapshot, &mut scene.memory, &scene.config, scene.now + MINUTE, &effort);
        assert_eq!(plan.placements.len(), 6);
        looks.get()
    };
    assert!(looks_at_the_clock(member_of("gang")) > looks_at_the_clock(json!({})));
}
