//! A group's next node. Each of these has the last word over those before it:
//!
//! 1. the provider's template, with its gaps filled from the rest of the cluster ([`neighbours`]);
//! 2. what is usual among the group's started nodes ([`usual`]), which outlives them;
//! 3. `--node-groups`;
//! 4. what a node that is starting, or one that was bought in vain, has turned out to lack.

mod daemons;
mod devices;
mod labels;
mod learning;
mod neighbours;
mod usual;

use std::sync::Arc;

pub(crate) use daemons::same_daemon;
pub(super) use learning::{follow_provider_template, learn};
use model::{
    CsiNode, DeviceSpec, Name, Node, Pod, Resources, Template, TemplateSpec,
    well_known::{CPU, MEMORY, PODS},
};
pub(super) use neighbours::Neighbours;

use super::{Inventory, MatchedGroup, NodeState};
use crate::{
    Skip, TemplateSource,
    index::ByNode,
    memory::{Learned, Lesson, TemplateMemory},
};

/// A kubelet's default, for a `--node-groups` template that gives only CPU and memory.
const DEFAULT_PODS: i64 = 110;

/// What the system reserves leaves a node at least this share of what it is said to have. With less it is another
/// kind of machine.
const SAME_MACHINE_SHARE: f64 = 0.75;

/// What a group's next node is expected to be, once it has started.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NewNode {
    pub node: Node,
    /// The DaemonSet and static pods that it will run.
    pub pods: Vec<Pod>,
    pub csi: Option<CsiNode>,
    pub source: TemplateSource,
}

impl NewNode {
    /// What its DaemonSet and static pods take.
    pub(crate) fn overhead(&self) -> Resources {
        let mut overhead = Resources::default();
        for pod in &self.pods {
            overhead.add(&pod.class.requests);
        }
        overhead.set(PODS, self.pods.len() as i64);
        overhead
    }
}

/// Whether a resource may appear some time after its node: a device, or huge pages.
pub(super) fn comes_late(resource: &str) -> bool {
    resource.contains('/') || resource.starts_with("hugepages-")
}

pub(super) fn new_node(
    inventory: &Inventory,
    group: &MatchedGroup,
    states: &ByNode<NodeState>,
    memory: &TemplateMemory,
) -> Result<NewNode, Skip> {
    let learned = memory.learned.as_ref();
    let described = learning::description(inventory, group);
    let stated = group.spec.and_then(|spec| spec.template.as_ref());
    let mut template = match (learned, described) {
        (Some(learned), described) => learned_template(inventory, learned, described),
        (None, Some(described)) => described,
        (None, None) if stated.is_some() => {
            let labels = group.spec.and_then(|spec| spec.node_selector.clone()).unwrap_or_default();
            Template { labels, ..Template::default() }
        }
        (None, None) => return Err(Skip::NoTemplate),
    };
    let mut source = if learned.is_some() { TemplateSource::Nodes } else { TemplateSource::Provider };
    if let Some(stated) = stated {
        apply_stated(&mut template, stated, learned);
        if !stated.allocatable.is_empty() || !stated.capacity.is_empty() {
            source = TemplateSource::Configuration;
        }
    }
    if learned.is_none() {
        inventory.neighbours().complete(&mut template);
    }
    shrink_to_starting(&mut template, &learning::sample_nodes(inventory, group, states, memory, NodeState::Starting));
    if let Some(lesson) = &memory.lesson {
        apply_lesson(&mut template, lesson);
    }

    let node = node_of(inventory, template)?;
    let ready = group.members.iter().filter(|member| states[**member] == NodeState::Ready);
    let newest = ready.map(|member| inventory.nodes[*member].node).max_by_key(|node| node.created);
    let pods = daemons::pods_of(inventory, &node, newest, learned);
    Ok(NewNode { node, pods, csi: learned.and_then(|learned| learned.csi.clone()), source })
}

/// What the nodes showed, as far as that is still believed. Nodes that lacked something must not rule their group out
/// for ever, so in time the provider is believed again.
fn learned_template(inventory: &Inventory, learned: &Learned, described: Option<Template>) -> Template {
    let mut template = learned.node.clone();
    if learned.orphaned.is_none() {
        template.taints.extend(learned.doubtful_taints.iter().cloned());
    }
    let is_old = |since| inventory.now.since(since) > inventory.config.health.backoff_reset;
    if learned.orphaned.is_some_and(is_old) {
        template.devices.extend(learned.lost_devices.iter().cloned());
    }
    let Some(mut described) = described else { return template };

    if learned.alone_since.is_some_and(is_old) {
        // The only node may have been an odd one.
        for (resource, promised) in described.allocatable.iter() {
            let shown = template.allocatable.get(resource);
            if shown > 0 && (shown as f64) < promised as f64 * SAME_MACHINE_SHARE {
                template.allocatable.set(resource.clone(), promised);
                template.capacity.set(resource.clone(), described.capacity.get(resource));
            }
        }
    }
    if learned.orphaned.is_some_and(is_old) {
        // The nodes' values stand, but what they lacked is expected again, and their taints are not.
        described.labels.overlay(&template.labels);
        described.allocatable.overlay(&template.allocatable);
        described.capacity.overlay(&template.capacity);
        if !template.devices.is_empty() {
            described.devices = template.devices;
        }
        return described;
    }
    template
}

fn apply_stated(template: &mut Template, stated: &TemplateSpec, learned: Option<&Learned>) {
    let mut stated_labels = stated.labels.clone();
    labels::add_other_spellings(&mut stated_labels);
    template.labels.overlay(&stated_labels);
    if let Some(taints) = &stated.taints {
        template.taints.clone_from(taints);
    }
    if let Some(devices) = &stated.devices {
        template.devices = devices.iter().map(DeviceSpec::pool).collect();
    }
    for (resource, capacity) in stated.capacity.iter() {
        // The system takes from a stated capacity what it takes on the group's nodes.
        let reserved =
            learned.map_or(0, |learned| learned.node.capacity.get(resource) - learned.node.allocatable.get(resource));
        template.capacity.set(resource.clone(), capacity);
        template.allocatable.set(resource.clone(), capacity - reserved.max(0));
    }
    template.allocatable.overlay(&stated.allocatable);
    if template.allocatable.get(PODS) == 0 && template.allocatable.cpu() > 0 {
        template.allocatable.set(PODS, DEFAULT_PODS);
    }
    for (resource, amount) in template.allocatable.iter() {
        template.capacity.set(resource.clone(), amount.max(template.capacity.get(resource)));
    }
}

/// A resource that is smaller than expected, but not zero, will not grow. So while nodes start, the next is taken to
/// have no more than the largest of them.
fn shrink_to_starting(template: &mut Template, starting: &[&Node]) {
    for (resource, expected) in template.allocatable.clone().iter() {
        let largest = starting.iter().map(|node| node.allocatable.get(resource)).max().unwrap_or(0);
        if largest > 0 && largest < expected {
            template.allocatable.set(resource.clone(), largest);
        }
    }
}

fn apply_lesson(template: &mut Template, lesson: &Lesson) {
    for (resource, amount) in &lesson.resources {
        template.allocatable.set(resource.clone(), template.allocatable.get(resource).min(*amount));
    }
    for (key, value) in &lesson.labels {
        match value {
            Some(value) => template.labels.insert(key.clone(), value.clone()),
            None => template.labels.retain(|own, _| own != &**key),
        }
    }
    for taint in &lesson.taints {
        if !template.taints.contains(taint) {
            template.taints.push(taint.clone());
        }
    }
}

fn node_of(inventory: &Inventory, template: Template) -> Result<Node, Skip> {
    let Template { labels, taints, capacity, allocatable, unschedulable, devices, features } = template;
    let lacks: Vec<Name> =
        [CPU, MEMORY, PODS].into_iter().filter(|resource| allocatable.get(resource) == 0).map(Name::from).collect();
    if !lacks.is_empty() {
        return Err(Skip::EmptyTemplate { lacks });
    }
    Ok(Node {
        labels,
        taints,
        capacity: Arc::new(capacity),
        allocatable: Arc::new(allocatable),
        unschedulable: unschedulable && !inventory.config.nodes.scale_from_unschedulable,
        ready: true,
        features,
        // Devices that cannot be seen would be awaited in vain.
        expected_devices: if inventory.cluster.sees_devices() { devices } else { Vec::new() },
        ..Node::default()
    })
}
