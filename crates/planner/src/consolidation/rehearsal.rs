//! Plays a drain as the real scheduler would. It spreads pods, so a packing that exists may not be one that it finds.

use simulator::{NodeId, PodId, ShapeId, Simulator};

use crate::{
    scale_down::{Candidate, Finding, evict},
    world::{LIVE, NEW, SPARE},
};

pub(super) fn add_machines(sim: &mut Simulator, groups: &[usize]) {
    groups.iter().for_each(|group| {
        sim.add_node(ShapeId(*group), NEW);
    });
}

/// Taints all the nodes, then empties one after another. `None` if a pod is left over.
pub(super) fn drain(sim: &mut Simulator, old: Vec<Candidate>) -> Option<Vec<Finding>> {
    let (findings, left_over) = drain_as_far_as_possible(sim, old);
    left_over.is_empty().then_some(findings)
}

pub(super) fn drain_as_far_as_possible(sim: &mut Simulator, old: Vec<Candidate>) -> (Vec<Finding>, Vec<PodId>) {
    old.iter().for_each(|candidate| sim.doom(NodeId(candidate.node)));
    let mut left_over = Vec::new();
    let empty = |candidate: Candidate| {
        let (mut waiting, mut moves) = (evict(sim, NodeId(candidate.node)), Vec::new());
        loop {
            let before = moves.len();
            waiting.retain(|&pod| {
                let node = scheduler_choice(sim, pod);
                node.iter().for_each(|node| sim.place(pod, *node));
                moves.extend(node.map(|node| (pod, node)));
                node.is_none()
            });
            if moves.len() == before || waiting.is_empty() {
                left_over.append(&mut waiting);
                return Finding { candidate, moves };
            }
        }
    };
    (old.into_iter().map(empty).collect(), left_over)
}

/// By the default scores for resources: least allocated, and CPU in balance with memory.
fn scheduler_choice(sim: &mut Simulator, pod: PodId) -> Option<NodeId> {
    let requests = &sim.pod(pod).class.requests;
    let wanted = [requests.cpu(), requests.memory()];
    let mut best = None;
    for node in (0..sim.node_count()).map(NodeId) {
        if matches!(sim.shelf(node), LIVE | SPARE | NEW) && sim.fits(pod, node) {
            let allocatable = &sim.node(node).allocatable;
            let share_free = |at: usize, all: i64| (sim.free(node)[at] - wanted[at]) as f64 / all.max(1) as f64;
            let (cpu, memory) = (share_free(0, allocatable.cpu()), share_free(1, allocatable.memory()));
            let score = (cpu + memory) / 2.0 - (cpu - memory).abs() / 2.0;
            best = best.filter(|(best, _)| *best >= score).or(Some((score, node)));
        }
    }
    best.map(|(_, node)| node)
}
