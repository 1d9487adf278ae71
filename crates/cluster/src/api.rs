use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use model::{Node, ObjectKey, ObjectRef, Pod, StatusChange};

/// Changes a node's taints, labels, annotations or `unschedulable`. It runs again after each conflict.
pub type NodeEdit<'a> = &'a (dyn Fn(&mut Node) + Send + Sync);

/// What a drain needs to know of a Deployment in order to move its pod by a rollout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    /// It has one replica and is at rest, and a rollout would end that replica only once its successor is available.
    pub can_surge: bool,
    /// The annotation of its pod template that `kubectl rollout restart` sets.
    pub restarted_at: Option<String>,
}

/// Changes `restarted_at`. It runs again after each conflict.
pub type RolloutEdit<'a> = &'a (dyn Fn(&mut Rollout) + Send + Sync);

/// Live reads and writes. Every call has a deadline, and reads never come from a cache.
#[async_trait]
pub trait KubernetesApi: Send + Sync {
    async fn nodes(&self) -> Result<Vec<Arc<Node>>, ApiError>;

    /// The pods bound to a node that have not ended. Fails if one of them cannot be decoded.
    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ApiError>;

    /// Reads the node and, if `edit` changed it, updates it. Returns its new state, or `None` if it does not exist.
    /// Fields that [`Node`] does not keep are left as they are.
    async fn edit_node(&self, name: &str, edit: NodeEdit<'_>) -> Result<Option<Node>, ApiError>;

    /// Deletes this very Node, by uid. One that is gone or replaced counts as deleted.
    async fn delete_node(&self, node: &Node) -> Result<(), ApiError>;

    /// Asks once to evict this very pod, by uid. One that is gone or replaced counts as evicted.
    async fn evict(&self, pod: &Pod, grace: Duration) -> Result<(), ApiError>;

    /// Sets the `nominatedNodeName` of this very pod. It does nothing if the pod is gone, bound or nominated already.
    async fn nominate(&self, _pod: &Pod, _node: &str) -> Result<(), ApiError> {
        Err(ApiError::Forbidden("this client cannot nominate pods".to_owned()))
    }

    /// Reads a Deployment and, if `edit` changed it, updates it. Returns its new state, or `None` if it does not exist.
    async fn edit_rollout(&self, _deployment: &ObjectKey, _edit: RolloutEdit<'_>) -> Result<Option<Rollout>, ApiError> {
        Err(ApiError::Forbidden("this client cannot restart Deployments".to_owned()))
    }

    /// Changes the status of this very object, by uid. One that is gone or replaced counts as changed.
    async fn change_status(&self, change: &StatusChange) -> Result<(), ApiError> {
        Err(ApiError::Forbidden(format!("this API does not write {}", change.object.kind.plural())))
    }

    /// Deletes this very object, by uid. One that is gone or replaced counts as deleted.
    async fn delete_object(&self, object: &ObjectRef) -> Result<(), ApiError> {
        Err(ApiError::Forbidden(format!("this API does not delete {}", object.kind.plural())))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// The role lacks the permission, so trying again is of no use.
    #[error("{0}")]
    Forbidden(String),
    /// Anything else. A write may have taken effect, and every call here is safe to repeat.
    #[error("{0}")]
    Failed(String),
}
