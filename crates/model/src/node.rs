use std::sync::Arc;

use crate::{DevicePool, Labels, Name, NodeFeatures, Resources, Taint, Time, well_known};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Name,
    pub uid: Name,
    /// Empty where nothing sets it.
    pub provider_id: Name,
    pub created: Time,
    pub labels: Labels,
    /// Kept whole, because providers may tell their nodes by them.
    pub annotations: Labels,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub capacity: Arc<Resources>,
    pub allocatable: Arc<Resources>,
    /// By its conditions and the taints that mirror them. The planner applies further tests.
    pub ready: bool,
    pub suspended: bool,
    /// IP addresses, internal ones first.
    pub addresses: Vec<Name>,
    pub system_uuid: Name,
    pub volumes_attached: u32,
    /// `None` for a planned node of which nothing is known. That is taken to have them all.
    pub features: Option<NodeFeatures>,
    /// What a node that is starting or planned will publish. A decoded Node has none: its devices are in ResourceSlices.
    pub expected_devices: Vec<DevicePool>,
}

impl Node {
    pub fn taint(&self, key: &str) -> Option<&Taint> {
        self.taints.iter().find(|taint| &*taint.key == key)
    }

    pub fn has_deletion_taint(&self) -> bool {
        self.taint(well_known::DELETION_TAINT).is_some()
    }

    /// Whether it has the taint of a removal, or the annotation that is written with that.
    pub fn has_removal_marks(&self) -> bool {
        self.has_deletion_taint() || self.annotations.get(well_known::CORDONED).is_some()
    }

    pub fn scale_down_disabled(&self) -> bool {
        let is_set = |key| self.annotations.get(key) == Some("true");
        is_set(well_known::SCALE_DOWN_DISABLED) || is_set(well_known::DO_NOT_DISRUPT)
    }

    /// Whether an operator has asked for it to be replaced.
    pub fn is_retired(&self) -> bool {
        self.annotations.get(well_known::RETIRE).and_then(crate::parse_go_bool) == Some(true)
    }

    /// Whether another controller has asked for time before the machine goes.
    pub fn delays_deletion(&self) -> bool {
        self.annotations.iter().any(|(key, _)| key.starts_with(well_known::DELAY_DELETION_PREFIX))
    }

    /// When an autoscaler was about to ask the cloud to delete this node's machine.
    pub fn deletion_requested(&self) -> Option<Time> {
        self.annotations.get(well_known::DELETION_REQUESTED)?.parse().ok().map(Time::from_seconds)
    }
}
