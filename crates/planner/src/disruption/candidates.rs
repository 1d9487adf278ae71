//! The tests of a node that need no simulation.

use model::well_known::{CORDONED, RETIRING};

use super::{
    blockers::{Blockers, DrainNeeds},
    claims::{Claims, check_gangs, check_schedulers, check_successors},
    device_use::Allocations,
    harm, jobs,
    replicas::Replicas,
    utilization::{self, Measured},
};
use crate::{
    Stay, Utilization,
    index::{ByNode, GroupIdx, NodeIdx},
    reconcile::NodeState,
    view::{NodeView, View},
};

/// A node that nothing keeps, provided that its pods fit elsewhere.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub node: NodeIdx,
    pub group: GroupIdx,
    pub utilization: Utilization,
    pub needs: DrainNeeds,
    /// How much its drain disturbs, counted in ordinary evictions.
    pub harm: f64,
    /// An earlier process began its removal, which goes on without further waiting.
    pub is_resumed: bool,
}

/// Every node's verdict before any simulation.
pub(crate) struct Screening {
    /// The nodes that are underused, and that nothing else keeps.
    pub candidates: Vec<Candidate>,
    /// For each of the others, why it stays.
    pub stays: ByNode<Option<Stay>>,
}

impl Screening {
    pub(crate) fn of(view: &View) -> Self {
        let mut screen = Screen::new(view);
        let mut screening = Self { candidates: Vec::new(), stays: ByNode::with_capacity(view.nodes.len()) };
        for node in view.nodes.keys() {
            match screen.test_for_removal(node) {
                Ok(candidate) => {
                    screening.candidates.push(candidate);
                    screening.stays.push(None);
                }
                Err(stay) => screening.stays.push(Some(stay)),
            }
        }
        screening
    }
}

pub(crate) struct Screen<'s, 'a> {
    view: &'s View<'a>,
    blockers: Blockers<'a>,
    claims: Claims<'a>,
    replicas: Replicas<'a>,
    allocations: Allocations<'a>,
}

impl<'s, 'a> Screen<'s, 'a> {
    pub(crate) fn new(view: &'s View<'a>) -> Self {
        Self {
            view,
            blockers: Blockers::new(view.cluster, view.config, view.now),
            allocations: Allocations::of(view),
            claims: Claims::new(view.cluster, view.config),
            replicas: Replicas::of(view.cluster),
        }
    }

    /// A node that is well used is not removed, unless its removal has begun already.
    fn test_for_removal(&mut self, index: NodeIdx) -> Result<Candidate, Stay> {
        let node = &self.view.nodes[index];
        let group = check_node(self.view, node)?;
        // Only a retirement may resume such a drain, since it may have been undone while no process was running.
        if is_resumed(node) && node.node.annotations.get(RETIRING).is_some() {
            return Err(Stay::NoLongerRetired);
        }
        let Measured { utilization, threshold } =
            utilization::measure(self.view, &self.allocations, node.node, &self.view.groups[group]);
        if utilization.ratio > threshold && !is_resumed(node) {
            return Err(Stay::Utilized { utilization, threshold });
        }
        self.test_pods(index, group, utilization)
    }

    /// A node may be replaced however well it is used.
    pub(crate) fn test_for_replacement(&mut self, index: NodeIdx) -> Result<Candidate, Stay> {
        let node = &self.view.nodes[index];
        let group = check_node(self.view, node)?;
        let measured = utilization::measure(self.view, &self.allocations, node.node, &self.view.groups[group]);
        self.test_pods(index, group, measured.utilization)
    }

    /// Money alone moves no running Job, and no node of a group that has opted out.
    pub(crate) fn test_for_consolidation(&mut self, index: NodeIdx) -> Result<Candidate, Stay> {
        let candidate = self.test_for_replacement(index)?;
        if !self.view.groups[candidate.group].consolidates {
            return Err(Stay::GroupOptsOut);
        }
        jobs::check_none_runs(self.view.config, self.view.cluster.pods_on(&self.view.nodes[index].node.name))?;
        Ok(candidate)
    }

    /// A node may be retired even at its group's minimum, since another is bought first.
    pub(crate) fn test_for_retirement(&mut self, index: NodeIdx) -> Result<Candidate, Stay> {
        let node = &self.view.nodes[index];
        let group = check_protections(self.view, node)?;
        let measured = utilization::measure(self.view, &self.allocations, node.node, &self.view.groups[group]);
        self.test_pods(index, group, measured.utilization)
    }

    fn test_pods(&mut self, index: NodeIdx, group: GroupIdx, utilization: Utilization) -> Result<Candidate, Stay> {
        let node = &self.view.nodes[index];
        let pods = self.view.cluster.pods_on(&node.node.name);
        let needs = self.blockers.judge_node(node.node, pods)?;
        self.claims.check(node.node)?;
        // The pods of an unready node do not run where they are either.
        if !node.is_unready() {
            check_schedulers(self.view.memory, self.view.config, pods)?;
            check_successors(self.view, pods)?;
            check_gangs(self.view.cluster, pods)?;
        }
        self.replicas.check(self.view.config, pods)?;
        let harm = harm::of_drain(self.view, pods);
        Ok(Candidate { node: index, group, utilization, needs, harm, is_resumed: is_resumed(node) })
    }
}

/// What keeps a node whatever runs on it. Returns its group if nothing does.
fn check_node(view: &View, node: &NodeView) -> Result<GroupIdx, Stay> {
    let group_index = check_protections(view, node)?;
    let group = &view.groups[group_index];
    if group.size.certain <= group.min {
        return Err(Stay::MinSize { min: group.min });
    }
    Ok(group_index)
}

/// Like [`check_node`], but blind to the group's minimum.
fn check_protections(view: &View, node: &NodeView) -> Result<GroupIdx, Stay> {
    let config = &view.config.scale_down;
    if view.is_leaving(node) {
        return Err(Stay::BeingDeleted);
    }
    let group_index = node.group.ok_or(Stay::NotInGroup)?;
    let group = &view.groups[group_index];
    if !config.enabled {
        return Err(Stay::ScaleDownOff);
    }
    if let Some(pause) = view.pause() {
        return Err(Stay::Paused { pause: pause.clone() });
    }
    if let Some(halt) = view.halt {
        return Err(Stay::Halted { halt });
    }
    if let Some(kind) = view.stale_kind {
        return Err(Stay::StaleWatch { kind });
    }
    if let Some(error) = &group.group.error {
        return Err(Stay::GroupUnreadable { error: error.clone() });
    }
    if node.state == NodeState::Starting {
        return Err(Stay::Starting);
    }
    if let Some(&failed_at) = view.memory.failed_removals.get(&node.node.name) {
        return Err(Stay::RecentlyFailed {
            until: failed_at + view.memory.rest_after_failure(&node.node.name, view.config),
        });
    }
    if node.node.scale_down_disabled() {
        return Err(Stay::DisabledByAnnotation);
    }
    if let Some(cause) = &group.group.protection
        && node.is_protected()
    {
        return Err(Stay::GroupProtected { cause: cause.clone() });
    }
    if node.state == NodeState::Suspended || node.is_protected() {
        return Err(Stay::Protected);
    }
    if node.is_unready() && !config.unready_enabled {
        return Err(Stay::UnreadyRemovalOff);
    }
    Ok(group_index)
}

/// Upstream leaves the taint without our annotation. Its removals are rolled back, not resumed.
fn is_resumed(node: &NodeView) -> bool {
    node.node.has_deletion_taint() && node.node.annotations.get(CORDONED).is_some()
}
