//! For each pod that stays pending, each group's reason.

use simulator::{PodId, Refusal, Shortfall, Simulator};

use super::{kinds::Kinds, setbacks::Setbacks};
use crate::{
    GroupReason, NoScaleUp, Skip, Unschedulable,
    buying::Buyer,
    index::{ByGroup, GroupIdx},
    view::View,
};

/// The most reasons in one plan, unless that leaves a set of pods fewer than [`FEW_REASONS`].
const MAX_REASONS: usize = 20_000;
const FEW_REASONS: usize = 6;

/// Alike pods must be next to each other.
pub(super) fn explain(buyer: &mut Buyer, pods: &[PodId], setbacks: &Setbacks, kinds: &mut Kinds) -> Vec<Unschedulable> {
    let view = buyer.view;
    let skips: ByGroup<Option<Skip>> = view.groups.keys().map(|group| buyer.allowance.refusal(view, group)).collect();
    let sim = &mut *buyer.sim;
    let are_alike = |a: &PodId, b: &PodId| {
        sim.profile(*a) == sim.profile(*b) && (setbacks.is_empty() || kinds.of(sim.pod(*a)) == kinds.of(sim.pod(*b)))
    };
    let sets: Vec<&[PodId]> = pods.chunk_by(are_alike).collect();
    let shown = (MAX_REASONS / sets.len().max(1)).max(FEW_REASONS).min(view.groups.len());

    let mut explained = Vec::new();
    for set in sets {
        let sample = set[0];
        let mut groups: Vec<GroupIdx> = view.groups.keys().collect();
        if shown < groups.len() {
            // The groups that would take the pod, if only they could grow, are the ones worth naming.
            groups.sort_by_cached_key(|group| skips[*group].is_none() || !sim.suits(sample, group.shape()));
            groups.truncate(shown);
        }
        let mut reasons = Vec::new();
        for group in groups {
            let futile = if setbacks.is_empty() { None } else { setbacks.skip(group, kinds.of(sim.pod(sample))) };
            let why =
                futile.map(NoScaleUp::Skipped).or_else(|| reason(view, sim, sample, group, skips[group].as_ref()));
            if let Some(why) = why {
                reasons.push(GroupReason { group: view.groups[group].id().clone(), why });
            }
        }
        let pods = set.iter().map(|pod| sim.pod(*pod).into()).collect();
        explained.push(Unschedulable { pods, reasons, more_groups: (view.groups.len() - shown) as u32 });
    }
    explained
}

/// `skip` is why the group cannot grow by one more machine after what this decision buys.
fn reason(view: &View, sim: &mut Simulator, pod: PodId, index: GroupIdx, skip: Option<&Skip>) -> Option<NoScaleUp> {
    let group = &view.groups[index];
    let is_simulated = group.new_node.is_ok() && (group.skip.is_none() || view.config.scale_up.simulate_skipped_groups);
    if is_simulated && let Some(refusal) = sim.refusal_on_new(pod, index.shape()) {
        // The scheduler looks at taints first, but tolerating one is of no use to a pod that is too large for the node.
        let shortfalls = shortfalls_on_new(sim, pod, index);
        if matches!(refusal, Refusal::Taint { .. }) && !shortfalls.is_empty() {
            return Some(NoScaleUp::Refused(Refusal::Resources { shortfalls }));
        }
        return Some(NoScaleUp::Refused(refusal));
    }
    skip.cloned().or_else(|| view.declined(index)).map(NoScaleUp::Skipped)
}

fn shortfalls_on_new(sim: &Simulator, pod: PodId, group: GroupIdx) -> Vec<Shortfall> {
    let room = sim.room(group.shape());
    let mut shortfalls = Vec::new();
    for &(resource, wants) in sim.request(pod).iter().filter(|(resource, wants)| *wants > room[*resource]) {
        shortfalls.push(Shortfall { resource: sim.resources()[resource].into(), wants, free: room[resource].max(0) });
    }
    shortfalls
}
