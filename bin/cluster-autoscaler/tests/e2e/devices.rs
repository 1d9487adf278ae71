//! Dynamic resource allocation, with the real scheduler and claim controller. The test plays the driver.

use provider_testkit::in_memory::group;
use serde_json::{Value, json};
use testbed::{ControlPlane, Options, kubernetes_minor, objects, until_equal};

use crate::{
    externalgrpc::Scene,
    harness::{path_flag, run, with_defaults},
};

const API: &str = "resource.k8s.io/v1";
const DRIVER: &str = "gpu.example.com";

async fn publish_two_devices(plane: &ControlPlane, node: &str) {
    let device = |name| json!({"name": name, "attributes": {"model": {"string": "t4"}}});
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": [device("a"), device("b")]});
    plane.create(&objects::cluster_wide(API, "ResourceSlice", node, json!({"spec": spec}))).await;
}

/// The Deployment `train`, whose pods each claim one device.
fn workload(replicas: u32) -> [Value; 3] {
    let selectors = json!([{"cel": {"expression": "device.attributes[device.driver].model == 't4'"}}]);
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "selectors": selectors}});
    let spec = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]});
    [
        objects::cluster_wide(API, "DeviceClass", "gpu", json!({"spec": {}})),
        objects::namespaced(
            API,
            "ResourceClaimTemplate",
            "one",
            json!({"spec": {"spec": {"devices": {"requests": [request]}}}}),
        ),
        objects::merged(
            objects::deployment("train", replicas, "100m", "64Mi"),
            json!({"spec": {"template": {"spec": spec}}}),
        ),
    ]
}

#[tokio::test]
async fn claims_buy_described_nodes_once_and_let_them_go() {
    if kubernetes_minor() < 34 {
        return;
    }
    let controller_flags = vec!["--controllers=resourceclaim-controller".to_owned()];
    let scene = Scene::start_with(Options { controller_flags, ..Options::full() }, [group("a", 0, 9)]).await;
    let plane = &scene.plane;
    let devices = format!("[{{driver: {DRIVER}, count: 2, attributes: {{model: {{string: t4}}}}}}]");
    let groups = plane.write("groups.yaml", format!("nodeGroups:\n- id: a\n  template:\n    devices: {devices}\n"));
    let groups = path_flag("node-groups", &groups);
    let autoscaler = scene.autoscaler(&[&groups]);
    for object in workload(3) {
        plane.create(&object).await;
    }

    let starting = async || autoscaler.get("/metrics").await.1.contains("nodes_count{state=\"notStarted\"} 2");
    until_equal("two nodes that await their slices", true, starting).await;
    for node in plane.nodes().await.keys() {
        publish_two_devices(plane, node).await;
    }
    scene.settles(2, 3).await;
    assert_eq!(scene.cloud.writes().len(), 1, "{:?}", scene.cloud.writes());

    // A snapshot holds all that decides where a claim fits.
    let command = |name: &str| [vec![name.to_owned()], with_defaults(&[&groups], &scene.flags)].concat();
    let snapshot = plane.write("snapshot.json", run(&command("snapshot"), &[]).await.json().to_string());
    let more = plane
        .write("more.json", objects::merged(workload(2)[2].clone(), json!({"metadata": {"name": "more"}})).to_string());
    let plan = run(&["simulate", "-o", "json", &path_flag("filename", &snapshot), &path_flag("filename", &more)], &[])
        .await
        .json();
    assert_eq!(plan["scaleUp"][0]["to"], 3, "{plan:#}");
    let findings = run(&command("doctor"), &[]).await.stdout;
    assert!(findings.contains("has every permission"), "{findings}");

    plane.scale("train", 2).await;
    scene.settles(1, 2).await;
}
