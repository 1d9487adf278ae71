//! The file: a header, and then a frame for each second in which something changed. Each is a line of JSON.

use std::{collections::BTreeMap, ops::Not};

use model::{
    Group, GroupSpec, HeadroomSpec, Interner, Kind, Labels, Name, Pod, Resources, Template, Time,
    decode::{Body, Decoded, decode},
};
use report::Recorded;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

pub(crate) const KIND: &str = "ClusterAutoscalerRecording";
pub(crate) const VERSION: u32 = 1;

/// The kinds that are kept as objects. All others show only in the workloads.
pub(crate) const OBJECT_KINDS: [Kind; 4] =
    [Kind::Namespace, Kind::ConfigMap, Kind::DaemonSet, Kind::PodDisruptionBudget];

pub struct Recording {
    pub header: Header,
    /// In order of time, and never empty.
    pub(crate) frames: Vec<Frame>,
    /// What a reader of the results should know, in sentences.
    pub notes: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    pub(crate) kind: String,
    pub(crate) version: u32,
    /// The release that wrote it.
    release: String,
    pub time: Time,
    /// The flags that bear on plans, each with its values.
    pub flags: BTreeMap<String, Vec<String>>,
    pub node_groups: Vec<GroupSpec>,
    pub headroom: Vec<HeadroomSpec>,
    pub gpu_label: Option<Name>,
    pub pool_labels: Vec<Name>,
}

impl Header {
    pub fn new(time: Time) -> Self {
        let release = env!("CARGO_PKG_VERSION").to_owned();
        Self { kind: KIND.to_owned(), version: VERSION, release, time, ..Self::default() }
    }
}

/// What has changed since the last frame.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Frame {
    /// Seconds since the header's time.
    pub(crate) at: u32,
    /// New and changed groups, without their machines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) groups: Vec<Group>,
    /// Only in the first frame.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) nodes: Vec<FirstNode>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) objects: Vec<Object>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) removed: Vec<Removed>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) workloads: Vec<Workload>,
    /// By workload. Zero ends a workload, whose id is not used again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) replicas: BTreeMap<WorkloadId, u32>,
    /// How many pods ended and were replaced, not counting those that an autoscaler drained.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) restarts: BTreeMap<WorkloadId, u32>,
    /// How many seconds a workload's first new pod took from getting a node to being ready.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) startups: BTreeMap<WorkloadId, u32>,
    /// How many seconds a workload's first ready replica to be deleted took to leave its node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) shutdowns: BTreeMap<WorkloadId, u32>,
    /// The groups' real sizes, and the pods that were drained. They are for comparison, and are not played.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) sizes: BTreeMap<Name, u32>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) evictions: u32,
    /// Each is written when it is first seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) left_out: Vec<LeftOut>,
    /// For how many seconds some watch was broken.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) blind: u32,
}

/// What a cluster may use, and a recording does not hold.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LeftOut {
    ResourceClaims,
    Gangs,
    CapacityObjects,
}

impl LeftOut {
    pub fn note(self) -> &'static str {
        match self {
            Self::ResourceClaims => {
                "Pods are played without their resource claims, so nodes with devices seem idle: savings on those are false."
            }
            Self::Gangs => "The pods of gangs are played one by one.",
            Self::CapacityObjects => "ProvisioningRequests, CapacityBuffers and CapacityQuotas are not played.",
        }
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Frame {
    pub(crate) fn is_empty(&self) -> bool {
        let has_objects = !self.groups.is_empty() || !self.objects.is_empty() || !self.removed.is_empty();
        let has_pods = !self.replicas.is_empty() || !self.restarts.is_empty();
        let has_times = !self.startups.is_empty() || !self.shutdowns.is_empty();
        let has_gaps = !self.left_out.is_empty() || self.blind > 0;
        !has_objects && !has_pods && !has_times && !has_gaps && self.sizes.is_empty() && self.evictions == 0
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FirstNode {
    pub name: Name,
    pub group: Option<Name>,
    pub node: Template,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    /// What its static pods request.
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub reserved: Resources,
}

/// As a snapshot would hold it, without a status.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Object {
    pub kind: Kind,
    pub object: Value,
    /// For a DaemonSet that has a pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admitted: Option<Admitted>,
}

/// What a DaemonSet's template does not show of its pods.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Admitted {
    pub requests: Resources,
    pub priority: i32,
}

impl Object {
    pub fn decode(&self, interner: &mut Interner) -> Decoded {
        decode(self.kind, &self.object.to_string(), interner)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Removed {
    pub kind: Kind,
    pub namespace: Name,
    pub name: Name,
}

pub(crate) type WorkloadId = u32;

/// The pods of one controller that are alike, or one pod without a controller.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Workload {
    pub id: WorkloadId,
    pub pod: Box<RawValue>,
    /// The node labels that its volumes tie it to.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub pins: Labels,
    /// For a Job that evictions can fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survives_evictions: Option<u32>,
    /// It was a Deployment's only replica, and a rollout would not have started a second.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cannot_surge: bool,
    /// In the first frame: how many of its pods each node has.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<Name, u32>,
}

impl Workload {
    pub fn new(id: WorkloadId, pod: Box<RawValue>) -> Self {
        Self { id, pod, pins: Labels::default(), survives_evictions: None, cannot_surge: false, nodes: BTreeMap::new() }
    }

    pub fn decode(&self, interner: &mut Interner) -> Result<Pod, String> {
        match decode(Kind::Pod, self.pod.get(), interner) {
            Decoded { body: Some(Body::Pod(pod)), .. } => Ok(pod),
            Decoded { flaw, .. } => Err(flaw.unwrap_or_else(|| "it has ended".to_owned())),
        }
    }
}

impl Recording {
    /// How many seconds it covers.
    pub fn seconds(&self) -> u32 {
        self.frames.last().map_or(0, |frame| frame.at) + 1
    }

    /// Leaves out all but its beginning.
    pub fn truncate(&mut self, seconds: u32) {
        let last = seconds.max(1) - 1;
        if last + 1 < self.seconds() {
            self.frames.retain(|frame| frame.at <= last);
            self.frames.push(Frame { at: last, ..Frame::default() });
        }
    }

    /// What the cluster really did. `None` if the recording does not say.
    pub fn recorded(&self) -> Option<Recorded> {
        let mut recorded = Recorded::default();
        let mut prices = BTreeMap::new();
        let mut sizes = BTreeMap::new();
        let ends = self.frames.iter().skip(1).map(|frame| frame.at).chain([self.seconds()]);
        for (frame, end) in self.frames.iter().zip(ends) {
            prices.extend(frame.groups.iter().map(|group| (&group.id, group.price.unwrap_or(0.0))));
            sizes.extend(&frame.sizes);
            let price = sizes.iter().map(|(id, size)| f64::from(**size) * prices.get(id).unwrap_or(&0.0)).sum();
            if recorded.prices.last().is_none_or(|(_, last)| *last != price) {
                recorded.prices.push((frame.at, price));
            }
            recorded.bill += price * f64::from(end - frame.at) / 3600.0;
            recorded.evictions += u64::from(frame.evictions);
        }
        (!sizes.is_empty()).then_some(recorded)
    }
}
