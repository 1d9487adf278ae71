//! The restart of a Deployment with one replica: its successor starts first, and it ends once that is ready.

use cluster::{Rollout, RolloutEdit};
use model::{Name, ObjectKey, Pod};

use crate::{App, World};

#[derive(Default)]
pub(super) struct Restarts {
    /// The annotation of the pod template.
    restarted_at: Option<String>,
    outdated: Option<Outdated>,
}

/// The pod that a rollout is replacing.
struct Outdated {
    uid: Name,
    /// The annotation with which it was made.
    restarted_at: Option<String>,
}

impl World {
    pub(super) fn serve_rollout_edit(&mut self, deployment: &ObjectKey, edit: RolloutEdit<'_>) -> Option<Rollout> {
        let is_named =
            |app: &&App| app.class.namespace == deployment.namespace && app.workload_name() == Some(&deployment.name);
        let app = &self.apps().filter(is_named).max_by_key(|app| app.replicas)?.name.clone();
        let only_pod = self.pods_of(app).find(|pod| !pod.is_terminating()).map(|pod| pod.uid.clone());
        let workload = self.workloads.get_mut(app).filter(|workload| workload.app.is_deployment)?;
        let restarts = &mut workload.restarts;
        let can_surge = workload.app.replicas == 1 && restarts.outdated.is_none();
        let mut rollout = Rollout { can_surge, restarted_at: restarts.restarted_at.clone() };
        edit(&mut rollout);
        if rollout.restarted_at == restarts.restarted_at {
            return Some(rollout);
        }
        let before = std::mem::replace(&mut restarts.restarted_at, rollout.restarted_at.clone());
        match &restarts.outdated {
            Some(outdated) if outdated.restarted_at == rollout.restarted_at => restarts.outdated = None,
            Some(_) => {}
            None => restarts.outdated = only_pod.map(|uid| Outdated { uid, restarted_at: before }),
        }
        self.has_changed = true;
        self.note_change_of(app);
        self.after_write();
        Some(Rollout { can_surge: false, ..rollout })
    }

    /// Ends an outdated pod whose successor is ready. Returns how many pods the app may have beyond its replicas.
    pub(super) fn roll_out(&mut self, app: &str) -> usize {
        let Some(outdated) = &self.workloads[app].restarts.outdated else { return 0 };
        let running = || self.pods_of(app).filter(|pod| !pod.is_terminating());
        let old_pod: Option<Pod> = running().find(|pod| pod.uid == outdated.uid).cloned();
        let is_successor_ready = running().any(|pod| pod.uid != outdated.uid && self.is_ready(pod));
        if let Some(pod) = old_pod {
            if !is_successor_ready {
                return 1;
            }
            self.delete_pod(&pod, pod.policy.grace);
        }
        if let Some(workload) = self.workloads.get_mut(app) {
            workload.restarts.outdated = None;
        }
        0
    }
}
