//! Reads and writes the Kubernetes API.
//!
//! The controller sees the cluster through a [`Store`], which [`Watches`] keep current, and acts on it through
//! [`KubernetesApi`]. Objects travel as raw JSON, so that an update never drops a field, and every write is one that
//! upstream's roles allow: get and update, never patch, except for Events.

mod api;
mod buffers;
mod client;
mod conditions;
mod connect;
mod error;
mod events;
mod lease;
mod list;
mod live;
mod pace;
mod read;
mod rollout;
mod source;
mod status;
mod store;
mod stream;
mod task;
mod transport;
mod watch;

pub use api::{ApiError, KubernetesApi, KubernetesApi as Api, NodeEdit, Rollout, RolloutEdit};
pub use buffers::BufferController;
pub use client::{Client, escape};
pub use connect::{ConnectError, Connection};
pub use error::Error;
pub use events::{EventOptions, Events};
pub use lease::{Lease, LeaseOptions};
pub use live::Permission;
pub use pace::RateLimit;
pub use read::{ReadProgress, ReadProgress as Progress};
pub use source::{Scope, Selection, collection};
pub use status::{StatusConfigMap, StatusWriter};
pub use store::{Store, Waiting};
pub use watch::{Tap, Watches};
