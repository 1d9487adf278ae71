//! Reads and restarts the rollout of a Deployment.

use model::{ObjectKey, well_known::RESTARTED_AT};
use serde_json::{Value, json};

use crate::{Client, Error, Rollout, RolloutEdit, escape};

pub(crate) async fn edit(client: &Client, key: &ObjectKey, edit: RolloutEdit<'_>) -> Result<Option<Rollout>, Error> {
    let path = format!("/apis/apps/v1/namespaces/{}/deployments/{}", escape(&key.namespace), escape(&key.name));
    let outcome = client.modify(&path, |deployment| {
        let before = rollout_of(deployment);
        let mut after = before.clone();
        edit(&mut after);
        if after.restarted_at == before.restarted_at {
            return Ok(false);
        }
        let metadata = deployment.pointer_mut("/spec/template/metadata").and_then(Value::as_object_mut);
        let annotations =
            metadata.and_then(|metadata| metadata.entry("annotations").or_insert(json!({})).as_object_mut());
        let annotations = annotations.ok_or_else(|| Error::new("its pod template is malformed"))?;
        match after.restarted_at {
            Some(time) => annotations.insert(RESTARTED_AT.to_owned(), time.into()),
            None => annotations.remove(RESTARTED_AT),
        };
        Ok(true)
    });
    Ok(outcome.await?.as_ref().map(rollout_of))
}

fn rollout_of(deployment: &Value) -> Rollout {
    let spec = &deployment["spec"];
    let status = &deployment["status"];
    let is_at_rest = spec["paused"] != true
        && status["observedGeneration"] == deployment["metadata"]["generation"]
        && [&spec["replicas"], &status["replicas"], &status["updatedReplicas"]].iter().all(|count| **count == 1);
    // Of one replica, the surge is rounded up and the unavailable share down.
    let limits = &spec["strategy"]["rollingUpdate"];
    let starts_successor_first = share_of_one(&limits["maxSurge"]).is_some_and(|share| share > 0.0)
        && share_of_one(&limits["maxUnavailable"]).is_some_and(|share| share < 1.0);
    // An operator that owns it would write its own pod template back.
    let owners = deployment["metadata"]["ownerReferences"].as_array();
    let is_owned = owners.into_iter().flatten().any(|owner| owner["controller"] == true);
    Rollout {
        can_surge: is_at_rest && starts_successor_first && !is_owned,
        restarted_at: spec["template"]["metadata"]["annotations"][RESTARTED_AT].as_str().map(str::to_owned),
    }
}

/// A number of pods or a percentage.
fn share_of_one(limit: &Value) -> Option<f64> {
    match limit.as_str() {
        Some(text) => text.strip_suffix('%')?.parse().ok().map(|percent: f64| percent / 100.0),
        None => limit.as_f64(),
    }
}
