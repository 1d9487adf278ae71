use std::{
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use crate::{
    Disk, Effect, Labels, Name, NodeTerm, NumericToleration, ObjectKey, Requirement, Resources, Selector, Taint, Time,
    Toleration, well_known,
};

/// A pod that has not ended. What it shares with its siblings lives in `class` and `policy`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Name,
    pub uid: Name,
    pub created: Time,
    /// For a terminating pod, the end of its grace period.
    pub deadline: Option<Time>,
    pub state: PodState,
    pub class: Arc<PodClass>,
    pub policy: Arc<PodPolicy>,
}

impl Pod {
    pub fn key(&self) -> ObjectKey {
        ObjectKey { namespace: self.class.namespace.clone(), name: self.name.clone() }
    }

    /// What it is a replica of. The ReplicaSets of one Deployment are one workload.
    pub fn workload(&self) -> Option<Workload<'_>> {
        let owner = self.policy.owner.as_ref()?;
        let hash = self.class.labels.get(well_known::POD_TEMPLATE_HASH);
        let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
        Some(Workload { namespace: &self.class.namespace, kind: owner.kind, name: deployment.unwrap_or(&owner.name) })
    }

    /// What its user calls it by: its workload, or else the pod itself.
    pub fn workload_key(&self) -> ObjectKey {
        self.workload()
            .map_or_else(|| self.key(), |workload| ObjectKey::new(self.class.namespace.clone(), workload.name))
    }

    pub fn is_terminating(&self) -> bool {
        self.deadline.is_some()
    }

    /// Whether it should have ended long ago, so that nothing waits for it any more. The deadline already includes
    /// the grace period, so a long one adds no more margin than the default one.
    pub fn is_long_terminating(&self, now: Time) -> bool {
        const MARGIN: Duration = Duration::from_secs(30);
        self.deadline.is_some_and(|deadline| deadline + self.policy.grace.min(MARGIN) + MARGIN < now)
    }
}

/// See [`Pod::workload`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload<'a> {
    pub namespace: &'a str,
    /// The kind of its pods' controller.
    pub kind: Option<crate::Kind>,
    pub name: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodState {
    Bound(Name),
    /// The scheduler is making room for it on this node.
    Nominated(Name),
    /// A scheduler found no node for it.
    Unschedulable,
    /// No scheduler has judged it yet.
    Unprocessed,
    /// Held back for another cause, such as a scheduling gate.
    Held,
}

/// All that the scheduler's filters read. Pods that are alike share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodClass {
    pub namespace: Name,
    pub labels: Labels,
    pub priority: i32,
    /// It waits for room rather than take that of pods with a lower priority.
    pub never_preempts: bool,
    /// What a node has to declare for it.
    pub features: crate::NodeFeatures,
    /// With init containers, sidecars, overhead and resizes accounted for.
    pub requests: Arc<Resources>,
    pub node_rules: Arc<NodeRules>,
    pub ports: Vec<HostPort>,
    pub spread: Vec<Spread>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub claims: Vec<ClaimUse>,
    pub disks: Vec<InlineDisk>,
    /// Uses dynamic resource allocation.
    pub has_resource_claims: bool,
    pub resource_claims: Vec<crate::ResourceClaimUse>,
}

/// The rules that depend on a node alone, whatever runs on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeRules {
    pub selector: Selector,
    /// Required node affinity: one term must match. `None` admits every node, an empty list none.
    pub terms: Option<Vec<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
    pub numeric_tolerations: Vec<NumericToleration>,
}

/// Saved state holds fingerprints of rules, so a part that most rules lack must not change their hash.
impl Hash for NodeRules {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { selector, terms, tolerations, numeric_tolerations } = self;
        (selector, terms, tolerations).hash(state);
        for toleration in numeric_tolerations {
            toleration.hash(state);
        }
    }
}

impl NodeRules {
    pub fn tolerates(&self, key: &str, value: &str, effect: Effect) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(key, value, effect))
            || self.numeric_tolerations.iter().any(|toleration| toleration.tolerates(key, value, effect))
    }

    pub fn untolerated<'a>(&self, taints: &'a [Taint]) -> Option<&'a Taint> {
        taints.iter().find(|taint| taint.is_hard() && !self.tolerates(&taint.key, &taint.value, taint.effect))
    }

    /// What the selector, and each term of the affinity, asks of a node's labels.
    pub fn label_requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.selector.0.iter().chain(self.terms.iter().flatten().flat_map(|term| &term.labels.0))
    }

    pub fn selects<'a>(&self, name: &str, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.selector.0.iter().all(|requirement| requirement.admits(label(&requirement.key)))
            && self.terms.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, &label)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Name,
    /// `None` is every address.
    pub address: Option<Name>,
}

impl HostPort {
    pub fn clashes(&self, other: &HostPort) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

/// A `DoNotSchedule` topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub key: Name,
    pub max_skew: u32,
    pub min_domains: u32,
    /// With `matchLabelKeys` folded in. `None` matches nothing.
    pub selector: Option<Selector>,
    pub honors_affinity: bool,
    pub honors_taints: bool,
}

/// A required term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub key: Name,
    /// `None` matches nothing.
    pub selector: Option<Selector>,
    /// Holds the pod's own namespace if the term names none.
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimUse {
    pub claim: Name,
    /// For an ephemeral volume, the uid of the pod, which must own the claim.
    pub owner: Option<Name>,
}

/// A network disk that a pod names directly, without a claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InlineDisk {
    /// Two pods on a node that have one of these in common share the disk.
    pub identities: Vec<Name>,
    /// Pods may share the disk if this holds for both.
    pub shareable: bool,
    pub attaches_as: Option<Disk>,
}

/// What decides whether a pod may be moved, and whether it asks for a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodPolicy {
    pub role: Role,
    pub owner: Option<Owner>,
    pub safe_to_evict: Option<SafeToEvict>,
    /// The first volume whose data would be lost with the node.
    pub local_volume: Option<Name>,
    /// A DaemonSet pod's own choice of whether a drain evicts it.
    pub evict_daemon: Option<bool>,
    pub scale_up_delay: Duration,
    pub grace: Duration,
    pub scheduler: Name,
    pub gang: Option<crate::GangRef>,
    /// The ProvisioningRequest, in its namespace, whose room it is for.
    pub consumes_request: Option<Name>,
    /// It exists only in the planner's simulator, where it holds room for a pod that has yet to come.
    pub is_placeholder: bool,
    /// For how long from its creation `karpenter.sh/do-not-disrupt` protects it.
    pub do_not_disrupt: Option<Duration>,
    pub soft_rules: Vec<SoftRule>,
}

/// A pod's wish to be apart from others: a `ScheduleAnyway` spread constraint, or a preferred anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SoftRule {
    /// The pods to be apart from, and the domains.
    pub term: PodTerm,
    /// `None` for an anti-affinity.
    pub max_skew: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    #[default]
    Ordinary,
    Daemon,
    /// Started by the kubelet from a file.
    Mirror,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SafeToEvict {
    Yes,
    No,
    OnCompletion,
}

/// The controller of a pod, in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    /// `None` for a custom controller.
    pub kind: Option<crate::Kind>,
    pub name: Name,
}
