//! The checks that a removal passes again while it is carried out.

use model::{Snapshot, Time};
use simulator::NodeId;

use super::{
    blockers::{Blockers, must_move},
    evacuation::Evacuator,
};
use crate::{
    pending::Unbound,
    view::{NodeState, View},
    world::World,
    *,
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
    let cluster = &snapshot.cluster;
    cluster.stale.first().map_or(Ok(()), |kind| Err(Stay::StaleWatch { kind: *kind }))?;
    let (node, pods) = (cluster.nodes.get(&removal.node).ok_or(Stay::BeingDeleted)?, cluster.pods_on(&removal.node));
    if let Some(pod) = Blockers::new(cluster, config, now).eviction(node, pods)?.awaits {
        return Err(Stay::Blocked { pod, blocker: Blocker::NotSafeToEvict });
    }
    match pods.iter().find(|pod| holds_node(pod, config, now) && must_move(pod)) {
        None => return Ok(()),
        Some(pod) if removal.moves.is_empty() => return Err(Stay::Receives { pod: pod.key() }),
        Some(_) => {}
    }

    let mut memory = memory.clone();
    let view = View::new(snapshot, &mut memory, config, now);
    let index = view.node_index(&removal.node).ok_or(Stay::BeingDeleted)?;
    let mut world = World::new(&view, &Unbound::sort(&view), &memory);
    let mut evacuator = Evacuator::default();
    evacuator.reserve(&mut world.sim, &[&world.pending[..], &world.imminent[..]].concat());
    // Drains that have begun to evict come first. Those that still wait will check for themselves.
    memory.drains.retain(|_, drain| drain.evicting);
    evacuator.reserve_for_drains(&mut world.sim, &view, &memory, Some(index));

    let mut as_planned = Evacuator::default();
    as_planned.planned.extend(removal.moves.iter().filter_map(|Placement { pod, host }| match host {
        Host::Existing { node, .. } => Some((pod.key.clone(), NodeId(view.node_index(node)?))),
        Host::OnOrder { .. } | Host::New { .. } => None,
    }));
    let (sim, node) = (&mut world.sim, NodeId(index));
    as_planned.evacuate(sim, node).or_else(|_| evacuator.evacuate(sim, node)).map(drop)
}

/// Which of a group's drained nodes may be deleted now, by the latest read of the cloud.
pub fn recheck_deletion(
    snapshot: &Snapshot,
    memory: &Memory,
    config: &Config,
    batch: &[&Removal],
    now: Time,
) -> Vec<Result<(), Stay>> {
    let view = View::new(snapshot, &mut memory.clone(), config, now);
    let mut approved = 0;
    let check = |removal: &&Removal| {
        let group = &view.groups[view.group_index(&removal.group).ok_or(Stay::NotInGroup)?];
        group.group.error.clone().map_or(Ok(()), |error| Err(Stay::GroupUnreadable { error }))?;
        let node = &view.nodes[view.node_index(&removal.node).ok_or(Stay::BeingDeleted)?];
        if node.state == NodeState::Going {
            return Err(Stay::BeingDeleted);
        }
        if node.group.is_none() || *node.instance_id() != removal.instance {
            return Err(Stay::NotInGroup);
        }
        if node.instance.is_some_and(|instance| instance.protected) {
            return Err(Stay::Protected);
        }
        if group.size.certain <= group.min + approved {
            return Err(Stay::MinSize { min: group.min });
        }
        approved += 1;
        Ok(())
    };
    batch.iter().map(check).collect()
}
