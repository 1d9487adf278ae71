//! The provider's parts, and the contract that they serve.

use std::{sync::Arc, time::Duration};

use model::{Cloud, Node};
use parking_lot::Mutex;
use provider::{ConfigError, Counter, Error, Provider, Result, Tending, Victim, async_trait, support::Warnings};
use tokio::{sync::OnceCell, time::Instant};

use crate::{
    api::{Client, GROUP_LABEL},
    catalog::Catalog,
    config::Config,
    inventory::Inventory,
    membership::Nodes,
    survey::Survey,
    template::{GPU_LABEL, LOCATION_LABEL},
};

/// How long after a lost reply Hetzner might still make the server.
const LATE_CREATION: Duration = Duration::from_secs(30);

pub struct Hetzner {
    pub config: Config,
    pub api: Client,
    pub catalog: Catalog,
    pub inventory: Mutex<Inventory>,
    /// It is locked for the length of a survey, so that no older list overwrites a newer one.
    pub last_survey: tokio::sync::Mutex<Option<Survey>>,
    /// When the actions of new servers may next be read.
    pub actions_due: Mutex<Instant>,
    pub warnings: Warnings,
    orders_checked: OnceCell<()>,
}

impl Hetzner {
    pub fn new(config: Config, user_agent: &str) -> std::result::Result<Self, ConfigError> {
        Ok(Self {
            api: Client::new(&config, user_agent)?,
            config,
            catalog: Catalog::default(),
            inventory: Mutex::default(),
            last_survey: tokio::sync::Mutex::default(),
            actions_due: Mutex::new(Instant::now()),
            warnings: Warnings::default(),
            orders_checked: OnceCell::new(),
        })
    }
}

#[async_trait]
impl Provider for Hetzner {
    async fn refresh(&self, nodes: &[Arc<Node>]) -> Result<Cloud> {
        let survey = self.survey_if_due().await;
        if survey.findings.is_ok() {
            self.follow_launches().await;
            self.orders_checked.get_or_init(|| self.warn_of_impossible_orders()).await;
        }
        Ok(Cloud {
            groups: self.report(&survey.findings, &Nodes::new(nodes)),
            gpu_label: Some(GPU_LABEL.into()),
            pool_labels: vec![GROUP_LABEL.into(), LOCATION_LABEL.into()],
            request_lag: LATE_CREATION + Duration::from_secs(survey.pause.as_secs()),
            ..Cloud::default()
        })
    }

    async fn increase(&self, group: &str, count: u32) -> Result<()> {
        self.create_servers(self.config.group(group)?, count).await
    }

    async fn remove(&self, group: &str, victims: &[Victim]) -> Result<()> {
        self.delete_servers(self.config.group(group)?, victims).await
    }

    async fn cancel(&self, group: &str, _count: u32) -> Result<()> {
        Err(Error::other(format!("{group} has no order to cancel: Hetzner makes a server at once or not at all")))
    }

    async fn tend(&self, nodes: &[Arc<Node>]) -> Result<()> {
        self.advance_launches(&Nodes::new(nodes)).await
    }

    fn tending(&self) -> Tending {
        Tending::StartsMachines
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(120)
    }

    fn counters(&self) -> Vec<Counter> {
        self.api.counters()
    }
}
