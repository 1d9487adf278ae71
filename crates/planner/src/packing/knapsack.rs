//! Filling one bin with the most valuable items.

use simulator::Token;
use smallvec::SmallVec;

use super::{BinKind, Item, Pattern};

/// A bin while it is being filled.
#[derive(Clone)]
pub(crate) struct Load {
    free: SmallVec<[i64; 6]>,
    tokens: SmallVec<[(Token, u32); 2]>,
}

impl Load {
    pub(crate) fn new(room: &[i64]) -> Self {
        Self { free: SmallVec::from_slice(room), tokens: SmallVec::new() }
    }

    /// How many of an item still fit, up to `most`.
    fn space_for(&self, size: &[(usize, i64)], tokens: &[(Token, u32)], most: u32) -> u32 {
        if !simulator::holds(&self.free, size) {
            return 0;
        }
        let by_size = size.iter().map(|&(resource, amount)| (self.free[resource] / amount).min(most.into()) as u32);
        let used = |token| self.tokens.iter().filter(|(own, _)| *own == token).map(|(_, count)| count).sum::<u32>();
        by_size.chain(tokens.iter().map(|&(token, limit)| limit.saturating_sub(used(token)))).fold(most, u32::min)
    }

    /// Puts in as many as fit, up to `most`, and returns how many.
    pub(crate) fn take(&mut self, size: &[(usize, i64)], tokens: &[(Token, u32)], most: u32) -> u32 {
        let count = self.space_for(size, tokens, most);
        if count > 0 {
            size.iter().for_each(|&(resource, amount)| self.free[resource] -= amount * i64::from(count));
            self.tokens.extend(tokens.iter().map(|&(token, _)| (token, count)));
        }
        count
    }
}

const STARTS: usize = 4;
const BRANCHES: u32 = 60;

/// A short depth-first search from the greedy filling, for one weighting of the resources.
struct Search<'s> {
    /// Each with its value and demand, best value for its weight first.
    order: Vec<(usize, &'s Item, f64, u32)>,
    weights: Vec<f64>,
    /// The value per weight of each in `order`.
    densities: Vec<f64>,
    chosen: Vec<(usize, u32)>,
    best: (f64, Vec<(usize, u32)>),
    branches: u32,
    work: i64,
}

impl Search<'_> {
    fn fill(&mut self, from: usize, load: &Load, value: f64) {
        if value > self.best.0 {
            self.best = (value, self.chosen.clone());
        }
        let room: f64 = load.free.iter().zip(&self.weights).map(|(free, weight)| *free as f64 * weight).sum();
        for at in from..self.order.len() {
            if self.branches == 0 || value + room * self.densities[at] <= self.best.0 {
                return;
            }
            self.work += 4;
            let (id, item, worth, demand) = self.order[at];
            for count in (1..=load.space_for(&item.size, &item.tokens, demand)).rev() {
                if self.branches == 0 {
                    return;
                }
                (self.branches, self.work) = (self.branches - 1, self.work + 40);
                let mut fuller = load.clone();
                fuller.take(&item.size, &item.tokens, count);
                self.chosen.push((id, count));
                self.fill(at + 1, &fuller, value + worth * f64::from(count));
                self.chosen.pop();
            }
        }
    }
}

/// A pattern worth more than `to_beat`, if one is found, and the work done. Which resource is scarce is not known,
/// so several weightings are tried.
pub(super) fn better_than(
    to_beat: f64,
    items: &[Item],
    (kind, bin): (usize, &BinKind),
    values: &[f64],
    demand: &[u32],
    random: &mut fastrand::Rng,
) -> (Option<Pattern>, i64) {
    let useful: Vec<usize> =
        (0..items.len()).filter(|&id| demand[id] > 0 && values[id] > 0.0 && items[id].allowed[kind]).collect();
    let (mut best, mut work) = ((to_beat, Vec::new()), items.len() as i64);
    for _ in 0..STARTS {
        let weight = |room: &i64| if *room > 0 { (0.02 + random.f64()).powi(2) / *room as f64 } else { 0.0 };
        let weights: Vec<f64> = bin.room.iter().map(weight).collect();
        let density = |id: usize| {
            values[id] / items[id].size.iter().map(|&(at, amount)| amount as f64 * weights[at]).sum::<f64>()
        };
        let mut ranked: Vec<(f64, usize)> = useful.iter().map(|&id| (density(id), id)).collect();
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let mut search = Search {
            order: ranked.iter().map(|&(_, id)| (id, &items[id], values[id], demand[id])).collect(),
            densities: ranked.iter().map(|(density, _)| *density).collect(),
            weights,
            chosen: Vec::new(),
            best,
            branches: BRANCHES + useful.len().min(BRANCHES as usize) as u32,
            work: 30 * useful.len() as i64,
        };
        search.fill(0, &Load::new(&bin.room), 0.0);
        (best, work) = (search.best, work + search.work);
    }
    best.1.sort_unstable();
    ((!best.1.is_empty()).then_some(Pattern { kind, items: best.1 }), work)
}
