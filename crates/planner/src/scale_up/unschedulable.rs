//! For each pod that stays pending, each group's reason.

use simulator::{PodId, ShapeId};

use crate::{GroupReason, NoScaleUp, Unschedulable, buying::Buyer};

/// The most reasons in one plan, beyond a few for each set of pods.
const MAX_REASONS: usize = 20_000;
const FEW: usize = 6;

/// Alike pods must be next to each other.
pub(super) fn explain(buyer: &mut Buyer, pods: &[PodId]) -> Vec<Unschedulable> {
    let (view, sim) = (buyer.view, &mut *buyer.sim);
    let keyed: Vec<_> = pods.iter().map(|pod| (sim.profile(*pod), *pod)).collect();
    let sets: Vec<_> = keyed.chunk_by(|a, b| a.0 == b.0).collect();
    let skips: Vec<_> = (0..view.groups.len()).map(|group| buyer.market.refusal(view, group)).collect();
    let shown = (MAX_REASONS / sets.len().max(1)).max(FEW).min(view.groups.len());
    let explain_set = |set: &[(_, PodId)]| {
        let sample = set[0].1;
        let mut groups: Vec<usize> = (0..view.groups.len()).collect();
        if shown < groups.len() {
            // The groups that would take the pod, if only they could grow, are the ones worth naming.
            groups.sort_by_cached_key(|group| skips[*group].is_none() || !sim.suits(sample, ShapeId(*group)));
        }
        let reason = |index: usize| {
            let group = &view.groups[index];
            let skip_decides =
                group.new_node.is_err() || (group.skip.is_some() && !view.config.scale_up.simulate_skipped_groups);
            let refusal = if skip_decides { None } else { sim.refusal_on_new(sample, ShapeId(index)) };
            let why = refusal.map(NoScaleUp::Refused).or_else(|| skips[index].clone().map(NoScaleUp::Skipped))?;
            Some(GroupReason { group: group.id().clone(), why })
        };
        let reasons = groups.into_iter().take(shown).filter_map(reason).collect();
        let pods = set.iter().map(|(_, pod)| sim.pod(*pod).into()).collect();
        Unschedulable { pods, reasons, more_groups: (view.groups.len() - shown) as u32 }
    };
    sets.into_iter().map(explain_set).collect()
}
