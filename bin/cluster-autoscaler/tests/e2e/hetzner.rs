//! The Hetzner provider, with the role and variables of its example manifest.

use std::{fs, path::Path, sync::Arc, time::Duration};

use fake_hetzner::{FakeHetzner, Fault, ROOT_PASSWORD, TOKEN, catalog::NETWORK};
use serde_json::{Value, json};
use testbed::{
    ControlPlane, DeadNodes, Options,
    objects::{deployment, merged, node_from},
    until, until_equal,
};

use crate::harness::{Autoscaler, Manifest, path_flag, run, with_defaults};

/// Those of hetzner-k3s and of upstream's example, but for the timings. `workers` is the cheaper group.
const PUBLISHED_FLAGS: [&str; 6] = [
    "--cloud-provider=hetzner",
    "--enforce-node-group-min-size",
    "--stderrthreshold=info",
    "--nodes=0:10:CX33:FSN1:workers",
    "--nodes=0:10:CPX32:NBG1:reserve",
    "--max-node-provision-time=15m",
];
const GROUPS: [&str; 2] = ["workers", "reserve"];
const CREATE: &str = "POST /servers";

struct Site {
    plane: ControlPlane,
    cloud: Arc<FakeHetzner>,
    flags: Vec<String>,
    env: Vec<(String, String)>,
}

impl Site {
    /// `patch` is laid over the example's cluster config.
    async fn start(patch: Value) -> Self {
        let mut plane = ControlPlane::start(Options::full()).await;
        let cloud = Arc::new(FakeHetzner::start().await);
        let booting = cloud.clone();
        plane.join_machines(DeadNodes::Deleted, move || {
            booting.state().project.step();
            GROUPS.iter().flat_map(|group| booting.nodes(group)).map(|node| node_from(&node)).collect()
        });

        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/hetzner/cluster-config.json");
        let config = merged(serde_json::from_slice(&fs::read(example).unwrap()).unwrap(), patch);
        let config = plane.write("cluster-config.json", config.to_string());
        let manifest = Manifest::read("hetzner");
        let mut env = vec![("HCLOUD_ENDPOINT".to_owned(), cloud.endpoint.clone())];
        for variable in manifest.container()["env"].as_array().unwrap() {
            let name = variable["name"].as_str().unwrap();
            let value = match name {
                "HCLOUD_TOKEN" => TOKEN,
                "HCLOUD_CLUSTER_CONFIG_FILE" => config.to_str().unwrap(),
                _ => variable["value"].as_str().unwrap(),
            };
            env.push((name.to_owned(), value.to_owned()));
        }
        let own = [path_flag("kubeconfig", &manifest.install(&plane).await), "--v=5".to_owned()];
        Self { flags: with_defaults(&own, &manifest.flags()), plane, cloud, env }
    }

    fn env(&self) -> Vec<(&str, &str)> {
        self.env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    fn server_ids(&self, group: &str) -> Vec<u64> {
        self.cloud.servers(group).iter().map(|server| server.id).collect()
    }

    /// Removes the pod of the Deployment `large` that runs on this node, and no other.
    async fn empty_node(&self, node: &str) {
        let pods = self.plane.pods().await;
        let pod = pods.iter().find(|pod| pod["spec"]["nodeName"] == node).unwrap();
        let first_to_go = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}});
        let path = format!("/api/v1/namespaces/default/pods/{}", pod["metadata"]["name"].as_str().unwrap());
        self.plane.patch(&path, &first_to_go).await;
        // The ReplicaSet's controller has to see the annotation first.
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.plane.scale("large", pods.len() as u32 - 1).await;
    }
}

#[track_caller]
fn assert_no_secret(text: &str) {
    for secret in [&TOKEN[..16], "JOIN_TOKEN", ROOT_PASSWORD] {
        assert!(!text.contains(secret), "{secret} is in {text}");
    }
}

#[tokio::test]
async fn grows_past_a_sold_out_group_and_a_lost_reply_and_shrinks_to_zero() {
    let mut site = Site::start(json!({})).await;
    // Without a key, Hetzner's replies hold a root password.
    site.env.retain(|(name, _)| name != "HCLOUD_SSH_KEY");
    let Site { plane, cloud, .. } = &site;
    let bystander = cloud.state().project.add_server("another-group").id;
    cloud.state().project.sold_out.insert("cx33");
    cloud.inject(CREATE, [Fault::Pass, Fault::Refuse("rate_limit_exceeded"), Fault::LoseReply]);
    plane.create(&deployment("large", 3, "3400m", "1Gi")).await;
    until_equal("pending pods", 3, async || plane.unschedulable_pods().await).await;

    let autoscaler = Autoscaler::start(plane, &with_defaults(&PUBLISHED_FLAGS, &site.flags), &site.env());
    until_equal("running pods", 3, async || plane.running_pods().await).await;
    assert_eq!(cloud.calls(CREATE)[0].body["server_type"], "cx33");
    autoscaler.until_logged("resource_unavailable").await;
    let servers = cloud.servers("reserve");
    assert_eq!((servers.len(), site.server_ids("workers").len()), (3, 0));
    let has_group_label = |node: &Value| node["metadata"]["labels"]["hcloud/node-group"] == "reserve";
    until("the group's label on each Node", async || plane.nodes().await.values().all(has_group_label)).await;

    let snapshot = run(&[&["snapshot".to_owned()], &site.flags[..]].concat(), &site.env()).await;
    assert!(snapshot.json().to_string().contains(&format!("hcloud://{}", servers[0].id)));
    assert_no_secret(&(snapshot.stdout + &snapshot.stderr));

    site.empty_node(&servers[1].name).await;
    until_equal("servers", vec![servers[0].id, servers[2].id], async || site.server_ids("reserve")).await;
    plane.scale("large", 0).await;
    until_equal("Nodes", 0, async || plane.nodes().await.len()).await;
    assert_eq!(cloud.state().project.servers.keys().collect::<Vec<_>>(), [&bystander]);
    assert_eq!(cloud.calls("DELETE /servers/{id}").len(), 3);

    assert!(autoscaler.get("/metrics").await.1.contains("cluster_autoscaler_hcloud_api_requests_total{"));
    assert_no_secret(&autoscaler.log());
    assert_no_secret(&json!(plane.list("/api/v1/events").await).to_string());
    assert_no_secret(&json!(plane.list("/api/v1/configmaps").await).to_string());
}

#[tokio::test]
async fn a_server_left_switched_off_by_a_kill_is_started_and_not_bought_again() {
    let site = Site::start(json!({"defaultSubnetIPRange": "10.0.1.0/24"})).await;
    let Site { plane, cloud, .. } = &site;
    let attach = "POST /servers/{id}/actions/attach_to_network";
    cloud.inject(attach, [Fault::Refuse("forbidden"); 1000]);
    let mut first = Autoscaler::start(plane, &site.flags, &site.env());
    plane.create(&deployment("large", 1, "3400m", "1Gi")).await;
    first.until_logged("cannot attach the server").await;
    first.kill();
    assert_eq!(cloud.servers("workers")[0].status, "off");

    // It is paid for, so even a pause does not leave it off.
    let paused = json!({"metadata": {"annotations": {model::well_known::PAUSED: "true"}}});
    plane.patch("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status", &paused).await;
    cloud.clear_faults();
    let _second = Autoscaler::start(plane, &site.flags, &site.env());
    until_equal("running pods", 1, async || plane.running_pods().await).await;
    assert_eq!(cloud.servers("workers")[0].networks, [NETWORK]);
    assert_eq!(cloud.calls(CREATE).len(), 1);
}

#[tokio::test]
async fn a_server_that_fails_after_it_was_accepted_is_deleted_and_another_group_grows() {
    let site = Site::start(json!({})).await;
    let Site { plane, cloud, .. } = &site;
    let fail = Fault::Before(|project| project.failing_commands = [("create_server", "placement_error")].into());
    cloud.inject(CREATE, [fail, Fault::Before(|project| project.failing_commands.clear())]);
    let autoscaler = Autoscaler::start(plane, &site.flags, &site.env());
    plane.create(&deployment("large", 1, "3400m", "1Gi")).await;
    until_equal("running pods", 1, async || plane.running_pods().await).await;
    until_equal("servers", [0, 1], async || GROUPS.map(|group| site.server_ids(group).len())).await;
    autoscaler.until_logged("create_server failed").await;
}

#[tokio::test]
async fn stock_that_ends_in_mid_batch_sends_only_the_rest_to_another_group() {
    let site = Site::start(json!({})).await;
    let Site { plane, cloud, .. } = &site;
    cloud.inject(CREATE, [Fault::Pass, Fault::Before(|project| project.sold_out = ["cx33"].into())]);
    plane.create(&deployment("large", 3, "3400m", "1Gi")).await;
    until_equal("pending pods", 3, async || plane.unschedulable_pods().await).await;
    let autoscaler = Autoscaler::start(plane, &site.flags, &site.env());
    until_equal("running pods", 3, async || plane.running_pods().await).await;
    assert_eq!(GROUPS.map(|group| site.server_ids(group).len()), [1, 2]);
    assert_eq!(cloud.calls(CREATE).iter().filter(|call| call.status == 201).count(), 3);
    autoscaler.until_logged("made only 1 of 3 servers").await;
}

#[tokio::test]
async fn mistakes_that_upstream_starts_with_are_warned_of() {
    let cloud = FakeHetzner::start().await;
    let folder = tempfile::tempdir().unwrap();
    let group = json!({"labels": {"pool": "general."}, "serverLables": {}});
    let config = json!({"imagesForArch": {"amd64": "plan9"}, "nodeConfigs": {"workers": group}});
    let [config_file, pods] = ["config.json", "pods.json"].map(|name| folder.path().join(name));
    fs::write(&config_file, config.to_string()).unwrap();
    fs::write(&pods, deployment("web", 1, "1", "1Gi").to_string()).unwrap();
    let env = [
        ("HCLOUD_ENDPOINT", &*cloud.endpoint),
        ("HCLOUD_TOKEN", TOKEN),
        ("HCLOUD_CLUSTER_CONFIG_FILE", config_file.to_str().unwrap()),
    ];
    let flags = ["simulate", "-f", pods.to_str().unwrap(), "--cloud-provider=hetzner", "--nodes=0:1:cx33:fsn1:workers"];
    let finished = run(&flags, &env).await;
    assert_eq!(finished.code, Some(0), "{finished:#?}");
    for warning in [
        r#"nodeConfigs.workers.labels.pool: "general." cannot work"#,
        "did you mean serverLabels?",
        "the group workers cannot grow: no x86 image",
    ] {
        assert!(finished.stderr.contains(warning), "{finished:#?}");
    }
}
