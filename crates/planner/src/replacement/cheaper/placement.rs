//! What the operator has said about where machines belong, which no saving overrides: the priority expander's ranks,
//! groups that opt out, and the balance between similar groups.

use super::Proposal;
use crate::{
    buying::{GrowthAllowance, ranks, similar_groups},
    disruption::{Candidate, Departure},
    index::{ByGroup, GroupIdx},
    view::View,
    world::World,
};

pub(super) struct Preferences {
    ranks: Option<ByGroup<Option<i64>>>,
    /// What may be bought in the groups that take part.
    pub allowance: GrowthAllowance,
}

impl Preferences {
    pub(super) fn of(view: &View) -> Self {
        // A group whose last node did not help its pods is no place to move running ones to.
        let takes_part = |group: GroupIdx| {
            let group = &view.groups[group];
            group.consolidates && group.memory.outcomes.setbacks.values().all(|setback| setback.pauses == 0)
        };
        Self { ranks: ranks(view), allowance: GrowthAllowance::new(view).capped(view).only(takes_part) }
    }

    fn rank(&self, group: GroupIdx) -> Option<i64> {
        self.ranks.as_ref()?[group]
    }

    /// What may be bought in place of these nodes.
    pub(super) fn allowance_for(&self, old: &[Candidate]) -> GrowthAllowance {
        match old.iter().filter_map(|old| self.rank(old.group)).max() {
            Some(highest) => self.allowance.only(|group| self.rank(group) >= Some(highest)),
            None => self.allowance.clone(),
        }
    }

    /// Whether a pod would end up in a group that ranks lower than its own.
    pub(super) fn is_any_demoted(&self, view: &View, world: &World, departures: &[Departure]) -> bool {
        departures.iter().any(|Departure { candidate, moves, .. }| {
            let mut targets = moves.iter().filter_map(|seat| world.group_of(view, seat.node));
            targets.any(|target| self.rank(target) < self.rank(candidate.group))
        })
    }
}

/// Whether some similar groups would differ by more than one node, and by more than they do now.
pub(super) fn upsets_balance(view: &View, proposal: &Proposal) -> bool {
    let size_now = |group: &GroupIdx| i64::from(view.staying_count(*group));
    let size_after = |group: &GroupIdx| {
        let bought = proposal.machines.iter().filter(|machine| *machine == group).count();
        let removed = proposal.old.iter().filter(|old| old.group == *group).count();
        size_now(group) + bought as i64 - removed as i64
    };
    let mut touched: Vec<GroupIdx> =
        proposal.old.iter().map(|old| old.group).chain(proposal.machines.clone()).collect();
    touched.sort_unstable();
    touched.dedup();
    touched.into_iter().any(|group| {
        let family = similar_groups(view, group);
        gap(family.iter().map(size_after)) > gap(family.iter().map(size_now)).max(1)
    })
}

fn gap(sizes: impl Iterator<Item = i64> + Clone) -> i64 {
    sizes.clone().max().unwrap_or(0) - sizes.min().unwrap_or(0)
}
