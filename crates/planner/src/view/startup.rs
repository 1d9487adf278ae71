//! Each node's state. A new node is starting, and so counts as on order, until it is all that it should be.

use std::sync::Arc;

use model::{
    Failure, Node, Pod, PodState, Role, Taint,
    well_known::{IGNORE_TAINT_PREFIX, STARTUP_TAINT_PREFIX},
};

use super::{NewNode, NodeState, View, template::same_daemon};
use crate::{Memory, ScaleUpFailure};

impl View<'_> {
    pub(super) fn is_startup_taint(&self, taint: &Taint) -> bool {
        let (key, config) = (&*taint.key, &self.config.nodes);
        [STARTUP_TAINT_PREFIX, IGNORE_TAINT_PREFIX].iter().any(|prefix| key.starts_with(prefix))
            || config.startup_taint_prefixes.iter().any(|prefix| key.starts_with(prefix))
            || config.startup_taints.iter().any(|startup| startup == key)
    }

    /// The state of a node that is not starting.
    fn condition(&self, node: &Node) -> NodeState {
        if node.suspended {
            NodeState::Suspended
        } else if !node.ready || node.taints.iter().any(|taint| self.is_startup_taint(taint)) {
            NodeState::Unready
        } else if self.gpu_model(node).is_some() && !node.allocatable.iter().any(|(name, _)| name.contains('/')) {
            NodeState::LacksResource
        } else {
            NodeState::Ready
        }
    }

    /// Sets each node's state and each group's next node, which depend on one another.
    pub(super) fn follow_startups(&mut self, memory: &mut Memory) {
        let before = std::mem::take(&mut memory.young);
        for index in 0..self.nodes.len() {
            let (node, group) = (self.nodes[index].node, self.nodes[index].group.map(|group| self.groups[group].group));
            if self.nodes[index].state == NodeState::Going {
                continue;
            }
            let allowed = group.and_then(|group| group.options.startup_time).unwrap_or(self.config.nodes.startup_time);
            let (is_young, started) = (self.now.since(node.created) < allowed, before.get(&node.name).copied());
            let is_young = is_young || (started == Some(None) && self.cluster.stale.contains(&model::Kind::Node));
            let condition = self.condition(node);
            self.nodes[index].state = match group {
                _ if condition == NodeState::Suspended => condition,
                None if is_young && condition != NodeState::Ready => NodeState::Starting,
                Some(_) if is_young => {
                    memory.young.insert(node.name.clone(), started.flatten());
                    if started.flatten().is_some() { condition } else { NodeState::Starting }
                }
                Some(group) if started == Some(None) && condition != NodeState::Ready => {
                    let message = format!("node {} did not become ready in time", node.name);
                    let failure = Failure { sold_out: false, code: "timeout".to_owned(), message };
                    memory.group(&group.id).back_off(failure.clone(), &self.config.health, self.now);
                    self.failures.push(ScaleUpFailure {
                        group: group.id.clone(),
                        count: 1,
                        failure,
                        waited: Some(allowed),
                    });
                    condition
                }
                _ => condition,
            };
        }
        for index in 0..self.groups.len() {
            self.follow_promise(index, memory.group(self.groups[index].id()));
            // Nodes that have started teach the template, by which the others are judged.
            loop {
                let state = memory.group(self.groups[index].id());
                self.learn(index, state);
                self.groups[index].new_node = self.new_node(index, state);
                if !self.promote_started(index, memory) {
                    break;
                }
            }
            self.make_stand_ins(index);
        }
    }

    /// `true` if any node of the group is newly found to have started.
    fn promote_started(&mut self, index: usize, memory: &mut Memory) -> bool {
        let group = &self.groups[index];
        let starting = group.members.iter().copied().filter(|member| self.nodes[*member].state == NodeState::Starting);
        let started: Vec<usize> =
            starting.filter(|m| self.has_started(self.nodes[*m].node, group.new_node.as_ref().ok())).collect();
        for &member in &started {
            let node = self.nodes[member].node;
            self.nodes[member].state = self.condition(node);
            memory.young.insert(node.name.clone(), Some(self.now));
            memory.group(self.groups[index].id()).vanishings = 0;
        }
        !started.is_empty()
    }

    fn has_started(&self, node: &Node, expected: Option<&NewNode>) -> bool {
        // Ordinary pods land on a GPU node long before its driver is up, so they prove nothing about that.
        let lacks_resource = self.condition(node) == NodeState::LacksResource
            || expected.is_some_and(|new| {
                new.node.allocatable.iter().any(|(name, _)| name.contains('/') && node.allocatable.get(name) == 0)
            });
        if lacks_resource || node.taints.iter().any(|taint| self.is_startup_taint(taint)) {
            return false;
        }
        let pods = self.cluster.pods_on(&node.name);
        let tolerates_anything =
            |pod: &Pod| pod.class.node_rules.tolerations.iter().any(|toleration| toleration.key.is_none());
        if pods.iter().any(|pod| pod.policy.role == Role::Ordinary && !tolerates_anything(pod))
            || node.has_deletion_taint()
        {
            return true;
        }
        let uninitialized = node.taint("node.cloudprovider.kubernetes.io/uninitialized").is_some();
        node.ready && !uninitialized && expected.is_none_or(|new| self.looks_like(node, pods, new))
    }

    fn looks_like(&self, node: &Node, pods: &[Pod], new: &NewNode) -> bool {
        let is_foreign = |taint: &Taint| {
            taint.is_hard() && self.is_lasting(taint) && new.node.taints.iter().all(|own| own.key != taint.key)
        };
        // A DaemonSet's pod that the scheduler has turned down will not come.
        let has_daemon = |daemon: &Pod| {
            let mut refused = self.cluster.unbound_pods.values().filter(|pod| pod.state == PodState::Unschedulable);
            let is_for_node = |pod: &Pod| pod.class.node_rules.selects(&node.name, |key| node.labels.get(key));
            pods.iter().any(|pod| same_daemon(pod, daemon))
                || !self.daemon_wants(daemon, node)
                || refused.any(|pod| pod.policy.role == Role::Daemon && same_daemon(pod, daemon) && is_for_node(pod))
        };
        let drivers = self.cluster.csi_nodes.get(&node.name).map_or(&[][..], |csi| &csi.drivers);
        !node.taints.iter().any(is_foreign)
            && new.pods.iter().filter(|pod| pod.policy.role == Role::Daemon).all(has_daemon)
            && new.csi.iter().flat_map(|csi| &csi.drivers).all(|(name, _)| drivers.iter().any(|(own, _)| own == name))
    }

    /// The real node may differ from its template in what a DaemonSet selects.
    fn daemon_wants(&self, daemon: &Pod, node: &Node) -> bool {
        let key = daemon
            .policy
            .owner
            .as_ref()
            .map(|owner| model::ObjectKey::new(daemon.class.namespace.clone(), owner.name.clone()));
        let set = key.and_then(|key| self.cluster.daemon_sets.get(&key));
        set.is_some_and(|set| set.pod.class.node_rules.selects(&node.name, |key| node.labels.get(key)))
    }

    fn make_stand_ins(&mut self, index: usize) {
        let Ok(new) = &self.groups[index].new_node else { return };
        for &member in &self.groups[index].members {
            let view = &mut self.nodes[member];
            if view.state == NodeState::Starting {
                let (mut labels, mut allocatable) = (new.node.labels.clone(), new.node.allocatable.clone());
                labels.overlay(&view.node.labels);
                Arc::make_mut(&mut allocatable).overlay(&view.node.allocatable);
                view.stand_in = Some(Node { name: view.node.name.clone(), labels, allocatable, ..new.node.clone() });
            }
        }
    }
}
