//! Removes nodes. Each removal walks through the [`Step`]s in order.
//!
//! A failure rolls the removal back only if the machine is known to stand. If the cloud's reply is lost, the removal
//! ends here without a rollback: the node keeps its taint and its mark, the request is not repeated, and the planner's
//! `memory/deletion.rs` decides the rest from later reads of the cloud.
//!
//! The planner has chosen the node, the pods, their order and their grace periods. This code only checks that the
//! choice still holds.

mod checks;
mod deletion;
mod eviction;
mod surge;
mod taint;
#[cfg(test)]
mod tests;
mod wave;

use std::time::Duration;

use futures::FutureExt;
use model::{Name, Pod, Snapshot};
use planner::{Blame, Config, Drain, Plan, Removal, Stay};
use report::{Happening, RemovalFailure};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::sleep,
};

use self::{
    checks::SpentBudget,
    deletion::Deleter,
    taint::TaintLags,
    wave::{AskedToGo, Wave, await_siblings},
};
use crate::{
    DrainSettings, Observer, cloud::CloudAccess, decisions::Work, kubernetes::ClusterAccess, pause::PauseWatch,
    repairs::NodeRepairer, state::State,
};

/// How often the watches' view is looked at while waiting. It costs no request.
const POLL: Duration = Duration::from_millis(250);

/// What a removal does next.
#[derive(Clone, Debug, PartialEq)]
enum Step {
    /// Taint the node, give the scheduler time to see that, and wait for a turn to evict.
    Taint,
    /// Read the node and its pods live, and have the planner confirm that they may go. Move those that surge.
    Confirm,
    /// Evict the pods of one wave, waiting for those that may not go yet.
    Evict { wave: usize },
    /// Wait for the pods of that wave to end.
    AwaitPods { wave: usize },
    /// Wait for volumes to detach, and for other controllers to let go of the node.
    AwaitRelease,
    /// Evict the DaemonSet pods that go last, and give them a while to end.
    EvictDaemons,
    /// Mark the Node, look once more that it is empty, and ask the cloud to delete its machine.
    Delete,
    /// Take the marks off the node, and record the failure.
    RollBack(RemovalFailure),
    /// Someone else has deleted the Node or its machine, so there is nothing to roll back.
    Forget,
    /// Nothing is left to do here. If the cloud took the request, or may have, the node keeps its marks, and the
    /// planner follows the deletion by what later reads of the cloud show.
    Done,
}

/// Why a removal ends before the cloud has taken it.
#[derive(Clone, Debug)]
enum Stop {
    Failed(RemovalFailure),
    /// Someone else has deleted the Node or its machine.
    Gone,
}

impl Stop {
    fn drain_failed(cause: impl ToString) -> Self {
        Self::Failed(RemovalFailure::Drain(cause.to_string()))
    }
}

impl From<Stay> for Stop {
    fn from(stay: Stay) -> Self {
        if stay == Stay::BeingDeleted { Self::Gone } else { Self::Failed(RemovalFailure::Needed(stay)) }
    }
}

/// What it takes to empty a node. It cannot reach the cloud.
#[derive(Clone, Copy)]
pub(crate) struct Drainer<'a> {
    pub config: &'a Config,
    pub settings: &'a DrainSettings,
    pub state: &'a State<'a>,
    pub cluster: ClusterAccess<'a>,
    pub pause: PauseWatch<'a>,
    pub observer: &'a dyn Observer,
}

impl Drainer<'_> {
    /// How long to wait before asking again for something that a budget or a broken watch holds up.
    fn retry_pause(self) -> Duration {
        self.config.scan_interval.clamp(Duration::from_secs(1), Duration::from_secs(10))
    }
}

/// Runs all removals, and holds what they share.
pub(crate) struct Remover<'a> {
    drainer: Drainer<'a>,
    deleter: Deleter<'a>,
    repairer: &'a NodeRepairer<'a>,
    /// One permit for each removal that may be evicting at a time.
    turns: Semaphore,
    taint_lags: TaintLags,
    asked_to_go: AskedToGo,
}

/// What one removal carries from step to step.
struct Underway<'t> {
    removal: Removal,
    drain: Drain,
    /// The pods for which `drain` was planned.
    pods: Vec<Pod>,
    /// The uids of pods that will never be reported gone, and that the machine may therefore go under.
    abandoned: Vec<Name>,
    turn: Option<SemaphorePermit<'t>>,
}

impl Underway<'_> {
    fn new(removal: &Removal, plan: &Plan, snapshot: &Snapshot, config: &Config) -> Self {
        let pods = snapshot.cluster.pods_on(&removal.node).to_vec();
        let drain = match plan.drains.iter().find(|drain| drain.node == removal.node) {
            Some(drain) => drain.clone(),
            None => planner::plan_drain_in(&snapshot.cluster, removal, &pods, config),
        };
        Self { removal: removal.clone(), drain, pods, abandoned: Vec::new(), turn: None }
    }
}

impl<'a> Remover<'a> {
    pub(crate) fn new(drainer: Drainer<'a>, cloud: &'a CloudAccess<'a>, repairer: &'a NodeRepairer<'a>) -> Self {
        let parallelism = drainer.config.scale_down.max_drain_parallelism as usize;
        let turns = Semaphore::new(parallelism.clamp(1, Semaphore::MAX_PERMITS));
        Self {
            drainer,
            deleter: Deleter::new(drainer, cloud),
            repairer,
            turns,
            taint_lags: TaintLags::default(),
            asked_to_go: AskedToGo::default(),
        }
    }

    pub(crate) fn start<'w>(&'w self, plan: &Plan, snapshot: &Snapshot, work: &mut Work<'w>) {
        for removal in &plan.removals {
            let underway = Underway::new(removal, plan, snapshot, self.drainer.config);
            work.push(self.run(underway).boxed_local());
        }
    }

    async fn run<'t>(&'t self, mut underway: Underway<'t>) {
        self.drainer.observer.happened(Happening::RemovalBegun(underway.removal.clone()));
        let mut step = Step::Taint;
        while step != Step::Done {
            step = self.step(step, &mut underway).await;
        }
        self.asked_to_go.forget(&underway.removal.node);
    }

    /// Takes one step, and returns the next.
    async fn step<'t>(&'t self, step: Step, underway: &mut Underway<'t>) -> Step {
        // A pause cuts a drain short wherever it is. A call to the cloud has to be seen through, and so has a rollback.
        let can_be_cut_short = !matches!(step, Step::Delete | Step::RollBack(_) | Step::Forget | Step::Done);
        let outcome = tokio::select! {
            biased;
            pause = self.drainer.pause.until_paused(), if can_be_cut_short => Err(Stay::Paused { pause }.into()),
            outcome = self.try_step(step, underway) => outcome,
        };
        match outcome {
            Ok(next) => next,
            Err(Stop::Failed(cause)) => Step::RollBack(cause),
            Err(Stop::Gone) => Step::Forget,
        }
    }

    async fn try_step<'t>(&'t self, step: Step, underway: &mut Underway<'t>) -> Result<Step, Stop> {
        let drainer = self.drainer;
        let Underway { removal, drain, pods, abandoned, turn } = underway;
        match step {
            Step::Taint => {
                *turn = self.taint_and_take_turn(removal).await?;
                Ok(Step::Confirm)
            }
            Step::Confirm => {
                // The nodes of a replacement are drained in a row, so the one before may have used up a budget.
                let is_replaced = removal.cause.is_replacement();
                let spent_budget = if is_replaced { SpentBudget::Wait } else { SpentBudget::Stop };
                confirm(drainer, removal, spent_budget, drain, pods).await?;
                if await_siblings(drainer, drain, pods, &self.asked_to_go).await? {
                    confirm(drainer, removal, SpentBudget::Wait, drain, pods).await?;
                }
                drainer.state.with_memory(|memory| memory.evicting(&removal.node));
                if surge::move_single_replicas(drainer, removal, drain, pods, spent_budget).await? {
                    confirm(drainer, removal, SpentBudget::Wait, drain, pods).await?;
                }
                Ok(if drain.waves.is_empty() { Step::AwaitRelease } else { Step::Evict { wave: 0 } })
            }
            Step::Evict { wave } => {
                if wave > 0 {
                    checks::confirm_evictions(drainer, removal, SpentBudget::Wait, &[]).await?;
                }
                Wave { drainer, removal, asked_to_go: &self.asked_to_go }.evict(&drain.waves[wave], pods).await?;
                Ok(Step::AwaitPods { wave })
            }
            Step::AwaitPods { wave } => {
                abandoned.extend(eviction::await_pods(drainer, &removal.node, &drain.waves[wave]).await?);
                Ok(if wave + 1 < drain.waves.len() { Step::Evict { wave: wave + 1 } } else { Step::AwaitRelease })
            }
            Step::AwaitRelease => {
                if let Some(pod) = &removal.makes_way_for {
                    return Err(Stay::Receives { pod: pod.clone() }.into());
                }
                eviction::await_release(drainer, drain).await;
                Ok(Step::EvictDaemons)
            }
            Step::EvictDaemons => {
                // Every pod that had to move is gone. Waiting for the rest, or for the cloud, holds up no other drain.
                *turn = None;
                drainer.state.with_memory(|memory| memory.drained(&removal.node));
                eviction::evict_daemons(drainer, drain, pods).await;
                Ok(Step::Delete)
            }
            Step::Delete => {
                self.deleter.delete(removal, abandoned).await?;
                Ok(Step::Done)
            }
            Step::RollBack(cause) => {
                *turn = None;
                self.roll_back(removal, cause).await;
                Ok(Step::Done)
            }
            Step::Forget => {
                drainer.state.record(|memory, _| memory.node_vanished(&removal.node));
                Ok(Step::Done)
            }
            Step::Done => Ok(Step::Done),
        }
    }

    /// Every node of a plan is tainted at once, so that none gets another's pods. Each joins the queue for a turn
    /// before it is tainted, so that they evict in the plan's order. A node with no pod to move needs no turn.
    async fn taint_and_take_turn(&self, removal: &Removal) -> Result<Option<SemaphorePermit<'_>>, Stop> {
        let take_turn = async { Ok(if removal.moves.is_empty() { None } else { self.turns.acquire().await.ok() }) };
        let taint = async {
            // A repair that is under way could take the new taint off again.
            while self.repairer.is_repairing(&removal.node) {
                sleep(POLL).await;
            }
            taint::taint(self.drainer, removal).await?;
            taint::await_scheduler(self.drainer, &removal.node, &self.taint_lags).await;
            Ok::<(), Stop>(())
        };
        let (turn, ()) = tokio::try_join!(biased; take_turn, taint)?;
        Ok(turn)
    }

    async fn roll_back(&self, removal: &Removal, cause: RemovalFailure) {
        let blame = match cause {
            RemovalFailure::Needed(_) => Blame::Node,
            RemovalFailure::Cloud(_) => Blame::Group,
            RemovalFailure::Taint(_) | RemovalFailure::Drain(_) => Blame::Cluster,
            // No step stops with this. If one ever did, the taint would have to stay.
            RemovalFailure::OutcomeUnknown(_) => return,
        };
        let is_called_off = matches!(cause, RemovalFailure::Needed(Stay::Paused { .. } | Stay::NoLongerRetired));
        self.drainer.observer.happened(Happening::RemovalFailed { removal: removal.clone(), cause });
        self.repairer.restore(&removal.node, &removal.uid, |live| live.uid == removal.uid).await;
        self.drainer.state.record(|memory, now| {
            if is_called_off {
                memory.removal_called_off(&removal.group, &removal.node, self.drainer.config, now);
            } else {
                memory.removal_failed(&removal.group, &removal.node, blame, now);
            }
        });
    }
}

/// Confirms the evictions, and plans the drain anew if the node's `pods` have changed.
async fn confirm(
    drainer: Drainer<'_>,
    removal: &Removal,
    spent_budget: SpentBudget,
    drain: &mut Drain,
    pods: &mut Vec<Pod>,
) -> Result<(), Stop> {
    let live_pods = checks::confirm_evictions(drainer, removal, spent_budget, &[]).await?;
    if live_pods != *pods {
        *drain = planner::plan_drain_in(&drainer.cluster.watched(), removal, &live_pods, drainer.config);
        *pods = live_pods;
    }
    Ok(())
}
