//! The first phase: brings the [`Memory`] up to date with what the cloud and the cluster show.
//!
//! It is the only phase that changes the memory, and it asks for no action. What it found is an [`Observed`], from which
//! the read-only [`View`](crate::view::View) is made.

mod boots;
mod cleanup;
mod deletions;
mod devices;
mod inventory;
mod matching;
mod orders;
mod outcomes;
mod startup;
mod taints;
mod templates;
mod tracker;
mod wanted_labels;

pub(crate) use cleanup::Cleanup;
pub(crate) use devices::NodeDevices;
pub(crate) use inventory::{Inventory, MatchedGroup};
pub use matching::could_be;
use model::{Node, Snapshot, Time, well_known::SOFT_TAINT};
pub(crate) use orders::Size;
pub(crate) use startup::NodeState;
pub(crate) use taints::is_lasting;
pub(crate) use templates::{NewNode, same_daemon};

use crate::{
    Config, Memory, ScaleUpFailure, Skip,
    index::{ByGroup, ByNode},
    memory::GroupMemory,
};

/// What one reconciliation found.
pub(crate) struct Observed<'a> {
    pub inventory: Inventory<'a>,
    pub node_states: ByNode<NodeState>,
    pub groups: ByGroup<ObservedGroup>,
    /// The failures to make machines that had not been seen before.
    pub failures: Vec<ScaleUpFailure>,
}

pub(crate) struct ObservedGroup {
    pub size: Size,
    /// The machines that were given up and can safely be given back now.
    pub cleanup: Option<Cleanup>,
    /// What its next node will be like, or why that is not known.
    pub new_node: Result<NewNode, Skip>,
}

pub(crate) fn reconcile<'a>(
    snapshot: &'a Snapshot,
    memory: &mut Memory,
    config: &'a Config,
    now: Time,
) -> Observed<'a> {
    let inventory = Inventory::take(snapshot, config, now);
    forget_absent_groups(&inventory, memory);

    let remaining = deletions::follow(&inventory, memory);
    let going = deletions::going_nodes(&inventory, memory);
    let orders = orders::follow(&inventory, &remaining, &going, memory);
    for group in &inventory.groups {
        templates::follow_provider_template(&inventory, group, &mut memory.group(group.id()).template);
    }
    outcomes::expire(&inventory, memory);
    let startups = startup::follow(&inventory, &going, memory);
    let lost = outcomes::note_lost_nodes(&inventory, &startups.states, memory);
    outcomes::note_successes(&inventory, memory);

    for group in &inventory.groups {
        let group_memory = memory.group(group.id());
        // Nodes go on joining while a group cannot be read, and are matched with its last good list.
        if group.has_been_read() {
            let starting = group.members.iter().filter(|member| startups.states[**member] == NodeState::Starting);
            group_memory.orders.starting = starting.count() as u32;
        }
        end_waits(&inventory, group, group_memory);
    }
    forget_failed_removals(&inventory, memory);
    follow_marks(&inventory, memory);
    memory.requests.follow(inventory.cluster, now);

    let mut groups = ByGroup::new();
    let mut failures = Vec::new();
    for (orders, new_node) in orders.into_iter().zip(startups.new_nodes) {
        groups.push(ObservedGroup { size: orders.size, cleanup: orders.cleanup, new_node });
        failures.extend(orders.failures);
    }
    failures.extend(startups.failures);
    failures.extend(lost);
    boots::follow(&inventory, &startups.states, &groups, memory);
    Observed { inventory, node_states: startups.states, groups, failures }
}

/// A cloud that shows no group at all is more likely mistaken than empty, so then nothing is forgotten.
fn forget_absent_groups(inventory: &Inventory, memory: &mut Memory) {
    if !inventory.groups.is_empty() {
        memory.groups.retain(|id, _| inventory.group_index(id).is_some());
    }
}

/// Drops a backoff that is too old to lengthen the next one, and a pause that a read has followed.
fn end_waits(inventory: &Inventory, group: &MatchedGroup, memory: &mut GroupMemory) {
    let reset = inventory.config.health.backoff_reset;
    memory.backoff.take_if(|backoff| inventory.now >= backoff.until.max(backoff.failed_at + reset));
    memory.paused_until.take_if(|until| group.reading.follows(*until));
}

/// A failed removal is remembered until the node has rested and is clean, so that its marks are not taken for a
/// removal to resume.
fn forget_failed_removals(inventory: &Inventory, memory: &mut Memory) {
    memory.wasted_drains.retain(|name, _| inventory.cluster.nodes.contains_key(name));
    let mut failed = std::mem::take(&mut memory.failed_removals);
    failed.retain(|name, failed_at| {
        let is_resting = inventory.now < *failed_at + memory.rest_after_failure(name, inventory.config);
        inventory.cluster.nodes.get(name).is_some_and(|node| is_resting || node.has_removal_marks())
    });
    memory.failed_removals = failed;
}

/// Notes which members have our marks, so that these can be taken off even after their group has left our care.
fn follow_marks(inventory: &Inventory, memory: &mut Memory) {
    let is_marked = |node: &Node| node.has_removal_marks() || node.taint(SOFT_TAINT).is_some();
    memory.marked.retain(|name| inventory.cluster.nodes.get(name).is_some_and(|node| is_marked(node)));
    for matched in &inventory.nodes {
        let name = &matched.node.name;
        // The group may have left between our write and the first sight of it.
        let is_ours = || matched.group.is_some() || memory.unneeded.contains_key(name);
        if is_marked(matched.node) && is_ours() {
            memory.marked.insert(name.clone());
        }
    }
}
