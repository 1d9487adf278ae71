//! Evicts the pods of one wave. A pod waits while a budget refuses it, while it is its workload's last ready replica,
//! or while a rollout starts its successor.

use std::{cell::RefCell, collections::BTreeMap};

use cluster::ApiError;
use model::{Name, Pod};
use planner::{PodEviction, Removal, Replicas};
use report::Happening;
use tokio::time::{Instant, sleep};

use super::{
    Drainer, POLL, Stop,
    checks::{self, SpentBudget},
    eviction::find,
    surge::Surge,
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

    fn all(&self) -> Vec<Pod> {
        self.0.borrow().values().flatten().cloned().collect()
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
    /// Its Deployment ends it once the successor is available.
    Surging(Surge),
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
                leaver.obstacle = self.try_to_move(&mut leaver).await;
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
                return Err(self.give_up(&leavers).await);
            }
            if last_success.elapsed() >= drainer.settings.max_eviction_time {
                return Err(self.give_up(&leavers).await);
            }
            self.pause(&leavers).await;
            // In the meantime a pod may have been protected, or its place taken.
            checks::confirm_evictions(drainer, self.removal, SpentBudget::Wait, &self.seen_to(&leavers)).await?;
        }
    }

    /// `None` once the pod has been told to end.
    async fn try_to_move(&self, leaver: &mut Leaver<'_>) -> Option<Obstacle> {
        let Leaver { eviction, pod, .. } = *leaver;
        match (leaver.obstacle.take(), &eviction.surge) {
            (Some(Obstacle::Surging(surge)), _) => return self.is_running(pod).then_some(Obstacle::Surging(surge)),
            (None, Some(deployment)) => match Surge::begin(self.drainer, pod, deployment).await {
                Ok(Some(surge)) => return Some(Obstacle::Surging(surge)),
                // The Deployment cannot surge after all, so its pod is evicted like any other.
                Ok(None) => {}
                Err(error) => return Some(Obstacle::Refused(error)),
            },
            _ => {}
        }
        if eviction.must_end && self.is_last_ready(pod) {
            return Some(Obstacle::LastReadyReplica);
        }
        // It is noted before the call, and whatever the answer, since a call that fails may still have had its effect.
        self.asked_to_go.note(&self.removal.node, pod);
        self.drainer.cluster.evict(pod, eviction.grace).await.err().map(Obstacle::Refused)
    }

    fn is_last_ready(&self, pod: &Pod) -> bool {
        Replicas::of(&self.drainer.cluster.watched()).is_last_ready(pod, &self.asked_to_go.all())
    }

    fn is_running(&self, pod: &Pod) -> bool {
        let cluster = self.drainer.cluster.watched();
        cluster.pods_on(&self.removal.node).iter().any(|shown| shown.uid == pod.uid && !shown.is_terminating())
    }

    /// The uids of the pods whose successors exist already, and which so need no place of their own.
    fn seen_to(&self, leavers: &[Leaver]) -> Vec<Name> {
        let surging = leavers.iter().filter(|leaver| matches!(leaver.obstacle, Some(Obstacle::Surging(_))));
        surging.map(|leaver| leaver.pod.uid.clone()).collect()
    }

    /// Ends early once the watch shows that a successor has done its part.
    async fn pause(&self, leavers: &[Leaver<'_>]) {
        let may_go_on = |leaver: &Leaver| match leaver.obstacle {
            Some(Obstacle::LastReadyReplica) => !self.is_last_ready(leaver.pod),
            Some(Obstacle::Surging(_)) => !self.is_running(leaver.pod),
            Some(Obstacle::Refused(_)) | None => false,
        };
        let began = Instant::now();
        while began.elapsed() < self.drainer.retry_pause() && !leavers.iter().any(may_go_on) {
            sleep(POLL).await;
        }
    }

    /// Calls the rollouts off, and has the workloads whose successors were late left alone for a while.
    async fn give_up(&self, leavers: &[Leaver<'_>]) -> Stop {
        let drainer = self.drainer;
        let mut first_cause = None;
        for Leaver { eviction, pod, obstacle } in leavers {
            let error = match obstacle {
                Some(Obstacle::Refused(error)) => error.to_string(),
                Some(Obstacle::Surging(surge)) => {
                    surge.call_off(drainer).await;
                    "its successor has not turned ready in time".to_owned()
                }
                Some(Obstacle::LastReadyReplica) | None => "no other replica has turned ready in time".to_owned(),
            };
            if eviction.surge.is_some() || !matches!(obstacle, Some(Obstacle::Refused(_))) {
                drainer.state.record(|memory, now| memory.successor_was_late(pod, now));
            }
            first_cause.get_or_insert_with(|| format!("pod {} could not be evicted: {error}", eviction.pod.key));
            drainer.observer.happened(Happening::EvictionFailed { pod: eviction.pod.clone(), error });
        }
        Stop::drain_failed(first_cause.unwrap_or_default())
    }
}
