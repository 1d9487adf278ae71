//! Proposes the next replacement, and begins it once its time has come.

use std::collections::BTreeMap;

use model::{Name, Role, Time};

use super::{
    Replacing,
    cheaper::{self, CutShort, Goal, Proposal},
};
use crate::{
    ConsolidationConfig, ReplacementStage, ReplacementStatus, Wait,
    demand::Demand,
    disruption::{Disruption, rehearsal},
    fingerprint::fingerprint,
    index::GroupIdx,
    memory::{ReplacementCause, ReplacementMemory},
    scale_up::Growth,
    view::View,
    world::{NEW, ORDERED},
};

/// How many replacements may follow one another that aim at no lower bill for the same workload.
const MAX_REPEATS: u32 = 2;

/// Adds a proposal to `replacing`, unless that has a replacement to tell of already.
/// `unneeded` has the group of each node that scale-down will remove. `None` if `stop` cut the search short.
pub(crate) fn propose(
    disruption: &mut Disruption,
    demand: &Demand,
    growth: &Growth,
    unneeded: impl Iterator<Item = GroupIdx>,
    mut replacing: Replacing,
    stop: &dyn Fn() -> bool,
) -> Option<Replacing> {
    let view = disruption.view;
    // A node's timer runs only for as long as it is proposed without a break.
    let proposed_before = std::mem::take(&mut replacing.memory.proposed);
    let Some(config) = &view.config.consolidation else { return Some(replacing) };
    if replacing.status.is_some() {
        return Some(replacing);
    }
    if !growth.scale_ups.is_empty() {
        // Whether the purchase has a bearing on the proposal shows in the next decision.
        replacing.memory.proposed = proposed_before;
        return Some(replacing);
    }

    let bill = bill_after_removals(view, unneeded);
    let workload = workload(view);
    let goal = Goal { config, min_gain: min_gain(&replacing.memory, workload, bill) };
    let proposal = match cheaper::best(disruption, &goal, &proposed_before, stop) {
        Ok(Some(proposal)) => proposal,
        Ok(None) => return Some(replacing),
        Err(CutShort) => return None,
    };
    // What is already on order there may be for these very pods.
    if proposal.machines.iter().any(|group| view.groups[*group].on_order() > 0)
        || is_wanted_by_waiting_pod(disruption, demand, &proposal)
    {
        return Some(replacing);
    }

    let replacement = proposal.describe(view);
    for name in &replacement.nodes {
        replacing.memory.proposed.insert(name.clone(), proposed_since(&proposed_before, name, view.now));
    }
    let stage = match wait(disruption, config, &proposal, &replacing.memory) {
        Some(wait) => ReplacementStage::Proposed { wait },
        None => {
            begin(disruption, &proposal, ReplacementCause::Cheaper, &mut replacing);
            ReplacementStage::Begun
        }
    };
    let bill_after = bill - replacement.price_before + replacement.price_after;
    replacing.status = Some(ReplacementStatus { replacement, stage, workload, bill_after });
    Some(replacing)
}

/// Whether a pod that waits for a machine on order could take room that the proposal counts on. Other pending pods have
/// their seats in its rehearsal, or fit nowhere.
fn is_wanted_by_waiting_pod(disruption: &mut Disruption, demand: &Demand, proposal: &Proposal) -> bool {
    let sim = &mut disruption.world.sim;
    demand.with(|rights| rights.delays_replacement).into_iter().any(|pod| {
        sim.node_of(pod).is_some_and(|node| sim.shelf(node) == ORDERED)
            && proposal.machines.iter().any(|group| sim.suits(pod, group.shape()))
    })
}

fn bill_after_removals(view: &View, unneeded: impl Iterator<Item = GroupIdx>) -> f64 {
    let under_way = view.memory.removals.values().filter_map(|removal| view.group_index(&removal.group));
    let saved: f64 = unneeded.chain(under_way).map(|group| view.groups[group].price).sum();
    view.bill() - saved
}

/// A fingerprint that stays the same for as long as the same pods want the same resources, wherever they run.
fn workload(view: &View) -> u32 {
    let mut count = 0u32;
    let mut millicores = 0i64;
    let mut memory = 0i64;
    for pod in view.cluster.pods().filter(|pod| pod.policy.role == Role::Ordinary && !pod.is_terminating()) {
        count += 1;
        millicores = millicores.wrapping_add(pod.class.requests.cpu());
        memory = memory.wrapping_add(pod.class.requests.memory());
    }
    fingerprint((count, millicores, memory))
}

/// Once a bill has been aimed at too often for this workload, a replacement has to beat it.
fn min_gain(memory: &ReplacementMemory, workload: u32, bill: f64) -> f64 {
    match &memory.bill_floor {
        Some(floor) if floor.workload == workload && floor.repeats >= MAX_REPEATS => {
            (bill - floor.bill * (1.0 - 1e-5)).max(0.0)
        }
        _ => 0.0,
    }
}

/// Why the proposal may not begin yet.
fn wait(
    disruption: &Disruption,
    config: &ConsolidationConfig,
    proposal: &Proposal,
    memory: &ReplacementMemory,
) -> Option<Wait> {
    let view = disruption.view;
    if view.config.skip_waiting {
        return None;
    }
    for old in &proposal.old {
        let since = proposed_since(&memory.proposed, &view.nodes[old.node].node.name, view.now);
        if let Some(wait) = disruption.pacing.own_wait(old, since) {
            return Some(wait);
        }
    }
    if !disruption.pacing.is_idle() {
        return Some(Wait::Parallelism);
    }
    super::pace_wait(view, memory, &config.hours, config.max_nodes_per_hour, proposal.old.len())
}

fn proposed_since(proposed: &BTreeMap<Name, Time>, node: &Name, now: Time) -> Time {
    proposed.get(node).copied().unwrap_or(now)
}

/// Orders the new machines. If there are none to wait for, the drains begin too.
fn begin(disruption: &mut Disruption, proposal: &Proposal, cause: ReplacementCause, replacing: &mut Replacing) {
    let view = disruption.view;
    for (group, count) in proposal.counts() {
        replacing.scale_ups.push(view.groups[group].scale_up(count, cause.of_scale_ups()));
    }
    if view.config.skip_waiting || proposal.machines.is_empty() {
        let world = &mut *disruption.world;
        for group in &proposal.machines {
            world.sim.add_node(group.shape(), NEW);
        }
        world.keep_new_machines(view);
        let rehearsed = rehearsal::drain(&mut world.sim, &proposal.old, cause.of_removals());
        if rehearsed.left_over.is_empty() {
            replacing.departures = rehearsed.departures;
        }
    }
}
