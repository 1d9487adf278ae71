//! Every device, and how much of it is in use.

use std::ops::Range;

use model::{Device, Name, Quantities};

/// What a device is like. All new nodes of one shape share their looks.
pub(super) struct Look<'a> {
    pub driver: &'a Name,
    /// `None` for a device that has yet to be published.
    pub pool: Option<&'a Name>,
    pub device: &'a Device,
    pub reach: LookReach<'a>,
}

pub(super) enum LookReach<'a> {
    OneNode,
    Selected(&'a [model::NodeTerm]),
    All,
}

/// One device of one pool.
pub(super) struct Unit {
    pub look: usize,
    /// How many claims have all or a part of it, and how many of those have all.
    pub holders: u32,
    pub whole_holders: u32,
    /// For a shareable device, where its capacities begin in [`Stock::left`].
    pub capacity_at: usize,
    /// What it takes from its pool's counters while it has a holder, each with its place in [`Stock::left`].
    pub draws: Vec<(usize, i128)>,
}

/// What one claim has of one device.
#[derive(Clone)]
pub(super) struct Share {
    pub unit: usize,
    /// An amount for each of its capacities. `None` is the whole device.
    pub consumed: Option<Vec<i128>>,
}

#[derive(Default)]
pub(super) struct Stock<'a> {
    pub looks: Vec<Look<'a>>,
    pub units: Vec<Unit>,
    /// What is left of each counter and each consumable capacity, in billionths.
    pub left: Vec<i128>,
}

impl<'a> Stock<'a> {
    pub(super) fn look_of(&self, unit: usize) -> &Look<'a> {
        &self.looks[self.units[unit].look]
    }

    pub(super) fn add_looks(&mut self, looks: impl Iterator<Item = Look<'a>>) -> Range<usize> {
        let first = self.looks.len();
        self.looks.extend(looks);
        first..self.looks.len()
    }

    /// Adds a free device for each look, and returns those.
    pub(super) fn add_pool(
        &mut self,
        looks: Range<usize>,
        counter_sets: impl Iterator<Item = (&'a Name, &'a Quantities)>,
    ) -> Range<usize> {
        let mut places = std::collections::BTreeMap::new();
        for (set, counters) in counter_sets {
            for (name, amount) in counters {
                places.insert((set, name), self.left.len());
                self.left.push(amount.nanos());
            }
        }
        let first = self.units.len();
        for look in looks {
            let device = self.looks[look].device;
            let mut draws = Vec::new();
            for (set, counters) in &device.consumes {
                draws.extend(counters.iter().filter_map(|(name, it)| Some((*places.get(&(set, name))?, it.nanos()))));
            }
            self.units.push(Unit { look, holders: 0, whole_holders: 0, capacity_at: self.left.len(), draws });
            if device.is_shareable {
                self.left.extend(device.capacity.values().map(|capacity| capacity.value.nanos()));
            }
        }
        first..self.units.len()
    }

    pub(super) fn take(&mut self, shares: &[Share]) {
        shares.iter().for_each(|share| self.account(share, 1));
    }

    pub(super) fn give_back(&mut self, shares: &[Share]) {
        shares.iter().for_each(|share| self.account(share, -1));
    }

    fn account(&mut self, share: &Share, change: i32) {
        let unit = &mut self.units[share.unit];
        let was_held = unit.holders > 0;
        unit.holders = unit.holders.saturating_add_signed(change);
        let mut take =
            |at: usize, amount: i128| self.left[at] = self.left[at].saturating_sub(amount * i128::from(change));
        match &share.consumed {
            None => unit.whole_holders = unit.whole_holders.saturating_add_signed(change),
            Some(amounts) => (unit.capacity_at..).zip(amounts).for_each(|(at, amount)| take(at, *amount)),
        }
        if was_held != (unit.holders > 0) {
            unit.draws.iter().for_each(|&(at, amount)| take(at, amount));
        }
    }
}
