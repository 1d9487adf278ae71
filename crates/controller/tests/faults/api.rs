//! The API server and the watches, as the controller sees them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use cluster::{Api, ApiError, NodeEdit, Store};
use model::{Change, Kind, Node, Pod, PodState};
use tokio::time::sleep;

use crate::world::{Shared, World};

impl Shared {
    /// A request takes time to arrive, and it or its reply may be lost.
    async fn request<T>(&self, serve: impl FnOnce(&mut World) -> Result<T, ApiError>) -> Result<T, ApiError> {
        let latency = Duration::from_millis(self.lock().random.u64(1..40));
        sleep(latency).await;
        let mut world = self.lock();
        let is_flaky = world.now() < world.faults.api_flaky_until;
        if is_flaky && world.one_in(3) {
            return Err(ApiError::Failed("the request was lost, or met conflict after conflict".to_owned()));
        }
        let reply = serve(&mut world);
        if is_flaky && world.one_in(3) { Err(ApiError::Failed("the reply was lost".to_owned())) } else { reply }
    }
}

#[async_trait]
impl Api for Shared {
    async fn nodes(&self) -> Result<Vec<Arc<Node>>, ApiError> {
        self.request(|world| Ok(world.cluster.nodes.values().cloned().collect())).await
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        self.request(|world| Ok(world.cluster.pods_on(node).to_vec())).await
    }

    async fn edit_node(&self, name: &str, edit: NodeEdit<'_>) -> Result<Option<Node>, ApiError> {
        self.request(|world| {
            let Some(before) = world.cluster.nodes.get(name).cloned() else { return Ok(None) };
            world.change_node(name, edit);
            let after = Node::clone(&world.cluster.nodes[name]);
            if (after.has_deletion_taint(), &after.annotations) != (before.has_deletion_taint(), &before.annotations) {
                world.note(|| {
                    format!("api: {name} is tainted: {}, {:?}", after.has_deletion_taint(), after.annotations)
                });
                world.check_cordon(&after);
                world.after_write();
            }
            if after.has_deletion_taint() && !before.has_deletion_taint() && world.faults.active && world.one_in(8) {
                world.bind_late(&after);
            }
            Ok(Some(after))
        })
        .await
    }

    async fn delete_node(&self, node: &Node) -> Result<(), ApiError> {
        self.request(|world| {
            world.check_node_deletion(&node.name);
            world.delete_node(&node.name);
            Ok(())
        })
        .await
    }

    async fn evict(&self, pod: &Pod, _: Duration) -> Result<(), ApiError> {
        self.request(|world| {
            world.check_eviction(pod);
            if world.cluster.pods().all(|other| other.uid != pod.uid || other.is_terminating()) {
                return Ok(());
            }
            if world.budget_refuses(pod) {
                return Err(ApiError::Failed("the budget allows no disruption".to_owned()));
            }
            world.count("evictions");
            world.terminate(&pod.key());
            world.after_write();
            Ok(())
        })
        .await
    }
}

impl World {
    /// Brings the store up to date, for each kind whose watch is neither lagging nor broken.
    pub fn step_watches(&mut self, store: &Store) {
        let now = self.now();
        store.update(|seen| {
            let mut change = Change::Routine;
            for (kind, watch) in [Kind::Node, Kind::Pod, Kind::PodDisruptionBudget].into_iter().zip(self.faults.watches)
            {
                if now < watch.until {
                    seen.stale.extend(watch.is_noticed.then_some(kind));
                    continue;
                }
                seen.stale.remove(&kind);
                match kind {
                    Kind::Node => seen.nodes = self.cluster.nodes.clone(),
                    Kind::Pod => {
                        let mut pending =
                            self.cluster.unbound_pods.iter().filter(|(_, pod)| pod.state == PodState::Unschedulable);
                        if pending.any(|(key, pod)| seen.unbound_pods.get(key) != Some(pod)) {
                            change = Change::UnschedulablePod;
                        }
                        (seen.bound_pods, seen.unbound_pods) =
                            (self.cluster.bound_pods.clone(), self.cluster.unbound_pods.clone());
                    }
                    _ => seen.budgets = self.cluster.budgets.clone(),
                }
            }
            change
        });
    }
}
