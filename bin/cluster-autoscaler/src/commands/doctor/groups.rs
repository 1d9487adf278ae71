//! Checks each group's bounds and template, and how instances and Nodes match.

use std::collections::BTreeSet;

use manifests::some_of;
use model::{
    Group, ObjectKey, Snapshot,
    well_known::{CPU, MEMORY, PODS, PRIORITY_CONFIG_MAP},
};
use planner::{Config, Expander, GroupStatus, Plan, Skip};

use super::findings::Findings;

pub fn check(plan: &Plan, snapshot: &Snapshot, config: &Config, findings: &mut Findings) {
    for status in &plan.groups {
        let before = findings.count();
        snapshot.cloud.group(&status.id).into_iter().for_each(|group| check_group(group, status, findings));
        if findings.count() == before {
            let GroupStatus { id, min, max, target, .. } = status;
            findings.pass(format!("Group {id} has a template, and a size of {target} within {min} to {max}."));
        }
    }
    for id in &plan.cluster.unknown_groups {
        let known = some_of(plan.groups.iter().map(|group| &group.id));
        findings.warn(format!("No group has the id {id}."), format!("Use the provider's ids in the flags: {known}."));
    }

    let grouped: BTreeSet<_> = plan.groups.iter().flat_map(|group| &group.nodes).collect();
    let strays = snapshot.cluster.nodes.values().filter(|node| !manifests::groups::is_control_plane(node));
    let strays: Vec<_> = strays.map(|node| &node.name).filter(|name| !grouped.contains(name)).collect();
    if !strays.is_empty() && snapshot.cloud.groups.iter().all(|group| group.error.is_none()) {
        findings.warn(
            format!("These Nodes match no instance, and will be left alone: {}.", some_of(strays)),
            "If one belongs to a group, make its spec.providerID name its machine. If its machine is gone, delete it.",
        );
    }

    let priorities = ObjectKey::new(config.namespace.clone(), PRIORITY_CONFIG_MAP);
    if config.scale_up.expanders.contains(&Expander::Priority) && !snapshot.cluster.priorities.contains_key(&priorities)
    {
        findings
            .warn(format!("ConfigMap {priorities} cannot be found."), "Create it, or take priority out of --expander.");
    }
}

fn check_group(group: &Group, status: &GroupStatus, findings: &mut Findings) {
    let GroupStatus { id, min, max, target, .. } = status;
    let explain = |skip: Skip| {
        let why = report::words::skip(&skip);
        let mut fix = why.remedy.unwrap_or_else(|| "look at the group in the cloud".into()) + ".";
        fix.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        (format!("Group {id}: {}.", why.cause), fix)
    };
    let lacks = |template: &planner::TemplateStatus| {
        let lacks: Vec<_> =
            [CPU, MEMORY, PODS].into_iter().filter(|name| template.node.allocatable.get(name) == 0).collect();
        (!lacks.is_empty()).then(|| Skip::EmptyTemplate { lacks: lacks.into_iter().map(Into::into).collect() })
    };
    if let Some(error) = &group.error {
        let fix = "Check that the group exists, and that the provider's credentials may read it.";
        return findings.fail(format!("Group {id} cannot be read: {error}"), fix);
    }
    if let Some((message, fix)) = status.template.as_ref().map_or(Some(Skip::NoTemplate), lacks).map(explain) {
        findings.fail(message, fix);
    }
    if let Some((message, fix)) = group.locked.clone().map(|cause| explain(Skip::Locked { cause })) {
        findings.warn(message, fix);
    }
    let bounds = format!("Group {id} has a size of {target}, and its bounds are {min} to {max}.");
    if min >= max {
        findings.warn(bounds, "Raise its maximum or lower its minimum, so that it has room to change.");
    } else if target < min {
        findings.warn(bounds, "Add --enforce-node-group-min-size, or it grows only for pending pods.");
    } else if target > max {
        findings.warn(bounds, "Raise its maximum, or it can only shrink.");
    }
    if !status.unregistered.is_empty() {
        findings.warn(
            format!("Group {id} has machines that match no Node: {}.", some_of(&status.unregistered)),
            "Unless they are still starting, look at their kubelets' logs and their Nodes' spec.providerID.",
        );
    }
}
