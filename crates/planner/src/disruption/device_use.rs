//! How many devices claims ask for, and how much of a node's GPUs they hold.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use model::{
    AllocatedDevice, ClaimSpec, Cluster, Name, ObjectKey, Pod, PublishedPool, Quantities, Quantity, ResourceClaim,
    ResourceClaimUse, is_gpu_driver,
};

use crate::view::View;

/// What a request for all devices counts as: the most that a claim can have.
const ALL_DEVICES: u32 = 32;

/// By the first alternative of each request.
pub(super) fn devices_claimed(cluster: &Cluster, pod: &Pod) -> u64 {
    let specs = pod.class.resource_claims.iter().filter_map(|used| spec_of(cluster, pod, used));
    let asks = specs.flat_map(|spec| &spec.requests).filter_map(|request| request.alternatives.first());
    asks.filter(|ask| !ask.admin_access).map(|ask| u64::from(ask.count.unwrap_or(ALL_DEVICES))).sum()
}

fn spec_of<'c>(cluster: &'c Cluster, pod: &Pod, used: &ResourceClaimUse) -> Option<&'c ClaimSpec> {
    let key = |name: &Name| ObjectKey::new(pod.class.namespace.clone(), name.clone());
    let spec = match used {
        ResourceClaimUse::Named(name) => &cluster.resource_claims.get(&key(name))?.spec,
        ResourceClaimUse::FromTemplate { entry, template } => {
            cluster.claim_templates.get(&key(template)).or_else(|| {
                let is_own = |claim: &ResourceClaim| {
                    claim.made_for.as_ref().is_some_and(|it| it.pod_uid == pod.uid && it.entry.as_ref() == Some(entry))
                };
                cluster.resource_claims.values().find(|claim| is_own(claim)).map(|claim| &claim.spec)
            })?
        }
    };
    Some(spec)
}

type Held<'a> = (&'a ResourceClaim, &'a AllocatedDevice);

pub(super) struct Allocations<'a> {
    /// By driver and pool.
    by_pool: HashMap<(&'a str, &'a str), Vec<Held<'a>>>,
    /// By the uid of a pod, the driver of a GPU that it has and that no node's own usable pool shows.
    unseen: HashMap<&'a str, &'a Name>,
}

impl<'a> Allocations<'a> {
    pub(super) fn of(view: &View<'a>) -> Self {
        let cluster: &'a Cluster = view.cluster;
        let shown: HashSet<(&Name, &Name)> = view.devices.pools().map(|pool| (pool.driver, pool.name)).collect();
        let mut all = Self { by_pool: HashMap::default(), unseen: HashMap::default() };
        for claim in cluster.resource_claims.values() {
            for held in claim.allocation.iter().flat_map(|allocation| &allocation.devices) {
                all.by_pool.entry((&*held.driver, &*held.pool)).or_default().push((&**claim, held));
                if is_gpu_driver(&held.driver) && !shown.contains(&(&held.driver, &held.pool)) {
                    all.unseen.extend(claim.reserved_for.iter().map(|uid| (&**uid, &held.driver)));
                }
            }
        }
        all
    }

    /// The driver of a GPU that one of the pods has, and that cannot be set against its node's total.
    pub(super) fn unseen_gpu(&self, pods: &[Pod]) -> Option<&'a Name> {
        if self.unseen.is_empty() {
            return None;
        }
        pods.iter().find_map(|pod| self.unseen.get(&*pod.uid).copied())
    }

    /// How many of the pool's GPUs the claims that `count` have in use. One that is shared or partitioned is as full as
    /// its fullest capacity or counter.
    pub(super) fn gpus_in_use(&self, pool: &PublishedPool, counts: impl Fn(&ResourceClaim) -> bool) -> f64 {
        let all = self.by_pool.get(&(&**pool.driver, &**pool.name)).into_iter().flatten();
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
