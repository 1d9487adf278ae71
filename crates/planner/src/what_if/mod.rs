//! Finds what really binds, by lifting an obstacle in a copy of the cluster and deciding again.
//!
//! A plan names only the first obstacle that it meets. Lifting that one may merely uncover the next, so a fix is worth
//! offering only once a plan without all of them does what was wanted.

mod consolidation;
mod nodes;
mod pods;

use std::sync::Arc;

use model::{Group, Snapshot, Time};
pub use nodes::{NodeObstacles, Saving};
pub use pods::GroupObstacles;

use crate::{Config, Memory, Plan};

/// All that one decision reads. Its config should skip waiting, so that one plan shows where the cluster ends up.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub snapshot: Snapshot,
    pub memory: Memory,
    pub config: Config,
    pub now: Time,
}

impl Scenario {
    pub fn plan(&self) -> Plan {
        crate::plan(&self.snapshot, &mut self.memory.clone(), &self.config, self.now)
    }

    /// What a controller with this memory would begin right now.
    pub fn plan_with_waits(&self) -> Plan {
        let config = Config { skip_waiting: false, ..self.config.clone() };
        crate::plan(&self.snapshot, &mut self.memory.clone(), &config, self.now)
    }

    fn change_group(&mut self, id: &str, change: impl FnOnce(&mut Group)) {
        if let Some(group) = self.snapshot.cloud.groups.iter_mut().find(|group| &*group.id == id) {
            change(Arc::make_mut(group));
        }
    }

    /// Frees a group of its minimum, its maximum or both, wherever they are stated.
    fn widen_bounds(&mut self, id: &str, min: Option<u32>, max: Option<u32>) {
        self.change_group(id, |group| {
            group.min = min.unwrap_or(group.min);
            group.max = max.unwrap_or(group.max);
        });
        for spec in self.config.groups.iter_mut().filter(|spec| &*spec.id == id) {
            spec.min = min.or(spec.min);
            spec.max = max.or(spec.max);
        }
        for flag in self.config.bounds.iter_mut().filter(|flag| flag.rest == id) {
            flag.min = min.unwrap_or(flag.min);
            flag.max = max.unwrap_or(flag.max);
        }
    }
}
