//! The Helm chart, installed by real `helm`.

use std::process::Command;

use cluster::{Connection, Permission};
use provider_testkit::in_memory::group;
use serde_json::{Value, json};
use testbed::{ControlPlane, Options, objects, program, until, until_some};

use crate::{
    externalgrpc::Scene,
    harness::{Autoscaler, path_flag, with_defaults},
};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/cluster-autoscaler");
const NAME: &str = "cluster-autoscaler";

/// Its output, or its complaint.
async fn helm(arguments: &[&str]) -> Result<String, String> {
    let arguments: Vec<String> = arguments.iter().map(|&word| word.to_owned()).collect();
    let run = move || {
        let home = tempfile::tempdir()?;
        Command::new(program("helm", "kubernetes-helm")).args(arguments).env_clear().env("HOME", home.path()).output()
    };
    let output = tokio::task::spawn_blocking(run).await.expect("the thread failed").expect("cannot start helm");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(stdout) } else { Err(stderr) }
}

/// Into a new namespace that admits only `restricted` pods.
pub async fn install(plane: &ControlPlane, namespace: &str, values: &[&str]) {
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    plane.create(&objects::cluster_wide("v1", "Namespace", namespace, labels)).await;
    let kubeconfig = path_flag("kubeconfig", &plane.kubeconfig());
    let command = ["install", NAME, CHART, "--namespace", namespace, &kubeconfig];
    helm(&[&command, values].concat()).await.expect("helm install failed");
}

#[tokio::test]
async fn the_binary_scales_with_the_rendered_arguments_files_and_role() {
    let scene = Scene::start([group("a", 0, 5), group("b", 0, 5)]).await;
    let plane = &scene.plane;
    let values = json!({
        "cloudProvider": "externalgrpc",
        "cloudConfig": {"content": {"address": format!("unix:{}/cloud.sock", plane.folder().display())}},
        "flags": {"expander": "priority", "leader-elect": true, "status-config-map-name": "renamed", "max-nodes-total": 1_000_000},
        "priorities": {"10": ["^a$"], "20": ["^b$"]},
        "nodeGroups": [{"id": "b", "max": 1}],
        // The chart's own pod has to be admitted, but must not take a node.
        "nodeSelector": {"no-such": "node"},
    });
    install(plane, "scaling", &[&path_flag("values", &plane.write("values.json", values.to_string()))]).await;
    let pod = until_some("the chart's pod", async || plane.list("/api/v1/namespaces/scaling/pods").await.pop()).await;

    let budget = "/apis/policy/v1/namespaces/scaling/poddisruptionbudgets/cluster-autoscaler";
    until("the budget covers that pod", async || plane.get(budget).await["status"]["expectedPods"] == 1).await;

    let files = plane.get("/api/v1/namespaces/scaling/configmaps/cluster-autoscaler").await;
    for (name, text) in files["data"].as_object().unwrap() {
        plane.write(name, text.as_str().unwrap());
    }
    let container = &pod["spec"]["containers"][0];
    let (mount, folder) =
        (container["volumeMounts"][0]["mountPath"].as_str().unwrap(), plane.folder().to_str().unwrap());
    let arguments = container["args"].as_array().unwrap().iter().filter_map(Value::as_str);
    let arguments: Vec<_> = arguments.map(|argument| argument.replace(mount, folder)).collect();
    let account =
        plane.service_account_kubeconfig("scaling", pod["spec"]["serviceAccountName"].as_str().unwrap()).await;
    let autoscaler = Autoscaler::start(plane, &with_defaults(&[path_flag("kubeconfig", &account)], &arguments), &[]);

    plane.create(&objects::deployment("web", 1, "3", "1Gi")).await;
    scene.settles(1, 1).await;
    assert_eq!(plane.nodes().await.into_keys().collect::<Vec<_>>(), ["b-1"], "the priorities were not obeyed");
    plane.scale("web", 2).await;
    scene.settles(2, 2).await;
    assert!(plane.nodes().await.contains_key("a-1"), "the maximum in nodeGroups was not obeyed");
    plane.scale("web", 0).await;
    scene.settles(0, 0).await;

    until("an event", async || !plane.events("ScaledUpGroup").await.is_empty()).await;
    assert!(plane.get("/api/v1/namespaces/scaling/configmaps/renamed").await["data"]["state"].is_string());
    assert_eq!(
        autoscaler.get(container["livenessProbe"]["httpGet"]["path"].as_str().unwrap()).await,
        (200, "OK".into())
    );
    assert!(!autoscaler.log().contains("forbidden"), "{}", autoscaler.log());
}

#[tokio::test]
async fn each_providers_values_install_and_grant_no_more_than_it_needs() {
    let plane = ControlPlane::start(Options::default()).await;
    let core = |verb, resource| Permission { verb, resource, ..Permission::default() };
    let scale = Permission { group: "cluster.x-k8s.io", ..core("update", "machinedeployments/scale") };
    let permissions = [
        ("evict", core("create", "pods/eviction")),
        ("delete", core("delete", "nodes")),
        ("scale", Permission { namespace: "default", ..scale }),
        ("scale anywhere", scale),
        ("secrets", core("get", "secrets")),
    ];
    for (provider, dry_run, expected) in [
        ("aws", false, "evict"),
        ("clusterapi", false, "evict scale"),
        ("externalgrpc", false, "evict"),
        ("hetzner", false, "evict"),
        ("kce", false, "evict delete"),
        ("magnum", false, "evict"),
        ("tencentcloud", false, "evict"),
        ("vsphere", false, "evict delete"),
        ("vsphere", true, ""),
    ] {
        let (namespace, values) =
            (format!("{provider}-{dry_run}"), format!("--values={CHART}/providers/{provider}.yaml"));
        install(&plane, &namespace, &[&values, &format!("--set=flags.dry-run={dry_run}")]).await;
        let kubeconfig = Some(plane.service_account_kubeconfig(&namespace, NAME).await);
        let client = Connection { kubeconfig, ..Connection::default() }.connect().await.unwrap();
        let granted = async || {
            let mut granted = Vec::new();
            for (name, permission) in [("list", core("list", "pods"))].into_iter().chain(permissions) {
                granted.extend(client.allows(permission).await.unwrap().then_some(name));
            }
            granted.join(" ")
        };
        testbed::until_equal(&namespace, format!("list {expected}").trim().to_owned(), granted).await;
    }
}

#[tokio::test]
async fn bad_values_are_refused_and_odd_ones_stay_text() {
    let render =
        async |values: &[&str]| helm(&[&["template", NAME, CHART, "--set=cloudProvider=kce"], values].concat()).await;
    for (value, complaint) in [
        ("--set=cloudProvider=gce", "cloudProvider"),
        ("--set=replicaCount=2", "replicaCount"),
        ("--set=flags.namespace=other", "remove flags.namespace"),
        ("--set=replicas=2,flags.leader-elect=false", "every replica would act"),
        ("--set=cloudConfig.content=a,cloudConfig.secretName=b", "not both"),
    ] {
        let error = render(&[value]).await.unwrap_err();
        assert!(error.contains(complaint), "{value}: {error}");
    }
    let odd = "0:1:a\"\n- {b: c} #";
    let flags = format!("--set-json=flags={}", json!({"nodes": [odd, "1:2:b"], "max-nodes-total": 1_000_000}));
    let text = render(&[&flags, "--set=serviceMonitor.enabled=true,serviceMonitor.labels.team=a"]).await.unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let arguments = of_kind("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    assert_eq!(arguments[3..], ["--max-nodes-total=1000000", &format!("--nodes={odd}"), "--nodes=1:2:b"]);
    assert_eq!(of_kind("ServiceMonitor")["metadata"]["labels"]["team"], "a");
    assert_eq!(of_kind("ServiceMonitor")["spec"]["selector"]["matchLabels"], of_kind("Service")["spec"]["selector"]);
}

#[tokio::test]
async fn headroom_alone_makes_a_node_groups_file() {
    let headroom =
        json!([{"name": "spare", "replicas": 2, "requests": {"cpu": 0.5}, "during": [{"hours": "08:45-11:00"}]}]);
    let value = format!("--set-json=headroom={headroom}");
    let text = helm(&["template", NAME, CHART, "--set=cloudProvider=kce", &value]).await.unwrap();
    assert!(text.contains("--node-groups="), "{text}");
    let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    let file = objects.iter().find_map(|object| object["data"]["node-groups.yaml"].as_str()).unwrap();
    assert_eq!(manifests::groups::parse_file(file).unwrap().headroom[0].requests.cpu(), 500);
}

#[tokio::test]
async fn the_alerts_are_scoped_to_the_release_and_the_dashboard_arrives_whole() {
    let values = "--set=cloudProvider=kce,prometheusRule.enabled=true,dashboard.enabled=true";
    let text =
        helm(&["template", "blue", CHART, "--namespace=scaling", "--kube-version=1.20.0", values]).await.unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let file = |name: &str| std::fs::read_to_string(format!("{CHART}/monitoring/{name}")).unwrap();

    let own = format!(r#"job={}, namespace="scaling""#, of_kind("Service")["metadata"]["name"]);
    let alerts = file("alerts.yaml").replace(r#"job="cluster-autoscaler""#, &own);
    assert_eq!(of_kind("PrometheusRule")["spec"], serde_saphyr::from_str::<Value>(&alerts).unwrap());
    assert_eq!(of_kind("ConfigMap")["data"]["cluster-autoscaler.json"], file("dashboard.json"));
    assert_eq!(of_kind("ConfigMap")["metadata"]["labels"]["grafana_dashboard"], "1");
    assert_eq!(of_kind("PodDisruptionBudget")["apiVersion"], "policy/v1beta1");
}
