//! The status ConfigMap: writing it, and reading ours and upstream's.

use std::collections::BTreeMap;

use insta::assert_snapshot;
use model::Time;
use planner::{Halt, Plan};
use report::{REASONS_KEY, STATUS_KEY, Status, StatusFormat, Style, reasons};

use crate::sample::*;

fn read(text: &str) -> Result<Status, String> {
    Status::read(&BTreeMap::from([(STATUS_KEY.to_owned(), text.to_owned())]))
}

fn status(plan: &Plan) -> Status {
    Status::of(plan).timed(&Status::default(), NOW, NOW)
}

#[test]
fn both_formats_are_as_upstream_writes_them_and_read_back() {
    let mut plan = small().plan;
    plan.groups.pop();
    let mut status = status(&plan);
    let [yaml, text] = [StatusFormat::Yaml, StatusFormat::Text].map(|format| status.write(format));
    assert_snapshot!("yaml", yaml);
    assert_snapshot!("text", text);
    assert_eq!(read(&yaml).unwrap(), status);
    status.node_groups[1].scale_up.backoff_info = None;
    assert_eq!(read(&text).unwrap(), status);
}

#[test]
fn group_names_that_look_like_other_yaml_stay_text() {
    let ids = ["true", "no", "0123", "1e3", "null", "a: b", "true/vm #1", "MachineDeployment/default/md-0"];
    let plan = Plan { groups: ids.map(|id| group(id, &[], 1)).into(), ..Plan::default() };
    let yaml = status(&plan).write(StatusFormat::Yaml);
    let value: serde_json::Value = serde_saphyr::from_str(&yaml).unwrap();
    let names: Vec<_> = value["nodeGroups"].as_array().unwrap().iter().map(|group| group["name"].as_str()).collect();
    assert_eq!(names, ids.map(Some));
}

#[test]
fn a_transition_time_moves_only_when_its_condition_changes() {
    let mut plan = small().plan;
    let first = status(&plan);
    plan.cluster.halt = Some(Halt::Unhealthy { unready: 4, total: 5 });
    let cluster = Status::of(&plan).timed(&first, LATER, NOW).cluster_wide.unwrap();
    let times = [cluster.health, cluster.scale_up, cluster.scale_down]
        .map(|it| [it.last_probe_time, it.last_transition_time].map(|time| time.unwrap().parse::<Time>().unwrap()));
    assert_eq!(times, [[LATER, LATER], [LATER, NOW], [NOW, NOW]]);
}

#[test]
fn an_empty_cluster_stays_initializing() {
    let mut plan = Plan::default();
    plan.cluster.halt = Some(Halt::NoNodes);
    let text = status(&plan).write(StatusFormat::Text);
    assert_eq!(text, "Cluster-autoscaler status at 2025-03-04 10:15:30.25 +0000 UTC:\nCluster has no nodes.");
    assert_eq!(read(&text).unwrap(), status(&plan));
    for format in [StatusFormat::Yaml, StatusFormat::Text] {
        assert_eq!(read(&Status::initializing(NOW, "").write(format)).unwrap(), Status::initializing(NOW, ""));
    }
}

#[test]
fn thousands_of_groups_still_fit_a_config_map() {
    let groups = (0..2000).map(|number| group(&format!("pool-{number}"), &[], 1)).collect();
    let yaml = status(&Plan { groups, ..Plan::default() }).write(StatusFormat::Yaml);
    let shortened = read(&yaml).unwrap();
    assert!(yaml.len() <= 540 << 10 && shortened.node_groups.len() > 700, "{}", shortened.node_groups.len());
    assert_eq!(shortened.message, format!("Only the first {} node groups fit here.", shortened.node_groups.len()));
}

#[test]
fn the_table_adds_orders_and_drains_from_the_reasons() {
    let plan = small().plan;
    let data = [(STATUS_KEY, status(&plan).write(StatusFormat::Yaml)), (REASONS_KEY, reasons(&plan, 1 << 20))];
    let status = Status::read(&data.map(|(key, text)| (key.to_owned(), text)).into()).unwrap();
    assert_snapshot!(status.table(Style::default(), Time(NOW.0 + 7000)));
    assert!(status.table(Style::default(), LATER).contains("That is long ago"));
    assert_eq!(serde_json::to_value(&status).unwrap()["nodeGroups"][2]["activity"]["draining"][0], "old-7");
}

#[test]
fn upstreams_yaml_reads_with_its_nulls_and_gaps() {
    let yaml = "
autoscalerStatus: Running
clusterWide:
  health: {lastProbeTime: '2025-03-04T10:15:30Z', nodeCounts: {registered: {ready: 2, total: 3}}, status: Healthy}
nodeGroups:
- health: {cloudProviderTarget: 0, lastProbeTime: null, maxSize: 5, minSize: 0, status: Healthy}
  name: workers
  scaleDown: {status: NoCandidates, someNewField: 1}
  scaleUp: {backoffInfo: {errorCode: QUOTA, errorMessage: no cores left}, status: Backoff}
time: 2025-03-04 10:15:30.123456789 +0000 UTC
";
    assert_snapshot!(read(yaml).unwrap().table(Style::default(), Time(NOW.0 + 1000)));
}

#[test]
fn upstreams_text_reads_with_monotonic_clocks_and_unset_times() {
    let text = "Cluster-autoscaler status at 2025-03-04 10:15:30.25 +0000 UTC:\r
Cluster-wide:\r
  Health:      Healthy (ready=3 unready=1 notStarted=0 longNotStarted=0 registered=4 longUnregistered=2)\r
               LastProbeTime:      2025-03-04 11:15:30.1 +0100 CET m=+4530.100000001\r
               LastTransitionTime: 0001-01-01 00:00:00 +0000 UTC\r
  ScaleDown:   CandidatesPresent (candidates=2)\r
\r
NodeGroups:\r
  Name:        https://example.com/groups/a\r
  Health:      Healthy (ready=2 unready=0 registered=2 cloudProviderTarget=3 (minSize=1, maxSize=5))\r
";
    let status = read(text).unwrap();
    let (cluster, group) = (status.cluster_wide.unwrap(), &status.node_groups[0]);
    let counts = cluster.health.node_counts.unwrap();
    assert_eq!((counts.registered.ready, counts.registered.total, counts.long_unregistered), (3, 4, 2));
    assert_eq!(cluster.health.last_probe_time.as_deref(), Some("2025-03-04T10:15:30.1Z"));
    assert_eq!((cluster.health.last_transition_time, cluster.scale_down.candidates), (None, 2));
    assert_eq!((&*group.name, group.health.max_size), ("https://example.com/groups/a", Some(5)));
}

#[test]
fn other_text_is_refused_and_no_cut_of_a_status_panics() {
    assert_eq!(Status::read(&BTreeMap::new()).unwrap_err(), "it has no key `status`");
    assert!(read("colour: blue").unwrap_err().ends_with("it lacks `autoscalerStatus`"));
    assert!(read("- 1").unwrap_err().starts_with("its key `status` is not an autoscaler's status"));
    for format in [StatusFormat::Yaml, StatusFormat::Text] {
        let text = status(&small().plan).write(format);
        let cuts = (0..text.len()).step_by(7).filter_map(|end| read(&text[..end]).ok());
        assert!(cuts.filter(|status| !status.table(Style::default(), NOW).is_empty()).count() > 100);
    }
}
