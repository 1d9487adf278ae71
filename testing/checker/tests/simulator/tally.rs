//! Counts each filter's answers.

use std::{collections::BTreeMap, fmt};

use model::{Cluster, Node, PodClass, Taint, Volume, well_known::*};

use crate::answers::Verdict;

/// In the scheduler's order.
pub const FILTERS: [&str; 11] = [
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
];

/// A no counts for the filter that gave it. A yes counts for each filter that had a rule to apply.
#[derive(Default)]
pub struct Tally {
    pub verdicts: usize,
    fitting: usize,
    yes_and_no: [(usize, usize); FILTERS.len()],
}

impl Tally {
    pub fn add(&mut self, cluster: &Cluster, Verdict { pod, node, refusal }: &Verdict) {
        self.verdicts += 1;
        self.fitting += usize::from(refusal.is_none());
        let applied = had_a_rule(cluster, &pod.class, node);
        for ((filter, applied), (yes, no)) in FILTERS.iter().zip(applied).zip(&mut self.yes_and_no) {
            *yes += usize::from(refusal.is_none() && applied);
            *no += usize::from(refusal.as_ref().is_some_and(|refusal| refusal.filter() == *filter));
        }
    }

    pub fn has_both_answers_for_all(&self) -> bool {
        self.yes_and_no.iter().all(|(yes, no)| *yes > 0 && *no > 0)
    }
}

/// In the order of [`FILTERS`].
fn had_a_rule(cluster: &Cluster, class: &PodClass, node: &Node) -> [bool; FILTERS.len()] {
    let neighbours = || cluster.pods_on(&node.name).iter().map(|pod| &*pod.class);
    let is_used = |name| class.claims.iter().any(|used| used.claim == name);
    let claims = || cluster.claims.iter().filter(|(key, _)| is_used(key.name.clone())).map(|(_, claim)| claim);
    let is_zonal = |volume: &Volume| [ZONE, BETA_ZONE].iter().any(|key| volume.labels.get(key).is_some());
    let has_limit = cluster.csi_nodes.get(&node.name).is_some_and(|csi| csi.drivers.iter().any(|d| d.1.is_some()));
    [
        node.unschedulable,
        node.taints.iter().any(Taint::is_hard),
        !class.node_rules.selector.0.is_empty() || class.node_rules.terms.is_some(),
        !class.ports.is_empty() && neighbours().any(|other| !other.ports.is_empty()),
        !class.requests.is_empty(),
        (!class.disks.is_empty() && neighbours().any(|other| !other.disks.is_empty()))
            || claims().any(|claim| claim.storage.is_single_pod()),
        !class.claims.is_empty() && has_limit,
        !class.claims.is_empty(),
        claims().filter_map(|claim| cluster.volumes.get(claim.volume.as_ref()?)).any(|volume| is_zonal(volume)),
        !class.spread.is_empty(),
        !class.affinity.is_empty() || !class.anti_affinity.is_empty(),
    ]
}

/// A table in Markdown.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Filter | Verdicts | Yes | No |\n|---|--:|--:|--:|")?;
        for (filter, (yes, no)) in FILTERS.iter().zip(self.yes_and_no) {
            writeln!(f, "| {filter} | {} | {yes} | {no} |", yes + no)?;
        }
        writeln!(f, "| All | {} | {} | {} |", self.verdicts, self.fitting, self.verdicts - self.fitting)
    }
}

/// For each rule, how often it played a part in a yes, and in a no.
#[derive(Default)]
pub struct RuleTally {
    pub all: [usize; 2],
    by_rule: BTreeMap<&'static str, [usize; 2]>,
}

impl RuleTally {
    /// `rules` are all that there are, each with whether it played a part.
    pub fn add(&mut self, verdict: &Verdict, rules: impl IntoIterator<Item = (&'static str, bool)>) {
        let answer = usize::from(verdict.refusal.is_some());
        self.all[answer] += 1;
        for (rule, played_a_part) in rules {
            self.by_rule.entry(rule).or_default()[answer] += usize::from(played_a_part);
        }
    }

    pub fn has_both_answers_for_all(&self) -> bool {
        self.by_rule.values().chain([&self.all]).all(|answers| !answers.contains(&0))
    }
}

/// A table in Markdown.
impl fmt::Display for RuleTally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Rule | Yes | No |\n|---|--:|--:|")?;
        let mut rows = self.by_rule.iter().chain([(&"All", &self.all)]);
        rows.try_for_each(|(rule, [yes, no])| writeln!(f, "| {rule} | {yes} | {no} |"))
    }
}
