//! Node groups without a provider: from `--node-groups`, or inferred from the nodes' labels.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use model::{well_known::*, *};
use serde::Deserialize;

use crate::some_of;

/// For a group whose maximum nobody gives.
const ASSUMED_MAX: u32 = 1000;

/// Labels that name a node's pool, the more particular ones first.
const POOL_LABELS: [&str; 19] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "tke.cloud.tencent.com/nodepool-id",
    "cloud.tencent.com/auto-scaling-group-id",
    "magnum.openstack.org/nodegroup",
    "kops.k8s.io/instancegroup",
    "karpenter.sh/nodepool",
    "worker.gardener.cloud/pool",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
    "alibabacloud.com/nodepool-id",
    "agentpool",
    "nodepool",
    "node-pool",
    "nodegroup",
    "pool",
];
const CONTROL_PLANE_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// What a `--node-groups` file holds.
#[derive(Debug, Default)]
pub struct GroupsFile {
    pub node_groups: Vec<GroupSpec>,
    pub headroom: Vec<HeadroomSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Keys {
    node_groups: Option<Vec<GroupSpec>>,
    headroom: Option<Vec<HeadroomSpec>>,
}

/// Reads the text of a `--node-groups` file.
pub fn parse_file(text: &str) -> Result<GroupsFile, String> {
    let Keys { node_groups, headroom } = document::parse(text)?;
    if node_groups.is_none() && headroom.is_none() {
        return Err("it has neither `nodeGroups` nor `headroom`".to_owned());
    }
    let file = GroupsFile { node_groups: node_groups.unwrap_or_default(), headroom: headroom.unwrap_or_default() };
    check_groups(&file.node_groups)?;
    let mut names = BTreeSet::new();
    for (index, headroom) in file.headroom.iter().enumerate() {
        headroom.validate().map_err(|cause| format!("headroom[{index}]: {cause}"))?;
        if !names.insert(&headroom.name) {
            return Err(format!("headroom[{index}]: the name {} is there twice", headroom.name));
        }
    }
    Ok(file)
}

/// The `nodeGroups` of such a file.
pub fn parse(text: &str) -> Result<Vec<GroupSpec>, String> {
    Ok(parse_file(text)?.node_groups)
}

fn check_groups(groups: &[GroupSpec]) -> Result<(), String> {
    let mut ids = BTreeSet::new();
    for (index, group) in groups.iter().enumerate() {
        let fault = match *group {
            _ if group.id.is_empty() => "its id is empty".to_owned(),
            _ if !ids.insert(&group.id) => format!("the id {} is there twice", group.id),
            GroupSpec { min: Some(min), max: Some(max), .. } if max < min => format!("max {max} is below min {min}"),
            GroupSpec { price: Some(price), .. } if !(0.0..1e12).contains(&price) => format!("{price} is not a price"),
            GroupSpec { max_node_age: Some(age), .. } => match model::check_max_node_age(age) {
                Ok(()) => continue,
                Err(cause) => format!("maxNodeAge: {cause}"),
            },
            _ => continue,
        };
        return Err(format!("nodeGroups[{index}]: {fault}"));
    }
    Ok(())
}

/// Joins lists of headroom. An entry replaces an earlier one with its name.
pub fn merge_headroom(lists: impl IntoIterator<Item = Vec<HeadroomSpec>>) -> Vec<HeadroomSpec> {
    let by_name: BTreeMap<_, _> = lists.into_iter().flatten().map(|spec| (spec.name.clone(), spec)).collect();
    by_name.into_values().collect()
}

/// Joins lists of groups. An entry replaces an earlier one with its id.
pub fn merge(lists: impl IntoIterator<Item = Vec<GroupSpec>>) -> Vec<GroupSpec> {
    let by_id: BTreeMap<_, _> = lists.into_iter().flatten().map(|group| (group.id.clone(), group)).collect();
    by_id.into_values().collect()
}

/// Groups whose machines are the nodes that each `nodeSelector` picks. The planner applies the rest of each entry.
/// Templates gain the labels of the selector, since a new node must have them too.
pub fn described(specs: &mut [GroupSpec], cluster: &Cluster, notes: &mut Vec<String>) -> Result<Vec<Group>, String> {
    for spec in &mut *specs {
        if let (Some(template), Some(selector)) = (&mut spec.template, &spec.node_selector) {
            template.labels.overlay(selector);
        }
    }
    let mut members = vec![Vec::new(); specs.len()];
    for node in cluster.nodes.values() {
        let selects = |spec: &GroupSpec| spec.node_selector.as_ref().is_some_and(|own| node.labels.contains_all(own));
        let mut owners = specs.iter().enumerate().filter(|(_, spec)| selects(spec));
        match (owners.next(), owners.next()) {
            (Some((_, one)), Some((_, other))) => {
                return Err(format!("the nodeSelectors of {} and {} both pick node {}", one.id, other.id, node.name));
            }
            (Some((index, _)), None) => members[index].push(&**node),
            (None, _) => {}
        }
    }
    let unbounded: Vec<_> = specs.iter().filter(|spec| spec.max.is_none()).map(|spec| &spec.id).collect();
    if !unbounded.is_empty() {
        notes.push(format!("These groups give no max, so {ASSUMED_MAX} is assumed: {}.", some_of(unbounded)));
    }
    Ok(specs.iter().zip(members).map(|(spec, nodes)| group(spec, &nodes)).collect())
}

/// Adds the groups that the provider lacks and that have a template of their own, to see what they would change.
pub fn add_planned(cloud: &mut Cloud, specs: &[GroupSpec], notes: &mut Vec<String>) {
    let planned = specs.iter().filter(|spec| spec.template.is_some() && cloud.group(&spec.id).is_none());
    let planned: Vec<_> = planned.map(|spec| Arc::new(group(spec, &[]))).collect();
    if !planned.is_empty() {
        let ids = some_of(planned.iter().map(|group| &group.id));
        notes.push(format!("The provider has no such groups, so these are simulated as new ones: {ids}."));
    }
    cloud.groups.extend(planned);
}

/// One group for each pool, machine type and zone. Control plane nodes are in none.
pub fn inferred(cluster: &Cluster, notes: &mut Vec<String>) -> Vec<Group> {
    let mut pools = BTreeMap::<String, Vec<&Node>>::new();
    let mut bases = BTreeSet::new();
    for node in cluster.nodes.values().filter(|node| !is_control_plane(node)) {
        let labelled = POOL_LABELS.iter().find_map(|key| Some((*key, node.labels.get(key)?)));
        bases.insert(labelled.map_or("their machine types".to_owned(), |(key, _)| format!("the label {key}")));
        pools.entry(labelled.map_or_else(|| machine_type(node), |(_, pool)| pool.to_owned())).or_default().push(node);
    }
    let mut members = BTreeMap::<String, Vec<&Node>>::new();
    for (pool, nodes) in &pools {
        let mut facets: Vec<fn(&Node) -> String> = vec![machine_type, zone];
        facets.retain(|facet| nodes.iter().any(|node| facet(node) != facet(nodes[0])));
        for node in nodes {
            let id = facets.iter().fold(pool.clone(), |id, facet| format!("{id}-{}", facet(node)));
            members.entry(id).or_default().push(node);
        }
    }
    let advice = "For real bounds and prices, give --node-groups or the provider's flags.";
    notes.push(if members.is_empty() {
        "There is no node group, and no node to infer one from. Give --node-groups or the provider's flags.".to_owned()
    } else {
        let bases = some_of(bases);
        format!("Node groups are inferred from {bases}, and assumed to range from 0 to {ASSUMED_MAX} nodes. {advice}")
    });
    members.into_iter().map(|(id, nodes)| group(&GroupSpec { id: id.into(), ..GroupSpec::default() }, &nodes)).collect()
}

pub fn is_control_plane(node: &Node) -> bool {
    CONTROL_PLANE_LABELS.iter().any(|key| node.labels.get(key).is_some())
}

/// Machines of one type differ by a few MiB, so a size is rounded.
fn machine_type(node: &Node) -> String {
    let size = || {
        let (cores, gib) = (format_amount(CPU, node.capacity.cpu()), (node.capacity.memory() + (1 << 30) - 1) >> 30);
        let gpus = Some(node.capacity.gpus()).filter(|gpus| *gpus > 0).map(|gpus| format!("-{gpus}gpu"));
        format!("{cores}cpu-{gib}gi{}", gpus.unwrap_or_default())
    };
    node.labels.get(INSTANCE_TYPE).or(node.labels.get(BETA_INSTANCE_TYPE)).map_or_else(size, str::to_owned)
}

fn zone(node: &Node) -> String {
    node.labels.get(ZONE).or(node.labels.get(BETA_ZONE)).unwrap_or("nozone").to_owned()
}

fn group(spec: &GroupSpec, nodes: &[&Node]) -> Group {
    let (min, target) = (spec.min.unwrap_or(0), nodes.len() as u32);
    let instance = |node: &&Node| Instance {
        id: node.name.clone(),
        node: NodeMatch::Named(node.name.clone()),
        ..Instance::default()
    };
    Group {
        id: spec.id.clone(),
        min,
        max: spec.max.unwrap_or(ASSUMED_MAX.max(min).max(target)),
        target,
        instances: nodes.iter().map(instance).collect(),
        ..Group::default()
    }
}
