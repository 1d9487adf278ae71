//! Places a plan's pods one after another, and asks the reference each time.

use std::collections::BTreeSet;

use model::{Cluster, Name, Pod, PodState, Role};
use planner::{Placement, Plan};

use crate::{edit, ensure, hosts, reference};

/// `expendable` are the bound pods that have been left out of `cluster`.
pub(crate) fn check(mut cluster: Cluster, expendable: &[Pod], plan: &Plan) -> Result<(), String> {
    let placed = plan.placements.iter().chain(plan.removals.iter().flat_map(|removal| &removal.moves));
    let refused = plan.unschedulable.iter().flat_map(|alike| &alike.pods);
    let mut seen = BTreeSet::new();
    for pod in placed.map(|placement| &placement.pod).chain(refused) {
        ensure!(seen.insert(&pod.key), "{} is in the plan twice", pod.key);
    }

    for placement in &plan.placements {
        let key = &placement.pod.key;
        ensure!(cluster.unbound_pods.contains_key(key), "{key} is placed, but is not pending");
        edit::take_pod(&mut cluster, key)
            .map_or(Ok(()), |pod| place(&mut cluster, expendable, &pod, placement, plan))?;
    }

    // The plan does not say where the pods of earlier drains go.
    let draining: BTreeSet<&Name> = plan.groups.iter().flat_map(|group| &group.draining).collect();
    let leaving = edit::take_bound_pods(&mut cluster, |pod| {
        matches!(&pod.state, PodState::Bound(node) if draining.contains(node))
            && pod.policy.role == Role::Ordinary
            && !pod.is_terminating()
    });
    leaving.iter().for_each(|pod| reference::release_devices(&mut cluster, pod));
    plan.removals.iter().for_each(|removal| edit::taint_for_deletion(&mut cluster, &removal.node, plan.time));
    for removal in &plan.removals {
        let pods: Vec<_> = removal.moves.iter().map(|moved| edit::take_pod(&mut cluster, &moved.pod.key)).collect();
        pods.iter().flatten().for_each(|pod| reference::release_devices(&mut cluster, pod));
        for (pod, moved) in pods.iter().zip(&removal.moves) {
            let pod = pod.as_ref().ok_or_else(|| format!("{} is moved, but is expendable", moved.pod.key))?;
            reference::renew_ephemeral_claims(&mut cluster, pod);
            place(&mut cluster, expendable, pod, moved, plan)?;
        }
    }
    Ok(())
}

fn place(
    cluster: &mut Cluster,
    expendable: &[Pod],
    pod: &Pod,
    placement: &Placement,
    plan: &Plan,
) -> Result<(), String> {
    let (key, name) = (&placement.pod.key, hosts::name_of(&placement.host));
    let node = cluster.nodes.get(&name).cloned();
    let node = node.ok_or_else(|| format!("{key} goes to {name}, which is starting or does not exist"))?;
    ensure!(
        !node.has_deletion_taint() && plan.removals.iter().all(|removal| removal.node != name),
        "{key} goes to {name}, which is being removed"
    );
    if let Some(filter) = reference::refusal(&edit::as_met_by(cluster, pod, expendable), pod, &node) {
        return Err(format!("{key} does not fit {name}: {filter}"));
    }
    edit::bind(cluster, pod, &node);
    Ok(())
}
