//! The operator's orders: pauses, and the causes of retirement.

use std::time::Duration;

use model::{Name, Node, Pause, PauseScope, Role, SafeToEvict, well_known::RETIRE};
use sandbox::{Delay, Fate, Identity, World};

use crate::{judge::Judge, run::seconds};

/// No node reaches it within a run, unless it is [made older](age).
pub const MAX_NODE_AGE: Duration = seconds(30 * 24 * 3600);
const IMAGE: &str = "example.com/image";

pub fn pause(world: &mut World, judge: &mut Judge) {
    let only = world.one_in(2).then_some(PauseScope::Removal);
    let until = world.one_in(2).then(|| world.after(Delay::seconds(5, 60)));
    judge.set_pause(world, Some(Pause { only, until, ..Pause::default() }));
}

/// Retires the node, or undoes that.
pub fn toggle_retirement(world: &mut World, node: &Name) {
    world.change_node(node, |node| {
        let value = (!node.is_retired()).to_string();
        node.annotations.insert(RETIRE, value);
    });
}

/// A young node is spared, since it would seem to have taken that long to start.
pub fn age(world: &mut World, node: &Name) {
    let young_since = world.now() - seconds(3600);
    world.change_node(node, |node| {
        if node.created < young_since {
            node.created = node.created - MAX_NODE_AGE;
        }
    });
}

/// Changes the group's template. Now and then its new nodes do not keep that promise.
pub fn new_image(world: &mut World, group: &Name) {
    let image = world.now().seconds().to_string();
    let is_kept = !world.one_in(4);
    let pool = world.pool_mut(group).unwrap();
    pool.described.template.as_mut().unwrap().labels.insert(IMAGE, image.clone());
    if is_kept {
        pool.real.template.labels.insert(IMAGE, image);
    }
}

/// Whether a node is retired or too old, and nothing stands in the way of its replacement.
pub fn is_overdue(world: &World, node: &Node) -> bool {
    let is_due = node.is_retired() || world.now().since(node.created) >= MAX_NODE_AGE;
    let Some(machine) = world.machines().get(&node.name) else { return false };
    let pool = &world.pools()[&machine.group];
    // A dead node that its provider only claims is in no group, like one that cannot be matched at all.
    let is_member = machine.fate != Fate::Anonymous && (node.ready || pool.habits.identity != Identity::Claimed);
    let mut pods = world.cluster().pods_on(&node.name).iter();
    let is_pinned =
        pods.any(|pod| pod.policy.role == Role::Ordinary && pod.policy.safe_to_evict == Some(SafeToEvict::No));
    let can_grow = (world.live_machines(&machine.group).count() as u32) < pool.described.max;
    is_due && is_member && can_grow && !is_pinned && !machine.is_protected
}
