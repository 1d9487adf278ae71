//! Room that is asked for on behalf of pods that do not exist. *Placeholders* stand for them in the simulator.

use std::sync::Arc;

use model::{Kind, Name, ObjectKey, ObjectRef, Pod, PodClass, PodPolicy, PodState, Time};

use crate::{Phase, Purpose, view::View};

pub(crate) struct Reservation {
    pub purpose: Purpose,
    pub subject: Name,
    pub object: Option<ObjectRef>,
    /// The pending pod that it asks room for copies of.
    pub sample: Option<ObjectKey>,
    pub phase: Phase,
    /// With `false` it only holds the room that there is.
    pub buys: bool,
    pub sets: Vec<Placeholders>,
    /// It has no placeholders in the simulator, since earlier reservations have too many.
    pub is_left_out: bool,
}

/// Alike placeholders. The simulator is given the one pod that many times.
pub(crate) struct Placeholders {
    pub pod: Pod,
    pub count: u32,
}

impl Reservation {
    /// One that may buy, and asks for nothing yet.
    pub(super) fn new(purpose: Purpose, subject: String) -> Self {
        let phase = Phase::Active { until: None };
        Self {
            purpose,
            subject: subject.into(),
            object: None,
            sample: None,
            phase,
            buys: true,
            sets: Vec::new(),
            is_left_out: false,
        }
    }

    pub(super) fn of_object(purpose: Purpose, object: ObjectRef, buys: bool) -> Self {
        let subject = object.subject();
        Self { object: Some(object), buys, ..Self::new(purpose, subject) }
    }

    pub(crate) fn is_for_request(&self) -> bool {
        matches!(self.purpose, Purpose::Booking | Purpose::Order | Purpose::Request)
    }

    /// The request that it is for, if that has been given room.
    pub(super) fn held_request(&self) -> Option<&ObjectKey> {
        let object = self.object.as_ref()?;
        matches!(self.purpose, Purpose::Booking | Purpose::Order).then_some(&object.key)
    }

    pub(super) fn placeholders(&self) -> impl Iterator<Item = &Pod> {
        let sets = if self.is_left_out { &[] } else { &self.sets[..] };
        sets.iter().flat_map(|set| std::iter::repeat_n(&set.pod, set.count as usize))
    }

    pub(crate) fn wanted(&self) -> u32 {
        self.sets.iter().map(|set| set.count).sum()
    }

    /// Asks room for `count` more pods, which that scheduler will place.
    pub(super) fn add(&mut self, class: PodClass, scheduler: Name, count: u32) {
        let pod = Pod {
            name: self.subject.clone(),
            uid: Name::default(),
            // It has always been waiting, so a group that has failed lately comes last for it.
            created: Time(0),
            deadline: None,
            state: PodState::Unschedulable,
            class: Arc::new(class),
            policy: Arc::new(PodPolicy { is_placeholder: true, scheduler, ..PodPolicy::default() }),
        };
        self.sets.push(Placeholders { pod, count });
    }
}

/// The class of further pods like this one. Claims that are made for each pod do not exist yet, so they are left out.
pub(super) fn class_like(view: &View, pod: &Pod) -> PodClass {
    let mut class = PodClass::clone(&pod.class);
    let is_stateful = pod.policy.owner.as_ref().is_some_and(|owner| owner.kind == Some(Kind::StatefulSet));
    class.claims.retain(|used| {
        let key = ObjectKey::new(pod.class.namespace.clone(), used.claim.clone());
        !is_stateful && used.owner.is_none() && view.cluster.claims.contains_key(&key)
    });
    class
}

/// The PodTemplate that `field` names. The error says what is wrong with it.
pub(super) fn template<'a>(
    view: &View<'a>,
    field: &str,
    namespace: &Name,
    name: &Name,
) -> Result<&'a model::PodTemplate, String> {
    let key = ObjectKey::new(namespace.clone(), name.clone());
    if let Some(template) = view.cluster.pod_templates.get(&key) {
        return Ok(template);
    }
    Err(match view.cluster.flaws.get(&(Kind::PodTemplate, key)) {
        Some(flaw) => format!("{field}: PodTemplate {name} cannot be decoded: {}", flaw.message),
        None => format!("{field}: PodTemplate {name} does not exist"),
    })
}

/// Whether a PodTemplate's absence can be trusted.
pub(super) fn sees_templates(view: &View) -> bool {
    is_current(view, Kind::PodTemplate) && !view.cluster.forbidden.contains(&Kind::PodTemplate)
}

pub(super) fn is_current(view: &View, kind: Kind) -> bool {
    !view.cluster.stale.contains(&kind) && !view.cluster.lagging.contains(&kind)
}
