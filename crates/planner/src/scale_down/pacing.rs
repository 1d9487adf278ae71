//! When an unneeded node may go: timers, cooldowns, parallelism and budgets.

use std::collections::BTreeMap;

use model::{ObjectKey, Time};

use super::candidates::Candidate;
use crate::{memory::Cooldowns, view::View, *};

#[derive(Clone)]
pub(crate) struct Pacing<'p> {
    view: &'p View<'p>,
    memory: &'p Memory,
    /// The groups that this decision grows.
    growing: &'p [ScaleUp],
    removals: u32,
    drains: u32,
    disruptions: BTreeMap<ObjectKey, u32>,
}

impl<'p> Pacing<'p> {
    pub(crate) fn new(view: &'p View<'p>, memory: &'p Memory, growing: &'p [ScaleUp]) -> Self {
        let mut pacing = Self { view, memory, growing, removals: 0, drains: 0, disruptions: BTreeMap::new() };
        memory.drains.values().for_each(|drain| pacing.count(drain.evicts, &drain.budgets));
        pacing
    }

    pub(crate) fn count(&mut self, evicts: bool, budgets: &[ObjectKey]) {
        self.removals += 1;
        self.drains += u32::from(evicts);
        budgets.iter().for_each(|budget| *self.disruptions.entry(budget.clone()).or_default() += 1);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.removals == 0
    }

    fn cooldown_of(&self, cooldowns: &Cooldowns, grows: bool) -> impl Iterator<Item = Cooldown> + use<> {
        let (config, now) = (&self.view.config.scale_down, self.view.now);
        let delays = [
            (CooldownCause::Add, if grows { Some(now) } else { cooldowns.add }, config.delay_after_add),
            (CooldownCause::Delete, cooldowns.delete, config.delay_after_delete),
            (CooldownCause::Failure, cooldowns.failure, config.delay_after_failure),
        ];
        let waits = !self.view.config.skip_waiting;
        let running = delays.into_iter().filter_map(|(after, at, delay)| Some(Cooldown { after, until: at? + delay }));
        running.filter(move |cooldown| waits && now < cooldown.until)
    }

    pub(crate) fn cluster_cooldown(&self) -> Option<Cooldown> {
        let all = self.cooldown_of(&self.memory.cooldowns, !self.growing.is_empty());
        all.filter(|_| !self.view.config.scale_down.delays_are_local).max_by_key(|cooldown| cooldown.until)
    }

    /// What holds for a node whatever else is being removed.
    pub(crate) fn own_wait(&self, candidate: &Candidate, since: Time) -> Option<Wait> {
        let (view, group) = (self.view, &self.view.groups[candidate.group]);
        if let Some(pod) = candidate.eviction.awaits.clone() {
            return Some(Wait::Completion { pod });
        }
        if view.config.skip_waiting || candidate.resumed {
            return None;
        }
        let (config, options, unready) =
            (&view.config.scale_down, &group.group.options, view.nodes[candidate.node].is_unready());
        let time = if unready {
            options.unready_time.unwrap_or(config.unready_time)
        } else {
            options.unneeded_time.unwrap_or(config.unneeded_time)
        };
        let grows = self.growing.iter().any(|scale_up| scale_up.group == *group.id());
        let local =
            self.memory.groups.get(group.id()).into_iter().flat_map(|state| self.cooldown_of(&state.cooldowns, grows));
        let cooldown = local.chain(self.cluster_cooldown()).max_by_key(|cooldown| cooldown.until);
        ((view.now < since + time).then_some(Wait::Timer { until: since + time, unready }))
            .or(cooldown.map(|cooldown| Wait::Cooldown { cooldown }))
            .or((!group.writable).then_some(Wait::GroupBusy))
    }

    /// What holds because of other removals. A node may need more of a budget than it allows if no other drain
    /// draws on it: its pods then leave in turn.
    pub(crate) fn shared_wait(&self, candidate: &Candidate) -> Option<Wait> {
        let (config, eviction) = (&self.view.config.scale_down, &candidate.eviction);
        if self.view.config.skip_waiting {
            return None;
        }
        if self.removals >= config.max_parallelism
            || (eviction.moves_pods && self.drains >= config.max_drain_parallelism)
        {
            return Some(Wait::Parallelism);
        }
        let is_spent = |key: &&ObjectKey| {
            let wanted = eviction.budgets.iter().filter(|other| other == key).count() as u32;
            let allowed = self.view.cluster.budgets.get(key).map_or(0, |budget| budget.disruptions_allowed);
            self.disruptions.get(key).is_some_and(|used| used + wanted > allowed)
        };
        eviction.budgets.iter().find(is_spent).map(|budget| Wait::Budget { budget: budget.clone() })
    }
}
