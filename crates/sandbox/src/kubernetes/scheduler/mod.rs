//! kube-scheduler 1.34 with its default profile. The filters are the simulator's.
//!
//! Every pod without a node is tried again after each change to the cluster. The real scheduler's backoff is left out,
//! since it takes pods from its backoff queue early whenever it has nothing else to do.

mod preemption;
mod scores;

use std::{cmp::Reverse, hash::BuildHasher};

use foldhash::quality::FixedState;
use model::{Pod, PodState};
use simulator::{NodeId, NodeSetup, PodId, Simulator};

use crate::World;

/// How the scheduler orders pods of equal priority, and chooses among the nodes that a pod fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Picking {
    /// The oldest pod comes first, and gets the node with the best score. Ties are broken at random.
    ByScore,
    /// Likewise, but the pods of one second come mixed, as they do from controllers that work side by side.
    ByScoreInterleaved,
    /// Both at random, which stands for any other profile or scheduler.
    AtRandom,
}

impl World {
    /// Goes on until no pod can be bound or nominated.
    pub(super) fn schedule(&mut self) {
        if self.chores.scheduling || self.control_plane.picking == Picking::AtRandom {
            while !self.cluster.unbound_pods.is_empty() && self.try_every_pod() {}
            self.chores.scheduling = false;
        }
    }

    /// Returns whether another pass could get further.
    fn try_every_pod(&mut self) -> bool {
        let cluster = self.cluster.clone();
        let mut queue: Vec<&Pod> = cluster.unbound_pods.values().filter(|pod| pod.state != PodState::Held).collect();
        match self.control_plane.picking {
            Picking::ByScore => queue.sort_by_key(|pod| pod.created),
            Picking::ByScoreInterleaved => {
                queue.sort_by_cached_key(|pod| (pod.created, FixedState::default().hash_one(&pod.uid)));
            }
            Picking::AtRandom => self.random.shuffle(&mut queue),
        }
        queue.sort_by_key(|pod| Reverse(pod.class.priority));
        let nodes = cluster.nodes.values().map(|node| NodeSetup::of(&cluster, node));
        let mut simulator = Simulator::new(&cluster, nodes, [], queue.iter().copied());

        let may_help_others =
            self.control_plane.picking == Picking::AtRandom || queue.iter().any(|pod| depends_on_others(pod));
        let mut has_bound = false;
        for (index, pod) in queue.into_iter().enumerate() {
            let id = PodId(index as u32);
            if let Some(node) = self.pick_node(&mut simulator, id) {
                simulator.place(id, node);
                self.bind(pod, &simulator.node(node).name);
                has_bound = true;
            } else if self.preempt_for(&mut simulator, id) {
                // The simulator knows only the nominations that it was built with.
                return true;
            }
        }
        has_bound && may_help_others
    }

    /// The simulator's filters, and the rules that only this scheduler knows.
    fn accepts(&self, simulator: &mut Simulator, pod: PodId, node: NodeId) -> bool {
        if !simulator.fits(pod, node) {
            return false;
        }
        let Some(app) = self.app_of(simulator.pod(pod)) else { return true };
        self.machine_of(&simulator.node(node).name).is_none_or(|machine| !app.refused_groups.contains(&machine.group))
    }

    fn pick_node(&mut self, simulator: &mut Simulator, pod: PodId) -> Option<NodeId> {
        if let Some(node) = nominated_node(simulator, pod)
            && self.accepts(simulator, pod, node)
        {
            return Some(node);
        }
        let mut feasible: Vec<NodeId> =
            all_nodes(simulator).filter(|node| self.accepts(simulator, pod, *node)).collect();
        if feasible.len() > 1 && self.control_plane.picking != Picking::AtRandom {
            feasible = scores::best_nodes(simulator, &self.cluster, pod, &feasible);
        }
        self.random.choice(feasible)
    }
}

/// Whether it can come to fit because another pod is bound, or holds room that its own binding may free.
fn depends_on_others(pod: &Pod) -> bool {
    !pod.class.affinity.is_empty() || !pod.class.spread.is_empty() || matches!(pod.state, PodState::Nominated(_))
}

fn all_nodes(simulator: &Simulator) -> impl Iterator<Item = NodeId> + use<> {
    (0..simulator.node_count()).map(NodeId)
}

fn nominated_node(simulator: &Simulator, pod: PodId) -> Option<NodeId> {
    let PodState::Nominated(name) = &simulator.pod(pod).state else { return None };
    all_nodes(simulator).find(|node| simulator.node(*node).name == *name)
}

fn pods_on<'s>(simulator: &'s Simulator, node: NodeId) -> impl Iterator<Item = &'s Pod> {
    simulator.pods_on(node).iter().map(|pod| simulator.pod(*pod))
}
