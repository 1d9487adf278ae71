//! How the machines on order were packed. Plain first fit would undo a tight packing, and buy again.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};
use model::{Name, PodClass};
use simulator::{NodeId, PodId, ProfileId, Simulator};

use crate::{
    Nomination,
    fingerprint::{fingerprint, with_claim_templates},
    index::ByGroup,
    memory::{Bin, PodCount},
    view::View,
    world::{LIVE, ORDERED, Seat, World},
};

/// Names a profile in a way that outlives the simulator, and the process.
#[derive(Default)]
struct Fingerprints(HashMap<ProfileId, u32>);

impl Fingerprints {
    fn of(&mut self, sim: &mut Simulator, pod: PodId) -> u32 {
        *self.0.entry(sim.profile(pod)).or_insert_with(|| {
            let PodClass { namespace, requests, node_rules, ports, spread, affinity, anti_affinity, claims, .. } =
                &*sim.pod(pod).class;
            let plain = fingerprint((namespace, requests, node_rules, ports, spread, affinity, anti_affinity, claims));
            with_claim_templates(plain, &sim.pod(pod).class)
        })
    }
}

/// Where the last decision meant each kind of pod to go.
#[derive(Default)]
pub(super) struct Hints {
    by_fingerprint: HashMap<u32, VecDeque<Reserved>>,
    fingerprints: Fingerprints,
}

/// Room for some alike pods on one machine.
struct Reserved {
    node: NodeId,
    count: u32,
}

impl Hints {
    /// Hands each group's remembered bins to its machines on order, in their order. A node that pods were steered to
    /// has had its bin.
    pub(super) fn recall(view: &View, world: &World) -> Self {
        let mut on_order: ByGroup<Vec<NodeId>> = view.groups.iter().map(|_| Vec::new()).collect();
        let steered_to: HashSet<&Name> = view.memory.steered.values().collect();
        for node in (0..world.sim.node_count()).map(NodeId).filter(|node| world.sim.shelf(*node) == ORDERED) {
            if let Some(group) = world.group_of(view, node)
                && !is_among(view, node, &steered_to)
            {
                on_order[group].push(node);
            }
        }
        let mut hints = Self::default();
        for (group, machines) in view.groups.iter().zip(on_order) {
            let bins = group.memory.packing.iter().flat_map(|bin| std::iter::repeat_n(bin, bin.machines as usize));
            for (bin, node) in bins.zip(machines) {
                for &PodCount { fingerprint, count } in &bin.pods {
                    hints.by_fingerprint.entry(fingerprint).or_default().push_back(Reserved { node, count });
                }
            }
        }
        hints
    }

    /// A machine that was meant for such a pod and still fits it. Each hint is given out once.
    pub(super) fn take(&mut self, sim: &mut Simulator, pod: PodId) -> Option<NodeId> {
        if self.by_fingerprint.is_empty() {
            return None;
        }
        let reserved = self.by_fingerprint.get_mut(&self.fingerprints.of(sim, pod))?;
        let position = reserved.iter().position(|room| sim.fits(pod, room.node))?;
        let node = reserved[position].node;
        if reserved[position].count > 1 {
            reserved[position].count -= 1;
        } else {
            reserved.remove(position);
        }
        Some(node)
    }
}

/// For each group, what these seats put on its machines that are not live yet, and that no pod is steered to.
pub(super) fn describe(
    view: &View,
    world: &mut World,
    seats: &[Seat],
    nominations: &[Nomination],
) -> BTreeMap<Name, Vec<Bin>> {
    let steered_to: HashSet<&Name> = nominations.iter().map(|nomination| &nomination.node).collect();
    let mut fingerprints = Fingerprints::default();
    let mut contents: BTreeMap<NodeId, BTreeMap<u32, u32>> = BTreeMap::new();
    for &Seat { pod, node } in seats {
        if world.sim.shelf(node) != LIVE && !is_among(view, node, &steered_to) {
            *contents.entry(node).or_default().entry(fingerprints.of(&mut world.sim, pod)).or_default() += 1;
        }
    }
    let mut packing: BTreeMap<Name, Vec<Bin>> = BTreeMap::new();
    for (node, counts) in contents {
        let Some(group) = world.group_of(view, node) else { continue };
        let pods: Vec<PodCount> =
            counts.into_iter().map(|(fingerprint, count)| PodCount { fingerprint, count }).collect();
        let bins = packing.entry(view.groups[group].id().clone()).or_default();
        match bins.last_mut() {
            Some(bin) if bin.pods == pods => bin.machines += 1,
            _ => bins.push(Bin { machines: 1, pods }),
        }
    }
    packing
}

fn is_among(view: &View, node: NodeId, names: &HashSet<&Name>) -> bool {
    view.node_behind(node).is_some_and(|node| names.contains(&node.node.name))
}
