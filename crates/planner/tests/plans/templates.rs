//! What the next node of a group is taken to be, and when a new one has started.

use model::{GroupSpec, Template};
use planner::*;
use serde_json::json;

use crate::scene::*;

fn taint(key: &str) -> serde_json::Value {
    json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}})
}

#[test]
fn a_node_that_is_smaller_than_promised_corrects_the_template_for_good() {
    let mut scene = Scene::new([group("liar", 8, 1.0), group("honest", 8, 2.0)]);
    scene.young_node("liar", "first", json!({"status": {"allocatable": {"cpu": "4"}}}));
    scene.pods(1, "6", json!({}));
    assert_eq!(bought(&scene.plan()), [("honest", 1)]);
    scene.delete_node("liar", "first");
    assert_eq!(bought(&scene.plan_after(600 * MINUTE)), [("honest", 1)]);

    scene.group("liar").template = group("liar", 16, 1.0).template;
    assert_eq!(bought(&scene.plan()), [("liar", 1)]);
}

#[test]
fn a_smaller_node_teaches_while_it_starts_and_after_it_has_gone() {
    let mut scene = Scene::new([group("a", 8, 1.0)]);
    scene.node("a", "old", json!({"spec": {"unschedulable": true}}));
    scene.pods(1, "6", json!({}));
    let smaller = json!({"allocatable": {"cpu": "4"}});
    scene.young_node("a", "new", json!({"status": smaller, "spec": taint("network")["spec"]}));
    assert_eq!(bought(&scene.plan()), []);
    scene.young_node("a", "new", json!({"status": smaller}));
    scene.plan();
    scene.delete_node("a", "new");
    assert_eq!(bought(&scene.plan()), []);
}

#[test]
fn a_late_gpu_is_waited_for_even_while_other_pods_run() {
    let mut gpu = group("gpu", 8, 1.0);
    gpu.template.as_mut().unwrap().allocatable.set("nvidia.com/gpu", 1);
    let mut scene = Scene::new([gpu]);
    scene.young_node("gpu", "first", json!({"status": {"allocatable": {"nvidia.com/gpu": "0"}}}));
    scene.pod_on("first", "1", json!({}));
    scene.pods(1, "1", json!({"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]}}));
    let plan = scene.plan_after(5 * MINUTE);
    assert_eq!((bought(&plan), plan.groups[0].on_order, plan.placements.len()), (vec![], 1, 1));
    // It never came, so the group is known not to have one.
    let plan = scene.plan_after(15 * MINUTE);
    assert_eq!((bought(&plan), plan.unschedulable.len()), (vec![], 1));
}

#[test]
fn a_pod_that_tolerates_everything_does_not_end_a_start() {
    let mut scene = Scene::new([group("a", 4, 1.0), group("b", 4, 2.0)]);
    scene.young_node("a", "first", taint("node.cilium.io/agent-not-ready"));
    scene.pod_on("first", "1", json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    scene.pods(1, "1", json!({}));
    assert_eq!(bought(&scene.plan()), []);
}

#[test]
fn a_taint_is_learned_only_if_every_node_came_with_it() {
    let mut scene = Scene::new([group("all", 4, 1.0), group("later", 4, 2.0), group("some", 4, 2.0)]);
    scene.node("all", "a1", taint("dedicated"));
    scene.node("later", "l1", json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}}));
    scene.node("some", "s1", json!({}));
    scene.node("some", "s2", taint("maintenance"));
    scene.plan();
    let mut tainted = taint("maintenance");
    tainted["metadata"] = json!({"creationTimestamp": "2026-01-01T00:00:00Z"});
    scene.node("later", "l1", tainted);
    let taints: Vec<_> =
        scene.plan().groups.iter().map(|group| group.template.as_ref().unwrap().node.taints.len()).collect();
    assert_eq!(taints, [1, 0, 0]);
}

#[test]
fn an_empty_template_is_named_and_can_be_overridden() {
    let mut scene = Scene::new([model::Group { template: Some(Template::default()), ..group("vm", 4, 1.0) }]);
    scene.pods(1, "1", json!({}));
    let lacks = vec!["cpu".into(), "memory".into(), "pods".into()];
    assert_eq!(scene.plan().unschedulable[0].reasons[0].why, NoScaleUp::Skipped(Skip::EmptyTemplate { lacks }));
    let spec: GroupSpec = model::document::parse("{id: vm, template: {allocatable: {cpu: 2, memory: 4Gi}}}").unwrap();
    scene.config.groups = vec![spec];
    assert_eq!(bought(&scene.plan()), [("vm", 1)]);
}

#[test]
fn daemon_sets_and_static_pods_take_room_on_new_nodes() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.node("a", "first", json!({"spec": {"unschedulable": true}}));
    scene.pod_on("first", "1", json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}}));
    let template = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}});
    scene.add(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": {"template": template}}));
    scene.pods(6, "1", json!({}));
    assert_eq!(bought(&scene.plan()), [("a", 3)]);
}
