//! Takes nodes out of a snapshot.

use std::{collections::BTreeSet, str::FromStr, sync::Arc};

use anyhow::bail;
use manifests::{some_of, vacate};
use model::{Cluster, Group, Labels, Name, NodeMatch, Snapshot, well_known::HOSTNAME};
use planner::GroupStatus;

use super::{World, survey};

#[derive(Clone)]
pub struct Label {
    key: String,
    value: String,
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((key, value)) if !key.is_empty() => Ok(Self { key: key.to_owned(), value: value.to_owned() }),
            _ => Err("write a node label and its value, such as topology.kubernetes.io/zone=eu-west-1a"),
        }
    }
}

impl Label {
    fn is_in(&self, labels: &Labels) -> bool {
        labels.get(&self.key) == Some(self.value.as_str())
    }

    fn is_on_next_node(&self, group: &GroupStatus) -> bool {
        self.key != HOSTNAME && group.template.as_ref().is_some_and(|template| self.is_in(&template.node.labels))
    }
}

/// Loses the nodes that have any of the labels. Returns the price per hour before that, if there is a label.
pub fn lose(world: &mut World, labels: &[Label]) -> anyhow::Result<Option<f64>> {
    if labels.is_empty() {
        return Ok(None);
    }
    let before = survey(world);
    let Snapshot { cluster, cloud } = &mut world.scenario.snapshot;
    for label in labels {
        check_that_it_occurs(label, cluster, &before.groups)?;
    }
    let is_lost = |own: &Labels| labels.iter().any(|label| label.is_in(own));
    let lost: BTreeSet<Name> =
        cluster.nodes.values().filter(|node| is_lost(&node.labels)).map(|node| node.name.clone()).collect();

    let mut lost_groups = Vec::new();
    for group in &mut cloud.groups {
        let Some(status) = before.groups.iter().find(|status| status.id == group.id) else { continue };
        let group = Arc::make_mut(group);
        take_members(group, status, &lost, cluster);
        let survivor = status.nodes.iter().find(|name| !lost.contains(*name)).and_then(|name| cluster.nodes.get(name));
        let label = labels.iter().find(|label| label.is_on_next_node(status));
        match (label, survivor, &mut group.template) {
            (None, ..) => {}
            // A group that spans several zones goes on in the others.
            (Some(_), Some(survivor), Some(template)) => {
                template.labels.retain(|key, _| labels.iter().all(|label| label.key != key));
                for label in labels {
                    if let Some(value) = survivor.labels.get(&label.key) {
                        template.labels.insert(label.key.as_str(), value);
                    }
                }
            }
            (Some(Label { key, value }), ..) => {
                empty(group);
                group.locked = Some(format!("{key}={value} is lost"));
                lost_groups.push(group.id.clone());
            }
        }
    }

    let mut unowned = Vec::new();
    for node in &lost {
        vacate(cluster, node, |pod| {
            if pod.policy.owner.is_none() {
                unowned.push(pod.key());
            }
            pod.policy.owner.is_some()
        });
    }
    if !lost.is_empty() {
        world.notes.push(format!("These nodes are lost, and still count in the price before: {}.", some_of(&lost)));
    }
    if !lost_groups.is_empty() {
        world.notes.push(format!("These groups are lost, and bring no node: {}.", some_of(lost_groups)));
    }
    if !unowned.is_empty() {
        world.notes.push(format!("These lost pods have no controller, and do not come back: {}.", some_of(unowned)));
    }
    Ok(Some(before.cost.before))
}

/// A mistyped label must not pass for a loss that the cluster survives.
fn check_that_it_occurs(label: &Label, cluster: &Cluster, groups: &[GroupStatus]) -> anyhow::Result<()> {
    let templates = groups.iter().filter_map(|group| Some(&group.template.as_ref()?.node.labels));
    let all = cluster.nodes.values().map(|node| &node.labels).chain(templates);
    let Label { key, value } = label;
    let values: BTreeSet<&str> = all.filter_map(|labels| labels.get(key)).collect();
    if values.is_empty() {
        bail!("--lose: no node or group has the label {key}");
    }
    if !values.contains(value.as_str()) {
        bail!("--lose: no node or group has {key}={value}; its values are {}", some_of(values));
    }
    Ok(())
}

/// The same pods and groups, with no node in any group.
pub fn without_nodes(world: &World) -> Snapshot {
    let mut snapshot = world.scenario.snapshot.clone();
    let statuses = survey(world).groups;
    for group in &mut snapshot.cloud.groups {
        let Some(status) = statuses.iter().find(|status| status.id == group.id) else { continue };
        let group = Arc::make_mut(group);
        keep_template(group, status);
        empty(group);
        for node in &status.nodes {
            vacate(&mut snapshot.cluster, node, |_| true);
        }
    }
    snapshot
}

/// What the group's nodes have taught must outlive them.
fn keep_template(group: &mut Group, status: &GroupStatus) {
    if let Some(template) = &status.template {
        group.template = Some(template.node.clone());
    }
}

fn empty(group: &mut Group) {
    group.target = 0;
    group.instances.clear();
    group.claimed_nodes.clear();
}

fn take_members(group: &mut Group, status: &GroupStatus, lost: &BTreeSet<Name>, cluster: &Cluster) {
    let members: Vec<_> =
        status.nodes.iter().filter(|name| lost.contains(*name)).filter_map(|name| cluster.nodes.get(name)).collect();
    let ids: BTreeSet<String> = members.iter().map(|node| node.provider_id.to_lowercase()).collect();
    keep_template(group, status);
    group.target = group.target.saturating_sub(members.len() as u32);
    group.claimed_nodes.retain(|name| !lost.contains(name));
    group.instances.retain(|instance| match &instance.node {
        NodeMatch::Named(name) => !lost.contains(name),
        _ => !ids.contains(&instance.id.to_lowercase()),
    });
}
