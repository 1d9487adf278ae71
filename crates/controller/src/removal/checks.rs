//! Looks at a node again, past the watches' caches.

use std::{sync::Arc, time::Duration};

use cluster::ApiError;
use model::{Node, Pod};
use planner::{Blocker, Removal, Stay};
use tokio::time::{Instant, sleep};

use super::Stop;
use crate::context::Context;

/// Tries a call a few times, so that one lost request does not undo a whole drain.
pub(super) async fn persist<T, F: Future<Output = Result<T, ApiError>>>(call: impl Fn() -> F) -> Result<T, ApiError> {
    for seconds in [1, 2, 4] {
        match call().await {
            Err(ApiError::Failed(_)) => sleep(Duration::from_secs(seconds)).await,
            result => return result,
        }
    }
    call().await
}

/// How long to wait before asking again for something that a budget or a broken watch holds up.
pub(super) fn retry_pause(context: &Context) -> Duration {
    context.parts.config.scan_interval.clamp(Duration::from_secs(1), Duration::from_secs(10))
}

/// The node must be the one that was planned for, and still tainted: otherwise pods may be landing on it.
pub(super) fn confirm(node: Option<Node>, removal: &Removal) -> Result<Node, Stop> {
    match node.filter(|node| node.uid == removal.uid) {
        None => Err(Stop::Gone),
        Some(node) if node.scale_down_disabled() => Err(Stay::DisabledByAnnotation.into()),
        Some(node) if !node.has_deletion_taint() => Err(Stop::drain("someone took the deletion taint off the node")),
        Some(node) => Ok(node),
    }
}

/// The node's pods, once nothing stands against evicting them. `has_begun` says that our own evictions may be what
/// uses up a budget, which is then waited for.
pub(super) async fn pods_to_evict(context: &Context, removal: &Removal, has_begun: bool) -> Result<Vec<Pod>, Stop> {
    let (parts, began) = (&context.parts, Instant::now());
    loop {
        let node =
            confirm(persist(|| parts.api.edit_node(&removal.node, &|_| {})).await.map_err(Stop::drain)?, removal)?;
        let pods = persist(|| parts.api.pods_on(&removal.node)).await.map_err(Stop::drain)?;
        let (now, mut snapshot) = (context.now(), context.snapshot());
        Arc::make_mut(&mut snapshot.cluster.nodes).insert(removal.node.clone(), Arc::new(node));
        Arc::make_mut(&mut snapshot.cluster.bound_pods).insert(removal.node.clone(), Arc::new(pods.clone()));
        let verdict = planner::recheck(&snapshot, &context.memory.borrow(), &parts.config, removal, now);
        let is_patient = began.elapsed() < parts.settings.drain.max_eviction_time;
        match verdict {
            Ok(()) => return Ok(pods),
            Err(Stay::StaleWatch { .. }) if is_patient => {}
            Err(Stay::Blocked { blocker: Blocker::Budget { .. }, .. }) if is_patient && has_begun => {}
            Err(stay) => return Err(stay.into()),
        }
        drop(snapshot);
        sleep(retry_pause(context)).await;
    }
}
