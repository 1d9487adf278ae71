//! What may still be bought, by the groups' bounds and the cluster's limits.

use std::rc::Rc;

use crate::{
    Limit, Skip,
    index::{ByGroup, GroupIdx},
    limits::Totals,
    reconcile::NodeState,
    view::{NodeView, View},
};

/// Cloning it is cheap, for trials.
#[derive(Clone)]
pub(crate) struct GrowthAllowance {
    offers: Rc<ByGroup<Offer>>,
    /// The most machines in one request to each group, once that applies.
    caps: Option<Rc<ByGroup<u32>>>,
    bought: ByGroup<u32>,
    totals: Totals,
    is_overdrawn: bool,
}

struct Offer {
    /// How many machines the group may grow by.
    room: u32,
    /// What one of them adds to the cluster's totals.
    each: Totals,
}

impl GrowthAllowance {
    pub(crate) fn new(view: &View) -> Self {
        let mut totals = Totals::of_nodes(view, |_| true);
        let mut offers = ByGroup::new();
        for group in &view.groups {
            let each = group.new_node.as_ref().map(|new| Totals::of(view, &new.node)).unwrap_or_default();
            totals.add(&each, group.size.expected.into());
            let room = if group.skip.is_none() { group.max.saturating_sub(group.size.ceiling) } else { 0 };
            offers.push(Offer { room, each });
        }
        let bought = view.groups.iter().map(|_| 0).collect();
        Self { offers: Rc::new(offers), caps: None, bought, totals, is_overdrawn: false }
    }

    /// The same, under `--max-nodes-per-scaleup`. That does not apply to a group that comes whole.
    pub(crate) fn capped(self, view: &View) -> Self {
        let cap = view.config.scale_up.max_nodes_per_request.unwrap_or(u32::MAX);
        let caps = view.groups.iter().map(|group| if group.comes_whole() { u32::MAX } else { cap }).collect();
        Self { caps: Some(Rc::new(caps)), ..self }
    }

    /// The same, where only the groups that qualify may give any.
    pub(crate) fn only(&self, qualifies: impl Fn(GroupIdx) -> bool) -> Self {
        let caps = self.offers.keys().map(|group| if qualifies(group) { self.most(group) } else { 0 }).collect();
        Self { caps: Some(Rc::new(caps)), ..self.clone() }
    }

    fn most(&self, group: GroupIdx) -> u32 {
        self.offers[group].room.min(self.caps.as_ref().map_or(u32::MAX, |caps| caps[group]))
    }

    /// The groups that have some [`left`](Self::left).
    pub(crate) fn open_groups(&self) -> Vec<GroupIdx> {
        self.offers.keys().filter(|group| self.left(*group) > 0).collect()
    }

    pub(crate) fn bought(&self, group: GroupIdx) -> u32 {
        self.bought[group]
    }

    /// How many more the group may give, the cluster's limits aside.
    pub(crate) fn left(&self, group: GroupIdx) -> u32 {
        self.most(group).saturating_sub(self.bought[group])
    }

    /// How many machines have to be asked for, which for a group that comes whole is more than were taken.
    pub(crate) fn to_order(&self, view: &View, group: GroupIdx) -> u32 {
        if view.groups[group].comes_whole() && self.bought[group] > 0 {
            self.offers[group].room
        } else {
            self.bought[group]
        }
    }

    /// How many machines taking the next one adds to the cluster.
    fn next_adds(&self, view: &View, group: GroupIdx) -> i64 {
        if !view.groups[group].comes_whole() {
            1
        } else if self.bought[group] == 0 {
            self.offers[group].room.into()
        } else {
            0
        }
    }

    fn limits_passed_by_next(&self, view: &View, group: GroupIdx) -> Vec<Limit> {
        self.totals.passed(&view.config.limits, &self.offers[group].each, self.next_adds(view, group))
    }

    pub(crate) fn allows(&self, view: &View, group: GroupIdx) -> bool {
        self.left(group) > 0 && self.limits_passed_by_next(view, group).is_empty()
    }

    /// Whether the cluster's limits allow that many more machines of a group, which are no more than it has left.
    pub(crate) fn allows_all(&self, view: &View, group: GroupIdx, count: u32) -> bool {
        let added = if view.groups[group].comes_whole() { self.next_adds(view, group) } else { count.into() };
        self.totals.passed(&view.config.limits, &self.offers[group].each, added).is_empty()
    }

    /// Why not one more, or `None` if it is allowed.
    pub(crate) fn refusal(&self, view: &View, index: GroupIdx) -> Option<Skip> {
        let group = &view.groups[index];
        if let Some(skip) = &group.skip {
            return Some(skip.clone());
        }
        if group.size.ceiling.saturating_add(self.bought[index]) >= group.max {
            return Some(Skip::MaxSize { max: group.max });
        }
        let limits = self.limits_passed_by_next(view, index);
        if !limits.is_empty() {
            return Some(Skip::Limits { limits });
        }
        if self.left(index) == 0 {
            return Some(Skip::RequestFull { max: self.most(index) });
        }
        None
    }

    /// Takes one machine, even if that is not allowed.
    pub(crate) fn take(&mut self, view: &View, group: GroupIdx) {
        self.is_overdrawn |= !self.allows(view, group);
        let added = self.next_adds(view, group);
        self.totals.add(&self.offers[group].each, added);
        self.bought[group] += 1;
    }

    /// Counts machines against the cluster's limits, without buying them.
    pub(crate) fn count_in(&mut self, group: GroupIdx, machines: u32) {
        self.totals.add(&self.offers[group].each, machines.into());
    }

    /// Takes one of the groups' nodes off the cluster's totals, as if it had gone.
    pub(crate) fn discount(&mut self, view: &View, node: &NodeView) {
        if node.state != NodeState::Going {
            self.totals.add(&Totals::of(view, node.stand_in.as_ref().unwrap_or(node.node)), -1);
        }
    }

    /// Whether something was taken that was not allowed.
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.is_overdrawn
    }
}
