//! What the `grpc` expander's server has said. A decision cannot call it, so the two take turns:
//!
//! ```text
//! decision: asks, and buys nothing -> controller: calls the server -> decision: finds the answer here, and buys
//! ```
//!
//! An answer is kept by the groups that there were to choose from, so pods that come meanwhile do not void it.
//! None of this is saved.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use model::{ExpanderQuestion, Name, Time};

use super::{Memory, Shift};

/// The longest that purchases wait for a series of answers.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

/// What a plan wants asked. The answer goes to [`Memory::advised`].
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub content: Arc<ExpanderQuestion>,
    /// The groups that there were to choose from, also those that turned out to take no pod.
    pub(crate) groups: Vec<Name>,
    /// Whether the plan buys nothing for want of the answer.
    pub(crate) holds_purchases: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Advice {
    replies: BTreeMap<Vec<Name>, Reply>,
    /// The last call failed. Questions are still asked, but nothing waits for them.
    is_failing: bool,
    held_since: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reply {
    /// Empty if nothing is to be bought.
    pub kept: Vec<Name>,
    pub at: Time,
}

impl Advice {
    pub(crate) fn reply(&self, groups: &[Name]) -> Option<&Reply> {
        self.replies.get(groups)
    }

    /// Whether the server has turned down a choice that the group was part of.
    pub(crate) fn declines(&self, group: &Name) -> bool {
        self.replies.iter().any(|(groups, reply)| reply.kept.is_empty() && groups.contains(group))
    }

    pub(crate) fn may_hold(&self, now: Time) -> bool {
        !self.is_failing && self.held_since.is_none_or(|since| now.since(since) < LONGEST_HOLD)
    }

    /// Ends a decision. A choice serves only the one that buys. A refusal stands for as long as scans renew it.
    pub(crate) fn conclude(&mut self, is_held: bool, scan_interval: Duration, now: Time) {
        if is_held {
            self.held_since.get_or_insert(now);
            return;
        }
        self.held_since = None;
        let lifetime = scan_interval.saturating_mul(2).saturating_add(LONGEST_HOLD);
        self.replies.retain(|_, reply| reply.kept.is_empty() && now.since(reply.at) < lifetime);
    }
}

impl Memory {
    /// Takes the groups that the server chose, or `None` if the call failed. As upstream has it, a failure or an answer
    /// with only unknown groups leaves all options open.
    pub fn advised(&mut self, question: &Question, chosen: Option<&[Name]>, now: Time) {
        self.advice.is_failing = chosen.is_none();
        let Some(chosen) = chosen else { return self.advice.replies.clear() };
        let offered = question.content.options.iter().map(|option| &option.group);
        let mut kept: Vec<Name> = offered.filter(|group| chosen.contains(group)).cloned().collect();
        if kept.is_empty() && !chosen.is_empty() {
            kept.clone_from(&question.groups);
        }
        self.advice.replies.insert(question.groups.clone(), Reply { kept, at: now });
    }
}

impl Shift for Advice {
    fn shift_by(&mut self, millis: i64) {
        self.held_since.shift_by(millis);
        for reply in self.replies.values_mut() {
            reply.at.shift_by(millis);
        }
    }
}
