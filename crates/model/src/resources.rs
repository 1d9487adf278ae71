use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    Name, Quantity,
    well_known::{CPU, GPU_RESOURCES, MEMORY},
};

/// Amounts by resource name: CPU in millicores, all else in whole units. Zero and absent are the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources(Vec<(Name, i64)>);

impl Resources {
    pub fn get(&self, resource: &str) -> i64 {
        self.0.iter().find(|(name, _)| &**name == resource).map_or(0, |(_, amount)| *amount)
    }

    /// An amount of zero or less removes the resource.
    pub fn set(&mut self, resource: impl Into<Name>, amount: i64) {
        let resource = resource.into();
        match self.0.binary_search_by(|(name, _)| name.cmp(&resource)) {
            Ok(at) if amount <= 0 => drop(self.0.remove(at)),
            Ok(at) => self.0[at].1 = amount,
            Err(at) if amount > 0 => self.0.insert(at, (resource, amount)),
            Err(_) => {}
        }
    }

    pub fn set_quantity(&mut self, resource: impl Into<Name>, quantity: Quantity) {
        let resource = resource.into();
        let amount = if &*resource == CPU { quantity.millis() } else { quantity.units() };
        self.set(resource, amount);
    }

    /// Millicores.
    pub fn cpu(&self) -> i64 {
        self.get(CPU)
    }

    /// Bytes.
    pub fn memory(&self) -> i64 {
        self.get(MEMORY)
    }

    /// Accelerators of every known vendor.
    pub fn gpus(&self) -> i64 {
        self.iter().filter(|(name, _)| GPU_RESOURCES.contains(&&***name)).map(|(_, amount)| amount).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In name order.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn add(&mut self, other: &Resources) {
        for (name, amount) in other.iter() {
            self.set(name.clone(), self.get(name).saturating_add(amount));
        }
    }

    /// Replaces the amounts that `other` has, and keeps the rest.
    pub fn overlay(&mut self, other: &Resources) {
        other.iter().for_each(|(name, amount)| self.set(name.clone(), amount));
    }
}

/// An amount as people write it: `3900m`, `4`, `15872Mi`. Reading it back gives the same amount.
pub fn format_amount(resource: &str, amount: i64) -> String {
    if resource == CPU {
        return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
    }
    let is_bytes = resource == MEMORY || resource.ends_with("storage") || resource.starts_with("hugepages-");
    let units =
        [("Ti", 1 << 40), ("Gi", 1 << 30), ("G", 1_000_000_000), ("Mi", 1 << 20), ("M", 1_000_000), ("Ki", 1 << 10)];
    match units.into_iter().find(|(_, unit)| is_bytes && amount != 0 && amount % unit == 0) {
        Some((suffix, unit)) => format!("{}{suffix}", amount / unit),
        None => amount.to_string(),
    }
}

impl<N: Into<Name>> FromIterator<(N, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        amounts.into_iter().for_each(|(name, amount)| resources.set(name, amount));
        resources
    }
}

impl<N: Into<Name>> FromIterator<(N, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, Quantity)>>(quantities: I) -> Self {
        let mut resources = Self::default();
        quantities.into_iter().for_each(|(name, quantity)| resources.set_quantity(name, quantity));
        resources
    }
}

/// A map of quantities, as in Kubernetes.
impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, amount)| (name, format_amount(name, amount))))
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::<String, Quantity>::deserialize(deserializer)?.into_iter().collect())
    }
}
