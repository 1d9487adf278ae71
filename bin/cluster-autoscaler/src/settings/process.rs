//! The flags that say what to connect to, and how plans are carried out.

use std::{env, path::PathBuf, sync::Arc, time::Duration};

use cluster::{Client, Connection, EventOptions, LeaseOptions, RateLimit, Scope, Selection, StatusConfigMap};
use controller::{DrainSettings, HealthLimits};
use model::GroupOptions;
use provider::{ConfigError, ExternalExpander};

use super::{Invalid, limit};
use crate::flags::{Flags, Given};

const DEFAULT_MAX_GRACE_SECONDS: u32 = 600;
const SHORTEST_USUAL_NODE_AGE: Duration = Duration::from_secs(3600);
const OLDER_LOCKS: [&str; 4] = ["endpoints", "configmaps", "endpointsleases", "configmapsleases"];

impl Flags {
    /// What the flags ask for that will not happen.
    pub fn warnings(&self, given: &Given) -> Vec<String> {
        let mut warnings: Vec<String> = given.unsupported().collect();
        if self.expander_names().any(|name| name == "grpc") && !self.asks_grpc_expander() {
            let needs = "needs --grpc-expander-url and --grpc-expander-cert, and cannot follow random";
            warnings.push(format!("The grpc expander {needs}. It is left out of --expander."));
        }
        let lock = self.leader_elect_resource_lock.as_str();
        if self.leader_elect && OLDER_LOCKS.contains(&lock) {
            warnings.push(format!("--leader-elect-resource-lock={lock} is not supported. Only a Lease is held."));
        }
        if !self.max_node_age.is_zero() && self.max_node_age < SHORTEST_USUAL_NODE_AGE {
            warnings
                .push("--max-node-age is under an hour, so nodes are replaced all the time. m means minutes.".into());
        }
        warnings
    }

    /// Published manifests name a kubeconfig that is mounted only on some clusters.
    pub fn forget_missing_kubeconfig(&mut self) -> Option<PathBuf> {
        let in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        self.kubeconfig.take_if(|path| in_pod && path.try_exists().is_ok_and(|exists| !exists))
    }

    pub fn connection(&self) -> Connection {
        Connection {
            kubeconfig: self.kubeconfig.clone(),
            url: self.kubernetes.clone(),
            context: self.context.clone(),
            like_kubectl: self.context.is_some(),
            rate_limit: self.kube_client_qps.map(|per_second| RateLimit { per_second, burst: self.kube_client_burst }),
        }
    }

    pub fn selection(&self) -> Selection {
        let priority_namespace = self.expander_names().any(|n| n == "priority").then(|| self.namespace.clone());
        Selection { scope: Scope { priority_namespace }, extras: self.extra_kinds() }
    }

    /// `None` if no server is asked. Nothing is dialled yet.
    pub fn grpc_expander(&self) -> Result<Option<Arc<dyn ExternalExpander>>, ConfigError> {
        let cert = self.grpc_expander_cert.as_ref().filter(|_| self.asks_grpc_expander());
        cert.map(|cert| provider_externalgrpc::expander::connect(&self.grpc_expander_url, cert)).transpose()
    }

    pub fn provider_settings(&self) -> Result<provider::Settings, Invalid> {
        let variables = env::vars_os().map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Ok(provider::Settings {
            cloud_config: self.cloud_config.clone(),
            cluster_name: self.cluster_name.clone(),
            nodes: self.bounds()?,
            auto_discovery: self.node_group_auto_discovery.clone(),
            user_agent: self.user_agent.clone(),
            kubeconfig: self.kubeconfig.clone(),
            cloud_config_authoritative: self.clusterapi_cloud_config_authoritative,
            defaults: GroupOptions {
                utilization_threshold: Some(self.scale_down_utilization_threshold),
                gpu_utilization_threshold: Some(self.scale_down_gpu_utilization_threshold),
                unneeded_time: Some(self.scale_down_unneeded_time),
                unready_time: Some(self.scale_down_unready_time),
                provision_time: Some(self.max_node_provision_time),
                startup_time: Some(self.max_node_startup_time),
                ignore_daemonsets_utilization: Some(self.ignore_daemonsets_utilization),
                zero_or_max: false,
            },
            env: variables.flatten().collect(),
        })
    }

    pub fn controller_settings(&self) -> Result<controller::Settings, Invalid> {
        Ok(controller::Settings {
            dry_run: self.dry_run,
            react_to_pods: self.frequent_loops_enabled,
            search_timeout: self.scale_down_simulation_timeout,
            packing_timeout: self.max_binpacking_time.min(self.max_nodegroup_binpacking_duration),
            soft_taint_time: self.max_bulk_soft_taint_time,
            drain: self.drain_settings()?,
        })
    }

    pub(super) fn drain_settings(&self) -> Result<DrainSettings, Invalid> {
        let bands = &self.drain_priority_config;
        let invalid = |cause| Invalid::flag("drain-priority-config", bands, cause);
        if !bands.is_empty() && self.max_graceful_termination_sec.is_some() {
            return Err(invalid("it excludes --max-graceful-termination-sec"));
        }
        Ok(DrainSettings {
            cordon: self.cordon_node_before_terminating,
            delay_after_taint: self.node_delete_delay_after_taint,
            dynamic_delay_after_taint: self.dynamic_node_delete_delay_after_taint_enabled,
            max_eviction_time: self.max_pod_eviction_time,
            max_grace: limit(self.max_graceful_termination_sec.unwrap_or(DEFAULT_MAX_GRACE_SECONDS)).map(seconds),
            priority_bands: priority_bands(bands).map_err(invalid)?,
            evict_daemons_from_empty: self.daemonset_eviction_for_empty_nodes,
            evict_daemons_from_occupied: self.daemonset_eviction_for_occupied_nodes,
            deletion_delay_timeout: self.node_deletion_delay_timeout,
            batch_interval: self.node_deletion_batcher_interval,
        })
    }

    /// `None` if no leader is elected.
    pub fn lease_options(&self) -> Result<Option<LeaseOptions>, Invalid> {
        if !self.leader_elect || self.dry_run {
            return Ok(None);
        }
        let lock = self.leader_elect_resource_lock.as_str();
        if lock != "leases" && !OLDER_LOCKS.contains(&lock) {
            return Err(Invalid::flag("leader-elect-resource-lock", lock, "the only lock is leases"));
        }
        let options = LeaseOptions {
            namespace: self.namespace.clone(),
            name: self.leader_elect_resource_name.clone(),
            lease_duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        };
        options.validate().map_err(Invalid)?;
        Ok(Some(options))
    }

    pub fn status_config_map(&self, client: &Client) -> StatusConfigMap {
        StatusConfigMap::new(client, &self.namespace, &self.status_config_map_name)
    }

    pub fn health_limits(&self) -> HealthLimits {
        let Self { max_inactivity, max_failing_time, max_startup_time, .. } = *self;
        HealthLimits { max_inactivity, max_failing_time, max_startup_time }
    }

    pub fn event_options(&self) -> EventOptions {
        EventOptions {
            namespace: self.namespace.clone(),
            status_config_map: self.write_status_configmap.then(|| self.status_config_map_name.clone()),
            lease: self.leader_elect_resource_name.clone(),
            record_duplicates: self.record_duplicated_events,
        }
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

/// In order of priority.
fn priority_bands(text: &str) -> Result<Vec<(i32, Duration)>, &'static str> {
    let band = |pair: &str| {
        let (priority, grace) = pair.trim().split_once(':')?;
        Some((priority.parse().ok()?, seconds(grace.parse().ok()?)))
    };
    let bands: Option<Vec<_>> = text.split_terminator(',').map(band).collect();
    let mut bands = bands.ok_or("write priority:seconds pairs, as in 1000:120,0:60")?;
    bands.sort();
    if bands.windows(2).any(|pair| pair[0].0 == pair[1].0) { Err("a priority is there twice") } else { Ok(bands) }
}
