//! Turns what was found out about ProvisioningRequests into updates of their status, and remembers it until they show.

use super::Entry;
use crate::{
    Finding, StatusUpdate,
    demand::Verdict,
    memory::{GivenBack, RequestsMemory},
    view::View,
};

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
        let Some(Verdict { finding, .. }) = entry.verdict() else { continue };
        request.failures += u32::from(entry.is_turned_down());
        let is_given_back = matches!(finding, Finding::GivenBack { .. });
        request.state(finding, view.now);
        if is_given_back {
            let until = view.now + view.config.nodes.provision_time;
            let orders = std::mem::take(&mut request.ordered);
            memory.given_back.extend(orders.into_iter().map(|(group, ordered)| GivenBack { group, ordered, until }));
        }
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
