//! Keeps the recorder told of the groups, from wherever `simulate` would have them.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use cluster::{Client, StatusConfigMap, Store};
use model::{Cloud, Cluster, Name, PodState};
use parking_lot::Mutex;
use planner::{Config, Effort, Memory, Search};
use provider::Provider;
use replay::Recorder;
use tokio::time::sleep;

use crate::{
    commands::world::{World, complete, observed, read_cloud},
    flags::Flags,
    running::Running,
};

/// The groups are read this often while nothing suggests that they have changed.
const QUIET_READ_INTERVAL: Duration = Duration::from_secs(300);

enum Source {
    Provider(Arc<dyn Provider>),
    RunningAutoscaler(StatusConfigMap),
    /// By `--node-groups`, or by their labels.
    Nodes,
}

pub struct GroupReader {
    source: Source,
    config: Config,
}

impl GroupReader {
    pub fn new(world: World, client: &Client, flags: &Flags) -> Self {
        let source = match world.provider {
            Some(provider) => Source::Provider(provider),
            None if world.capture.cloud.is_some() => Source::RunningAutoscaler(flags.status_config_map(client)),
            None => Source::Nodes,
        };
        Self { source, config: world.scenario.config }
    }

    /// Tells the recorder each group's members, template and price, as a decision would see them.
    pub async fn read(&self, cluster: &Cluster, recorder: &Mutex<Recorder>) -> anyhow::Result<()> {
        let (provided, mut memory) = self.ask_source(cluster).await?;
        let mut config = self.config.clone();
        let cloud = complete(provided, &mut config, cluster, &mut Vec::new())?;
        let now = crate::now();
        let snapshot = observed(Cluster { unbound_pods: Default::default(), ..cluster.clone() }, cloud, now);
        let effort = Effort { search: Search::Never, ..Effort::FULL };
        let plan = planner::plan_with(&snapshot, &mut memory, &config, now, &effort);
        let mut recorder = recorder.lock();
        recorder.note_groups(&snapshot.cloud, &plan.groups);
        // A group that is only known by its nodes is missing whenever it is empty.
        if !matches!(self.source, Source::Nodes) {
            recorder.close_missing_groups(&snapshot.cloud);
        }
        Ok(())
    }

    async fn ask_source(&self, cluster: &Cluster) -> anyhow::Result<(Option<Cloud>, Memory)> {
        Ok(match &self.source {
            Source::Provider(provider) => (Some(read_cloud(provider.clone(), cluster).await?), Memory::default()),
            Source::RunningAutoscaler(status) => {
                let data = status.read().await.context("cannot read the status ConfigMap")?.unwrap_or_default();
                let known = Running::from_data(&data).and_then(|running| Some((Some(running.cloud?), running.memory)));
                known.context("the autoscaler no longer tells of its groups")?
            }
            Source::Nodes => (None, Memory::default()),
        })
    }

    /// The cloud's rate limit is shared with the autoscaler, so a quiet cluster is seldom read.
    pub async fn follow(&self, store: &Store, recorder: &Mutex<Recorder>) -> Infallible {
        let mut known_nodes = node_names(&store.cluster());
        let mut last_read = Instant::now();
        let mut was_astir = false;
        loop {
            sleep(self.config.scan_interval).await;
            let cluster = store.cluster();
            let nodes = node_names(&cluster);
            let is_astir = nodes != known_nodes
                || cluster.nodes.values().any(|node| node.has_deletion_taint())
                || cluster.unbound_pods.values().any(|pod| pod.state == PodState::Unschedulable);
            let is_cheap = !matches!(self.source, Source::Provider(_));
            if is_cheap || is_astir || was_astir || last_read.elapsed() >= QUIET_READ_INTERVAL {
                last_read = Instant::now();
                if let Err(error) = self.read(&cluster, recorder).await {
                    tracing::warn!("{error:#}");
                }
            }
            known_nodes = nodes;
            was_astir = is_astir;
        }
    }
}

fn node_names(cluster: &Cluster) -> Vec<Name> {
    cluster.nodes.keys().cloned().collect()
}
