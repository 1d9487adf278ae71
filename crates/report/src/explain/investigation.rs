//! Explanations that name all that is in the way, and offer only the fixes that a simulation bears out.

use model::{Name, ObjectKey};
use planner::{GroupObstacles, NoScaleUp, NodeObstacles, Plan, Scenario, Stay};
use simulator::Refusal;

use super::{Explanation, LISTED, explain_node, explain_pod};
use crate::words::{self, Why, counted, some_of};

/// A scenario with its plan, of which questions can be asked.
pub struct Investigation<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) plan: Plan,
}

impl<'a> Investigation<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        Self { plan: scenario.plan(), scenario }
    }

    /// `None` if there is no such pod, or it has ended.
    pub fn pod(&self, key: &ObjectKey) -> Option<Explanation> {
        let mut explanation = explain_pod(&self.plan, &self.scenario.snapshot, key)?;
        let class = self.plan.unschedulable.iter().find(|class| class.pods.iter().any(|pod| pod.key == *key));
        if let Some(class) = class.filter(|class| !class.reasons.is_empty()) {
            let groups = self.scenario.what_keeps_pending(key, &class.reasons);
            explanation.reasons = pod_reasons(&groups, self.plan.groups.len());
        } else if let Some((node, stay)) = self.node_kept_by(key) {
            let helps = self.scenario.what_keeps(&self.plan, node).is_some_and(|found| found.lifting_helps);
            let why = words::stay(stay).about("it keeps that node from being removed");
            explanation.reasons = vec![if helps { why } else { why.without_fix() }];
        }
        Some(explanation)
    }

    pub(super) fn node_kept_by(&self, key: &ObjectKey) -> Option<(&Name, &Stay)> {
        let mut staying = self.plan.survey.iter().flat_map(|survey| &survey.staying);
        let kept = staying
            .find(|it| matches!(&it.why, Stay::Blocked { pod, .. } | Stay::NoPlace { pod, .. } if pod == key))?;
        Some((&kept.node, &kept.why))
    }

    /// For a subject such as `headroom/NAME`. `None` if it asks for no room.
    pub fn reservation(&self, subject: &str) -> Option<Explanation> {
        super::explain_reservation(&self.plan, subject)
    }

    /// `None` if there is no such node.
    pub fn node(&self, name: &str) -> Option<Explanation> {
        let mut explanation = explain_node(&self.plan, &self.scenario.snapshot, name)?;
        if explanation.names_obstacle()
            && let Some(found) = self.scenario.what_keeps(&self.plan, name)
        {
            explanation.reasons = node_reasons(&found, self.scenario.config.consolidation.is_some());
            explanation.reasons.extend(super::replaced(&self.plan, name));
        }
        Some(explanation)
    }
}

fn node_reasons(found: &NodeObstacles, consolidates: bool) -> Vec<Why> {
    let mut reasons = Vec::new();
    for obstacle in &found.obstacles {
        let mut why = words::stay(obstacle);
        // What is no obstacle to lift, such as a broken watch or a pause, has to be seen to in any case.
        let is_trouble = matches!(
            obstacle,
            Stay::Paused { .. }
                | Stay::Halted { .. }
                | Stay::StaleWatch { .. }
                | Stay::GroupUnreadable { .. }
                | Stay::Undecodable { .. }
                | Stay::SharedMachine { .. }
        );
        if !found.lifting_helps && !is_trouble {
            why = why.without_fix();
        }
        reasons.push(if reasons.is_empty() { why } else { why.about("besides") });
    }
    if consolidates && !found.lifting_helps && matches!(found.obstacles.last(), Some(Stay::NoPlace { .. })) {
        reasons.push(Why::new("and consolidation finds no replacement for it that is worth making"));
    }
    reasons
}

/// `groups` come nearest first, and are some or all of `total`.
fn pod_reasons(groups: &[GroupObstacles], total: usize) -> Vec<Why> {
    let mut distinct: Vec<(Vec<Why>, Vec<&Name>)> = Vec::new();
    for group in groups {
        let reasons = group_reasons(group, binding_size(&groups[0]) == binding_size(group));
        match distinct.iter_mut().find(|(known, _)| *known == reasons) {
            Some((_, names)) => names.push(&group.group),
            None => distinct.push((reasons, vec![&group.group])),
        }
    }
    distinct.truncate(LISTED);

    let mut listed = Vec::new();
    let mut left_out = total;
    for (reasons, names) in distinct {
        left_out -= names.len();
        let names = some_of(names, 3);
        for (position, why) in reasons.into_iter().enumerate() {
            listed.push(if position == 0 { why.about(&names) } else { why.about(format!("{names}, besides")) });
        }
    }
    if left_out > 0 {
        listed.push(Why::new(format!("and {}", counted(left_out, "more group"))));
    }
    listed
}

/// The obstacle that says that the group's nodes are too small, beside which no other matters.
pub(super) fn binding_size(group: &GroupObstacles) -> Option<&NoScaleUp> {
    group.obstacles.iter().find(|obstacle| matches!(obstacle, NoScaleUp::Refused(Refusal::Resources { .. })))
}

/// Advice to make the pod smaller is given only for the group that `is_nearest` to its size.
fn group_reasons(group: &GroupObstacles, is_nearest: bool) -> Vec<Why> {
    if let Some(size) = binding_size(group) {
        let why = words::no_scale_up(size);
        return vec![if is_nearest { why } else { why.without_fix() }];
    }
    let mut reasons = Vec::new();
    for obstacle in &group.obstacles {
        let why = words::no_scale_up(obstacle);
        // The only obstacle may be one that cannot be simulated away, such as a group that cannot be read.
        let is_only_trouble = group.obstacles.len() == 1 && matches!(obstacle, NoScaleUp::Skipped(_));
        reasons.push(if group.lifting_helps || is_only_trouble { why } else { why.without_fix() });
    }
    reasons
}
