//! Replaces nodes by a cheaper set: buy, wait until the new nodes are ready, check again, then drain.

mod proposals;
mod rehearsal;

use std::time::Duration;

use proposals::Proposal;
use simulator::NodeId;

use crate::{
    fingerprint::fingerprint,
    memory::{ActiveReplacement, ConsolidationMemory},
    scale_down::{Candidate, Finding, Pacing, Screen, Search, evict},
    view::{NodeState, View},
    *,
};

const HOUR: Duration = Duration::from_secs(3600);
/// How many replacements may follow one another that promise no lower bill for the same workload.
const MAX_REPEATS: u32 = 2;

/// What consolidation adds to a plan.
#[derive(Default)]
pub(crate) struct Outcome {
    pub status: Option<ReplacementStatus>,
    pub scale_ups: Vec<ScaleUp>,
    /// The nodes whose drain begins now.
    pub replaced: Vec<Finding>,
}

impl Outcome {
    fn at(replacement: &Replacement, stage: ReplacementStage) -> Self {
        let status = ReplacementStatus { replacement: replacement.clone(), stage, workload: 0, bill_after: 0.0 };
        Self { status: Some(status), ..Self::default() }
    }

    pub(crate) fn removes(&self, node: usize) -> bool {
        self.replaced.iter().any(|finding| finding.candidate.node == node)
    }
}

/// Takes the replacement that is under way one step further, before the search for unneeded nodes.
pub(crate) fn follow(search: &mut Search, memory: &Memory, state: &mut ConsolidationMemory) -> Outcome {
    let view = search.view;
    state.recent.retain(|(at, _)| view.now.since(*at) < HOUR);
    let Some(active) = state.active.take() else { return Outcome::default() };
    let ActiveReplacement { replacement, begun, draining } = &active;
    let old = replacement.nodes.iter().filter_map(|name| view.node_index(name));
    let old: Vec<usize> = old.filter(|node| view.nodes[*node].state != NodeState::Going).collect();
    let groups: Vec<usize> = replacement.buy.iter().filter_map(|(id, _)| view.group_index(id)).collect();
    let is_leaving = |node: &usize| memory.drains.contains_key(&view.nodes[*node].node.name);

    let outcome = if old.is_empty() {
        return Outcome::at(replacement, ReplacementStage::Done);
    } else if view.config.consolidation.is_none() {
        None
    } else if old.iter().any(is_leaving) {
        Some(Outcome::at(replacement, ReplacementStage::Draining))
    } else if !draining && groups.iter().any(|group| view.groups[*group].last_failure >= Some(*begun)) {
        // Nothing was disturbed, and the group's backoff paces the next try.
        state.promised = None;
        None
    } else if must_wait(view, &old, &groups, memory) {
        let pods: Vec<_> = old.iter().flat_map(|node| evict(&mut search.world.sim, NodeId(*node))).collect();
        search.evacuator.reserve(&mut search.world.sim, &pods);
        old.iter().for_each(|node| search.stays[*node] = Some(Stay::HeldForReplacement));
        (view.now.since(*begun) < view.config.nodes.provision_time.saturating_mul(4).max(HOUR))
            .then(|| Outcome::at(replacement, ReplacementStage::Buying))
    } else {
        check_again(search, memory, &old)
            .map(|replaced| Outcome { replaced, ..Outcome::at(replacement, ReplacementStage::Draining) })
    };
    let Some(outcome) = outcome else { return Outcome::at(replacement, ReplacementStage::Abandoned) };
    for &member in groups.iter().flat_map(|group| &view.groups[*group].members) {
        search.stays[member].get_or_insert(Stay::HeldForReplacement);
    }
    state.active = Some(active);
    outcome
}

fn must_wait(view: &View, old: &[usize], groups: &[usize], memory: &Memory) -> bool {
    let mut old_groups = old.iter().filter_map(|node| view.nodes[*node].group);
    groups.iter().any(|group| view.groups[*group].on_order() > 0)
        || old_groups.any(|group| !view.groups[group].writable)
        || !view.cluster.stale.is_empty()
        || !memory.drains.is_empty()
}

/// The old nodes with their moves, if nothing protects them by now and the scheduler would find their pods room.
fn check_again(search: &mut Search, memory: &Memory, old: &[usize]) -> Option<Vec<Finding>> {
    let (mut screen, mut allowance) = (Screen::new(search.view, memory), search.allowance.clone());
    let mut test = |node: &usize| {
        let candidate = screen.test(*node, true).ok().filter(|candidate| candidate.eviction.awaits.is_none())?;
        search.check_not_receiving(&candidate).and(allowance.take(search.view, &candidate)).ok().map(|()| candidate)
    };
    let candidates: Vec<Candidate> = old.iter().map(&mut test).collect::<Option<_>>()?;
    let mark = search.world.sim.mark();
    let Some(findings) = rehearsal::drain(&mut search.world.sim, candidates) else {
        search.world.sim.rollback(mark);
        return None;
    };
    findings
        .iter()
        .flat_map(|finding| &finding.moves)
        .for_each(|seat| search.evacuator.receive(&mut search.world.sim, *seat));
    search.allowance = allowance;
    Some(findings)
}

/// Looks for a replacement among the nodes that stay, and begins it if its time has come. `None` if cut short.
pub(crate) fn propose(
    search: &mut Search,
    unneeded: &[Finding],
    pacing: &Pacing,
    memory: &Memory,
    state: &mut ConsolidationMemory,
    effort: &Effort,
) -> Option<Outcome> {
    let (view, before) = (search.view, std::mem::take(&mut state.proposed));
    let is_calm = search.world.imminent.is_empty();
    let Some(config) = view.config.consolidation.as_ref().filter(|_| is_calm) else { return Some(Outcome::default()) };

    let leaving = unneeded.iter().map(|finding| finding.candidate.group);
    let leaving = leaving.chain(memory.drains.values().filter_map(|drain| view.group_index(&drain.group)));
    let bill = crate::bill(view) - leaving.map(|group| view.groups[group].price).sum::<f64>();
    let workload = workload(view);
    let spent =
        state.promised.as_ref().filter(|promise| promise.workload == workload && promise.repeats >= MAX_REPEATS);
    let min_gain = spent.map_or(0.0, |promise| bill - promise.bill * (1.0 - 1e-5));
    let Some(proposal) = proposals::best(search, memory, config, &before, min_gain, effort.stop_search)? else {
        return Some(Outcome::default());
    };

    // What is already on order there may be for these very pods.
    if proposal.machines.iter().any(|group| view.groups[*group].on_order() > 0) {
        return Some(Outcome::default());
    }

    let name = |candidate: &Candidate| view.nodes[candidate.node].node.name.clone();
    state.proposed =
        proposal.old.iter().map(|old| (name(old), before.get(&name(old)).copied().unwrap_or(view.now))).collect();
    let replaced_lately: u32 = state.recent.iter().map(|(_, count)| count).sum();
    let cap = config.max_nodes_per_hour.filter(|max| replaced_lately + proposal.old.len() as u32 > *max);
    let in_hours = config.hours.is_empty() || config.hours.iter().any(|window| window.contains(view.now));
    let wait = (proposal.old.iter().find_map(|old| pacing.own_wait(old, state.proposed[&name(old)])))
        .or((!pacing.is_idle()).then_some(Wait::Parallelism))
        .or((!in_hours).then_some(Wait::Hours))
        .or(cap.map(|max| Wait::HourlyCap { max }))
        .filter(|_| !view.config.skip_waiting);

    let replacement = proposal.describe(view);
    let bill_after = bill - replacement.price_before + replacement.price_after;
    let stage = wait.map_or(ReplacementStage::Begun, |wait| ReplacementStage::Proposed { wait });
    let mut outcome = if stage == ReplacementStage::Begun { begin(search, proposal) } else { Outcome::default() };
    outcome.status = Some(ReplacementStatus { replacement, stage, workload, bill_after });
    Some(outcome)
}

fn begin(search: &mut Search, proposal: Proposal) -> Outcome {
    let view = search.view;
    let scale_up = |(index, count): (usize, u32)| {
        let group = &view.groups[index];
        let (from, cause) = (group.size.target, ScaleUpCause::Consolidation);
        ScaleUp { group: group.id().clone(), from, to: from + count, max: group.max, cause }
    };
    let mut outcome =
        Outcome { scale_ups: proposal.counts().into_iter().map(scale_up).collect(), ..Outcome::default() };
    if view.config.skip_waiting || proposal.machines.is_empty() {
        rehearsal::add_machines(&mut search.world.sim, &proposal.machines);
        search.world.keep_new_machines(view);
        outcome.replaced = rehearsal::drain(&mut search.world.sim, proposal.old).unwrap_or_default();
    }
    outcome
}

/// The same for as long as the same pods want the same resources, wherever they run.
fn workload(view: &View) -> u32 {
    let pods = view.cluster.pods().filter(|pod| pod.policy.role == model::Role::Ordinary && !pod.is_terminating());
    fingerprint(pods.fold((0u32, 0i64, 0i64), |(count, cpu, memory), pod| {
        (count + 1, cpu.wrapping_add(pod.class.requests.cpu()), memory.wrapping_add(pod.class.requests.memory()))
    }))
}
