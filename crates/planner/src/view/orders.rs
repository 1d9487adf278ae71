//! Capacity on order: the target less the machines that have joined, with our own requests laid over it.

use std::{collections::BTreeMap, time::Duration};

use model::{Failure, Group, Instance, InstanceState, Kind, Name, NodeMatch, Time};

use super::{NodeState, NodeView, View, could_be, deletions::Remaining};
use crate::{
    Memory, Repair, ScaleUpFailure,
    memory::{GroupMemory, Request, Unlisted, Unregistered},
};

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

/// When a group was read, and how long things take there.
pub(super) struct Reading {
    at: Time,
    /// How long a write may take to show.
    pub settle_time: Duration,
    pub provision_time: Duration,
}

impl Reading {
    /// Whether the read began after the write was answered.
    pub(super) fn follows(&self, answered: Option<Time>) -> bool {
        self.waited(answered, Duration::ZERO)
    }

    pub(super) fn waited(&self, answered: Option<Time>, time: Duration) -> bool {
        answered.is_some_and(|answered| self.at >= answered + time)
    }
}

/// One group's books, while they are brought up to date.
struct Ledger<'m> {
    group: &'m Group,
    state: &'m mut GroupMemory,
    reading: Reading,
    now: Time,
    /// Whether a Node's absence can be trusted.
    sees_nodes: bool,
    failures: Vec<ScaleUpFailure>,
    /// The first failure is a request that may never have arrived, and the group has failed no other.
    lost_in_transit: bool,
}

fn failure(code: &str, message: &str) -> Failure {
    Failure { sold_out: false, code: code.to_owned(), message: message.to_owned() }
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
                None => ledger.remembered_size(),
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
        let unlisted: u32 = state.unlisted.iter().filter(|batch| !batch.judged).map(|batch| batch.count).sum();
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

impl Ledger<'_> {
    fn fail(&mut self, count: u32, failure: Failure, waited: Option<Duration>) {
        match self.failures.iter_mut().find(|known| known.failure.code == failure.code) {
            Some(known) => known.count += count,
            None => self.failures.push(ScaleUpFailure { group: self.group.id.clone(), count, failure, waited }),
        }
    }

    fn time_out(&mut self, count: u32, waited: Duration) {
        self.fail(count, failure("timeout", "machines did not join the cluster in time"), Some(waited));
    }

    /// After a restart, while the group cannot be read, what was on order still is.
    fn remembered_size(&self) -> Size {
        let in_time = |since: Time| self.now.since(since) < self.reading.provision_time;
        let requests = self
            .state
            .requests
            .iter()
            .filter(|request| request.answered.is_none_or(in_time))
            .map(|request| request.count);
        let unlisted =
            self.state.unlisted.iter().filter(|batch| !batch.judged && in_time(batch.since)).map(|batch| batch.count);
        let listed =
            self.state.unregistered.values().filter(|machine| !machine.judged && in_time(machine.since)).map(|_| 1);
        let expected = requests.chain(unlisted).chain(listed).sum();
        Size { target: expected, ceiling: expected, expected, ..Size::default() }
    }

    fn follow_requests(&mut self, gross: i64, uncertain: bool) {
        let Reading { settle_time, provision_time, .. } = self.reading;
        while let Some(request) = self.state.requests.first().filter(|request| request.answered.is_some()) {
            let patience = match (uncertain, request.unknown) {
                (true, _) => provision_time,
                (_, true) => settle_time,
                // The cloud said yes, so it is given longer to show that.
                (_, false) => settle_time.saturating_mul(4).min(provision_time),
            };
            let missing = (request.expects - gross).clamp(0, request.count.into()) as u32;
            let unread_for_good =
                request.answered.is_some_and(|at| self.now.since(at) >= provision_time.max(settle_time) * 2);
            let decided = if missing == 0 { Duration::ZERO } else { patience.max(settle_time) };
            if !self.reading.waited(request.answered, decided) && !unread_for_good {
                break;
            }
            if missing == request.count {
                self.lost_in_transit = request.unknown && self.state.backoff.is_none() && self.failures.is_empty();
                self.fail(missing, failure("cloudProviderError", "the request to grow had no effect"), None);
            }
            self.state.withdraw(0, missing);
        }
    }

    fn follow_unlisted(&mut self, count: u32, gross: i64) {
        let known: u32 = self.state.unlisted.iter().map(|batch| batch.count).sum();
        let (gross_before, expected_before) = self.state.last_seen.unwrap_or((gross, 0));
        let fell = (gross_before - gross).clamp(0, u32::MAX.into()) as u32;
        // What leaves the target was most likely given up; what gets listed, most likely was not.
        let mut surplus = known.saturating_sub(count);
        let cancelled = self.take_unlisted(fell.min(surplus), true);
        surplus -= cancelled;
        surplus -= self.take_unlisted(surplus, false);
        self.take_unlisted(surplus, true);
        if count > known {
            self.state.unlisted.push(Unlisted { count: count - known, since: self.now, judged: false });
        }

        let vanished = (fell - cancelled).min(expected_before);
        let launch_failure = self.group.launch_failure.as_ref().filter(|failed| failed.id != self.state.launch_failure);
        if let Some(failed) = launch_failure {
            self.state.launch_failure = failed.id.clone();
            let mut lost = vanished + self.judge_unlisted(|_| true);
            while let Some(request) =
                self.state.requests.first().filter(|request| self.reading.follows(request.answered))
            {
                lost += request.count;
                self.state.withdraw(0, request.count);
            }
            if lost > 0 {
                self.fail(lost, failed.failure.clone(), None);
            }
        } else if vanished > 0 {
            // Once may be an operator's resize. Twice is a cloud that drops failed machines without a word.
            self.state.vanishings += 1;
            if self.state.vanishings > 1 {
                self.fail(
                    vanished,
                    failure("cloudProviderError", "machines on order left the group without joining"),
                    None,
                );
            }
        }
        let (now, allowed) = (self.now, self.reading.provision_time);
        let late = self.judge_unlisted(|batch| now.since(batch.since) >= allowed);
        if late > 0 {
            self.time_out(late, allowed);
        }
    }

    /// Takes up to `most` from the oldest batches, and returns how many.
    fn take_unlisted(&mut self, most: u32, judged: bool) -> u32 {
        let mut left = most;
        for batch in self.state.unlisted.iter_mut().filter(|batch| batch.judged == judged) {
            let taken = left.min(batch.count);
            (batch.count, left) = (batch.count - taken, left - taken);
        }
        self.state.unlisted.retain(|batch| batch.count > 0);
        most - left
    }

    fn judge_unlisted(&mut self, lost: impl Fn(&Unlisted) -> bool) -> u32 {
        let mut count = 0;
        for batch in self.state.unlisted.iter_mut().filter(|batch| !batch.judged && lost(batch)) {
            (batch.judged, count) = (true, count + batch.count);
        }
        count
    }

    /// A machine that leaves by someone else's doing hides a request from the target, but not from the count of
    /// new machines on their way. Returns that count, which the target limits to `most`.
    fn drop_requests_that_show(&mut self, gross: i64, most: u32) -> u32 {
        let listed =
            self.state.unregistered.values().filter(|machine| machine.saw_it_appear && !machine.judged).count() as u32;
        let unlisted: u32 = self.state.unlisted.iter().filter(|batch| !batch.judged).map(|batch| batch.count).sum();
        let coming = (listed + unlisted).min(most);
        let shows =
            |request: &&Request| !request.unknown && self.reading.follows(request.answered) && coming >= request.coming;
        while let Some(request) = self.state.requests.first().filter(shows) {
            let hidden = (request.expects - gross).clamp(0, u32::MAX.into());
            self.state.requests.remove(0);
            self.state.requests.iter_mut().for_each(|later| later.expects -= hidden);
        }
        coming
    }

    /// `awaited` says that new machines were expected, and `counted` that the target has room for any without a Node.
    fn follow_unregistered(&mut self, instances: &[&Instance], awaited: bool, counted: bool) {
        let (now, allowed) = (self.now, self.reading.provision_time);
        let mut before = std::mem::take(&mut self.state.unregistered);
        let mut after = BTreeMap::new();
        for instance in instances {
            // A running machine may be an old one whose Node has changed or gone.
            let saw_it_appear = awaited || instance.state == InstanceState::Creating;
            let mut machine =
                before.remove(&instance.id).unwrap_or(Unregistered { since: now, saw_it_appear, ..Default::default() });
            if instance.in_progress {
                machine.progress = Some(now);
            }
            let stretched = machine.progress.map_or(machine.since, |progress| progress + allowed / 3);
            let deadline = stretched.clamp(machine.since + allowed, machine.since + allowed.saturating_mul(3));
            let lost = instance.failure.is_some() || (now >= deadline && (self.sees_nodes || machine.judged));
            match &instance.failure {
                _ if machine.judged || !lost => {}
                Some(failure) => self.fail(1, failure.clone(), None),
                None if counted => self.time_out(1, deadline.since(machine.since)),
                None => {}
            }
            machine.judged = lost;
            after.insert(instance.id.clone(), machine);
        }
        // A deletion may yet turn out to have failed.
        after.extend(before.into_iter().filter(|(id, _)| self.state.deletions.contains_key(id)));
        self.state.unregistered = after;
    }
}
