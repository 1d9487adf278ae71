//! Empties nodes in a cluster where placeholders hold room. They must keep room somewhere, but pin no node.

use foldhash::HashSet;
use simulator::{PodId, Simulator};

use super::{Disruption, Evacuator, blockers::must_move};
use crate::{
    Stay,
    index::NodeIdx,
    world::{LIVE, SPARE, Seat},
};

/// How many times one search may move a placeholder out of the way. Work is counted, so the same input gives the same
/// plan.
const MAX_MOVES: usize = 100_000;

pub(super) struct Placeholders {
    /// In the order in which a decision seats them.
    seated: Vec<PodId>,
    /// Whether that order matters. The next decision might then miss a seating that the search has found, and buy back
    /// the node that it gave up.
    are_mixed: bool,
    /// Some are on machines that are yet to come, and a mix of them may then be seated quite differently.
    await_machines: bool,
    moves_left: usize,
}

impl Placeholders {
    pub(super) fn among(sim: &mut Simulator, seating_order: &[PodId]) -> Self {
        let mut known = HashSet::default();
        let is_seated = |pod: &PodId| sim.node_of(*pod).is_some() && known.insert(*pod);
        let seated: Vec<PodId> = seating_order.iter().copied().filter(is_seated).collect();
        let are_mixed =
            seated.iter().any(|pod| sim.profile(*pod) != sim.profile(seated[0]) || sim.depends_on_others(*pod));
        let await_machines = seated.iter().any(|pod| !is_on_a_node(sim, *pod));
        Self { seated, are_mixed, await_machines, moves_left: MAX_MOVES }
    }

    fn can_all_move(&self) -> bool {
        !self.seated.is_empty() && self.moves_left >= self.seated.len()
    }
}

impl Disruption<'_, '_> {
    /// Empties the node and returns the moves of its real pods, or changes nothing and says why not.
    pub(crate) fn evacuate(&mut self, node: NodeIdx) -> Result<Vec<Seat>, Stay> {
        let sim = &mut self.world.sim;
        let pods = || sim.pods_on(node.in_sim()).iter().map(|pod| sim.pod(*pod));
        let held_for = pods().find(|pod| pod.policy.is_placeholder).map(|pod| pod.name.clone());
        if self.placeholders.are_mixed && pods().any(must_move) {
            if self.placeholders.can_all_move() && !self.placeholders.await_machines {
                return self.evacuate_past_placeholders(node);
            }
            if let Some(subject) = held_for {
                return Err(Stay::Reserved { subject });
            }
        }
        match self.evacuator.evacuate(sim, node) {
            Ok(mut moves) => {
                moves.retain(|seat| !sim.pod(seat.pod).policy.is_placeholder);
                Ok(moves)
            }
            Err(_) if self.placeholders.can_all_move() => self.evacuate_past_placeholders(node),
            Err(stay) => Err(in_terms_of_reservations(sim, node, stay)),
        }
    }

    /// Lets the node's pods choose first, and then seats all the placeholders anew.
    fn evacuate_past_placeholders(&mut self, node: NodeIdx) -> Result<Vec<Seat>, Stay> {
        let sim = &mut self.world.sim;
        let Placeholders { seated, moves_left, .. } = &mut self.placeholders;
        *moves_left -= seated.len();

        let mark = sim.mark();
        let mut lifted = Vec::new();
        for &pod in seated.iter() {
            // Room that is there now must not be traded for room that is only on order.
            if is_on_a_node(sim, pod) {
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

fn is_on_a_node(sim: &Simulator, pod: PodId) -> bool {
    sim.node_of(pod).is_some_and(|node| matches!(sim.shelf(node), LIVE | SPARE))
}

/// By first fit, as the next decision will, to which no node is spare.
fn seat_again(sim: &mut Simulator, placeholders: &[PodId]) -> Result<(), Stay> {
    let mut waiting = placeholders.to_vec();
    while let Some(&first) = waiting.first() {
        let count = waiting.len();
        for pod in std::mem::take(&mut waiting) {
            match [LIVE, SPARE].into_iter().filter_map(|shelf| sim.first_fit(pod, shelf)).min() {
                Some(node) => sim.place(pod, node),
                None if sim.depends_on_others(pod) => waiting.push(pod),
                None => return Err(Stay::Reserved { subject: sim.pod(pod).name.clone() }),
            }
        }
        if waiting.len() == count {
            return Err(Stay::Reserved { subject: sim.pod(first).name.clone() });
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
