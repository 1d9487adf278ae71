//! The chart's alert rules and dashboard, against the real promtool and a real Prometheus that scrapes the binary.

use std::{collections::BTreeSet, fs, process::Command};

use model::Group;
use provider_testkit::in_memory::group;
use regex_lite::Regex;
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, free_port, objects, program, until};

use crate::{
    externalgrpc::Scene,
    harness::{Finished, http_get, path_flag, run},
    runbook,
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const ALERTS: &str = include_str!("../../../../charts/cluster-autoscaler/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../../charts/cluster-autoscaler/monitoring/dashboard.json");
const JOB: &str = "cluster-autoscaler";

fn alerts() -> Vec<Value> {
    let mut file: Value = serde_saphyr::from_str(ALERTS).expect("YAML");
    serde_json::from_value(file["groups"][0]["rules"].take()).expect("a list of rules")
}

/// With the variables filled in, as Grafana would.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).expect("JSON");
    let targets = dashboard["panels"]
        .as_array()
        .expect("a list")
        .iter()
        .flat_map(|panel| panel["targets"].as_array().expect("a list"));
    let queries = targets.map(|target| target["expr"].as_str().expect("a query"));
    queries.map(|query| query.replace("$job", JOB).replace("$__rate_interval", "1m")).collect()
}

#[tokio::test]
async fn promtool_sees_each_alert_fire_and_the_runbook_has_its_section() {
    let tests = format!("{}/tests/e2e/alerts-test.yaml", env!("CARGO_MANIFEST_DIR"));
    let mut promtool = Command::new(format!("{ROOT}/scripts/promtool"));
    promtool.args(["test", "rules", &tests]);
    let finished = Finished::of(promtool).await;
    assert_eq!(finished.code, Some(0), "{}{}", finished.stdout, finished.stderr);

    let tests = fs::read_to_string(tests).unwrap();
    let headings = runbook::PAGE.lines().filter_map(|line| line.strip_prefix("## "));
    let sections: BTreeSet<String> =
        headings.map(|heading| format!("docs/runbook.md#{}", heading.to_lowercase().replace(' ', "-"))).collect();
    for alert in alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(tests.contains(&format!("- alertname: {name}\n")), "no test has {name} fire");
        assert!(sections.contains(alert["annotations"]["runbook"].as_str().unwrap()), "{name} has no section");
    }
}

struct Prometheus {
    port: u16,
    _process: Process,
}

impl Prometheus {
    fn scraping(plane: &ControlPlane, target_port: u16) -> Self {
        let targets = [format!("127.0.0.1:{target_port}")];
        let job = json!({"job_name": JOB, "scrape_interval": "500ms", "static_configs": [{"targets": targets}]});
        let config = plane.write("prometheus.json", json!({"scrape_configs": [job]}).to_string());
        let port = free_port();
        let mut command = Command::new(program("prometheus", "prometheus"));
        command.env_clear().arg(format!("--web.listen-address=127.0.0.1:{port}"));
        command.args([path_flag("config.file", &config), path_flag("storage.tsdb.path", &plane.folder().join("tsdb"))]);
        Self { port, _process: Process::spawn(&mut command, &plane.folder().join("prometheus.log")) }
    }

    /// The values of the series that a query gives. There are none while Prometheus starts.
    async fn values(&self, query: &str) -> Vec<f64> {
        let (status, body) = http_get(self.port, &format!("/api/v1/query?query={}", cluster::escape(query))).await;
        assert!(matches!(status, 0 | 200 | 503), "{query}: {status} {body}");
        let reply: Value = serde_json::from_str(&body).unwrap_or_default();
        let series = reply["data"]["result"].as_array().into_iter().flatten();
        series.map(|series| series["value"][1].as_str().expect("a value").parse().expect("a number")).collect()
    }
}

#[tokio::test]
async fn every_query_finds_its_series_in_a_real_prometheus() {
    let scene = Scene::start([Group { target: 1, ..group("a", 1, 4) }]).await;
    let prices = scene.plane.write("groups.yaml", "nodeGroups: [{id: a, price: 2}]");
    let autoscaler = scene.autoscaler(&["--emit-per-nodegroup-metrics", &path_flag("node-groups", &prices)]);
    let prometheus = Prometheus::scraping(&scene.plane, autoscaler.port());
    scene.plane.create(&objects::deployment("half", 1, "2", "8Gi")).await;
    scene.plane.create(&objects::deployment("huge", 3, "64", "1Gi")).await;
    autoscaler.until_logged("default/huge").await;
    let paused = run(&["pause", &path_flag("kubeconfig", &scene.plane.kubeconfig())], &[]).await;
    assert_eq!(paused.code, Some(0), "{paused:#?}");

    for query in dashboard_queries() {
        until(&query, async || prometheus.values(&query).await.iter().any(|value| value.is_finite())).await;
    }
    // An alert gives nothing while all is well, so it is its selectors that must match. promtool's input is made up.
    let selector = Regex::new(r"cluster_autoscaler_\w+\{[^}]*\}").unwrap();
    for alert in alerts() {
        let query = alert["expr"].as_str().unwrap();
        assert!(selector.is_match(query), "{query}");
        for found in selector.find_iter(query) {
            until(found.as_str(), async || !prometheus.values(found.as_str()).await.is_empty()).await;
        }
    }
    for (name, value) in [("idle_hourly_price", 1.0), ("unhelpable_pods", 3.0), (r#"pause_info{by="admin"}"#, 1.0)] {
        let query = format!("cluster_autoscaler_{name}");
        testbed::until_equal(&query, vec![value], async || prometheus.values(&query).await).await;
    }
}
