//! Text, JSON, YAML, explanations and the reasons that the controller records.

use insta::assert_snapshot;
use model::ObjectKey;
use planner::*;
use report::{Style, explain_node, explain_pod, reasons, recorded_node, recorded_pod};
use serde_json::{Value, json};

use crate::sample::*;

#[test]
fn text_fits_eighty_columns_and_has_colour_only_when_asked() {
    let sample = small();
    let text = sample.simulation().text(Style::default());
    assert_snapshot!(text);
    assert!(text.lines().all(|line| line.len() <= 80) && !text.contains('\x1b'));
    assert!(sample.simulation().text(Style { colour: true, width: 80 }).contains("\x1b[1mScale up\x1b[0m"));
}

#[test]
fn text_of_a_huge_plan_is_bounded_and_says_what_it_left_out() {
    let text = large(5000, 10_000).simulation().text(Style::default());
    assert!(text.lines().count() < 150, "{text}");
    assert!(text.contains("and 9988 more; -o json lists all") && text.contains("remove 103 nodes"), "{text}");
}

#[test]
fn an_empty_plan_says_so() {
    let sample = Sample { plan: Plan::default(), snapshot: Default::default() };
    let text = sample.simulation().text(Style::default());
    assert_eq!(text, "Plan: no node is added or removed.\nPrice per hour: 0.00, unchanged\n");
}

#[test]
fn json_and_yaml_hold_the_same_plan() {
    let mut sample = small();
    let replacement = Replacement {
        nodes: vec!["old-7".into()],
        buy: vec![("small".into(), 1)],
        price_before: 0.19,
        price_after: 0.05,
        pods_moved: 1,
    };
    let stage = ReplacementStage::Begun;
    sample.plan.replacement = Some(ReplacementStatus { replacement, stage, workload: 0, bill_after: 0.0 });
    let plan: Value = serde_json::from_str(&sample.simulation().json()).unwrap();
    assert_eq!(model::document::parse::<Value>(&sample.simulation().yaml()).unwrap(), plan);
    for (pointer, expected) in [
        ("/scaleUp/0", json!({"group": "general", "from": 3, "to": 5, "max": 20, "cause": "pendingPods"})),
        ("/placements/1", json!({"pod": "shop/web-2", "node": "general-new-2", "group": "general"})),
        ("/placements/2/node", json!("general-ordered-1")),
        ("/unschedulable/1/pod", json!("shop/huge-2")),
        ("/unschedulable/1/reasons/0/group", json!("general")),
        ("/unschedulable/1/reasons/0/message", json!("Insufficient cpu: wants 8, a new node offers 3900m")),
        ("/scaleDown/0/node", json!("old-7")),
        ("/scaleDown/0/moves/0/node", json!("general-a")),
        ("/staying/2/detail/blocker/budget", json!("shop/queue")),
        ("/consolidation/replacement/priceAfter", json!(0.05)),
        ("/cost", json!({"before": 1.14, "after": 1.33, "estimated": false})),
    ] {
        assert_eq!(plan.pointer(pointer), Some(&expected), "{pointer}");
    }
    let text = sample.simulation().text(Style { width: 200, ..Style::default() });
    assert!(
        text.contains("replace old-7 by 1 node of small, moving 1 pod; their price per hour: 0.19 -> 0.05 (-73.7%)")
    );
}

#[test]
fn explanations_give_the_cause_its_numbers_and_the_remedy() {
    let Sample { plan, snapshot } = small();
    let pods = ["huge-2", "web-1", "web-3", "spare", "queue", "cache"]
        .map(|name| explain_pod(&plan, &snapshot, &pod(name).key));
    let nodes = ["general-a", "old-7", "old-8", "old-9"].map(|name| explain_node(&plan, &snapshot, name));
    let texts: Vec<_> = pods.into_iter().chain(nodes).map(|found| found.unwrap().text(Style::default())).collect();
    assert_snapshot!(texts.join("---\n"));
    assert_eq!(explain_pod(&plan, &snapshot, &ObjectKey::new("other", "web-1")), None);
    assert_eq!(explain_node(&plan, &snapshot, "old"), None);
}

#[test]
fn recorded_reasons_read_back_as_the_same_explanations() {
    let Sample { plan, snapshot } = small();
    let text = reasons(&plan, 1 << 20);
    assert_snapshot!(text);
    for key in ["huge-1", "huge-2", "web-1", "spare"].map(|name| pod(name).key) {
        let (recorded, live) = (recorded_pod(&text, &key).unwrap(), explain_pod(&plan, &snapshot, &key).unwrap());
        assert_eq!((recorded.subject, recorded.verdict, recorded.reasons), (live.subject, live.verdict, live.reasons));
    }
    for name in ["old-8", "old-9"] {
        assert_eq!(recorded_node(&text, name).unwrap().reasons, explain_node(&plan, &snapshot, name).unwrap().reasons);
    }
    assert_eq!((recorded_node(&text, "old"), recorded_pod(&text, &pod("huge").key)), (None, None));
}

#[test]
fn recorded_reasons_keep_to_their_limit_and_keep_the_nodes_that_are_blocked() {
    let text = reasons(&large(5000, 10_000).plan, 256 << 10);
    assert!((250 << 10..=256 << 10).contains(&text.len()), "{}", text.len());
    assert!(recorded_node(&text, "node-4998").unwrap().reasons[0].cause.contains("not replicated"));
    let listed = text.lines().filter(|line| line.starts_with("pod/")).count();
    assert!(text.contains(&format!("# There is no room for {} more pods.", 10_000 - listed)));
}

#[test]
fn a_clouds_words_cannot_forge_a_line_or_steer_the_terminal() {
    let mut sample = small();
    let error = format!("a | b\nnode/ghost stays\x1b[2J{}", "é".repeat(5000));
    sample.plan.unschedulable = vec![stuck(&["huge-1"], [("general", NoScaleUp::Skipped(Skip::Unreadable { error }))])];
    let text = reasons(&sample.plan, 1 << 20);
    assert_eq!(recorded_node(&text, "ghost"), None);
    let recorded = recorded_pod(&text, &pod("huge-1").key).unwrap().reasons;
    assert!(recorded.len() == 1 && recorded[0].cause.ends_with("é<truncated>"), "{recorded:?}");
    assert!(!sample.simulation().text(Style::default()).contains('\x1b'));
}

#[test]
fn groups_with_one_reason_share_a_line() {
    let reasons = ["a", "b", "c", "d", "e"].map(|id| (id, NoScaleUp::Skipped(Skip::MaxSize { max: 3 })));
    let class =
        Unschedulable { more_groups: 7, ..stuck(&["x"], reasons.into_iter().chain([("f", short_of_cpu(5000))])) };
    let causes: Vec<_> = report::words::unschedulable(&class, 1).into_iter().map(|why| why.cause).collect();
    assert_eq!(causes, ["a, b, c and 2 more: it has reached its maximum of 3 nodes", "and 8 more groups"]);
}
