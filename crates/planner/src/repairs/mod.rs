//! The last phase: upkeep of groups and Nodes. What fails when it is carried out is planned again later.

mod nodes;

pub(crate) use nodes::of_nodes;

use crate::{Repair, ScaleUp, reconcile::Cleanup, view::View};

/// Gives back the machines that were given up, which [`Cleanup`] found safe. A group that this plan grows is left
/// for later, since the two writes would hide each other in its target.
pub(crate) fn of_groups(view: &View, scale_ups: &[ScaleUp]) -> Vec<Repair> {
    let mut repairs = Vec::new();
    let pause = view.pause();
    for view in &view.groups {
        let Some(cleanup) = view.cleanup.clone() else { continue };
        // While only removal is paused, failed orders are still given back, since they may keep a group from growing.
        if pause.is_some_and(|pause| pause.stops_everything() || matches!(cleanup, Cleanup::Overdue(_))) {
            continue;
        }
        let group = view.id().clone();
        if scale_ups.iter().any(|scale_up| scale_up.group == group) {
            continue;
        }
        repairs.push(match cleanup {
            Cleanup::Failed(instances) => Repair::RemoveInstances { group, instances, failed: true },
            Cleanup::Overdue(instances) => Repair::RemoveInstances { group, instances, failed: false },
            Cleanup::Unlisted(count) => Repair::CancelOrder { group, count },
        });
    }
    repairs
}
