//! Placing and removing, with an undo log.

use model::PodState;

use crate::{NodeId, PodId, ShapeId, Shelf, SimNode, SimPod, Simulator, search::Cursor, volumes::ClaimKey};

/// A point to roll back to.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

pub(crate) enum Undo<'a> {
    Placed(PodId),
    Unplaced(PodId, NodeId),
    NodeAdded,
    Doomed(NodeId),
    Shelved(NodeId, Shelf),
    ClaimAssumed(ClaimKey<'a>),
    /// The devices' own mark.
    Devices(usize),
    Cursor(usize, Cursor),
    Loosened(u64),
    Reopened,
}

impl<'a> Simulator<'a> {
    pub fn mark(&self) -> Mark {
        Mark(self.undo.len())
    }

    /// Undoes every change since the mark, which stays valid.
    pub fn rollback(&mut self, mark: Mark) {
        while self.undo.len() > mark.0 {
            match self.undo.pop() {
                Some(Undo::Placed(pod)) => self.detach(pod),
                Some(Undo::Unplaced(pod, node)) => self.attach(pod, node),
                Some(Undo::NodeAdded) => self.pop_node(),
                Some(Undo::Doomed(node)) => self.set_doomed(node, false),
                Some(Undo::Shelved(node, shelf)) => self.set_shelf(node, shelf),
                Some(Undo::ClaimAssumed(claim)) => self.volumes.forget(claim),
                Some(Undo::Devices(mark)) => self.devices.rollback(mark),
                Some(Undo::Cursor(slot, cursor)) => self.search.cursors[slot] = cursor,
                Some(Undo::Loosened(era)) => self.search.era = era,
                Some(Undo::Reopened) => {
                    self.search.reopened.pop();
                }
                None => {}
            }
        }
    }

    /// Puts a pod that has no node on one, whether or not it fits.
    pub fn place(&mut self, pod: PodId, node: NodeId) {
        self.assume_claims(pod, node);
        if let Some(needs) = self.class(pod).devices {
            self.undo.push(Undo::Devices(self.devices.mark()));
            self.devices.place(pod, needs, node, &self.nodes[node.0]);
        }
        self.attach(pod, node);
        self.undo.push(Undo::Placed(pod));
        if matches!(self.pod(pod).state, PodState::Nominated(_)) {
            self.loosen();
        }
    }

    /// Takes a pod off its node, if it has one.
    pub fn unplace(&mut self, pod: PodId) {
        if let Some(node) = self.node_of(pod) {
            if let Some(needs) = self.class(pod).devices {
                self.undo.push(Undo::Devices(self.devices.mark()));
                self.devices.unplace(pod, needs);
            }
            self.detach(pod);
            self.undo.push(Undo::Unplaced(pod, node));
            self.reopen(node);
        }
    }

    /// Adds a new node with its DaemonSet pods. It is a topology domain from then on.
    pub fn add_node(&mut self, shape: ShapeId, shelf: Shelf) -> NodeId {
        let id = NodeId(self.nodes.len());
        self.nodes.push(SimNode { shelf, ..self.shapes[shape.0].node.clone() });
        self.free.extend_from_slice(&self.shapes[shape.0].free);
        if self.devices.is_on {
            self.undo.push(Undo::Devices(self.devices.mark()));
            self.devices.add_node(shape, &self.nodes[id.0]);
        }
        self.search.widened(id);
        self.topology.push_node(id, &self.nodes[id.0], &self.node_rules);
        for &(pod, class) in &self.shapes[shape.0].pods {
            let pod_id = PodId(self.pods.len() as u32);
            self.pods.push(SimPod { pod, class, node: Some(id.0 as u32) });
            self.nodes[id.0].pods.push(pod_id);
            let class = &mut self.classes[class as usize];
            class.members.push(pod_id);
            self.topology.feed(&class.feeds, pod, id, true);
        }
        self.undo.push(Undo::NodeAdded);
        id
    }

    /// Treats a node as having the deletion taint: searches pass it by, but it is still a topology domain.
    pub fn doom(&mut self, node: NodeId) {
        self.shelve(node, Shelf::CLOSED);
        if !self.nodes[node.0].doomed {
            self.set_doomed(node, true);
            self.undo.push(Undo::Doomed(node));
        }
    }

    pub fn shelve(&mut self, node: NodeId, shelf: Shelf) {
        if self.shelf(node) != shelf {
            self.undo.push(Undo::Shelved(node, self.shelf(node)));
            self.set_shelf(node, shelf);
            self.reopen(node);
        }
    }

    pub fn shelf(&self, node: NodeId) -> Shelf {
        self.nodes[node.0].shelf
    }

    fn set_shelf(&mut self, node: NodeId, shelf: Shelf) {
        self.nodes[node.0].shelf = shelf;
        self.search.widened(node);
    }

    pub(crate) fn attach(&mut self, pod: PodId, node: NodeId) {
        self.pods[pod.0 as usize].node = Some(node.0 as u32);
        self.nodes[node.0].pods.push(pod);
        self.account(pod, node, true);
        self.search.narrowed(node);
    }

    pub(crate) fn detach(&mut self, pod: PodId) {
        let Some(node) = self.node_of(pod) else { return };
        self.pods[pod.0 as usize].node = None;
        let pods = &mut self.nodes[node.0].pods;
        if let Some(at) = pods.iter().rposition(|other| *other == pod) {
            pods.swap_remove(at);
        }
        self.account(pod, node, false);
        self.search.widened(node);
    }

    fn account(&mut self, pod: PodId, node: NodeId, arrives: bool) {
        let SimPod { pod, class, .. } = self.pods[pod.0 as usize];
        let class = &self.classes[class as usize];
        for &(resource, amount) in class.amounts() {
            let free = &mut self.free[node.0 * self.resources.len() + resource];
            *free = free.saturating_add(if arrives { -amount } else { amount });
        }
        self.topology.feed(&class.feeds, pod, node, arrives);
    }

    fn feed_all(&mut self, node: NodeId, arrives: bool) {
        for pod in self.nodes[node.0].pods.iter().chain(self.expendable.on(node)) {
            let SimPod { pod, class, .. } = self.pods[pod.0 as usize];
            self.topology.feed(&self.classes[class as usize].feeds, pod, node, arrives);
        }
    }

    fn set_doomed(&mut self, node: NodeId, doomed: bool) {
        self.nodes[node.0].doomed = doomed;
        if self.topology.honors_taints() {
            self.feed_all(node, false);
            self.topology.rejudge_node(node, &self.nodes[node.0], &self.node_rules);
            self.feed_all(node, true);
        }
    }

    /// By now only the pods that came with it are on it, and they are the last of all pods.
    fn pop_node(&mut self) {
        let id = NodeId(self.nodes.len() - 1);
        self.feed_all(id, false);
        self.topology.pop_node(id, &self.nodes[id.0]);
        let count = self.nodes.pop().map_or(0, |node| node.pods.len());
        for pod in self.pods.drain(self.pods.len() - count..) {
            self.classes[pod.class as usize].members.pop();
        }
        self.free.truncate(id.0 * self.resources.len());
    }
}
