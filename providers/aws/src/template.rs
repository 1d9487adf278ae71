//! What a new node of a group looks like.

use std::collections::BTreeMap;

use model::{
    Effect, Labels, Resources, Taint, Template,
    well_known::{ARCH, CPU, EPHEMERAL_STORAGE, INSTANCE_TYPE, MEMORY, NVIDIA_GPU, OS, PODS, REGION, ZONE},
};
use scaling_group::{Record, tags};

use crate::catalog::{Accelerator, Blueprint, InstanceType};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
/// A kubelet's own defaults.
const DEFAULT_PODS: u32 = 110;
const EVICTION_MEMORY: i64 = 100 * MIB;
/// The part in a thousand of the nominal memory that the kernel keeps. No API reports it. The guess is low, because a
/// template that is too large is corrected by the first node, and one that is too small never gets a node.
const KERNEL_MEMORY: i64 = 25;
/// eksctl gives its nodes these labels, and its groups the same tags.
const EKSCTL_TAGS: [&str; 2] = ["alpha.eksctl.io/cluster-name", "alpha.eksctl.io/nodegroup-name"];

/// The kind of image, which decides how the kubelet is set up.
#[derive(Clone, Copy, PartialEq)]
enum System {
    /// Amazon Linux as EKS builds it, or an image that EKS or eksctl set up likewise.
    Eks,
    Bottlerocket,
    Windows,
    /// Such as those of kOps, which leave the kubelet's defaults.
    Other,
}

impl System {
    fn of(tags: &BTreeMap<String, String>, blueprint: &Blueprint) -> Self {
        let ami_type = blueprint.node_group.text("amiType").unwrap_or_default();
        let image = blueprint.image.clone().unwrap_or_default();
        if ami_type.starts_with("WINDOWS") || image.is_windows {
            Self::Windows
        } else if ami_type.starts_with("BOTTLEROCKET") || image.name.starts_with("bottlerocket-aws-k8s") {
            Self::Bottlerocket
        } else if image.name.starts_with("amazon-eks-")
            || tags.contains_key("eks:nodegroup-name")
            || EKSCTL_TAGS.iter().any(|key| tags.contains_key(*key))
        {
            Self::Eks
        } else {
            Self::Other
        }
    }

    fn follows_eks(self) -> bool {
        matches!(self, Self::Eks | Self::Bottlerocket)
    }
}

/// The template before the group's tags. Of several types it promises what all have, as AWS may launch any.
pub fn build(group: &Record, blueprint: &Blueprint, region: &str) -> Template {
    let tags = tags::of(group);
    let system = System::of(&tags, blueprint);
    let sizes: Vec<Size> = blueprint.types.iter().map(|one| Size::of(one, system, blueprint)).collect();
    let mut capacity = least(sizes.iter().map(|size| &size.capacity));
    let mut allocatable = least(sizes.iter().map(|size| &size.allocatable));
    if sizes.is_empty() {
        capacity.set(PODS, blueprint.launch.max_pods.unwrap_or(DEFAULT_PODS).into());
        allocatable = capacity.clone();
    }
    if let Some(gib) = disk_gib(system, blueprint) {
        let bytes = i64::from(gib) * GIB;
        capacity.set(EPHEMERAL_STORAGE, bytes);
        allocatable.set(EPHEMERAL_STORAGE, bytes - bytes / 10 - if system.follows_eks() { GIB } else { 0 });
    }

    let mut labels = machine_labels(system, blueprint);
    labels.insert(REGION, region);
    labels.overlay(&zone_labels(group));
    labels.overlay(&eks_labels(&tags, blueprint));
    Template { labels, capacity, allocatable, ..Template::default() }
}

/// A node of one type with the EKS image, whatever its group.
pub fn of_type(machine: &InstanceType) -> Template {
    let blueprint = Blueprint { types: vec![machine.clone()], ..Blueprint::default() };
    let Size { capacity, allocatable } = Size::of(machine, System::Eks, &blueprint);
    Template { labels: machine_labels(System::Eks, &blueprint), capacity, allocatable, ..Template::default() }
}

/// Those of a managed node group's own tags that describe resources. They go over the Auto Scaling group's.
pub fn node_group_tags(blueprint: &Blueprint) -> Vec<(String, String)> {
    let prefix = format!("{}resources/", tags::PREFIX);
    blueprint.node_group.pairs("tags").into_iter().filter(|(key, _)| key.starts_with(&prefix)).collect()
}

/// Adds a managed node group's labels and taints, which are facts and so go over those of tags.
pub fn add_node_group(template: &mut Template, blueprint: &Blueprint) {
    for (key, value) in blueprint.node_group.pairs("labels") {
        template.labels.insert(key, value);
    }
    for taint in blueprint.node_group.children("taints") {
        let effect = match taint.text("effect").as_deref() {
            Some("NO_EXECUTE") => Effect::NoExecute,
            Some("PREFER_NO_SCHEDULE") => Effect::PreferNoSchedule,
            _ => Effect::NoSchedule,
        };
        let Some(key) = taint.text("key") else { continue };
        template.taints.retain(|tagged| *tagged.key != key || tagged.effect != effect);
        template.taints.push(Taint::new(key, taint.text("value").unwrap_or_default(), effect));
    }
}

struct Size {
    capacity: Resources,
    allocatable: Resources,
}

impl Size {
    fn of(machine: &InstanceType, system: System, blueprint: &Blueprint) -> Self {
        let vcpus = blueprint.launch.vcpus.unwrap_or(machine.vcpus);
        let pods = blueprint.launch.max_pods.unwrap_or_else(|| default_pods(machine, system, blueprint));
        let memory_mib = i64::from(machine.memory_mib) * (1000 - KERNEL_MEMORY) / 1000;
        let mut capacity = Resources::from_iter([(CPU, i64::from(vcpus) * 1000), (MEMORY, memory_mib * MIB)]);
        capacity.set(PODS, pods.into());
        if let Some(accelerator) = &machine.accelerator {
            capacity.add(&devices(accelerator));
        }

        let mut allocatable = capacity.clone();
        allocatable.set(MEMORY, capacity.memory() - EVICTION_MEMORY);
        if system.follows_eks() {
            // Amazon Linux reserves for as many pods as have addresses, whatever the kubelet's limit.
            let reserved_for = if system == System::Bottlerocket { pods } else { machine.addressable_pods };
            allocatable.set(MEMORY, allocatable.memory() - (255 + 11 * i64::from(reserved_for)) * MIB);
            allocatable.set(CPU, capacity.cpu() - reserved_millicores(vcpus));
        }
        Self { capacity, allocatable }
    }
}

fn default_pods(machine: &InstanceType, system: System, blueprint: &Blueprint) -> u32 {
    let has_eks_image = blueprint.node_group.text("amiType").is_some_and(|kind| kind != "CUSTOM");
    if !system.follows_eks() {
        DEFAULT_PODS
    } else if has_eks_image {
        machine.addressable_pods.min(if machine.vcpus > 30 { 250 } else { 110 })
    } else {
        machine.addressable_pods
    }
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(vcpus: u32) -> i64 {
    match i64::from(vcpus) {
        ..=1 => 60,
        cores @ 2..=4 => 70 + (cores - 2) * 5,
        cores => 80 + (cores - 4) * 5 / 2,
    }
}

/// As each maker's device plugin names them.
fn devices(accelerator: &Accelerator) -> Resources {
    let count = i64::from(accelerator.count);
    match accelerator.maker.as_str() {
        "NVIDIA" => Resources::from_iter([(NVIDIA_GPU, count)]),
        "AMD" => Resources::from_iter([("amd.com/gpu", count)]),
        "Habana" => Resources::from_iter([("habana.ai/gaudi", count)]),
        "AWS" | "Annapurna" => Resources::from_iter([
            ("aws.amazon.com/neuron", count),
            ("aws.amazon.com/neuroncore", accelerator.neuron_cores.into()),
        ]),
        _ => Resources::default(),
    }
}

fn least<'a>(mut all: impl Iterator<Item = &'a Resources>) -> Resources {
    let mut least = all.next().cloned().unwrap_or_default();
    for other in all {
        least = least.iter().map(|(name, amount)| (name.clone(), amount.min(other.get(name)))).collect();
    }
    least
}

/// The size of the volume that the kubelet's folder is on.
fn disk_gib(system: System, blueprint: &Blueprint) -> Option<u32> {
    let image = blueprint.image.clone().unwrap_or_default();
    let devices = match &image.root_device {
        _ if system == System::Bottlerocket => vec!["/dev/xvdb"],
        Some(root) => vec![root.as_str()],
        None => vec!["/dev/xvda", "/dev/sda1"],
    };
    let among = |disks: &BTreeMap<String, u32>| devices.iter().find_map(|device| disks.get(*device).copied());
    among(&blueprint.launch.disks).or(blueprint.node_group.count("diskSize").ok()).or(among(&image.disks))
}

fn machine_labels(system: System, blueprint: &Blueprint) -> Labels {
    let first = blueprint.types.first();
    let is_arm = first.map_or(blueprint.image.as_ref().is_some_and(|image| image.is_arm), |first| first.is_arm);
    let mut labels = Labels::default();
    labels.insert(OS, if system == System::Windows { "windows" } else { "linux" });
    labels.insert(ARCH, if is_arm { "arm64" } else { "amd64" });
    if let Some(first) = first
        && !blueprint.by_attributes
    {
        labels.insert(INSTANCE_TYPE, first.name.as_str());
    }
    labels
}

/// AWS picks the zone. The first by name stands for all, as the order of the list is not promised.
fn zone_labels(group: &Record) -> Labels {
    let mut labels = Labels::default();
    if let Some(zone) = group.texts("AvailabilityZones").iter().min() {
        labels.insert(ZONE, zone.as_str());
        labels.insert("topology.ebs.csi.aws.com/zone", zone.as_str());
    }
    if let [id] = &group.texts("AvailabilityZoneIds")[..] {
        labels.insert("topology.k8s.aws/zone-id", id.as_str());
    }
    labels
}

fn eks_labels(tags: &BTreeMap<String, String>, blueprint: &Blueprint) -> Labels {
    let mut labels = Labels::default();
    for key in EKSCTL_TAGS {
        if let Some(value) = tags.get(key) {
            labels.insert(key, value.as_str());
        }
    }
    let Some(name) = tags.get("eks:nodegroup-name") else { return labels };
    labels.insert("eks.amazonaws.com/nodegroup", name.as_str());
    if let Some(kind) = blueprint.node_group.text("capacityType") {
        labels.insert("eks.amazonaws.com/capacityType", kind);
    }
    if let Some(id) = blueprint.launch.image_id.as_deref().filter(|id| id.starts_with("ami-")) {
        labels.insert("eks.amazonaws.com/nodegroup-image", id);
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::TABLE;

    #[test]
    fn reserves_what_the_eks_image_does() {
        for (name, millicores, mib) in
            [("t3.medium", 70, 442), ("m5.large", 70, 574), ("m5.4xlarge", 110, 2829), ("p5.48xlarge", 550, 1355)]
        {
            let Size { capacity, allocatable } = Size::of(&TABLE[name], System::Eks, &Blueprint::default());
            assert_eq!(capacity.cpu() - allocatable.cpu(), millicores, "{name}");
            assert_eq!(capacity.memory() - allocatable.memory(), mib * MIB + EVICTION_MEMORY, "{name}");
        }
    }

    #[test]
    fn accelerators_have_their_makers_names() {
        let capacity = |name: &str| Size::of(&TABLE[name], System::Other, &Blueprint::default()).capacity;
        assert_eq!(["g6f.large", "p5.48xlarge", "inf2.xlarge"].map(|name| capacity(name).gpus()), [1, 8, 0]);
        let neuron = capacity("inf2.24xlarge");
        assert_eq!([neuron.get("aws.amazon.com/neuron"), neuron.get("aws.amazon.com/neuroncore")], [6, 12]);
    }
}
