//! Finds the nodes that can all go together.

use std::{cmp::Reverse, collections::BTreeMap};

use model::Time;

use crate::{
    RemovalCause, Stay,
    buying::similar_groups,
    disruption::{Candidate, Departure, Disruption},
    index::{ByGroup, ByNode, GroupIdx, NodeIdx},
    view::View,
};

/// How many candidates are tried between two questions whether to stop.
const STOP_CHECK_INTERVAL: usize = 32;

/// Empties one candidate after another in the simulator, and notes in `stays` why any cannot be. `None` if `stop` cut
/// it short.
pub(super) fn run(
    disruption: &mut Disruption,
    mut candidates: Vec<Candidate>,
    stays: &mut ByNode<Option<Stay>>,
    stop: &dyn Fn() -> bool,
) -> Option<Vec<Departure>> {
    let view = disruption.view;
    candidates.sort_by_cached_key(|candidate| Rank::of(view, candidate, 0));
    if view.config.scale_up.balancing.is_some() {
        let turns = turns_in_balance(view, &candidates);
        candidates.sort_by_cached_key(|candidate| Rank::of(view, candidate, turns[&candidate.node]));
    }
    loop {
        let mark = disruption.world.sim.mark();
        let evacuator = disruption.evacuator.clone();
        let allowance = disruption.allowance.clone();

        let mut departures = Vec::new();
        for (tried, candidate) in (1..).zip(&candidates) {
            if tried % STOP_CHECK_INTERVAL == 0 && stop() {
                return None;
            }
            match try_without(disruption, candidate) {
                Ok(departure) => {
                    stays[candidate.node] = None;
                    departures.push(departure);
                }
                Err(stay) => stays[candidate.node] = Some(stay),
            }
        }

        // A zero-or-max group that cannot go whole must not use up room, so the search is repeated without it.
        let is_torn = torn_groups(view, &departures);
        if !is_torn.contains(&true) {
            return Some(departures);
        }
        for candidate in candidates.extract_if(.., |candidate| is_torn[candidate.group]) {
            stays[candidate.node].get_or_insert(Stay::RestOfGroupStays);
        }
        disruption.world.sim.rollback(mark);
        disruption.evacuator = evacuator;
        disruption.allowance = allowance;
    }
}

/// The order in which candidates are tried. Each field sorts `false`, or the smaller value, first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_not_resumed: bool,
    awaits_a_pod: bool,
    is_ready: bool,
    /// A cordoned node is of no use to new pods, so where only some nodes can go it should be among them.
    takes_pods: bool,
    /// Among similar groups, how many nodes the largest would have more than its own by the time that it goes.
    turn_in_balance: u32,
    moves_pods: bool,
    /// Earlier findings come before new ones, so that their timers run on.
    has_no_timer: bool,
    unneeded_since: Option<Time>,
    /// The bits of a positive number sort as the number does.
    harm_for_money: u64,
    load_for_money: u64,
    price: Reverse<u64>,
}

impl Rank {
    fn of(view: &View, candidate: &Candidate, turn_in_balance: u32) -> Self {
        let node = &view.nodes[candidate.node];
        let price = view.groups[candidate.group].price;
        let unneeded_since = view.memory.unneeded.get(&node.node.name).copied();
        Self {
            is_not_resumed: !candidate.is_resumed,
            awaits_a_pod: candidate.needs.awaits.is_some(),
            is_ready: !node.is_unready(),
            takes_pods: !node.node.unschedulable,
            turn_in_balance,
            moves_pods: candidate.needs.moves_pods,
            has_no_timer: unneeded_since.is_none(),
            unneeded_since,
            harm_for_money: (candidate.harm / price.max(1e-9)).to_bits(),
            load_for_money: (candidate.utilization.ratio / price.max(1e-9)).to_bits(),
            price: Reverse(price.to_bits()),
        }
    }
}

/// Similar groups give up their nodes in turns, the largest first. `candidates` are in the order of their other merits.
fn turns_in_balance(view: &View, candidates: &[Candidate]) -> BTreeMap<NodeIdx, u32> {
    let mut next_turns: BTreeMap<GroupIdx, u32> = BTreeMap::new();
    let mut turns = BTreeMap::new();
    for candidate in candidates {
        let size = |group: GroupIdx| view.staying_count(group);
        let next = next_turns.entry(candidate.group).or_insert_with(|| {
            let largest = similar_groups(view, candidate.group).into_iter().map(size).max().unwrap_or(0);
            largest.saturating_sub(size(candidate.group))
        });
        turns.insert(candidate.node, *next);
        *next += 1;
    }
    turns
}

fn try_without(disruption: &mut Disruption, candidate: &Candidate) -> Result<Departure, Stay> {
    let view = disruption.view;
    disruption.allowance.check(view, candidate)?;
    disruption.check_not_receiving(candidate)?;
    let moves = disruption.evacuate(candidate.node)?;
    disruption.allowance.take(view, candidate)?;
    let cause = if view.nodes[candidate.node].is_unready() {
        RemovalCause::Unready
    } else if moves.is_empty() {
        RemovalCause::Empty
    } else {
        RemovalCause::Underutilized
    };
    Ok(Departure { candidate: candidate.clone(), moves, cause })
}

/// Which groups can only go whole, and would lose some of their nodes but not all.
fn torn_groups(view: &View, departures: &[Departure]) -> ByGroup<bool> {
    let mut leaving: ByGroup<u32> = view.groups.iter().map(|_| 0).collect();
    for departure in departures {
        leaving[departure.candidate.group] += 1;
    }
    let groups = view.groups.iter().zip(leaving);
    groups.map(|(group, leaving)| group.comes_whole() && leaving > 0 && leaving < group.size.target).collect()
}
