//! The bounds of groups, and the limits of the cluster.

use std::collections::BTreeSet;

use model::{Cluster, Group, Instance, InstanceState, Name, Node, Snapshot};
use planner::{Config, GroupStatus, Host, Plan, ScaleUp, ScaleUpCause, Span};

use crate::{ensure, members};

/// A group's least and greatest size.
pub(crate) struct Bounds {
    pub min: u32,
    pub max: u32,
}

pub(crate) fn of(group: &Group, config: &Config) -> Bounds {
    let mut bounds = Bounds { min: group.min, max: group.max };
    for spec in config.groups.iter().filter(|spec| spec.id == group.id) {
        bounds = Bounds { min: spec.min.unwrap_or(bounds.min), max: spec.max.unwrap_or(bounds.max) };
    }
    for flag in config.bounds.iter().filter(|flag| flag.rest == *group.id) {
        bounds = Bounds { min: bounds.min.max(flag.min), max: bounds.max.min(flag.max) };
    }
    Bounds { min: bounds.min.min(bounds.max), ..bounds }
}

/// The group, if the cloud would take a write to it.
pub(crate) fn writable<'s>(snapshot: &'s Snapshot, id: &str) -> Result<&'s Group, String> {
    let group = snapshot.cloud.group(id).ok_or_else(|| format!("{id} is not a group"))?;
    ensure!(group.error.is_none(), "{id} is changed, but could not be read");
    ensure!(group.locked.is_none(), "{id} is changed, but is locked");
    Ok(group)
}

pub(crate) fn check_groups(snapshot: &Snapshot, config: &Config, plan: &Plan) -> Result<(), String> {
    for scale_up in &plan.scale_ups {
        check_growth(snapshot, writable(snapshot, &scale_up.group)?, config, plan, scale_up)?;
    }
    for id in plan.removals.iter().map(|removal| &removal.group).collect::<BTreeSet<_>>() {
        let group = snapshot.cloud.group(id).ok_or_else(|| format!("{id} is not a group"))?;
        ensure!(group.error.is_none(), "{id} is changed, but could not be read");
        let status = status_of(plan, id)?;
        let size = group.target.min(status.target).min(members::registered(snapshot, group));
        let bought: u32 = plan.scale_ups.iter().filter(|up| up.group == *id).map(ScaleUp::count).sum();
        let leaving = status.draining.len() + plan.removals.iter().filter(|removal| removal.group == *id).count();
        let left = i64::from(size + bought) - leaving as i64;
        let min = of(group, config).min;
        ensure!(left >= min.into(), "{id} shrinks to {left}, below its minimum of {min}");
    }
    Ok(())
}

fn status_of<'p>(plan: &'p Plan, id: &str) -> Result<&'p GroupStatus, String> {
    plan.groups.iter().find(|status| &*status.id == id).ok_or_else(|| format!("the plan has no status of {id}"))
}

fn check_growth(
    snapshot: &Snapshot,
    group: &Group,
    config: &Config,
    plan: &Plan,
    scale_up: &ScaleUp,
) -> Result<(), String> {
    let ScaleUp { group: ref id, from, to, cause, .. } = *scale_up;
    let Bounds { min, max } = of(group, config);
    let scale_ups = plan.scale_ups.iter().filter(|other| other.group == *id).count();
    ensure!(scale_ups == 1, "{id} has {scale_ups} scale-ups");
    let target = status_of(plan, id)?.target;
    ensure!(from == target && from < to, "{id} goes from {from} to {to}, but is at {target}");
    // The plan's target may hold requests that the cloud does not show yet, but never excuses passing the cloud's.
    let size = to.max(group.target + scale_up.count());
    ensure!(size <= max, "{id} grows to {size}, past its maximum of {max}");
    if group.options.zero_or_max {
        ensure!(to == max, "{id} grows to {to}, which is neither zero nor its maximum");
        return Ok(());
    }
    let most = config.scale_up.max_nodes_per_request.unwrap_or(u32::MAX);
    ensure!(scale_up.count() <= most, "{id} grows by {}, but a request may hold {most}", scale_up.count());
    // A running machine whose Node was deleted does not make up the minimum.
    let has_no_node =
        |instance: &&Instance| !snapshot.cluster.nodes.values().any(|node| members::is_node_of(instance, node));
    let running = group.instances.iter().filter(|instance| instance.state == InstanceState::Running);
    let without_node = running.filter(has_no_node).count() as u32;
    ensure!(cause != ScaleUpCause::MinimumSize || to <= min + without_node, "{id} grows past its minimum of {min}");
    if matches!(cause, ScaleUpCause::PendingPods | ScaleUpCause::Reservation) && to > min {
        check_all_are_used(scale_up, plan)?;
    }
    Ok(())
}

fn check_all_are_used(scale_up: &ScaleUp, plan: &Plan) -> Result<(), String> {
    let reserved = plan.reservations.iter().flat_map(|reservation| &reservation.new_machines);
    let used: BTreeSet<&Host> = plan.placements.iter().map(|placement| &placement.host).chain(reserved).collect();
    for number in 1..=scale_up.count() {
        let group = scale_up.group.clone();
        ensure!(used.contains(&Host::New { group, number }), "new machine {number} of {} has no pod", scale_up.group);
    }
    Ok(())
}

/// `cluster` holds the plan's machines. A limit binds only a plan that moves its total the wrong way.
pub(crate) fn check_limits(cluster: &Cluster, snapshot: &Snapshot, config: &Config, plan: &Plan) -> Result<(), String> {
    let check = |what: &str, span: Span, unit: i64, amount: &dyn Fn(&Node) -> i64| {
        let counts = |node: &Node| !node.has_deletion_taint() && node.labels.get("type") != Some("virtual-kubelet");
        let total: i64 = cluster.nodes.values().filter(|node| counts(node)).map(|node| amount(node)).sum();
        let first_new = |up: &ScaleUp| crate::hosts::name_of(&Host::New { group: up.group.clone(), number: 1 });
        let of = |name: &Name| cluster.nodes.get(name).map_or(0, |node| amount(node));
        let grows = plan.scale_ups.iter().any(|up| of(&first_new(up)) > 0);
        let leaving = plan.removals.iter().filter_map(|removal| cluster.nodes.get(&removal.node));
        let removed: i64 = leaving.filter(|node| counts(node)).map(|node| amount(node)).sum();
        ensure!(!grows || total <= span.max.saturating_mul(unit), "the cluster grows past {} {what}", span.max);
        ensure!(removed == 0 || total - removed >= span.min * unit, "the cluster shrinks below {} {what}", span.min);
        Ok(())
    };
    let limits = &config.limits;
    check("nodes", Span { min: 0, max: limits.max_nodes.map_or(i64::MAX, i64::from) }, 1, &|_| 1)?;
    check("cores", limits.cores, 1000, &|node| node.capacity.cpu())?;
    check("GiB", limits.memory_gib, 1 << 30, &|node| node.capacity.memory())?;
    let Some(label) = &snapshot.cloud.gpu_label else { return Ok(()) };
    limits.gpus.iter().try_for_each(|(model, span)| {
        let pools = cluster.published_pools();
        let published = |node: &Node| pools.iter().filter(|it| it.node() == Some(&node.name)).map(|it| it.gpus()).sum();
        let gpus = |node: &Node| {
            if node.labels.get(label) == Some(model) { node.capacity.gpus().max(published(node)) } else { 0 }
        };
        check(&format!("GPUs of type {model}"), *span, 1, &gpus)
    })
}
