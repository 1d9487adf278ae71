//! Which sets of nodes are worth a draft.

use model::Role;
use simulator::{PodId, Shelf, Simulator};

use crate::{
    disruption::{Candidate, Disruption, Screen},
    index::{GroupIdx, NodeIdx},
    reconcile::NodeState,
    view::View,
};

/// How many of the most wasteful nodes are tried in every search, and how many others in turn.
const TRIED: usize = 16;
const TRIED_IN_TURN: usize = 8;
/// The longest run of neighbours that is tried from each of the most wasteful nodes but the first.
const MAX_RUN: usize = 3;
/// Every pair of this many most wasteful nodes is tried. It is also the size of the largest random set.
const WORST: usize = 6;

struct Rated {
    /// What its pods would cost at best, with their evictions, as a share of its price.
    worth: f64,
    candidate: Candidate,
}

/// The nodes that may be replaced by machines of the `open` groups, most wasteful first.
pub(super) fn candidates(disruption: &mut Disruption, open: &[GroupIdx], eviction_price: f64) -> Vec<Candidate> {
    let view = disruption.view;
    let mut screen = Screen::new(view);
    let mut rated = Vec::new();
    for (index, node) in view.nodes.iter_enumerated() {
        let is_settled =
            view.config.skip_waiting || view.now.since(node.node.created) >= view.config.scale_down.delay_after_add;
        if !is_settled || node.state != NodeState::Ready || disruption.world.sim.shelf(index.in_sim()) == Shelf::CLOSED
        {
            continue;
        }
        let Ok(candidate) = screen.test_for_consolidation(index) else { continue };
        let group = &view.groups[candidate.group];
        if candidate.needs.awaits.is_none()
            && !group.comes_whole()
            && disruption.check_not_receiving(&candidate).is_ok()
        {
            let least = least_cost_of_pods(view, &mut disruption.world.sim, index, open);
            let worth = (least.min(group.price) + candidate.harm * eviction_price) / group.price;
            rated.push(Rated { worth, candidate });
        }
    }
    rated.sort_by(|a, b| a.worth.total_cmp(&b.worth));
    rated.into_iter().map(|rated| rated.candidate).collect()
}

/// What the node's pods would cost as a share of the machine that suits them best.
fn least_cost_of_pods(view: &View, sim: &mut Simulator, node: NodeIdx, groups: &[GroupIdx]) -> f64 {
    let on_node = sim.pods_on(node.in_sim()).iter().copied();
    let pods: Vec<PodId> = on_node.filter(|pod| sim.pod(*pod).policy.role == Role::Ordinary).collect();
    let mut load = vec![0.0; sim.resources().len()];
    for &(resource, amount) in pods.iter().flat_map(|pod| sim.request(*pod)) {
        load[resource] += amount as f64;
    }
    let mut least = f64::INFINITY;
    for &group in groups {
        let mut share: f64 = 0.0;
        for (load, room) in load.iter().zip(sim.room(group.shape())).filter(|(load, _)| **load > 0.0) {
            share = share.max(load / (*room).max(0) as f64);
        }
        let cost = share * view.groups[group].price;
        if cost < least && pods.first().is_none_or(|pod| sim.suits(*pod, group.shape())) {
            least = cost;
        }
    }
    least
}

/// Sets of at most `most` positions among `count` candidates: runs of neighbours in waste, pairs of the worst, and a
/// few more that change with each scan.
pub(super) fn to_try(view: &View, count: usize, most: usize) -> Vec<Vec<usize>> {
    let top = count.min(TRIED);
    let mut sets: Vec<Vec<usize>> = Vec::new();
    for start in 0..top {
        let last_end = if start == 0 { top } else { top.min(start + MAX_RUN) };
        for end in start + 1..=last_end {
            sets.push((start..end).collect());
        }
    }
    for first in 0..top.min(WORST) {
        for second in first + 2..top.min(WORST) {
            sets.push(vec![first, second]);
        }
    }
    if count > 2 {
        let scan = view.now.0.unsigned_abs() / (view.config.scan_interval.as_millis() as u64).max(1);
        let mut random = fastrand::Rng::with_seed(scan);
        for turn in 0..TRIED_IN_TURN {
            if count > top {
                sets.push(vec![top + (scan as usize * TRIED_IN_TURN + turn) % (count - top)]);
            }
            let size = random.usize(2..=count.min(WORST));
            let mut mixed = random.choose_multiple(0..count.min(4 * TRIED), size);
            mixed.sort_unstable();
            sets.push(mixed);
        }
    }
    sets.retain(|set| set.len() <= most);
    sets.sort();
    sets.dedup();
    sets
}
