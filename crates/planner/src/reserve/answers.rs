//! Turns what was found out about ProvisioningRequests into updates of their status, and remembers it until they show.

use std::time::Duration;

use super::Entry;
use crate::{Purpose, StatusUpdate, demand::Verdict, memory::RequestsMemory, view::View};

/// For how long a node that is given back may go without the usual wait.
const GIVING_BACK: Duration = Duration::from_secs(5 * 60);

pub(super) struct Answers {
    pub memory: RequestsMemory,
    pub updates: Vec<StatusUpdate>,
}

/// `verdicts` are those that needed no simulation.
pub(super) fn conclude(view: &View, verdicts: &[Verdict], entries: &[Entry]) -> Answers {
    let mut memory = view.memory.requests.clone();
    for verdict in verdicts {
        memory.of(&verdict.request).state(verdict.finding.clone(), view.now);
    }
    for entry in entries.iter().filter(|entry| entry.reserved.reservation.is_for_request()) {
        let Some(object) = &entry.status.object else { continue };
        let request = memory.of(object);
        for group in &entry.awaited_groups {
            request.ordered.entry(group.clone()).or_insert(view.now);
        }
        request.short_since = entry.is_short.then(|| request.short_since.unwrap_or(view.now));
        let Some(Verdict { finding, .. }) = entry.verdict() else { continue };
        if entry.is_turned_down() {
            request.failures += 1;
            request.vain_orders += u32::from(entry.status.purpose == Purpose::Order);
            request.ordered.clear();
        }
        request.state(finding, view.now);
        memory.given_back.extend(entry.given_back.iter().map(|node| (node.clone(), view.now + GIVING_BACK)));
    }

    let unwritten = memory.by_key.values().filter(|request| !request.unwritten.is_empty());
    let updates = unwritten
        .map(|request| StatusUpdate {
            object: request.object.clone(),
            statements: request.unwritten.clone(),
            used: None,
        })
        .collect();
    Answers { memory, updates }
}
