//! Why no further machine is bought for a pod, in brief.

use simulator::{PodId, Simulator};

use super::GrowthAllowance;
use crate::{GroupReason, NoScaleUp, view::View};

pub(crate) const MAX_OBSTACLES: usize = 6;

/// The groups that would take the pod, if only they could grow, come first, and of those the ones that soon can.
pub(crate) fn obstacles(view: &View, sim: &mut Simulator, allowance: &GrowthAllowance, pod: PodId) -> Vec<GroupReason> {
    let mut reasons = Vec::new();
    for (index, group) in view.groups.iter_enumerated() {
        let refusal = if group.new_node.is_ok() { sim.refusal_on_new(pod, index.shape()) } else { None };
        let why = refusal
            .map(NoScaleUp::Refused)
            .or_else(|| allowance.refusal(view, index).or_else(|| view.declined(index)).map(NoScaleUp::Skipped));
        if let Some(why) = why {
            reasons.push(GroupReason { group: group.id().clone(), why });
        }
    }
    reasons.sort_by_key(|reason| (matches!(reason.why, NoScaleUp::Refused(_)), !reason.why.passes_shortly()));
    reasons.truncate(MAX_OBSTACLES);
    reasons
}
