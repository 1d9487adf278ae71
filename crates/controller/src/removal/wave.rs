//! Evicts the pods of one wave. A pod waits while a budget refuses it, or while it is its workload's last ready replica.

use std::{cell::RefCell, collections::BTreeMap};

use cluster::ApiError;
use model::{Name, Pod};
use planner::{Drain, PodEviction, Removal};
use report::Happening;
use tokio::time::{Instant, sleep};

use super::{
    Drainer, POLL, Stop,
    checks::{self, SpentBudget},
    eviction::find,
};

/// The pods that each removal under way has asked to go. The watch may show them as ready for a while yet.
#[derive(Default)]
pub(super) struct AskedToGo(RefCell<BTreeMap<Name, Vec<Pod>>>);

impl AskedToGo {
    pub(super) fn forget(&self, node: &Name) {
        self.0.borrow_mut().remove(node);
    }

    fn note(&self, node: &Name, pod: &Pod) {
        let mut by_node = self.0.borrow_mut();
        let pods = by_node.entry(node.clone()).or_default();
        if pods.iter().all(|noted| noted.uid != pod.uid) {
            pods.push(pod.clone());
        }
    }

    fn leaves_last_ready(&self, drainer: Drainer<'_>, pod: &Pod) -> bool {
        let asked: Vec<Pod> = self.0.borrow().values().flatten().cloned().collect();
        planner::is_last_ready(&drainer.cluster.watched(), pod, &asked)
    }
}

/// A pod that has yet to go.
struct Leaver<'w> {
    eviction: &'w PodEviction,
    pod: &'w Pod,
    /// `None` before the first try.
    obstacle: Option<Obstacle>,
}

enum Obstacle {
    Refused(ApiError),
    LastReadyReplica,
}

pub(super) struct Wave<'w> {
    pub drainer: Drainer<'w>,
    pub removal: &'w Removal,
    pub asked_to_go: &'w AskedToGo,
}

impl Wave<'_> {
    /// Gives up once no pod has gone for `--max-pod-eviction-time`, or at once if the role does not allow it. `pods` are
    /// those for which the drain was planned.
    pub(super) async fn evict(&self, evictions: &[PodEviction], pods: &[Pod]) -> Result<(), Stop> {
        let drainer = self.drainer;
        let mut leavers = Vec::new();
        for eviction in evictions.iter().filter(|eviction| !eviction.is_terminating) {
            if let Some(pod) = find(eviction, pods) {
                drainer.observer.happened(Happening::Evicting { pod: eviction.pod.clone() });
                leavers.push(Leaver { eviction, pod, obstacle: None });
            }
        }
        let mut last_success = Instant::now();
        loop {
            for mut leaver in std::mem::take(&mut leavers) {
                leaver.obstacle = self.try_to_evict(&leaver).await;
                if !leaver.eviction.must_end {
                    continue;
                }
                if leaver.obstacle.is_some() {
                    leavers.push(leaver);
                } else {
                    last_success = Instant::now();
                    drainer.observer.happened(Happening::Evicted { pod: leaver.eviction.pod.clone() });
                }
            }
            if leavers.is_empty() {
                return Ok(());
            }
            let is_denied =
                |leaver: &Leaver| matches!(leaver.obstacle, Some(Obstacle::Refused(ApiError::Forbidden(_))));
            if leavers.iter().any(is_denied) {
                leavers.retain(is_denied);
                return Err(give_up(drainer, &leavers));
            }
            if last_success.elapsed() >= drainer.settings.max_eviction_time {
                return Err(give_up(drainer, &leavers));
            }
            self.pause(&leavers).await;
            // In the meantime a pod may have been protected, or its place taken.
            checks::confirm_evictions(drainer, self.removal, SpentBudget::Wait, &[]).await?;
        }
    }

    /// `None` once the pod has been told to end.
    async fn try_to_evict(&self, leaver: &Leaver<'_>) -> Option<Obstacle> {
        let Leaver { eviction, pod, .. } = *leaver;
        if eviction.must_end && self.asked_to_go.leaves_last_ready(self.drainer, pod) {
            return Some(Obstacle::LastReadyReplica);
        }
        // It is noted before the call, and whatever the answer, since a call that fails may still have had its effect.
        self.asked_to_go.note(&self.removal.node, pod);
        self.drainer.cluster.evict(pod, eviction.grace).await.err().map(Obstacle::Refused)
    }

    /// Ends early once the watch shows that another replica has turned ready.
    async fn pause(&self, leavers: &[Leaver<'_>]) {
        let may_go_on = |leaver: &Leaver| {
            matches!(leaver.obstacle, Some(Obstacle::LastReadyReplica))
                && !self.asked_to_go.leaves_last_ready(self.drainer, leaver.pod)
        };
        let began = Instant::now();
        while began.elapsed() < self.drainer.retry_pause() && !leavers.iter().any(may_go_on) {
            sleep(POLL).await;
        }
    }
}

/// Holds a drain back while one of its pods is a last ready replica, so that a node which has to stay loses no other
/// pod. Returns whether it had to wait.
pub(super) async fn await_siblings(
    drainer: Drainer<'_>,
    drain: &Drain,
    pods: &[Pod],
    asked_to_go: &AskedToGo,
) -> Result<bool, Stop> {
    let began = Instant::now();
    let mut has_waited = false;
    for eviction in drain.waves.iter().flatten().filter(|eviction| eviction.must_end) {
        let Some(pod) = find(eviction, pods) else { continue };
        while asked_to_go.leaves_last_ready(drainer, pod) {
            if began.elapsed() >= drainer.settings.max_eviction_time {
                return Err(give_up(drainer, &[Leaver { eviction, pod, obstacle: Some(Obstacle::LastReadyReplica) }]));
            }
            has_waited = true;
            sleep(POLL).await;
        }
    }
    Ok(has_waited)
}

/// Has the workloads whose successors were late left alone for a while.
fn give_up(drainer: Drainer<'_>, leavers: &[Leaver<'_>]) -> Stop {
    let mut first_cause = None;
    for Leaver { eviction, pod, obstacle } in leavers {
        let error = if let Some(Obstacle::Refused(error)) = obstacle {
            error.to_string()
        } else {
            drainer.state.record(|memory, now| memory.successor_was_late(pod, now));
            "no other replica has turned ready in time".to_owned()
        };
        first_cause.get_or_insert_with(|| format!("pod {} could not be evicted: {error}", eviction.pod.key));
        drainer.observer.happened(Happening::EvictionFailed { pod: eviction.pod.clone(), error });
    }
    Stop::drain_failed(first_cause.unwrap_or_default())
}
