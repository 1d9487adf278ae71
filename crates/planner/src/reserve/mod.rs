//! Finds room for the placeholders of each reservation in what the real pods leave, and buys what is missing.
//!
//! Their seats stay taken in the simulator. Unlike a pending pod's, they keep no particular node: when one is emptied,
//! its placeholders move like its pods.

mod answers;
mod seater;
mod setbacks;
mod yielding;

use std::collections::BTreeSet;

use model::{Name, ObjectRef};
use seater::Seater;
use simulator::{NodeId, PodId};

use crate::{
    Effort, Finding, Host, Memory, Phase, Purpose, ReservationStatus, ScaleUpCause, Shortage, StatusUpdate,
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
    let mut entries: Vec<Entry> = demand.reserved().map(Entry::new).collect();
    let mut reserves = Reserves { outdated: demand.asked.outdated.clone(), ..Reserves::default() };
    if entries.iter().any(|entry| !entry.reserved.pods.is_empty()) {
        let world = world.get();
        yielding::mark(view, demand, growth, &mut world.sim, &mut entries);
        let mut seater = Seater::new(view, world, effort);
        seat_all(&mut seater, &mut entries);
        let Seater { allowance, setbacks, .. } = seater;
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

/// A reservation, and what has come of it so far.
struct Entry<'d> {
    reserved: Reserved<'d>,
    status: ReservationStatus,
    /// For a request.
    finding: Option<Finding>,
    /// The groups in which it has room on machines that are yet to come.
    awaited_groups: BTreeSet<Name>,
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
        Self { reserved, status, finding: None, awaited_groups: BTreeSet::new() }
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
fn seat_all(seater: &mut Seater, entries: &mut [Entry]) {
    let is_spare = |entry: &Entry| entry.status.purpose >= Purpose::Buffer;
    // Spare room shares its machines, and so do expected pods.
    let go_together = |a: &Entry, b: &Entry| {
        (is_spare(a) && is_spare(b)) || [a, b].iter().all(|entry| entry.status.purpose == Purpose::ExpectedPods)
    };
    for batch in entries.chunk_by_mut(go_together) {
        match batch {
            [entry] if matches!(entry.status.purpose, Purpose::Order | Purpose::Request) => seat_whole(seater, entry),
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

/// Seats all of a request's placeholders, or takes nothing.
fn seat_whole(seater: &mut Seater, entry: &mut Entry) {
    let Reserved { reservation, pods } = &entry.reserved;
    let was_ordered = reservation.purpose == Purpose::Order;
    let mark = seater.sim.mark();
    let allowance = seater.allowance.clone();
    let mut obstacles = Vec::new();
    if reservation.buys {
        seater.buy(pods);
        obstacles = seater.obstacles(pods);
    } else {
        seater.fill(pods);
    }

    let seats: Vec<NodeId> = pods.iter().filter_map(|pod| seater.sim.node_of(*pod)).collect();
    if seats.len() == pods.len() {
        let is_there = seats.iter().all(|node| seater.sim.shelf(*node) == LIVE);
        entry.finding = match (was_ordered, is_there) {
            (true, true) => Some(Finding::MachinesReady),
            (true, false) => None,
            (false, false) if reservation.buys => Some(Finding::MachinesOrdered),
            (false, _) => Some(Finding::RoomFound),
        };
        return;
    }

    seater.sim.rollback(mark);
    seater.allowance = allowance;
    if obstacles.iter().any(|obstacle| obstacle.why.passes_shortly()) {
        entry.status.obstacles = obstacles;
        if was_ordered {
            seater.fill(pods);
        }
        return;
    }
    unseat(seater, pods);
    let shortage = Shortage { needed: pods.len() as u32, possible: seats.len() as u32, obstacles };
    entry.finding = Some(if was_ordered {
        Finding::GivenBack { shortage }
    } else {
        let request = reservation.object.as_ref().and_then(|object| seater.view.cluster.requests.get(&object.key));
        Finding::NoRoom { shortage, is_final: !reservation.buys && request.is_some_and(|request| request.no_retry) }
    });
}

/// Gives up the seats that [`claim_orders`] took.
fn unseat(seater: &mut Seater, pods: &[PodId]) {
    for &pod in pods {
        seater.sim.unplace(pod);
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
