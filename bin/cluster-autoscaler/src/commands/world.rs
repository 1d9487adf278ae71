//! Gathers what one decision reads, from a live cluster, a provider, files and flags.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use cluster::Client;
use manifests::{
    Capture, Input, Inventory, Rollouts,
    groups::{self, GroupsFile},
};
use model::{Cloud, Cluster, Group, GroupSpec, Snapshot, Time, decode::SchedulerConfig};
use planner::{Config, Memory, Scenario};

use super::{connect, progress::ProgressLine};
use crate::{
    flags::{Flags, Given},
    providers,
    running::Running,
};

const EXAMPLE: &str = include_str!("../../../../examples/scenarios/shop.yaml");
const PRIORITY_CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
const LIMIT_RANGES: &str = "/api/v1/limitranges";
const POD_AUTOSCALERS: &str = "/apis/autoscaling/v1/horizontalpodautoscalers";
const CRON_JOBS: [&str; 2] = ["/apis/batch/v1/cronjobs", "/apis/batch/v1beta1/cronjobs"];
/// What `--gpu-total` goes by where no provider names a label. NVIDIA's feature discovery sets it.
const GPU_MODEL_LABEL: &str = "nvidia.com/gpu.product";

#[derive(Args, Default)]
pub struct Sources {
    /// Manifests, a dump or a snapshot: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "file")]
    files: Vec<PathBuf>,
    /// Use a scenario that is built in
    #[arg(long)]
    example: bool,
    /// Read the cluster as well as the files, as --kubeconfig and --context also ask
    #[arg(long)]
    live: bool,
    /// Ignore the flags, groups and memory of the autoscaler that runs in the cluster
    #[arg(long)]
    pub from_scratch: bool,
    /// The namespace of pods and manifests that name none
    #[arg(short = 'n', long, value_name = "name")]
    pub workload_namespace: Option<String>,
}

pub struct World {
    pub scenario: Scenario,
    /// What was assumed or left out.
    pub notes: Vec<String>,
    /// Of pods and manifests that name none.
    pub namespace: String,
    /// With the objects only if the inventory kept them.
    pub capture: Capture,
    pub rollouts: Rollouts,
    /// `--max-nodes-per-scaleup`. It only delays a purchase, so `config` does without it.
    pub nodes_per_request: Option<u32>,
    pub provider: Option<Arc<dyn provider::Provider>>,
    /// Why the provider could read none of its groups.
    cloud_error: Option<String>,
}

impl World {
    /// For a command whose answer would only mislead if the cloud could not be read. A snapshot of that is still of use.
    pub fn with_readable_cloud(self) -> anyhow::Result<Self> {
        match &self.cloud_error {
            Some(cause) => bail!("cannot read the node groups: {cause}"),
            None => Ok(self),
        }
    }

    /// For a command that looks ahead. A paused autoscaler would do nothing, and it is more useful to know what it
    /// will do afterwards.
    pub fn without_pause(mut self) -> Self {
        if let Some(pause) = self.scenario.memory.pause_at(self.scenario.now) {
            self.notes.push(format!("At present {}. This is as if it were not.", report::words::pause(pause).cause));
        }
        self.scenario.memory.set_pause(None);
        self
    }
}

/// What the flags and files come to.
struct Setup {
    given: Given,
    flags: Flags,
    specs: Vec<GroupSpec>,
    config: Config,
    scheduler: SchedulerConfig,
}

impl Setup {
    /// `earlier` has the groups and headroom of a snapshot or of the running autoscaler.
    fn new(given: Given, earlier: GroupsFile, input: &Input) -> anyhow::Result<Self> {
        let flags = Flags::new(&given)?;
        let file = flags.groups_file()?;
        let specs = groups::merge([earlier.node_groups, input.groups.clone(), file.node_groups]);
        let mut config = Config { skip_waiting: true, ..flags.planner_config(specs.clone())? };
        config.capacity.headroom = groups::merge_headroom([earlier.headroom, input.headroom.clone(), file.headroom]);
        Ok(Self { scheduler: flags.scheduler_config()?, given, flags, specs, config })
    }

    /// Takes the profiles of a snapshot or of the running autoscaler, unless a file names others.
    fn inherit_scheduler(&mut self, recorded: Option<&serde_json::Value>) -> anyhow::Result<()> {
        if let Some(recorded) = recorded.filter(|_| self.flags.scheduler_config_file.is_none()) {
            self.scheduler = SchedulerConfig::parse(&recorded.to_string())
                .map_err(|cause| anyhow!("the recorded --scheduler-config-file: {cause}"))?;
        }
        Ok(())
    }

    /// Takes over what the command line and the files leave open from the running autoscaler. Returns its groups if
    /// those are to be used.
    fn inherit(
        &mut self,
        running: &mut Running,
        input: &Input,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Option<Cloud>> {
        let has_provider = self.flags.cloud_provider.is_some();
        let describes_groups = !has_provider && self.specs.iter().any(|spec| spec.node_selector.is_some());
        let mut inherited = vec!["memory"];
        let mut cloud = None;
        if let Some(settings) = &running.settings {
            inherited.push("flags");
            if !has_provider && !describes_groups {
                cloud = running.cloud.take();
            }
            let mut earlier = GroupsFile::default();
            if !settings.node_groups.is_empty() {
                earlier = groups::parse_file(&settings.node_groups)
                    .map_err(|cause| anyhow!("the running autoscaler's --node-groups: {cause}; try --from-scratch"))?;
            }
            if !has_provider && cloud.is_none() {
                earlier.node_groups.clear();
            }
            if cloud.is_some() {
                inherited.push("groups");
                // The recorded bounds have these applied already, and `--nodes` after them.
                for spec in &mut earlier.node_groups {
                    spec.min = None;
                    spec.max = None;
                }
            }
            *self = Self::new(self.given.over(&settings.flags), earlier, input)?;
            self.inherit_scheduler(settings.scheduler_config.as_ref())?;
        }
        if !has_provider && cloud.is_none() {
            running.memory.forget_groups();
        }
        notes.push(format!(
            "Taken from the running autoscaler: its {}. --from-scratch ignores it.",
            inherited.join(", ")
        ));
        Ok(cloud)
    }
}

impl Sources {
    pub fn has_files(&self) -> bool {
        self.example || !self.files.is_empty()
    }

    /// Bad flags and files are reported before anything is contacted.
    pub async fn load(&self, given: &Given, mut inventory: Inventory) -> anyhow::Result<World> {
        let mut input = self.read_files()?;
        let mut replayed = input.capture.take();
        let given = replayed.as_ref().map_or_else(|| given.clone(), |capture| given.over(&capture.flags));
        let captured = replayed.as_ref().map_or_else(GroupsFile::default, |capture| GroupsFile {
            node_groups: capture.node_groups.clone(),
            headroom: capture.headroom.clone(),
        });
        let mut setup = Setup::new(given, captured, &input)?;
        setup.inherit_scheduler(replayed.as_ref().and_then(|capture| capture.scheduler_config.as_ref()))?;
        inventory.notes = setup.flags.warnings(&setup.given);
        let provider = providers::connect(&setup.flags).await?;

        let mut memory = Memory::default();
        let mut recorded_cloud = replayed.as_mut().and_then(|capture| capture.cloud.take());
        let flags = &setup.flags;
        let mut namespace = "default".to_owned();
        let names_cluster = flags.kubeconfig.is_some() || flags.context.is_some() || flags.kubernetes.is_some();
        match (&replayed, self.live || names_cluster || !self.has_files()) {
            (Some(_), true) => bail!("a snapshot takes the place of a cluster: leave out the flags that name one"),
            (Some(capture), false) => {
                inventory.restore(capture);
                if inventory.load.peak {
                    let note =
                        "A snapshot holds no HorizontalPodAutoscalers or CronJobs, so only those of other files peak.";
                    inventory.notes.push(note.to_owned());
                }
            }
            (None, true) => {
                let client = connect(flags).await?;
                if let Some(mut running) = self.running(&client, flags).await {
                    recorded_cloud = setup.inherit(&mut running, &input, &mut inventory.notes)?;
                    memory = running.memory;
                }
                read_cluster(&client, &setup.flags, &mut inventory).await?;
                if self.has_files() || inventory.keeps_objects() {
                    read_priority_classes(&client, &mut inventory).await;
                    read_limit_ranges(&client, &mut inventory).await;
                }
                if inventory.load.peak {
                    read_what_peaks(&client, &mut input).await.context("--peak")?;
                }
                namespace = client.default_namespace().to_owned();
            }
            (None, false) => {}
        }
        let namespace = self.workload_namespace.clone().unwrap_or(namespace);
        inventory.apply(&input, &namespace)?;

        let now = replayed.as_ref().map_or_else(crate::now, |capture| capture.time);
        let mut cloud_error = None;
        let provided = match provider.clone() {
            Some(provider) => {
                let cloud = read_cloud(provider, &inventory.cluster).await?;
                if cloud.groups.iter().all(|group| group.error.is_some()) {
                    cloud_error = cloud.groups.first().and_then(|group| group.error.clone());
                }
                Some(cloud)
            }
            None => recorded_cloud,
        };
        let Setup { given, specs, mut config, scheduler, .. } = setup;
        inventory.cluster.schedulers = scheduler.profiles;
        inventory.notes.extend(scheduler.warnings);
        let nodes_per_request = config.scale_up.max_nodes_per_request.take();
        let mut capture = inventory.capture();
        (capture.time, capture.flags, capture.node_groups) = (now, given.planning(), specs);
        capture.headroom.clone_from(&config.capacity.headroom);
        capture.scheduler_config = scheduler.reduced;
        capture.cloud.clone_from(&provided);

        let (flaws, Inventory { cluster, mut notes, rollouts, .. }) = (inventory.flaws(), inventory);
        notes.extend(flaws);
        notes.extend(ignored_kinds(&cluster, &config));
        let cloud = complete(provided, &mut config, &cluster, &mut notes)?;
        let scenario = Scenario { snapshot: observed(cluster, cloud, now), memory, config, now };
        Ok(World { scenario, notes, namespace, capture, rollouts, nodes_per_request, provider, cloud_error })
    }

    /// Whoever may not read the status ConfigMap can still simulate, as if no autoscaler ran.
    async fn running(&self, client: &Client, flags: &Flags) -> Option<Running> {
        if self.from_scratch {
            return None;
        }
        Running::from_data(&flags.status_config_map(client).read().await.ok()??)
    }

    fn read_files(&self) -> Result<Input, manifests::Error> {
        let mut input = Input::default();
        if self.example {
            input.read_text("the example", EXAMPLE)?;
        }
        self.files.iter().try_for_each(|path| input.read_path(path))?;
        Ok(input)
    }
}

/// With every group as fresh as `now`.
pub fn observed(cluster: Cluster, mut cloud: Cloud, now: Time) -> Snapshot {
    cloud.groups.iter_mut().for_each(|group| Arc::make_mut(group).read_at = now);
    Snapshot { cluster, cloud }
}

pub async fn read_cluster(client: &Client, flags: &Flags, inventory: &mut Inventory) -> Result<(), cluster::Error> {
    let mut line = ProgressLine::new();
    let listing =
        client.read_cluster(flags.selection(), |kind, json| inventory.observe(kind, json), |at| line.show(at));
    inventory.cluster.forbidden = listing.await?;
    Ok(())
}

/// Stored pods carry their priority, so only pods from files need these. One whose class stays unknown gets a note.
async fn read_priority_classes(client: &Client, inventory: &mut Inventory) {
    let list = client.get(PRIORITY_CLASSES).await.ok().flatten().unwrap_or_default();
    for class in list["items"].as_array().into_iter().flatten() {
        let _ = inventory.add_priority_class(class);
    }
}

async fn read_limit_ranges(client: &Client, inventory: &mut Inventory) {
    let Ok(Some(list)) = client.get(LIMIT_RANGES).await else {
        inventory.notes.push("The cluster's LimitRanges cannot be listed, so they are not applied.".to_owned());
        return;
    };
    for range in list["items"].as_array().into_iter().flatten() {
        // The API server has validated it.
        let _ = inventory.add_limit_range(range);
    }
}

async fn read_what_peaks(client: &Client, input: &mut Input) -> anyhow::Result<()> {
    for versions in [&[POD_AUTOSCALERS][..], &CRON_JOBS] {
        for path in versions {
            if let Some(list) = client.get(path).await? {
                input.read_beneath("the cluster", &list.to_string())?;
                break;
            }
        }
    }
    Ok(())
}

pub async fn read_cloud(provider: Arc<dyn provider::Provider>, cluster: &Cluster) -> anyhow::Result<Cloud> {
    let nodes: Vec<_> = cluster.nodes.values().cloned().collect();
    provider::with_deadlines(provider, |_, _, _| {}).refresh(&nodes).await.context("cannot read the node groups")
}

/// Joins the provider's groups to those of `--node-groups`. With neither, it infers them.
pub fn complete(
    provided: Option<Cloud>,
    config: &mut Config,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> anyhow::Result<Cloud> {
    let specs: &mut [GroupSpec] = &mut config.groups;
    let groups: Vec<Group> = match provided {
        Some(mut cloud) => {
            groups::add_planned(&mut cloud, specs, notes);
            return Ok(cloud);
        }
        None if specs.is_empty() => groups::inferred(cluster, notes),
        None => groups::described(specs, cluster, notes).map_err(|cause| anyhow!("nodeGroups: {cause}"))?,
    };
    let gpu_label = (!config.limits.gpus.is_empty()).then(|| GPU_MODEL_LABEL.into());
    Ok(Cloud { groups: groups.into_iter().map(Arc::new).collect(), gpu_label, ..Cloud::default() })
}

/// A note for each kind that files hold, and that plays no part without its flag.
fn ignored_kinds(cluster: &Cluster, config: &Config) -> impl Iterator<Item = String> {
    let capacity = &config.capacity;
    let kinds = [
        (
            !cluster.requests.is_empty() && capacity.requests.is_none(),
            "ProvisioningRequests",
            "enable-provisioning-requests",
        ),
        (!cluster.buffers.is_empty() && !capacity.buffers, "CapacityBuffers", "capacity-buffer-pod-injection-enabled"),
        (!cluster.quotas.is_empty() && !capacity.quotas, "CapacityQuotas", "capacity-quotas-enabled"),
    ];
    let ignored = kinds.into_iter().filter(|(is_ignored, ..)| *is_ignored);
    ignored.map(|(_, kind, flag)| format!("{kind} are ignored without --{flag}."))
}
