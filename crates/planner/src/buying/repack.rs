//! Looks for a cheaper set of machines for the pods that the greedy pass seated. Each pod keeps its zone and
//! other wide domains, so that spread and affinity are left as they were.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;
use simulator::{NodeId, PodId, ProfileId, Request, ShapeId, Token};

use super::{Buyer, Layout, Machine};
use crate::packing::{BinKind, Item, Pattern, Problem};

/// The relaxation's cost grows with the cube of these. Beyond them only the last machines are repacked, which are
/// the emptiest.
const MAX_ITEMS: usize = 200;
const MAX_GROUPS: usize = 48;
const WORK_PER_POD: i64 = 100_000;
const MAX_WORK: i64 = 250_000_000;

/// A kind of bin: a group's new machines, or those that it already has on order, which cost nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    group: usize,
    on_order: bool,
}

/// Pods that a packer cannot tell apart.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Likeness {
    size: Request,
    tokens: Vec<(Token, u32)>,
    allowed: Vec<bool>,
}

#[derive(Default)]
struct Items {
    all: Vec<(Likeness, VecDeque<PodId>)>,
    ids: HashMap<Likeness, usize>,
    /// By all that a pod's likeness follows from.
    known: HashMap<(ProfileId, *const model::PodClass, usize, Option<usize>, usize), usize>,
}

impl Buyer<'_, '_> {
    /// `on_order` are empty machines that were ordered earlier, whose pods may be packed anew as well.
    pub(crate) fn repack(&mut self, on_order: &[NodeId], effort: f64) {
        let mut contents: BTreeMap<NodeId, Vec<PodId>> = on_order.iter().map(|node| (*node, Vec::new())).collect();
        for &(pod, node) in &self.layout.seats {
            if node.0 >= self.first_new || contents.contains_key(&node) {
                contents.entry(node).or_default().push(pod);
            }
        }
        contents.retain(|node, pods| {
            let is_whole =
                self.sim.shape_of(*node).is_some_and(|shape| self.view.groups[shape.0].group.options.zero_or_max);
            !is_whole && !pods.iter().any(|pod| self.sim.needs_company(*pod))
        });
        if contents.is_empty() {
            return;
        }
        let sources = self.sources(&contents);
        let (mut items, mut start, mut repacked) = (Items::default(), Vec::new(), BTreeSet::new());
        for (&node, pods) in contents.iter().rev() {
            let Some(kind) = self.source(node).and_then(|source| sources.binary_search(&source).ok()) else { continue };
            if items.all.len() >= MAX_ITEMS {
                break;
            }
            let mut counts = BTreeMap::new();
            pods.iter().for_each(|pod| *counts.entry(self.item(&mut items, *pod, node, &sources)).or_default() += 1);
            start.push(Pattern { kind, items: counts.into_iter().collect() });
            repacked.insert(node);
        }
        let pods: usize = items.all.iter().map(|(_, pods)| pods.len()).sum();
        let kinds = sources.iter().enumerate().map(|(kind, source)| BinKind {
            room: self.sim.room(ShapeId(source.group)).to_vec(),
            price: if source.on_order { 0.0 } else { self.view.groups[source.group].price },
            most: start.iter().filter(|bin| bin.kind == kind).count() as u32
                + if source.on_order { 0 } else { self.market.left(source.group).min(pods as u32) },
        });
        let problem = Problem {
            items: items
                .all
                .iter()
                .cloned()
                .map(|(Likeness { size, tokens, allowed }, _)| Item { size, tokens, allowed })
                .collect(),
            kinds: kinds.collect(),
            work: ((pods as i64 * WORK_PER_POD).min(MAX_WORK) as f64 * effort) as i64,
            stop: self.stop,
        };
        if let Some(bins) = problem.improve(&start) {
            let proposal = self.layout_of(&bins, &sources, items, &repacked);
            self.try_layout(&proposal);
        }
    }

    fn source(&self, node: NodeId) -> Option<Source> {
        Some(Source { group: self.sim.shape_of(node)?.0, on_order: node.0 < self.first_new })
    }

    fn machine(&self, node: NodeId) -> Option<Machine> {
        self.layout.machines.get(node.0.checked_sub(self.first_new)?).copied()
    }

    /// Those in use, and then others that the expanders left open, best value first.
    fn sources(&self, contents: &BTreeMap<NodeId, Vec<PodId>>) -> Vec<Source> {
        let mut sources: BTreeSet<Source> = contents.keys().filter_map(|node| self.source(*node)).collect();
        let choices: BTreeSet<usize> = self.layout.machines.iter().map(|machine| machine.choice).collect();
        let mut others: Vec<usize> =
            choices.into_iter().flat_map(|choice| self.choices[choice].iter().copied()).collect();
        others.retain(|group| !self.view.groups[*group].group.options.zero_or_max);
        let markup = |group: &usize| {
            let group = &self.view.groups[*group];
            group.new_node.as_ref().map_or(0.0, |new| group.price / crate::view::estimate(&new.node.allocatable))
        };
        others.sort_by(|a, b| markup(a).total_cmp(&markup(b)));
        for group in others {
            if sources.len() < MAX_GROUPS {
                sources.insert(Source { group, on_order: false });
            }
        }
        sources.into_iter().collect()
    }

    fn item(&mut self, items: &mut Items, pod: PodId, node: NodeId, sources: &[Source]) -> usize {
        let (home, choice) = (self.sim.shape_of(node).map_or(0, |shape| shape.0), self.machine(node).map(|m| m.choice));
        let failures = sources.iter().filter(|source| self.has_failed(source.group, pod)).count();
        let key = (self.sim.profile(pod), &raw const *self.sim.pod(pod).class, home, choice, failures);
        let id = *items.known.entry(key).or_insert_with(|| {
            let keys = self.sim.domain_keys(pod);
            let (size, tokens) = (self.sim.request(pod).clone(), self.sim.tokens(pod));
            let allowed = sources.iter().map(|&Source { group, on_order }| {
                let chosen = choice.is_none_or(|choice| self.choices[choice].contains(&group));
                (on_order || group == home || (chosen && !self.has_failed(group, pod)))
                    && self.same_domains(&keys, home, group)
                    && (group == home || self.sim.suits(pod, ShapeId(group)))
            });
            *items.ids.entry(Likeness { size, tokens, allowed: allowed.collect() }).or_insert_with_key(|likeness| {
                items.all.push((likeness.clone(), VecDeque::new()));
                items.all.len() - 1
            })
        });
        items.all[id].1.push_front(pod);
        id
    }

    /// The present layout, with the pods of the `repacked` machines moved into `bins`. Seats keep their order.
    fn layout_of(&self, bins: &[Pattern], sources: &[Source], mut items: Items, repacked: &BTreeSet<NodeId>) -> Layout {
        let mut machines = Vec::new();
        let mut add = |machine: Machine| {
            machines.push(machine);
            NodeId(self.first_new + machines.len() - 1)
        };
        let bought = (self.first_new..).map(NodeId).zip(&self.layout.machines);
        let kept: HashMap<NodeId, NodeId> =
            bought.filter(|(node, _)| !repacked.contains(node)).map(|(node, m)| (node, add(*m))).collect();
        let mut on_order: BTreeMap<usize, Vec<NodeId>> = BTreeMap::new();
        for &node in repacked.iter().rev().filter(|node| node.0 < self.first_new) {
            self.source(node).into_iter().for_each(|source| on_order.entry(source.group).or_default().push(node));
        }
        let mut moved: HashMap<PodId, NodeId> = HashMap::default();
        for bin in bins {
            let Source { group, on_order: is_free } = sources[bin.kind];
            let free = on_order.get_mut(&group).filter(|_| is_free).and_then(Vec::pop);
            let choice = self.choices.iter().position(|choice| choice.contains(&group)).unwrap_or(0);
            let node = free.unwrap_or_else(|| add(Machine { group, choice }));
            for &(item, count) in &bin.items {
                let pods = &mut items.all[item].1;
                moved.extend(pods.drain(..pods.len().min(count as usize)).map(|pod| (pod, node)));
            }
        }
        let seat = |&(pod, node): &(PodId, NodeId)| (pod, *moved.get(&pod).or(kept.get(&node)).unwrap_or(&node));
        Layout { machines, seats: self.layout.seats.iter().map(seat).collect() }
    }
}
