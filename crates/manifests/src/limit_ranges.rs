//! What the API server's LimitRanger does to a new pod.

use std::collections::BTreeMap;

use model::Quantity;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Inventory,
    inventory::key_of,
    json::{items, set_default, typed},
};

type Amounts = BTreeMap<String, Quantity>;

#[derive(Deserialize)]
struct LimitRange {
    spec: Option<Spec>,
}

#[derive(Deserialize)]
struct Spec {
    limits: Option<Vec<Limit>>,
}

/// One entry of a LimitRange.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Limit {
    r#type: String,
    default: Amounts,
    default_request: Amounts,
    min: Amounts,
    max: Amounts,
    max_limit_request_ratio: Amounts,
}

impl Inventory {
    /// Makes a LimitRange known to the pods of files.
    pub fn add_limit_range(&mut self, object: &Value) -> Result<(), String> {
        let mut limits = typed::<LimitRange>(object)?.spec.and_then(|spec| spec.limits).unwrap_or_default();
        // The API server fills these in when it stores a LimitRange.
        for limit in limits.iter_mut().filter(|limit| limit.r#type == "Container") {
            limit.default = limit.max.iter().chain(&limit.default).map(owned).collect();
            limit.default_request =
                limit.min.iter().chain(&limit.default).chain(&limit.default_request).map(owned).collect();
        }
        let key = key_of(object);
        self.defaults.limit_ranges.entry(key.namespace.to_string()).or_default().insert(key.name.to_string(), limits);
        Ok(())
    }

    /// Gives a pod, or a template of one, the defaults of its namespace. The error says why the pod would be refused.
    pub(crate) fn apply_limit_ranges(&self, pod: &mut Value, namespace: &str) -> Result<(), String> {
        let Some(ranges) = self.defaults.limit_ranges.get(namespace) else { return Ok(()) };
        let of_type = |name| ranges.values().flatten().filter(move |limit| limit.r#type == name);
        for list in ["/spec/containers", "/spec/initContainers"] {
            for container in pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                // Before admission, a limit without a request has become the request.
                for (name, limit) in container["resources"]["limits"].as_object().cloned().unwrap_or_default() {
                    set_default(container, &["resources", "requests", &name], limit);
                }
                for limit in of_type("Container") {
                    for (field, defaults) in [("limits", &limit.default), ("requests", &limit.default_request)] {
                        for (name, amount) in defaults {
                            set_default(container, &["resources", field, name], json!(amount));
                        }
                    }
                }
                for limit in of_type("Container") {
                    limit.check(|field, name| millis(&container["resources"][field][name]))?;
                }
            }
        }
        of_type("Pod").try_for_each(|limit| limit.check(|field, name| pod_total(&pod["spec"], field, name)))
    }

    pub(crate) fn note_refusal(&mut self, subject: impl std::fmt::Display, cause: &str) {
        self.remark(
            "A LimitRange refuses the new pods of these, so they are left out",
            format_args!("{subject} ({cause})"),
        );
    }
}

impl Limit {
    /// `amount` gives the thousandths of a resource among the `requests` or the `limits`.
    fn check(&self, amount: impl Fn(&str, &str) -> Option<i64>) -> Result<(), String> {
        let subject = self.r#type.to_lowercase();
        for (name, min) in &self.min {
            if amount("requests", name).is_none_or(|request| request < min.millis()) {
                return Err(format!("a {subject}'s {name} is below the minimum"));
            }
        }
        for (name, max) in &self.max {
            let Some(limit) = amount("limits", name) else { return Err(format!("a {subject} has no limit on {name}")) };
            if limit.max(amount("requests", name).unwrap_or(0)) > max.millis() {
                return Err(format!("a {subject}'s {name} is above the maximum"));
            }
        }
        for name in self.default.keys() {
            if amount("requests", name) > amount("limits", name) {
                return Err(format!("a {subject} requests more {name} than the default limit"));
            }
        }
        for (name, ratio) in &self.max_limit_request_ratio {
            let [request, limit] = ["requests", "limits"].map(|field| i128::from(amount(field, name).unwrap_or(0)));
            if request == 0 || limit == 0 || limit * 1000 > request * i128::from(ratio.millis()) {
                return Err(format!("a {subject}'s limit on {name} is out of ratio with its request"));
            }
        }
        Ok(())
    }
}

fn owned((name, amount): (&String, &Quantity)) -> (String, Quantity) {
    (name.clone(), *amount)
}

fn millis(amount: &Value) -> Option<i64> {
    Quantity::deserialize(amount).ok().map(Quantity::millis)
}

/// Containers and sidecars run together, and the other init containers one by one.
fn pod_total(spec: &Value, field: &str, name: &str) -> Option<i64> {
    let of = |container: &Value| millis(&container["resources"][field][name]);
    let (sidecars, steps): (Vec<_>, Vec<_>) =
        items(&spec["initContainers"]).iter().partition(|container| container["restartPolicy"] == "Always");
    let running = items(&spec["containers"]).iter().chain(sidecars).filter_map(of).reduce(i64::saturating_add);
    of(spec).or(running.max(steps.into_iter().filter_map(of).max()))
}
