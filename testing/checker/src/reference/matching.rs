//! Selectors and tolerations, written apart from the model's own methods, which the simulator uses.

use model::{Effect, Labels, Name, Node, NodeRules, NodeTerm, Operator, Requirement, Selector, Taint};

fn meets(requirement: &Requirement, value: Option<&str>) -> bool {
    let Some(value) = value else {
        return matches!(requirement.operator, Operator::NotIn | Operator::DoesNotExist);
    };
    let is_listed = requirement.values.contains(&Name::from(value));
    let bound = requirement.values.first().and_then(|bound| bound.parse::<i64>().ok());
    let numbers = value.parse::<i64>().ok().zip(bound);
    match requirement.operator {
        Operator::In => is_listed,
        Operator::NotIn => !is_listed,
        Operator::Exists => true,
        Operator::DoesNotExist => false,
        Operator::Gt => numbers.is_some_and(|(value, bound)| value > bound),
        Operator::Lt => numbers.is_some_and(|(value, bound)| value < bound),
    }
}

pub(crate) fn selects_labels(selector: &Selector, labels: &Labels) -> bool {
    selector.0.iter().all(|requirement| meets(requirement, labels.get(&requirement.key)))
}

pub(super) fn term_holds(term: &NodeTerm, node: &Node) -> bool {
    *term != NodeTerm::default()
        && selects_labels(&term.labels, &node.labels)
        && term.name.iter().all(|requirement| meets(requirement, Some(&node.name)))
}

/// By the pod's node selector and its required node affinity.
pub(crate) fn selects_node(rules: &NodeRules, node: &Node) -> bool {
    let matches = |term| term_holds(term, node);
    selects_labels(&rules.selector, &node.labels) && rules.terms.as_ref().is_none_or(|terms| terms.iter().any(matches))
}

pub(super) fn tolerates_taint(rules: &NodeRules, taint: &Taint) -> bool {
    let number = taint.value.parse::<i64>().ok().filter(|number| *taint.value == number.to_string());
    let by_number = rules.numeric_tolerations.iter().any(|toleration| {
        toleration.key == taint.key
            && number.is_some_and(|number| number.cmp(&toleration.bound) == toleration.side)
            && [None, Some(taint.effect)].contains(&toleration.effect)
    });
    by_number
        || rules.tolerations.iter().any(|toleration| {
            [None, Some(&taint.key)].contains(&toleration.key.as_ref())
                && [None, Some(&taint.value)].contains(&toleration.value.as_ref())
                && [None, Some(taint.effect)].contains(&toleration.effect)
        })
}

pub(crate) fn tolerates_node(rules: &NodeRules, node: &Node) -> bool {
    node.taints.iter().all(|taint| taint.effect == Effect::PreferNoSchedule || tolerates_taint(rules, taint))
}
