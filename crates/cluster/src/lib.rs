//! Reads and writes the Kubernetes API.
//!
//! The controller sees the cluster through a [`Store`], which watches keep current, and acts on it through [`Api`].

mod api;
mod store;

pub use api::{Api, ApiError, NodeEdit};
pub use store::{Store, Waiting};
