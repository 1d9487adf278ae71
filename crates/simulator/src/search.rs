//! Finds the first node that a pod fits, without asking every node every time.

use foldhash::HashMap;
use model::PodState;
use smallvec::SmallVec;

use crate::{NodeId, PodId, ProfileId, Simulator, changes::Undo, holds};

/// Sorts nodes into sets that are searched apart. What each stands for is up to the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shelf(pub u8);

impl Shelf {
    /// For nodes that are never searched.
    pub const CLOSED: Shelf = Shelf(u8::MAX);
}

/// Pods of one kin fit the same nodes. They have the same profile, or differ only in the names of claims of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kin {
    first: ProfileId,
    ignores_claim_names: bool,
}

/// Nodes are passed over this many at a time when none of them has room.
const BLOCK: usize = 32;
/// A search goes back to at most this many nodes that have been reopened. Beyond that it starts over.
const MAX_REOPENED: usize = 32;

#[derive(Default)]
pub(crate) struct Search {
    pub existing_nodes: usize,
    has_nominated_pods: bool,
    /// For each block: when a node in it last gained room, and when one last changed at all.
    stamps: Vec<(u64, u64)>,
    clock: u64,
    bounds: Vec<Bounds>,
    bounds_ids: HashMap<BoundsKey, usize>,
    pub cursors: Vec<Cursor>,
    cursor_ids: HashMap<CursorKey, usize>,
    /// Changes whenever a node may have become fit for a pod that it refused.
    pub era: u64,
    /// The nodes that have lost a pod or changed their shelf, in turn, unless they were closed.
    pub reopened: Vec<NodeId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BoundsKey {
    audience: usize,
    shelf: Shelf,
    sees_expendable: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct CursorKey {
    kin: Kin,
    shelf: Shelf,
}

/// For each block: when it was measured, and the most of each resource that one of its nodes had free.
#[derive(Default)]
struct Bounds {
    measured: Vec<u64>,
    most: Vec<i64>,
}

/// Every node before `next` has refused the kin, and still does while `valid_for` holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Cursor {
    next: usize,
    valid_for: Validity,
}

#[derive(Clone, Copy, PartialEq)]
enum Validity {
    /// While neither the search's era nor the topology's epoch changes.
    Unchanged { era: u64, epoch: u64 },
    /// For a kin that each node judges by its own pods alone: for good, except on the nodes reopened after so many.
    UntilReopened(usize),
}

impl Default for Validity {
    fn default() -> Self {
        Self::UntilReopened(0)
    }
}

impl Search {
    pub(crate) fn new(existing_nodes: usize, has_nominated_pods: bool) -> Self {
        let stamps = vec![(1, 1); existing_nodes.div_ceil(BLOCK)];
        Self { existing_nodes, has_nominated_pods, stamps, clock: 1, ..Self::default() }
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub(crate) fn widened(&mut self, node: NodeId) {
        let now = self.tick();
        self.stamps.resize(self.stamps.len().max(node.0 / BLOCK + 1), (now, now));
        self.stamps[node.0 / BLOCK] = (now, now);
    }

    pub(crate) fn narrowed(&mut self, node: NodeId) {
        self.stamps[node.0 / BLOCK].1 = self.tick();
    }
}

fn slot<K: Eq + std::hash::Hash, V: Default>(ids: &mut HashMap<K, usize>, values: &mut Vec<V>, key: K) -> usize {
    *ids.entry(key).or_insert_with(|| {
        values.push(V::default());
        values.len() - 1
    })
}

impl Simulator<'_> {
    /// It may change when a pod is placed whose claims wait for a consumer.
    pub fn kin(&mut self, pod: PodId) -> Kin {
        let id = self.profile(pod);
        let profile = &self.profiles.all[id.0];
        match (profile.first_with_such_claims, &profile.volumes) {
            (Some(first), Some(needs)) if self.volumes.is_untouched(needs) => Kin { first, ignores_claim_names: true },
            _ => Kin { first: id, ignores_claim_names: false },
        }
    }

    /// The first node on a shelf that the pod fits.
    pub fn first_fit(&mut self, pod: PodId, shelf: Shelf) -> Option<NodeId> {
        let id = self.profile(pod);
        let profile = &self.profiles.all[id.0];
        if profile.hopeless.is_some() {
            return None;
        }
        if let Some(nodes) = self.topology.nodes_with_company(&profile.checks) {
            return self.first_among(id, pod, shelf, &nodes);
        }
        let kin = self.kin(pod);
        let Some(valid_for) = self.validity(id, pod, kin) else { return self.first_from(id, pod, shelf, 0) };
        let slot = slot(&mut self.search.cursor_ids, &mut self.search.cursors, CursorKey { kin, shelf });
        let before = self.search.cursors[slot];
        let from = match (before.valid_for, valid_for) {
            (then, now) if then == now => before.next,
            (Validity::UntilReopened(then), Validity::UntilReopened(now)) if now - then <= MAX_REOPENED => {
                let passed = self.search.reopened[then..].iter().copied().filter(|node| node.0 < before.next);
                let mut passed: SmallVec<[NodeId; MAX_REOPENED]> = passed.collect();
                passed.sort_unstable();
                if let Some(node) = self.first_among(id, pod, shelf, &passed) {
                    return Some(node);
                }
                before.next
            }
            _ => 0,
        };
        let found = self.first_from(id, pod, shelf, from);
        let after = Cursor { next: found.map_or(self.nodes.len(), |node| node.0), valid_for };
        if after != before {
            self.search.cursors[slot] = after;
            self.undo.push(Undo::Cursor(slot, before));
        }
        found
    }

    /// How long the refusals that the pod gets now will hold for its kin. `None` if they are its own.
    fn validity(&self, id: ProfileId, pod: PodId, kin: Kin) -> Option<Validity> {
        // A nominated pod may use room that others of its profile may not.
        if matches!(self.pod(pod).state, PodState::Nominated(_)) {
            return None;
        }
        let profile = &self.profiles.all[id.0];
        let mut stays_within_node = !self.search.has_nominated_pods && self.topology.stays_within_node(&profile.checks);
        if let Some(needs) = &profile.volumes
            && !kin.ignores_claim_names
        {
            // Binding a claim changes what its pods need.
            if !self.volumes.is_settled(needs) {
                return None;
            }
            stays_within_node &= !needs.has_single_pod_claim();
        }
        if let Some(needs) = profile.devices {
            if !self.devices.only_tightens(needs) {
                return None;
            }
            stays_within_node &= !self.devices.spans_nodes;
        }
        Some(if stays_within_node {
            Validity::UntilReopened(self.search.reopened.len())
        } else {
            Validity::Unchanged { era: self.search.era, epoch: self.topology.epoch(&profile.checks) }
        })
    }

    /// Notes that any node may have become fit for a pod that it refused.
    pub(crate) fn loosen(&mut self) {
        self.undo.push(Undo::Loosened(self.search.era));
        self.search.era = self.search.tick();
    }

    /// The same, where the cause is a change on one node.
    pub(crate) fn reopen(&mut self, node: NodeId) {
        self.loosen();
        if self.shelf(node) != Shelf::CLOSED {
            self.search.reopened.push(node);
            self.undo.push(Undo::Reopened);
        }
    }

    fn first_among(&mut self, profile: ProfileId, pod: PodId, shelf: Shelf, nodes: &[NodeId]) -> Option<NodeId> {
        nodes.iter().copied().find(|&node| self.shelf(node) == shelf && self.profile_fits(profile, pod, node))
    }

    fn first_from(&mut self, profile: ProfileId, pod: PodId, shelf: Shelf, from: usize) -> Option<NodeId> {
        let Some(pins) = &self.profiles.all[profile.0].pins else { return self.scan(profile, pod, shelf, from) };
        let pins = pins[pins.partition_point(|node| node.0 < from)..].to_vec();
        self.first_among(profile, pod, shelf, &pins)
            .or_else(|| self.scan(profile, pod, shelf, from.max(self.search.existing_nodes)))
    }

    fn scan(&mut self, profile: ProfileId, pod: PodId, shelf: Shelf, from: usize) -> Option<NodeId> {
        if from >= self.nodes.len() {
            return None;
        }
        let width = self.resources.len();
        let blocks = self.nodes.len().div_ceil(BLOCK);
        let key = BoundsKey {
            audience: self.node_rules.audience(self.profiles.all[profile.0].rules),
            shelf,
            sees_expendable: self.profiles.all[profile.0].sees_expendable,
        };
        let id = slot(&mut self.search.bounds_ids, &mut self.search.bounds, key);
        if self.search.bounds[id].measured.len() < blocks {
            self.search.bounds[id].measured.resize(blocks, 0);
            self.search.bounds[id].most.resize(blocks * width, 0);
        }
        for block in from / BLOCK..blocks {
            let bounds = &self.search.bounds[id];
            let (widened, changed) = self.search.stamps[block];
            let measured = bounds.measured[block];
            if measured >= widened && !holds(&bounds.most[block * width..], &self.profiles.all[profile.0].request) {
                continue;
            }
            for node in self.nodes_of(block).filter(|node| node.0 >= from) {
                if self.shelf(node) == shelf && self.profile_fits(profile, pod, node) {
                    return Some(node);
                }
            }
            if measured < changed {
                let most = self.most_free(block, key);
                let bounds = &mut self.search.bounds[id];
                bounds.most[block * width..][..width].copy_from_slice(&most);
                bounds.measured[block] = self.search.clock;
            }
        }
        None
    }

    fn nodes_of(&self, block: usize) -> impl Iterator<Item = NodeId> + use<> {
        (block * BLOCK..self.nodes.len().min((block + 1) * BLOCK)).map(NodeId)
    }

    fn most_free(&self, block: usize, key: BoundsKey) -> SmallVec<[i64; 8]> {
        let mut most = SmallVec::from_elem(0, self.resources.len());
        for node in self.nodes_of(block) {
            if self.shelf(node) == key.shelf && self.node_rules.audience_admits(key.audience, &self.nodes[node.0]) {
                for (resource, most) in most.iter_mut().enumerate() {
                    *most = self.free_for(key.sees_expendable, node, resource).max(*most);
                }
            }
        }
        most
    }
}
