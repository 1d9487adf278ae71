//! `explain` and `cost` name what really binds, and offer only the fixes that help.

use serde_json::{Value, json};

use super::{fails, fields, json, output, purchases};

const CLUSTER: &str = "-f ROOT/bin/cluster-autoscaler/tests/e2e/commands/obstacles.yaml";

/// Each reason's cause, and its fix or `null`.
async fn reasons(subject: &str) -> Vec<(String, Value)> {
    reasons_in(subject, CLUSTER).await
}

async fn reasons_in(subject: &str, files: &str) -> Vec<(String, Value)> {
    let explanation = json(&format!("explain {subject} {files}")).await;
    let reasons = explanation["reasons"].as_array().expect("a list of reasons").iter();
    reasons.map(|why| (why["message"].as_str().expect("a message").to_owned(), why["remedy"].clone())).collect()
}

#[track_caller]
fn assert_reasons(found: &[(String, Value)], wanted: &[(&str, bool)]) {
    let matches = |((cause, fix), (part, has_fix)): (&(String, Value), &(&str, bool))| {
        cause.contains(part) && fix.is_string() == *has_fix
    };
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(matches), "wanted {wanted:?}: {found:#?}");
}

#[tokio::test]
async fn a_pod_is_not_told_to_tolerate_a_group_that_is_too_small() {
    let wanted =
        [("gpu: Insufficient cpu: wants 20, a new node offers 8", true), ("wants 20, a new node offers 4", false)];
    assert_reasons(&reasons("pod/wide").await, &wanted);
}

#[tokio::test]
async fn the_nearest_group_comes_first_with_all_that_is_in_its_way() {
    let found = reasons("pod/medium").await;
    let wanted = [("gpu: node(s) had untolerated taint", true), ("gpu, besides: ", true), ("Insufficient cpu", false)];
    assert_reasons(&found, &wanted);
    assert!(found[1].0.contains("maximum"), "{found:#?}");
}

#[tokio::test]
async fn under_consolidation_it_is_the_volume_that_keeps_a_busy_node() {
    assert_reasons(&reasons("node/busy --consolidation").await, &[("shop/cache", true)]);
    assert_reasons(&reasons("node/busy").await, &[("threshold", true), ("besides: pod shop/cache-0", true)]);
}

#[tokio::test]
async fn no_fix_is_offered_where_the_pod_would_have_nowhere_to_go() {
    let folder = tempfile::tempdir().unwrap();
    let cordoned = folder.path().join("cordoned.yaml");
    let text = "
apiVersion: v1
kind: Node
metadata: {name: pinned, labels: {pool: steady}}
spec: {unschedulable: true}
status: {allocatable: {cpu: 4, memory: 16Gi}}";
    std::fs::write(&cordoned, text).unwrap();
    let found = reasons_in("node/busy", &format!("{CLUSTER} -f {}", cordoned.display())).await;
    assert_reasons(&found, &[("threshold", false), ("local storage", false), ("shop/cache-0", false)]);
}

#[tokio::test]
async fn workloads_and_groups_are_explained() {
    let workload = json(&format!("explain statefulset/ledger {CLUSTER}")).await;
    assert_eq!(workload["verdict"], "has 1 pod: 1 on nodes, 0 pending");
    assert!(workload["reasons"].to_string().contains("safe-to-evict"), "{workload:#}");
    let group = reasons("group/reserve").await;
    assert!(group.iter().any(|(cause, _)| cause == "spare: its group must keep 1 node"), "{group:#?}");
    fails(&format!("explain group/stedy {CLUSTER}"), 1, "did you mean group/steady?").await;
}

#[tokio::test]
async fn cost_adds_up_and_ranks_what_keeps_money_from_being_saved() {
    let cost = json(&format!("cost {CLUSTER}")).await;
    assert_eq!(cost["total"], json!({"paid": 2.5, "requested": 1.0, "idle": 1.5}));
    let sums = ["name", "paid", "requested", "idle"];
    assert_eq!(fields(&cost["groups"], &sums)[..2], ["steady 2.0 1.0 1.0", "reserve 0.5 0.0 0.5"]);
    assert_eq!(
        fields(&cost["namespaces"], &sums),
        ["bank 1.0 0.25 0.75", "shop 1.0 0.75 0.25", "(no workload) 0.5 0.0 0.5"]
    );
    let savings = [r#"1.0 ["pinned"]"#, r#"1.0 ["busy"]"#, r#"0.5 ["spare"]"#];
    assert_eq!(fields(&cost["savings"], &["saving", "nodes"]), savings);
    assert!(cost["savings"][0]["obstacles"].to_string().contains("bank/ledger-0"), "{cost:#}");
    assert!(output(&format!("cost {CLUSTER}")).await.contains("group reserve has a minimum of 1 node"));
}

#[tokio::test]
async fn a_name_stays_text_in_the_cost_page() {
    let folder = tempfile::tempdir().unwrap();
    let groups = folder.path().join("groups.yaml");
    std::fs::write(&groups, "nodeGroups: [{id: '<b>&', max: 1, template: {allocatable: {cpu: 1}}}]").unwrap();
    let page = output(&format!("cost {CLUSTER} --node-groups={} -o html", groups.display())).await;
    assert!(page.contains("&lt;b&gt;&amp;") && page.contains("bank/ledger-0"), "{page}");
}

#[tokio::test]
async fn the_spot_recipe_prefers_spot_and_falls_back() {
    let line = "simulate -f ROOT/examples/scenarios/spot.yaml";
    assert_eq!(purchases(&json(line).await), ["on-demand 0 3", "spot 0 7"]);
    let sold_out = json(&format!("{line} --nodes=0:0:spot")).await;
    assert_eq!(purchases(&sold_out), ["on-demand 0 7"]);
    assert!(fields(&sold_out["unschedulable"], &["pod"]).iter().all(|pod| pod.starts_with("default/web-")));
}

#[tokio::test]
async fn cost_names_what_karpenters_annotation_keeps() {
    let folder = tempfile::tempdir().unwrap();
    let more = folder.path().join("more.yaml");
    let text = "
apiVersion: v1
kind: Node
metadata: {name: kept, labels: {pool: steady}, annotations: {karpenter.sh/do-not-disrupt: 'true'}}
status: {allocatable: {cpu: 4, memory: 16Gi}}";
    std::fs::write(&more, text).unwrap();
    let cost = json(&format!("cost {CLUSTER} -f {}", more.display())).await;
    assert!(fields(&cost["savings"], &["saving", "nodes"]).contains(&r#"1.0 ["kept"]"#.to_owned()), "{cost:#}");
}

#[tokio::test]
async fn a_group_says_that_its_retired_node_waits_for_the_hours() {
    let folder = tempfile::tempdir().unwrap();
    let more = folder.path().join("more.yaml");
    let text = "
apiVersion: v1
kind: Node
metadata: {name: old, labels: {pool: steady}, annotations: {cluster-autoscaler.kubernetes.io/retire: 'true'}}
spec: {taints: [{key: own, effect: NoSchedule}]}
status: {allocatable: {cpu: 4, memory: 16Gi}}";
    std::fs::write(&more, text).unwrap();
    let hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600;
    for (hours_ahead, fate) in [(23, "next to be replaced"), (6, "outside the hours")] {
        let [from, to] = [0, 3].map(|length| (hour + hours_ahead + length) % 24);
        let files = format!("{CLUSTER} -f {} --consolidation-hours={from:02}:00-{to:02}:00", more.display());
        let found = reasons_in("group/steady", &files).await;
        assert!(found.iter().any(|(cause, _)| cause.starts_with("old") && cause.contains(fate)), "{found:#?}");
    }
}

#[tokio::test]
async fn a_higher_maximum_is_advised_only_for_a_group_that_a_pod_could_use() {
    for (group, is_advised) in [("group/gpu", true), ("group/reserve", false)] {
        assert_reasons(&reasons(group).await[..1], &[("it cannot grow: it has reached its maximum", is_advised)]);
    }
}
