//! A decision as data. It names every group, node and pod, so that carrying it out involves no choice.

use model::{Failure, Labels, Name, ObjectKey, Pause, Resources, Template, Time};
use serde::{Deserialize, Serialize};

use crate::{Cooldown, Halt, IgnoreReason, NoScaleUp, PriorityProblem, Skip, Stay, Utilization, Wait};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub time: Time,
    pub cluster: ClusterStatus,
    /// Sorted by id.
    pub groups: Vec<GroupStatus>,
    /// At most one for each group.
    pub scale_ups: Vec<ScaleUp>,
    /// Where each pending pod is expected to run.
    pub placements: Vec<Placement>,
    /// With `--steer-pods`, those of them whose new node has registered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nominations: Vec<Nomination>,
    pub unschedulable: Vec<Unschedulable>,
    /// Pods without a node that do not ask for one.
    pub ignored: Vec<Ignored>,
    /// The room that is kept for pods that have yet to come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<crate::ReservationStatus>,
    /// For ProvisioningRequests, CapacityBuffers and CapacityQuotas. Each stands in every plan until its object shows it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub status_updates: Vec<crate::StatusUpdate>,
    /// The ProvisioningRequests that ended long ago, and are to be deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outdated_requests: Vec<model::ObjectRef>,
    /// For the `grpc` expander's server.
    #[serde(skip)]
    pub question: Option<crate::Question>,
    /// `None` if this decision did not search for unneeded nodes, so that the last survey still stands.
    pub survey: Option<Survey>,
    /// The nodes whose removal begins now.
    pub removals: Vec<Removal>,
    /// How each of those nodes is emptied, in the same order.
    pub drains: Vec<crate::Drain>,
    /// The consolidation that is proposed or under way. Like the survey, it is only set by a search.
    pub replacement: Option<ReplacementStatus>,
    /// The retirement that is under way, and every node that is due for one. They too are only set by a search.
    pub retirement: Option<crate::Retirement>,
    pub retiring: Vec<crate::Retiring>,
    pub repairs: Vec<Repair>,
    /// Failures to make machines that this decision was the first to see.
    pub failures: Vec<ScaleUpFailure>,
    pub cost: Cost,
}

/// The hourly price of all groups' machines, before and after everything in the plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Cost {
    pub before: f64,
    pub after: f64,
    /// Some group has no real price.
    pub estimated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// Why nothing is bought or removed.
    pub halt: Option<Halt>,
    /// The operator's pause, while it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// With the nodes that are in no group.
    pub nodes: NodeCounts,
    pub nodes_in_no_group: u32,
    /// The capacity of all nodes that are not being deleted.
    pub millicores: i64,
    pub memory_bytes: i64,
    /// Before any filtering.
    pub unschedulable_pods: u32,
    pub unprocessed_pods: u32,
    /// Ids in `--nodes` or `--node-groups` that match no group.
    pub unknown_groups: Vec<Name>,
    /// Trouble with the priority expander's ConfigMap, seen while choosing a group.
    pub priority_problems: Vec<PriorityProblem>,
    /// The kinds of PodGroup that pending pods name, and that the role may not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forbidden_pod_groups: Vec<model::Kind>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeCounts {
    /// The sum of the next five.
    pub registered: u32,
    pub ready: u32,
    pub not_started: u32,
    pub unready: u32,
    pub suspended: u32,
    pub being_deleted: u32,
    /// The part of `unready` that only lacks a resource.
    pub resource_unready: u32,
    pub unregistered: u32,
    pub long_unregistered: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    pub id: Name,
    pub min: u32,
    pub max: u32,
    /// With our own requests laid over what the cloud said, but not this plan's.
    pub target: u32,
    /// Machines that are still expected, and nodes that are still starting.
    pub on_order: u32,
    pub healthy: bool,
    pub counts: NodeCounts,
    pub nodes: Vec<Name>,
    /// The nodes whose removal is under way.
    pub draining: Vec<Name>,
    /// Listed instances that match no Node.
    pub unregistered: Vec<Name>,
    /// Why it cannot grow now.
    pub skip: Option<Skip>,
    /// Set while it lasts.
    pub backoff: Option<Backoff>,
    /// Set while it is paused for some pods, because a node that was bought for them did not help.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub futility: Option<Futility>,
    /// Per node and hour.
    pub price: f64,
    pub price_estimated: bool,
    pub template: Option<TemplateStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Backoff {
    pub failed_at: Time,
    pub until: Time,
    pub failure: Failure,
}

/// Of a group's pauses for pods that it did not help, the one that ends last.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Futility {
    pub until: Time,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateStatus {
    /// The source that had the last word on resources.
    pub source: TemplateSource,
    pub node: Template,
    /// What DaemonSet and static pods take from a new node.
    pub overhead: Resources,
    /// The value of the provider's GPU label.
    pub gpu_model: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum TemplateSource {
    Configuration,
    Nodes,
    Provider,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PodRef {
    pub key: ObjectKey,
    #[serde(skip)]
    pub uid: Name,
}

impl From<&model::Pod> for PodRef {
    fn from(pod: &model::Pod) -> Self {
        Self { key: pod.key(), uid: pod.uid.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ScaleUp {
    pub group: Name,
    pub from: u32,
    pub to: u32,
    pub max: u32,
    pub cause: ScaleUpCause,
}

impl ScaleUp {
    pub fn count(&self) -> u32 {
        self.to - self.from
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ScaleUpCause {
    PendingPods,
    MinimumSize,
    /// For headroom, a buffer, a request or expected pods.
    Reservation,
    Consolidation,
    Retirement,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Placement {
    pub pod: PodRef,
    pub host: Host,
}

/// A hint to the scheduler that a pending pod belongs on this node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Nomination {
    pub pod: PodRef,
    pub node: Name,
}

/// A node that a pod is expected to run on. Numbers count from 1 within a group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Host {
    Existing {
        node: Name,
        group: Option<Name>,
    },
    /// A machine that was ordered before this plan, or a node that is still starting.
    OnOrder {
        group: Name,
        number: u32,
    },
    /// A machine that this plan buys.
    New {
        group: Name,
        number: u32,
    },
}

/// Pods that are alike, and that no group can serve.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unschedulable {
    pub pods: Vec<PodRef>,
    /// Empty if there is no group.
    pub reasons: Vec<GroupReason>,
    /// Groups that are left out of `reasons`, where thousands of different pods meet hundreds of groups.
    pub more_groups: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupReason {
    pub group: Name,
    pub why: NoScaleUp,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ignored {
    pub pod: PodRef,
    pub why: IgnoreReason,
}

/// The verdict on every node. Each is in exactly one of the two lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    /// With those whose removal this plan begins.
    pub unneeded: Vec<Unneeded>,
    pub staying: Vec<Staying>,
    /// Set during a cluster-wide cooldown.
    pub cooldown: Option<Cooldown>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unneeded {
    pub node: Name,
    pub group: Name,
    pub since: Time,
    pub utilization: Utilization,
    /// Why it does not go yet. `None` if its removal begins now.
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Staying {
    pub node: Name,
    pub group: Option<Name>,
    pub why: Stay,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Removal {
    pub node: Name,
    #[serde(skip)]
    pub uid: Name,
    pub group: Name,
    pub instance: Name,
    pub cause: RemovalCause,
    pub utilization: Utilization,
    /// The pods to evict, and where they fit.
    pub moves: Vec<Placement>,
    /// The budget of each of those pods that has one.
    pub budgets: Vec<ObjectKey>,
    /// If set, the node is only drained of its expendable pods, and then kept for this pod, which never preempts.
    #[serde(rename = "makesWayFor", skip_serializing_if = "Option::is_none")]
    pub makes_way_for: Option<ObjectKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RemovalCause {
    Empty,
    Underutilized,
    Unready,
    Consolidation,
    Retired,
    Outdated,
    Expired,
}

impl RemovalCause {
    pub fn is_retirement(self) -> bool {
        matches!(self, Self::Retired | Self::Outdated | Self::Expired)
    }

    /// Whether the node goes as part of a replacement, whose nodes are drained one after another.
    pub fn is_replacement(self) -> bool {
        !matches!(self, Self::Empty | Self::Underutilized | Self::Unready)
    }
}

/// Some nodes, and the set that takes their place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Replacement {
    pub nodes: Vec<Name>,
    /// Groups and counts. Empty where the other nodes have room enough.
    pub buy: Vec<(Name, u32)>,
    /// The hourly price of `nodes`, and of `buy`.
    pub price_before: f64,
    pub price_after: f64,
    pub pods_moved: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReplacementStatus {
    pub replacement: Replacement,
    pub stage: ReplacementStage,
    /// A fingerprint of the workload, and the price of all groups once the replacement is done.
    #[serde(skip)]
    pub workload: u32,
    #[serde(skip)]
    pub bill_after: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "stage", rename_all = "camelCase")]
pub enum ReplacementStage {
    Proposed {
        wait: Wait,
    },
    /// This plan begins it. With `skip_waiting`, the plan also holds its removals.
    Begun,
    /// The new nodes are not ready yet.
    Buying,
    Draining,
    /// The old nodes have gone. Only one plan says so.
    Done,
    /// The purchase failed or the pods no longer fit. Only one plan says so.
    Abandoned,
}

/// Upkeep of groups and nodes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum Repair {
    /// Deletes machines that failed or never joined.
    RemoveInstances {
        group: Name,
        instances: Vec<Name>,
        failed: bool,
    },
    /// Lowers the target by machines that were never made.
    CancelOrder {
        group: Name,
        count: u32,
    },
    /// Takes off the taint and cordon of a removal that is not under way.
    RestoreNode {
        node: Name,
    },
    /// Puts the deletion taint on a node whose machine may yet be deleted, such as one that joined late.
    TaintNode {
        node: Name,
    },
    SoftTaint {
        node: Name,
        present: bool,
    },
    /// Deletes the Node of a machine that is gone.
    DeleteNode {
        node: Name,
    },
    LabelNode {
        node: Name,
        labels: Labels,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScaleUpFailure {
    pub group: Name,
    pub count: u32,
    /// The code is `timeout` for machines that did not join in time, and [`crate::FUTILE`] for those that did not help.
    pub failure: Failure,
    /// For a time-out, how long they were given.
    pub waited: Option<std::time::Duration>,
}
