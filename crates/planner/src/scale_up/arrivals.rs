//! Finds the new nodes that were bought in vain.
//!
//! An *arrival* is a node that has finished starting while pods were expected to go to its group. Reconciling drops it
//! once it has helped. Here it is found to be in vain if those pods still wait, and it has room for none of them or the
//! scheduler will not put them there.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use model::{Failure, Name, Node, Pod, Role, Time};
use simulator::{NodeId, PodId, Refusal, Simulator};

use super::{
    kinds::Kinds,
    lessons::{learn_from, would_hold},
    refusals::{Refusals, words_on},
};
use crate::{
    ScaleUpFailure,
    index::{ByGroup, GroupIdx, NodeIdx},
    memory::{Lesson, Outcomes, PodKind},
    reconcile::NodeState,
    view::View,
    world::{LIVE, Seat, group_of},
};

/// The code of a [`ScaleUpFailure`] for machines that came and did not help.
pub const FUTILE: &str = "futile";

pub(super) struct Verdicts {
    /// Each group's outcomes, with the new setbacks and without the arrivals that were judged.
    pub outcomes: ByGroup<Outcomes>,
    pub lessons: BTreeMap<Name, Lesson>,
    pub failures: Vec<ScaleUpFailure>,
}

/// The pending pods once they have been seated on what there is, and before anything is bought.
pub(super) struct Seating<'s, 'a> {
    pub sim: &'s mut Simulator<'a>,
    pub kinds: &'s mut Kinds,
    pub refusals: &'s Refusals,
    pub pods: &'s [PodId],
    pub seats: &'s [Seat],
}

/// A pod that an arrival has let down, standing for its kind.
struct LetDown {
    pod: PodId,
    kind: PodKind,
    /// What the simulator or the scheduler has against it there.
    why: String,
    is_refused: bool,
}

struct InVain {
    node: NodeIdx,
    let_down: Vec<LetDown>,
}

pub(super) fn judge(view: &View, seating: &mut Seating) -> Verdicts {
    let outcomes = view.groups.iter().map(|group| group.memory.outcomes.clone()).collect();
    let mut verdicts = Verdicts { outcomes, lessons: BTreeMap::new(), failures: Vec::new() };
    // A broken watch may hide that the pods have been scheduled.
    if view.cluster.stale.iter().any(|kind| !kind.is_extra())
        || verdicts.outcomes.iter().all(|outcomes| outcomes.arrivals.is_empty())
    {
        return verdicts;
    }
    let waiting = Waiting::of(seating);
    for group in view.groups.keys() {
        let mut in_vain = Vec::new();
        for (name, arrived_at) in std::mem::take(&mut verdicts.outcomes[group].arrivals) {
            let Some(node) = view.node_index(&name).filter(|node| seating.sim.shelf(node.in_sim()) == LIVE) else {
                continue;
            };
            if waiting.hopeful.contains(&node.in_sim()) {
                verdicts.outcomes[group].arrivals.insert(name, arrived_at);
                continue;
            }
            let let_down = waiting.let_down_by(view, seating.sim, group, node);
            // Pods that have no seat and no pause cannot wait for the verdict: they would buy again meanwhile.
            let would_buy = |one: &LetDown| !one.is_refused && !verdicts.outcomes[group].is_paused(one.kind, view.now);
            if waiting.may_scheduler_relent(view, seating.refusals, group, node.in_sim(), arrived_at)
                && !let_down.iter().any(would_buy)
            {
                verdicts.outcomes[group].arrivals.insert(name, arrived_at);
            } else if !let_down.is_empty() {
                in_vain.push(InVain { node, let_down });
            }
        }
        verdicts.record(view, seating.sim, group, &in_vain);
    }
    verdicts
}

/// What the seating means for arrivals.
#[derive(Default)]
struct Waiting {
    /// The nodes that have a seat for a pod whose kind the scheduler does not refuse.
    hopeful: HashSet<NodeId>,
    /// The nodes that have a seat for one whose kind it does.
    shunned: HashSet<NodeId>,
    /// For each kind, its oldest pod that has no seat.
    unseated: BTreeMap<PodKind, PodId>,
    /// For each kind, its oldest pod that is refused where it has one.
    refused: BTreeMap<PodKind, PodId>,
    /// For each kind, its oldest pod whose seat is on a machine that has yet to come.
    on_order: BTreeMap<PodKind, PodId>,
}

impl Waiting {
    fn of(seating: &mut Seating) -> Self {
        let Seating { sim, kinds, refusals, pods, seats } = seating;
        let seat_of: HashMap<PodId, NodeId> = seats.iter().map(|seat| (seat.pod, seat.node)).collect();
        let mut waiting = Self::default();
        for &pod in pods.iter() {
            let kind = kinds.of(sim.pod(pod));
            let oldest_by_kind = match seat_of.get(&pod) {
                Some(&node) if sim.shelf(node) != LIVE => &mut waiting.on_order,
                Some(&node) if refusals.is_refused(kind) => {
                    waiting.shunned.insert(node);
                    &mut waiting.refused
                }
                Some(&node) => {
                    waiting.hopeful.insert(node);
                    continue;
                }
                None => &mut waiting.unseated,
            };
            let oldest = oldest_by_kind.entry(kind).or_insert(pod);
            if sim.pod(pod).created < sim.pod(*oldest).created {
                *oldest = pod;
            }
        }
        waiting
    }

    /// A kind that the scheduler refuses on other nodes is given the usual time on a new one, and until the rest of
    /// the order has come. The verdict has to be in before the node is removed as unneeded.
    fn may_scheduler_relent(
        &self,
        view: &View,
        refusals: &Refusals,
        group: GroupIdx,
        node: NodeId,
        arrived_at: Time,
    ) -> bool {
        let group = &view.groups[group];
        let waited = view.now.since(arrived_at);
        let unneeded_time = group.unneeded_time(view.config);
        let is_early = waited < refusals.patience || (group.on_order() > 0 && waited < unneeded_time);
        self.shunned.contains(&node) && is_early
    }

    fn let_down_by(&self, view: &View, sim: &mut Simulator, group: GroupIdx, node: NodeIdx) -> Vec<LetDown> {
        let expected = &view.groups[group].memory.outcomes.expected;
        let arrival = view.nodes[node].node;
        let mut let_down = Vec::new();
        for (&kind, &pod) in self.refused.iter().chain(&self.unseated).chain(&self.on_order) {
            // A pod that came later may simply have found the node full. But its controller may also have made it anew.
            let came_too_late = sim.pod(pod).created > arrival.created && would_hold(view, arrival, sim.pod(pod));
            // Where kinds are not told apart, a pod that the group could never have served was not expected either.
            let was_expected = expected.contains(kind) && (!expected.is_all() || sim.suits(pod, group.shape()));
            if came_too_late || !was_expected {
                continue;
            }
            let seat = sim.node_of(pod);
            let is_on_live = seat.is_some_and(|seat| sim.shelf(seat) == LIVE);
            let is_refused = self.shunned.contains(&node.in_sim()) && is_on_live;
            // A pod may have moved on to another group when this node turned out to be of no use to it.
            let has_moved_on = seat.is_some_and(|seat| group_of(view, sim, seat) != Some(group))
                && sim.pod(pod).created <= arrival.created
                && !would_hold(view, arrival, sim.pod(pod));
            let why = if is_refused {
                format!("its scheduler refuses it: {}", words_on(view, sim.pod(pod)))
            } else if (seat.is_none() || has_moved_on)
                && let Some(refusal) = sim.refusal(pod, node.in_sim())
                && is_fault_of_group(sim, pod, group, &refusal)
            {
                refusal.scheduler_reasons().join(", ")
            } else {
                continue;
            };
            let_down.push(LetDown { pod, kind, why, is_refused });
        }
        let_down
    }
}

/// A pod may wait for something that no node of the group can give, such as nodes in another zone or a claim. That
/// buys nothing more, and says nothing against the group.
fn is_fault_of_group(sim: &mut Simulator, pod: PodId, group: GroupIdx, refusal: &Refusal) -> bool {
    let is_about_node = matches!(
        refusal,
        Refusal::Taint { .. }
            | Refusal::NodeAffinity { .. }
            | Refusal::AddedAffinity { .. }
            | Refusal::NodeFeatures { .. }
            | Refusal::Resources { .. }
    );
    is_about_node || sim.refusal_on_new(pod, group.shape()).is_none()
}

impl Verdicts {
    /// Gives the group one setback for each kind of pod that was let down, however many nodes did that.
    fn record(&mut self, view: &View, sim: &Simulator, index: GroupIdx, in_vain: &[InVain]) {
        let group = &view.groups[index];
        let mut first_cause = None;
        let mut recorded = BTreeSet::new();
        for InVain { node, let_down } in in_vain {
            let node = view.nodes[*node].node;
            for LetDown { pod, kind, why, is_refused } in let_down.iter().filter(|one| recorded.insert(one.kind)) {
                let pod = sim.pod(*pod);
                let cause = format!("node {} did not take pod {}: {why}", node.name, pod.key());
                let excused = !is_refused && may_be_bad_luck(view, index, in_vain, pod);
                let setback = self.outcomes[index].set_back(*kind, &node.name, &cause, excused, view.now);
                first_cause.get_or_insert(cause);
                if setback.pauses > 0 {
                    let known = || group.memory.template.lesson.clone().unwrap_or_default();
                    let lesson = self.lessons.entry(group.id().clone()).or_insert_with(known);
                    learn_from(lesson, view, node, pod);
                    lesson.until = lesson.until.max(setback.until);
                }
            }
        }
        if let Some(message) = first_cause {
            let failure = Failure { sold_out: false, code: FUTILE.to_owned(), message };
            self.failures.push(ScaleUpFailure {
                group: group.id().clone(),
                count: in_vain.len() as u32,
                failure,
                waited: None,
            });
        }
    }
}

/// Whether other pods got to all the nodes first, or there is one faulty node among siblings that would hold the pod.
fn may_be_bad_luck(view: &View, group: GroupIdx, in_vain: &[InVain], pod: &Pod) -> bool {
    // Expendable pods would get to the next nodes first too.
    let counts = |other: &Pod| other.policy.role == Role::Ordinary && !view.config.pods.is_expendable(other);
    let is_taken = |node: &Node| would_hold(view, node, pod) && view.cluster.pods_on(&node.name).iter().any(counts);
    if in_vain.iter().all(|vain| is_taken(view.nodes[vain.node].node)) {
        return true;
    }
    let [only] = in_vain else { return false };
    // After another of its machines has failed, this one is not the only one.
    if view.groups[group].memory.backoff.as_ref().is_some_and(|backoff| !backoff.failure.sold_out) {
        return false;
    }
    let mut siblings = view.groups[group].members.iter().map(|member| &view.nodes[*member]);
    !would_hold(view, view.nodes[only.node].node, pod)
        && siblings.any(|sibling| sibling.state == NodeState::Ready && would_hold(view, sibling.node, pod))
}
