use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Body, Wire,
    meta::{Condition, Meta, labels, wire},
    pod::Named,
    requests::Quantities,
};
use crate::{well_known::UNREADY_TAINTS, *};

wire! {
    struct WireNode {
        metadata: Meta,
        spec: NodeSpec,
        status: NodeStatus,
    }
    struct NodeSpec {
        #[serde(rename = "providerID")]
        provider_id: String,
        unschedulable: bool,
        taints: Vec<WireTaint>,
    }
    struct NodeStatus {
        capacity: Quantities,
        allocatable: Quantities,
        conditions: Vec<Condition>,
        addresses: Vec<Address>,
        node_info: NodeInfo,
        volumes_attached: Vec<Named>,
        declared_features: Vec<Name>,
    }
    struct Address {
        r#type: String,
        address: String,
    }
    struct NodeInfo {
        #[serde(rename = "systemUUID")]
        system_uuid: String,
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct WireTaint {
    key: String,
    value: Option<String>,
    effect: Effect,
}

impl Wire for WireNode {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, key: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let Self { metadata, spec, status } = self;
        let holds = |name: &str| status.conditions.iter().any(|c| c.r#type == name && c.status == "True");
        let mut share = |quantities: &Quantities| {
            let resources = quantities.iter().map(|(name, quantity)| (interner.name(name), *quantity)).collect();
            interner.resources.share(resources)
        };
        let addresses =
            |kind| status.addresses.iter().filter(move |a| a.r#type == kind).map(|a| Name::from(&*a.address));
        Some(Body::Node(Arc::new(Node {
            capacity: share(if status.capacity.is_empty() { &status.allocatable } else { &status.capacity }),
            allocatable: share(if status.allocatable.is_empty() { &status.capacity } else { &status.allocatable }),
            name: interner.name(&key.name),
            uid: metadata.uid(),
            provider_id: spec.provider_id.into(),
            created: metadata.created(),
            labels: labels(&metadata.labels, interner),
            annotations: labels(&metadata.annotations, interner),
            taints: (spec.taints.iter())
                .map(|t| {
                    Taint::new(interner.name(&t.key), interner.name(t.value.as_deref().unwrap_or_default()), t.effect)
                })
                .collect(),
            unschedulable: spec.unschedulable,
            ready: holds("Ready")
                && !holds("DiskPressure")
                && !holds("NetworkUnavailable")
                && !spec.taints.iter().any(|taint| UNREADY_TAINTS.contains(&taint.key.as_str())),
            suspended: holds("Suspended"),
            addresses: addresses("InternalIP").chain(addresses("ExternalIP")).collect(),
            system_uuid: status.node_info.system_uuid.as_str().into(),
            volumes_attached: status.volumes_attached.len() as u32,
            features: Some(status.declared_features.into()),
            expected_devices: Vec::new(),
        })))
    }
}
