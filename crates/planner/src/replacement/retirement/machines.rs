//! What has to be bought before some nodes can go.
//!
//! Nothing, if their pods fit on nodes that stay and their groups stay above their minimums. Otherwise one machine of
//! its own group for a node, since that is what its operator chose for these pods. Other groups come last.

use simulator::{PodId, Simulator};

use crate::{
    Hold, RetirementCause, Skip, Stay,
    buying::GrowthAllowance,
    disruption::{Candidate, Disruption, evict, rehearsal},
    index::{GroupIdx, NodeIdx},
    replacement::cheaper,
    view::View,
    world::NEW,
};

/// How often machines of any group may be added for the pods that the scheduler leaves over.
const MAX_FREE_PURCHASES: usize = 3;

/// The group of each machine to buy. It leaves the simulator as it was.
///
/// Pods that move to a node that is `due` too would have to move again, so that room counts only if their own group
/// cannot do without it.
pub(super) fn needed(
    disruption: &mut Disruption,
    old: &[Candidate],
    due: &[NodeIdx],
    cause: RetirementCause,
) -> Result<Vec<GroupIdx>, Hold> {
    let due_later: Vec<NodeIdx> = due.iter().copied().filter(|node| old.iter().all(|old| old.node != *node)).collect();
    if !due_later.is_empty()
        && let Ok(machines) = needed_without(disruption, old, &due_later, cause)
    {
        return Ok(machines);
    }
    needed_without(disruption, old, &[], cause)
}

/// Other groups are looked at only if no node is `shunned`.
fn needed_without(
    disruption: &mut Disruption,
    old: &[Candidate],
    shunned: &[NodeIdx],
    cause: RetirementCause,
) -> Result<Vec<GroupIdx>, Hold> {
    let view = disruption.view;
    let mut order = Order { allowance: GrowthAllowance::new(view).capped(view), machines: Vec::new() };
    let mut removable = disruption.allowance.clone();
    // The groups of the nodes that have no successor yet.
    let mut unmatched = Vec::new();
    for candidate in old {
        match removable.take(view, candidate) {
            Ok(()) => unmatched.push(candidate.group),
            Err(Stay::MinSize { .. } | Stay::BelowLimit { .. }) => {
                removable.take_replaced(view, candidate).map_err(|why| Hold::Kept { why })?;
                if let Some(why) = order.allowance.refusal(view, candidate.group) {
                    return Err(Hold::CannotGrow { why });
                }
                order.add(view, candidate.group);
            }
            Err(why) => return Err(Hold::Kept { why }),
        }
    }

    let sim = &mut disruption.world.sim;
    let mut free_purchases = 0;
    loop {
        let mark = sim.mark();
        for node in shunned {
            sim.doom(node.in_sim());
        }
        order.machines.sort_unstable();
        for group in &order.machines {
            sim.add_node(group.shape(), NEW);
        }
        let left_over = rehearsal::drain(sim, old, cause.into()).left_over;
        let Some(&homeless) = left_over.first() else {
            sim.rollback(mark);
            return Ok(order.machines);
        };

        let mut more = Vec::new();
        let own = unmatched.iter().position(|group| order.can_serve(view, sim, *group, &left_over));
        let closed = unmatched.iter().find_map(|group| order.allowance.refusal(view, *group));
        if let Some(position) = own {
            more.push(unmatched.swap_remove(position));
        } else if shunned.is_empty()
            && free_purchases < MAX_FREE_PURCHASES
            && closed.as_ref().is_none_or(|why| may_look_elsewhere(why, cause))
        {
            free_purchases += 1;
            more = cheaper::buy(view, sim, &order.allowance, &left_over, 1.0).unwrap_or_default();
        }
        sim.rollback(mark);

        if more.is_empty() {
            return Err(match closed {
                Some(why) => Hold::CannotGrow { why },
                None => Hold::Kept { why: Stay::NoPlace { pod: sim.pod(homeless).key(), refusals: Vec::new() } },
            });
        }
        for group in more {
            order.add(view, group);
        }
    }
}

pub(super) fn pods_to_move(sim: &mut Simulator, node: NodeIdx) -> u32 {
    let mark = sim.mark();
    let count = evict(sim, node).len() as u32;
    sim.rollback(mark);
    count
}

/// Whether other groups may take the pods of one that cannot grow for this reason. A group that fails to make machines
/// may have a broken image, and a rollout must then stop, not move the whole group elsewhere.
fn may_look_elsewhere(why: &Skip, cause: RetirementCause) -> bool {
    match why {
        Skip::MaxSize { .. } => true,
        Skip::Backoff { .. } | Skip::Unhealthy { .. } => cause == RetirementCause::Retired,
        _ => false,
    }
}

struct Order {
    /// What is left after `machines`.
    allowance: GrowthAllowance,
    machines: Vec<GroupIdx>,
}

impl Order {
    fn add(&mut self, view: &View, group: GroupIdx) {
        self.allowance.take(view, group);
        self.machines.push(group);
    }

    /// Whether one more machine of the group may be bought, and would take some of the pods.
    fn can_serve(&self, view: &View, sim: &mut Simulator, group: GroupIdx, pods: &[PodId]) -> bool {
        self.allowance.allows(view, group) && pods.iter().any(|pod| sim.refusal_on_new(*pod, group.shape()).is_none())
    }
}
