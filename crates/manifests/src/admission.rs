//! What the API server, a kubelet or a provisioner would add to a manifest.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    Kind,
    well_known::{HOSTNAME, OS, PODS},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Inventory,
    inventory::key_of,
    json::{items, set, set_default, text, typed},
    limit_ranges::Limit,
};

const BUILT_IN_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];
const DEFAULT_CLASS_ANNOTATIONS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
const KUBELET_MAX_PODS: u32 = 110;

/// What a cluster fills in on new objects.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Defaults {
    priorities: BTreeMap<String, i32>,
    priority_class: Option<String>,
    /// The priority classes whose pods never preempt.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    never_preempting: BTreeSet<String>,
    storage_classes: BTreeSet<String>,
    /// By namespace and name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limit_ranges: BTreeMap<String, BTreeMap<String, Vec<Limit>>>,
}

impl Defaults {
    pub fn note_storage_class(&mut self, name: &str, json: &str) {
        let class: Value = serde_json::from_str(json).unwrap_or_default();
        self.storage_classes.remove(name);
        if DEFAULT_CLASS_ANNOTATIONS.iter().any(|key| class["metadata"]["annotations"][key] == "true") {
            self.storage_classes.insert(name.to_owned());
        }
    }

    pub fn priority(&self, class: &str) -> Option<i32> {
        let built_in = || BUILT_IN_PRIORITIES.iter().find(|(name, _)| *name == class).map(|(_, value)| *value);
        self.priorities.get(class).copied().or_else(built_in)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PriorityClass {
    value: i32,
    global_default: Option<bool>,
    preemption_policy: Option<String>,
}

impl Inventory {
    /// Makes a PriorityClass known to the pods of files.
    pub fn add_priority_class(&mut self, object: &Value) -> Result<(), String> {
        let (name, class) = (text(&object["metadata"]["name"]), typed::<PriorityClass>(object)?);
        self.defaults.priorities.insert(name.to_owned(), class.value);
        if class.preemption_policy.as_deref() == Some("Never") {
            self.defaults.never_preempting.insert(name.to_owned());
        } else {
            self.defaults.never_preempting.remove(name);
        }
        self.defaults.priority_class.take_if(|default| default == name);
        if class.global_default == Some(true) {
            self.defaults.priority_class = Some(name.to_owned());
        }
        Ok(())
    }

    pub(crate) fn admit(&mut self, kind: Kind, mut object: Value) -> Result<(), String> {
        match kind {
            Kind::Node if items(&object["status"]["conditions"]).is_empty() => start_node(&mut object),
            Kind::Pod => self.admit_pod(&mut object)?,
            Kind::PersistentVolumeClaim if object["status"]["phase"].is_null() => {
                // Applying a claim again leaves its binding alone.
                if self.cluster.claims.get(&key_of(&object)).is_some_and(|claim| claim.bound) {
                    return Ok(());
                }
                self.admit_claim(&mut object)?;
            }
            _ => {}
        }
        self.add(kind, &object)
    }

    fn admit_pod(&mut self, pod: &mut Value) -> Result<(), String> {
        if let (Value::Null, Some(prefix)) = (&pod["metadata"]["name"], pod["metadata"]["generateName"].as_str()) {
            let name = format!("{prefix}{}", self.cluster.unbound_pods.len() + self.node_of_pod.len() + 1);
            set(pod, &["metadata", "name"], name);
        }
        self.rank(pod);
        let key = key_of(pod);
        set_default(pod, &["metadata", "uid"], key.to_string());
        for volume in items(&pod["spec"]["volumes"]) {
            let template = &volume["ephemeral"]["volumeClaimTemplate"];
            if !template.is_null() {
                let owner = json!({"kind": "Pod", "name": key.name, "uid": pod["metadata"]["uid"], "controller": true});
                let mut claim = template.clone();
                set(&mut claim, &["metadata", "ownerReferences"], [owner]);
                self.ensure_claim(claim, &key.namespace, &format!("{}-{}", key.name, text(&volume["name"])))?;
            }
        }
        Ok(())
    }

    /// Gives a pod, or a template of one, the priority and the preemption policy of its class.
    pub(crate) fn rank(&mut self, pod: &mut Value) {
        let named = pod["spec"]["priorityClassName"].as_str().filter(|name| !name.is_empty());
        let class = named.or(self.defaults.priority_class.as_deref()).map(str::to_owned);
        let Some(class) = class.filter(|_| pod["spec"]["priority"].is_null()) else { return };
        if self.defaults.never_preempting.contains(&class) {
            set_default(pod, &["spec", "preemptionPolicy"], "Never");
        }
        match self.defaults.priority(&class) {
            Some(priority) => set(pod, &["spec", "priority"], priority),
            None => self.remark("These priority classes are not known, and count as priority 0", class),
        }
    }

    /// Makes a claim from a template, unless one of that name exists.
    pub(crate) fn ensure_claim(&mut self, mut claim: Value, namespace: &str, name: &str) -> Result<(), String> {
        set(&mut claim, &["metadata", "namespace"], namespace);
        set(&mut claim, &["metadata", "name"], name);
        set(&mut claim, &["status"], Value::Null);
        if self.cluster.claims.contains_key(&key_of(&claim)) {
            return Ok(());
        }
        self.admit(Kind::PersistentVolumeClaim, claim).map_err(|cause| format!("its claim {name}: {cause}"))
    }

    fn admit_claim(&mut self, claim: &mut Value) -> Result<(), String> {
        if let Some(default) = self.defaults.storage_classes.first() {
            set_default(claim, &["spec", "storageClassName"], default.as_str());
        }
        let key = key_of(claim);
        let named = claim["spec"]["volumeName"].as_str().filter(|name| !name.is_empty()).map(str::to_owned);
        let class = self.cluster.storage_classes.get(text(&claim["spec"]["storageClassName"]));
        let gets_volume = match (&named, class) {
            (Some(volume), _) => !self.whole || self.cluster.volumes.contains_key(volume.as_str()),
            (None, Some(class)) => !class.waits_for_consumer && &*class.provisioner != "kubernetes.io/no-provisioner",
            (None, None) => !self.whole,
        };
        if !gets_volume {
            return Ok(());
        }
        let volume = named.unwrap_or_else(|| format!("pvc-{}-{}", key.namespace, key.name));
        if !self.cluster.volumes.contains_key(volume.as_str()) {
            self.remark("These claims are assumed to get a volume that every node can reach", &key);
            self.add(Kind::PersistentVolume, &json!({"metadata": {"name": volume}, "status": {"phase": "Bound"}}))?;
        }
        set(claim, &["spec", "volumeName"], volume);
        set(claim, &["metadata", "annotations", "pv.kubernetes.io/bind-completed"], "yes");
        Ok(())
    }
}

/// A Node that was written by hand stands for one whose kubelet runs.
fn start_node(node: &mut Value) {
    let name = key_of(node).name;
    set(node, &["status", "conditions"], [json!({"type": "Ready", "status": "True"})]);
    set_default(node, &["metadata", "labels", HOSTNAME], &*name);
    set_default(node, &["metadata", "labels", OS], "linux");
    for size in ["allocatable", "capacity"] {
        if node["status"][size].as_object().is_some_and(|resources| !resources.is_empty()) {
            set_default(node, &["status", size, PODS], KUBELET_MAX_PODS);
        }
    }
}
