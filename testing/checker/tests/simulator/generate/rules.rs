//! Tolerations, selectors, spread and affinity.

use model::well_known::*;
use serde_json::{Value, json};

use super::{Generator, NAMESPACES, Theme, ZONES, is_at_least, tidy};

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const TOPOLOGY_KEYS: [&str; 3] = [ZONE, HOSTNAME, "rack"];

impl Generator {
    pub(super) fn node_rules(&mut self) -> Value {
        let mut spec = json!({});
        if self.themed(Theme::Taints, 85) {
            spec["tolerations"] = self.several(3, Self::toleration).into();
        }
        if self.themed(Theme::Selectors, 30) {
            let (key, value) = self.pick(&[(ZONE, "a"), (ZONE, "b"), ("rack", ""), ("rack", "r1"), (HOSTNAME, "n1")]);
            spec["nodeSelector"] = json!({key: value});
        }
        if self.themed(Theme::Selectors, 80) {
            spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = self.several(3, Self::node_term).into();
        }
        spec
    }

    fn toleration(&mut self) -> Value {
        if is_at_least(36) && self.chance(30) {
            return json!({
                "key": self.pick(&["dedicated", "spot"]),
                "operator": self.pick(&["Gt", "Lt"]),
                "value": self.pick(&["-1", "5", "6", "7"]),
                "effect": self.maybe(30, &["NoSchedule", "NoExecute"]),
            });
        }
        let key = self.maybe(88, &["dedicated", "dedicated", "spot", "spot", UNSCHEDULABLE_TAINT]);
        let operator = if key.is_null() { "Exists".into() } else { self.maybe(70, &["Exists", "Equal"]) };
        let value = self.maybe(if operator == "Exists" { 0 } else { 70 }, &["x", "y"]);
        let effect = self.maybe(50, &["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        let seconds = self.maybe(if effect == "NoExecute" { 50 } else { 0 }, &[0, 60]);
        json!({"key": key, "operator": operator, "value": value, "effect": effect, "tolerationSeconds": seconds})
    }

    pub(super) fn node_term(&mut self) -> Value {
        let mut term = json!({});
        if self.chance(85) {
            term["matchExpressions"] = self.several(2, Self::node_requirement).into();
        }
        if self.chance(20) {
            let field = |g: &mut Self| json!({"key": "metadata.name", "operator": g.pick(&["In", "In", "NotIn"]), "values": [g.node_name()]});
            term["matchFields"] = self.several(3, field).into();
        }
        term
    }

    fn node_requirement(&mut self) -> Value {
        if self.chance(25) {
            let bound = self.pick(&["1", "2", "2", "3", "big"]);
            return json!({"key": "size", "operator": self.pick(&["Gt", "Lt"]), "values": [bound]});
        }
        let (key, values) = self.pick(&[(ZONE, ZONES), ("rack", ["r1", "r2", ""]), (HOSTNAME, ["n0", "n1", "n2"])]);
        self.requirement(key, &values)
    }

    fn requirement(&mut self, key: &str, values: &[&str]) -> Value {
        match self.pick(&["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"]) {
            operator @ ("In" | "NotIn") => json!({"key": key, "operator": operator, "values": self.some_of(values)}),
            operator => json!({"key": key, "operator": operator}),
        }
    }

    pub(super) fn pod_rules(&mut self, percent: u8) -> Value {
        let mut spec = json!({});
        if self.themed(Theme::Spread, percent) {
            let keys = self.some_of(&TOPOLOGY_KEYS);
            spec["topologySpreadConstraints"] = keys.into_iter().map(|key| self.spread(key)).collect();
        }
        for kind in ["podAffinity", "podAntiAffinity"] {
            if self.themed(Theme::Affinity, percent / 2) {
                spec["affinity"][kind][REQUIRED] = self.several(2, Self::pod_term).into();
            }
        }
        spec
    }

    fn pod_selector(&mut self) -> Value {
        match self.rng.u8(..100) {
            0..6 => Value::Null,
            6..14 => json!({}),
            14..70 => json!({"matchLabels": {"app": self.pick(&["web", "web", "db"])}}),
            _ => json!({"matchExpressions": [self.requirement("app", &["web", "db", "none"])]}),
        }
    }

    pub(super) fn spread(&mut self, key: &str) -> Value {
        let (selector, is_hard) = (self.pod_selector(), self.chance(90));
        tidy(json!({
            "topologyKey": key,
            "maxSkew": self.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": self.maybe(if is_hard { 30 } else { 0 }, &[2, 3, 4]),
            "matchLabelKeys": self.maybe(if selector.is_null() { 0 } else { 25 }, &[json!(["version"])]),
            "labelSelector": selector,
            "nodeAffinityPolicy": self.maybe(50, &["Honor", "Ignore"]),
            "nodeTaintsPolicy": self.maybe(60, &["Honor", "Honor", "Ignore"]),
        }))
    }

    fn pod_term(&mut self) -> Value {
        let (selector, listed) = (self.pod_selector(), self.some_of(&NAMESPACES));
        // In 1.34.3, a selector that would match a namespace without labels matches them all: kubernetes#141526.
        let is_named = json!({"key": NAMESPACE_NAME, "operator": "Exists"});
        let by_team = json!({"matchExpressions": [self.requirement("team", &["x", "y"]), is_named]});
        let by_name = json!({"matchLabels": {NAMESPACE_NAME: self.pick(&NAMESPACES)}});
        json!({
            "topologyKey": self.pick(&TOPOLOGY_KEYS),
            self.pick(&["matchLabelKeys", "mismatchLabelKeys"]):
                self.maybe(if selector.is_null() || !is_at_least(31) { 0 } else { 25 }, &[json!(["version"])]),
            "labelSelector": selector,
            "namespaces": self.maybe(20, &[listed]),
            "namespaceSelector": self.maybe(30, &[json!({}), by_team, by_name]),
        })
    }
}
