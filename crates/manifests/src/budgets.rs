//! Gives a PodDisruptionBudget without a status the allowance that its controller would work out.

use std::collections::HashMap;

use model::{Kind, Name, Pod, PodState, Selector, decode::Body};
use serde_json::{Value, json};

use crate::{Error, Inventory, inventory::Manifest, json::set};

impl Inventory {
    pub(crate) fn add_budgets<'a>(
        &mut self,
        budgets: impl Iterator<Item = Result<Manifest<'a>, Error>>,
    ) -> Result<(), Error> {
        let mut pods = None;
        for budget in budgets {
            let budget = budget?;
            let mut object = budget.value.clone();
            if lacks_status(&object["status"])
                && let Some(Body::Budget(decoded)) = self.decode(Kind::PodDisruptionBudget, &object.to_string()).body
            {
                let pods = pods.get_or_insert_with(|| by_namespace(self.cluster.pods()));
                let pods = pods.get(&budget.key().namespace).map_or(&[][..], Vec::as_slice);
                let allowed = allowance(&object["spec"], decoded.selector.as_ref(), pods);
                let status = json!({
                    "disruptionsAllowed": allowed.map_err(|cause| budget.fault(cause))?,
                    "observedGeneration": object["metadata"]["generation"],
                });
                set(&mut object, &["status"], status);
            }
            self.add(Kind::PodDisruptionBudget, &object).map_err(|cause| budget.fault(cause))?;
        }
        Ok(())
    }
}

/// `kubectl create --dry-run` prints a status of zeros that no controller has written.
fn lacks_status(status: &Value) -> bool {
    status["disruptionsAllowed"].is_null() || (status["expectedPods"] == 0 && status["observedGeneration"].is_null())
}

fn by_namespace<'a>(pods: impl Iterator<Item = &'a Pod>) -> HashMap<Name, Vec<Pod>> {
    let mut namespaces = HashMap::<_, Vec<_>>::new();
    for pod in pods.filter(|pod| !pod.is_terminating()) {
        namespaces.entry(pod.class.namespace.clone()).or_default().push(pod.clone());
    }
    namespaces
}

/// A pod that has a node counts as healthy.
fn allowance(spec: &Value, selector: Option<&Selector>, pods: &[Pod]) -> Result<u64, String> {
    let covered = pods.iter().filter(|pod| selector.is_some_and(|selector| selector.matches(&pod.class.labels)));
    let expected = covered.clone().count() as u64;
    let healthy = covered.filter(|pod| matches!(pod.state, PodState::Bound(_))).count() as u64;
    let needed = match (amount(spec, "minAvailable", expected)?, amount(spec, "maxUnavailable", expected)?) {
        (Some(_), Some(_)) => return Err("spec: minAvailable and maxUnavailable exclude each other".to_owned()),
        (Some(available), None) => available,
        (None, Some(unavailable)) => expected.saturating_sub(unavailable),
        (None, None) => expected,
    };
    Ok(healthy.saturating_sub(needed))
}

/// A count, or a percentage of `total` that is rounded up.
fn amount(spec: &Value, field: &str, total: u64) -> Result<Option<u64>, String> {
    let value = &spec[field];
    let percent = || value.as_str()?.strip_suffix('%')?.parse::<u64>().ok().filter(|percent| *percent <= 100);
    match value.as_u64().or_else(|| percent().map(|percent| (percent * total).div_ceil(100))) {
        None if !value.is_null() => Err(format!("spec.{field}: {value} is neither a bare count nor a percentage")),
        amount => Ok(amount),
    }
}
