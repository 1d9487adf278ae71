//! Why a group does not grow, and why a pod does not ask for a node.

use model::{Failure, Name, Time, format_amount, well_known::PRIORITY_CONFIG_MAP};
use planner::{
    ClusterStatus, Halt, IgnoreReason, Limit, NoScaleUp, PriorityProblem, ScaleUp, ScaleUpCause, Skip, Unschedulable,
};

use super::{Refuser, Why, counted, moment, refusal, some_of, truncated};

/// How much of a cloud's own message is passed on.
pub(crate) const MAX_ERROR_BYTES: usize = 500;

pub fn halt(halt: &Halt) -> Why {
    let from_zero = "add a ready node, or set --scale-up-from-zero=true";
    match halt {
        Halt::Unhealthy { unready, total } => {
            Why::new(format!("the cluster is unhealthy: {unready} of {} are unready", counted(total, "node")))
                .fix("repair them, or raise --max-total-unready-percentage or --ok-total-unready-count")
        }
        Halt::NoNodes => Why::new("the cluster has no nodes").fix(from_zero),
        Halt::NoReadyNodes => Why::new("the cluster has no ready nodes").fix(from_zero),
    }
}

pub fn skip(skip: &Skip) -> Why {
    let describe = "describe its template in --node-groups, or start one node in it";
    match skip {
        Skip::Paused { pause } => super::pause(pause),
        Skip::Halted { halt: cause } => halt(cause),
        Skip::Unreadable { error } => unreadable(error),
        Skip::Locked { cause } => {
            Why::new(format!("the cloud accepts no resize for now: {}", truncated(cause, MAX_ERROR_BYTES)))
        }
        Skip::Unhealthy { missing } => {
            Why::new(format!("it is unhealthy, with {} unready or missing", counted(missing, "node")))
                .fix("repair or delete those nodes")
        }
        Skip::Backoff { until, code, message } => {
            Why::new(format!("in backoff until {} after a failed scale-up: {}", moment(*until), coded(code, message)))
                .fix("wait, mend that in the cloud, or add another group that the pods fit")
        }
        Skip::AwaitingExpander => Why::new("waiting for the grpc expander to choose a group"),
        Skip::DeclinedByExpander => {
            Why::new("the grpc expander has chosen no group").fix("see why its server answers with no option")
        }
        Skip::AwaitingCloud => Why::new("waiting for the cloud to settle the last request"),
        Skip::MaxSize { max } => {
            Why::new(format!("it has reached its maximum of {}", counted(max, "node"))).fix("raise the group's maximum")
        }
        Skip::NoTemplate => {
            Why::new("it has no template: there is no node to copy, and the provider describes none").fix(describe)
        }
        Skip::EmptyTemplate { lacks } => {
            Why::new(format!("its template offers no {}, so no pod can ever fit", lacks.join(" or "))).fix(describe)
        }
        Skip::Limits { limits } => {
            let (amounts, flags): (Vec<_>, Vec<_>) = limits.iter().map(limit).unzip();
            Why::new(format!("growing it would pass the cluster's limit of {}", amounts.join(" and ")))
                .fix(format!("raise {}", flags.join(" and ")))
        }
        Skip::Futile { until, cause } => futile(*until, cause),
        Skip::RequestFull { max } => {
            Why::new(format!("one request buys at most {}; the next buys more", counted(max, "node")))
                .fix("wait, or raise --max-nodes-per-scaleup")
        }
    }
}

/// A pause after a purchase that did not help.
pub(crate) fn futile(until: Time, cause: &str) -> Why {
    let cause = truncated(cause, MAX_ERROR_BYTES);
    Why::new(format!("a node was bought in vain, so only one more is tried, from {}: {cause}", moment(until)))
        .fix("make the group's nodes match its description, or correct that in --node-groups")
}

pub(super) fn unreadable(error: &str) -> Why {
    Why::new(format!("the group cannot be read: {}", truncated(error, MAX_ERROR_BYTES)))
        .fix("check the provider with `cluster-autoscaler doctor`")
}

/// The amount, and the flag that sets it.
pub(super) fn limit(limit: &Limit) -> (String, &'static str) {
    match limit {
        Limit::Nodes { value } => (counted(value, "node"), "--max-nodes-total"),
        Limit::Cores { value } => (counted(value, "core"), "--cores-total"),
        Limit::MemoryGib { value } => (format!("{value} GiB of memory"), "--memory-total"),
        Limit::Gpus { model, value } => (counted(value, &format!("{model} GPU")), "--gpu-total"),
        Limit::Quota { name, resource, value } => {
            (format!("{} {resource} in CapacityQuota {name}", format_amount(resource, *value)), "that quota")
        }
    }
}

fn coded(code: &str, message: &str) -> String {
    let parts: Vec<_> = [code, message].into_iter().filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { "no cause was given".to_owned() } else { truncated(&parts.join(": "), MAX_ERROR_BYTES) }
}

pub fn failure(failure: &Failure) -> String {
    coded(&failure.code, &failure.message)
}

pub fn no_scale_up(why: &NoScaleUp) -> Why {
    match why {
        NoScaleUp::Skipped(cause) => skip(cause),
        NoScaleUp::Refused(cause) => refusal(cause, Refuser::NewNode),
    }
}

/// Each group's reason. Groups with the same reason share an entry, and there are at most `shown` of those.
pub fn unschedulable(class: &Unschedulable, shown: usize) -> Vec<Why> {
    let mut distinct: Vec<(&NoScaleUp, Vec<&Name>)> = Vec::new();
    let mut left_out = class.more_groups;
    // A group that could not grow is likelier to be the one that the pod was meant for than a group that refuses it.
    let (skipped, refused): (Vec<_>, Vec<_>) =
        class.reasons.iter().partition(|reason| matches!(reason.why, NoScaleUp::Skipped(_)));
    for reason in skipped.into_iter().chain(refused) {
        match distinct.iter().position(|(why, _)| **why == reason.why) {
            Some(at) => distinct[at].1.push(&reason.group),
            None if distinct.len() < shown => distinct.push((&reason.why, vec![&reason.group])),
            None => left_out += 1,
        }
    }
    let mut reasons: Vec<_> = distinct.iter().map(|(why, groups)| no_scale_up(why).about(some_of(groups, 3))).collect();
    if left_out > 0 {
        reasons.push(Why::new(format!("and {}", counted(left_out, "more group"))));
    }
    if reasons.is_empty() {
        reasons.push(no_groups());
    }
    reasons
}

pub fn no_groups() -> Why {
    Why::new("there is no node group").fix("name the groups with --nodes, --node-group-auto-discovery or --node-groups")
}

pub fn ignored(why: &IgnoreReason) -> Why {
    match why {
        IgnoreReason::Expendable { priority, cutoff } => {
            Why::new(format!("it is expendable: its priority of {priority} is below the cutoff of {cutoff}"))
                .fix("raise its priority, or lower --expendable-pods-priority-cutoff")
        }
        IgnoreReason::TooYoung { until } => Why::new(format!("it is too young until {}", moment(*until)))
            .fix("wait, or shorten --new-pod-scale-up-delay or its pod-scale-up-delay annotation"),
        IgnoreReason::AwaitingScheduler { until } => Why::new(format!(
            "the scheduler is filling new nodes, and has until {} to show what is left",
            moment(*until)
        )),
        IgnoreReason::RefusedByScheduler { scheduler, node, message } => {
            let words = if message.is_empty() { String::new() } else { format!(", saying: {message}") };
            Why::new(format!("it seemed to fit on node {node}, but {scheduler} refuses it{words}")).fix(
                "state that scheduler's rule in the pod, such as by a node selector, so that the autoscaler sees it",
            )
        }
        IgnoreReason::Nominated { node } => Why::new(format!("the scheduler is making room for it on {node}")),
        IgnoreReason::Unprocessed => Why::new("no scheduler has judged it yet")
            .fix("check that its scheduler runs, or name that in --bypassed-scheduler-names"),
        IgnoreReason::Held => Why::new("a scheduling gate or its scheduler holds it back, not a lack of nodes")
            .fix("see its spec.schedulingGates and its PodScheduled condition"),
        IgnoreReason::SchedulerNotAllowed { scheduler } => {
            Why::new(format!("its scheduler {scheduler} is not among those allowed"))
                .fix(format!("add {scheduler} to --allowed-scheduler-names"))
        }
        IgnoreReason::GangIncomplete { gang, missing } => Why::new(format!(
            "its gang {gang} cannot start before it has {} ready to be scheduled",
            counted(missing, "more pod")
        ))
        .fix("wait for them, or lower the PodGroup's minimum"),
        IgnoreReason::GangDoesNotFit { gang, shortage } => {
            Why::new(format!("its gang {gang} cannot start: {}", super::capacity::shortage(shortage)))
                .fix("let a group grow that its pods fit, or lower the PodGroup's minimum")
        }
        IgnoreReason::ConsumesRequest { request } => {
            Why::new(format!("it may only use the room of ProvisioningRequest {request}"))
                .fix("see that request's conditions, or take the annotation that names it off the pod")
        }
        IgnoreReason::Daemon => Why::new("a DaemonSet's pod is for one node, so a new node would not help")
            .fix("make room on that node, or give the DaemonSet a higher priority"),
        IgnoreReason::Terminating => Why::new("it is being deleted"),
    }
}

pub fn priority_problem(problem: &PriorityProblem) -> Why {
    let ignored = "so priorities play no part";
    match problem {
        PriorityProblem::Missing => Why::new(format!("ConfigMap {PRIORITY_CONFIG_MAP} is missing, {ignored}"))
            .fix("create it in the autoscaler's namespace, with the key `priorities`"),
        PriorityProblem::Invalid { error } => Why::new(format!(
            "ConfigMap {PRIORITY_CONFIG_MAP} is invalid, {ignored}: {}",
            truncated(error, MAX_ERROR_BYTES)
        )),
        PriorityProblem::GroupNotMatched { group } => {
            Why::new(format!("no pattern of the priority expander matches group {group}, so it comes last"))
        }
        PriorityProblem::NoGroupMatched => {
            Why::new(format!("no pattern of the priority expander matches a group that fits, {ignored}"))
        }
    }
}

/// What is amiss with the cluster or the settings as a whole.
pub fn warnings(cluster: &ClusterStatus) -> Vec<Why> {
    let halted = cluster.halt.iter().map(|cause| halt(cause).about("nothing is bought or removed"));
    let unknown = cluster.unknown_groups.iter().map(|id| {
        Why::new(format!("{id} in --nodes or --node-groups matches no group, and is ignored"))
            .fix("use the id that `cluster-autoscaler status` shows")
    });
    let gangs = cluster.forbidden_pod_groups.iter().map(|kind| {
        let group = kind.group();
        Why::new(format!(
            "the role may not read podgroups.{group}, so a gang is taken to need all the pods that it has"
        ))
        .fix(format!("add {{apiGroups: [{group}], resources: [podgroups], verbs: [list, watch]}} to the ClusterRole"))
    });
    let paused = cluster.pause.iter().map(super::pause);
    let priorities = cluster.priority_problems.iter().map(priority_problem);
    paused.chain(halted).chain(unknown).chain(gangs).chain(priorities).collect()
}

/// `general from 1 to 3 nodes for pending pods`.
pub fn scale_up(step: &ScaleUp) -> String {
    let cause = match step.cause {
        ScaleUpCause::PendingPods => "for pending pods",
        ScaleUpCause::MinimumSize => "to reach its minimum",
        ScaleUpCause::Reservation => "for pods that have yet to come",
        ScaleUpCause::Consolidation => "to replace dearer nodes",
        ScaleUpCause::Retirement => "to replace nodes that have to go",
    };
    format!("{} from {} to {} {cause}", step.group, step.from, counted(step.to, "node"))
}
