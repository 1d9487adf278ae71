//! The devices that are usual among a group's nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use model::{Attribute, DevicePool, Kind, Name, Node, PublishedPool, well_known::OWN_NAME};

use super::usual::Evidence;
use crate::reconcile::Inventory;

/// One node's pools of one driver.
struct Sample<'s> {
    node: &'s Node,
    pools: Vec<&'s PublishedPool<'s>>,
}

impl Evidence<'_> {
    /// For each driver, the pools of a node with the usual number of its devices. A driver may be slow or restarting,
    /// so what was known or described gets one vote beside the nodes, as for an extended resource.
    pub(super) fn devices(&self, inventory: &Inventory) -> Vec<DevicePool> {
        let known = self.before.map_or(&[][..], |learned| &learned.node.devices);
        if !inventory.cluster.sees_devices() || inventory.cluster.stale.contains(&Kind::ResourceSlice) {
            return known.to_vec();
        }
        let described = self.described.map_or(&[][..], |template| &template.devices);
        let published = self.nodes.iter().flat_map(|node| inventory.devices.pools_of(node)).map(|pool| pool.driver);
        let drivers: BTreeSet<&Name> =
            published.chain(known.iter().chain(described).map(|pool| &pool.driver)).collect();

        let mut usual = Vec::new();
        for driver in drivers {
            let mut hoped = of_driver(known, driver);
            if hoped.is_empty() {
                hoped = of_driver(described, driver);
            }
            let samples: Vec<Sample> = self.nodes.iter().map(|node| Sample::of(inventory, node, driver)).collect();
            let mut votes: Vec<usize> = samples.iter().map(Sample::size).collect();
            let of_newest_two = votes.first_chunk().map_or(0, |[a, b]: &[usize; 2]| *a.min(b));
            votes.extend((!hoped.is_empty()).then(|| hoped.iter().map(|pool| pool.devices.len()).sum::<usize>()));
            votes.sort_unstable();
            let size = votes[votes.len() / 2].max(of_newest_two);
            match samples.iter().find(|sample| sample.size() == size) {
                Some(model) => usual.extend(model.without_what_is_its_own(&samples)),
                None => usual.extend(hoped.into_iter().cloned()),
            }
        }
        usual
    }
}

fn of_driver<'p>(pools: &'p [DevicePool], driver: &Name) -> Vec<&'p DevicePool> {
    pools.iter().filter(|pool| pool.driver == *driver).collect()
}

impl<'s> Sample<'s> {
    fn of(inventory: &'s Inventory, node: &'s Node, driver: &Name) -> Self {
        Self { node, pools: inventory.devices.pools_of(node).iter().filter(|pool| pool.driver == driver).collect() }
    }

    fn size(&self) -> usize {
        self.pools.iter().map(|pool| pool.devices().count()).sum()
    }

    /// The attributes of its devices that are strings, with their values.
    fn texts(&self) -> impl Iterator<Item = (&'s Name, &'s Name)> {
        let attributes = self.pools.iter().flat_map(|pool| pool.devices()).flat_map(|(device, _)| &device.attributes);
        attributes
            .filter_map(|(name, value)| if let Attribute::String(text) = value { Some((name, text)) } else { None })
    }

    /// The attributes whose values the next node will not repeat. Two nodes that differ may be two models, and three
    /// are a pattern.
    fn own_attributes(&self, samples: &[Sample]) -> BTreeSet<&'s Name> {
        let with_devices: Vec<&Sample> = samples.iter().filter(|sample| !sample.pools.is_empty()).take(3).collect();
        let differs_on_each = |name: &Name| {
            let value_on =
                |sample: &&Sample| sample.texts().find(|(own, _)| *own == name).map(|(_, text)| text.clone());
            with_devices.iter().filter_map(value_on).collect::<BTreeSet<_>>().len() == 3
        };
        let mut own = BTreeSet::new();
        let mut seen = BTreeSet::new();
        for (name, text) in self.texts().filter(|(name, _)| seen.insert(*name)) {
            let is_serial = ["uuid", "serial"].iter().any(|word| name.to_ascii_lowercase().contains(word));
            if is_serial || *text == self.node.name || differs_on_each(name) {
                own.insert(name);
            }
        }
        own
    }

    /// Its pools without their taints, which tell of one device's health. Serial numbers give way to values that no
    /// selector names, and that are equal where the real ones are, so that constraints on them still hold.
    fn without_what_is_its_own(&self, samples: &[Sample]) -> Vec<DevicePool> {
        let own = self.own_attributes(samples);
        let mut numbers: BTreeMap<Name, usize> = BTreeMap::new();
        let mut pools: Vec<DevicePool> = self.pools.iter().map(|pool| pool.to_expected()).collect();
        for device in pools.iter_mut().flat_map(|pool| &mut pool.devices).map(Arc::make_mut) {
            device.taints.clear();
            for (_, value) in device.attributes.iter_mut().filter(|(name, _)| own.contains(name)) {
                if let Attribute::String(text) = value {
                    let next = numbers.len();
                    *text = format!("{OWN_NAME} {}", numbers.entry(text.clone()).or_insert(next)).into();
                }
            }
        }
        pools
    }
}
