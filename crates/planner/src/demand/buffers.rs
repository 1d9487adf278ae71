//! The room that CapacityBuffers ask for. Only their status is read, so any controller may fill that in.

use model::{
    BufferShape, BufferSpec, CapacityBuffer, Kind, MAX_RESERVED_PODS, ObjectKey, ObjectRef, READY_FOR_PROVISIONING,
    ResolvedBuffer, too_many,
};

use super::{
    Asked, MAX_PLACEHOLDERS, Reservation,
    reservation::{class_like, sees_templates, template},
};
use crate::{Finding, Purpose, StatusUpdate, view::View};

pub(super) fn gather(view: &View, asked: &mut Asked) {
    if !view.config.capacity.buffers {
        return;
    }
    for (key, buffer) in view.cluster.buffers.iter().filter(|(_, buffer)| buffer.is_active) {
        let object = ObjectRef { kind: Kind::CapacityBuffer, key: key.clone(), uid: buffer.uid.clone() };
        match reservation(view, &object, buffer) {
            Ok(reservation) => asked.reservations.push(reservation),
            Err(Finding::BufferLacksTemplate { .. }) if !sees_templates(view) => {}
            Err(finding) => asked.updates.extend(update(view, &object, finding)),
        }
    }
}

/// Tells each buffer that has a reservation whether that counts.
pub(super) fn answer(view: &View, asked: &mut Asked) {
    for reservation in asked.reservations.iter().filter(|it| it.purpose == Purpose::Buffer) {
        let finding = if reservation.is_left_out {
            let cause = format!("status.replicas: with all the others, it passes the limit of {MAX_PLACEHOLDERS} pods");
            Finding::BufferTooLarge { cause }
        } else {
            Finding::BufferHeld
        };
        asked.updates.extend(reservation.object.as_ref().and_then(|object| update(view, object, finding)));
    }
}

/// `None` if the buffer says so already.
fn update(view: &View, object: &ObjectRef, finding: Finding) -> Option<StatusUpdate> {
    let is_news = !finding.is_among(&view.cluster.buffers.get(&object.key)?.conditions);
    is_news.then(|| StatusUpdate { object: object.clone(), statements: vec![finding.stated_at(view.now)], used: None })
}

fn reservation(view: &View, object: &ObjectRef, buffer: &CapacityBuffer) -> Result<Reservation, Finding> {
    let is_refused = buffer.conditions.get(READY_FOR_PROVISIONING).is_some_and(|ready| !ready.is_true);
    let resolved = buffer.resolved.clone().or_else(|| foreseen_status(view, &object.key, buffer));
    let resolved = match resolved {
        Some(resolved) if !is_refused => resolved,
        _ => return Err(Finding::BufferNotReady),
    };
    if resolved.replicas == 0 {
        return Err(Finding::BufferEmpty);
    }
    if resolved.replicas > MAX_RESERVED_PODS {
        return Err(Finding::BufferTooLarge { cause: too_many("status.replicas", resolved.replicas.into()) });
    }
    let template = template(view, "status.podTemplateRef", &object.key.namespace, &resolved.template)
        .map_err(|cause| Finding::BufferLacksTemplate { cause })?;

    // The count was worked out for another template, so nothing is bought until the status has caught up.
    let is_current = resolved.template_generation.is_none_or(|generation| generation == template.generation);
    let mut reservation = Reservation::of_object(Purpose::Buffer, object.clone(), is_current);
    let mut class = class_like(view, &template.pod);
    // Each of a StatefulSet's pods has claims of its own.
    if let Ok(BufferSpec { shape: BufferShape::Workload { kind, .. }, .. }) = &buffer.spec
        && **kind == *Kind::StatefulSet.name()
    {
        class.claims.clear();
    }
    reservation.add(class, template.pod.policy.scheduler.clone(), resolved.replicas);
    Ok(reservation)
}

/// For a plan that skips every wait, the status that the controller would give a buffer of a PodTemplate.
fn foreseen_status(view: &View, key: &ObjectKey, buffer: &CapacityBuffer) -> Option<ResolvedBuffer> {
    if !view.config.skip_waiting {
        return None;
    }
    let spec = buffer.spec.as_ref().ok()?;
    let BufferShape::Template(name) = &spec.shape else { return None };
    let template = view.cluster.pod_templates.get(&ObjectKey::new(key.namespace.clone(), name.clone()))?;
    let replicas = spec.count(&template.pod.class.requests, None).ok()?;
    Some(ResolvedBuffer { template: name.clone(), template_generation: None, replicas })
}
