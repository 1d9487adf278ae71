//! Finds the nodes that can all go together.

use simulator::NodeId;

use super::{
    candidates::{Allowance, Candidate},
    evacuation::Evacuator,
};
use crate::{
    Memory, Stay,
    buying::Seat,
    view::View,
    world::{LIVE, SPARE, World},
};

/// An unneeded node, and where its pods would go.
pub(crate) struct Finding {
    pub candidate: Candidate,
    pub moves: Vec<Seat>,
}

pub(crate) struct Search<'s, 'a> {
    pub view: &'s View<'a>,
    pub world: &'s mut World<'a>,
    pub evacuator: Evacuator,
    pub allowance: Allowance,
    /// For each node that stays, why.
    pub stays: Vec<Option<Stay>>,
}

impl Search<'_, '_> {
    /// Earlier findings come first, so that their timers run on. Then those that are easiest to empty for the most money.
    pub(super) fn order(view: &View, memory: &Memory, candidates: &mut [Candidate]) {
        candidates.sort_by_cached_key(|candidate| {
            let node = &view.nodes[candidate.node];
            let since = memory.unneeded.get(&node.node.name);
            let eviction = &candidate.eviction;
            let load_for_money = candidate.utilization.ratio / view.groups[candidate.group].price.max(1e-9);
            let kind = (!candidate.resumed, eviction.awaits.is_some(), !node.is_unready(), eviction.moves_pods);
            let dearest_first = std::cmp::Reverse(view.groups[candidate.group].price.to_bits());
            (kind, since.is_none(), since.copied(), load_for_money.to_bits(), dearest_first)
        });
    }

    /// Candidates get pods only when no other node has room.
    pub(super) fn set_aside(&mut self, candidates: &[Candidate]) {
        for node in candidates.iter().map(|candidate| NodeId(candidate.node)) {
            if self.world.sim.shelf(node) == LIVE && !self.evacuator.receivers.contains_key(&node) {
                self.world.sim.shelve(node, SPARE);
            }
        }
    }

    /// `None` if `stop` cut it short.
    pub(super) fn run(&mut self, mut candidates: Vec<Candidate>, stop: &dyn Fn() -> bool) -> Option<Vec<Finding>> {
        // A zero-or-max group that cannot go whole must not use up room, so the search is repeated without it.
        loop {
            let (mark, receivers, allowance) =
                (self.world.sim.mark(), self.evacuator.receivers.clone(), self.allowance.clone());
            let mut findings = Vec::new();
            for (at, candidate) in candidates.iter().enumerate() {
                if at % 32 == 31 && stop() {
                    return None;
                }
                let outcome = self.try_without(candidate);
                self.stays[candidate.node] = outcome.as_ref().err().cloned();
                findings.extend(outcome.ok().map(|moves| Finding { candidate: candidate.clone(), moves }));
            }
            let mut found = vec![0; self.view.groups.len()];
            findings.iter().for_each(|finding| found[finding.candidate.group] += 1);
            let is_partial = |group: usize| {
                let view = &self.view.groups[group];
                view.group.options.zero_or_max && found[group] > 0 && found[group] < view.size.target
            };
            if !(0..found.len()).any(is_partial) {
                return Some(findings);
            }
            for candidate in candidates.extract_if(.., |candidate| is_partial(candidate.group)) {
                self.stays[candidate.node].get_or_insert(Stay::RestOfGroupStays);
            }
            self.world.sim.rollback(mark);
            (self.evacuator, self.allowance) = (Evacuator::default(), allowance);
            self.evacuator.receivers = receivers;
        }
    }

    pub(crate) fn check_not_receiving(&self, candidate: &Candidate) -> Result<(), Stay> {
        let pod = self.evacuator.receivers.get(&NodeId(candidate.node));
        pod.map_or(Ok(()), |pod| Err(Stay::Receives { pod: self.world.sim.pod(*pod).key() }))
    }

    fn try_without(&mut self, candidate: &Candidate) -> Result<Vec<Seat>, Stay> {
        self.allowance.check(self.view, candidate)?;
        self.check_not_receiving(candidate)?;
        let moves = self.evacuator.evacuate(&mut self.world.sim, NodeId(candidate.node))?;
        self.allowance.take(self.view, candidate)?;
        Ok(moves)
    }
}
