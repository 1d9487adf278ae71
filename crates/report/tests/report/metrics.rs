//! The series and their values. The controller's tests check the whole with promtool.

use std::time::Duration;

use model::Failure;
use planner::{Config, ScaleUpFailure};
use prometheus::TextEncoder;
use report::{Gauges, Happening, Metrics};

use crate::sample::*;

fn show(metrics: &mut Metrics, sample: &Sample, per_group: bool) {
    metrics.show(Gauges::of(&sample.plan, &sample.snapshot.cluster.nodes, &Config::default(), per_group));
}

fn text(metrics: &Metrics) -> String {
    TextEncoder::new().encode_to_string(&metrics.families(NOW)).expect("no family is empty")
}

#[track_caller]
fn assert_has(metrics: &Metrics, lines: &[&str]) {
    let text = text(metrics);
    for line in lines {
        assert!(text.contains(&format!("\ncluster_autoscaler_{line}\n")), "no {line} in\n{text}");
    }
}

#[test]
fn gauges_follow_the_plan_and_go_with_their_group() {
    let (mut metrics, mut sample) = (Metrics::default(), small());
    show(&mut metrics, &sample, true);
    let lines = [
        "cluster_safe_to_autoscale 1",
        r#"nodes_count{state="ready"} 5"#,
        r#"unschedulable_pods_count{type="unschedulable"} 6"#,
        "max_nodes_count 29",
        "cluster_cpu_current_cores 20",
        r#"memory_limits_bytes{direction="maximum"} 6871947673600000"#,
        r#"node_taints_count{type="other"} 5"#,
        "unneeded_nodes_count 2",
        r#"unremovable_nodes_count{reason="4"} 1"#,
        r#"unremovable_nodes_count{reason="11"} 2"#,
        r#"unremovable_nodes_count{reason="15"} 1"#,
        r#"node_group_target_count{node_group="general"} 3"#,
        r#"node_group_backoff_status{node_group="general",reason=""} 0"#,
        r#"node_group_backoff_status{node_group="gpu",reason="QUOTA"} 1"#,
        r#"hourly_price{when="after"} 1.33"#,
    ];
    assert_has(&metrics, &lines);
    sample.plan.groups.remove(1);
    show(&mut metrics, &sample, true);
    assert!(!text(&metrics).contains(r#"node_group="gpu""#));
    show(&mut metrics, &sample, false);
    assert!(!text(&metrics).contains("node_group="));
}

#[test]
fn counters_start_at_zero_and_gpu_groups_count_twice() {
    let (mut metrics, mut sample) = (Metrics::default(), small());
    assert_has(&metrics, &["scaled_up_nodes_total 0", r#"failed_scale_ups_total{reason="timeout"} 0"#]);
    let template = sample.plan.groups[0].template.as_mut().unwrap();
    template.node.allocatable.set("nvidia.com/gpu", 1);
    template.gpu_model = Some("t4".into());
    show(&mut metrics, &sample, false);
    metrics.happened(&Happening::Increased { scale_up: sample.plan.scale_ups[0].clone(), pods: Vec::new() });
    metrics.happened(&Happening::Removed(sample.plan.removals[0].clone()));
    let lines = [
        "scaled_up_nodes_total 2",
        r#"scaled_up_gpu_nodes_total{gpu_name="t4",gpu_resource_name="nvidia.com/gpu"} 2"#,
        r#"scaled_down_nodes_total{reason="underutilized"} 1"#,
    ];
    assert_has(&metrics, &lines);
    assert!(!text(&metrics).contains("scaled_down_gpu"));
}

#[test]
fn ever_new_error_codes_do_not_grow_the_series() {
    let mut metrics = Metrics::default();
    for number in 0..1000 {
        let failure = Failure { code: format!("E{number}"), ..Failure::default() };
        metrics.machines_failed(&ScaleUpFailure { group: "a".into(), count: 1, failure, waited: None });
    }
    assert_has(&metrics, &[r#"failed_scale_ups_total{reason="other"} 803"#]);
}

#[test]
fn durations_fill_the_histogram_and_the_last_hours_quantiles() {
    let mut metrics = Metrics::default();
    metrics.decided(Duration::from_secs(500), true, true, NOW - Duration::from_secs(3601));
    (1..=100).for_each(|millis| metrics.decided(Duration::from_millis(millis), false, false, NOW));
    let lines = [
        r#"function_duration_seconds_bucket{function="main",le="0.01"} 10"#,
        r#"function_duration_seconds_count{function="main"} 101"#,
        r#"function_duration_quantile_seconds{function="main",quantile="0.99"} 0.099"#,
        r#"last_activity{activity="main"} 1741083330"#,
        r#"last_activity{activity="mainSuccessful"} 1741079729"#,
    ];
    assert_has(&metrics, &lines);
}
