//! The watches that keep the controller's store current.

use std::sync::Arc;

use cluster::Store;
use model::{Change, Cluster, Kind, PodState};

use crate::World;

impl World {
    /// Brings the store up to date, except for the kinds whose watch is lagging or broken.
    pub(crate) fn feed_watches(&self, store: &Store) {
        store.set_pause(self.pause.clone());
        store.update(|seen| {
            let mut next = self.cluster.clone();
            for (kind, fault) in self.faults.watches.iter().filter(|(_, fault)| self.now < fault.until) {
                match kind {
                    Kind::Node => next.nodes = seen.nodes.clone(),
                    Kind::PodDisruptionBudget => next.budgets = seen.budgets.clone(),
                    Kind::Pod => {
                        next.bound_pods = seen.bound_pods.clone();
                        next.unbound_pods = seen.unbound_pods.clone();
                        next.remarks = seen.remarks.clone();
                    }
                    _ => continue,
                }
                if fault.is_noticed {
                    next.stale.insert(*kind);
                }
            }
            let change =
                if has_new_unschedulable_pod(seen, &next) { Change::UnschedulablePod } else { Change::Routine };
            *seen = next;
            change
        });
    }
}

fn has_new_unschedulable_pod(before: &Cluster, after: &Cluster) -> bool {
    if Arc::ptr_eq(&before.unbound_pods, &after.unbound_pods) {
        return false;
    }
    let mut unschedulable = after.unbound_pods.iter().filter(|(_, pod)| pod.state == PodState::Unschedulable);
    unschedulable.any(|(key, pod)| before.unbound_pods.get(key) != Some(pod))
}
