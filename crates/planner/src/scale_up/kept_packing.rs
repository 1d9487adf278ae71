//! How the machines on order were packed. Plain first fit would undo a tight packing, and buy again.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use simulator::{NodeId, PodId, ProfileId, Simulator};

use crate::{
    Memory,
    buying::Seat,
    fingerprint::fingerprint,
    memory::Bin,
    view::View,
    world::{LIVE, ORDERED, World},
};

/// Names a profile in a way that outlives the simulator, and the process.
#[derive(Default)]
struct Fingerprints(HashMap<ProfileId, u32>);

impl Fingerprints {
    fn of(&mut self, sim: &mut Simulator, pod: PodId) -> u32 {
        *self.0.entry(sim.profile(pod)).or_insert_with(|| {
            let model::PodClass {
                namespace, requests, node_rules, ports, spread, affinity, anti_affinity, claims, ..
            } = &*sim.pod(pod).class;
            fingerprint((namespace, requests, node_rules, ports, spread, affinity, anti_affinity, claims))
        })
    }
}

/// For each kind of pod, the machines that were meant to hold some, and how many.
#[derive(Default)]
pub(super) struct Hints {
    seats: HashMap<u32, VecDeque<(NodeId, u32)>>,
    fingerprints: Fingerprints,
}

impl Hints {
    pub(super) fn recall(view: &View, world: &World, memory: &Memory) -> Self {
        let mut machines = vec![Vec::new(); view.groups.len()];
        for node in (0..world.sim.node_count()).map(NodeId).filter(|node| world.sim.shelf(*node) == ORDERED) {
            world.group_of(view, node).into_iter().for_each(|group| machines[group].push(node));
        }
        let mut hints = Self::default();
        for (group, machines) in view.groups.iter().zip(machines) {
            let bins = memory.groups.get(group.id()).into_iter().flat_map(|state| &state.packing);
            for (bin, node) in bins.flat_map(|bin| std::iter::repeat_n(bin, bin.machines as usize)).zip(machines) {
                bin.pods
                    .iter()
                    .for_each(|&(kind, count)| hints.seats.entry(kind).or_default().push_back((node, count)));
            }
        }
        hints
    }

    pub(super) fn take(&mut self, sim: &mut Simulator, pod: PodId) -> Option<NodeId> {
        if self.seats.is_empty() {
            return None;
        }
        let seats = self.seats.get_mut(&self.fingerprints.of(sim, pod))?;
        let at = seats.iter().position(|(node, _)| sim.fits(pod, *node))?;
        let (node, count) = seats[at];
        if count > 1 {
            seats[at].1 -= 1;
        } else {
            seats.remove(at);
        }
        Some(node)
    }
}

pub(super) fn remember(view: &View, world: &mut World, seats: &[Seat], memory: &mut Memory) {
    let mut fingerprints = Fingerprints::default();
    let mut contents: BTreeMap<NodeId, BTreeMap<u32, u32>> = BTreeMap::new();
    for &(pod, node) in seats {
        if world.sim.shelf(node) != LIVE {
            *contents.entry(node).or_default().entry(fingerprints.of(&mut world.sim, pod)).or_default() += 1;
        }
    }
    forget(memory);
    for (node, pods) in contents {
        let Some(group) = world.group_of(view, node) else { continue };
        let (packing, pods) = (&mut memory.group(view.groups[group].id()).packing, Vec::from_iter(pods));
        match packing.last_mut() {
            Some(bin) if bin.pods == pods => bin.machines += 1,
            _ => packing.push(Bin { machines: 1, pods }),
        }
    }
}

pub(crate) fn forget(memory: &mut Memory) {
    memory.groups.values_mut().for_each(|state| state.packing.clear());
}
