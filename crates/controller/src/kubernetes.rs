//! The controller's way to the cluster. No write passes unless this process is sure that it leads.

use std::{sync::Arc, time::Duration};

use cluster::{ApiError, KubernetesApi, NodeEdit, Rollout, RolloutEdit, Store};
use model::{Cluster, Node, ObjectKey, ObjectRef, Pod, StatusChange};

use crate::NOT_LEADING;

#[derive(Clone, Copy)]
pub(crate) struct ClusterAccess<'a> {
    store: &'a Store,
    api: &'a dyn KubernetesApi,
    may_act: &'a dyn Fn() -> bool,
}

impl<'a> ClusterAccess<'a> {
    pub(crate) fn new(store: &'a Store, api: &'a dyn KubernetesApi, may_act: &'a dyn Fn() -> bool) -> Self {
        Self { store, api, may_act }
    }

    /// What the watches have shown. It costs no request, but may lag.
    pub(crate) fn watched(self) -> Cluster {
        self.store.cluster()
    }

    pub(crate) async fn live_nodes(self) -> Result<Vec<Arc<Node>>, ApiError> {
        self.api.nodes().await
    }

    /// `None` if it does not exist.
    pub(crate) async fn live_node(self, name: &str) -> Result<Option<Node>, ApiError> {
        // An edit that changes nothing only reads.
        self.api.edit_node(name, &|_| {}).await
    }

    pub(crate) async fn live_pods_on(self, node: &str) -> Result<Vec<Pod>, ApiError> {
        self.api.pods_on(node).await
    }

    pub(crate) async fn edit_node(self, name: &str, edit: NodeEdit<'_>) -> Result<Option<Node>, ApiError> {
        self.check_leading()?;
        self.api.edit_node(name, edit).await
    }

    pub(crate) async fn delete_node(self, node: &Node) -> Result<(), ApiError> {
        self.check_leading()?;
        self.api.delete_node(node).await
    }

    pub(crate) async fn evict(self, pod: &Pod, grace: Duration) -> Result<(), ApiError> {
        self.check_leading()?;
        self.api.evict(pod, grace).await
    }

    pub(crate) async fn nominate(self, pod: &Pod, node: &str) -> Result<(), ApiError> {
        self.check_leading()?;
        self.api.nominate(pod, node).await
    }

    pub(crate) async fn edit_rollout(
        self,
        key: &ObjectKey,
        edit: RolloutEdit<'_>,
    ) -> Result<Option<Rollout>, ApiError> {
        self.check_leading()?;
        self.api.edit_rollout(key, edit).await
    }

    pub(crate) async fn change_status(self, change: &StatusChange) -> Result<(), ApiError> {
        self.check_leading()?;
        self.api.change_status(change).await
    }

    pub(crate) async fn delete_object(self, object: &ObjectRef) -> Result<(), ApiError> {
        self.check_leading()?;
        self.api.delete_object(object).await
    }

    fn check_leading(self) -> Result<(), ApiError> {
        if (self.may_act)() { Ok(()) } else { Err(ApiError::Failed(NOT_LEADING.to_owned())) }
    }
}
