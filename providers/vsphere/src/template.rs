//! What a group's nodes look like, from the configuration alone, so that an empty group can always grow.

use model::{
    Labels, Resources, Template,
    well_known::{
        ARCH, BETA_INSTANCE_TYPE, BETA_REGION, BETA_ZONE, CPU, EPHEMERAL_STORAGE, HOSTNAME, MEMORY, OS, PODS, REGION,
        ZONE,
    },
};

use crate::config::GroupConfig;

/// Names a node's group. It lies in a namespace that a kubelet may use.
pub const GROUP_LABEL: &str = "node.kubernetes.io/autoscaler-group";
const KUBELET_MAX_PODS: u32 = 110;

pub fn template(group: &GroupConfig) -> Template {
    let (memory, disk) = (group.size.memory_mib << 20, group.size.disk_mib << 20);
    let pods = group.max_pods.unwrap_or(KUBELET_MAX_PODS).into();
    let capacity: Resources =
        [(CPU, i64::from(group.size.cpus) * 1000), (MEMORY, memory), (EPHEMERAL_STORAGE, disk), (PODS, pods)]
            .into_iter()
            .collect();
    // The guest's kernel and file system take a share, and the kubelet keeps 100 MiB and 10% of the disk free.
    let mut reserved: Resources =
        [(MEMORY, (group.size.memory_mib / 20 + 100) << 20), (EPHEMERAL_STORAGE, disk / 5)].into_iter().collect();
    for (name, quantity) in &group.reserved {
        reserved.set_quantity(name.as_str(), *quantity);
    }
    let allocatable = capacity.iter().map(|(name, amount)| (name.clone(), amount - reserved.get(name))).collect();
    let mut labels: Labels = [(OS, "linux"), (ARCH, "amd64")].into_iter().collect();
    labels.overlay(&all_labels(group));
    Template { labels, taints: group.taints.clone(), capacity, allocatable, ..Template::default() }
}

/// The labels that the kubelet registers with.
pub fn kubelet_labels(group: &GroupConfig) -> Labels {
    let mut labels = all_labels(group);
    labels.retain(|key, _| kubelet_may_set(key));
    labels
}

/// The labels that the autoscaler puts on nodes. The group's own is among them, for the sake of adopted nodes.
pub fn patched_labels(group: &GroupConfig) -> Labels {
    let mut labels = all_labels(group);
    labels.retain(|key, _| key == GROUP_LABEL || !kubelet_may_set(key));
    labels
}

fn all_labels(group: &GroupConfig) -> Labels {
    let mut labels = group.labels.clone();
    labels.insert(GROUP_LABEL, group.id.clone());
    labels
}

/// A kubelet refuses to start with any other label.
fn kubelet_may_set(key: &str) -> bool {
    let prefix = format!(".{}", key.split_once('/').map_or("", |(prefix, _)| prefix));
    let under = |domains: [&str; 2]| domains.iter().any(|domain| prefix.ends_with(domain));
    !under([".kubernetes.io", ".k8s.io"])
        || under([".node.kubernetes.io", ".kubelet.kubernetes.io"])
        || [HOSTNAME, OS, ARCH, ZONE, REGION, BETA_ZONE, BETA_REGION, BETA_INSTANCE_TYPE].contains(&key)
}
