//! Commands on a real API server. No scheduler runs, so pods stay as they are made.

use std::{sync::Arc, time::Duration};

use fake_externalgrpc::{FakeServer, Format};
use model::Group;
use provider_testkit::in_memory::{Fault, InMemory, group};
use serde_json::{Value, json};
use testbed::{ControlPlane, Options, holds_for, objects, until};

use super::{fails, fields, json, output, purchases, run_line};
use crate::harness::{Autoscaler, path_flag};

const STATUS: &str = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";

/// Group `a` has two nodes of 4 CPUs, of which `a-2` is empty. Group `b` has none. The pod `huge` fits neither.
struct Scene {
    plane: ControlPlane,
    cloud: Arc<InMemory>,
    /// The flags that name the cluster, and those that name the provider.
    cluster: String,
    provider: String,
    _server: FakeServer,
}

impl Scene {
    async fn start() -> Self {
        let plane = ControlPlane::start(Options::default()).await;
        let cloud = Arc::new(InMemory::new([Group { target: 2, ..group("a", 0, 5) }, group("b", 0, 3)]));
        cloud.settle();
        for node in cloud.nodes() {
            plane.create(&objects::node_from(&node)).await;
            plane.patch(&format!("/api/v1/nodes/{}", node.name), &json!({"spec": {"taints": null}})).await;
        }
        let mut busy = objects::merged(objects::pod("busy", "3", "1Gi"), json!({"spec": {"nodeName": "a-1"}}));
        busy["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "hunter2"}]);
        plane.create(&busy).await;
        plane.create(&objects::pod("huge", "64", "1Gi")).await;

        let server = FakeServer::start(cloud.clone(), Format::New).await;
        let config = plane.write("cloud-config", format!("address: {}\ngrpc_timeout: 1m\n", server.address()));
        let provider = format!("--cloud-provider=externalgrpc {}", path_flag("cloud-config", &config));
        Self { cluster: path_flag("kubeconfig", &plane.kubeconfig()), provider, plane, cloud, _server: server }
    }

    fn autoscaler(&self, flags: &str) -> Autoscaler {
        let line = format!("{} --bypassed-scheduler-names=default-scheduler {flags}", self.provider);
        Autoscaler::start(&self.plane, &line.split_whitespace().collect::<Vec<_>>(), &[])
    }
}

#[tokio::test]
async fn simulate_snapshot_and_doctor_read_the_cluster() {
    let scene = Scene::start().await;
    simulates_with_nothing_but_a_kubeconfig(&scene).await;
    lays_files_over_the_cluster(&scene).await;
    replays_a_snapshot(&scene).await;
    peaks_under_the_clusters_own_rules(&scene).await;
    finds_faults(&scene).await;
    assert_eq!(scene.cloud.writes(), []);
}

async fn simulates_with_nothing_but_a_kubeconfig(scene: &Scene) {
    let kubeconfig = scene.plane.kubeconfig();
    let plan = run_line("simulate -o json", &[("KUBECONFIG", &kubeconfig.to_string_lossy())]).await.json();
    assert!(plan["notes"].to_string().contains("inferred from the label pool"), "{plan:#}");
    assert_eq!(fields(&plan["scaleDown"], &["node", "group"]), ["a-2 a"]);
    assert_eq!(fields(&plan["unschedulable"], &["pod"]), ["default/huge"]);
    fails(&format!("simulate {} --context=absent", scene.cluster), 1, "it has no context \"absent\"").await;
}

async fn peaks_under_the_clusters_own_rules(Scene { plane, cluster, .. }: &Scene) {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = json!({"spec": {"scaleTargetRef": target, "maxReplicas": 4}});
    plane.create(&objects::namespaced("autoscaling/v1", "HorizontalPodAutoscaler", "web", autoscaler)).await;
    let limits = json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "3"}}]}});
    plane.create(&objects::namespaced("v1", "LimitRange", "defaults", limits)).await;
    let web = objects::namespaced(
        "apps/v1",
        "Deployment",
        "web",
        json!({"spec": {"template": {"spec": {"containers": [{}]}}}}),
    );
    let file = plane.write("web.json", web.to_string());
    assert_eq!(purchases(&json(&format!("simulate {cluster} -f {} --peak", file.display())).await), ["a 2 5"]);
}

async fn lays_files_over_the_cluster(Scene { plane, cluster, .. }: &Scene) {
    plane.create(&objects::cluster_wide("scheduling.k8s.io/v1", "PriorityClass", "spare", json!({"value": -50}))).await;
    let spare = objects::merged(objects::pod("spare", "3", "1Gi"), json!({"spec": {"priorityClassName": "spare"}}));
    let file = plane.write("more.json", format!("{}{spare}", objects::deployment("web", 3, "3", "1Gi")));
    let plan = json(&format!("simulate {cluster} -f {}", file.display())).await;
    assert_eq!(
        (purchases(&plan), fields(&plan["ignored"], &["pod"])),
        (vec!["a 2 4".into()], vec!["default/spare".into()])
    );
}

async fn replays_a_snapshot(Scene { plane, cluster, provider, .. }: &Scene) {
    let flags = format!("{cluster} {provider} --nodes=2:4:a");
    let snapshot = output(&format!("snapshot {flags}")).await;
    assert!(!snapshot.contains("hunter2") && !snapshot.contains("cloud-config"), "{snapshot}");
    let replayed = json(&format!("simulate -f {}", plane.write("snapshot.json", snapshot).display())).await;
    assert_eq!(fields(&replayed["groups"], &["id", "min", "max"]), ["a 2 4", "b 0 3"]);
    assert_eq!(replayed, json(&format!("simulate {flags}")).await);
}

async fn finds_faults(Scene { plane, cloud, cluster, provider, .. }: &Scene) {
    let line = format!("doctor {cluster} {provider}");
    let sound = json(&line).await;
    assert_eq!(fields(&sound["findings"], &["level"]), ["ok"; 5], "{sound:#}");

    plane.create(&objects::node("stray", "other://1", "4", "16Gi")).await;
    cloud.edit("b", |group| group.template = None);
    let finished = run_line(&format!("{line} --service-account=nobody -o json"), &[]).await;
    assert_eq!(finished.code, Some(3), "{finished:#?}");
    let findings: Value = serde_json::from_str(&finished.stdout).expect("not JSON");
    let findings = fields(&findings["findings"], &["level", "message", "fix"]);
    for (start, part) in [
        ("fault ServiceAccount kube-system/nobody may not create pods/eviction", "verbs: [create]"),
        ("warning ServiceAccount kube-system/nobody may not list, watch namespaces", "ClusterRole"),
        ("fault Group b", "--node-groups"),
        ("warning These Nodes match no instance, and will be left alone: stray.", "providerID"),
    ] {
        assert!(findings.iter().any(|line| line.starts_with(start) && line.contains(part)), "{start}: {findings:#?}");
    }

    // Any Node might belong to a group that cannot be read.
    cloud.set_fault("a", Some(Fault::Unreadable));
    let text = run_line(&line, &[]).await.stdout;
    assert!(text.contains("fault    Group a cannot be read") && !text.contains("match no instance"), "{text}");
}

#[tokio::test]
async fn the_controller_is_tried_watched_questioned_and_deposed() {
    let mut scene = Scene::start().await;
    a_dry_run_waits_for_the_api_server_and_writes_nothing(&mut scene).await;
    let cluster = &scene.cluster;
    fails(&format!("status {cluster}"), 1, "cluster-autoscaler-status does not exist").await;

    let mut autoscaler = scene.autoscaler("--leader-elect --scale-down-unneeded-time=1h");
    let reasons = async || scene.plane.find(STATUS).await.unwrap_or_default()["data"]["reasons"].to_string();
    until("the reasons", async || reasons().await.contains("node/a-2")).await;
    assert_eq!(fields(&json(&format!("status {cluster}")).await["nodeGroups"], &["name"]), ["a", "b"]);

    // Only the running autoscaler knows of the empty group, and of the timer.
    assert!(output(&format!("explain pod/huge {cluster}")).await.contains("a, b"));
    assert!(output(&format!("explain node/a-2 {cluster}")).await.contains("has been unneeded since"));
    assert!(output(&format!("explain pod/busy {cluster}")).await.contains("it is on node a-1"));

    let watcher = Autoscaler::start(&scene.plane, &["status", "--watch", "--output=json"], &[]);
    watcher.until_logged("\"maxSize\": 3").await;
    scene.cloud.edit("b", |group| group.max = 77);
    watcher.until_logged("\"maxSize\": 77").await;

    scene.plane.patch(LEASE, &json!({"spec": {"holderIdentity": "another"}})).await;
    assert_eq!(autoscaler.wait().await.code(), Some(1));
    assert!(autoscaler.log().contains("lost the leadership"));
}

async fn a_dry_run_waits_for_the_api_server_and_writes_nothing(scene: &mut Scene) {
    let nodes = scene.plane.nodes().await;
    scene.plane.stop_apiserver();
    let mut autoscaler = scene.autoscaler("--dry-run --leader-elect");
    until("the health check's complaint", async || autoscaler.get("/health-check").await.1.contains("API server"))
        .await;
    scene.plane.start_apiserver().await;

    autoscaler.until_logged("a-2").await;
    holds_for(Duration::from_secs(4), "the cloud is left alone", async || scene.cloud.writes().is_empty()).await;
    autoscaler.signal("INT");
    assert!(autoscaler.wait().await.success());
    assert_eq!((scene.plane.find(STATUS).await, scene.plane.find(LEASE).await), (None, None));
    assert_eq!((scene.plane.nodes().await, scene.plane.events("NotTriggerScaleUp").await), (nodes, vec![]));
}
