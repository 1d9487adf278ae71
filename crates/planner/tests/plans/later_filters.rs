//! What schedulers after Kubernetes 1.34 check.

use model::Name;
use planner::{NoScaleUp, Stay};
use serde_json::{Value, json};
use simulator::Refusal;

use crate::scene::{Scene, bought, group, removed, stay};

const RESTART_ALL: &str = "RestartAllContainersOnContainerExits";
const STORAGE: &str = "storage.k8s.io/v1";
const DRIVER: &str = "disk.example.com";

fn declaring(features: &[&str]) -> Value {
    json!({"status": {"declaredFeatures": features}})
}

fn restarting_all() -> Value {
    json!({"spec": {"initContainers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}]}})
}

/// Of two nodes, `a` runs the pod and is nearly empty.
fn two_nodes(a: Value, b: Value, pod: Value) -> Scene {
    let mut scene = Scene::new([group("g", 8, 1.0)]);
    scene.config.skip_waiting = true;
    scene.node("g", "a", a);
    scene.node("g", "b", b);
    scene.pod_on("a", "1", pod);
    scene.pod_on("b", "6", json!({}));
    scene
}

#[test]
fn a_pod_moves_only_to_a_node_that_declares_what_it_needs() {
    let in_user_namespace = json!({"spec": {"hostNetwork": true, "hostUsers": false}});
    let mounts = json!([{"name": "plain"}, {"name": "data", "bindMountOptions": ["noexec"]}]);
    for (feature, pod) in [
        (RESTART_ALL, restarting_all()),
        ("UserNamespacesHostNetworkSupport", in_user_namespace),
        ("VolumeBindMountOptions", json!({"spec": {"initContainers": [{"volumeMounts": mounts}]}})),
    ] {
        let goes =
            |a: &[&str], b: &[&str]| removed(&two_nodes(declaring(a), declaring(b), pod.clone()).plan()) == ["a"];
        assert!(goes(&[feature], &["Other", feature]));
        assert!(!goes(&[feature], &["Other"]));
        assert!(!goes(&["Other"], &[]));
        assert!(goes(&[], &[]), "a cluster that declares nothing has no such filter");
    }
}

#[test]
fn a_group_is_bought_for_a_feature_unless_its_nodes_have_lacked_it() {
    let mut scene = Scene::new([group("old", 8, 1.0), group("unknown", 8, 2.0)]);
    scene.node("old", "a", declaring(&["Other"]));
    scene.pods(1, "1", restarting_all());
    assert_eq!(bought(&scene.plan()), [("unknown", 1)]);

    scene.group("unknown").max = 0;
    let missing = vec![Name::from(RESTART_ALL)];
    let refused = NoScaleUp::Refused(Refusal::NodeFeatures { missing });
    assert!(scene.plan().unschedulable[0].reasons.iter().any(|reason| reason.why == refused));
}

#[test]
fn a_driver_that_asks_for_it_keeps_its_volumes_off_the_nodes_without_it() {
    for (prevents, is_on_b, goes) in [(true, false, false), (true, true, true), (false, false, true)] {
        let pod = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
        let mut scene = two_nodes(json!({}), json!({}), pod);
        let mut add = |api: &str, kind: &str, name: &str, spec: Value| {
            let metadata = json!({"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
            scene.add(json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}));
        };
        add(STORAGE, "CSIDriver", DRIVER, json!({"preventPodSchedulingIfMissing": prevents}));
        add(STORAGE, "CSINode", "b", json!({"drivers": [{"name": if is_on_b { DRIVER } else { "other" }}]}));
        add("v1", "PersistentVolume", "disk", json!({"csi": {"driver": DRIVER, "volumeHandle": "1"}}));
        add("v1", "PersistentVolumeClaim", "data", json!({"volumeName": "disk"}));
        let plan = scene.plan();
        if goes {
            assert_eq!(removed(&plan), ["a"]);
        } else {
            let Some(Stay::NoPlace { refusals, .. }) = stay(&plan, "a") else { panic!("{plan:#?}") };
            assert_eq!(refusals[0].0, Refusal::CsiDriverMissing { driver: DRIVER.into() });
        }
    }
}

#[test]
fn a_pod_that_is_resized_as_a_whole_holds_its_largest_size() {
    for (wanted, reason, machines) in [("1", "Deferred", 1), ("7", "Deferred", 1), ("7", "Infeasible", 0)] {
        let mut scene = Scene::new([group("g", 8, 1.0)]);
        scene.node("g", "a", json!({}));
        let actual = if wanted == "1" { "7" } else { "1" };
        let status = json!({
            "resources": {"requests": {"cpu": actual}},
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        });
        scene.pod_on("a", "0", json!({"spec": {"resources": {"requests": {"cpu": wanted}}}, "status": status}));
        scene.pods(1, "2", json!({}));
        assert_eq!(bought(&scene.plan()).len(), machines, "{wanted} {reason}");
    }
}

#[test]
fn a_numeric_toleration_holds_only_beyond_its_bound() {
    let goes = |operator: &str, value: &str| {
        let tainted = json!({"spec": {"taints": [{"key": "sla", "value": value, "effect": "NoSchedule"}]}});
        let pod = json!({"spec": {"tolerations": [{"key": "sla", "operator": operator, "value": "900"}]}});
        removed(&two_nodes(json!({}), tainted, pod).plan()) == ["a"]
    };
    assert!(goes("Gt", "950") && goes("Lt", "99"));
    assert!(!goes("Gt", "900") && !goes("Lt", "950"));
    assert!(!goes("Gt", "0950") && !goes("Gt", "high"));
}

#[test]
fn a_resize_as_a_whole_leaves_alone_what_only_the_containers_ask_for() {
    let smaller = json!({"cpu": "5", "memory": "2Gi"});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "resized"},
        "spec": {"resources": {"requests": {"cpu": "4"}}, "containers": [{"resources": {"requests": {"memory": "12Gi"}}}]},
        "status": {"resources": {"requests": smaller}, "allocatedResources": smaller},
    });
    let decoded = model::decode::decode_value(&pod, &mut model::Interner::default()).unwrap();
    let Some(model::decode::Body::Pod(pod)) = decoded.body else { panic!("{:?}", decoded.flaw) };
    assert_eq!((pod.class.requests.cpu(), pod.class.requests.memory()), (5000, 12 << 30));
}

#[test]
fn the_cores_that_a_pod_holds_through_a_claim_are_taken() {
    let mut scene = two_nodes(json!({}), json!({}), json!({}));
    assert_eq!(removed(&scene.plan()), ["a"]);

    let mut scene = two_nodes(json!({}), json!({}), json!({}));
    let claimed = json!([{"resourceClaimName": "cores", "resources": {"cpu": "1500m"}}]);
    scene.pod_on("b", "100m", json!({"status": {"nodeAllocatableResourceClaimStatuses": claimed}}));
    assert!(removed(&scene.plan()).is_empty());
}
