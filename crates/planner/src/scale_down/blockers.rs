//! Which pods keep their node.

use foldhash::HashMap;
use model::{Budget, Cluster, Kind, Node, ObjectKey, Pod, PodClass, Role, SafeToEvict, Time};

use crate::{Blocker, Config, Stay};

/// What it takes to empty a node.
#[derive(Clone, Default)]
pub(crate) struct Eviction {
    /// The budget of each pod to evict that has one.
    pub budgets: Vec<ObjectKey>,
    pub moves_pods: bool,
    /// A pod that has to end by itself first.
    pub awaits: Option<ObjectKey>,
}

/// Whether a drain has to wait for the pod to be gone. Others go down with the machine.
pub fn holds_node(pod: &Pod, config: &Config, now: Time) -> bool {
    pod.policy.role == Role::Ordinary
        && pod.class.priority >= config.pods.expendable_cutoff
        && !pod.is_long_terminating(now)
}

/// Whether the pod needs a place elsewhere when its node goes.
pub(crate) fn must_move(pod: &Pod) -> bool {
    pod.policy.role == Role::Ordinary
        && !pod.is_terminating()
        && pod.policy.safe_to_evict != Some(SafeToEvict::OnCompletion)
}

pub(crate) struct Blockers<'a> {
    cluster: &'a Cluster,
    config: &'a Config,
    now: Time,
    budgets: HashMap<*const PodClass, Vec<(&'a ObjectKey, &'a Budget)>>,
}

impl<'a> Blockers<'a> {
    pub(crate) fn new(cluster: &'a Cluster, config: &'a Config, now: Time) -> Self {
        Self { cluster, config, now, budgets: HashMap::default() }
    }

    pub(crate) fn eviction(&mut self, node: &Node, pods: &'a [Pod]) -> Result<Eviction, Stay> {
        if node.scale_down_disabled() {
            return Err(Stay::DisabledByAnnotation);
        }
        self.doubt(|kind, _, flaw| matches!(kind, Kind::Node | Kind::Pod) && flaw.node.as_ref() == Some(&node.name))?;
        let (mut eviction, config, now) = (Eviction::default(), self.config, self.now);
        for pod in pods.iter().filter(|pod| holds_node(pod, config, now)) {
            if pod.policy.safe_to_evict == Some(SafeToEvict::OnCompletion) {
                eviction.awaits.get_or_insert_with(|| pod.key());
                continue;
            }
            self.doubt(|kind, key, _| kind == Kind::PodDisruptionBudget && key.namespace == pod.class.namespace)?;
            let budget = self.judge(pod).map_err(|blocker| Stay::Blocked { pod: pod.key(), blocker })?;
            eviction.budgets.extend(budget.cloned());
            eviction.moves_pods |= must_move(pod);
        }
        Ok(eviction)
    }

    fn doubt(&self, protects: impl Fn(Kind, &ObjectKey, &model::Flaw) -> bool) -> Result<(), Stay> {
        match self.cluster.flaws.iter().find(|((kind, key), flaw)| protects(*kind, key, flaw)) {
            Some(((kind, object), _)) => Err(Stay::Undecodable { kind: *kind, object: object.clone() }),
            None => Ok(()),
        }
    }

    /// The budget that evicting the pod draws on. A terminating pod is beyond budgets and controllers, but what
    /// protects its work holds until it has ended.
    fn judge(&mut self, pod: &'a Pod) -> Result<Option<&'a ObjectKey>, Blocker> {
        let (rules, policy, cluster) = (&self.config.blockers, &pod.policy, self.cluster);
        if !pod.is_terminating() {
            self.check_controller(pod)?;
        }
        let budgets = self.budgets.entry(&raw const *pod.class).or_insert_with(|| {
            let namespace = &pod.class.namespace;
            let own = cluster
                .budgets
                .range(ObjectKey::new(namespace.clone(), "")..)
                .take_while(|(key, _)| key.namespace == *namespace);
            own.filter(|(_, budget)| budget.selector.as_ref().is_some_and(|s| s.matches(&pod.class.labels))).collect()
        });
        if policy.safe_to_evict != Some(SafeToEvict::Yes) {
            if policy.owner.as_ref().is_none_or(|owner| owner.kind.is_none() && rules.custom_controllers) {
                return Err(Blocker::NotReplicated);
            }
            let until = pod.created + rules.system_pod_timeout;
            if rules.system_pods && &*pod.class.namespace == "kube-system" && budgets.is_empty() && self.now <= until {
                return Err(Blocker::SystemPod { until });
            }
            if policy.safe_to_evict == Some(SafeToEvict::No) {
                return Err(Blocker::NotSafeToEvict);
            }
            if let Some(volume) = policy.local_volume.clone().filter(|_| rules.local_storage) {
                return Err(Blocker::LocalStorage { volume });
            }
        }
        match budgets[..] {
            _ if pod.is_terminating() => Ok(None),
            [] => Ok(None),
            [(key, budget)] if budget.disruptions_allowed > 0 => Ok(Some(key)),
            [(key, _)] => Err(Blocker::Budget { budget: key.clone() }),
            _ => Err(Blocker::SeveralBudgets { budgets: budgets.iter().map(|(key, _)| (*key).clone()).collect() }),
        }
    }

    fn check_controller(&self, pod: &Pod) -> Result<(), Blocker> {
        let rules = &self.config.blockers;
        let owner = pod.policy.owner.as_ref().filter(|_| rules.custom_controllers);
        let Some((kind, name)) = owner.and_then(|owner| Some((owner.kind?, owner.name.clone()))) else { return Ok(()) };
        let key = (kind, ObjectKey::new(pod.class.namespace.clone(), name.clone()));
        match self.cluster.controllers.get(&key).ok_or(Blocker::ControllerNotFound { kind, name })?.replicas {
            Some(replicas) if replicas < rules.min_replicas && kind != Kind::StatefulSet => {
                Err(Blocker::MinReplicas { replicas, min: rules.min_replicas })
            }
            _ => Ok(()),
        }
    }
}
