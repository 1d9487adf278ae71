//! Follows our deletions until the cloud shows them. A target may drop before its machine leaves the list, or after.

use std::time::Duration;

use foldhash::HashMap;
use model::{Instance, InstanceState, Name};

use super::{GroupView, NodeState, View, ledger::Reading};
use crate::{Blame, Memory, memory::Deletion};

/// How long the Node of a deleted machine is remembered as such.
const LEFTOVERS_LAST: Duration = Duration::from_secs(3 * 3600);

/// The cloud's view of a group, less what we have deleted.
pub(super) struct Remaining {
    pub target: u32,
    pub listed: u32,
    /// Part of the target may be a deletion that it has already been lowered for.
    pub uncertain: bool,
    /// A machine that may have been deleted is still listed, so a drop of the target could be for any.
    pub in_doubt: bool,
}

impl View<'_> {
    pub(super) fn follow_deletions(&mut self, index: usize, reading: &Reading, memory: &mut Memory) -> Remaining {
        self.adopt_deletions(index, memory);
        self.adopt_lingering(index, reading, memory);
        let group = self.groups[index].group;
        let standing =
            group.instances.iter().filter(|instance| instance.state != InstanceState::Deleting).count() as u32;
        let state = memory.group(&group.id);
        let states: HashMap<&Name, InstanceState> = (group.instances.iter())
            .filter(|instance| state.deletions.contains_key(&instance.id))
            .map(|instance| (&instance.id, instance.state))
            .collect();
        let claimed =
            |deletion: &Deletion| deletion.node.as_ref().is_some_and(|(name, _)| group.claimed_nodes.contains(name));
        let stands = |id: &Name, deletion: &Deletion| {
            states.get(id).map_or(claimed(deletion), |state| *state != InstanceState::Deleting)
        };

        // A machine that stays listed although the target has dropped was deleted, and must not be again.
        let awaited = state.unlisted_awaited();
        let surplus = (standing + awaited).saturating_sub(group.target) as usize;
        let lingering =
            state.deletions.iter().filter(|(id, deletion)| deletion.counted && stands(id, deletion)).count();
        let uncounted = state.deletions.values().filter(|deletion| !deletion.counted).count() as i64;
        let has_dropped =
            state.last_seen.is_some_and(|(gross, _)| i64::from(group.target) + state.taken - gross < uncounted);
        let mut undone = Vec::new();
        state.deletions.retain(|id, deletion| {
            let node = deletion.node.as_ref();
            let has_node = node.is_some_and(|(name, uid)| self.cluster.nodes.get(name).is_some_and(|n| n.uid == *uid));
            if !stands(id, deletion) {
                deletion.counted |= reading.waited(deletion.answered, reading.settle_time);
                let remembered = has_node && !reading.waited(deletion.answered, LEFTOVERS_LAST);
                return states.contains_key(id) || !deletion.counted || remembered;
            }
            let works = node.is_some_and(|(name, _)| has_node && self.cluster.nodes[name].ready);
            let waited = |time: Duration| reading.waited(deletion.answered, time.max(reading.settle_time));
            let shows_nothing = deletion.unknown && !deletion.counted && !has_dropped;
            let happened = !match (works, shows_nothing) {
                (true, true) if surplus <= lingering => waited(reading.settle_time),
                (true, _) => waited(reading.provision_time) && (deletion.unknown || surplus == 0),
                (false, true) => waited(reading.settle_time) && surplus == 0,
                (false, false) => waited(reading.provision_time.saturating_mul(4)) && surplus == 0,
            };
            undone.extend((!happened).then(|| node.map(|(name, _)| name.clone())));
            happened
        });
        state.taken -= undone.len() as i64;

        let count = |test: &dyn Fn(&Name, &Deletion) -> bool| {
            state.deletions.iter().filter(|(id, deletion)| test(id, deletion)).count() as u32
        };
        let listed = standing.saturating_sub(count(&stands));
        let in_doubt = count(&|id, deletion| deletion.unknown && stands(id, deletion)) > 0;
        let unread = count(&|id, deletion| !reading.follows(deletion.answered) && stands(id, deletion));
        let open = count(&|_, deletion| reading.follows(deletion.answered) && !deletion.counted);
        let target = group.target.saturating_sub(unread);
        let excess = state.last_seen.map_or(i64::MAX, |(gross, _)| i64::from(target) + state.taken - gross);
        let unreflected = excess.clamp(0, open.min(target.saturating_sub(listed)).into()) as u32;

        let mut open_ones: Vec<_> =
            state.deletions.iter_mut().filter(|(_, d)| reading.follows(d.answered) && !d.counted).collect();
        open_ones.sort_by_key(|(id, deletion)| (stands(id, deletion), deletion.unknown));
        open_ones.into_iter().take((open - unreflected) as usize).for_each(|(_, deletion)| deletion.counted = true);

        for (name, uid) in state.deletions.values().filter_map(|deletion| deletion.node.as_ref()) {
            if let Some(node) = self.node_index(name).filter(|node| self.nodes[*node].node.uid == *uid) {
                self.nodes[node].state = NodeState::Going;
            }
        }
        for &member in &self.groups[index].members {
            let view = &mut self.nodes[member];
            if view.instance.is_some_and(|i| i.state == InstanceState::Deleting || state.deletions.contains_key(&i.id))
            {
                view.state = NodeState::Going;
            }
        }
        for node in undone.into_iter().flatten() {
            memory.removal_failed(&group.id, &node, Blame::Group, self.now);
        }
        Remaining { target: target - unreflected, listed, uncertain: unreflected > 0, in_doubt }
    }

    /// A machine without a Node carries no mark. If the target has dropped while one that was due for deletion is
    /// still listed, it is taken to have been deleted, so that it is not again and hides no new order.
    fn adopt_lingering(&self, index: usize, reading: &Reading, memory: &mut Memory) {
        let GroupView { group, nodeless, .. } = &self.groups[index];
        let state = memory.group(&group.id);
        if nodeless.is_empty() || group.error.is_some() || state.deletions.values().any(|deletion| !deletion.counted) {
            return;
        }
        let stands = |instance: &&Instance| {
            instance.state != InstanceState::Deleting && !state.deletions.contains_key(&instance.id)
        };
        let surplus = group.instances.iter().filter(stands).count() as i64 - i64::from(group.target);

        let fell = state.last_seen.map_or(0, |(gross, _)| gross - state.taken - i64::from(group.target));
        let was_due = |instance: &&Instance| match state.unregistered.get(&instance.id) {
            _ if instance.failure.is_some() => true,
            Some(machine) => machine.judged || self.now.since(machine.since) >= reading.provision_time,
            None => instance.state == InstanceState::Running && state.requests.is_empty(),
        };
        let due = nodeless.iter().copied().filter(stands).filter(was_due).take(surplus.max(fell).max(0) as usize);
        for instance in due.collect::<Vec<_>>() {
            memory.deleting(&group.id, &instance.id, None);
            memory.deleted(&group.id, &instance.id, &crate::Answer::Unknown, group.read_at);
        }
    }

    /// A Node's mark tells of a deletion that an earlier process may have sent without saving that.
    fn adopt_deletions(&self, index: usize, memory: &mut Memory) {
        let id = self.groups[index].id();
        for view in self.groups[index].members.iter().map(|member| &self.nodes[*member]) {
            let name = &view.node.name;
            if view.node.has_deletion_taint()
                && view.node.deletion_requested().is_some()
                && !(memory.drains.contains_key(name) || memory.failed_removals.contains_key(name))
                && !memory.group(id).deletions.contains_key(view.instance_id())
            {
                memory.deleting(id, view.instance_id(), Some(view.node));
                memory.deleted(id, view.instance_id(), &crate::Answer::Unknown, self.groups[index].group.read_at);
            }
        }
    }
}
