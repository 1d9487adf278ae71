//! The loop: wait for a cause, plan, and set the plan's work going.

use std::{cell::Cell, convert::Infallible, pin::pin, time::Duration};

use cluster::{Store, Waiting};
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use model::{Snapshot, Time};
use planner::{Config, Effort, Plan, Search};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::{
    Observer, Settings,
    answers::Answerer,
    consultation::Consultant,
    increase::Increaser,
    pause::PauseWatch,
    removal::Remover,
    repairs::{GroupRepairer, NodeRepairer},
    scans::Scanner,
    state::State,
    steering::Steerer,
};

/// Pods come in bursts. A decision waits this long after the last pod of one.
const QUIET: Duration = Duration::from_millis(100);
/// A decision waits at most this long after the first pod of a burst.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A search gives way to pending pods this often in a row. Then it runs to its end, or it might never.
const MAX_DEFERRALS: u32 = 8;

/// All that is under way. It makes progress while the loop waits for its next cause.
pub(crate) type Work<'w> = FuturesUnordered<LocalBoxFuture<'w, ()>>;

/// How work that is under way asks the loop for a decision.
#[derive(Default)]
pub(crate) struct Wakeups {
    decision: Notify,
    is_search_due: Cell<bool>,
}

impl Wakeups {
    pub(crate) fn ask_for_decision(&self) {
        self.decision.notify_one();
    }

    /// Decisions search for unneeded nodes from now on, until one search has run to its end.
    pub(crate) fn ask_for_search(&self) {
        self.is_search_due.set(true);
    }
}

pub(crate) struct Decider<'a> {
    pub consultant: &'a Consultant<'a>,
    pub config: &'a Config,
    pub settings: &'a Settings,
    pub state: &'a State<'a>,
    pub store: &'a Store,
    pub pause: PauseWatch<'a>,
    pub wakeups: &'a Wakeups,
    pub observer: &'a dyn Observer,
}

impl Decider<'_> {
    pub(crate) async fn run(&self, scanner: &Scanner<'_>, executor: &Executor<'_>) -> Infallible {
        let mut work = Work::new();
        // The scanner never ends, so there is always work to wait for.
        work.push(scanner.run().map(|never| match never {}).boxed_local());
        if self.config.scale_up.steer_pods {
            work.push(executor.steerer.run().map(|never| match never {}).boxed_local());
        }
        work.push(self.pause.run(self.wakeups).map(|never| match never {}).boxed_local());
        let mut deferrals = 0;
        loop {
            let mut cause = pin!(self.next_cause());
            loop {
                tokio::select! {
                    biased;
                    _ = work.next() => {}
                    () = &mut cause => break,
                }
            }
            if !self.state.has_read_cloud() {
                continue;
            }
            let began = Instant::now();
            let now = self.state.now();
            let pause = self.pause.current();
            self.state.with_memory(|memory| memory.set_pause(pause));
            let snapshot = self.state.snapshot(self.store.take());
            let plan = self.decide(&snapshot, now, &mut deferrals);
            self.consultant.start(&plan, &mut work);
            if !self.settings.dry_run {
                executor.start(&plan, &snapshot, &mut work);
            }
            self.state.save();
            self.observer.planned(&plan, &snapshot, began.elapsed());
        }
    }

    /// Returns after a read of the cloud, a refused request, or a burst of pending pods. Whatever the cause, a burst
    /// that has begun is waited out.
    async fn next_cause(&self) {
        loop {
            if self.settings.react_to_pods && self.state.has_read_cloud() && self.store.waiting().is_some() {
                break;
            }
            tokio::select! {
                biased;
                () = self.wakeups.decision.notified() => break,
                () = self.store.arrival() => {}
            }
        }
        while let Some(end) = self.store.waiting().map(end_of_burst)
            && end > Instant::now()
        {
            sleep_until(end).await;
        }
    }

    /// `deferrals` counts how often in a row the search that is due has given way.
    fn decide(&self, snapshot: &Snapshot, now: Time, deferrals: &mut u32) -> Plan {
        let began = Instant::now();
        let is_search_due = self.wakeups.is_search_due.get();
        let may_defer = *deferrals < MAX_DEFERRALS && !self.settings.dry_run;
        let search = if !is_search_due {
            Search::Never
        } else if may_defer {
            Search::UnlessBuying
        } else {
            Search::Always
        };
        let has_timed_out = || began.elapsed() > self.settings.search_timeout;
        let effort = Effort {
            search,
            stop_search: &|| has_timed_out() || (may_defer && self.pods_call_for_decision()),
            stop_packing: &|| began.elapsed() > self.settings.packing_timeout,
        };
        let plan = self.state.with_memory(|memory| planner::plan_with(snapshot, memory, self.config, now, &effort));

        if !is_search_due {
            return plan;
        }
        if plan.survey.is_none() {
            if !has_timed_out() {
                *deferrals += 1;
                return plan;
            }
            tracing::warn!(
                "the search for unneeded nodes took longer than --scale-down-simulation-timeout, so none is removed"
            );
        }
        *deferrals = 0;
        self.wakeups.is_search_due.set(false);
        plan
    }

    fn pods_call_for_decision(&self) -> bool {
        self.settings.react_to_pods && self.store.waiting().is_some_and(|burst| end_of_burst(burst) <= Instant::now())
    }
}

fn end_of_burst(burst: Waiting) -> Instant {
    (burst.last + QUIET).min(burst.first + LONGEST_WAIT)
}

/// Hands each action of a plan to the part that carries it out.
pub(crate) struct Executor<'a> {
    pub state: &'a State<'a>,
    pub increaser: Increaser<'a>,
    pub remover: Remover<'a>,
    pub group_repairer: GroupRepairer<'a>,
    pub node_repairer: &'a NodeRepairer<'a>,
    pub steerer: Steerer<'a>,
    pub answerer: Answerer<'a>,
}

impl Executor<'_> {
    /// The memory has learned of every action when this returns, so that the next decision cannot repeat one.
    fn start<'w>(&'w self, plan: &Plan, snapshot: &Snapshot, work: &mut Work<'w>) {
        self.state.with_memory(|memory| memory.begin(plan));
        self.increaser.start(plan, work);
        self.remover.start(plan, snapshot, work);
        self.group_repairer.start(plan, snapshot, work);
        self.node_repairer.start(plan, snapshot, work);
        self.steerer.follow(plan);
        self.answerer.start(plan, work);
    }
}
