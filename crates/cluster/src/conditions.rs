//! Writes conditions and other fields into the status of a custom resource.

use model::{Condition, ObjectRef, StatusChange};
use serde_json::{Value, json};

use crate::{Client, Error, source::served_paths};

/// The API's limit is 32 KiB. A message may quote what a user wrote.
const MAX_MESSAGE_CHARS: usize = 4000;

impl Client {
    /// Sends no update if the status says all that already, or if the object is gone or replaced.
    pub(crate) async fn write_status(&self, change: &StatusChange) -> Result<(), Error> {
        let ObjectRef { kind, key, uid } = &change.object;
        let edit = |object: &mut Value| Ok(object["metadata"]["uid"] == **uid && apply(change, &mut object["status"]));
        for path in served_paths(&change.object) {
            let found = self.modify_through(&path, &format!("{path}/status"), edit).await;
            if found.map_err(|error| error.context(format_args!("cannot write the status of {kind} {key}")))?.is_some()
            {
                break;
            }
        }
        Ok(())
    }

    /// Whether the cluster has the kind's CRD, in a version that we know. It needs no permission.
    pub async fn serves(&self, kind: model::Kind) -> Result<bool, Error> {
        for version in crate::source::versions(kind) {
            let root = if kind.group().is_empty() { "api" } else { "apis" };
            let index = self.get(&format!("/{root}/{version}")).await?.unwrap_or_default();
            if index["resources"].as_array().into_iter().flatten().any(|resource| resource["name"] == kind.plural()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns whether anything changed.
fn apply(change: &StatusChange, status: &mut Value) -> bool {
    let mut fields = status.as_object().cloned().unwrap_or_default();
    for (name, value) in &change.fields {
        if value.is_null() {
            fields.remove(name);
        } else {
            fields.insert(name.clone(), value.clone());
        }
    }
    let mut conditions = status["conditions"].as_array().cloned().unwrap_or_default();
    for condition in &change.conditions {
        match conditions.iter_mut().find(|stored| stored["type"] == *condition.name) {
            Some(stored) => *stored = encode(condition),
            None => conditions.push(encode(condition)),
        }
    }
    fields.insert("conditions".to_owned(), conditions.into());
    let before = std::mem::replace(status, fields.into());
    before != *status
}

fn encode(condition: &Condition) -> Value {
    json!({
        "type": condition.name,
        "status": if condition.is_true { "True" } else { "False" },
        "reason": condition.reason,
        "message": condition.message.chars().take(MAX_MESSAGE_CHARS).collect::<String>(),
        "lastTransitionTime": condition.since.to_string(),
    })
}
