//! Moves a Deployment's only replica as `kubectl rollout restart` does, so that its successor is ready before it ends.
//!
//! The number of replicas is not touched, so a HorizontalPodAutoscaler has nothing to undo. It comes before any eviction,
//! so that a node which has to stay loses no other pod.

use cluster::{ApiError, Rollout};
use model::{Name, ObjectKey, Pod};
use planner::{Config, Drain, Removal};
use tokio::time::{Instant, sleep};

use super::{
    Drainer, POLL, Stop,
    checks::{self, SpentBudget},
    eviction::find,
};
use crate::{
    restarts::{self, Restart},
    retry::with_retries,
};

/// A pod that the plan moves by a restart, if its Deployment allows.
struct Single<'p> {
    pod: &'p Pod,
    deployment: ObjectKey,
}

/// Returns whether any pod has moved. `pods` are those for which the drain was planned.
pub(super) async fn move_single_replicas(
    drainer: Drainer<'_>,
    removal: &Removal,
    drain: &Drain,
    pods: &[Pod],
    spent_budget: SpentBudget,
) -> Result<bool, Stop> {
    let mut restarts = Vec::new();
    let mut to_evict = Vec::new();
    for Single { pod, deployment } in singles(drain, pods) {
        match with_retries(|| drainer.cluster.edit_rollout(&deployment, &|_| {})).await {
            Ok(Some(Rollout { can_surge: true, restarted_at: before })) => {
                let after = drainer.state.now().to_string();
                restarts.push(Restart { deployment, pod_uid: pod.uid.clone(), before, after });
            }
            Ok(_) => to_evict.push(pod),
            Err(error) => return Err(give_up(drainer, &[pod], &not_restarted(&deployment, &error))),
        }
    }
    if !to_evict.is_empty() {
        confirm_plain_evictions(drainer, removal, &to_evict, &restarts, spent_budget).await?;
    }
    if restarts.is_empty() {
        return Ok(false);
    }

    let mark = |node: &mut _| restarts::mark(node, &restarts);
    with_retries(|| drainer.cluster.edit_node(&removal.node, &mark)).await.map_err(Stop::drain_failed)?;
    for restart in &restarts {
        let Restart { deployment, pod_uid, .. } = restart;
        let moved: Vec<&Pod> = pods.iter().filter(|pod| pod.uid == *pod_uid).collect();
        match restart.make(drainer.cluster).await {
            Ok(true) => tracing::info!("restarting Deployment {deployment}, to move its pod off node {}", removal.node),
            Ok(false) => return Err(Stop::drain_failed(format!("Deployment {deployment} has just changed"))),
            Err(error) => return Err(give_up(drainer, &moved, &not_restarted(deployment, &error))),
        }
    }
    await_successors(drainer, &removal.node, &restarts).await?;
    Ok(true)
}

fn singles<'p>(drain: &Drain, pods: &'p [Pod]) -> Vec<Single<'p>> {
    let mut singles = Vec::new();
    for eviction in drain.waves.iter().flatten() {
        if let Some(name) = &eviction.surge
            && let Some(pod) = find(eviction, pods)
        {
            singles.push(Single { pod, deployment: ObjectKey::new(pod.class.namespace.clone(), name.clone()) });
        }
    }
    singles
}

/// The planner has waived the budgets of all single replicas. Those that cannot surge after all have to pass theirs.
async fn confirm_plain_evictions(
    drainer: Drainer<'_>,
    removal: &Removal,
    to_evict: &[&Pod],
    restarts: &[Restart],
    spent_budget: SpentBudget,
) -> Result<(), Stop> {
    let config = &Config { surge_before_evict: false, ..drainer.config.clone() };
    let seen_to: Vec<Name> = restarts.iter().map(|restart| restart.pod_uid.clone()).collect();
    let confirmed = checks::confirm_evictions(Drainer { config, ..drainer }, removal, spent_budget, &seen_to).await;
    if confirmed.is_err() {
        leave_alone(drainer, to_evict);
    }
    confirmed.map(drop)
}

/// A Deployment ends its old pod once the successor is available.
async fn await_successors(drainer: Drainer<'_>, node: &Name, restarts: &[Restart]) -> Result<(), Stop> {
    let began = Instant::now();
    loop {
        let cluster = drainer.cluster.watched();
        let is_awaited = |pod: &&Pod| !pod.is_terminating() && restarts.iter().any(|made| made.pod_uid == pod.uid);
        let awaited: Vec<&Pod> = cluster.pods_on(node).iter().filter(is_awaited).collect();
        let Some(first) = awaited.first() else { return Ok(()) };
        if began.elapsed() >= drainer.settings.max_eviction_time {
            let cause = format!("the successor of pod {} has not turned ready in time", first.key());
            return Err(give_up(drainer, &awaited, &cause));
        }
        sleep(POLL).await;
    }
}

fn not_restarted(deployment: &ObjectKey, error: &ApiError) -> String {
    format!("Deployment {deployment} could not be restarted: {error}")
}

/// The rollback calls the restarts off.
fn give_up(drainer: Drainer<'_>, pods: &[&Pod], cause: &str) -> Stop {
    leave_alone(drainer, pods);
    Stop::drain_failed(cause)
}

fn leave_alone(drainer: Drainer<'_>, pods: &[&Pod]) {
    for pod in pods {
        drainer.state.record(|memory, now| memory.successor_was_late(pod, now));
    }
}
