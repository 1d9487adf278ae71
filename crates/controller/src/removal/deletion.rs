//! Asks the cloud to delete drained nodes. Those of one group that are ready at the same time go in one call.
//!
//! Each removal puts a request into its group's queue, and waits for the group's lock. Whichever gets it first sends
//! the whole queue as one batch and answers every request in it, so the others find their answer waiting.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use model::{Name, Node};
use planner::{Answer, Removal, Stay};
use provider::Victim;
use report::{Happening, RemovalFailure};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{Drainer, POLL, Stop, checks};
use crate::{
    cloud::{CloudAccess, GroupLock, answer_of_deletion},
    marks,
    retry::with_retries,
};

/// How long a drained node waits for a cloud that is busy with another change.
const WHILE_BUSY: Duration = Duration::from_secs(300);
/// How many retry pauses a drained node waits for a group that cannot be read.
const PAUSES_WHILE_UNREADABLE: u32 = 6;

pub(super) struct Deleter<'a> {
    drainer: Drainer<'a>,
    cloud: &'a CloudAccess<'a>,
    /// By group.
    queues: RefCell<BTreeMap<Name, Vec<Request>>>,
}

struct Request {
    removal: Removal,
    /// The uids of the pods that the machine may go under.
    abandoned: Vec<Name>,
    reply: oneshot::Sender<Outcome>,
}

/// A request whose Node has been marked and found empty.
struct Marked {
    request: Request,
    node: Arc<Node>,
}

enum Outcome {
    /// The cloud took the request, or may have. It must not be sent again.
    Sent,
    /// Nothing has happened. It may be tried again until `patience` has passed since the first try.
    NotYet {
        cause: String,
        patience: Duration,
    },
    Stopped(Stop),
}

impl Request {
    fn answer(self, outcome: Outcome) {
        // Nobody listens only if the controller is stopping.
        let _ = self.reply.send(outcome);
    }
}

impl<'a> Deleter<'a> {
    pub(super) fn new(drainer: Drainer<'a>, cloud: &'a CloudAccess<'a>) -> Self {
        Self { drainer, cloud, queues: RefCell::default() }
    }

    /// Succeeds if the cloud took the request, or may have.
    pub(super) async fn delete(&self, removal: &Removal, abandoned: &[Name]) -> Result<(), Stop> {
        let began = Instant::now();
        loop {
            match self.try_once(removal, abandoned).await {
                Outcome::Sent => return Ok(()),
                Outcome::Stopped(stop) => return Err(stop),
                Outcome::NotYet { cause, patience } if began.elapsed() > patience => {
                    return Err(Stop::Failed(RemovalFailure::Cloud(cause)));
                }
                Outcome::NotYet { .. } => tokio::select! {
                    biased;
                    pause = self.drainer.pause.until_paused() => return Err(Stay::Paused { pause }.into()),
                    () = sleep(self.drainer.retry_pause()) => {}
                },
            }
        }
    }

    async fn try_once(&self, removal: &Removal, abandoned: &[Name]) -> Outcome {
        let (reply, mut outcome) = oneshot::channel();
        let request = Request { removal: removal.clone(), abandoned: abandoned.to_vec(), reply };
        self.queues.borrow_mut().entry(removal.group.clone()).or_default().push(request);
        // Even with no interval set, nodes that were tainted together are given a moment to arrive together.
        sleep(self.drainer.settings.batch_interval.max(POLL)).await;

        let lock = self.cloud.lock(&removal.group).await;
        if let Ok(outcome) = outcome.try_recv() {
            return outcome;
        }
        let batch = self.queues.borrow_mut().remove(&removal.group).unwrap_or_default();
        self.answer_all(&lock, batch).await;
        outcome.try_recv().unwrap_or_else(|error| Outcome::Stopped(Stop::drain_failed(error)))
    }

    /// Each stage answers the requests that it turns down, and passes the others on.
    async fn answer_all(&self, lock: &GroupLock, batch: Vec<Request>) {
        // In the group's target, an increase and a deletion would hide each other.
        if self.drainer.state.with_memory(|memory| memory.is_increasing(&lock.group)) {
            for request in batch {
                let cause = "a request for more machines has not shown yet".to_owned();
                request.answer(Outcome::NotYet { cause, patience: WHILE_BUSY });
            }
            return;
        }
        let marked = self.mark_all(batch).await;
        let approved = self.ask_planner(marked);
        if !approved.is_empty() {
            self.send(lock, approved).await;
        }
    }

    async fn mark_all(&self, batch: Vec<Request>) -> Vec<Marked> {
        let nodes = join_all(batch.iter().map(|request| self.mark_and_confirm_empty(request))).await;
        let mut marked = Vec::new();
        for (request, node) in batch.into_iter().zip(nodes) {
            match node {
                Ok(node) => marked.push(Marked { request, node: Arc::new(node) }),
                Err(stop) => request.answer(Outcome::Stopped(stop)),
            }
        }
        marked
    }

    /// The mark keeps a later process from deleting the machine again.
    async fn mark_and_confirm_empty(&self, request: &Request) -> Result<Node, Stop> {
        let Drainer { config, state, cluster, .. } = self.drainer;
        let removal = &request.removal;
        let now = state.now();
        let mark = |node: &mut Node| {
            if node.uid == removal.uid && node.has_deletion_taint() {
                marks::request_deletion(node, now);
            }
        };
        let node = with_retries(|| cluster.edit_node(&removal.node, &mark)).await.map_err(Stop::drain_failed)?;
        let node = checks::confirm_node(node, removal)?;
        for pod in cluster.live_pods_on(&removal.node).await.map_err(Stop::drain_failed)? {
            if planner::must_end_first(&pod, config) && !request.abandoned.contains(&pod.uid) {
                return Err(Stay::Receives { pod: pod.key() }.into());
            }
        }
        Ok(node)
    }

    /// Keeps the nodes that the latest read of the cloud, and the watches at this moment, still allow to go. Nothing
    /// may be awaited between this and the request.
    fn ask_planner(&self, batch: Vec<Marked>) -> Vec<Marked> {
        let Drainer { config, state, cluster, .. } = self.drainer;
        let now = state.now();
        let snapshot = state.snapshot(cluster.watched());
        let removals: Vec<&Removal> = batch.iter().map(|marked| &marked.request.removal).collect();
        let verdicts = state.with_memory(|memory| planner::recheck_deletion(&snapshot, memory, config, &removals, now));
        let mut approved = Vec::new();
        for (marked, verdict) in batch.into_iter().zip(verdicts) {
            match verdict {
                Ok(()) => approved.push(marked),
                Err(Stay::GroupUnreadable { error }) => {
                    let patience = self.drainer.retry_pause() * PAUSES_WHILE_UNREADABLE;
                    marked.request.answer(Outcome::NotYet { cause: error, patience });
                }
                Err(stay) => marked.request.answer(Outcome::Stopped(stay.into())),
            }
        }
        approved
    }

    async fn send(&self, lock: &GroupLock, batch: Vec<Marked>) {
        let Drainer { state, observer, .. } = self.drainer;
        let mut victims = Vec::new();
        for Marked { request, node } in &batch {
            victims.push(Victim {
                instance: request.removal.instance.clone(),
                node: Some(node.clone()),
                failed: false,
            });
        }
        state.record(|memory, _| {
            for victim in &victims {
                memory.deleting(&lock.group, &victim.instance, victim.node.as_deref());
            }
        });
        let result = self.cloud.remove(lock, victims).await;
        let answer = answer_of_deletion(&result, batch.len());
        state.record(|memory, now| {
            for marked in &batch {
                memory.deleted(&lock.group, &marked.request.removal.instance, &answer, now);
            }
        });

        let error = result.err().map(|error| error.message).unwrap_or_default();
        for Marked { request, .. } in batch {
            let removal = request.removal.clone();
            request.answer(match answer {
                Answer::Done => {
                    observer.happened(Happening::Removed(removal));
                    Outcome::Sent
                }
                // The machine may go at any time, so this is no cause to roll back: the node keeps its taint.
                Answer::Unknown => {
                    let cause = RemovalFailure::OutcomeUnknown(error.clone());
                    observer.happened(Happening::RemovalFailed { removal, cause });
                    Outcome::Sent
                }
                Answer::Postponed => Outcome::NotYet { cause: error.clone(), patience: WHILE_BUSY },
                Answer::Refused(_) => Outcome::Stopped(Stop::Failed(RemovalFailure::Cloud(error.clone()))),
            });
        }
    }
}
