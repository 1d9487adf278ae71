//! Finds every pod that may buy a place: on a node, on a machine on order, or on one bought now.

mod arrivals;
mod kept_packing;
mod kinds;
mod lessons;
mod notes;
mod refusals;
mod setbacks;
mod unschedulable;

use std::time::Duration;

pub use arrivals::FUTILE;
use arrivals::Seating;
use foldhash::HashSet;
use kinds::Kinds;
pub(crate) use lessons::{counted_requests, would_hold};
use model::Time;
pub(crate) use notes::GrowthNotes;
use refusals::Refusals;
use setbacks::Setbacks;
use simulator::{NodeId, PodId, Simulator};

use crate::{
    Effort, IgnoreReason, Ignored, Nomination, Placement, PriorityProblem, ScaleUp, ScaleUpCause, ScaleUpFailure,
    Unschedulable,
    buying::{Buyer, GrowthAllowance, packing_order},
    demand::Demand,
    memory::Startup,
    steering,
    view::{GroupView, View},
    world::{LIVE, LazyWorld, ORDERED, Seat, World},
};

/// How long the scheduler is given to fill a node that has just started. Its own backoff is at most 10 s.
const SCHEDULER_LAG: Duration = Duration::from_secs(15);
/// Up to this many pods, repacking the machines on order costs too little to be worth avoiding.
const FEW_PODS: usize = 300;

/// What scale-up decided.
#[derive(Default)]
pub(crate) struct Growth {
    pub scale_ups: Vec<ScaleUp>,
    /// These stay taken in the simulator.
    pub seats: Vec<Seat>,
    /// The same seats, as a plan names them.
    pub placements: Vec<Placement>,
    pub nominations: Vec<Nomination>,
    pub unschedulable: Vec<Unschedulable>,
    /// The pods that may buy, but do not: their scheduler refuses them, or is still filling new nodes.
    pub ignored: Vec<Ignored>,
    /// The machines that have just been found to be bought in vain.
    pub failures: Vec<ScaleUpFailure>,
    pub priority_problems: Vec<PriorityProblem>,
    pub notes: GrowthNotes,
}

pub(crate) fn decide<'a>(view: &View<'a>, demand: &Demand, world: &mut LazyWorld<'a>, effort: &Effort) -> Growth {
    let pods = demand.with(|rights| rights.buys);
    if pods.is_empty() && !is_any_group_below_minimum(view) {
        return Growth { notes: GrowthNotes::without_demand(view), ..Growth::default() };
    }
    let world = world.get();
    let on_order: Vec<NodeId> = (view.nodes.len()..world.sim.node_count()).map(NodeId).collect();
    let for_minimums = raise_to_minimums(view, world);
    let pods = packing_order(&mut world.sim, view, &pods);
    let mut kinds = Kinds::default();
    let mut refusals = Refusals::recall(view, &mut world.sim, &pods);
    let hints = kept_packing::Hints::recall(view, world);
    let mut buyer = Buyer::new(&mut world.sim, view, for_minimums.clone(), &[LIVE, ORDERED], effort.stop_packing);

    // First see what the nodes and orders that there are can do, and whether they do what we expected.
    seat_without_buying(&mut buyer, &pods, hints, &refusals, &mut kinds);
    refusals.follow(view, buyer.sim, &mut kinds, &buyer.layout.seats);
    let mut seating =
        Seating { sim: buyer.sim, kinds: &mut kinds, refusals: &refusals, pods: &pods, seats: &buyer.layout.seats };
    let verdicts = arrivals::judge(view, &mut seating);
    let refused: HashSet<PodId> = refusals.refused_among(view, buyer.sim, &mut kinds, &pods).into_iter().collect();

    let mut ignored = Vec::new();
    let mut wanting = Vec::new();
    let busy_until = scheduler_is_busy_until(view, &buyer.layout.seats);
    for &pod in &pods {
        if refused.contains(&pod) {
            ignored.push(refusals.report(view, &mut kinds, buyer.sim.pod(pod)));
        } else if let Some(until) = busy_until
            && buyer.sim.node_of(pod).is_none()
            && was_ordered_for(view, buyer.sim, pod)
        {
            ignored.push(Ignored { pod: buyer.sim.pod(pod).into(), why: IgnoreReason::AwaitingScheduler { until } });
        } else {
            wanting.push(pod);
        }
    }

    let setbacks = Setbacks::new(view, &verdicts.outcomes, buyer.sim, &mut kinds, &wanting);
    buy(&mut buyer, &wanting, &setbacks, &on_order, pods.len());
    let unseated = buyer.unseated(&wanting);
    let unschedulable = unschedulable::explain(&mut buyer, &unseated, &setbacks, &mut kinds);

    // Refused pods sat where they seem to fit, so that no other pod of their kind would wait for that room in vain.
    let Buyer { allowance, layout, priority_problems, .. } = buyer;
    let mut seats = layout.seats;
    for seat in seats.extract_if(.., |seat| refused.contains(&seat.pod)) {
        world.sim.unplace(seat.pod);
    }
    world.keep_new_machines(view);
    let nominations = steering::nominations(view, &world.sim, &seats);
    let notes = GrowthNotes {
        packing: kept_packing::describe(view, world, &seats, &nominations),
        outcomes: notes::with_expectations(view, world, &seats, &mut kinds, verdicts.outcomes),
        lessons: verdicts.lessons,
        schedulers: refusals.into_memory(),
    };
    Growth {
        scale_ups: scale_ups(view, world, &for_minimums, &allowance),
        placements: world.placements(&seats),
        nominations,
        seats,
        unschedulable,
        ignored,
        failures: verdicts.failures,
        priority_problems,
        notes,
    }
}

/// Seats pods on live nodes and on machines on order. Those of kinds that a scheduler refuses get what the others leave.
fn seat_without_buying(
    buyer: &mut Buyer,
    pods: &[PodId],
    mut hints: kept_packing::Hints,
    refusals: &Refusals,
    kinds: &mut Kinds,
) {
    let mut pods = pods.to_vec();
    if !refusals.is_empty() {
        pods.sort_by_cached_key(|pod| refusals.is_refused(kinds.of(buyer.sim.pod(*pod))));
    }
    if buyer.view.config.scale_up.steer_pods {
        // A nominated pod has the first claim on its node, also once that is ready.
        buyer.seat_all(&pods, |buyer, pod| steering::last_node(buyer.view, buyer.sim, pod));
    }
    buyer.seat_all(&pods, |buyer, pod| buyer.sim.first_fit(pod, LIVE).or_else(|| hints.take(buyer.sim, pod)));
    buyer.fill_room(&pods);
}

fn is_any_group_below_minimum(view: &View) -> bool {
    view.config.scale_up.enforce_min_size
        && view.groups.iter().any(|group| group.skip.is_none() && shortfall(group) > 0)
}

/// How many machines the group lacks to its minimum.
fn shortfall(group: &GroupView) -> u32 {
    group.min.saturating_sub(group.size.target - group.size.forsaken)
}

/// Buys what `--enforce-node-group-min-size` asks for, and returns the allowance that is left. These machines come
/// whatever the pods need, so pods may count on them as on any that are on order.
fn raise_to_minimums(view: &View, world: &mut World) -> GrowthAllowance {
    let config = &view.config.scale_up;
    let mut allowance = GrowthAllowance::new(view);
    if !config.enforce_min_size {
        return allowance;
    }
    for (index, group) in view.groups.iter_enumerated() {
        let wanted = shortfall(group).min(config.max_nodes_per_request.unwrap_or(u32::MAX));
        while allowance.bought(index) < wanted && allowance.allows(view, index) {
            allowance.take(view, index);
            world.sim.add_node(index.shape(), ORDERED);
        }
    }
    allowance
}

/// Buys for the pods that have no seat, and then looks for a cheaper and better balanced way to hold them.
fn buy(buyer: &mut Buyer, pods: &[PodId], setbacks: &Setbacks, on_order: &[NodeId], pending_count: usize) {
    let view = buyer.view;
    let unseated = buyer.unseated(pods);
    if unseated.is_empty() {
        return;
    }
    let before = buyer.layout.clone();
    buyer.bars = setbacks.bars();
    buyer.buy(pods, &view.config.scale_up.expanders);
    let on_trial = setbacks.begin_trials(buyer.sim, &mut buyer.bars);
    if !on_trial.is_empty() {
        let on_trial = packing_order(buyer.sim, view, &on_trial);
        buyer.buy(&on_trial, &view.config.scale_up.expanders);
    }
    if buyer.layout.machines.is_empty() {
        return;
    }
    // If the last order was meant to hold one of these pods, packing that order anew may save a machine.
    let may_fit_order = pending_count <= FEW_PODS
        || unseated.iter().any(|pod| buyer.sim.node_of(*pod).is_some() && was_ordered_for(view, buyer.sim, *pod));
    buyer.repack(if may_fit_order { on_order } else { &[] }, 1.0);
    buyer.suit_scheduler(pods, &before);
    if let Some(balancing) = &view.config.scale_up.balancing {
        buyer.balance(balancing);
    }
    buyer.cap_requests();
    buyer.fill_room(pods);
}

/// Whether the pod was already there when the last order was placed.
fn was_ordered_for(view: &View, sim: &Simulator, pod: PodId) -> bool {
    !view.config.skip_waiting && view.memory.cooldowns.add.is_some_and(|ordered| sim.pod(pod).created <= ordered)
}

/// While the scheduler is filling nodes that have just started, which pods will be left over is not known. Buying
/// for a guess would make for several small orders where one serves.
fn scheduler_is_busy_until(view: &View, seats: &[Seat]) -> Option<Time> {
    let mut last_start = None;
    for node in seats.iter().filter_map(|seat| view.node_behind(seat.node)) {
        if let Some(Startup::Started(at)) = view.memory.young.get(&node.node.name) {
            last_start = last_start.max(Some(*at));
        }
    }
    let until = last_start? + SCHEDULER_LAG;
    (view.now < until).then_some(until)
}

fn scale_ups(view: &View, world: &World, for_minimums: &GrowthAllowance, in_all: &GrowthAllowance) -> Vec<ScaleUp> {
    let mut scale_ups = Vec::new();
    for (index, group) in view.groups.iter_enumerated().filter(|(index, _)| world.bought(*index) > 0) {
        let is_only_for_minimum = for_minimums.bought(index) == in_all.bought(index);
        let cause = if is_only_for_minimum { ScaleUpCause::MinimumSize } else { ScaleUpCause::PendingPods };
        scale_ups.push(group.scale_up(in_all.to_order(view, index), cause));
    }
    scale_ups
}
