//! The objects by which people ask for room ahead of their pods, or limit it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Kind, Name, ObjectKey, Pod, Resources, Selector, Time};

/// The most pods that one headroom, buffer or request may ask room for.
pub const MAX_RESERVED_PODS: u32 = 20_000;

/// The one strategy of a CapacityBuffer that is acted on.
pub const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";
/// The condition by which a buffer's controller says whether the rest of its status holds.
pub const READY_FOR_PROVISIONING: &str = "ReadyForProvisioning";

/// One very object. Another of the same name has another uid.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct ObjectRef {
    pub kind: Kind,
    pub key: ObjectKey,
    #[serde(skip)]
    pub uid: Name,
}

impl ObjectRef {
    /// As commands name it: `capacitybuffer/NAMESPACE/NAME`.
    pub fn subject(&self) -> String {
        format!("{}/{}", self.kind.name().to_lowercase(), self.key)
    }
}

/// An entry of `status.conditions`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub name: Name,
    pub is_true: bool,
    pub reason: Name,
    pub message: Name,
    /// Its `lastTransitionTime`.
    pub since: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| &*condition.name == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.is_true)
    }

    /// Adds a condition, in place of any of the same name.
    pub fn set(&mut self, condition: Condition) {
        self.0.retain(|other| other.name != condition.name);
        self.0.push(condition);
    }
}

/// A change to an object's status. Conditions of other names, and other fields, stay as they are.
#[derive(Clone, Debug, PartialEq)]
pub struct StatusChange {
    pub object: ObjectRef,
    pub conditions: Vec<Condition>,
    /// Fields of `status` to set. Null removes one.
    pub fields: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodTemplate {
    pub generation: i64,
    pub pod: Pod,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProvisioningRequest {
    pub uid: Name,
    pub created: Time,
    pub class: Name,
    /// Its parameter `processorInstance`, or empty.
    pub processor_instance: Name,
    /// Its parameter `noRetry`.
    pub no_retry: bool,
    /// The error names the field that is wrong.
    pub pod_sets: Result<Vec<PodSet>, String>,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodSet {
    /// A PodTemplate in the request's namespace.
    pub template: Name,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CapacityBuffer {
    pub uid: Name,
    pub generation: i64,
    /// Whether its strategy is [`ACTIVE_CAPACITY`]. Other buffers belong to other programs.
    pub is_active: bool,
    /// The error names the field that is wrong.
    pub spec: Result<BufferSpec, String>,
    /// What its status says, once some controller has filled that in.
    pub resolved: Option<ResolvedBuffer>,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BufferSpec {
    pub shape: BufferShape,
    pub replicas: Option<u32>,
    pub percentage: Option<u32>,
    /// In the units of [`Resources`]. Unlike there, zero is a limit.
    pub limits: BTreeMap<Name, i64>,
}

/// What a buffer's pods are like. The object is in the buffer's namespace.
#[derive(Clone, Debug, PartialEq)]
pub enum BufferShape {
    Template(Name),
    Workload { group: Name, kind: Name, name: Name },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedBuffer {
    pub template: Name,
    pub template_generation: Option<i64>,
    pub replicas: u32,
}

impl BufferSpec {
    /// How many pods with these requests it asks for: the larger of `replicas` and its percentage of the workload, within
    /// its limits. The error names the field that is wrong.
    pub fn count(&self, requests: &Resources, workload_replicas: Option<u32>) -> Result<u32, String> {
        let mut wanted = self.replicas.map(u64::from);
        if let (Some(percentage), Some(replicas)) = (self.percentage, workload_replicas) {
            wanted = wanted.max(Some((u64::from(percentage) * u64::from(replicas)).div_ceil(100)));
        }
        let limited = self.limits.iter().filter(|(resource, _)| requests.get(resource) > 0);
        let allowed = limited.map(|(resource, limit)| (limit / requests.get(resource)).max(0) as u64).min();
        if allowed.is_none() && !self.limits.is_empty() {
            return Err("spec.limits: the pod requests none of these resources".to_owned());
        }
        match wanted.into_iter().chain(allowed).min() {
            None => Err("spec: it needs replicas, limits, or a percentage with scalableRef".to_owned()),
            Some(count) if count > MAX_RESERVED_PODS.into() => Err(too_many("spec.replicas", count)),
            Some(count) => Ok(count as u32),
        }
    }
}

/// Refuses a field that asks for more than [`MAX_RESERVED_PODS`].
pub fn too_many(field: &str, count: u64) -> String {
    format!("{field}: {count} pods are more than the limit of {MAX_RESERVED_PODS}")
}

#[derive(Clone, Debug, PartialEq)]
pub struct CapacityQuota {
    pub uid: Name,
    /// The error names the field that is wrong.
    pub spec: Result<QuotaSpec, String>,
    /// What its status says is used, in the units of the limits.
    pub used: BTreeMap<Name, i64>,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaSpec {
    /// The nodes that count.
    pub selector: Selector,
    /// In the units of [`Resources`], and `nodes` in nodes.
    pub limits: BTreeMap<Name, i64>,
}

/// The PodGroup that a pod belongs to, in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GangRef {
    /// One of [`Kind::POD_GROUPS`].
    pub kind: Kind,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodGroup {
    /// How many of its pods have to run for any to run. One or less if they are scheduled one by one.
    pub min_members: u32,
    /// How many have ended well, and still count as members.
    pub succeeded: u32,
}
