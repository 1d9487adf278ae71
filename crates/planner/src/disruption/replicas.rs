//! A workload of several replicas never loses its last ready one to us, whether or not it has a budget.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use model::{Cluster, Kind, Name, ObjectKey, Pod, PodState, Remark, Workload, well_known::HOSTNAME};

use super::blockers::must_move;
use crate::{Blocker, Config, Stay};

/// How many pods of a workload there are, without those that are terminating.
#[derive(Clone, Copy, Default)]
struct Count {
    present: u32,
    ready: u32,
}

/// Counts every workload's pods when it is first asked.
pub(super) struct Replicas<'a> {
    cluster: &'a Cluster,
    counts: OnceCell<HashMap<Workload<'a>, Count>>,
}

impl<'a> Replicas<'a> {
    pub(super) fn of(cluster: &'a Cluster) -> Self {
        Self { cluster, counts: OnceCell::new() }
    }

    /// A drain that would have to wait for a replica that is not even ready now is not begun.
    pub(super) fn check(&self, config: &Config, pods: &[Pod]) -> Result<(), Stay> {
        for pod in pods.iter().filter(|pod| !config.pods.is_expendable(pod)) {
            let Some(workload) = served_by(self.cluster, pod) else { continue };
            let counts = self.counts.get_or_init(|| count(self.cluster, |_| true));
            if counts.get(&workload).is_some_and(|count| count.ends_without(1, self.cluster, pod)) {
                return Err(Stay::Blocked { pod: pod.key(), blocker: Blocker::LastReadyReplica });
            }
        }
        Ok(())
    }
}

impl Count {
    /// Whether the pod's workload has several replicas, and none that is ready once so many have gone.
    fn ends_without(self, gone: usize, cluster: &Cluster, pod: &Pod) -> bool {
        self.ready as usize <= gone && self.present.max(wanted_replicas(cluster, pod).unwrap_or(0)) > 1
    }
}

/// Whether evicting the pod would leave a workload of several replicas without a ready one. `asked_to_go` are pods
/// whose eviction the cluster may not show yet.
pub fn is_last_ready(cluster: &Cluster, pod: &Pod, asked_to_go: &[Pod]) -> bool {
    let Some(workload) = served_by(cluster, pod) else { return false };
    let is_sibling = |other: &Pod| {
        let has_alike_owner = other.policy.owner.as_ref().is_some_and(|owner| owner.name.starts_with(workload.name));
        has_alike_owner && other.workload() == Some(workload)
    };
    let others_asked = asked_to_go.iter().filter(|other| other.uid != pod.uid && is_sibling(other));
    let gone = others_asked.chain([pod]).filter(|gone| shows_as_ready(cluster, gone)).count();
    count(cluster, is_sibling).get(&workload).copied().unwrap_or_default().ends_without(gone, cluster, pod)
}

/// The workload of which the pod is a ready replica.
fn served_by<'p>(cluster: &Cluster, pod: &'p Pod) -> Option<Workload<'p>> {
    pod.workload().filter(|workload| workload.kind != Some(Kind::Job) && must_move(pod) && is_ready(cluster, pod))
}

/// It does the work of [`is_ready`] once for each node and each remark, since it visits every pod.
fn count(cluster: &Cluster, counts_pod: impl Fn(&Pod) -> bool) -> HashMap<Workload<'_>, Count> {
    let mut unready: HashSet<[&str; 2]> = HashSet::default();
    for ((_, key), _) in cluster.remarks.iter().filter(|(_, remark)| says_unready(remark)) {
        unready.insert([&key.namespace, &key.name]);
    }
    let mut counts: HashMap<Workload, Count> = HashMap::default();
    let mut add = |pod, is_ready: bool| {
        if let Some(workload) = Pod::workload(pod)
            && must_move(pod)
        {
            let count = counts.entry(workload).or_default();
            count.present += 1;
            count.ready += u32::from(is_ready);
        }
    };
    for (node, pods) in cluster.bound_pods.iter() {
        let is_node_ready = cluster.nodes.get(node).is_some_and(|node| node.ready);
        for pod in pods.iter().filter(|pod| counts_pod(pod)) {
            add(pod, is_node_ready && !unready.contains(&[&*pod.class.namespace, &*pod.name]));
        }
    }
    for pod in cluster.unbound_pods.values().filter(|pod| counts_pod(pod)) {
        add(pod, false);
    }
    counts
}

fn says_unready(remark: &Remark) -> bool {
    matches!(remark, Remark::NotReady | Remark::NotStarted)
}

fn is_ready(cluster: &Cluster, pod: &Pod) -> bool {
    let PodState::Bound(node) = &pod.state else { return false };
    !cluster.remark(Kind::Pod, pod.key()).is_some_and(says_unready)
        && cluster.nodes.get(node).is_some_and(|node| node.ready)
}

/// Whether the cluster still counts this very pod as ready.
fn shows_as_ready(cluster: &Cluster, pod: &Pod) -> bool {
    let PodState::Bound(node) = &pod.state else { return false };
    let shown = cluster.pods_on(node).iter().find(|shown| shown.uid == pod.uid && shown.name == pod.name);
    shown.is_some_and(|shown| must_move(shown) && is_ready(cluster, shown))
}

/// The pod's built-in controller.
pub(super) fn controller_of(pod: &Pod) -> Option<(Kind, ObjectKey)> {
    let owner = pod.policy.owner.as_ref()?;
    Some((owner.kind?, ObjectKey::new(pod.class.namespace.clone(), owner.name.clone())))
}

pub(super) fn wanted_replicas(cluster: &Cluster, pod: &Pod) -> Option<u32> {
    cluster.controllers.get(&controller_of(pod)?)?.replicas
}

/// The Deployment whose rollout moves the pod, in place of an eviction. Its successor has to be able to run beside it.
pub(super) fn surging_deployment<'c>(cluster: &'c Cluster, config: &Config, pod: &Pod) -> Option<&'c Name> {
    if !config.surge_before_evict || !must_move(pod) || !is_ready(cluster, pod) {
        return None;
    }
    let class = &pod.class;
    let shares_storage = !class.disks.is_empty() || class.claims.iter().any(|claim| claim.owner.is_none());
    let shares_devices = class.resource_claims.iter().any(|used| matches!(used, model::ResourceClaimUse::Named(_)));
    let repels_successor = class.anti_affinity.iter().any(|term| {
        &*term.key != HOSTNAME && term.selector.as_ref().is_some_and(|selector| selector.matches(&class.labels))
    });
    let (kind, key) = controller_of(pod)?;
    match cluster.remark(kind, key) {
        Some(Remark::MaySurge { deployment }) if !shares_storage && !shares_devices && !repels_successor => {
            Some(deployment)
        }
        _ => None,
    }
}
