//! Chooses machines for a set of pods. Scale-up and consolidation both buy through here.
//!
//! A greedy pass through the simulator gives a valid [`Layout`]. Later passes propose other layouts, and the
//! simulator judges each by replaying it.

mod balance;
mod expanders;
mod greedy;
mod market;
mod priority;
mod repack;

use greedy::Queue;
pub(crate) use market::Market;
use model::well_known::HOSTNAME;
use simulator::{Mark, NodeId, PodId, ShapeId, Shelf, Simulator};

use crate::{Expander, PriorityProblem, Skip, view::View, world::NEW};

pub(crate) type Seat = (PodId, NodeId);

#[derive(Clone, Default)]
pub(crate) struct Layout {
    /// They follow the simulator's other nodes, in this order.
    pub machines: Vec<Machine>,
    /// In an order in which they can be taken.
    pub seats: Vec<Seat>,
}

#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub group: usize,
    /// The groups that it was chosen from, as an index of [`Buyer::choices`].
    choice: usize,
}

pub(crate) struct Buyer<'b, 'a> {
    pub sim: &'b mut Simulator<'a>,
    pub view: &'b View<'a>,
    /// With the layout's machines taken out.
    pub market: Market,
    pub layout: Layout,
    pub priority_problems: Vec<PriorityProblem>,
    /// Whether the pods are waiting, so that a group that has failed them comes last.
    pub pods_wait: bool,
    /// Where a pod looks for room before a machine is bought for it.
    shelves: &'b [Shelf],
    /// The simulator and the market before any of the layout.
    base: (Mark, Market),
    first_new: usize,
    choices: Vec<Vec<usize>>,
    stop: &'b dyn Fn() -> bool,
}

impl<'b, 'a> Buyer<'b, 'a> {
    /// Once `stop` says so, it settles for the best that it has found.
    pub(crate) fn new(
        sim: &'b mut Simulator<'a>,
        view: &'b View<'a>,
        market: Market,
        shelves: &'b [Shelf],
        stop: &'b dyn Fn() -> bool,
    ) -> Self {
        let (base, first_new) = ((sim.mark(), market.clone()), sim.node_count());
        let (layout, priority_problems, choices) = Default::default();
        Self { sim, view, market, layout, priority_problems, pods_wait: true, shelves, base, first_new, choices, stop }
    }

    pub(crate) fn seat(&mut self, pod: PodId, node: NodeId) {
        self.sim.place(pod, node);
        self.layout.seats.push((pod, node));
    }

    fn find_room(&mut self, pod: PodId) -> Option<NodeId> {
        self.shelves.iter().chain([&NEW]).find_map(|shelf| self.sim.first_fit(pod, *shelf))
    }

    /// Seats what `find` has a node for, going round again while one pod's seat may open one for another.
    pub(crate) fn seat_all(&mut self, pods: &[PodId], mut find: impl FnMut(&mut Self, PodId) -> Option<NodeId>) {
        const MAX_ROUNDS: usize = 64;
        let mut waiting = self.unseated(pods);
        for _ in 0..MAX_ROUNDS {
            let before = self.layout.seats.len();
            waiting.retain(|&pod| match find(self, pod) {
                Some(node) => {
                    self.seat(pod, node);
                    false
                }
                None => self.sim.depends_on_others(pod),
            });
            if self.layout.seats.len() == before {
                break;
            }
        }
    }

    /// Seats what fits without a further purchase.
    pub(crate) fn fill_room(&mut self, pods: &[PodId]) {
        self.seat_all(pods, Self::find_room);
    }

    pub(crate) fn unseated(&self, pods: &[PodId]) -> Vec<PodId> {
        pods.iter().copied().filter(|pod| self.sim.node_of(*pod).is_none()).collect()
    }

    /// Buys for the pods that have no seat. They must be in [`packing_order`].
    pub(crate) fn buy(&mut self, pods: &[PodId], expanders: &[Expander]) {
        let (start, everywhere) = (self.layout.clone(), self.market.open_groups());
        self.buy_until_stable(pods, &everywhere, expanders);

        // An expander's winner takes pods of every priority, and so may use up a limit that higher ones needed.
        let priority = |sim: &Simulator, pod: &PodId| sim.pod(*pod).class.priority;
        let highest_left = self.unseated(pods).iter().map(|pod| priority(self.sim, pod)).max();
        let lowest_served = self.layout.seats[start.seats.len().min(self.layout.seats.len())..]
            .iter()
            .map(|(pod, _)| priority(self.sim, pod))
            .min();
        let limit_binds =
            everywhere.iter().any(|group| matches!(self.market.refusal(self.view, *group), Some(Skip::Limits { .. })));
        if limit_binds && highest_left.zip(lowest_served).is_some_and(|(left, served)| left > served) {
            self.replay(&start);
            let levels: Vec<&[PodId]> = pods.chunk_by(|a, b| priority(self.sim, a) == priority(self.sim, b)).collect();
            levels.into_iter().for_each(|level| self.buy_until_stable(level, &everywhere, expanders));
            return;
        }

        // A first node makes its zone a domain. If that zone cannot keep up, it holds spread pods back in all others.
        let is_empty = |group: usize| self.view.groups[group].size.target == 0;
        let is_short = |group: &usize| {
            is_empty(*group) && self.market.bought(*group) > 0 && !self.market.allows(self.view, *group)
        };
        let others: Vec<usize> = everywhere.iter().copied().filter(|group| !is_short(group)).collect();
        if others.len() < everywhere.len() && self.unseated(pods).into_iter().any(|pod| self.sim.depends_on_others(pod))
        {
            let first = self.layout.clone();
            self.replay(&start);
            self.buy_until_stable(pods, &others, expanders);
            if self.layout.seats.len() <= first.seats.len() {
                self.replay(&first);
            }
        }

        // The priority expander's order stands, whatever it costs.
        if let Some(roomy) = self.roomy_groups(pods, &everywhere).filter(|_| !expanders.contains(&Expander::Priority)) {
            let (first, price) = (self.layout.clone(), self.price());
            self.replay(&start);
            self.buy_until_stable(pods, &roomy, expanders);
            if (self.layout.seats.len(), -self.price()) <= (first.seats.len(), -price) {
                self.replay(&first);
            }
        }
    }

    /// For pods that spread over hosts, the machine that holds fewest caps all the others. If machines of several
    /// sizes were bought for such pods, these are the groups that hold as many as the largest of them.
    fn roomy_groups(&self, pods: &[PodId], groups: &[usize]) -> Option<Vec<usize>> {
        let spreads = |pod: &&PodId| self.sim.pod(**pod).class.spread.iter().any(|rule| &*rule.key == HOSTNAME);
        let request = self.sim.request(*pods.iter().find(spreads)?);
        let held =
            |group: &usize| request.iter().map(|&(at, amount)| self.sim.room(ShapeId(*group))[at] / amount).min();
        let bought = || self.layout.machines.iter().map(|machine| held(&machine.group));
        let most = bought().max()?;
        bought().any(|count| count < most).then(|| groups.iter().copied().filter(|group| held(group) >= most).collect())
    }

    fn price(&self) -> f64 {
        self.layout.machines.iter().map(|machine| self.view.groups[machine.group].price).sum()
    }

    /// The greedy pass adds machines as it goes, but pods must also fit when all of them are there from the start.
    fn buy_until_stable(&mut self, pods: &[PodId], groups: &[usize], expanders: &[Expander]) {
        const MAX_ROUNDS: usize = 8;
        for _ in 0..MAX_ROUNDS {
            let before = self.layout.machines.len();
            self.buy_in_tiers(&self.unseated(pods), groups, expanders);
            let seated = self.layout.seats.len();
            if self.layout.machines.len() == before || !pods.iter().any(|pod| self.sim.depends_on_others(*pod)) {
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
    fn buy_in_tiers(&mut self, pods: &[PodId], groups: &[usize], expanders: &[Expander]) {
        let mut queue = Queue::new(self, pods);
        let (whole, single): (Vec<usize>, Vec<usize>) =
            groups.iter().partition(|g| self.view.groups[**g].group.options.zero_or_max);
        if expanders.first().is_none_or(|first| *first == Expander::LeastCost) && !whole.is_empty() {
            // What a zero-or-max group costs is not in proportion to its use.
            self.expand(&mut queue, &single, expanders);
        }
        self.expand(&mut queue, groups, expanders);
        let mut failed: Vec<usize> =
            groups.iter().copied().filter(|g| self.view.groups[*g].last_failure.is_some()).collect();
        failed.sort_by_key(|group| self.view.groups[*group].last_failure);
        queue.retries_failed = true;
        for group in failed {
            self.pack(&mut queue, &[group], usize::MAX);
        }
    }

    /// Starts again with all of a layout's machines, and takes each of its seats that still fits.
    pub(crate) fn replay(&mut self, layout: &Layout) {
        self.reset();
        for machine in &layout.machines {
            self.sim.add_node(ShapeId(machine.group), NEW);
            self.market.take(self.view, machine.group);
        }
        self.layout.machines.clone_from(&layout.machines);
        let wishes: foldhash::HashMap<PodId, NodeId> = layout.seats.iter().copied().collect();
        let pods: Vec<PodId> = layout.seats.iter().map(|(pod, _)| *pod).collect();
        self.seat_all(&pods, |buyer, pod| wishes.get(&pod).copied().filter(|node| buyer.sim.fits(pod, *node)));
    }

    pub(crate) fn reset(&mut self) {
        self.sim.rollback(self.base.0);
        (self.market, self.layout) = (self.base.1.clone(), Layout::default());
    }

    /// Adopts another layout if every seated pod keeps a seat in it.
    fn try_layout(&mut self, proposal: &Layout) -> bool {
        let present = self.layout.clone();
        self.replay(proposal);
        self.fill_room(&present.seats.iter().map(|(pod, _)| *pod).collect::<Vec<_>>());
        self.drop_unused();
        let holds = self.layout.seats.len() == present.seats.len() && self.market.is_within_limits();
        if !holds {
            self.replay(&present);
        }
        holds
    }

    /// Leaves out the machines that hold no pod. Without them as domains, others may lose theirs.
    pub(crate) fn drop_unused(&mut self) {
        loop {
            let mut used = vec![false; self.layout.machines.len()];
            self.layout
                .seats
                .iter()
                .filter_map(|(_, node)| node.0.checked_sub(self.first_new))
                .for_each(|at| used[at] = true);
            if !self.keep_only(&used) {
                return;
            }
        }
    }

    /// Leaves what is over `--max-nodes-per-scaleup` to the next decision. Planning under that cap would send
    /// pods to dearer groups instead.
    pub(crate) fn cap_requests(&mut self) {
        self.base.1 = self.base.1.clone().capped(self.view);
        self.market = self.market.clone().capped(self.view);
        let mut left: Vec<u32> = (0..self.view.groups.len()).map(|group| self.base.1.left(group)).collect();
        let fits =
            |machine: &Machine| left[machine.group].checked_sub(1).map(|rest| left[machine.group] = rest).is_some();
        let kept: Vec<bool> = self.layout.machines.iter().map(fits).collect();
        if self.keep_only(&kept) {
            self.drop_unused();
        }
    }

    /// Replays the layout without the other machines and their seats. `false` if there are no others.
    fn keep_only(&mut self, kept: &[bool]) -> bool {
        if kept.iter().all(|kept| *kept) {
            return false;
        }
        let mut ids = (self.first_new..).map(NodeId);
        let ids: Vec<Option<NodeId>> = kept.iter().map(|kept| if *kept { ids.next() } else { None }).collect();
        let renumber = |node: NodeId| node.0.checked_sub(self.first_new).map_or(Some(node), |at| ids[at]);
        let machines = self.layout.machines.iter().zip(kept).filter(|(_, kept)| **kept).map(|(machine, _)| *machine);
        let seats = self.layout.seats.iter().filter_map(|&(pod, node)| Some((pod, renumber(node)?)));
        self.replay(&Layout { machines: machines.collect(), seats: seats.collect() });
        true
    }

    /// Whether the group failed while the pod was already waiting.
    fn has_failed(&self, group: usize, pod: PodId) -> bool {
        self.pods_wait && self.view.groups[group].last_failure.is_some_and(|failed| self.sim.pod(pod).created <= failed)
    }

    /// Whether the pod would be in the same topology domains on a new node of either group.
    fn same_domains(&self, keys: &[&str], a: usize, b: usize) -> bool {
        let label =
            |group: usize, key| self.view.groups[group].new_node.as_ref().ok().and_then(|new| new.node.labels.get(key));
        keys.iter().all(|key| label(a, key) == label(b, key))
    }
}

/// Higher priority first. Within that, pods that depend on others go before large ones, and those before small ones.
pub(crate) fn packing_order(sim: &mut Simulator, view: &View, pods: &[PodId]) -> Vec<PodId> {
    let mut largest = vec![1; sim.resources().len()];
    for group in 0..view.groups.len() {
        largest.iter_mut().zip(sim.room(ShapeId(group))).for_each(|(largest, room)| *largest = (*largest).max(*room));
    }
    let key = |pod: &PodId| {
        let share =
            sim.request(*pod).iter().map(|&(at, amount)| amount as f64 / largest[at] as f64).fold(0.0, f64::max);
        let rank =
            (sim.pod(*pod).class.priority, sim.needs_company(*pod), sim.depends_on_others(*pod), share.to_bits());
        (std::cmp::Reverse(rank), sim.profile(*pod), sim.pod(*pod).created, *pod)
    };
    let mut keys: Vec<_> = pods.iter().map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(.., pod)| pod).collect()
}
