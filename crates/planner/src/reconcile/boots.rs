//! Times each group's boots.

use super::{Inventory, NodeState, ObservedGroup};
use crate::{
    Memory,
    index::{ByGroup, ByNode},
    memory::{BootEvidence, Startup},
};

pub(super) fn follow(
    inventory: &Inventory,
    states: &ByNode<NodeState>,
    groups: &ByGroup<ObservedGroup>,
    memory: &mut Memory,
) {
    let now = inventory.now;
    for (group, observed) in inventory.groups.iter().zip(groups).filter(|(group, _)| group.has_been_read()) {
        let mut started = 0;
        let mut on_order = observed.size.expected;
        for &member in &group.members {
            started += u32::from(memory.young.get(&inventory.nodes[member].node.name) == Some(&Startup::Started(now)));
            on_order += u32::from(states[member] == NodeState::Starting);
        }
        let group_memory = memory.group(group.id());
        let is_answered = group_memory.cooldowns.add.is_some_and(|at| now.since(at) <= group.reading.settle_time);
        let has_ordered = is_answered || !group_memory.orders.increases.is_empty();
        group_memory.boots.follow(&BootEvidence { started, on_order, has_ordered }, now);
    }
}
