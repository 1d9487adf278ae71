//! Takes the replacement that is under way one step further.

use std::time::Duration;

use super::{
    Replacing,
    retirement::{self, DueNode},
};
use crate::{
    Blocker, RemovalCause, ReplacementStage, ReplacementStatus, Stay,
    disruption::{Candidate, Departure, Disruption, Screen, rehearsal},
    index::{GroupIdx, NodeIdx},
    memory::{ActiveReplacement, ReplacementCause},
    reconcile::NodeState,
    scale_up::Growth,
    view::View,
};

const HOUR: Duration = Duration::from_secs(3600);

/// What a replacement needs next.
enum Step {
    /// The old nodes have gone.
    Finish,
    /// Its cause has gone, or an operator has paused.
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

pub(crate) fn advance(disruption: &mut Disruption, growth: &Growth) -> Replacing {
    let view = disruption.view;
    let mut replacing = Replacing { memory: view.memory.replacements.clone(), ..Replacing::default() };
    replacing.memory.recent.retain(|past| view.now.since(past.begun) < HOUR);
    let due = retirement::due_nodes(view, &mut replacing.memory);
    let mut obstacle = None;
    if let Some(active) = replacing.memory.active.take() {
        obstacle = follow(disruption, active, &due, &mut replacing);
    }
    retirement::serve(disruption, growth, due, obstacle, &mut replacing);
    replacing
}

/// Returns what keeps the old nodes from being drained, if the replacement is ready for that and waits for it to pass.
fn follow(
    disruption: &mut Disruption,
    active: ActiveReplacement,
    due: &[DueNode],
    replacing: &mut Replacing,
) -> Option<Stay> {
    let view = disruption.view;
    let parts = Parts::of(view, &active);
    let is_retirement = active.cause != ReplacementCause::Cheaper;
    let mut obstacle = None;
    let stage = match next_step(view, &active, &parts, due) {
        Step::Finish => {
            for (group, _) in &active.replacement.buy {
                replacing.memory.rests.remove(group);
            }
            ReplacementStage::Done
        }
        Step::Abandon => ReplacementStage::Abandoned,
        Step::AbandonForFailedPurchase => {
            // It does not count as a try that saved nothing. The group's backoff paces the next one.
            replacing.memory.bill_floor = None;
            ReplacementStage::Abandoned
        }
        Step::Wait => {
            replacing.wait_with(disruption, &parts.old_nodes);
            let patience = view.config.nodes.provision_time.saturating_mul(4).max(HOUR);
            if view.now.since(active.begun) < patience { ReplacementStage::Buying } else { ReplacementStage::Abandoned }
        }
        Step::BeginDrain => match check_again(disruption, &parts.old_nodes, active.cause) {
            Ok(departures) => {
                replacing.departures = departures;
                ReplacementStage::Draining
            }
            // The nodes have to go in any case, so giving up would only mean buying again.
            Err(stay) if is_retirement && will_pass(view, &active, &stay) => {
                replacing.wait_with(disruption, &parts.old_nodes);
                obstacle = Some(stay);
                ReplacementStage::Buying
            }
            Err(stay) => {
                if is_retirement {
                    replacing.memory.note_bought_in_vain(&active.replacement, &stay, view.now);
                }
                ReplacementStage::Abandoned
            }
        },
        Step::FollowDrain => ReplacementStage::Draining,
    };

    let goes_on = matches!(stage, ReplacementStage::Buying | ReplacementStage::Draining);
    let replacement = active.replacement.clone();
    replacing.status = Some(ReplacementStatus { replacement, stage, workload: 0, bill_after: 0.0 });
    replacing.cause = active.cause;
    if goes_on {
        replacing.reserve_groups(view, &parts.new_groups);
        replacing.memory.active = Some(active);
    }
    obstacle
}

/// Whether an obstacle is of a kind that passes by itself, and has not had too long to do so.
fn will_pass(view: &View, active: &ActiveReplacement, stay: &Stay) -> bool {
    matches!(stay, Stay::Receives { .. } | Stay::Blocked { blocker: Blocker::Budget { .. }, .. })
        && view.now.since(active.begun) < view.config.nodes.provision_time.saturating_mul(2)
}

impl Replacing {
    /// Keeps the old nodes, and the room that their pods will need, from scale-down.
    pub(super) fn wait_with(&mut self, disruption: &mut Disruption, old_nodes: &[NodeIdx]) {
        disruption.evacuator.reserve_for_pods_of(&mut disruption.world.sim, old_nodes.iter().copied());
        self.waiting = old_nodes.to_vec();
    }

    pub(super) fn reserve_groups(&mut self, view: &View, bought_from: &[GroupIdx]) {
        self.reserved = bought_from.iter().flat_map(|group| &view.groups[*group].members).copied().collect();
    }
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

fn next_step(view: &View, active: &ActiveReplacement, parts: &Parts, due: &[DueNode]) -> Step {
    let old_nodes = || parts.old_nodes.iter().map(|node| &view.nodes[*node]);
    let new_groups = || parts.new_groups.iter().map(|group| &view.groups[*group]);
    let is_cause_on = match active.cause {
        ReplacementCause::Cheaper => view.config.consolidation.is_some(),
        // A node that has gained a more pressing cause still has to go.
        ReplacementCause::Retirement(cause) => {
            parts.old_nodes.iter().all(|old| due.iter().any(|due| due.node == *old && due.why.cause() <= cause))
        }
    };
    if parts.old_nodes.is_empty() {
        return Step::Finish;
    }
    // Whether a drain that has begun goes on is for its own checks to say.
    if old_nodes().any(|node| view.is_in_removal(node.node)) {
        return Step::FollowDrain;
    }
    if !is_cause_on || view.pause().is_some() {
        return Step::Abandon;
    }
    if !active.draining && new_groups().any(|group| group.last_failure() >= Some(active.begun)) {
        return Step::AbandonForFailedPurchase;
    }
    let is_held_up = new_groups().any(|group| group.on_order() > 0)
        || old_nodes().filter_map(|node| node.group).any(|group| !view.groups[group].is_writable())
        || view.stale_kind.is_some()
        || !view.memory.removals.is_empty();
    if is_held_up { Step::Wait } else { Step::BeginDrain }
}

/// The old nodes with their moves, if nothing protects them by now and the scheduler would find their pods room.
/// Otherwise nothing is used up.
fn check_again(
    disruption: &mut Disruption,
    old_nodes: &[NodeIdx],
    cause: ReplacementCause,
) -> Result<Vec<Departure>, Stay> {
    let view = disruption.view;
    let mut screen = Screen::new(view);
    let mut allowance = disruption.allowance.clone();
    let mut candidates = Vec::new();
    for &node in old_nodes {
        let candidate = match cause {
            ReplacementCause::Cheaper => screen.test_for_consolidation(node)?,
            ReplacementCause::Retirement(_) => screen.test_for_retirement(node)?,
        };
        if let Some(pod) = candidate.needs.awaits {
            return Err(Stay::Blocked { pod, blocker: Blocker::NotSafeToEvict });
        }
        disruption.check_not_receiving(&candidate)?;
        allowance.take(view, &candidate)?;
        candidates.push(candidate);
    }
    let departures = depart(disruption, &candidates, cause.of_removals())?;
    disruption.allowance = allowance;
    Ok(departures)
}

/// Empties the nodes as the scheduler would, and books the room and the budgets that this takes. If some pod finds no
/// node, nothing is used up.
pub(super) fn depart(
    disruption: &mut Disruption,
    nodes: &[Candidate],
    cause: RemovalCause,
) -> Result<Vec<Departure>, Stay> {
    let sim = &mut disruption.world.sim;
    let mark = sim.mark();
    let rehearsed = rehearsal::drain(sim, nodes, cause);
    if let Some(&pod) = rehearsed.left_over.first() {
        sim.rollback(mark);
        return Err(Stay::NoPlace { pod: sim.pod(pod).key(), refusals: Vec::new() });
    }
    for departure in &rehearsed.departures {
        for seat in &departure.moves {
            disruption.evacuator.receive(sim, *seat);
        }
        disruption.pacing.count(true, &departure.candidate.needs.budgets);
    }
    Ok(rehearsed.departures)
}
