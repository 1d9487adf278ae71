//! Chooses machines for a set of pods. Scale-up and replacement both buy through here.
//!
//! A greedy pass through the simulator gives a valid [`Layout`]. Later passes propose other layouts, and the
//! simulator judges each by replaying it. One [`Buyer`] makes all the passes:
//!
//! | File | Its passes |
//! |---|---|
//! | `strategy` | Runs the greedy pass, and again in other ways where the first answer has a known weakness. |
//! | `expanders`, `contest`, `priority`, `advice` | Which groups the greedy pass may use next. |
//! | `greedy` | Seats pods, and opens machines. |
//! | `repack`, `balance` | Propose a cheaper layout, and one that is shared among similar groups. |
//! | `rehearsal` | Prefers a plainer mix where that ends cheaper under the real scheduler. |
//! | `layout` | Replays, trims and adopts layouts. |

mod advice;
mod allowance;
mod balance;
mod bars;
mod contest;
mod expanders;
mod greedy;
mod layout;
mod obstacles;
mod order;
mod priority;
mod queue;
mod rehearsal;
mod repack;
mod strategy;

pub(crate) use allowance::GrowthAllowance;
pub(crate) use balance::similar_groups;
pub(crate) use bars::Bars;
use layout::{Layout, Machine};
pub(crate) use obstacles::{MAX_OBSTACLES, obstacles};
pub(crate) use order::{packing_order, share_of};
pub(crate) use priority::ranks;
use simulator::{Mark, NodeId, PodId, Shelf, Simulator};

use crate::{
    PriorityProblem,
    index::GroupIdx,
    view::View,
    world::{NEW, Seat},
};

pub(crate) struct Buyer<'b, 'a> {
    pub sim: &'b mut Simulator<'a>,
    pub view: &'b View<'a>,
    /// What is left after the layout's machines.
    pub allowance: GrowthAllowance,
    /// It is always in force in the simulator.
    pub layout: Layout,
    pub priority_problems: Vec<PriorityProblem>,
    /// Whether the pods are waiting, so that a group that has failed them comes last.
    pub pods_wait: bool,
    pub bars: Bars,
    /// Where a pod looks for room before a machine is bought for it.
    shelves: &'b [Shelf],
    start: Start,
    /// Each set of groups that the expanders have left the greedy pass to choose from.
    choices: Vec<Vec<GroupIdx>>,
    stop: &'b dyn Fn() -> bool,
}

/// How things stood before any of the layout.
struct Start {
    mark: Mark,
    allowance: GrowthAllowance,
    /// How many nodes the simulator had.
    node_count: usize,
}

impl<'b, 'a> Buyer<'b, 'a> {
    /// Once `stop` says so, it settles for the best that it has found.
    pub(crate) fn new(
        sim: &'b mut Simulator<'a>,
        view: &'b View<'a>,
        allowance: GrowthAllowance,
        shelves: &'b [Shelf],
        stop: &'b dyn Fn() -> bool,
    ) -> Self {
        let start = Start { mark: sim.mark(), allowance: allowance.clone(), node_count: sim.node_count() };
        Self {
            sim,
            view,
            allowance,
            layout: Layout::default(),
            priority_problems: Vec::new(),
            pods_wait: true,
            bars: Bars::default(),
            shelves,
            start,
            choices: Vec::new(),
            stop,
        }
    }

    fn seat(&mut self, pod: PodId, node: NodeId) {
        self.sim.place(pod, node);
        self.layout.seats.push(Seat { pod, node });
    }

    fn find_room(&mut self, pod: PodId) -> Option<NodeId> {
        self.shelves.iter().find_map(|shelf| self.sim.first_fit(pod, *shelf)).or_else(|| self.find_new_machine(pod))
    }

    /// A pod must not take room on a machine that it may not buy, or others would buy the next one on its behalf.
    fn find_new_machine(&mut self, pod: PodId) -> Option<NodeId> {
        let first = self.sim.first_fit(pod, NEW)?;
        if self.bars.set_of(pod).is_none() {
            return Some(first);
        }
        (first.0..self.sim.node_count()).map(NodeId).find(|node| {
            let is_allowed =
                self.sim.shape_of(*node).is_some_and(|shape| !self.bars.forbid(pod, GroupIdx::of_shape(shape)));
            is_allowed && self.sim.shelf(*node) == NEW && self.sim.fits(pod, *node)
        })
    }

    /// Whether a new node of the group may be bought for the pod, and could ever take it.
    fn suits(&mut self, pod: PodId, group: GroupIdx) -> bool {
        !self.bars.forbid(pod, group) && self.sim.suits(pod, group.shape())
    }

    /// Seats what `find` has a node for, going round again while one pod's seat may open one for another.
    pub(crate) fn seat_all(&mut self, pods: &[PodId], mut find: impl FnMut(&mut Self, PodId) -> Option<NodeId>) {
        const MAX_ROUNDS: usize = 64;
        let mut waiting = self.unseated(pods);
        for _ in 0..MAX_ROUNDS {
            let seated_before = self.layout.seats.len();
            for pod in std::mem::take(&mut waiting) {
                match find(self, pod) {
                    Some(node) => self.seat(pod, node),
                    None if self.sim.depends_on_others(pod) => waiting.push(pod),
                    None => {}
                }
            }
            if self.layout.seats.len() == seated_before {
                break;
            }
        }
    }

    /// Seats what fits without a further purchase.
    pub(crate) fn fill_room(&mut self, pods: &[PodId]) {
        self.seat_all(pods, Self::find_room);
    }

    pub(crate) fn unseated(&self, pods: &[PodId]) -> Vec<PodId> {
        pods.iter().copied().filter(|pod| self.sim.node_of(*pod).is_none()).collect()
    }

    /// A node's place among the layout's machines. `None` for one that was there at the start.
    fn machine_position(&self, node: NodeId) -> Option<usize> {
        node.0.checked_sub(self.start.node_count)
    }

    /// The simulator's node for a place among the layout's machines.
    fn machine_node(&self, position: usize) -> NodeId {
        NodeId(self.start.node_count + position)
    }

    /// Whether the group failed while the pod was already waiting.
    fn has_failed(&self, group: GroupIdx, pod: PodId) -> bool {
        let last_failure = self.view.groups[group].last_failure();
        self.pods_wait && last_failure.is_some_and(|failed| self.sim.pod(pod).created <= failed)
    }

    /// Whether new nodes of the two groups are in the same topology domains, by these label keys.
    fn same_domains(&self, keys: &[&str], a: GroupIdx, b: GroupIdx) -> bool {
        let label = |group: GroupIdx, key| self.view.groups[group].new_node.as_ref().ok()?.node.labels.get(key);
        keys.iter().all(|key| label(a, key) == label(b, key))
    }
}
