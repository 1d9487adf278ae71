//! Tells the nodes that no longer match their group's template.
//!
//! A template may promise what no node will ever have, and replacing nodes for that would never end. Two rules prevent
//! it. A node that was ordered after the template was first seen is never outdated. And what the newest such node lacks too
//! is not held against the older ones.

use model::{
    GroupSpec, Labels, Name, Node, Resources, Taint, Time,
    well_known::{BETA_REGION, BETA_ZONE, CPU, GPU_RESOURCES, HOSTNAME, MEMORY, REGION, ZONE},
};

use crate::{
    Difference,
    fingerprint::fingerprint,
    memory::{ClusterTime, KnownTemplate, ReplacementMemory},
    reconcile::{NodeState, is_lasting},
    view::{GroupView, View},
};

/// A node shows less memory than its machine has, so amounts above this share of each other count as the same.
const SAME_SIZE_SHARE: f64 = 0.8;

/// What a group's nodes are held to.
pub(super) struct Standard {
    wanted: Wanted,
    known: KnownTemplate,
    /// A node that joins up to then may have been ordered under the template before.
    earlier_orders_end: Time,
}

/// The parts of the provider's template, with `--node-groups` laid over it, that tell one make of node from another.
#[derive(Hash)]
struct Wanted {
    labels: Labels,
    taints: Vec<Taint>,
    capacity: Resources,
}

impl Standard {
    /// Brings the group's entry in `memory` up to date. `None` if nothing describes the group at present.
    pub(super) fn follow(
        view: &View,
        group: &GroupView,
        spec: Option<&GroupSpec>,
        memory: &mut ReplacementMemory,
    ) -> Option<Self> {
        let wanted = Wanted::of(view, group, spec)?;
        let first_sight = KnownTemplate {
            fingerprint: fingerprint(&wanted),
            since: ClusterTime(view.now),
            ..KnownTemplate::default()
        };
        let known = memory.templates.entry(group.id().clone()).or_insert_with(|| first_sight.clone());
        if known.fingerprint != first_sight.fingerprint {
            *known = first_sight;
        }

        let earlier_orders_end =
            known.since.0 + group.group.options.provision_time.unwrap_or(view.config.nodes.provision_time);
        let members = group.members.iter().map(|member| &view.nodes[*member]);
        let started = members.filter(|member| member.state == NodeState::Ready).map(|member| member.node);
        if let Some(newest) = started.max_by_key(|node| node.created)
            && newest.created > earlier_orders_end
        {
            known.unkept = wanted.differences(newest).iter().map(|difference| name_of(difference).clone()).collect();
        }
        Some(Self { wanted, known: known.clone(), earlier_orders_end })
    }

    /// When a rollout may begin: the template is trusted to stay, and the next node to join will be of its make.
    pub(super) fn settles(&self, view: &View) -> Time {
        self.earlier_orders_end.max(self.known.since.0 + view.config.scale_down.unneeded_time)
    }

    pub(super) fn what_outdates(&self, node: &Node) -> Option<Difference> {
        if node.created > self.earlier_orders_end {
            return None;
        }
        self.wanted.differences(node).into_iter().find(|difference| !self.known.unkept.contains(name_of(difference)))
    }
}

fn name_of(difference: &Difference) -> &Name {
    match difference {
        Difference::Label { key, .. } => key,
        Difference::MissingTaint { taint } => &taint.key,
        Difference::Capacity { resource, .. } => resource,
    }
}

impl Wanted {
    fn of(view: &View, group: &GroupView, spec: Option<&GroupSpec>) -> Option<Self> {
        let stated = spec.and_then(|spec| spec.template.as_ref());
        if group.group.error.is_some() || (group.group.template.is_none() && stated.is_none()) {
            return None;
        }
        let mut template = group.group.template.clone().unwrap_or_default();
        if let Some(stated) = stated {
            template.labels.overlay(&stated.labels);
            template.capacity.overlay(&stated.capacity);
            template.allocatable.overlay(&stated.allocatable);
            if let Some(taints) = &stated.taints {
                template.taints.clone_from(taints);
            }
        }

        // A group may span zones, a template's name is made up, and we put the group's own labels on nodes ourselves.
        let own_name = template.labels.get(HOSTNAME).map(str::to_owned);
        template.labels.retain(|key, value| {
            ![HOSTNAME, ZONE, BETA_ZONE, REGION, BETA_REGION].contains(&key)
                && !key.ends_with("/zone")
                && Some(value) != own_name.as_deref()
                && group.group.node_labels.get(key).is_none()
        });
        template.taints.retain(|taint| is_lasting(taint, &view.config.nodes));
        template.taints.sort();
        let mut capacity = Resources::default();
        for resource in [CPU, MEMORY].into_iter().chain(GPU_RESOURCES) {
            capacity.set(resource, template.capacity.get(resource).max(template.allocatable.get(resource)));
        }
        Some(Self { labels: template.labels, taints: template.taints, capacity })
    }

    /// What a node has beyond the template is no difference, since people and programs add labels and taints.
    fn differences(&self, node: &Node) -> Vec<Difference> {
        let mut differences = Vec::new();
        for (key, wanted) in self.labels.iter() {
            let has = node.labels.get(key);
            // Providers still describe labels that newer kubelets have stopped setting.
            let is_dropped = has.is_none() && key.starts_with("beta.kubernetes.io/");
            if has != Some(wanted) && !is_dropped {
                differences.push(Difference::Label {
                    key: key.clone(),
                    has: has.map(Name::from),
                    wanted: wanted.clone(),
                });
            }
        }
        for taint in self.taints.iter().filter(|taint| !node.taints.contains(taint)) {
            differences.push(Difference::MissingTaint { taint: taint.clone() });
        }
        for (resource, wanted) in self.capacity.iter() {
            let has = node.capacity.get(resource);
            // A node that shows none of a resource has a driver to wait for or to mend, which a new node would have too.
            if has > 0 && (has.min(wanted) as f64) < has.max(wanted) as f64 * SAME_SIZE_SHARE {
                differences.push(Difference::Capacity { resource: resource.clone(), has, wanted });
            }
        }
        differences
    }
}
