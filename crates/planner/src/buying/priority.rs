//! The priority expander: a ConfigMap ranks groups by patterns on their ids.

use std::collections::BTreeMap;

use foldhash::HashSet;
use model::{ObjectKey, document, well_known::PRIORITY_CONFIG_MAP};
use regex_lite::Regex;

use crate::{
    Expander, PriorityProblem,
    index::{ByGroup, GroupIdx},
    view::View,
};

pub(super) struct Priorities {
    /// Each group's highest matching priority, or why there is no ranking.
    ranks: Result<ByGroup<Option<i64>>, PriorityProblem>,
    /// The groups that have been reported as matching no pattern.
    reported: HashSet<GroupIdx>,
}

impl Priorities {
    pub(super) fn read(view: &View) -> Self {
        let key = ObjectKey::new(view.config.namespace.clone(), PRIORITY_CONFIG_MAP);
        let ranks = match view.cluster.priorities.get(&key) {
            Some(text) => rank(view, text).map_err(|error| PriorityProblem::Invalid { error }),
            None => Err(PriorityProblem::Missing),
        };
        Self { ranks, reported: HashSet::default() }
    }

    /// Keeps the options of the highest priority. Without a ranking, or where nothing matches, every option stays.
    pub(super) fn narrow(&mut self, view: &View, options: &mut Vec<GroupIdx>, problems: &mut Vec<PriorityProblem>) {
        let mut report = |problem| {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        };
        let ranks = match &self.ranks {
            Ok(ranks) => ranks,
            Err(problem) => return report(problem.clone()),
        };
        for &group in options.iter().filter(|group| ranks[**group].is_none() && self.reported.insert(**group)) {
            report(PriorityProblem::GroupNotMatched { group: view.groups[group].id().clone() });
        }
        let best = options.iter().filter_map(|group| ranks[*group]).max();
        if best.is_none() {
            report(PriorityProblem::NoGroupMatched);
        }
        options.retain(|group| ranks[*group] == best);
    }
}

/// Each group's rank, if the priority expander is in use and has a ranking. A group that matches nothing ranks last.
pub(crate) fn ranks(view: &View) -> Option<ByGroup<Option<i64>>> {
    if view.config.scale_up.expanders.contains(&Expander::Priority) { Priorities::read(view).ranks.ok() } else { None }
}

fn rank(view: &View, text: &str) -> Result<ByGroup<Option<i64>>, String> {
    let priorities: BTreeMap<i64, Option<Vec<String>>> = document::parse(text)?;
    let mut ranks: ByGroup<Option<i64>> = view.groups.iter().map(|_| None).collect();
    for (priority, patterns) in priorities {
        for pattern in patterns.unwrap_or_default() {
            let regex = Regex::new(&pattern)
                .map_err(|error| format!("{priority}: the pattern {pattern:?} is invalid: {error}"))?;
            for (index, group) in view.groups.iter_enumerated() {
                if regex.is_match(group.id()) {
                    ranks[index] = Some(priority);
                }
            }
        }
    }
    Ok(ranks)
}
