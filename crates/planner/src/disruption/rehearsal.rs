//! Plays a drain as the real scheduler would.

use fastrand::Rng;
use simulator::{PodId, Simulator};

use super::{Candidate, Departure, evict};
use crate::{RemovalCause, scheduling::pick_node, world::Seat};

pub(crate) struct Rehearsed {
    pub departures: Vec<Departure>,
    /// The pods that found no node.
    pub left_over: Vec<PodId>,
}

/// Taints all the nodes, then empties one after another. The moves stay made in the simulator.
pub(crate) fn drain(sim: &mut Simulator, nodes: &[Candidate], cause: RemovalCause) -> Rehearsed {
    drain_with_luck(sim, nodes, cause, 0)
}

/// Each value of `luck` breaks the scheduler's ties in another way. All but zero also let some successors overtake
/// others, as real ones do.
pub(crate) fn drain_with_luck(sim: &mut Simulator, nodes: &[Candidate], cause: RemovalCause, luck: u64) -> Rehearsed {
    let mut random = Rng::with_seed(luck);
    for candidate in nodes {
        sim.doom(candidate.node.in_sim());
    }
    let mut rehearsed = Rehearsed { departures: Vec::new(), left_over: Vec::new() };
    for candidate in nodes {
        let mut waiting = evict(sim, candidate.node);
        if luck != 0 {
            for neighbours in waiting.chunks_mut(random.usize(2..=3)) {
                random.shuffle(neighbours);
            }
        }
        let mut moves = Vec::new();
        // The scheduler tries a pod again after others have been placed.
        loop {
            let moved_before = moves.len();
            for pod in std::mem::take(&mut waiting) {
                match pick_node(sim, pod, &mut random) {
                    Some(node) => {
                        sim.place(pod, node);
                        moves.push(Seat { pod, node });
                    }
                    None => waiting.push(pod),
                }
            }
            if waiting.is_empty() || moves.len() == moved_before {
                break;
            }
        }
        rehearsed.left_over.extend(waiting);
        moves.retain(|seat| !sim.pod(seat.pod).policy.is_placeholder);
        rehearsed.departures.push(Departure { candidate: candidate.clone(), moves, cause });
    }
    rehearsed
}
