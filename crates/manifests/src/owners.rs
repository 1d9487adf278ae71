//! Stands in for controllers that a partial dump left out. Their pods would otherwise keep every node.

use std::collections::BTreeSet;

use model::{Kind, ObjectKey};
use serde_json::{Value, json};

use crate::{
    Input, Inventory,
    input::FileKind,
    json::{items, set, text},
};

impl Inventory {
    /// Only for kinds of which the files hold no object at all.
    pub(crate) fn assume_owners(&mut self, input: &Input) {
        let listed: BTreeSet<_> = input.objects.iter().map(|object| object.kind.name()).collect();
        let owners = self.cluster.pods().filter_map(|pod| {
            let owner = pod.policy.owner.as_ref()?;
            let kind = owner.kind.filter(|kind| !listed.contains(kind.name()))?;
            Some((kind, ObjectKey::new(pod.class.namespace.clone(), owner.name.clone())))
        });
        let mut missing: BTreeSet<_> = owners.filter(|owner| !self.cluster.controllers.contains_key(owner)).collect();

        let pods = input.objects.iter().filter(|object| object.kind == FileKind::Read(Kind::Pod));
        for pod in pods.filter(|pod| pod.json.contains("\"DaemonSet\"")) {
            if !missing.iter().any(|(kind, _)| *kind == Kind::DaemonSet) {
                break;
            }
            let Some((key, daemon_set)) = serde_json::from_str(&pod.json).ok().and_then(daemon_set_of) else {
                continue;
            };
            if missing.remove(&(Kind::DaemonSet, key.clone())) && self.add(Kind::DaemonSet, &daemon_set).is_ok() {
                self.remark("The files hold no DaemonSets, so these are assumed to be like their pods", key);
            }
        }
        for (kind, key) in missing {
            if self.add(kind, &json!({"metadata": {"namespace": key.namespace, "name": key.name}})).is_ok() {
                self.remark("Controllers of these kinds are not in the files, and are assumed to exist", kind);
            }
        }
    }
}

fn daemon_set_of(mut pod: Value) -> Option<(ObjectKey, Value)> {
    let owner = items(&pod["metadata"]["ownerReferences"]).iter().find(|owner| owner["kind"] == "DaemonSet")?;
    let key = ObjectKey::new(pod["metadata"]["namespace"].as_str().unwrap_or("default"), text(&owner["name"]));
    // The controller has replaced the template's node affinity by one that pins this pod.
    set(&mut pod, &["spec", "affinity", "nodeAffinity"], Value::Null);
    set(&mut pod, &["spec", "nodeName"], Value::Null);
    let template = json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    let metadata = json!({"namespace": key.namespace, "name": key.name});
    Some((key, json!({"metadata": metadata, "spec": {"template": template}})))
}
