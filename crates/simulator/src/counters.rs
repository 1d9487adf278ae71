//! Pod counts for each topology domain.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::well_known::HOSTNAME;

use crate::{NodeId, SimNode};

/// A label key, and the domain that it puts each node in.
pub(crate) struct Key<'a> {
    pub name: &'a str,
    values: HashMap<&'a str, u32>,
    domain_of: Vec<Option<u32>>,
}

impl<'a> Key<'a> {
    pub(crate) fn new(name: &'a str, nodes: &[SimNode<'a>]) -> Self {
        let mut key = Self { name, values: HashMap::default(), domain_of: Vec::with_capacity(nodes.len()) };
        nodes.iter().for_each(|node| key.push(node));
        key
    }

    pub(crate) fn is_per_node(&self) -> bool {
        self.name == HOSTNAME
    }

    pub(crate) fn domain(&self, node: NodeId) -> Option<u32> {
        self.domain_of[node.0]
    }

    pub(crate) fn push(&mut self, node: &SimNode<'a>) {
        let domain = if node.shape.is_some() && self.is_per_node() {
            // New nodes come after all named ones, so no name has this number.
            Some(self.domain_of.len() as u32)
        } else {
            let next = self.values.len() as u32;
            node.label(self.name).map(|value| *self.values.entry(value).or_insert(next))
        };
        self.domain_of.push(domain);
    }

    pub(crate) fn pop(&mut self) {
        self.domain_of.pop();
    }
}

/// How many there are of something in each domain.
#[derive(Default)]
pub(crate) struct Counts {
    by_domain: HashMap<u32, u32>,
    /// How many domains have each count above zero.
    histogram: BTreeMap<u32, u32>,
}

impl Counts {
    pub(crate) fn get(&self, domain: u32) -> u32 {
        self.by_domain.get(&domain).copied().unwrap_or(0)
    }

    /// The number of domains whose count is above zero.
    pub(crate) fn occupied(&self) -> u32 {
        self.by_domain.len() as u32
    }

    /// The smallest count above zero.
    pub(crate) fn smallest(&self) -> Option<u32> {
        self.histogram.keys().next().copied()
    }

    pub(crate) fn step(&mut self, domain: u32, up: bool) {
        let before = self.get(domain);
        let after = if up { before + 1 } else { before.saturating_sub(1) };
        if after == 0 {
            self.by_domain.remove(&domain);
        } else {
            self.by_domain.insert(domain, after);
            *self.histogram.entry(after).or_default() += 1;
        }
        if let Some(domains) = self.histogram.get_mut(&before) {
            *domains -= 1;
            if *domains == 0 {
                self.histogram.remove(&before);
            }
        }
    }
}
