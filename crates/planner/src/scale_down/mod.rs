//! Finds the nodes that are not needed, and picks those whose time has come.

mod blockers;
mod candidates;
mod evacuation;
mod pacing;
mod recheck;
mod search;
mod upkeep;
mod utilization;

use std::collections::BTreeMap;

pub use blockers::holds_node;
pub(crate) use candidates::{Candidate, Screen};
pub(crate) use evacuation::evict;
pub use evacuation::eviction_order;
use model::{Name, Time, well_known::SOFT_TAINT};
pub(crate) use pacing::Pacing;
pub use recheck::{recheck, recheck_deletion};
pub(crate) use search::{Finding, Search};
pub(crate) use upkeep::{expire_failures, node_repairs};

use crate::{buying::Seat, view::View, world::World, *};

/// Every node's verdict before any simulation.
pub(crate) struct Screened {
    candidates: Vec<Candidate>,
    stays: Vec<Option<Stay>>,
}

impl Screened {
    pub(crate) fn new(view: &View, memory: &Memory) -> Self {
        let (mut screen, mut candidates) = (Screen::new(view, memory), Vec::new());
        let stays = (0..view.nodes.len())
            .map(|node| screen.test(node, false).map(|found| candidates.push(found)).err())
            .collect();
        Self { candidates, stays }
    }

    pub(crate) fn needs_simulation(&self) -> bool {
        !self.candidates.is_empty()
    }

    /// For when there is no candidate.
    pub(crate) fn conclude(self, view: &View, memory: &mut Memory, plan: &mut Plan) {
        let cooldown = Pacing::new(view, memory, &plan.scale_ups).cluster_cooldown();
        conclude(view, memory, plan, Survey { cooldown, ..Survey::default() }, self.stays);
    }
}

/// `seats` are those of the pending pods. If the search is cut short, neither plan nor memory changes.
pub(crate) fn decide<'a>(
    view: &View<'a>,
    world: &mut World<'a>,
    seats: &[Seat],
    screened: Screened,
    memory: &mut Memory,
    effort: &Effort,
    plan: &mut Plan,
) {
    let Screened { mut candidates, stays } = screened;
    let allowance = candidates::Allowance::new(view, memory);
    let mut search = Search { view, world, evacuator: Default::default(), allowance, stays };
    seats.iter().for_each(|seat| search.evacuator.receive(&mut search.world.sim, *seat));
    Search::order(view, memory, &mut candidates);
    search.set_aside(&candidates);
    search.evacuator.reserve(&mut search.world.sim, &search.world.imminent);
    search.evacuator.reserve_for_drains(&mut search.world.sim, view, memory, None);

    let mut consolidation = memory.consolidation.clone();
    let mut outcome = consolidation::follow(&mut search, memory, &mut consolidation);
    candidates.retain(|candidate| search.stays[candidate.node].is_none() && !outcome.removes(candidate.node));
    let Some(findings) = search.run(candidates, effort.stop_search) else { return };

    let mut pacing = Pacing::new(view, memory, &plan.scale_ups);
    outcome.replaced.iter().for_each(|finding| pacing.count(true, &finding.candidate.eviction.budgets));
    let mut survey = Survey { cooldown: pacing.cluster_cooldown(), ..Survey::default() };
    let waits = pace(view, memory, &mut pacing, &findings);
    if outcome.status.is_none() && seats.is_empty() && plan.scale_ups.is_empty() {
        let Some(proposed) =
            consolidation::propose(&mut search, &findings, &pacing, memory, &mut consolidation, effort)
        else {
            return;
        };
        outcome = proposed;
    } else {
        consolidation.proposed.clear();
    }

    let replaced = outcome.replaced.iter().map(|finding| (finding, None, true));
    for (Finding { candidate, moves }, wait, is_replaced) in
        replaced.chain(findings.iter().zip(waits).map(|(f, wait)| (f, wait, false)))
    {
        let (node, group) = (&view.nodes[candidate.node], view.groups[candidate.group].id());
        let (name, utilization) = (node.node.name.clone(), candidate.utilization.clone());
        if wait.is_none() {
            plan.removals.push(Removal {
                node: name.clone(),
                uid: node.node.uid.clone(),
                group: group.clone(),
                instance: node.instance_id().clone(),
                cause: match (is_replaced, node.is_unready(), moves.is_empty()) {
                    (true, ..) => RemovalCause::Consolidation,
                    (_, true, _) => RemovalCause::Unready,
                    (.., true) => RemovalCause::Empty,
                    (.., false) => RemovalCause::Underutilized,
                },
                utilization: utilization.clone(),
                moves: search.world.placements(moves),
                budgets: candidate.eviction.budgets.clone(),
            });
        }
        search.stays[candidate.node] = None;
        survey.unneeded.push(Unneeded {
            node: name,
            group: group.clone(),
            since: unneeded_since(view, memory, candidate),
            utilization,
            wait,
        });
    }
    plan.scale_ups.extend(outcome.scale_ups);
    plan.replacement = outcome.status;
    memory.consolidation = consolidation;
    conclude(view, memory, plan, survey, search.stays);
}

fn unneeded_since(view: &View, memory: &Memory, candidate: &Candidate) -> Time {
    let node = view.nodes[candidate.node].node;
    let tainted = node.taint(SOFT_TAINT).and_then(|taint| taint.value.parse().ok()).map(Time::from_seconds);
    let is_from_before =
        |at: &Time| !memory.surveyed && *at <= view.now && view.now.since(*at) < view.config.scale_down.soft_taint_ttl;
    memory.unneeded.get(&node.name).copied().or(tainted.filter(is_from_before)).unwrap_or(view.now)
}

/// Why each finding has to wait, if it has to.
fn pace(view: &View, memory: &Memory, pacing: &mut Pacing, findings: &[Finding]) -> Vec<Option<Wait>> {
    let own_wait =
        |finding: &Finding| pacing.own_wait(&finding.candidate, unneeded_since(view, memory, &finding.candidate));
    let mut waits: Vec<Option<Wait>> = findings.iter().map(own_wait).collect();
    // A zero-or-max group goes as one, when all its nodes may, whatever its size.
    let mut whole_groups: BTreeMap<usize, bool> = BTreeMap::new();
    for (Finding { candidate, .. }, wait) in findings.iter().zip(&waits) {
        if view.groups[candidate.group].group.options.zero_or_max {
            *whole_groups.entry(candidate.group).or_insert(pacing.is_idle()) &= wait.is_none();
        }
    }
    for (Finding { candidate, .. }, wait) in findings.iter().zip(&mut waits).filter(|(_, wait)| wait.is_none()) {
        *wait = match whole_groups.get(&candidate.group) {
            Some(may_go) => (!may_go).then_some(Wait::RestOfGroup),
            None => pacing.shared_wait(candidate),
        };
        if wait.is_none() {
            pacing.count(candidate.eviction.moves_pods, &candidate.eviction.budgets);
        }
    }
    waits
}

fn conclude(view: &View, memory: &mut Memory, plan: &mut Plan, mut survey: Survey, stays: Vec<Option<Stay>>) {
    let mut timers: BTreeMap<Name, Time> =
        survey.unneeded.iter().map(|found| (found.node.clone(), found.since)).collect();
    for (index, why) in stays.into_iter().enumerate().filter_map(|(index, stay)| Some((index, stay?))) {
        let node = view.nodes[index].node.name.clone();
        // Not being able to look is no sign that a node was needed. A drain may be cut short and resumed.
        if matches!(why, Stay::StaleWatch { .. } | Stay::GroupUnreadable { .. } | Stay::BeingDeleted) {
            timers.extend(memory.unneeded.remove_entry(&node));
        }
        survey.staying.push(Staying { node, group: view.group_id(index), why });
    }
    (memory.unneeded, memory.surveyed) = (timers, true);
    plan.survey = Some(survey);
}
