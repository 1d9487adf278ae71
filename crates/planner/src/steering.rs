//! Tells the scheduler which new node each pending pod was packed onto, by the pod's `nominatedNodeName`.
//!
//! The scheduler writes that field too, when it preempts. Nothing marks who wrote it, so they are told apart by their
//! effect: a nomination is the scheduler's for as long as a pod of lower priority is ending on that node. Any other is
//! taken as ours, and its pod is planned for like every pending one. So ours can hide a pod only until that one has ended.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use model::{Cluster, Name, ObjectKey, Pod, PodState, Snapshot, well_known::DEFAULT_SCHEDULER};
use simulator::{NodeId, PodId, Simulator};

use crate::{
    Config, Memory, Nomination,
    memory::Startup,
    view::View,
    world::{LIVE, ORDERED, Seat},
};

/// For this long after a node has started, the scheduler may still be getting round to its pods.
const STEERED_AFTER_START: Duration = Duration::from_secs(30);

/// The snapshot as it would be without our nominations. The memory learns of those that an earlier process wrote.
pub(crate) fn hide_own_nominations<'s>(
    snapshot: &'s Snapshot,
    memory: &mut Memory,
    config: &Config,
) -> Cow<'s, Snapshot> {
    let mut hidden = Cow::Borrowed(snapshot);
    if !config.scale_up.steer_pods {
        return hidden;
    }
    for (key, pod) in snapshot.cluster.unbound_pods.iter() {
        if let PodState::Nominated(node) = &pod.state
            && can_be_steered(pod)
            && victims(&snapshot.cluster, pod, node).next().is_none()
        {
            memory.steered.entry(key.clone()).or_insert_with(|| node.clone());
            let pending = Pod { state: PodState::Unschedulable, ..pod.clone() };
            Arc::make_mut(&mut hidden.to_mut().cluster.unbound_pods).insert(key.clone(), pending);
        }
    }
    hidden
}

/// Only the default scheduler is known to clear a nomination that does not work out, and only for a pod that may
/// preempt. Any other pod could be left with ours.
fn can_be_steered(pod: &Pod) -> bool {
    &*pod.policy.scheduler == DEFAULT_SCHEDULER && !pod.class.never_preempts
}

/// The pods that this one is taken to have preempted on the node: those of lower priority that are ending.
pub(crate) fn victims<'c>(cluster: &'c Cluster, pod: &Pod, node: &Name) -> impl Iterator<Item = &'c Pod> {
    let priority = pod.class.priority;
    cluster.pods_on(node).iter().filter(move |other| other.is_terminating() && other.class.priority < priority)
}

/// The node that the last decision steered the pod to, if it still fits there.
pub(crate) fn last_node(view: &View, sim: &mut Simulator, pod: PodId) -> Option<NodeId> {
    if view.memory.steered.is_empty() {
        return None;
    }
    let node = view.node_index(view.memory.steered.get(&sim.pod(pod).key())?)?.in_sim();
    (matches!(sim.shelf(node), LIVE | ORDERED) && sim.fits(pod, node)).then_some(node)
}

/// One for each seat on a node that is starting, or has just started.
pub(crate) fn nominations(view: &View, sim: &Simulator, seats: &[Seat]) -> Vec<Nomination> {
    let mut nominations = Vec::new();
    if !view.config.scale_up.steer_pods {
        return nominations;
    }
    for seat in seats {
        let pod = sim.pod(seat.pod);
        let Some(node) = view.node_behind(seat.node).map(|node| &node.node.name) else { continue };
        let is_new = match view.memory.young.get(node) {
            Some(Startup::Starting) => true,
            Some(Startup::Started(at)) => view.now.since(*at) < STEERED_AFTER_START,
            None => false,
        };
        if is_new && can_be_steered(pod) {
            nominations.push(Nomination { pod: pod.into(), node: node.clone() });
        }
    }
    nominations
}

/// What takes the place of [`Memory::steered`].
pub(crate) fn remember(nominations: &[Nomination]) -> BTreeMap<ObjectKey, Name> {
    nominations.iter().map(|nomination| (nomination.pod.key.clone(), nomination.node.clone())).collect()
}
