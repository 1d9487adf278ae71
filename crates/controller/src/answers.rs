//! Writes a plan's answers to ProvisioningRequests, CapacityBuffers and CapacityQuotas, and deletes outdated requests.
//!
//! Every plan repeats what the watches do not show yet, so a write that fails or is left out needs no queue.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use cluster::ApiError;
use futures::FutureExt;
use model::{Kind, Name, ObjectRef, StatusChange, format_amount};
use planner::{Plan, StatusUpdate};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use crate::{decisions::Work, kubernetes::ClusterAccess};

/// So many objects are written to at once. They share the client's rate limit with drains.
const AT_ONCE: usize = 4;
/// The most objects that one plan starts on.
const MAX_PER_PLAN: usize = 128;
/// How long an object is left alone after a write that failed.
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const AFTER_REFUSAL: Duration = Duration::from_secs(60);

pub(crate) struct Answerer<'a> {
    cluster: ClusterAccess<'a>,
    turns: tokio::sync::Semaphore,
    /// The uids of the objects that are being written to, or left alone.
    busy: RefCell<BTreeSet<Name>>,
    /// The object whose failure is in the log, for each kind of write. Others fail in silence until it succeeds.
    failing: RefCell<BTreeMap<(Kind, Verb), Name>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Update,
    Delete,
}

impl<'a> Answerer<'a> {
    pub(crate) fn new(cluster: ClusterAccess<'a>) -> Self {
        let turns = tokio::sync::Semaphore::new(AT_ONCE);
        Self { cluster, turns, busy: RefCell::default(), failing: RefCell::default() }
    }

    pub(crate) fn start<'w>(&'w self, plan: &Plan, work: &mut Work<'w>) {
        let updates = plan.status_updates.iter().map(|update| (&update.object, Some(update)));
        let all = updates.chain(plan.outdated_requests.iter().map(|object| (object, None)));
        let uids: BTreeSet<&Name> = all.clone().map(|(object, _)| &object.uid).collect();
        self.failing.borrow_mut().retain(|_, uid| uids.contains(uid));

        let free = all.filter(|(object, _)| self.busy.borrow_mut().insert(object.uid.clone()));
        for (object, update) in free.take(MAX_PER_PLAN) {
            work.push(self.write(object.clone(), update.map(change_of)).boxed_local());
        }
    }

    /// Without a change, the object is deleted.
    async fn write(&self, object: ObjectRef, change: Option<StatusChange>) {
        let turn = self.turns.acquire().await;
        let (verb, outcome) = match &change {
            Some(change) => (Verb::Update, self.cluster.change_status(change).await),
            None => (Verb::Delete, self.cluster.delete_object(&object).await),
        };
        drop(turn);
        if let Err(error) = outcome {
            self.failing.borrow_mut().entry((object.kind, verb)).or_insert_with(|| {
                tracing::warn!("{error}");
                object.uid.clone()
            });
            sleep(if matches!(error, ApiError::Forbidden(_)) { AFTER_REFUSAL } else { AFTER_FAILURE }).await;
        }
        self.busy.borrow_mut().remove(&object.uid);
    }
}

fn change_of(update: &StatusUpdate) -> StatusChange {
    let conditions = update.statements.iter().map(|it| it.condition(report::words::finding(&it.finding).into()));
    let mut fields = Map::new();
    if let Some(used) = &update.used {
        let amounts =
            used.iter().map(|(resource, amount)| (resource.to_string(), format_amount(resource, *amount).into()));
        fields.insert("used".to_owned(), json!({"resources": amounts.collect::<Map<String, Value>>()}));
    }
    StatusChange { object: update.object.clone(), conditions: conditions.collect(), fields }
}
