//! What is known about ProvisioningRequests beyond their conditions. None of it is saved: after a restart a request is
//! answered again, its pauses start short, and what it gives back goes at the usual pace.

use std::collections::BTreeMap;

use model::{Cluster, Condition, Conditions, Name, ObjectKey, ObjectRef, ProvisioningRequest, Time};

use super::Shift;
use crate::{Finding, Statement};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RequestsMemory {
    pub by_key: BTreeMap<ObjectKey, RequestMemory>,
    /// The nodes that came for an order that the cloud did not complete, each with how long it waits for no timer.
    pub given_back: BTreeMap<Name, Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RequestMemory {
    pub object: ObjectRef,
    /// What we have decided and the watch has not shown yet. It counts as if it were written.
    pub unwritten: Vec<Statement>,
    /// How often there was no room for it.
    pub failures: u32,
    /// Since when it has been waiting for machines of each group.
    pub ordered: BTreeMap<Name, Time>,
    /// Since when its order has been short, through no fault of the cloud.
    pub short_since: Option<Time>,
    /// How many orders for it came to nothing.
    pub vain_orders: u32,
}

impl RequestsMemory {
    /// Forgets the requests that have gone, and the statements that show.
    pub(crate) fn follow(&mut self, cluster: &Cluster, now: Time) {
        self.given_back.retain(|_, until| now < *until);
        self.by_key.retain(|key, memory| {
            let Some(request) = cluster.requests.get(key) else { return false };
            memory.unwritten.retain(|statement| !shows(&request.conditions, statement));
            request.uid == memory.object.uid
        });
    }

    pub(crate) fn of(&mut self, object: &ObjectRef) -> &mut RequestMemory {
        self.by_key.entry(object.key.clone()).or_insert_with(|| RequestMemory {
            object: object.clone(),
            unwritten: Vec::new(),
            failures: 0,
            ordered: BTreeMap::new(),
            short_since: None,
            vain_orders: 0,
        })
    }

    /// The request's conditions once all that we have decided is written.
    pub(crate) fn conditions_of(&self, key: &ObjectKey, request: &ProvisioningRequest) -> Conditions {
        let mut conditions = request.conditions.clone();
        for statement in self.by_key.get(key).into_iter().flat_map(|memory| &memory.unwritten) {
            conditions.set(statement.condition(Name::default()));
        }
        conditions
    }

    pub(crate) fn failures_of(&self, key: &ObjectKey) -> u32 {
        self.by_key.get(key).map_or(0, |memory| memory.failures)
    }
}

impl RequestMemory {
    pub(crate) fn state(&mut self, finding: Finding, now: Time) {
        self.unwritten.retain(|earlier| earlier.finding.condition().name != finding.condition().name);
        self.unwritten.push(finding.stated_at(now));
    }
}

impl Statement {
    /// As it is written to an object.
    pub fn condition(&self, message: Name) -> Condition {
        let words = self.finding.condition();
        Condition {
            name: words.name.into(),
            is_true: words.is_true,
            reason: words.reason.into(),
            message,
            since: self.since,
        }
    }
}

/// One failed try differs from the last only in its time, from which the next pause runs.
fn shows(conditions: &Conditions, statement: &Statement) -> bool {
    let words = statement.finding.condition();
    statement.finding.is_among(conditions)
        && (words.is_true || conditions.get(words.name).is_some_and(|stored| stored.since >= statement.since))
}

/// Its other times are compared with the API server's.
impl Shift for RequestsMemory {
    fn shift_by(&mut self, millis: i64) {
        self.given_back.shift_by(millis);
        for request in self.by_key.values_mut() {
            request.ordered.shift_by(millis);
            request.short_since.shift_by(millis);
        }
    }
}
