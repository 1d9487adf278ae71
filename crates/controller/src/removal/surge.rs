//! Moves a Deployment's only replica as `kubectl rollout restart` does, so that its successor is ready before it ends.
//!
//! The number of replicas is not touched, so a HorizontalPodAutoscaler has nothing to undo. And the one write is all
//! that it takes: if this process dies, the Deployment's controller finishes the move.

use cluster::{ApiError, Rollout};
use model::{Name, ObjectKey, Pod};

use super::Drainer;
use crate::retry::with_retries;

/// A rollout that we have begun.
pub(super) struct Surge {
    deployment: ObjectKey,
    /// The annotation's value before our write, and after it.
    before: Option<String>,
    after: String,
}

impl Surge {
    /// `None` if the Deployment's rollout would not start the successor first, or is busy.
    pub(super) async fn begin(drainer: Drainer<'_>, pod: &Pod, deployment: &Name) -> Result<Option<Self>, ApiError> {
        let cluster = drainer.cluster;
        let deployment = ObjectKey::new(pod.class.namespace.clone(), deployment.clone());
        let Some(Rollout { can_surge: true, restarted_at: before }) =
            with_retries(|| cluster.edit_rollout(&deployment, &|_| {})).await?
        else {
            return Ok(None);
        };
        let after = drainer.state.now().to_string();
        let restart = |rollout: &mut Rollout| {
            if rollout.can_surge {
                rollout.restarted_at = Some(after.clone());
            }
        };
        let rollout = with_retries(|| cluster.edit_rollout(&deployment, &restart)).await?;
        if rollout.is_none_or(|rollout| rollout.restarted_at.as_ref() != Some(&after)) {
            return Ok(None);
        }
        tracing::info!("restarting Deployment {deployment}, so that a successor is ready before pod {} ends", pod.name);
        Ok(Some(Self { deployment, before, after }))
    }

    /// Puts the pod template back as it was, which ends the successor and keeps the pod. Someone else's restart stands.
    pub(super) async fn call_off(&self, drainer: Drainer<'_>) {
        let revert = |rollout: &mut Rollout| {
            if rollout.restarted_at.as_ref() == Some(&self.after) {
                rollout.restarted_at.clone_from(&self.before);
            }
        };
        if let Err(error) = with_retries(|| drainer.cluster.edit_rollout(&self.deployment, &revert)).await {
            tracing::warn!("the restart of Deployment {} could not be called off: {error}", self.deployment);
        }
    }
}
