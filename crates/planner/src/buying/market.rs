//! What may still be bought.

use std::rc::Rc;

use crate::{Skip, limits::Totals, view::View};

#[derive(Clone)]
pub(crate) struct Market {
    /// For each group: how many machines it may grow by, and what one adds to the cluster's totals.
    offers: Rc<[(u32, Totals)]>,
    bought: Vec<u32>,
    totals: Totals,
    overdrawn: bool,
    /// The most machines in one request to each group.
    caps: Option<Rc<[u32]>>,
}

impl Market {
    pub(crate) fn new(view: &View) -> Self {
        let mut totals = Totals::of_nodes(view, |_| true);
        let offers = view.groups.iter().map(|group| {
            let each = group.new_node.as_ref().map(|new| Totals::of(view, &new.node)).unwrap_or_default();
            totals.add(&each, group.size.expected.into());
            (if group.skip.is_none() { group.max.saturating_sub(group.size.ceiling) } else { 0 }, each)
        });
        Self { offers: offers.collect(), bought: vec![0; view.groups.len()], totals, overdrawn: false, caps: None }
    }

    /// The same, under `--max-nodes-per-scaleup`.
    pub(crate) fn capped(self, view: &View) -> Self {
        let cap = |whole: bool| view.config.scale_up.max_nodes_per_request.filter(|_| !whole).unwrap_or(u32::MAX);
        Self { caps: Some(view.groups.iter().map(|group| cap(group.group.options.zero_or_max)).collect()), ..self }
    }

    fn most(&self, group: usize) -> u32 {
        self.offers[group].0.min(self.caps.as_ref().map_or(u32::MAX, |caps| caps[group]))
    }

    pub(crate) fn open_groups(&self) -> Vec<usize> {
        (0..self.offers.len()).filter(|group| self.left(*group) > 0).collect()
    }

    pub(crate) fn bought(&self, group: usize) -> u32 {
        self.bought[group]
    }

    /// By the group's own bounds.
    pub(crate) fn left(&self, group: usize) -> u32 {
        self.most(group).saturating_sub(self.bought[group])
    }

    /// How many machines have to be asked for. A zero-or-max group comes whole.
    pub(crate) fn to_order(&self, view: &View, group: usize) -> u32 {
        let is_whole = view.groups[group].group.options.zero_or_max && self.bought[group] > 0;
        if is_whole { self.offers[group].0 } else { self.bought[group] }
    }

    /// How many machines the next one adds to the cluster.
    fn step(&self, view: &View, group: usize) -> i64 {
        match (view.groups[group].group.options.zero_or_max, self.bought[group]) {
            (false, _) => 1,
            (true, 0) => self.offers[group].0.into(),
            (true, _) => 0,
        }
    }

    fn passed_limits<'s>(&'s self, view: &'s View, group: usize) -> impl Iterator<Item = crate::Limit> + 's {
        let step = self.step(view, group);
        self.totals.passed(view, &self.offers[group].1, step).filter(move |_| step > 0)
    }

    pub(crate) fn allows(&self, view: &View, group: usize) -> bool {
        self.left(group) > 0 && self.passed_limits(view, group).next().is_none()
    }

    /// Why not one more, or `None` if it is allowed.
    pub(crate) fn refusal(&self, view: &View, index: usize) -> Option<Skip> {
        let group = &view.groups[index];
        let at_max = group.size.ceiling.saturating_add(self.bought[index]) >= group.max;
        group.skip.clone().or(at_max.then_some(Skip::MaxSize { max: group.max })).or_else(|| {
            let limits: Vec<_> = self.passed_limits(view, index).collect();
            let request_full = (self.left(index) == 0).then_some(Skip::RequestFull { max: self.most(index) });
            (!limits.is_empty()).then_some(Skip::Limits { limits }).or(request_full)
        })
    }

    pub(crate) fn take(&mut self, view: &View, group: usize) {
        self.overdrawn |= !self.allows(view, group);
        let step = self.step(view, group);
        self.totals.add(&self.offers[group].1, step);
        self.bought[group] += 1;
    }

    /// `false` if something was taken that was not allowed.
    pub(crate) fn is_within_limits(&self) -> bool {
        !self.overdrawn
    }
}
