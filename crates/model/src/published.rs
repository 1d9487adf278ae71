//! The cluster's ResourceSlices, put together into pools.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Cluster, Device, DevicePool, Kind, Name, Quantities, Reach, ResourceSlice, devices::gpus_among};

/// The latest generation of one pool.
#[derive(Debug)]
pub struct PublishedPool<'a> {
    pub driver: &'a Name,
    pub name: &'a Name,
    /// In name order. There is at least one.
    slices: Vec<&'a ResourceSlice>,
}

impl Cluster {
    /// Whether the cluster uses dynamic resource allocation, and we can see what its devices are and who has them.
    pub fn sees_devices(&self) -> bool {
        let is_unused = self.device_classes.is_empty()
            && self.resource_slices.is_empty()
            && self.resource_claims.is_empty()
            && self.claim_templates.is_empty();
        !is_unused && !Kind::DEVICES.iter().any(|kind| self.forbidden.contains(kind))
    }

    /// A kind that may be out of date, and bears on decisions. Those of devices do not where no pod could get one.
    pub fn stale_kind(&self) -> Option<Kind> {
        let uses_devices = || {
            let is_extended = |name: &str| name.contains('/');
            self.pods().any(|pod| pod.class.has_resource_claims)
                || (self.sees_devices()
                    && self.pods().any(|pod| pod.class.requests.iter().any(|(it, _)| is_extended(it))))
        };
        self.stale.iter().copied().find(|kind| !kind.is_about_devices() || uses_devices())
    }

    /// By driver, then name.
    pub fn published_pools(&self) -> Vec<PublishedPool<'_>> {
        let mut pools: BTreeMap<(&Name, &Name), Vec<&ResourceSlice>> = BTreeMap::new();
        for slice in self.resource_slices.values() {
            let slices = pools.entry((&slice.driver, &slice.pool)).or_default();
            slices.retain(|other| other.generation >= slice.generation);
            if slices.iter().all(|other| other.generation == slice.generation) {
                slices.push(slice);
            }
        }
        pools.into_iter().map(|((driver, name), slices)| PublishedPool { driver, name, slices }).collect()
    }
}

impl<'a> PublishedPool<'a> {
    pub fn devices(&self) -> impl Iterator<Item = &'a (Arc<Device>, Reach)> {
        self.slices.iter().flat_map(|slice| &slice.devices)
    }

    pub fn counter_sets(&self) -> impl Iterator<Item = (&'a Name, &'a Quantities)> {
        self.slices.iter().flat_map(|slice| &slice.counter_sets)
    }

    /// The node that the whole pool belongs to.
    pub fn node(&self) -> Option<&'a Name> {
        let node = self.slices[0].node.as_ref()?;
        self.slices.iter().all(|slice| slice.node.as_ref() == Some(node)).then_some(node)
    }

    /// Whether all its slices are there, no name is used twice, and each counter that is drawn on exists.
    pub fn is_usable(&self) -> bool {
        let has_counters = |(set, amounts): (&Name, &Quantities)| {
            let found = self.counter_sets().find(|(name, _)| *name == set);
            found.is_some_and(|(_, counters)| amounts.keys().all(|name| counters.contains_key(name)))
        };
        self.slices.len() as i64 == self.slices[0].slice_count
            && are_distinct(self.devices().map(|(device, _)| &device.name))
            && are_distinct(self.counter_sets().map(|(name, _)| name))
            && self.devices().flat_map(|(device, _)| &device.consumes).all(has_counters)
    }

    /// See [`DevicePool::gpus`].
    pub fn gpus(&self) -> i64 {
        gpus_among(self.driver, self.devices().map(|(device, _)| device), self.counter_sets().count())
    }

    /// The same devices, for another node.
    pub fn to_expected(&self) -> DevicePool {
        DevicePool {
            driver: self.driver.clone(),
            devices: self.devices().map(|(device, _)| device.clone()).collect(),
            counter_sets: self.counter_sets().map(|(name, counters)| (name.clone(), counters.clone())).collect(),
        }
    }
}

fn are_distinct<'n>(names: impl Iterator<Item = &'n Name>) -> bool {
    let mut names: Vec<&Name> = names.collect();
    names.sort_unstable();
    names.windows(2).all(|pair| pair[0] != pair[1])
}
