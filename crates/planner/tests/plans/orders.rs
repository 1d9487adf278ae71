//! Requests that fail, and machines that do not come.

use model::{Failure, LaunchFailure};
use planner::*;
use serde_json::json;

use crate::scene::*;

fn one_pod_and_a_fallback() -> Scene {
    let mut scene = Scene::new([group("cheap", 4, 1.0), group("dear", 4, 2.0)]);
    scene.pods(1, "1", json!({}));
    scene
}

#[test]
fn an_unknown_outcome_is_neither_repeated_nor_bought_elsewhere_until_it_has_failed() {
    let mut scene = one_pod_and_a_fallback();
    let plan = scene.plan();
    scene.send(&plan, &Answer::Unknown);
    assert_eq!(bought(&scene.plan_after(MINUTE / 3)), []);
    assert_eq!(bought(&scene.plan_after(MINUTE / 3)), [("dear", 1)]);
}

#[test]
fn a_lost_request_to_the_only_group_is_sent_once_more_without_a_backoff() {
    let mut scene = Scene::new([group("only", 4, 1.0)]);
    scene.pods(1, "1", json!({}));
    for _ in 0..2 {
        let plan = scene.plan_after(MINUTE);
        assert_eq!(bought(&plan), [("only", 1)]);
        scene.send(&plan, &Answer::Unknown);
    }
    assert!(matches!(scene.plan_after(MINUTE).groups[0].skip, Some(Skip::Backoff { .. })));
}

#[test]
fn a_machine_deleted_by_hand_does_not_hide_our_request() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.node("a", "old", json!({"spec": {"unschedulable": true}}));
    scene.pods(1, "1", json!({}));
    let plan = scene.plan();
    scene.send(&plan, &Answer::Done);
    scene.delete_node("a", "old");
    assert_eq!(scene.plan().groups[0].on_order, 1);
    assert_eq!(scene.plan_after(5 * MINUTE).failures, []);
}

#[test]
fn failing_groups_do_not_take_turns_before_an_untried_one() {
    let mut scene = Scene::new([group("a", 4, 1.0), group("b", 4, 2.0), group("c", 4, 3.0)]);
    scene.pods(1, "1", json!({}));
    for expected in ["a", "b", "c", "a", "b"] {
        // Every backoff has run out by then.
        let plan = scene.plan_after(40 * MINUTE);
        assert_eq!(bought(&plan), [(expected, 1)]);
        scene.send(&plan, &Answer::Refused(Failure::default()));
    }
}

#[test]
fn work_under_way_stretches_the_deadline_up_to_three_times() {
    let mut scene = one_pod_and_a_fallback();
    scene.machine("cheap", "slow").in_progress = true;
    scene.plan();
    let plan = scene.plan_after(44 * MINUTE);
    assert!(plan.scale_ups.is_empty() && plan.repairs.is_empty());
    let plan = scene.plan_after(2 * MINUTE);
    assert_eq!(bought(&plan), [("dear", 1)]);
    assert!(matches!(plan.repairs[..], [Repair::RemoveInstances { failed: false, .. }]));
}

#[test]
fn a_failed_machine_whose_error_goes_away_is_still_removed() {
    let mut scene = one_pod_and_a_fallback();
    scene.machine("cheap", "failed").failure = Some(Failure::default());
    scene.plan();
    scene.group("cheap").instances[0].failure = None;
    assert_eq!(scene.plan().groups[0].on_order, 0);
    scene.snapshot.cluster.unbound_pods = Default::default();
    assert!(matches!(scene.plan_after(MINUTE).repairs[..], [Repair::RemoveInstances { .. }]));
}

#[test]
fn a_launch_failure_counts_once_and_its_order_is_cancelled() {
    let mut scene = one_pod_and_a_fallback();
    let plan = scene.plan();
    scene.send(&plan, &Answer::Done);
    scene.group("cheap").launch_failure = Some(LaunchFailure { id: "activity-1".into(), failure: Failure::default() });
    let plan = scene.plan();
    assert_eq!((bought(&plan), plan.failures.len()), (vec![("dear", 1)], 1));
    let plan = scene.plan_after(MINUTE);
    assert!(plan.failures.is_empty());
    assert_eq!(plan.repairs, [Repair::CancelOrder { group: "cheap".into(), count: 1 }]);
}

#[test]
fn a_machine_stays_while_a_node_could_be_it_whatever_our_clock_says() {
    let mut scene = one_pod_and_a_fallback();
    scene.plan();
    scene.machine("cheap", "one");
    scene.plan();
    // By our clock this Node is a day older than the machine.
    let metadata = json!({"name": "nameless", "creationTimestamp": (scene.now - 1440 * MINUTE).to_string()});
    scene.add(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
    assert_eq!(scene.plan_after(60 * MINUTE).repairs, []);
}

#[test]
fn a_node_that_was_there_before_the_order_does_not_shield_a_lost_machine() {
    let mut scene = one_pod_and_a_fallback();
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    scene.add(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "control-plane"}, "status": status}));
    scene.plan();
    scene.machine("cheap", "one");
    scene.plan();
    assert!(matches!(scene.plan_after(60 * MINUTE).repairs[..], [Repair::RemoveInstances { .. }]));
}

#[test]
fn ids_in_other_spellings_match_their_machines() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    for (name, id) in [("one", "CLOUD://ONE"), ("two", "other://region/two"), ("three", "")] {
        scene.node("a", name, json!({"spec": {"providerID": id}}));
    }
    let status = &scene.plan().groups[0];
    assert_eq!((status.counts.ready, status.on_order), (3, 0));
}

#[test]
fn unready_nodes_halt_scaling_only_if_a_group_lists_them() {
    let mut scene = one_pod_and_a_fallback();
    for name in ["d1", "d2", "d3", "d4"] {
        scene.node("dear", name, json!({"status": {"conditions": []}}));
    }
    assert_eq!(scene.plan().cluster.halt, Some(Halt::Unhealthy { unready: 4, total: 4 }));
    (scene.group("dear").target, scene.group("dear").instances) = Default::default();
    assert_eq!(bought(&scene.plan()), [("cheap", 1)]);
}

#[test]
fn a_node_that_joined_while_its_group_was_unreadable_is_not_bought_again_after_a_restart() {
    let mut scene = one_pod_and_a_fallback();
    scene.machine("cheap", "new");
    scene.plan();
    scene.young_node("cheap", "new", json!({"status": {"conditions": []}}));
    scene.group("cheap").error = Some("unreachable".to_owned());
    assert_eq!(bought(&scene.plan()), []);

    let mut memory = Memory::restore(&scene.memory.save(scene.now), scene.now).unwrap();
    *scene.group("cheap") =
        model::Group { id: "cheap".into(), error: Some("unreachable".to_owned()), ..group("cheap", 4, 1.0) };
    assert_eq!(bought(&plan(&scene.snapshot, &mut memory, &scene.config, scene.now)), []);
}

#[test]
fn a_claimed_node_whose_machine_is_shown_as_being_deleted_leaves_no_order_behind() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.scale_down.enabled = false;
    for name in ["going", "staying"] {
        scene.node("a", name, json!({"spec": {"providerID": format!("other://vm-{name}")}}));
        scene.group("a").claimed_nodes.push(name.into());
    }
    scene.plan();
    let node = scene.snapshot.cluster.nodes["going"].clone();
    scene.memory.deleting(&"a".into(), &node.provider_id, Some(&node));
    scene.memory.deleted(&"a".into(), &node.provider_id, &Answer::Done, scene.now);
    scene.group("a").instances[0].state = model::InstanceState::Deleting;
    scene.group("a").target = 1;
    let nodes = std::sync::Arc::make_mut(&mut scene.snapshot.cluster.nodes);
    nodes.insert("going".into(), model::Node { ready: false, ..(*node).clone() }.into());

    scene.plan();
    let plan = scene.plan_after(16 * MINUTE);
    assert_eq!((plan.failures, plan.repairs), (vec![], vec![]));
}

#[test]
fn a_claimed_node_that_someone_else_deletes_is_not_mistaken_for_its_sibling() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.scale_down.enabled = false;
    for name in ["going", "staying"] {
        scene.node("a", name, json!({"spec": {"providerID": format!("other://vm-{name}")}}));
        scene.group("a").claimed_nodes.push(name.into());
    }
    scene.plan();
    scene.delete_node("a", "going");
    scene.plan();
    let plan = scene.plan_after(16 * MINUTE);
    assert_eq!((plan.failures, plan.repairs), (vec![], vec![]));
}

#[test]
fn a_cancellation_that_has_not_shown_is_not_repeated_while_it_might_still_land() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.group("a").target = 1;
    scene.plan();
    let cancel = [Repair::CancelOrder { group: "a".into(), count: 1 }];
    assert_eq!(scene.plan_after(16 * MINUTE).repairs, cancel);
    scene.memory.cancelling(&"a".into(), &scene.config, scene.now);
    scene.memory.cancelled(&"a".into(), scene.now);
    assert_eq!(scene.plan_after(14 * MINUTE).repairs, []);
    assert_eq!(scene.plan_after(2 * MINUTE).repairs, cancel);
}

#[test]
fn a_marked_node_is_not_deleted_while_its_group_claims_it() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.snapshot.cloud.leaves_nodes_behind = true;
    let marks = json!({model::well_known::DELETION_REQUESTED: (scene.now.0 / 1000).to_string()});
    let node = json!({
        "metadata": {"annotations": marks},
        "spec": {"providerID": "other://vm-silent"},
        "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]},
    });
    scene.node("a", "silent", node);
    let deletion = Repair::DeleteNode { node: "silent".into() };
    scene.group("a").claimed_nodes.push("silent".into());
    assert!(!scene.plan().repairs.contains(&deletion));
    scene.group("a").claimed_nodes.clear();
    scene.group("a").instances.clear();
    assert!(scene.plan().repairs.contains(&deletion));
}
