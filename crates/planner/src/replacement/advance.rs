//! Takes the replacement that is under way one step further.

use std::time::Duration;

use super::Replacing;
use crate::{
    RemovalCause, ReplacementStage, ReplacementStatus,
    disruption::{Departure, Disruption, Screen, rehearsal},
    index::{GroupIdx, NodeIdx},
    memory::{ActiveReplacement, ReplacementCause},
    reconcile::NodeState,
    view::View,
};

const HOUR: Duration = Duration::from_secs(3600);

/// What a replacement needs next.
enum Step {
    /// The old nodes have gone.
    Finish,
    /// Its cause has been turned off.
    Abandon,
    /// A group failed to make the new machines, before any pod was moved.
    AbandonForFailedPurchase,
    /// The new nodes are not ready, or something else holds the drain up.
    Wait,
    /// All is ready, so the old nodes are checked again and drained.
    BeginDrain,
    /// The old nodes are being drained.
    FollowDrain,
}

/// The nodes and groups of a replacement, as far as they still exist.
struct Parts {
    old_nodes: Vec<NodeIdx>,
    new_groups: Vec<GroupIdx>,
}

pub(crate) fn advance(disruption: &mut Disruption) -> Replacing {
    let view = disruption.view;
    let mut replacing = Replacing { memory: view.memory.replacements.clone(), ..Replacing::default() };
    replacing.memory.recent.retain(|past| view.now.since(past.begun) < HOUR);
    let Some(active) = replacing.memory.active.take() else { return replacing };

    let parts = Parts::of(view, &active);
    let stage = match next_step(view, &active, &parts) {
        Step::Finish => ReplacementStage::Done,
        Step::Abandon => ReplacementStage::Abandoned,
        Step::AbandonForFailedPurchase => {
            // It does not count as a try that saved nothing. The group's backoff paces the next one.
            replacing.memory.bill_floor = None;
            ReplacementStage::Abandoned
        }
        Step::Wait => {
            disruption.evacuator.reserve_for_pods_of(&mut disruption.world.sim, parts.old_nodes.iter().copied());
            replacing.waiting = parts.old_nodes;
            let patience = view.config.nodes.provision_time.saturating_mul(4).max(HOUR);
            if view.now.since(active.begun) < patience { ReplacementStage::Buying } else { ReplacementStage::Abandoned }
        }
        Step::BeginDrain => match check_again(disruption, &parts.old_nodes, active.cause.of_removals()) {
            Some(departures) => {
                replacing.departures = departures;
                ReplacementStage::Draining
            }
            None => ReplacementStage::Abandoned,
        },
        Step::FollowDrain => ReplacementStage::Draining,
    };

    let goes_on = matches!(stage, ReplacementStage::Buying | ReplacementStage::Draining);
    let replacement = active.replacement.clone();
    replacing.status = Some(ReplacementStatus { replacement, stage, workload: 0, bill_after: 0.0 });
    if goes_on {
        replacing.reserved = parts.new_groups.iter().flat_map(|group| &view.groups[*group].members).copied().collect();
        replacing.memory.active = Some(active);
    }
    replacing
}

impl Parts {
    fn of(view: &View, active: &ActiveReplacement) -> Self {
        let old_nodes = active.replacement.nodes.iter().filter_map(|name| view.node_index(name));
        Self {
            old_nodes: old_nodes.filter(|node| view.nodes[*node].state != NodeState::Going).collect(),
            new_groups: active.replacement.buy.iter().filter_map(|(id, _)| view.group_index(id)).collect(),
        }
    }
}

fn next_step(view: &View, active: &ActiveReplacement, parts: &Parts) -> Step {
    let old_nodes = || parts.old_nodes.iter().map(|node| &view.nodes[*node]);
    let new_groups = || parts.new_groups.iter().map(|group| &view.groups[*group]);
    let is_cause_on = match active.cause {
        ReplacementCause::Cheaper => view.config.consolidation.is_some(),
    };
    if parts.old_nodes.is_empty() {
        return Step::Finish;
    }
    if !is_cause_on {
        return Step::Abandon;
    }
    if old_nodes().any(|node| view.is_in_removal(node.node)) {
        return Step::FollowDrain;
    }
    if !active.draining && new_groups().any(|group| group.last_failure() >= Some(active.begun)) {
        return Step::AbandonForFailedPurchase;
    }
    let is_held_up = new_groups().any(|group| group.on_order() > 0)
        || old_nodes().filter_map(|node| node.group).any(|group| !view.groups[group].is_writable())
        || !view.cluster.stale.is_empty()
        || !view.memory.removals.is_empty();
    if is_held_up { Step::Wait } else { Step::BeginDrain }
}

/// The old nodes with their moves, if nothing protects them by now and the scheduler would find their pods room.
/// Otherwise nothing is used up.
fn check_again(disruption: &mut Disruption, old_nodes: &[NodeIdx], cause: RemovalCause) -> Option<Vec<Departure>> {
    let view = disruption.view;
    let mut screen = Screen::new(view);
    let mut allowance = disruption.allowance.clone();
    let mut candidates = Vec::new();
    for &node in old_nodes {
        let candidate = screen.test_for_consolidation(node).ok()?;
        if candidate.needs.awaits.is_some() {
            return None;
        }
        disruption.check_not_receiving(&candidate).ok()?;
        allowance.take(view, &candidate).ok()?;
        candidates.push(candidate);
    }

    let sim = &mut disruption.world.sim;
    let mark = sim.mark();
    let rehearsed = rehearsal::drain(sim, &candidates, cause);
    if !rehearsed.left_over.is_empty() {
        sim.rollback(mark);
        return None;
    }
    for departure in &rehearsed.departures {
        for seat in &departure.moves {
            disruption.evacuator.receive(sim, *seat);
        }
        disruption.pacing.count(true, &departure.candidate.needs.budgets);
    }
    disruption.allowance = allowance;
    Some(rehearsed.departures)
}
