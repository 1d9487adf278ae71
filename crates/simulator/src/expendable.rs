//! Pods that any other would preempt. They are in the way only of pods that never preempt.

use foldhash::HashMap;
use model::{Owner, Pod, PodClass, well_known::PODS};

use crate::{Class, NodeId, PodId, SimPod, Simulator};

/// Both lists are empty unless some pod never preempts. They do not reach to new nodes.
#[derive(Default)]
pub(crate) struct Expendable {
    /// For each node.
    pods: Vec<Vec<PodId>>,
    /// For each node, an amount for each resource.
    taken: Vec<Vec<i64>>,
}

impl Expendable {
    pub(crate) fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    pub(crate) fn on(&self, node: NodeId) -> &[PodId] {
        self.pods.get(node.0).map_or(&[], Vec::as_slice)
    }

    fn takes(&self, node: NodeId, resource: usize) -> i64 {
        self.taken.get(node.0).map_or(0, |amounts| amounts[resource])
    }
}

impl<'a> Simulator<'a> {
    /// Tells of the pods that were left off their nodes because any other would preempt them. Call it before any
    /// question or change. Unless some pod never preempts, `pods` is not even read.
    pub fn add_expendable(&mut self, pods: impl IntoIterator<Item = (NodeId, &'a Pod)>) {
        if !self.classes.iter().any(|class| class.class.never_preempts && !class.members.is_empty()) {
            return;
        }
        let mut classes: HashMap<(*const PodClass, Option<&Owner>), usize> = HashMap::default();
        let spreads_replicas = self.cluster.spreads_replicas();
        for (node, pod) in pods {
            if self.expendable.is_empty() {
                self.expendable.pods = vec![Vec::new(); self.nodes.len()];
                self.expendable.taken = vec![vec![0; self.resources.len()]; self.nodes.len()];
            }
            let replica_of = pod.replica_of().filter(|_| spreads_replicas);
            let class = *classes.entry((&raw const *pod.class, replica_of)).or_insert_with(|| {
                self.classes.push(Class { is_expendable: true, replica_of, ..Class::of(self.cluster, pod) });
                self.classes.len() - 1
            });
            let id = PodId(self.pods.len() as u32);
            self.pods.push(SimPod { pod, class: class as u32, node: Some(node.0 as u32) });
            self.classes[class].members.push(id);
            self.expendable.pods[node.0].push(id);
            for (taken, name) in self.expendable.taken[node.0].iter_mut().zip(&self.resources) {
                *taken = taken.saturating_add(if *name == PODS { 1 } else { pod.class.requests.get(name) });
            }
        }
    }

    /// How much of a resource a node has for a pod that does or does not see the expendable ones.
    pub(crate) fn free_for(&self, sees_expendable: bool, node: NodeId, resource: usize) -> i64 {
        let free = self.free(node)[resource];
        if sees_expendable { free.saturating_sub(self.expendable.takes(node, resource)) } else { free }
    }
}
