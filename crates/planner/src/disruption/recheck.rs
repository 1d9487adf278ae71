//! The checks that a removal passes again while it is carried out.
//!
//! Their snapshot is newer than the memory, so they reconcile a copy of that. Only a decision changes the real one.

use foldhash::HashMap;
use model::{Node, ObjectKey, Snapshot, Time};
use simulator::NodeId;

use super::{
    Evacuator,
    blockers::{Blockers, must_move},
    claims::{Claims, check_gangs, check_schedulers},
    holds_node, jobs,
};
use crate::{
    Blocker, Config, Host, Memory, Removal, RemovalCause, Stay,
    demand::Demand,
    index::NodeIdx,
    memory::RemovalStage,
    reconcile::{NodeState, reconcile},
    steering::hide_own_nominations,
    view::{NodeView, View},
    world::World,
};

/// Whether a tainted node's pods may still be evicted: none protects it, and each has a place. The snapshot should
/// hold a live read of the node and its pods.
pub fn recheck(
    snapshot: &Snapshot,
    memory: &Memory,
    config: &Config,
    removal: &Removal,
    now: Time,
) -> Result<(), Stay> {
    let mut memory = memory.clone();
    let snapshot = &hide_own_nominations(snapshot, &mut memory, config);
    let cluster = &snapshot.cluster;
    if let Some(kind) = cluster.stale_kind() {
        return Err(Stay::StaleWatch { kind });
    }
    let node = cluster.nodes.get(&removal.node).ok_or(Stay::BeingDeleted)?;
    check_not_called_off(&memory, node, removal, now)?;
    let pods = cluster.pods_on(&removal.node);
    if let Some(pod) = Blockers::new(cluster, config, now).judge_node(node, pods)?.awaits {
        return Err(Stay::Blocked { pod, blocker: Blocker::NotSafeToEvict });
    }
    Claims::new(cluster, config).check(node)?;
    if removal.cause == RemovalCause::Consolidation {
        jobs::check_none_runs(config, pods)?;
    }
    if node.ready {
        check_schedulers(&memory, config, pods)?;
        check_gangs(cluster, pods)?;
    }
    let Some(to_move) = pods.iter().find(|pod| holds_node(pod, config, now) && must_move(pod)) else {
        return Ok(());
    };
    if removal.moves.is_empty() {
        // The node was planned to go as an empty one, and a pod has come since.
        return Err(Stay::Receives { pod: to_move.key() });
    }

    let observed = reconcile(snapshot, &mut memory, config, now);
    check_room(&View::new(observed, &memory), removal)
}

/// An operator may pause, or undo a retirement, up to the moment at which the cloud is called.
fn check_not_called_off(memory: &Memory, node: &Node, removal: &Removal, now: Time) -> Result<(), Stay> {
    if let Some(pause) = memory.pause_at(now) {
        return Err(Stay::Paused { pause: pause.clone() });
    }
    if removal.cause == RemovalCause::Retired && !node.is_retired() {
        return Err(Stay::NoLongerRetired);
    }
    Ok(())
}

/// Whether the node's pods fit in the room that the demand and other drains leave.
fn check_room(view: &View, removal: &Removal) -> Result<(), Stay> {
    let node = view.node_index(&removal.node).ok_or(Stay::BeingDeleted)?;
    // A rough packing tells well enough which gangs hold room.
    let demand = Demand::of(view, &|| true);
    let mut world = World::new(view, &demand);
    let sim = &mut world.sim;

    let mut evacuator = Evacuator::default();
    evacuator.reserve(sim, &demand.with(|rights| rights.holds_room));
    let ahead = view.nodes.iter_enumerated().filter(|(index, other)| *index != node && has_begun_to_evict(view, other));
    evacuator.reserve_for_pods_of(sim, ahead.map(|(index, _)| index));

    // First fit may miss a tight packing that the plan found.
    if Evacuator::following(planned_moves(view, removal)).evacuate(sim, node).is_ok() {
        return Ok(());
    }
    evacuator.evacuate(sim, node).map(drop)
}

/// Such a node's pods come first. A drain that still waits will check for itself.
fn has_begun_to_evict(view: &View, node: &NodeView) -> bool {
    let removal = view.memory.removals.get(&node.node.name);
    node.state == NodeState::Going || removal.is_some_and(|removal| removal.stage != RemovalStage::Begun)
}

fn planned_moves(view: &View, removal: &Removal) -> HashMap<ObjectKey, NodeId> {
    let mut planned = HashMap::default();
    for placement in &removal.moves {
        if let Host::Existing { node, .. } = &placement.host
            && let Some(node) = view.node_index(node).map(NodeIdx::in_sim)
        {
            planned.insert(placement.pod.key.clone(), node);
        }
    }
    planned
}

/// Which of a group's drained nodes may be deleted now, by the latest read of the cloud.
pub fn recheck_deletion(
    snapshot: &Snapshot,
    memory: &Memory,
    config: &Config,
    batch: &[&Removal],
    now: Time,
) -> Vec<Result<(), Stay>> {
    let mut memory = memory.clone();
    let snapshot = &hide_own_nominations(snapshot, &mut memory, config);
    let observed = reconcile(snapshot, &mut memory, config, now);
    let view = View::new(observed, &memory);
    let claims = Claims::new(&snapshot.cluster, config);
    let mut verdicts = Vec::new();
    let mut approved = 0;
    for removal in batch {
        let verdict = check_deletion(&view, &claims, removal, approved);
        approved += u32::from(verdict.is_ok());
        verdicts.push(verdict);
    }
    verdicts
}

/// `approved` other nodes of the group go in the same call.
fn check_deletion(view: &View, claims: &Claims, removal: &Removal, approved: u32) -> Result<(), Stay> {
    let group = &view.groups[view.group_index(&removal.group).ok_or(Stay::NotInGroup)?];
    if let Some(error) = &group.group.error {
        return Err(Stay::GroupUnreadable { error: error.clone() });
    }
    let node = &view.nodes[view.node_index(&removal.node).ok_or(Stay::BeingDeleted)?];
    if node.state == NodeState::Going {
        return Err(Stay::BeingDeleted);
    }
    if node.group.is_none() || *node.instance_id != removal.instance {
        return Err(Stay::NotInGroup);
    }
    if node.is_protected() {
        return Err(Stay::Protected);
    }
    check_not_called_off(view.memory, node.node, removal, view.now)?;
    claims.check(node.node)?;
    if group.size.certain <= group.min + approved {
        return Err(Stay::MinSize { min: group.min });
    }
    Ok(())
}
