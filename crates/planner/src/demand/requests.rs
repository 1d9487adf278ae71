//! Where each ProvisioningRequest stands, and the room that it asks for.
//!
//! A request's conditions are its state, so that survives a restart:
//!
//! ```text
//! due -> booked -> ended          it fits, or is atomic and its machines have come
//! due -> ordered -> booked        an atomic request waits for its machines
//! due, ordered -> waiting -> due  there is no room, or the cloud did not deliver
//! ```

use std::{collections::BTreeMap, time::Duration};

use model::{Conditions, Kind, Name, ObjectKey, ObjectRef, Pod, ProvisioningRequest, Time};

use super::{
    Asked, Reservation,
    reservation::{class_like, is_current, sees_templates, template},
};
use crate::{
    Finding, Phase, Purpose, RequestConfig,
    capacity::{ACCEPTED, BOOKING_EXPIRED, FAILED, PROVISIONED},
    view::View,
};

const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";
const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

const BOOKING_TIME: Duration = Duration::from_secs(10 * 60);
/// How long a request is tried, and how long it is kept after it has ended.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// Templates come through another watch than requests, and some programs make them last.
const TEMPLATE_GRACE: Duration = Duration::from_secs(15);
/// The most requests that one decision answers, and the most that it deletes. The rest follow at the next.
const MAX_AT_ONCE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Due,
    Waiting,
    Ordered,
    Booked { until: Time },
    Ended { at: Time },
}

/// A finding about a request.
pub(crate) struct Verdict {
    pub request: ObjectRef,
    pub finding: Finding,
}

pub(super) fn gather(view: &View, asked: &mut Asked) {
    let Some(config) = &view.config.capacity.requests else { return };
    let mut ours: Vec<_> = view.cluster.requests.iter().filter(|(_, request)| is_ours(config, request)).collect();
    if ours.is_empty() {
        return;
    }
    ours.sort_by_key(|(_, request)| request.created);
    let consumers = bound_consumers(view);
    let mut answered = 0;
    for (key, request) in ours {
        let object = ObjectRef { kind: Kind::ProvisioningRequest, key: key.clone(), uid: request.uid.clone() };
        let conditions = view.memory.requests.conditions_of(key, request);
        let stage = stage(view, config, key, &conditions);
        if let Stage::Ended { at } = stage {
            if view.now.since(at) > LIFETIME && at > Time(0) && asked.outdated.len() < MAX_AT_ONCE {
                asked.outdated.push(object);
            }
            continue;
        }
        if !conditions.is_true(ACCEPTED) {
            asked.verdicts.push(Verdict { request: object.clone(), finding: Finding::Accepted });
        }
        // A request that has been deleted may still show, and must not buy.
        let is_current = is_current(view, Kind::ProvisioningRequest);
        let consumers = consumers.get(key).map_or(&[][..], Vec::as_slice);
        match reservation(view, &object, request, stage, consumers) {
            Ok(Some(_)) if stage == Stage::Due && (answered == MAX_AT_ONCE || !is_current) => {}
            Ok(Some(reservation)) => {
                answered += usize::from(stage == Stage::Due);
                asked.reservations.push(reservation);
            }
            Ok(None) => {}
            Err(finding) => asked.verdicts.push(Verdict { request: object, finding }),
        }
    }
}

/// An autoscaler with a processor instance takes only the checks that name it, and one without takes no such check.
fn is_ours(config: &RequestConfig, request: &ProvisioningRequest) -> bool {
    let instance = &*config.processor_instance;
    let named = &*request.processor_instance;
    match request.class.strip_suffix(CHECK_CAPACITY) {
        Some("") => named == instance,
        Some(prefix) => named.is_empty() && prefix == instance,
        None => *request.class == *ATOMIC && instance.is_empty(),
    }
}

fn stage(view: &View, config: &RequestConfig, key: &ObjectKey, conditions: &Conditions) -> Stage {
    let mut endings = [FAILED, BOOKING_EXPIRED].into_iter().filter_map(|name| conditions.get(name));
    if let Some(ending) = endings.find(|condition| condition.is_true) {
        return Stage::Ended { at: ending.since };
    }
    let Some(provisioned) = conditions.get(PROVISIONED) else { return Stage::Due };
    if provisioned.is_true {
        return Stage::Booked { until: provisioned.since + BOOKING_TIME };
    }
    if Finding::MachinesOrdered.is_among(conditions) {
        return Stage::Ordered;
    }
    let doublings = view.memory.requests.failures_of(key).saturating_sub(1);
    let pause = config.initial_backoff.saturating_mul(2u32.saturating_pow(doublings)).min(config.max_backoff);
    if view.config.skip_waiting || view.now >= provisioned.since + pause { Stage::Due } else { Stage::Waiting }
}

/// `None` if the request asks for no room now. The error is what it is told instead.
fn reservation(
    view: &View,
    object: &ObjectRef,
    request: &ProvisioningRequest,
    stage: Stage,
    consumers: &[&Pod],
) -> Result<Option<Reservation>, Finding> {
    let age = view.now.since(request.created);
    let is_atomic = *request.class == *ATOMIC;
    let mut reservation = match stage {
        Stage::Booked { until } if view.now >= until => return Err(Finding::BookingTimedOut),
        Stage::Booked { until } => Reservation {
            phase: Phase::Active { until: Some(until) },
            ..Reservation::of_object(Purpose::Booking, object.clone(), false)
        },
        // A manifest has no time of creation.
        _ if age > LIFETIME && request.created > Time(0) => return Err(Finding::RequestExpired),
        Stage::Ordered => Reservation::of_object(Purpose::Order, object.clone(), is_atomic),
        Stage::Due => Reservation::of_object(Purpose::Request, object.clone(), is_atomic),
        Stage::Waiting | Stage::Ended { .. } => return Ok(None),
    };

    let sets = request.pod_sets.as_ref().map_err(|cause| Finding::RequestMalformed { cause: cause.clone() })?;
    for (index, set) in sets.iter().enumerate() {
        match template(view, &format!("spec.podSets[{index}].podTemplateRef"), &object.key.namespace, &set.template) {
            Ok(model::PodTemplate { pod, .. }) => {
                reservation.add(class_like(view, pod), pod.policy.scheduler.clone(), set.count)
            }
            Err(_) if stage == Stage::Due && view.cluster.forbidden.contains(&Kind::PodTemplate) => {
                return Err(Finding::TemplatesForbidden);
            }
            Err(_) if !sees_templates(view) || age < TEMPLATE_GRACE => return Ok(None),
            Err(cause) if reservation.purpose == Purpose::Booking => return Err(Finding::BookingLost { cause }),
            Err(cause) => return Err(Finding::RequestMalformed { cause }),
        }
    }
    if reservation.purpose == Purpose::Booking {
        deduct(&mut reservation, consumers);
        if reservation.wanted() == 0 {
            return Err(Finding::BookingConsumed);
        }
    }
    Ok(Some(reservation))
}

/// A pod that has come takes the place of a placeholder: one with its requests, unless admission has changed those.
fn deduct(booking: &mut Reservation, consumers: &[&Pod]) {
    for pod in consumers {
        let open = booking.sets.iter_mut().filter(|set| set.count > 0);
        if let Some(set) = open.min_by_key(|set| set.pod.class.requests != pod.class.requests) {
            set.count -= 1;
        }
    }
}

/// By request.
fn bound_consumers<'a>(view: &View<'a>) -> BTreeMap<ObjectKey, Vec<&'a Pod>> {
    let mut consumers: BTreeMap<ObjectKey, Vec<&Pod>> = BTreeMap::new();
    for pod in view.cluster.bound_pods.values().flat_map(|pods| pods.iter()) {
        if let Some(name) = &pod.policy.consumes_request {
            consumers.entry(request_key(pod, name)).or_default().push(pod);
        }
    }
    consumers
}

pub(super) fn request_key(consumer: &Pod, request: &Name) -> ObjectKey {
    ObjectKey::new(consumer.class.namespace.clone(), request.clone())
}
