//! What keeps a node besides the pods that are bound to it.

use std::cell::OnceCell;

use foldhash::HashMap;
use model::{Cluster, Name, Node, Pod, Role};

use crate::{
    Blocker, Config, Memory, Stay,
    demand::{gang_of, nominated_node},
    view::View,
};

pub(super) struct Claims<'a> {
    cluster: &'a Cluster,
    config: &'a Config,
    /// For each node, a pod that the scheduler is making room for there.
    nominees: HashMap<&'a Name, &'a Pod>,
    /// By providerID in lower case, where several Nodes have the same.
    twins: OnceCell<HashMap<String, Vec<&'a Node>>>,
}

impl<'a> Claims<'a> {
    pub(super) fn new(cluster: &'a Cluster, config: &'a Config) -> Self {
        let mut nominees = HashMap::default();
        for pod in cluster.unbound_pods.values() {
            if let Some(node) = nominated_node(pod)
                && pod.policy.role == Role::Ordinary
                && !pod.is_terminating()
                && !config.pods.is_expendable(pod)
            {
                nominees.entry(node).or_insert(pod);
            }
        }
        Self { cluster, config, nominees, twins: OnceCell::new() }
    }

    pub(super) fn check(&self, node: &Node) -> Result<(), Stay> {
        if let Some(pod) = self.nominees.get(&node.name) {
            return Err(Stay::Receives { pod: pod.key() });
        }
        let twins = self.twins.get_or_init(|| twins(self.cluster));
        if twins.is_empty() {
            return Ok(());
        }
        let mut others = twins.get(&node.provider_id.to_ascii_lowercase()).into_iter().flatten();
        match others.find(|other| other.name != node.name && self.may_be_in_use(other)) {
            Some(other) => Err(Stay::SharedMachine { other: other.name.clone() }),
            None => Ok(()),
        }
    }

    /// A machine that has registered again under another name leaves a Node behind that is silent, and soon empty.
    fn may_be_in_use(&self, node: &Node) -> bool {
        let is_running = |pod: &Pod| super::must_end_first(pod, self.config) && !pod.is_terminating();
        node.ready || self.cluster.pods_on(&node.name).iter().any(is_running)
    }
}

fn twins(cluster: &Cluster) -> HashMap<String, Vec<&Node>> {
    let mut by_id: HashMap<String, Vec<&Node>> = HashMap::default();
    for node in cluster.nodes.values().filter(|node| !node.provider_id.is_empty()) {
        by_id.entry(node.provider_id.to_ascii_lowercase()).or_default().push(node);
    }
    by_id.retain(|_, nodes| nodes.len() > 1);
    by_id
}

/// A pod is not evicted on the word of a simulator that has been wrong about its scheduler.
pub(super) fn check_schedulers(memory: &Memory, config: &Config, pods: &[Pod]) -> Result<(), Stay> {
    for unpredictable in &memory.schedulers.unpredictable {
        let is_moved = |pod: &&Pod| super::blockers::must_move(pod) && !config.pods.is_expendable(pod);
        if let Some(pod) = pods.iter().filter(is_moved).find(|pod| unpredictable.covers(pod)) {
            let scheduler = unpredictable.scheduler.clone();
            let blocker = Blocker::UnpredictableScheduler { scheduler, until: unpredictable.until };
            return Err(Stay::Blocked { pod: pod.key(), blocker });
        }
    }
    Ok(())
}

/// Evicting one member would stop a whole gang, so no annotation or low priority allows it.
pub(super) fn check_gangs(cluster: &Cluster, pods: &[Pod]) -> Result<(), Stay> {
    for pod in pods.iter().filter(|pod| pod.policy.gang.is_some()) {
        if let Some(gang) = gang_of(cluster, pod)
            && super::blockers::must_move(pod)
        {
            return Err(Stay::Blocked { pod: pod.key(), blocker: Blocker::Gang { gang: gang.name.clone() } });
        }
    }
    Ok(())
}

/// A workload whose last successor was late is left alone for a while.
pub(super) fn check_successors(view: &View, pods: &[Pod]) -> Result<(), Stay> {
    for late in view.memory.late_successors.iter().filter(|late| view.now < late.until) {
        if let Some(pod) = pods.iter().find(|pod| super::blockers::must_move(pod) && late.covers(pod)) {
            return Err(Stay::Blocked { pod: pod.key(), blocker: Blocker::SuccessorWasLate { until: late.until } });
        }
    }
    Ok(())
}
