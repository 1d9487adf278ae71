//! The simulator and the reference give the real scheduler's verdicts, and the simulator its reasons.

use std::{fs, ops::Range, path::Path};

use model::{Cluster, Pod, Taint};
use serde_json::Value;
use simulator::Refusal;
use testbed::kubernetes_minor;

use crate::{
    answers::{Disagreement, Scenario, Verdict},
    cluster_of,
    generate::{self, PROBE, RESIZED_AS_A_WHOLE, SCHEDULER_CONFIG, SEEDS_FOR_ALL_THEMES},
    scheduler::Scheduler,
    shrink::shrink,
    tally::{RuleTally, Tally},
};

const SCENARIOS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/simulator/scenarios");

#[tokio::test]
async fn agrees_on_a_few_clusters() {
    let (tally, _) = agrees_on(0..SEEDS_FOR_ALL_THEMES).await;
    assert!(tally.verdicts >= 1000);
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn agrees_on_many_clusters() {
    let seeds = crate::seeds(15 * SEEDS_FOR_ALL_THEMES);
    let (tally, later) = agrees_on(seeds.clone()).await;
    assert!(tally.verdicts >= 150 * seeds.count());
    assert!(tally.has_both_answers_for_all());
    if kubernetes_minor() >= 36 {
        println!("{later}");
        assert!(later.has_both_answers_for_all());
    }
}

#[test]
fn agrees_on_the_saved_scenarios() {
    let files: Vec<_> = fs::read_dir(SCENARIOS).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let scenario: Scenario = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        match scenario.compare(&cluster_of(&scenario.objects)) {
            Ok(verdicts) => assert!(!verdicts.is_empty(), "{} asks nothing", file.display()),
            Err(disagreement) => panic!("{}: {}", file.display(), disagreement.account),
        }
    }
}

async fn agrees_on(seeds: Range<u64>) -> (Tally, RuleTally) {
    let scheduler = Scheduler::start().await;
    let (mut tally, mut later) = (Tally::default(), RuleTally::default());
    for seed in seeds {
        let objects = generate::cluster(seed, 4 + seed as usize % 7, 30);
        check(&scheduler, &format!("seed-{seed}"), objects, |cluster, verdict| {
            tally.add(cluster, verdict);
            later.add(verdict, later_rules_of(cluster, verdict));
        })
        .await;
    }
    println!("{tally}");
    (tally, later)
}

/// The rules that came after Kubernetes 1.34, each with whether it played a part.
fn later_rules_of(cluster: &Cluster, verdict @ Verdict { pod, node, refusal }: &Verdict) -> [(&'static str, bool); 4] {
    let is_compared = |taint: &Taint| {
        let mut numeric = pod.class.node_rules.numeric_tolerations.iter();
        taint.is_hard() && taint.value.parse::<i64>().is_ok() && numeric.any(|it| it.key == taint.key)
    };
    let needs_driver = match refusal {
        None => !pod.class.claims.is_empty() && cluster.csi_drivers.values().any(|it| it.is_required_on_node),
        Some(refusal) => matches!(refusal, Refusal::CsiDriverMissing { .. }),
    };
    let is_resized = |other: &Pod| other.class.labels.get(RESIZED_AS_A_WHOLE).is_some();
    [
        ("NodeDeclaredFeatures", !pod.class.features.is_empty() && verdict.is_decided_by("NodeDeclaredFeatures")),
        ("`Gt` and `Lt` tolerations", node.taints.iter().any(is_compared) && verdict.is_decided_by("TaintToleration")),
        ("`preventPodSchedulingIfMissing`", needs_driver),
        (
            "A pod that is resized as a whole",
            cluster.pods_on(&node.name).iter().any(is_resized) && verdict.is_decided_by("NodeResourcesFit"),
        ),
    ]
}

/// Shows each verdict to `count`. A disagreement is shrunk and saved under `name`, and fails the test.
pub async fn check(
    scheduler: &Scheduler,
    name: &str,
    mut objects: Vec<Value>,
    mut count: impl FnMut(&Cluster, &Verdict),
) {
    generate::break_ties_of_size(&mut objects);
    let (scenario, stored) = scheduler.ask(objects).await.unwrap();
    if let Some(disagreement) = disagreement(&scenario, &stored) {
        let file = Path::new(SCENARIOS).join(format!("{name}.json"));
        let (small, account) = shrunk(scheduler, scenario, disagreement).await;
        fs::write(&file, format!("{:#}\n", serde_json::json!(small))).unwrap();
        panic!("{account}\nThe scenario is saved as {}", file.display());
    }
    let cluster = cluster_of(&stored);
    scenario.compare(&cluster).into_iter().flatten().for_each(|verdict| count(&cluster, &verdict));
}

/// Manifests must lead to the same verdicts as the objects that the API server makes of them.
fn disagreement(scenario: &Scenario, stored: &[Value]) -> Option<Disagreement> {
    [stored, &scenario.objects].into_iter().find_map(|objects| scenario.compare(&cluster_of(objects)).err())
}

async fn shrunk(scheduler: &Scheduler, scenario: Scenario, found: Disagreement) -> (Scenario, String) {
    println!("Shrinking: {}", found.account);
    let mut objects = scenario.objects.clone();
    objects.retain(|object| {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        object["kind"] != "Pod" || !name.starts_with(PROBE) || name == found.probe
    });
    // Without its profile, a pod would never get an answer.
    let config: Vec<Value> = objects.extract_if(.., |object| object["kind"] == SCHEDULER_CONFIG).collect();
    let mut smallest = (scenario, found.account);
    let fails = async |objects: &[Value]| {
        let Ok((scenario, stored)) = scheduler.ask([objects, &config].concat()).await else { return false };
        disagreement(&scenario, &stored).map(|found| smallest = (scenario, found.account)).is_some()
    };
    shrink(objects, fails).await;
    smallest
}
