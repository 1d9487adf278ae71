//! Works out each group's size, and how many machines are on their way to it.
//!
//! A machine on its way is in one of three places, and [`super::tracker`] follows it through them:
//!
//! ```text
//! target = registered + unregistered + unlisted     the cloud's target, less our open deletions
//!
//! unshown        in an increase of ours that the target does not show yet
//! unlisted       counted by the target, but not in the cloud's list
//! unregistered   in the list, but without a Node
//!
//! expected = unshown + the unlisted and unregistered machines that have not been given up
//! ```
//!
//! All but `unshown` follow from the cloud and the cluster, so they survive restarts and resizes by others.
//!
//! Whether an increase shows is judged by the *gross size*: the target plus all machines that we have ever taken from
//! it. Our own deletions do not change that, so they cannot hide an increase.

use model::{Instance, InstanceState, Role, Time};

use super::{
    Cleanup, Inventory, MatchedGroup, cleanup, deletions::Remaining, matching::can_back_a_claim, tracker::OrderTracker,
};
use crate::{
    Memory, ScaleUpFailure,
    index::{ByGroup, ByNode},
    memory::{ClusterTime, Deletions, GroupMemory, LastRead, MachineState, Orders},
};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    /// The cloud's target, with our open increases and deletions laid over it.
    pub target: u32,
    /// The most that the cloud may be counting against the maximum.
    pub ceiling: u32,
    /// The machines that both the target and a Node vouch for. Removals may take this down to the minimum.
    pub certain: u32,
    /// The machines that have not joined, and still may.
    pub expected: u32,
    /// The listed machines that are awaited.
    pub unregistered: u32,
    /// The listed machines that are overdue.
    pub long_unregistered: u32,
    /// The machines in the target whose Node was deleted. They are not expected, and do not make up the minimum.
    pub forsaken: u32,
}

/// What came of following one group's orders.
pub(super) struct Followed {
    pub size: Size,
    pub cleanup: Option<Cleanup>,
    pub failures: Vec<ScaleUpFailure>,
}

pub(super) fn follow(
    inventory: &Inventory,
    remaining: &ByGroup<Option<Remaining>>,
    going: &ByNode<bool>,
    memory: &mut Memory,
) -> ByGroup<Followed> {
    let newest_stray = inventory.strays().filter(|node| node.ready).map(|node| ClusterTime(node.created)).max();
    let mut followed = ByGroup::new();
    for (group, remaining) in inventory.groups.iter().zip(remaining) {
        let group_memory = memory.group(group.id());
        followed.push(match remaining {
            Some(remaining) => {
                let failures = follow_group(inventory, group, remaining, going, group_memory);
                note_strays(inventory, group, newest_stray, &mut group_memory.orders);
                let nodeless = nodeless_machines(inventory, group, &group_memory.deletions);
                Followed {
                    size: size(group, remaining, registered(group, going), &nodeless, group_memory),
                    cleanup: cleanup::find(inventory, group, remaining, going, &nodeless, group_memory),
                    failures,
                }
            }
            None => {
                let size = remembered_size(inventory, group, &group_memory.orders);
                Followed { size, cleanup: None, failures: Vec::new() }
            }
        });
    }
    followed
}

/// Shows the read to the group's increases and machines, and backs the group off for those that have failed.
fn follow_group(
    inventory: &Inventory,
    group: &MatchedGroup,
    remaining: &Remaining,
    going: &ByNode<bool>,
    memory: &mut GroupMemory,
) -> Vec<ScaleUpFailure> {
    let now = inventory.now;
    if memory.orders.last_read.is_none() {
        // An earlier process may have sent a repair that does not show yet.
        memory.repaired_at = Some(now);
    }
    let gross = i64::from(remaining.target) + memory.deletions.taken;
    let without_node = remaining.target.saturating_sub(registered(group, going));
    let nodeless = nodeless_machines(inventory, group, &memory.deletions);

    let mut tracker = OrderTracker::new(inventory, group, gross, &mut memory.orders);
    tracker.follow_increases(remaining.may_hide_increase);
    tracker.follow_unlisted(remaining.target.saturating_sub(remaining.listed));
    tracker.follow_unregistered(&nodeless, without_node, &memory.deletions);
    let coming = tracker.count_new_machines(without_node);
    let failures = tracker.into_failures();
    memory.orders.last_read = Some(LastRead { gross, coming });
    let registered = group.members.iter().filter_map(|member| inventory.nodes[*member].instance);
    memory.orders.registered = registered.map(|instance| instance.id.clone()).collect();

    let is_first_failure = memory.backoff.is_none();
    for (position, failed) in failures.all.iter().enumerate() {
        memory.back_off(failed.failure.clone(), &inventory.config.health, now);
        if position == 0
            && is_first_failure
            && failures.first_may_be_lost_request
            && let Some(backoff) = &mut memory.backoff
        {
            // The group may not be at fault. Others now come first, but if none fits it is asked again at once.
            backoff.until = now;
        }
    }
    failures.all
}

/// How many of the group's Nodes count.
fn registered(group: &MatchedGroup, going: &ByNode<bool>) -> u32 {
    group.members.iter().filter(|member| !going[**member]).count() as u32
}

/// The listed machines that are not being deleted, and that neither have a Node nor stand for one that is claimed.
pub(super) fn nodeless_machines<'a>(
    inventory: &Inventory,
    group: &MatchedGroup<'a>,
    deletions: &Deletions,
) -> Vec<&'a Instance> {
    let mut claimed = group.members.iter().filter(|member| inventory.nodes[**member].instance.is_none()).count();
    let mut machines = Vec::new();
    for &instance in &group.nodeless {
        if instance.state == InstanceState::Deleting || deletions.contains(&instance.id) {
            continue;
        }
        if claimed > 0 && can_back_a_claim(instance) {
            claimed -= 1;
        } else {
            machines.push(instance);
        }
    }
    machines
}

/// At a moment when each of the group's machines has its Node, no stray is one of them, or of any later one.
fn note_strays(inventory: &Inventory, group: &MatchedGroup, newest_stray: Option<ClusterTime>, orders: &mut Orders) {
    let is_read_recent = inventory.now.since(group.reading.at) < group.reading.settle_time;
    if is_read_recent && group.nodeless.is_empty() && orders.unlisted.is_empty() && orders.increases.is_empty() {
        orders.newest_stray = newest_stray;
    }
}

fn size(
    group: &MatchedGroup,
    remaining: &Remaining,
    registered: u32,
    nodeless: &[&Instance],
    memory: &GroupMemory,
) -> Size {
    let orders = &memory.orders;
    let gross = i64::from(remaining.target) + memory.deletions.taken;
    let unshown = orders.increases.last().map_or(0, |last| (last.gross_after - gross).clamp(0, u32::MAX.into()) as u32);
    let count = |state| nodeless.iter().filter(|instance| orders.state_of(instance) == state).count() as u32;
    let unregistered = count(MachineState::Awaited);
    let mut forsaken = 0;
    let mut awaited = orders.unlisted_awaited();
    for machine in nodeless.iter().filter_map(|instance| orders.unregistered.get(&instance.id)) {
        if machine.is_forsaken(&group.reading) {
            forsaken += 1;
        } else if !machine.is_given_up() {
            awaited += 1;
        }
    }
    let without_node = remaining.target.saturating_sub(registered);
    Size {
        target: remaining.target.saturating_add(unshown),
        ceiling: remaining.target.max(group.group.target).saturating_add(unshown),
        certain: remaining.target.min(registered),
        expected: awaited.min(without_node).saturating_add(unshown),
        forsaken: forsaken.min(without_node),
        unregistered,
        long_unregistered: count(MachineState::Overdue),
    }
}

/// After a restart, while the group cannot be read, what was on order still is. Its nodes cannot be told from strays,
/// but only young strays that run no ordinary pod can be the ones that were starting.
fn remembered_size(inventory: &Inventory, group: &MatchedGroup, orders: &Orders) -> Size {
    let is_in_time = |since: Time| inventory.now.since(since) < group.reading.provision_time;
    let mut expected = orders.starting.min(idle_young_strays(inventory));
    for increase in &orders.increases {
        if increase.state.answered_at().is_none_or(is_in_time) {
            expected = expected.saturating_add(increase.count);
        }
    }
    for batch in &orders.unlisted {
        if !batch.is_given_up && is_in_time(batch.since) {
            expected = expected.saturating_add(batch.count);
        }
    }
    for machine in orders.unregistered.values() {
        if !machine.is_given_up() && is_in_time(machine.since) {
            expected = expected.saturating_add(1);
        }
    }
    Size { target: expected, ceiling: expected, expected, ..Size::default() }
}

fn idle_young_strays(inventory: &Inventory) -> u32 {
    let young =
        inventory.strays().filter(|node| inventory.now.since(node.created) < inventory.config.nodes.startup_time);
    let idle =
        young.filter(|node| inventory.cluster.pods_on(&node.name).iter().all(|pod| pod.policy.role != Role::Ordinary));
    idle.count() as u32
}
