//! Devices, their classes, and claims that are near the edge of being met.

use model::well_known::*;
use serde_json::{Value, json};
use testbed::objects::{cluster_wide, merged, namespaced};

use super::{Generator, ZONES, is_at_least, tidy};

const API: &str = "resource.k8s.io/v1";
const GPU: &str = "gpu.example.com";
const NIC: &str = "nic.example.com";
const EXTENDED: &str = "example.com/gpu";
const TEMPLATES: usize = 14;
const NAMED: usize = 5;

const SELECTORS: [&str; 6] = [
    "device.attributes['gpu.example.com'].?model.orValue('') == 'large'",
    "device.attributes[device.driver].model.matches('^s')",
    "device.attributes['example.com'].?numa.orValue(0) == 1",
    "device.capacity[device.driver].memory.compareTo(quantity('8Gi')) >= 0",
    "device.attributes[device.driver].firmware.isGreaterThan(semver('1.2.0'))",
    "!has(device.attributes['example.com'].numa)",
];

/// Which parts of dynamic resource allocation a cluster uses, beside those that Kubernetes 1.34 has on. Faults of the
/// schedulers keep them apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Features {
    Default,
    /// Before 1.36 no pod has both claims and an extended resource: it may be refused a node that lists the resource.
    TaintsAndExtendedResources,
    /// There are no constraints: a partition that one turns down goes on drawing its counters.
    Partitions,
    /// Before 1.36 each slice and each request is for one device: capacities are looked up by the wrong index.
    Capacity,
    /// For the reference alone.
    All,
}

/// A device that nothing holds yet.
struct Free {
    /// `None` if several nodes reach it.
    node: Option<String>,
    result: Value,
}

pub(super) struct Devices<'g> {
    generator: &'g mut Generator,
    features: Features,
    /// Then no request is for all devices, which would be an error and not a verdict.
    has_incomplete_pools: bool,
    free: Vec<Free>,
    specs: Vec<Value>,
}

fn cel(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

fn only(node: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]})
}

impl<'g> Devices<'g> {
    /// Gives devices to the generator's nodes, and claims to its pods.
    pub(super) fn add_to(generator: &'g mut Generator, features: Features) {
        let has_incomplete_pools = is_at_least(36) && generator.chance(25);
        let mut devices = Self { generator, features, has_incomplete_pools, free: Vec::new(), specs: Vec::new() };
        let mut objects = std::mem::take(&mut devices.generator.objects);
        devices.add_classes();
        objects.iter_mut().filter(|object| object["kind"] == "Node").for_each(|node| devices.equip(node));
        devices.add_shared_pool();
        (0..TEMPLATES).for_each(|number| devices.add_template(number));
        (0..NAMED).for_each(|number| devices.add_named_claim(number));
        let is_served =
            |pod: &Value| pod["kind"] == "Pod" && pod["metadata"]["namespace"] == "default" && pod["status"].is_null();
        objects.iter_mut().filter(|pod| is_served(pod)).for_each(|pod| devices.give_claims(pod));
        devices.generator.objects.splice(..0, objects);
    }

    fn with(&mut self, features: Features, percent: u8) -> bool {
        let mixes = features == Features::Capacity && self.features != Features::Default && is_at_least(36);
        (mixes || [features, Features::All].contains(&self.features)) && self.generator.chance(percent)
    }

    /// Whether what the scheduler of 1.34 gets wrong may be drawn.
    fn is_mended(&self) -> bool {
        self.features == Features::All || is_at_least(36)
    }

    fn keeps_to_one_device(&self) -> bool {
        self.features == Features::Capacity && !self.is_mended()
    }

    fn add(&mut self, object: Value) {
        self.generator.objects.push(tidy(object));
    }

    fn add_classes(&mut self) {
        let extended = self.with(Features::TaintsAndExtendedResources, 90).then_some(EXTENDED);
        let of_gpus = json!({"selectors": cel(&format!("device.driver == '{GPU}'")), "extendedResourceName": extended});
        let of_nics = json!({"selectors": cel(&format!("device.driver == '{NIC}'"))});
        for (name, spec) in [("gpu", of_gpus), ("nic", of_nics), ("any", json!({}))] {
            self.add(cluster_wide(API, "DeviceClass", name, json!({"spec": spec})));
        }
        // With DeviceTaintRules turned on, the scheduler of 1.36.2 panics at the first.
        if !is_at_least(36) && self.with(Features::TaintsAndExtendedResources, 40) {
            let selector = json!({
                "driver": self.generator.maybe(70, &[GPU, NIC]),
                "pool": self.generator.maybe(50, &["n0", "n1"]),
                "device": self.generator.maybe(60, &["d0", "d1"]),
            });
            let spec = json!({"deviceSelector": tidy(selector), "taint": {"key": "worn", "effect": "NoSchedule"}});
            self.add(cluster_wide("resource.k8s.io/v1alpha3", "DeviceTaintRule", "worn", json!({"spec": spec})));
        }
    }

    fn device(&mut self, number: usize) -> Value {
        let generator = &mut *self.generator;
        let mut device = json!({
            "name": format!("d{number}"),
            "attributes": {
                "model": {"string": generator.pick(&["small", "large"])},
                "firmware": {"version": generator.pick(&["1.2.0", "1.10.0", "1.2.1-rc.1"])},
                "example.com/numa": generator.maybe(85, &[json!({"int": 0}), json!({"int": 1})]),
            },
            "capacity": {"memory": {"value": generator.pick(&["4Gi", "8Gi", "8Gi"])}},
        });
        if self.with(Features::TaintsAndExtendedResources, 15) {
            let effect = self.generator.pick(&["NoSchedule", "NoExecute"]);
            device["taints"] = json!([{"key": "worn", "value": self.generator.pick(&["", "x"]), "effect": effect}]);
        }
        tidy(device)
    }

    fn make_shareable(&mut self, device: &mut Value) {
        let policies = [
            json!({"default": "2Gi", "validValues": ["1Gi", "2Gi", "4Gi"]}),
            json!({"default": "1Gi", "validRange": {"min": "1Gi", "step": "2Gi", "max": "3Gi"}}),
            json!({"default": "2Gi", "validRange": {"min": "2Gi"}}),
        ];
        device["allowMultipleAllocations"] = true.into();
        device["capacity"]["memory"]["requestPolicy"] = self.generator.maybe(75, &policies);
    }

    fn add_slice(&mut self, name: &str, driver: &str, pool: Value, spec: Value) {
        let spec = merged(spec, json!({"driver": driver, "pool": pool}));
        self.add(cluster_wide(API, "ResourceSlice", name, json!({"spec": spec})));
    }

    fn note_free(&mut self, node: Option<&str>, driver: &str, pool: &str, device: &Value) {
        let mut result = json!({"driver": driver, "pool": pool, "device": device["name"]});
        if device["allowMultipleAllocations"] == true {
            result["shareID"] = "11111111-1111-1111-1111-111111111111".into();
            result["consumedCapacity"] = json!({"memory": self.generator.pick(&["1Gi", "3Gi", "4Gi"])});
        }
        self.free.push(Free { node: node.map(str::to_owned), result });
    }

    fn equip(&mut self, node: &mut Value) {
        let name = node["metadata"]["name"].as_str().unwrap().to_owned();
        if self.with(Features::TaintsAndExtendedResources, 20) {
            node["status"]["allocatable"][EXTENDED] = "1".into();
            node["status"]["capacity"][EXTENDED] = "1".into();
        }
        let pool = |generation: u32, slices: usize| json!({"name": name, "generation": generation, "resourceSliceCount": slices});
        let count = self.generator.pick(&[0, 1, 2, 3, 3, 4, 4]);
        let mut gpus: Vec<Value> = (0..count).map(|number| self.device(number)).collect();
        let mut counters = Value::Null;
        if count > 1 && self.with(Features::Partitions, 60) {
            counters = json!([{"name": "card", "counters": {"cores": {"value": "4"}}}]);
            for gpu in &mut gpus {
                let cores = self.generator.pick(&["1", "2", "2", "4"]);
                gpu["consumesCounters"] = json!([{"counterSet": "card", "counters": {"cores": {"value": cores}}}]);
            }
        }
        // Two partitions together might overdraw their counters.
        for gpu in &gpus[..if counters.is_null() { count } else { 1 }] {
            self.note_free(Some(&name), GPU, &name, gpu);
        }
        let per_slice = if self.keeps_to_one_device() {
            1
        } else if counters.is_null() || is_at_least(35) {
            self.generator.pick(&[2, 4])
        } else {
            count
        };
        let mut slices: Vec<Value> = gpus.chunks(per_slice).map(|devices| json!({"devices": devices})).collect();
        if !counters.is_null() && is_at_least(35) {
            slices.push(json!({"sharedCounters": counters}));
        } else if !counters.is_null() {
            slices[0]["sharedCounters"] = counters;
        }
        let missing = usize::from(self.has_incomplete_pools && self.generator.chance(30));
        for (number, slice) in slices.iter().enumerate() {
            let spec = merged(slice.clone(), json!({"nodeName": name}));
            self.add_slice(&format!("{name}-gpu-{number}"), GPU, pool(2, slices.len() + missing), spec);
        }
        if count > 0 && self.generator.chance(20) {
            let outdated = json!({"nodeName": name, "devices": [self.device(8), self.device(9)]});
            self.add_slice(&format!("{name}-gpu-old"), GPU, pool(1, 1), outdated);
        }
        if self.generator.chance(60) {
            let mut nic = self.device(0);
            if self.with(Features::Capacity, 70) {
                self.make_shareable(&mut nic);
            }
            self.note_free(Some(&name), NIC, &name, &nic);
            self.add_slice(&format!("{name}-nic"), NIC, pool(1, 1), json!({"nodeName": name, "devices": [nic]}));
        }
    }

    fn add_shared_pool(&mut self) {
        if self.generator.chance(50) {
            return;
        }
        let zone = json!({"key": ZONE, "operator": "In", "values": [self.generator.pick(&ZONES)]});
        let in_zone = json!({"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}});
        let reaches = [json!({"allNodes": true}), in_zone.clone(), in_zone, json!({"nodeName": "n0"})];
        let mut devices = vec![self.device(0), self.device(1)];
        devices.truncate(if self.keeps_to_one_device() { 1 } else { 2 });
        self.note_free(None, NIC, "fabric", &devices[0]);
        let mut spec = self.generator.pick(&reaches[..3]);
        if self.with(Features::Partitions, 50) {
            spec = json!({"perDeviceNodeSelection": true});
            devices = devices.into_iter().map(|device| merged(device, self.generator.pick(&reaches))).collect();
        }
        spec["devices"] = devices.into();
        self.add_slice("fabric", NIC, json!({"name": "fabric", "generation": 1, "resourceSliceCount": 1}), spec);
    }

    /// With `is_single` it is for one device.
    fn alternative(&mut self, is_single: bool) -> Value {
        let class =
            if self.generator.chance(2) { "absent" } else { self.generator.pick(&["gpu", "gpu", "gpu", "nic", "any"]) };
        let mut one = json!({"deviceClassName": class, "selectors": self.generator.maybe(40, &SELECTORS.map(cel))});
        if !is_single && !self.keeps_to_one_device() {
            one["count"] = self.generator.maybe(45, &[1, 2, 2, 3]);
        }
        if self.with(Features::TaintsAndExtendedResources, 35) {
            let tolerations = [
                json!({"key": "worn", "operator": "Exists"}),
                json!({"key": "worn", "value": "x"}),
                json!({"operator": "Exists", "effect": "NoExecute"}),
            ];
            one["tolerations"] = json!([self.generator.pick(&tolerations)]);
        }
        if self.with(Features::Capacity, if class == "nic" { 70 } else { 10 }) {
            let name = if self.generator.chance(90) { "memory" } else { "absent" };
            one["capacity"] = json!({"requests": {name: self.generator.pick(&["1Gi", "1500Mi", "3Gi", "4Gi", "5Gi"])}});
        }
        tidy(one)
    }

    /// A constraint that a request for all devices breaks is an error, not a verdict, so that is left out. Distinct
    /// attributes are for single devices, since 1.36 remembers one of each request. 1.34 compares their addresses.
    fn spec(&mut self) -> Value {
        let is_constrained = self.features != Features::Partitions && self.generator.chance(35);
        let is_distinct = is_constrained && self.is_mended() && self.generator.chance(35);
        let count = if is_constrained { 2 } else { self.generator.pick(&[1, 1, 2]) };
        let (mut requests, mut names) = (Vec::new(), Vec::new());
        for name in &["a", "b"][..count] {
            let mut exactly = self.alternative(is_distinct);
            names.push(name.to_string());
            if self.generator.chance(25) {
                let second = merged(self.alternative(is_distinct), json!({"name": "y"}));
                names.push(format!("{name}/y"));
                requests.push(json!({"name": name, "firstAvailable": [merged(exactly, json!({"name": "x"})), second]}));
                continue;
            }
            let may_want_all = !is_constrained && !self.keeps_to_one_device() && !self.has_incomplete_pools;
            if may_want_all && self.generator.chance(20) {
                exactly = merged(exactly, json!({"allocationMode": "All", "count": null}));
            }
            exactly["adminAccess"] = self.generator.maybe(12, &[true]);
            requests.push(json!({"name": name, "exactly": tidy(exactly)}));
        }
        let constraint = is_constrained.then(|| {
            let attribute = self.generator.pick(&["example.com/numa", "example.com/numa", "gpu.example.com/model"]);
            let requests = self.generator.chance(40).then(|| self.generator.some_of(&names));
            let kind = if is_distinct { "distinctAttribute" } else { "matchAttribute" };
            [tidy(json!({kind: attribute, "requests": requests}))]
        });
        tidy(json!({"devices": {"requests": requests, "constraints": constraint}}))
    }

    fn add_template(&mut self, number: usize) {
        let spec = self.spec();
        self.add(namespaced(
            API,
            "ResourceClaimTemplate",
            &format!("template-{number}"),
            json!({"spec": {"spec": spec}}),
        ));
        self.specs.push(spec);
    }

    /// The status of a claim that holds some free device of the node. Null if it has none.
    fn allocated(&mut self, spec: &Value, node: &str, consumer: &str) -> Value {
        let reached: Vec<usize> =
            (0..self.free.len()).filter(|at| self.free[*at].node.as_deref().is_none_or(|own| own == node)).collect();
        if reached.is_empty() {
            return Value::Null;
        }
        let Free { node, mut result } = self.free.swap_remove(self.generator.pick(&reached));
        let request = &spec["devices"]["requests"][0];
        result["request"] = if request["exactly"].is_null() { "a/x" } else { "a" }.into();
        result["adminAccess"] = request["exactly"]["adminAccess"].clone();
        tidy(json!({
            "allocation": {"devices": {"results": [tidy(result)]}, "nodeSelector": node.as_deref().map(only)},
            "reservedFor": [{"resource": "pods", "name": consumer, "uid": consumer}],
        }))
    }

    /// One that is allocated has a consumer, or the scheduler would deallocate it.
    fn add_named_claim(&mut self, number: usize) {
        let (spec, node) = (self.spec(), self.generator.node_name());
        let status = if number.is_multiple_of(2) { self.allocated(&spec, &node, "outsider") } else { Value::Null };
        self.add(namespaced(API, "ResourceClaim", &format!("named-{number}"), json!({"spec": spec, "status": status})));
    }

    fn give_claims(&mut self, pod: &mut Value) {
        let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
        let node = pod["spec"]["nodeName"].as_str().map(str::to_owned);
        let (mut entries, mut statuses) = (Vec::new(), Vec::new());
        if node.is_none() && self.with(Features::TaintsAndExtendedResources, 20) {
            pod["spec"]["containers"][0]["resources"]["limits"][EXTENDED] = self.generator.pick(&["1", "2"]).into();
            if !self.is_mended() {
                return;
            }
        }
        if node.is_none() && self.generator.chance(25) {
            let claim = format!("named-{}", self.generator.rng.usize(..NAMED));
            entries.push(json!({"name": "shared", "resourceClaimName": claim}));
        }
        let own = if node.is_some() { self.generator.pick(&[0, 1]) } else { self.generator.pick(&[0, 1, 1, 1, 1, 2]) };
        for entry in &["first", "second"][..own] {
            let (template, claim) = (self.generator.rng.usize(..TEMPLATES), format!("{name}-{entry}"));
            let spec = self.specs[template].clone();
            let status = node.as_ref().map_or(Value::Null, |node| self.allocated(&spec, node, &name));
            if node.is_some() && status.is_null() {
                continue;
            }
            let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": true});
            let metadata = json!({"ownerReferences": [owner], "annotations": {POD_CLAIM_NAME: entry}});
            self.add(namespaced(
                API,
                "ResourceClaim",
                &claim,
                json!({"metadata": metadata, "spec": spec, "status": status}),
            ));
            entries.push(json!({"name": entry, "resourceClaimTemplateName": format!("template-{template}")}));
            statuses.push(json!({"name": entry, "resourceClaimName": claim}));
        }
        if !entries.is_empty() {
            pod["spec"]["resourceClaims"] = entries.into();
            pod["status"] = json!({"resourceClaimStatuses": statuses});
        }
    }
}
