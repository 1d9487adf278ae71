//! The `grpc` expander's step: follow the server's answer, or note what to ask it.

use std::sync::Arc;

use model::{ExpanderOption, ExpanderQuestion, Name};

use super::{
    Buyer,
    contest::{Contest, Standing},
    queue::Queue,
};
use crate::{Question, index::GroupIdx};

/// The most pods in one question, shared among its options. A server's default limit is 4 MiB.
const MAX_PODS: usize = 2000;

impl Buyer<'_, '_> {
    /// Without an answer, all the options stay.
    pub(super) fn narrow_by_advice(&mut self, queue: &Queue, options: &mut Vec<GroupIdx>, contest: &mut Contest) {
        let view = self.view;
        if view.config.skip_waiting {
            return;
        }
        let groups: Vec<Name> = options.iter().map(|group| view.groups[*group].id().clone()).collect();
        let reply = view.memory.advice.reply(&groups);
        let holds_purchases = reply.is_none() && view.memory.advice.may_hold(view.now);
        let is_due = reply.is_none_or(|it| it.kept.is_empty() && view.now.since(it.at) > view.config.scan_interval / 2);
        let is_first = view.question.borrow().as_ref().is_none_or(|noted| holds_purchases && !noted.holds_purchases);
        if is_due && is_first {
            let content = Arc::new(self.question(queue, options, contest));
            if !content.options.is_empty() {
                view.question.replace(Some(Question { content, groups, holds_purchases }));
            }
        }

        let Some(reply) = reply else { return };
        if reply.kept.is_empty() {
            for &group in options.iter() {
                contest.entrants[group].standing = Standing::Spent;
            }
        }
        options.retain(|group| reply.kept.contains(view.groups[*group].id()));
    }

    fn question(&mut self, queue: &Queue, groups: &[GroupIdx], contest: &mut Contest) -> ExpanderQuestion {
        let view = self.view;
        let mut options = Vec::new();
        for &group in groups {
            if !options.is_empty() && (self.stop)() {
                break;
            }
            let Some(trial) = self.trial(queue, group, contest) else { continue };
            let pods = trial.seated.iter().take(MAX_PODS.div_ceil(groups.len())).map(|pod| self.sim.pod(*pod).clone());
            let group = view.groups[group].id().clone();
            options.push(ExpanderOption { group, machines: trial.machines, pods: pods.collect() });
        }
        let described =
            view.groups.iter().filter_map(|it| Some((it.id().clone(), it.new_node.as_ref().ok()?.node.clone())));
        ExpanderQuestion { options, templates: described.collect() }
    }
}
