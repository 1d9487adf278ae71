//! Pods in large numbers, on a control plane that has no scheduler, controllers or kubelets.

use futures::{StreamExt, stream};
use model::{Name, Resources};
use serde_json::{Value, json};
use testbed::{Api, objects, path_of};

const STATUS: &str = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";
const REQUESTS_AT_ONCE: usize = 16;

/// A pod's labels and spec, about as large as those in production. `rules` are more fields of the spec.
pub fn template(app: &str, requests: &Resources, rules: Value) -> Value {
    let setting = |n| json!({"name": format!("SETTING_{n}"), "value": format!("https://{app}.example.invalid/{n}")});
    let container = json!({
        "name": "main",
        "image": "example.invalid/app:1",
        "resources": {"requests": requests, "limits": requests},
        "env": (0..12).map(setting).collect::<Vec<_>>(),
        "ports": [{"containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    });
    json!({"metadata": {"labels": {"app": app}}, "spec": objects::merged(json!({"containers": [container]}), rules)})
}

pub fn apart(app: &str) -> Value {
    let term = json!({"topologyKey": model::well_known::HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

pub fn spread(app: &str, key: &str, skew: u32) -> Value {
    json!({"topologySpreadConstraints": [{
        "topologyKey": key,
        "maxSkew": skew,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": app}},
    }]})
}

/// A ReplicaSet with a pod for each of `nodes`, named `APP-0` and so on. One without a node has been turned down.
pub async fn add_replicas(api: &Api, app: &str, template: Value, nodes: Vec<Option<Name>>) {
    let spec = json!({"replicas": nodes.len(), "selector": {"matchLabels": {"app": app}}, "template": template});
    let uid =
        &api.create(&objects::namespaced("apps/v1", "ReplicaSet", app, json!({"spec": spec}))).await["metadata"]["uid"];
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": uid, "controller": true});
    let add = async |(number, node): (usize, Option<Name>)| {
        let own = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": node}});
        let pod = objects::namespaced("v1", "Pod", &format!("{app}-{number}"), objects::merged(template.clone(), own));
        api.create(&pod).await;
        if node.is_some() { start(api, &pod).await } else { turn_down(api, &pod).await }
    };
    stream::iter(nodes.into_iter().enumerate()).for_each_concurrent(REQUESTS_AT_ONCE, add).await;
}

async fn start(api: &Api, pod: &Value) {
    let stages = ["PodScheduled", "Initialized", "ContainersReady", "Ready"];
    let container = json!({
        "name": "main",
        "ready": true,
        "restartCount": 0,
        "image": "example.invalid/app:1",
        "imageID": format!("example.invalid/app@sha256:{}", "0".repeat(64)),
        "containerID": format!("containerd://{}", "0".repeat(64)),
        "state": {"running": {}},
    });
    let conditions = stages.map(|stage| json!({"type": stage, "status": "True"}));
    let status = json!({"phase": "Running", "conditions": conditions, "containerStatuses": [container]});
    api.patch(&format!("{}/status", path_of(pod)), &json!({"status": status})).await;
}

pub async fn turn_down(api: &Api, pod: &Value) {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    api.patch(&format!("{}/status", path_of(pod)), &json!({"status": {"conditions": [condition]}})).await;
}

/// Whether the autoscaler's status counts this many nodes.
pub async fn status_counts(api: &Api, nodes: usize) -> bool {
    let status = api.find(STATUS).await.unwrap_or_default();
    status["data"]["status"].as_str().is_some_and(|text| text.contains(&format!("total: {nodes}\n")))
}

/// Takes away what an autoscaler has left, for the next one.
pub async fn tidy(api: &Api) {
    let draining = api.tainted("ToBeDeletedByClusterAutoscaler").await;
    assert!(draining.is_empty(), "drains have changed the cluster: give a longer --scale-down-unneeded-time");
    api.call("DELETE", STATUS, None).await;
    for name in api.tainted("DeletionCandidateOfClusterAutoscaler").await {
        api.patch(&format!("/api/v1/nodes/{name}"), &json!({"spec": {"taints": null}})).await;
    }
}
