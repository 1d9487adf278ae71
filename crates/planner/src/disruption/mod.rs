//! What scale-down and replacement share: who may be moved, where to, when, and in which order.
//!
//! Neither phase calls the other. They take turns on one [`Disruption`], so that each sees the room, the allowance and
//! the budgets that the other has used.

mod allowance;
mod blockers;
mod budgets;
mod candidates;
mod claims;
mod device_use;
mod evacuation;
mod evictions;
mod harm;
mod jobs;
mod making_way;
mod pacing;
mod placeholders;
mod preempting;
mod recheck;
pub(crate) mod rehearsal;
mod replicas;
mod utilization;

pub(crate) use allowance::RemovalAllowance;
pub use blockers::holds_node;
pub(crate) use candidates::{Candidate, Screen, Screening};
pub use evacuation::eviction_order;
pub(crate) use evacuation::{Evacuator, evict};
pub use evictions::{
    Drain, EvictionRules, PodEviction, PriorityBand, must_end_first, plan_drain, plan_drain_in, uses_volumes,
};
pub(crate) use harm::price_of_average_pod;
pub(crate) use pacing::Pacing;
pub(crate) use preempting::follow_moves;
pub use recheck::{recheck, recheck_deletion};
pub use replicas::is_last_ready;

use crate::{
    Removal, RemovalCause, Stay,
    demand::Demand,
    scale_up::Growth,
    view::View,
    world::{LIVE, SPARE, Seat, World},
};

/// What one search for nodes to take away has used up so far.
pub(crate) struct Disruption<'d, 'a> {
    pub view: &'d View<'a>,
    pub world: &'d mut World<'a>,
    pub evacuator: Evacuator,
    pub allowance: RemovalAllowance,
    pub pacing: Pacing<'d, 'a>,
    placeholders: placeholders::Placeholders,
}

/// A node that can go, and where its pods would.
pub(crate) struct Departure {
    pub candidate: Candidate,
    pub moves: Vec<Seat>,
    pub cause: RemovalCause,
}

impl<'d, 'a> Disruption<'d, 'a> {
    /// Gives room to all that has a claim on it before any node is emptied: the pods that scale-up seated, the other
    /// demand that holds room, and the pods of removals under way. `candidates` get pods only if no other node fits.
    pub(crate) fn begin(
        view: &'d View<'a>,
        demand: &Demand,
        world: &'d mut World<'a>,
        growth: &'d Growth,
        candidates: &[Candidate],
    ) -> Self {
        let sim = &mut world.sim;
        let mut evacuator = Evacuator::default();
        for seat in &growth.seats {
            evacuator.receive(sim, *seat);
        }
        for node in candidates.iter().map(|candidate| candidate.node.in_sim()) {
            if sim.shelf(node) == LIVE && evacuator.first_received(node).is_none() {
                sim.shelve(node, SPARE);
            }
        }
        evacuator.reserve(sim, &demand.with(|rights| rights.holds_room && !rights.buys));
        let leaving = view.nodes.iter_enumerated().filter(|(_, node)| view.is_leaving(node));
        evacuator.reserve_for_pods_of(sim, leaving.map(|(index, _)| index));
        Self {
            placeholders: placeholders::Placeholders::among(sim, &world.seating_order),
            view,
            world,
            evacuator,
            allowance: RemovalAllowance::new(view),
            pacing: Pacing::new(view, &growth.scale_ups),
        }
    }

    /// A node that is expected to get a pod has to stay.
    pub(crate) fn check_not_receiving(&self, candidate: &Candidate) -> Result<(), Stay> {
        match self.evacuator.first_received(candidate.node.in_sim()) {
            Some(pod) => Err(Stay::Receives { pod: self.world.sim.pod(pod).key() }),
            None => Ok(()),
        }
    }

    /// A departure as a plan names it.
    pub(crate) fn removal(&self, Departure { candidate, moves, cause }: &Departure) -> Removal {
        let node = &self.view.nodes[candidate.node];
        Removal {
            node: node.node.name.clone(),
            uid: node.node.uid.clone(),
            group: self.view.groups[candidate.group].id().clone(),
            instance: node.instance_id.clone(),
            cause: *cause,
            utilization: candidate.utilization.clone(),
            moves: self.world.placements(moves),
            budgets: candidate.needs.budgets.clone(),
            makes_way_for: making_way::waiting_pod(self.view, candidate, *cause),
        }
    }
}
