//! Finds every pending pod a place: on a node, on a machine on order, or on one bought now.

mod kept_packing;
mod unschedulable;

use std::time::Duration;

pub(crate) use kept_packing::forget as forget_packing;
use model::Time;
use simulator::{NodeId, PodId, ShapeId};

use crate::{
    buying::{Buyer, Market, Seat, packing_order},
    view::View,
    world::{LIVE, ORDERED, World},
    *,
};

/// How long the scheduler is given to fill a node that has just started. Its own backoff is at most 10 s.
const SCHEDULER_LAG: Duration = Duration::from_secs(15);
/// Up to this many pods, repacking the machines on order costs too little to be worth avoiding.
const FEW_PODS: usize = 300;

/// Returns the pods' seats, which stay taken in the simulator.
pub(crate) fn decide<'a>(
    view: &View<'a>,
    world: &mut World<'a>,
    memory: &mut Memory,
    effort: &Effort,
    plan: &mut Plan,
) -> Vec<Seat> {
    let mut market = Market::new(view);
    let on_order: Vec<NodeId> = (view.nodes.len()..world.sim.node_count()).map(NodeId).collect();
    raise_to_minimum(view, world, &mut market);
    let for_minimum: Vec<u32> = (0..view.groups.len()).map(|group| market.bought(group)).collect();

    let pods = packing_order(&mut world.sim, view, &world.pending);
    let mut hints = kept_packing::Hints::recall(view, world, memory);
    let mut buyer = Buyer::new(&mut world.sim, view, market, &[LIVE, ORDERED], effort.stop_packing);
    buyer.seat_all(&pods, |buyer, pod| buyer.sim.first_fit(pod, LIVE).or_else(|| hints.take(buyer.sim, pod)));
    buyer.fill_room(&pods);

    let last_order = memory.cooldowns.add.filter(|_| !view.config.skip_waiting);
    let was_ordered_for = |buyer: &Buyer, pod: PodId| last_order.is_some_and(|at| buyer.sim.pod(pod).created <= at);
    let hold = scheduler_is_busy_until(view, memory, &buyer);
    let (held, wanting): (Vec<PodId>, Vec<PodId>) = pods
        .iter()
        .partition(|pod| hold.is_some() && buyer.sim.node_of(**pod).is_none() && was_ordered_for(&buyer, **pod));
    let unseated = buyer.unseated(&wanting);
    if !unseated.is_empty() {
        buyer.buy(&wanting, &view.config.scale_up.expanders);
        let may_fit_order = pods.len() <= FEW_PODS
            || unseated.iter().any(|pod| buyer.sim.node_of(*pod).is_some() && was_ordered_for(&buyer, *pod));
        if !buyer.layout.machines.is_empty() {
            buyer.repack(if may_fit_order { &on_order } else { &[] }, 1.0);
            view.config.scale_up.balancing.iter().for_each(|config| buyer.balance(config));
            buyer.cap_requests();
            buyer.fill_room(&wanting);
        }
    }

    let unseated = buyer.unseated(&wanting);
    plan.unschedulable = unschedulable::explain(&mut buyer, &unseated);
    let Buyer { market, layout, priority_problems, .. } = buyer;
    plan.cluster.priority_problems = priority_problems;
    let why = IgnoreReason::TooYoung { until: hold.unwrap_or_default() };
    plan.ignored.extend(held.iter().map(|pod| Ignored { pod: world.sim.pod(*pod).into(), why: why.clone() }));
    world.keep_new_machines(view);
    plan.placements = world.placements(&layout.seats);
    kept_packing::remember(view, world, &layout.seats, memory);
    for (index, group) in view.groups.iter().enumerate().filter(|(index, _)| world.bought(*index) > 0) {
        let only_minimum = for_minimum[index] == market.bought(index);
        let cause = if only_minimum { ScaleUpCause::MinimumSize } else { ScaleUpCause::PendingPods };
        let (from, to) = (group.size.target, group.size.target + market.to_order(view, index));
        plan.scale_ups.push(ScaleUp { group: group.id().clone(), from, to, max: group.max, cause });
    }
    layout.seats
}

pub(crate) fn is_below_minimum(view: &View) -> bool {
    view.config.scale_up.enforce_min_size
        && view.groups.iter().any(|group| group.skip.is_none() && group.size.target < group.min)
}

/// These machines come whatever the pods need, so pods may count on them.
fn raise_to_minimum(view: &View, world: &mut World, market: &mut Market) {
    for (index, group) in view.groups.iter().enumerate().filter(|_| view.config.scale_up.enforce_min_size) {
        let wanted = group
            .min
            .saturating_sub(group.size.target)
            .min(view.config.scale_up.max_nodes_per_request.unwrap_or(u32::MAX));
        while market.bought(index) < wanted && market.allows(view, index) {
            market.take(view, index);
            world.sim.add_node(ShapeId(index), ORDERED);
        }
    }
}

/// While the scheduler is filling nodes that have just started, which pods will be left over is not known. Buying
/// for a guess would make for several small orders where one serves.
fn scheduler_is_busy_until(view: &View, memory: &Memory, buyer: &Buyer) -> Option<Time> {
    let started = |node: &NodeId| memory.young.get(&view.nodes.get(node.0)?.node.name).copied().flatten();
    let until = buyer.layout.seats.iter().filter_map(|(_, node)| started(node)).max()? + SCHEDULER_LAG;
    (view.now < until).then_some(until)
}
