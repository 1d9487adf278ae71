//! Finds the set of nodes whose replacement saves the most beyond the price of its evictions.
//!
//! Many sets of the most wasteful nodes get a quick *draft*, which assumes that pods go where we want them. The best
//! drafts are packed with care and rehearsed, which assumes that they go where the scheduler puts them.

mod crowding;
mod placement;
mod sets;

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use model::{Name, Time};
use placement::Preferences;
use simulator::{PodId, Simulator};

use crate::{
    ConsolidationConfig, RemovalCause, Replacement,
    buying::{Buyer, GrowthAllowance, packing_order},
    disruption::{Candidate, Disruption, evict, price_of_average_pod, rehearsal},
    index::GroupIdx,
    view::{View, estimate},
    world::{LIVE, NEW, SPARE},
};

/// How many of the best drafts are rehearsed, and how many if none of those holds.
const FINALISTS: usize = 8;
const FINALISTS_IF_NONE_HOLDS: usize = 32;
/// The share of the packer's usual work that a draft gets.
const DRAFT_EFFORT: f64 = 0.1;
/// How often a rehearsal may add machines for the pods that the scheduler leaves over.
const MAX_REHEARSALS: usize = 3;
/// A drain has to work out this often, with different luck, so that hardly any real one is abandoned.
const PERFORMANCES: u64 = 3;
/// Within this time a replacement has to earn back what its evictions cost.
const HORIZON: Duration = Duration::from_secs(24 * 3600);

/// What a proposal has to save.
pub(super) struct Goal<'g> {
    pub config: &'g ConsolidationConfig,
    /// The saving per hour must be above this.
    pub min_gain: f64,
}

pub(super) struct Proposal {
    /// In the order of their drains.
    pub old: Vec<Candidate>,
    /// The group of each machine to buy.
    pub machines: Vec<GroupIdx>,
    price_before: f64,
    price_after: f64,
    pods_moved: u32,
    /// What its evictions cost, as a price per hour of the horizon.
    price_of_harm: f64,
}

/// What all the proposals of one search go by.
struct Terms {
    preferences: Preferences,
    /// For an ordinary eviction, per hour of the horizon.
    eviction_price: f64,
}

/// The search was told to stop.
pub(super) struct CutShort;

/// A larger saving beyond the harm is better, and between equal ones fewer evictions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    gain_in_millionths: i64,
    pods_moved: Reverse<u32>,
}

impl Proposal {
    fn gain(&self) -> f64 {
        self.price_before - self.price_after
    }

    fn meets(&self, goal: &Goal) -> bool {
        self.gain() > goal.min_gain.max(self.price_of_harm)
            && self.gain() >= self.price_before * goal.config.min_saving - 1e-9
    }

    fn merit(&self) -> Merit {
        let net_gain = self.gain() - self.price_of_harm;
        Merit { gain_in_millionths: (net_gain * 1e6).round() as i64, pods_moved: Reverse(self.pods_moved) }
    }

    /// How many machines it buys in each group.
    pub(super) fn counts(&self) -> BTreeMap<GroupIdx, u32> {
        let mut counts = BTreeMap::new();
        for &group in &self.machines {
            *counts.entry(group).or_default() += 1;
        }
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

/// The best proposal that meets the goal. The nodes `proposed` last time stand for as long as they do, so that their
/// timers can run out. It leaves the simulator as it was.
pub(super) fn best(
    disruption: &mut Disruption,
    goal: &Goal,
    proposed: &BTreeMap<Name, Time>,
    stop: &dyn Fn() -> bool,
) -> Result<Option<Proposal>, CutShort> {
    let view = disruption.view;
    if proposed.is_empty() && !is_search_due(view, goal.config) {
        return Ok(None);
    }
    let eviction_price = price_of_average_pod(view) * goal.config.eviction_cost.div_duration_f64(HORIZON);
    let terms = Terms { preferences: Preferences::of(view), eviction_price };
    let candidates = sets::candidates(disruption, &terms.preferences.allowance.open_groups(), eviction_price);

    let was_proposed = |old: &&Candidate| proposed.contains_key(&view.nodes[old.node].node.name);
    let last: Vec<Candidate> = candidates.iter().filter(was_proposed).cloned().collect();
    if !last.is_empty()
        && last.len() == proposed.len()
        && let Some(proposal) = rehearse(disruption, &terms, last)
        && proposal.meets(goal)
    {
        return Ok(Some(proposal));
    }

    let most_nodes = view.config.scale_down.max_parallelism.min(goal.config.max_nodes_per_hour.unwrap_or(u32::MAX));
    let mut drafts = Vec::new();
    for set in sets::to_try(view, candidates.len(), most_nodes as usize) {
        if stop() {
            return Err(CutShort);
        }
        let old = set.into_iter().map(|position| candidates[position].clone()).collect();
        if let Some(draft) = draft(disruption, &terms, old, DRAFT_EFFORT)
            && draft.meets(goal)
        {
            drafts.push(draft);
        }
    }

    drafts.sort_by_key(|draft| Reverse(draft.merit()));
    drafts.dedup_by(|a, b| a.old.iter().map(|old| old.node).eq(b.old.iter().map(|old| old.node)));
    let mut best: Option<Proposal> = None;
    for (rank, draft) in drafts.into_iter().enumerate() {
        if stop() {
            return Err(CutShort);
        }
        if rank >= if best.is_some() { FINALISTS } else { FINALISTS_IF_NONE_HOLDS } {
            break;
        }
        if let Some(proposal) = rehearse(disruption, &terms, draft.old)
            && proposal.meets(goal)
            && best.as_ref().is_none_or(|best| proposal.merit() > best.merit())
        {
            best = Some(proposal);
        }
    }
    Ok(best)
}

/// The cheapest machines for a set's pods if they could be placed at will. A node that already is what would be bought
/// is taken out of the set.
fn draft(disruption: &mut Disruption, terms: &Terms, mut old: Vec<Candidate>, effort: f64) -> Option<Proposal> {
    let view = disruption.view;
    let mut removable = disruption.allowance.clone();
    for candidate in &old {
        removable.take(view, candidate).ok()?;
    }

    let sim = &mut disruption.world.sim;
    // Nodes with large pods are drained first, while the gaps are wide.
    old.sort_by_key(|old| old.node);
    old.sort_by_cached_key(|old| Reverse(largest_pod(sim, old)));
    while !old.is_empty() {
        let mark = sim.mark();
        let pods: Vec<PodId> = old.iter().flat_map(|old| evict(sim, old.node)).collect();
        let machines = buy(view, sim, &terms.preferences.allowance_for(&old), &pods, effort);
        sim.rollback(mark);

        let machines = machines?;
        if let Some(twin) = twin_to_keep(&old, &machines) {
            old.remove(twin);
            continue;
        }
        return Some(Proposal {
            price_before: old.iter().map(|old| view.groups[old.group].price).sum(),
            price_after: price(view, &machines),
            price_of_harm: old.iter().map(|old| old.harm * terms.eviction_price).sum(),
            pods_moved: pods.iter().filter(|pod| !sim.pod(**pod).policy.is_placeholder).count() as u32,
            old,
            machines,
        });
    }
    None
}

/// The position of an old node whose group would be bought from. Of several, it is the one whose drain would harm most.
fn twin_to_keep(old: &[Candidate], machines: &[GroupIdx]) -> Option<usize> {
    let twins = (0..old.len()).filter(|position| machines.contains(&old[*position].group));
    twins.max_by(|a, b| old[*a].harm.total_cmp(&old[*b].harm))
}

fn largest_pod(sim: &Simulator, old: &Candidate) -> Option<u64> {
    sim.pods_on(old.node.in_sim()).iter().map(|pod| estimate(&sim.pod(*pod).class.requests).to_bits()).max()
}

fn price(view: &View, machines: &[GroupIdx]) -> f64 {
    machines.iter().map(|group| view.groups[*group].price).sum()
}

/// The machines that the pods need beyond the room that there is. `None` if some pod can have no seat.
pub(super) fn buy<'a>(
    view: &View<'a>,
    sim: &mut Simulator<'a>,
    allowance: &GrowthAllowance,
    pods: &[PodId],
    effort: f64,
) -> Option<Vec<GroupIdx>> {
    let pods = packing_order(sim, view, pods);
    let mut buyer = Buyer::new(sim, view, allowance.clone(), &[LIVE, SPARE], &|| false);
    buyer.pods_wait = false;
    buyer.fill_room(&pods);
    buyer.buy(&pods, &[]);
    buyer.repack(&[], effort);
    let machines: Vec<GroupIdx> = buyer.layout.machines.iter().map(|machine| machine.group).collect();
    let buys_whole_group = machines.iter().any(|group| view.groups[*group].comes_whole());
    (buyer.unseated(&pods).is_empty() && !buys_whole_group).then_some(machines)
}

/// A careful draft, with as many more machines as the scheduler's own placement takes. `None` if it would end up worse
/// in a way that money does not make up for.
fn rehearse(disruption: &mut Disruption, terms: &Terms, old: Vec<Candidate>) -> Option<Proposal> {
    let view = disruption.view;
    let mut proposal = draft(disruption, terms, old, 1.0)?;
    for _ in 0..MAX_REHEARSALS {
        proposal.machines.sort_unstable();
        let mark = disruption.world.sim.mark();
        let more = machines_lacking(disruption, terms, &proposal);
        disruption.world.sim.rollback(mark);
        let more = more?;
        if more.is_empty() {
            let has_twin = twin_to_keep(&proposal.old, &proposal.machines).is_some();
            return (!has_twin && !placement::upsets_balance(view, &proposal)).then_some(proposal);
        }
        proposal.price_after += price(view, &more);
        proposal.machines.extend(more);
    }
    None
}

/// The machines for the pods that the first drain to fail leaves over, or none if all work out. `None` if the proposal
/// is beyond repair. The caller rolls the simulator back.
fn machines_lacking(disruption: &mut Disruption, terms: &Terms, proposal: &Proposal) -> Option<Vec<GroupIdx>> {
    let view = disruption.view;
    let world = &mut *disruption.world;
    let mut allowance = terms.preferences.allowance_for(&proposal.old);
    for &group in &proposal.machines {
        world.sim.add_node(group.shape(), NEW);
        allowance.take(view, group);
    }
    let mark = world.sim.mark();
    for luck in 0..PERFORMANCES {
        let rehearsed = rehearsal::drain_with_luck(&mut world.sim, &proposal.old, RemovalCause::Consolidation, luck);
        if !rehearsed.left_over.is_empty() {
            let more = buy(view, &mut world.sim, &allowance, &rehearsed.left_over, 1.0)?;
            return (!more.is_empty()).then_some(more);
        }
        if terms.preferences.is_any_demoted(view, world, &rehearsed.departures)
            || crowding::gets_worse(view.cluster, &world.sim, &rehearsed.departures)
        {
            return None;
        }
        world.sim.rollback(mark);
    }
    Some(Vec::new())
}

pub(super) fn is_search_due(view: &View, config: &ConsolidationConfig) -> bool {
    let Some(period) = config.search_period else { return true };
    view.now.since(Time(0)).as_millis() % period.as_millis().max(1) < view.config.scan_interval.as_millis()
}
