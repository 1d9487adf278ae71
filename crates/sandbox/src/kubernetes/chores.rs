//! What has changed since each controller last looked, so that a step costs in step with that, not with the cluster.

use std::collections::BTreeSet;

use model::{Name, ObjectKey};

use crate::World;

#[derive(Default)]
pub(crate) struct Chores {
    pub apps: BTreeSet<Name>,
    pub budgets: BTreeSet<ObjectKey>,
    pub daemon_sets: bool,
    /// Something has changed that the scheduler's filters read.
    pub scheduling: bool,
    /// Like `apps`, for the scenario.
    apps_to_tell: BTreeSet<Name>,
}

impl World {
    /// The apps whose replicas, pods or readiness may have changed since the last call, with those that have gone.
    pub fn take_changed_apps(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.chores.apps_to_tell)
    }

    pub(super) fn note_change_of(&mut self, app: &str) {
        let Some(workload) = self.workloads.get(app) else { return };
        self.chores.apps.insert(workload.app.name.clone());
        self.chores.apps_to_tell.insert(workload.app.name.clone());
        self.chores.budgets.extend(workload.budgets.iter().cloned());
    }
}
