//! The wording of every reason, with its numbers and with what would change it.
//!
//! Times are absolute, so that the words for an unchanged cause stay the same.

mod capacity;
mod growth;
mod operator;
mod refusal;
mod removal;

use std::fmt::{self, Display};

pub use capacity::{finding, reservation, reservation_verdict};
pub(crate) use capacity::{obstacles, reserved_room, turned_down};
pub use growth::*;
use model::Time;
pub use operator::{due, hold, pause, retirement, retirement_cause};
pub(crate) use operator::{held, is_stuck};
use planner::Host;
pub use refusal::*;
pub use removal::*;
use serde::Serialize;

/// Neither part ends with a full stop.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Why {
    #[serde(rename = "message")]
    pub cause: String,
    /// `None` where there is nothing to do but wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Why {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: None }
    }

    pub(crate) fn fix(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub(crate) fn without_fix(self) -> Self {
        Self { remedy: None, ..self }
    }

    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self { cause: format!("{subject}: {}", self.cause), ..self }
    }
}

/// What stands between a cause and its remedy on one line.
pub(crate) const FIX: &str = ". Fix: ";

impl Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "{FIX}{remedy}"))
    }
}

/// A node's name, or a name for a machine that has none yet.
pub fn host_name(host: &Host) -> String {
    match host {
        Host::Existing { node, .. } => node.to_string(),
        Host::OnOrder { group, number } => format!("{group}-ordered-{number}"),
        Host::New { group, number } => format!("{group}-new-{number}"),
    }
}

pub(crate) fn host_group(host: &Host) -> Option<&str> {
    match host {
        Host::Existing { group, .. } => group.as_deref(),
        Host::OnOrder { group, .. } | Host::New { group, .. } => Some(group),
    }
}

/// `1 node`, `2 nodes`.
pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// `a, b and 3 more`.
pub(crate) fn some_of<T: Display>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let head = items.by_ref().take(shown).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => head,
        rest => format!("{head} and {rest} more"),
    }
}

/// With at most one decimal.
pub(crate) fn percent(ratio: f64) -> String {
    format!("{}%", (ratio * 1000.0).round() / 10.0)
}

/// Without the noise that summing prices leaves.
pub(crate) fn rounded(price: f64) -> f64 {
    (price * 1e9).round() / 1e9 + 0.0
}

/// With two decimals, or up to four where the price has them.
pub(crate) fn price(amount: f64) -> String {
    // Adding zero turns the negative zero of an empty sum into zero.
    let text = format!("{:.4}", amount + 0.0);
    text.strip_suffix("00").or(text.strip_suffix('0')).unwrap_or(&text).to_owned()
}

/// `0.61 -> 0.57 (-6.6%)`.
pub(crate) fn price_change(before: f64, after: f64) -> String {
    let (old, new) = (price(before), price(after));
    match () {
        () if old == new => format!("{old}, unchanged"),
        () if before > 0.0 => format!("{old} -> {new} ({:+.1}%)", (after / before - 1.0) * 100.0),
        () => format!("{old} -> {new}"),
    }
}

/// To the second.
pub(crate) fn moment(time: Time) -> Time {
    Time::from_seconds(time.seconds())
}

/// Text from a cloud or a user on one line, with nothing in it that a terminal would obey.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// At most `limit` bytes, ending in upstream's mark if it was cut.
pub(crate) fn truncated(text: &str, limit: usize) -> String {
    const MARK: &str = "<truncated>";
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}{MARK}", &text[..text.floor_char_boundary(limit.saturating_sub(MARK.len()))])
}
