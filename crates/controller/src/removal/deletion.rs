//! Asks the cloud to delete drained nodes. Those of one group that are ready at the same time go in one call.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use model::{Name, Node};
use planner::{Answer, Removal, Stay};
use provider::Victim;
use report::{Happening, RemovalFailure};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{Stop, checks, eviction::is_drained};
use crate::{context::Context, marks, repairs::deletion_answer};

/// How long a drained node waits for a cloud that is busy with another change.
const WHILE_BUSY: Duration = Duration::from_secs(300);

pub(crate) struct Drained {
    removal: Removal,
    excused: Vec<Name>,
    reply: oneshot::Sender<Attempt>,
}

enum Attempt {
    /// The cloud took the request, or may have.
    Sent,
    /// Why not, and for how long that may go on.
    NotYet(String, Duration),
    Stopped(Stop),
}

pub(super) async fn delete(context: &Context, removal: &Removal, excused: Vec<Name>) -> Result<(), Stop> {
    let (lane, began) = (context.lane(&removal.group), Instant::now());
    loop {
        let (reply, mut attempt) = oneshot::channel();
        lane.drained.borrow_mut().push(Drained { removal: removal.clone(), excused: excused.clone(), reply });
        // Even with no interval set, nodes that were tainted together are given a moment to arrive together.
        sleep(context.parts.settings.drain.batch_interval.max(super::POLL)).await;
        let turn = lane.turn.lock().await;
        let attempt = match attempt.try_recv() {
            Ok(attempt) => Ok(attempt),
            Err(_) => {
                send(context, &removal.group, lane.drained.take()).await;
                attempt.try_recv()
            }
        };
        drop(turn);
        match attempt.map_err(Stop::drain)? {
            Attempt::Sent => return Ok(()),
            Attempt::Stopped(stop) => return Err(stop),
            Attempt::NotYet(cause, patience) if began.elapsed() > patience => {
                return Err(Stop::Failed(RemovalFailure::Cloud(cause)));
            }
            Attempt::NotYet(..) => sleep(checks::retry_pause(context)).await,
        }
    }
}

async fn send(context: &Context, group: &Name, batch: Vec<Drained>) {
    if context.memory.borrow().is_increasing(group) {
        let not_yet = || Attempt::NotYet("a request for more machines has not shown yet".to_owned(), WHILE_BUSY);
        return batch.into_iter().for_each(|drained| drop(drained.reply.send(not_yet())));
    }
    let looks = join_all(batch.iter().map(|drained| last_look(context, drained))).await;
    let empty: Vec<(Drained, Node)> = batch
        .into_iter()
        .zip(looks)
        .filter_map(|(drained, look)| drained.go_on(look.map_err(Attempt::Stopped)))
        .collect();

    let (now, snapshot) = (context.now(), context.snapshot());
    let removals: Vec<&Removal> = empty.iter().map(|(drained, _)| &drained.removal).collect();
    let verdicts =
        planner::recheck_deletion(&snapshot, &context.memory.borrow(), &context.parts.config, &removals, now);
    drop(snapshot);
    let approve = |((drained, node), verdict): ((Drained, Node), Result<(), Stay>)| {
        drained.go_on(verdict.map(|()| Arc::new(node)).map_err(|stay| match stay {
            Stay::GroupUnreadable { error } => Attempt::NotYet(error, checks::retry_pause(context) * 6),
            stay => Attempt::Stopped(stay.into()),
        }))
    };
    let approved: Vec<(Drained, Arc<Node>)> = empty.into_iter().zip(verdicts).filter_map(approve).collect();
    if approved.is_empty() {
        return;
    }

    let victim = |(drained, node): &(Drained, Arc<Node>)| Victim {
        instance: drained.removal.instance.clone(),
        node: Some(node.clone()),
        failed: false,
    };
    let victims: Vec<Victim> = approved.iter().map(victim).collect();
    context.record(|memory, _| {
        victims.iter().for_each(|victim| memory.deleting(group, &victim.instance, victim.node.as_deref()))
    });
    let result = context.write(group, |cloud, group| async move { cloud.remove(&group, &victims).await }).await;
    let (answer, error) =
        (deletion_answer(&result, approved.len()), result.err().map(|error| error.message).unwrap_or_default());
    context.record(|memory, now| {
        approved.iter().for_each(|(drained, _)| memory.deleted(group, &drained.removal.instance, &answer, now))
    });
    for (Drained { removal, reply, .. }, _) in approved {
        let attempt = match answer {
            Answer::Done => {
                context.tell(Happening::Removed(removal));
                Attempt::Sent
            }
            Answer::Unknown => {
                context
                    .tell(Happening::RemovalFailed { removal, cause: RemovalFailure::OutcomeUnknown(error.clone()) });
                Attempt::Sent
            }
            Answer::Postponed => Attempt::NotYet(error.clone(), WHILE_BUSY),
            Answer::Refused(_) => Attempt::Stopped(Stop::Failed(RemovalFailure::Cloud(error.clone()))),
        };
        drop(reply.send(attempt));
    }
}

impl Drained {
    /// Passes a check, or leaves the batch with its answer.
    fn go_on<T>(self, check: Result<T, Attempt>) -> Option<(Self, T)> {
        match check {
            Ok(value) => Some((self, value)),
            Err(attempt) => {
                drop(self.reply.send(attempt));
                None
            }
        }
    }
}

/// Marks the Node, so that no later process deletes its machine again, and makes sure that it is still empty.
async fn last_look(context: &Context, Drained { removal, excused, .. }: &Drained) -> Result<Node, Stop> {
    let now = context.now();
    let mark = |node: &mut Node| {
        if node.uid == removal.uid && node.has_deletion_taint() {
            marks::request_deletion(node, now);
        }
    };
    let node = checks::confirm(
        checks::persist(|| context.edit_node(&removal.node, &mark)).await.map_err(Stop::drain)?,
        removal,
    )?;
    let pods = context.parts.api.pods_on(&removal.node).await.map_err(Stop::drain)?;
    match pods.iter().find(|pod| is_drained(context, pod) && !excused.contains(&pod.uid)) {
        Some(pod) => Err(Stay::Receives { pod: pod.key() }.into()),
        None => Ok(node),
    }
}
