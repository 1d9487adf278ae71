//! The controller's main job, with the example manifest's flags and role.

use std::{collections::BTreeSet, sync::Arc};

use fake_externalgrpc::{FakeServer, Format};
use model::{
    Group,
    well_known::{DELETION_TAINT, SCALE_DOWN_DISABLED},
};
use provider_testkit::in_memory::{ID_PREFIX, InMemory, Write, group};
use serde_json::{Value, json};
use testbed::{ControlPlane, DeadNodes, Options, SHUTDOWN_SECONDS, objects, until, until_equal, until_some};

use crate::harness::{Autoscaler, Manifest, path_flag, with_defaults};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";

/// A cluster whose machines come from the in-memory cloud, behind a gRPC server.
pub struct Scene {
    pub plane: ControlPlane,
    pub cloud: Arc<InMemory>,
    /// They name the provider, and the manifest's ServiceAccount.
    pub flags: Vec<String>,
    server: FakeServer,
}

impl Scene {
    pub async fn start(groups: impl IntoIterator<Item = Group>) -> Self {
        Self::start_with(Options::full(), groups).await
    }

    pub async fn start_with(options: Options, groups: impl IntoIterator<Item = Group>) -> Self {
        let mut plane = ControlPlane::start(options).await;
        let cloud = Arc::new(InMemory::new(groups));
        let address = format!("unix:{}/cloud.sock", plane.folder().display());
        let server = FakeServer::start_at(&address, None, cloud.clone(), Format::New).await;
        let machines = cloud.clone();
        plane.join_machines(DeadNodes::Deleted, move || {
            machines.settle();
            machines.nodes().iter().map(|node| objects::node_from(node)).collect()
        });
        until_equal("the first nodes", cloud.nodes().len(), async || plane.nodes().await.len()).await;

        let manifest = Manifest::read("externalgrpc");
        let config = plane.write("cloud-config", format!("address: {address}\ngrpc_timeout: 1m\n"));
        let own = [path_flag("cloud-config", &config), path_flag("kubeconfig", &manifest.install(&plane).await)];
        Self { flags: with_defaults(&own, &manifest.flags()), plane, cloud, server }
    }

    pub fn autoscaler(&self, flags: &[&str]) -> Autoscaler {
        Autoscaler::start(&self.plane, &with_defaults(flags, &self.flags), &[])
    }

    /// Waits until the cloud's machines, the Nodes and the running pods come to these numbers.
    pub async fn settles(&self, nodes: usize, pods: usize) {
        let counts = async || {
            let machines = self.cloud.groups().iter().map(|group| group.target as usize).sum();
            (machines, self.plane.nodes().await.len(), self.plane.running_pods().await)
        };
        until_equal("machines, Nodes and running pods", (nodes, nodes, pods), counts).await;
    }

    /// The nodes whose machines the cloud was asked to delete.
    pub fn removed(&self) -> BTreeSet<String> {
        let removals = self.cloud.writes().into_iter().filter_map(|write| match write {
            Write::Remove(_, ids) => Some(ids),
            _ => None,
        });
        removals.flatten().map(|id| id.trim_start_matches(ID_PREFIX).to_owned()).collect()
    }

    /// Puts one pod of `web` on each of two nodes of 4 CPUs. Both are underused once `filler` is scaled to zero.
    async fn fill_two_nodes(&self, shutdown_seconds: &str) {
        self.plane.create(&objects::deployment("filler", 2, "3", "1Gi")).await;
        self.settles(2, 2).await;
        let slow = json!({"spec": {"template": {"metadata": {"annotations": {SHUTDOWN_SECONDS: shutdown_seconds}}}}});
        self.plane.create(&objects::merged(objects::deployment("web", 2, "700m", "1Gi"), slow)).await;
        self.settles(2, 4).await;
    }

    async fn leader(&self) -> Option<Value> {
        Some(self.plane.find(LEASE).await?["spec"]["holderIdentity"].take()).filter(|id| id.is_string() && id != "")
    }
}

#[tokio::test]
async fn grows_from_zero_then_drains_and_shrinks_to_zero() {
    let scene = Scene::start([group("a", 0, 5)]).await;
    let mut autoscaler = scene.autoscaler(&[]);
    scene.fill_two_nodes("1").await;
    until("a scale-up event", async || !scene.plane.events("TriggeredScaleUp").await.is_empty()).await;

    scene.plane.scale("filler", 0).await;
    let drained = until_some("a removal", async || scene.removed().pop_first()).await;
    assert!(scene.plane.pods().await.iter().all(|pod| pod["spec"]["nodeName"] != *drained), "a pod was left on it");
    scene.settles(1, 2).await;

    scene.plane.scale("web", 0).await;
    scene.settles(0, 0).await;
    assert_eq!(scene.removed(), ["a-1", "a-2"].map(String::from).into(), "it bought more than two machines");
    assert!(autoscaler.terminate().await.success());
    assert!(!autoscaler.log().contains("forbidden"), "the manifest's role lacks something");
    assert!(!scene.server.calls().contains(&"Cleanup".to_owned()));
}

#[tokio::test]
async fn a_drain_cut_short_by_a_kill_is_rolled_back_or_finished_and_leaves_no_taint() {
    let scene = Scene::start([Group { target: 2, ..group("a", 1, 5) }]).await;
    let plane = &scene.plane;
    scene.fill_two_nodes("600").await;
    plane.scale("filler", 0).await;
    let tainted = async || plane.tainted(DELETION_TAINT).await;
    let kill_in_mid_drain = async || {
        let mut autoscaler = scene.autoscaler(&["--cordon-node-before-terminating=true"]);
        let node = until_some("a tainted node", async || tainted().await.pop()).await;
        let query = format!("/api/v1/pods?labelSelector=app%3Dweb&fieldSelector=spec.nodeName%3D{node}");
        let ending = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
        until("an eviction", async || plane.list(&query).await.iter().any(ending)).await;
        autoscaler.kill();
        assert_eq!(plane.nodes().await[&node]["spec"]["unschedulable"], true);
        (node, plane.list(&query).await)
    };
    let protect = async |node: &str, value: Value| {
        let annotations = json!({"metadata": {"annotations": {SCALE_DOWN_DISABLED: value}}});
        plane.patch(&format!("/api/v1/nodes/{node}"), &annotations).await
    };
    // So long that no new removal can begin.
    let restart = || scene.autoscaler(&["--scale-down-unneeded-time=1h"]);

    let (node, _) = kill_in_mid_drain().await;
    protect(&node, "true".into()).await;
    let restarted = restart();
    until("no taint", async || tainted().await.is_empty()).await;
    drop(restarted);
    assert_eq!(protect(&node, Value::Null).await["spec"]["unschedulable"], Value::Null);
    assert_eq!(scene.cloud.writes(), []);

    let (node, pods) = kill_in_mid_drain().await;
    for name in pods.iter().filter_map(|pod| pod["metadata"]["name"].as_str()) {
        plane.delete(&format!("/api/v1/namespaces/default/pods/{name}?gracePeriodSeconds=0")).await;
    }
    let _restarted = restart();
    scene.settles(1, 2).await;
    assert_eq!((scene.removed(), tainted().await), ([node].into(), vec![]));
}

#[tokio::test]
async fn an_unreachable_provider_is_reported_and_tried_again() {
    let Scene { plane, cloud, flags, server } = Scene::start([group("a", 0, 5)]).await;
    let address = server.address().to_owned();
    server.stop().await;
    plane.create(&objects::deployment("web", 1, "1", "1Gi")).await;
    let autoscaler =
        Autoscaler::start(&plane, &with_defaults(&["--max-failing-time=2s", "--max-startup-time=2s"], &flags), &[]);
    let complaint = format!("cannot reach {address}");
    autoscaler.until_logged(&complaint).await;
    let unhealthy = async || matches!(autoscaler.get("/health-check").await, (500, body) if body.contains(&complaint));
    until("a failing health check that names the cause", unhealthy).await;

    let _server = FakeServer::start_at(&address, None, cloud, Format::Old).await;
    until_equal("running pods", 1, async || plane.running_pods().await).await;
    until_equal("the health check", 200, async || autoscaler.get("/health-check").await.0).await;
}

#[tokio::test]
async fn a_leader_hands_over_on_sigterm_and_a_standby_does_nothing() {
    let scene = Scene::start([group("a", 0, 5)]).await;
    // Longer than any wait here, so that only a released Lease lets the standby in.
    let elect = ["--leader-elect=true", "--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=30m"];
    let mut first = scene.autoscaler(&[&elect[..], &["--max-nodes-total=1"]].concat());
    let holder = until_some("a leader", async || scene.leader().await).await;
    let standby = scene.autoscaler(&elect);
    until_equal("the standby's health check", 200, async || standby.get("/health-check").await.0).await;

    scene.plane.create(&objects::deployment("web", 2, "3", "1Gi")).await;
    scene.settles(1, 1).await;
    until("the leader's refusal", async || !scene.plane.events("NotTriggerScaleUp").await.is_empty()).await;
    assert_eq!(scene.cloud.writes(), [Write::Increase("a".into(), 1)]);

    assert!(first.terminate().await.success());
    scene.settles(2, 2).await;
    assert!(scene.leader().await.is_some_and(|leader| leader != holder));
}
