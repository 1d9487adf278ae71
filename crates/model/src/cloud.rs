//! What a provider reports: plain values, with no way back to the cloud.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{DevicePool, Labels, Name, Node, NodeFeatures, Resources, Taint, Time, duration};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cloud {
    pub groups: Vec<Arc<Group>>,
    /// The node label whose value is the GPU model.
    pub gpu_label: Option<Name>,
    /// Labels by which this cloud names a node's group, machine or zone. Groups that differ only in these are similar.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pool_labels: Vec<Name>,
    /// How long a request may stay invisible, where the cloud queues requests.
    pub request_lag: Duration,
    /// Nothing else removes the Node of a deleted machine, so the autoscaler does.
    pub leaves_nodes_behind: bool,
    /// Nodes whose machines are known not to exist. Only read with `leaves_nodes_behind`.
    pub gone_nodes: Vec<Name>,
}

impl Cloud {
    pub fn group(&self, id: &str) -> Option<&Arc<Group>> {
        self.groups.iter().find(|group| &*group.id == id)
    }

    /// The value of this cloud's GPU label on a node.
    pub fn gpu_model<'n>(&self, node: &'n Node) -> Option<&'n str> {
        node.labels.get(self.gpu_label.as_deref()?)
    }
}

/// A set of like machines whose number can be changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Group {
    pub id: Name,
    pub min: u32,
    pub max: u32,
    /// How many machines the cloud means to have, not counting those that it is deleting.
    pub target: u32,
    /// The whole list. If it could not be read whole, set `error`.
    pub instances: Vec<Instance>,
    /// Nodes that the provider counts in this group, although they match no instance.
    pub claimed_nodes: Vec<Name>,
    pub template: Option<Template>,
    /// Per node and hour. `None` and zero mean unknown.
    pub price: Option<f64>,
    /// The price is the provider's guess, not the cloud's word.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub price_estimated: bool,
    pub options: GroupOptions,
    /// Labels that a kubelet may not give itself. The autoscaler puts them on the group's nodes.
    pub node_labels: Labels,
    /// The cloud's latest failure to make a machine, where no listed instance carries it.
    /// It counts once for each `id`, against machines that are on order but not listed.
    pub launch_failure: Option<LaunchFailure>,
    /// Why the group could not be read. Its target and instances then mean nothing.
    pub error: Option<String>,
    /// Why the cloud accepts no resize for now, although the group can be read.
    pub locked: Option<String>,
    /// Why its protected instances are held for now, where that is not their owner's wish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protection: Option<String>,
    /// When the read began. The controller sets it.
    pub read_at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Instance {
    /// Unique in the cloud, and equal to its Node's `spec.providerID` where there is one.
    pub id: Name,
    pub state: InstanceState,
    /// Why its creation failed.
    pub failure: Option<Failure>,
    /// The cloud has work under way for this very machine, which stretches its provisioning deadline.
    /// A bare "creating" state is not that.
    pub in_progress: bool,
    /// The cloud would refuse to delete it, or its owner has asked that it stay.
    pub protected: bool,
    pub node: NodeMatch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InstanceState {
    Creating,
    #[default]
    Running,
    Deleting,
}

/// How an instance's Node is found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeMatch {
    /// By the instance's id, in any letter case. The planner does it, so a Node counts the moment it joins.
    #[default]
    ById,
    /// The provider found it by other means.
    Named(Name),
    /// Several Nodes could be it, or its Node could be another machine. It is never deleted.
    Ambiguous,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Failure {
    /// Out of stock or over quota, as opposed to broken.
    pub sold_out: bool,
    pub code: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LaunchFailure {
    /// Tells one failure from the next, such as the id of a scaling activity.
    pub id: Name,
    pub failure: Failure,
}

/// What a new node of a group looks like. The hostname label is ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Template {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// Either of these two stands in for the other if that is empty.
    pub capacity: Resources,
    pub allocatable: Resources,
    pub unschedulable: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DevicePool>,
    /// See [`Node::features`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub features: Option<NodeFeatures>,
}

/// Settings of one group that override the flags of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupOptions {
    pub utilization_threshold: Option<f64>,
    pub gpu_utilization_threshold: Option<f64>,
    pub unneeded_time: Option<Duration>,
    pub unready_time: Option<Duration>,
    pub provision_time: Option<Duration>,
    pub startup_time: Option<Duration>,
    pub ignore_daemonsets_utilization: Option<bool>,
    /// The group jumps to its maximum, and is removed only as a whole.
    pub zero_or_max: bool,
}

impl GroupOptions {
    /// Sets an option from a tag or annotation, such as `scaledownunneededtime`. Unknown keys are ignored.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let ratio = || match value.parse::<f64>() {
            Ok(ratio) if (0.0..=1.0).contains(&ratio) => Ok(Some(ratio)),
            _ => Err(format!("{key}: {value:?} is not a number from 0 to 1")),
        };
        let time = || duration::parse(value).map(Some).map_err(|error| format!("{key}: {error}"));
        match key.to_ascii_lowercase().as_str() {
            "scaledownutilizationthreshold" => self.utilization_threshold = ratio()?,
            "scaledowngpuutilizationthreshold" => self.gpu_utilization_threshold = ratio()?,
            "scaledownunneededtime" => self.unneeded_time = time()?,
            "scaledownunreadytime" => self.unready_time = time()?,
            "maxnodeprovisiontime" => self.provision_time = time()?,
            "maxnodestartuptime" => self.startup_time = time()?,
            "ignoredaemonsetsutilization" => {
                let ignore = parse_go_bool(value).ok_or_else(|| format!("{key}: {value:?} is not true or false"))?;
                self.ignore_daemonsets_utilization = Some(ignore);
            }
            _ => {}
        }
        Ok(())
    }
}

/// The spellings of Go's `strconv.ParseBool`.
pub fn parse_go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}
