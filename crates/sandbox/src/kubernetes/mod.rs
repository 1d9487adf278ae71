//! The cluster: its API server, controllers, scheduler and kubelets.

mod api;
mod app;
mod budgets;
mod chores;
mod daemon_sets;
mod kubelets;
mod objects;
mod rollouts;
mod scheduler;
mod volumes;
mod watches;
mod workloads;

pub use app::App;
pub(crate) use budgets::DisruptionBudget;
pub use budgets::{Amount, Tolerance};
pub(crate) use chores::Chores;
pub use scheduler::Picking;
pub use volumes::DISK_DRIVER;
pub(crate) use workloads::Workload;

use crate::{Delay, World};

/// How the control plane behaves. The defaults are Kubernetes' own, where it has one.
#[derive(Clone, Copy, Debug)]
pub struct ControlPlane {
    pub picking: Picking,
    /// How long a Node stays ready after its kubelet has stopped.
    pub notices_silence: Delay,
    /// How long its pods are then left on it.
    pub tolerates_silence: Delay,
    /// How long a volume stays attached after its pod has ended.
    pub detaches: Delay,
}

impl Default for ControlPlane {
    fn default() -> Self {
        Self {
            picking: Picking::ByScore,
            notices_silence: Delay::seconds(40, 55),
            tolerates_silence: Delay::exactly(300),
            detaches: Delay::seconds(2, 6),
        }
    }
}

impl World {
    /// Replicas are made after the scheduler's turn, so each is seen once before the scheduler has judged it.
    pub(crate) fn step_kubernetes(&mut self) {
        if std::mem::take(&mut self.has_changed) {
            self.run_daemon_sets();
            self.schedule();
            self.run_replica_controllers();
            self.update_budgets();
        }
    }
}
