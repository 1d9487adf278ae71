//! A real Kueue admits a Job through a ProvisioningRequest. docs/capacity.md says how to build it.

use std::{env, fs, path::PathBuf, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use provider_testkit::in_memory::{Write, group};
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, free_port, objects, path_of, until, until_some};

use crate::{
    capacity::{define_all, define_as_upstream, flags_with_role, reaches, read_objects},
    externalgrpc::Scene,
    harness::Autoscaler,
};

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

/// With its CRDs, and its webhooks for those and for Jobs. They serve the API server's own certificate.
async fn start_kueue(plane: &ControlPlane) -> Process {
    // The folder of its metrics' certificate is fixed, so it gets an /etc of its own.
    const MOUNT_AND_RUN: &str = r#"mount -t tmpfs tmpfs /etc && mkdir -p /etc/kueue/metrics && ln -s "$0" /etc/kueue/metrics/certs && exec "$@""#;
    let manager = PathBuf::from(env::var_os("KUEUE_MANAGER").expect("set KUEUE_MANAGER: see docs/capacity.md"));
    let components = manager.with_file_name("config/components");
    define_all(plane, &components.join("crd/bases")).await;

    let port = free_port();
    let config = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": plane.folder()},
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": "0"},
        "leaderElection": {"leaderElect": false},
        "internalCertManagement": {"enable": false},
        "integrations": {"frameworks": ["batch/job"]},
        "featureGates": {"VisibilityOnDemand": false},
    });
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", MOUNT_AND_RUN]).arg(plane.folder()).arg(manager);
    command.arg("--config").arg(plane.write("kueue.json", config.to_string()));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("KUBECONFIG", plane.kubeconfig());
    command.env("USER", "kueue").env("HOME", plane.folder());
    let mut kueue = Process::spawn(&mut command, &plane.folder().join("kueue.log"));
    until("Kueue's webhooks", async || {
        assert_eq!(kueue.status(), None, "Kueue has ended: {}", kueue.log());
        kueue.log().contains("Serving webhook server")
    })
    .await;

    let authority = STANDARD.encode(fs::read(plane.folder().join("tls.crt")).expect("no certificate"));
    for mut configuration in read_objects(&components.join("webhook/manifests.yaml")) {
        configuration["webhooks"].as_array_mut().expect("no webhooks").retain_mut(|webhook| {
            let path = webhook["clientConfig"]["service"]["path"].as_str().expect("no path").to_owned();
            webhook["clientConfig"] = json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": authority});
            path.ends_with("-batch-v1-job") || path.contains("-kueue-x-k8s-io-")
        });
        plane.create(&configuration).await;
    }
    kueue
}

/// The LocalQueue `jobs`, whose workloads need an atomic request.
async fn create_queue(plane: &ControlPlane) {
    let create = async |kind: &str, spec: Value| {
        plane.create(&objects::cluster_wide(KUEUE, kind, "main", json!({"spec": spec}))).await;
    };
    create("ResourceFlavor", json!({})).await;
    let class = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
    create("ProvisioningRequestConfig", json!({"provisioningClassName": class})).await;
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "main"});
    create(
        "AdmissionCheck",
        json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters}),
    )
    .await;
    let quotas = json!([{"name": "cpu", "nominalQuota": 100}, {"name": "memory", "nominalQuota": "1Ti"}]);
    let queue = json!({
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": "main", "resources": quotas}]}],
        "admissionChecksStrategy": {"admissionChecks": [{"name": "main"}]},
    });
    create("ClusterQueue", queue).await;
    plane.create(&objects::namespaced(KUEUE, "LocalQueue", "jobs", json!({"spec": {"clusterQueue": "main"}}))).await;
}

/// Returns the paths of the Job and of the request that Kueue makes for it.
async fn submit(plane: &ControlPlane, name: &str, pods: u32) -> (String, String) {
    let template =
        objects::merged(objects::pod_template(name, "3", "1Gi"), json!({"spec": {"restartPolicy": "Never"}}));
    let fields = json!({
        "metadata": {"labels": {"kueue.x-k8s.io/queue-name": "jobs"}},
        "spec": {"parallelism": pods, "completions": pods, "suspend": true, "template": template},
    });
    let job = plane.create(&objects::namespaced("batch/v1", "Job", name, fields)).await;
    let request = until_some("Kueue's request", async || {
        let requests = plane.list("/apis/autoscaling.x-k8s.io/v1/provisioningrequests").await;
        requests.iter().map(path_of).find(|path| path.contains(&format!("/job-{name}-")))
    });
    (path_of(&job), request.await)
}

#[tokio::test]
#[ignore = "needs Kueue's manager in KUEUE_MANAGER, and upstream's CRDs in AUTOSCALER_CRDS"]
async fn admits_a_job_once_its_nodes_are_there_and_holds_back_one_that_cannot_fit() {
    let scene = Scene::start([group("a", 0, 2), group("b", 0, 1)]).await;
    let plane = &scene.plane;
    let flags = flags_with_role(&scene, &["enable-provisioning-requests"]).await;
    define_as_upstream(plane).await;
    let _kueue = start_kueue(plane).await;
    create_queue(plane).await;
    let _autoscaler = Autoscaler::start(plane, &flags, &[]);

    let (large, request) = submit(plane, "large", 4).await;
    reaches(plane, &request, "Provisioned=False/CapacityIsNotFound").await;
    let workloads = format!("/apis/{KUEUE}/workloads");
    let is_told = async || plane.get(&workloads).await.to_string().contains("room for only 3 of the 4 pods");
    until("the cause in the Workload", is_told).await;
    assert_eq!(scene.cloud.writes(), []);

    let (_, request) = submit(plane, "fitting", 3).await;
    reaches(plane, &request, "Provisioned=True/CapacityIsProvisioned").await;
    scene.settles(3, 3).await;
    reaches(plane, &request, "BookingExpired=True/CapacityBookingConsumed").await;
    assert_eq!(scene.cloud.writes().iter().filter(|write| matches!(write, Write::Increase(..))).count(), 2);
    assert_eq!(plane.get(&large).await["spec"]["suspend"], true);
}
