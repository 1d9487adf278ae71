//! Why a node stays, waits or goes.

use model::{
    ObjectKey,
    well_known::{CPU, DO_NOT_DISRUPT, MEMORY, SAFE_TO_EVICT, SAFE_TO_EVICT_LOCAL_VOLUMES, SCALE_DOWN_DISABLED},
};
use planner::{
    Blocker, Cooldown, CooldownCause, Removal, RemovalCause, Replacement, ReplacementStage, Stay, Utilization, Wait,
};
use simulator::Refusal;

use super::{
    Refuser, Why, counted,
    growth::{MAX_ERROR_BYTES, limit, unreadable},
    halt, moment, percent, price_change, refusal, some_of, truncated,
};

/// `62% of its cpu is requested`.
pub fn utilization(utilization: &Utilization) -> String {
    let resource = if utilization.resource.is_empty() { "capacity" } else { &utilization.resource };
    format!("{} of its {resource} is requested", percent(utilization.ratio))
}

pub fn stay(why: &Stay) -> Why {
    match why {
        Stay::NotInGroup => Why::new("it is in no node group"),
        Stay::ScaleDownOff => Why::new("scale-down is turned off").fix("set --scale-down-enabled=true"),
        Stay::Paused { pause } => super::pause(pause),
        Stay::NoLongerRetired => Why::new("it is no longer retired"),
        Stay::Halted { halt: cause } => halt(cause),
        Stay::StaleWatch { kind } => {
            Why::new(format!("the watch of {} is broken, so nothing is removed", kind.plural()))
                .fix("check the API server and the autoscaler's role")
        }
        Stay::GroupUnreadable { error } => unreadable(error),
        Stay::BeingDeleted => Why::new("its removal is under way"),
        Stay::Starting => Why::new("it is still starting"),
        Stay::RecentlyFailed { until } => {
            Why::new(format!("its last removal failed, so it is left alone until {}", moment(*until)))
                .fix("see the node's ScaleDownFailed event")
        }
        Stay::DisabledByAnnotation => Why::new("an annotation disables its scale-down")
            .fix(format!("remove {SCALE_DOWN_DISABLED} or {DO_NOT_DISRUPT} from the node")),
        Stay::Protected => Why::new("the cloud protects its machine").fix("lift that protection in the cloud"),
        Stay::GroupProtected { cause } => {
            Why::new(format!("the cloud holds its group's machines for now: {}", truncated(cause, MAX_ERROR_BYTES)))
        }
        Stay::SharedMachine { other } => Why::new(format!("node {other} has the same providerID, and may be in use"))
            .fix("delete the Node that is left over, or give each its own providerID"),
        Stay::UnreadyRemovalOff => {
            Why::new("it is unready, and unready nodes are kept").fix("set --scale-down-unready-enabled=true")
        }
        Stay::MinSize { min } => {
            Why::new(format!("its group must keep {}", counted(min, "node"))).fix("lower the group's minimum")
        }
        Stay::BelowLimit { limit: bound } => {
            let (amount, flag) = limit(bound);
            Why::new(format!("the cluster must keep {amount}")).fix(format!("lower the minimum of {flag}"))
        }
        Stay::Utilized { utilization: used, threshold } => {
            let gpu = if [CPU, MEMORY].contains(&&*used.resource) { "" } else { "gpu-" };
            Why::new(format!("{}, and the threshold is {}", utilization(used), percent(*threshold)))
                .fix(format!("lower its pods' requests, or raise --scale-down-{gpu}utilization-threshold"))
        }
        Stay::Undecodable { kind, object } => {
            Why::new(format!("{} {object} cannot be decoded, and might protect it", kind.name()))
                .fix("correct or delete that object; the log names the field")
        }
        Stay::Blocked { pod, blocker } => blocked(pod, blocker),
        Stay::NoPlace { pod, refusals } => no_place(pod, refusals),
        Stay::Receives { pod } => Why::new(format!("pod {pod} is expected to move to it")),
        Stay::Reserved { subject } => Why::new(format!("without it there would be too little room for {subject}")),
        Stay::HeldForReplacement => Why::new("a replacement under way has bought nodes in its group"),
        Stay::GroupOptsOut => Why::new("its group opts out of consolidation")
            .fix("remove consolidate: false from its entry in --node-groups"),
        Stay::RestOfGroupStays => Why::new("its group can only go as a whole, and another of its nodes stays"),
    }
}

/// Whether a stay is an everyday one, which nobody would want to be told of node by node.
pub(crate) fn is_routine(why: &Stay) -> bool {
    !matches!(
        why,
        Stay::Blocked { .. }
            | Stay::NoPlace { .. }
            | Stay::Undecodable { .. }
            | Stay::RecentlyFailed { .. }
            | Stay::DisabledByAnnotation
            | Stay::Protected
            | Stay::SharedMachine { .. }
    )
}

fn blocked(pod: &ObjectKey, blocker: &Blocker) -> Why {
    let annotate = format!("annotate the pod with {SAFE_TO_EVICT}=true");
    let (cause, remedy) = match blocker {
        Blocker::ControllerNotFound { kind, name } => (
            format!("belongs to {} {name}, which does not exist", kind.name()),
            "delete the pod, or restore its controller".to_owned(),
        ),
        Blocker::MinReplicas { replicas, min } => (
            format!("has a controller with {}, fewer than {min}", counted(replicas, "replica")),
            "add replicas, or lower --min-replica-count".to_owned(),
        ),
        Blocker::NotReplicated => {
            ("is not replicated: no built-in controller would start it again".to_owned(), annotate)
        }
        Blocker::SystemPod { until } => (
            format!("is a system pod without a disruption budget, and blocks until {}", moment(*until)),
            "give it a PodDisruptionBudget, or set --skip-nodes-with-system-pods=false".to_owned(),
        ),
        Blocker::Gang { gang } => {
            (format!("belongs to the gang {gang}, which needs all its members"), "wait for the gang to end".to_owned())
        }
        Blocker::NotSafeToEvict => {
            ("is annotated as not safe to evict".to_owned(), format!("remove {SAFE_TO_EVICT} from the pod"))
        }
        Blocker::LocalStorage { volume } => (
            format!("has local storage in volume {volume}"),
            format!("if that data may be lost, list {volume} in the pod's annotation {SAFE_TO_EVICT_LOCAL_VOLUMES}"),
        ),
        Blocker::Budget { budget } => (
            format!("is under disruption budget {budget}, which allows no further disruption"),
            "add ready replicas, or loosen that budget's minAvailable or maxUnavailable".to_owned(),
        ),
        Blocker::UnpredictableScheduler { scheduler, until } => (
            format!("is left alone until {}, since {scheduler} has refused a pod that seemed to fit", moment(*until)),
            "see the NotTriggerScaleUp events of the pods that it refused".to_owned(),
        ),
        Blocker::DoNotDisrupt { until } => (
            match until {
                Some(until) => format!("asks not to be disrupted until {}", moment(*until)),
                None => "asks not to be disrupted".to_owned(),
            },
            format!("remove {DO_NOT_DISRUPT} from the pod"),
        ),
        Blocker::JobWouldFail { job } => (
            format!("belongs to Job {job}, which an eviction could fail: it has a deadline, or too few retries left"),
            format!("wait for the Job, have its podFailurePolicy ignore DisruptionTarget, or {annotate}"),
        ),
        Blocker::RunningJob { job } => (
            format!("is at work for Job {job}, which is not moved to save money"),
            format!("wait for the Job, or {annotate}"),
        ),
        Blocker::LastReadyReplica => (
            "is the last ready replica of its workload".to_owned(),
            "find out why the others are not ready; if only a leader ever is, drain the node by hand".to_owned(),
        ),
        Blocker::SuccessorWasLate { until } => (
            format!(
                "is left alone until {}, since the last successor of a pod of its workload was late or preempted another pod",
                moment(*until)
            ),
            "see the events of its new pods; if they are only slow, raise --max-pod-eviction-time".to_owned(),
        ),
        Blocker::SeveralBudgets { budgets } => (
            format!(
                "is under several disruption budgets ({}), so the API server will not evict it",
                some_of(budgets, 3)
            ),
            "let only one budget select it".to_owned(),
        ),
    };
    Why::new(format!("pod {pod} {cause}")).fix(remedy)
}

fn no_place(pod: &ObjectKey, refusals: &[(Refusal, u32)]) -> Why {
    let Some((commonest, _)) = refusals.iter().max_by_key(|(_, nodes)| nodes) else {
        return Why::new(format!("pod {pod} has no other node to go to"));
    };
    let each = refusals.iter().map(|(cause, nodes)| {
        let example = if *nodes > 1 { ", such as" } else { ":" };
        format!("{}{example} {}", counted(nodes, "node"), refusal(cause, Refuser::ExistingNode).cause)
    });
    let cause = format!("pod {pod} fits on no other node ({})", each.collect::<Vec<_>>().join("; "));
    Why { cause, ..refusal(commonest, Refuser::ExistingNode) }
}

pub fn wait(why: &Wait) -> Why {
    match why {
        Wait::Timer { until, unready } => {
            let flag = if *unready { "unready" } else { "unneeded" };
            Why::new(format!("its waiting time (--scale-down-{flag}-time) ends at {}", moment(*until)))
        }
        Wait::Cooldown { cooldown: pause } => cooldown(pause),
        Wait::Completion { pod } => Why::new(format!("pod {pod} has asked to run to completion")),
        Wait::Parallelism => {
            Why::new("as many removals are under way as --max-scale-down-parallelism and --max-drain-parallelism allow")
        }
        Wait::Budget { budget } => Why::new(format!("other drains use up disruption budget {budget}")),
        Wait::GroupBusy => Why::new("the cloud accepts no change of its group for now"),
        Wait::RestOfGroup => Why::new("its group can only go as a whole, and another of its nodes has to wait"),
        Wait::Hours => Why::new("it is outside the hours that --consolidation-hours sets"),
        Wait::HourlyCap { max } => Why::new(format!("at most {} may be replaced in an hour", counted(max, "node"))),
    }
}

pub fn cooldown(cooldown: &Cooldown) -> Why {
    let (event, flag) = match cooldown.after {
        CooldownCause::Add => ("a scale-up", "add"),
        CooldownCause::Delete => ("a removal", "delete"),
        CooldownCause::Failure => ("a failed removal", "failure"),
    };
    Why::new(format!(
        "scale-down waits until {} after {event} (--scale-down-delay-after-{flag})",
        moment(cooldown.until)
    ))
}

pub(crate) fn removal_cause(removal: &Removal) -> String {
    match removal.cause {
        RemovalCause::Empty => match &removal.makes_way_for {
            Some(pod) => format!("its expendable pods make way for pod {pod}, which never preempts"),
            None => "it is empty".to_owned(),
        },
        RemovalCause::Underutilized => utilization(&removal.utilization),
        RemovalCause::Unready => "it is unready".to_owned(),
        RemovalCause::Consolidation => "cheaper nodes take its place".to_owned(),
        RemovalCause::Retired => "it is retired".to_owned(),
        RemovalCause::Outdated => "it is outdated".to_owned(),
        RemovalCause::Expired => "it is past its greatest age".to_owned(),
    }
}

/// Why it goes, and how many pods that moves.
pub fn removal(removal: &Removal) -> String {
    let cause = removal_cause(removal);
    match removal.moves.len() {
        0 => cause,
        pods => format!("{cause}; {} to move", counted(pods, "pod")),
    }
}

/// `a, b by 1 node of small: ...`, to follow a form of "replace".
pub fn replacement(replacement: &Replacement) -> String {
    let bought = replacement.buy.iter().map(|(group, count)| format!("{} of {group}", counted(count, "node")));
    let by = if replacement.buy.is_empty() { "room on other nodes".to_owned() } else { some_of(bought, 5) };
    let price = price_change(replacement.price_before, replacement.price_after);
    let moved = counted(replacement.pods_moved, "pod");
    format!("{} by {by}, moving {moved}; their price per hour: {price}", some_of(&replacement.nodes, 5))
}

pub fn stage(stage: &ReplacementStage) -> Why {
    match stage {
        ReplacementStage::Proposed { wait: cause } => wait(cause).about("proposed"),
        ReplacementStage::Begun => Why::new("it begins now"),
        ReplacementStage::Buying => Why::new("waiting for the new nodes to be ready"),
        ReplacementStage::Draining => Why::new("the old nodes are being drained"),
        ReplacementStage::Done => Why::new("it is done"),
        ReplacementStage::Abandoned => {
            Why::new("it was given up: it was called off, the purchase failed, or the pods no longer fit")
        }
    }
}
