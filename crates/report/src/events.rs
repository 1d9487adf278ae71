//! Kubernetes Events. Upstream's wording comes first, since scripts look for it; our particulars follow.

use std::collections::BTreeMap;

use model::{Event, Name, Pause, Subject, duration, well_known::DELETION_TAINT};
use planner::{
    GroupReason, Halt, IgnoreReason, Ignored, Limit, NoScaleUp, Plan, PodRef, PriorityProblem, Removal,
    ReplacementStage, ReplacementStatus, ReservationStatus, Retirement, ScaleUp, ScaleUpFailure, Skip, Stay,
    Unschedulable,
};

use crate::{
    Happening, RemovalFailure,
    words::{self, some_of},
};

/// The most pods that are told of one scale-up.
const PODS_TOLD: usize = 1000;
const REASONS_PER_POD: usize = 4;
/// The most nodes of one plan whose retirement is said to be stuck.
const RETIREMENTS_TOLD: usize = 5;

fn normal(subject: Subject, reason: &'static str, message: impl Into<String>) -> Event {
    Event { subject, warning: false, reason, message: message.into() }
}

fn warning(subject: Subject, reason: &'static str, message: impl Into<String>) -> Event {
    Event { warning: true, ..normal(subject, reason, message) }
}

const STATUS: Subject = Subject::StatusConfigMap;

fn about_pod(pod: &PodRef) -> Subject {
    Subject::Pod { key: pod.key.clone(), uid: pod.uid.clone() }
}

fn about_node(removal: &Removal) -> Subject {
    Subject::Node { name: removal.node.clone(), uid: removal.uid.clone() }
}

pub(crate) fn halt_message(halt: &Halt) -> &'static str {
    match halt {
        Halt::Unhealthy { .. } => "Cluster is unhealthy",
        Halt::NoNodes => "Cluster has no nodes.",
        Halt::NoReadyNodes => "Cluster has no ready nodes.",
    }
}

/// The cluster limits that keep pending pods from a node.
pub(crate) fn binding_limits(plan: &Plan) -> Vec<&Limit> {
    let mut binding = Vec::new();
    for reason in plan.unschedulable.iter().flat_map(|class| &class.reasons) {
        if let NoScaleUp::Skipped(Skip::Limits { limits }) = &reason.why {
            for limit in limits {
                if !binding.contains(&limit) {
                    binding.push(limit);
                }
            }
        }
    }
    binding
}

/// About the state of the cluster as a whole. They repeat for as long as it lasts.
pub fn of_plan(plan: &Plan) -> Vec<Event> {
    let halted = plan.cluster.halt.iter().map(|halt| warning(STATUS, "ClusterUnhealthy", halt_message(halt)));
    let full = binding_limits(plan).into_iter().filter_map(|limit| match limit {
        Limit::Nodes { value } => {
            Some(warning(STATUS, "MaxNodesTotalReached", format!("Max total nodes in cluster reached: {value}")))
        }
        _ => None,
    });
    let priorities = plan.cluster.priority_problems.iter().filter_map(|problem| {
        let reason = match problem {
            PriorityProblem::Missing => return None,
            PriorityProblem::Invalid { .. } => "PriorityConfigMapInvalid",
            PriorityProblem::GroupNotMatched { .. } => "PriorityConfigMapNotMatchedGroup",
            PriorityProblem::NoGroupMatched => "PriorityConfigMapNoGroupMatched",
        };
        Some(warning(Subject::PriorityConfigMap, reason, words::priority_problem(problem).cause))
    });
    let short = plan.reservations.iter().filter_map(of_short_reservation);
    let stuck = plan.retiring.iter().filter(|node| words::is_stuck(node)).take(RETIREMENTS_TOLD);
    let stuck = stuck.filter_map(words::held).map(|why| warning(STATUS, "RetirementWaits", why.to_string()));
    halted.chain(full).chain(priorities).chain(short).chain(stuck).collect()
}

/// For a pause that has just begun or changed, or with `None` ended.
pub fn of_pause(pause: Option<&Pause>) -> Event {
    match pause {
        Some(pause) => warning(STATUS, "Paused", words::pause(pause).cause),
        None => normal(STATUS, "Resumed", "the pause is over"),
    }
}

/// For the stages that only one plan has.
pub fn of_retirement(retirement: &Retirement) -> Option<Event> {
    let what = words::retirement(retirement);
    match retirement.status.stage {
        ReplacementStage::Begun => Some(normal(STATUS, "Retiring", format!("Retirement: replacing {what}"))),
        ReplacementStage::Done => Some(normal(STATUS, "Retired", format!("Retirement: replaced {what}"))),
        ReplacementStage::Abandoned => {
            Some(warning(STATUS, "RetirementAbandoned", format!("Retirement: gave up replacing {what}")))
        }
        _ => None,
    }
}

fn of_short_reservation(reservation: &ReservationStatus) -> Option<Event> {
    let ReservationStatus { wanted, ready, coming, obstacles, .. } = reservation;
    if obstacles.is_empty() || obstacles.iter().any(|it| it.why.passes_shortly()) {
        return None;
    }
    let causes: Vec<String> = words::obstacles(obstacles).take(REASONS_PER_POD).map(|why| why.to_string()).collect();
    let missing = wanted.saturating_sub(ready + coming);
    let message = format!("{missing} of its {wanted} pods didn't trigger scale-up: {}", causes.join(" | "));
    Some(normal(Subject::Object(reservation.asker()?.clone()), "NotTriggerScaleUp", message))
}

/// Whether none of the groups' reasons will have passed in a moment.
pub(crate) fn is_lasting(reasons: &[GroupReason]) -> bool {
    !reasons.iter().any(|it| it.why.passes_shortly())
}

/// Whether the pod's scheduler or its gang holds it back, and not just for a moment.
pub(crate) fn is_held_back(pod: &Ignored) -> bool {
    match &pod.why {
        IgnoreReason::RefusedByScheduler { .. } => true,
        IgnoreReason::GangDoesNotFit { shortage, .. } => is_lasting(&shortage.obstacles),
        _ => false,
    }
}

pub fn of_failure(ScaleUpFailure { group, count, failure, waited }: &ScaleUpFailure) -> Event {
    if let Some(waited) = waited {
        let message = format!("Nodes added to group {group} failed to register within {}", duration::format(*waited));
        return warning(STATUS, "ScaleUpTimedOut", message);
    }
    if failure.code == planner::FUTILE {
        let message = format!("Bought {} of group {group} in vain: {}", words::counted(count, "node"), failure.message);
        return warning(STATUS, "ScaleUpFutile", message);
    }
    let class = if failure.sold_out { "OutOfResource" } else { "Other" };
    let (code, errors) = (&failure.code, &failure.message);
    let message =
        format!("Failed adding {count} nodes to group {group} due to {class}.{code}; source errors: {errors}");
    warning(STATUS, "ScaleUpFailed", message)
}

/// For the stages that only one plan has.
pub fn of_replacement(status: &ReplacementStatus) -> Option<Event> {
    let what = words::replacement(&status.replacement);
    match status.stage {
        ReplacementStage::Begun => Some(normal(STATUS, "Consolidating", format!("Consolidation: replacing {what}"))),
        ReplacementStage::Done => Some(normal(STATUS, "Consolidated", format!("Consolidation: replaced {what}"))),
        ReplacementStage::Abandoned => {
            Some(warning(STATUS, "ConsolidationAbandoned", format!("Consolidation: gave up replacing {what}")))
        }
        ReplacementStage::Proposed { .. } | ReplacementStage::Buying | ReplacementStage::Draining => None,
    }
}

/// A pod that stays pending, and why.
enum Stuck<'p> {
    FitsNowhere { class: &'p Unschedulable, pod: &'p PodRef },
    Refused(&'p Ignored),
}

/// For at most `limit` of the pods that fit nowhere, or that their scheduler or gang holds back. `cursor` moves on,
/// so that over several plans all get a turn.
pub fn of_stuck_pods(plan: &Plan, cursor: &mut usize, limit: usize) -> Vec<Event> {
    // A pod hears of one reason in five minutes, which must not be one that has passed a moment later.
    let mut stuck = Vec::new();
    for class in plan.unschedulable.iter().filter(|class| is_lasting(&class.reasons)) {
        stuck.extend(class.pods.iter().map(|pod| Stuck::FitsNowhere { class, pod }));
    }
    let refused = plan.ignored.iter().filter(|it| is_held_back(it));
    stuck.extend(refused.map(Stuck::Refused));

    let start = if *cursor < stuck.len() && stuck.len() > limit { *cursor } else { 0 };
    *cursor = stuck.len().min(start + limit);
    let mut events = Vec::new();
    // The pods of a class follow one another, and share their message.
    let mut last_class: Option<&Unschedulable> = None;
    let mut class_message = String::new();
    for stuck in &stuck[start..*cursor] {
        match *stuck {
            Stuck::FitsNowhere { class, pod } => {
                if !last_class.is_some_and(|last| std::ptr::eq(last, class)) {
                    last_class = Some(class);
                    class_message = not_triggered(class);
                }
                events.push(normal(about_pod(pod), "NotTriggerScaleUp", &class_message));
            }
            Stuck::Refused(Ignored { pod, why }) => {
                let message = format!("pod didn't trigger scale-up: {}", words::ignored(why));
                events.push(normal(about_pod(pod), "NotTriggerScaleUp", message));
            }
        }
    }
    events
}

fn not_triggered(class: &Unschedulable) -> String {
    let mut groups: BTreeMap<String, u32> = BTreeMap::new();
    for reason in class.reasons.iter().flat_map(|reason| upstream_reasons(&reason.why)) {
        *groups.entry(reason).or_default() += 1;
    }
    let counts = groups.iter().map(|(reason, groups)| match reason.as_str() {
        NODE_LIMIT => reason.clone(),
        _ => format!("{groups} {reason}"),
    });
    let particulars = words::unschedulable(class, REASONS_PER_POD).into_iter().map(|why| why.to_string());
    let parts = [counts.collect::<Vec<_>>().join(", ")].into_iter().filter(|counts| !counts.is_empty());
    format!("pod didn't trigger scale-up: {}", parts.chain(particulars).collect::<Vec<_>>().join(" | "))
}

const NODE_LIMIT: &str = "max total nodes in cluster reached";

fn upstream_reasons(why: &NoScaleUp) -> Vec<String> {
    let reason = match why {
        NoScaleUp::Refused(refusal) => return refusal.scheduler_reasons(),
        NoScaleUp::Skipped(Skip::Backoff { .. } | Skip::Futile { .. }) => "in backoff after failed scale-up",
        NoScaleUp::Skipped(Skip::MaxSize { .. }) => "max node group size reached",
        NoScaleUp::Skipped(Skip::Limits { limits }) if limits.iter().all(|it| matches!(it, Limit::Quota { .. })) => {
            return limits.iter().filter_map(exceeded_quota).collect();
        }
        NoScaleUp::Skipped(Skip::Limits { limits }) => {
            let names: Option<Vec<&str>> = limits.iter().map(limited_resource).collect();
            &names.map_or(NODE_LIMIT.to_owned(), |names| format!("max cluster {} limit reached", names.join(", ")))
        }
        NoScaleUp::Skipped(_) => "not ready for scale-up",
    };
    vec![reason.to_owned()]
}

fn exceeded_quota(limit: &Limit) -> Option<String> {
    let Limit::Quota { name, resource, .. } = limit else { return None };
    Some(format!("exceeded quota: \"CapacityQuota/{name}\", resources: {resource}"))
}

fn limited_resource(limit: &Limit) -> Option<&str> {
    match limit {
        Limit::Nodes { .. } => None,
        Limit::Cores { .. } => Some("cpu"),
        Limit::MemoryGib { .. } => Some("memory"),
        Limit::Gpus { model, .. } => Some(model),
        Limit::Quota { resource, .. } => Some(resource),
    }
}

pub fn of_happening(happening: &Happening) -> Vec<Event> {
    match happening {
        Happening::Increasing(ScaleUp { group, from, to, max, .. }) => {
            let message = format!("Scale-up: setting group {group} size to {to} instead of {from} (max: {max})");
            vec![normal(STATUS, "ScaledUpGroup", message)]
        }
        Happening::Increased { scale_up: ScaleUp { group, from, to, max, .. }, pods } => {
            let done = format!("Scale-up: group {group} size set to {to} instead of {from} (max: {max})");
            let triggered = format!("pod triggered scale-up: [{{{group} {from}->{to} (max: {max})}}]");
            let pods = pods.iter().take(PODS_TOLD).map(|pod| normal(about_pod(pod), "TriggeredScaleUp", &triggered));
            [normal(STATUS, "ScaledUpGroup", done)].into_iter().chain(pods).collect()
        }
        Happening::RoomOrdered { scale_up: ScaleUp { group, from, to, max, .. }, objects } => {
            let triggered = format!("it triggered scale-up: [{{{group} {from}->{to} (max: {max})}}]");
            let told = objects.iter().take(PODS_TOLD);
            told.map(|object| normal(Subject::Object(object.clone()), "TriggeredScaleUp", &triggered)).collect()
        }
        Happening::IncreaseFailed { scale_up, failure, unknown } => {
            let doubt = if *unknown { "; it may have taken effect, and later reads will tell" } else { "" };
            let message = format!("Scale-up failed for group {}: {}{doubt}", scale_up.group, words::failure(failure));
            vec![warning(STATUS, "FailedToScaleUpGroup", message)]
        }
        Happening::RemovalBegun(removal) => vec![removal_begun(removal)],
        Happening::Tainted(removal) => {
            vec![normal(about_node(removal), "ScaleDown", "marked the node as toBeDeleted/unschedulable")]
        }
        Happening::Evicting { pod } => vec![normal(about_pod(pod), "ScaleDown", "deleting pod for node scale down")],
        Happening::EvictionFailed { pod, error } => {
            vec![warning(about_pod(pod), "ScaleDownFailed", format!("failed to delete pod for ScaleDown: {error}"))]
        }
        Happening::Removed(removal @ Removal { node, .. }) => vec![
            normal(about_node(removal), "ScaleDown", "nodes removed by cluster autoscaler"),
            match removal.moves.len() {
                0 => normal(STATUS, "ScaleDownEmpty", format!("Scale-down: empty node {node} removed")),
                _ => normal(STATUS, "ScaleDown", format!("Scale-down: node {node} removed with drain")),
            },
        ],
        Happening::RemovalFailed { removal, cause } if has_made_way(removal, cause) => {
            vec![normal(about_node(removal), "ScaleDown", removal_failed(removal, cause))]
        }
        Happening::RemovalFailed { removal, cause } => {
            vec![warning(about_node(removal), "ScaleDownFailed", removal_failed(removal, cause))]
        }
        Happening::InstancesRemoved { instances, error, .. } => {
            instances.iter().take(PODS_TOLD).map(|id| instance_removed(id, error.as_deref())).collect()
        }
        Happening::OrderCancelled { group, error: Some(error), .. } => {
            let message = format!("Failed to decrease target size for group {group} after scale-up timeout: {error}");
            vec![warning(STATUS, "FailedToRevertScaleUp", message)]
        }
        Happening::NodeRestored { node, uid, error } => {
            let (subject, reason) =
                (Subject::Node { name: node.clone(), uid: uid.clone() }, "ClusterAutoscalerCleanup");
            vec![match error {
                None => normal(subject, reason, format!("removed {DELETION_TAINT} taint from node {node}")),
                Some(error) => {
                    warning(subject, reason, format!("failed to clean {DELETION_TAINT} on node {node}: {error}"))
                }
            }]
        }
        Happening::Evicted { .. }
        | Happening::OrderCancelled { error: None, .. }
        | Happening::NodeDeleted { .. }
        | Happening::NodeUpdateFailed { .. } => Vec::new(),
    }
}

/// Whether the node was drained only to be kept, and that is how it ended.
pub(crate) fn has_made_way(removal: &Removal, cause: &RemovalFailure) -> bool {
    removal.makes_way_for.is_some() && matches!(cause, RemovalFailure::Needed(Stay::Receives { .. }))
}

fn removal_begun(Removal { node, moves, utilization, makes_way_for, .. }: &Removal) -> Event {
    if let Some(pod) = makes_way_for {
        return normal(STATUS, "ScaleDown", format!("Evicting the expendable pods of node {node} for pod {pod}"));
    }
    if moves.is_empty() {
        return normal(STATUS, "ScaleDownEmpty", format!("Scale-down: removing empty node {node:?}"));
    }
    let (used, pods) = (words::utilization(utilization), some_of(moves.iter().map(|to| &to.pod.key.name), 30));
    let pods = pods.replace(", ", ",");
    normal(
        STATUS,
        "ScaleDown",
        format!("Scale-down: removing node {node}, utilization: {used}, pods to reschedule: {pods}"),
    )
}

pub(crate) fn removal_failed(removal: &Removal, cause: &RemovalFailure) -> String {
    let step = if removal.moves.is_empty() { "delete empty node" } else { "drain and delete node" };
    match cause {
        RemovalFailure::Needed(Stay::Receives { pod }) if has_made_way(removal, cause) => {
            format!("its expendable pods have made way for pod {pod}")
        }
        RemovalFailure::Taint(error) => format!("failed to mark the node as toBeDeleted/unschedulable: {error}"),
        RemovalFailure::Needed(why) => {
            format!("failed to {step}: it has to stay after all: {}", words::stay(why).cause)
        }
        RemovalFailure::Drain(error) | RemovalFailure::Cloud(error) => format!("failed to {step}: {error}"),
        RemovalFailure::OutcomeUnknown(error) => {
            format!("failed to {step}: {error}; the machine may have gone, so the node stays tainted until reads tell")
        }
    }
}

fn instance_removed(id: &Name, error: Option<&str>) -> Event {
    match error {
        None => normal(STATUS, "DeleteUnregistered", format!("Removed unregistered node {id}")),
        Some(error) => warning(STATUS, "DeleteUnregisteredFailed", format!("Failed to remove node {id}: {error}")),
    }
}
