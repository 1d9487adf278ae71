//! ProvisioningRequests, CapacityBuffers and CapacityQuotas on a real API server, under the chart's role.

use std::{env, fs, path::Path};

use provider_testkit::in_memory::{GROUP_LABEL, group};
use serde_json::{Value, json};
use testbed::{ControlPlane, objects, path_of, until, until_equal, until_some};

use crate::{
    chart,
    externalgrpc::Scene,
    harness::{Autoscaler, path_flag, run, with_defaults},
};

const GROUP: &str = "autoscaling.x-k8s.io";

/// Flags that turn these switches on, with the role that the chart gives for them.
pub async fn flags_with_role(scene: &Scene, switches: &[&str]) -> Vec<String> {
    let mut values = vec!["--set=cloudProvider=externalgrpc,nodeSelector.no-such=node".to_owned()];
    values.extend(switches.iter().map(|name| format!("--set=flags.{name}=true")));
    chart::install(&scene.plane, "scaling", &values.iter().map(String::as_str).collect::<Vec<_>>()).await;
    let account = scene.plane.service_account_kubeconfig("scaling", "cluster-autoscaler").await;
    let mut flags = vec![path_flag("kubeconfig", &account), "--namespace=scaling".to_owned()];
    flags.extend(switches.iter().map(|name| format!("--{name}")));
    with_defaults(&flags, &scene.flags)
}

/// A CRD that takes any fields.
async fn define(plane: &ControlPlane, kind: &str, version: &str, scope: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": GROUP, "scope": scope, "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema}],
    });
    let name = format!("{plural}.{GROUP}");
    let definition =
        objects::cluster_wide("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, json!({"spec": spec}));
    plane.create(&definition).await;
    let path = format!("/apis/{GROUP}/{version}/{plural}");
    until(&name, async || plane.call("GET", &path, None).await.0 == 200).await;
}

pub fn read_objects(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_saphyr::from_multiple(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Installs the CRDs that are in a folder's files.
pub async fn define_all(plane: &ControlPlane, folder: &Path) {
    let files = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display())).flatten();
    let objects = files.filter(|file| file.path().is_file()).flat_map(|file| read_objects(&file.path()));
    for definition in objects.filter(|object| object["kind"] == "CustomResourceDefinition") {
        let path = path_of(&plane.create(&definition).await);
        reaches(plane, &path, "Established=True/InitialNamesAccepted").await;
    }
}

pub async fn define_as_upstream(plane: &ControlPlane) {
    let folder = env::var_os("AUTOSCALER_CRDS").expect("set AUTOSCALER_CRDS: see docs/capacity.md");
    define_all(plane, Path::new(&folder)).await;
}

/// Returns its path.
async fn create(plane: &ControlPlane, version: &str, kind: &str, name: &str, spec: Value) -> String {
    let object = objects::namespaced(&format!("{GROUP}/{version}"), kind, name, json!({"spec": spec}));
    path_of(&plane.create(&object).await)
}

/// Waits for a condition, written `Type=Value/Reason`, and returns its message.
pub async fn reaches(plane: &ControlPlane, path: &str, wanted: &str) -> String {
    until_some(&format!("{wanted} on {path}"), async || {
        let object = plane.get(path).await;
        let text = |condition: &Value, field: &str| condition[field].as_str().unwrap_or_default().to_owned();
        let is_it =
            |it: &&Value| format!("{}={}/{}", text(it, "type"), text(it, "status"), text(it, "reason")) == wanted;
        object["status"]["conditions"].as_array()?.iter().find(is_it).map(|found| text(found, "message"))
    })
    .await
}

async fn has_replicas(plane: &ControlPlane, buffer: &str, replicas: u32) {
    until_equal(buffer, json!(replicas), async || plane.get(buffer).await["status"]["replicas"].take()).await;
}

#[tokio::test]
async fn requests_are_answered_within_a_quota_while_a_missing_crd_stops_nothing() {
    let scene = Scene::start([group("a", 0, 9)]).await;
    let plane = &scene.plane;
    let switches = ["enable-provisioning-requests", "capacity-quotas-enabled", "capacity-buffer-pod-injection-enabled"];
    let flags = flags_with_role(&scene, &switches).await;
    define(plane, "ProvisioningRequest", "v1", "Namespaced").await;
    define(plane, "CapacityQuota", "v1alpha1", "Cluster").await;
    let limits =
        json!({"spec": {"selector": {"matchLabels": {GROUP_LABEL: "a"}}, "limits": {"resources": {"nodes": 2}}}});
    let quota = objects::cluster_wide(&format!("{GROUP}/v1alpha1"), "CapacityQuota", "two", limits);
    let quota = path_of(&plane.create(&quota).await);
    let template = json!({"template": objects::pod_template("job", "3", "1Gi")});
    plane.create(&objects::namespaced("v1", "PodTemplate", "worker", template)).await;
    let request = async |name: &str, count: u32| {
        let sets = json!([{"podTemplateRef": {"name": "worker"}, "count": count}]);
        let spec = json!({"provisioningClassName": format!("best-effort-atomic-scale-up.{GROUP}"), "podSets": sets});
        create(plane, "v1", "ProvisioningRequest", name, spec).await
    };
    let ended = request("ended", 1).await;
    let long_ago = json!({"type": "Failed", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    plane.patch(&format!("{ended}/status"), &json!({"status": {"conditions": [long_ago]}})).await;
    let autoscaler = Autoscaler::start(plane, &flags, &[]);

    let refusal = reaches(plane, &request("million", 1_000_000).await, "Failed=True/FailedToCreatePods").await;
    assert!(refusal.starts_with("spec.podSets[0].count: "), "{refusal}");
    let shortage = reaches(plane, &request("three", 3).await, "Provisioned=False/CapacityIsNotFound").await;
    assert!(shortage.contains("CapacityQuota two"), "{shortage}");
    assert_eq!(scene.cloud.writes(), []);

    let granted = request("two", 2).await;
    reaches(plane, &granted, "Provisioned=True/CapacityIsProvisioned").await;
    assert_eq!(plane.nodes().await.len(), 2);
    reaches(plane, &quota, "Valid=True/ValidationSucceeded").await;
    let used = async || plane.get(&quota).await["status"]["used"]["resources"].take();
    until_equal("the quota's use", json!({"nodes": "2"}), used).await;
    until("the old request's deletion", async || plane.find(&ended).await.is_none()).await;
    plane.delete(&granted).await;
    scene.settles(0, 0).await;

    let log = autoscaler.log();
    assert_eq!(log.matches("install the CRD of CapacityBuffer").count(), 1, "{log}");
    assert!(!log.contains("forbidden") && !log.contains("may not"), "{log}");
    let doctor = run(&[&["doctor".to_owned()], &flags[..]].concat(), &[]).await.stdout;
    assert!(doctor.contains("does not serve capacitybuffers.") && doctor.contains("every permission"), "{doctor}");
}

#[tokio::test]
async fn buffers_follow_their_workload_admission_and_resource_quotas() {
    let scene = Scene::start([group("a", 0, 9)]).await;
    let plane = &scene.plane;
    let switches = ["capacity-buffer-controller-enabled", "capacity-buffer-pod-injection-enabled"];
    let flags = flags_with_role(&scene, &switches).await;
    define(plane, "CapacityBuffer", "v1alpha1", "Namespaced").await;
    let autoscaler = Autoscaler::start(plane, &flags, &[]);
    let buffer = async |name: &str, spec: Value| create(plane, "v1alpha1", "CapacityBuffer", name, spec).await;

    let mut web = objects::deployment("web", 0, "3", "1Gi");
    web["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "hidden"}]);
    plane.create(&web).await;
    let workload = |name: &str| json!({"apiGroup": "apps", "kind": "Deployment", "name": name});
    let half = buffer("half", json!({"scalableRef": workload("web"), "percentage": 50})).await;
    reaches(plane, &half, "Provisioning=False/BufferIsEmpty").await;
    plane.scale("web", 3).await;
    has_replicas(plane, &half, 2).await;
    scene.settles(5, 3).await;
    let template = plane.get("/api/v1/namespaces/default/podtemplates/capacitybuffer-half-pod-template").await;
    assert!(!template.to_string().contains("hidden") && template["template"]["spec"]["nodeName"].is_null());
    let is_told = async || plane.events("TriggeredScaleUp").await.iter().any(|text| text.starts_with("it triggered"));
    until("an event on the buffer", is_told).await;

    for (name, spec, field) in [
        ("lost", json!({"scalableRef": workload("absent"), "replicas": 1}), "spec.scalableRef: Deployment absent "),
        ("wordy", json!({"scalableRef": workload("web"), "replicas": "many"}), "spec.replicas: invalid type"),
        ("huge", json!({"scalableRef": workload("web"), "replicas": 1_000_000}), "spec.replicas: 1000000 pods"),
    ] {
        let message = reaches(plane, &buffer(name, spec).await, "ReadyForProvisioning=False/error").await;
        assert!(message.starts_with(field), "{message}");
    }
    plane.delete(&half).await;
    plane.scale("web", 0).await;

    // Only admission gives these pods a request.
    let defaults = json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]}});
    plane.create(&objects::namespaced("v1", "LimitRange", "defaults", defaults)).await;
    let hard = json!({"requests.cpu": "9"});
    let quota =
        plane.create(&objects::namespaced("v1", "ResourceQuota", "team", json!({"spec": {"hard": hard}}))).await;
    let counted = json!({"status": {"hard": hard, "used": {"requests.cpu": "4"}}});
    plane.patch(&format!("{}/status", path_of(&quota)), &counted).await;
    let bare = json!({"template": {"spec": {"containers": [{"name": "main", "image": "example.invalid/app:1"}]}}});
    plane.create(&objects::namespaced("v1", "PodTemplate", "bare", bare)).await;
    let limited = buffer("limited", json!({"podTemplateRef": {"name": "bare"}, "limits": {"cpu": "12"}})).await;
    let message = reaches(plane, &limited, "LimitedByQuotas=True/ResourceQuotasAllocated").await;
    assert_eq!(message, "ResourceQuota team allows 2 of 6 replicas");
    reaches(plane, &limited, "Provisioning=True/FakePodsInjected").await;
    scene.settles(1, 0).await;
    assert!(!autoscaler.log().contains("forbidden") && !autoscaler.log().contains("may not"), "{}", autoscaler.log());
}

#[tokio::test]
#[ignore = "needs upstream's CRDs in AUTOSCALER_CRDS"]
async fn upstreams_crds_take_the_status_of_buffers_and_quotas() {
    let scene = Scene::start([group("a", 0, 9)]).await;
    let plane = &scene.plane;
    let switches =
        ["capacity-buffer-controller-enabled", "capacity-buffer-pod-injection-enabled", "capacity-quotas-enabled"];
    let flags = flags_with_role(&scene, &switches).await;
    define_as_upstream(plane).await;
    let limits = json!({"spec": {"limits": {"resources": {"cpu": 8, "memory": "1Ti"}}}});
    let quota = objects::cluster_wide(&format!("{GROUP}/v1alpha1"), "CapacityQuota", "cores", limits);
    let quota = path_of(&plane.create(&quota).await);
    let spec = json!({"podTemplateRef": {"name": "worker"}, "replicas": 3});
    let buffer = create(plane, "v1beta1", "CapacityBuffer", "spare", spec).await;
    let autoscaler = Autoscaler::start(plane, &flags, &[]);

    reaches(plane, &buffer, "ReadyForProvisioning=False/error").await;
    let template = json!({"template": objects::pod_template("job", "3", "1Gi")});
    plane.create(&objects::namespaced("v1", "PodTemplate", "worker", template)).await;
    reaches(plane, &buffer, "Provisioning=True/FakePodsInjected").await;
    scene.settles(2, 0).await;
    let used = async || plane.get(&quota).await["status"]["used"]["resources"]["cpu"].take();
    until_equal("the quota's use", json!("8"), used).await;
    let is_told =
        async || plane.events("NotTriggerScaleUp").await.iter().any(|text| text.contains("CapacityQuota cores"));
    until("an event on the buffer", is_told).await;
    assert!(!autoscaler.log().contains("cannot write"), "{}", autoscaler.log());
}
