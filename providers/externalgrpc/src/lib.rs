//! Any cloud behind the external gRPC contract.
//!
//! One client serves every version of the contract: requests carry the old and the new fields together, and replies
//! are read from whichever is there. A refresh asks for each group's size and machines; everything else is remembered.
//! `Cleanup` is never sent, because there are servers that destroy all their machines on it.

mod address;
mod client;
mod config;
mod details;
pub mod expander;
mod listing;
mod membership;
mod options;
mod refresh;
pub mod wire;
mod writes;

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use model::{Cloud, Name, Node};
use parking_lot::Mutex;
use provider::{ConfigError, Provider, Result, Settings, Victim, async_trait, support::Warnings};

use crate::{
    client::Client,
    config::Config,
    details::{Details, Remembered},
    membership::Membership,
    options::Defaults,
};

/// How many groups, or nodes, are asked after at once. Many servers answer one call at a time.
const CONCURRENCY: usize = 8;

pub async fn connect(settings: &Settings) -> std::result::Result<Arc<dyn Provider>, ConfigError> {
    let missing = || ConfigError("externalgrpc needs --cloud-config, a file with the server's `address`".to_owned());
    let config = Config::read(settings.cloud_config.as_deref().ok_or_else(missing)?)?;
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
    if !settings.auto_discovery.is_empty() {
        tracing::warn!("--node-group-auto-discovery has no effect with externalgrpc: the server names the groups");
    }
    Ok(Arc::new(ExternalGrpc {
        client: Client::new(config, &settings.user_agent)?,
        defaults: Defaults::new(&settings.defaults),
        groups: Mutex::default(),
        membership: Mutex::default(),
        gpu_label: Mutex::default(),
        size_omits_deleting: AtomicBool::new(false),
        warnings: Warnings::default(),
    }))
}

struct ExternalGrpc {
    client: Client,
    defaults: Defaults,
    groups: Mutex<HashMap<Name, KnownGroup>>,
    membership: Mutex<Membership>,
    gpu_label: Mutex<Remembered<Name>>,
    /// The server was seen to list a machine as being deleted that its size no longer counted.
    size_omits_deleting: AtomicBool,
    warnings: Warnings,
}

/// What is kept of a group between refreshes.
#[derive(Clone, Default)]
struct KnownGroup {
    max: u32,
    /// The server's latest figure.
    size: Option<u32>,
    details: Details,
}

#[async_trait]
impl Provider for ExternalGrpc {
    async fn refresh(&self, nodes: &[Arc<Node>]) -> Result<Cloud> {
        self.read_cloud(nodes).await
    }

    async fn increase(&self, group: &str, count: u32) -> Result<()> {
        self.increase_size(group, count).await
    }

    async fn remove(&self, group: &str, victims: &[Victim]) -> Result<()> {
        self.delete_nodes(group, victims).await
    }

    async fn cancel(&self, group: &str, count: u32) -> Result<()> {
        self.decrease_target(group, count).await
    }

    /// Each call has its own deadline, and a refresh makes fewer than this many in a row for one group.
    fn deadline(&self) -> Duration {
        self.client.timeout().saturating_mul(16).max(Duration::from_secs(60))
    }
}
