//! Finds room for the placeholders of each reservation in what the real pods leave, and buys what is missing.
//!
//! Their seats stay taken in the simulator. Unlike a pending pod's, they keep no particular node: when one is emptied,
//! its placeholders move like its pods.

mod answers;
mod seater;
mod setbacks;
mod whole;
mod yielding;

use std::collections::BTreeSet;

use model::{Name, ObjectRef};
use seater::Seater;
use simulator::NodeId;

use crate::{
    Effort, Finding, Host, Memory, Phase, Purpose, ReservationStatus, ScaleUpCause, StatusUpdate,
    buying::{GrowthAllowance, share_of},
    demand::{Demand, Reserved, Verdict},
    memory::RequestsMemory,
    scale_up::Growth,
    view::View,
    world::{LIVE, LazyWorld, ORDERED, World},
};

/// What the phase decided, beside the machines that it has added to the [`Growth`].
#[derive(Default)]
pub(crate) struct Reserves {
    pub statuses: Vec<ReservationStatus>,
    pub updates: Vec<StatusUpdate>,
    pub outdated: Vec<ObjectRef>,
    pub notes: ReserveNotes,
}

/// What the phase leaves for the next decision.
#[derive(Default)]
pub(crate) struct ReserveNotes {
    requests: RequestsMemory,
    setbacks: Vec<setbacks::Change>,
}

impl ReserveNotes {
    /// It must follow the notes of scale-up, which replace each group's setbacks.
    pub(crate) fn store(self, memory: &mut Memory) {
        memory.requests = self.requests;
        for change in self.setbacks {
            change.store(memory);
        }
    }
}

/// Comes before scale-up. Machines that are on their way for a request are not there for other pods to count on: those
/// buy their own, so that there is enough whichever of them the scheduler takes.
pub(crate) fn claim_orders(demand: &Demand, world: &mut LazyWorld) {
    let mut on_live = Vec::new();
    for reserved in demand.reserved().filter(|it| it.reservation.purpose == Purpose::Order) {
        let sim = &mut world.get().sim;
        for pod in reserved.pods {
            if let Some(node) = sim.first_fit(pod, LIVE) {
                sim.place(pod, node);
                on_live.push(pod);
            } else if let Some(node) = sim.first_fit(pod, ORDERED) {
                sim.place(pod, node);
            }
        }
    }
    // Nothing keeps the scheduler from the room that is there now.
    for pod in on_live {
        world.get().sim.unplace(pod);
    }
}

pub(crate) fn decide<'a>(
    view: &View<'a>,
    demand: &Demand,
    world: &mut LazyWorld<'a>,
    growth: &mut Growth,
    effort: &Effort,
) -> Reserves {
    let mut entries: Vec<Entry> = founded(demand, growth).map(Entry::new).collect();
    let mut reserves = Reserves { outdated: demand.asked.outdated.clone(), ..Reserves::default() };
    if entries.iter().any(|entry| !entry.reserved.pods.is_empty()) {
        let world = world.get();
        let mut seater = Seater::new(view, world, effort);
        yielding::mark(&mut seater, demand, growth, &mut entries);
        seat_all(&mut seater, growth, &mut entries);
        let Seater { allowance, setbacks, order: seating_order, .. } = seater;
        world.seating_order = seating_order;
        reserves.notes.setbacks = setbacks.changes;
        order(view, world, &allowance, growth);
        for entry in &mut entries {
            entry.count_seats(view, world);
        }
    }

    let answers = answers::conclude(view, &demand.asked.verdicts, &entries);
    reserves.notes.requests = answers.memory;
    reserves.updates = answers.updates;
    reserves.updates.extend(demand.asked.updates.iter().cloned());
    reserves.statuses = entries.into_iter().filter(|entry| !entry.is_turned_down()).map(|entry| entry.status).collect();
    reserves
}

/// The reservations, but for copies of a pod that itself gets no seat: those would not be scheduled either.
fn founded<'d>(demand: &'d Demand, growth: &Growth) -> impl Iterator<Item = Reserved<'d>> {
    let mut unseated: BTreeSet<_> = demand.reserved().filter_map(|it| it.reservation.sample.as_ref()).collect();
    for placement in &growth.placements {
        unseated.remove(&placement.pod.key);
    }
    demand.reserved().filter(move |it| it.reservation.sample.as_ref().is_none_or(|sample| !unseated.contains(sample)))
}

/// A reservation, and what has come of it so far.
struct Entry<'d> {
    reserved: Reserved<'d>,
    status: ReservationStatus,
    /// For a request.
    finding: Option<Finding>,
    /// The groups in which it has room on machines that are yet to come.
    awaited_groups: BTreeSet<Name>,
    /// It is an order that lacks some seats, and keeps the others for now.
    is_short: bool,
    /// The nodes that came for it in vain.
    given_back: BTreeSet<Name>,
}

impl<'d> Entry<'d> {
    fn new(reserved: Reserved<'d>) -> Self {
        let reservation = reserved.reservation;
        let status = ReservationStatus {
            subject: reservation.subject.clone(),
            purpose: reservation.purpose,
            object: reservation.object.clone(),
            phase: reservation.phase,
            wanted: reservation.wanted(),
            ready: 0,
            coming: 0,
            obstacles: Vec::new(),
            new_machines: Vec::new(),
            price: 0.0,
        };
        Self {
            reserved,
            status,
            finding: None,
            awaited_groups: BTreeSet::new(),
            is_short: false,
            given_back: BTreeSet::new(),
        }
    }

    fn is_turned_down(&self) -> bool {
        matches!(self.finding, Some(Finding::NoRoom { .. } | Finding::GivenBack { .. }))
    }

    fn verdict(&self) -> Option<Verdict> {
        Some(Verdict { request: self.status.object.clone()?, finding: self.finding.clone()? })
    }

    fn count_seats(&mut self, view: &View, world: &World) {
        let sim = &world.sim;
        let mut new_nodes: BTreeSet<NodeId> = BTreeSet::new();
        for &pod in &self.reserved.pods {
            let Some(node) = sim.node_of(pod) else { continue };
            let group = world.group_of(view, node).map(|group| &view.groups[group]);
            if let Some(group) = group {
                // A node does not list its devices, so its group's next one stands for it there.
                let room = world.group_of(view, node).map_or(&[][..], |group| sim.room(group.shape()));
                let listed = sim.resources().iter().map(|it| sim.node(node).allocatable.get(it));
                let size: Vec<i64> =
                    listed.zip(room).map(|(own, next)| if own > 0 { own } else { (*next).max(1) }).collect();
                self.status.price += group.price * share_of(sim.request(pod), &size);
            }
            if sim.shelf(node) == LIVE {
                self.status.ready += 1;
                continue;
            }
            self.status.coming += 1;
            self.awaited_groups.extend(group.map(|group| group.id().clone()));
            if matches!(world.host(node), Host::New { .. }) {
                new_nodes.insert(node);
            }
        }
        self.status.new_machines = new_nodes.into_iter().map(|node| world.host(node).clone()).collect();
    }
}

/// The entries are in the order of their purposes.
fn seat_all(seater: &mut Seater, growth: &Growth, entries: &mut [Entry]) {
    let is_spare = |entry: &Entry| entry.status.purpose >= Purpose::Buffer;
    // Spare room shares its machines, and so do expected pods.
    let go_together = |a: &Entry, b: &Entry| {
        (is_spare(a) && is_spare(b)) || [a, b].iter().all(|entry| entry.status.purpose == Purpose::ExpectedPods)
    };
    for batch in entries.chunk_by_mut(go_together) {
        if is_spare(&batch[0]) {
            yielding::leave_share_for_retries(seater, growth);
        }
        match batch {
            [entry] if matches!(entry.status.purpose, Purpose::Order | Purpose::Request) => whole::seat(seater, entry),
            _ => seat_as_far_as_possible(seater, batch),
        }
    }
}

fn seat_as_far_as_possible(seater: &mut Seater, entries: &mut [Entry]) {
    let mut buying = Vec::new();
    let mut holding = Vec::new();
    for Entry { reserved, .. } in entries.iter().filter(|entry| entry.status.phase != Phase::Yielding) {
        if reserved.reservation.buys {
            buying.extend(&reserved.pods);
        } else {
            holding.extend(&reserved.pods);
        }
    }
    seater.buy(&buying);
    seater.fill(&holding);
    for entry in entries.iter_mut().filter(|it| it.reserved.reservation.buys && it.status.phase != Phase::Yielding) {
        entry.status.obstacles = seater.obstacles(&entry.reserved.pods);
    }
}

/// Adds the machines that were taken from the allowance to the scale-ups. What is over `--max-nodes-per-scaleup` is
/// left to the next decision.
fn order(view: &View, world: &mut World, allowance: &GrowthAllowance, growth: &mut Growth) {
    let most = view.config.scale_up.max_nodes_per_request.unwrap_or(u32::MAX);
    for (index, group) in view.groups.iter_enumerated() {
        if allowance.bought(index) == world.bought(index) {
            continue;
        }
        let count = allowance.to_order(view, index);
        let count = if group.comes_whole() { count } else { count.min(most) };
        let earlier = growth.scale_ups.extract_if(.., |scale_up| scale_up.group == *group.id()).last();
        let is_for_pods = earlier.is_some_and(|scale_up| scale_up.cause == ScaleUpCause::PendingPods);
        let cause = if is_for_pods { ScaleUpCause::PendingPods } else { ScaleUpCause::Reservation };
        growth.scale_ups.push(group.scale_up(count, cause));
    }
    growth.scale_ups.sort_by(|a, b| a.group.cmp(&b.group));
    world.keep_new_machines(view);
}
