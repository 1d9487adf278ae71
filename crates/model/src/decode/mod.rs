//! Kubernetes JSON to slim values.
//!
//! The wire types name only the fields that decisions read, and allow each to be absent or null. They apply the API
//! server's defaults, so a manifest decodes like the stored object that it would become.

mod capacity;
mod devices;
mod job;
mod meta;
mod node;
mod pod;
mod requests;
mod resource_claims;
mod rules;
mod scheduler_config;
mod storage;
mod workload;

use std::sync::Arc;

pub use scheduler_config::SchedulerConfig;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use self::meta::Meta;
use crate::*;

/// One object, ready for [`Cluster::apply`].
#[derive(Clone, Debug)]
pub struct Decoded {
    pub kind: Kind,
    pub key: ObjectKey,
    pub resource_version: String,
    /// For a bound pod, its node.
    pub node: Option<Name>,
    /// `None` for an object that plays no part, such as a pod that has ended.
    pub body: Option<Body>,
    pub remark: Option<Remark>,
    pub pod_creation: PodCreation,
    /// Why it could not be decoded, naming the field.
    pub flaw: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Body {
    Node(Arc<Node>),
    Pod(Pod),
    Namespace(Labels),
    Priorities(Name),
    Volume(Arc<Volume>),
    Claim(Arc<Claim>),
    Controller(Controller),
    DaemonSet(DaemonSet),
    Budget(Budget),
    StorageClass(StorageClass),
    CsiNode(CsiNode),
    CsiDriver(CsiDriver),
    StorageCapacity(StorageCapacity),
    Attachment(Attachment),
    DeviceClass(DeviceClass),
    ResourceSlice(Arc<ResourceSlice>),
    ResourceClaim(Arc<ResourceClaim>),
    ClaimTemplate(Arc<ClaimSpec>),
    DeviceTaintRule(DeviceTaintRule),
    PodTemplate(PodTemplate),
    Request(ProvisioningRequest),
    Buffer(CapacityBuffer),
    Quota(CapacityQuota),
    PodGroup(PodGroup),
}

/// The JSON form of one kind.
trait Wire: DeserializeOwned + Serialize {
    fn meta(&self) -> &Meta;

    fn node(&self) -> Option<&str> {
        None
    }

    fn remark(&self, _: &mut Interner) -> Option<Remark> {
        None
    }

    fn pod_creation(&self) -> PodCreation {
        PodCreation::default()
    }

    fn into_body(self, key: &ObjectKey, interner: &mut Interner) -> Option<Body>;
}

macro_rules! for_wire_type {
    ($kind:expr, $function:ident($($argument:expr),*)) => {
        match $kind {
            Kind::Node => $function::<node::WireNode>($($argument),*),
            Kind::Pod => $function::<pod::WirePod>($($argument),*),
            Kind::Namespace => $function::<workload::WireNamespace>($($argument),*),
            Kind::ConfigMap => $function::<workload::WirePriorities>($($argument),*),
            Kind::PersistentVolume => $function::<storage::WireVolume>($($argument),*),
            Kind::PersistentVolumeClaim => $function::<storage::WireClaim>($($argument),*),
            Kind::DaemonSet => $function::<workload::WireDaemonSet>($($argument),*),
            Kind::ReplicationController | Kind::ReplicaSet | Kind::StatefulSet => {
                $function::<workload::WireController>($($argument),*)
            }
            Kind::Job => $function::<job::WireJob>($($argument),*),
            Kind::PodDisruptionBudget => $function::<workload::WireBudget>($($argument),*),
            Kind::StorageClass => $function::<storage::WireStorageClass>($($argument),*),
            Kind::CSINode => $function::<storage::WireCsiNode>($($argument),*),
            Kind::CSIDriver => $function::<storage::WireCsiDriver>($($argument),*),
            Kind::CSIStorageCapacity => $function::<storage::WireCapacity>($($argument),*),
            Kind::VolumeAttachment => $function::<storage::WireAttachment>($($argument),*),
            Kind::DeviceClass => $function::<devices::WireDeviceClass>($($argument),*),
            Kind::ResourceSlice => $function::<devices::WireSlice>($($argument),*),
            Kind::ResourceClaim => $function::<resource_claims::WireResourceClaim>($($argument),*),
            Kind::ResourceClaimTemplate => $function::<resource_claims::WireClaimTemplate>($($argument),*),
            Kind::DeviceTaintRule => $function::<devices::WireTaintRule>($($argument),*),
            Kind::PodTemplate => $function::<capacity::WirePodTemplate>($($argument),*),
            Kind::ProvisioningRequest => $function::<capacity::WireRequest>($($argument),*),
            Kind::CapacityBuffer => $function::<capacity::WireBuffer>($($argument),*),
            Kind::CapacityQuota => $function::<capacity::WireQuota>($($argument),*),
            Kind::PodGroup | Kind::VolcanoPodGroup | Kind::CoschedulingPodGroup => {
                $function::<capacity::WirePodGroup>($($argument),*)
            }
        }
    };
}

/// Decodes one object. A malformed one comes back with a `flaw`, and with as much of its identity as can be read.
pub fn decode(kind: Kind, json: &str, interner: &mut Interner) -> Decoded {
    interner.sweep_if_grown();
    for_wire_type!(kind, decode_as(kind, json, interner))
}

/// Decodes an object that names its own `apiVersion` and `kind`. `None` for kinds that decisions do not read.
pub fn decode_value(object: &Value, interner: &mut Interner) -> Option<Decoded> {
    let kind = Kind::identify(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
    Some(decode(kind, &object.to_string(), interner))
}

/// The object with only the fields that decisions read: no environment, commands or foreign annotations.
/// It decodes to an object that leads to the same decisions.
pub fn reduce(kind: Kind, json: &str) -> Result<Value, String> {
    let mut object = for_wire_type!(kind, reduce_as(json))?;
    meta::strip(&mut object);
    object["apiVersion"] = kind.api_version().into();
    object["kind"] = kind.name().into();
    Ok(object)
}

fn reduce_as<W: Wire>(json: &str) -> Result<Value, String> {
    serde_json::to_value(parse::<W>(json)?).map_err(|error| error.to_string())
}

fn decode_as<W: Wire>(kind: Kind, json: &str, interner: &mut Interner) -> Decoded {
    match parse::<W>(json) {
        Ok(wire) => {
            let meta = wire.meta();
            let key = key_of(kind, meta.namespace.as_deref(), meta.name.as_deref(), interner);
            let resource_version = meta.resource_version.clone().unwrap_or_default();
            let node = wire.node().map(|node| interner.name(node));
            let flaw = key.name.is_empty().then(|| "metadata.name is missing".to_owned());
            let remark = wire.remark(interner);
            let pod_creation = wire.pod_creation();
            let body = if flaw.is_none() { wire.into_body(&key, interner) } else { None };
            Decoded { kind, key, resource_version, node, body, remark, pod_creation, flaw }
        }
        Err(message) => salvage(kind, json, message, interner),
    }
}

/// Tracking the path costs time, so it is done only to describe a failure.
fn parse<W: Wire>(json: &str) -> Result<W, String> {
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            let cause = error.inner().to_string();
            format!("{}: {}", error.path(), cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause))
        })
    })
}

fn key_of(kind: Kind, namespace: Option<&str>, name: Option<&str>, interner: &mut Interner) -> ObjectKey {
    let namespace = if kind.is_namespaced() { namespace.filter(|n| !n.is_empty()).unwrap_or("default") } else { "" };
    ObjectKey { namespace: interner.name(namespace), name: name.unwrap_or_default().into() }
}

/// A flawed Node still stands for its machine, which would otherwise look as if it had never joined.
fn salvage(kind: Kind, json: &str, message: String, interner: &mut Interner) -> Decoded {
    let object: Value = serde_json::from_str(json).unwrap_or_default();
    let (meta, spec) = (&object["metadata"], &object["spec"]);
    let key = key_of(kind, meta["namespace"].as_str(), meta["name"].as_str(), interner);
    let node = spec["nodeName"].as_str().filter(|name| kind == Kind::Pod && !name.is_empty()).map(Name::from);
    let body = (kind == Kind::Node && !key.name.is_empty()).then(|| {
        let provider_id = spec["providerID"].as_str().unwrap_or_default().into();
        let node = Node { name: key.name.clone(), provider_id, unschedulable: true, ready: true, ..Node::default() };
        Body::Node(Arc::new(node))
    });
    let resource_version = meta["resourceVersion"].as_str().unwrap_or_default().to_owned();
    Decoded {
        kind,
        key,
        resource_version,
        node,
        body,
        remark: None,
        pod_creation: PodCreation::default(),
        flaw: Some(message),
    }
}
