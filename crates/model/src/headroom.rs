//! An entry of `headroom` in `--node-groups`: room that is kept free for pods that have yet to come.

use serde::{Deserialize, Serialize};

use crate::{
    Effect, Labels, MAX_RESERVED_PODS, Name, NodeRules, PodClass, Requirement, Resources, Selector, Spread, Toleration,
    WeeklyWindow, too_many,
};

/// The label by which a headroom's spread constraints find its own room. No real pod has it.
const LABEL: &str = "cluster-autoscaler.kubernetes.io/headroom";
const MAX_PERCENT: f64 = 1000.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HeadroomSpec {
    pub name: Name,
    pub replicas: Option<u32>,
    /// Of what pods request on the nodes that it selects.
    pub percent: Option<f64>,
    /// Of each pod. With `percent` it may be empty, for the average of the pods that are counted.
    #[serde(default)]
    pub requests: Resources,
    #[serde(default)]
    pub node_selector: Labels,
    #[serde(default)]
    pub tolerations: Vec<TolerationSpec>,
    #[serde(default)]
    pub topology_spread_constraints: Vec<SpreadSpec>,
    /// Empty means always.
    #[serde(default)]
    pub during: Vec<WeeklyWindow>,
}

/// As in a pod, but a misspelling is refused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TolerationSpec {
    key: Name,
    operator: TolerationOperator,
    value: Name,
    effect: Option<Effect>,
    /// It has no bearing on where a pod fits.
    toleration_seconds: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}

/// As in a pod, but it always counts the headroom's own room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SpreadSpec {
    topology_key: Name,
    max_skew: Option<u32>,
    min_domains: Option<u32>,
    when_unsatisfiable: Option<WhenUnsatisfiable>,
    node_affinity_policy: Option<InclusionPolicy>,
    node_taints_policy: Option<InclusionPolicy>,
    /// These two are accepted so that a pod's constraint can be pasted in.
    label_selector: Option<serde_json::Value>,
    match_label_keys: Option<Vec<Name>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum WhenUnsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum InclusionPolicy {
    Honor,
    Ignore,
}

impl HeadroomSpec {
    /// The error names the field that is wrong.
    pub fn validate(&self) -> Result<(), String> {
        if self.name.is_empty() || self.name.contains(char::is_whitespace) {
            return Err("name: it must be one word".to_owned());
        }
        match (self.replicas, self.percent) {
            (None, None) => return Err("it needs replicas or percent".to_owned()),
            (Some(_), Some(_)) => return Err("it has both replicas and percent: keep one".to_owned()),
            (Some(replicas), None) if replicas > MAX_RESERVED_PODS => {
                return Err(too_many("replicas", replicas.into()));
            }
            (Some(_), None) if self.requests.is_empty() => {
                return Err("requests: say what each replica takes, as in {cpu: 1, memory: 1Gi}".to_owned());
            }
            (None, Some(percent)) if !(0.0..=MAX_PERCENT).contains(&percent) => {
                return Err(format!("percent: {percent} is not between 0 and {MAX_PERCENT}"));
            }
            _ => {}
        }
        let lacks_key = |it: &TolerationSpec| it.key.is_empty() && it.operator == TolerationOperator::Equal;
        if let Some(index) = self.tolerations.iter().position(lacks_key) {
            return Err(format!("tolerations[{index}]: it needs a key, or the operator Exists"));
        }
        match self.topology_spread_constraints.iter().position(|rule| rule.max_skew == Some(0)) {
            Some(index) => Err(format!("topologySpreadConstraints[{index}].maxSkew: it must be at least 1")),
            None => Ok(()),
        }
    }

    pub fn node_rules(&self) -> NodeRules {
        let equalities = self.node_selector.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
        let tolerations = self.tolerations.iter().map(|spec| Toleration {
            key: Some(spec.key.clone()).filter(|key| !key.is_empty()),
            value: (spec.operator == TolerationOperator::Equal).then(|| spec.value.clone()),
            effect: spec.effect,
        });
        NodeRules {
            selector: Selector(equalities.collect()),
            tolerations: tolerations.collect(),
            ..NodeRules::default()
        }
    }

    /// The node labels that its pods cannot do without.
    pub fn label_keys(&self) -> impl Iterator<Item = &Name> {
        let selected = self.node_selector.iter().map(|(key, _)| key);
        selected.chain(self.binding_spread().map(|rule| &rule.topology_key))
    }

    /// The pods that it keeps room for, if each has these requests. They are in no namespace.
    pub fn pod_class(&self, requests: Resources) -> PodClass {
        let own = Selector(vec![Requirement::equals(LABEL.into(), self.name.clone())]);
        let spread = self.binding_spread().map(|rule| Spread {
            key: rule.topology_key.clone(),
            max_skew: rule.max_skew.unwrap_or(1),
            min_domains: rule.min_domains.unwrap_or(1),
            selector: Some(own.clone()),
            honors_affinity: rule.node_affinity_policy != Some(InclusionPolicy::Ignore),
            honors_taints: rule.node_taints_policy == Some(InclusionPolicy::Honor),
        });
        PodClass {
            labels: [(LABEL, self.name.clone())].into_iter().collect(),
            requests: requests.into(),
            node_rules: self.node_rules().into(),
            spread: spread.collect(),
            ..PodClass::default()
        }
    }

    fn binding_spread(&self) -> impl Iterator<Item = &SpreadSpec> {
        let rules = self.topology_spread_constraints.iter();
        rules.filter(|rule| rule.when_unsatisfiable != Some(WhenUnsatisfiable::ScheduleAnyway))
    }
}
