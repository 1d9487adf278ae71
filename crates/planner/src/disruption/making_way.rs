//! Expendable pods may take every new node before the pod that it was bought for can, if that pod never preempts.
//!
//! Deleting such a node would end them anyway, and set them loose on the next one. So it is drained of them and kept.
//! When its taint comes off, the scheduler takes the waiting pod first, since that has the higher priority.

use model::{ObjectKey, Pod, PodState, Role};

use super::Candidate;
use crate::{RemovalCause, memory::PodKind, scale_up::would_hold, view::View};

/// The pending pod that an empty node should be kept for. A node gets one such chance, in case the pod does not come.
pub(super) fn waiting_pod(view: &View, candidate: &Candidate, cause: RemovalCause) -> Option<ObjectKey> {
    let node = view.nodes[candidate.node].node;
    let outcomes = &view.groups[candidate.group].memory.outcomes;
    let is_expendable = |pod: &Pod| pod.policy.role == Role::Ordinary && view.config.pods.is_expendable(pod);
    if cause != RemovalCause::Empty
        || outcomes.setbacks.is_empty()
        || view.memory.made_way.contains(&node.name)
        || !view.cluster.pods_on(&node.name).iter().any(is_expendable)
    {
        return None;
    }
    let was_crowded_out = |pod: &&Pod| {
        pod.class.never_preempts
            && pod.state == PodState::Unschedulable
            && outcomes.setback_of(PodKind::of(pod)).is_some()
            && would_hold(view, node, pod)
    };
    view.cluster.unbound_pods.values().find(was_crowded_out).map(Pod::key)
}
