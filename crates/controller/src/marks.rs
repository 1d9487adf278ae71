//! What the autoscaler writes on Nodes. Each edit may be applied again without harm.

use model::{
    Effect, Node, Taint, Time,
    well_known::{CORDONED, DELETION_REQUESTED, DELETION_TAINT, RESTARTS, RETIRING, SOFT_TAINT},
};

/// Whether we cordoned the node is recorded in the same update, so that an administrator's cordon is never undone.
pub(crate) fn taint_for_deletion(node: &mut Node, cordon: bool, now: Time) {
    if node.annotations.get(CORDONED).is_none() {
        let cordons = cordon && !node.unschedulable;
        node.annotations.insert(CORDONED, cordons.to_string());
        node.unschedulable |= cordons;
    }
    if !node.has_deletion_taint() {
        node.taints.push(Taint::new(DELETION_TAINT, now.seconds().to_string(), Effect::NoSchedule));
    }
}

/// Tells a later process to go on with the drain only if the node is still due.
pub(crate) fn set_retiring(node: &mut Node, is_retiring: bool) {
    if is_retiring {
        node.annotations.insert(RETIRING, "true");
    } else {
        node.annotations.retain(|key, _| key != RETIRING);
    }
}

/// Tells a later process that the machine may already be on its way out.
pub(crate) fn request_deletion(node: &mut Node, now: Time) {
    node.annotations.insert(DELETION_REQUESTED, now.seconds().to_string());
}

/// A taint without our annotation is upstream's, which cordons along with it if `cordon` is set.
pub(crate) fn restore(node: &mut Node, cordon: bool) {
    let cordoned = node.annotations.get(CORDONED).map_or(cordon && node.has_deletion_taint(), |value| value == "true");
    node.unschedulable &= !cordoned;
    node.taints.retain(|taint| &*taint.key != DELETION_TAINT);
    node.annotations.retain(|key, _| ![CORDONED, DELETION_REQUESTED, RESTARTS, RETIRING].contains(&key));
}

pub(crate) fn set_soft_taint(node: &mut Node, present: bool, now: Time) {
    if !present {
        node.taints.retain(|taint| &*taint.key != SOFT_TAINT);
    } else if node.taint(SOFT_TAINT).is_none() {
        node.taints.push(Taint::new(SOFT_TAINT, now.seconds().to_string(), Effect::PreferNoSchedule));
    }
}
