//! Parts that many kinds share.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::{Interner, Labels, Name, Time};

/// Declares structs whose fields are all optional, in Kubernetes' spelling.
macro_rules! wire {
    ($(struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name {
            $(
                $(#[$attribute])*
                #[serde(deserialize_with = "super::meta::null_as_default")]
                pub $field: $type,
            )*
        }
    )*};
}
pub(super) use wire;

pub(super) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

pub(super) type TextMap = BTreeMap<String, String>;

wire! {
    struct Meta {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        #[serde(skip_serializing)]
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Timestamp>,
        deletion_timestamp: Option<Timestamp>,
        labels: TextMap,
        annotations: TextMap,
        owner_references: Vec<OwnerReference>,
    }
    struct OwnerReference {
        api_version: String,
        kind: String,
        name: String,
        uid: String,
        controller: bool,
    }
    struct Condition {
        r#type: String,
        status: String,
        reason: Option<String>,
        /// It is free text, so a snapshot leaves it out.
        #[serde(skip_serializing)]
        message: Option<String>,
    }
}

impl Meta {
    pub(super) fn asks_for_gang(&self) -> bool {
        self.annotation(crate::well_known::VOLCANO_MINIMUM).and_then(|text| text.parse::<u32>().ok()) > Some(1)
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub(super) fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub(super) fn uid(&self) -> Name {
        self.uid.as_deref().unwrap_or_default().into()
    }

    pub(super) fn created(&self) -> Time {
        self.creation_timestamp.map_or(Time(0), |time| time.0)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Timestamp(pub Time);

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}

pub(super) fn labels(map: &TextMap, interner: &mut Interner) -> Labels {
    map.iter().map(|(key, value)| (interner.name(key), interner.name(value))).collect()
}

pub(super) fn names(texts: &[String], interner: &mut Interner) -> Vec<Name> {
    texts.iter().map(|text| interner.name(text)).collect()
}

pub(super) fn non_empty(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// Removes nulls, empty lists, and annotations that no decision reads.
pub(super) fn strip(value: &mut Value) {
    const READ: &[&str] = &[
        crate::well_known::CONSUMES_REQUEST,
        crate::well_known::VOLCANO_GROUP,
        crate::well_known::VOLCANO_MINIMUM,
        crate::well_known::DO_NOT_DISRUPT,
        crate::well_known::MAX_REPLICAS,
        crate::well_known::POD_CLAIM_NAME,
        crate::well_known::EXTENDED_RESOURCE_CLAIM,
        "cluster-autoscaler.kubernetes.io/",
        "kubernetes.io/config.mirror",
        "kubernetes.io/config.source",
        "pv.kubernetes.io/bind-completed",
        "volume.kubernetes.io/selected-node",
        "volume.beta.kubernetes.io/storage-class",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(strip),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && field.as_array().is_none_or(|items| !items.is_empty()));
            if let Some(Value::Object(annotations)) = fields.get_mut("annotations") {
                annotations.retain(|key, _| READ.iter().any(|read| key.contains(read)));
            }
            fields.values_mut().for_each(strip);
        }
        _ => {}
    }
}
