//! Reads the documents of a stream as JSON. A list's items are sorted as they pass, so a dump is never held whole.

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, BufReader, Read},
};

use model::document::MAX_CONFIG_BYTES;
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    parts::Parts,
    sorting::{ListType, Sorted, sort},
    yaml::{self, Node},
};

const NOT_AN_OBJECT: &str = "expected an object in YAML or JSON";

pub(crate) struct Document<'a> {
    pub content: Content,
    /// As it was written, unless it is too large to hold.
    text: Option<&'a str>,
    lines_before: usize,
}

#[derive(Default)]
pub(crate) struct Content {
    /// An object, without its `items` if those are set.
    pub json: String,
    pub items: Option<Vec<Sorted>>,
    /// As when two manifests lack the `---` between them.
    pub repeats_kind: bool,
}

impl Document<'_> {
    pub fn line(&self) -> usize {
        self.lines_before + 1
    }

    /// The text as it was written, behind blank lines so that errors give the file's line numbers.
    pub fn in_place(&self) -> String {
        in_place(self.text.unwrap_or(&self.content.json), self.lines_before)
    }
}

fn in_place(text: &str, lines_before: usize) -> String {
    "\n".repeat(lines_before) + text
}

type Sink<'s> = dyn FnMut(Document) -> Result<(), String> + 's;

/// Hands over each document of UTF-8 text. Empty ones are left out.
pub(crate) fn read_documents(source: &mut dyn Read, take: &mut Sink) -> Result<(), String> {
    let mut parts = Parts::new(source).map_err(|error| error.to_string())?;
    let mut next = Some(0);
    while let Some(lines_before) = next {
        let mut start = Vec::new();
        parts.by_ref().take(MAX_CONFIG_BYTES).read_to_end(&mut start).map_err(|error| error.to_string())?;
        if (start.len() as u64) < MAX_CONFIG_BYTES {
            read_small_part(&model::document::text(&start)?, lines_before, take)?;
        } else {
            let is_json = looks_like_json(&start);
            read_large_part(&mut io::Cursor::new(start).chain(&mut parts), is_json, lines_before, take)?;
        }
        next = parts.next_part();
    }
    Ok(())
}

fn looks_like_json(text: &[u8]) -> bool {
    let mut signs = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!((signs.next(), signs.next()), (Some(b'{' | b'['), Some(b'"' | b'{')))
}

fn read_small_part(text: &str, lines_before: usize, take: &mut Sink) -> Result<(), String> {
    if text.split(['\n', '\r']).all(|line| line.trim().is_empty() || line.trim_start().starts_with(['#', '%'])) {
        return Ok(());
    }
    let mut json_error = None;
    if looks_like_json(text.as_bytes()) {
        match json_values(text, lines_before) {
            Ok(documents) => return documents.into_iter().try_for_each(take),
            // Comments and trailing commas make it YAML.
            Err(error) => json_error = Some(error),
        }
    }
    match yaml::from_text::<FromYaml>(text) {
        Ok(FromYaml(None)) => Ok(()),
        Ok(FromYaml(Some(content))) => take(Document { content, text: Some(text), lines_before }),
        Err(error) if error == NOT_AN_OBJECT => Err(format!("{error} at line {}", lines_before + 1)),
        Err(error) => {
            let placed = || yaml::from_text::<FromYaml>(&in_place(text, lines_before)).err();
            Err(json_error.or_else(placed).unwrap_or(error))
        }
    }
}

fn json_values(part: &str, mut lines_before: usize) -> Result<Vec<Document<'_>>, String> {
    let first_line = lines_before;
    let mut stream = serde_json::Deserializer::from_str(part).into_iter::<&RawValue>();
    let mut documents = Vec::new();
    let mut start = 0;
    while let Some(value) = stream.next() {
        let json = value.map(RawValue::get).map_err(|error| describe_json_error(&error, first_line))?;
        let next_start = stream.byte_offset() - json.len();
        lines_before += part[start..next_start].matches('\n').count();
        start = next_start;
        let content = Content { json: json.to_owned(), ..Content::default() };
        documents.push(Document { content, text: Some(json), lines_before });
    }
    Ok(documents)
}

fn read_large_part(part: &mut dyn Read, is_json: bool, lines_before: usize, take: &mut Sink) -> Result<(), String> {
    let mut take = |content: Option<Content>| match content {
        Some(content) => take(Document { content, text: None, lines_before }),
        None => Ok(()),
    };
    if !is_json {
        // Blank lines in front give an error the file's line numbers.
        let FromYaml(content) = yaml::from_stream(&mut io::repeat(b'\n').take(lines_before as u64).chain(part))?;
        return take(content);
    }
    for value in serde_json::Deserializer::from_reader(BufReader::new(part)).into_iter() {
        let FromJson(content) = value.map_err(|error| describe_json_error(&error, lines_before))?;
        take(content)?;
    }
    Ok(())
}

fn describe_json_error(error: &serde_json::Error, lines_before: usize) -> String {
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    format!("not valid JSON: {cause} at line {}, column {}", lines_before + error.line(), error.column())
}

struct FromJson(Option<Content>);
struct FromYaml(Option<Content>);

impl<'de> Deserialize<'de> for FromJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Top { is_yaml: false }).map(Self)
    }
}

impl<'de> Deserialize<'de> for FromYaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Top { is_yaml: true }).map(Self)
    }
}

/// Reads the top of a document.
struct Top {
    is_yaml: bool,
}

impl<'de> Visitor<'de> for Top {
    type Value = Option<Content>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object in YAML or JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    /// The text is not quoted, since it may be a whole file, and a secret.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(E::custom(NOT_AN_OBJECT))
    }

    /// A bare array, as `jq .items` prints it, counts as a list.
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        let items = Items { is_yaml: self.is_yaml, list: ListType::default() }.visit_seq(items)?;
        Ok(Some(Content { json: r#"{"kind": "List"}"#.to_owned(), items: Some(items), repeats_kind: false }))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut content = Content::default();
        let mut fields = BTreeMap::<String, Box<RawValue>>::new();
        while let Some(key) = map.next_key::<String>()? {
            let text = |key: &str| fields.get(key).and_then(|json| serde_json::from_str::<String>(json.get()).ok());
            let kind = text("kind");
            if key == "items" {
                let api_version = text("apiVersion");
                let list = ListType::of(api_version.as_deref(), kind.as_deref().unwrap_or_default());
                content.items = Some(map.next_value_seed(Items { is_yaml: self.is_yaml, list })?);
                continue;
            }
            content.repeats_kind |= key == "kind" && kind.is_some();
            let value = if self.is_yaml {
                to_raw_value(&map.next_value_seed(Node::field_of(kind.as_deref()))?).map_err(de::Error::custom)?
            } else {
                map.next_value()?
            };
            fields.insert(key, value);
        }
        content.json = serde_json::to_string(&fields).map_err(de::Error::custom)?;
        Ok(Some(content))
    }
}

struct Items<'a> {
    is_yaml: bool,
    /// As far as it is known: kubectl prints a list's `kind` after its items.
    list: ListType<'a>,
}

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = Vec<Sorted>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = Vec<Sorted>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list as `items`")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut sorted = Vec::new();
        if self.is_yaml {
            while let Some(item) = items.next_element_seed(Node::object(self.list.item_kind))? {
                sorted.push(sort(&item.to_string(), self.list));
            }
        } else {
            while let Some(item) = items.next_element::<Box<RawValue>>()? {
                sorted.push(sort(item.get(), self.list));
            }
        }
        Ok(sorted)
    }
}
