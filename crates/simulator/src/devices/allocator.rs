//! Finds devices for all of a pod's claims together, as the scheduler does: depth first, and the first solution wins.

use model::{DeviceConstraint, Name};
use smallvec::SmallVec;

use super::{
    Site, UNUSABLE_POOL,
    filter::{Filter, Suit},
    needs::{Ask, Order},
    stock::{Share, Stock},
};
use crate::Refusal;

/// The API's limit.
const MAX_PER_CLAIM: usize = 32;
/// The search can be exponential. It ends after trying this many devices, or on reaching this depth.
const MAX_TRIES: u32 = 20_000;
const MAX_PICKS: usize = 256;

/// One device for one claim.
pub(super) struct Pick<'s> {
    /// Its claim's place among those that are allocated together.
    pub claim: usize,
    pub ask: &'s Ask<'s>,
    pub share: Share,
}

/// One request, with the devices that each of its alternatives could get if it were alone.
struct Step<'s> {
    claim: usize,
    options: SmallVec<[(&'s Ask<'s>, Units); 1]>,
}

type Units = SmallVec<[usize; 16]>;

struct TooLong;

pub(super) struct Allocator<'s> {
    stock: &'s Stock<'s>,
    filters: &'s [Filter<'s>],
    picks: Vec<Pick<'s>>,
    tries: u32,
}

impl<'s> Allocator<'s> {
    pub(super) fn new(stock: &'s Stock<'s>, filters: &'s [Filter<'s>]) -> Self {
        Self { stock, filters, picks: Vec::new(), tries: 0 }
    }

    pub(super) fn allocate(mut self, orders: &[&'s Order<'s>], site: &Site) -> Result<Vec<Pick<'s>>, Refusal> {
        let mut steps: SmallVec<[Step; 2]> = SmallVec::new();
        for (claim, order) in orders.iter().enumerate() {
            for asks in &order.requests {
                steps.push(self.step(claim, asks, site)?);
            }
        }
        let Some(first) = steps.first() else { return Ok(Vec::new()) };
        let none_free = Refusal::NoFreeDevices { class: self.class_of(first.options[0].0) };
        if self.are_too_few(&steps) {
            return Err(none_free);
        }
        match self.solve(&steps) {
            Ok(true) => Ok(self.picks),
            Ok(false) => Err(none_free),
            Err(TooLong) => {
                Err(Refusal::DevicesInDoubt { cause: "there are too many ways to combine the devices".into() })
            }
        }
    }

    fn class_of(&self, ask: &Ask) -> Name {
        self.filters[ask.filter].wish.class.clone()
    }

    /// The step has at least one option.
    fn step(&self, claim: usize, asks: &'s [Ask<'s>], site: &Site) -> Result<Step<'s>, Refusal> {
        let mut options = SmallVec::new();
        for ask in asks {
            let filter = &self.filters[ask.filter];
            if ask.count.is_none() && site.has_unusable_pool {
                return Err(Refusal::DevicesInDoubt { cause: UNUSABLE_POOL.into() });
            }
            let mut units = SmallVec::new();
            let mut is_any_withheld = false;
            for unit in site.units() {
                match filter.suit(self.stock.units[unit].look) {
                    _ if self.stock.units[unit].whole_holders > 0 && !ask.meets_devices_in_use() => {}
                    Suit::Unknown => {
                        return Err(Refusal::DevicesInDoubt { cause: filter.failure.clone().unwrap_or_default() });
                    }
                    Suit::No => {}
                    _ if self.share_of(ask, unit).is_none() => {}
                    Suit::Yes if ask.admin_access || self.stock.units[unit].whole_holders == 0 => units.push(unit),
                    Suit::Yes | Suit::Tainted => is_any_withheld = true,
                }
            }
            let is_possible = match ask.count {
                Some(count) => units.len() >= count as usize,
                None => !units.is_empty() && !is_any_withheld,
            };
            if is_possible {
                options.push((ask, units));
            }
        }
        if options.is_empty() {
            return Err(Refusal::NoFreeDevices { class: self.class_of(&asks[0]) });
        }
        Ok(Step { claim, options })
    }

    /// Whether the requests together want more devices than they have to choose from. The search would find that out
    /// only by trying every permutation.
    fn are_too_few(&self, steps: &[Step]) -> bool {
        if steps.len() < 2 {
            return false;
        }
        let is_exclusive = |(ask, units): &(&Ask, SmallVec<_>)| {
            !ask.admin_access && units.iter().all(|unit| !self.stock.look_of(*unit).device.is_shareable)
        };
        let mut wanted = 0;
        let mut offered: Vec<usize> = Vec::new();
        for step in steps.iter().filter(|step| step.options.iter().all(is_exclusive)) {
            wanted += step.options.iter().map(|(ask, units)| count_of(ask, units)).min().unwrap_or(0);
            offered.extend(step.options.iter().flat_map(|(_, units)| units));
        }
        offered.sort_unstable();
        offered.dedup();
        wanted > offered.len()
    }

    fn solve(&mut self, steps: &[Step<'s>]) -> Result<bool, TooLong> {
        let Some((step, later)) = steps.split_first() else { return Ok(true) };
        let in_claim = self.picks.iter().filter(|pick| pick.claim == step.claim).count();
        for (ask, units) in &step.options {
            let count = count_of(ask, units);
            if in_claim + count <= MAX_PER_CLAIM && self.pick(step.claim, ask, units, count, later)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Picks `count` of `units`, and then solves the `later` steps.
    fn pick(
        &mut self,
        claim: usize,
        ask: &'s Ask<'s>,
        units: &[usize],
        count: usize,
        later: &[Step<'s>],
    ) -> Result<bool, TooLong> {
        if count == 0 {
            return self.solve(later);
        }
        for (at, &unit) in units[..=units.len() - count].iter().enumerate() {
            self.tries += 1;
            if self.tries > MAX_TRIES || self.picks.len() >= MAX_PICKS {
                return Err(TooLong);
            }
            if self.is_picked(claim, ask, unit)
                || !self.has_counters_for(unit)
                || !ask.constraints.iter().all(|constraint| self.keeps(constraint, claim, unit))
            {
                continue;
            }
            let Some(share) = self.share_of(ask, unit) else { continue };
            self.picks.push(Pick { claim, ask, share });
            if self.pick(claim, ask, &units[at + 1..], count - 1, later)? {
                return Ok(true);
            }
            self.picks.pop();
        }
        Ok(false)
    }

    fn picks_of(&self, unit: usize) -> impl Iterator<Item = &Pick<'s>> {
        self.picks.iter().filter(move |pick| pick.share.unit == unit)
    }

    /// With admin access only the picks of the same claim are in the way.
    fn is_picked(&self, claim: usize, ask: &Ask, unit: usize) -> bool {
        self.picks_of(unit).any(|pick| pick.share.consumed.is_none() && (!ask.admin_access || pick.claim == claim))
    }

    /// `None` if too little is left of a shareable device.
    fn share_of(&self, ask: &Ask, unit: usize) -> Option<Share> {
        let device = self.stock.look_of(unit).device;
        if !device.is_shareable {
            return Some(Share { unit, consumed: None });
        }
        let amounts = self.filters[ask.filter].wish.consumption(device)?;
        let left = &self.stock.left[self.stock.units[unit].capacity_at..];
        let is_left = amounts.iter().enumerate().all(|(at, &amount)| {
            let picked = self.picks_of(unit).filter_map(|pick| Some(pick.share.consumed.as_ref()?[at]));
            picked.fold(amount, i128::saturating_add) <= left[at]
        });
        is_left.then_some(Share { unit, consumed: Some(amounts) })
    }

    /// A shareable device draws on its counters once, for its first holder.
    fn draws_anew(&self, unit: usize, earlier: &[Pick]) -> bool {
        !self.stock.look_of(unit).device.is_shareable
            || (self.stock.units[unit].holders == 0 && earlier.iter().all(|pick| pick.share.unit != unit))
    }

    fn has_counters_for(&self, unit: usize) -> bool {
        let draws = &self.stock.units[unit].draws;
        if draws.is_empty() || !self.draws_anew(unit, &self.picks) {
            return true;
        }
        draws.iter().all(|&(counter, mut drawn)| {
            for (at, pick) in self.picks.iter().enumerate() {
                let other = self.stock.units[pick.share.unit].draws.iter().find(|(other, _)| *other == counter);
                if let Some((_, amount)) = other.filter(|_| self.draws_anew(pick.share.unit, &self.picks[..at])) {
                    drawn = drawn.saturating_add(*amount);
                }
            }
            drawn <= self.stock.left[counter]
        })
    }

    fn keeps(&self, constraint: &DeviceConstraint, claim: usize, unit: usize) -> bool {
        let value_of = |unit| {
            let look = self.stock.look_of(unit);
            look.device.attribute(look.driver, &constraint.attribute)
        };
        let Some(value) = value_of(unit) else { return false };
        let is_bound = |pick: &&Pick| {
            pick.claim == claim && pick.ask.constraints.iter().any(|other| std::ptr::eq(*other, constraint))
        };
        let mut others = self.picks.iter().filter(is_bound);
        others.all(|pick| (value_of(pick.share.unit) == Some(value)) != constraint.is_distinct)
    }
}

fn count_of(ask: &Ask, units: &[usize]) -> usize {
    ask.count.map_or(units.len(), |count| count as usize)
}
