//! `record` on a real control plane, and `replay`.

use std::{fs, process::Command};

use serde_json::json;
use testbed::{ControlPlane, Options, Process, objects, until};

use super::{fails, fields, json, output};
use crate::harness::{path_flag, run};

#[tokio::test]
async fn a_cluster_is_recorded_with_read_only_rights_and_replayed() {
    let plane = ControlPlane::start(Options::full()).await;
    plane.create(&objects::node("first", "fake://1", "4", "16Gi")).await;
    let mut web = objects::deployment("web", 1, "3", "1Gi");
    web["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "hunter2"}]);
    plane.create(&web).await;
    plane.create(&objects::budget("web", 1)).await;
    until("a running pod", async || plane.running_pods().await == 1).await;
    let line = format!("record {}", path_flag("kubeconfig", &plane.limited_kubeconfig()));
    fails(&line, 1, "the role needs the permission to list").await;
    plane.grant(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}])).await;
    until("the role", async || {
        run(&line.replace("record", "simulate").split(' ').collect::<Vec<_>>(), &[]).await.code == Some(0)
    })
    .await;

    let mut command = Command::new(env!("CARGO_BIN_EXE_cluster-autoscaler"));
    let mut recorder = Process::spawn(command.args(line.split(' ')), &plane.folder().join("record.log"));
    until("the first state", async || recorder.log().contains(r#""replicas":{"1":1}"#)).await;
    plane.scale("web", 3).await;
    until("the change", async || recorder.log().contains(r#""replicas":{"1":3}"#)).await;
    assert!(recorder.terminate().await.success());
    let log = recorder.log();
    assert!(log.contains(r#""minAvailable":1"#) && !log.contains("hunter2"), "{log}");

    let entries: Vec<&str> = log.lines().filter(|line| line.starts_with('{')).collect();
    let file = plane.write("day.json", entries.join("\n") + "\n{\"at\": 600}\n{\"at\": 6");
    let replay = json(&format!("replay -f {} --against=--max-nodes-total=2", file.display())).await;
    assert_eq!(fields(&replay["runs"], &["flags", "nodesBought"]), [" 2", "--max-nodes-total=2 1"]);
    assert_eq!((&replay["runs"][1]["waits"]["unplaced"], &replay["seconds"]), (&json!(1), &json!(601)));
    let notes = replay["notes"].to_string();
    assert!(notes.contains("cut short") && notes.contains("prices are estimated"), "{notes}");
    assert!(output(&format!("{line} --for=2s")).await.ends_with("{\"at\":1}\n"));
}

#[tokio::test]
async fn the_example_is_played_against_a_group_that_it_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let groups = folder.path().join("<b>my_groups.yaml");
    let group = "{id: spot, price: 0.05, template: {allocatable: {cpu: 8, memory: 32Gi}}}";
    fs::write(&groups, format!("nodeGroups: [{group}]")).unwrap();
    let against = format!("--consolidation --node-groups '{}'", groups.display());
    let play =
        async |format| run(&["replay", "--example", "--for=40m", "--against", &against, "-o", format], &[]).await;

    let runs = &play("json").await.json()["runs"];
    assert!(runs[1]["bill"].as_f64() < runs[0]["bill"].as_f64(), "{}", runs[1]["bill"]);
    let page = play("html").await.stdout;
    assert!(page.contains("&lt;b&gt;my_groups.yaml") && page.matches("<svg").count() == 5, "{page}");
    let text = output("replay --example --for=1m --nodes=0:9:general-8 --nodes=0:9:genral-4").await;
    assert!(text.contains("Wait, 99th percentile") && text.matches("has no group").count() == 1, "{text}");

    fails("replay", 2, "--filename").await;
    fails("replay --example --against=--consolidaton", 2, "--consolidaton").await;
    fails("replay --example --for=0s", 2, "write a time from 1s").await;
    fails("replay -f ROOT/examples/catalog.csv", 1, "catalog.csv: it is not a recording").await;
}
