//! Follows a group's requests and machines from one read to the next, and finds those that have failed.

use std::{collections::BTreeMap, time::Duration};

use model::{Failure, Group, Instance, InstanceState, Time};

use super::orders::Size;
use crate::{
    ScaleUpFailure,
    memory::{GroupMemory, Request, Unlisted, Unregistered},
};

/// When a group was read, and how long things take there.
pub(super) struct Reading {
    pub at: Time,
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
pub(super) struct Ledger<'m> {
    pub group: &'m Group,
    pub state: &'m mut GroupMemory,
    pub reading: Reading,
    pub now: Time,
    /// Whether a Node's absence can be trusted.
    pub sees_nodes: bool,
    pub failures: Vec<ScaleUpFailure>,
    /// The first failure is a request that may never have arrived, and the group has failed no other.
    pub lost_in_transit: bool,
}

fn failure(code: &str, message: &str) -> Failure {
    Failure { sold_out: false, code: code.to_owned(), message: message.to_owned() }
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

    /// After a restart, while the group cannot be read, what was on order still is. Its nodes are not
    /// known, but at most `idle_strays` of them can still be starting.
    pub(super) fn remembered_size(&self, idle_strays: u32) -> Size {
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
        let expected = requests.chain(unlisted).chain(listed).chain([self.state.starting.min(idle_strays)]).sum();
        Size { target: expected, ceiling: expected, expected, ..Size::default() }
    }

    pub(super) fn follow_requests(&mut self, gross: i64, uncertain: bool) {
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

    pub(super) fn follow_unlisted(&mut self, count: u32, gross: i64) {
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
    pub(super) fn drop_requests_that_show(&mut self, gross: i64, most: u32) -> u32 {
        let listed =
            self.state.unregistered.values().filter(|machine| machine.saw_it_appear && !machine.judged).count() as u32;
        let unlisted = self.state.unlisted_awaited();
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
    pub(super) fn follow_unregistered(&mut self, instances: &[&Instance], awaited: bool, counted: bool) {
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
            // Its pods have been bought for elsewhere, so a failure that merely stops showing does not bring it back.
            let stays_lost = machine.judged && !instance.in_progress;
            let lost =
                instance.failure.is_some() || stays_lost || (now >= deadline && (self.sees_nodes || machine.judged));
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
