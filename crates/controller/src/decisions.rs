//! The loop: wait for a cause, plan, and set the plan's work going.

use std::{convert::Infallible, time::Duration};

use cluster::Waiting;
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use model::{Snapshot, Time};
use planner::{Effort, Plan, Search};
use tokio::time::{Instant, sleep_until};

use crate::{context::Context, increase, readings, removal, repairs};

/// Pods come in bursts. A decision waits this long after the last, and at most the longer time after the first.
const QUIET: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A search gives way to pending pods this often in a row. Then it runs to its end, or it might never.
const MAX_DEFERRALS: u32 = 8;

pub(crate) type Work<'c> = FuturesUnordered<LocalBoxFuture<'c, ()>>;

pub(crate) async fn run(context: &Context) -> Infallible {
    let mut work = Work::new();
    work.push(readings::follow_cloud(context).map(|never| match never {}).boxed_local());
    let mut deferrals = 0;
    loop {
        let cause = next_cause(context);
        tokio::pin!(cause);
        loop {
            tokio::select! {
                biased;
                _ = work.next() => {}
                () = &mut cause => break,
            }
        }
        // The clock is read first, because a jump moves the times in the readings.
        let now = context.now();
        let Some(cloud) = context.readings.borrow().cloud().cloned() else { continue };
        let (began, snapshot) = (Instant::now(), Snapshot { cluster: context.parts.store.take(), cloud });
        let plan = decide(context, &snapshot, now, &mut deferrals);
        if !context.parts.settings.dry_run {
            carry_out(context, &plan, &snapshot, &mut work);
        }
        context.record(|_, _| ());
        context.parts.observer.planned(&plan, &snapshot, began.elapsed());
    }
}

fn due(waiting: Waiting) -> Instant {
    (waiting.last + QUIET).min(waiting.first + LONGEST_WAIT)
}

/// Returns after a read of the cloud, a refused request, or a burst of pending pods. A burst is always let finish.
async fn next_cause(context: &Context) {
    let store = &context.parts.store;
    let reacts = || context.parts.settings.react_to_pods && context.readings.borrow().cloud().is_some();
    while !(reacts() && store.waiting().is_some()) {
        tokio::select! {
            biased;
            () = context.reconsider.notified() => break,
            () = store.arrival() => {}
        }
    }
    while let Some(due) = store.waiting().map(due).filter(|due| *due > Instant::now()) {
        sleep_until(due).await;
    }
}

fn decide(context: &Context, snapshot: &Snapshot, now: Time, deferrals: &mut u32) -> Plan {
    let (parts, began) = (&context.parts, Instant::now());
    let may_defer = *deferrals < MAX_DEFERRALS && !parts.settings.dry_run;
    let search = match context.search_due.get() {
        false => Search::Never,
        true if may_defer => Search::UnlessBuying,
        true => Search::Always,
    };
    let timed_out = || began.elapsed() > parts.settings.search_timeout;
    let pods_wait =
        || parts.settings.react_to_pods && parts.store.waiting().is_some_and(|waiting| due(waiting) <= Instant::now());
    let effort = Effort {
        search,
        stop_search: &|| timed_out() || (may_defer && pods_wait()),
        stop_packing: &|| began.elapsed() > parts.settings.packing_timeout,
    };
    let plan = planner::plan_with(snapshot, &mut context.memory.borrow_mut(), &parts.config, now, &effort);
    if plan.survey.is_some() || timed_out() {
        *deferrals = 0;
        context.search_due.set(false);
    } else if search != Search::Never {
        *deferrals += 1;
    }
    if search != Search::Never && plan.survey.is_none() && timed_out() {
        tracing::warn!(
            "the search for unneeded nodes took longer than --scale-down-simulation-timeout, so none is removed"
        );
    }
    plan
}

/// The memory learns of every action here and now, before the next decision can be made.
fn carry_out<'c>(context: &'c Context, plan: &Plan, snapshot: &Snapshot, work: &mut Work<'c>) {
    context.memory.borrow_mut().begin(plan);
    work.extend(plan.scale_ups.iter().map(|scale_up| increase::start(context, scale_up, plan).boxed_local()));
    work.extend(plan.removals.iter().map(|removal| removal::run(context, removal.clone()).boxed_local()));
    repairs::start(context, &plan.repairs, snapshot, work);
}
