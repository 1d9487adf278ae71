//! The flags that have an effect. The help shows the first sentence about each.

use std::{path::PathBuf, time::Duration};

use report::StatusFormat;

use super::{Effect, Given, LogFormat, Row, Section, value::List};
use crate::settings::Invalid;

/// The compiler reports a flag that nothing reads, as an unused field.
macro_rules! flags {
    ($(
        $title:literal, plans: $plans:literal {
            $($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:literal,)*
        }
    )*) => {
        /// The value of every flag that has an effect.
        pub struct Flags {
            $($(pub $field: $type,)*)*
        }

        impl Flags {
            pub fn new(given: &Given) -> Result<Self, Invalid> {
                Ok(Self { $($($field: given.get(stringify!($field), $default)?,)*)* })
            }
        }

        pub(super) const ROWS: &[Row] = &[$($(
            Row::new::<$type>(
                stringify!($field),
                $default,
                Effect::Works(Section { title: $title, plans: $plans }),
                concat!($($help),+),
            ),
        )*)*];
    };
}

flags! {
    "Provider", plans: false {
        /// The cloud: aws, clusterapi, externalgrpc, hetzner, kce, magnum, tencentcloud or vsphere.
        cloud_provider: Option<String> = "",
        /// The provider's configuration.
        cloud_config: Option<PathBuf> = "",
        /// The cluster's name or id, for providers that need it.
        cluster_name: String = "",
        /// A rule by which the provider finds groups. Its page gives the syntax.
        node_group_auto_discovery: Vec<String> = "",
        /// Bounds, prices and templates of groups, and headroom. The first three override what the provider says.
        node_groups: Option<PathBuf> = "",
        /// Cluster API: with no `--cloud-config`, the management cluster is the one that this pod runs in, whatever
        /// `--kubeconfig` says.
        clusterapi_cloud_config_authoritative: bool = "false",
        /// The User-Agent of calls to the cloud.
        user_agent: String = "cluster-autoscaler",
    }
    "Cluster", plans: false {
        /// The kubeconfig to use. Without it, the controller uses `--kubernetes` or the pod's service account.
        kubeconfig: Option<PathBuf> = "",
        /// The kubeconfig's context to use.
        context: Option<String> = "",
        /// The API server's URL, where there is no kubeconfig.
        kubernetes: Option<String> = "",
        /// Calls to the API server per second. There is no limit unless it is given, and never one on the Lease or
        /// the status ConfigMap.
        kube_client_qps: Option<f64> = "",
        /// Calls that may exceed `--kube-client-qps` in a burst.
        kube_client_burst: u32 = "10",
        /// The cluster's KubeSchedulerConfiguration, whose profiles are then simulated. It is read once.
        scheduler_config_file: Option<PathBuf> = "",
    }
    "General", plans: true {
        /// The autoscaler's namespace. It holds the status ConfigMap, the priority ConfigMap and the Lease.
        namespace: String = "kube-system",
        /// The time between reads of the cloud. It also paces the search for unneeded nodes.
        scan_interval: Duration = "10s",
        /// A group and its bounds, as min:max:id. The provider's page says what may follow the id.
        nodes: Vec<String> = "",
        /// The most nodes in the cluster. Nodes in no group count too. 0 means no limit.
        max_nodes_total: u32 = "0",
        /// The least and the most cores in the cluster, as min:max.
        cores_total: String = "0:320000",
        /// The least and the most GiB of memory in the cluster, as min:max.
        memory_total: String = "0:6400000",
        /// The least and the most GPUs of a model, as model:min:max. The model is the value of the provider's GPU
        /// label.
        gpu_total: Vec<String> = "",
    }
    "Scale-up", plans: true {
        /// How groups are chosen. A chain, separated by commas, of least-cost, least-waste, least-nodes, most-pods,
        /// price, priority, grpc and random.
        expander: String = "least-cost",
        /// The `host:port` of the `grpc` expander's server.
        grpc_expander_url: String = "",
        /// The PEM file that this server's certificate is checked against.
        grpc_expander_cert: Option<PathBuf> = "",
        /// Spread new nodes over groups that are alike.
        balance_similar_node_groups: bool = "false",
        /// Groups are alike if these labels are equal. Nothing else is compared.
        balancing_label: Vec<String> = "",
        /// A label in which groups may differ and still be alike.
        balancing_ignore_label: Vec<String> = "",
        /// The share by which the memory of groups that are alike may differ.
        memory_difference_ratio: f64 = "0.015",
        /// The share by which their allocatable resources may differ.
        max_allocatable_difference_ratio: f64 = "0.05",
        /// The share by which the room on their new nodes may differ.
        max_free_difference_ratio: f64 = "0.05",
        /// Grow a group that is below its minimum, even with no pod pending.
        enforce_node_group_min_size: bool = "false",
        /// Nominate each pending pod to the new node that it was packed onto, so that the scheduler follows the plan.
        /// Kubernetes does not endorse this. The role needs patch on pods/status.
        steer_pods: bool = "false",
        /// The most machines in one request to the cloud. 0 means no limit.
        max_nodes_per_scaleup: u32 = "1000",
        /// How old a pod must be before a node is bought for it.
        new_pod_scale_up_delay: Duration = "0s",
        /// A pod of lower priority neither gets a new node nor keeps one.
        expendable_pods_priority_cutoff: i32 = "-10",
        /// If given, only pods of these schedulers get new nodes.
        allowed_scheduler_names: List = "",
        /// Pods of these schedulers count as pending before the scheduler has judged them.
        bypassed_scheduler_names: List = "",
        /// Say why a group cannot grow only to pods that would fit its nodes.
        scaleup_simulation_for_skipped_node_groups_enabled: bool = "false",
        /// With false, nothing is done while the cluster has no ready node. It has no bearing on empty groups.
        scale_up_from_zero: bool = "true",
        /// Decide as soon as a pod turns unschedulable. With false, it waits for the next scan.
        frequent_loops_enabled: bool = "true",
        /// After this long, the best packing so far is bought.
        max_binpacking_time: Duration = "5m",
        /// The same. The shorter of the two counts.
        max_nodegroup_binpacking_duration: Duration = "10s",
        /// Only binpacking exists.
        estimator: String = "binpacking",
    }
    "Capacity", plans: true {
        /// Answer ProvisioningRequests. A pod that consumes one then buys no node of its own.
        enable_provisioning_requests: bool = "false",
        /// The pause before a request that found no room is tried again. It doubles each time.
        provisioning_request_initial_backoff_time: Duration = "1m",
        /// The longest such pause.
        provisioning_request_max_backoff_time: Duration = "10m",
        /// Answer only the `check-capacity` requests that name this instance.
        check_capacity_processor_instance: String = "",
        /// Fill in the status of CapacityBuffers.
        capacity_buffer_controller_enabled: bool = "false",
        /// Pass a buffer's template through admission, by a dry run of a pod's creation.
        capacity_buffer_pod_dry_run_enabled: bool = "true",
        /// Buy and keep the room that the status of CapacityBuffers asks for.
        capacity_buffer_pod_injection_enabled: bool = "false",
        /// Let CapacityQuotas limit purchases, and fill in their status.
        capacity_quotas_enabled: bool = "false",
        /// Buy also for the pods that the controller of a pending pod has yet to make.
        enable_proactive_scaleup: bool = "false",
        /// Such pods count only until they and the pending ones are this many.
        pod_injection_limit: u32 = "5000",
        /// Read the PodGroups of gangs, for their minimum size. Unless it is given, they are read where the role happens
        /// to allow that.
        read_pod_groups: Option<bool> = "",
        /// Read the devices and claims of dynamic resource allocation, where the cluster serves them and the role allows it.
        enable_dynamic_resource_allocation: bool = "true",
    }
    "New nodes", plans: true {
        /// How long a machine may take to join. After that it is deleted, and its group backs off.
        max_node_provision_time: Duration = "15m",
        /// How long a node that has joined may take to become ready.
        max_node_startup_time: Duration = "15m",
        /// The key of a taint that a node has while it starts.
        startup_taint: Vec<String> = "",
        /// The same, under its older name.
        ignore_taint: Vec<String> = "",
        /// The same, for every key that begins with this.
        startup_taint_prefix: Vec<String> = "",
        /// The key of a taint that describes a passing state. New nodes are expected without it.
        status_taint: Vec<String> = "",
        /// Expect new nodes to be schedulable, even if their template is cordoned.
        scale_from_unschedulable: bool = "false",
        /// How long what was learned from a group's nodes outlives the last of them.
        node_info_cache_expire_time: Duration = "87600h",
    }
    "Failures", plans: true {
        /// How long a group is left alone after it first fails to make a machine.
        initial_node_group_backoff_duration: Duration = "5m",
        /// That time doubles with each failure, up to this.
        max_node_group_backoff_duration: Duration = "30m",
        /// How long a group's failures are remembered.
        node_group_backoff_reset_timeout: Duration = "3h",
        /// With a larger percentage of unready nodes, the cluster or a group is unhealthy.
        max_total_unready_percentage: f64 = "45",
        /// This many unready nodes never make it unhealthy.
        ok_total_unready_count: u32 = "3",
        /// Delete machines whose creation failed, even below the group's minimum.
        force_delete_failed_nodes: bool = "false",
        /// Delete machines that never joined, even below the group's minimum.
        force_delete_unregistered_nodes: bool = "false",
    }
    "Scale-down", plans: true {
        /// Remove nodes that are not needed.
        scale_down_enabled: bool = "true",
        /// A node may go if this share of it or less is requested. The larger of CPU and memory counts.
        scale_down_utilization_threshold: f64 = "0.5",
        /// The same for a node with GPUs, where only they count.
        scale_down_gpu_utilization_threshold: f64 = "0.5",
        /// Leave DaemonSet pods out of a node's utilization.
        ignore_daemonsets_utilization: bool = "false",
        /// Leave static pods out of a node's utilization.
        ignore_mirror_pods_utilization: bool = "false",
        /// How long a node must be unneeded before it goes.
        scale_down_unneeded_time: Duration = "10m",
        /// Remove unneeded nodes that are not ready.
        scale_down_unready_enabled: bool = "true",
        /// How long such a node must be unneeded before it goes.
        scale_down_unready_time: Duration = "20m",
        /// The pause in removals after a scale-up.
        scale_down_delay_after_add: Duration = "10m",
        /// The pause in removals after a removal.
        scale_down_delay_after_delete: Duration = "0s",
        /// The pause in removals after a removal has failed.
        scale_down_delay_after_failure: Duration = "3m",
        /// Apply those three pauses to each group on its own.
        scale_down_delay_type_local: bool = "false",
        /// How long a node whose removal failed is left alone.
        unremovable_node_recheck_timeout: Duration = "5m",
        /// The most nodes that are removed at once. If it is not given, `--max-empty-bulk-delete` counts.
        max_scale_down_parallelism: Option<u32> = "",
        /// The same, under its older name.
        max_empty_bulk_delete: u32 = "10",
        /// The most nodes that are drained at once.
        max_drain_parallelism: u32 = "1",
        /// A search for unneeded nodes that takes longer is given up until the next scan.
        scale_down_simulation_timeout: Duration = "30s",
        /// The most nodes that get or lose the soft taint in one scan. 0 turns soft taints off.
        max_bulk_soft_taint_count: u32 = "10",
        /// The most time that this may take in one scan.
        max_bulk_soft_taint_time: Duration = "3s",
        /// With no saved state, a soft taint younger than this says since when its node is unneeded.
        node_deletion_candidate_ttl: Duration = "0s",
        /// A pod in kube-system that has no disruption budget keeps its node.
        skip_nodes_with_system_pods: bool = "true",
        /// The age at which such a pod stops keeping its node. The misspelling is part of the name.
        blocking_system_pod_distruption_timeout: Duration = "1h",
        /// A pod with a hostPath, or an emptyDir on disk, keeps its node.
        skip_nodes_with_local_storage: bool = "true",
        /// A pod whose controller is not built into Kubernetes keeps its node.
        skip_nodes_with_custom_controller_pods: bool = "true",
        /// A pod keeps its node if its ReplicaSet or ReplicationController wants fewer replicas than this.
        min_replica_count: u32 = "0",
        /// Move a Deployment's only replica by a rollout restart, which starts its successor first, even if a budget allows
        /// no eviction. The role needs get and update on deployments.
        surge_before_evict: bool = "false",
    }
    "Consolidation", plans: true {
        /// Replace nodes by a cheaper set.
        consolidation: bool = "false",
        /// The least saving, as a share of the price of the replaced nodes.
        consolidation_min_saving: f64 = "0.1",
        /// An eviction counts as much as running an average pod for this long, and a replacement must earn that back
        /// within a day. Longer is calmer, and shorter is cheaper.
        consolidation_eviction_cost: Duration = "4h",
        /// The most nodes that are replaced in an hour, for any cause. 0 means no limit.
        consolidation_max_nodes_per_hour: u32 = "0",
        /// The parts of the day, in UTC, in which a replacement for any cause may begin, as in 22:00-06:00.
        /// Without it, any time.
        consolidation_hours: List = "",
    }
    "Retirement", plans: true {
        /// Replace nodes that are older than this, as in 720h. 0 means no limit.
        max_node_age: Duration = "0s",
        /// Replace nodes that no longer match their group's template.
        replace_outdated_nodes: bool = "false",
        /// The most retired, outdated or expired nodes that are replaced together.
        max_retirement_parallelism: u32 = "1",
    }
    "Draining", plans: false {
        /// Cordon a node as well as tainting it.
        cordon_node_before_terminating: bool = "true",
        /// The pause between tainting a node and draining it.
        node_delete_delay_after_taint: Duration = "5s",
        /// Pause instead for twice the longest time that a taint took to show in the last hour.
        dynamic_node_delete_delay_after_taint_enabled: bool = "false",
        /// How long a drain waits for a budget, or for a successor to turn ready.
        max_pod_eviction_time: Duration = "2m",
        /// The longest grace period of an evicted pod, in seconds. It is 600 unless given. 0 leaves each pod its own.
        max_graceful_termination_sec: Option<u32> = "",
        /// Evict pods in bands of rising priority, as priority:seconds,priority:seconds. The seconds are the band's
        /// longest grace period. It excludes `--max-graceful-termination-sec`.
        drain_priority_config: String = "",
        /// Evict DaemonSet pods from an empty node before it goes.
        daemonset_eviction_for_empty_nodes: bool = "false",
        /// Evict DaemonSet pods in a drain.
        daemonset_eviction_for_occupied_nodes: bool = "true",
        /// The longest wait for delay-deletion annotations to go, and for volumes to detach.
        node_deletion_delay_timeout: Duration = "2m",
        /// How long a group's deletions are gathered for one call to the cloud.
        node_deletion_batcher_interval: Duration = "0s",
    }
    "Process", plans: false {
        /// Report what would be done, and write nothing to cluster or cloud.
        dry_run: bool = "false",
        /// Where /metrics and /health-check are served.
        address: String = ":8085",
        /// /health-check fails after this long without a decision being tried.
        max_inactivity: Duration = "10m",
        /// /health-check fails after this long without a good decision.
        max_failing_time: Duration = "15m",
        /// Until the first good decision, it allows this long, if that is longer.
        max_startup_time: Duration = "20m",
        /// Export the `node_group_*` metrics.
        emit_per_nodegroup_metrics: bool = "false",
        /// Keep the status ConfigMap. With false there are no events about it, and timers start again at a restart.
        write_status_configmap: bool = "true",
        /// The name of the status ConfigMap.
        status_config_map_name: String = "cluster-autoscaler-status",
        /// The format of the status ConfigMap. Text is the older one.
        status_format: StatusFormat = "yaml",
        /// Write an event again within five minutes of one like it.
        record_duplicated_events: bool = "false",
    }
    "Leader election", plans: false {
        /// Act only while holding the Lease.
        leader_elect: bool = "true",
        /// The name of the Lease.
        leader_elect_resource_name: String = "cluster-autoscaler",
        /// The kind of lock. It is always a Lease, and the older kinds get a warning.
        leader_elect_resource_lock: String = "leases",
        /// How long a standby waits after the last renewal that it saw.
        leader_elect_lease_duration: Duration = "15s",
        /// A leader that cannot renew for this long exits.
        leader_elect_renew_deadline: Duration = "10s",
        /// The pause between attempts to win or renew the Lease.
        leader_elect_retry_period: Duration = "2s",
    }
    "Logging", plans: false {
        /// How much is logged. 4 adds details, and 6 everything. Commands log only warnings at 0.
        v: u32 = "0",
        /// The format of the log.
        logging_format: LogFormat = "text",
        /// With false, the log goes to `--log-file`, and only errors to standard error.
        logtostderr: bool = "true",
        /// The file to append the log to. It needs `--logtostderr=false`.
        log_file: Option<PathBuf> = "",
        /// Copy all that goes to that file to standard error.
        alsologtostderr: bool = "false",
    }
}
