//! Why something does not happen, as data. The words are the report's business.

use model::{Kind, Name, ObjectKey, Pause, Time};
use serde::Serialize;
use simulator::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "reason", rename_all = "camelCase")]
pub enum Halt {
    /// Too many of the groups' nodes are unready.
    Unhealthy {
        unready: u32,
        total: u32,
    },
    /// Only with `--scale-up-from-zero=false`, like the next.
    NoNodes,
    NoReadyNodes,
}

impl NoScaleUp {
    /// Whether one of the next decisions will find otherwise, with nobody's help.
    pub fn passes_shortly(&self) -> bool {
        matches!(self, Self::Skipped(Skip::AwaitingCloud | Skip::AwaitingExpander | Skip::RequestFull { .. }))
    }
}

/// Why a group cannot grow.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Skip {
    Paused {
        pause: Pause,
    },
    Halted {
        halt: Halt,
    },
    Unreadable {
        error: String,
    },
    Locked {
        cause: String,
    },
    Unhealthy {
        missing: u32,
    },
    Backoff {
        until: Time,
        code: String,
        message: String,
    },
    /// The outcome of a request is not known yet, or the cloud has asked for a pause.
    AwaitingCloud,
    /// The `grpc` expander's server is being asked.
    AwaitingExpander,
    /// That server has answered that nothing is to be bought.
    DeclinedByExpander,
    MaxSize {
        max: u32,
    },
    /// It has no node to copy, and neither the provider nor `--node-groups` describes one.
    NoTemplate,
    /// Its template offers none of these, so no pod can ever fit.
    EmptyTemplate {
        lacks: Vec<Name>,
    },
    /// One more node, or the whole of a zero-or-max group, would pass these cluster limits.
    Limits {
        limits: Vec<Limit>,
    },
    /// A node of it was bought for such pods and did not help them. After `until`, one more is tried.
    Futile {
        until: Time,
        cause: String,
    },
    /// The request is as large as `--max-nodes-per-scaleup` allows. The next decision buys more.
    RequestFull {
        max: u32,
    },
}

/// A cluster limit, with the value of its flag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "of", rename_all = "camelCase")]
pub enum Limit {
    Nodes {
        value: i64,
    },
    Cores {
        value: i64,
    },
    MemoryGib {
        value: i64,
    },
    Gpus {
        model: Name,
        value: i64,
    },
    /// A limit of a CapacityQuota, in the units of [`model::Resources`].
    Quota {
        name: Name,
        resource: Name,
        value: i64,
    },
}

/// Why a group is not grown for a pod.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum NoScaleUp {
    Skipped(Skip),
    /// A new node of the group, with its DaemonSet pods, would refuse the pod.
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", rename_all = "camelCase")]
pub enum IgnoreReason {
    Expendable {
        priority: i32,
        cutoff: i32,
    },
    TooYoung {
        until: Time,
    },
    /// The scheduler is still filling nodes that have just started, so whether it needs another is not known yet.
    AwaitingScheduler {
        until: Time,
    },
    /// It stays pending although it seems to fit `node`. `message` has the scheduler's own words, if they are known.
    RefusedByScheduler {
        scheduler: Name,
        node: Name,
        message: Name,
    },
    /// The scheduler is making room for it there.
    Nominated {
        node: Name,
    },
    /// No scheduler has judged it yet.
    Unprocessed,
    /// It has a scheduling gate, or its scheduler gave another reason than a lack of nodes.
    Held,
    SchedulerNotAllowed {
        scheduler: Name,
    },
    /// Its gang needs more pods than there are.
    GangIncomplete {
        gang: ObjectKey,
        missing: u32,
    },
    /// Too few of its gang can get room for any to start.
    GangDoesNotFit {
        gang: ObjectKey,
        shortage: crate::Shortage,
    },
    /// It runs in the room of a ProvisioningRequest, or not at all.
    ConsumesRequest {
        request: Name,
    },
    /// A DaemonSet's pod is for one node that exists.
    Daemon,
    Terminating,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "problem", rename_all = "camelCase")]
pub enum PriorityProblem {
    Missing,
    Invalid { error: String },
    GroupNotMatched { group: Name },
    NoGroupMatched,
}

/// Requests over allocatable, for the resource where that is highest. On a GPU node only GPUs count.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Utilization {
    pub resource: Name,
    pub ratio: f64,
}

/// Why a node is needed, or may not go.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Stay {
    NotInGroup,
    ScaleDownOff,
    Paused {
        pause: Pause,
    },
    Halted {
        halt: Halt,
    },
    /// The watch of this kind is broken, so its objects may be out of date.
    StaleWatch {
        kind: Kind,
    },
    GroupUnreadable {
        error: String,
    },
    BeingDeleted,
    Starting,
    /// Its last removal failed.
    RecentlyFailed {
        until: Time,
    },
    DisabledByAnnotation,
    /// The cloud protects the machine.
    Protected,
    /// The cloud holds all its group's machines for now.
    GroupProtected {
        cause: String,
    },
    /// Another Node has the same providerID, so deleting its machine might take that one's pods down.
    SharedMachine {
        other: Name,
    },
    UnreadyRemovalOff,
    MinSize {
        min: u32,
    },
    BelowLimit {
        limit: Limit,
    },
    Utilized {
        utilization: Utilization,
        threshold: f64,
    },
    /// This object could not be decoded, and might protect the node.
    Undecodable {
        kind: Kind,
        object: ObjectKey,
    },
    Blocked {
        pod: ObjectKey,
        blocker: Blocker,
    },
    /// `refusals` counts a sample of the other nodes by why they refuse the pod, with an example of each kind.
    NoPlace {
        pod: ObjectKey,
        refusals: Vec<(Refusal, u32)>,
    },
    /// It is where a pending pod, or a pod of another unneeded node, is expected to go.
    Receives {
        pod: ObjectKey,
    },
    /// Without it there would be too little room for this headroom, buffer or request.
    Reserved {
        subject: Name,
    },
    /// A replacement under way has bought nodes in its group, or waits to drain it.
    HeldForReplacement,
    /// Only for consolidation: its group has `consolidate: false`.
    GroupOptsOut,
    /// It was being drained because it was retired, and that has been undone.
    NoLongerRetired,
    /// Its zero-or-max group can only go as a whole, and another of its nodes stays.
    RestOfGroupStays,
}

/// Why a pod may not be evicted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "blocker", rename_all = "camelCase")]
pub enum Blocker {
    ControllerNotFound {
        kind: Kind,
        name: Name,
    },
    MinReplicas {
        replicas: u32,
        min: u32,
    },
    /// It has no controller, or a custom one.
    NotReplicated,
    /// It is in kube-system without a budget, and blocks until this time.
    SystemPod {
        until: Time,
    },
    NotSafeToEvict,
    LocalStorage {
        volume: Name,
    },
    Budget {
        budget: ObjectKey,
    },
    /// Its scheduler has refused a pod that seemed to fit, so whether this one would run again is not known.
    UnpredictableScheduler {
        scheduler: Name,
        until: Time,
    },
    /// It has Karpenter's annotation. `until` is set if that gives a duration.
    DoNotDisrupt {
        until: Option<Time>,
    },
    /// Its Job has too few retries left for the evictions, or a deadline.
    JobWouldFail {
        job: Name,
    },
    /// Only for consolidation: it is at work for a Job.
    RunningJob {
        job: Name,
    },
    /// Its workload has several replicas, and no other is ready.
    LastReadyReplica,
    /// The last time that a pod of its workload was moved, the successor did not turn ready in time.
    SuccessorWasLate {
        until: Time,
    },
    /// The rest of its gang cannot work without it.
    Gang {
        gang: Name,
    },
    /// The API server refuses to evict a pod that several budgets cover.
    SeveralBudgets {
        budgets: Vec<ObjectKey>,
    },
}

/// Why an unneeded node, or a proposed replacement, has to wait.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", rename_all = "camelCase")]
pub enum Wait {
    Timer {
        until: Time,
        unready: bool,
    },
    Cooldown {
        cooldown: Cooldown,
    },
    /// A pod marked `safe-to-evict: on-completion` still runs.
    Completion {
        pod: ObjectKey,
    },
    /// As many removals are under way as may be.
    Parallelism,
    /// Other drains use up this budget.
    Budget {
        budget: ObjectKey,
    },
    /// The cloud accepts no change of the group for now.
    GroupBusy,
    /// Another node of its zero-or-max group has to wait.
    RestOfGroup,
    /// For a replacement: outside its hours.
    Hours,
    /// For a replacement: as many nodes were replaced in the last hour as may be.
    HourlyCap {
        max: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Cooldown {
    pub after: CooldownCause,
    pub until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CooldownCause {
    Add,
    Delete,
    Failure,
}
