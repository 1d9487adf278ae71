//! What an operator has asked for: a pause, and the retirement of nodes.

use model::{Pause, format_amount};
use planner::{Difference, Due, Hold, Retirement, RetirementCause, Retiring, Skip, Stay};

use super::{Why, counted, moment, one_line, replacement, skip, stay, wait};

/// `the autoscaler is paused by alice until 2025-03-04T12:00:00Z (upgrade)`.
pub fn pause(pause: &Pause) -> Why {
    let what = if pause.stops_everything() { "the autoscaler" } else { "removal" };
    let by = if pause.by.is_empty() { String::new() } else { format!(" by {}", pause.by) };
    let until = pause.until.map_or("it is resumed".to_owned(), |until| moment(until).to_string());
    let reason = if pause.reason.is_empty() { String::new() } else { format!(" ({})", pause.reason) };
    Why::new(one_line(&format!("{what} is paused{by} until {until}{reason}"))).fix("run `cluster-autoscaler resume`")
}

pub fn due(due: &Due) -> String {
    match due {
        Due::Retired => "it is retired".to_owned(),
        Due::Outdated { difference } => format!("it is outdated: {}", differs(difference)),
        Due::Expired { since } => format!("it reached its greatest age at {}", moment(*since)),
    }
}

fn differs(difference: &Difference) -> String {
    match difference {
        Difference::Label { key, has: Some(has), wanted } => {
            format!("its label {key} is {has}, and its group's template says {wanted}")
        }
        Difference::Label { key, has: None, wanted } => {
            format!("it lacks the label {key}={wanted} of its group's template")
        }
        Difference::MissingTaint { taint } => format!("it lacks the taint {taint} of its group's template"),
        Difference::Capacity { resource, has, wanted } => {
            let [has, wanted] = [has, wanted].map(|amount| format_amount(resource, *amount));
            format!("it has {has} of {resource}, and its group's template says {wanted}")
        }
    }
}

/// Why a due node waits.
pub fn hold(hold: &Hold) -> Why {
    match hold {
        Hold::Kept { why: Stay::NoPlace { pod, .. } } => {
            Why::new(format!("pod {pod} would fit neither on another node nor on a new one"))
        }
        Hold::Kept { why: Stay::RestOfGroupStays } => Why::new("its group can only go as a whole"),
        Hold::Kept { why } => stay(why),
        Hold::Waits { why } => wait(why),
        Hold::CannotGrow { why: Skip::MaxSize { max } } => Why::new(format!(
            "a new node has to come first, but its group is at its maximum of {}",
            counted(max, "node")
        ))
        .fix("raise the group's maximum by one"),
        Hold::CannotGrow { why } => skip(why).about("a new node has to come first, but its group cannot grow"),
        Hold::Queued => Why::new("other purchases, removals or due nodes come first"),
        Hold::BoughtInVain { until } => Why::new(format!(
            "the last node that was bought for a retirement was of no use, so none is bought until {}",
            moment(*until)
        )),
        Hold::FailedBefore { until } => {
            Why::new(format!("its last replacement could not be finished, so the next waits until {}", moment(*until)))
                .fix("see `cluster-autoscaler history` for the cause")
        }
        Hold::TemplateIsNew { until } => {
            Why::new(format!("its group's template has to stay as it is until {}", moment(*until)))
        }
    }
}

/// Whether somebody may have to act before the node can go.
pub(crate) fn is_stuck(node: &Retiring) -> bool {
    match &node.hold {
        Some(Hold::Kept { why: Stay::Paused { .. } | Stay::Receives { .. } | Stay::Starting }) => false,
        Some(Hold::CannotGrow { why: Skip::AwaitingCloud }) => false,
        Some(Hold::Kept { .. } | Hold::CannotGrow { .. } | Hold::BoughtInVain { .. } | Hold::FailedBefore { .. }) => {
            true
        }
        Some(Hold::Waits { .. } | Hold::Queued | Hold::TemplateIsNew { .. }) | None => false,
    }
}

/// `node a-1 waits to be replaced: ...`. `None` if it does not wait.
pub(crate) fn held(node: &Retiring) -> Option<Why> {
    Some(hold(node.hold.as_ref()?).about(format!("node {} waits to be replaced", node.node)))
}

/// `retired`, `outdated` or `expired`, as plans and metrics spell it too.
pub fn retirement_cause(cause: RetirementCause) -> &'static str {
    match cause {
        RetirementCause::Retired => "retired",
        RetirementCause::Outdated => "outdated",
        RetirementCause::Expired => "expired",
    }
}

/// `the retired node a by 1 node of small: ...`, to follow a form of "replace".
pub fn retirement(retirement: &Retirement) -> String {
    let what = &retirement.status.replacement;
    let nodes = if what.nodes.len() == 1 { "node" } else { "nodes" };
    format!("the {} {nodes} {}", retirement_cause(retirement.cause), replacement(what))
}
