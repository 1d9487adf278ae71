//! No eviction fails a Job, and none is moved to save money.

use model::well_known::{RETIRE, SAFE_TO_EVICT};
use planner::{Blocker, ConsolidationConfig, Hold, Stay};
use serde_json::{Value, json};

use crate::scene::{Scene, blocker, group, merge, removed};

fn add_job(scene: &mut Scene, mut job: Value) {
    merge(&mut job, json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}}));
    scene.add(job);
}

fn job_pod(annotations: Value) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "train", "controller": true});
    json!({"metadata": {"ownerReferences": [owner], "annotations": annotations}})
}

/// Three nodes that could all go run one pod of the Job each.
fn spread_out(job: Value, annotations: &Value) -> Scene {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.skip_waiting = true;
    add_job(&mut scene, job);
    scene.node("a", "busy", json!({}));
    scene.pod_on("busy", "2500m", json!({}));
    for node in ["x", "y", "z"] {
        scene.node("a", node, json!({}));
        scene.pod_on(node, "100m", job_pod(annotations.clone()));
    }
    scene
}

#[test]
fn a_job_loses_no_more_pods_than_it_survives() {
    let disruption = |action| json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
    let exit = |operator, code| json!({"action": "FailJob", "onExitCodes": {"operator": operator, "values": [code]}});
    let policy = |limit, rules| json!({"spec": {"backoffLimit": limit, "podFailurePolicy": {"rules": rules}}});
    let cases = [
        (json!({}), 3),
        (json!({"spec": {"backoffLimit": 0}}), 0),
        (json!({"spec": {"backoffLimit": 2}}), 2),
        (json!({"status": {"failed": 4, "uncountedTerminatedPods": {"failed": ["uid"]}}}), 1),
        (json!({"spec": {"backoffLimit": 2147483647, "backoffLimitPerIndex": 0}}), 0),
        (json!({"spec": {"backoffLimit": 2}, "status": {"terminating": 1}}), 1),
        (policy(6, json!([exit("In", 1)])), 0),
        (json!({"spec": {"activeDeadlineSeconds": 600}}), 0),
        (policy(0, json!([disruption("Ignore")])), 3),
        (policy(1, json!([disruption("Count"), disruption("Ignore")])), 1),
        (policy(6, json!([disruption("FailJob")])), 0),
        (policy(6, json!([exit("In", 42)])), 3),
        (policy(6, json!([exit("NotIn", 42), disruption("Ignore")])), 0),
    ];
    for (job, removals) in cases {
        let plan = spread_out(job.clone(), &json!({})).plan();
        assert_eq!(removed(&plan).len(), removals, "{job}");
        if removals < 3 {
            assert_eq!(blocker(&plan, "z"), Some(&Blocker::JobWouldFail { job: "train".into() }), "{job}");
        }
    }
}

#[test]
fn pods_that_are_safe_to_evict_go_whatever_becomes_of_their_job() {
    let mut scene = spread_out(json!({"spec": {"backoffLimit": 0}}), &json!({SAFE_TO_EVICT: "true"}));
    assert_eq!(removed(&scene.plan()).len(), 3);
}

#[test]
fn consolidation_moves_a_job_only_if_it_is_safe_to_evict() {
    for (annotations, removals) in [(json!({}), 0), (json!({SAFE_TO_EVICT: "true"}), 1)] {
        let mut scene = Scene::new([group("large", 16, 4.0), group("small", 4, 1.0)]);
        scene.config.skip_waiting = true;
        scene.config.consolidation = Some(ConsolidationConfig::default());
        add_job(&mut scene, json!({}));
        scene.node("large", "old", json!({}));
        scene.pod_on("old", "1", job_pod(annotations));
        assert_eq!(removed(&scene.plan()).len(), removals);
    }
}

#[test]
fn retiring_two_nodes_together_costs_a_job_no_more_than_it_survives() {
    for min in [0, 2] {
        let mut scene = Scene::new([group("a", 4, 1.0)]);
        scene.group("a").min = min;
        scene.config.retirement.max_parallelism = 2;
        add_job(&mut scene, json!({"spec": {"backoffLimit": 1}}));
        for node in ["x", "y"] {
            scene.node("a", node, json!({"metadata": {"annotations": {RETIRE: "true"}}}));
            scene.pod_on(node, "3", job_pod(json!({})));
        }
        let plan = scene.plan();
        assert_eq!(plan.retirement.unwrap().status.replacement.buy, [("a".into(), 1)]);
        let hold = &plan.retiring[1].hold;
        let Some(Hold::Kept { why: Stay::Blocked { blocker, .. } }) = hold else { panic!("{hold:?}") };
        assert_eq!(*blocker, Blocker::JobWouldFail { job: "train".into() });
    }
}
