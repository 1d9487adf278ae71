//! Finds the nodes that are not needed, and picks those whose time has come.

mod search;
mod survey;
mod timers;

use std::collections::BTreeMap;

pub(crate) use survey::survey;
pub(crate) use timers::next_timers;

use crate::{
    Stay, Wait,
    disruption::{Departure, Disruption, Screening},
    index::{ByNode, GroupIdx},
};

/// What scale-down decided about every node.
pub(crate) struct Verdicts {
    /// The nodes that can all go together.
    pub unneeded: Vec<UnneededNode>,
    /// For each node that stays, why.
    pub stays: ByNode<Option<Stay>>,
}

pub(crate) struct UnneededNode {
    pub departure: Departure,
    /// Why it does not go yet. `None` if its removal begins now.
    pub wait: Option<Wait>,
}

/// `None` if `stop` cut the search short.
pub(crate) fn decide(disruption: &mut Disruption, screening: Screening, stop: &dyn Fn() -> bool) -> Option<Verdicts> {
    let Screening { candidates, mut stays } = screening;
    let departures = search::run(disruption, candidates, &mut stays, stop)?;
    Some(Verdicts { unneeded: pace(disruption, departures), stays })
}

/// Lets as many nodes begin as may, in the order in which they were found.
fn pace(disruption: &mut Disruption, departures: Vec<Departure>) -> Vec<UnneededNode> {
    let Disruption { view, world, pacing, .. } = disruption;
    let mut unneeded = Vec::new();
    for departure in departures {
        let since = timers::unneeded_since(view, departure.candidate.node);
        unneeded.push(UnneededNode { wait: pacing.own_wait(&departure.candidate, since), departure });
    }

    // A zero-or-max group goes as one, whatever its size, when all its nodes may and nothing else is being removed.
    let mut may_go_whole: BTreeMap<GroupIdx, bool> = BTreeMap::new();
    for UnneededNode { departure, wait } in &unneeded {
        let group = departure.candidate.group;
        if view.groups[group].comes_whole() {
            *may_go_whole.entry(group).or_insert(pacing.is_idle()) &= wait.is_none();
        }
    }

    // Nodes were emptied in turn, but those that begin now are tainted at once. That would upset the moves of pods whose
    // spread leaves tainted nodes out, so no node begins after one that has such pods.
    let mut must_begin_later = false;
    for UnneededNode { departure, wait } in unneeded.iter_mut().filter(|node| node.wait.is_none()) {
        let candidate = &departure.candidate;
        *wait = match may_go_whole.get(&candidate.group) {
            Some(true) => None,
            Some(false) => Some(Wait::RestOfGroup),
            None if must_begin_later => Some(Wait::Parallelism),
            None => pacing.shared_wait(candidate),
        };
        if wait.is_none() {
            pacing.count(candidate.needs.moves_pods, &candidate.needs.budgets);
            let mut spreads = departure.moves.iter().flat_map(|seat| world.sim.spread_of(seat.pod));
            must_begin_later |= !view.config.skip_waiting && spreads.any(|spread| spread.honors_taints);
        }
    }
    unneeded
}
