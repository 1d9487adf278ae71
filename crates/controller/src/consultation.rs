//! Puts a plan's question to the `grpc` expander's server. Decisions go on meanwhile.

use std::cell::Cell;

use futures::FutureExt;
use planner::{Plan, Question};
use provider::{Error, ExternalExpander};

use crate::{
    decisions::{Wakeups, Work},
    state::State,
};

pub(crate) struct Consultant<'a> {
    expander: Option<&'a dyn ExternalExpander>,
    state: &'a State<'a>,
    wakeups: &'a Wakeups,
    is_asking: Cell<bool>,
    is_failing: Cell<bool>,
}

impl<'a> Consultant<'a> {
    pub(crate) fn new(expander: Option<&'a dyn ExternalExpander>, state: &'a State<'a>, wakeups: &'a Wakeups) -> Self {
        Self { expander, state, wakeups, is_asking: Cell::new(false), is_failing: Cell::new(false) }
    }

    /// One question is asked at a time. A later plan repeats one that is still open.
    pub(crate) fn start<'w>(&'w self, plan: &Plan, work: &mut Work<'w>) {
        if let Some(question) = &plan.question
            && !self.is_asking.replace(true)
        {
            work.push(self.ask(question.clone()).boxed_local());
        }
    }

    async fn ask(&self, question: Question) {
        let answer = match self.expander {
            Some(expander) => expander.best_options(&question.content).await,
            None => Err(Error::other("it has no server")),
        };
        let now = self.state.now();
        self.state.with_memory(|memory| memory.advised(&question, answer.as_deref().ok(), now));
        self.is_asking.set(false);
        match (answer, self.is_failing.get()) {
            // No decision has waited for this, and a new one would only ask again.
            (Err(_), true) => return,
            (Err(error), false) => {
                tracing::warn!("the grpc expander is passed over until it answers: {error}");
                self.is_failing.set(true);
            }
            (Ok(_), true) => {
                tracing::info!("the grpc expander answers again");
                self.is_failing.set(false);
            }
            (Ok(_), false) => {}
        }
        self.wakeups.ask_for_decision();
    }
}
