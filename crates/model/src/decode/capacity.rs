//! Pod templates, requests, buffers, quotas and pod groups.
//!
//! A custom resource is only as well formed as its CRD makes it. So its spec is read apart from the rest, and one that
//! is malformed can still be told so in its status.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Body, Wire,
    meta::{Meta, TextMap, Timestamp, wire},
    pod::{Named, WirePod},
    requests::Quantities,
    rules::WireSelector,
};
use crate::{
    ACTIVE_CAPACITY, BufferShape, BufferSpec, CapacityBuffer, CapacityQuota, Condition, Conditions, Interner,
    MAX_RESERVED_PODS, Name, ObjectKey, PodGroup, PodSet, PodTemplate, ProvisioningRequest, Quantity, QuotaSpec,
    ResolvedBuffer, Time, too_many, well_known::CPU,
};

wire! {
    struct WirePodTemplate {
        metadata: Meta,
        template: WirePod,
    }
    struct WireCondition {
        r#type: String,
        status: String,
        reason: String,
        /// It is free text, so a snapshot leaves it out.
        #[serde(skip_serializing)]
        message: String,
        last_transition_time: Option<Timestamp>,
    }
    struct WireRequest {
        metadata: Meta,
        spec: Value,
        status: RequestStatus,
    }
    struct RequestSpec {
        pod_sets: Vec<WirePodSet>,
        parameters: TextMap,
    }
    struct WirePodSet {
        pod_template_ref: Named,
        count: u64,
    }
    struct RequestStatus {
        conditions: Vec<WireCondition>,
    }
    struct WireBuffer {
        metadata: Meta,
        spec: Value,
        status: BufferStatus,
    }
    struct WireBufferSpec {
        pod_template_ref: Option<Named>,
        scalable_ref: Option<ScalableRef>,
        replicas: Option<u32>,
        percentage: Option<u32>,
        limits: Quantities,
    }
    struct ScalableRef {
        api_group: String,
        kind: String,
        name: String,
    }
    struct BufferStatus {
        pod_template_ref: Option<Named>,
        pod_template_generation: Option<i64>,
        replicas: Option<u32>,
        provisioning_strategy: Option<String>,
        conditions: Vec<WireCondition>,
    }
    struct WireQuota {
        metadata: Meta,
        spec: Value,
        status: QuotaStatus,
    }
    struct WireQuotaSpec {
        selector: WireSelector,
        limits: QuotaAmounts,
    }
    struct QuotaAmounts {
        resources: Quantities,
    }
    struct QuotaStatus {
        used: QuotaAmounts,
        conditions: Vec<WireCondition>,
    }
    struct WirePodGroup {
        metadata: Meta,
        spec: PodGroupSpec,
        status: PodGroupStatus,
    }
    struct PodGroupSpec {
        /// Volcano's and coscheduling's.
        min_member: u32,
        /// Kubernetes' own.
        scheduling_policy: SchedulingPolicy,
    }
    struct SchedulingPolicy {
        gang: GangPolicy,
    }
    struct GangPolicy {
        min_count: u32,
    }
    struct PodGroupStatus {
        succeeded: u32,
    }
}

fn read_spec<S: DeserializeOwned>(spec: &Value) -> Result<S, String> {
    if !spec.is_object() {
        return Err("spec: it is missing, or not an object".to_owned());
    }
    serde_path_to_error::deserialize(spec).map_err(|error| format!("spec.{}: {}", error.path(), error.inner()))
}

fn conditions(wire: &[WireCondition], interner: &mut Interner) -> Conditions {
    let decoded = wire.iter().map(|condition| Condition {
        name: interner.name(&condition.r#type),
        is_true: condition.status == "True",
        reason: interner.name(&condition.reason),
        message: interner.name(&condition.message),
        since: condition.last_transition_time.map_or(Time(0), |time| time.0),
    });
    Conditions(decoded.collect())
}

fn amounts(quantities: &Quantities) -> BTreeMap<Name, i64> {
    let amount =
        |resource: &str, quantity: &Quantity| if resource == CPU { quantity.millis() } else { quantity.units() };
    quantities.iter().map(|(resource, quantity)| (resource.as_str().into(), amount(resource, quantity))).collect()
}

impl Wire for WirePodTemplate {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(mut self, key: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        self.template.spec.node_name = None;
        let generation = self.metadata.generation.unwrap_or(0);
        Some(Body::PodTemplate(PodTemplate { generation, pod: self.template.pod(key, interner) }))
    }
}

impl Wire for WireRequest {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let parameter = |name: &str| self.spec["parameters"][name].as_str().unwrap_or_default();
        Some(Body::Request(ProvisioningRequest {
            uid: self.metadata.uid(),
            created: self.metadata.created(),
            class: interner.name(self.spec["provisioningClassName"].as_str().unwrap_or_default()),
            processor_instance: interner.name(parameter("processorInstance")),
            no_retry: parameter("noRetry") == "true",
            pod_sets: read_spec(&self.spec).and_then(RequestSpec::into_pod_sets),
            conditions: conditions(&self.status.conditions, interner),
        }))
    }
}

impl RequestSpec {
    fn into_pod_sets(self) -> Result<Vec<PodSet>, String> {
        let mut sets = Vec::new();
        let mut total = 0u64;
        for (index, set) in self.pod_sets.into_iter().enumerate() {
            total = total.saturating_add(set.count);
            if set.pod_template_ref.name.is_empty() {
                return Err(format!("spec.podSets[{index}].podTemplateRef.name: it is missing"));
            }
            if set.count == 0 {
                return Err(format!("spec.podSets[{index}].count: it must be at least 1"));
            }
            if total > MAX_RESERVED_PODS.into() {
                return Err(too_many(&format!("spec.podSets[{index}].count"), total));
            }
            sets.push(PodSet { template: set.pod_template_ref.name.into(), count: set.count as u32 });
        }
        if sets.is_empty() { Err("spec.podSets: it needs at least one entry".to_owned()) } else { Ok(sets) }
    }
}

impl Wire for WireBuffer {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let status = self.status;
        let strategy = self.spec["provisioningStrategy"].as_str().or(status.provisioning_strategy.as_deref());
        let resolved = status.pod_template_ref.zip(status.replicas).map(|(template, replicas)| ResolvedBuffer {
            template: template.name.into(),
            template_generation: status.pod_template_generation,
            replicas,
        });
        Some(Body::Buffer(CapacityBuffer {
            uid: self.metadata.uid(),
            generation: self.metadata.generation.unwrap_or(0),
            is_active: strategy.is_none_or(|strategy| strategy.is_empty() || strategy == ACTIVE_CAPACITY),
            spec: read_spec(&self.spec).and_then(WireBufferSpec::into_spec),
            resolved,
            conditions: conditions(&status.conditions, interner),
        }))
    }
}

impl WireBufferSpec {
    fn into_spec(self) -> Result<BufferSpec, String> {
        let shape = match (self.pod_template_ref, self.scalable_ref) {
            (Some(template), None) if template.name.is_empty() => {
                return Err("spec.podTemplateRef.name: it is missing".to_owned());
            }
            (None, Some(workload)) if workload.kind.is_empty() || workload.name.is_empty() => {
                return Err("spec.scalableRef: it needs a kind and a name".to_owned());
            }
            (Some(template), None) => BufferShape::Template(template.name.into()),
            (None, Some(ScalableRef { api_group, kind, name })) => {
                BufferShape::Workload { group: api_group.into(), kind: kind.into(), name: name.into() }
            }
            _ => return Err("spec: it needs one of podTemplateRef and scalableRef".to_owned()),
        };
        Ok(BufferSpec { shape, replicas: self.replicas, percentage: self.percentage, limits: amounts(&self.limits) })
    }
}

impl Wire for WireQuota {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        Some(Body::Quota(CapacityQuota {
            uid: self.metadata.uid(),
            spec: read_spec(&self.spec).and_then(|spec: WireQuotaSpec| spec.into_spec(interner)),
            used: amounts(&self.status.used.resources),
            conditions: conditions(&self.status.conditions, interner),
        }))
    }
}

impl WireQuotaSpec {
    fn into_spec(self, interner: &mut Interner) -> Result<QuotaSpec, String> {
        if let Some(index) = self.selector.match_expressions.iter().position(|it| !it.is_well_formed()) {
            return Err(format!("spec.selector.matchExpressions[{index}]: its values do not suit its operator"));
        }
        Ok(QuotaSpec { selector: self.selector.selector(interner), limits: amounts(&self.limits.resources) })
    }
}

impl Wire for WirePodGroup {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, _: &mut Interner) -> Option<Body> {
        let min_members = self.spec.min_member.max(self.spec.scheduling_policy.gang.min_count);
        Some(Body::PodGroup(PodGroup { min_members, succeeded: self.status.succeeded }))
    }
}
