//! Spare room gives way to pods that wait at a limit of the cluster, if its idle nodes are what keeps them waiting.
//!
//! Those nodes are then unneeded, and their removal lets a group grow that suits the pods.

use model::{Node, Role};

use super::{Entry, Seater};
use crate::{
    IgnoreReason, Limit, NoScaleUp, Phase, Purpose, Skip,
    buying::{Buyer, GrowthAllowance, packing_order},
    demand::{Demand, ShortGang},
    scale_up::{Growth, would_hold},
    world::{LIVE, ORDERED},
};

/// So many of the gangs that are short are tried without the idle nodes.
const GANGS_TRIED: usize = 8;

pub(super) fn mark(seater: &mut Seater, demand: &Demand, growth: &Growth, entries: &mut [Entry]) {
    let view = seater.view;
    let mut spare = entries.iter_mut().filter(|entry| entry.status.purpose >= Purpose::Buffer).peekable();
    if spare.peek().is_none() || (growth.unschedulable.is_empty() && demand.short_gangs.is_empty()) {
        return;
    }
    let limits = limits_worth_easing(seater, demand, growth);
    for entry in spare {
        let Some(&pod) = entry.reserved.pods.first() else { continue };
        for (index, group) in view.groups.iter_enumerated() {
            let Ok(new) = &group.new_node else { continue };
            if limits.iter().any(|limit| limit.counts(view, &new.node)) && seater.sim.suits(pod, index.shape()) {
                entry.status.phase = Phase::Yielding;
            }
        }
    }
}

/// The limits at which pods wait that could be bought for if the idle nodes were gone.
fn limits_worth_easing<'g>(seater: &mut Seater, demand: &'g Demand, growth: &'g Growth) -> Vec<&'g Limit> {
    let view = seater.view;
    let is_idle = |node: &Node| view.cluster.pods_on(&node.name).iter().all(|pod| pod.policy.role != Role::Ordinary);
    let mut eased = seater.allowance.clone();
    for node in view.nodes.iter().filter(|node| node.group.is_some() && is_idle(node.node)) {
        eased.discount(view, node);
    }

    let all_reasons = growth.unschedulable.iter().flat_map(|alike| &alike.reasons);
    let mut reasons: Vec<_> =
        all_reasons.filter(|it| view.group_index(&it.group).is_some_and(|group| eased.allows(view, group))).collect();
    if demand.short_gangs.iter().take(GANGS_TRIED).any(|gang| would_start(seater, &eased, gang)) {
        for ignored in &demand.ignored {
            if let IgnoreReason::GangDoesNotFit { shortage, .. } = &ignored.why {
                reasons.extend(&shortage.obstacles);
            }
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

fn would_start(seater: &mut Seater, allowance: &GrowthAllowance, gang: &ShortGang) -> bool {
    let mark = seater.sim.mark();
    let pods = packing_order(seater.sim, seater.view, &gang.pods);
    let mut buyer = Buyer::new(seater.sim, seater.view, allowance.clone(), &[LIVE, ORDERED], &|| true);
    buyer.fill_room(&pods);
    buyer.buy(&pods, &[]);
    let seated = pods.len() - buyer.unseated(&pods).len();
    seater.sim.rollback(mark);
    seated >= gang.needed as usize
}

/// Keeps spare room from the share of the limits that pods will need when their group's backoff ends. It would
/// otherwise be bought in every backoff, and given up after it.
pub(super) fn leave_share_for_retries(seater: &mut Seater, growth: &Growth) {
    let view = seater.view;
    for alike in &growth.unschedulable {
        let Some(pod) = alike.pods.first().and_then(|pod| view.cluster.unbound_pods.get(&pod.key)) else { continue };
        let backed_off = alike.reasons.iter().filter(|it| matches!(it.why, NoScaleUp::Skipped(Skip::Backoff { .. })));
        let mut groups = backed_off.filter_map(|reason| view.group_index(&reason.group));
        if let Some(index) =
            groups.find(|it| view.groups[*it].new_node.as_ref().is_ok_and(|new| would_hold(view, &new.node, pod)))
        {
            let group = &view.groups[index];
            seater.allowance.count_in(index, group.max.saturating_sub(group.size.ceiling).min(alike.pods.len() as u32));
        }
    }
}
