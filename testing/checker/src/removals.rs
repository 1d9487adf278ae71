//! What protects a node from removal.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use model::{Cluster, Kind, ObjectKey, Owner, Pod, Remark, Role, SafeToEvict, Snapshot, Time};
use planner::{BlockerConfig, Config, Plan, Removal};

use crate::{ensure, members, reference::selects_labels};

pub(crate) fn check(snapshot: &Snapshot, config: &Config, plan: &Plan) -> Result<(), String> {
    let cluster = &snapshot.cluster;
    let mut seen = BTreeSet::new();
    let mut evictions: BTreeMap<&ObjectKey, u32> = BTreeMap::new();
    for removal in &plan.removals {
        let name = &removal.node;
        ensure!(seen.insert(name), "{name} is removed twice");
        if let Some(cause) = node_protection(snapshot, config, plan, removal) {
            return Err(format!("{name} is removed, but {cause}"));
        }
        let pods = cluster.pods_on(name);
        let asks_for_peace = |pod: &&Pod| pod.policy.do_not_disrupt == Some(Duration::MAX) && !pod.is_terminating();
        if let Some(pod) = pods.iter().find(asks_for_peace) {
            return Err(format!("{name} is removed, but {} asks not to be disrupted", pod.key()));
        }
        for moved in &removal.moves {
            ensure!(pods.iter().any(|pod| pod.key() == moved.pod.key), "{} is not on {name}", moved.pod.key);
        }

        // One drain may need more than a budget has left, because its evictions wait for each other. The nodes of a
        // replacement are emptied in turn, like one drain.
        let has_its_turn = config.skip_waiting || removal.cause.is_replacement();
        let used_by_others = if has_its_turn { BTreeMap::new() } else { evictions.clone() };
        let holds_node = |pod: &&Pod| {
            pod.policy.role == Role::Ordinary
                && pod.class.priority >= config.pods.expendable_cutoff
                && !is_stuck(pod, plan.time)
        };
        for pod in pods.iter().filter(holds_node) {
            let key = pod.key();
            if let Some(cause) = blocker(cluster, &config.blockers, pod, plan.time) {
                return Err(format!("{name} is removed, but {key} {cause}"));
            }
            if pod.is_terminating() {
                continue;
            }
            ensure!(
                removal.moves.iter().any(|moved| moved.pod.key == key),
                "{name} is removed, but {key} has no place"
            );
            if is_surged(cluster, config, plan, pod)? {
                continue;
            }
            for (budget, allowed) in budgets(cluster, pod).filter(|(budget, _)| draws_on(cluster, pod, budget)) {
                let is_left = used_by_others.get(budget).copied().unwrap_or(0) < allowed;
                ensure!(is_left, "{name} is removed, but the budget {budget} of {key} is used up");
                *evictions.entry(budget).or_default() += 1;
            }
        }
    }
    Ok(())
}

/// Whether the plan moves the pod by a rollout, which no budget has a say in.
fn is_surged(cluster: &Cluster, config: &Config, plan: &Plan, pod: &Pod) -> Result<bool, String> {
    let mut evictions = plan.drains.iter().flat_map(|drain| drain.waves.iter().flatten());
    if !evictions.any(|eviction| eviction.pod.key == pod.key() && eviction.surge.is_some()) {
        return Ok(false);
    }
    let owner = pod.policy.owner.as_ref().map(|owner| ObjectKey::new(pod.class.namespace.clone(), owner.name.clone()));
    let remark = owner.and_then(|owner| cluster.remark(Kind::ReplicaSet, owner));
    let may_surge = config.surge_before_evict && matches!(remark, Some(Remark::MaySurge { .. }));
    ensure!(may_surge, "{} is to surge, but may not", pod.key());
    Ok(true)
}

/// Whether the pod is still there a whole grace period and half a minute after its grace period ended.
fn is_stuck(pod: &Pod, now: Time) -> bool {
    pod.deadline.is_some_and(|deadline| now.since(deadline) > pod.policy.grace + Duration::from_secs(30))
}

fn node_protection(snapshot: &Snapshot, config: &Config, plan: &Plan, removal: &Removal) -> Option<&'static str> {
    let (cluster, name) = (&snapshot.cluster, &removal.node);
    let Some(node) = cluster.nodes.get(name) else { return Some("it does not exist") };
    let status = plan.groups.iter().find(|group| group.id == removal.group);
    let Some(group) = snapshot.cloud.group(&removal.group) else { return Some("its group does not exist") };
    let instance = members::instance_of(group, node);
    // A claimed node's machine goes by the Node's providerID.
    let own_id = instance.map_or(&node.provider_id, |instance| &instance.id);
    first([
        (!config.scale_down.enabled, "scale-down is off"),
        (plan.cluster.pause.is_some(), "the autoscaler is paused"),
        (cluster.stale_kind().is_some(), "a watch is broken"),
        (!members::is_member(group, node), "it is not in that group"),
        (*own_id != removal.instance, "the machine that would be deleted is not its own"),
        (node.uid != removal.uid, "it has been replaced"),
        (members::is_being_deleted(group, node), "its machine is being deleted"),
        (status.is_some_and(|group| group.draining.contains(name)), "its removal is already under way"),
        (node.scale_down_disabled(), "its annotation forbids that"),
        (instance.is_some_and(|instance| instance.protected), "its machine is protected"),
        (cluster.flaws.values().any(|flaw| flaw.node.as_ref() == Some(name)), "an object on it cannot be decoded"),
    ])
}

fn blocker(cluster: &Cluster, config: &BlockerConfig, pod: &Pod, now: Time) -> Option<&'static str> {
    let policy = &pod.policy;
    // A terminating pod is beyond its controller and its budgets, but what protects its work holds until it has ended.
    if config.custom_controllers
        && !pod.is_terminating()
        && let Some(Owner { kind: Some(kind), name }) = &policy.owner
    {
        let key = ObjectKey::new(pod.class.namespace.clone(), name.clone());
        let Some(controller) = cluster.controllers.get(&(*kind, key)) else { return Some("has lost its controller") };
        let keeps_replicas = matches!(kind, Kind::ReplicaSet | Kind::ReplicationController);
        if keeps_replicas && controller.replicas.is_some_and(|replicas| replicas < config.min_replicas) {
            return Some("has too few replicas");
        }
    }
    let budgets = budgets(cluster, pod).count();
    if budgets > 1 && has_started(cluster, pod) && !pod.is_terminating() {
        return Some("has several budgets");
    }
    if policy.safe_to_evict == Some(SafeToEvict::Yes) {
        return None;
    }
    let is_young = now < pod.created + config.system_pod_timeout;
    let is_system = config.system_pods && &*pod.class.namespace == "kube-system";
    first([
        (policy.safe_to_evict.is_some(), "is not safe to evict"),
        (policy.owner.as_ref().is_none_or(|o| o.kind.is_none() && config.custom_controllers), "is not replicated"),
        (is_system && is_young && budgets == 0, "is a system pod"),
        (config.local_storage && policy.local_volume.is_some(), "has local storage"),
    ])
}

fn first<const N: usize>(causes: [(bool, &'static str); N]) -> Option<&'static str> {
    causes.into_iter().find(|(holds, _)| *holds).map(|(_, cause)| cause)
}

fn has_started(cluster: &Cluster, pod: &Pod) -> bool {
    cluster.remark(Kind::Pod, pod.key()) != Some(&Remark::NotStarted)
}

/// Whether the API server takes the pod's eviction from the disruptions that its budget allows.
fn draws_on(cluster: &Cluster, pod: &Pod, budget: &ObjectKey) -> bool {
    let is_unready = cluster.remark(Kind::Pod, pod.key()) == Some(&Remark::NotReady);
    let lets_go = cluster.remark(Kind::PodDisruptionBudget, budget.clone()) == Some(&Remark::LetsUnreadyPodsGo);
    has_started(cluster, pod) && !(is_unready && lets_go)
}

/// Each with the disruptions that it allows.
fn budgets<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = (&'a ObjectKey, u32)> {
    let covering = cluster.budgets.iter().filter(|(key, budget)| {
        key.namespace == pod.class.namespace
            && budget.selector.iter().any(|selector| selects_labels(selector, &pod.class.labels))
    });
    covering.map(|(key, budget)| (key, budget.disruptions_allowed))
}
