//! DeviceClasses, ResourceSlices and DeviceTaintRules.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Body, Wire,
    meta::{Meta, non_empty, wire},
    rules::WireNodeSelector,
};
use crate::*;

wire! {
    struct WireDeviceClass {
        metadata: Meta,
        spec: ClassSpec,
    }
    struct ClassSpec {
        selectors: Vec<DeviceSelector>,
        extended_resource_name: Option<String>,
    }
    struct DeviceSelector {
        cel: Cel,
    }
    struct Cel {
        expression: String,
    }
    struct WireSlice {
        metadata: Meta,
        spec: SliceSpec,
    }
    struct SliceSpec {
        driver: String,
        pool: WirePool,
        node_name: Option<String>,
        node_selector: Option<WireNodeSelector>,
        all_nodes: Option<bool>,
        devices: Vec<WireDevice>,
        shared_counters: Vec<CounterSet>,
    }
    struct WirePool {
        name: String,
        generation: i64,
        resource_slice_count: i64,
    }
    struct WireDevice {
        name: String,
        attributes: BTreeMap<String, WireAttribute>,
        capacity: BTreeMap<String, DeviceCapacity>,
        consumes_counters: Vec<CounterConsumption>,
        taints: Vec<DeviceTaint>,
        allow_multiple_allocations: Option<bool>,
        binds_to_node: Option<bool>,
        node_name: Option<String>,
        node_selector: Option<WireNodeSelector>,
        all_nodes: Option<bool>,
    }
    struct WireAttribute {
        int: Option<i64>,
        bool: Option<bool>,
        string: Option<String>,
        version: Option<String>,
    }
    struct CounterSet {
        name: String,
        counters: BTreeMap<String, Counter>,
    }
    struct CounterConsumption {
        counter_set: String,
        counters: BTreeMap<String, Counter>,
    }
    struct Counter {
        value: Quantity,
    }
    struct DeviceTaint {
        key: String,
        value: String,
        effect: String,
    }
    struct WireTaintRule {
        metadata: Meta,
        spec: TaintRuleSpec,
    }
    struct TaintRuleSpec {
        device_selector: Option<TaintSelector>,
        taint: DeviceTaint,
    }
    struct TaintSelector {
        driver: Option<String>,
        pool: Option<String>,
        device: Option<String>,
    }
}

/// A selector that is not CEL becomes an empty expression, which cannot be evaluated.
pub(super) fn expressions(selectors: &[DeviceSelector], interner: &mut Interner) -> Vec<Name> {
    selectors.iter().map(|selector| interner.name(&selector.cel.expression)).collect()
}

impl Wire for WireDeviceClass {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        Some(Body::DeviceClass(DeviceClass {
            created: self.metadata.created(),
            selectors: expressions(&self.spec.selectors, interner),
            extended_resource: non_empty(&self.spec.extended_resource_name).map(|name| interner.name(name)),
        }))
    }
}

impl Wire for WireSlice {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let spec = self.spec;
        let of_slice = reach(&spec.node_name, &spec.node_selector, spec.all_nodes, interner);
        let mut devices = Vec::with_capacity(spec.devices.len());
        for wire in spec.devices {
            let own = || reach(&wire.node_name, &wire.node_selector, wire.all_nodes, interner);
            let reach = of_slice.clone().or_else(own).unwrap_or_else(|| Reach::Selected(Arc::default()));
            devices.push((Arc::new(wire.device(interner)), reach));
        }
        let sets = spec.shared_counters.iter();
        Some(Body::ResourceSlice(Arc::new(ResourceSlice {
            driver: interner.name(&spec.driver),
            pool: interner.name(&spec.pool.name),
            generation: spec.pool.generation,
            slice_count: spec.pool.resource_slice_count,
            node: non_empty(&spec.node_name).map(|node| interner.name(node)),
            devices,
            counter_sets: sets.map(|set| (interner.name(&set.name), counters(&set.counters, interner))).collect(),
        })))
    }
}

fn reach(
    node: &Option<String>,
    selector: &Option<WireNodeSelector>,
    all_nodes: Option<bool>,
    interner: &mut Interner,
) -> Option<Reach> {
    if let Some(node) = non_empty(node) {
        Some(Reach::Node(interner.name(node)))
    } else if all_nodes == Some(true) {
        Some(Reach::All)
    } else {
        selector.as_ref().map(|selector| Reach::Selected(selector.terms(interner).into()))
    }
}

fn counters(counters: &BTreeMap<String, Counter>, interner: &mut Interner) -> Quantities {
    counters.iter().map(|(name, counter)| (interner.name(name), counter.value)).collect()
}

impl WireDevice {
    fn device(self, interner: &mut Interner) -> Device {
        let mut attributes = BTreeMap::new();
        for (name, wire) in &self.attributes {
            if let Some(attribute) = wire.attribute(interner) {
                attributes.insert(interner.name(name), attribute);
            }
        }
        let uses = self.consumes_counters.iter();
        Device {
            name: interner.name(&self.name),
            attributes,
            consumes: uses.map(|set| (interner.name(&set.counter_set), counters(&set.counters, interner))).collect(),
            capacity: self.capacity.into_iter().map(|(name, capacity)| (interner.name(&name), capacity)).collect(),
            taints: self.taints.iter().filter_map(|taint| taint.taint(interner)).collect(),
            is_shareable: self.allow_multiple_allocations == Some(true),
            binds_to_node: self.binds_to_node == Some(true),
        }
    }
}

impl WireAttribute {
    /// `None` for a type that is not known here, such as a list.
    fn attribute(&self, interner: &mut Interner) -> Option<Attribute> {
        (self.int.map(Attribute::Int))
            .or(self.bool.map(Attribute::Bool))
            .or_else(|| Some(Attribute::String(interner.name(self.string.as_ref()?))))
            .or_else(|| Some(Attribute::Version(interner.name(self.version.as_ref()?))))
    }
}

impl DeviceTaint {
    /// `None` for an effect that keeps no claim off.
    fn taint(&self, interner: &mut Interner) -> Option<Taint> {
        let taint = Taint::new(interner.name(&self.key), interner.name(&self.value), self.effect.parse().ok()?);
        taint.is_hard().then_some(taint)
    }
}

impl Wire for WireTaintRule {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    /// A rule without a selector taints nothing.
    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let selector = self.spec.device_selector?;
        let taint = self.spec.taint.taint(interner)?;
        let [driver, pool, device] =
            [selector.driver, selector.pool, selector.device].map(|part| part.map(|name| interner.name(&name)));
        Some(Body::DeviceTaintRule(DeviceTaintRule { driver, pool, device, taint }))
    }
}
