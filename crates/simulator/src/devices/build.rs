//! Sets the devices up as the cluster has them.

use std::ops::Range;

use foldhash::HashMap;
use model::{AllocatedDevice, Allocation, Cluster, DevicePool, Name, Pod, PodState, Reach};

use super::{
    Allocated, Blueprint, ClaimState, Devices, NeedsId, Site,
    filter::Selectors,
    matches,
    needs::Catalog,
    stock::{Look, LookReach, Share, Stock},
};
use crate::{NodeId, PodId, SimNode};

/// The pools that have been published.
#[derive(Default)]
struct Published<'a> {
    /// By the name of a node: its devices, and the drivers that they are of.
    own: HashMap<&'a str, (Site, Vec<&'a Name>)>,
    /// Runs of devices that the same nodes reach. The run is `None` for a pool that cannot be used.
    shared: Vec<(&'a Reach, Option<Range<usize>>)>,
    /// The devices of each pool, by driver and pool.
    pools: HashMap<(&'a str, &'a str), Range<usize>>,
    spans_nodes: bool,
}

impl<'a> Published<'a> {
    fn add_to(stock: &mut Stock<'a>, cluster: &'a Cluster) -> Self {
        let mut published = Self::default();
        for pool in cluster.published_pools() {
            published.spans_nodes |= pool.node().is_none();
            if !pool.is_usable() {
                pool.devices().for_each(|(_, reach)| published.add_device(pool.driver, reach, None));
                continue;
            }
            let looks = stock.add_looks(pool.devices().map(|(device, reach)| {
                let reach = match reach {
                    Reach::Node(_) => LookReach::OneNode,
                    Reach::Selected(terms) => LookReach::Selected(terms),
                    Reach::All => LookReach::All,
                };
                Look { driver: pool.driver, pool: Some(pool.name), device, reach }
            }));
            let units = stock.add_pool(looks, pool.counter_sets());
            for (unit, (_, reach)) in units.clone().zip(pool.devices()) {
                published.add_device(pool.driver, reach, Some(unit));
            }
            published.pools.insert((pool.driver, pool.name), units);
        }
        published
    }

    /// `unit` is `None` for a device of a pool that cannot be used.
    fn add_device(&mut self, driver: &'a Name, reach: &'a Reach, unit: Option<usize>) {
        if let Reach::Node(node) = reach {
            let (site, drivers) = self.own.entry(node).or_default();
            match (unit, site.own.last_mut()) {
                (None, _) => site.has_unusable_pool = true,
                (Some(unit), Some(run)) if run.end == unit => run.end += 1,
                (Some(unit), _) => site.own.push(unit..unit + 1),
            }
            if unit.is_some() && drivers.last() != Some(&driver) {
                drivers.push(driver);
            }
            return;
        }
        match (self.shared.last_mut(), unit) {
            (Some((last, Some(run))), Some(unit)) if *last == reach && run.end == unit => run.end += 1,
            (Some((last, None)), None) if *last == reach => {}
            _ => self.shared.push((reach, unit.map(|unit| unit..unit + 1))),
        }
    }

    /// What the node can use of them, and the pools that it has yet to publish.
    fn site_of(&self, node: &SimNode<'a>) -> (Site, Vec<&'a DevicePool>) {
        let (mut site, drivers) = self.own.get(node.name()).cloned().unwrap_or_default();
        for (reach, run) in &self.shared {
            match (reach, run) {
                (Reach::Selected(terms), _) if !matches(terms, node) => {}
                (_, Some(run)) => site.shared.push(run.clone()),
                (_, None) => site.has_unusable_pool = true,
            }
        }
        let awaited = node.node.expected_devices.iter().filter(|pool| !drivers.contains(&&pool.driver));
        (site, awaited.collect())
    }

    /// Devices that are no longer published are left out.
    fn shares(&self, stock: &Stock, allocation: &Allocation) -> Vec<Share> {
        let share = |held: &AllocatedDevice| {
            let mut units = self.pools.get(&(&*held.driver, &*held.pool))?.clone();
            let unit = units.find(|unit| stock.look_of(*unit).device.name == held.device)?;
            let device = stock.look_of(unit).device;
            let consumed = held.consumed.as_ref().filter(|_| device.is_shareable).map(|amounts| {
                device.capacity.keys().map(|name| amounts.get(name).map_or(0, |amount| amount.nanos())).collect()
            });
            Some(Share { unit, consumed })
        };
        allocation.devices.iter().filter_map(share).collect()
    }
}

fn add_expected_looks<'a>(stock: &mut Stock<'a>, pool: &'a DevicePool) -> Range<usize> {
    let devices = pool.devices.iter();
    stock.add_looks(devices.map(|device| Look { driver: &pool.driver, pool: None, device, reach: LookReach::OneNode }))
}

/// A pod that is on a node from the start.
pub(crate) struct Resident<'a> {
    pub id: PodId,
    pub pod: &'a Pod,
    pub needs: NeedsId,
    pub node: NodeId,
}

impl<'a> Devices<'a> {
    /// Ask for every pod's needs next, and then call [`Self::furnish`].
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        if !cluster.sees_devices() {
            return Self::default();
        }
        Self { is_on: true, catalog: Catalog::new(cluster), ..Self::default() }
    }

    pub(crate) fn needs_of(&mut self, cluster: &'a Cluster, pod: &'a Pod, is_placed: bool) -> Option<NeedsId> {
        if self.is_on { self.catalog.needs_of(cluster, pod, is_placed).map(NeedsId) } else { None }
    }

    /// Gives the nodes their devices, and the claims what they hold. Each shape comes with the needs of its pods.
    pub(crate) fn furnish<'n>(
        &mut self,
        cluster: &'a Cluster,
        nodes: &[SimNode<'a>],
        shapes: impl Iterator<Item = (&'n SimNode<'a>, Vec<NeedsId>)>,
        residents: impl Iterator<Item = Resident<'a>>,
    ) where
        'a: 'n,
    {
        let published = Published::add_to(&mut self.stock, cluster);
        self.spans_nodes = published.spans_nodes;
        for node in nodes {
            let (mut site, awaited) = published.site_of(node);
            for pool in awaited {
                let looks = add_expected_looks(&mut self.stock, pool);
                site.own.push(self.stock.add_pool(looks, pool.counter_sets.iter()));
            }
            self.sites.push(site);
        }
        for (node, needs) in shapes {
            let (site, awaited) = published.site_of(node);
            let pools = awaited.into_iter().map(|pool| (pool, add_expected_looks(&mut self.stock, pool))).collect();
            self.blueprints.push(Blueprint { site, pools, needs });
        }
        let mut selectors = Selectors::default();
        for filter in &mut self.catalog.filters {
            filter.judge(cluster, &self.stock.looks, &mut selectors);
        }

        for allocation in cluster.resource_claims.values().filter_map(|claim| claim.allocation.as_ref()) {
            let shares = published.shares(&self.stock, allocation);
            self.stock.take(&shares);
        }
        self.held_at_start = self.stock.units.iter().map(|unit| unit.whole_holders > 0).collect();
        for named in &self.catalog.named {
            let allocation = named.claim.allocation.as_ref().map(|allocation| Allocated {
                shares: published.shares(&self.stock, allocation),
                node: None,
                terms: allocation.node_terms.as_deref().into_iter().collect(),
            });
            let consumers = named.claim.reserved_for.len() as u32;
            self.claims.push(ClaimState { consumers, is_shared: consumers > 1, allocation });
        }
        for resident in residents {
            self.settle(&published, &resident, &nodes[resident.node.0]);
        }
        self.undo.clear();
    }

    /// A pod whose claims show no devices is given some: it is only expected on the node, or their watch lags.
    fn settle(&mut self, published: &Published, resident: &Resident<'a>, node: &SimNode) {
        let &Resident { id, pod, needs, .. } = resident;
        let is_there = matches!(&pod.state, PodState::Bound(name) if *name == node.node.name);
        let own = self.catalog.claims_made_for(pod).iter().filter(|_| is_there);
        let held: Vec<&Allocation> = own.filter_map(|(_, claim)| claim.allocation.as_ref()).collect();
        if held.is_empty() {
            let shares = self.allocate(needs, resident.node, node);
            self.replace_own(id, shares);
        } else {
            self.own.insert(id, held.iter().flat_map(|it| published.shares(&self.stock, it)).collect());
        }
        for claim in self.named_claims(needs) {
            if !self.catalog.named[claim].claim.reserved_for.contains(&pod.uid) {
                self.claims[claim].consumers += 1;
            }
        }
    }
}
