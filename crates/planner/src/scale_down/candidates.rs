//! The tests of a node that need no simulation.

use super::{
    blockers::{Blockers, Eviction},
    utilization,
};
use crate::{
    Memory, Stay, Utilization,
    limits::Totals,
    view::{NodeState, View},
};

#[derive(Clone)]
pub(crate) struct Candidate {
    pub node: usize,
    pub group: usize,
    pub utilization: Utilization,
    pub eviction: Eviction,
    /// An earlier process began its removal, which goes on without further waiting.
    pub resumed: bool,
}

pub(crate) struct Screen<'s, 'a> {
    view: &'s View<'a>,
    memory: &'s Memory,
    blockers: Blockers<'a>,
}

impl<'s, 'a> Screen<'s, 'a> {
    pub(crate) fn new(view: &'s View<'a>, memory: &'s Memory) -> Self {
        Self { view, memory, blockers: Blockers::new(view.cluster, view.config, view.now) }
    }

    /// With `any_load`, utilization is no reason to stay.
    pub(crate) fn test(&mut self, index: usize, any_load: bool) -> Result<Candidate, Stay> {
        let Self { view, memory, .. } = *self;
        let (node, config) = (&view.nodes[index], &view.config.scale_down);
        let stay_if = |holds: bool, stay| if holds { Err(stay) } else { Ok(()) };
        stay_if(node.state == NodeState::Going || memory.drains.contains_key(&node.node.name), Stay::BeingDeleted)?;
        let group_index = node.group.ok_or(Stay::NotInGroup)?;
        let group = &view.groups[group_index];
        stay_if(!config.enabled, Stay::ScaleDownOff)?;
        view.halt.map_or(Ok(()), |halt| Err(Stay::Halted { halt }))?;
        view.cluster.stale.first().map_or(Ok(()), |kind| Err(Stay::StaleWatch { kind: *kind }))?;
        group.group.error.clone().map_or(Ok(()), |error| Err(Stay::GroupUnreadable { error }))?;
        stay_if(node.state == NodeState::Starting, Stay::Starting)?;
        if let Some(failed) = memory.failed_removals.get(&node.node.name) {
            return Err(Stay::RecentlyFailed { until: *failed + config.recheck_timeout });
        }
        stay_if(node.node.scale_down_disabled(), Stay::DisabledByAnnotation)?;
        stay_if(
            node.state == NodeState::Suspended || node.instance.is_some_and(|instance| instance.protected),
            Stay::Protected,
        )?;
        stay_if(node.is_unready() && !config.unready_enabled, Stay::UnreadyRemovalOff)?;
        stay_if(group.size.certain <= group.min, Stay::MinSize { min: group.min })?;

        // Upstream leaves the taint without our annotation. Its removals are rolled back, not resumed.
        let is_ours = node.node.annotations.get(model::well_known::CORDONED).is_some();
        let resumed = node.node.has_deletion_taint() && is_ours;
        let (utilization, threshold) = utilization::measure(view, index, group);
        if utilization.ratio > threshold && !any_load && !resumed {
            return Err(Stay::Utilized { utilization, threshold });
        }
        let eviction = self.blockers.eviction(node.node, view.cluster.pods_on(&node.node.name))?;
        Ok(Candidate { node: index, group: group_index, utilization, eviction, resumed })
    }
}

/// How many more nodes may go before a group or the cluster reaches its minimum.
#[derive(Clone)]
pub(crate) struct Allowance {
    by_group: Vec<u32>,
    totals: Totals,
}

impl Allowance {
    pub(crate) fn new(view: &View, memory: &Memory) -> Self {
        let mut by_group: Vec<u32> =
            view.groups.iter().map(|group| group.size.certain.saturating_sub(group.min)).collect();
        let draining = memory.drains.keys().filter_map(|name| view.node_index(name)).map(|index| &view.nodes[index]);
        for group in draining.filter(|node| node.state != NodeState::Going).filter_map(|node| node.group) {
            by_group[group] = by_group[group].saturating_sub(1);
        }
        Self { by_group, totals: Totals::of_nodes(view, |node| !memory.drains.contains_key(&node.name)) }
    }

    pub(crate) fn check(&self, view: &View, candidate: &Candidate) -> Result<(), Stay> {
        if self.by_group[candidate.group] == 0 {
            return Err(Stay::MinSize { min: view.groups[candidate.group].min });
        }
        let each = Totals::of(view, view.nodes[candidate.node].node);
        self.totals.passed(view, &each, -1).next().map_or(Ok(()), |limit| Err(Stay::BelowLimit { limit }))
    }

    pub(crate) fn take(&mut self, view: &View, candidate: &Candidate) -> Result<(), Stay> {
        self.check(view, candidate)?;
        self.by_group[candidate.group] -= 1;
        self.totals.add(&Totals::of(view, view.nodes[candidate.node].node), -1);
        Ok(())
    }
}
