//! The `history` key of the status ConfigMap: what the autoscaler has done, as one JSON object on each line.
//!
//! Fields and kinds may be added, but none renamed, since every release has to read what earlier ones wrote.

use std::collections::VecDeque;

use model::{Name, Time};
use serde::{Deserialize, Serialize};

use crate::{
    Explanation, Style,
    explain::node_subject,
    style::{Page, Tone},
    words::{self, Why, moment, one_line, truncated},
};

const MAX_MESSAGE_BYTES: usize = 700;
const REPEATS_ARE_FOLDED_WITHIN: usize = 20;

pub(crate) const PURCHASE: &str = "purchase";
pub(crate) const REMOVAL: &str = "removal";
pub(crate) const REPLACEMENT: &str = "replacement";
pub(crate) const FAILURE: &str = "failure";
pub(crate) const PAUSE: &str = "pause";
pub(crate) const RESUME: &str = "resume";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    /// RFC 3339, to the second.
    pub time: String,
    pub kind: String,
    /// What happened, and why.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Name>,
    /// Those with the most pods involved, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<String>,
    /// Per hour. A replacement has none, because its purchase and its removals have entries of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_change: Option<f64>,
    /// For a failure that has come again since `time`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repeats {
    pub count: u32,
    pub last: String,
}

impl Entry {
    pub(crate) fn new(time: Time, kind: &str, message: &str) -> Self {
        let message = truncated(&one_line(message), MAX_MESSAGE_BYTES);
        Self { time: moment(time).to_string(), kind: kind.to_owned(), message, ..Self::default() }
    }

    fn sentence(&self) -> String {
        let mut sentence = self.message.clone();
        if !self.workloads.is_empty() {
            sentence += &format!("; workloads: {}", self.workloads.join(", "));
        }
        if let Some(change) = self.price_change {
            sentence += &format!("; {} per hour", signed_price(change));
        }
        if let Some(Repeats { count, last }) = &self.repeats {
            sentence += &format!("; again {}, last at {last}", words::counted(count, "time"));
        }
        sentence
    }

    fn latest_time(&self) -> &str {
        self.repeats.as_ref().map_or(&self.time, |repeats| &repeats.last)
    }
}

fn signed_price(amount: f64) -> String {
    format!("{}{}", if amount < 0.0 { "-" } else { "+" }, words::price(amount.abs()))
}

/// The oldest entry comes first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct History {
    pub entries: VecDeque<Entry>,
}

impl History {
    /// The most that it takes of the ConfigMap.
    pub const MAX_BYTES: usize = 128 << 10;

    /// A line that is no entry is passed over, so that it costs no other.
    pub fn parse(text: &str) -> Self {
        Self { entries: text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect() }
    }

    /// Drops the oldest entries until the rest fit in `limit` bytes, and returns those.
    pub fn write(&mut self, limit: usize) -> String {
        let mut lines = Vec::new();
        let mut bytes = 0;
        for entry in self.entries.iter().rev() {
            let line = serde_json::to_string(entry).unwrap_or_default() + "\n";
            bytes += line.len();
            if bytes > limit {
                break;
            }
            lines.push(line);
        }
        self.entries.drain(..self.entries.len() - lines.len());
        lines.reverse();
        lines.concat()
    }

    /// A failure that is among the latest entries already is only counted, so that a bad night does not flush the rest.
    pub(crate) fn add(&mut self, entry: Entry) {
        let is_same = |earlier: &&mut Entry| {
            earlier.kind == FAILURE && earlier.message == entry.message && earlier.group == entry.group
        };
        match self.entries.iter_mut().rev().take(REPEATS_ARE_FOLDED_WITHIN).find(is_same) {
            Some(earlier) => {
                let count = earlier.repeats.as_ref().map_or(0, |repeats| repeats.count).saturating_add(1);
                earlier.repeats = Some(Repeats { count, last: entry.time });
            }
            None => self.entries.push_back(entry),
        }
    }

    pub fn keep_since(&mut self, start: Time) {
        self.entries.retain(|entry| entry.latest_time().parse().is_ok_and(|time: Time| time >= moment(start)));
    }

    /// The message of the last pause, unless its end is recorded too.
    pub(crate) fn open_pause(&self) -> Option<&str> {
        let last = self.entries.iter().rev().find(|entry| entry.kind == PAUSE || entry.kind == RESUME)?;
        (last.kind == PAUSE).then_some(&last.message)
    }

    /// For a node that no longer exists. `None` if no entry names it.
    pub fn explain_gone_node(&self, node: &str) -> Option<Explanation> {
        const SHOWN: usize = 5;
        let names_it = |entry: &&Entry| entry.nodes.iter().any(|name| &**name == node);
        let latest_first: Vec<&Entry> = self.entries.iter().rev().filter(names_it).take(SHOWN).collect();
        let verdict = match latest_first.iter().find(|entry| entry.kind == REMOVAL) {
            Some(removal) => format!("was removed at {}", removal.time),
            None if latest_first.is_empty() => return None,
            None => "has gone, but no removal of it is recorded".to_owned(),
        };
        let reasons = latest_first.iter().rev().map(|entry| Why::new(entry.sentence()).about(&entry.time));
        Some(Explanation::new(node_subject(node), (verdict, reasons.collect())))
    }

    pub fn text(&self, style: Style) -> String {
        let mut page = Page::new(style);
        if self.entries.is_empty() {
            page.line(0, Tone::Plain, "Nothing is recorded for that time.");
        }
        for entry in &self.entries {
            let tone = match entry.kind.as_str() {
                PURCHASE => Tone::Good,
                FAILURE => Tone::Bad,
                PAUSE | RESUME => Tone::Notable,
                _ => Tone::Plain,
            };
            // An entry stays on one line, so that it can be searched for.
            page.verbatim(tone, &one_line(&format!("{}  {:11}  {}", entry.time, entry.kind, entry.sentence())));
        }
        let changes: Vec<f64> = self.entries.iter().filter_map(|entry| entry.price_change).collect();
        if !changes.is_empty() {
            page.heading(&format!("In all: {} per hour", signed_price(words::rounded(changes.iter().sum()))));
        }
        page.finish()
    }
}
