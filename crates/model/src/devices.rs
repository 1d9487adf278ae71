//! Dynamic resource allocation: the devices that drivers offer.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Name, NodeTerm, Quantity, Taint, Time};

/// The most devices that one entry of `--node-groups`, or one annotation, may describe.
pub const MAX_DESCRIBED_DEVICES: u32 = 1024;

pub type Quantities = BTreeMap<Name, Quantity>;

/// Amounts by the name of their set. The partitions of one physical device draw on one set.
pub type CounterSets = BTreeMap<Name, Quantities>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceClass {
    pub created: Time,
    /// CEL expressions, which must all hold.
    pub selectors: Vec<Name>,
    /// Requests for this resource get devices of the class, on nodes that do not list it.
    pub extended_resource: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceSlice {
    pub driver: Name,
    pub pool: Name,
    pub generation: i64,
    /// How many slices the pool has in this generation.
    pub slice_count: i64,
    /// The node that the whole slice belongs to.
    pub node: Option<Name>,
    pub devices: Vec<(Arc<Device>, Reach)>,
    pub counter_sets: CounterSets,
}

/// The nodes that can use a device.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    Node(Name),
    /// One term must match.
    Selected(Arc<[NodeTerm]>),
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Device {
    pub name: Name,
    /// A name without a `domain/` is in the driver's domain. The same goes for capacities.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<Name, Attribute>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: BTreeMap<Name, DeviceCapacity>,
    /// What it takes from its pool's counters while it is allocated.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub consumes: CounterSets,
    /// Only those that keep claims off it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// Several claims may each consume a part of its capacity.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_shareable: bool,
    /// Once it is allocated, only the node that it was allocated for can use it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub binds_to_node: bool,
}

impl Device {
    /// By its full name, `domain/name`.
    pub fn attribute(&self, driver: &str, name: &str) -> Option<&Attribute> {
        self.attributes.get(name).or_else(|| self.attributes.get(name.strip_prefix(driver)?.strip_prefix('/')?))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    String(Name),
    Version(Name),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceCapacity {
    pub value: Quantity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_policy: Option<Box<RequestPolicy>>,
}

/// Which amounts of a shareable device's capacity a claim can get.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestPolicy {
    pub default: Option<Quantity>,
    /// In rising order.
    pub valid_values: Vec<Quantity>,
    pub valid_range: Option<ValidRange>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ValidRange {
    pub min: Quantity,
    pub max: Option<Quantity>,
    pub step: Option<Quantity>,
}

/// Taints the devices that match all the parts that it gives.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceTaintRule {
    pub driver: Option<Name>,
    pub pool: Option<Name>,
    pub device: Option<Name>,
    pub taint: Taint,
}

/// Devices that a node is expected to publish for itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DevicePool {
    pub driver: Name,
    pub devices: Vec<Arc<Device>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counter_sets: CounterSets,
}

impl DevicePool {
    /// How many physical accelerators it stands for. The partitions of one count once.
    pub fn gpus(&self) -> i64 {
        gpus_among(&self.driver, self.devices.iter(), self.counter_sets.len())
    }
}

/// Whether a driver's devices are accelerators, as those of `gpu.nvidia.com` are.
pub fn is_gpu_driver(driver: &str) -> bool {
    matches!(driver.split('.').next(), Some("gpu" | "gaudi" | "neuron" | "tpu"))
}

pub(crate) fn gpus_among<'d>(driver: &str, devices: impl Iterator<Item = &'d Arc<Device>>, counter_sets: usize) -> i64 {
    if !is_gpu_driver(driver) {
        return 0;
    }
    (devices.filter(|device| device.consumes.is_empty()).count() + counter_sets) as i64
}

/// Alike devices, as an operator describes them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DeviceSpec {
    pub driver: Name,
    #[serde(deserialize_with = "device_count")]
    pub count: u32,
    #[serde(default)]
    pub attributes: BTreeMap<Name, Attribute>,
    #[serde(default)]
    pub capacity: Quantities,
    #[serde(default)]
    pub allow_multiple_allocations: bool,
}

fn device_count<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    match u32::deserialize(input)? {
        count @ 1..=MAX_DESCRIBED_DEVICES => Ok(count),
        count => Err(de::Error::custom(format!("{count} is not a count of devices from 1 to {MAX_DESCRIBED_DEVICES}"))),
    }
}

impl DeviceSpec {
    pub fn pool(&self) -> DevicePool {
        let capacity =
            |(name, &value): (&Name, &Quantity)| (name.clone(), DeviceCapacity { value, request_policy: None });
        let device = Arc::new(Device {
            attributes: self.attributes.clone(),
            capacity: self.capacity.iter().map(capacity).collect(),
            is_shareable: self.allow_multiple_allocations,
            ..Device::default()
        });
        DevicePool { driver: self.driver.clone(), devices: vec![device; self.count as usize], ..DevicePool::default() }
    }
}
