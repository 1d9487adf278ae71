use model::{
    Role,
    well_known::{CPU, GPU_RESOURCES, MEMORY, NVIDIA_GPU},
};

use crate::{
    Utilization,
    view::{GroupView, View},
};

/// A node's utilization, and the threshold that applies to it.
pub(crate) fn measure(view: &View, index: usize, group: &GroupView) -> (Utilization, f64) {
    let (node, config, options) = (view.nodes[index].node, &view.config.scale_down, &group.group.options);
    let gpu = GPU_RESOURCES
        .into_iter()
        .find(|gpu| node.allocatable.get(gpu) > 0)
        .or(view.gpu_model(node).map(|_| NVIDIA_GPU));
    let (resources, threshold) = match gpu {
        Some(gpu) => ([gpu, gpu], options.gpu_utilization_threshold.unwrap_or(config.gpu_utilization_threshold)),
        None => ([MEMORY, CPU], options.utilization_threshold.unwrap_or(config.utilization_threshold)),
    };
    let ignores_daemons = options.ignore_daemonsets_utilization.unwrap_or(config.ignore_daemonsets_utilization);
    let (mut used, mut room) = ([0.0; 2], resources.map(|resource| node.allocatable.get(resource) as f64));
    for pod in view
        .cluster
        .pods_on(&node.name)
        .iter()
        .filter(|pod| !view.is_expendable(pod) && !pod.is_long_terminating(view.now))
    {
        let is_ignored = match pod.policy.role {
            Role::Daemon => ignores_daemons,
            Role::Mirror => config.ignore_mirror_pods_utilization,
            Role::Ordinary => false,
        };
        for (at, resource) in resources.iter().enumerate() {
            let request = pod.class.requests.get(resource) as f64;
            if is_ignored { room[at] -= request } else { used[at] += request }
        }
    }
    let ratio = |at: usize| used[at] / room[at].max(1.0);
    let fullest = usize::from(ratio(1) >= ratio(0));
    (Utilization { resource: resources[fullest].into(), ratio: ratio(fullest) }, threshold)
}
