//! The snapshot file: all that a decision reads, and nothing more.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    Cloud, GroupSpec, HeadroomSpec, Kind, Time,
    decode::{self, Body, Decoded},
};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use crate::{Inventory, admission::Defaults, json};

pub(crate) const KIND: &str = "ClusterAutoscalerSnapshot";
const VERSION: u32 = 1;

/// A snapshot. Objects hold only the fields that decisions read: no environment, commands, images or Secrets.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Capture {
    kind: String,
    version: u32,
    /// The release that wrote it.
    release: String,
    pub time: Time,
    /// The flags that bear on plans, each with its values.
    pub flags: BTreeMap<String, Vec<String>>,
    pub node_groups: Vec<GroupSpec>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headroom: Vec<HeadroomSpec>,
    /// What is read of `--scheduler-config-file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_config: Option<serde_json::Value>,
    /// What the provider said, if there was one.
    pub cloud: Option<Cloud>,
    /// Kinds that the role could not read.
    forbidden: BTreeSet<Kind>,
    defaults: Defaults,
    objects: BTreeMap<Kind, Vec<Box<RawValue>>>,
    undecodable: Vec<Undecodable>,
}

/// What is known of an object that could not be decoded.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Undecodable {
    kind: Kind,
    namespace: String,
    name: String,
    node: Option<String>,
    provider_id: Option<String>,
    cause: String,
}

#[derive(Clone)]
pub(crate) enum Kept {
    Object(Box<RawValue>),
    Undecodable(Undecodable),
}

impl Kept {
    /// `None` for an object that plays no part.
    pub fn of(object: &Decoded, json: &str) -> Option<Self> {
        let Some(cause) = object.flaw.clone() else {
            let reduced = decode::reduce(object.kind, json).ok().filter(|_| object.body.is_some())?;
            return serde_json::value::to_raw_value(&reduced).ok().map(Self::Object);
        };
        Some(Self::Undecodable(Undecodable {
            kind: object.kind,
            namespace: object.key.namespace.to_string(),
            name: object.key.name.to_string(),
            node: object.node.as_deref().map(str::to_owned),
            provider_id: if let Some(Body::Node(node)) = &object.body {
                Some(node.provider_id.to_string())
            } else {
                None
            },
            cause,
        }))
    }
}

impl Capture {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        match json::parse(text)? {
            Header { version: 1..=VERSION } => json::parse(text),
            Header { version } => {
                Err(format!("the snapshot has version {version}; this release reads up to {VERSION}"))
            }
        }
    }
}

impl Inventory {
    /// The objects as a snapshot, whose public fields are for the caller to fill in. It is empty unless the inventory
    /// came from [`Inventory::keeping_objects`].
    pub fn capture(&self) -> Capture {
        let mut capture = Capture {
            kind: KIND.to_owned(),
            version: VERSION,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            forbidden: self.cluster.forbidden.clone(),
            defaults: self.defaults.clone(),
            ..Capture::default()
        };
        for ((kind, _), kept) in self.kept.iter().flatten() {
            match kept.clone() {
                Kept::Object(object) => capture.objects.entry(*kind).or_default().push(object),
                Kept::Undecodable(object) => capture.undecodable.push(object),
            }
        }
        capture
    }

    /// Takes the objects of a snapshot as they are.
    pub fn restore(&mut self, capture: &Capture) {
        for (kind, objects) in &capture.objects {
            objects.iter().for_each(|object| self.observe(*kind, object.get()));
        }
        for Undecodable { kind, namespace, name, node, provider_id, cause } in &capture.undecodable {
            // Labels that are not a map make it fail as the real object did.
            let metadata = json!({"namespace": namespace, "name": name, "labels": false});
            let json = json!({"metadata": metadata, "spec": {"nodeName": node, "providerID": provider_id}}).to_string();
            let object = Decoded { flaw: Some(cause.clone()), ..self.decode(*kind, &json) };
            self.store(object, &json);
        }
        self.whole = true;
        self.defaults = capture.defaults.clone();
        self.cluster.forbidden = capture.forbidden.clone();
    }
}
