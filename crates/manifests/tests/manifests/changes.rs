//! Workloads that change while they run: rollouts, fewer replicas, and more load.

use manifests::{Inventory, Load};
use model::{Cluster, Kind, PodState};
use serde_json::{Value, json};

use crate::{apply, pods};

fn template(cpu: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
}

fn workload(kind: &str, replicas: impl Into<Value>, cpu: &str) -> Value {
    let spec = json!({"replicas": replicas.into(), "template": template(cpu)});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

/// A live cluster with one pod of `web` on each of these nodes. Its template asks for one CPU.
fn running(kind: Kind, nodes: &[&str], pod_cpu: &str) -> Inventory {
    let mut inventory = Inventory::default();
    let mut controller = workload(kind.name(), nodes.len(), "1");
    if kind == Kind::ReplicaSet {
        controller["metadata"]["name"] = "web-5d4f".into();
        controller["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = "5d4f".into();
    }
    inventory.observe(kind, &controller.to_string());
    for (number, node) in nodes.iter().enumerate() {
        let size = json!({"allocatable": {"cpu": "4", "pods": "110"}});
        inventory.observe(Kind::Node, &json!({"metadata": {"name": node}, "status": size}).to_string());
        let owner = json!({"apiVersion": "apps/v1", "kind": kind.name(), "name": controller["metadata"]["name"], "controller": true});
        let mut pod = template(pod_cpu);
        pod["metadata"] = controller["spec"]["template"]["metadata"].clone();
        pod["metadata"]["name"] = format!("web-{number}").into();
        pod["metadata"]["ownerReferences"] = json!([owner]);
        pod["spec"]["nodeName"] = (*node).into();
        inventory.observe(Kind::Pod, &pod.to_string());
    }
    inventory
}

fn after(mut inventory: Inventory, manifest: &Value) -> Inventory {
    apply(&mut inventory, &manifest.to_string()).unwrap();
    inventory
}

/// The numbers of bound and of pending pods.
fn counts(cluster: &Cluster) -> [usize; 2] {
    let bound = cluster.pods().filter(|pod| matches!(pod.state, PodState::Bound(_))).count();
    [bound, cluster.unbound_pods.len()]
}

#[test]
fn new_requests_or_rules_replace_the_pods_and_a_sidecar_alone_does_not() {
    let with_sidecars = || running(Kind::ReplicaSet, &["a", "b"], "1100m");
    let same = after(with_sidecars(), &workload("Deployment", 2, "1000m"));
    assert_eq!((counts(&same.cluster), same.notes), ([2, 0], vec![]));

    let mut selective = workload("Deployment", 2, "1");
    selective["spec"]["template"]["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    for changed in [workload("Deployment", 2, "64"), workload("Deployment", 2, "100m"), selective] {
        let inventory = after(with_sidecars(), &changed);
        assert_eq!(pods(&inventory), ["default/web-2", "default/web-3"]);
        assert!(inventory.notes.concat().contains("injected sidecar"), "{:?}", inventory.notes);
    }
    let mut paused = workload("Deployment", 2, "64");
    paused["spec"]["paused"] = true.into();
    assert_eq!(counts(&after(with_sidecars(), &paused).cluster), [2, 0]);
}

#[test]
fn without_the_earlier_template_the_pods_are_compared() {
    let from_a_snapshot = || {
        let mut kept = Inventory::keeping_objects();
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
        let mut pod = template("1");
        pod["metadata"] = json!({"name": "p", "ownerReferences": [owner]});
        pod["spec"]["nodeName"] = "a".into();
        pod["spec"]["tolerations"] = json!([{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]);
        kept.observe(Kind::Pod, &pod.to_string());
        let mut restored = Inventory::default();
        restored.restore(&kept.capture());
        restored
    };
    for (cpu, is_stored, expected) in
        [("1", false, [1, 0]), ("500m", false, [0, 1]), ("500m", true, [1, 0]), ("2", true, [0, 1])]
    {
        let mut deployment = workload("Deployment", 1, cpu);
        if is_stored {
            deployment["status"] = json!({"observedGeneration": 1});
        }
        assert_eq!(counts(&after(from_a_snapshot(), &deployment).cluster), expected, "{deployment}");
    }
}

#[test]
fn the_surge_follows_the_strategy() {
    for (strategy, steps) in [
        (json!({}), vec![[8, 5], [3, 10]]),
        (json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}), vec![[10, 1], [1, 10]]),
        (json!({"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}), vec![[10, 10], [10, 10]]),
        (json!({"rollingUpdate": {"maxSurge": 0}}), vec![]),
        (json!({"type": "Recreate"}), vec![]),
    ] {
        let mut deployment = workload("Deployment", 10, "2");
        deployment["spec"]["strategy"] = strategy;
        let Inventory { cluster, rollouts, .. } = after(running(Kind::ReplicaSet, &["a"; 10], "1"), &deployment);
        assert_eq!(counts(&cluster), [0, 10]);
        assert_eq!(rollouts.steps(&cluster).iter().map(counts).collect::<Vec<_>>(), steps, "{deployment}");
    }
}

#[test]
fn fewer_replicas_thin_out_the_most_crowded_node_and_none_given_change_nothing() {
    let three = || running(Kind::ReplicaSet, &["a", "b", "b"], "1");
    assert_eq!(pods(&after(three(), &workload("Deployment", 2, "1"))), ["default/web-0@a", "default/web-2@b"]);
    assert_eq!(counts(&after(three(), &workload("Deployment", 0, "1")).cluster), [0, 0]);
    assert_eq!(counts(&after(three(), &workload("Deployment", Value::Null, "1")).cluster), [3, 0]);
}

#[test]
fn a_stateful_set_loses_its_last_pods_and_keeps_those_below_its_partition() {
    let three = || running(Kind::StatefulSet, &["a", "b", "c"], "1");
    let mut set = workload("StatefulSet", 2, "2");
    assert_eq!(pods(&after(three(), &set)), ["default/web-0", "default/web-1"]);
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 1}});
    assert_eq!(pods(&after(three(), &set)), ["default/web-0@a", "default/web-1"]);
    set["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    assert_eq!(pods(&after(three(), &set)), ["default/web-0@a", "default/web-1@b"]);
}

#[test]
fn a_daemon_set_is_replaced_in_place_and_a_lack_of_room_is_noted() {
    let inventory = after(running(Kind::DaemonSet, &["a"], "1"), &workload("DaemonSet", Value::Null, "5"));
    assert_eq!(pods(&inventory), ["default/web-a@a"]);
    assert!(inventory.notes.concat().contains("would wait or preempt others: a."), "{:?}", inventory.notes);
}

#[test]
fn the_load_reaches_workloads_with_and_without_a_manifest() {
    let target = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 70});
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"}, "spec": target});
    for (scale, peak, expected) in
        [(Some(1.1), false, [50, 5]), (Some(0.01), false, [1, 0]), (Some(9.0), true, [50, 20])]
    {
        for files in [json!([autoscaler]), json!([autoscaler, workload("Deployment", 50, "1")])] {
            let mut inventory = running(Kind::ReplicaSet, &["a"; 50], "1");
            inventory.load = Load { scale, peak };
            assert_eq!(counts(&after(inventory, &files).cluster), expected, "{scale:?} {files}");
        }
    }
    let mut inventory = running(Kind::ReplicaSet, &["a"], "1");
    inventory.load.scale = Some(1e12);
    assert!(apply(&mut inventory, &autoscaler.to_string()).unwrap_err().ends_with("the limit of 500000 pods"));
}

#[test]
fn a_cron_job_runs_once_at_the_peak() {
    for (peak, suspend, active, expected) in [
        (true, false, json!([]), 3),
        (false, false, json!([]), 0),
        (true, true, json!([]), 0),
        (true, false, json!([{}]), 0),
    ] {
        let spec = json!({"suspend": suspend, "jobTemplate": {"spec": {"parallelism": 3, "template": template("1")}}});
        let cron_job = json!({
            "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "c"}, "spec": spec, "status": {"active": active},
        });
        let mut inventory = Inventory::default();
        inventory.load.peak = peak;
        assert_eq!(pods(&after(inventory, &cron_job)).len(), expected, "{cron_job}");
    }
}
