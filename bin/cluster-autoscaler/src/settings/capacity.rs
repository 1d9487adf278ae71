//! The flags about room ahead of pods, gangs and quotas.

use model::Kind;
use planner::{CapacityConfig, RequestConfig};

use crate::flags::Flags;

impl Flags {
    /// The headroom is left empty, since it comes from a file.
    pub(super) fn capacity_config(&self) -> CapacityConfig {
        CapacityConfig {
            headroom: Vec::new(),
            buffers: self.capacity_buffer_pod_injection_enabled,
            requests: self.enable_provisioning_requests.then(|| RequestConfig {
                initial_backoff: self.provisioning_request_initial_backoff_time,
                max_backoff: self.provisioning_request_max_backoff_time,
                processor_instance: self.check_capacity_processor_instance.clone(),
            }),
            quotas: self.capacity_quotas_enabled,
            expected_pods_limit: self.enable_proactive_scaleup.then_some(self.pod_injection_limit),
        }
    }

    /// The custom resources that the flags ask us to answer.
    pub fn answered_kinds(&self) -> Vec<Kind> {
        let has_buffers = self.capacity_buffer_controller_enabled || self.capacity_buffer_pod_injection_enabled;
        let kinds = [
            self.enable_provisioning_requests.then_some(Kind::ProvisioningRequest),
            has_buffers.then_some(Kind::CapacityBuffer),
            self.capacity_quotas_enabled.then_some(Kind::CapacityQuota),
        ];
        kinds.into_iter().flatten().collect()
    }

    pub fn reads_pod_templates(&self) -> bool {
        self.answered_kinds().iter().any(|kind| *kind != Kind::CapacityQuota)
    }

    /// The kinds that are read only because of a flag.
    pub(super) fn extra_kinds(&self) -> Vec<Kind> {
        let mut kinds = self.answered_kinds();
        if self.reads_pod_templates() {
            kinds.push(Kind::PodTemplate);
        }
        if self.read_pod_groups != Some(false) {
            kinds.extend(Kind::POD_GROUPS);
        }
        if self.enable_dynamic_resource_allocation {
            kinds.extend(Kind::DEVICES.into_iter().chain(Kind::DEVICE_DETAILS));
        }
        kinds
    }
}
