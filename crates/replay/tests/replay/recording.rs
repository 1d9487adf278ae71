//! What the recorder makes of a cluster.

use model::Kind::{DaemonSet, Job, Node, Pod, ReplicaSet, StatefulSet};
use serde_json::{Value, json};

use crate::live::{Live, node, pod};

#[test]
fn alike_pods_are_one_workload_and_a_quiet_minute_is_one_line() {
    let mut live = Live::with_nodes(&["x", "y"]);
    live.run(ReplicaSet, "web", "1", &["x", "x", "y", ""]);
    let first = live.sample();
    assert_eq!((&first["workloads"][0]["nodes"], &first["replicas"]), (&json!({"x": 2, "y": 1}), &json!({"1": 4})));
    live.pass(59);
    assert_eq!((live.text.lines().count(), live.sample()), (2, json!({"at": 60})));
    live.run(ReplicaSet, "web", "1", &["x", "x", "y", "", ""]);
    assert_eq!(live.sample(), json!({"at": 61, "replicas": {"1": 5}}));
}

#[test]
fn what_a_snapshot_leaves_out_is_left_out() {
    let mut live = Live::with_nodes(&["x"]);
    let mut secretive = pod(ReplicaSet, "web", 0, "1", "x");
    secretive["metadata"]["annotations"] = json!({"token": "hunter2"});
    secretive["spec"]["containers"][0] =
        json!({"image": "hunter2", "args": ["hunter2"], "env": [{"value": "hunter2"}]});
    live.put(DaemonSet, json!({"metadata": {"name": "logs"}, "spec": {"template": secretive}}));
    live.put(Pod, secretive);
    let mut annotated = node("x");
    annotated["metadata"]["annotations"] = json!({"token": "hunter2"});
    live.put(Node, annotated);
    let first = live.sample();
    assert!(first["workloads"][0].is_object() && first["objects"][0].is_object() && first["nodes"][0].is_object());
    assert!(!live.text.contains("hunter2"), "{}", live.text);
}

#[test]
fn a_drain_is_no_change_of_the_workload() {
    let mut live = Live::with_nodes(&["x", "y"]);
    live.run(StatefulSet, "db", "1", &["x", "y"]);
    live.sample();
    let mut tainted = node("y");
    tainted["spec"] = json!({"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]});
    live.put(Node, tainted);
    live.delete(Pod, pod(StatefulSet, "db", 1, "1", "y"));
    assert_eq!(live.sample(), json!({"at": 1, "evictions": 1, "shutdowns": {"1": 0}}));
    assert_eq!(live.sample(), Value::Null);

    let mut successor = pod(StatefulSet, "db", 1, "1", "x");
    successor["status"] = json!({"phase": "Pending"});
    live.put(Pod, successor);
    live.pass(7);
    live.put(Pod, pod(StatefulSet, "db", 1, "1", "x"));
    assert_eq!(live.sample(), json!({"at": 10, "startups": {"1": 7}}));
}

#[test]
fn a_job_whose_pods_end_restarts_and_then_goes() {
    let mut live = Live::with_nodes(&["x"]);
    live.put(Pod, pod(Job, "sum", 0, "1", "x"));
    live.sample();
    live.delete(Pod, pod(Job, "sum", 0, "1", "x"));
    live.put(Pod, pod(Job, "sum", 1, "1", ""));
    assert_eq!(live.sample(), json!({"at": 1, "restarts": {"1": 1}}));
    live.delete(Pod, pod(Job, "sum", 1, "1", ""));
    assert_eq!(live.sample(), json!({"at": 2, "replicas": {"1": 0}}));
}

#[test]
fn replicas_that_never_got_a_pod_and_gated_pods_ask_for_nothing() {
    let mut live = Live::with_nodes(&["x"]);
    live.run(ReplicaSet, "web", "1", &["x"]);
    live.put(ReplicaSet, json!({"metadata": {"name": "web"}, "spec": {"replicas": 50}}));
    let mut gated = pod(Job, "sum", 0, "1", "");
    gated["spec"]["schedulingGates"] = json!([{"name": "queue"}]);
    live.put(Pod, gated);
    assert_eq!(live.sample()["replicas"], json!({"1": 1}));
    live.pass(3);
    live.put(Pod, pod(Job, "sum", 0, "1", ""));
    assert_eq!(live.sample()["replicas"], json!({"2": 1}));
}

#[test]
fn resource_claims_are_left_out_with_one_note() {
    let mut live = Live::with_nodes(&["x"]);
    let mut training = pod(Job, "train", 0, "1", "x");
    training["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    live.put(Pod, training);
    live.pass(3);
    let notes = live.recording().notes;
    assert!(notes.len() == 1 && notes[0].contains("without their resource claims"), "{notes:?}");
}
