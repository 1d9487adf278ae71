//! The crate against a real API server, and against a scripted one for old versions and faults.

#![allow(clippy::unwrap_used, reason = "test code")]

mod calls;
mod connecting;
mod credentials;
mod leases;
mod opt_ins;
mod script;
mod watches;
mod writers;

use std::path::PathBuf;

use cluster::{Client, Connection, EventOptions};
use serde_json::json;
use testbed::ControlPlane;

async fn connect(kubeconfig: PathBuf) -> Client {
    Connection { kubeconfig: Some(kubeconfig), ..Connection::default() }.connect().await.unwrap()
}

/// A client with no more than the narrowest published role allows.
async fn narrow_client(plane: &ControlPlane) -> Client {
    let rule = |group, resources: &str, verbs: &str| {
        let words = |text: &str| json!(text.split(' ').collect::<Vec<_>>());
        json!({"apiGroups": [group], "resources": words(resources), "verbs": words(verbs)})
    };
    let named = |rule, name| testbed::objects::merged(rule, json!({"resourceNames": [name]}));
    let rules = json!([
        rule("", "nodes", "get list watch update"),
        rule("", "pods", "get list watch"),
        rule("", "pods/eviction configmaps", "create"),
        rule("", "replicationcontrollers persistentvolumes persistentvolumeclaims", "list watch"),
        rule("", "events", "create patch"),
        rule("apps", "daemonsets replicasets statefulsets", "list watch"),
        rule("batch", "jobs", "list watch"),
        rule("policy", "poddisruptionbudgets", "list watch"),
        rule("storage.k8s.io", "storageclasses csinodes", "list watch"),
        rule("coordination.k8s.io", "leases", "create"),
        named(rule("coordination.k8s.io", "leases", "get update"), "cluster-autoscaler"),
        named(rule("", "configmaps", "get update"), "status"),
        named(rule("", "configmaps", "get"), model::well_known::PRIORITY_CONFIG_MAP),
    ]);
    plane.grant(rules).await;
    connect(plane.limited_kubeconfig()).await
}

fn event_options() -> EventOptions {
    EventOptions {
        namespace: "kube-system".into(),
        status_config_map: Some("status".into()),
        lease: "cluster-autoscaler".into(),
        record_duplicates: true,
    }
}
