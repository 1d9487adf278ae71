//! Follows our deletions through the cloud's reads.
//!
//! What the evidence makes of one deletion is in [`crate::memory`], in `deletion.rs`. This gathers that evidence, and
//! works out what is left of each group. A cloud may lower its target before the machine leaves its list, or after.

use foldhash::HashMap;
use model::{Instance, InstanceState, Name};

use super::{Inventory, MatchedGroup, orders::nodeless_machines};
use crate::{
    Blame, Memory,
    index::{ByGroup, ByNode},
    memory::{Deletion, DeletionEvent, DeletionEvidence, DeletionState, GroupMemory, MachineSight, NodeSight},
};

/// The cloud's view of a group, less the machines whose deletion is open.
pub(super) struct Remaining {
    pub target: u32,
    pub listed: u32,
    /// The target may be too low here, because the cloud may already have counted a deletion that was taken off it.
    /// That would hide an increase.
    pub may_hide_increase: bool,
    /// A machine whose deletion lost its reply still stands, so a drop of the target could be for it or for another.
    pub lost_deletion_stands: bool,
}

/// Brings every group's deletions up to date. A group that has never been read has nothing remaining.
pub(super) fn follow(inventory: &Inventory, memory: &mut Memory) -> ByGroup<Option<Remaining>> {
    let mut remaining = ByGroup::new();
    for group in &inventory.groups {
        remaining.push(group.has_been_read().then(|| follow_group(inventory, group, memory)));
    }
    remaining
}

fn follow_group(inventory: &Inventory, group: &MatchedGroup, memory: &mut Memory) -> Remaining {
    adopt_marked_nodes(inventory, group, memory);
    let group_memory = memory.group(group.id());
    adopt_lingering_machines(inventory, group, group_memory);

    let listing = Listing::of(group, group_memory);
    let failed = step_each(inventory, group, &listing, group_memory);
    let remaining = count_target_drops(group, &listing, group_memory);
    for node in failed.into_iter().filter_map(|deletion| deletion.node) {
        memory.removal_failed(group.id(), &node.name, Blame::Group, inventory.now);
    }
    remaining
}

/// Which Nodes' machines are being deleted, by us or by anyone else.
pub(super) fn going_nodes(inventory: &Inventory, memory: &Memory) -> ByNode<bool> {
    let mut going: ByNode<bool> = inventory.nodes.iter().map(|_| false).collect();
    for group in inventory.groups.iter().filter(|group| group.has_been_read()) {
        let Some(GroupMemory { deletions, .. }) = memory.groups.get(group.id()) else { continue };
        // The Node may outlast its machine, and so be a member no longer.
        for deleted in deletions.nodes() {
            if let Some(node) = inventory.node_index(&deleted.name) {
                going[node] |= inventory.nodes[node].node.uid == deleted.uid;
            }
        }
        for &member in &group.members {
            if let Some(instance) = inventory.nodes[member].instance {
                going[member] |= instance.state == InstanceState::Deleting || deletions.contains(&instance.id);
            }
        }
    }
    going
}

/// A Node's mark tells of a deletion that an earlier process may have sent without saving that. It is treated as one
/// whose reply was lost. A mark that this process made, for a removal under way or failed, tells nothing new.
fn adopt_marked_nodes(inventory: &Inventory, group: &MatchedGroup, memory: &mut Memory) {
    for &member in &group.members {
        let node = inventory.nodes[member].node;
        if !node.has_deletion_taint() || node.deletion_requested().is_none() {
            continue;
        }
        let instance = inventory.nodes[member].instance_id();
        let is_explained = memory.removals.contains_key(&node.name) || memory.failed_removals.contains_key(&node.name);
        let deletions = &mut memory.group(group.id()).deletions;
        if !is_explained && !deletions.contains(instance) {
            deletions.begin(instance, Some(node), DeletionState::ReplyLost { at: group.reading.at });
            memory.unneeded.remove(&node.name);
        }
    }
}

/// A machine without a Node carries no mark. If the target has dropped while one that was due for deletion is still
/// listed, an earlier process is taken to have deleted it, so that it is not deleted again and hides no new order.
fn adopt_lingering_machines(inventory: &Inventory, group: &MatchedGroup, memory: &mut GroupMemory) {
    let GroupMemory { orders, deletions, .. } = memory;
    if group.nodeless.is_empty() || group.group.error.is_some() || deletions.uncounted() > 0 {
        return;
    }
    let stands = |instance: &Instance| instance.state != InstanceState::Deleting && !deletions.contains(&instance.id);
    let target = i64::from(group.group.target);
    let surplus = group.group.instances.iter().filter(|instance| stands(instance)).count() as i64 - target;
    let fall = orders.last_read.as_ref().map_or(0, |last| last.gross - deletions.taken - target);
    let unexplained = surplus.max(fall).max(0) as usize;

    let was_due = |instance: &Instance| match orders.unregistered.get(&instance.id) {
        _ if instance.failure.is_some() => true,
        Some(machine) => machine.is_given_up() || inventory.now.since(machine.since) >= group.reading.provision_time,
        None => instance.state == InstanceState::Running && orders.increases.is_empty(),
    };
    // We never delete a protected machine, such as the extra one of a rollout.
    let nodeless = nodeless_machines(inventory, group, deletions).into_iter();
    let due = nodeless.filter(|instance| !instance.protected && was_due(instance));
    let adopted: Vec<&Instance> = due.take(unexplained).collect();
    for instance in adopted {
        deletions.begin(&instance.id, None, DeletionState::ReplyLost { at: group.reading.at });
    }
}

/// What the cloud's list says about the machines of one group.
struct Listing<'a> {
    /// How many are listed and not being deleted.
    standing: u32,
    /// The state of each listed machine whose deletion is open.
    states: HashMap<&'a Name, InstanceState>,
    /// How many are shown as being deleted without an open deletion of their own id. Those of claimed nodes are among them.
    leaving_unnamed: u32,
    claimed_nodes: &'a [Name],
}

impl<'a> Listing<'a> {
    fn of(group: &MatchedGroup<'a>, memory: &GroupMemory) -> Self {
        let mut listing = Self {
            standing: 0,
            states: HashMap::default(),
            leaving_unnamed: 0,
            claimed_nodes: &group.group.claimed_nodes,
        };
        for instance in &group.group.instances {
            listing.standing += u32::from(instance.state != InstanceState::Deleting);
            if memory.deletions.contains(&instance.id) {
                listing.states.insert(&instance.id, instance.state);
            } else if instance.state == InstanceState::Deleting {
                listing.leaving_unnamed += 1;
            }
        }
        listing
    }

    fn sight(&self, instance: &Name, deletion: &Deletion) -> MachineSight {
        let is_claimed = deletion.node.as_ref().is_some_and(|node| self.claimed_nodes.contains(&node.name));
        match self.states.get(instance) {
            Some(InstanceState::Deleting) => MachineSight::BeingDeleted,
            Some(InstanceState::Creating | InstanceState::Running) => MachineSight::Standing,
            None if is_claimed => MachineSight::Standing,
            None => MachineSight::Gone,
        }
    }

    fn stands(&self, instance: &Name, deletion: &Deletion) -> bool {
        self.sight(instance, deletion) == MachineSight::Standing
    }
}

fn node_sight(inventory: &Inventory, deletion: &Deletion) -> NodeSight {
    let Some(deleted) = &deletion.node else { return NodeSight::Absent };
    match inventory.cluster.nodes.get(&deleted.name) {
        Some(node) if node.uid == deleted.uid && node.ready => NodeSight::Ready,
        Some(node) if node.uid == deleted.uid => NodeSight::NotReady,
        _ => NodeSight::Absent,
    }
}

/// Shows the read to each open deletion. Returns those that have failed.
fn step_each(
    inventory: &Inventory,
    group: &MatchedGroup,
    listing: &Listing,
    memory: &mut GroupMemory,
) -> Vec<Deletion> {
    let GroupMemory { orders, deletions, .. } = memory;
    let has_surplus = listing.standing + orders.unlisted_awaited() > group.group.target;
    let gross_if_none_landed = orders.last_read.as_ref().map(|last| last.gross + deletions.uncounted() as i64);
    let target_fell = gross_if_none_landed.is_some_and(|gross| i64::from(group.group.target) + deletions.taken < gross);

    let mut failed = Vec::new();
    for (instance, deletion) in deletions.open.clone() {
        let evidence = DeletionEvidence {
            reading: group.reading,
            machine: listing.sight(&instance, &deletion),
            node: node_sight(inventory, &deletion),
            target_fell,
            has_surplus,
        };
        failed.extend(deletions.apply(&instance, DeletionEvent::Read(evidence)));
    }
    failed
}

/// Works out for how many of the uncounted deletions the target has dropped, and tells that many.
///
/// The cloud gives one number, so we go by the *gross size*: the target plus all machines that we have taken from it.
/// Opening a deletion raises that by one, and the drop of the target brings it back. So the target still counts as many
/// of our deletions as the gross size is above that of the last read, but no more than it has machines to spare.
fn count_target_drops(group: &MatchedGroup, listing: &Listing, memory: &mut GroupMemory) -> Remaining {
    let GroupMemory { orders, deletions, .. } = memory;
    let mut listed = listing.standing;
    let mut target = group.group.target;
    let mut lost_deletion_stands = false;
    let mut uncounted = Vec::new();
    let mut leaving_unnamed = listing.leaving_unnamed;
    for (instance, deletion) in &deletions.open {
        let stands = listing.stands(instance, deletion);
        if stands {
            // A node may still be claimed while its machine is shown as being deleted, and so is not among `listed`.
            if leaving_unnamed > 0 && !listing.states.contains_key(instance) {
                leaving_unnamed -= 1;
            } else {
                listed = listed.saturating_sub(1);
            }
            lost_deletion_stands |= deletion.state.is_reply_lost();
        }
        if !deletion.state.precedes(&group.reading) {
            // The read is older than the answer, so its target still counts a machine that its list does.
            target = target.saturating_sub(u32::from(stands));
        } else if !deletion.state.is_counted() {
            uncounted.push(Uncounted {
                stands,
                is_reply_lost: deletion.state.is_reply_lost(),
                instance: instance.clone(),
                has_settled: deletion.state.has_settled(&group.reading),
            });
        }
    }

    let rise = orders.last_read.as_ref().map_or(i64::MAX, |last| i64::from(target) + deletions.taken - last.gross);
    let most = (uncounted.len() as u32).min(target.saturating_sub(listed));
    let still_in_target = rise.clamp(0, most.into()) as u32;

    uncounted.sort();
    for likeliest in &uncounted[..uncounted.len() - still_in_target as usize] {
        deletions.apply(&likeliest.instance, DeletionEvent::TargetDropped);
    }
    // A lost request that has shown nothing for the settle time stays open, but must not slow every increase meanwhile.
    let is_dormant = |deletion: &Uncounted| deletion.stands && deletion.is_reply_lost && deletion.has_settled;
    let may_hide_increase = !uncounted[uncounted.len() - still_in_target as usize..].iter().all(is_dormant);
    Remaining { target: target - still_in_target, listed, may_hide_increase, lost_deletion_stands }
}

/// Sorts the deletions that are likeliest to have lowered the target first: those whose machine is going, and then
/// those that the cloud said yes to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Uncounted {
    stands: bool,
    is_reply_lost: bool,
    instance: Name,
    has_settled: bool,
}
