//! Once the faults have stopped every pod must run, and no mark, leftover Node, unused machine or node that is due
//! for retirement may remain.

use model::{Role, well_known::CORDONED};
use sandbox::{Fate, Identity, Machine, Pool, World};

use super::operator;
use crate::{judge::Judge, run::seconds};

/// What keeps the cluster from counting as being at rest.
pub fn unrest(world: &World, judge: &Judge) -> Option<String> {
    if world.now().since(judge.last_write) < seconds(45) || !world.queued_writes().is_empty() {
        return Some("it goes on buying or removing".to_owned());
    }
    if let Some(pod) = world.cluster().unbound_pods.values().find(|pod| pod.policy.role == Role::Ordinary) {
        return Some(format!("{} is pending", pod.name));
    }
    for node in world.cluster().nodes.values() {
        let is_cordoned_by_us = node.unschedulable && !judge.cordoned.contains(&node.name);
        if node.has_deletion_taint() || node.annotations.get(CORDONED).is_some() || is_cordoned_by_us {
            return Some(format!("{} is left marked", node.name));
        }
        let Some(machine) = world.machines().get(&node.name).filter(|machine| machine.deleted.is_none()) else {
            return Some(format!("{} is left behind", node.name));
        };
        if operator::is_overdue(world, node) {
            return Some(format!("{} is due, and has not been replaced", node.name));
        }
        let wanted = &world.pools()[&machine.group].described.node_labels;
        if machine.fate != Fate::Anonymous && !node.labels.contains_all(wanted) {
            return Some(format!("{} lacks its group's labels", node.name));
        }
    }
    let waste = world.pools().values().find_map(|pool| waste(world, pool))?;
    Some(format!("{} ({:?}) is paid for and unused", waste.name, waste.fate))
}

/// Whether a machine that never joined is kept because some Node without an instance of its own could be it. Nothing says
/// which group such a Node is from, so it keeps those of all groups.
pub fn is_kept_in_doubt(world: &World, machine: &Machine) -> bool {
    let has_unmatched_node = |other: &Machine| {
        let is_claimed = world.pools()[&other.group].habits.identity == Identity::Claimed;
        (other.fate == Fate::Anonymous || is_claimed) && world.cluster().nodes.contains_key(&other.name)
    };
    matches!(machine.fate, Fate::NeverJoins | Fate::NeverListed) && world.machines().values().any(has_unmatched_node)
}

/// A machine above the group's minimum that runs nothing, and that the controller may remove.
fn waste<'w>(world: &'w World, pool: &'w Pool) -> Option<&'w Machine> {
    let is_kept = |machine: &Machine| machine.fate == Fate::Anonymous || is_kept_in_doubt(world, machine);
    let mut machines: Vec<&Machine> = world.live_machines(&pool.described.id).collect();
    machines.retain(|machine| !is_kept(machine));
    if machines.len() as u32 <= pool.described.min {
        return None;
    }
    let is_used =
        |machine: &Machine| world.cluster().pods_on(&machine.name).iter().any(|pod| pod.policy.role == Role::Ordinary);
    machines.into_iter().find(|machine| !machine.is_protected && !is_used(machine))
}
