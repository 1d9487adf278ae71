//! Expendable pods may take every new node before the pod that it was bought for can, if that pod never preempts.
//!
//! Deleting such a node would end them anyway, and set them loose on the next one. So it is drained of them and kept.
//! When its taint comes off, the scheduler takes the waiting pod first, since that has the higher priority.

use model::{ObjectKey, Pod, PodState, Role};

use super::{Candidate, must_end_first};
use crate::{RemovalCause, index::NodeIdx, memory::PodKind, scale_up::would_hold, view::View};

/// The pending pod that an empty node should be kept for. Each such pod keeps at most one node of the group.
pub(super) fn waiting_pod(view: &View, candidate: &Candidate, cause: RemovalCause) -> Option<ObjectKey> {
    let group = &view.groups[candidate.group];
    let outcomes = &group.memory.outcomes;
    if cause != RemovalCause::Empty || outcomes.setbacks.is_empty() || group.comes_whole() {
        return None;
    }
    let was_crowded_out = |pod: &&Pod| {
        pod.class.never_preempts
            && pod.state == PodState::Unschedulable
            && outcomes.setback_of(PodKind::of(pod)).is_some()
            && would_hold(view, view.nodes[candidate.node].node, pod)
    };
    let rank =
        group.members.iter().filter(|node| can_make_way(view, **node)).position(|node| *node == candidate.node)?;
    view.cluster.unbound_pods.values().filter(was_crowded_out).nth(rank).map(Pod::key)
}

/// Whether only expendable pods are in the way. A node gets one chance, in case the pod does not come.
fn can_make_way(view: &View, node: NodeIdx) -> bool {
    let name = &view.nodes[node].node.name;
    let pods = view.cluster.pods_on(name);
    !view.memory.made_way.contains(name)
        && pods.iter().any(|pod| pod.policy.role == Role::Ordinary && view.config.pods.is_expendable(pod))
        && !pods.iter().any(|pod| must_end_first(pod, view.config))
}
