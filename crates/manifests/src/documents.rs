//! Cuts a file's text into documents, and turns those in YAML into JSON.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, value::RawValue};

const MAX_YAML_DEPTH: usize = 100;
/// The lines between which `kubectl cluster-info dump` prints a container's log.
const LOG_START: &str = "==== START logs for container ";
const LOG_END: &str = "==== END logs for container ";

pub(crate) struct Document<'a> {
    pub json: Cow<'a, str>,
    /// As it was written.
    text: &'a str,
    lines_before: usize,
}

impl Document<'_> {
    pub fn line(&self) -> usize {
        self.lines_before + 1
    }

    /// The text as it was written, behind blank lines so that errors give the file's line numbers.
    pub fn in_place(&self) -> String {
        "\n".repeat(self.lines_before) + self.text
    }
}

/// Logs become blank lines, and every line ends with a line feed.
pub(crate) fn cleaned(text: &str) -> Cow<'_, str> {
    if text.contains('\r') && !text.contains('\n') {
        return text.replace('\r', "\n").into();
    }
    if !text.contains(LOG_START) {
        return text.into();
    }
    let mut in_log = false;
    let lines = text.split_inclusive('\n').map(|line| {
        in_log |= line.starts_with(LOG_START);
        let kept = if in_log { "\n" } else { line };
        in_log &= !line.contains(LOG_END);
        kept
    });
    lines.collect::<String>().into()
}

/// Empty documents are left out.
pub(crate) fn documents(text: &str) -> Result<Vec<Document<'_>>, String> {
    let mut documents = Vec::new();
    for (lines_before, part) in parts(text) {
        let opening = part.trim_start().strip_prefix(['{', '[']).map(str::trim_start);
        let as_json = opening.is_some_and(|rest| rest.starts_with(['"', '{'])).then(|| json_values(part, lines_before));
        match as_json {
            Some(Ok(values)) => documents.extend(values),
            // Comments and trailing commas make it YAML. A large file has neither, and was cut short.
            Some(Err(error)) if part.len() as u64 > model::document::MAX_CONFIG_BYTES => return Err(error),
            Some(Err(error)) => documents.extend(yaml_value(part, lines_before).map_err(|_| error)?),
            None => documents.extend(yaml_value(part, lines_before)?),
        }
    }
    Ok(documents)
}

/// The text between `---` lines, each part with the number of lines before it.
fn parts(text: &str) -> Vec<(usize, &str)> {
    let (mut parts, mut start, mut lines_before, mut offset) = (Vec::new(), 0, 0, 0);
    for (number, line) in text.split_inclusive('\n').enumerate() {
        if line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
            parts.push((lines_before, &text[start..offset]));
            (start, lines_before) = (offset + "---".len(), number);
        }
        offset += line.len();
    }
    parts.push((lines_before, &text[start..]));
    let is_blank = |line: &str| line.trim().is_empty() || line.trim_start().starts_with(['#', '%']);
    parts.retain(|(_, part)| !part.split(['\n', '\r']).all(is_blank));
    parts
}

fn json_values(part: &str, mut lines_before: usize) -> Result<Vec<Document<'_>>, String> {
    let first_line = lines_before;
    let (mut stream, mut documents) = (serde_json::Deserializer::from_str(part).into_iter::<&RawValue>(), Vec::new());
    let mut start = 0;
    while let Some(value) = stream.next() {
        let json = value.map(RawValue::get).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            format!("not valid JSON: {cause} at line {}, column {}", first_line + error.line(), error.column())
        })?;
        let next_start = stream.byte_offset() - json.len();
        lines_before += part[start..next_start].matches('\n').count();
        start = next_start;
        documents.push(Document { json: json.into(), text: json, lines_before });
    }
    Ok(documents)
}

fn yaml_value(text: &str, lines_before: usize) -> Result<Option<Document<'_>>, String> {
    let document = Document { json: Cow::default(), text, lines_before };
    let Some(object) = parse_yaml(text).or_else(|_| parse_yaml(&document.in_place()))? else { return Ok(None) };
    let json = serde_json::to_string(&object).map_err(|error| error.to_string())?;
    Ok(Some(Document { json: json.into(), ..document }))
}

fn parse_yaml(text: &str) -> Result<Option<YamlObject>, String> {
    // The input's size is limited already. The default limits on aliases stay, so that they cannot multiply it.
    let budget = serde_saphyr::budget! {
        max_depth: MAX_YAML_DEPTH,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false, strict_booleans: true };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| error.to_string().replace("expected mapping start", "expected an object in YAML or JSON"))
}

/// A list's items become text one by one, since as one tree they would take many times the file's size.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a Kubernetes object, with apiVersion and kind")]
struct YamlObject {
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Item>>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

#[derive(Serialize)]
struct Item(Box<RawValue>);

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::value::to_raw_value(&Value::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}
