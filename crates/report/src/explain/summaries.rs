//! Explanations of many pods or nodes at once: a workload, and a group.

use std::collections::{BTreeMap, BTreeSet};

use model::{Kind, Name, ObjectKey, Pod, PodState};
use planner::{
    GroupReason, GroupStatus, Hold, Retiring, ScaleUp, ScaleUpCause, Skip, Stay, TemplateSource, Unschedulable,
};

use super::{Explanation, Investigation, amounts, investigation::binding_size};
use crate::words::{self, Why, counted, some_of};

/// How many different pods of a workload, and how many different reasons of a group's nodes, are explained.
const EXAMPLES: usize = 3;
const NODE_REASONS: usize = 10;
/// How many kinds of stuck pod are simulated against a group.
const CLASSES_TRIED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadKind {
    Deployment,
    /// A kind that owns its pods itself.
    Owner(Kind),
}

impl WorkloadKind {
    pub fn name(self) -> String {
        match self {
            Self::Deployment => "deployment".to_owned(),
            Self::Owner(kind) => kind.name().to_lowercase(),
        }
    }

    /// The workload of this kind that the pod belongs to, if any.
    pub fn of(self, pod: &Pod) -> Option<ObjectKey> {
        let owner = pod.policy.owner.as_ref()?;
        match self {
            Self::Deployment => (owner.kind == Some(Kind::ReplicaSet)).then(|| pod.workload_key()),
            Self::Owner(kind) => {
                (owner.kind == Some(kind)).then(|| ObjectKey::new(pod.class.namespace.clone(), owner.name.clone()))
            }
        }
    }
}

/// What becomes of a pod, the most pressing first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Stuck { class: usize },
    Ignored(Why),
    KeepsNode,
    Placed(String),
}

impl Investigation<'_> {
    /// `None` if it has no pod.
    pub fn workload(&self, kind: WorkloadKind, key: &ObjectKey) -> Option<Explanation> {
        let is_own = |pod: &&Pod| pod.class.namespace == key.namespace && kind.of(pod).as_ref() == Some(key);
        let pods: Vec<&Pod> = self.scenario.snapshot.cluster.pods().filter(is_own).collect();
        let first = pods.first()?;
        let pending: BTreeSet<ObjectKey> =
            pods.iter().filter(|pod| !matches!(pod.state, PodState::Bound(_))).map(|pod| pod.key()).collect();

        // The pods that fare alike are explained by the first of them.
        let mut alike: BTreeMap<Fate, Vec<ObjectKey>> = BTreeMap::new();
        for (number, class) in self.plan.unschedulable.iter().enumerate() {
            for pod in class.pods.iter().filter(|pod| pending.contains(&pod.key)) {
                alike.entry(Fate::Stuck { class: number }).or_default().push(pod.key.clone());
            }
        }
        for ignored in self.plan.ignored.iter().filter(|it| pending.contains(&it.pod.key)) {
            alike.entry(Fate::Ignored(words::ignored(&ignored.why))).or_default().push(ignored.pod.key.clone());
        }
        for placed in self.plan.placements.iter().filter(|it| pending.contains(&it.pod.key)) {
            alike.entry(Fate::Placed(super::placed(&placed.host).0)).or_default().push(placed.pod.key.clone());
        }
        for pod in pods.iter().map(|pod| pod.key()).filter(|pod| self.node_kept_by(pod).is_some()) {
            alike.entry(Fate::KeepsNode).or_default().push(pod);
        }

        let mut reasons = Vec::new();
        for keys in alike.values().take(EXAMPLES) {
            let Some(example) = self.pod(&keys[0]) else { continue };
            let others = if keys.len() > 1 { format!(", like {} more,", keys.len() - 1) } else { String::new() };
            reasons.push(Why::new(format!("{}{others} {}", example.subject, example.verdict)));
            reasons.extend(example.reasons);
        }
        let verdict = format!(
            "has {}: {} on nodes, {} pending",
            counted(pods.len(), "pod"),
            pods.len() - pending.len(),
            pending.len()
        );
        let facts = vec![format!("Pod {} requests {}.", first.name, amounts(&first.class.requests))];
        Some(Explanation { subject: format!("{}/{key}", kind.name()), verdict, reasons, facts })
    }

    /// `None` if there is no such group.
    pub fn group(&self, id: &str) -> Option<Explanation> {
        let plan = &self.plan;
        let group = plan.groups.iter().find(|group| &*group.id == id)?;
        let mut reasons = Vec::new();
        // Retirements keep to hours and a pace, which the plan at hand skips.
        let paced = (!plan.retiring.is_empty()).then(|| self.scenario.plan_with_waits());
        let paced = paced.as_ref().unwrap_or(plan);
        let is_retirement = |step: &&ScaleUp| step.cause == ScaleUpCause::Retirement;
        let growth = plan.scale_ups.iter().filter(|step| !is_retirement(step));
        let growth = growth.chain(paced.scale_ups.iter().filter(is_retirement)).filter(|step| step.group == group.id);
        reasons.extend(growth.map(|step| Why::new(format!("it would grow: {}", words::scale_up(step)))));
        if let Some(skip) = &group.skip {
            let why = words::skip(skip).about("it cannot grow");
            let is_harmless = matches!(skip, Skip::MaxSize { .. }) && !self.is_wanted(group, &paced.retiring);
            reasons.push(if is_harmless { why.without_fix() } else { why });
        }
        reasons.extend(group.futility.iter().map(|it| words::futile(it.until, &it.cause).about("for some pods")));
        if let Some(class) = plan.unschedulable.iter().find(|class| class.reasons.iter().any(|it| it.group == group.id))
            && group.skip.is_none()
        {
            let own = class.reasons.iter().filter(|reason| reason.group == group.id);
            let pods = some_of(class.pods.iter().map(|pod| &pod.key), 1);
            reasons.extend(
                own.map(|it| words::no_scale_up(&it.why).without_fix().about(format!("it cannot take {pods}"))),
            );
        }
        reasons.extend(self.fates_of_nodes(group, &paced.retiring));

        let verdict = format!("has {} (min {}, max {})", counted(group.target, "node"), group.min, group.max);
        Some(Explanation { subject: format!("group/{id}"), verdict, reasons, facts: facts_of(group) })
    }

    /// Whether a stuck pod or a due node waits for the group to grow.
    fn is_wanted(&self, group: &GroupStatus, due_nodes: &[Retiring]) -> bool {
        let would_help = |class: &Unschedulable| {
            let own: Vec<GroupReason> = class.reasons.iter().filter(|it| it.group == group.id).cloned().collect();
            let Some(pod) = class.pods.first() else { return false };
            let found = self.scenario.what_keeps_pending(&pod.key, &own);
            found.iter().any(|found| found.lifting_helps && binding_size(found).is_none())
        };
        let mut own_due = due_nodes.iter().filter(|due| due.group.as_ref() == Some(&group.id));
        own_due.any(|due| matches!(due.hold, Some(Hold::CannotGrow { .. })))
            || self.plan.unschedulable.iter().take(CLASSES_TRIED).any(would_help)
    }

    fn fates_of_nodes(&self, group: &GroupStatus, due_nodes: &[Retiring]) -> Vec<Why> {
        let retiring = super::retirements(&self.plan);
        let mut by_fate: BTreeMap<String, Vec<&Name>> = BTreeMap::new();
        for due in due_nodes.iter().filter(|due| due.group.as_ref() == Some(&group.id)) {
            let fate = due.hold.as_ref().map_or("next to be replaced".to_owned(), |hold| {
                format!("waiting to be replaced: {}", words::hold(hold).cause)
            });
            by_fate.entry(fate).or_default().push(&due.node);
        }
        for removal in self.plan.removals.iter().filter(|it| it.group == group.id && !retiring.contains_key(&*it.node))
        {
            by_fate.entry("can be removed, once any waiting time is over".to_owned()).or_default().push(&removal.node);
        }
        let staying = self.plan.survey.iter().flat_map(|survey| &survey.staying);
        for node in staying.filter(|it| it.group.as_ref() == Some(&group.id) && !retiring.contains_key(&*it.node)) {
            let fate = match node.why {
                Stay::Utilized { .. } => "well used".to_owned(),
                _ => words::stay(&node.why).cause,
            };
            by_fate.entry(fate).or_default().push(&node.node);
        }
        let mut fates: Vec<(String, Vec<&Name>)> = by_fate.into_iter().collect();
        fates.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
        fates.into_iter().take(NODE_REASONS).map(|(fate, nodes)| Why::new(fate).about(some_of(nodes, 3))).collect()
    }
}

fn facts_of(group: &GroupStatus) -> Vec<String> {
    let about = if group.price_estimated { "an estimated " } else { "" };
    let mut facts = vec![
        format!("Ready: {}. On order: {}.", group.counts.ready, group.on_order),
        format!("A node costs {about}{} per hour.", words::price(group.price)),
    ];
    if let Some(template) = &group.template {
        let source = match template.source {
            TemplateSource::Configuration => "--node-groups",
            TemplateSource::Nodes => "its nodes",
            TemplateSource::Provider => "the provider",
        };
        facts.push(format!("Going by {source}, a new node offers {}.", amounts(&template.node.allocatable)));
        if !template.node.taints.is_empty() {
            facts.push(format!("Its taints: {}.", some_of(&template.node.taints, 10)));
        }
    }
    facts
}
