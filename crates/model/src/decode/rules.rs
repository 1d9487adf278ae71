//! Selectors, affinity, spread and tolerations.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::meta::{TextMap, names, non_empty, wire};
use crate::*;

wire! {
    struct WireSelector {
        match_labels: TextMap,
        match_expressions: Vec<Expression>,
    }
    struct WireNodeSelector {
        node_selector_terms: Vec<WireNodeTerm>,
    }
    struct WireNodeTerm {
        match_expressions: Vec<Expression>,
        match_fields: Vec<Expression>,
    }
    struct Affinity {
        node_affinity: Option<NodeAffinity>,
        pod_affinity: Option<PodAffinity>,
        pod_anti_affinity: Option<PodAffinity>,
    }
    struct NodeAffinity {
        required_during_scheduling_ignored_during_execution: Option<WireNodeSelector>,
    }
    struct PodAffinity {
        required_during_scheduling_ignored_during_execution: Vec<WirePodTerm>,
        preferred_during_scheduling_ignored_during_execution: Vec<WeightedPodTerm>,
    }
    struct WeightedPodTerm {
        pod_affinity_term: WirePodTerm,
    }
    struct WirePodTerm {
        topology_key: String,
        label_selector: Option<WireSelector>,
        namespaces: Vec<String>,
        namespace_selector: Option<WireSelector>,
        match_label_keys: Vec<String>,
        mismatch_label_keys: Vec<String>,
    }
    struct WireSpread {
        topology_key: String,
        max_skew: u32,
        min_domains: Option<u32>,
        when_unsatisfiable: String,
        label_selector: Option<WireSelector>,
        match_label_keys: Vec<String>,
        node_affinity_policy: Option<String>,
        node_taints_policy: Option<String>,
    }
    struct WireToleration {
        key: Option<String>,
        operator: Option<String>,
        value: Option<String>,
        effect: Option<String>,
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Expression {
    key: String,
    operator: Operator,
    #[serde(default, deserialize_with = "super::meta::null_as_default")]
    values: Vec<String>,
}

impl Expression {
    fn requirement(&self, interner: &mut Interner) -> Requirement {
        Requirement { key: interner.name(&self.key), operator: self.operator, values: names(&self.values, interner) }
    }

    pub(super) fn is_well_formed(&self) -> bool {
        match self.operator {
            Operator::In | Operator::NotIn => !self.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => self.values.is_empty(),
            // The scheduler checks these as label values too, which cannot start with a sign.
            Operator::Gt | Operator::Lt => {
                matches!(&self.values[..], [value] if value.parse::<i64>().is_ok() && !value.starts_with(['-', '+']))
            }
        }
    }

    fn names_one_node(&self) -> bool {
        self.key == "metadata.name" && matches!(self.operator, Operator::In | Operator::NotIn) && self.values.len() == 1
    }
}

pub(super) fn equalities(map: &TextMap, interner: &mut Interner) -> Selector {
    Selector(map.iter().map(|(key, value)| Requirement::equals(interner.name(key), interner.name(value))).collect())
}

impl WireSelector {
    pub(super) fn selector(&self, interner: &mut Interner) -> Selector {
        let mut selector = equalities(&self.match_labels, interner);
        selector.0.extend(self.match_expressions.iter().map(|expression| expression.requirement(interner)));
        selector
    }
}

impl WireNodeSelector {
    /// A malformed expression becomes one that no node meets, so its term matches nothing.
    pub(super) fn terms(&self, interner: &mut Interner) -> Vec<NodeTerm> {
        let mut convert = |all: &[Expression], is_sound: fn(&Expression) -> bool| -> Vec<Requirement> {
            let requirement = |one: &Expression| match one.requirement(interner) {
                requirement if is_sound(one) => requirement,
                Requirement { key, .. } => Requirement { key, operator: Operator::In, values: Vec::new() },
            };
            all.iter().map(requirement).collect()
        };
        let term = |term: &WireNodeTerm| NodeTerm {
            labels: Selector(convert(&term.match_expressions, Expression::is_well_formed)),
            name: convert(&term.match_fields, Expression::names_one_node),
        };
        self.node_selector_terms.iter().map(term).collect()
    }
}

impl PodAffinity {
    pub(super) fn terms(&self, namespace: &Name, own: &TextMap, interner: &mut Interner) -> Vec<PodTerm> {
        let terms = self.required_during_scheduling_ignored_during_execution.iter();
        terms.map(|term| term.term(namespace, own, interner)).collect()
    }

    /// The preferred terms, if this is an anti-affinity.
    pub(super) fn soft_rules(&self, namespace: &Name, own: &TextMap, interner: &mut Interner) -> Vec<SoftRule> {
        let mut rules = Vec::new();
        for weighted in &self.preferred_during_scheduling_ignored_during_execution {
            rules.push(SoftRule { term: weighted.pod_affinity_term.term(namespace, own, interner), max_skew: None });
        }
        rules
    }
}

impl WirePodTerm {
    fn term(&self, namespace: &Name, own: &TextMap, interner: &mut Interner) -> PodTerm {
        let selector = self.label_selector.as_ref().map(|wire| {
            let mut selector = wire.selector(interner);
            for (keys, operator) in
                [(&self.match_label_keys, Operator::In), (&self.mismatch_label_keys, Operator::NotIn)]
            {
                // The API server has folded these into a stored pod, from its labels at creation.
                let unfolded = keys.iter().filter(|key| wire.match_expressions.iter().all(|e| e.key != **key));
                selector.0.extend(own_values(unfolded, operator, own, interner));
            }
            selector
        });
        let mut namespaces = names(&self.namespaces, interner);
        if namespaces.is_empty() && self.namespace_selector.is_none() {
            namespaces.push(namespace.clone());
        }
        let namespace_selector = self.namespace_selector.as_ref().map(|wire| wire.selector(interner));
        PodTerm { key: interner.name(&self.topology_key), selector, namespaces, namespace_selector }
    }
}

fn own_values<'a>(
    keys: impl Iterator<Item = &'a String>,
    operator: Operator,
    own: &TextMap,
    interner: &mut Interner,
) -> Vec<Requirement> {
    keys.filter_map(|key| own.get_key_value(key))
        .map(|(key, value)| Requirement { key: interner.name(key), operator, values: vec![interner.name(value)] })
        .collect()
}

impl WireSpread {
    /// `None` for a constraint that only affects scoring.
    pub(super) fn spread(&self, own: &TextMap, interner: &mut Interner) -> Option<Spread> {
        (self.when_unsatisfiable != "ScheduleAnyway").then(|| Spread {
            key: interner.name(&self.topology_key),
            max_skew: self.max_skew,
            min_domains: self.min_domains.unwrap_or(1),
            selector: self.selector(own, interner),
            honors_affinity: self.node_affinity_policy.as_deref() != Some("Ignore"),
            honors_taints: self.node_taints_policy.as_deref() == Some("Honor"),
        })
    }

    /// `None` for a constraint that filters.
    pub(super) fn soft_rule(&self, namespace: &Name, own: &TextMap, interner: &mut Interner) -> Option<SoftRule> {
        if self.when_unsatisfiable != "ScheduleAnyway" {
            return None;
        }
        let term = PodTerm {
            key: interner.name(&self.topology_key),
            selector: self.selector(own, interner),
            namespaces: vec![namespace.clone()],
            namespace_selector: None,
        };
        Some(SoftRule { term, max_skew: Some(self.max_skew) })
    }

    fn selector(&self, own: &TextMap, interner: &mut Interner) -> Option<Selector> {
        let mut selector = self.label_selector.as_ref()?.selector(interner);
        selector.0.extend(own_values(self.match_label_keys.iter(), Operator::In, own, interner));
        Some(selector)
    }
}

impl WireToleration {
    /// `None` unless the operator is `Equal` or `Exists`. An effect that is not known here tolerates nothing.
    pub(super) fn toleration(&self, interner: &mut Interner) -> Option<Toleration> {
        let value = match non_empty(&self.operator) {
            None | Some("Equal") => Some(interner.name(self.value.as_deref().unwrap_or_default())),
            Some("Exists") => None,
            Some(_) => return None,
        };
        let effect = non_empty(&self.effect).map(str::parse).transpose().ok()?;
        Some(Toleration { key: non_empty(&self.key).map(|key| interner.name(key)), value, effect })
    }

    /// `None` unless the operator is `Gt` or `Lt`.
    pub(super) fn numeric(&self, interner: &mut Interner) -> Option<NumericToleration> {
        let side = match self.operator.as_deref()? {
            "Gt" => Ordering::Greater,
            "Lt" => Ordering::Less,
            _ => return None,
        };
        let bound = crate::taint::plain_integer(self.value.as_deref()?)?;
        let effect = non_empty(&self.effect).map(str::parse).transpose().ok()?;
        Some(NumericToleration { key: interner.name(non_empty(&self.key)?), side, bound, effect })
    }
}
