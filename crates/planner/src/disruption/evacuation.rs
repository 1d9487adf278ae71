//! Moves a node's pods elsewhere in the simulator. What was moved stays moved, so no room is counted twice.

use std::{cmp::Reverse, mem::discriminant};

use foldhash::HashMap;
use model::{Cluster, ObjectKey, Pod};
use simulator::{Kin, NodeId, PodId, Refusal, Shelf, Simulator};

use super::{blockers::must_move, device_use::devices_claimed};
use crate::{
    Stay,
    index::NodeIdx,
    view::{PER_GPU, estimate},
    world::{LIVE, ORDERED, SPARE, Seat},
};

/// Treats the node as tainted and takes its pods off. Returns them in the order of their eviction.
pub(crate) fn evict(sim: &mut Simulator, node: NodeIdx) -> Vec<PodId> {
    let mut pods: Vec<PodId> =
        sim.pods_on(node.in_sim()).iter().copied().filter(|pod| must_move(sim.pod(*pod))).collect();
    pods.sort_by_cached_key(|pod| eviction_order_in(sim.cluster(), sim.pod(*pod)));
    sim.doom(node.in_sim());
    for &pod in &pods {
        sim.unplace(pod);
    }
    pods
}

/// Largest first: the scheduler spreads pods, so small ones would leave no gap wide enough for a large one.
pub fn eviction_order(pod: &Pod) -> impl Ord + use<'_> {
    rank(pod, 0)
}

/// Like [`eviction_order`], where each device that a pod claims weighs as much as a GPU.
pub(super) fn eviction_order_in<'p>(cluster: &Cluster, pod: &'p Pod) -> impl Ord + use<'p> {
    rank(pod, devices_claimed(cluster, pod))
}

fn rank(pod: &Pod, devices: u64) -> EvictionRank<'_> {
    EvictionRank {
        size: Reverse((estimate(&pod.class.requests) + devices as f64 * PER_GPU).to_bits()),
        name: &pod.name,
        namespace: &pod.class.namespace,
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EvictionRank<'p> {
    size: Reverse<u64>,
    name: &'p str,
    namespace: &'p str,
}

#[derive(Clone, Default)]
pub(crate) struct Evacuator {
    /// The nodes that are expected to get a pod, each with the first such pod.
    receivers: HashMap<NodeId, PodId>,
    /// The kins that fit no node, each with the node that was being emptied when that was found.
    homeless: HashMap<Kin, NodeId>,
    /// Where an earlier plan had each pod go. That node is tried first.
    planned: HashMap<ObjectKey, NodeId>,
}

impl Evacuator {
    pub(super) fn following(planned: HashMap<ObjectKey, NodeId>) -> Self {
        Self { planned, ..Self::default() }
    }

    pub(super) fn first_received(&self, node: NodeId) -> Option<PodId> {
        self.receivers.get(&node).copied()
    }

    /// Notes a seat that is taken. Its node now has to stay, so it is spare no longer. A placeholder may move on.
    pub(crate) fn receive(&mut self, sim: &mut Simulator, seat: Seat) {
        if sim.pod(seat.pod).policy.is_placeholder {
            return;
        }
        self.receivers.entry(seat.node).or_insert(seat.pod);
        if sim.shelf(seat.node) == SPARE {
            sim.shelve(seat.node, LIVE);
        }
    }

    /// Seats pods that will soon want a node wherever they fit, and passes over those that fit nowhere.
    pub(crate) fn reserve(&mut self, sim: &mut Simulator, pods: &[PodId]) {
        for &pod in pods {
            if let Some(node) = [LIVE, SPARE, ORDERED].into_iter().find_map(|shelf| sim.first_fit(pod, shelf)) {
                sim.place(pod, node);
                self.receive(sim, Seat { pod, node });
            }
        }
    }

    /// Empties nodes that are leaving anyway, and reserves room for their pods.
    pub(crate) fn reserve_for_pods_of(&mut self, sim: &mut Simulator, nodes: impl IntoIterator<Item = NodeIdx>) {
        let mut pods = Vec::new();
        for node in nodes {
            pods.extend(evict(sim, node));
        }
        self.reserve(sim, &pods);
    }

    /// Empties the node, or changes nothing and says why not.
    pub(crate) fn evacuate(&mut self, sim: &mut Simulator, node: NodeIdx) -> Result<Vec<Seat>, Stay> {
        let mark = sim.mark();
        let pods = evict(sim, node);
        match self.seat_all(sim, pods, node.in_sim()) {
            Ok(seats) => {
                for seat in &seats {
                    self.receive(sim, *seat);
                }
                Ok(seats)
            }
            Err(stuck) => {
                let stay = Stay::NoPlace { pod: sim.pod(stuck).key(), refusals: sample_refusals(sim, stuck) };
                sim.rollback(mark);
                Err(stay)
            }
        }
    }

    /// Goes round again for as long as one pod's seat may open one for another. The error is a pod that gets none.
    fn seat_all(&mut self, sim: &mut Simulator, mut waiting: Vec<PodId>, from: NodeId) -> Result<Vec<Seat>, PodId> {
        let mut seats = Vec::new();
        while !waiting.is_empty() {
            let mut still_waiting = Vec::new();
            for &pod in &waiting {
                match self.find(sim, pod, from, seats.is_empty()) {
                    Some(node) => {
                        sim.place(pod, node);
                        seats.push(Seat { pod, node });
                    }
                    None if sim.depends_on_others(pod) => still_waiting.push(pod),
                    None => return Err(pod),
                }
            }
            if still_waiting.len() == waiting.len() {
                return Err(waiting[0]);
            }
            waiting = still_waiting;
        }
        Ok(seats)
    }

    /// Room only shrinks during a search. So if a pod fitted nowhere before any other pod of its node had moved, alike
    /// pods of later nodes can at best fit the node that it was on.
    fn find(&mut self, sim: &mut Simulator, pod: PodId, from: NodeId, is_first_to_move: bool) -> Option<NodeId> {
        if !self.planned.is_empty()
            && let Some(&node) = self.planned.get(&sim.pod(pod).key())
            && sim.shelf(node) == LIVE
            && sim.fits(pod, node)
        {
            return Some(node);
        }
        let kin = sim.kin(pod);
        if let Some(&only) = self.homeless.get(&kin) {
            return (sim.shelf(only) != Shelf::CLOSED && sim.fits(pod, only)).then_some(only);
        }
        let found = sim.first_fit(pod, LIVE).or_else(|| sim.first_fit(pod, SPARE));
        if found.is_none() && is_first_to_move && !sim.depends_on_others(pod) && sim.domain_keys(pod).is_empty() {
            self.homeless.insert(kin, from);
        }
        found
    }
}

/// Asks a few nodes why they refuse the pod, and counts the answers by kind.
fn sample_refusals(sim: &mut Simulator, pod: PodId) -> Vec<(Refusal, u32)> {
    const SAMPLE: usize = 12;
    let mut refusals: Vec<(Refusal, u32)> = Vec::new();
    for node in (0..sim.node_count()).step_by(sim.node_count().div_ceil(SAMPLE).max(1)).map(NodeId) {
        if !matches!(sim.shelf(node), LIVE | SPARE) {
            continue;
        }
        let Some(refusal) = sim.refusal(pod, node) else { continue };
        match refusals.iter_mut().find(|(known, _)| discriminant(known) == discriminant(&refusal)) {
            Some((_, count)) => *count += 1,
            None => refusals.push((refusal, 1)),
        }
    }
    refusals
}
