//! Keeps a reservation from buying without end in a group whose nodes are not as described.
//!
//! No scheduler ever places a placeholder, so a purchase is judged by whether its node would hold one if it were empty.
//! The pauses are those of real pods. After one, a single machine is tried at a time.

use model::{Name, Pod, Role};
use simulator::{PodId, Simulator};

use crate::{
    GroupReason, Memory, NoScaleUp, Skip,
    buying::Bars,
    index::GroupIdx,
    memory::{PodKind, Setback},
    reconcile::NodeState,
    scale_up::{counted_requests, would_hold},
    view::{GroupView, NodeView, View},
};

#[derive(Default)]
pub(super) struct Setbacks {
    pub changes: Vec<Change>,
}

pub(super) struct Change {
    group: Name,
    kind: PodKind,
    /// `None` ends it.
    setback: Option<Setback>,
}

impl Change {
    pub(super) fn store(self, memory: &mut Memory) {
        let outcomes = &mut memory.group(&self.group).outcomes;
        match self.setback {
            Some(setback) => outcomes.keep(self.kind, setback),
            None => drop(outcomes.setbacks.remove(&self.kind)),
        }
    }
}

impl Setbacks {
    /// Judges the groups that these placeholders might buy from, and bars those that have let them down. Alike ones
    /// must be next to each other.
    pub(super) fn bars(&mut self, view: &View, sim: &mut Simulator, unseated: &[PodId]) -> Bars {
        let mut bars = Bars::default();
        let sets: Vec<&[PodId]> = unseated.chunk_by(|a, b| sim.profile(*a) == sim.profile(*b)).collect();
        for set in sets {
            let pod = sim.pod(set[0]);
            let kind = PodKind::of(pod);
            let mut barred: Vec<GroupIdx> = Vec::new();
            let mut barred_from_trial = Vec::new();
            for (index, group) in view.groups.iter_enumerated().filter(|(index, _)| sim.suits(set[0], index.shape())) {
                self.judge(view, group, kind, pod);
                let Some(setback) = self.standing(group, kind) else { continue };
                barred.push(index);
                if view.now < setback.until || group.on_order() > 0 {
                    barred_from_trial.push(index);
                }
            }
            if !barred.is_empty() {
                bars.set(set, barred);
                bars.set(&set[..1], barred_from_trial);
            }
        }
        bars
    }

    pub(super) fn reasons(&self, view: &View, pod: &Pod) -> Vec<GroupReason> {
        let kind = PodKind::of(pod);
        let mut reasons = Vec::new();
        for group in &view.groups {
            if let Some(Setback { until, cause, .. }) = self.standing(group, kind) {
                let why = NoScaleUp::Skipped(Skip::Futile { until: *until, cause: cause.to_string() });
                reasons.push(GroupReason { group: group.id().clone(), why });
            }
        }
        reasons
    }

    fn standing<'s>(&'s self, group: &'s GroupView, kind: PodKind) -> Option<&'s Setback> {
        match self.changes.iter().rfind(|change| change.kind == kind && change.group == *group.id()) {
            Some(change) => change.setback.as_ref(),
            None => group.memory.outcomes.setback_of(kind),
        }
    }

    /// Goes by the newest of the nodes that have come since the last setback.
    fn judge(&mut self, view: &View, group: &GroupView, kind: PodKind, pod: &Pod) {
        let last_setback = self.standing(group, kind).map(|setback| setback.until - setback.pause());
        let since = last_setback.unwrap_or(view.now - view.config.nodes.startup_time.saturating_mul(2));
        let is_open =
            |node: &&NodeView| node.state == NodeState::Ready && !node.node.unschedulable && !view.is_leaving(node);
        let open: Vec<&NodeView> = group.members.iter().map(|member| &view.nodes[*member]).filter(is_open).collect();
        let recent = || open.iter().filter(|node| node.node.created > since);
        let Some(newest) = recent().max_by_key(|node| node.node.created) else { return };

        let holds = |node: &&NodeView| holds_when_empty(view, node, pod);
        let is_odd_one = recent().filter(|node| !holds(node)).count() == 1 && open.iter().any(holds);
        if holds(newest) {
            if last_setback.is_some() {
                self.changes.push(Change { group: group.id().clone(), kind, setback: None });
            }
        } else if last_setback.is_some() || !is_odd_one {
            let cause = format!("node {} has no room for {} even when it is empty", newest.node.name, pod.name);
            let setback = group.memory.outcomes.clone().set_back(kind, &newest.node.name, &cause, false, view.now);
            self.changes.push(Change { group: group.id().clone(), kind, setback: Some(setback) });
        }
    }
}

fn holds_when_empty(view: &View, node: &NodeView, pod: &Pod) -> bool {
    let staying = || view.cluster.pods_on(&node.node.name).iter().filter(|other| other.policy.role != Role::Ordinary);
    would_hold(view, node.node, pod)
        && counted_requests(view, node.node, pod).all(|(resource, amount)| {
            let taken = staying().map(|other| other.class.requests.get(resource)).fold(0, i64::saturating_add);
            amount <= node.node.allocatable.get(resource) - taken
        })
}

#[cfg(test)]
mod tests {
    use model::{
        Interner, Kind, Time,
        decode::{Body, decode},
    };

    use super::*;
    use crate::memory::Outcomes;

    #[test]
    fn the_setbacks_of_many_reservations_take_bounded_room() {
        let mut memory = Memory::default();
        for number in 0..1000 {
            let json = format!(r#"{{"metadata": {{"name": "pod", "namespace": "team-{number}"}}}}"#);
            let Some(Body::Pod(pod)) = decode(Kind::Pod, &json, &mut Interner::default()).body else {
                panic!("{json}")
            };
            let kind = PodKind::of(&pod);
            let setback = Outcomes::default().set_back(kind, &"node".into(), "no room", false, Time(0));
            Change { group: "a".into(), kind, setback: Some(setback) }.store(&mut memory);
        }
        assert!(memory.group(&"a".into()).outcomes.setbacks.len() < 100);
    }
}
