//! Edits of JSON whose shape has not been checked yet.

use serde::Deserialize;
use serde_json::{Map, Value};

/// The value at a path, which is created as null if it is absent. `None` if something on the way is not an object,
/// which decoding will then report.
pub(crate) fn entry<'a>(object: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    path.iter().try_fold(object, |value, key| {
        if value.is_null() {
            *value = Map::new().into();
        }
        Some(value.as_object_mut()?.entry(*key).or_insert(Value::Null))
    })
}

pub(crate) fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    if let Some(place) = entry(object, path) {
        *place = value.into();
    }
}

pub(crate) fn set_default(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    if let Some(place) = entry(object, path).filter(|place| place.is_null()) {
        *place = value.into();
    }
}

/// Empty unless it is text.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty unless it is a list.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The error names the field.
pub(crate) fn typed<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// The error names the field, and no line, because the text is only a part of a file or was made from YAML.
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            let place = format!(" at line {} column {}", error.inner().line(), error.inner().column());
            error.to_string().trim_end_matches(&place).to_owned()
        })
    })
}
