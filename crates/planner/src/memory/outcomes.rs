//! What purchases were expected to do, and how they and the scheduler have let us down.
//!
//! A node's description can be wrong in endless ways, so a purchase is judged by its outcome. A new node that takes
//! none of the pods that were waiting for it is a *setback* for its group and for that kind of pod.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use model::{Name, Node, ObjectKey, Pod, PodClass, Taint, Time, well_known::DEFAULT_SCHEDULER};
use serde::{Deserialize, Serialize};

use super::format::saved_structs;
use crate::fingerprint::{fingerprint, with_claim_templates};

/// The first pause after a setback. Each further one is [`PAUSE_FACTOR`] times as long, up to [`LONGEST_PAUSE`].
pub(crate) const FIRST_PAUSE: Duration = Duration::from_secs(10 * 60);
const PAUSE_FACTOR: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);

/// A group tells this many kinds of pod apart. Beyond that it treats all pods as one kind, so that the state stays small.
const MAX_KINDS: usize = 64;
const MAX_CAUSE_BYTES: usize = 300;

/// Pods that ask the same of a node, and of the same scheduler. It is a fingerprint, and so outlives the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct PodKind(u32);

impl PodKind {
    /// It stands for every pod.
    pub(crate) const ANY: Self = Self(0);

    /// Labels and claims play no part, since each pod of a StatefulSet has its own.
    pub(crate) fn of(pod: &Pod) -> Self {
        let PodClass { namespace, requests, node_rules, ports, spread, affinity, anti_affinity, claims, .. } =
            &*pod.class;
        if pod.policy.is_placeholder {
            // The size of an average pod drifts, so only its magnitude counts.
            let size: Vec<_> = requests.iter().map(|(name, amount)| (name, amount.max(1).ilog2())).collect();
            return Self(fingerprint((&pod.name, node_rules, size)).max(1));
        }
        let rules = (node_rules, ports, spread, affinity, anti_affinity, pod.class.priority, pod.class.never_preempts);
        let plain = fingerprint((namespace, requests, rules, claims.len(), &pod.policy.scheduler));
        Self(with_claim_templates(plain, &pod.class).max(1))
    }
}

/// A few kinds of pod, or all of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct PodKinds(BTreeSet<PodKind>);

impl PodKinds {
    pub(crate) fn insert(&mut self, kind: PodKind) {
        if !self.is_all() {
            self.0.insert(kind);
        }
        if self.0.len() > MAX_KINDS {
            self.0 = BTreeSet::from([PodKind::ANY]);
        }
    }

    pub(crate) fn contains(&self, kind: PodKind) -> bool {
        self.is_all() || self.0.contains(&kind)
    }

    pub(crate) fn is_all(&self) -> bool {
        self.0.contains(&PodKind::ANY)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

saved_structs! {
    /// How one group's purchases turn out.
    pub(crate) struct Outcomes {
        /// The pods that its machines on order, and its arrivals, are expected to take.
        expected: PodKinds,
        /// The nodes that were starting at the last decision.
        #[serde(skip)]
        starting: BTreeSet<Name>,
        /// The nodes that have finished starting and await a verdict, each with when it did.
        arrivals: BTreeMap<Name, Time>,
        setbacks: BTreeMap<PodKind, Setback>,
        /// A fingerprint of how the group is described. A new description gets a new chance.
        description: Option<u32>,
    }

    pub(crate) struct Setback {
        /// How many pauses there have been in a row. None, if the one setback so far was excused.
        pauses: u32,
        /// Until then nothing is bought from the group for these pods. Afterwards one machine is, as a trial.
        until: Time,
        /// The node that did not help. If it does after all, the setback ends.
        node: Name,
        cause: Name,
    }

    /// What a node that was bought in vain lacked, against its template and against what its pods asked for.
    pub(crate) struct Lesson {
        /// What it had of each resource that was too small.
        resources: BTreeMap<Name, i64>,
        /// What it had, if anything, under each label that was wrong.
        labels: BTreeMap<Name, Option<Name>>,
        taints: Vec<Taint>,
        until: Time,
    }

    /// Where the schedulers do not do what we predict.
    pub(crate) struct SchedulerMemory {
        /// The kinds of pod that are pending although a live node seems to fit them.
        doubts: BTreeMap<PodKind, Doubt>,
        /// The pods that are not evicted, because we could not tell whether they would run again.
        unpredictable: Vec<Unpredictable>,
    }

    /// One pod, the *witness*, stands for its kind. Once it is scheduled or gone, the doubt is over.
    pub(crate) struct Doubt {
        witness: ObjectKey,
        /// The node that has seemed to fit it.
        node: Name,
        since: Time,
        /// When we began to believe the scheduler.
        refused_at: Option<Time>,
        /// When that node was found to have gone, or to be closed to pods.
        node_lost_at: Option<Time>,
        /// The most pods of the kind that were refused at once.
        refused: u32,
    }

    pub(crate) struct Unpredictable {
        scheduler: Name,
        /// The controller of the pods, for the default scheduler. That places most pods as we predict, and one
        /// surprise must not stop all scale-down.
        workload: Option<ObjectKey>,
        until: Time,
    }
}

impl Outcomes {
    /// Notes a node that has finished starting, if any pod was expected to go to its group.
    pub(crate) fn arrive(&mut self, node: &Node, now: Time) {
        if !self.expected.is_empty() {
            self.arrivals.insert(node.name.clone(), now);
        }
    }

    pub(crate) fn setback_of(&self, kind: PodKind) -> Option<&Setback> {
        let both = [self.setbacks.get(&kind), self.setbacks.get(&PodKind::ANY)];
        both.into_iter().flatten().max_by_key(|setback| setback.until)
    }

    /// Beyond [`MAX_KINDS`] it stands for all pods.
    pub(crate) fn keep(&mut self, kind: PodKind, setback: Setback) {
        let is_full = self.setbacks.len() >= MAX_KINDS && !self.setbacks.contains_key(&kind);
        self.setbacks.insert(if is_full { PodKind::ANY } else { kind }, setback);
    }

    pub(crate) fn is_paused(&self, kind: PodKind, now: Time) -> bool {
        self.setback_of(kind).is_some_and(|setback| now < setback.until)
    }

    /// Records a setback, and returns it. One during a pause changes nothing, since its machine was ordered before that.
    /// Only the first can be `excused`, which spares the group a pause.
    pub(crate) fn set_back(&mut self, kind: PodKind, node: &Name, cause: &str, excused: bool, now: Time) -> Setback {
        let pauses = match self.setback_of(kind) {
            Some(last) if now < last.until => return last.clone(),
            Some(last) => last.pauses + 1,
            None if excused => 0,
            None => 1,
        };
        let cause = cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].into();
        let mut setback = Setback { pauses, until: now, node: node.clone(), cause };
        setback.until = now + setback.pause();
        self.keep(kind, setback.clone());
        setback
    }
}

impl Setback {
    pub(crate) fn pause(&self) -> Duration {
        nth_pause(self.pauses)
    }
}

/// How long a wait is after it has been repeated so many times. It grows up to [`LONGEST_PAUSE`], and never shrinks.
pub(super) fn lengthened(first: Duration, repeats: u32) -> Duration {
    first.saturating_mul(PAUSE_FACTOR.saturating_pow(repeats)).min(LONGEST_PAUSE).max(first)
}

/// How long a pause is, counting from 1 in a row of them.
pub(super) fn nth_pause(number: u32) -> Duration {
    match number.checked_sub(1) {
        None => Duration::ZERO,
        Some(earlier) => lengthened(FIRST_PAUSE, earlier),
    }
}

impl Unpredictable {
    /// The pods to leave alone after this one was refused.
    pub(crate) fn like(pod: &Pod, until: Time) -> Self {
        let scheduler = pod.policy.scheduler.clone();
        let workload = (&*scheduler == DEFAULT_SCHEDULER).then(|| workload_of(pod));
        Self { scheduler, workload, until }
    }

    pub(crate) fn covers(&self, pod: &Pod) -> bool {
        self.scheduler == pod.policy.scheduler
            && self.workload.as_ref().is_none_or(|workload| *workload == workload_of(pod))
    }
}

fn workload_of(pod: &Pod) -> ObjectKey {
    let name = pod.policy.owner.as_ref().map_or(&pod.name, |owner| &owner.name);
    ObjectKey::new(pod.class.namespace.clone(), name.clone())
}
