//! The settings that decisions read. Defaults are those of the flags.

use std::{str::FromStr, time::Duration};

use model::{GroupSpec, HeadroomSpec, Name, NodesFlag};

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

#[derive(Clone, Debug)]
pub struct Config {
    /// Where the priority expander's ConfigMap is.
    pub namespace: Name,
    pub scan_interval: Duration,
    /// `--node-groups`.
    pub groups: Vec<GroupSpec>,
    /// `--nodes`. An entry narrows the bounds of the group whose id is its `rest`.
    pub bounds: Vec<NodesFlag>,
    /// Plans as if every waiting time had run out and any number of nodes could go at once. Pods that no
    /// scheduler has judged count as pending. This is what `simulate` shows.
    pub skip_waiting: bool,
    pub pods: PodConfig,
    pub nodes: NodeConfig,
    pub health: HealthConfig,
    pub limits: Limits,
    pub scale_up: ScaleUpConfig,
    pub capacity: CapacityConfig,
    pub scale_down: ScaleDownConfig,
    pub blockers: BlockerConfig,
    pub evictions: crate::EvictionRules,
    /// A Deployment's only replica is moved by a rollout, which starts its successor first.
    pub surge_before_evict: bool,
    /// `None` turns it off.
    pub consolidation: Option<ConsolidationConfig>,
    pub retirement: RetirementConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespace: "kube-system".into(),
            scan_interval: Duration::from_secs(10),
            groups: Vec::new(),
            bounds: Vec::new(),
            skip_waiting: false,
            pods: PodConfig::default(),
            nodes: NodeConfig::default(),
            health: HealthConfig::default(),
            limits: Limits::default(),
            scale_up: ScaleUpConfig::default(),
            capacity: CapacityConfig::default(),
            scale_down: ScaleDownConfig::default(),
            blockers: BlockerConfig::default(),
            evictions: crate::EvictionRules::default(),
            surge_before_evict: false,
            consolidation: None,
            retirement: RetirementConfig::default(),
        }
    }
}

/// Which pods ask for a node.
#[derive(Clone, Debug)]
pub struct PodConfig {
    pub expendable_cutoff: i32,
    pub scale_up_delay: Duration,
    /// Empty allows all. Bound pods of other schedulers still hold their nodes.
    pub allowed_schedulers: Vec<String>,
    pub bypassed_schedulers: Vec<String>,
}

impl PodConfig {
    /// Whether the pod's priority is so low that it neither buys a node nor keeps one.
    pub(crate) fn is_expendable(&self, pod: &model::Pod) -> bool {
        pod.class.priority < self.expendable_cutoff
    }
}

impl Default for PodConfig {
    fn default() -> Self {
        Self {
            expendable_cutoff: -10,
            scale_up_delay: Duration::ZERO,
            allowed_schedulers: Vec::new(),
            bypassed_schedulers: Vec::new(),
        }
    }
}

/// How new nodes come up.
#[derive(Clone, Debug)]
pub struct NodeConfig {
    pub provision_time: Duration,
    pub startup_time: Duration,
    pub startup_taints: Vec<String>,
    pub startup_taint_prefixes: Vec<String>,
    pub status_taints: Vec<String>,
    /// How long what was learned from a group's nodes outlives the last of them.
    pub template_expiry: Duration,
    pub scale_from_unschedulable: bool,
}

impl Default for NodeConfig {
    fn default() -> Self {
        Self {
            provision_time: minutes(15),
            startup_time: minutes(15),
            startup_taints: Vec::new(),
            startup_taint_prefixes: Vec::new(),
            status_taints: Vec::new(),
            template_expiry: minutes(87_600 * 60),
            scale_from_unschedulable: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct HealthConfig {
    pub ok_unready_count: u32,
    pub max_unready_percentage: f64,
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
    pub backoff_reset: Duration,
    pub force_delete_failed: bool,
    pub force_delete_unregistered: bool,
    /// `--scale-up-from-zero`: `false` holds everything back while the cluster has no ready node.
    pub act_without_nodes: bool,
}

impl Default for HealthConfig {
    fn default() -> Self {
        Self {
            ok_unready_count: 3,
            max_unready_percentage: 45.0,
            initial_backoff: minutes(5),
            max_backoff: minutes(30),
            backoff_reset: minutes(180),
            force_delete_failed: false,
            force_delete_unregistered: false,
            act_without_nodes: true,
        }
    }
}

/// Limits on the whole cluster's capacity. Minimums only stop scale-down.
#[derive(Clone, Debug)]
pub struct Limits {
    pub max_nodes: Option<u32>,
    pub cores: Span,
    pub memory_gib: Span,
    /// By the value of the provider's GPU label.
    pub gpus: Vec<(Name, Span)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub min: i64,
    pub max: i64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_nodes: None,
            cores: Span { min: 0, max: 320_000 },
            memory_gib: Span { min: 0, max: 6_400_000 },
            gpus: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ScaleUpConfig {
    /// Ties that the chain leaves go to `least-cost`.
    pub expanders: Vec<Expander>,
    /// The most machines in one request.
    pub max_nodes_per_request: Option<u32>,
    pub enforce_min_size: bool,
    /// `None` turns it off.
    pub balancing: Option<Balancing>,
    /// Gives a group's reason for being skipped only to pods that would fit its nodes.
    pub simulate_skipped_groups: bool,
    /// With the time, it decides what the `random` expander picks.
    pub seed: u64,
    /// Nominates pending pods to the new nodes that were bought for them.
    pub steer_pods: bool,
}

impl Default for ScaleUpConfig {
    fn default() -> Self {
        Self {
            expanders: vec![Expander::LeastCost],
            max_nodes_per_request: Some(1000),
            enforce_min_size: false,
            balancing: None,
            simulate_skipped_groups: false,
            seed: 0,
            steer_pods: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expander {
    LeastCost,
    LeastWaste,
    LeastNodes,
    MostPods,
    Price,
    Priority,
    Random,
    /// A server is asked between decisions: see [`crate::Question`].
    Grpc,
}

impl FromStr for Expander {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name {
            "least-cost" => Self::LeastCost,
            "least-waste" => Self::LeastWaste,
            "least-nodes" => Self::LeastNodes,
            "most-pods" => Self::MostPods,
            "price" => Self::Price,
            "priority" => Self::Priority,
            "random" => Self::Random,
            "grpc" => Self::Grpc,
            _ => {
                let known = "least-cost, least-waste, least-nodes, most-pods, price, priority, grpc and random";
                return Err(format!("{name:?} is not an expander: there are {known}"));
            }
        })
    }
}

/// What may ask for room ahead of its pods, and whether CapacityQuotas limit it.
#[derive(Clone, Debug, Default)]
pub struct CapacityConfig {
    pub headroom: Vec<HeadroomSpec>,
    pub buffers: bool,
    /// `None` leaves ProvisioningRequests unanswered.
    pub requests: Option<RequestConfig>,
    pub quotas: bool,
    /// The most pods, pending and expected together, for which expected ones still get room. `None` expects none.
    pub expected_pods_limit: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct RequestConfig {
    /// The pause before a request without room is tried again. It doubles each time.
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
    /// If not empty, only the checks that name it are answered.
    pub processor_instance: String,
}

impl Default for RequestConfig {
    fn default() -> Self {
        Self { initial_backoff: minutes(1), max_backoff: minutes(10), processor_instance: String::new() }
    }
}

/// When two groups count as similar.
#[derive(Clone, Debug)]
pub struct Balancing {
    /// If not empty, these labels are all that is compared.
    pub labels: Vec<String>,
    pub ignored_labels: Vec<String>,
    pub memory_ratio: f64,
    pub allocatable_ratio: f64,
    pub free_ratio: f64,
}

impl Default for Balancing {
    fn default() -> Self {
        Self {
            labels: Vec::new(),
            ignored_labels: Vec::new(),
            memory_ratio: 0.015,
            allocatable_ratio: 0.05,
            free_ratio: 0.05,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ScaleDownConfig {
    pub enabled: bool,
    pub unready_enabled: bool,
    pub utilization_threshold: f64,
    pub gpu_utilization_threshold: f64,
    pub ignore_daemonsets_utilization: bool,
    pub ignore_mirror_pods_utilization: bool,
    pub unneeded_time: Duration,
    pub unready_time: Duration,
    pub delay_after_add: Duration,
    pub delay_after_delete: Duration,
    pub delay_after_failure: Duration,
    /// The three delays apply to each group on its own.
    pub delays_are_local: bool,
    /// How long a node whose removal failed is left alone.
    pub recheck_timeout: Duration,
    pub max_parallelism: u32,
    pub max_drain_parallelism: u32,
    /// Changes of the soft taint in one scan. Zero turns it off.
    pub max_soft_taints: u32,
    /// A soft taint younger than this restores a node's timer where no saved state does.
    pub soft_taint_ttl: Duration,
}

impl Default for ScaleDownConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            unready_enabled: true,
            utilization_threshold: 0.5,
            gpu_utilization_threshold: 0.5,
            ignore_daemonsets_utilization: false,
            ignore_mirror_pods_utilization: false,
            unneeded_time: minutes(10),
            unready_time: minutes(20),
            delay_after_add: minutes(10),
            delay_after_delete: Duration::ZERO,
            delay_after_failure: minutes(3),
            delays_are_local: false,
            recheck_timeout: minutes(5),
            max_parallelism: 10,
            max_drain_parallelism: 1,
            max_soft_taints: 10,
            soft_taint_ttl: Duration::ZERO,
        }
    }
}

/// Which pods keep their node.
#[derive(Clone, Debug)]
pub struct BlockerConfig {
    pub system_pods: bool,
    /// The age at which a kube-system pod without a budget stops blocking.
    pub system_pod_timeout: Duration,
    pub local_storage: bool,
    pub custom_controllers: bool,
    pub min_replicas: u32,
}

impl Default for BlockerConfig {
    fn default() -> Self {
        Self {
            system_pods: true,
            system_pod_timeout: minutes(60),
            local_storage: true,
            custom_controllers: true,
            min_replicas: 0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ConsolidationConfig {
    /// The least saving, as a share of the replaced nodes' price.
    pub min_saving: f64,
    /// An ordinary eviction counts as much as running an average pod for this long. A replacement has to earn that back
    /// within a day.
    pub eviction_cost: Duration,
    pub max_nodes_per_hour: Option<u32>,
    /// When a replacement may begin. Empty means always.
    pub hours: Vec<DailyWindow>,
    /// While nothing is proposed, only the first scan of each such period looks for a proposal. It is for replays, whose
    /// time would else go into finding nothing again.
    pub search_period: Option<Duration>,
}

impl Default for ConsolidationConfig {
    fn default() -> Self {
        Self {
            min_saving: 0.1,
            eviction_cost: minutes(4 * 60),
            max_nodes_per_hour: None,
            hours: Vec::new(),
            search_period: None,
        }
    }
}

/// Which nodes are replaced for their own sake, and at what pace. An entry of [`Config::groups`] may override the first two.
#[derive(Clone, Debug)]
pub struct RetirementConfig {
    /// Zero means no limit.
    pub max_node_age: Duration,
    pub replace_outdated: bool,
    /// How many nodes one replacement may take.
    pub max_parallelism: u32,
    /// It counts the nodes that are replaced for any cause.
    pub max_nodes_per_hour: Option<u32>,
    /// When a replacement may begin. Empty means always.
    pub hours: Vec<DailyWindow>,
}

impl Default for RetirementConfig {
    fn default() -> Self {
        Self {
            max_node_age: Duration::ZERO,
            replace_outdated: false,
            max_parallelism: 1,
            max_nodes_per_hour: None,
            hours: Vec::new(),
        }
    }
}

/// A part of each day in UTC, written `22:00-06:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DailyWindow {
    from_minute: i64,
    to_minute: i64,
}

impl DailyWindow {
    pub fn contains(self, time: model::Time) -> bool {
        let minute = (time.seconds() / 60).rem_euclid(24 * 60);
        let after_start = self.from_minute <= minute;
        let before_end = minute < self.to_minute;
        if self.from_minute < self.to_minute { after_start && before_end } else { after_start || before_end }
    }
}

impl FromStr for DailyWindow {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let minute = |clock: &str| {
            let (hours, minutes) = clock.trim().split_once(':')?;
            let hours: u8 = hours.parse().ok()?;
            let minutes: u8 = minutes.parse().ok()?;
            let total = i64::from(hours) * 60 + i64::from(minutes);
            (minutes < 60 && total <= 24 * 60).then_some(total)
        };
        match text.split_once('-').and_then(|(from, to)| minute(from).zip(minute(to))) {
            Some((from_minute, to_minute)) if from_minute != to_minute => Ok(Self { from_minute, to_minute }),
            _ => Err(format!("{text:?} is not a part of the day: write two different times in UTC, as in 22:00-06:00")),
        }
    }
}
