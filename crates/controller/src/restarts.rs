//! The restarts of Deployments by which a drain moves single replicas.
//!
//! Each is written on the Node before it is made. So whichever process rolls the removal back can call it off.

use cluster::{ApiError, Rollout};
use model::{Name, Node, ObjectKey, well_known::RESTARTS};
use serde::{Deserialize, Serialize};

use crate::{kubernetes::ClusterAccess, retry::with_retries};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Restart {
    pub deployment: ObjectKey,
    /// The pod that it moves.
    pub pod_uid: Name,
    /// The pod template's annotation before our write, and after it.
    pub before: Option<String>,
    pub after: String,
}

/// An annotation that someone has spoilt tells of none.
pub(crate) fn marked_on(node: &Node) -> Vec<Restart> {
    node.annotations.get(RESTARTS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// It may be applied again without harm.
pub(crate) fn mark(node: &mut Node, restarts: &[Restart]) {
    let mut all = marked_on(node);
    all.retain(|earlier| !restarts.contains(earlier));
    all.extend_from_slice(restarts);
    node.annotations.insert(RESTARTS, serde_json::to_string(&all).unwrap_or_default());
}

impl Restart {
    /// Whether the rollout has begun. It has not if the Deployment has changed since it was read.
    pub(crate) async fn make(&self, cluster: ClusterAccess<'_>) -> Result<bool, ApiError> {
        let restart = |rollout: &mut Rollout| {
            if rollout.can_surge && rollout.restarted_at == self.before {
                rollout.restarted_at = Some(self.after.clone());
            }
        };
        let rollout = with_retries(|| cluster.edit_rollout(&self.deployment, &restart)).await?;
        Ok(rollout.is_some_and(|rollout| rollout.restarted_at.as_ref() == Some(&self.after)))
    }

    /// Puts the pod template back as it was, which ends the successor and keeps the pod. Someone else's restart stands.
    async fn revert(&self, cluster: ClusterAccess<'_>) -> Result<(), ApiError> {
        let revert = |rollout: &mut Rollout| {
            if rollout.restarted_at.as_ref() == Some(&self.after) {
                rollout.restarted_at.clone_from(&self.before);
            }
        };
        with_retries(|| cluster.edit_rollout(&self.deployment, &revert)).await.map(drop)
    }
}

/// Reverts the restarts whose pods still run on the node. Reverting one that is done would move its pod again.
pub(crate) async fn call_off(cluster: ClusterAccess<'_>, node: &str, restarts: &[Restart]) -> Result<(), ApiError> {
    let pods = with_retries(|| cluster.live_pods_on(node)).await?;
    for restart in restarts {
        if !pods.iter().any(|pod| pod.uid == restart.pod_uid && !pod.is_terminating()) {
            continue;
        }
        // The node is restored all the same, or a webhook that refuses the write would keep it tainted for good.
        if let Err(error) = restart.revert(cluster).await {
            tracing::warn!("the restart of Deployment {} could not be called off: {error}", restart.deployment);
        }
    }
    Ok(())
}
