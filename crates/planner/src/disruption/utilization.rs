//! How well a node is used.

use model::{
    Name, Node, Pod, PublishedPool, ResourceClaim, Role,
    well_known::{CPU, GPU_RESOURCES, MEMORY, NVIDIA_GPU},
};

use super::device_use::Allocations;
use crate::{
    Utilization,
    view::{GroupView, View},
};

pub(super) struct Measured {
    pub utilization: Utilization,
    /// Above this the node is needed.
    pub threshold: f64,
}

/// A GPU node is measured by its GPUs alone, and any other by the fuller of CPU and memory.
pub(super) fn measure(view: &View, allocations: &Allocations, node: &Node, group: &GroupView) -> Measured {
    let config = &view.config.scale_down;
    let options = &group.group.options;
    if let Some(utilization) = of_gpus(view, allocations, node, group) {
        let threshold = options.gpu_utilization_threshold.unwrap_or(config.gpu_utilization_threshold);
        return Measured { utilization, threshold };
    }
    let [cpu, memory] = ratios(view, node, group, [CPU, MEMORY]);
    let utilization = if cpu >= memory {
        Utilization { resource: CPU.into(), ratio: cpu }
    } else {
        Utilization { resource: MEMORY.into(), ratio: memory }
    };
    Measured { utilization, threshold: options.utilization_threshold.unwrap_or(config.utilization_threshold) }
}

/// A node may offer its GPUs as an extended resource, in ResourceSlices, or both. The fuller counts.
fn of_gpus(view: &View, allocations: &Allocations, node: &Node, group: &GroupView) -> Option<Utilization> {
    // A driver that is down has no slices, but its GPUs may be as busy as ever.
    if let Some(driver) = allocations.unseen_gpu(view.cluster.pods_on(&node.name)) {
        return Some(Utilization { resource: driver.clone(), ratio: 1.0 });
    }
    let requested = gpu_resource(view, node).map(|gpu| {
        let [ratio] = ratios(view, node, group, [gpu]);
        Utilization { resource: gpu.into(), ratio }
    });
    let Some(claimed) = of_published_gpus(view, allocations, node, group) else { return requested };
    Some(requested.filter(|it| node.allocatable.gpus() > 0 && it.ratio > claimed.ratio).unwrap_or(claimed))
}

fn of_published_gpus(view: &View, allocations: &Allocations, node: &Node, group: &GroupView) -> Option<Utilization> {
    let pools: Vec<&PublishedPool> = view.devices.pools_of(node).iter().filter(|pool| pool.gpus() > 0).collect();
    let resource = pools.first()?.driver.clone();
    let pods = view.cluster.pods_on(&node.name).iter();
    let passed_over: Vec<&Pod> =
        pods.filter(|pod| is_as_good_as_gone(view, pod) || is_ignored(view, group, pod)).collect();
    let counts = |claim: &ResourceClaim| {
        let is_passed_over = |uid: &Name| passed_over.iter().any(|pod| pod.uid == *uid);
        claim.reserved_for.is_empty() || !claim.reserved_for.iter().all(is_passed_over)
    };
    let in_use: f64 = pools.iter().map(|pool| allocations.gpus_in_use(pool, counts)).sum();
    Some(Utilization { resource, ratio: in_use / pools.iter().map(|pool| pool.gpus()).sum::<i64>() as f64 })
}

fn is_as_good_as_gone(view: &View, pod: &Pod) -> bool {
    view.config.pods.is_expendable(pod) || pod.is_long_terminating(view.now)
}

/// Whether the flags say to leave the pod out.
fn is_ignored(view: &View, group: &GroupView, pod: &Pod) -> bool {
    let config = &view.config.scale_down;
    match pod.policy.role {
        Role::Daemon => {
            group.group.options.ignore_daemonsets_utilization.unwrap_or(config.ignore_daemonsets_utilization)
        }
        Role::Mirror => config.ignore_mirror_pods_utilization,
        Role::Ordinary => false,
    }
}

fn gpu_resource(view: &View, node: &Node) -> Option<&'static str> {
    match GPU_RESOURCES.into_iter().find(|gpu| node.allocatable.get(gpu) > 0) {
        None if view.cloud.gpu_model(node).is_some() => Some(NVIDIA_GPU),
        offered => offered,
    }
}

/// Requests over allocatable, for each resource. A pod that the flags ignore comes off both.
fn ratios<const N: usize>(view: &View, node: &Node, group: &GroupView, resources: [&str; N]) -> [f64; N] {
    let mut used = [0.0; N];
    let mut room = resources.map(|resource| node.allocatable.get(resource) as f64);
    for pod in view.cluster.pods_on(&node.name) {
        if is_as_good_as_gone(view, pod) {
            continue;
        }
        let is_ignored = is_ignored(view, group, pod);
        for (position, resource) in resources.iter().enumerate() {
            let request = pod.class.requests.get(resource) as f64;
            if is_ignored {
                room[position] -= request;
            } else {
                used[position] += request;
            }
        }
    }
    std::array::from_fn(|position| used[position] / room[position].max(1.0))
}
