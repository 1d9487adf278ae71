//! What a group's annotations and infrastructure template say of its next node.

use model::{
    Attribute, DevicePool, DeviceSpec, GroupOptions, Labels, MAX_DESCRIBED_DEVICES, Quantity, Resources, Taint,
    Template,
    well_known::{ARCH, CPU, EPHEMERAL_STORAGE, MEMORY, OS, PODS},
};
use serde_json::Value;

use crate::{
    config::Config,
    machine::{entries, items, text},
};

pub(crate) const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";
const DEFAULT_PODS: i64 = 110;

/// The capacity is empty unless CPU and memory are both known. What had to be left out is added to `faults`.
pub(crate) fn template(group: &Value, infrastructure: &Value, config: &Config, faults: &mut Vec<String>) -> Template {
    let annotations = Annotations(&group["metadata"]["annotations"]);
    let machine = &group["spec"]["template"];
    let capacity = capacity(&annotations, &infrastructure["capacity"]).unwrap_or_else(|fault| {
        faults.push(fault);
        Resources::default()
    });

    let info = &infrastructure["nodeInfo"];
    let architecture = text(&info["architecture"]).unwrap_or(config.architecture);
    let mut labels = Labels::from_iter([(ARCH, architecture), (OS, text(&info["operatingSystem"]).unwrap_or("linux"))]);
    let of_machine = entries(&machine["metadata"]["labels"]).chain(entries(&machine["spec"]["metadata"]["labels"]));
    for (key, value) in of_machine.filter(|(key, _)| reaches_nodes(key)) {
        labels.insert(key, value);
    }
    for item in annotations.list("labels") {
        match item.split_once('=') {
            Some((key, value)) if !key.is_empty() => labels.insert(key.trim(), value.trim()),
            _ => faults.push(format!("annotation {CAPACITY}/labels: {item:?} is not key=value")),
        }
    }

    // A taint that is set only once is there for something to take off. If nothing does, the first node teaches it,
    // whereas a taint that was wrongly expected would keep the group from ever having a node.
    let lasting = items(&machine["spec"]["taints"]).iter().filter(|taint| taint["propagation"] != "OnInitialization");
    let declared = lasting.filter_map(|taint| {
        let effect = text(&taint["effect"])?.parse().ok()?;
        Some(Taint::new(text(&taint["key"])?, text(&taint["value"]).unwrap_or_default(), effect))
    });
    let mut taints: Vec<_> = declared.collect();
    for item in annotations.list("taints") {
        match item.parse::<Taint>() {
            Ok(taint) => {
                taints.retain(|other| (&other.key, other.effect) != (&taint.key, taint.effect));
                taints.push(taint);
            }
            Err(fault) => faults.push(format!("annotation {CAPACITY}/taints: {fault}")),
        }
    }
    let devices = devices(&annotations).unwrap_or_else(|fault| {
        faults.push(fault);
        Vec::new()
    });
    Template { labels, taints, capacity, devices, ..Template::default() }
}

/// The GPUs that a driver will publish. All that is known of each is its `type`.
fn devices(annotations: &Annotations<'_>) -> Result<Vec<DevicePool>, String> {
    let (Some(driver), Some(count)) = (annotations.get("dra-driver"), annotations.get("gpu-count")) else {
        return Ok(Vec::new());
    };
    match count.parse() {
        Ok(0) => Ok(Vec::new()),
        Ok(count @ ..=MAX_DESCRIBED_DEVICES) => {
            let attributes = [("type".into(), Attribute::String("gpu".into()))].into();
            Ok(vec![DeviceSpec { driver: driver.into(), count, attributes, ..DeviceSpec::default() }.pool()])
        }
        _ => Err(format!("annotation {CAPACITY}/gpu-count: {count:?} is not a count up to {MAX_DESCRIBED_DEVICES}")),
    }
}

pub(crate) fn options(annotations: &Value, config: &Config, faults: &mut Vec<String>) -> GroupOptions {
    let (prefix, mut options) = (config.key("autoscaling-options-"), GroupOptions::default());
    for (key, value) in entries(annotations).filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value))) {
        if let Err(fault) = options.set(key, &value.trim().to_lowercase()) {
            faults.push(format!("annotation {prefix}{fault}"));
        }
    }
    options
}

struct Annotations<'a>(&'a Value);

impl Annotations<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0[format!("{CAPACITY}/{name}")].as_str().map(str::trim).filter(|value| !value.is_empty())
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

fn capacity(annotations: &Annotations<'_>, reported: &Value) -> Result<Resources, String> {
    let mut capacity = Resources::from_iter([(PODS, DEFAULT_PODS)]);
    let reported = reported.as_object().into_iter().flatten().filter_map(|(resource, amount)| {
        Some((resource.as_str(), serde_json::from_value::<Quantity>(amount.clone()).ok()?))
    });
    capacity.overlay(&reported.collect());
    let gpus = match (annotations.get("gpu-count"), annotations.get("gpu-type")) {
        (Some(count), None) if count != "0" && annotations.get("dra-driver").is_none() => {
            return Err(format!("annotation {CAPACITY}/gpu-count needs gpu-type, such as nvidia.com/gpu"));
        }
        (_, resource) => resource.map(|resource| ("gpu-count", resource)),
    };
    let named = [("cpu", CPU), ("memory", MEMORY), ("ephemeral-disk", EPHEMERAL_STORAGE), ("maxPods", PODS)];
    for (name, resource) in named.into_iter().chain(gpus) {
        let amount = annotations.get(name).map(str::parse::<Quantity>).transpose();
        let amount = amount.map_err(|fault| format!("annotation {CAPACITY}/{name}: {fault}"))?;
        capacity.overlay(&amount.map(|amount| (resource, amount)).into_iter().collect());
    }
    Ok(if capacity.cpu() > 0 && capacity.memory() > 0 { capacity } else { Resources::default() })
}

/// Whether Cluster API copies this label from a Machine to its Node.
fn reaches_nodes(key: &str) -> bool {
    let domain = key.split_once('/').map_or(key, |(domain, _)| domain);
    let within = |parent| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    domain == "node-role.kubernetes.io" || within("node-restriction.kubernetes.io") || within("node.cluster.x-k8s.io")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use provider::Settings;
    use serde_json::json;

    use super::{ARCH, CAPACITY, Config, GroupOptions, Labels, OS, Taint, Value, options, template};

    fn read(annotations: &[(&str, &str)], machine: Value, infrastructure: Value) -> (Value, Vec<String>) {
        let annotations: Labels =
            annotations.iter().map(|(key, value)| (format!("{CAPACITY}/{key}"), *value)).collect();
        let group = json!({"metadata": {"annotations": annotations}, "spec": {"template": machine}});
        let mut faults = Vec::new();
        (json!(template(&group, &infrastructure, &Config::new(&Settings::default()).unwrap(), &mut faults)), faults)
    }

    #[test]
    fn annotations_override_the_infrastructure_key_by_key() {
        let reported = json!({"capacity": {"cpu": 2, "memory": "4Gi", "ephemeral-storage": "20Gi", "bad": "x"}});
        let annotations =
            [("cpu", " 8 "), ("memory", "0"), ("maxPods", "30"), ("gpu-count", "2"), ("gpu-type", "nvidia.com/gpu")];
        let (template, faults) = read(&annotations, Value::Null, reported);
        let expected =
            json!({"cpu": "8", "memory": "4Gi", "ephemeral-storage": "20Gi", "pods": "30", "nvidia.com/gpu": "2"});
        assert_eq!((&template["capacity"], faults.len()), (&expected, 0));
        assert_eq!(template["labels"], json!({ARCH: "amd64", OS: "linux"}));
    }

    #[test]
    fn a_dra_driver_makes_the_gpus_devices() {
        let with_count = |count| {
            let annotations = [("cpu", "2"), ("memory", "4Gi"), ("dra-driver", "gpu.nvidia.com"), ("gpu-count", count)];
            read(&annotations, Value::Null, Value::Null)
        };
        let gpu = json!({"name": "", "attributes": {"type": {"string": "gpu"}}});
        assert_eq!(with_count("2").0["devices"], json!([{"driver": "gpu.nvidia.com", "devices": [gpu, gpu]}]));
        let (template, faults) = with_count("2000000000");
        assert!(template["devices"].is_null() && faults[0].contains("gpu-count"), "{faults:?}");
    }

    #[test]
    fn a_size_that_is_partly_known_or_wrong_is_no_size() {
        let size = [("cpu", "2"), ("memory", "4Gi")];
        assert_eq!(read(&size, Value::Null, Value::Null).0["capacity"]["pods"], "110");
        assert_eq!(read(&size[..1], Value::Null, Value::Null).0["capacity"], json!({}));
        for (name, value) in [("ephemeral-disk", "20GB"), ("maxPods", "many"), ("gpu-count", "1")] {
            let (template, faults) = read(&[size[0], size[1], (name, value)], Value::Null, Value::Null);
            assert_eq!(template["capacity"], json!({}));
            assert!(faults[0].contains(name), "{faults:?}");
        }
    }

    #[test]
    fn labels_and_taints_come_from_the_machine_and_the_annotations() {
        let labels = json!({"node-role.kubernetes.io/a": "", "x.node.cluster.x-k8s.io/b": "1", "xnode.cluster.x-k8s.io/c": "1", "d": "1"});
        let taints = json!([
            {"key": "t", "value": "old", "effect": "NoSchedule"},
            {"key": "t", "effect": "NoExecute", "propagation": "Always"},
            {"key": "starting", "effect": "NoSchedule", "propagation": "OnInitialization"},
        ]);
        let spec = json!({"metadata": {"labels": {"node-restriction.kubernetes.io/e": "1"}}, "taints": taints});
        let annotations =
            [("labels", "x.node.cluster.x-k8s.io/b=2, pool = a,,oops"), ("taints", "t=new:NoSchedule, u")];
        let info = json!({"nodeInfo": {"architecture": "arm64", "operatingSystem": ""}});
        let (template, faults) = read(&annotations, json!({"metadata": {"labels": labels}, "spec": spec}), info);
        let expected = json!({
            ARCH: "arm64", OS: "linux", "pool": "a",
            "node-role.kubernetes.io/a": "", "x.node.cluster.x-k8s.io/b": "2", "node-restriction.kubernetes.io/e": "1",
        });
        assert_eq!((&template["labels"], faults.len()), (&expected, 2));
        let expected = ["t:NoExecute", "t=new:NoSchedule"].map(|taint| taint.parse::<Taint>().unwrap());
        assert_eq!(template["taints"], json!(expected));
    }

    #[test]
    fn a_bad_option_keeps_its_default() {
        let settings = Settings { env: [("CAPI_GROUP".into(), "example.com".into())].into(), ..Settings::default() };
        let annotations = json!({
            "example.com/autoscaling-options-scaledownunneededtime": "5M",
            "example.com/autoscaling-options-scaledownutilizationthreshold": "half",
            "cluster.x-k8s.io/autoscaling-options-scaledownunreadytime": "1m",
        });
        let mut faults = Vec::new();
        let expected = GroupOptions { unneeded_time: Some(Duration::from_secs(300)), ..GroupOptions::default() };
        assert_eq!(options(&annotations, &Config::new(&settings).unwrap(), &mut faults), expected);
        assert!(faults[0].starts_with("annotation example.com/autoscaling-options-scaledownutilizationthreshold: "));
    }
}
