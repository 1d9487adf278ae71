//! The `grpc` expander, whose server is asked between decisions.

use std::time::Duration;

use model::{Group, Name};
use planner::{Answer, Expander, NoScaleUp, Plan, Skip};
use serde_json::json;

use crate::scene::{MINUTE, Scene, bought, group};

fn scene() -> Scene {
    let mut scene = Scene::new([group("a", 4, 1.0), Group { max: 2, ..group("b", 2, 2.0) }]);
    scene.config.scale_up.expanders = vec![Expander::Grpc];
    scene.pods(2, "2", json!({}));
    scene
}

/// Answers the plan's question, and plans again.
fn answer(scene: &mut Scene, plan: &Plan, chosen: Option<&[&str]>) -> Plan {
    let chosen: Option<Vec<Name>> = chosen.map(|ids| ids.iter().map(|id| Name::from(*id)).collect());
    scene.memory.advised(plan.question.as_ref().expect("the plan asks"), chosen.as_deref(), scene.now);
    scene.plan()
}

fn offered(plan: &Plan) -> Vec<(&str, u32, usize)> {
    let options = plan.question.iter().flat_map(|question| &question.content.options);
    options.map(|option| (&*option.group, option.machines, option.pods.len())).collect()
}

#[test]
fn nothing_is_bought_before_the_answer_and_each_purchase_asks_anew() {
    for (chosen, expected) in [(Some(&["b"][..]), ("b", 2)), (Some(&["unknown"]), ("a", 1)), (None, ("a", 1))] {
        let mut scene = scene();
        let asking = scene.plan();
        assert_eq!((bought(&asking), offered(&asking)), (vec![], vec![("a", 1, 2), ("b", 2, 2)]));
        let plan = answer(&mut scene, &asking, chosen);
        assert_eq!(bought(&plan), [expected]);
        scene.send(&plan, &Answer::Done);
        assert_eq!(scene.plan_after(MINUTE).question, None);

        // A server that has failed is still asked, but not waited for.
        scene.pods(1, "2", json!({}));
        let next = scene.plan();
        assert_eq!((next.question.is_some(), bought(&next).is_empty()), (true, chosen.is_some()));
    }
}

#[test]
fn pods_that_the_chosen_group_leaves_over_are_asked_about_before_anything_is_bought() {
    let mut scene = scene();
    let first = scene.plan();
    scene.pods(1, "2", json!({}));
    let second = answer(&mut scene, &first, Some(&["b"]));
    assert_eq!((bought(&second), offered(&second)), (vec![], vec![("a", 1, 1)]));
    assert_eq!(bought(&answer(&mut scene, &second, Some(&["a"]))), [("a", 1), ("b", 2)]);
}

#[test]
fn an_empty_answer_buys_nothing_until_the_server_changes_its_mind() {
    let mut scene = scene();
    let mut asking = scene.plan();
    for _ in 0..9 {
        let plan = answer(&mut scene, &asking, Some(&[]));
        assert_eq!((bought(&plan), &plan.question), (vec![], &None));
        asking = scene.plan_after(scene.config.scan_interval);
        assert_eq!(asking.unschedulable[0].reasons[0].why, NoScaleUp::Skipped(Skip::DeclinedByExpander));
    }
    assert_eq!(bought(&answer(&mut scene, &asking, Some(&["b"]))), [("b", 2)]);
}

#[test]
fn purchases_wait_ten_seconds_at_most() {
    let mut scene = scene();
    assert_eq!([0, 9, 1].map(|seconds| scene.buy_after(Duration::from_secs(seconds))), [0, 0, 1]);
}
