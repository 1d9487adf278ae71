//! Seats pods one after another. When none of the nodes has room, it opens the machine that the waiting pods
//! would fill best for its price.

use std::rc::Rc;

use simulator::{NodeId, PodId, Request, ShapeId, Token};

use super::{Buyer, Machine};
use crate::{packing::Load, world::NEW};

/// Pods that fit the same nodes, oldest first.
struct Batch {
    pods: Vec<PodId>,
    priority: i32,
    size: Request,
    tokens: Vec<(Token, u32)>,
    /// For each group.
    suits: Vec<bool>,
    /// What one pod costs where it is cheapest, by its share of its scarcest resource.
    value: f64,
}

/// The pods that wait. Cloning it is cheap, for trials.
#[derive(Clone)]
pub(super) struct Queue {
    batches: Rc<[Batch]>,
    /// How many of each batch have a seat.
    seated: Vec<usize>,
    /// The batches that may still have pods without one.
    open: Vec<usize>,
    pub retries_failed: bool,
}

/// How many batches are weighed to fill a new machine: so many that follow, and as many from among the rest.
const LOOKAHEAD: usize = 20;

impl Queue {
    pub(super) fn new(buyer: &mut Buyer, pods: &[PodId]) -> Self {
        let groups = &buyer.view.groups;
        // A group that failed is still untried for pods that came later.
        let failures: Vec<usize> = (0..groups.len()).filter(|group| groups[*group].last_failure.is_some()).collect();
        let mut keyed = Vec::with_capacity(pods.len());
        for &pod in pods {
            keyed.push((
                (buyer.sim.profile(pod), failures.iter().filter(|group| buyer.has_failed(**group, pod)).count()),
                pod,
            ));
        }
        let batches = keyed.chunk_by(|a, b| a.0 == b.0).map(|alike| {
            let (sample, sim) = (alike[0].1, &mut *buyer.sim);
            let size = sim.request(sample).clone();
            let suits: Vec<bool> =
                (0..groups.len()).map(|g| buyer.market.left(g) > 0 && sim.suits(sample, ShapeId(g))).collect();
            let share = |group| {
                size.iter().map(|&(at, amount)| amount as f64 / sim.room(ShapeId(group))[at] as f64).fold(0.0, f64::max)
            };
            let costs = (0..groups.len()).filter(|group| suits[*group]).map(|group| groups[group].price * share(group));
            let value = costs.fold(f64::INFINITY, f64::min);
            let (pods, priority) = (alike.iter().map(|(_, pod)| *pod).collect(), sim.pod(sample).class.priority);
            Batch { pods, priority, tokens: sim.tokens(sample), size, suits, value }
        });
        let batches: Rc<[Batch]> = batches.collect();
        Self { seated: vec![0; batches.len()], open: (0..batches.len()).collect(), batches, retries_failed: false }
    }

    fn next_of(&self, batch: usize) -> Option<PodId> {
        self.batches[batch].pods.get(self.seated[batch]).copied()
    }

    fn left_of(&self, batch: usize) -> u32 {
        (self.batches[batch].pods.len() - self.seated[batch]) as u32
    }

    fn close_finished(&mut self) {
        self.open.retain(|batch| self.seated[*batch] < self.batches[*batch].pods.len());
    }

    /// Whether some waiting pod might go on a new node of the group.
    pub(super) fn may_use(&self, group: usize) -> bool {
        self.open.iter().any(|batch| self.batches[*batch].suits[group] && self.left_of(*batch) > 0)
    }

    /// The batch, and those that may fill the room that it leaves. Pods of lower priority must not take room that
    /// others will want when limits bind.
    fn window(&self, seed: usize) -> Vec<usize> {
        let later = &self.open[self.open.partition_point(|batch| *batch <= seed)..];
        let later =
            &later[..later.partition_point(|batch| self.batches[*batch].priority == self.batches[seed].priority)];
        let (next, rest) = later.split_at(later.len().min(LOOKAHEAD));
        let sampled = rest.iter().step_by(rest.len().div_ceil(LOOKAHEAD).max(1));
        std::iter::once(&seed).chain(next).chain(sampled).copied().collect()
    }
}

/// What a new machine would be filled with: batches and counts.
struct Filling {
    group: usize,
    contents: Vec<(usize, u32)>,
    /// Higher is better.
    merit: (u32, i64, u64),
}

impl Buyer<'_, '_> {
    /// Seats all that it can, opening at most `most` machines from `groups`.
    pub(super) fn pack(&mut self, queue: &mut Queue, groups: &[usize], most: usize) {
        if self.choices.last().is_none_or(|last| last != groups) {
            self.choices.push(groups.to_vec());
        }
        let limit = self.layout.machines.len().saturating_add(most);
        loop {
            let before = self.layout.seats.len();
            for batch in queue.open.clone() {
                while let Some(pod) = queue.next_of(batch) {
                    if let Some(node) = self.find_room(pod) {
                        self.seat_next(queue, batch, node);
                    } else if self.layout.machines.len() >= limit {
                        return;
                    } else if !self.open_machine(queue, batch, groups) {
                        break;
                    }
                }
            }
            queue.close_finished();
            let mut waiting = queue.open.iter().filter_map(|batch| queue.next_of(*batch));
            if self.layout.seats.len() == before || !waiting.any(|pod| self.sim.depends_on_others(pod)) {
                return;
            }
        }
    }

    /// `false` if the batch has no pod left, or its next does not fit.
    fn try_seat_next(&mut self, queue: &mut Queue, batch: usize, node: NodeId) -> bool {
        let fits = queue.next_of(batch).is_some_and(|pod| self.sim.fits(pod, node));
        if fits {
            self.seat_next(queue, batch, node);
        }
        fits
    }

    fn seat_next(&mut self, queue: &mut Queue, batch: usize, node: NodeId) {
        queue.next_of(batch).into_iter().for_each(|pod| self.seat(pod, node));
        queue.seated[batch] += 1;
    }

    fn may_go(&self, queue: &Queue, batch: usize, group: usize) -> bool {
        let Batch { suits, pods, .. } = &queue.batches[batch];
        suits[group] && (queue.retries_failed || !self.has_failed(group, pods[0]))
    }

    fn open_machine(&mut self, queue: &mut Queue, seed: usize, groups: &[usize]) -> bool {
        let Some(pod) = queue.next_of(seed) else { return false };
        let usable =
            groups.iter().copied().filter(|g| self.may_go(queue, seed, *g) && self.market.allows(self.view, *g));
        let usable: Vec<usize> = usable.collect();
        if usable.is_empty() {
            return false;
        }
        let (window, together) = (queue.window(seed), self.must_stay_together(pod, &usable));
        let mut fillings: Vec<Filling> =
            usable.into_iter().map(|group| self.fill(queue, &window, group, together)).collect();
        fillings.sort_by_key(|filling| std::cmp::Reverse(filling.merit));
        for Filling { group, contents, .. } in fillings {
            let (mark, seats) = (self.sim.mark(), self.layout.seats.len());
            let node = self.sim.add_node(ShapeId(group), NEW);
            let companion = if self.sim.fits(pod, node) { None } else { self.bring_companion(queue, seed, node) };
            if !self.try_seat_next(queue, seed, node) {
                companion.into_iter().for_each(|batch| queue.seated[batch] -= 1);
                self.layout.seats.truncate(seats);
                self.sim.rollback(mark);
                continue;
            }
            self.market.take(self.view, group);
            self.layout.machines.push(Machine { group, choice: self.choices.len() - 1 });
            for (batch, count) in contents {
                let mut left = count.saturating_sub(u32::from(batch == seed));
                while left > 0 && self.try_seat_next(queue, batch, node) {
                    left -= 1;
                }
            }
            if window.iter().any(|batch| queue.left_of(*batch) == 0) {
                queue.close_finished();
            }
            return true;
        }
        false
    }

    /// Whether the pod needs company that a new node does not bring, as it would a DaemonSet's pod.
    fn must_stay_together(&mut self, pod: PodId, groups: &[usize]) -> bool {
        self.sim.needs_company(pod)
            && (self.sim.seeks(pod, pod)
                || groups.iter().all(|group| self.sim.refusal_on_new(pod, ShapeId(*group)).is_some()))
    }

    /// Seats a waiting pod that the seed has affinity to, and returns its batch.
    fn bring_companion(&mut self, queue: &mut Queue, seed: usize, node: NodeId) -> Option<usize> {
        let pod = queue.next_of(seed).filter(|pod| !self.sim.pod(*pod).class.affinity.is_empty())?;
        queue.open.clone().into_iter().find(|&batch| {
            batch != seed
                && queue.next_of(batch).is_some_and(|other| self.sim.seeks(pod, other))
                && self.try_seat_next(queue, batch, node)
        })
    }

    /// Pods that must stay `together` want the machine that holds most of them, since there may be no second.
    fn fill(&self, queue: &Queue, window: &[usize], group: usize, together: bool) -> Filling {
        let (mut load, mut contents, mut value) = (Load::new(self.sim.room(ShapeId(group))), Vec::new(), 0.0);
        for &batch in window.iter().filter(|batch| self.may_go(queue, **batch, group)) {
            let Batch { size, tokens, value: each, .. } = &queue.batches[batch];
            let count = load.take(size, tokens, queue.left_of(batch));
            if count > 0 {
                contents.push((batch, count));
                value += each * f64::from(count);
            }
        }
        let held = if together { contents.iter().map(|(_, count)| count).sum() } else { 0 };
        // Rounded, so that between equally good buys the fuller machine wins.
        let for_money = (value / self.view.groups[group].price * 1e6).round() as i64;
        Filling { group, contents, merit: (held, for_money, value.to_bits()) }
    }
}
