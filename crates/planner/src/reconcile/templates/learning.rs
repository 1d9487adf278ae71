//! Keeps what a group's started nodes say about the next one.

use std::{cmp::Reverse, collections::BTreeSet};

use model::{
    Node, Template,
    well_known::{GPU_RESOURCES, HOSTNAME},
};

use super::{daemons, usual::Evidence};
use crate::{
    fingerprint::fingerprint,
    index::ByNode,
    memory::{ClusterTime, Learned, TemplateMemory},
    reconcile::{
        Inventory, MatchedGroup, NodeState,
        taints::{is_lasting, is_uninitialized},
    },
};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Only this many of the newest nodes have a say, so that the template follows a group whose machines have changed.
const MAX_SAMPLES: usize = 15;

/// What was learned holds only for as long as the provider's template stays the same.
pub(crate) fn follow_provider_template(inventory: &Inventory, group: &MatchedGroup, memory: &mut TemplateMemory) {
    let Some(template) = provider_template(inventory, group) else { return };
    let hash = fingerprint(serde_json::to_string(&template).unwrap_or_default());
    // Another release may describe the same machines in other words, and an upgrade must forget nothing.
    let is_comparable = &*memory.hashed_by == RELEASE;
    if is_comparable && memory.provider_hash.is_some_and(|before| before != hash) {
        memory.provider_changed_at = Some(ClusterTime(inventory.now));
        memory.learned = None;
    }
    memory.provider_hash = Some(hash);
    memory.hashed_by = RELEASE.into();
}

/// The provider's template, without its random name and its passing taints.
fn provider_template(inventory: &Inventory, group: &MatchedGroup) -> Option<Template> {
    let mut template = group.group.template.clone()?;
    let name = template.labels.get(HOSTNAME).map(str::to_owned);
    template.labels.retain(|key, value| key != HOSTNAME && Some(value) != name.as_deref());
    template.taints.retain(|taint| is_lasting(taint, &inventory.config.nodes));
    template.taints.sort();
    Some(template)
}

/// The provider's template, in which capacity and allocatable stand in for each other.
pub(super) fn description(inventory: &Inventory, group: &MatchedGroup) -> Option<Template> {
    let mut template = provider_template(inventory, group)?;
    if template.allocatable.is_empty() {
        template.allocatable = template.capacity.clone();
    } else if template.capacity.is_empty() {
        template.capacity = template.allocatable.clone();
    }
    Some(template)
}

/// The group's newest nodes in one state, newest first, of those made since the provider's template changed.
pub(super) fn sample_nodes<'a>(
    inventory: &Inventory<'a>,
    group: &MatchedGroup,
    states: &ByNode<NodeState>,
    memory: &TemplateMemory,
    wanted: NodeState,
) -> Vec<&'a Node> {
    let mut samples = Vec::new();
    for &member in group.members.iter().filter(|member| states[**member] == wanted) {
        let node = inventory.nodes[member].node;
        // Creation times are in whole seconds.
        let is_recent = memory.provider_changed_at.is_none_or(|changed| node.created.seconds() >= changed.0.seconds());
        // Such a node still lacks the labels that its cloud's controller would give it.
        let is_incomplete = wanted == NodeState::Ready && is_uninitialized(node);
        if is_recent && !is_incomplete && !node.allocatable.is_empty() {
            samples.push(node);
        }
    }
    let newest_first =
        |a: &&Node, b: &&Node| Reverse(a.created).cmp(&Reverse(b.created)).then_with(|| b.name.cmp(&a.name));
    if samples.len() > MAX_SAMPLES {
        samples.select_nth_unstable_by(MAX_SAMPLES, newest_first);
        samples.truncate(MAX_SAMPLES);
    }
    samples.sort_unstable_by(newest_first);
    // A machine that has registered twice has one voice.
    let mut machines = BTreeSet::new();
    samples.retain(|node| node.provider_id.is_empty() || machines.insert(&node.provider_id));
    samples
}

/// Learns from the group's ready nodes, or lets what was learned grow old if there are none.
pub(crate) fn learn(
    inventory: &Inventory,
    group: &MatchedGroup,
    states: &ByNode<NodeState>,
    memory: &mut TemplateMemory,
) {
    // A broken watch may show a node as it was while it started.
    if !inventory.sees_nodes() {
        return;
    }
    let now = inventory.now;
    let nodes = sample_nodes(inventory, group, states, memory, NodeState::Ready);
    let Some(&newest) = nodes.first() else {
        let expiry = inventory.config.nodes.template_expiry;
        memory.learned.take_if(|learned| now.since(*learned.orphaned.get_or_insert(now)) > expiry);
        return;
    };

    let described = description(inventory, group);
    let before = memory.learned.as_ref();
    let evidence = Evidence { nodes: &nodes, described: described.as_ref(), before, lesson: memory.lesson.as_ref() };
    let capacity = evidence.capacity();
    let mut allocatable = evidence.allocatable(&capacity);
    let had_both = before.is_some_and(|known| known.node.allocatable.gpus() > 0 && !known.node.devices.is_empty());
    if inventory.devices.gpus(newest) > 0 && !had_both && nodes.iter().all(|node| node.allocatable.gpus() == 0) {
        // The GPUs that were promised have come, in ResourceSlices.
        for gpu in GPU_RESOURCES {
            allocatable.set(gpu, 0);
        }
    }
    let devices = evidence.devices(inventory);
    let earlier = before.iter().flat_map(|known| known.node.devices.iter().chain(&known.lost_devices));
    let lost_devices = earlier.filter(|pool| devices.iter().all(|own| own.driver != pool.driver)).cloned().collect();
    let taints = evidence.taints(inventory);
    let alone_since = match before {
        _ if nodes.len() > 1 => None,
        Some(Learned { alone_since: Some(since), newest: known, .. }) if known.0 == newest.created => Some(*since),
        _ => Some(now),
    };
    memory.learned = Some(Learned {
        node: Template {
            labels: evidence.labels(),
            taints: taints.vouched,
            capacity,
            allocatable,
            unschedulable: false,
            devices,
            // A new kubelet comes with the newest node.
            features: newest.features.filter(|_| inventory.declares_features),
        },
        doubtful_taints: taints.doubtful,
        lost_devices,
        static_pods: daemons::static_pods_on(inventory, newest),
        admitted_daemons: daemons::admitted_on(inventory, newest, before.map_or(&[], |known| &known.admitted_daemons)),
        csi: inventory.cluster.csi_nodes.get(&newest.name).cloned(),
        newest: ClusterTime(newest.created),
        alone_since,
        orphaned: None,
    });
}
