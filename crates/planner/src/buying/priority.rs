//! The priority expander: a ConfigMap ranks groups by patterns on their ids.

use std::collections::BTreeMap;

use model::{ObjectKey, document, well_known::PRIORITY_CONFIG_MAP};
use regex_lite::Regex;

use crate::{PriorityProblem, view::View};

/// Each group's highest matching priority, or why there is no ranking.
pub(super) struct Priorities(Result<Vec<Option<i64>>, PriorityProblem>);

impl Priorities {
    pub(super) fn read(view: &View) -> Self {
        let key = ObjectKey::new(view.config.namespace.clone(), PRIORITY_CONFIG_MAP);
        let text = view.cluster.priorities.get(&key).ok_or(PriorityProblem::Missing);
        Self(text.and_then(|text| rank(view, text).map_err(|error| PriorityProblem::Invalid { error })))
    }

    /// Without a ranking, or where nothing matches, every option stays.
    pub(super) fn narrow(&self, view: &View, options: &mut Vec<usize>, problems: &mut Vec<PriorityProblem>) {
        let mut report = |problem| {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        };
        let ranks = match &self.0 {
            Ok(ranks) => ranks,
            Err(problem) => return report(problem.clone()),
        };
        for &group in options.iter().filter(|group| ranks[**group].is_none()) {
            report(PriorityProblem::GroupNotMatched { group: view.groups[group].id().clone() });
        }
        let best = options.iter().filter_map(|group| ranks[*group]).max();
        if best.is_none() {
            report(PriorityProblem::NoGroupMatched);
        }
        options.retain(|group| ranks[*group] == best);
    }
}

fn rank(view: &View, text: &str) -> Result<Vec<Option<i64>>, String> {
    let priorities: BTreeMap<i64, Option<Vec<String>>> = document::parse(text)?;
    let mut ranks = vec![None; view.groups.len()];
    for (priority, patterns) in priorities {
        for pattern in patterns.unwrap_or_default() {
            let regex = Regex::new(&pattern)
                .map_err(|error| format!("{priority}: the pattern {pattern:?} is invalid: {error}"))?;
            let matching = ranks.iter_mut().zip(&view.groups).filter(|(_, group)| regex.is_match(group.id()));
            matching.for_each(|(rank, _)| *rank = Some(priority));
        }
    }
    Ok(ranks)
}
