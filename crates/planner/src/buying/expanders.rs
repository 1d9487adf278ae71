//! Upstream's expanders. A chain picks one group, which takes all the pods that it can; then the chain runs again.

use model::Resources;

use super::{Buyer, greedy::Queue, priority::Priorities};
use crate::{Expander, view::estimate};

/// What growing one group alone would do.
struct Trial {
    group: usize,
    machines: f64,
    pods: f64,
    requests: Resources,
}

impl Buyer<'_, '_> {
    pub(super) fn expand(&mut self, queue: &mut Queue, groups: &[usize], chain: &[Expander]) {
        let chain = &chain[..chain.iter().position(|step| *step == Expander::LeastCost).unwrap_or(chain.len())];
        if chain.is_empty() {
            return self.pack(queue, groups, usize::MAX);
        }
        let priorities = chain.contains(&Expander::Priority).then(|| Priorities::read(self.view));
        let mut random = fastrand::Rng::with_seed(self.view.config.scale_up.seed ^ self.view.now.0 as u64);
        loop {
            // Pods that fit what is already bought are no reason to pick any group.
            self.pack(queue, &[], usize::MAX);
            let mut options: Vec<usize> =
                groups.iter().copied().filter(|g| self.trial(queue, *g, 1).is_some()).collect();
            for step in chain {
                match step {
                    _ if options.is_empty() => return,
                    Expander::Priority => {
                        priorities.iter().for_each(|p| p.narrow(self.view, &mut options, &mut self.priority_problems))
                    }
                    Expander::Random => options = vec![options[random.usize(..options.len())]],
                    _ if options.len() > 1 => self.keep_best(queue, &mut options, *step),
                    _ => {}
                }
            }
            let before = self.layout.seats.len();
            self.pack(queue, &options, usize::MAX);
            if self.layout.seats.len() == before {
                return;
            }
        }
    }

    fn trial(&mut self, queue: &Queue, group: usize, most: usize) -> Option<Trial> {
        if !queue.may_use(group) {
            return None;
        }
        let (mark, market, choices) = (self.sim.mark(), self.market.clone(), self.choices.len());
        let (machines, seats) = (self.layout.machines.len(), self.layout.seats.len());
        self.pack(&mut queue.clone(), &[group], most);
        let opened = self.layout.machines.drain(machines..).count();
        let (mut requests, mut pods) = (Resources::default(), 0.0);
        for (pod, _) in self.layout.seats.drain(seats..).filter(|(_, node)| node.0 >= self.first_new + machines) {
            requests.add(&self.sim.pod(pod).class.requests);
            pods += 1.0;
        }
        self.sim.rollback(mark);
        self.choices.truncate(choices);
        self.market = market;
        (opened > 0).then_some(Trial { group, machines: opened as f64, pods, requests })
    }

    fn keep_best(&mut self, queue: &Queue, options: &mut Vec<usize>, expander: Expander) {
        let mut scores = Vec::new();
        for &group in options.iter() {
            if scores.is_empty() || !(self.stop)() {
                scores.extend(self.trial(queue, group, usize::MAX).map(|trial| (group, self.score(&trial, expander))));
            }
        }
        let best = scores.iter().map(|(_, score)| *score).fold(f64::INFINITY, f64::min);
        *options = scores.into_iter().filter(|(_, score)| *score <= best + 1e-9).map(|(group, _)| group).collect();
    }

    /// Lower is better.
    fn score(&self, trial: &Trial, expander: Expander) -> f64 {
        let group = &self.view.groups[trial.group];
        let capacity = group.new_node.as_ref().map(|new| new.node.capacity.clone()).unwrap_or_default();
        let waste = |requested: i64, each: i64| 1.0 - requested as f64 / (trial.machines * each.max(1) as f64);
        match expander {
            Expander::MostPods => -trial.pods,
            Expander::LeastNodes => trial.machines,
            Expander::LeastWaste => {
                waste(trial.requests.cpu(), capacity.cpu()) + waste(trial.requests.memory(), capacity.memory())
            }
            Expander::Price => {
                let price = |requests: &Resources| estimate(requests) * self.view.price_scale;
                let small_pod = price(&[("cpu", 500), ("memory", 500 << 20)].into_iter().collect());
                let unfitness = self.unfitness(&capacity, trial.machines);
                unfitness * (trial.machines * group.price + small_pod) / (price(&trial.requests) + small_pod)
            }
            Expander::LeastCost | Expander::Priority | Expander::Random => 0.0,
        }
    }

    /// How far a machine's size is from what suits a cluster of this size. It matters less in a large order.
    fn unfitness(&self, capacity: &Resources, machines: f64) -> f64 {
        if capacity.gpus() > 0 {
            return 1000.0;
        }
        let steps = [2, 6, 20, 60, 200].iter().filter(|nodes| self.view.nodes.len() > **nodes).count();
        let ratio = f64::from(1000 << steps) / capacity.cpu().max(1) as f64;
        1.0 + (ratio.max(1.0 / ratio) - 1.0) * (1.0 - ((machines - 1.0) / 15.0).tanh())
    }
}
