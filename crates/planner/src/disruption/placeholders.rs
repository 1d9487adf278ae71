//! Empties nodes in a cluster where placeholders hold room. They must keep room somewhere, but pin no node.

use simulator::{PodId, Simulator};

use super::{Disruption, Evacuator};
use crate::{
    Stay,
    index::NodeIdx,
    world::{LIVE, SPARE, Seat},
};

/// How many times one search may move a placeholder out of the way. Work is counted, so the same input gives the same
/// plan.
const MAX_MOVES: usize = 100_000;

pub(super) struct Placeholders {
    seated: Vec<PodId>,
    moves_left: usize,
}

impl Placeholders {
    pub(super) fn among(sim: &Simulator, pods: impl Iterator<Item = PodId>) -> Self {
        Self { seated: pods.filter(|pod| sim.node_of(*pod).is_some()).collect(), moves_left: MAX_MOVES }
    }
}

impl Disruption<'_, '_> {
    /// Empties the node and returns the moves of its real pods, or changes nothing and says why not.
    pub(crate) fn evacuate(&mut self, node: NodeIdx) -> Result<Vec<Seat>, Stay> {
        let mut moves = match self.evacuator.evacuate(&mut self.world.sim, node) {
            Ok(moves) => moves,
            Err(stay) => self.evacuate_past_placeholders(node, stay)?,
        };
        moves.retain(|seat| !self.world.sim.pod(seat.pod).policy.is_placeholder);
        Ok(moves)
    }

    /// Lets the node's pods choose first, and then seats all the placeholders anew. `stay` is why the first try failed.
    fn evacuate_past_placeholders(&mut self, node: NodeIdx, stay: Stay) -> Result<Vec<Seat>, Stay> {
        let sim = &mut self.world.sim;
        let Placeholders { seated, moves_left } = &mut self.placeholders;
        if seated.is_empty() {
            return Err(stay);
        }
        if *moves_left < seated.len() {
            return Err(in_terms_of_reservations(sim, node, stay));
        }
        *moves_left -= seated.len();

        let mark = sim.mark();
        let mut lifted = Vec::new();
        for &pod in seated.iter() {
            // Room that is there now must not be traded for room that is only on order.
            if sim.node_of(pod).is_some_and(|node| matches!(sim.shelf(node), LIVE | SPARE)) {
                sim.unplace(pod);
                lifted.push(pod);
            }
        }
        let outcome =
            Evacuator::default().evacuate(sim, node).and_then(|moves| seat_again(sim, &lifted).map(|()| moves));
        match &outcome {
            Ok(moves) => {
                for seat in moves {
                    self.evacuator.receive(sim, *seat);
                }
            }
            Err(_) => sim.rollback(mark),
        }
        outcome
    }
}

fn seat_again(sim: &mut Simulator, placeholders: &[PodId]) -> Result<(), Stay> {
    for &pod in placeholders {
        match sim.first_fit(pod, LIVE).or_else(|| sim.first_fit(pod, SPARE)) {
            Some(node) => sim.place(pod, node),
            None => return Err(Stay::Reserved { subject: sim.pod(pod).name.clone() }),
        }
    }
    Ok(())
}

/// A placeholder that has no place is not reported as a pod.
fn in_terms_of_reservations(sim: &Simulator, node: NodeIdx, stay: Stay) -> Stay {
    let Stay::NoPlace { pod: stuck, .. } = &stay else { return stay };
    let mut pods = sim.pods_on(node.in_sim()).iter().map(|pod| sim.pod(*pod));
    match pods.find(|pod| pod.policy.is_placeholder && pod.name == stuck.name) {
        Some(placeholder) => Stay::Reserved { subject: placeholder.name.clone() },
        None => stay,
    }
}
