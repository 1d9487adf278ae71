//! Waits for the pods of a [`Drain`] to end, and evicts those that go last. Pods are never deleted by force.

use std::time::Duration;

use cluster::ApiError;
use model::{Name, Pod, Time};
use planner::{Drain, PodEviction};
use tokio::time::{Instant, sleep};

use super::{Drainer, POLL, Stop};
use crate::retry::with_retries;

/// What a kubelet is given, beyond the grace period, to report a pod gone.
const HEADROOM: Duration = Duration::from_secs(30);
/// While the watch shows pods that have not ended, every so many polls read live, because it may be broken.
const POLLS_PER_LIVE_READ: u32 = 20;
/// While a live read shows pods that have not ended, the next one waits at least this long.
const AFTER_LIVE_READ: Duration = Duration::from_secs(1);

/// Each is asked for once. Those that accept get a while to end, but neither a refusal nor a slow one stops anything.
pub(super) async fn evict_daemons(drainer: Drainer<'_>, drain: &Drain, pods: &[Pod]) {
    let mut ending = Vec::new();
    for daemon in &drain.daemons {
        match evict(drainer, daemon, pods).await {
            Ok(()) => ending.push(daemon),
            Err(error) => tracing::debug!("DaemonSet pod {} was not evicted: {error}", daemon.pod.key),
        }
    }
    let began = Instant::now();
    let is_any_awaited = |present: &[Pod]| {
        let is_awaited = |daemon: &&PodEviction| began.elapsed() < daemon.wait && find(daemon, present).is_some();
        is_kubelet_alive(drainer, &drain.node) && ending.iter().any(is_awaited)
    };
    if !ending.is_empty() {
        // If the pods cannot be read, the last look before the deletion fails on the same.
        let _ = await_live_read(drainer, &drain.node, is_any_awaited).await;
    }
}

async fn evict(drainer: Drainer<'_>, eviction: &PodEviction, pods: &[Pod]) -> Result<(), ApiError> {
    match find(eviction, pods) {
        Some(pod) => drainer.cluster.evict(pod, eviction.grace).await,
        None => Ok(()),
    }
}

/// Returns the uids of pods that will never be reported gone: their kubelet is dead, or they have long been stuck.
/// Fails if any other pod that must end is still there when its time is up.
///
/// Only a pod that was ending before the drain can count as stuck. Our clock may be wrong about that, so it is first
/// given as much time as if we had evicted it ourselves.
pub(super) async fn await_pods(drainer: Drainer<'_>, node: &Name, wave: &[PodEviction]) -> Result<Vec<Name>, Stop> {
    let began = Instant::now();
    let is_awaited = |eviction: &PodEviction, pod: &Pod| {
        began.elapsed() < eviction.wait.saturating_add(HEADROOM)
            || (eviction.must_end && eviction.is_terminating && is_nearly_stuck(pod, drainer.state.now()))
    };
    let is_any_awaited = |present: &[Pod]| {
        wave.iter().any(|eviction| find(eviction, present).is_some_and(|pod| is_awaited(eviction, pod)))
    };
    let live_pods = await_live_read(drainer, node, is_any_awaited).await?;

    let now = drainer.state.now();
    let mut abandoned = Vec::new();
    for eviction in wave.iter().filter(|eviction| eviction.must_end) {
        let Some(pod) = find(eviction, &live_pods) else { continue };
        let is_stuck = eviction.is_terminating && pod.is_long_terminating(now);
        if is_kubelet_alive(drainer, node) && !is_stuck {
            return Err(Stop::drain_failed(format!("pod {} has not ended in time", eviction.pod.key)));
        }
        abandoned.push(pod.uid.clone());
    }
    Ok(abandoned)
}

/// Its grace period is over, so within a minute it will have ended or count as stuck. That beats a rollback.
fn is_nearly_stuck(pod: &Pod, now: Time) -> bool {
    pod.deadline.is_some_and(|deadline| deadline <= now) && !pod.is_long_terminating(now)
}

fn is_kubelet_alive(drainer: Drainer<'_>, node: &Name) -> bool {
    drainer.cluster.watched().nodes.get(node).is_some_and(|node| node.ready)
}

/// Returns the node's pods once a live read shows none that is still awaited.
async fn await_live_read(
    drainer: Drainer<'_>,
    node: &Name,
    is_any_awaited: impl Fn(&[Pod]) -> bool,
) -> Result<Vec<Pod>, Stop> {
    loop {
        for _ in 0..POLLS_PER_LIVE_READ {
            if !is_any_awaited(drainer.cluster.watched().pods_on(node)) {
                break;
            }
            sleep(POLL).await;
        }
        let live_pods = with_retries(|| drainer.cluster.live_pods_on(node)).await.map_err(Stop::drain_failed)?;
        if !is_any_awaited(&live_pods) {
            return Ok(live_pods);
        }
        sleep(AFTER_LIVE_READ).await;
    }
}

/// Waits until volumes have detached and other controllers have let go of the node, but no longer than
/// `--node-deletion-delay-timeout`.
pub(super) async fn await_release(drainer: Drainer<'_>, drain: &Drain) {
    let is_held = || {
        let cluster = drainer.cluster.watched();
        let Some(node) = cluster.nodes.get(&drain.node) else { return false };
        // Volumes never all detach from a node that is not ready, or while a pod that stays uses one.
        let can_detach = node.ready && !cluster.pods_on(&drain.node).iter().any(planner::uses_volumes);
        node.delays_deletion() || (drain.awaits_volumes && can_detach && node.volumes_attached > 0)
    };
    let began = Instant::now();
    while is_held() && began.elapsed() < drainer.settings.deletion_delay_timeout {
        sleep(POLL).await;
    }
}

/// This very pod, and not a successor of the same name.
pub(super) fn find<'p>(eviction: &PodEviction, pods: &'p [Pod]) -> Option<&'p Pod> {
    let wanted = &eviction.pod;
    pods.iter().find(|pod| pod.uid == wanted.uid && pod.key() == wanted.key)
}
