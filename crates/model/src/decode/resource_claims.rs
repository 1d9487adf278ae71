//! ResourceClaims, their templates, and a pod's references to them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Body, Wire,
    devices::{DeviceSelector, expressions},
    meta::{Meta, names, non_empty, wire},
    rules::{WireNodeSelector, WireToleration},
};
use crate::{
    well_known::{EXTENDED_RESOURCE_CLAIM, POD_CLAIM_NAME},
    *,
};

wire! {
    struct WireResourceClaim {
        metadata: Meta,
        spec: WireClaimSpec,
        status: ClaimStatus,
    }
    struct WireClaimTemplate {
        metadata: Meta,
        spec: ClaimTemplateSpec,
    }
    struct ClaimTemplateSpec {
        spec: WireClaimSpec,
    }
    struct WireClaimSpec {
        devices: DeviceClaim,
    }
    struct DeviceClaim {
        requests: Vec<Request>,
        constraints: Vec<Constraint>,
    }
    struct Request {
        name: String,
        exactly: Option<WireAlternative>,
        first_available: Vec<WireAlternative>,
    }
    struct WireAlternative {
        name: Option<String>,
        device_class_name: String,
        selectors: Vec<DeviceSelector>,
        allocation_mode: Option<String>,
        count: Option<u64>,
        admin_access: Option<bool>,
        tolerations: Vec<WireToleration>,
        capacity: Option<CapacityRequests>,
    }
    struct CapacityRequests {
        requests: BTreeMap<String, Quantity>,
    }
    struct Constraint {
        requests: Vec<String>,
        match_attribute: Option<String>,
        distinct_attribute: Option<String>,
    }
    struct ClaimStatus {
        allocation: Option<WireAllocation>,
        reserved_for: Vec<Consumer>,
    }
    struct Consumer {
        uid: String,
    }
    struct WireAllocation {
        devices: AllocatedDevices,
        node_selector: Option<WireNodeSelector>,
    }
    struct AllocatedDevices {
        results: Vec<AllocationResult>,
    }
    struct AllocationResult {
        driver: String,
        pool: String,
        device: String,
        admin_access: Option<bool>,
        #[serde(rename = "shareID")]
        share_id: Option<String>,
        consumed_capacity: BTreeMap<String, Quantity>,
    }
    struct PodClaim {
        name: String,
        resource_claim_name: Option<String>,
        resource_claim_template_name: Option<String>,
    }
}

/// `statuses` has an entry without a claim's name where the controller has found that none is needed.
pub(super) fn claim_uses(
    entries: &[PodClaim],
    statuses: &[PodClaim],
    interner: &mut Interner,
) -> Vec<ResourceClaimUse> {
    let mut uses = Vec::new();
    for entry in entries {
        if let Some(claim) = non_empty(&entry.resource_claim_name) {
            uses.push(ResourceClaimUse::Named(interner.name(claim)));
        } else if !statuses.iter().any(|status| status.name == entry.name && status.resource_claim_name.is_none()) {
            let template = interner.name(entry.resource_claim_template_name.as_deref().unwrap_or_default());
            uses.push(ResourceClaimUse::FromTemplate { entry: interner.name(&entry.name), template });
        }
    }
    uses
}

impl Wire for WireResourceClaim {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        Some(Body::ResourceClaim(Arc::new(ResourceClaim {
            spec: self.spec.spec(interner),
            made_for: made_for(&self.metadata, interner),
            deleting: self.metadata.deletion_timestamp.is_some(),
            allocation: self.status.allocation.map(|wire| wire.allocation(interner)),
            reserved_for: self.status.reserved_for.iter().map(|consumer| consumer.uid.as_str().into()).collect(),
        })))
    }
}

fn made_for(meta: &Meta, interner: &mut Interner) -> Option<MadeFor> {
    let pod = meta.controller().filter(|owner| owner.kind == "Pod" && !owner.uid.is_empty())?;
    let entry = meta.annotation(POD_CLAIM_NAME).map(|entry| interner.name(entry));
    let is_made = entry.is_some() || meta.annotation(EXTENDED_RESOURCE_CLAIM) == Some("true");
    is_made.then(|| MadeFor { pod_uid: pod.uid.as_str().into(), entry })
}

impl Wire for WireClaimTemplate {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        Some(Body::ClaimTemplate(self.spec.spec.spec(interner)))
    }
}

impl WireClaimSpec {
    fn spec(&self, interner: &mut Interner) -> Arc<ClaimSpec> {
        let mut spec = ClaimSpec::default();
        for (at, request) in self.devices.requests.iter().enumerate() {
            let wires = request.exactly.iter().chain(&request.first_available);
            let alternatives: Option<Vec<Alternative>> =
                wires.map(|wire| wire.alternative(&request.name, interner)).collect();
            match alternatives.filter(|alternatives| !alternatives.is_empty()) {
                Some(alternatives) => {
                    spec.requests.push(DeviceRequest { name: interner.name(&request.name), alternatives })
                }
                None => spec.unknown_field = Some(format!("spec.devices.requests[{at}]").into()),
            }
        }
        for (at, constraint) in self.devices.constraints.iter().enumerate() {
            match constraint.match_attribute.as_ref().or(constraint.distinct_attribute.as_ref()) {
                Some(attribute) => spec.constraints.push(DeviceConstraint {
                    requests: names(&constraint.requests, interner),
                    attribute: interner.name(attribute),
                    is_distinct: constraint.match_attribute.is_none(),
                }),
                None => spec.unknown_field = Some(format!("spec.devices.constraints[{at}]").into()),
            }
        }
        interner.claim_specs.share(spec)
    }
}

impl WireAlternative {
    /// `None` for an allocation mode that is not known here.
    fn alternative(&self, request: &str, interner: &mut Interner) -> Option<Alternative> {
        let count = match non_empty(&self.allocation_mode) {
            None | Some("ExactCount") => Some(self.count.unwrap_or(1).clamp(1, u32::MAX.into()) as u32),
            Some("All") => None,
            Some(_) => return None,
        };
        let amounts = self.capacity.iter().flat_map(|capacity| &capacity.requests);
        Some(Alternative {
            name: match &self.name {
                Some(own) => interner.name(&format!("{request}/{own}")),
                None => interner.name(request),
            },
            class: interner.name(&self.device_class_name),
            selectors: expressions(&self.selectors, interner),
            count,
            admin_access: self.admin_access == Some(true),
            tolerations: self.tolerations.iter().filter_map(|wire| wire.toleration(interner)).collect(),
            capacity: amounts.map(|(name, amount)| (interner.name(name), *amount)).collect(),
        })
    }
}

impl WireAllocation {
    fn allocation(&self, interner: &mut Interner) -> Allocation {
        let mut devices = Vec::new();
        for result in self.devices.results.iter().filter(|result| result.admin_access != Some(true)) {
            let consumed = result.consumed_capacity.iter().map(|(name, amount)| (interner.name(name), *amount));
            devices.push(AllocatedDevice {
                consumed: result.share_id.is_some().then(|| consumed.collect()),
                driver: interner.name(&result.driver),
                pool: interner.name(&result.pool),
                device: interner.name(&result.device),
            });
        }
        Allocation { devices, node_terms: self.node_selector.as_ref().map(|selector| selector.terms(interner)) }
    }
}
