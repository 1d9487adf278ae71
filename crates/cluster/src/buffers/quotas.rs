//! A namespace's ResourceQuotas. A buffer keeps no room for pods that they would refuse.

use std::collections::BTreeMap;

use model::{Quantity, Resources, well_known::CPU};
use serde::Deserialize;
use serde_json::Value;

use crate::{Client, Error, collection};

/// What is unused of each, less what earlier buffers have taken.
pub(super) struct Quotas(Vec<Quota>);

struct Quota {
    name: String,
    scopes: Vec<Scope>,
    /// By the name that a pod's requests have for the resource. A quota may limit one under two names.
    unused: Vec<(String, i64)>,
}

pub(super) struct Grant {
    pub replicas: u32,
    /// The quota that allows fewest, if that is fewer than were asked for.
    pub limited_by: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scope {
    scope_name: String,
    operator: String,
    values: Vec<String>,
}

const PODS: &str = "pods";

impl Quotas {
    /// A role that may not read them goes without.
    pub(super) async fn read(client: &Client, namespace: &str) -> Result<Self, Error> {
        let mut quotas = Vec::new();
        let path = collection("v1", Some(namespace), "resourcequotas");
        match client.list(&path, |json| quotas.push(Quota::new(&serde_json::from_str(json).unwrap_or_default()))).await
        {
            Err(error) if !error.is_forbidden() => {
                Err(error.context(format_args!("cannot list the ResourceQuotas of {namespace}")))
            }
            _ => Ok(Self(quotas)),
        }
    }

    /// Takes as much as there is for `wanted` pods with this spec and these requests.
    pub(super) fn take(&mut self, spec: &Value, requests: &Resources, wanted: u32) -> Grant {
        let each = |resource: &str| if resource == PODS { 1 } else { requests.get(resource) };
        let mut covering: Vec<&mut Quota> =
            self.0.iter_mut().filter(|quota| quota.scopes.iter().all(|scope| scope.covers(spec))).collect();
        let mut grant = Grant { replicas: wanted, limited_by: None };
        for quota in &covering {
            for (resource, unused) in quota.unused.iter().filter(|(resource, _)| each(resource) > 0) {
                let allowed = u32::try_from(unused / each(resource)).unwrap_or(u32::MAX);
                if allowed < grant.replicas {
                    grant = Grant { replicas: allowed, limited_by: Some(quota.name.clone()) };
                }
            }
        }
        for (resource, unused) in covering.iter_mut().flat_map(|quota| &mut quota.unused) {
            *unused -= each(resource).max(0) * i64::from(grant.replicas);
        }
        grant
    }
}

impl Quota {
    fn new(object: &Value) -> Self {
        let spec = &object["spec"];
        let amounts = |value: &Value| BTreeMap::<String, Quantity>::deserialize(value).unwrap_or_default();
        let used = amounts(&object["status"]["used"]);
        let mut unused = Vec::new();
        for (name, hard) in amounts(&spec["hard"]) {
            let resource = if name == "count/pods" { PODS } else { name.strip_prefix("requests.").unwrap_or(&name) };
            let amount = |quantity: &Quantity| if resource == CPU { quantity.millis() } else { quantity.units() };
            unused.push((resource.to_owned(), amount(&hard).saturating_sub(used.get(&name).map_or(0, amount)).max(0)));
        }
        let mut scopes = Vec::<Scope>::deserialize(&spec["scopeSelector"]["matchExpressions"]).unwrap_or_default();
        for scope_name in Vec::<String>::deserialize(&spec["scopes"]).unwrap_or_default() {
            scopes.push(Scope { scope_name, operator: "Exists".to_owned(), values: Vec::new() });
        }
        Self { name: object["metadata"]["name"].as_str().unwrap_or_default().to_owned(), scopes, unused }
    }
}

impl Scope {
    fn covers(&self, spec: &Value) -> bool {
        let class = spec["priorityClassName"].as_str().unwrap_or_default();
        match (self.scope_name.as_str(), self.operator.as_str()) {
            ("Terminating", _) => spec["activeDeadlineSeconds"].is_number(),
            ("NotTerminating", _) => !spec["activeDeadlineSeconds"].is_number(),
            ("BestEffort", _) => is_best_effort(spec),
            ("NotBestEffort", _) => !is_best_effort(spec),
            ("CrossNamespacePodAffinity", _) => names_namespaces(&spec["affinity"]),
            ("PriorityClass", "In") => self.values.iter().any(|value| value == class),
            ("PriorityClass", "NotIn") => self.values.iter().all(|value| value != class),
            ("PriorityClass", "Exists") => !class.is_empty(),
            ("PriorityClass", _) => class.is_empty(),
            // Other scopes are of other kinds than pods.
            _ => false,
        }
    }
}

fn is_best_effort(spec: &Value) -> bool {
    let containers = ["containers", "initContainers"].into_iter().filter_map(|list| spec[list].as_array()).flatten();
    let mut amounts =
        containers.chain([spec]).flat_map(|it| [&it["resources"]["requests"], &it["resources"]["limits"]]);
    amounts.all(|amounts| amounts["cpu"].is_null() && amounts["memory"].is_null())
}

/// Whether some term of an affinity looks beyond the pod's own namespace.
fn names_namespaces(affinity: &Value) -> bool {
    let rules = ["podAffinity", "podAntiAffinity"].into_iter().filter_map(|kind| affinity[kind].as_object());
    let entries = rules.flat_map(|rules| rules.values()).filter_map(Value::as_array).flatten();
    let mut terms = entries.map(|entry| entry.get("podAffinityTerm").unwrap_or(entry));
    terms.any(|term| term["namespaceSelector"].is_object() || term["namespaces"].get(0).is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Quota, Quotas};

    fn quotas(spec: Value) -> Quotas {
        let used = json!({"requests.cpu": "1500m", "pods": "2"});
        Quotas(vec![Quota::new(&json!({"metadata": {"name": "team"}, "spec": spec, "status": {"used": used}}))])
    }

    fn take(quotas: &mut Quotas, wanted: u32) -> u32 {
        let spec = json!({"priorityClassName": "high", "containers": [{"resources": {"requests": {"cpu": "1"}}}]});
        quotas.take(&spec, &[("cpu", 1000)].into_iter().collect(), wanted).replicas
    }

    #[test]
    fn buffers_share_what_is_unused() {
        let mut quotas = quotas(json!({"hard": {"requests.cpu": "7", "pods": "9", "secrets": "0", "memory": "0"}}));
        assert_eq!([3, 3, 3].map(|wanted| take(&mut quotas, wanted)), [3, 2, 0]);
    }

    #[test]
    fn a_quota_limits_only_the_pods_in_its_scopes() {
        let class = |operator| json!([{"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}]);
        for (scopes, expressions, granted) in [
            (json!(["NotTerminating", "NotBestEffort"]), json!([]), 1),
            (json!(["NotTerminating", "BestEffort"]), json!([]), 5),
            (json!(["Terminating"]), json!([]), 5),
            (json!(["CrossNamespacePodAffinity"]), json!([]), 5),
            (json!([]), class("In"), 1),
            (json!([]), class("NotIn"), 5),
        ] {
            let spec =
                json!({"hard": {"pods": "3"}, "scopes": scopes, "scopeSelector": {"matchExpressions": expressions}});
            assert_eq!(take(&mut quotas(spec.clone()), 5), granted, "{spec}");
        }
    }
}
