//! The steps of a replacement, and its pace.

use std::sync::Arc;

use model::Failure;
use planner::*;
use serde_json::json;

use crate::scene::*;

fn oversized(config: ConsolidationConfig) -> Scene {
    let mut scene = Scene::new([group("large", 16, 4.0), group("small", 4, 1.0)]);
    scene.config.consolidation = Some(config);
    scene.node("large", "old", json!({}));
    scene.pod_on("old", "3", json!({}));
    scene.plan();
    scene
}

fn stage(plan: &Plan) -> Option<ReplacementStage> {
    plan.replacement.as_ref().map(|status| status.stage.clone())
}

#[test]
fn it_buys_waits_and_only_then_drains() {
    let mut scene = oversized(ConsolidationConfig::default());
    assert!(matches!(stage(&scene.plan()), Some(ReplacementStage::Proposed { wait: Wait::Timer { .. } })));
    let plan = scene.plan_after(10 * MINUTE);
    assert_eq!((bought(&plan), removed(&plan)), (vec![("small", 1)], vec![]));
    scene.send(&plan, &Answer::Done);

    scene.memory = Memory::restore(&scene.memory.save(scene.now), scene.now).unwrap();
    let plan = scene.plan_after(2 * MINUTE);
    assert_eq!((stage(&plan), bought(&plan), removed(&plan)), (Some(ReplacementStage::Buying), vec![], vec![]));
    scene.young_node("small", "new", json!({}));
    assert_eq!(removed(&scene.plan()), ["old"]);
}

#[test]
fn a_failed_purchase_disturbs_nothing_and_is_tried_again_later() {
    let mut scene = oversized(ConsolidationConfig::default());
    for _ in 0..5 {
        scene.plan_after(40 * MINUTE);
        let plan = scene.plan_after(11 * MINUTE);
        assert_eq!(bought(&plan), [("small", 1)]);
        scene.send(&plan, &Answer::Refused(Failure::default()));
        let plan = scene.plan();
        assert_eq!((stage(&plan), removed(&plan)), (Some(ReplacementStage::Abandoned), vec![]));
    }
}

#[test]
fn hours_and_the_hourly_cap_hold_it_back() {
    // The scene begins at 08:00 UTC.
    let mut scene =
        oversized(ConsolidationConfig { hours: vec!["22:00-06:00".parse().unwrap()], ..Default::default() });
    assert_eq!(stage(&scene.plan_after(11 * MINUTE)), Some(ReplacementStage::Proposed { wait: Wait::Hours }));
    assert_eq!(stage(&scene.plan_after(15 * 60 * MINUTE)), Some(ReplacementStage::Begun));

    let mut scene = oversized(ConsolidationConfig { max_nodes_per_hour: Some(1), ..Default::default() });
    let plan = scene.plan_after(11 * MINUTE);
    scene.send(&plan, &Answer::Postponed);
    scene.plan_after(MINUTE);
    scene.plan();
    assert_eq!(
        stage(&scene.plan_after(20 * MINUTE)),
        Some(ReplacementStage::Proposed { wait: Wait::HourlyCap { max: 1 } })
    );
}

#[test]
fn only_a_pod_that_could_take_its_new_nodes_holds_it_up() {
    let begins_beside = |changes| {
        let mut scene = oversized(ConsolidationConfig::default());
        Arc::make_mut(&mut scene.snapshot.cloud.groups[0]).max = 1;
        scene.snapshot.cloud.groups.push(Arc::new(group("other", 4, 3.0)));
        scene.config.nodes.provision_time = 60 * MINUTE;
        scene.group("other").target = 1;
        scene.pod_on("old", "0", json!({"metadata": {"labels": {"app": "shy"}}}));
        scene.pods(1, "1", changes);
        stage(&scene.plan_after(11 * MINUTE)) == Some(ReplacementStage::Begun)
    };
    assert!(begins_beside(json!({"spec": {"nodeSelector": {"pool": "other"}}})));
    let term = json!({"labelSelector": {"matchLabels": {"app": "shy"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    assert!(!begins_beside(json!({"spec": {"affinity": affinity}})));
}

#[test]
fn a_young_node_is_left_alone() {
    let mut scene = oversized(ConsolidationConfig::default());
    scene.young_node("large", "old", json!({}));
    assert_eq!(stage(&scene.plan_after(9 * MINUTE)), None);
}

#[test]
fn the_saving_of_consolidation_counts_every_replacement_that_the_maximum_allows() {
    for (max, replaced) in [(50, 40), (22, 22)] {
        let mut scene = Scene::new([group("steady", 4, 1.0), group("spot", 4, 0.25)]);
        scene.config.skip_waiting = true;
        scene.group("spot").max = max;
        for number in 0..40 {
            scene.node("steady", &format!("steady-{number}"), json!({}));
            scene.pod_on(&format!("steady-{number}"), "3", json!({}));
        }
        let Scene { snapshot, memory, config, now, .. } = scene;
        let saving = planner::Scenario { snapshot, memory, config, now }.consolidation_saving().unwrap();
        assert_eq!(
            (saving.nodes.len(), saving.per_hour, saving.may_be_more),
            (replaced, replaced as f64 * 0.75, false)
        );
    }
}
