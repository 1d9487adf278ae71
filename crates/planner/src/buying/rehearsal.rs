//! Buys for the scheduler as it is.
//!
//! The scheduler knows nothing of our packing. Machines turn ready one by one, and it fills each with whichever pods
//! come first in its queue. A tight mix of special shapes then leaves pods over, which take a second order. So a few
//! plainer mixes are rehearsed beside the tightest, and the one that ends cheapest is bought.

use std::cmp::Reverse;

use fastrand::Rng;
use simulator::{NodeId, PodId};

use super::{Buyer, Layout, packing_order};
use crate::{
    Expander,
    index::GroupIdx,
    world::{LIVE, NEW, ORDERED},
};

/// With fewer, luck counts for more than the mix does. With more, the rehearsals would delay the order.
const PODS_WORTH_REHEARSING: std::ops::RangeInclusive<usize> = 40..=1000;
const MIN_MACHINES: usize = 3;
/// How many orders of arrival each mix is rehearsed in.
const ARRIVALS: u64 = 4;
/// How many groups are tried alone, and how many of the best of those in pairs.
const TRIED_ALONE: usize = 9;
const TRIED_IN_PAIRS: usize = 4;
/// Another mix has to end cheaper by this share, since a rehearsal is only a guess.
const MARGIN: f64 = 0.01;
const REPACK_EFFORT: f64 = 0.05;

struct Rehearsed {
    layout: Layout,
    /// The price of the machines that end up with a pod, and of those for the pods that are left over.
    final_price: f64,
}

impl Buyer<'_, '_> {
    /// `before` is the layout from before the purchase, and `pods` are all that want a seat.
    pub(crate) fn suit_scheduler(&mut self, pods: &[PodId], before: &Layout) {
        let config = &self.view.config.scale_up;
        let goes_by_cost_alone = config.expanders.iter().all(|expander| *expander == Expander::LeastCost);
        let is_worth_it = PODS_WORTH_REHEARSING.contains(&pods.len()) && self.layout.machines.len() >= MIN_MACHINES;
        if config.steer_pods || !goes_by_cost_alone || !is_worth_it {
            return;
        }
        let tightest = self.layout.clone();
        let groups = self.groups_to_try();
        let mut best = Rehearsed { final_price: self.rehearse(&tightest) * (1.0 - MARGIN), layout: tightest };
        let seated: Vec<PodId> = best.layout.seats.iter().map(|seat| seat.pod).collect();

        let mut alone = Vec::new();
        for group in groups {
            if let Some(mix) = self.try_mix(pods, before, &[group], &seated) {
                alone.push((group, mix));
            }
        }
        alone.sort_by(|a, b| a.1.final_price.total_cmp(&b.1.final_price));
        let paired: Vec<GroupIdx> = alone.iter().take(TRIED_IN_PAIRS).map(|(group, _)| *group).collect();
        let mut mixes: Vec<Rehearsed> = alone.into_iter().map(|(_, mix)| mix).collect();
        for (position, &one) in paired.iter().enumerate() {
            for &other in &paired[position + 1..] {
                mixes.extend(self.try_mix(pods, before, &[one, other], &seated));
            }
        }
        for mix in mixes {
            if mix.final_price < best.final_price {
                best = mix;
            }
        }
        self.replay(&best.layout);
    }

    /// The groups that are sold by the machine and have not failed lately. Those of the present layout come first.
    fn groups_to_try(&self) -> Vec<GroupIdx> {
        let mut groups = self.start.allowance.open_groups();
        groups.retain(|group| {
            !self.view.groups[*group].comes_whole() && self.view.groups[*group].last_failure().is_none()
        });
        groups.sort_by_key(|group| Reverse(self.allowance.bought(*group)));
        groups.truncate(TRIED_ALONE);
        groups
    }

    /// `None` if these groups leave one of the `seated` pods out.
    fn try_mix(&mut self, pods: &[PodId], before: &Layout, groups: &[GroupIdx], seated: &[PodId]) -> Option<Rehearsed> {
        if (self.stop)() {
            return None;
        }
        self.replay(before);
        self.buy_until_stable(pods, groups, &[]);
        if !self.unseated(seated).is_empty() {
            return None;
        }
        self.repack(&[], REPACK_EFFORT);
        let layout = self.layout.clone();
        Some(Rehearsed { final_price: self.rehearse(&layout), layout })
    }

    /// What a layout ends up costing, on average over the orders of arrival.
    fn rehearse(&mut self, layout: &Layout) -> f64 {
        let mut without_pods = layout.clone();
        self.replay(layout);
        let moved = without_pods.seats.extract_if(.., |seat| self.sim.shelf(seat.node) != LIVE);
        let mut queue: Vec<PodId> = moved.map(|seat| seat.pod).collect();
        queue.sort_by_key(|pod| (Reverse(self.sim.pod(*pod).class.priority), self.sim.pod(*pod).created, *pod));

        self.replay(&without_pods);
        let mark = self.sim.mark();
        let mut sum = 0.0;
        for arrival in 0..ARRIVALS {
            sum += self.play_arrival(queue.clone(), &mut Rng::with_seed(arrival));
            self.sim.rollback(mark);
        }
        sum / ARRIVALS as f64
    }

    /// The layout's machines are in the simulator, and empty.
    fn play_arrival(&mut self, mut queue: Vec<PodId>, random: &mut Rng) -> f64 {
        let mut machines: Vec<NodeId> = (0..self.sim.node_count())
            .map(NodeId)
            .filter(|node| matches!(self.sim.shelf(*node), ORDERED | NEW))
            .collect();
        random.shuffle(&mut machines);
        machines.sort_by_key(|node| self.sim.shelf(*node) == NEW);
        let mut price = 0.0;
        for &node in &machines {
            let waiting_before = queue.len();
            queue.retain(|pod| {
                let fits = self.sim.fits(*pod, node);
                if fits {
                    self.sim.place(*pod, node);
                }
                !fits
            });
            if let Some(position) = self.machine_position(node)
                && queue.len() < waiting_before
            {
                price += self.view.groups[self.layout.machines[position].group].price;
            }
        }

        let left_over = packing_order(self.sim, self.view, &queue);
        let mut second = Buyer::new(self.sim, self.view, self.allowance.clone(), &[ORDERED], self.stop);
        second.fill_room(&left_over);
        second.buy_until_stable(&left_over, &self.allowance.open_groups(), &[]);
        if second.unseated(&left_over).is_empty() { price + second.price() } else { f64::INFINITY }
    }
}
