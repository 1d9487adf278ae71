//! Commands on files, with no cluster or cloud.

use std::{
    fs::{self, File},
    process::Command,
};

use super::{fails, fields, json, output, purchases, run_line};

const SNAPSHOT: &str = "ROOT/bin/cluster-autoscaler/tests/e2e/commands/snapshot-v1.json";

#[tokio::test]
async fn the_example_buys_refuses_removes_and_keeps() {
    let plan = json("simulate -f ROOT/examples/scenarios/shop.yaml").await;
    assert_eq!(purchases(&plan), ["general 2 4", "highmem 0 1"]);
    assert_eq!(fields(&plan["unschedulable"], &["pod"]), ["default/recommender"]);
    assert_eq!(fields(&plan["scaleDown"], &["node"]), ["batch-1"]);
    assert!(
        fields(&plan["staying"], &["node", "message"])
            .iter()
            .any(|line| line.starts_with("batch-2 pod default/invoices"))
    );
    assert_eq!(plan["notes"], serde_json::json!([]));

    // The environment names a cluster, which must not be looked at.
    assert_eq!(run_line("simulate --example -o json", &[("KUBECONFIG", "/dev/null")]).await.json(), plan);
    assert!(output("simulate --example -o html").await.contains("recommender"));
    assert!(output("simulate --example -o yaml").await.contains("scaleUp:"));
    assert!(!output("simulate --example").await.contains('\x1b'));
}

#[tokio::test]
async fn reserved_room_and_a_request_that_gets_none_are_shown() {
    let file = "-f ROOT/examples/scenarios/capacity.yaml";
    let plan = json(&format!("simulate {file}")).await;
    assert_eq!(purchases(&plan), ["general 0 2"]);
    assert_eq!(plan["notes"][0], "ProvisioningRequests are ignored without --enable-provisioning-requests.");
    for command in ["simulate", "simulate -o html", "cost", "cost -o html", "explain headroom/spare"] {
        assert!(output(&format!("{command} {file}")).await.contains("headroom/spare has room for"), "{command}");
    }
    for command in ["simulate", "simulate -o json", "simulate -o html", "explain provisioningrequest/default/training"]
    {
        let text = output(&format!("{command} {file} --enable-provisioning-requests")).await;
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains("room for only 5 of the 8 pods"), "{command}: {text}");
    }
}

#[tokio::test]
async fn spread_pods_get_a_node_in_the_empty_zone() {
    let plan = json("simulate -f ROOT/examples/scenarios/zones.yaml").await;
    assert_eq!(purchases(&plan), ["zone-c 0 1"]);
    let groups = fields(&plan["placements"], &["group"]);
    let count = |zone| groups.iter().filter(|group| *group == zone).count();
    assert_eq!(["zone-a", "zone-b", "zone-c"].map(count), [3, 3, 3]);
}

#[tokio::test]
async fn consolidation_replaces_the_large_node_only_when_it_is_on() {
    let line = "simulate -f ROOT/examples/scenarios/consolidation.yaml";
    assert_eq!(json(line).await["cost"]["after"], 0.77);
    let plan = json(&format!("{line} --consolidation")).await;
    assert_eq!(
        (purchases(&plan), fields(&plan["scaleDown"], &["node"])),
        (vec!["small 0 1".into()], vec!["large-1".into()])
    );
    assert_eq!(plan["cost"]["after"], 0.1);
}

#[tokio::test]
async fn standard_input_joins_a_file_of_groups() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job");
    let spec = "{tolerations: [{operator: Exists}], containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}";
    let job = format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: j}}, spec: {{parallelism: 3, template: {{spec: {spec}}}}}}}"
    );
    fs::write(&path, job).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_cluster-autoscaler"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).stdin(File::open(path).unwrap());
    command.args("simulate -f - -n ml --node-groups=node-groups.yaml --gpu-total=L4:0:2 -o json".split(' '));
    let plan = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    assert_eq!(purchases(&plan), ["gpu 0 2"]);
    assert_eq!(fields(&plan["unschedulable"], &["pod"]), ["ml/j-3"]);
}

#[tokio::test]
async fn explain_gives_the_cause_or_the_nearest_name() {
    assert!(output("explain --example pod/recommender").await.contains("nvidia.com/gpu"));
    let node = json("explain --example node batch-2").await;
    assert!(node["verdict"] == "stays" && node["reasons"].to_string().contains("default/invoices"), "{node}");
    assert_eq!(json("explain --example -n shop po/search-0").await["subject"], "pod/shop/search-0");
    fails("explain --example pod/recomender", 1, "did you mean pod/default/recommender?").await;
    fails("explain --example pod/other/recommender", 1, "there is no pod other/recommender").await;
}

#[tokio::test]
async fn a_snapshot_of_version_1_replays_with_its_flags_unless_they_are_given_again() {
    let plan = json(&format!("simulate -f {SNAPSHOT}")).await;
    assert_eq!(purchases(&plan), ["general 2 3", "highmem 0 2"]);
    assert_eq!(fields(&plan["scaleDown"], &["node"]), [""; 0]);
    let plan = json(&format!("simulate -f {SNAPSHOT} --nodes=0:10:general --scale-down-enabled")).await;
    assert_eq!(purchases(&plan), ["general 2 4", "highmem 0 1"]);
    assert_eq!(fields(&plan["scaleDown"], &["node"]), ["batch-1"]);
}

#[tokio::test]
async fn bad_input_exits_with_1() {
    fails("simulate -f absent.yaml", 1, "error: absent.yaml: No such file").await;
    fails("simulate -f ROOT/Cargo.toml", 1, "Cargo.toml: ").await;
    fails("simulate --example --node-groups=ROOT/Cargo.toml", 1, "Cargo.toml: ").await;
    fails("simulate --kubeconfig=absent", 1, "kubeconfig absent: No such file").await;
    fails(&format!("simulate -f {SNAPSHOT} --live"), 1, "a snapshot takes the place of a cluster").await;
}

#[tokio::test]
async fn a_cloud_of_which_no_group_can_be_read_exits_with_1() {
    let vcenter = fake_vsphere::Vcenter::scripted().await;
    let mut config = vcenter.config();
    config["vcenter"]["url"] = format!("https://127.0.0.1:{}/sdk", testbed::free_port()).into();
    let config = vcenter.write("cloud-config", &config.to_string());
    let provider = format!("--example --cloud-provider=vsphere --cloud-config={}", config.display());
    for command in ["simulate", "explain pod/recommender"] {
        fails(&format!("{command} {provider}"), 1, "cannot read the node groups: listing VMs").await;
    }
}
