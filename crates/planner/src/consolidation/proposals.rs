//! Finds the set of nodes whose replacement saves the most.

use std::collections::BTreeMap;

use model::{Name, Time};
use simulator::{NodeId, PodId, ShapeId, Shelf};

use super::rehearsal;
use crate::{
    buying::{Buyer, Market, packing_order},
    scale_down::{Candidate, Screen, Search, evict},
    view::{NodeState, View},
    world::{LIVE, SPARE},
    *,
};

/// How many of the most wasteful nodes are tried in every search, and how many others in turn.
const TRIED: usize = 16;
const TRIED_IN_TURN: usize = 8;
/// How many of the best sets are packed with care and rehearsed.
const FINALISTS: usize = 8;

pub(super) struct Proposal {
    /// In the order of their drains.
    pub old: Vec<Candidate>,
    /// The group of each machine to buy.
    pub machines: Vec<usize>,
    price_before: f64,
    price_after: f64,
    pods_moved: u32,
}

impl Proposal {
    fn gain(&self) -> f64 {
        self.price_before - self.price_after
    }

    /// The larger saving, and between equal ones the fewer evictions.
    fn merit(&self) -> (i64, std::cmp::Reverse<u32>) {
        ((self.gain() * 1e6).round() as i64, std::cmp::Reverse(self.pods_moved))
    }

    pub(super) fn counts(&self) -> BTreeMap<usize, u32> {
        let mut counts = BTreeMap::new();
        self.machines.iter().for_each(|group| *counts.entry(*group).or_default() += 1);
        counts
    }

    pub(super) fn describe(&self, view: &View) -> Replacement {
        Replacement {
            nodes: self.old.iter().map(|old| view.nodes[old.node].node.name.clone()).collect(),
            buy: self.counts().into_iter().map(|(group, count)| (view.groups[group].id().clone(), count)).collect(),
            price_before: self.price_before,
            price_after: self.price_after,
            pods_moved: self.pods_moved,
        }
    }
}

/// The last proposal stands for as long as it pays, so that its timers can run out. The outer `None` means that
/// `stop` cut the search short.
pub(super) fn best(
    search: &mut Search,
    memory: &Memory,
    config: &ConsolidationConfig,
    proposed: &BTreeMap<Name, Time>,
    min_gain: f64,
    stop: &dyn Fn() -> bool,
) -> Option<Option<Proposal>> {
    let (view, market) = (search.view, Market::new(search.view).capped(search.view));
    let candidates = candidates(search, memory, &market);
    let pays = |proposal: &Proposal| {
        proposal.gain() > min_gain.max(0.0) && proposal.gain() >= proposal.price_before * config.min_saving - 1e-9
    };
    let last: Vec<Candidate> =
        candidates.iter().filter(|old| proposed.contains_key(&view.nodes[old.node].node.name)).cloned().collect();
    if !last.is_empty()
        && last.len() == proposed.len()
        && let Some(proposal) = rehearse(search, &market, last).filter(pays)
    {
        return Some(Some(proposal));
    }

    let most = view.config.scale_down.max_parallelism.min(config.max_nodes_per_hour.unwrap_or(u32::MAX)) as usize;
    let mut drafts = Vec::new();
    for set in sets(view, candidates.len(), most) {
        if stop() {
            return None;
        }
        drafts.extend(
            draft(search, &market, set.into_iter().map(|at| candidates[at].clone()).collect(), 0.1).filter(pays),
        );
    }
    drafts.sort_by_key(|draft| std::cmp::Reverse(draft.merit()));
    let mut best: Option<Proposal> = None;
    for (rank, draft) in drafts.into_iter().enumerate() {
        if stop() {
            return None;
        }
        if rank >= FINALISTS * if best.is_some() { 1 } else { 4 } {
            break;
        }
        let rehearsed = rehearse(search, &market, draft.old).filter(pays);
        best = rehearsed.into_iter().chain(best).max_by_key(Proposal::merit);
    }
    Some(best)
}

/// The nodes that may be replaced, most wasteful first.
fn candidates(search: &mut Search, memory: &Memory, market: &Market) -> Vec<Candidate> {
    let (view, mut screen, open) = (search.view, Screen::new(search.view, memory), market.open_groups());
    let mut found = Vec::new();
    for (index, node) in view.nodes.iter().enumerate() {
        let is_settled =
            view.config.skip_waiting || view.now.since(node.node.created) >= view.config.scale_down.delay_after_add;
        if !is_settled || node.state != NodeState::Ready || search.world.sim.shelf(NodeId(index)) == Shelf::CLOSED {
            continue;
        }
        let Ok(candidate) = screen.test(index, true) else { continue };
        let group = &view.groups[candidate.group];
        if candidate.eviction.awaits.is_none()
            && !group.group.options.zero_or_max
            && search.check_not_receiving(&candidate).is_ok()
        {
            found.push((least_worth(search, NodeId(index), &open).min(group.price) / group.price, candidate));
        }
    }
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    found.into_iter().map(|(_, candidate)| candidate).collect()
}

/// What the node's pods would cost as a share of the machine that suits them best.
fn least_worth(search: &mut Search, node: NodeId, groups: &[usize]) -> f64 {
    let sim = &mut search.world.sim;
    let pods: Vec<PodId> =
        sim.pods_on(node).iter().copied().filter(|pod| sim.pod(*pod).policy.role == model::Role::Ordinary).collect();
    let mut load = vec![0.0; sim.resources().len()];
    pods.iter().flat_map(|pod| sim.request(*pod)).for_each(|&(resource, amount)| load[resource] += amount as f64);
    let mut least = f64::INFINITY;
    for &group in groups {
        let shares = load
            .iter()
            .zip(sim.room(ShapeId(group)))
            .filter(|(load, _)| **load > 0.0)
            .map(|(load, room)| load / (*room).max(0) as f64);
        let worth = shares.fold(0.0, f64::max) * search.view.groups[group].price;
        if worth < least && pods.first().is_none_or(|pod| sim.suits(*pod, ShapeId(group))) {
            least = worth;
        }
    }
    least
}

/// Sets of candidates to try: runs of neighbours in waste, pairs of the worst, and a few more that change each scan.
fn sets(view: &View, candidates: usize, most: usize) -> Vec<Vec<usize>> {
    let top = candidates.min(TRIED);
    let mut sets: Vec<Vec<usize>> = (1..=top).map(|length| (0..length).collect()).collect();
    sets.extend((1..top).flat_map(|start| {
        (1..=3).filter(move |length| start + length <= top).map(move |length| (start..start + length).collect())
    }));
    sets.extend((0..top.min(6)).flat_map(|first| (first + 2..top.min(6)).map(move |second| vec![first, second])));
    let scan = view.now.0.unsigned_abs() / (view.config.scan_interval.as_millis() as u64).max(1);
    let mut random = fastrand::Rng::with_seed(scan);
    for turn in (0..TRIED_IN_TURN).filter(|_| candidates > 2) {
        sets.extend(
            (candidates > top).then(|| vec![top + (scan as usize * TRIED_IN_TURN + turn) % (candidates - top)]),
        );
        let size = random.usize(2..=candidates.min(6));
        let mut mixed = random.choose_multiple(0..candidates.min(4 * TRIED), size);
        mixed.sort_unstable();
        sets.push(mixed);
    }
    sets.retain(|set| set.len() <= most);
    sets.sort();
    sets.dedup();
    sets
}

/// The cheapest machines for a set's pods if they could be placed at will. It leaves the simulator as it was.
fn draft(search: &mut Search, market: &Market, mut old: Vec<Candidate>, effort: f64) -> Option<Proposal> {
    let (view, mut allowance) = (search.view, search.allowance.clone());
    old.iter().try_for_each(|candidate| allowance.take(view, candidate)).ok()?;
    let sim = &mut search.world.sim;
    // Nodes with large pods are drained first, while the gaps are wide.
    let largest = |old: &Candidate| {
        sim.pods_on(NodeId(old.node)).iter().map(|pod| view::estimate(&sim.pod(*pod).class.requests).to_bits()).max()
    };
    old.sort_by_cached_key(|old| (std::cmp::Reverse(largest(old)), old.node));
    let mark = sim.mark();
    let pods: Vec<PodId> = old.iter().flat_map(|old| evict(sim, NodeId(old.node))).collect();
    let machines = buy(search, market, &pods, effort);
    search.world.sim.rollback(mark);
    let machines = machines?;
    let price_before = old.iter().map(|old| view.groups[old.group].price).sum();
    let price_after = machines.iter().map(|group| view.groups[*group].price).sum();
    Some(Proposal { old, machines, price_before, price_after, pods_moved: pods.len() as u32 })
}

/// The machines that the pods need beyond the room that there is. `None` if some pod can have no seat.
fn buy(search: &mut Search, market: &Market, pods: &[PodId], effort: f64) -> Option<Vec<usize>> {
    let (view, sim) = (search.view, &mut search.world.sim);
    let pods = packing_order(sim, view, pods);
    let mut buyer = Buyer::new(sim, view, market.clone(), &[LIVE, SPARE], &|| false);
    buyer.pods_wait = false;
    buyer.fill_room(&pods);
    buyer.buy(&pods, &[]);
    buyer.repack(&[], effort);
    let machines: Vec<usize> = buyer.layout.machines.iter().map(|machine| machine.group).collect();
    let comes_whole = machines.iter().any(|group| view.groups[*group].group.options.zero_or_max);
    (buyer.unseated(&pods).is_empty() && !comes_whole).then_some(machines)
}

/// A draft, with as many more machines as the scheduler's own placement takes.
fn rehearse(search: &mut Search, market: &Market, old: Vec<Candidate>) -> Option<Proposal> {
    const MAX_ROUNDS: usize = 3;
    let mut proposal = draft(search, market, old, 1.0)?;
    let mark = search.world.sim.mark();
    for _ in 0..MAX_ROUNDS {
        proposal.machines.sort_unstable();
        rehearsal::add_machines(&mut search.world.sim, &proposal.machines);
        let (_, left_over) = rehearsal::drain_as_far_as_possible(&mut search.world.sim, proposal.old.clone());
        let mut market = market.clone();
        proposal.machines.iter().for_each(|group| market.take(search.view, *group));
        let more = if left_over.is_empty() { Some(Vec::new()) } else { buy(search, &market, &left_over, 1.0) };
        search.world.sim.rollback(mark);
        if left_over.is_empty() {
            return Some(proposal);
        }
        let more = more.filter(|more| !more.is_empty())?;
        proposal.price_after += more.iter().map(|group| search.view.groups[*group].price).sum::<f64>();
        proposal.machines.extend(more);
    }
    None
}
