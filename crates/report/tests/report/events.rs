//! Events and the log.

use std::{collections::BTreeSet, time::Duration};

use insta::assert_snapshot;
use model::{Event, Failure, Subject};
use planner::*;
use report::{Happening, RemovalFailure, events, log};

use crate::sample::*;

fn told(reasons: impl IntoIterator<Item = (&'static str, NoScaleUp)>) -> Option<String> {
    let plan = Plan { unschedulable: vec![stuck(&["x"], reasons)], ..Plan::default() };
    events::of_stuck_pods(&plan, &mut 0, 10).pop().map(|event| event.message)
}

fn shown(event: &Event) -> String {
    let subject = match &event.subject {
        Subject::Pod { key, .. } => format!("pod {key}"),
        Subject::Node { name, .. } => format!("node {name}"),
        other => format!("{other:?}"),
    };
    format!("  {subject}, {} {}: {}\n", if event.warning { "Warning" } else { "Normal" }, event.reason, event.message)
}

#[test]
fn each_step_has_a_log_line_and_upstreams_events() {
    let plan = small().plan;
    let (scale_up, drained, empty) = (&plan.scale_ups[0], &plan.removals[0], removal("old-1", Vec::new()));
    let failure = Failure { sold_out: true, code: "QUOTA".into(), message: "no cores left".into() };
    let error = || "it broke".to_owned();
    let instances =
        |error| Happening::InstancesRemoved { group: "a".into(), instances: vec!["i-1".into()], failed: false, error };
    let steps = [
        Happening::Increasing(scale_up.clone()),
        Happening::Increased { scale_up: scale_up.clone(), pods: vec![pod("web-1")] },
        Happening::IncreaseFailed { scale_up: scale_up.clone(), failure: failure.clone(), unknown: false },
        Happening::RemovalBegun(drained.clone()),
        Happening::RemovalBegun(empty.clone()),
        Happening::Tainted(drained.clone()),
        Happening::Evicting { pod: pod("cache") },
        Happening::EvictionFailed { pod: pod("cache"), error: error() },
        Happening::Removed(drained.clone()),
        Happening::Removed(empty.clone()),
        Happening::RemovalFailed { removal: drained.clone(), cause: RemovalFailure::Taint(error()) },
        Happening::RemovalFailed { removal: drained.clone(), cause: RemovalFailure::Drain(error()) },
        Happening::RemovalFailed { removal: empty, cause: RemovalFailure::Needed(Stay::DisabledByAnnotation) },
        instances(None),
        instances(Some(error())),
        Happening::OrderCancelled { group: "a".into(), count: 2, error: Some(error()) },
        Happening::NodeRestored { node: "old-7".into(), uid: "uid".into(), error: None },
    ];
    let steps = steps.iter().map(|step| {
        let line = log::of_happening(step);
        format!("{:?}: {}\n{}", line.level, line.text, events::of_happening(step).iter().map(shown).collect::<String>())
    });
    let failures = [None, Some(Duration::from_secs(900))].map(|waited| {
        shown(&events::of_failure(&ScaleUpFailure { group: "a".into(), count: 2, failure: failure.clone(), waited }))
    });
    assert_snapshot!(steps.chain(failures).collect::<String>());
}

#[test]
fn a_stuck_pod_is_told_upstreams_words_and_then_the_cause() {
    let full = NoScaleUp::Skipped(Skip::MaxSize { max: 3 });
    let message = told([("a", short_of_cpu(8000)), ("b", short_of_cpu(8000)), ("c", full)]).unwrap();
    let upstream = "pod didn't trigger scale-up: 2 Insufficient cpu, 1 max node group size reached | ";
    assert!(message.starts_with(upstream) && message.contains("a, b: Insufficient cpu: wants 8,"), "{message}");

    for skip in [Skip::NoTemplate, Skip::EmptyTemplate { lacks: vec!["cpu".into()] }] {
        // Even behind more refusals than an event lists.
        let refusals = (0..9).map(|number| ("a", short_of_cpu(8000 + number)));
        let message = told(refusals.chain([("vm", NoScaleUp::Skipped(skip))])).unwrap();
        assert!(message.contains("1 not ready for scale-up | vm: it") && message.contains("template"), "{message}");
    }
    assert!(told([]).unwrap().starts_with("pod didn't trigger scale-up: there is no node group"));
    assert_eq!(told([("a", NoScaleUp::Skipped(Skip::RequestFull { max: 1 }))]), None);
}

#[test]
fn the_node_limit_has_its_own_words_and_event() {
    let limit = NoScaleUp::Skipped(Skip::Limits { limits: vec![Limit::Nodes { value: 9 }] });
    let reasons = [("a", limit.clone()), ("b", limit)];
    assert!(
        told(reasons.clone()).unwrap().starts_with("pod didn't trigger scale-up: max total nodes in cluster reached |")
    );
    let plan = Plan { unschedulable: vec![stuck(&["x"], reasons)], ..Plan::default() };
    let messages: Vec<_> = events::of_plan(&plan).into_iter().map(|event| event.message).collect();
    assert_eq!(messages, ["Max total nodes in cluster reached: 9"]);
}

#[test]
fn a_flood_of_stuck_pods_takes_turns() {
    let (plan, mut cursor, mut seen) = (large(0, 450).plan, 0, BTreeSet::new());
    for expected in [200, 200, 50, 200] {
        let events = events::of_stuck_pods(&plan, &mut cursor, 200);
        assert_eq!(events.len(), expected);
        seen.extend(events.iter().map(shown));
    }
    assert_eq!(seen.len(), 450);
}

#[test]
fn a_cause_is_logged_when_it_appears_and_not_again_until_it_has_been_away() {
    let (mut plan, mut causes) = (small().plan, log::Causes::default());
    (plan.cluster.unknown_groups, plan.cluster.nodes_in_no_group) = (vec!["wrokers".into()], 2);
    let mut news = |plan: &Plan| causes.news(plan, true).into_iter().map(|line| line.text + "\n").collect::<String>();
    assert_snapshot!(news(&plan));

    plan.survey.as_mut().unwrap().unneeded.iter_mut().for_each(|node| node.utilization = cpu(0.3));
    assert_eq!(news(&plan), "");
    let unreadable = |request: u32| Some(Skip::Unreadable { error: format!("denied (request a{request})") });
    for (skip, logged) in [(unreadable(1), true), (unreadable(2), false), (None, false), (unreadable(3), true)] {
        plan.groups[0].skip = skip;
        assert_eq!(news(&plan).contains("group general cannot grow: the group cannot be read: denied"), logged);
    }
    assert!(log::Causes::default().news(&plan, false).iter().all(|line| !line.text.contains("would")));
}
