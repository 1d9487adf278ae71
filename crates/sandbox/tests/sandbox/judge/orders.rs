//! No bound is passed, nothing is bought that is already on its way, and no sound order is cancelled.

use std::time::Duration;

use model::{Name, PodState, Role, Snapshot, Taint, Time};
use planner::{Plan, ScaleUpCause};
use sandbox::{Fate, Machine, Request, StockOut, World, Write};

use super::{Excuse, Judge};
use crate::run::seconds;

/// How long a change from outside may keep the controller from knowing a group's size.
const SURPRISE_LASTS: Duration = seconds(120);
/// How long a restarted controller is given to find a machine, once it is listed and its group can be read.
const TIME_TO_FIND: Duration = seconds(30);
/// An order this close to its deadline may be given up by the controller's reckoning.
const MARGIN: Duration = seconds(15);

/// Whether a write takes longer to land than the controller waits for a change of the target.
pub fn lands_late(world: &World, write: &Write) -> bool {
    write.lands.is_some_and(|lands| is_past_patience(world, write, lands))
}

/// Whether the controller has by now had to decide that a write which has yet to land has failed.
fn is_overdue(world: &World, write: &Write) -> bool {
    is_past_patience(world, write, world.now())
}

fn is_past_patience(world: &World, write: &Write, at: Time) -> bool {
    let patience = (world.config.scan_interval * 3).max(seconds(10)).max(world.request_lag);
    at.since(write.sent) + sandbox::STEP > patience
}

/// A group's size once the cloud has done all that it was asked. A cancellation may come to nothing.
pub fn final_size(world: &World, group: &str) -> i64 {
    let mut size = world.live_machines(group).filter(|machine| !is_doomed(world, machine)).count() as i64;
    for write in world.queued_writes().iter().filter(|write| &*write.group == group) {
        if let Request::Increase(count) = write.request {
            size += i64::from(count);
        }
    }
    size
}

/// Whether a deletion of the machine has yet to land.
pub fn is_doomed(world: &World, machine: &Machine) -> bool {
    world.queued_writes().iter().any(|write| match &write.request {
        Request::Remove(victims) => {
            victims.iter().any(|victim| victim.instance == machine.instance || victim.instance == machine.provider_id)
        }
        Request::Increase(_) | Request::Cancel(_) => false,
    })
}

fn is_in_time(world: &World, ordered: Time) -> bool {
    world.now().since(ordered) + MARGIN < world.config.nodes.provision_time
}

/// Whether, for all that anyone can tell, a machine that the controller ordered will soon take pods.
fn is_coming(world: &World, machine: &Machine) -> bool {
    let is_starting = match world.cluster().nodes.get(&machine.name) {
        None => machine.registered.is_none(),
        Some(node) => {
            let is_sound = machine.fate == Fate::Boots && machine.has_kubelet && !node.unschedulable;
            is_sound && !node.has_deletion_taint() && node.taints.iter().any(Taint::is_hard)
        }
    };
    is_starting
        && !matches!(machine.fate, Fate::SoldOut | Fate::AwaitsStock)
        && !machine.is_from_outside
        && !is_doomed(world, machine)
        && is_in_time(world, machine.ordered)
}

/// Machines of one group that are on their way.
struct Coming {
    group: Name,
    count: u32,
    /// Why the controller may not know of them.
    excuse: Option<Excuse>,
}

impl Judge {
    /// Why the controller may be wrong about a group's size.
    pub(super) fn excuse_for_size(&self, world: &World, group: &str) -> Option<Excuse> {
        for write in world.queued_writes().iter().filter(|write| &*write.group == group) {
            if matches!(write.request, Request::Remove(_)) {
                continue;
            }
            if is_overdue(world, write) {
                return Some(Excuse::LateWrite);
            }
            if self.was_unsaved(write.sent) {
                return Some(Excuse::UnsavedRequest);
            }
        }
        self.was_surprised(world, group).then_some(Excuse::SurprisingResize)
    }

    /// A cancellation that finds no order left may cost a machine if a launch succeeded after the controller's last
    /// read. One that merely repeats another has no excuse.
    pub(super) fn excuse_for_costly_cancel(&self, world: &World, group: &str) -> Option<Excuse> {
        let last_read = self.landing_write_sent - TIME_TO_FIND;
        let mut machines = world.machines().values().filter(|machine| &*machine.group == group);
        if machines.any(|machine| machine.listed >= Some(last_read)) {
            return Some(Excuse::CancelRacedLaunch);
        }
        self.was_unsaved_near(self.landing_write_sent, world).then_some(Excuse::UnsavedRequest)
    }

    /// Whether a kill may have lost another request that was sent within the provisioning time of this moment.
    fn was_unsaved_near(&self, moment: Time, world: &World) -> bool {
        let reach = world.config.nodes.provision_time;
        self.unsaved.iter().any(|window| *window.start() <= moment + reach && moment - reach <= *window.end())
    }

    fn was_surprised(&self, world: &World, group: &str) -> bool {
        self.surprises.get(group).is_some_and(|at| world.now().since(*at) <= SURPRISE_LASTS)
    }

    /// `listed` is `None` for machines that are not listed, or not even made.
    fn excuse_for_order(&self, world: &World, group: &str, ordered: Time, listed: Option<Time>) -> Option<Excuse> {
        let pool = &world.pools()[group];
        let could_be_found =
            listed.is_some_and(|listed| listed.max(pool.unreadable_until) + TIME_TO_FIND < world.now());
        if could_be_found {
            return self.was_surprised(world, group).then_some(Excuse::SurprisingResize);
        }
        let may_show_failure = pool.sold_out_until.max(pool.unreadable_until) + TIME_TO_FIND * 2 > ordered;
        if self.was_unsaved(ordered) {
            Some(Excuse::UnsavedRequest)
        } else if pool.habits.stock_out == StockOut::LaunchFailure && pool.sold_out_until > Time(0) && may_show_failure
        {
            Some(Excuse::LaunchFailure)
        } else {
            self.was_surprised(world, group).then_some(Excuse::SurprisingResize)
        }
    }

    fn coming(&self, world: &World) -> Vec<Coming> {
        let mut coming = Vec::new();
        for machine in world.machines().values() {
            if machine.deleted.is_none() && is_coming(world, machine) {
                let excuse = self.excuse_for_order(world, &machine.group, machine.ordered, machine.listed);
                coming.push(Coming { group: machine.group.clone(), count: 1, excuse });
            }
        }
        for write in world.queued_writes() {
            if let Request::Increase(count) = write.request {
                let mut excuse = self.excuse_for_order(world, &write.group, write.sent, None);
                if is_overdue(world, write) {
                    excuse = Some(Excuse::LateWrite);
                }
                coming.push(Coming { group: write.group.clone(), count, excuse });
            }
        }
        coming
    }

    pub(super) fn check_increase(&mut self, world: &World, write: &Write, count: u32) {
        self.tally.count("increases");
        let group = &write.group;
        if final_size(world, group) + i64::from(count) > world.pools()[group].described.max.into() {
            self.fail(self.excuse_for_size(world, group), format!("{group} was asked to grow past its maximum"));
        }
    }

    /// A plan buys no machine that those on their way would leave empty. Room can be counted that simply only where
    /// all waiting pods take one core and have no rules, so other plans are left to the checker.
    pub(super) fn check_purchase(&mut self, world: &World, plan: &Plan, snapshot: &Snapshot) {
        let mut waiting = 0;
        for pod in snapshot.cluster.unbound_pods.values().filter(|pod| pod.policy.role == Role::Ordinary) {
            let class = &pod.class;
            let is_plain = class.spread.is_empty()
                && class.affinity.is_empty()
                && class.anti_affinity.is_empty()
                && class.claims.is_empty()
                && class.node_rules == Default::default();
            if !is_plain || class.requests.cpu() != 1000 || class.requests.gpus() > 0 {
                return self.tally.count("unchecked: purchases for pods whose room cannot be counted");
            }
            waiting += match &pod.state {
                PodState::Unschedulable => 1,
                // Its node's room is counted below if that is still on its way, so the pod has to be counted too.
                PodState::Nominated(node) => u32::from(
                    !snapshot.cluster.nodes.contains_key(node)
                        || world.machine_of(node).is_some_and(|machine| is_coming(world, machine)),
                ),
                _ => 0,
            };
        }
        for headroom in &world.config.capacity.headroom {
            let is_plain = headroom.during.is_empty() && headroom.label_keys().next().is_none();
            match headroom.replicas {
                Some(replicas) if is_plain && headroom.requests.cpu() == 1000 => waiting += replicas,
                _ => return self.tally.count("unchecked: purchases for pods whose room cannot be counted"),
            }
        }
        let daemons: i64 = world.cluster().daemon_sets.values().map(|set| set.pod.class.requests.cpu()).sum();
        let slots = |group: &Name| ((world.pools()[group].real.template.allocatable.cpu() - daemons) / 1000) as u32;
        let for_pods = || plan.scale_ups.iter().filter(|scale_up| scale_up.cause == ScaleUpCause::PendingPods);
        let Some(largest) = for_pods().map(|scale_up| slots(&scale_up.group)).max() else { return };
        let bought: u32 = for_pods().map(|scale_up| slots(&scale_up.group) * scale_up.count()).sum();
        self.tally.count("purchases checked against the orders");

        let coming = self.coming(world);
        let room = |coming: &Coming| coming.count * slots(&coming.group);
        let is_too_much = |on_its_way: u32| on_its_way + bought - largest >= waiting;
        if !is_too_much(coming.iter().map(room).sum()) {
            return;
        }
        let known: u32 = coming.iter().filter(|coming| coming.excuse.is_none()).map(room).sum();
        let mut excuse = None;
        if !is_too_much(known) {
            excuse = coming.iter().find_map(|coming| coming.excuse);
        } else if world.now() <= world.faults.clock_skew.until + world.config.nodes.provision_time {
            excuse = Some(Excuse::WrongClock);
        }
        self.fail(excuse, format!("room for {bought} was bought for {waiting} pods, with room for {known} on its way"));
    }

    /// The cloud chooses what a lower target costs, so only orders that will not be served may be at stake.
    pub(super) fn check_cancel(&mut self, world: &World, write: &Write, count: u32) {
        self.tally.count("cancels");
        let group = &write.group;
        for machine in world.live_machines(group) {
            if machine.listed.is_none() && is_coming(world, machine) {
                let excuse = self.excuse_for_order(world, group, machine.ordered, None);
                self.fail(excuse, format!("an order was cancelled while {} was still coming", machine.name));
            }
        }
        if final_size(world, group) - i64::from(count) < world.pools()[group].described.min.into() {
            self.fail(self.excuse_for_size(world, group), format!("{group} was asked to cancel below its minimum"));
        }
    }
}
