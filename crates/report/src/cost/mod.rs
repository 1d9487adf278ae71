//! What the groups cost, how much of that pods request, and what keeps the rest from being saved.
//!
//! A node's price is shared among its CPU, memory and GPUs in the ratio of [`planner::estimate_price`]. A pod's part is
//! what it requests of those. The rest of the price is idle.

mod html;
mod text;

use std::collections::BTreeMap;

use model::{Cluster, Name, Node, Pod, Role};
use planner::{GroupStatus, Plan, ReservationStatus, Saving, Scenario, Stay, estimate_price};
use serde::Serialize;

use crate::words::{self, Why, rounded};

/// Stands for a namespace in the row of the nodes that run nothing but DaemonSets, and of the machines on order.
const NO_WORKLOAD: &str = "(no workload)";

/// All sums are per hour.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CostReport {
    notes: Vec<String>,
    /// Some group has no real price.
    estimated: bool,
    total: Usage,
    groups: Vec<Row>,
    /// A namespace pays for what it requests, and for its part of what is idle on the nodes where it runs.
    namespaces: Vec<Row>,
    /// What the autoscaler will save by itself, once its waiting times have run out.
    planned_saving: f64,
    savings: Vec<PossibleSaving>,
    /// What is kept for pods that have yet to come. On nodes that exist it is part of what is idle.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reservations: Vec<ReservationStatus>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    pub paid: f64,
    pub requested: f64,
    pub idle: f64,
}

#[derive(Debug, Serialize)]
struct Row {
    name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    nodes: Option<u32>,
    #[serde(flatten)]
    usage: Usage,
}

#[derive(Debug, Serialize)]
struct PossibleSaving {
    saving: f64,
    /// The nodes that would go.
    nodes: Vec<Name>,
    /// All of these have to be lifted.
    obstacles: Vec<Why>,
}

impl Usage {
    /// For each of the plan's groups, in the same order.
    pub fn of_groups(plan: &Plan, cluster: &Cluster) -> Vec<Self> {
        let of_group = |group: &GroupStatus| {
            let paid = group.price * f64::from(group.target);
            let shares: f64 = paid_nodes(group, cluster).map(|node| Shares::of(node, cluster).total).sum();
            let requested = (shares * group.price).min(paid);
            Self { paid, requested, idle: paid - requested }.rounded()
        };
        plan.groups.iter().map(of_group).collect()
    }

    pub fn sum(all: &[Self]) -> Self {
        let mut sum = Self::default();
        for one in all {
            sum.add(one.requested, one.idle);
        }
        sum.rounded()
    }

    fn add(&mut self, requested: f64, idle: f64) {
        self.paid += requested + idle;
        self.requested += requested;
        self.idle += idle;
    }

    fn rounded(self) -> Self {
        Self { paid: rounded(self.paid), requested: rounded(self.requested), idle: rounded(self.idle) }
    }
}

/// The group's nodes that its target still counts.
fn paid_nodes<'c>(group: &'c GroupStatus, cluster: &'c Cluster) -> impl Iterator<Item = &'c Node> {
    let nodes = group.nodes.iter().filter_map(|name| cluster.nodes.get(name)).map(|node| &**node);
    nodes.filter(|node| node.deletion_requested().is_none())
}

/// How one node is shared among its pods.
struct Shares {
    /// What turns a pod's estimated price into its share of the node.
    scale: f64,
    /// The share of all pods together, which is at most 1.
    total: f64,
}

impl Shares {
    fn of(node: &Node, cluster: &Cluster) -> Self {
        let requested: f64 = cluster.pods_on(&node.name).iter().map(|pod| estimate_price(&pod.class.requests)).sum();
        let scale = 1.0 / estimate_price(&node.allocatable).max(requested).max(f64::MIN_POSITIVE);
        Self { scale, total: requested * scale }
    }

    fn of_pod(&self, pod: &Pod) -> f64 {
        estimate_price(&pod.class.requests) * self.scale
    }
}

impl CostReport {
    pub fn of(scenario: &Scenario, notes: Vec<String>) -> Self {
        let plan = scenario.plan();
        let cluster = &scenario.snapshot.cluster;
        let usages = Usage::of_groups(&plan, cluster);
        let total = Usage::sum(&usages);
        let rows = plan.groups.iter().zip(usages);
        let groups = rows.map(|(group, usage)| Row { name: group.id.clone(), nodes: Some(group.target), usage });
        let price = |id: &Name| plan.groups.iter().find(|group| group.id == *id).map_or(0.0, |group| group.price);
        let unneeded = plan.removals.iter().filter(|removal| !removal.cause.is_replacement());
        let consolidated = scenario.config.consolidation.as_ref().and_then(|_| scenario.consolidation_saving());
        let consolidated = consolidated.map(|saving| saving.per_hour);
        Self {
            notes,
            estimated: plan.cost.estimated,
            total,
            groups: dearest_first(groups.collect()),
            namespaces: dearest_first(namespaces(&plan, cluster, total.paid)),
            planned_saving: rounded(unneeded.map(|removal| price(&removal.group)).chain(consolidated).sum()),
            savings: scenario.savings(&plan).into_iter().map(PossibleSaving::from).collect(),
            reservations: plan.reservations.clone(),
        }
    }
}

fn dearest_first(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by(|a, b| b.usage.paid.total_cmp(&a.usage.paid));
    rows
}

/// The rows add up to `paid`.
fn namespaces(plan: &Plan, cluster: &Cluster, paid: f64) -> Vec<Row> {
    let mut by_namespace: BTreeMap<&str, Usage> = BTreeMap::new();
    for group in &plan.groups {
        for node in paid_nodes(group, cluster) {
            let shares = Shares::of(node, cluster);
            let pods = cluster.pods_on(&node.name);
            // A DaemonSet's pod is never why its node is there, so it bears none of what is idle.
            let weight = |pod: &Pod| if pod.policy.role == Role::Ordinary { shares.of_pod(pod).max(1e-9) } else { 0.0 };
            let all_weights: f64 = pods.iter().map(weight).sum();
            let idle_per_weight = if all_weights > 0.0 { (1.0 - shares.total) / all_weights } else { 0.0 };
            for pod in pods {
                let usage = by_namespace.entry(&pod.class.namespace).or_default();
                usage.add(shares.of_pod(pod) * group.price, weight(pod) * idle_per_weight * group.price);
            }
        }
    }
    let unassigned = rounded(paid - by_namespace.values().map(|usage| usage.paid).sum::<f64>());
    if unassigned > 0.0 {
        by_namespace.entry(NO_WORKLOAD).or_default().add(0.0, unassigned);
    }
    by_namespace
        .into_iter()
        .map(|(name, usage)| Row { name: name.into(), nodes: None, usage: usage.rounded() })
        .collect()
}

impl From<Saving> for PossibleSaving {
    fn from(Saving { obstacles, nodes, per_hour, may_be_more }: Saving) -> Self {
        let mut reasons = Vec::new();
        for staying in &obstacles {
            let why = words::stay(&staying.why);
            reasons.push(match (&staying.why, &staying.group) {
                (Stay::Blocked { .. }, _) => why,
                (Stay::MinSize { min }, Some(group)) => {
                    Why { cause: format!("group {group} has a minimum of {}", words::counted(min, "node")), ..why }
                }
                _ => why.about(format!("node {}", staying.node)),
            });
        }
        if reasons.is_empty() {
            let more = if may_be_more { ", and more replacements may follow these" } else { "" };
            reasons.push(Why::new(format!("cheaper nodes would hold the same pods{more}")).fix("set --consolidation"));
        }
        Self { saving: rounded(per_hour), nodes, obstacles: reasons }
    }
}
