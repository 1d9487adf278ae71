//! Makes a buffer's template say what its pods would really ask of a node.

use serde_json::{Map, Value, json};

use super::BufferController;
use crate::{Error, Permission, collection};

/// What a container needs to be valid, and what bears on where it fits. Its environment may hold secrets.
const CONTAINER_FIELDS: [&str; 5] = ["name", "image", "resources", "ports", "restartPolicy"];

impl BufferController {
    /// The pod that webhooks and LimitRanges would make of the template. Nothing is stored. `None` if the flags, the
    /// role or a full ResourceQuota leave the template as it is.
    pub(super) async fn admit(&self, namespace: &str, template: &Value) -> Result<Option<Value>, Error> {
        let create = Permission { verb: "create", resource: "pods", namespace, ..Permission::default() };
        if !self.admits_templates || !self.client.allows(create).await? {
            return Ok(None);
        }
        let mut spec = template["spec"].clone();
        // A StatefulSet's template mounts volumes that it does not list.
        for container in containers(&mut spec) {
            container.retain(|field, _| field != "volumeMounts" && field != "volumeDevices");
        }
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": "capacitybuffer-dry-run",
                "labels": template["metadata"]["labels"],
                "annotations": template["metadata"]["annotations"],
            },
            "spec": spec,
        });
        match self.client.create(&format!("{}?dryRun=All", collection("v1", Some(namespace), "pods")), &pod).await {
            Err(error) if error.message.contains("exceeded quota") => Ok(None),
            outcome => outcome.map(Some).map_err(|error| error.context("a dry run of its pod failed")),
        }
    }
}

/// A pod or a template, without what ties it to one pod or has no bearing on scheduling.
pub(super) fn for_scheduling(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    for container in containers(&mut spec) {
        container.retain(|field, _| CONTAINER_FIELDS.contains(&field.as_str()));
    }
    if let Some(spec) = spec.as_object_mut() {
        for field in ["nodeName", "hostname", "ephemeralContainers", "schedulingGates"] {
            spec.remove(field);
        }
        if let Some(Value::Array(mut volumes)) = spec.remove("volumes") {
            // A ServiceAccount's token has another name in each pod.
            volumes.retain(|volume| volume["projected"].is_null());
            if !volumes.is_empty() {
                spec.insert("volumes".to_owned(), volumes.into());
            }
        }
    }
    json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": spec})
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Map<String, Value>> {
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(field, _)| *field == "containers" || *field == "initContainers");
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter_map(Value::as_object_mut)
}
