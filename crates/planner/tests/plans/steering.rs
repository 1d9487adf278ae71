//! Which pods are nominated where, and what a nomination hides.

use planner::{Answer, IgnoreReason, Plan};
use serde_json::{Value, json};

use crate::scene::{Scene, bought, group};

fn steering() -> Scene {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.scale_up.steer_pods = true;
    scene
}

fn register(scene: &mut Scene, name: &str) {
    let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
    scene.young_node("a", name, json!({"spec": {"taints": [taint]}}));
}

fn nominated(plan: &Plan) -> Vec<String> {
    let mut all: Vec<String> =
        plan.nominations.iter().map(|one| format!("{}:{}", one.pod.key.name, one.node)).collect();
    all.sort();
    all
}

#[test]
fn a_pod_is_nominated_once_its_node_registers_and_keeps_that_node() {
    let mut scene = steering();
    scene.pods(2, "3", json!({}));
    let plan = scene.plan();
    assert_eq!((bought(&plan), nominated(&plan).len()), (vec![("a", 2)], 0));
    scene.send(&plan, &Answer::Done);

    register(&mut scene, "second");
    assert_eq!(nominated(&scene.plan()), ["pod-1:second"]);
    register(&mut scene, "first");
    assert_eq!(nominated(&scene.plan()), ["pod-1:second", "pod-2:first"]);
}

#[test]
fn a_pod_whose_nomination_nobody_would_clear_gets_none() {
    for spec in [json!({"preemptionPolicy": "Never"}), json!({"schedulerName": "batch"})] {
        let mut scene = steering();
        register(&mut scene, "new");
        scene.pods(1, "1", json!({"spec": spec}));
        scene.pods(1, "1", json!({}));
        assert_eq!(nominated(&scene.plan()), ["pod-2:new"], "{spec}");
    }
}

/// The pod has a high priority and is nominated to a full node, whose other pod has `changes`.
fn nominated_to_full_node(changes: Value) -> Plan {
    let mut scene = steering();
    scene.node("a", "full", json!({}));
    scene.pod_on("full", "4", changes);
    scene.pods(1, "3", json!({"spec": {"priority": 10}, "status": {"nominatedNodeName": "full"}}));
    scene.plan()
}

#[test]
fn only_a_preemption_keeps_a_nominated_pod_from_buying() {
    assert_eq!(bought(&nominated_to_full_node(json!({}))), [("a", 1)]);

    let plan = nominated_to_full_node(json!({"metadata": {"deletionTimestamp": "2027-01-15T08:01:00Z"}}));
    assert_eq!((bought(&plan), nominated(&plan)), (vec![], vec![]));
    assert_eq!(plan.ignored[0].why, IgnoreReason::Nominated { node: "full".into() });
}
