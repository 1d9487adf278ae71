//! The promises, checked against the truth at every plan and every write.
//!
//! Where no autoscaler could have known better, a check that fails is excused. [`Excuse`] lists every such case, and
//! the tally counts each use.

mod deletions;
mod orders;
mod pauses;
mod tally;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::Arc,
};

use model::{Name, Node, Pod, PodState, Role, SafeToEvict, Snapshot, Time, well_known::DELETION_REQUESTED};
use planner::{Plan, RemovalCause, Repair, ReplacementStage, Stay};
use report::{Happening, RemovalFailure};
use sandbox::{Event, Loss, Request, World, Write};
pub use tally::{Excuse, Tally};

use crate::run::START;

#[derive(Default)]
pub struct Judge {
    /// The first promise that was broken.
    pub violation: Option<String>,
    pub tally: Tally,
    pub trace: Option<Vec<String>>,
    /// The number of machines in each decision that bought any.
    pub purchases: Vec<u32>,
    pub last_write: Time,
    /// Whether the latest plan held a group back for its health.
    pub is_halted: bool,
    /// Nodes that an administrator has cordoned. The scenario says which.
    pub cordoned: BTreeSet<Name>,
    /// When the present doubt about the leadership began. The scenario says that too.
    pub doubt_began: Time,
    pause_began: Time,
    /// By node: the mark of a requested deletion, if the controller's last write left one.
    deletion_marks: BTreeMap<Name, Option<Name>>,
    /// When each group's target was last changed by something that the controller did not expect.
    surprises: BTreeMap<Name, Time>,
    /// When the write that the cloud has last carried out was sent.
    landing_write_sent: Time,
    /// From each last save to the kill that followed it.
    unsaved: Vec<RangeInclusive<Time>>,
    /// When the deletion of an instance was last sent, of those that the cloud took.
    deletions: BTreeMap<Name, Time>,
    /// The ids of the machines that were deleted without the controller's asking.
    lost: BTreeSet<Name>,
}

impl Judge {
    pub fn with_trace() -> Self {
        Self { trace: Some(Vec::new()), ..Self::default() }
    }

    pub fn note(&mut self, world: &World, line: impl std::fmt::Display) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:8.3} {line}", world.now().since(START).as_secs_f64()));
        }
    }

    pub fn violate(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    /// Records a check that has failed, with or without an excuse.
    pub fn fail(&mut self, excuse: Option<Excuse>, violation: String) {
        match excuse {
            Some(excuse) => self.tally.excuse(excuse),
            None => self.violate(violation),
        }
    }

    pub fn witness(&mut self, world: &World, event: &Event) {
        if self.violation.is_none() {
            self.note(world, event);
        }
        match *event {
            Event::Planned { plan, snapshot } => self.judge_plan(world, plan, snapshot),
            Event::Killed { saved } => {
                self.tally.count("kills");
                self.unsaved.push(saved.unwrap_or_default()..=world.now());
            }
            Event::NodeEdited { before, after, sent } => {
                self.check_leadership(world, sent);
                self.check_cordon(before, after);
                self.deletion_marks
                    .insert(after.name.clone(), after.annotations.get(DELETION_REQUESTED).map(Name::from));
            }
            Event::NodeDeleted { node, sent } => {
                self.check_leadership(world, sent);
                self.check_node_deletion(world, node);
            }
            Event::Eviction { pod, is_allowed, sent, .. } => {
                self.check_leadership(world, sent);
                self.check_eviction_against_pause(world, sent);
                self.check_eviction(world, pod, is_allowed);
            }
            Event::PodNominated { sent, .. } => {
                self.check_leadership(world, sent);
                self.tally.count("nominations");
            }
            Event::WriteSent(write) => self.judge_request(world, write),
            Event::WriteLands(write) => self.judge_landing(world, write),
            Event::MachineMade(machine) if machine.is_from_outside => self.surprise(world, &machine.group),
            Event::MachineLost { machine, cause } => {
                let excuse = self.excuse_for_costly_cancel(world, &machine.group);
                self.surprise(world, &machine.group);
                self.lost.extend([machine.instance.clone(), machine.provider_id.clone()]);
                if cause == Loss::CancelRacedLaunch {
                    self.fail(excuse, format!("a cancellation cost the machine {}", machine.name));
                }
            }
            Event::Reported(Happening::RemovalFailed { cause, .. }) => {
                self.tally.count("removals rolled back");
                if matches!(cause, RemovalFailure::Needed(Stay::Paused { .. })) {
                    self.tally.count("drains that a pause rolled back");
                }
            }
            Event::Reported(Happening::Removed(removal)) => match removal.cause {
                RemovalCause::Retired => self.tally.count("retired nodes removed"),
                RemovalCause::Outdated => self.tally.count("outdated nodes removed"),
                RemovalCause::Expired => self.tally.count("expired nodes removed"),
                _ => {}
            },
            Event::PodPreempted { .. } => self.tally.count("preemptions"),
            _ => {}
        }
    }

    fn judge_plan(&mut self, world: &World, plan: &Plan, snapshot: &Snapshot) {
        self.tally.count("plans");
        self.is_halted = plan.cluster.halt.is_some() || plan.groups.iter().any(|group| !group.healthy);
        if plan.cluster.halt.is_some() {
            self.tally.count("plans during a halt");
        }
        if world.now() < world.faults.leadership_in_doubt_until {
            self.tally.count("plans with the leadership in doubt");
        }
        if plan.replacement.as_ref().is_some_and(|status| status.stage == ReplacementStage::Begun) {
            self.tally.count("replacements");
        }
        if plan.repairs.iter().any(|repair| matches!(repair, Repair::RestoreNode { .. })) {
            self.tally.count("plans that restore a node");
        }
        if !plan.scale_ups.is_empty() {
            self.purchases.push(plan.scale_ups.iter().map(|scale_up| scale_up.count()).sum());
            self.check_purchase(world, plan, snapshot);
        }
        for pod in snapshot.cluster.unbound_pods.values() {
            let is_victim = |other: &Pod| other.is_terminating() && other.class.priority < pod.class.priority;
            if let PodState::Nominated(node) = &pod.state
                && pod.class.priority >= world.config.pods.expendable_cutoff
                && (!world.config.scale_up.steer_pods || snapshot.cluster.pods_on(node).iter().any(is_victim))
                && plan.removals.iter().any(|removal| removal.node == *node)
            {
                self.violate(format!("{node} is removed while {} is preempting there", pod.name));
            }
        }
        let is_idle = plan.scale_ups.is_empty()
            && plan.removals.is_empty()
            && plan.placements.is_empty()
            && plan.repairs.is_empty();
        if !is_idle && let Err(fault) = checker::check(&self.with_own_marks(snapshot), &world.config, plan) {
            self.violate(format!("the checker refuses a plan: {fault}"));
        }
    }

    /// The controller knows of the deletions that it has requested, also before its watch shows their marks on the
    /// Nodes. The checker has only the marks to go by, so it is given them as they were written.
    fn with_own_marks(&self, snapshot: &Snapshot) -> Snapshot {
        let mut snapshot = snapshot.clone();
        for (name, node) in Arc::make_mut(&mut snapshot.cluster.nodes) {
            if let Some(Some(mark)) = self.deletion_marks.get(name) {
                Arc::make_mut(node).annotations.insert(DELETION_REQUESTED, mark.clone());
            }
        }
        snapshot
    }

    fn judge_request(&mut self, world: &World, write: &Write) {
        self.last_write = world.now();
        self.check_leadership(world, write.sent);
        self.check_write_against_pause(world, write);
        match &write.request {
            Request::Increase(count) => self.check_increase(world, write, *count),
            Request::Remove(victims) => self.check_deletion_request(world, write, victims),
            Request::Cancel(count) => self.check_cancel(world, write, *count),
        }
    }

    fn judge_landing(&mut self, world: &World, write: &Write) {
        self.landing_write_sent = write.sent;
        if let Request::Remove(victims) = &write.request {
            self.check_deletion_landing(world, write, victims);
        } else if orders::lands_late(world, write) || self.was_unsaved(write.sent) {
            self.surprise(world, &write.group);
        }
    }

    fn surprise(&mut self, world: &World, group: &Name) {
        self.surprises.insert(group.clone(), world.now());
    }

    /// Whether what the controller did at that time was lost in a kill.
    fn was_unsaved(&self, time: Time) -> bool {
        self.unsaved.iter().any(|window| window.contains(&time))
    }

    /// A write that set off at the very moment at which the doubt began was let through just before.
    fn check_leadership(&mut self, world: &World, sent: Time) {
        if self.doubt_began < sent && sent < world.faults.leadership_in_doubt_until {
            self.violate("a write was sent while another process might have been leading".to_owned());
        }
    }

    fn check_cordon(&mut self, before: &Node, after: &Node) {
        if self.cordoned.contains(&after.name) && before.unschedulable && !after.unschedulable {
            self.violate(format!("an administrator's cordon of {} was undone", after.name));
        }
    }

    fn check_eviction(&mut self, world: &World, pod: &Pod, is_allowed: bool) {
        self.last_write = world.now();
        self.tally.count(match pod.policy.role {
            _ if !is_allowed => "evictions that a budget refused",
            Role::Ordinary => "evictions",
            Role::Daemon | Role::Mirror => "evictions of DaemonSet pods",
        });
        if pod.policy.safe_to_evict == Some(SafeToEvict::No) {
            self.violate(format!("the protected pod {} was evicted", pod.name));
        }
        if is_allowed && is_last_ready_replica(world, pod) {
            self.violate(format!("{} was evicted as the last ready replica of its app", pod.name));
        }
    }

    fn check_node_deletion(&mut self, world: &World, node: &Node) {
        self.tally.count("leftover Nodes deleted");
        if world.machine_of(&node.name).is_some_and(|machine| machine.deleted.is_none()) {
            self.violate(format!("the Node {} was deleted while its machine runs", node.name));
        }
    }
}

fn is_last_ready_replica(world: &World, pod: &Pod) -> bool {
    let Some(app) = world.apps().find(|app| pod.policy.owner.as_ref().is_some_and(|owner| owner.name == app.name))
    else {
        return false;
    };
    let mut serving = world.pods_of(&app.name).filter(|pod| world.is_ready(pod) && !pod.is_terminating());
    let counts = pod.policy.role == Role::Ordinary && pod.class.priority >= world.config.pods.expendable_cutoff;
    counts && app.replicas > 1 && serving.next().is_some_and(|only| only.uid == pod.uid) && serving.next().is_none()
}
