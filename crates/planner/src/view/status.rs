//! The health of the cluster and of each group, and how a plan reports them.

use model::{Name, PodState};

use super::{GroupView, NodeState, NodeView, View};
use crate::{memory::GroupMemory, *};

fn count(counts: &mut NodeCounts, node: &NodeView) {
    counts.registered += 1;
    counts.resource_unready += u32::from(node.state == NodeState::LacksResource);
    *match node.state {
        NodeState::Ready => &mut counts.ready,
        NodeState::Starting => &mut counts.not_started,
        NodeState::Unready | NodeState::LacksResource => &mut counts.unready,
        NodeState::Suspended => &mut counts.suspended,
        NodeState::Going => &mut counts.being_deleted,
    } += 1;
}

impl View<'_> {
    fn too_many_unready(&self, unready: u32, total: u32) -> bool {
        let health = &self.config.health;
        unready > health.ok_unready_count
            && f64::from(unready) > health.max_unready_percentage / 100.0 * f64::from(total)
    }

    fn is_healthy(&self, group: &GroupView) -> bool {
        !self.too_many_unready(group.counts.unready, group.counts.registered - group.counts.being_deleted)
    }

    pub(super) fn judge_health(&mut self, memory: &mut Memory) {
        for group in &mut self.groups {
            group.members.iter().for_each(|member| count(&mut group.counts, &self.nodes[*member]));
            (group.counts.unregistered, group.counts.long_unregistered) =
                (group.size.unregistered, group.size.long_unregistered);
        }
        // Leftovers of deleted machines, and nodes in no group, say nothing about whether scaling is safe.
        let unready = self.groups.iter().map(|group| group.counts.unready).sum();
        let total = self.groups.iter().map(|group| group.counts.registered).sum();
        let needs_nodes = !self.config.health.act_without_nodes;
        self.halt = if needs_nodes && self.nodes.is_empty() {
            Some(Halt::NoNodes)
        } else if needs_nodes && self.nodes.iter().all(|view| !view.node.ready) {
            Some(Halt::NoReadyNodes)
        } else {
            self.too_many_unready(unready, total).then_some(Halt::Unhealthy { unready, total })
        };

        for index in 0..self.groups.len() {
            let (group, state) = (self.groups[index].group, memory.group(self.groups[index].id()));
            if group.error.is_none() {
                state.starting = self.groups[index].counts.not_started;
            }
            let reset = self.config.health.backoff_reset;
            state.backoff.take_if(|backoff| self.now >= backoff.until.max(backoff.failed_at + reset));
            state.paused_until.take_if(|until| group.read_at >= *until);
            self.groups[index].writable =
                group.error.is_none() && group.locked.is_none() && state.paused_until.is_none();
            self.groups[index].last_failure = state.backoff.as_ref().map(|backoff| backoff.failed_at);
            self.groups[index].skip = self.skip(&self.groups[index], state);
        }
    }

    fn skip(&self, group: &GroupView, state: &GroupMemory) -> Option<Skip> {
        let backoff = state.backoff.as_ref().filter(|backoff| self.now < backoff.until).map(|backoff| Skip::Backoff {
            until: backoff.until,
            code: backoff.failure.code.clone(),
            message: backoff.failure.message.clone(),
        });
        // Some clouds make no new machine until the failed ones are gone.
        let clears_up = self.repairs.iter().any(
            |repair| matches!(repair, Repair::RemoveInstances { group: id, failed: true, .. } if id == group.id()),
        );
        let awaits_cloud = clears_up || state.paused_until.is_some() || state.has_unknown_write();
        (self.halt.map(|halt| Skip::Halted { halt }))
            .or_else(|| group.group.error.clone().map(|error| Skip::Unreadable { error }))
            .or((!self.is_healthy(group)).then_some(Skip::Unhealthy { missing: group.counts.unready }))
            .or(backoff)
            .or((group.size.ceiling >= group.max).then_some(Skip::MaxSize { max: group.max }))
            .or_else(|| group.new_node.as_ref().err().cloned())
            .or_else(|| group.group.locked.clone().map(|cause| Skip::Locked { cause }))
            .or(awaits_cloud.then_some(Skip::AwaitingCloud))
    }

    pub(crate) fn cluster_status(&self) -> ClusterStatus {
        let mut status = ClusterStatus { halt: self.halt, ..ClusterStatus::default() };
        let awaits_machines = self.groups.iter().any(|group| group.size.expected > 0);
        for view in &self.nodes {
            count(&mut status.nodes, view);
            if view.state != NodeState::Going {
                // Only the next read can tell the group of a node that has just joined.
                let is_unread =
                    awaits_machines && self.now.since(view.node.created) < self.config.scan_interval.saturating_mul(3);
                status.nodes_in_no_group += u32::from(view.group.is_none() && !is_unread);
                status.millicores = status.millicores.saturating_add(view.node.capacity.cpu());
                status.memory_bytes = status.memory_bytes.saturating_add(view.node.capacity.memory());
            }
        }
        status.nodes.unregistered = self.groups.iter().map(|group| group.counts.unregistered).sum();
        status.nodes.long_unregistered = self.groups.iter().map(|group| group.counts.long_unregistered).sum();
        for pod in self.cluster.unbound_pods.values() {
            status.unschedulable_pods += u32::from(pod.state == PodState::Unschedulable);
            status.unprocessed_pods += u32::from(pod.state == PodState::Unprocessed);
        }
        let named =
            self.config.bounds.iter().map(|flag| &*flag.rest).chain(self.config.groups.iter().map(|spec| &*spec.id));
        status.unknown_groups = named.filter(|id| self.group_index(id).is_none()).map(Name::from).collect();
        status
    }

    pub(crate) fn group_statuses(&self, memory: &Memory) -> Vec<GroupStatus> {
        let is_still_counted = |name: &&Name| {
            self.node_index(name)
                .map(|node| &self.nodes[node])
                .is_some_and(|node| node.group.is_some() && node.state != NodeState::Going)
        };
        let status = |group: &GroupView| {
            let state = memory.groups.get(group.id());
            let mut nodes: Vec<Name> =
                group.members.iter().map(|member| self.nodes[*member].node.name.clone()).collect();
            nodes.sort();
            GroupStatus {
                id: group.id().clone(),
                min: group.min,
                max: group.max,
                target: group.size.target,
                on_order: group.on_order(),
                healthy: self.is_healthy(group),
                counts: group.counts,
                nodes,
                draining: memory.draining(group.id()).filter(is_still_counted).cloned().collect(),
                unregistered: state.iter().flat_map(|state| state.unregistered.keys().cloned()).collect(),
                skip: group.skip.clone(),
                backoff: state.and_then(|state| state.backoff.clone()).filter(|backoff| self.now < backoff.until),
                price: group.price,
                price_estimated: group.price_estimated,
                template: group.new_node.as_ref().ok().map(|new| new.status(self.gpu_model(&new.node))),
            }
        };
        self.groups.iter().map(status).collect()
    }
}
