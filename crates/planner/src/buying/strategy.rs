//! Runs the greedy pass, and again in another way where its first answer has a known weakness.

use model::well_known::HOSTNAME;
use simulator::PodId;

use super::{Buyer, Layout, queue::Queue};
use crate::{Expander, Skip, index::GroupIdx};

impl Buyer<'_, '_> {
    /// Buys for the pods that have no seat. They must be in [`packing_order`](super::packing_order).
    pub(crate) fn buy(&mut self, pods: &[PodId], expanders: &[Expander]) {
        let before = self.layout.clone();
        let open = self.allowance.open_groups();
        self.buy_until_stable(pods, &open, expanders);

        if self.has_served_lower_priority_first(pods, &open, &before) {
            self.replay(&before);
            let sim = &*self.sim;
            let levels: Vec<&[PodId]> =
                pods.chunk_by(|a, b| sim.pod(*a).class.priority == sim.pod(*b).class.priority).collect();
            for level in levels {
                self.buy_until_stable(level, &open, expanders);
            }
            return;
        }
        self.retry_without_short_groups(pods, &open, expanders, &before);
        // What the priority expander or a server prefers stands, whatever it costs.
        if !expanders.iter().any(|step| matches!(step, Expander::Priority | Expander::Grpc)) {
            self.retry_with_roomy_groups(pods, &open, expanders, &before);
        }
    }

    /// An expander's winner takes pods of every priority, and so may use up a limit that higher ones needed.
    fn has_served_lower_priority_first(&self, pods: &[PodId], open: &[GroupIdx], before: &Layout) -> bool {
        let priority = |pod: PodId| self.sim.pod(pod).class.priority;
        let highest_left = self.unseated(pods).into_iter().map(priority).max();
        let lowest_served = self.layout.seats.iter().skip(before.seats.len()).map(|seat| priority(seat.pod)).min();
        let is_limited =
            |group: &GroupIdx| matches!(self.allowance.refusal(self.view, *group), Some(Skip::Limits { .. }));
        highest_left.zip(lowest_served).is_some_and(|(left, served)| left > served) && open.iter().any(is_limited)
    }

    /// A first node makes its zone a topology domain. If that zone cannot keep up, it holds spread pods back in all
    /// the others, so more may be seated without it.
    fn retry_without_short_groups(
        &mut self,
        pods: &[PodId],
        open: &[GroupIdx],
        expanders: &[Expander],
        before: &Layout,
    ) {
        let is_short = |group: GroupIdx| {
            let was_empty = self.view.groups[group].size.target == 0;
            was_empty && self.allowance.bought(group) > 0 && !self.allowance.allows(self.view, group)
        };
        let others: Vec<GroupIdx> = open.iter().copied().filter(|group| !is_short(*group)).collect();
        if others.len() == open.len() || !self.unseated(pods).into_iter().any(|pod| self.sim.depends_on_others(pod)) {
            return;
        }
        let first = self.layout.clone();
        self.replay(before);
        self.buy_until_stable(pods, &others, expanders);
        if self.layout.seats.len() <= first.seats.len() {
            self.replay(&first);
        }
    }

    /// For pods that spread over hosts, the machine that holds fewest caps all the others. So if machines of several
    /// sizes were bought for such pods, it may be better to buy only those that hold as many as the largest.
    fn retry_with_roomy_groups(&mut self, pods: &[PodId], open: &[GroupIdx], expanders: &[Expander], before: &Layout) {
        let Some(roomy) = self.roomy_groups(pods, open) else { return };
        let first = self.layout.clone();
        let first_price = self.price();
        self.replay(before);
        self.buy_until_stable(pods, &roomy, expanders);
        let seats_more = self.layout.seats.len() > first.seats.len();
        let seats_as_many_for_less = self.layout.seats.len() == first.seats.len() && self.price() < first_price;
        if !seats_more && !seats_as_many_for_less {
            self.replay(&first);
        }
    }

    /// `None` if no pod spreads over hosts, or all the machines hold equally many of the first that does.
    fn roomy_groups(&self, pods: &[PodId], open: &[GroupIdx]) -> Option<Vec<GroupIdx>> {
        let spreads = |pod: &&PodId| self.sim.spread_of(**pod).iter().any(|rule| &*rule.key == HOSTNAME);
        let request = self.sim.request(*pods.iter().find(spreads)?);
        let held = |group: GroupIdx| {
            let room = self.sim.room(group.shape());
            request.iter().map(|&(resource, amount)| room[resource] / amount).min()
        };
        let most = self.layout.machines.iter().map(|machine| held(machine.group)).max()?;
        if self.layout.machines.iter().all(|machine| held(machine.group) == most) {
            return None;
        }
        Some(open.iter().copied().filter(|group| held(*group) >= most).collect())
    }

    pub(super) fn price(&self) -> f64 {
        self.layout.machines.iter().map(|machine| self.view.groups[machine.group].price).sum()
    }

    /// The greedy pass adds machines as it goes, but pods must also fit when all of them are there from the start.
    pub(super) fn buy_until_stable(&mut self, pods: &[PodId], groups: &[GroupIdx], expanders: &[Expander]) {
        const MAX_ROUNDS: usize = 8;
        for _ in 0..MAX_ROUNDS {
            let machines_before = self.layout.machines.len();
            self.buy_in_tiers(&self.unseated(pods), groups, expanders);
            let seated = self.layout.seats.len();
            if self.layout.machines.len() == machines_before || !pods.iter().any(|pod| self.sim.depends_on_others(*pod))
            {
                break;
            }
            self.replay(&self.layout.clone());
            self.fill_room(pods);
            if self.layout.seats.len() >= seated {
                break;
            }
        }
        self.drop_unused();
    }

    /// Groups that have not failed a pod come first. Of those that have, the one that failed longest ago is next,
    /// so that failing groups cannot take turns for ever.
    fn buy_in_tiers(&mut self, pods: &[PodId], groups: &[GroupIdx], expanders: &[Expander]) {
        let view = self.view;
        let mut queue = Queue::new(self, pods);
        let by_the_machine: Vec<GroupIdx> =
            groups.iter().copied().filter(|group| !view.groups[*group].comes_whole()).collect();
        let goes_by_cost = expanders.first().is_none_or(|first| *first == Expander::LeastCost);
        if goes_by_cost && by_the_machine.len() < groups.len() {
            // What a zero-or-max group costs is not in proportion to its use, so it gets only what is left.
            self.expand(&mut queue, &by_the_machine, expanders);
        }
        self.expand(&mut queue, groups, expanders);

        let mut failed: Vec<GroupIdx> =
            groups.iter().copied().filter(|group| view.groups[*group].last_failure().is_some()).collect();
        failed.sort_by_key(|group| view.groups[*group].last_failure());
        queue.retries_failed = true;
        for group in failed {
            self.pack(&mut queue, &[group]);
        }
    }
}
