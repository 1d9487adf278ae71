//! The profiles of kube-scheduler's configuration, as far as they bear on where pods go.

use std::sync::LazyLock;

use crate::{
    Cluster, Effect, Kind, Name, NodeRules, NodeTerm, Owner, Pod, Requirement, Spread, Taint,
    well_known::{HOSTNAME, ZONE},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchedulerProfile {
    /// It is empty for the profile that stands in for every scheduler without one.
    pub name: Name,
    pub skipped: Vec<OptionalFilter>,
    /// VolumeZone does not even look at the pod before the nodes, which is when it would miss a volume.
    pub skips_zone_prefilter: bool,
    /// One of these must match, as well as the pod's own affinity.
    pub added_terms: Option<Vec<NodeTerm>>,
    pub ignored_resources: Vec<Name>,
    /// The parts of resources' names before the slash.
    pub ignored_resource_groups: Vec<Name>,
    /// They have no selectors: each counts the pods of the same controller.
    pub default_spread: Vec<Spread>,
    pub scoring: Scoring,
}

/// The filters that a profile can do without. A pod that fails one of the others would not start on its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionalFilter {
    NodeUnschedulable,
    TaintToleration,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
}

impl OptionalFilter {
    /// Each with the name of its plugin.
    pub const ALL: [(Self, &str); 7] = [
        (Self::NodeUnschedulable, "NodeUnschedulable"),
        (Self::TaintToleration, "TaintToleration"),
        (Self::VolumeRestrictions, "VolumeRestrictions"),
        (Self::NodeVolumeLimits, "NodeVolumeLimits"),
        (Self::VolumeZone, "VolumeZone"),
        (Self::PodTopologySpread, "PodTopologySpread"),
        (Self::InterPodAffinity, "InterPodAffinity"),
    ];
}

/// How a scheduler chooses among the nodes that fit. A plugin that is off has the weight zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Scoring {
    /// `None` is the least allocated, by CPU and memory alike.
    pub strategy: Option<ScoringStrategy>,
    pub fit_weight: f64,
    pub balance_weight: f64,
    pub spread_weight: f64,
    /// The topology key and skew of each default `ScheduleAnyway` constraint.
    pub default_spread: Vec<(Name, u32)>,
}

impl Default for Scoring {
    fn default() -> Self {
        let default_spread = vec![(HOSTNAME.into(), 3), (ZONE.into(), 5)];
        Self { strategy: None, fit_weight: 1.0, balance_weight: 1.0, spread_weight: 2.0, default_spread }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScoringStrategy {
    /// Each with its weight.
    pub resources: Vec<(Name, f64)>,
    /// Points of a resource's share in use and its score, both from 0 to 1. The shares rise.
    pub shape: Vec<(f64, f64)>,
    /// A resource that scores zero has no weight in the mean.
    pub leaves_out_zeros: bool,
}

impl ScoringStrategy {
    /// The shape is straight between its points, and flat beyond them.
    pub fn score(&self, share: f64) -> f64 {
        let (below, above) = self.shape.split_at(self.shape.partition_point(|(at, _)| *at < share));
        match (below.last(), above.first()) {
            (Some((from, low)), Some((to, high))) => low + (high - low) * (share - from) / (to - from),
            (Some((_, score)), None) | (None, Some((_, score))) => *score,
            (None, None) => 0.0,
        }
    }
}

impl SchedulerProfile {
    pub fn applies(&self, filter: OptionalFilter) -> bool {
        !self.skipped.contains(&filter)
    }

    /// What an only profile means for the pods of other schedulers: its restrictions, but none of its exemptions.
    /// `None` if it has no exemptions.
    pub(crate) fn for_other_schedulers(&self) -> Option<Self> {
        let has_exemptions =
            !self.skipped.is_empty() || !self.ignored_resources.is_empty() || !self.ignored_resource_groups.is_empty();
        has_exemptions.then(|| Self {
            added_terms: self.added_terms.clone(),
            default_spread: self.default_spread.clone(),
            scoring: self.scoring.clone(),
            ..Self::default()
        })
    }

    /// A taint that keeps such a pod off the node. The kubelet enforces `NoExecute`, whatever the profile says.
    pub fn untolerated<'t>(&self, rules: &NodeRules, taints: &'t [Taint]) -> Option<&'t Taint> {
        let minds_taints = self.applies(OptionalFilter::TaintToleration);
        let mut minded =
            taints.iter().filter(|taint| taint.effect == Effect::NoExecute || (minds_taints && taint.is_hard()));
        minded.find(|taint| !rules.tolerates(&taint.key, &taint.value, taint.effect))
    }

    /// Whether the added affinity admits a node.
    pub fn selects<'a>(&self, name: &str, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.added_terms.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, &label)))
    }

    /// What each term of the added affinity asks of a node's labels.
    pub fn label_requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.added_terms.iter().flatten().flat_map(|term| &term.labels.0)
    }

    /// Whether the scheduler takes a request to fit every node. Only extended resources can be ignored.
    pub fn ignores(&self, resource: &str) -> bool {
        resource.split_once('/').is_some_and(|(group, _)| {
            !group.ends_with("kubernetes.io")
                && (self.ignored_resources.iter().any(|ignored| &**ignored == resource)
                    || self.ignored_resource_groups.iter().any(|ignored| &**ignored == group))
        })
    }

    /// The `DoNotSchedule` constraints that a pod is held to.
    pub fn spread_of<'a>(&'a self, pod: &'a Pod) -> &'a [Spread] {
        if !self.applies(OptionalFilter::PodTopologySpread) {
            &[]
        } else if !self.default_spread.is_empty() && pod.takes_default_spread() {
            &self.default_spread
        } else {
            &pod.class.spread
        }
    }
}

impl Pod {
    /// Its controller, if that is of a kind whose pods the scheduler spreads by default.
    pub fn replica_of(&self) -> Option<&Owner> {
        let owner = self.policy.owner.as_ref()?;
        matches!(owner.kind?, Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet).then_some(owner)
    }

    /// Whether it is a replica without a spread constraint of its own, hard or soft.
    pub fn takes_default_spread(&self) -> bool {
        self.class.spread.is_empty()
            && self.replica_of().is_some()
            && self.policy.soft_rules.iter().all(|rule| rule.max_skew.is_none())
    }
}

impl Cluster {
    /// Whether some profile has a default `DoNotSchedule` constraint.
    pub fn spreads_replicas(&self) -> bool {
        self.schedulers.iter().any(|profile| !profile.default_spread.is_empty())
    }

    /// Whether nothing holds the pod's request against a node. The scheduler may ignore a resource that nodes list, but
    /// their kubelets do not.
    pub fn is_unchecked(&self, pod: &Pod, resource: &str) -> bool {
        self.scheduler_of(pod).ignores(resource) && self.nodes.values().all(|node| node.allocatable.get(resource) == 0)
    }

    /// As upstream has it, an only profile judges every pod, whichever scheduler that names.
    pub fn scheduler_of(&self, pod: &Pod) -> &SchedulerProfile {
        self.scheduler_named(&pod.policy.scheduler)
    }

    pub fn scheduler_named(&self, scheduler: &str) -> &SchedulerProfile {
        static DEFAULT: LazyLock<SchedulerProfile> = LazyLock::new(SchedulerProfile::default);
        let named = |name: &str| self.schedulers.iter().find(|profile| *profile.name == *name);
        match &*self.schedulers {
            [only] => only,
            _ => named(scheduler).or_else(|| named("")).unwrap_or(&DEFAULT),
        }
    }
}
