//! Everything that wants room on a node, and what each origin may do about that.
//!
//! Real pods are *wants*, each with an [`Origin`]. Room for pods that have yet to come is asked for by
//! [`Reservation`]s, which [`crate::reserve`] serves.

mod buffers;
mod expected;
mod gangs;
mod headroom;
mod requests;
mod reservation;

use std::{collections::BTreeSet, time::Duration};

pub(crate) use gangs::{ShortGang, gang_of};
use model::{Name, ObjectKey, ObjectRef, Pod, PodState, Role};
pub(crate) use requests::Verdict;
pub(crate) use reservation::Reservation;
use simulator::PodId;

use crate::{IgnoreReason, Ignored, Purpose, StatusUpdate, view::View};

/// The most placeholders in one decision.
const MAX_PLACEHOLDERS: u32 = 200_000;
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
    /// It is for the room of a ProvisioningRequest that holds none any more.
    Consuming,
    /// Its gang cannot start.
    SetAside,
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
            Self::Consuming => Rights { buys: false, holds_room: true, delays_replacement: false },
            Self::Nominated | Self::SetAside => Rights { buys: false, holds_room: false, delays_replacement: false },
        }
    }
}

pub(crate) struct Demand<'a> {
    /// A want's place here is its pod's [`PodId`] in the [`World`](crate::world::World). Placeholders follow.
    wants: Vec<Want<'a>>,
    /// The pods without a node that buy none, each with the reason.
    pub ignored: Vec<Ignored>,
    pub asked: Asked,
    /// The gangs that are set aside for lack of room, the most important first.
    pub short_gangs: Vec<ShortGang>,
}

/// What is asked for ahead of pods, and the answers that need no simulation.
#[derive(Default)]
pub(crate) struct Asked {
    /// Sorted by purpose.
    reservations: Vec<Reservation>,
    pub verdicts: Vec<Verdict>,
    pub updates: Vec<StatusUpdate>,
    pub outdated: Vec<ObjectRef>,
}

impl Asked {
    /// Leaves out what is over [`MAX_PLACEHOLDERS`]. The operator's headroom and the room that has been promised are
    /// counted first, and then the smaller before the larger, so that no namespace can crowd the others out.
    fn keep_within_limit(&mut self) {
        let mut in_turn: Vec<&mut Reservation> = self.reservations.iter_mut().collect();
        in_turn.sort_by_key(|it| (it.purpose != Purpose::Headroom, it.purpose > Purpose::Order, it.wanted()));
        let mut left = MAX_PLACEHOLDERS;
        for reservation in in_turn {
            reservation.is_left_out = reservation.wanted() > left;
            if !reservation.is_left_out {
                left -= reservation.wanted();
            }
        }
        // A request that is left out is answered by a later decision.
        self.reservations.retain(|it| !it.is_left_out || !matches!(it.purpose, Purpose::Order | Purpose::Request));
    }
}

/// A reservation, with its placeholders in the simulator.
pub(crate) struct Reserved<'d> {
    pub reservation: &'d Reservation,
    pub pods: Vec<PodId>,
}

struct Want<'a> {
    pod: &'a Pod,
    origin: Origin,
}

impl<'a> Demand<'a> {
    /// Gangs are admitted by buying on trial, which settles for what it has once `stop` says so.
    pub(crate) fn of(view: &View<'a>, stop: &dyn Fn() -> bool) -> Self {
        let mut asked = Asked::default();
        requests::gather(view, &mut asked);
        let with_room: BTreeSet<&ObjectKey> = asked.reservations.iter().filter_map(Reservation::held_request).collect();
        let stuck_gangs = gangs::Stuck::of(view.cluster);
        let mut wants = Vec::new();
        let mut ignored = Vec::new();
        for pod in view.cluster.unbound_pods.values() {
            let why_not = why_it_buys_nothing(view, pod, &stuck_gangs);
            if let Some(origin) = origin(view, pod, why_not.as_ref(), &with_room) {
                wants.push(Want { pod, origin });
            }
            if let Some(why) = why_not {
                ignored.push(Ignored { pod: pod.into(), why });
            }
        }
        wants.sort_by_key(|want| want.origin);
        // Of the reservations, only orders come before pods.
        let orders = asked.reservations.extract_if(.., |it| it.purpose == Purpose::Order).collect();
        let mut demand =
            Self { wants, ignored, short_gangs: Vec::new(), asked: Asked { reservations: orders, ..Asked::default() } };
        demand.asked.keep_within_limit();
        gangs::admit(view, &mut demand, stop);
        asked.reservations.append(&mut demand.asked.reservations);

        let pending = demand.wants.iter().filter(|want| want.origin == Origin::Pending).map(|want| want.pod);
        asked.reservations.extend(expected::reservations(view, &pending.collect::<Vec<_>>()));
        buffers::gather(view, &mut asked);
        asked.reservations.extend(view.config.capacity.headroom.iter().map(|spec| headroom::reservation(view, spec)));
        asked.reservations.sort_by_key(|reservation| reservation.purpose);
        asked.keep_within_limit();
        buffers::answer(view, &mut asked);
        Self { asked, ..demand }
    }

    fn set_aside(&mut self, pods: &[PodId], why: &IgnoreReason) {
        for pod in pods {
            let want = &mut self.wants[pod.0 as usize];
            want.origin = Origin::SetAside;
            self.ignored.push(Ignored { pod: want.pod.into(), why: why.clone() });
        }
    }

    /// In the order of their ids.
    pub(crate) fn pods(&self) -> impl Iterator<Item = &Pod> {
        let placeholders = self.asked.reservations.iter().flat_map(Reservation::placeholders);
        self.wants.iter().map(|want| want.pod).chain(placeholders)
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = PodId> {
        (self.wants.len()..self.pods().count()).map(|id| PodId(id as u32))
    }

    pub(crate) fn reserved(&self) -> impl Iterator<Item = Reserved<'_>> {
        let mut ids = self.placeholders();
        self.asked.reservations.iter().map(move |reservation| Reserved {
            reservation,
            pods: ids.by_ref().take(reservation.placeholders().count()).collect(),
        })
    }

    /// The real pods whose rights qualify.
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

/// `None` for a pod that wants no room, as far as we are concerned. The requests `with_room` hold it for theirs.
fn origin(view: &View, pod: &Pod, why_not: Option<&IgnoreReason>, with_room: &BTreeSet<&ObjectKey>) -> Option<Origin> {
    match why_not {
        None => Some(Origin::Pending),
        Some(IgnoreReason::Nominated { .. }) => Some(Origin::Nominated),
        Some(IgnoreReason::Unprocessed) if view.now.since(pod.created) > SCHEDULER_ANSWERS_WITHIN => None,
        Some(IgnoreReason::Unprocessed | IgnoreReason::TooYoung { .. }) => Some(Origin::Imminent),
        Some(IgnoreReason::ConsumesRequest { request })
            if !with_room.contains(&requests::request_key(pod, request)) =>
        {
            Some(Origin::Consuming)
        }
        Some(_) => None,
    }
}

fn why_it_buys_nothing(view: &View, pod: &Pod, stuck_gangs: &gangs::Stuck) -> Option<IgnoreReason> {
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
    if let Some(request) = &pod.policy.consumes_request
        && view.config.capacity.requests.is_some()
    {
        return Some(IgnoreReason::ConsumesRequest { request: request.clone() });
    }
    if view.config.skip_waiting {
        return None;
    }
    if pod.state == PodState::Unprocessed && !is_among(&config.bypassed_schedulers) && !stuck_gangs.includes(pod) {
        return Some(IgnoreReason::Unprocessed);
    }
    // With no delay the clocks are not compared at all, since ours may be behind the API server's.
    let delay = config.scale_up_delay.max(pod.policy.scale_up_delay);
    if !delay.is_zero() && view.now <= pod.created + delay {
        return Some(IgnoreReason::TooYoung { until: pod.created + delay });
    }
    None
}
