//! Which pods keep their node.

use std::time::Duration;

use foldhash::HashMap;
use model::{Cluster, Kind, Node, ObjectKey, Pod, Role, SafeToEvict, Time};

use super::{budgets::Budgets, jobs::JobEvictions, replicas::surging_deployment};
use crate::{Blocker, Config, Stay};

/// What it takes to empty a node that no pod keeps.
#[derive(Clone, Default)]
pub(crate) struct DrainNeeds {
    pub moves_pods: bool,
    /// The budget of each eviction that draws on one.
    pub budgets: Vec<ObjectKey>,
    /// A pod that has to end by itself first.
    pub awaits: Option<ObjectKey>,
}

/// Whether a drain has to wait for the pod to be gone. Others go down with the machine.
pub fn holds_node(pod: &Pod, config: &Config, now: Time) -> bool {
    super::must_end_first(pod, config) && !pod.is_long_terminating(now)
}

/// Whether the pod needs a place elsewhere when its node goes.
pub(super) fn must_move(pod: &Pod) -> bool {
    pod.policy.role == Role::Ordinary
        && !pod.is_terminating()
        && pod.policy.safe_to_evict != Some(SafeToEvict::OnCompletion)
}

pub(super) struct Blockers<'a> {
    cluster: &'a Cluster,
    config: &'a Config,
    now: Time,
    budgets: Budgets<'a>,
    flaws: Flaws<'a>,
}

/// An object that could not be decoded keeps whatever it might have protected.
#[derive(Default)]
struct Flaws<'a> {
    /// For the Node itself, or a pod on it.
    by_node: HashMap<&'a str, Stay>,
    /// For a budget, which might cover any pod of its namespace.
    by_namespace: HashMap<&'a str, Stay>,
}

impl<'a> Flaws<'a> {
    fn of(cluster: &'a Cluster) -> Self {
        let mut flaws = Self::default();
        for ((kind, key), flaw) in cluster.flaws.iter() {
            let entry = match (kind, &flaw.node) {
                (Kind::Node | Kind::Pod, Some(node)) => flaws.by_node.entry(node),
                (Kind::PodDisruptionBudget, _) => flaws.by_namespace.entry(&key.namespace),
                _ => continue,
            };
            entry.or_insert_with(|| Stay::Undecodable { kind: *kind, object: key.clone() });
        }
        flaws
    }
}

impl<'a> Blockers<'a> {
    pub(super) fn new(cluster: &'a Cluster, config: &'a Config, now: Time) -> Self {
        Self { cluster, config, now, budgets: Budgets::new(cluster), flaws: Flaws::of(cluster) }
    }

    /// What emptying the node takes, or the first thing that forbids it.
    pub(super) fn judge_node(&mut self, node: &Node, pods: &'a [Pod]) -> Result<DrainNeeds, Stay> {
        if node.scale_down_disabled() {
            return Err(Stay::DisabledByAnnotation);
        }
        if let Some(stay) = self.flaws.by_node.get(&*node.name) {
            return Err(stay.clone());
        }
        let mut needs = DrainNeeds::default();
        for pod in pods {
            check_do_not_disrupt(node, pod, self.now).map_err(|blocker| Stay::Blocked { pod: pod.key(), blocker })?;
            if !holds_node(pod, self.config, self.now) {
                continue;
            }
            if pod.policy.safe_to_evict == Some(SafeToEvict::OnCompletion) {
                needs.awaits.get_or_insert_with(|| pod.key());
                continue;
            }
            if let Some(stay) = self.flaws.by_namespace.get(&*pod.class.namespace) {
                return Err(stay.clone());
            }
            let budget = self.judge_pod(pod).map_err(|blocker| Stay::Blocked { pod: pod.key(), blocker })?;
            needs.budgets.extend(budget.cloned());
            needs.moves_pods |= must_move(pod);
        }
        JobEvictions::default().add(self.cluster, self.config, node, pods)?;
        Ok(needs)
    }

    /// Returns the budget that evicting the pod draws on. A terminating pod is beyond budgets and controllers, but
    /// what protects its work holds until it has ended.
    fn judge_pod(&mut self, pod: &'a Pod) -> Result<Option<&'a ObjectKey>, Blocker> {
        if !pod.is_terminating() {
            check_controller(self.cluster, self.config, pod)?;
        }
        if pod.policy.safe_to_evict != Some(SafeToEvict::Yes) {
            check_protections(self.config, self.now, pod, self.budgets.cover(pod))?;
        }
        if surging_deployment(self.cluster, self.config, pod).is_some() {
            return Ok(None);
        }
        self.budgets.judge_eviction(pod)
    }
}

/// As in Karpenter, the annotation counts on a pod of any kind, until that pod is told to end.
fn check_do_not_disrupt(node: &Node, pod: &Pod, now: Time) -> Result<(), Blocker> {
    let Some(protection) = pod.policy.do_not_disrupt else { return Ok(()) };
    let until = (protection != Duration::MAX).then(|| pod.created + protection);
    // Nothing ever tells a DaemonSet's or a static pod to leave a dead node.
    let is_stranded = !node.ready && pod.policy.role != Role::Ordinary;
    if pod.is_terminating() || is_stranded || until.is_some_and(|until| until <= now) {
        return Ok(());
    }
    Err(Blocker::DoNotDisrupt { until })
}

/// The pod's controller must exist, or nothing would bring the pod back. As in upstream, turning
/// `--skip-nodes-with-custom-controller-pods` off trusts any owner.
fn check_controller(cluster: &Cluster, config: &Config, pod: &Pod) -> Result<(), Blocker> {
    let rules = &config.blockers;
    if !rules.custom_controllers {
        return Ok(());
    }
    let Some(owner) = &pod.policy.owner else { return Ok(()) };
    let Some(kind) = owner.kind else { return Ok(()) };
    let key = ObjectKey::new(pod.class.namespace.clone(), owner.name.clone());
    let Some(controller) = cluster.controllers.get(&(kind, key)) else {
        return Err(Blocker::ControllerNotFound { kind, name: owner.name.clone() });
    };
    match controller.replicas {
        Some(replicas) if replicas < rules.min_replicas && kind != Kind::StatefulSet => {
            Err(Blocker::MinReplicas { replicas, min: rules.min_replicas })
        }
        _ => Ok(()),
    }
}

/// The protections that `safe-to-evict: "true"` lifts.
fn check_protections(config: &Config, now: Time, pod: &Pod, has_budget: bool) -> Result<(), Blocker> {
    let rules = &config.blockers;
    if pod.policy.owner.as_ref().is_none_or(|owner| owner.kind.is_none() && rules.custom_controllers) {
        return Err(Blocker::NotReplicated);
    }
    let until = pod.created + rules.system_pod_timeout;
    if rules.system_pods && &*pod.class.namespace == "kube-system" && !has_budget && now <= until {
        return Err(Blocker::SystemPod { until });
    }
    if pod.policy.safe_to_evict == Some(SafeToEvict::No) {
        return Err(Blocker::NotSafeToEvict);
    }
    match &pod.policy.local_volume {
        Some(volume) if rules.local_storage => Err(Blocker::LocalStorage { volume: volume.clone() }),
        _ => Ok(()),
    }
}
