//! What whoever carries out a plan tells the [`Memory`].
//!
//! First comes [`Memory::begin`], before the next decision is made. Then, for each action and in this order:
//!
//! | Action | Before the call | After it |
//! |---|---|---|
//! | Buy machines | [`increasing`](Memory::increasing) | [`increased`](Memory::increased) |
//! | Drain a node | [`evicting`](Memory::evicting) | [`drained`](Memory::drained) |
//! | Delete a machine | [`deleting`](Memory::deleting) | [`deleted`](Memory::deleted) |
//! | Cancel an order | [`cancelling`](Memory::cancelling) | [`cancelled`](Memory::cancelled) |
//!
//! A removal that stops early ends with [`Memory::removal_failed`] or [`Memory::node_vanished`].

use std::time::Duration;

use model::{Failure, Name, Node, Time};

use super::{
    ActiveRemoval, DeletionEvent, DeletionState, IncreaseEvent, Memory, RemovalStage, ReplacementCause,
    outcomes::lengthened,
};
use crate::{Config, Plan, Repair, ReplacementStage, Retirement, ScaleUp};

/// How the cloud answered a write.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done,
    /// It had no effect.
    Refused(Failure),
    /// It had no effect, and the group is not at fault.
    Postponed,
    /// The reply was lost, as in a time-out, so it may have had its effect, or may yet.
    Unknown,
}

/// What a failed removal says may be wrong, and so what has to rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    Node,
    Group,
    Cluster,
}

impl Answer {
    fn may_have_effect(&self) -> bool {
        matches!(self, Self::Done | Self::Unknown)
    }
}

impl Memory {
    /// Records that a plan's removals, repairs and replacement are being carried out.
    pub fn begin(&mut self, plan: &Plan) {
        let now = plan.time;
        for removal in &plan.removals {
            let active = ActiveRemoval {
                group: removal.group.clone(),
                stage: RemovalStage::Begun,
                moves_pods: !removal.moves.is_empty(),
                budgets: removal.budgets.clone(),
            };
            self.removals.insert(removal.node.clone(), active);
            self.cooldowns.delete = Some(now);
            self.group(&removal.group).cooldowns.delete = Some(now);
        }
        for repair in &plan.repairs {
            if let Repair::RemoveInstances { group, .. } | Repair::CancelOrder { group, .. } = repair {
                self.group(group).repaired_at = Some(now);
            }
        }
        if let Some(status) = &plan.replacement
            && status.stage == ReplacementStage::Begun
        {
            self.replacements.begin(status, ReplacementCause::Cheaper, now);
        }
        if let Some(Retirement { cause, status }) = &plan.retirement
            && status.stage == ReplacementStage::Begun
        {
            self.replacements.begin(status, ReplacementCause::Retirement(*cause), now);
        }
        if let Some(active) = &mut self.replacements.active {
            active.draining |= plan.removals.iter().any(|removal| active.replacement.nodes.contains(&removal.node));
        }
    }

    /// Records that an increase is about to be sent. Returns the ticket for its answer.
    pub fn increasing(&mut self, scale_up: &ScaleUp) -> u64 {
        let group = self.group(&scale_up.group);
        let gross_after = i64::from(scale_up.to) + group.deletions.taken;
        group.orders.begin(scale_up.count(), gross_after)
    }

    /// Records the answer to an increase. A refusal backs the group off.
    pub fn increased(&mut self, group: &Name, ticket: u64, answer: &Answer, config: &Config, now: Time) {
        if answer.may_have_effect() {
            self.cooldowns.add = Some(now);
            self.group(group).cooldowns.add = Some(now);
        }
        let group = self.group(group);
        let Some(position) = group.orders.increases.iter().position(|increase| increase.ticket == ticket) else {
            return;
        };
        group.orders.apply(position, IncreaseEvent::Answered { answer, at: now });
        match answer {
            Answer::Done | Answer::Unknown => {}
            Answer::Refused(failure) => group.back_off(failure.clone(), &config.health, now),
            Answer::Postponed => group.paused_until = Some(now + config.scan_interval),
        }
    }

    /// Records that a drain has passed [`crate::recheck`], so that its pods have first claim on free room.
    pub fn evicting(&mut self, node: &Name) {
        self.advance_removal(node, RemovalStage::Evicting);
    }

    /// Records that a node is empty, so that waiting for its cloud holds up no other drain.
    pub fn drained(&mut self, node: &Name) {
        self.advance_removal(node, RemovalStage::Drained);
    }

    /// How long a node is left alone after a failed removal. One whose drains keep failing would otherwise evict pods
    /// in vain for ever, so from its second such drain on that grows.
    pub(crate) fn rest_after_failure(&self, node: &Name, config: &Config) -> Duration {
        let repeats = self.wasted_drains.get(node).map_or(0, |times| times.saturating_sub(1));
        lengthened(config.scale_down.recheck_timeout, repeats)
    }

    fn advance_removal(&mut self, node: &Name, stage: RemovalStage) {
        if let Some(removal) = self.removals.get_mut(node) {
            removal.stage = removal.stage.max(stage);
        }
    }

    /// Records that the cloud is about to be asked to delete a machine.
    pub fn deleting(&mut self, group: &Name, instance: &Name, node: Option<&Node>) {
        self.group(group).deletions.begin(instance, node, DeletionState::Sending);
    }

    /// Records the answer to a deletion. If the cloud took the request, or may have, the sender's work on the node
    /// ends here, and later reads decide what came of it. Otherwise the sender tries again or reports a failure.
    pub fn deleted(&mut self, group: &Name, instance: &Name, answer: &Answer, now: Time) {
        let deletions = &mut self.group(group).deletions;
        let node = deletions.open.get(instance).and_then(|deletion| deletion.node.clone());
        deletions.apply(instance, DeletionEvent::Answered { answer, at: now });
        if let Some(node) = node
            && answer.may_have_effect()
        {
            self.removals.remove(&node.name);
            self.unneeded.remove(&node.name);
        }
    }

    /// Records the end of a removal that did not delete its machine. The next search takes the node's marks off.
    pub fn removal_failed(&mut self, group: &Name, node: &Name, blame: Blame, now: Time) {
        let removal = self.removals.remove(node);
        if removal.is_some_and(|removal| removal.moves_pods && removal.stage == RemovalStage::Evicting) {
            *self.wasted_drains.entry(node.clone()).or_default() += 1;
        }
        self.unneeded.remove(node);
        self.failed_removals.insert(node.clone(), now);
        if blame >= Blame::Group {
            self.group(group).cooldowns.failure = Some(now);
        }
        if blame == Blame::Cluster {
            self.cooldowns.failure = Some(now);
        }
    }

    /// Records the end of a removal that an operator called off. Nothing is at fault, so the node needs no rest.
    pub fn removal_called_off(&mut self, group: &Name, node: &Name, config: &Config, now: Time) {
        self.removal_failed(group, node, Blame::Node, now - config.scale_down.recheck_timeout);
        self.wasted_drains.remove(node);
    }

    /// Records the end of a removal whose Node was deleted by someone else.
    pub fn node_vanished(&mut self, node: &Name) {
        self.removals.remove(node);
    }

    /// Records that an order is about to be cancelled. Until the answer and a fresh read, the group's target is not
    /// known, so nothing else may be asked of it.
    pub fn cancelling(&mut self, group: &Name, config: &Config, now: Time) {
        let group = self.group(group);
        group.paused_until = Some(now + config.nodes.provision_time);
        group.orders.cancelled_at = Some(now);
    }

    /// Records that the call has returned, whatever its answer. The next read shows what it did.
    pub fn cancelled(&mut self, group: &Name, now: Time) {
        let group = self.group(group);
        group.paused_until = Some(now);
        group.orders.cancelled_at = group.orders.cancelled_at.map(|_| now);
    }
}
