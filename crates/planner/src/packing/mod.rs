//! The cheapest set of bins for a set of items: column generation over the linear relaxation, then rounding.
//!
//! Work is counted, not timed, so that the same problem always has the same answer.

mod floor;
mod knapsack;
mod simplex;

pub use floor::{Offer, least_price};
pub(crate) use knapsack::Load;
use simplex::Simplex;
use simulator::{Request, Token};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Item {
    pub size: Request,
    pub tokens: Vec<(Token, u32)>,
    /// For each kind of bin, whether the item may go in it.
    pub allowed: Vec<bool>,
}

pub(crate) struct BinKind {
    pub room: Vec<i64>,
    pub price: f64,
    pub most: u32,
}

/// The contents of one bin: items and their counts, in the items' order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pattern {
    pub kind: usize,
    pub items: Vec<(usize, u32)>,
}

pub(crate) struct Problem<'p> {
    pub items: Vec<Item>,
    pub kinds: Vec<BinKind>,
    /// In arithmetic steps, roughly. When it is spent, or `stop` says so, no more patterns are looked for.
    pub work: i64,
    pub stop: &'p dyn Fn() -> bool,
}

/// What is left to pack, and what is packed.
#[derive(Clone)]
struct Partial {
    demand: Vec<u32>,
    stock: Vec<u32>,
    bins: Vec<Pattern>,
    price: f64,
}

impl Problem<'_> {
    /// Bins that hold what `start` holds and cost less, if such are found.
    pub(crate) fn improve(mut self, start: &[Pattern]) -> Option<Vec<Pattern>> {
        let mut demand = vec![0; self.items.len()];
        for &(item, count) in start.iter().flat_map(|bin| &bin.items) {
            demand[item] += count;
        }
        let mut partial =
            Partial { demand, stock: self.kinds.iter().map(|kind| kind.most).collect(), bins: Vec::new(), price: 0.0 };
        let mut to_beat = start.iter().map(|bin| self.kinds[bin.kind].price).sum::<f64>() * (1.0 - 1e-9);
        let mut best = None;
        let mut columns = start.to_vec();
        let mut random = fastrand::Rng::with_seed(1);
        loop {
            let mut finished = partial.clone();
            if self.finish_in_one_bin(&mut finished) && finished.price < to_beat {
                to_beat = finished.price;
                best = Some(finished.bins);
            }
            if partial.demand.iter().all(|count| *count == 0) {
                return best;
            }
            for column in &mut columns {
                column.clip(&partial.demand);
            }
            columns.retain(|column| !column.items.is_empty() && partial.stock[column.kind] > 0);
            columns.sort_unstable();
            columns.dedup();
            let amounts = self.relax(&partial, &mut columns, &mut random);
            let bound: f64 =
                amounts.iter().map(|&(column, amount)| self.kinds[columns[column].kind].price * amount).sum();
            if partial.price + bound >= to_beat || !self.round(&mut partial, &columns, amounts) {
                return best;
            }
        }
    }

    /// Solves the relaxation, adding columns while that pays. Returns the columns used, and how much of each.
    fn relax(
        &mut self,
        partial: &Partial,
        columns: &mut Vec<Pattern>,
        random: &mut fastrand::Rng,
    ) -> Vec<(usize, f64)> {
        let total: u32 = partial.demand.iter().sum();
        let dearest = self.kinds.iter().map(|kind| kind.price).fold(f64::MIN_POSITIVE, f64::max);
        let mut covers = Vec::new();
        let mut caps = Vec::new();
        let row = |rows: &mut Vec<f64>, amount: u32| {
            rows.push(amount.into());
            rows.len() - 1
        };
        let item_rows: Vec<_> =
            partial.demand.iter().map(|&count| (count > 0).then(|| row(&mut covers, count))).collect();
        let kind_rows: Vec<_> =
            partial.stock.iter().map(|&left| (left < total).then(|| covers.len() + row(&mut caps, left))).collect();
        let mut simplex = Simplex::new(&covers, &caps);
        // Later rounds have less to gain, but each must be left something.
        let floor = self.work * 2 / 3;
        let mut added = 0;
        let mut fruitless = 0;
        loop {
            for column in &columns[added..] {
                let items = column.items.iter().filter_map(|&(item, count)| Some((item_rows[item]?, f64::from(count))));
                simplex.add(
                    self.kinds[column.kind].price / dearest,
                    items.chain(kind_rows[column.kind].map(|row| (row, 1.0))).collect(),
                );
            }
            added = columns.len();
            self.work -= simplex.solve();
            if self.work <= floor.max(0) || fruitless == 2 || (self.stop)() {
                return simplex.amounts();
            }
            let dual = |row: &Option<usize>| row.map_or(0.0, |row| simplex.dual(row) * dearest);
            let values: Vec<f64> = item_rows.iter().map(dual).collect();
            for kind in (0..self.kinds.len()).filter(|kind| partial.stock[*kind] > 0) {
                let to_beat = (self.kinds[kind].price - dual(&kind_rows[kind])) * (1.0 + 1e-4) + dearest * 1e-7;
                let offer = knapsack::Offer { items: &self.items, values: &values, demand: &partial.demand };
                let found = knapsack::better_than(to_beat, &offer, kind, &self.kinds[kind].room, random);
                self.work -= found.work;
                columns.extend(found.pattern);
            }
            fruitless = if columns.len() == added { fruitless + 1 } else { 0 };
        }
    }

    /// Takes the whole bins of a relaxed solution, or else one of the bin that is nearest to whole.
    fn round(&self, partial: &mut Partial, columns: &[Pattern], mut amounts: Vec<(usize, f64)>) -> bool {
        let before = partial.bins.len();
        amounts.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        for (column, amount) in amounts {
            let whole = (amount + 1e-4) as usize;
            for _ in 0..whole.max(usize::from(partial.bins.len() == before)) {
                self.take(partial, columns[column].clone());
            }
        }
        partial.bins.len() > before
    }

    fn finish_in_one_bin(&self, partial: &mut Partial) -> bool {
        let items: Vec<_> = partial.demand.iter().copied().enumerate().filter(|(_, count)| *count > 0).collect();
        items.is_empty() || self.take(partial, Pattern { kind: 0, items })
    }

    /// Packs what is still wanted of a pattern, in the cheapest kind of bin that holds that. `false` if none does.
    fn take(&self, partial: &mut Partial, mut bin: Pattern) -> bool {
        bin.clip(&partial.demand);
        if bin.items.is_empty() {
            return false;
        }
        let holds = |kind: &usize| {
            let mut load = Load::new(&self.kinds[*kind].room);
            bin.items.iter().all(|&(item, count)| {
                let Item { size, tokens, allowed } = &self.items[item];
                allowed[*kind] && load.take(size, tokens, count) == count
            })
        };
        // A kind that may run out is left to the bins that the relaxation meant it for.
        let wanted: u32 = partial.demand.iter().sum();
        let is_last = bin.items.iter().map(|(_, count)| count).sum::<u32>() == wanted;
        let to_spare =
            |kind: usize| partial.stock[kind] > 0 && (kind == bin.kind || is_last || self.kinds[kind].price > 0.0);
        let kinds = (0..self.kinds.len()).filter(|kind| to_spare(*kind)).filter(holds);
        let cheapest = kinds.min_by(|a, b| {
            let own_kind_first = (*a != bin.kind).cmp(&(*b != bin.kind));
            self.kinds[*a].price.total_cmp(&self.kinds[*b].price).then(own_kind_first)
        });
        let Some(kind) = cheapest else { return false };
        for &(item, count) in &bin.items {
            partial.demand[item] -= count;
        }
        partial.stock[kind] -= 1;
        partial.price += self.kinds[kind].price;
        partial.bins.push(Pattern { kind, ..bin });
        true
    }
}

impl Pattern {
    /// Takes out what is no longer wanted.
    fn clip(&mut self, demand: &[u32]) {
        for (item, count) in &mut self.items {
            *count = demand[*item].min(*count);
        }
        self.items.retain(|(_, count)| *count > 0);
    }
}
