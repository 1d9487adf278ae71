//! OpenStack Magnum node groups, on Magnum's Heat driver.
//!
//! Sizes are written through Magnum and read from Heat, which alone knows the servers. A resize carries an absolute
//! count and no precondition, and Heat makes up for a wrong name by deleting some other member. So each write starts
//! from a fresh read (`write`), is checked against Heat's rule before it is sent (`resize`), and against Heat's state
//! once it has ended (`pending_resize`).

mod api;
mod config;
mod heat;
mod keystone;
mod listing;
mod magnum;
mod matching;
mod nova;
mod options;
mod pending_resize;
mod read;
mod resize;
mod state;
mod template;
mod write;

use std::{sync::Arc, time::Duration};

use cloud_http::{Client, Options};
use model::{Cloud, Node};
use parking_lot::{Mutex, MutexGuard};
use provider::{
    ConfigError, Counter, ErrorKind, Provider, Result, Settings, Tending, Victim, async_trait, support::Warnings,
};

use crate::{
    api::Api,
    config::CloudConfig,
    keystone::Keystone,
    options::{Selection, Waits},
    resize::Change,
    state::ClusterState,
};

/// A write's calls: a login, the cluster, the group, three for its stack, and the resize.
const CALLS_PER_WRITE: u32 = 7;

pub async fn connect(settings: &Settings) -> std::result::Result<Arc<dyn Provider>, ConfigError> {
    let needs = |flag| ConfigError(format!("the magnum provider needs {flag}"));
    let path = settings.cloud_config.as_ref().ok_or_else(|| needs("--cloud-config"))?;
    if settings.cluster_name.is_empty() {
        return Err(needs("--cluster-name, with the cluster's UUID or name"));
    }
    let (selection, waits, config) = (Selection::new(settings)?, Waits::new(settings)?, CloudConfig::read(path)?);
    for key in &config.ignored {
        tracing::warn!("{}: ignoring the unknown key {key}", path.display());
    }
    let in_file = |error| ConfigError::in_file(path, error);
    let http = Client::new(Options {
        user_agent: settings.user_agent.clone(),
        trust: config.trust().map_err(in_file)?,
        identity_pem: config.identity_pem().map_err(in_file)?,
        timeout: waits.request,
        ..Options::default()
    })
    .map_err(in_file)?;
    Ok(Arc::new(Magnum {
        api: Api::new(http.clone(), Keystone::new(http, path.clone(), waits)),
        cluster_name: settings.cluster_name.clone(),
        selection,
        waits,
        state: Mutex::default(),
        warnings: Warnings::default(),
    }))
}

struct Magnum {
    api: Api,
    cluster_name: String,
    selection: Selection,
    waits: Waits,
    state: Mutex<ClusterState>,
    warnings: Warnings,
}

impl Magnum {
    fn state(&self) -> MutexGuard<'_, ClusterState> {
        self.state.lock()
    }
}

#[async_trait]
impl Provider for Magnum {
    async fn refresh(&self, nodes: &[Arc<Node>]) -> Result<Cloud> {
        self.read_cloud(nodes).await
    }

    async fn increase(&self, group: &str, count: u32) -> Result<()> {
        self.write(group, Change::Increase(count)).await
    }

    async fn remove(&self, group: &str, victims: &[Victim]) -> Result<()> {
        self.write(group, Change::Remove(victims)).await
    }

    async fn cancel(&self, group: &str, count: u32) -> Result<()> {
        self.write(group, Change::Cancel(count)).await
    }

    /// Heat tries a failed deletion again only at the next resize, and the server is paid for until then.
    async fn tend(&self, _nodes: &[Arc<Node>]) -> Result<()> {
        let handles = self.state().handles.clone();
        let due = handles.values().find(|handle| self.state().record(&handle.uuid).take_retry(&self.waits));
        let Some(handle) = due else { return Ok(()) };
        match self.write(&handle.id, Change::Repeat).await {
            Err(error) if error.kind == ErrorKind::Throttled => Ok(()),
            result => result.map_err(|error| error.context(format_args!("retrying a deletion in {}", handle.id))),
        }
    }

    fn tending(&self) -> Tending {
        Tending::Deletes
    }

    fn deadline(&self) -> Duration {
        self.waits.request.saturating_mul(CALLS_PER_WRITE)
    }

    fn counters(&self) -> Vec<Counter> {
        let counter = |(outcome, value): (&&str, &u64)| Counter {
            name: "magnum_resizes_total",
            help: "Resizes sent to Magnum, by how they ended in Heat.",
            labels: vec![("outcome", (*outcome).to_owned())],
            value: *value,
        };
        self.state().outcomes.iter().map(counter).collect()
    }
}
