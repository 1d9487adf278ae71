//! What the executor tells [`Memory`].

use model::{Failure, Name, Node, Time};

use super::*;
use crate::{Config, HealthConfig, Plan, Repair, ReplacementStage, ScaleUp};

/// How the cloud answered a write.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done,
    /// It had no effect.
    Refused(Failure),
    /// It had no effect, and the group is not at fault.
    Postponed,
    Unknown,
}

/// What a failed removal says may be wrong, and so what has to rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    Node,
    Group,
    Cluster,
}

impl Memory {
    /// Records that a plan's removals and repairs are being carried out. See also [`Memory::increasing`].
    pub fn begin(&mut self, plan: &Plan) {
        let now = plan.time;
        for removal in &plan.removals {
            let drain = Drain {
                group: removal.group.clone(),
                evicts: !removal.moves.is_empty(),
                evicting: false,
                budgets: removal.budgets.clone(),
            };
            self.drains.insert(removal.node.clone(), drain);
            self.mark(&removal.group, |cooldowns| cooldowns.delete = Some(now));
        }
        for repair in &plan.repairs {
            if let Repair::RemoveInstances { group, .. } | Repair::CancelOrder { group, .. } = repair {
                self.group(group).repaired_at = Some(now);
            }
        }
        if let Some(status) = plan.replacement.as_ref().filter(|status| status.stage == ReplacementStage::Begun) {
            let replacement = status.replacement.clone();
            self.consolidation.recent.push((now, replacement.nodes.len() as u32));
            let (workload, bill) = (status.workload, status.bill_after);
            match &mut self.consolidation.promised {
                Some(promise) if !promise.is_beaten_by(workload, bill) => promise.repeats += 1,
                promise => *promise = Some(Promise { workload, bill, repeats: 0 }),
            }
            self.consolidation.proposed.clear();
            self.consolidation.active = Some(ActiveReplacement { replacement, begun: now, draining: false });
        }
        if let Some(active) = &mut self.consolidation.active {
            active.draining |= plan.removals.iter().any(|removal| active.replacement.nodes.contains(&removal.node));
        }
    }

    /// Records that a request is about to be sent. Returns the ticket for its answer.
    pub fn increasing(&mut self, scale_up: &ScaleUp) -> u64 {
        let group = self.group(&scale_up.group);
        let id = group.requests.iter().map(|request| request.id + 1).max().unwrap_or(0);
        let expects = i64::from(scale_up.to) + group.taken;
        let before = group.requests.last().map(|request| request.coming).max(group.last_seen.map(|(_, coming)| coming));
        let coming = before.unwrap_or(0).saturating_add(scale_up.count());
        group.requests.push(Request { id, count: scale_up.count(), expects, coming, answered: None, unknown: false });
        id
    }

    pub fn increased(&mut self, group: &Name, ticket: u64, answer: &Answer, config: &Config, now: Time) {
        if matches!(answer, Answer::Done | Answer::Unknown) {
            self.mark(group, |cooldowns| cooldowns.add = Some(now));
        }
        let group = self.group(group);
        let Some(at) = group.requests.iter().position(|request| request.id == ticket) else { return };
        match answer {
            Answer::Done | Answer::Unknown => {
                group.requests[at].answered = Some(now);
                group.requests[at].unknown = *answer == Answer::Unknown;
            }
            Answer::Refused(failure) => {
                group.withdraw(at, group.requests[at].count);
                group.back_off(failure.clone(), &config.health, now);
            }
            Answer::Postponed => {
                group.withdraw(at, group.requests[at].count);
                group.paused_until = Some(now + config.scan_interval);
            }
        }
    }

    /// Records that the cloud is about to be asked to delete a machine.
    pub fn deleting(&mut self, group: &Name, instance: &Name, node: Option<&Node>) {
        let group = self.group(group);
        let deletion = Deletion { node: node.map(|node| (node.name.clone(), node.uid.clone())), ..Deletion::default() };
        group.taken += i64::from(group.deletions.insert(instance.clone(), deletion).is_none());
    }

    /// If the cloud took the request, or may have, this ends the node's drain.
    pub fn deleted(&mut self, group: &Name, instance: &Name, answer: &Answer, now: Time) {
        let memory = self.group(group);
        let Some(deletion) = memory.deletions.get_mut(instance) else { return };
        let node = deletion.node.as_ref().map(|(name, _)| name.clone());
        (deletion.answered, deletion.unknown) = (Some(now), *answer == Answer::Unknown);
        if matches!(answer, Answer::Refused(_) | Answer::Postponed) {
            memory.deletions.remove(instance);
            memory.taken -= 1;
        } else if let Some(node) = node {
            self.drains.remove(&node);
            self.unneeded.remove(&node);
        }
    }

    /// Records the end of a drain that did not lead to a deletion.
    pub fn removal_failed(&mut self, group: &Name, node: &Name, blame: Blame, now: Time) {
        self.drains.remove(node);
        self.unneeded.remove(node);
        self.failed_removals.insert(node.clone(), now);
        if blame >= Blame::Group {
            self.group(group).cooldowns.failure = Some(now);
        }
        if blame == Blame::Cluster {
            self.cooldowns.failure = Some(now);
        }
    }

    /// Records that a drain has passed [`crate::recheck`], so that its pods have first claim on free room.
    pub fn evicting(&mut self, node: &Name) {
        self.drains.get_mut(node).into_iter().for_each(|drain| drain.evicting = true);
    }

    /// Records that a node is empty, so that waiting for its cloud holds up no other drain.
    pub fn drained(&mut self, node: &Name) {
        if let Some(drain) = self.drains.get_mut(node) {
            (drain.evicts, drain.budgets) = (false, Vec::new());
        }
    }

    /// Records the end of a drain whose Node was deleted by someone else.
    pub fn node_vanished(&mut self, node: &Name) {
        self.drains.remove(node);
    }

    /// Until its answer and a fresh read, the group's target is not known, so nothing else may be asked of it.
    pub fn cancelling(&mut self, group: &Name, config: &Config, now: Time) {
        self.group(group).paused_until = Some(now + config.nodes.provision_time);
    }

    pub fn cancelled(&mut self, group: &Name, now: Time) {
        self.group(group).paused_until = Some(now);
    }

    /// Whether an increase has yet to show. A deletion waits for that, or neither could be told from the target.
    pub fn is_increasing(&self, group: &str) -> bool {
        self.groups.get(group).is_some_and(|group| !group.requests.is_empty())
    }

    pub fn is_removing(&self, node: &str) -> bool {
        let deletes =
            |group: &GroupMemory| group.deletions.values().flat_map(|d| &d.node).any(|(name, _)| &**name == node);
        self.drains.contains_key(node) || self.groups.values().any(deletes)
    }

    /// The nodes of a group whose removal is under way.
    pub fn draining<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a Name> {
        self.drains.iter().filter(move |(_, drain)| &*drain.group == group).map(|(node, _)| node)
    }

    fn mark(&mut self, group: &Name, set: impl Fn(&mut Cooldowns)) {
        set(&mut self.cooldowns);
        set(&mut self.group(group).cooldowns);
    }
}

impl Promise {
    pub(crate) fn is_beaten_by(&self, workload: u32, bill: f64) -> bool {
        workload != self.workload || bill < self.bill * (1.0 - 1e-6)
    }
}

impl GroupMemory {
    /// How many machines the cloud does not list yet, of those that have not been given up.
    pub(crate) fn unlisted_awaited(&self) -> u32 {
        self.unlisted.iter().filter(|batch| !batch.judged).map(|batch| batch.count).sum()
    }

    /// While this holds nothing else is asked of the group: an increase and a deletion would hide each other.
    pub(crate) fn has_unknown_write(&self) -> bool {
        self.requests.iter().any(|request| request.unknown)
            || self.deletions.values().any(|deletion| deletion.unknown && !deletion.counted)
    }

    /// Drops a request, of which `missing` machines will never show. Later requests counted on them.
    pub(crate) fn withdraw(&mut self, at: usize, missing: u32) {
        self.requests.remove(at);
        for later in &mut self.requests[at..] {
            later.expects -= i64::from(missing);
            later.coming = later.coming.saturating_sub(missing).max(later.count);
        }
    }

    /// A failure during a backoff restarts it; one after it doubles it.
    pub(crate) fn back_off(&mut self, mut failure: Failure, config: &HealthConfig, now: Time) {
        let length = match &self.backoff {
            Some(last) if now < last.until => last.until.since(last.failed_at),
            Some(last) => {
                last.until.since(last.failed_at).saturating_mul(2).min(config.max_backoff).max(config.initial_backoff)
            }
            None => config.initial_backoff,
        };
        if failure.message.len() > 500 {
            failure.message.truncate(failure.message.floor_char_boundary(500 - "<truncated>".len()));
            failure.message.push_str("<truncated>");
        }
        self.backoff = Some(Backoff { failed_at: now, until: now + length, failure });
    }
}
