//! Replaces the nodes that have to go whatever that costs: retired ones, outdated ones and those past their age.
//!
//! [`due`] says which those are, and [`machines`] what has to be bought first. This file picks the next ones, and says
//! for each of the others what holds it up. Once begun, a retirement is a replacement like any other.

mod due;
mod machines;
mod outdated;

use std::collections::BTreeMap;

pub(super) use due::{DueNode, due_nodes, is_in_use};

use super::{Replacing, advance::depart, pace_wait};
use crate::{
    Cooldown, CooldownCause, Hold, Replacement, ReplacementStage, ReplacementStatus, RetirementCause, Retiring,
    ScaleUpCause, Stay, Wait,
    disruption::{Candidate, Disruption, Screen},
    index::{GroupIdx, NodeIdx},
    memory::{ReplacementCause, ReplacementMemory},
    scale_up::Growth,
    view::View,
    world::NEW,
};

/// A group's due nodes are simulated in sets of this many: the first set in every search, and the others in turn.
const TRIALS_PER_SET: usize = 16;

/// The nodes that are replaced together.
struct Batch {
    cause: RetirementCause,
    old: Vec<Candidate>,
    /// The group of each machine to buy.
    machines: Vec<GroupIdx>,
}

/// Begins the next retirement unless `replacing` has a replacement to tell of, and lists every due node there.
/// `obstacle` is what holds that replacement up.
pub(super) fn serve(
    disruption: &mut Disruption,
    growth: &Growth,
    due: Vec<DueNode>,
    obstacle: Option<Stay>,
    replacing: &mut Replacing,
) {
    let view = disruption.view;
    let mut screen = Screen::new(view);
    let all_due = due.iter().map(|due| due.node).collect();
    let mut picker = Picker { is_free: replacing.status.is_none(), all_due, batch: None, passed_over: BTreeMap::new() };
    for due in due {
        let node = &view.nodes[due.node];
        let active = replacing.memory.active.as_ref();
        let hold = if view.is_leaving(node) {
            None
        } else if active.is_some_and(|active| active.replacement.nodes.contains(&node.node.name)) {
            obstacle.clone().map(|why| Hold::Kept { why })
        } else {
            match screen.test_for_retirement(due.node) {
                Ok(candidate) => picker.offer(disruption, growth, &replacing.memory, &due, candidate).err(),
                Err(why) => Some(Hold::Kept { why }),
            }
        };
        let name = node.node.name.clone();
        replacing.retiring.push(Retiring { node: name, group: view.group_id_of(node), due: due.why, hold });
    }
    if let Some(batch) = picker.batch {
        begin(disruption, &batch, replacing);
    }
}

/// Gathers a batch from the due nodes, in the order in which they are offered.
struct Picker {
    /// No other replacement is under way.
    is_free: bool,
    all_due: Vec<NodeIdx>,
    batch: Option<Batch>,
    /// By group, how many nodes have been simulated in vain or left for a later search.
    passed_over: BTreeMap<GroupIdx, usize>,
}

impl Picker {
    /// Adds the node to the batch, or says why it has to wait.
    fn offer(
        &mut self,
        disruption: &mut Disruption,
        growth: &Growth,
        memory: &ReplacementMemory,
        due: &DueNode,
        candidate: Candidate,
    ) -> Result<(), Hold> {
        let view = disruption.view;
        let cause = due.why.cause();
        let taken = self.batch.as_ref().map_or(&[][..], |batch| &batch.old);
        check_node(disruption, &candidate)?;
        if !view.config.skip_waiting && !candidate.is_resumed {
            check_time(view, memory, due, &candidate, taken.len() + 1)?;
        }

        let passed_over = self.passed_over.entry(candidate.group).or_default();
        let has_room = taken.len() < view.config.retirement.max_parallelism.max(1) as usize
            && self.batch.as_ref().is_none_or(|batch| batch.cause == cause);
        if !self.is_free || !has_room || !disruption.pacing.is_idle() {
            return Err(Hold::Queued);
        }
        if !has_its_turn(view, candidate.group, *passed_over) {
            *passed_over += 1;
            return Err(Hold::Queued);
        }

        let mut old = taken.to_vec();
        old.push(candidate);
        let trial = machines::needed(disruption, &old, &self.all_due, cause).and_then(|machines| {
            for &group in &machines {
                check_purchase(view, growth, memory, group)?;
            }
            Ok(machines)
        });
        let machines = trial.inspect_err(|_| *passed_over += 1)?;
        self.batch = Some(Batch { cause, old, machines });
        Ok(())
    }
}

/// Whether this search simulates the group's due node at that position.
fn has_its_turn(view: &View, group: GroupIdx, position: usize) -> bool {
    let sets = view.groups[group].members.len().div_ceil(TRIALS_PER_SET).max(1) as u64;
    let scan = view.now.seconds().unsigned_abs() / view.config.scan_interval.as_secs().max(1);
    let set = (position / TRIALS_PER_SET) as u64;
    set == 0 || set == scan % sets
}

/// What holds a node that nothing protects.
fn check_node(disruption: &Disruption, candidate: &Candidate) -> Result<(), Hold> {
    let group = &disruption.view.groups[candidate.group];
    if group.comes_whole() {
        return Err(Hold::Kept { why: Stay::RestOfGroupStays });
    }
    if let Some(pod) = &candidate.needs.awaits {
        return Err(Hold::Waits { why: Wait::Completion { pod: pod.clone() } });
    }
    if !group.is_writable() {
        return Err(Hold::Waits { why: Wait::GroupBusy });
    }
    disruption.check_not_receiving(candidate).map_err(|why| Hold::Kept { why })
}

/// Whether a batch of `count` nodes may begin now. The delay after a scale-up does not apply, or each retirement would
/// wait for it again.
fn check_time(
    view: &View,
    memory: &ReplacementMemory,
    due: &DueNode,
    candidate: &Candidate,
    count: usize,
) -> Result<(), Hold> {
    if let Some(until) = due.template_settles
        && view.now < until
    {
        return Err(Hold::TemplateIsNew { until });
    }
    if let Some(rest) = memory.node_rests.get(&view.nodes[due.node].node.name)
        && view.now < rest.until
    {
        return Err(Hold::FailedBefore { until: rest.until });
    }
    let config = &view.config.retirement;
    if let Some(why) = pace_wait(view, memory, &config.hours, config.max_nodes_per_hour, count) {
        return Err(Hold::Waits { why });
    }
    let mut failed_at = view.groups[candidate.group].memory.cooldowns.failure;
    if !view.config.scale_down.delays_are_local {
        failed_at = failed_at.max(view.memory.cooldowns.failure);
    }
    match failed_at.map(|at| at + view.config.scale_down.delay_after_failure) {
        Some(until) if view.now < until => {
            let cooldown = Cooldown { after: CooldownCause::Failure, until };
            Err(Hold::Waits { why: Wait::Cooldown { cooldown } })
        }
        _ => Ok(()),
    }
}

/// Whether a machine may be bought from the group for a retirement now.
fn check_purchase(view: &View, growth: &Growth, memory: &ReplacementMemory, group: GroupIdx) -> Result<(), Hold> {
    let group = &view.groups[group];
    if let Some(rest) = memory.rests.get(group.id())
        && view.now < rest.until
    {
        return Err(Hold::BoughtInVain { until: rest.until });
    }
    // Pending pods come first. And what is on order already may be for these very nodes, if saved state was lost.
    if !growth.scale_ups.is_empty() || group.on_order() > 0 {
        return Err(Hold::Queued);
    }
    Ok(())
}

/// Orders the new machines. If there are none to wait for, the drains begin too.
fn begin(disruption: &mut Disruption, batch: &Batch, replacing: &mut Replacing) {
    let view = disruption.view;
    let mut counts: BTreeMap<GroupIdx, u32> = BTreeMap::new();
    for &group in &batch.machines {
        *counts.entry(group).or_default() += 1;
    }
    let mut replacement = Replacement::default();
    for (&index, &count) in &counts {
        let group = &view.groups[index];
        replacing.scale_ups.push(group.scale_up(count, ScaleUpCause::Retirement));
        replacement.buy.push((group.id().clone(), count));
        replacement.price_after += group.price * f64::from(count);
    }
    for old in &batch.old {
        replacement.nodes.push(view.nodes[old.node].node.name.clone());
        replacement.price_before += view.groups[old.group].price;
        replacement.pods_moved += machines::pods_to_move(&mut disruption.world.sim, old.node);
        // It fails only where a machine that is bought makes up for the node.
        let _ = disruption.allowance.take(view, old);
    }

    if view.config.skip_waiting || batch.machines.is_empty() {
        for group in &batch.machines {
            disruption.world.sim.add_node(group.shape(), NEW);
        }
        disruption.world.keep_new_machines(view);
        replacing.departures = depart(disruption, &batch.old, batch.cause.into()).unwrap_or_default();
    } else {
        let old_nodes: Vec<NodeIdx> = batch.old.iter().map(|old| old.node).collect();
        replacing.wait_with(disruption, &old_nodes);
        replacing.reserve_groups(view, &batch.machines);
    }
    replacing.cause = ReplacementCause::Retirement(batch.cause);
    replacing.status =
        Some(ReplacementStatus { replacement, stage: ReplacementStage::Begun, workload: 0, bill_after: 0.0 });
}
