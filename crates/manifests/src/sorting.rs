//! Tells what an object is, and keeps no more of it than is needed.

use model::{Kind, decode, well_known::PRIORITY_CONFIG_MAP};
use serde::Deserialize;
use serde_json::Value;

use crate::input::FileKind;

/// Nobody expects these to play a part, so passing them over gets no note.
const COMPANION_KINDS: [&str; 9] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "Event",
    "Ingress",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
];
/// Lists and maps that make up most of a dump, and that nothing reads.
const BULK: [&str; 10] = [
    "args",
    "command",
    "env",
    "envFrom",
    "images",
    "livenessProbe",
    "managedFields",
    "readinessProbe",
    "startupProbe",
    "volumeMounts",
];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// A custom resource with one of these in its `spec` probably stands for pods.
const SIGNS_OF_PODS: [&str; 8] =
    ["containers", "container", "image", "imageName", "instances", "replicas", "requests", "podTemplate"];

pub(crate) enum Sorted {
    Read {
        kind: FileKind,
        json: Box<str>,
        /// A pod that a cluster has admitted and bound, so that nothing is left to do to it.
        is_settled: bool,
    },
    /// Of a kind that plays no part, as `Kind (apiVersion)`.
    Ignored(String),
    /// Likewise, but it probably makes pods. As `Kind name`.
    MakesPods(String),
    Nothing,
    /// A list, or something that does not say what it is.
    Unsorted(Box<str>),
}

/// What a list says about its items.
#[derive(Clone, Copy, Default)]
pub(crate) struct ListType<'a> {
    pub api_version: Option<&'a str>,
    pub item_kind: Option<&'a str>,
}

impl<'a> ListType<'a> {
    pub fn of(api_version: Option<&'a str>, kind: &'a str) -> Self {
        let item_kind = kind.strip_suffix("List").filter(|kind| !kind.is_empty());
        Self { api_version: item_kind.and(api_version), item_kind }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Type {
    api_version: Option<String>,
    kind: Option<String>,
}

pub(crate) fn sort(json: &str, list: ListType) -> Sorted {
    let unsorted = || Sorted::Unsorted(json.into());
    let Ok(own) = serde_json::from_str::<Type>(json) else { return unsorted() };
    let Some(name) = own.kind.as_deref().or(list.item_kind) else { return unsorted() };
    let Some(api_version) = own.api_version.as_deref().or(list.api_version) else { return unsorted() };
    match FileKind::identify(api_version, name) {
        Some(FileKind::Read(Kind::ConfigMap)) if !json.contains(PRIORITY_CONFIG_MAP) => Sorted::Nothing,
        Some(kind) => keep(kind, json),
        None if name.ends_with("List") => unsorted(),
        None if COMPANION_KINDS.contains(&name) && is_built_in(api_version) => Sorted::Nothing,
        None => {
            let object: Value = serde_json::from_str(json).unwrap_or_default();
            if !is_built_in(api_version) && has_sign_of_pods(&object["spec"]) || is_old_workload(api_version, name) {
                return Sorted::MakesPods(format!("{name} {}", object["metadata"]["name"].as_str().unwrap_or("?")));
            }
            Sorted::Ignored(format!("{name} ({api_version})"))
        }
    }
}

fn is_built_in(api_version: &str) -> bool {
    api_version.split_once('/').is_none_or(|(group, _)| !group.contains('.') || group.ends_with(".k8s.io"))
}

fn is_old_workload(api_version: &str, kind: &str) -> bool {
    api_version == "extensions/v1beta1" && ["DaemonSet", "Deployment", "ReplicaSet"].contains(&kind)
}

fn has_sign_of_pods(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| SIGNS_OF_PODS.contains(&key.as_str()) || has_sign_of_pods(field))
        }
        Value::Array(items) => items.iter().any(has_sign_of_pods),
        _ => false,
    }
}

/// What cannot be parsed is kept as it is, for the message that decoding gives.
fn keep(kind: FileKind, json: &str) -> Sorted {
    // A pod's ephemeral volumes may need their claims made.
    if kind == FileKind::Read(Kind::Pod)
        && json.contains("\"phase\"")
        && !json.contains("\"ephemeral\"")
        && let Ok(pod) = decode::reduce(Kind::Pod, json)
        && pod["spec"]["nodeName"].is_string()
        && pod["metadata"]["name"].is_string()
        && (json.contains("\"priority\"") || !json.contains("\"priorityClassName\""))
    {
        return Sorted::Read { kind, json: pod.to_string().as_str().into(), is_settled: true };
    }
    let json = match serde_json::from_str(json) {
        Ok(mut object) => {
            drop_bulk(&mut object);
            object.to_string().as_str().into()
        }
        Err(_) => json.into(),
    };
    Sorted::Read { kind, json, is_settled: false }
}

fn drop_bulk(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            // A label may be called `env` too, but it is text.
            fields.retain(|key, field| key != LAST_APPLIED && (field.is_string() || !BULK.contains(&key.as_str())));
            fields.values_mut().for_each(drop_bulk);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_bulk),
        _ => {}
    }
}
