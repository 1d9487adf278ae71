//! Nodes of eight devices, and pods that each have a resource claim of their own.

use divan::Bencher;
use model::well_known::POD_CLAIM_NAME;
use planner::Search;
use serde_json::{Value, json};

use crate::{
    finds_unneeded, measure,
    scene::{Scene, node_name},
    serves,
};

const DRIVER: &str = "gpu.example.com";
const DEVICES: usize = 8;
/// Each has another selector or count.
const TEMPLATES: usize = 10;

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn claim_spec(template: usize) -> Value {
    let expression = format!(
        "device.attributes['{DRIVER}'].model.matches('^[ah]100') && \
         device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('{}Gi'))",
        6 * template
    );
    let count = 1 + template % 2;
    let exactly = json!({"deviceClassName": "gpu", "count": count, "selectors": [{"cel": {"expression": expression}}]});
    json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}})
}

/// `in_use` of each node's devices are held by a pod each.
fn with_devices(nodes: usize, in_use: usize) -> Scene {
    let mut scene = Scene::new(nodes, 12);
    let of_driver = json!({"selectors": [{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]});
    scene.add(object("DeviceClass", "gpu", of_driver));
    for template in 0..TEMPLATES {
        let name = format!("app-{template}");
        scene.add(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}}));
        scene.add(object("ResourceClaimTemplate", &name, json!({"spec": claim_spec(template)})));
    }
    for index in 0..nodes {
        let node = node_name(index);
        let (model, memory) = [("a100", "40Gi"), ("h100", "80Gi")][index % 2];
        let device = |at| {
            let attributes =
                json!({"model": {"string": model}, "uuid": {"string": format!("{node}-{at}")}, "index": {"int": at}});
            json!({"name": format!("gpu-{at}"), "attributes": attributes, "capacity": {"memory": {"value": memory}}})
        };
        let devices: Vec<Value> = (0..DEVICES).map(device).collect();
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        scene.add(object(
            "ResourceSlice",
            &node,
            json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}),
        ));
        for at in 0..in_use {
            add_pod(&mut scene, &format!("{node}-{at}"), 2 * (at % 3), Some((&node, at)));
        }
    }
    scene
}

/// It is pending unless it `holds` a device of a node.
fn add_pod(scene: &mut Scene, name: &str, template: usize, holds: Option<(&str, usize)>) {
    let app = format!("app-{template}");
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": true});
    scene.add(json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "uid": name, "ownerReferences": [owner]},
        "spec": {
            "nodeName": holds.map(|(node, _)| node),
            "containers": [{"resources": {"requests": {"cpu": "1"}}}],
            "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": app}],
        },
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    }));
    let mut claim = object("ResourceClaim", name, claim_spec(template));
    claim["metadata"]["annotations"] = json!({POD_CLAIM_NAME: "gpu"});
    claim["metadata"]["ownerReferences"] = json!([{"kind": "Pod", "uid": name, "controller": true}]);
    if let Some((node, at)) = holds {
        let result = json!({"driver": DRIVER, "pool": node, "device": format!("gpu-{at}")});
        claim["status"] = json!({"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"uid": name}]});
    }
    scene.add(claim);
}

#[divan::bench(args = [1000, 5000])]
fn two_pending_claims_a_node(bencher: Bencher, nodes: usize) {
    let mut scene = with_devices(nodes, DEVICES - 1);
    (0..2 * nodes).for_each(|index| add_pod(&mut scene, &format!("new-{index}"), index % TEMPLATES, None));
    measure(bencher, &scene, Search::Never, serves(2 * nodes));
}

#[divan::bench(args = [1000, 5000])]
fn search_with_three_devices_a_node_in_use(bencher: Bencher, nodes: usize) {
    measure(bencher, &with_devices(nodes, 3), Search::Always, finds_unneeded(nodes / 10));
}
