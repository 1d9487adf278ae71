//! The price of a group's node: from `--node-groups`, else from the provider, else an estimate.

use model::Resources;

use super::{GroupView, View};

/// Per hour, near what the large clouds ask in dollars.
const PER_CORE: f64 = 0.033;
const PER_GIB: f64 = 0.0045;
const PER_GPU: f64 = 1.0;

pub(crate) fn estimate(resources: &Resources) -> f64 {
    resources.cpu() as f64 / 1000.0 * PER_CORE
        + resources.memory() as f64 / f64::from(1 << 30) * PER_GIB
        + resources.gpus() as f64 * PER_GPU
}

fn real_price(group: &GroupView) -> Option<f64> {
    let known = |price: &f64| price.is_finite() && *price > 0.0;
    group.spec.and_then(|spec| spec.price).filter(known).or(group.group.price.filter(known))
}

impl View<'_> {
    /// Estimates are scaled to the groups that have a real price, which may be in any currency.
    pub(super) fn set_prices(&mut self) {
        let estimated = |group: &GroupView| group.new_node.as_ref().ok().map(|new| estimate(&new.node.capacity));
        let both = self.groups.iter().filter_map(|group| real_price(group).zip(estimated(group)));
        let (real, guessed) = both.fold((0.0, 0.0), |sum, prices| (sum.0 + prices.0, sum.1 + prices.1));
        self.price_scale = if guessed > 0.0 { real / guessed } else { 1.0 };
        for group in &mut self.groups {
            group.price_estimated = real_price(group).is_none();
            group.price = real_price(group).unwrap_or_else(|| estimated(group).unwrap_or(0.0) * self.price_scale);
        }
    }
}
