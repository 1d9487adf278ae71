//! YAML as kubectl reads it: version 1.1, with keys as text, and the last of two equal keys winning.

use std::{fmt, io::Read};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Options, UserMessageFormatter, options::NonFiniteFloatPolicy};

use crate::input::FileKind;

const MAX_DEPTH: usize = 100;
/// Below the top of the kinds that we read, these fields are text, or collections of text.
const TEXTS: [&str; 4] = ["name", "namespace", "nodeName", "value"];
const TEXT_COLLECTIONS: [&str; 5] = ["annotations", "labels", "matchLabels", "nodeSelector", "values"];

pub(crate) fn from_text<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str_with_options(text, options()).map_err(describe)
}

pub(crate) fn from_stream<T: DeserializeOwned>(stream: &mut dyn Read) -> Result<T, String> {
    serde_saphyr::from_reader_with_options(stream, options()).map_err(describe)
}

fn describe(error: serde_saphyr::Error) -> String {
    error.render_with_formatter(&UserMessageFormatter)
}

fn options() -> Options {
    // The input's size is limited already. The default limits on aliases stay, so that they cannot multiply it.
    let budget = serde_saphyr::budget! {
        max_depth: MAX_DEPTH,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
        max_reader_input_bytes: None,
        enforce_alias_anchor_ratio: false,
    };
    serde_saphyr::options! {
        budget: budget,
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        legacy_octal_numbers: true,
        null_as_string: true,
        ignore_binary_tag_for_string: true,
    }
}

/// Reads a YAML node as JSON. Where text is expected it is kept as written, so that the commit `8123e456` is not a
/// number, nor the country `no` a boolean.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Node {
    /// A whole object, and whether it is known to be of a kind that we read.
    Object {
        is_read: bool,
    },
    /// Within an object of such a kind.
    Known,
    Text,
    TextCollection,
    Unknown,
}

impl Node {
    pub fn object(kind: Option<&str>) -> Self {
        Self::Object { is_read: kind.is_some_and(FileKind::is_name_of_one) }
    }

    pub fn field_of(kind: Option<&str>) -> Self {
        Self::object(kind).field("")
    }

    fn field(self, key: &str) -> Self {
        match self {
            Self::Object { is_read: true } => Self::Known,
            Self::Known if TEXTS.contains(&key) => Self::Text,
            Self::Known if TEXT_COLLECTIONS.contains(&key) => Self::TextCollection,
            // The `nodeSelector` of a device is not a map of labels.
            Self::TextCollection if key == "nodeSelectorTerms" => Self::Known,
            // These belong to a driver, and may hold anything.
            Self::Known if key == "opaque" => Self::Unknown,
            _ => self.element(),
        }
    }

    fn element(self) -> Self {
        match self {
            Self::Known => Self::Known,
            Self::TextCollection => Self::Text,
            _ => Self::Unknown,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Node {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Self::Text => Option::<String>::deserialize(deserializer).map(Value::from),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Node {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// `replicas: 2.0` reaches the API server as 2.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let is_whole = value.fract() == 0.0 && value.abs() < 1e15;
        Ok(if is_whole { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(element) = elements.next_element_seed(self.element())? {
            list.push(element);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            let mut value = fields.next_value_seed(self.field(&key))?;
            match self {
                Self::Object { .. } if key == "kind" => self = Self::object(value.as_str()),
                Self::TextCollection if value.is_null() => value = "".into(),
                _ => {}
            }
            object.insert(key, value);
        }
        Ok(object.into())
    }
}
