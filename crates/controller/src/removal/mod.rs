//! Removes one node: taint, recheck, evict, wait for pods and volumes, recheck live, delete. Any failure rolls back.

mod checks;
mod deletion;
mod eviction;

use std::{collections::VecDeque, time::Duration};

pub(crate) use deletion::Drained;
use planner::{Blame, Removal, Stay};
use report::{Happening, RemovalFailure};
use tokio::time::{Instant, sleep};

use crate::{context::Context, marks, repairs};

/// How often the watches' view is looked at while waiting. It costs no request.
const POLL: Duration = Duration::from_millis(250);

/// Why a removal ends before the cloud has taken it.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    Failed(RemovalFailure),
    /// Someone else has deleted the Node or its machine.
    Gone,
}

impl Stop {
    fn drain(cause: impl ToString) -> Self {
        Self::Failed(RemovalFailure::Drain(cause.to_string()))
    }
}

impl From<Stay> for Stop {
    fn from(stay: Stay) -> Self {
        if stay == Stay::BeingDeleted { Self::Gone } else { Self::Failed(RemovalFailure::Needed(stay)) }
    }
}

pub(crate) async fn run(context: &Context, removal: Removal) {
    context.tell(Happening::RemovalBegun(removal.clone()));
    let cause = match remove(context, &removal).await {
        Ok(()) => return,
        Err(Stop::Gone) => return context.record(|memory, _| memory.node_vanished(&removal.node)),
        Err(Stop::Failed(cause)) => cause,
    };
    let blame = match cause {
        RemovalFailure::Needed(_) => Blame::Node,
        RemovalFailure::Cloud(_) | RemovalFailure::OutcomeUnknown(_) => Blame::Group,
        RemovalFailure::Taint(_) | RemovalFailure::Drain(_) => Blame::Cluster,
    };
    context.tell(Happening::RemovalFailed { removal: removal.clone(), cause });
    repairs::restore(context, &removal.node, &removal.uid, |live| live.uid == removal.uid).await;
    context.record(|memory, now| memory.removal_failed(&removal.group, &removal.node, blame, now));
}

async fn remove(context: &Context, removal: &Removal) -> Result<(), Stop> {
    // Every node of a plan is tainted at once, so that none gets another's pods. They evict in turn, in plan order.
    let turn = async { Ok(if removal.moves.is_empty() { None } else { context.drain_turns.acquire().await.ok() }) };
    let (turn, ()) = tokio::try_join!(biased; turn, taint(context, removal))?;
    let excused = eviction::empty_node(context, removal).await?;
    drop(turn);
    context.memory.borrow_mut().drained(&removal.node);
    deletion::delete(context, removal, excused).await
}

async fn taint(context: &Context, removal: &Removal) -> Result<(), Stop> {
    let settings = &context.parts.settings.drain;
    while context.mending.borrow().contains(&removal.node) {
        sleep(POLL).await;
    }
    let now = context.now();
    let edit = |node: &mut model::Node| {
        if node.uid == removal.uid {
            marks::taint_for_deletion(node, settings.cordon, now);
        }
    };
    let tainted = checks::persist(|| context.edit_node(&removal.node, &edit)).await;
    tainted
        .map_err(|error| Stop::Failed(RemovalFailure::Taint(error.to_string())))?
        .filter(|node| node.uid == removal.uid)
        .ok_or(Stop::Gone)?;
    context.tell(Happening::Tainted(removal.clone()));

    // The scheduler may bind pods to the node until it has seen the taint.
    let began = Instant::now();
    if !settings.dynamic_delay_after_taint {
        sleep(settings.delay_after_taint).await;
        return Ok(());
    }
    let unseen =
        || context.parts.store.cluster().nodes.get(&removal.node).is_some_and(|node| !node.has_deletion_taint());
    while unseen() && began.elapsed() < settings.max_eviction_time {
        sleep(POLL).await;
    }
    let slowest = context.taint_lags.borrow_mut().slowest_with(began.elapsed().max(POLL));
    tokio::time::sleep_until(began + slowest * 2).await;
    Ok(())
}

/// How long the taints of the last hour took to come back through the watch.
#[derive(Default)]
pub(crate) struct TaintLags(VecDeque<(Instant, Duration)>);

impl TaintLags {
    fn slowest_with(&mut self, lag: Duration) -> Duration {
        self.0.retain(|(at, earlier)| *earlier > lag && at.elapsed() < Duration::from_secs(3600));
        self.0.push_back((Instant::now(), lag));
        self.0.front().map_or(lag, |(_, slowest)| *slowest)
    }
}
