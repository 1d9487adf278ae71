//! Seats placeholders and buys for them, one batch after another, within what scale-up has left of the limits.

use std::{cmp::Reverse, collections::BTreeMap};

use simulator::{PodId, Simulator};

use super::setbacks::Setbacks;
use crate::{
    Effort, GroupReason,
    buying::{Buyer, GrowthAllowance, obstacles, packing_order},
    view::View,
    world::{LIVE, ORDERED, World},
};

pub(super) struct Seater<'s, 'a> {
    pub view: &'s View<'a>,
    pub sim: &'s mut Simulator<'a>,
    pub allowance: GrowthAllowance,
    pub setbacks: Setbacks,
    /// The placeholders in the order in which they were offered room.
    pub order: Vec<PodId>,
    stop: &'s dyn Fn() -> bool,
}

impl<'s, 'a> Seater<'s, 'a> {
    pub(super) fn new(view: &'s View<'a>, world: &'s mut World<'a>, effort: &'s Effort) -> Self {
        let mut allowance = GrowthAllowance::new(view);
        for group in view.groups.keys() {
            for _ in 0..world.bought(group) {
                allowance.take(view, group);
            }
        }
        Self {
            view,
            sim: &mut world.sim,
            allowance,
            setbacks: Setbacks::default(),
            order: Vec::new(),
            stop: effort.stop_packing,
        }
    }

    /// Those that fewest groups suit choose first. Others would take each node that is bought for them, since no seat
    /// outlasts a decision.
    fn line_up(&mut self, pods: &[PodId]) -> Vec<PodId> {
        let Self { view, sim, .. } = self;
        let mut pods = packing_order(sim, view, pods);
        let mut choices = BTreeMap::new();
        pods.sort_by_cached_key(|&pod| {
            let choice = choices.entry(sim.profile(pod));
            let groups = *choice.or_insert_with(|| view.groups.keys().filter(|it| sim.suits(pod, it.shape())).count());
            (Reverse(sim.pod(pod).class.priority), Reverse(sim.depends_on_others(pod)), groups)
        });
        self.order.extend(&pods);
        pods
    }

    /// Seats what fits without a purchase.
    pub(super) fn fill(&mut self, pods: &[PodId]) {
        let pods = self.line_up(pods);
        Buyer::new(self.sim, self.view, self.allowance.clone(), &[LIVE, ORDERED], self.stop).fill_room(&pods);
    }

    /// Seats all that it can, and buys for those that do not fit.
    pub(super) fn buy(&mut self, pods: &[PodId]) {
        let view = self.view;
        let pods = self.line_up(pods);
        let mut buyer = Buyer::new(self.sim, view, self.allowance.clone(), &[LIVE, ORDERED], self.stop);
        buyer.fill_room(&pods);
        let unseated = buyer.unseated(&pods);
        let Some((&first, &last)) = unseated.first().zip(unseated.last()) else { return };
        buyer.bars = self.setbacks.bars(view, buyer.sim, &unseated);
        buyer.buy(&pods, &view.config.scale_up.expanders);
        if !buyer.layout.machines.is_empty() {
            // Placeholders are seated anew in every decision, by first fit. That finds a tight packing of alike ones
            // again, but might not that of a mix, and would then buy more.
            if buyer.sim.profile(first) == buyer.sim.profile(last) {
                buyer.repack(&[], 1.0);
            }
            if let Some(balancing) = &view.config.scale_up.balancing {
                buyer.balance(balancing);
            }
        }
        self.allowance = buyer.allowance;
    }

    /// Why nothing more is bought for the first of these that has no seat.
    pub(super) fn obstacles(&mut self, pods: &[PodId]) -> Vec<GroupReason> {
        let Some(&stuck) = pods.iter().find(|pod| self.sim.node_of(**pod).is_none()) else { return Vec::new() };
        let mut reasons = self.setbacks.reasons(self.view, self.sim.pod(stuck));
        let others = obstacles(self.view, self.sim, &self.allowance, stuck);
        let paused: Vec<_> = reasons.iter().map(|reason| reason.group.clone()).collect();
        reasons.extend(others.into_iter().filter(|reason| !paused.contains(&reason.group)));
        reasons
    }
}
