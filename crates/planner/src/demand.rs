//! Everything that wants room on a node, and what each origin may do about that.

use std::time::Duration;

use model::{Name, Pod, PodState, Role};
use simulator::PodId;

use crate::{IgnoreReason, Ignored, view::View};

/// If no scheduler has judged a pod after this long, nobody serves its scheduler's name.
const SCHEDULER_ANSWERS_WITHIN: Duration = Duration::from_secs(60);

/// Why a pod wants room. Earlier origins come first to the room that there is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// A scheduler found no node for it.
    Pending,
    /// It is too young to buy, or a scheduler is about to judge it.
    Imminent,
    /// The scheduler is making room for it on one node. That node stays, and the simulator keeps the room from pods of no
    /// higher priority.
    Nominated,
}

/// What the pods of an origin may do.
#[derive(Clone, Copy)]
pub(crate) struct Rights {
    /// Machines are bought for them.
    pub buys: bool,
    /// Scale-down leaves them room on whichever node has some.
    pub holds_room: bool,
    /// While one of them waits for a machine, no replacement is proposed whose new nodes it could take.
    pub delays_replacement: bool,
}

impl Origin {
    const fn rights(self) -> Rights {
        match self {
            Self::Pending => Rights { buys: true, holds_room: true, delays_replacement: true },
            Self::Imminent => Rights { buys: false, holds_room: true, delays_replacement: true },
            Self::Nominated => Rights { buys: false, holds_room: false, delays_replacement: false },
        }
    }
}

pub(crate) struct Demand<'a> {
    /// Sorted by origin. A want's place here is its pod's [`PodId`] in the [`World`](crate::world::World).
    wants: Vec<Want<'a>>,
    /// The pods without a node that buy none, each with the reason.
    pub ignored: Vec<Ignored>,
}

struct Want<'a> {
    pod: &'a Pod,
    origin: Origin,
}

impl<'a> Demand<'a> {
    pub(crate) fn of(view: &View<'a>) -> Self {
        let mut wants = Vec::new();
        let mut ignored = Vec::new();
        for pod in view.cluster.unbound_pods.values() {
            let why_not = why_it_buys_nothing(view, pod);
            if let Some(origin) = origin(view, pod, why_not.as_ref()) {
                wants.push(Want { pod, origin });
            }
            if let Some(why) = why_not {
                ignored.push(Ignored { pod: pod.into(), why });
            }
        }
        wants.sort_by_key(|want| want.origin);
        Self { wants, ignored }
    }

    /// In the order of their ids.
    pub(crate) fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.wants.iter().map(|want| want.pod)
    }

    /// The pods whose rights qualify.
    pub(crate) fn with(&self, qualifies: impl Fn(Rights) -> bool) -> Vec<PodId> {
        let numbered = (0..).map(PodId).zip(&self.wants);
        numbered.filter(|(_, want)| qualifies(want.origin.rights())).map(|(id, _)| id).collect()
    }
}

/// The node on which the scheduler is making room for the pod. For a pod that never preempts it makes none, and it
/// does not clear a name that someone else has written either.
pub(crate) fn nominated_node(pod: &Pod) -> Option<&Name> {
    match &pod.state {
        PodState::Nominated(node) if !pod.class.never_preempts => Some(node),
        _ => None,
    }
}

/// `None` for a pod that wants no room, as far as we are concerned.
fn origin(view: &View, pod: &Pod, why_not: Option<&IgnoreReason>) -> Option<Origin> {
    match why_not {
        None => Some(Origin::Pending),
        Some(IgnoreReason::Nominated { .. }) => Some(Origin::Nominated),
        Some(IgnoreReason::Unprocessed) if view.now.since(pod.created) > SCHEDULER_ANSWERS_WITHIN => None,
        Some(IgnoreReason::Unprocessed | IgnoreReason::TooYoung { .. }) => Some(Origin::Imminent),
        Some(_) => None,
    }
}

fn why_it_buys_nothing(view: &View, pod: &Pod) -> Option<IgnoreReason> {
    let config = &view.config.pods;
    let scheduler = &pod.policy.scheduler;
    let is_among = |names: &[String]| names.iter().any(|name| **name == **scheduler);
    if pod.is_terminating() {
        return Some(IgnoreReason::Terminating);
    }
    if config.is_expendable(pod) {
        return Some(IgnoreReason::Expendable { priority: pod.class.priority, cutoff: config.expendable_cutoff });
    }
    if let Some(node) = nominated_node(pod)
        && view.cluster.nodes.contains_key(node)
    {
        return Some(IgnoreReason::Nominated { node: node.clone() });
    }
    if !config.allowed_schedulers.is_empty() && !is_among(&config.allowed_schedulers) {
        return Some(IgnoreReason::SchedulerNotAllowed { scheduler: scheduler.clone() });
    }
    if pod.policy.role != Role::Ordinary {
        return Some(IgnoreReason::Daemon);
    }
    if matches!(pod.state, PodState::Held | PodState::Bound(_)) {
        return Some(IgnoreReason::Held);
    }
    if view.config.skip_waiting {
        return None;
    }
    if pod.state == PodState::Unprocessed && !is_among(&config.bypassed_schedulers) {
        return Some(IgnoreReason::Unprocessed);
    }
    // With no delay the clocks are not compared at all, since ours may be behind the API server's.
    let delay = config.scale_up_delay.max(pod.policy.scale_up_delay);
    if !delay.is_zero() && view.now <= pod.created + delay {
        return Some(IgnoreReason::TooYoung { until: pod.created + delay });
    }
    None
}
