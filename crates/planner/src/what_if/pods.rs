//! What keeps a pod from each group.

use std::{collections::BTreeMap, sync::Arc};

use model::{Name, ObjectKey, PodClass, Toleration};
use simulator::Refusal;

use super::Scenario;
use crate::{Effort, GroupReason, Limits, NoScaleUp, Search, Skip, plan_with};

/// The most obstacles that are lifted one after another for one group.
const MAX_LIFTS: usize = 6;
/// Each group takes a few decisions, so only this many are tried.
const GROUPS_TRIED: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct GroupObstacles {
    pub group: Name,
    /// In the order in which they come to light.
    pub obstacles: Vec<NoScaleUp>,
    /// Whether the pod gets a node once all of them are lifted. If not, the last is one that cannot be.
    pub lifting_helps: bool,
}

/// How far a group is from taking a pod. The smaller value is the nearer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    /// How many thousandths of the pod's request a new node lacks, for the resource where that is most.
    too_small_by: i64,
    /// A pod's selector says which nodes it is meant for, so dropping that is a last resort.
    is_not_selected: bool,
    obstacles: usize,
    is_hopeless: bool,
    /// A group that only cannot grow is nearer than one that refuses the pod.
    refuses: bool,
}

impl GroupObstacles {
    fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.obstacles.iter().filter_map(|obstacle| match obstacle {
            NoScaleUp::Refused(refusal) => Some(refusal),
            NoScaleUp::Skipped(_) => None,
        })
    }

    fn distance(&self) -> Distance {
        let mut too_small_by = 0;
        for refusal in self.refusals() {
            let Refusal::Resources { shortfalls } = refusal else { continue };
            for lack in shortfalls {
                too_small_by = too_small_by.max(1 + ((1.0 - lack.free as f64 / lack.wants as f64) * 1000.0) as i64);
            }
        }
        Distance {
            too_small_by,
            is_not_selected: self.refusals().any(|refusal| matches!(refusal, Refusal::NodeAffinity { .. })),
            obstacles: self.obstacles.len(),
            is_hopeless: !self.lifting_helps,
            refuses: self.refusals().next().is_some(),
        }
    }
}

impl Scenario {
    /// The nearest group first. `reasons` are what this scenario's plan gives for the pod. Of very many groups, those
    /// that refuse it outright are left out first.
    pub fn what_keeps_pending(&self, pod: &ObjectKey, reasons: &[GroupReason]) -> Vec<GroupObstacles> {
        let mut alone = self.clone();
        let only_this = self.snapshot.cluster.unbound_pods.get(pod).map(|found| (pod.clone(), found.clone()));
        alone.snapshot.cluster.unbound_pods = Arc::new(BTreeMap::from_iter(only_this));
        alone.config.scale_up.simulate_skipped_groups = true;

        let mut reasons: Vec<&GroupReason> = reasons.iter().collect();
        reasons.sort_by_key(|reason| match reason.why {
            NoScaleUp::Skipped(_) => 0,
            NoScaleUp::Refused(Refusal::Resources { .. } | Refusal::NodeAffinity { .. }) => 2,
            NoScaleUp::Refused(_) => 1,
        });
        let mut groups: Vec<GroupObstacles> =
            reasons.into_iter().take(GROUPS_TRIED).map(|reason| alone.clone().obstacles_in(pod, reason)).collect();
        groups.sort_by_cached_key(GroupObstacles::distance);
        groups
    }

    fn obstacles_in(mut self, pod: &ObjectKey, planned: &GroupReason) -> GroupObstacles {
        let group = planned.group.clone();
        for other in self.snapshot.cloud.groups.iter_mut().filter(|other| other.id != group) {
            Arc::make_mut(other).locked = Some(String::new());
        }
        let mut obstacles = Vec::new();
        while let Some(obstacle) = self.obstacle(&group) {
            if obstacles.contains(&obstacle) || obstacles.len() == MAX_LIFTS {
                return GroupObstacles { group, obstacles, lifting_helps: false };
            }
            let is_lifted = match &obstacle {
                NoScaleUp::Skipped(skip) => self.lift_skip(&group, skip),
                NoScaleUp::Refused(refusal) => self.lift_refusal(pod, refusal),
            };
            obstacles.push(obstacle);
            if !is_lifted {
                return GroupObstacles { group, obstacles, lifting_helps: false };
            }
        }
        if obstacles.is_empty() {
            // It would get a node if it were alone, so the other pending pods use up what the plan's reason names.
            obstacles.push(planned.why.clone());
        }
        GroupObstacles { group, obstacles, lifting_helps: true }
    }

    /// Why the group adds no node for the only pending pod. `None` once that has a place.
    fn obstacle(&self, group: &Name) -> Option<NoScaleUp> {
        let effort = Effort { search: Search::Never, ..Effort::FULL };
        let plan = plan_with(&self.snapshot, &mut self.memory.clone(), &self.config, self.now, &effort);
        let reasons = plan.unschedulable.into_iter().next()?.reasons;
        reasons.into_iter().find(|reason| reason.group == *group).map(|reason| reason.why)
    }

    fn lift_skip(&mut self, group: &Name, skip: &Skip) -> bool {
        match skip {
            Skip::MaxSize { .. } => {
                let target = self.snapshot.cloud.group(group).map_or(0, |group| group.target);
                self.widen_bounds(group, None, Some(target.saturating_add(1000)));
            }
            Skip::Limits { .. } => self.config.limits = Limits::default(),
            Skip::Backoff { .. } => self.memory.group(group).backoff = None,
            _ => return false,
        }
        true
    }

    /// Takes the rule that the refusal is about out of the pod.
    fn lift_refusal(&mut self, pod: &ObjectKey, refusal: &Refusal) -> bool {
        let Some(pod) = Arc::make_mut(&mut self.snapshot.cluster.unbound_pods).get_mut(pod) else { return false };
        let class: &mut PodClass = Arc::make_mut(&mut pod.class);
        match refusal {
            Refusal::Resources { shortfalls } => {
                for lack in shortfalls {
                    Arc::make_mut(&mut class.requests).set(lack.resource.clone(), lack.free);
                }
            }
            Refusal::Taint { taint } => {
                let toleration = Toleration { key: Some(taint.key.clone()), value: None, effect: None };
                Arc::make_mut(&mut class.node_rules).tolerations.push(toleration);
            }
            Refusal::NodeAffinity { unmet: Some(rule) } if class.node_rules.selector.0.contains(rule) => {
                Arc::make_mut(&mut class.node_rules).selector.0.retain(|own| own != rule);
            }
            Refusal::NodeAffinity { .. } | Refusal::ConflictingTerms => {
                Arc::make_mut(&mut class.node_rules).terms = None
            }
            Refusal::NodeFeatures { .. } => class.features = Default::default(),
            Refusal::HostPort { .. } => class.ports.clear(),
            // What the scheduler adds is not the pod's to drop.
            Refusal::AddedAffinity { .. } => return false,
            Refusal::Spread { .. } | Refusal::SpreadLabelMissing { .. } if class.spread.is_empty() => return false,
            Refusal::Spread { .. } | Refusal::SpreadLabelMissing { .. } => class.spread.clear(),
            Refusal::PodAffinity { .. } => class.affinity.clear(),
            Refusal::PodAntiAffinity { .. } => class.anti_affinity.clear(),
            Refusal::ExistingAntiAffinity { .. } => class.labels = Default::default(),
            _ if refusal.filter() == "DynamicResources" => {
                class.resource_claims.clear();
                return std::mem::take(&mut class.has_resource_claims);
            }
            // The other refusals that can be lifted are about volumes.
            _ if !class.claims.is_empty() || !class.disks.is_empty() => {
                class.claims.clear();
                class.disks.clear();
            }
            _ => return false,
        }
        true
    }
}
