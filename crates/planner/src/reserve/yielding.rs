//! Spare room gives way while it counts against a limit of the cluster at which pods are waiting.
//!
//! Its idle nodes are then unneeded, and their removal lets a group grow that suits the pods.

use simulator::Simulator;

use super::Entry;
use crate::{IgnoreReason, Limit, NoScaleUp, Phase, Purpose, Skip, demand::Demand, scale_up::Growth, view::View};

pub(super) fn mark(view: &View, demand: &Demand, growth: &Growth, sim: &mut Simulator, entries: &mut [Entry]) {
    let limits = binding_limits(demand, growth);
    if limits.is_empty() {
        return;
    }
    for entry in entries.iter_mut().filter(|entry| entry.status.purpose >= Purpose::Buffer) {
        let Some(&pod) = entry.reserved.pods.first() else { continue };
        for (index, group) in view.groups.iter_enumerated() {
            let Ok(new) = &group.new_node else { continue };
            if limits.iter().any(|limit| limit.counts(view, &new.node)) && sim.suits(pod, index.shape()) {
                entry.status.phase = Phase::Yielding;
            }
        }
    }
}

fn binding_limits<'g>(demand: &'g Demand, growth: &'g Growth) -> Vec<&'g Limit> {
    let mut reasons: Vec<_> = growth.unschedulable.iter().flat_map(|alike| &alike.reasons).collect();
    for ignored in &demand.ignored {
        if let IgnoreReason::GangDoesNotFit { shortage, .. } = &ignored.why {
            reasons.extend(&shortage.obstacles);
        }
    }
    let mut binding = Vec::new();
    for reason in reasons {
        let NoScaleUp::Skipped(Skip::Limits { limits }) = &reason.why else { continue };
        for limit in limits {
            if !binding.contains(&limit) {
                binding.push(limit);
            }
        }
    }
    binding
}
