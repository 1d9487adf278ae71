//! The profiles of a scheduler's configuration, against the real scheduler.

use std::ops::Range;

use checker::reference;
use model::{Cluster, OptionalFilter};
use simulator::Refusal;

use crate::{
    answers::Verdict,
    differential::check,
    generate::{self, SEEDS_FOR_ALL_THEMES},
    scheduler::Scheduler,
    tally::RuleTally,
};

#[tokio::test]
async fn agrees_on_a_few_clusters_with_profiles() {
    assert!(agrees_on(0..SEEDS_FOR_ALL_THEMES).await.all.iter().all(|count| *count >= 200));
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn agrees_on_many_clusters_with_profiles() {
    assert!(agrees_on(crate::seeds(8 * SEEDS_FOR_ALL_THEMES)).await.has_both_answers_for_all());
}

async fn agrees_on(seeds: Range<u64>) -> RuleTally {
    let scheduler = Scheduler::start().await;
    let mut tally = RuleTally::default();
    for seed in seeds {
        let objects = generate::cluster_with_profiles(seed, 4 + seed as usize % 7, 30);
        let count = |cluster: &Cluster, verdict: &Verdict| tally.add(verdict, rules_of(cluster, verdict));
        check(&scheduler, &format!("profiles-{seed}"), objects, count).await;
    }
    println!("{tally}");
    tally
}

/// Whether a filter is off plays a part where the default profile would have refused for it. It is a no where the
/// pod's profile has the filter, and a yes where it has not.
fn rules_of(cluster: &Cluster, verdict @ Verdict { pod, node, refusal }: &Verdict) -> Vec<(&'static str, bool)> {
    let profile = cluster.scheduler_of(pod);
    let by_default = reference::refusal(&Cluster { schedulers: [].into(), ..cluster.clone() }, pod, node);
    let would_refuse = |filter| by_default == Some(filter) && verdict.is_decided_by(filter);
    let has_ignored = pod.class.requests.iter().any(|(resource, _)| profile.ignores(resource));
    let has_defaults = pod.class.spread.is_empty() && !profile.spread_of(pod).is_empty();
    let is_added = profile.added_terms.is_some() && matches!(refusal, None | Some(Refusal::AddedAffinity { .. }));
    let mut rules = vec![
        ("Added affinity", is_added),
        ("Ignored resources", has_ignored && would_refuse("NodeResourcesFit")),
        ("Default spread", has_defaults && verdict.is_decided_by("PodTopologySpread")),
    ];
    rules.extend(OptionalFilter::ALL.map(|(_, name)| (name, would_refuse(name))));
    rules
}
