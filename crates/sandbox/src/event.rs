//! What witnesses are told.

use std::{fmt, time::Duration};

use model::{Node, Pod, Snapshot, Time};
use planner::Plan;
use report::Happening;

use crate::{Machine, Write};

/// A witness hears of an event before it takes effect, so that the world still shows what it acts on.
///
/// `sent` is when the controller sent a request to the API server, which is a moment before it arrives.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The controller has made a decision, and has set it going.
    Planned {
        plan: &'a Plan,
        snapshot: &'a Snapshot,
    },
    /// The controller's own account of what it does.
    Reported(&'a Happening),
    /// The controller's process has ended. Its successor knows what was saved up to `saved`.
    Killed {
        saved: Option<Time>,
    },
    NodeEdited {
        before: &'a Node,
        after: &'a Node,
        sent: Time,
    },
    NodeDeleted {
        node: &'a Node,
        sent: Time,
    },
    /// The controller asks for an eviction, which a budget may refuse.
    Eviction {
        pod: &'a Pod,
        grace: Duration,
        is_allowed: bool,
        sent: Time,
    },
    /// The controller steers a pending pod.
    PodNominated {
        pod: &'a Pod,
        node: &'a str,
        sent: Time,
    },
    /// The controller calls the provider.
    WriteSent(&'a Write),
    /// The cloud carries a write out. That may be at once, or long after the call has failed.
    WriteLands(&'a Write),
    MachineMade(&'a Machine),
    /// A machine is deleted, although the controller did not name it.
    MachineLost {
        machine: &'a Machine,
        cause: Loss,
    },
    NodeRegistered(&'a Node),
    PodBound {
        pod: &'a Pod,
        node: &'a str,
    },
    PodPreempted {
        victim: &'a Pod,
        by: &'a Pod,
    },
    PodEnded(&'a Pod),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    DeletedOutside,
    /// A launch succeeded just as its order was cancelled, so the lower target cost a machine of the cloud's choice.
    CancelRacedLaunch,
}

/// One line of a trace.
impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planned { plan, .. } => describe_plan(plan, f),
            Self::Reported(happening) => write!(f, "controller: {:.200}", format!("{happening:?}")),
            Self::Killed { .. } => write!(f, "controller: killed"),
            Self::NodeEdited { after, .. } => {
                let taints: Vec<&str> = after.taints.iter().map(|taint| &*taint.key).collect();
                let is_marked = after.deletion_requested().is_some();
                write!(f, "api: {} has the taints {taints:?}; deletion requested: {is_marked}", after.name)
            }
            Self::NodeDeleted { node, .. } => write!(f, "api: Node {} is deleted", node.name),
            Self::Eviction { pod, is_allowed, .. } => write!(f, "api: eviction of {}; allowed: {is_allowed}", pod.name),
            Self::PodNominated { pod, node, .. } => write!(f, "api: {} is nominated to {node}", pod.name),
            Self::WriteSent(write) => match write.lands {
                Some(lands) => write!(f, "cloud: {write}: {:?}, lands in {:?}", write.error, lands.since(write.sent)),
                None => write!(f, "cloud: {write}: {:?}, never lands", write.error),
            },
            Self::WriteLands(write) => write!(f, "cloud: {write} lands"),
            Self::MachineMade(machine) => write!(f, "cloud: {} is made: {:?}", machine.name, machine.fate),
            Self::MachineLost { machine, cause } => write!(f, "cloud: {} is lost: {cause:?}", machine.name),
            Self::NodeRegistered(node) => write!(f, "kubelet: {} registers", node.name),
            Self::PodBound { pod, node } => write!(f, "scheduler: {} goes to {node}", pod.name),
            Self::PodPreempted { victim, by } => write!(f, "scheduler: {} preempts {}", by.name, victim.name),
            Self::PodEnded(pod) => write!(f, "kubelet: {} has ended", pod.name),
        }
    }
}

fn describe_plan(plan: &Plan, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "plan: {} pending", plan.cluster.unschedulable_pods)?;
    for group in &plan.groups {
        write!(f, "; {} at {}, {} on order", group.id, group.target, group.on_order)?;
        if let Some(skip) = &group.skip {
            write!(f, ", {:.12}", format!("{skip:?}"))?;
        }
    }
    for repair in &plan.repairs {
        write!(f, "; {repair:?}")?;
    }
    for failure in &plan.failures {
        write!(f, "; {} of {} failed: {}", failure.count, failure.group, failure.failure.message)?;
    }
    Ok(())
}
