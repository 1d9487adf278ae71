//! Capacity on order: the target less the machines that have joined, with our own requests laid over it.

use std::time::Duration;

use model::{Group, Instance, InstanceState, Kind, Name, NodeMatch, Time};

use super::{
    NodeState, NodeView, View, could_be,
    deletions::Remaining,
    ledger::{Ledger, Reading},
};
use crate::{Memory, Repair, memory::GroupMemory};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub target: u32,
    /// The most that the cloud may be counting against the maximum.
    pub ceiling: u32,
    /// Machines that count, by the target and by their Nodes. Removals may take it down to the minimum.
    pub certain: u32,
    /// Machines that have not joined, and still may.
    pub expected: u32,
    pub unregistered: u32,
    pub long_unregistered: u32,
}

impl<'a> View<'a> {
    pub(super) fn settle_orders(&mut self, memory: &mut Memory) {
        let settle_time = self.config.scan_interval.saturating_mul(3).max(Duration::from_secs(10));
        let settle_time = settle_time.max(self.snapshot.cloud.request_lag);
        let strays = self.nodes.iter().filter(|view| view.group.is_none() && view.node.ready);
        let newest_stray = strays.map(|view| view.node.created).max();
        for index in 0..self.groups.len() {
            let (group, provision_time) = (self.groups[index].group, self.groups[index].provision_time(self.config));
            let reading = Reading { at: group.read_at, settle_time, provision_time };
            let never_read = group.error.is_some() && group.read_at == Time::default();
            let remaining = (!never_read).then(|| self.follow_deletions(index, &reading, memory));
            let (state, sees_nodes) = (memory.group(&group.id), !self.cluster.stale.contains(&Kind::Node));
            let mut ledger = Ledger {
                group,
                state,
                reading,
                now: self.now,
                sees_nodes,
                failures: Vec::new(),
                lost_in_transit: false,
            };
            self.groups[index].size = match remaining {
                Some(remaining) => self.balance(index, &mut ledger, &remaining, newest_stray),
                None => ledger.remembered_size(self.idle_strays()),
            };
            for (at, failed) in ledger.failures.into_iter().enumerate() {
                ledger.state.back_off(failed.failure.clone(), &self.config.health, self.now);
                if at == 0 && ledger.lost_in_transit {
                    // Other groups now come first, but if none fits this one is asked again at once.
                    ledger.state.backoff.iter_mut().for_each(|backoff| backoff.until = self.now);
                }
                self.failures.push(failed);
            }
        }
    }

    /// Young nodes in no group that run no ordinary pod.
    fn idle_strays(&self) -> u32 {
        let is_young = |view: &&NodeView| self.now.since(view.node.created) < self.config.nodes.startup_time;
        let is_idle = |view: &&NodeView| {
            self.cluster.pods_on(&view.node.name).iter().all(|pod| pod.policy.role != model::Role::Ordinary)
        };
        self.nodes.iter().filter(|view| view.group.is_none()).filter(is_young).filter(is_idle).count() as u32
    }

    fn balance(
        &mut self,
        index: usize,
        ledger: &mut Ledger,
        remaining: &Remaining,
        newest_stray: Option<Time>,
    ) -> Size {
        let view = &self.groups[index];
        let members =
            view.members.iter().map(|member| &self.nodes[*member]).filter(|node| node.state != NodeState::Going);
        let registered = members.clone().count() as u32;
        let mut claimed = view.members.iter().filter(|member| self.nodes[**member].instance.is_none()).count();
        let nodeless: Vec<&Instance> = (view.nodeless.iter().copied())
            .filter(|instance| {
                instance.state != InstanceState::Deleting && !ledger.state.deletions.contains_key(&instance.id)
            })
            .filter(|instance| {
                let stands_for_claim =
                    claimed > 0 && instance.state == InstanceState::Running && instance.failure.is_none();
                claimed -= usize::from(stands_for_claim);
                !stands_for_claim
            })
            .collect();

        if ledger.state.last_seen.is_none() {
            // An earlier process may have sent a repair that does not show yet.
            ledger.state.repaired_at = Some(self.now);
        }
        let gross = i64::from(remaining.target) + ledger.state.taken;
        let awaited = !ledger.state.requests.is_empty() || ledger.state.last_seen.is_some_and(|(_, coming)| coming > 0);
        ledger.follow_requests(gross, remaining.uncertain);
        ledger.follow_unlisted(remaining.target.saturating_sub(remaining.listed), gross);
        ledger.follow_unregistered(&nodeless, awaited, remaining.target > registered);
        let new_machines = ledger.drop_requests_that_show(gross, remaining.target.saturating_sub(registered));

        let state = &mut *ledger.state;
        let unshown =
            state.requests.last().map_or(0, |request| (request.expects - gross).clamp(0, u32::MAX.into()) as u32);
        let given_up =
            |instance: &&Instance| state.unregistered.get(&instance.id).is_some_and(|machine| machine.judged);
        let (given_up, coming): (Vec<&Instance>, Vec<&Instance>) = nodeless.iter().copied().partition(given_up);
        let (failed, overdue): (Vec<&Instance>, Vec<&Instance>) = given_up.iter().partition(|i| i.failure.is_some());
        let unlisted = state.unlisted_awaited();
        let expected = (coming.len() as u32 + unlisted).min(remaining.target.saturating_sub(registered));
        state.last_seen = Some((gross, new_machines));
        let is_recent = self.now.since(view.group.read_at) < ledger.reading.settle_time;
        if is_recent && view.nodeless.is_empty() && state.unlisted.is_empty() && state.requests.is_empty() {
            state.newest_stray = newest_stray;
        }
        let size = Size {
            target: remaining.target.saturating_add(unshown),
            ceiling: remaining.target.max(view.group.target).saturating_add(unshown),
            certain: remaining.target.min(registered),
            expected: expected.saturating_add(unshown),
            unregistered: coming.len() as u32,
            long_unregistered: overdue.len() as u32,
        };
        let repair = self.repair(index, ledger, remaining, &failed, &overdue);
        self.repairs.extend(repair);
        size
    }

    /// At most one write a group, and only on a read that nothing is in doubt about.
    fn repair(
        &self,
        index: usize,
        ledger: &Ledger,
        remaining: &Remaining,
        failed: &[&Instance],
        overdue: &[&Instance],
    ) -> Option<Repair> {
        let (Ledger { group, state, reading, .. }, health) = (ledger, &self.config.health);
        let quiet = group.error.is_none()
            && group.locked.is_none()
            && ledger.sees_nodes
            && state.requests.is_empty()
            && state.deletions.values().all(|deletion| deletion.counted)
            && (state.paused_until.is_none() || reading.follows(state.paused_until))
            && (state.repaired_at.is_none() || reading.waited(state.repaired_at, reading.settle_time));
        // With more machines than the target, one of them is already on its way out.
        if !quiet || remaining.in_doubt || remaining.listed > remaining.target {
            return None;
        }
        let above_min = remaining.target.saturating_sub(self.groups[index].min);
        for (machines, failed, forced) in
            [(failed, true, health.force_delete_failed), (overdue, false, health.force_delete_unregistered)]
        {
            let removable = machines.iter().filter(|instance| !self.is_in_doubt(instance, group, state));
            let most = if forced { usize::MAX } else { above_min as usize };
            let instances: Vec<Name> = removable.take(most).map(|instance| instance.id.clone()).collect();
            if !instances.is_empty() {
                return Some(Repair::RemoveInstances { group: group.id.clone(), instances, failed });
            }
        }
        let count =
            state.unlisted.iter().filter(|batch| batch.judged).map(|batch| batch.count).sum::<u32>().min(above_min);
        // The cloud chooses what a lower target costs, so nothing sound may be at stake: no machine that is still
        // coming, and no working one that the list has dropped.
        let is_coming = state.unlisted.iter().any(|batch| !batch.judged)
            || state.unregistered.values().any(|machine| !machine.judged);
        let is_new_stray =
            |view: &NodeView| view.group.is_none() && view.node.ready && Some(view.node.created) > state.newest_stray;
        (count > 0 && !is_coming && !self.nodes.iter().any(is_new_stray))
            .then(|| Repair::CancelOrder { group: group.id.clone(), count })
    }

    fn is_in_doubt(&self, instance: &Instance, group: &Group, state: &GroupMemory) -> bool {
        let is_new = state.unregistered.get(&instance.id).is_some_and(|machine| machine.saw_it_appear);
        let predated_until = state.newest_stray.filter(|_| is_new);
        let mut strays = self.nodes.iter().filter(|view| view.instance.is_none() && view.state != NodeState::Going);
        let claimed = |name| instance.failure.is_none() && group.claimed_nodes.contains(name);
        instance.protected
            || instance.node == NodeMatch::Ambiguous
            || strays.any(|view| claimed(&view.node.name) || could_be(view.node, instance, predated_until))
    }
}
