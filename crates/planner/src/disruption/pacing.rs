//! When a node that can go may do so: timers, cooldowns, parallelism and budgets.

use std::collections::{BTreeMap, BTreeSet};

use model::{ObjectKey, Time};

use super::Candidate;
use crate::{
    Cooldown, CooldownCause, ScaleUp, Wait,
    memory::{Cooldowns, RemovalStage},
    view::View,
};

/// Counts the removals that are under way or begun by this decision.
pub(crate) struct Pacing<'p, 'a> {
    view: &'p View<'a>,
    /// The groups that this decision buys from, which starts a cooldown as any earlier purchase did.
    growing: BTreeSet<&'p str>,
    removals: u32,
    /// The removals that still have pods to move.
    drains: u32,
    /// How many of their evictions draw on each budget.
    disruptions: BTreeMap<ObjectKey, u32>,
}

impl<'p, 'a> Pacing<'p, 'a> {
    pub(crate) fn new(view: &'p View<'a>, scale_ups: &'p [ScaleUp]) -> Self {
        let growing = scale_ups.iter().map(|scale_up| &*scale_up.group).collect();
        let mut pacing = Self { view, growing, removals: 0, drains: 0, disruptions: BTreeMap::new() };
        for removal in view.memory.removals.values() {
            match removal.stage {
                RemovalStage::Begun | RemovalStage::Evicting => pacing.count(removal.moves_pods, &removal.budgets),
                RemovalStage::Drained => pacing.count(false, &[]),
            }
        }
        pacing
    }

    /// Counts one more removal.
    pub(crate) fn count(&mut self, moves_pods: bool, budgets: &[ObjectKey]) {
        self.removals += 1;
        self.drains += u32::from(moves_pods);
        for budget in budgets {
            *self.disruptions.entry(budget.clone()).or_default() += 1;
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.removals == 0
    }

    /// The cooldown that holds for every group and ends last.
    pub(crate) fn cluster_cooldown(&self) -> Option<Cooldown> {
        if self.view.config.scale_down.delays_are_local || self.view.config.skip_waiting {
            return None;
        }
        self.last_cooldown(&self.view.memory.cooldowns, !self.growing.is_empty())
    }

    fn last_cooldown(&self, cooldowns: &Cooldowns, grows_now: bool) -> Option<Cooldown> {
        let config = &self.view.config.scale_down;
        let now = self.view.now;
        let added = if grows_now { Some(now) } else { cooldowns.add };
        let all = [
            added.map(|at| Cooldown { after: CooldownCause::Add, until: at + config.delay_after_add }),
            cooldowns.delete.map(|at| Cooldown { after: CooldownCause::Delete, until: at + config.delay_after_delete }),
            cooldowns
                .failure
                .map(|at| Cooldown { after: CooldownCause::Failure, until: at + config.delay_after_failure }),
        ];
        all.into_iter().flatten().filter(|cooldown| now < cooldown.until).max_by_key(|cooldown| cooldown.until)
    }

    /// What a node has to wait for whatever else is being removed, if it could have gone ever `since`.
    pub(crate) fn own_wait(&self, candidate: &Candidate, since: Time) -> Option<Wait> {
        let view = self.view;
        if let Some(pod) = &candidate.needs.awaits {
            return Some(Wait::Completion { pod: pod.clone() });
        }
        if view.config.skip_waiting || candidate.is_resumed {
            return None;
        }

        let group = &view.groups[candidate.group];
        if !candidate.needs.moves_pods
            && view.memory.requests.given_back.contains_key(&view.nodes[candidate.node].node.name)
        {
            return (!group.is_writable()).then_some(Wait::GroupBusy);
        }
        let unready = view.nodes[candidate.node].is_unready();
        let timer = if unready {
            group.group.options.unready_time.unwrap_or(view.config.scale_down.unready_time)
        } else {
            group.unneeded_time(view.config)
        };
        if view.now < since + timer {
            return Some(Wait::Timer { until: since + timer, unready });
        }

        let grows_now = self.growing.contains(&**group.id());
        let cooldowns = [self.last_cooldown(&group.memory.cooldowns, grows_now), self.cluster_cooldown()];
        if let Some(cooldown) = cooldowns.into_iter().flatten().max_by_key(|cooldown| cooldown.until) {
            return Some(Wait::Cooldown { cooldown });
        }
        if !group.is_writable() {
            return Some(Wait::GroupBusy);
        }
        None
    }

    /// What a node has to wait for because of other removals. It may need more of a budget than that allows if no other
    /// drain draws on it: its pods then leave in turn.
    pub(crate) fn shared_wait(&self, candidate: &Candidate) -> Option<Wait> {
        if self.view.config.skip_waiting {
            return None;
        }
        let config = &self.view.config.scale_down;
        let needs = &candidate.needs;
        if self.removals >= config.max_parallelism || (needs.moves_pods && self.drains >= config.max_drain_parallelism)
        {
            return Some(Wait::Parallelism);
        }
        for key in &needs.budgets {
            let Some(used) = self.disruptions.get(key) else { continue };
            let wanted = needs.budgets.iter().filter(|other| *other == key).count() as u32;
            let allowed = self.view.cluster.budgets.get(key).map_or(0, |budget| budget.disruptions_allowed);
            if used + wanted > allowed {
                return Some(Wait::Budget { budget: key.clone() });
            }
        }
        None
    }
}
