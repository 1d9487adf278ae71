//! Namespaces, DaemonSets, budgets and the priority expander's ConfigMap.

use model::{
    DaemonSet, Interner, Kind, ObjectKey, PodClass, Resources,
    decode::{Body, Decoded},
};
use sandbox::{Amount, App, Tolerance, World};
use serde_json::Value;

use super::machines::take_away;
use crate::{Frame, format::Admitted};

pub(super) fn apply(world: &mut World, frame: &Frame, interner: &mut Interner) {
    for object in &frame.objects {
        match object.decode(interner) {
            Decoded { key, body: Some(Body::DaemonSet(set)), .. } => {
                world.deploy(daemon_app(&key, &set, object.admitted.as_ref()));
            }
            Decoded { key, body: Some(Body::Budget(budget)), .. } => {
                match (budget.selector, tolerance_of(&object.object)) {
                    (Some(selector), Ok(tolerance)) => world.set_budget(key, selector, tolerance),
                    _ => world.remove_budget(&key),
                }
            }
            other => world.apply(other),
        }
    }
    for removed in &frame.removed {
        let key = ObjectKey::new(removed.namespace.clone(), removed.name.clone());
        match removed.kind {
            Kind::DaemonSet => world.undeploy(&daemon_app_name(&key)),
            Kind::PodDisruptionBudget => world.remove_budget(&key),
            kind => world.put(kind, key, None),
        }
    }
}

fn daemon_app_name(key: &ObjectKey) -> String {
    format!("{}.{}", key.name, key.namespace)
}

fn daemon_app(key: &ObjectKey, set: &DaemonSet, admitted: Option<&Admitted>) -> App {
    let mut app = App::new(Kind::DaemonSet, &daemon_app_name(key), 0, Resources::default());
    app.class = PodClass { claims: Vec::new(), ..PodClass::clone(&set.pod.class) };
    app.policy = (*set.pod.policy).clone();
    if let Some(node) = &set.only_on {
        super::workloads::pin(&mut app.class, model::well_known::HOSTNAME, node);
    }
    if let Some(admitted) = admitted {
        app.class.priority = admitted.priority;
        app.added_by_admission = admitted.requests.clone();
        take_away(&mut app.added_by_admission, &app.class.requests);
    }
    app
}

/// What a budget's `spec` allows. With neither field it allows no eviction, since its controller expects no pod.
pub(crate) fn tolerance_of(budget: &Value) -> Result<Tolerance, String> {
    let amount = |field: &str| {
        let value = &budget["spec"][field];
        let count = value.as_u64().and_then(|count| u32::try_from(count).ok()).map(Amount::Count);
        let percent = value.as_str().and_then(|text| text.strip_suffix('%')?.parse().ok()).map(Amount::Percent);
        match count.or(percent) {
            None if !value.is_null() => Err(format!("spec.{field}: {value} is neither a count nor a percentage")),
            amount => Ok(amount),
        }
    };
    let tolerance = amount("maxUnavailable")?.map(Tolerance::MaxUnavailable);
    let tolerance = tolerance.or(amount("minAvailable")?.map(Tolerance::MinAvailable));
    Ok(tolerance.unwrap_or(Tolerance::MaxUnavailable(Amount::Count(0))))
}
