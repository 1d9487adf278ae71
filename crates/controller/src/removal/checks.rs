//! Looks at a node again, past the watches' caches.

use std::sync::Arc;

use model::{Name, Node, Pod};
use planner::{Blocker, Removal, Stay};
use tokio::time::{Instant, sleep};

use super::{Drainer, Stop};
use crate::retry::with_retries;

/// What to do about a disruption budget that allows no more evictions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SpentBudget {
    Stop,
    /// Our own evictions may be what uses it up, so it should recover.
    Wait,
}

/// The node must be the one that was planned for, and still tainted: otherwise pods may be landing on it.
pub(super) fn confirm_node(live: Option<Node>, removal: &Removal) -> Result<Node, Stop> {
    match live {
        None => Err(Stop::Gone),
        Some(node) if node.uid != removal.uid => Err(Stop::Gone),
        Some(node) if node.scale_down_disabled() => Err(Stay::DisabledByAnnotation.into()),
        Some(node) if !node.has_deletion_taint() => {
            Err(Stop::drain_failed("someone took the deletion taint off the node"))
        }
        Some(node) => Ok(node),
    }
}

/// Returns the node's live pods, once the planner finds nothing against evicting them. An obstacle that should pass
/// is waited out for up to `--max-pod-eviction-time`. The pods with the uids `seen_to` are not judged.
pub(super) async fn confirm_evictions(
    drainer: Drainer<'_>,
    removal: &Removal,
    spent_budget: SpentBudget,
    seen_to: &[Name],
) -> Result<Vec<Pod>, Stop> {
    let cluster = drainer.cluster;
    let began = Instant::now();
    loop {
        let node = with_retries(|| cluster.live_node(&removal.node)).await.map_err(Stop::drain_failed)?;
        let node = confirm_node(node, removal)?;
        let pods = with_retries(|| cluster.live_pods_on(&removal.node)).await.map_err(Stop::drain_failed)?;
        let judged = pods.iter().filter(|pod| !seen_to.contains(&pod.uid)).cloned().collect();
        let Err(stay) = ask_planner(drainer, removal, node, judged) else { return Ok(pods) };
        let should_pass = match stay {
            Stay::StaleWatch { .. } => true,
            Stay::Blocked { blocker: Blocker::Budget { .. }, .. } => spent_budget == SpentBudget::Wait,
            _ => false,
        };
        if !should_pass || began.elapsed() >= drainer.settings.max_eviction_time {
            return Err(stay.into());
        }
        sleep(drainer.retry_pause()).await;
    }
}

/// The planner sees the watches' view of the cluster, with the live node and its pods laid over it.
fn ask_planner(drainer: Drainer<'_>, removal: &Removal, node: Node, pods: Vec<Pod>) -> Result<(), Stay> {
    let now = drainer.state.now();
    let mut snapshot = drainer.state.snapshot(drainer.cluster.watched());
    Arc::make_mut(&mut snapshot.cluster.nodes).insert(removal.node.clone(), Arc::new(node));
    Arc::make_mut(&mut snapshot.cluster.bound_pods).insert(removal.node.clone(), Arc::new(pods));
    drainer.state.with_memory(|memory| planner::recheck(&snapshot, memory, drainer.config, removal, now))
}
