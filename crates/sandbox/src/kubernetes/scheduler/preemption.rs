//! A pod that fits nowhere has pods of lower priority deleted, and is nominated to their node while they end.

use std::{cmp::Reverse, collections::BTreeMap};

use model::{Name, ObjectKey, Pod, PodState, Time};
use simulator::{NodeId, PodId, Simulator};

use super::{all_nodes, nominated_node, pods_on};
use crate::{Event, World};

/// A node on which the pod would fit without the victims.
struct Candidate<'a> {
    node: NodeId,
    /// Never empty.
    victims: Vec<&'a Pod>,
    budget_violations: usize,
}

/// What the scheduler compares candidates by, in its order. The least wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Harm {
    budget_violations: usize,
    highest_priority: i32,
    /// Each priority is shifted to be positive, so that another victim never lowers the sum.
    sum_of_priorities: i64,
    victims: usize,
    /// The age of the oldest victim of the highest priority.
    age: Reverse<Option<Time>>,
}

impl Candidate<'_> {
    fn harm(&self) -> Harm {
        let priorities = || self.victims.iter().map(|victim| victim.class.priority);
        let highest_priority = priorities().max().unwrap_or(i32::MIN);
        let foremost = self.victims.iter().filter(|victim| victim.class.priority == highest_priority);
        Harm {
            budget_violations: self.budget_violations,
            highest_priority,
            sum_of_priorities: priorities().map(|priority| i64::from(priority) - i64::from(i32::MIN)).sum(),
            victims: self.victims.len(),
            age: Reverse(foremost.map(|victim| victim.created).min()),
        }
    }
}

impl World {
    /// Gives a pod that fits no node its state. Returns whether a nomination has changed that matters to others.
    pub(super) fn preempt_for(&mut self, simulator: &mut Simulator, id: PodId) -> bool {
        let pod = simulator.pod(id);
        if pod.class.never_preempts {
            self.put_pod(Pod { state: PodState::Unschedulable, ..pod.clone() });
            return false;
        }
        if self.awaits_victims(simulator, id) {
            return false;
        }
        let mut candidates: Vec<Candidate> =
            all_nodes(simulator).filter_map(|node| self.find_victims(simulator, id, node)).collect();
        self.random.shuffle(&mut candidates);
        let Some(chosen) = candidates.into_iter().min_by_key(Candidate::harm) else {
            self.put_pod(Pod { state: PodState::Unschedulable, ..pod.clone() });
            // Room on a node that is not ready was of no use to other pods anyway.
            return nominated_node(simulator, id).is_some_and(|node| simulator.node(node).ready);
        };
        let node = &simulator.node(chosen.node).name;
        // The simulator's copy of a pod that was bound in this pass does not show that.
        let present = self.pods_on(node);
        for victim in present.iter().filter(|pod| chosen.victims.iter().any(|victim| victim.uid == pod.uid)) {
            self.tell(Event::PodPreempted { victim, by: pod });
            self.delete_pod(victim, victim.policy.grace);
        }
        self.drop_nominations_below(pod.class.priority, node);
        self.put_pod(Pod { state: PodState::Nominated(node.clone()), ..pod.clone() });
        true
    }

    /// A nominated pod preempts no further while pods of lower priority are ending on a node that can still take it.
    fn awaits_victims(&self, simulator: &mut Simulator, pod: PodId) -> bool {
        let Some(node) = nominated_node(simulator, pod) else { return false };
        let priority = simulator.pod(pod).class.priority;
        pods_on(simulator, node).any(|other| other.is_terminating() && other.class.priority < priority)
            && self.find_victims(simulator, pod, node).is_some()
    }

    /// Takes off every pod of lower priority, and puts back as many as leave room: first those whose budget is used
    /// up, and within each kind the most important first.
    fn find_victims<'a>(&self, simulator: &mut Simulator<'a>, pod: PodId, node: NodeId) -> Option<Candidate<'a>> {
        let priority = simulator.pod(pod).class.priority;
        let mut lower = simulator.pods_on(node).to_vec();
        lower.retain(|other| simulator.pod(*other).class.priority < priority);
        if lower.is_empty() {
            return None;
        }
        lower.sort_by_key(|other| (Reverse(simulator.pod(*other).class.priority), simulator.pod(*other).created));
        let mut drawn = BTreeMap::new();
        let (guarded, unguarded): (Vec<PodId>, Vec<PodId>) =
            lower.iter().partition(|other| self.overdraws_budget(simulator.pod(**other), &mut drawn));

        let before = simulator.mark();
        for other in &lower {
            simulator.unplace(*other);
        }
        let mut candidate = Candidate { node, victims: Vec::new(), budget_violations: 0 };
        if self.accepts(simulator, pod, node) {
            for other in guarded.iter().chain(&unguarded) {
                simulator.place(*other, node);
                if !simulator.fits(pod, node) {
                    simulator.unplace(*other);
                    candidate.victims.push(simulator.pod(*other));
                    candidate.budget_violations += usize::from(guarded.contains(other));
                }
            }
        }
        simulator.rollback(before);
        if candidate.victims.is_empty() { None } else { Some(candidate) }
    }

    /// Counts the pod against its budgets in `drawn`, and says whether that is more than one of them allows.
    fn overdraws_budget<'w>(&'w self, pod: &Pod, drawn: &mut BTreeMap<&'w ObjectKey, u32>) -> bool {
        let mut overdraws = false;
        for (key, budget) in self.cluster.budgets.iter() {
            let is_selected = budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.class.labels));
            if key.namespace == pod.class.namespace && is_selected {
                let count = drawn.entry(key).or_default();
                *count += 1;
                overdraws |= *count > budget.disruptions_allowed;
            }
        }
        overdraws
    }

    fn drop_nominations_below(&mut self, priority: i32, node: &Name) {
        let nominated_there = PodState::Nominated(node.clone());
        for pod in self.cluster.unbound_pods.clone().values() {
            if pod.state == nominated_there && pod.class.priority < priority {
                self.put_pod(Pod { state: PodState::Unschedulable, ..pod.clone() });
            }
        }
    }
}
