//! Proactive scale-up: room for the pods that controllers want and have not made yet.

use std::{collections::BTreeMap, time::Duration};

use model::{Kind, Name, ObjectKey, ObjectRef, Pod, Role};

use super::{Reservation, reservation::class_like};
use crate::{Purpose, view::View};

/// A controller that has made no pod for so long is held back by something that no node would cure.
const STALLED_AFTER: Duration = Duration::from_secs(120);

struct Workload<'a> {
    /// Its newest pending pod.
    sample: &'a Pod,
    pods: u32,
}

/// Only a workload with a `pending` pod gets any. One whose pods all run is not slow, but held back by something that
/// no node would cure, such as a ResourceQuota.
pub(super) fn reservations(view: &View, pending: &[&Pod]) -> Vec<Reservation> {
    let Some(limit) = view.config.capacity.expected_pods_limit else { return Vec::new() };
    let mut workloads: BTreeMap<(Kind, ObjectKey), Workload> = BTreeMap::new();
    // Gangs are bought for whole or not at all, and a pod that a scheduler refuses says nothing of what it needs.
    let is_doubted = |pod: &Pod| view.memory.schedulers.unpredictable.iter().any(|pods| pods.covers(pod));
    for &pod in pending.iter().filter(|pod| pod.policy.gang.is_none() && !is_doubted(pod)) {
        let Some(controller) = controller_of(pod) else { continue };
        let workload = workloads.entry(controller).or_insert(Workload { sample: pod, pods: 0 });
        if pod.created > workload.sample.created {
            workload.sample = pod;
        }
    }
    if workloads.is_empty() {
        return Vec::new();
    }
    for pod in view.cluster.pods().filter(|pod| pod.policy.role == Role::Ordinary && !pod.is_terminating()) {
        if let Some(workload) = controller_of(pod).and_then(|controller| workloads.get_mut(&controller)) {
            workload.pods += 1;
        }
    }

    let mut left = limit.saturating_sub(pending.len() as u32);
    let mut reservations = Vec::new();
    for (controller, Workload { sample, pods }) in workloads {
        let wanted = view.cluster.pod_creations.get(&controller).map_or(0, |it| it.parallel_pods);
        let missing = wanted.saturating_sub(pods).min(left);
        if missing > 0 && (view.config.skip_waiting || view.now.since(sample.created) < STALLED_AFTER) {
            left -= missing;
            let (kind, key) = controller;
            let object = ObjectRef { kind, key, uid: Name::default() };
            let mut reservation = Reservation::of_object(Purpose::ExpectedPods, object, true);
            reservation.sample = Some(sample.key());
            reservation.add(class_like(view, sample), sample.policy.scheduler.clone(), missing);
            reservations.push(reservation);
        }
    }
    reservations
}

/// The pod's key in [`model::Cluster::controllers`].
pub(super) fn controller_of(pod: &Pod) -> Option<(Kind, ObjectKey)> {
    let owner = pod.policy.owner.as_ref()?;
    Some((owner.kind?, ObjectKey::new(pod.class.namespace.clone(), owner.name.clone())))
}
