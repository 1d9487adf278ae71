//! What a group's started nodes say about the next one.

use model::{
    Node, Resources, Role, Taint, Template,
    well_known::{HOSTNAME, PASSING_TAINTS, STATUS_TAINT_PREFIX},
};

use super::{NodeState, View};
use crate::{
    fingerprint::fingerprint,
    memory::{GroupMemory, Learned},
};

impl View<'_> {
    /// Whether a taint describes a group's nodes, rather than a phase that one of them goes through.
    pub(super) fn is_lasting(&self, taint: &Taint) -> bool {
        let key = &*taint.key;
        !(PASSING_TAINTS.contains(&key)
            || self.is_startup_taint(taint)
            || key.starts_with(STATUS_TAINT_PREFIX)
            || self.config.nodes.status_taints.iter().any(|status| status == key))
    }

    /// What was learned holds only for as long as the provider's template stays the same.
    pub(super) fn follow_promise(&self, index: usize, state: &mut GroupMemory) {
        let Some(promised) = self.promised(index) else { return };
        let promise = fingerprint(serde_json::to_string(&promised).unwrap_or_default());
        if state.promise.replace(promise).is_some_and(|before| before != promise) {
            (state.promise_changed_at, state.learned) = (Some(self.now), None);
        }
    }

    /// The provider's template, without its random name.
    pub(super) fn promised(&self, index: usize) -> Option<Template> {
        let mut template = self.groups[index].group.template.clone()?;
        let name = template.labels.get(HOSTNAME).map(str::to_owned);
        template.labels.retain(|key, value| key != HOSTNAME && Some(value) != name.as_deref());
        template.taints.retain(|taint| self.is_lasting(taint));
        template.taints.sort();
        Some(template)
    }

    /// A resource that is smaller than expected, but not zero, will not grow: that is learned before the node has started.
    pub(super) fn shrink_to_starting_nodes(&self, index: usize, state: &GroupMemory, template: &mut Template) {
        for node in self.teachers(index, state, NodeState::Starting) {
            for (resource, amount) in node.allocatable.iter() {
                template.allocatable.set(resource.clone(), amount.min(template.allocatable.get(resource)));
            }
        }
    }

    /// A pod that does not tolerate a taint was bound while the node lacked it.
    fn pods_came_past(&self, node: &Node, taint: &Taint) -> bool {
        let mut ordinary = self.cluster.pods_on(&node.name).iter().filter(|pod| pod.policy.role == Role::Ordinary);
        ordinary.all(|pod| pod.class.node_rules.untolerated(std::slice::from_ref(taint)).is_none())
    }

    /// The group's nodes in a state, of those made since the provider's template changed.
    fn teachers(&self, index: usize, state: &GroupMemory, wanted: NodeState) -> Vec<&Node> {
        let members = self.groups[index].members.iter().map(|member| &self.nodes[*member]);
        // Creation times are in whole seconds.
        let is_recent =
            |node: &&Node| state.promise_changed_at.is_none_or(|changed| node.created.seconds() >= changed.seconds());
        let nodes = members.filter(|view| view.state == wanted).map(|view| view.node);
        nodes.filter(is_recent).filter(|node| !node.allocatable.is_empty()).collect()
    }

    pub(super) fn learn(&self, index: usize, state: &mut GroupMemory) {
        // A broken watch may show a node as it was while it started.
        if self.cluster.stale.contains(&model::Kind::Node) {
            return;
        }
        let samples = self.teachers(index, state, NodeState::Ready);
        let Some(newest) = samples.iter().copied().max_by_key(|node| (node.created, &node.name)) else {
            let expiry = self.config.nodes.template_expiry;
            state.learned.take_if(|learned| self.now.since(*learned.orphaned.get_or_insert(self.now)) > expiry);
            return;
        };

        // A newer node that has gone since says more about the next one than these do.
        if let Some(learned) = state.learned.as_mut().filter(|learned| learned.newest > newest.created)
            && self.now.since(*learned.orphaned.get_or_insert(self.now)) <= self.config.health.backoff_reset
        {
            return;
        }

        let promised = self.groups[index].group.template.as_ref();
        let mut labels = newest.labels.clone();
        labels.retain(|key, _| {
            let is_promised = promised.is_some_and(|template| template.labels.get(key).is_some());
            key != HOSTNAME && (is_promised || samples.iter().all(|node| node.labels.get(key).is_some()))
        });
        // A taint that turns up later on nodes that were known without it is somebody's doing, not the group's.
        let earlier = state.learned.as_ref().filter(|learned| learned.newest >= newest.created);
        let of_group = |taint: &&Taint| {
            promised.is_some_and(|template| template.taints.contains(taint))
                || (samples.iter().all(|node| node.taints.contains(taint) && self.pods_came_past(node, taint))
                    && earlier.is_none_or(|learned| learned.node.taints.contains(taint)))
        };
        let taints = newest.taints.iter().filter(|taint| self.is_lasting(taint)).filter(of_group).cloned().collect();
        let (capacity, allocatable) = (Resources::clone(&newest.capacity), Resources::clone(&newest.allocatable));

        // Pods of DaemonSets come from the DaemonSets themselves.
        let pods = self.cluster.pods_on(&newest.name).iter().filter(|pod| pod.policy.role != Role::Ordinary);
        let of_daemon_set =
            |pod: &model::Pod| pod.policy.owner.as_ref().is_some_and(|o| o.kind == Some(model::Kind::DaemonSet));
        let pods = pods.filter(|pod| !pod.is_terminating() && !of_daemon_set(pod));
        state.learned = Some(Learned {
            node: Template { labels, taints, capacity, allocatable, unschedulable: false },
            static_pods: pods.map(|pod| Resources::clone(&pod.class.requests)).collect(),
            csi: self.cluster.csi_nodes.get(&newest.name).cloned(),
            newest: newest.created,
            orphaned: None,
        });
    }
}
