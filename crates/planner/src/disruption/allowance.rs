//! How many more nodes may go before a group or the cluster reaches its minimum, or a Job runs out of retries.

use super::{Candidate, jobs::JobEvictions};
use crate::{
    Stay,
    index::{ByGroup, NodeIdx},
    limits::Totals,
    reconcile::NodeState,
    view::View,
};

#[derive(Clone)]
pub(crate) struct RemovalAllowance {
    above_minimum: ByGroup<u32>,
    totals: Totals,
    jobs: JobEvictions,
}

impl RemovalAllowance {
    /// Removals under way have taken their share already.
    pub(super) fn new(view: &View) -> Self {
        let mut above_minimum: ByGroup<u32> =
            view.groups.iter().map(|group| group.size.certain.saturating_sub(group.min)).collect();
        let mut jobs = JobEvictions::default();
        for node in view.memory.removals.keys().filter_map(|name| view.node_index(name)) {
            // Whether these evictions are too many is for their own removal to check.
            let _ = count_jobs(&mut jobs, view, node);
            // A node that is going is no longer part of its group's size.
            if let Some(group) = view.nodes[node].group
                && view.nodes[node].state != NodeState::Going
            {
                above_minimum[group] = above_minimum[group].saturating_sub(1);
            }
        }
        Self { above_minimum, totals: Totals::of_nodes(view, |node| !view.is_in_removal(node)), jobs }
    }

    pub(crate) fn check(&self, view: &View, candidate: &Candidate) -> Result<(), Stay> {
        if self.above_minimum[candidate.group] == 0 {
            return Err(Stay::MinSize { min: view.groups[candidate.group].min });
        }
        count_jobs(&mut self.jobs.clone(), view, candidate.node)?;
        let each = Totals::of(view, view.nodes[candidate.node].node);
        match self.totals.passed(&view.config.limits, &each, -1).into_iter().next() {
            Some(limit) => Err(Stay::BelowLimit { limit }),
            None => Ok(()),
        }
    }

    /// Counts the node as gone, or changes nothing and says why it may not go.
    pub(crate) fn take(&mut self, view: &View, candidate: &Candidate) -> Result<(), Stay> {
        self.check(view, candidate)?;
        count_jobs(&mut self.jobs, view, candidate.node)?;
        self.above_minimum[candidate.group] -= 1;
        self.totals.add(&Totals::of(view, view.nodes[candidate.node].node), -1);
        Ok(())
    }

    /// For a node that a new machine makes up for, so that only its Jobs count.
    pub(crate) fn take_replaced(&mut self, view: &View, candidate: &Candidate) -> Result<(), Stay> {
        count_jobs(&mut self.jobs, view, candidate.node)
    }
}

fn count_jobs(jobs: &mut JobEvictions, view: &View, node: NodeIdx) -> Result<(), Stay> {
    let node = view.nodes[node].node;
    jobs.add(view.cluster, view.config, node, view.cluster.pods_on(&node.name))
}
