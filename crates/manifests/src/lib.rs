//! Builds a cluster's state from files: manifests, dumps and snapshots.
//!
//! [`Input`] cuts files into objects. An [`Inventory`] lays them over what a live cluster or a [`Capture`] holds, and
//! does to them what the API server and the controllers would do. [`groups`] describes node groups where no provider
//! does. Whatever had to be assumed on the way is written down as a note for the user.

mod admission;
mod budgets;
mod capture;
mod catalog;
mod daemons;
mod documents;
pub mod groups;
mod input;
mod inventory;
mod json;
mod limit_ranges;
mod owners;
mod parts;
mod pods;
mod replicas;
mod rollout;
mod sorting;
mod spelling;
mod workloads;
mod yaml;

use std::fmt::Display;

pub use capture::Capture;
pub use catalog::{Catalog, MAX_MACHINE_TYPES};
pub use input::{Input, MAX_INPUT_BYTES};
pub use inventory::Inventory;
pub use pods::vacate;
pub use replicas::Load;
pub use rollout::Rollouts;
pub use workloads::MAX_WORKLOAD_PODS;

/// Bad input. The message names the file, the object and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn at(place: impl Display, cause: impl Display) -> Self {
        Self(format!("{place}: {cause}"))
    }
}

/// Up to five items, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
