//! Upstream's expanders. A chain picks one group, which takes all the pods that it can; then the chain runs again.

use model::{Resources, well_known::PODS};

use super::{
    Buyer,
    contest::{Contest, Standing, Trial},
    priority::Priorities,
    queue::Queue,
};
use crate::{Expander, index::GroupIdx, packing::Load, view::estimate};

/// How many groups a round tries even when the work for trials is used up.
const FEWEST_TRIALS: usize = 2;

/// A group, with a score of which lower is better.
struct Scored {
    group: GroupIdx,
    score: f64,
}

/// The price expander takes a machine with GPUs only for pods that fit no other.
const GPU_UNFITNESS: f64 = 1000.0;

impl Buyer<'_, '_> {
    /// Buys from `groups` as the chain of expanders says. Whatever it leaves open is decided by cost.
    pub(super) fn expand(&mut self, queue: &mut Queue, groups: &[GroupIdx], chain: &[Expander]) {
        let chain = &chain[..chain.iter().position(|step| *step == Expander::LeastCost).unwrap_or(chain.len())];
        if chain.is_empty() {
            return self.pack(queue, groups);
        }
        // Pods that fit what is already bought are no reason to pick any group.
        self.pack(queue, &[]);
        let mut contest = Contest::new(queue, self.view.groups.len());
        let mut priorities = None;
        let mut random = fastrand::Rng::with_seed(self.view.config.scale_up.seed ^ self.view.now.0 as u64);
        loop {
            let allowed = groups.iter().copied().filter(|group| self.allowance.allows(self.view, *group));
            let mut options = contest.options(allowed);
            if options.is_empty() {
                return;
            }
            for step in chain {
                match step {
                    _ if options.is_empty() => break,
                    Expander::Priority => {
                        let priorities = priorities.get_or_insert_with(|| Priorities::read(self.view));
                        priorities.narrow(self.view, &mut options, &mut self.priority_problems);
                    }
                    Expander::Grpc => self.narrow_by_advice(queue, &mut options, &mut contest),
                    Expander::Random => options = vec![options[random.usize(..options.len())]],
                    _ if options.len() > 1 => options = self.best_by(*step, queue, &options, &mut contest),
                    _ => {}
                }
            }
            self.award(queue, &options, &mut contest);
        }
    }

    /// Lets the winners of a round take all the pods that they can.
    fn award(&mut self, queue: &mut Queue, winners: &[GroupIdx], contest: &mut Contest) {
        let seated_before = queue.seated.clone();
        contest.spend(queue.open.len());
        queue.narrowed(|batch| winners.iter().any(|group| batch.suits[*group]), |part| self.pack(part, winners));
        if queue.seated != seated_before {
            queue.narrowed(|batch| batch.depends_on_others, |part| self.pack(part, &[]));
            contest.note_seats(queue, &seated_before);
        }
        for &group in winners {
            contest.entrants[group].standing = Standing::Spent;
        }
    }

    /// Packs into one group, and undoes that. `None` if it opens no machine.
    pub(super) fn trial(&mut self, queue: &Queue, group: GroupIdx, contest: &mut Contest) -> Option<Trial> {
        let mark = self.sim.mark();
        let allowance = self.allowance.clone();
        let choices_before = self.choices.len();
        let machines_before = self.layout.machines.len();
        let seated_before = self.layout.seats.len();
        queue.clone().narrowed(|batch| batch.suits[group], |part| self.pack(part, &[group]));
        contest.spend(queue.open.len() + self.layout.seats.len() - seated_before);

        let opened = self.layout.machines.len() - machines_before;
        let first_opened = self.machine_node(machines_before);
        let mut trial =
            Trial { machines: opened as u32, pods: 0.0, requests: Resources::default(), seated: Vec::new() };
        for seat in self.layout.seats[seated_before..].iter().filter(|seat| seat.node >= first_opened) {
            trial.requests.add(&self.sim.pod(seat.pod).class.requests);
            trial.pods += 1.0;
            trial.seated.push(seat.pod);
        }

        self.sim.rollback(mark);
        self.allowance = allowance;
        self.choices.truncate(choices_before);
        self.layout.machines.truncate(machines_before);
        self.layout.seats.truncate(seated_before);
        (opened > 0).then_some(trial)
    }

    /// Guesses a trial from the pods' sizes: halfway between a perfect mix, and each batch on machines of its own.
    fn trial_on_paper(&self, queue: &Queue, group: GroupIdx) -> Trial {
        let room = self.sim.room(group.shape());
        let mut wanted = vec![0.0; room.len()];
        let mut apart = 0.0;
        for &index in queue.open.iter().filter(|batch| queue.batches[**batch].suits[group]) {
            let batch = &queue.batches[index];
            let pods = f64::from(queue.left_of(index));
            apart += pods / f64::from(Load::new(room).take(&batch.size, &batch.tokens, u32::MAX).max(1));
            for &(resource, amount) in &batch.size {
                wanted[resource] += pods * amount as f64;
            }
        }
        let mixed = wanted.iter().zip(room).map(|(wanted, room)| wanted / (*room).max(1) as f64).fold(0.0, f64::max);
        let needed = f64::midpoint(mixed, apart).ceil().max(1.0);
        let machines = self.allowance.left(group).min(needed as u32);
        let share = f64::from(machines) / needed;
        let requests = self.sim.resources().iter().zip(&wanted).map(|(name, wanted)| (*name, (wanted * share) as i64));
        let requests: Resources = requests.collect();
        Trial { machines, pods: requests.get(PODS) as f64, requests, seated: Vec::new() }
    }

    /// Makes the trials that are missing, most promising first, for as long as there is work and time for them.
    fn make_trials(&mut self, expander: Expander, queue: &Queue, options: &[GroupIdx], contest: &mut Contest) {
        let mut untried = Vec::new();
        for &group in options {
            let entrant = &mut contest.entrants[group];
            // What others have bought since may have brought the cluster closer to a limit.
            entrant.trial.take_if(|trial| !self.allowance.allows_all(self.view, group, trial.machines));
            if entrant.trial.is_none() {
                let estimate = entrant.estimate.get_or_insert_with(|| self.trial_on_paper(queue, group));
                untried.push(Scored { group, score: self.score(group, estimate, expander) });
            }
        }
        untried.sort_by(|a, b| a.score.total_cmp(&b.score));
        for (tried, Scored { group, .. }) in untried.into_iter().enumerate() {
            if (tried >= FEWEST_TRIALS && !contest.has_work_left()) || (tried > 0 && (self.stop)()) {
                return;
            }
            match self.trial(queue, group, contest) {
                Some(trial) => contest.entrants[group].trial = Some(trial),
                None => contest.entrants[group].standing = Standing::Spent,
            }
        }
    }

    /// The options that share the best score, of those that have been tried.
    fn best_by(
        &mut self,
        expander: Expander,
        queue: &Queue,
        options: &[GroupIdx],
        contest: &mut Contest,
    ) -> Vec<GroupIdx> {
        self.make_trials(expander, queue, options, contest);
        let mut scored = Vec::new();
        for &group in options {
            if let Some(trial) = &contest.entrants[group].trial {
                scored.push(Scored { group, score: self.score(group, trial, expander) });
            }
        }
        let best = scored.iter().map(|option| option.score).fold(f64::INFINITY, f64::min);
        // A round must have a winner even if no score is a number, or it would be held again for ever.
        scored.retain(|option| option.score <= best + 1e-9 || best == f64::INFINITY);
        scored.into_iter().map(|option| option.group).collect()
    }

    /// Lower is better.
    fn score(&self, group: GroupIdx, trial: &Trial, expander: Expander) -> f64 {
        let group = &self.view.groups[group];
        let machines = f64::from(trial.machines);
        let capacity = group.new_node.as_ref().map(|new| new.node.capacity.clone()).unwrap_or_default();
        let waste = |requested: i64, each: i64| 1.0 - requested as f64 / (machines * each.max(1) as f64);
        match expander {
            Expander::MostPods => -trial.pods,
            Expander::LeastNodes => machines,
            Expander::LeastWaste => {
                waste(trial.requests.cpu(), capacity.cpu()) + waste(trial.requests.memory(), capacity.memory())
            }
            Expander::Price => {
                let price = |requests: &Resources| estimate(requests) * self.view.price_scale;
                let small_pod = price(&[("cpu", 500), ("memory", 500 << 20)].into_iter().collect());
                let has_devices = group.new_node.as_ref().is_ok_and(|new| self.view.devices.gpus(&new.node) > 0);
                let unfitness = if has_devices { GPU_UNFITNESS } else { self.unfitness(&capacity, machines) };
                unfitness * (machines * group.price + small_pod) / (price(&trial.requests) + small_pod)
            }
            Expander::LeastCost | Expander::Priority | Expander::Random | Expander::Grpc => 0.0,
        }
    }

    /// How far a machine's size is from what suits a cluster of this size. It matters less in a large order.
    fn unfitness(&self, capacity: &Resources, machines: f64) -> f64 {
        if capacity.gpus() > 0 {
            return GPU_UNFITNESS;
        }
        let steps = [2, 6, 20, 60, 200].iter().filter(|nodes| self.view.nodes.len() > **nodes).count();
        let ratio = f64::from(1000 << steps) / capacity.cpu().max(1) as f64;
        1.0 + (ratio.max(1.0 / ratio) - 1.0) * (1.0 - ((machines - 1.0) / 15.0).tanh())
    }
}
