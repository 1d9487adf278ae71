//! Finds the first node that a pod fits, without asking every node every time.

use foldhash::HashMap;
use model::{NodeTerm, Operator, PodClass, PodState, Requirement};

use crate::{changes::Undo, volumes::Needs, *};

/// Sorts nodes into sets that are searched apart. What each stands for is up to the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shelf(pub u8);

impl Shelf {
    /// For nodes that are never searched.
    pub const CLOSED: Shelf = Shelf(u8::MAX);
}

/// Nodes are passed over this many at a time when none of them has room.
const BLOCK: usize = 32;
/// Rules that leave a pod more nodes than this are not worth a list.
const MAX_PINS: usize = 16;

#[derive(Default)]
pub(crate) struct Search {
    existing_nodes: usize,
    /// For each block: when a node in it last gained room, and when one last changed at all.
    stamps: Vec<(u64, u64)>,
    clock: u64,
    /// For each audience and shelf.
    bounds: Vec<Bounds>,
    bounds_ids: HashMap<(usize, Shelf), usize>,
    /// For each profile and shelf.
    pub cursors: Vec<Cursor>,
    cursor_ids: HashMap<(ProfileId, Shelf), usize>,
    /// Changes whenever a node may have become fit for a pod that it refused.
    pub era: u64,
}

/// For each block: when it was measured, and the most of each resource that one of its nodes had free.
#[derive(Default)]
struct Bounds {
    measured: Vec<u64>,
    most: Vec<i64>,
}

/// Every node before `next` has refused the profile, and still does while `valid_for` holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Cursor {
    next: usize,
    valid_for: (u64, u64),
}

/// The existing nodes by label key and value. A key is indexed when a rule first asks for it.
pub(crate) type NodeIndex<'a> = HashMap<&'a str, HashMap<&'a str, Vec<NodeId>>>;

impl Search {
    pub(crate) fn new(existing_nodes: usize) -> Self {
        Self { existing_nodes, stamps: vec![(1, 1); existing_nodes.div_ceil(BLOCK)], clock: 1, ..Self::default() }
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

impl<'a> Simulator<'a> {
    /// The first node on a shelf that the pod fits.
    pub fn first_fit(&mut self, pod: PodId, shelf: Shelf) -> Option<NodeId> {
        let profile = self.profile(pod);
        if self.profiles.all[profile.0].hopeless.is_some() {
            return None;
        }
        let valid_for = (self.search.era, self.topology.epoch(&self.profiles.all[profile.0].checks));
        let slot = slot(&mut self.search.cursor_ids, &mut self.search.cursors, (profile, shelf));
        let before = self.search.cursors[slot];
        // A nominated pod may use room that others of its profile may not, and binding a claim changes what it needs.
        let keeps_cursor = !matches!(self.pod(pod).state, PodState::Nominated(_))
            && !self.profiles.all[profile.0].volumes.as_ref().is_some_and(Needs::waits);
        let from = if keeps_cursor && before.valid_for == valid_for { before.next } else { 0 };
        let found = match self.profiles.all[profile.0].pins.clone() {
            Some(pins) => (pins.into_iter())
                .find(|&node| node.0 >= from && self.shelf(node) == shelf && self.profile_fits(profile, pod, node))
                .or_else(|| self.scan(profile, pod, shelf, from.max(self.search.existing_nodes))),
            None => self.scan(profile, pod, shelf, from),
        };
        let after = Cursor { next: found.map_or(self.nodes.len(), |node| node.0), valid_for };
        if keeps_cursor && after != before {
            self.search.cursors[slot] = after;
            self.undo.push(Undo::Cursor(slot, before));
        }
        found
    }

    pub(crate) fn loosen(&mut self) {
        self.undo.push(Undo::Loosened(self.search.era));
        self.search.era = self.search.tick();
    }

    fn scan(&mut self, profile: ProfileId, pod: PodId, shelf: Shelf, from: usize) -> Option<NodeId> {
        let (width, blocks) = (self.resources.len(), self.nodes.len().div_ceil(BLOCK));
        let audience = self.node_rules.audience(self.profiles.all[profile.0].rules);
        let id = slot(&mut self.search.bounds_ids, &mut self.search.bounds, (audience, shelf));
        if self.search.bounds[id].measured.len() < blocks {
            self.search.bounds[id].measured.resize(blocks, 0);
            self.search.bounds[id].most.resize(blocks * width, 0);
        }
        for block in from / BLOCK..blocks {
            let (bounds, (widened, changed)) = (&self.search.bounds[id], self.search.stamps[block]);
            let measured = bounds.measured[block];
            if measured >= widened && !holds(&bounds.most[block * width..], &self.profiles.all[profile.0].request) {
                continue;
            }
            let nodes = block * BLOCK..self.nodes.len().min((block + 1) * BLOCK);
            for node in (nodes.start.max(from)..nodes.end).map(NodeId) {
                if self.shelf(node) == shelf && self.profile_fits(profile, pod, node) {
                    return Some(node);
                }
            }
            if measured < changed {
                let bounds = &mut self.search.bounds[id];
                let most = &mut bounds.most[block * width..][..width];
                most.fill(0);
                for node in nodes {
                    let free = &self.free[node * width..][..width];
                    if self.nodes[node].shelf == shelf && self.node_rules.audience_admits(audience, &self.nodes[node]) {
                        most.iter_mut().zip(free).for_each(|(most, free)| *most = (*most).max(*free));
                    }
                }
                bounds.measured[block] = self.search.clock;
            }
        }
        None
    }

    pub(crate) fn pins(&mut self, class: &'a PodClass, volumes: Option<&Needs<'a>>) -> Option<Vec<NodeId>> {
        let rules = &*class.node_rules;
        let mut pins = (self.few_nodes(rules.selector.0.iter()))
            .or_else(|| self.few_nodes_of_any(rules.terms.as_deref()?, true))
            .or_else(|| volumes?.node_terms().find_map(|terms| self.few_nodes_of_any(terms, false)))?;
        pins.sort_unstable();
        pins.dedup();
        Some(pins)
    }

    fn few_nodes_of_any(&mut self, terms: &'a [NodeTerm], reads_names: bool) -> Option<Vec<NodeId>> {
        let requirements = |term: &'a NodeTerm| term.name.iter().filter(move |_| reads_names).chain(&term.labels.0);
        let lists: Option<Vec<Vec<NodeId>>> = terms.iter().map(|term| self.few_nodes(requirements(term))).collect();
        Some(lists?.concat())
    }

    /// The existing nodes that meet one of these requirements, if there is one that few meet.
    fn few_nodes(&mut self, requirements: impl Iterator<Item = &'a Requirement>) -> Option<Vec<NodeId>> {
        requirements.filter(|requirement| requirement.operator == Operator::In).find_map(|requirement| {
            let key = &*requirement.key;
            let by_value = self.profiles.node_index.entry(key).or_insert_with(|| {
                let mut by_value: HashMap<&str, Vec<NodeId>> = HashMap::default();
                for (id, node) in self.nodes[..self.search.existing_nodes].iter().enumerate() {
                    let name = (key == "metadata.name").then(|| node.name());
                    node.label(key)
                        .into_iter()
                        .chain(name)
                        .for_each(|value| by_value.entry(value).or_default().push(NodeId(id)));
                }
                by_value
            });
            let nodes = requirement.values.iter().filter_map(|value| by_value.get(&**value)).flatten();
            Some(nodes.copied().take(MAX_PINS + 1).collect::<Vec<_>>()).filter(|nodes| nodes.len() <= MAX_PINS)
        })
    }
}
