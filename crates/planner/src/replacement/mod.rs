//! Replaces nodes by others, for a cause: buy, wait until the new nodes are ready, check again, then drain.
//!
//! One replacement is under way at a time. [`advance`] takes it further before scale-down searches, since it has first
//! claim on its nodes and on room. If there is none it begins a [`retirement`], for the same reason. [`propose`] looks
//! for a cheaper set afterwards, among the nodes that stay.

mod advance;
mod cheaper;
mod propose;
mod retirement;

pub(crate) use advance::advance;
pub(crate) use propose::propose;

use crate::{
    DailyWindow, ReplacementStatus, Retirement, Retiring, ScaleUp, Stay, Wait,
    disruption::{Departure, Screen, Screening},
    index::{ByNode, NodeIdx},
    memory::{ReplacementCause, ReplacementMemory},
    view::View,
};

/// What replacement decided.
#[derive(Default)]
pub(crate) struct Replacing {
    /// `None` if nothing is proposed or under way.
    pub status: Option<ReplacementStatus>,
    /// The cause of the replacement in `status`.
    cause: ReplacementCause,
    /// Every node that is due for retirement.
    pub retiring: Vec<Retiring>,
    pub scale_ups: Vec<ScaleUp>,
    /// The old nodes whose drain begins now.
    pub departures: Vec<Departure>,
    /// The old nodes that wait for the new ones.
    waiting: Vec<NodeIdx>,
    /// The nodes of the groups that were bought from. Any of them may be one of the new ones.
    reserved: Vec<NodeIdx>,
    /// What takes the place of [`Memory::replacements`](crate::Memory).
    pub memory: ReplacementMemory,
}

/// Whether this phase can have anything to do.
pub(crate) fn is_in_use(view: &View) -> bool {
    view.config.consolidation.is_some() || view.memory.replacements.active.is_some() || retirement::is_in_use(view)
}

/// Consolidation replaces a node however well it is used, so the threshold is not what keeps one that is protected.
pub(crate) fn name_what_binds(view: &View, stays: &mut ByNode<Option<Stay>>) {
    if !view.config.consolidation.as_ref().is_some_and(|config| cheaper::is_search_due(view, config)) {
        return;
    }
    let mut screen = Screen::new(view);
    for (node, stay) in stays.iter_mut_enumerated() {
        if matches!(stay, Some(Stay::Utilized { .. }))
            && let Err(protection) = screen.test_for_consolidation(node)
        {
            *stay = Some(protection);
        }
    }
}

/// Why `count` more nodes may not be replaced now, by the hours and the hourly cap that all causes share.
fn pace_wait(
    view: &View,
    memory: &ReplacementMemory,
    hours: &[DailyWindow],
    max_per_hour: Option<u32>,
    count: usize,
) -> Option<Wait> {
    if !hours.is_empty() && !hours.iter().any(|window| window.contains(view.now)) {
        return Some(Wait::Hours);
    }
    let replaced_lately: u32 = memory.recent.iter().map(|past| past.nodes).sum();
    match max_per_hour {
        Some(max) if replaced_lately + count as u32 > max => Some(Wait::HourlyCap { max }),
        _ => None,
    }
}

impl Replacing {
    /// Takes `status` if it tells of a retirement, which a plan keeps apart from consolidation.
    pub(crate) fn take_retirement(&mut self) -> Option<Retirement> {
        let ReplacementCause::Retirement(cause) = self.cause else { return None };
        Some(Retirement { cause, status: self.status.take()? })
    }

    /// Takes the nodes that this replacement has a claim on out of scale-down's reach.
    pub(crate) fn withhold_nodes(&self, mut screening: Screening) -> Screening {
        for &node in &self.waiting {
            screening.stays[node] = Some(Stay::HeldForReplacement);
        }
        for &node in &self.reserved {
            screening.stays[node].get_or_insert(Stay::HeldForReplacement);
        }
        screening.candidates.retain(|candidate| {
            let departs = self.departures.iter().any(|departure| departure.candidate.node == candidate.node);
            !departs && screening.stays[candidate.node].is_none()
        });
        screening
    }
}
