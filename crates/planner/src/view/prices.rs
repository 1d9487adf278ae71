//! The price of a group's node: from `--node-groups`, else from the provider, else an estimate.

use model::{DevicePool, Resources};

use crate::{
    index::ByGroup,
    reconcile::{MatchedGroup, Observed, ObservedGroup},
};

/// Per hour, near what the large clouds ask in dollars.
const PER_CORE: f64 = 0.033;
const PER_GIB: f64 = 0.0045;
pub(crate) const PER_GPU: f64 = 1.0;

pub(super) struct Prices {
    pub by_group: ByGroup<Price>,
    /// What the estimates were multiplied by.
    pub scale: f64,
}

pub(super) struct Price {
    pub hourly: f64,
    pub is_estimated: bool,
}

impl Prices {
    /// Estimates are scaled to the groups that have a real price, which may be in any currency.
    pub(super) fn of(observed: &Observed) -> Self {
        let groups = || observed.inventory.groups.iter().zip(&observed.groups);
        let mut real_sum = 0.0;
        let mut estimated_sum = 0.0;
        for (matched, observed) in groups() {
            if let Some(real) = real_price(matched)
                && let Some(estimated) = estimated_price(observed)
            {
                real_sum += real;
                estimated_sum += estimated;
            }
        }
        let scale = if estimated_sum > 0.0 { real_sum / estimated_sum } else { 1.0 };

        let mut by_group = ByGroup::new();
        for (matched, observed) in groups() {
            by_group.push(match real_price(matched) {
                Some(hourly) => {
                    let is_stated = matched.spec.is_some_and(|spec| spec.price == Some(hourly));
                    Price { hourly, is_estimated: matched.group.price_estimated && !is_stated }
                }
                None => Price { hourly: estimated_price(observed).unwrap_or(0.0) * scale, is_estimated: true },
            });
        }
        Self { by_group, scale }
    }
}

/// What these resources cost for an hour, roughly and in dollars.
pub fn estimate(resources: &Resources) -> f64 {
    resources.cpu() as f64 / 1000.0 * PER_CORE
        + resources.memory() as f64 / f64::from(1 << 30) * PER_GIB
        + resources.gpus() as f64 * PER_GPU
}

fn real_price(group: &MatchedGroup) -> Option<f64> {
    let stated = group.spec.and_then(|spec| spec.price);
    [stated, group.group.price].into_iter().flatten().find(|price| price.is_finite() && *price > 0.0)
}

fn estimated_price(group: &ObservedGroup) -> Option<f64> {
    let node = &group.new_node.as_ref().ok()?.node;
    // A node may offer the same GPUs both ways.
    let in_slices: i64 = node.expected_devices.iter().map(DevicePool::gpus).sum();
    Some(estimate(&node.capacity) + (in_slices - node.capacity.gpus()).max(0) as f64 * PER_GPU)
}
