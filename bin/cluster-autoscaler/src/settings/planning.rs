//! The flags that decisions read.

use manifests::groups::GroupsFile;
use model::{GroupSpec, Name, NodesFlag, decode::SchedulerConfig};
use planner::{
    Balancing, BlockerConfig, Config, ConsolidationConfig, Expander, HealthConfig, Limits, NodeConfig, PodConfig,
    RetirementConfig, ScaleDownConfig, ScaleUpConfig, Span,
};
use provider::ConfigError;

use super::{Invalid, limit};
use crate::{flags::Flags, providers};

impl Flags {
    pub fn planner_config(&self, groups: Vec<GroupSpec>) -> Result<Config, Invalid> {
        if self.scan_interval.is_zero() {
            return Err(Invalid::flag("scan-interval", "0s", "it must be more than zero"));
        }
        let bounds = self.bounds()?;
        Ok(Config {
            namespace: self.namespace.as_str().into(),
            scan_interval: self.scan_interval,
            groups,
            bounds: if providers::has_own_bounds(self) { Vec::new() } else { bounds },
            skip_waiting: false,
            pods: self.pod_config()?,
            nodes: self.node_config(),
            health: self.health_config(),
            limits: self.limits()?,
            scale_up: self.scale_up_config()?,
            capacity: self.capacity_config(),
            scale_down: self.scale_down_config(),
            blockers: BlockerConfig {
                system_pods: self.skip_nodes_with_system_pods,
                system_pod_timeout: self.blocking_system_pod_distruption_timeout,
                local_storage: self.skip_nodes_with_local_storage,
                custom_controllers: self.skip_nodes_with_custom_controller_pods,
                min_replicas: self.min_replica_count,
            },
            evictions: self.drain_settings()?.eviction_rules(),
            surge_before_evict: self.surge_before_evict,
            consolidation: self.consolidation.then_some(self.consolidation_config()?),
            retirement: self.retirement_config()?,
        })
    }

    /// The settings of the flags, with all that `--node-groups` holds.
    pub fn whole_config(&self) -> anyhow::Result<Config> {
        let GroupsFile { node_groups, headroom } = self.groups_file()?;
        let mut config = self.planner_config(node_groups)?;
        config.capacity.headroom = headroom;
        Ok(config)
    }

    pub fn groups_file(&self) -> Result<GroupsFile, ConfigError> {
        let Some(path) = &self.node_groups else { return Ok(GroupsFile::default()) };
        manifests::groups::parse_file(&provider::read_text(path)?).map_err(|cause| ConfigError::in_file(path, cause))
    }

    pub fn scheduler_config(&self) -> Result<SchedulerConfig, ConfigError> {
        let Some(path) = &self.scheduler_config_file else { return Ok(SchedulerConfig::default()) };
        SchedulerConfig::parse(&provider::read_text(path)?).map_err(|cause| ConfigError::in_file(path, cause))
    }

    pub(super) fn bounds(&self) -> Result<Vec<NodesFlag>, Invalid> {
        self.nodes.iter().map(|text| text.parse().map_err(|cause| Invalid::flag("nodes", text, cause))).collect()
    }

    pub(super) fn expander_names(&self) -> impl Iterator<Item = &str> {
        self.expander.split(',').map(str::trim)
    }

    pub(super) fn asks_grpc_expander(&self) -> bool {
        let is_in_chain = self.expander_names().take_while(|name| *name != "random").any(|name| name == "grpc");
        is_in_chain && !self.grpc_expander_url.is_empty() && self.grpc_expander_cert.is_some()
    }

    fn pod_config(&self) -> Result<PodConfig, Invalid> {
        let (allowed, bypassed) = (&self.allowed_scheduler_names.0, &self.bypassed_scheduler_names.0);
        if let Some(name) = bypassed.iter().find(|name| !allowed.is_empty() && !allowed.contains(name)) {
            return Err(Invalid::flag("bypassed-scheduler-names", name, "it is not in --allowed-scheduler-names"));
        }
        Ok(PodConfig {
            expendable_cutoff: self.expendable_pods_priority_cutoff,
            scale_up_delay: self.new_pod_scale_up_delay,
            allowed_schedulers: allowed.clone(),
            bypassed_schedulers: bypassed.clone(),
        })
    }

    fn node_config(&self) -> NodeConfig {
        NodeConfig {
            provision_time: self.max_node_provision_time,
            startup_time: self.max_node_startup_time,
            startup_taints: [&self.startup_taint[..], &self.ignore_taint[..]].concat(),
            startup_taint_prefixes: self.startup_taint_prefix.clone(),
            status_taints: self.status_taint.clone(),
            template_expiry: self.node_info_cache_expire_time,
            scale_from_unschedulable: self.scale_from_unschedulable,
        }
    }

    fn health_config(&self) -> HealthConfig {
        HealthConfig {
            ok_unready_count: self.ok_total_unready_count,
            max_unready_percentage: self.max_total_unready_percentage,
            initial_backoff: self.initial_node_group_backoff_duration,
            max_backoff: self.max_node_group_backoff_duration,
            backoff_reset: self.node_group_backoff_reset_timeout,
            force_delete_failed: self.force_delete_failed_nodes,
            force_delete_unregistered: self.force_delete_unregistered_nodes,
            act_without_nodes: self.scale_up_from_zero,
        }
    }

    fn limits(&self) -> Result<Limits, Invalid> {
        let total = |flag, text: &str| span(text).map_err(|cause| Invalid::flag(flag, text, cause));
        let gpus = |text: &String| gpu_span(text).map_err(|cause| Invalid::flag("gpu-total", text, cause));
        Ok(Limits {
            max_nodes: limit(self.max_nodes_total),
            cores: total("cores-total", &self.cores_total)?,
            memory_gib: total("memory-total", &self.memory_total)?,
            gpus: self.gpu_total.iter().map(gpus).collect::<Result<_, _>>()?,
        })
    }

    fn scale_up_config(&self) -> Result<ScaleUpConfig, Invalid> {
        if self.estimator != "binpacking" {
            return Err(Invalid::flag("estimator", &self.estimator, "the only estimator is binpacking"));
        }
        Ok(ScaleUpConfig {
            expanders: self.expanders().map_err(|cause| Invalid::flag("expander", &self.expander, cause))?,
            max_nodes_per_request: limit(self.max_nodes_per_scaleup),
            steer_pods: self.steer_pods,
            enforce_min_size: self.enforce_node_group_min_size,
            balancing: self.balance_similar_node_groups.then(|| Balancing {
                labels: self.balancing_label.clone(),
                ignored_labels: self.balancing_ignore_label.clone(),
                memory_ratio: self.memory_difference_ratio,
                allocatable_ratio: self.max_allocatable_difference_ratio,
                free_ratio: self.max_free_difference_ratio,
            }),
            simulate_skipped_groups: self.scaleup_simulation_for_skipped_node_groups_enabled,
            ..ScaleUpConfig::default()
        })
    }

    fn expanders(&self) -> Result<Vec<Expander>, String> {
        let mut chain = Vec::new();
        for name in self.expander_names().filter(|name| *name != "grpc" || self.asks_grpc_expander()) {
            let expander = name.parse()?;
            if chain.contains(&expander) {
                return Err(format!("{name} is there twice"));
            }
            if chain.contains(&Expander::Random) {
                return Err(format!("random leaves no choice to {name}, so it must come last"));
            }
            chain.push(expander);
        }
        Ok(if chain.is_empty() { ScaleUpConfig::default().expanders } else { chain })
    }

    fn scale_down_config(&self) -> ScaleDownConfig {
        ScaleDownConfig {
            enabled: self.scale_down_enabled,
            unready_enabled: self.scale_down_unready_enabled,
            utilization_threshold: self.scale_down_utilization_threshold,
            gpu_utilization_threshold: self.scale_down_gpu_utilization_threshold,
            ignore_daemonsets_utilization: self.ignore_daemonsets_utilization,
            ignore_mirror_pods_utilization: self.ignore_mirror_pods_utilization,
            unneeded_time: self.scale_down_unneeded_time,
            unready_time: self.scale_down_unready_time,
            delay_after_add: self.scale_down_delay_after_add,
            delay_after_delete: self.scale_down_delay_after_delete,
            delay_after_failure: self.scale_down_delay_after_failure,
            delays_are_local: self.scale_down_delay_type_local,
            recheck_timeout: self.unremovable_node_recheck_timeout,
            max_parallelism: self.max_scale_down_parallelism.unwrap_or(self.max_empty_bulk_delete),
            max_drain_parallelism: self.max_drain_parallelism,
            max_soft_taints: self.max_bulk_soft_taint_count,
            soft_taint_ttl: self.node_deletion_candidate_ttl,
        }
    }

    fn retirement_config(&self) -> Result<RetirementConfig, Invalid> {
        if self.max_retirement_parallelism == 0 {
            return Err(Invalid::flag("max-retirement-parallelism", 0, "it must be at least 1"));
        }
        model::check_max_node_age(self.max_node_age)
            .map_err(|cause| Invalid::flag("max-node-age", format!("{:?}", self.max_node_age), cause))?;
        let pace = self.consolidation_config()?;
        Ok(RetirementConfig {
            max_node_age: self.max_node_age,
            replace_outdated: self.replace_outdated_nodes,
            max_parallelism: self.max_retirement_parallelism,
            max_nodes_per_hour: pace.max_nodes_per_hour,
            hours: pace.hours,
        })
    }

    fn consolidation_config(&self) -> Result<ConsolidationConfig, Invalid> {
        let min_saving = self.consolidation_min_saving;
        if !(0.0..1.0).contains(&min_saving) {
            return Err(Invalid::flag("consolidation-min-saving", min_saving, "write a share below 1: 0.1 is 10%"));
        }
        let window = |text: &String| text.parse().map_err(|cause| Invalid::flag("consolidation-hours", text, cause));
        Ok(ConsolidationConfig {
            min_saving,
            eviction_cost: self.consolidation_eviction_cost,
            max_nodes_per_hour: limit(self.consolidation_max_nodes_per_hour),
            hours: self.consolidation_hours.0.iter().map(window).collect::<Result<_, _>>()?,
            search_period: None,
        })
    }
}

fn span(text: &str) -> Result<Span, &'static str> {
    let numbers = text.split_once(':').and_then(|(min, max)| min.parse().ok().zip(max.parse().ok()));
    match numbers.ok_or("write two whole numbers as min:max")? {
        (..0, _) => Err("the minimum is negative"),
        (min, max) if max < min => Err("the maximum is below the minimum"),
        (min, max) => Ok(Span { min, max }),
    }
}

fn gpu_span(text: &str) -> Result<(Name, Span), &'static str> {
    let (model, bounds) = text.split_once(':').filter(|(_, rest)| rest.contains(':')).ok_or("write model:min:max")?;
    Ok((model.into(), span(bounds)?))
}
