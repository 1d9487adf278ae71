//! Questions that `simulate` answers about files.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::objects;

use super::{fails, fields, json, output, purchases};

/// A node of 4 CPUs in each of the zones `a` and `b`, each with a pod of `web` that requests 3. `a-0` has a bare pod too.
fn two_zones(more: &[Value]) -> (TempDir, String) {
    let mut documents =
        vec![json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": {"nodeName": "a-0"}})];
    for zone in ["a", "b"] {
        let name = format!("{zone}-0");
        let labels =
            json!({"pool": "p", "topology.kubernetes.io/zone": zone, "node.kubernetes.io/instance-type": "four"});
        let status = json!({"allocatable": {"cpu": "4", "memory": "16Gi"}});
        documents.push(
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}),
        );
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
        let fields = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": name}});
        documents.push(objects::merged(objects::pod(&format!("web-{zone}"), "3", "1Gi"), fields));
    }
    documents.extend_from_slice(more);
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join("cluster.json");
    fs::write(&path, json!(documents).to_string()).expect("the file is written");
    (folder, format!("simulate -f {}", path.display()))
}

fn added(plan: &Value) -> u64 {
    let steps = plan["scaleUp"].as_array().into_iter().flatten();
    steps.filter_map(|step| Some(step["to"].as_u64()? - step["from"].as_u64()?)).sum()
}

#[tokio::test]
async fn a_lost_zone_is_made_up_elsewhere_and_a_lost_node_anywhere() {
    let (_folder, line) = two_zones(&[]);
    let plan = json(&format!("{line} --lose=topology.kubernetes.io/zone=a")).await;
    assert_eq!(purchases(&plan), ["p-b 1 2"]);
    assert_eq!(plan["cost"]["before"], plan["cost"]["after"]);
    assert!(plan["notes"].to_string().contains("do not come back: default/bare"), "{plan:#}");

    let plan = json(&format!("{line} --lose=kubernetes.io/hostname=a-0 --lose=kubernetes.io/hostname=b-0")).await;
    assert_eq!(added(&plan), 2);
    let plan = json(&format!("{line} --lose=pool=p")).await;
    assert!(added(&plan) == 0 && plan["unschedulable"][1].to_string().contains("pool=p is lost"), "{plan:#}");
    fails(&format!("{line} --lose=topology.kubernetes.io/zone=c"), 1, "its values are a, b").await;
    fails(&format!("{line} --lose=zone"), 2, "write a node label and its value").await;
}

#[tokio::test]
async fn a_group_that_spans_zones_outlives_one() {
    let (folder, line) = two_zones(&[]);
    let groups = folder.path().join("groups.yaml");
    fs::write(&groups, "nodeGroups: [{id: p, nodeSelector: {pool: p}}]").unwrap();
    for (lost, left) in [("a", "b"), ("b", "a")] {
        let plan = json(&format!("{line} -f {} --lose=topology.kubernetes.io/zone={lost}", groups.display())).await;
        assert_eq!(purchases(&plan), ["p 1 2"]);
        assert_eq!(plan["groups"][0]["template"]["node"]["labels"]["topology.kubernetes.io/zone"], left);
    }
}

#[tokio::test]
async fn the_surge_is_shown_apart_from_the_end_state() {
    let (_folder, line) = two_zones(&[objects::deployment("web", 2, "3500m", "1Gi")]);
    let plan = json(&line).await;
    assert_eq!((added(&plan), fields(&plan["surge"]["buy"], &["nodes"])), (0, vec!["1".to_owned()]));
    assert!(output(&line).await.contains("During the rollout"));
}

#[tokio::test]
async fn pods_beyond_one_request_are_priced() {
    let (_folder, line) = two_zones(&[]);
    let plan = json(&format!("{line} --scale=10 --max-nodes-per-scaleup=3")).await;
    assert_eq!((added(&plan), &plan["unschedulable"]), (18, &json!([])));
    assert!(plan["notes"].to_string().contains("several rounds"), "{plan:#}");
    fails(&format!("{line} --scale=-1"), 2, "write a number of 0 or more").await;
}

#[tokio::test]
async fn a_catalog_names_the_groups_to_have() {
    let (folder, line) = two_zones(&[]);
    let catalog = folder.path().join("types.csv");
    fs::write(&catalog, "name,cpu,memory,price\nfour,4,16,1\nsix,6,16,1.5\ntwo,2,8,0.1\n").unwrap();
    let plan = json(&format!("{line} --catalog={}", catalog.display())).await;
    assert_eq!((&plan["cost"]["after"], &plan["boughtAnew"]["price"]), (&json!(2.0), &json!(1.5)));
    assert!(fields(&plan["boughtAnew"]["buy"], &["group"])[0].starts_with("six-"), "{plan:#}");

    let plan = json("simulate --example --catalog=ROOT/examples/catalog.csv").await;
    assert_eq!(plan["boughtAnew"]["unschedulable"], json!([]));
    assert_eq!(json(&format!("{line} --catalog=aws")).await["boughtAnew"]["unschedulable"], json!([]));
}
