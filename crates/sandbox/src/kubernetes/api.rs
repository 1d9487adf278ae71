//! The API server, as the controller calls it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use cluster::{Api, ApiError, NodeEdit, Rollout, RolloutEdit};
use model::{Node, ObjectKey, Pod, PodState, Time};
use tokio::time::sleep;

use super::objects::node_of;
use crate::{Delay, Event, Handle, World};

const LATENCY: Delay = Delay::millis(1, 40);

impl Handle {
    /// A request takes time to arrive, and it or its reply may be lost. `serve` is told when it was sent.
    async fn request<T>(&self, serve: impl FnOnce(&mut World, Time) -> Result<T, ApiError>) -> Result<T, ApiError> {
        let sent = self.lock().now;
        sleep(self.draw(LATENCY)).await;
        let mut world = self.lock();
        let is_flaky = world.now < world.faults.api_flaky_until;
        if is_flaky && world.one_in(3) {
            return Err(ApiError::Failed("the request was lost, or met conflict after conflict".to_owned()));
        }
        let reply = serve(&mut world, sent);
        if is_flaky && world.one_in(3) {
            return Err(ApiError::Failed("the reply was lost".to_owned()));
        }
        reply
    }
}

#[async_trait]
impl Api for Handle {
    async fn nodes(&self) -> Result<Vec<Arc<Node>>, ApiError> {
        self.request(|world, _| Ok(world.cluster.nodes.values().cloned().collect())).await
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        self.request(|world, _| Ok(world.cluster.pods_on(node).to_vec())).await
    }

    async fn edit_node(&self, name: &str, edit: NodeEdit<'_>) -> Result<Option<Node>, ApiError> {
        self.request(|world, sent| Ok(world.serve_edit(name, edit, sent))).await
    }

    async fn delete_node(&self, node: &Node) -> Result<(), ApiError> {
        self.request(|world, sent| {
            if world.cluster.nodes.get(&node.name).is_some_and(|stored| stored.uid == node.uid) {
                world.tell(Event::NodeDeleted { node, sent });
                world.delete_node(&node.name);
            }
            Ok(())
        })
        .await
    }

    async fn evict(&self, pod: &Pod, grace: Duration) -> Result<(), ApiError> {
        self.request(|world, sent| world.serve_eviction(pod, grace, sent)).await
    }

    async fn nominate(&self, pod: &Pod, node: &str) -> Result<(), ApiError> {
        self.request(|world, sent| {
            world.serve_nomination(pod, node, sent);
            Ok(())
        })
        .await
    }

    async fn edit_rollout(&self, deployment: &ObjectKey, edit: RolloutEdit<'_>) -> Result<Option<Rollout>, ApiError> {
        self.request(|world, _| Ok(world.serve_rollout_edit(deployment, edit))).await
    }
}

impl World {
    fn serve_edit(&mut self, name: &str, edit: NodeEdit<'_>, sent: Time) -> Option<Node> {
        let before = self.cluster.nodes.get(name)?.clone();
        let mut after = Node::clone(&before);
        edit(&mut after);
        if after == *before {
            return Some(after);
        }
        self.tell(Event::NodeEdited { before: &before, after: &after, sent });
        if after.has_deletion_taint()
            && !before.has_deletion_taint()
            && let Some(app) = self.faults.binds_past_taint.clone()
            && self.one_in(8)
        {
            self.add_replica_on(&app, &before);
        }
        self.put_node(after.clone());
        if after.annotations != before.annotations {
            self.after_write();
        }
        Some(after)
    }

    fn serve_nomination(&mut self, asked: &Pod, node: &str, sent: Time) {
        let Some(pod) = self.cluster.unbound_pods.get(&asked.key()).cloned() else { return };
        if pod.uid != asked.uid || pod.state != PodState::Unschedulable {
            return;
        }
        self.tell(Event::PodNominated { pod: &pod, node, sent });
        // The scheduler does not try a pod again for this.
        let had_changed = self.has_changed;
        self.put_pod(Pod { state: PodState::Nominated(node.into()), ..pod });
        self.has_changed = had_changed;
    }

    fn serve_eviction(&mut self, asked: &Pod, grace: Duration, sent: Time) -> Result<(), ApiError> {
        let neighbours = node_of(asked).map(|node| self.pods_on(node)).unwrap_or_default();
        let Some(pod) = neighbours.iter().find(|pod| pod.uid == asked.uid) else { return Ok(()) };
        if node_of(pod).is_some_and(|node| self.faults.refuses_evictions_from.as_ref() == Some(node)) {
            return Err(ApiError::Failed("a webhook denied the request".to_owned()));
        }
        let is_allowed = self.budget_allows_eviction(pod);
        self.tell(Event::Eviction { pod, grace, is_allowed, sent });
        if !is_allowed {
            return Err(ApiError::Failed("the pod's disruption budget allows no eviction".to_owned()));
        }
        self.delete_pod(pod, grace);
        self.update_budgets();
        self.after_write();
        Ok(())
    }
}
