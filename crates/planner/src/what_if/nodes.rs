//! What keeps nodes, and what it would save to lift that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use model::{
    Name, ObjectKey, Pod, PodPolicy, SafeToEvict,
    well_known::{DO_NOT_DISRUPT, RETIRE, SCALE_DOWN_DISABLED},
};

use super::Scenario;
use crate::{Blocker, Plan, RetirementConfig, Stay, Staying, memory::ReplacementCause};

/// The most obstacles that are lifted one after another for one node, and for one saving.
const MAX_LIFTS: usize = 8;
const MAX_LIFTS_PER_SAVING: usize = 3;
/// Only the obstacles that hold the dearest nodes are tried, since each takes a few whole decisions.
const OBSTACLES_TRIED: usize = 30;
/// Less than this is what summing prices leaves.
pub(super) const NOISE: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq)]
pub struct NodeObstacles {
    /// In the order in which they come to light.
    pub obstacles: Vec<Stay>,
    /// Whether the node goes, and the bill falls, once all of them are lifted. If not, the last is one that cannot be.
    pub lifting_helps: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Saving {
    /// All of these have to be lifted. Empty stands for turning consolidation on.
    pub obstacles: Vec<Staying>,
    /// The nodes that would then go.
    pub nodes: Vec<Name>,
    pub per_hour: f64,
    /// Not all replacements that would follow were simulated.
    pub may_be_more: bool,
}

/// What one change lifts for many nodes at once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Culprit {
    Workload(ObjectKey),
    Budget(ObjectKey),
    Minimum(Option<Name>),
    CloudProtection(Option<Name>),
    OptOut(Option<Name>),
    Annotation(Name),
    Threshold,
    ClusterLimit,
    Flag,
}

/// The nodes that one culprit keeps.
#[derive(Default)]
struct Held<'p> {
    nodes: Vec<&'p Staying>,
    price: f64,
}

impl Scenario {
    /// `plan` is this scenario's own. `None` unless the node stays in it.
    pub fn what_keeps(&self, plan: &Plan, node: &str) -> Option<NodeObstacles> {
        let mut staying = staying_in(plan, node)?.clone();
        let mut trial = self.with_only_these_removable(plan, &BTreeSet::from([node]));
        let bill = trial.plan().cost.after;
        let mut obstacles = vec![staying.why.clone()];
        while obstacles.len() <= MAX_LIFTS && trial.lift(&staying) {
            let next = trial.plan();
            match staying_in(&next, node) {
                Some(still) if !obstacles.contains(&still.why) => staying = still.clone(),
                Some(_) => break,
                None => return Some(NodeObstacles { obstacles, lifting_helps: next.cost.after < bill - NOISE }),
            }
            obstacles.push(staying.why.clone());
        }
        Some(NodeObstacles { obstacles, lifting_helps: false })
    }

    /// What lifting each obstacle alone would free, the largest sum first. The sums may overlap, since two savings may
    /// count on the same room.
    pub fn savings(&self, plan: &Plan) -> Vec<Saving> {
        let prices: BTreeMap<&Name, f64> = plan.groups.iter().map(|group| (&group.id, group.price)).collect();
        let mut by_culprit: BTreeMap<Culprit, Held> = BTreeMap::new();
        for staying in plan.survey.iter().flat_map(|survey| &survey.staying) {
            if let Some(culprit) = self.culprit(staying) {
                let held = by_culprit.entry(culprit).or_default();
                held.nodes.push(staying);
                held.price += staying.group.as_ref().and_then(|group| prices.get(group)).unwrap_or(&0.0);
            }
        }
        let mut dearest_first: Vec<Held> = by_culprit.into_values().collect();
        dearest_first.sort_by(|a, b| b.price.total_cmp(&a.price));

        let mut savings: Vec<Saving> =
            dearest_first.iter().take(OBSTACLES_TRIED).filter_map(|held| self.saving(plan, &held.nodes)).collect();
        if self.config.consolidation.is_none() {
            savings.extend(self.consolidation_saving());
        }
        savings.sort_by(|a, b| b.per_hour.total_cmp(&a.per_hour));
        savings
    }

    fn saving(&self, plan: &Plan, held: &[&Staying]) -> Option<Saving> {
        let mut trial = self.with_only_these_removable(plan, &held.iter().map(|staying| &*staying.node).collect());
        let before = trial.plan();
        for staying in held {
            trial.lift(staying);
        }
        let mut obstacles = vec![Staying::clone(held.first()?)];
        loop {
            let after = trial.plan();
            if let Some(mut saving) = saving_between(&before, &after, obstacles.clone()) {
                // The obstacle is best described by a node that it really keeps.
                if let Some(freed) = held.iter().find(|staying| saving.nodes.contains(&staying.node)) {
                    saving.obstacles[0] = Staying::clone(freed);
                }
                return Some(saving);
            }
            // A node that is well used is no waste, whatever else keeps it.
            let next = staying_in(&after, &obstacles[0].node)?;
            if obstacles.len() == MAX_LIFTS_PER_SAVING || matches!(next.why, Stay::Utilized { .. }) || !trial.lift(next)
            {
                return None;
            }
            obstacles.push(next.clone());
        }
    }

    fn culprit(&self, staying: &Staying) -> Option<Culprit> {
        Some(match &staying.why {
            Stay::Blocked { blocker: Blocker::Budget { budget }, .. } => Culprit::Budget(budget.clone()),
            Stay::Blocked { pod, .. } => Culprit::Workload(self.pod_on(&staying.node, pod)?.workload_key()),
            Stay::MinSize { .. } => Culprit::Minimum(staying.group.clone()),
            Stay::Protected => Culprit::CloudProtection(staying.group.clone()),
            Stay::DisabledByAnnotation => Culprit::Annotation(staying.node.clone()),
            Stay::Utilized { .. } => Culprit::Threshold,
            Stay::GroupOptsOut => Culprit::OptOut(staying.group.clone()),
            Stay::BelowLimit { .. } => Culprit::ClusterLimit,
            Stay::ScaleDownOff | Stay::UnreadyRemovalOff => Culprit::Flag,
            _ => return None,
        })
    }

    /// A copy in which no node can go but these, and those that `plan` finds unneeded anyway. Otherwise other nodes
    /// would compete with them for room, and for the one replacement that a plan holds.
    fn with_only_these_removable(&self, plan: &Plan, nodes: &BTreeSet<&str>) -> Self {
        let unneeded = plan.removals.iter().filter(|removal| !removal.cause.is_replacement());
        let unneeded: BTreeSet<&Name> = unneeded.map(|removal| &removal.node).collect();
        let mut copy = self.without_retirements();
        for (name, node) in Arc::make_mut(&mut copy.snapshot.cluster.nodes) {
            if !nodes.contains(&**name) && !unneeded.contains(name) {
                Arc::make_mut(node).annotations.insert(SCALE_DOWN_DISABLED, "true");
            }
        }
        copy
    }

    /// A plan holds one replacement, and a retirement would take it from consolidation.
    pub(super) fn without_retirements(&self) -> Self {
        let mut copy = self.clone();
        copy.config.retirement = RetirementConfig::default();
        for spec in &mut copy.config.groups {
            spec.max_node_age = None;
            spec.replace_outdated = None;
        }
        copy.memory.replacements.active.take_if(|active| active.cause != ReplacementCause::Cheaper);
        for node in Arc::make_mut(&mut copy.snapshot.cluster.nodes).values_mut().filter(|node| node.is_retired()) {
            Arc::make_mut(node).annotations.retain(|key, _| key != RETIRE);
        }
        copy
    }

    /// Does what the remedy for this reason says. Returns whether it has one that can be simulated.
    fn lift(&mut self, staying: &Staying) -> bool {
        let group = staying.group.as_deref().unwrap_or_default();
        match &staying.why {
            Stay::ScaleDownOff => self.config.scale_down.enabled = true,
            Stay::UnreadyRemovalOff => self.config.scale_down.unready_enabled = true,
            Stay::MinSize { .. } => self.widen_bounds(group, Some(0), None),
            Stay::Protected => self.change_group(group, |group| {
                for instance in &mut group.instances {
                    instance.protected = false;
                }
            }),
            Stay::DisabledByAnnotation => {
                if let Some(node) = Arc::make_mut(&mut self.snapshot.cluster.nodes).get_mut(&staying.node) {
                    Arc::make_mut(node)
                        .annotations
                        .retain(|key, _| ![SCALE_DOWN_DISABLED, DO_NOT_DISRUPT].contains(&key));
                }
            }
            Stay::BelowLimit { .. } => {
                let limits = &mut self.config.limits;
                let gpus = limits.gpus.iter_mut().map(|(_, span)| span);
                for span in gpus.chain([&mut limits.cores, &mut limits.memory_gib]) {
                    span.min = 0;
                }
            }
            Stay::Utilized { .. } => self.change_group(group, |group| {
                group.options.utilization_threshold = Some(1.0);
                group.options.gpu_utilization_threshold = Some(1.0);
            }),
            Stay::GroupOptsOut => {
                for spec in self.config.groups.iter_mut().filter(|spec| &*spec.id == group) {
                    spec.consolidate = None;
                }
            }
            Stay::Blocked { pod, blocker } => return self.lift_blocker(&staying.node, pod, blocker),
            _ => return false,
        }
        true
    }

    fn lift_blocker(&mut self, node: &Name, pod: &ObjectKey, blocker: &Blocker) -> bool {
        match blocker {
            Blocker::NotSafeToEvict => self.change_policy(node, pod, |policy| policy.safe_to_evict = None),
            Blocker::DoNotDisrupt { .. } => self.change_policy(node, pod, |policy| policy.do_not_disrupt = None),
            Blocker::LocalStorage { .. } => self.change_policy(node, pod, |policy| policy.local_volume = None),
            Blocker::NotReplicated
            | Blocker::SystemPod { .. }
            | Blocker::RunningJob { .. }
            | Blocker::JobWouldFail { .. } => {
                self.change_policy(node, pod, |policy| policy.safe_to_evict = Some(SafeToEvict::Yes));
            }
            Blocker::ControllerNotFound { .. } => self.change_policy(node, pod, |policy| {
                policy.owner = None;
                policy.safe_to_evict = Some(SafeToEvict::Yes);
            }),
            Blocker::MinReplicas { .. } => self.config.blockers.min_replicas = 0,
            Blocker::Budget { budget } => {
                if let Some(budget) = Arc::make_mut(&mut self.snapshot.cluster.budgets).get_mut(budget) {
                    budget.disruptions_allowed = u32::MAX;
                }
            }
            Blocker::SeveralBudgets { budgets } => {
                for extra in budgets.iter().skip(1) {
                    Arc::make_mut(&mut self.snapshot.cluster.budgets).remove(extra);
                }
            }
            _ => return false,
        }
        true
    }

    fn pod_on(&self, node: &str, key: &ObjectKey) -> Option<&Pod> {
        self.snapshot.cluster.pods_on(node).iter().find(|pod| pod.key() == *key)
    }

    /// Changes a pod, and its siblings on the same node.
    fn change_policy(&mut self, node: &Name, pod: &ObjectKey, change: impl Fn(&mut PodPolicy)) {
        let Some(workload) = self.pod_on(node, pod).map(Pod::workload_key) else { return };
        let Some(pods) = Arc::make_mut(&mut self.snapshot.cluster.bound_pods).get_mut(node) else { return };
        for sibling in Arc::make_mut(pods).iter_mut().filter(|pod| pod.workload_key() == workload) {
            change(Arc::make_mut(&mut sibling.policy));
        }
    }
}

fn staying_in<'p>(plan: &'p Plan, node: &str) -> Option<&'p Staying> {
    plan.survey.as_ref()?.staying.iter().find(|staying| &*staying.node == node)
}

fn saving_between(before: &Plan, after: &Plan, obstacles: Vec<Staying>) -> Option<Saving> {
    let per_hour = before.cost.after - after.cost.after;
    let going_anyway: BTreeSet<&Name> = before.removals.iter().map(|removal| &removal.node).collect();
    let nodes = after.removals.iter().map(|removal| &removal.node).filter(|node| !going_anyway.contains(node));
    (per_hour > NOISE).then(|| Saving { obstacles, nodes: nodes.cloned().collect(), per_hour, may_be_more: false })
}
