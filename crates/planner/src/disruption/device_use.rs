//! How much of a node's GPUs claims hold.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::{AllocatedDevice, Cluster, Name, PublishedPool, Quantities, Quantity, ResourceClaim};

/// By driver and pool, the devices that claims hold.
pub(super) struct Allocations<'a>(HashMap<(&'a str, &'a str), Vec<(&'a ResourceClaim, &'a AllocatedDevice)>>);

impl<'a> Allocations<'a> {
    pub(super) fn of(cluster: &'a Cluster) -> Self {
        let mut by_pool: HashMap<_, Vec<_>> = HashMap::default();
        for claim in cluster.resource_claims.values() {
            for held in claim.allocation.iter().flat_map(|allocation| &allocation.devices) {
                by_pool.entry((&*held.driver, &*held.pool)).or_default().push((&**claim, held));
            }
        }
        Self(by_pool)
    }

    /// How many of the pool's GPUs the claims that `count` have in use. One that is shared or partitioned is as full as
    /// its fullest capacity or counter.
    pub(super) fn gpus_in_use(&self, pool: &PublishedPool, counts: impl Fn(&ResourceClaim) -> bool) -> f64 {
        let all = self.0.get(&(&**pool.driver, &**pool.name)).into_iter().flatten();
        let held: Vec<&AllocatedDevice> = all.filter(|(claim, _)| counts(claim)).map(|(_, held)| *held).collect();
        let mut in_use = 0.0;
        let mut drawn: BTreeMap<&Name, Vec<&Quantities>> = BTreeMap::new();
        for (device, _) in pool.devices() {
            let shares: Vec<_> = held.iter().filter(|held| held.device == device.name).collect();
            if shares.is_empty() {
                continue;
            }
            for (set, amounts) in &device.consumes {
                drawn.entry(set).or_default().push(amounts);
            }
            if device.consumes.is_empty() {
                let parts: Option<Vec<&Quantities>> = shares.iter().map(|share| share.consumed.as_ref()).collect();
                let capacity = device.capacity.iter().map(|(name, capacity)| (name, &capacity.value));
                in_use += parts.and_then(|parts| fullest(capacity, &parts)).unwrap_or(1.0);
            }
        }
        let sets = pool.counter_sets().filter_map(|(set, counters)| fullest(counters.iter(), drawn.get(set)?));
        in_use + sets.sum::<f64>()
    }
}

/// The largest share of any total that the parts add up to. `None` if there is no total.
fn fullest<'t>(totals: impl Iterator<Item = (&'t Name, &'t Quantity)>, parts: &[&Quantities]) -> Option<f64> {
    let share = |(name, total): (&Name, &Quantity)| {
        let used: f64 = parts.iter().filter_map(|part| part.get(name)).map(|amount| amount.nanos() as f64).sum();
        used / (total.nanos() as f64).max(1.0)
    };
    totals.map(share).reduce(f64::max)
}
