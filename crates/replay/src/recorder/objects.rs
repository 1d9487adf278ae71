//! The objects that are recorded as they are: namespaces, DaemonSets, budgets and the priority expander's ConfigMap.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::{
    Cluster, Kind, ObjectKey, Pod, Resources, Role,
    decode::{Decoded, reduce},
};
use serde_json::Value;

use super::{Noted, remove_fields};
use crate::{
    Frame,
    format::{Admitted, OBJECT_KINDS, Object, Removed},
};

#[derive(Default)]
pub(super) struct Objects {
    latest: BTreeMap<(Kind, ObjectKey), Noted<Value>>,
    written: BTreeMap<(Kind, ObjectKey), Object>,
}

impl Objects {
    pub fn note(&mut self, object: &Decoded, json: &str) {
        if !OBJECT_KINDS.contains(&object.kind) || object.body.is_none() {
            return;
        }
        let Ok(mut value) = reduce(object.kind, json) else { return };
        remove_fields(&mut value, &["/spec/template/status"]);
        // Decisions read only a budget's status, which a replay has to work out.
        if object.kind == Kind::PodDisruptionBudget {
            let whole: Value = serde_json::from_str(json).unwrap_or_default();
            for field in ["minAvailable", "maxUnavailable"] {
                if let Some(amount) = whole["spec"].get(field) {
                    value["spec"][field] = amount.clone();
                }
            }
        }
        self.latest.insert((object.kind, object.key.clone()), Noted { value, is_fresh: true });
    }

    pub fn sample(&mut self, cluster: &Cluster, frame: &mut Frame) {
        let daemons = newest_daemon_pods(cluster);
        self.latest.retain(|(kind, key), noted| std::mem::take(&mut noted.is_fresh) || exists(cluster, *kind, key));
        for (identity @ (kind, key), noted) in self.latest.iter().filter(|((kind, key), _)| exists(cluster, *kind, key))
        {
            let earlier = self.written.get(identity);
            let pod = daemons.get(&(&*key.namespace, &*key.name)).filter(|_| *kind == Kind::DaemonSet);
            let admitted = pod
                .map(|pod| Admitted { requests: Resources::clone(&pod.class.requests), priority: pod.class.priority })
                .or_else(|| earlier?.admitted.clone());
            if earlier.is_none_or(|earlier| earlier.object != noted.value || earlier.admitted != admitted) {
                let object = Object { kind: *kind, object: noted.value.clone(), admitted };
                frame.objects.push(object.clone());
                self.written.insert(identity.clone(), object);
            }
        }
        for ((kind, key), _) in self.written.extract_if(.., |(kind, key), _| !exists(cluster, *kind, key)) {
            frame.removed.push(Removed { kind, namespace: key.namespace, name: key.name });
        }
    }
}

fn exists(cluster: &Cluster, kind: Kind, key: &ObjectKey) -> bool {
    match kind {
        Kind::Namespace => cluster.namespaces.contains_key(&key.name),
        Kind::ConfigMap => cluster.priorities.contains_key(key),
        Kind::DaemonSet => cluster.daemon_sets.contains_key(key),
        _ => cluster.budgets.contains_key(key),
    }
}

/// By the namespace and name of their DaemonSet.
fn newest_daemon_pods(cluster: &Cluster) -> HashMap<(&str, &str), &Pod> {
    let mut newest = HashMap::<(&str, &str), &Pod>::default();
    for pod in cluster.pods().filter(|pod| pod.policy.role == Role::Daemon) {
        let Some(owner) = &pod.policy.owner else { continue };
        let known = newest.entry((&pod.class.namespace, &owner.name)).or_insert(pod);
        if pod.created > known.created {
            *known = pod;
        }
    }
    newest
}
