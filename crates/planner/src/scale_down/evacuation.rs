//! Moves a node's pods elsewhere in the simulator. What was moved stays moved, so no room is counted twice.

use foldhash::HashMap;
use simulator::{NodeId, PodId, ProfileId, Refusal, Shelf, Simulator};

use super::blockers::must_move;
use crate::{
    Stay,
    buying::Seat,
    view::{NodeState, View},
    world::{LIVE, ORDERED, SPARE},
};

/// Taints the node and takes its pods off. Returns them in the order of their eviction.
pub(crate) fn evict(sim: &mut Simulator, node: NodeId) -> Vec<PodId> {
    let mut pods: Vec<PodId> = sim.pods_on(node).iter().copied().filter(|pod| must_move(sim.pod(*pod))).collect();
    pods.sort_by_key(|pod| eviction_order(sim.pod(*pod)));
    sim.doom(node);
    pods.iter().for_each(|pod| sim.unplace(*pod));
    pods
}

/// Largest first: the scheduler spreads pods, so small ones would leave no gap wide enough for a large one.
pub fn eviction_order(pod: &model::Pod) -> impl Ord + use<'_> {
    (std::cmp::Reverse(crate::view::estimate(&pod.class.requests).to_bits()), &pod.name, &pod.class.namespace)
}

#[derive(Default)]
pub(crate) struct Evacuator {
    /// Nodes that are expected to get a pod, with the first such pod.
    pub receivers: HashMap<NodeId, PodId>,
    /// Profiles that fit no node, with the node that was being emptied when that was found.
    homeless: HashMap<ProfileId, NodeId>,
    /// Where an earlier plan had each pod go. That node is tried first.
    pub planned: HashMap<model::ObjectKey, NodeId>,
}

impl Evacuator {
    pub(crate) fn receive(&mut self, sim: &mut Simulator, (pod, node): Seat) {
        self.receivers.entry(node).or_insert(pod);
        if sim.shelf(node) == SPARE {
            sim.shelve(node, LIVE);
        }
    }

    /// Pods that will soon want a node take their room first, wherever they find it.
    pub(crate) fn reserve(&mut self, sim: &mut Simulator, pods: &[PodId]) {
        for &pod in pods {
            if let Some(node) = [LIVE, SPARE, ORDERED].into_iter().find_map(|shelf| sim.first_fit(pod, shelf)) {
                sim.place(pod, node);
                self.receive(sim, (pod, node));
            }
        }
    }

    /// The same for the pods of removals that are under way, except that of the node `but`.
    pub(crate) fn reserve_for_drains(
        &mut self,
        sim: &mut Simulator,
        view: &View,
        memory: &crate::Memory,
        but: Option<usize>,
    ) {
        let is_leaving = |index: &usize| {
            let node = &view.nodes[*index];
            Some(*index) != but && (node.state == NodeState::Going || memory.drains.contains_key(&node.node.name))
        };
        let pods: Vec<PodId> =
            (0..view.nodes.len()).filter(is_leaving).flat_map(|index| evict(sim, NodeId(index))).collect();
        self.reserve(sim, &pods);
    }

    /// Empties the node, or changes nothing and says why not.
    pub(crate) fn evacuate(&mut self, sim: &mut Simulator, node: NodeId) -> Result<Vec<Seat>, Stay> {
        let mark = sim.mark();
        let (mut waiting, mut seats) = (evict(sim, node), Vec::new());
        while !waiting.is_empty() {
            let before = seats.len();
            let mut stuck = None;
            waiting.retain(|&pod| {
                let found = if stuck.is_none() { self.find(sim, pod, node, seats.is_empty()) } else { None };
                match found {
                    Some(target) => {
                        sim.place(pod, target);
                        seats.push((pod, target));
                    }
                    None if !sim.depends_on_others(pod) => stuck = stuck.or(Some(pod)),
                    None => {}
                }
                found.is_none()
            });
            if let Some(pod) = stuck.or(waiting.first().copied().filter(|_| seats.len() == before)) {
                let stay = Stay::NoPlace { pod: sim.pod(pod).key(), refusals: sample_refusals(sim, pod) };
                sim.rollback(mark);
                return Err(stay);
            }
        }
        seats.iter().for_each(|seat| self.receive(sim, *seat));
        Ok(seats)
    }

    /// Room only shrinks during a search. So a pod that fitted nowhere before any of its neighbours had moved can
    /// at best fit the node that it was on.
    fn find(&mut self, sim: &mut Simulator, pod: PodId, from: NodeId, is_first: bool) -> Option<NodeId> {
        let planned = (!self.planned.is_empty()).then(|| self.planned.get(&sim.pod(pod).key())).flatten();
        if let Some(&node) = planned.filter(|node| sim.shelf(**node) == LIVE && sim.fits(pod, **node)) {
            return Some(node);
        }
        let profile = sim.profile(pod);
        if let Some(&only) = self.homeless.get(&profile) {
            return (sim.shelf(only) != Shelf::CLOSED && sim.fits(pod, only)).then_some(only);
        }
        let found = sim.first_fit(pod, LIVE).or_else(|| sim.first_fit(pod, SPARE));
        let is_local = |sim: &mut Simulator| !sim.depends_on_others(pod) && sim.domain_keys(pod).is_empty();
        if found.is_none() && is_first && is_local(sim) {
            self.homeless.insert(profile, from);
        }
        found
    }
}

fn sample_refusals(sim: &mut Simulator, pod: PodId) -> Vec<(Refusal, u32)> {
    const SAMPLE: usize = 12;
    let mut refusals: Vec<(Refusal, u32)> = Vec::new();
    for node in (0..sim.node_count()).step_by(sim.node_count().div_ceil(SAMPLE).max(1)).map(NodeId) {
        let is_open = matches!(sim.shelf(node), LIVE | SPARE);
        let Some(refusal) = is_open.then(|| sim.refusal(pod, node)).flatten() else { continue };
        match refusals.iter_mut().find(|(known, _)| std::mem::discriminant(known) == std::mem::discriminant(&refusal)) {
            Some((_, count)) => *count += 1,
            None => refusals.push((refusal, 1)),
        }
    }
    refusals
}
