//! Flags that are accepted so that existing manifests go on working, but that nothing reads.

use std::time::Duration;

use super::{Effect, Row, value::List};

macro_rules! unused {
    ($($effect:ident { $($(#[doc = $help:literal])* $field:ident: $type:ty = $default:literal,)* })*) => {
        pub(super) const ROWS: &[Row] =
            &[$($(Row::new::<$type>(stringify!($field), $default, Effect::$effect, concat!($($help),*)),)*)*];
    };
}

unused! {
    Always {
        /// Every decision serves all pending pods, across groups.
        salvo_scale_up: bool = "false",
        /// There are no rounds to limit.
        salvo_scale_up_budget: Duration = "1m",
        /// A new node is expected to run every DaemonSet that admits it.
        force_ds: bool = "false",
        /// Requests to different groups are sent together.
        parallel_scale_up: bool = "false",
        /// One decision answers up to 32 ProvisioningRequests.
        check_capacity_batch_processing: bool = "false",
    }
    Missing {
        /// No node group is created or deleted.
        async_node_groups: bool = "false",
        /// /snapshotz is not served: use the `snapshot` command.
        debugging_snapshot_enabled: bool = "false",
        /// The metric node_removal_latency_seconds is not exported.
        node_removal_latency_tracking_enabled: bool = "false",
    }
    Inert {
        add_dir_header: bool = "false",
        alsologtostderrthreshold: String = "INFO",
        aws_use_static_instance_list: bool = "false",
        bulk_mig_instances_listing_enabled: bool = "false",
        check_capacity_provisioning_request_batch_timebox: Duration = "10s",
        check_capacity_provisioning_request_max_batch_size: i64 = "10",
        cloud_provider_gce_l7lb_src_cidrs: String = "",
        cloud_provider_gce_lb_src_cidrs: String = "",
        cluster_snapshot_parallelism: i64 = "16",
        enable_csi_node_aware_scheduling: bool = "false",
        enable_graceful_degradation: bool = "false",
        enable_inter_pod_affinity_hostname_fast_path: bool = "false",
        fastpath_binpacking_enabled: bool = "false",
        feature_gates: List = "",
        gce_concurrent_refreshes: i64 = "1",
        gce_expander_ephemeral_storage_support: bool = "true",
        gce_mig_instances_min_refresh_wait_time: Duration = "5s",
        kube_api_content_type: String = "",
        leader_elect_resource_namespace: String = "",
        legacy_stderr_threshold_behavior: bool = "false",
        log_backtrace_at: String = "",
        log_dir: String = "",
        log_file_max_size: i64 = "1800",
        log_flush_frequency: Duration = "5s",
        log_json_info_buffer_size: String = "0",
        log_json_split_stream: bool = "false",
        log_text_info_buffer_size: String = "0",
        log_text_split_stream: bool = "false",
        max_autoprovisioned_node_group_count: i64 = "15",
        max_node_skip_eval_time_tracker_enabled: bool = "false",
        node_autoprovisioning_enabled: bool = "false",
        one_output: bool = "false",
        parallel_drain: bool = "true",
        pending_pods_batching_timeout: Duration = "4m",
        predicate_parallelism: i64 = "4",
        profiling: bool = "false",
        provisioning_request_max_backoff_cache_size: i64 = "1000",
        regional: bool = "false",
        scale_down_candidates_pool_min_count: i64 = "50",
        scale_down_candidates_pool_ratio: f64 = "0.1",
        scale_down_non_empty_candidates_count: i64 = "30",
        scheduler_verbosity: i64 = "0",
        skip_headers: bool = "false",
        skip_log_headers: bool = "false",
        stderrthreshold: String = "INFO",
        vmodule: String = "",
    }
}
