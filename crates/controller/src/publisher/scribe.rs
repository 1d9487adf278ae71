//! Renders the inbox's mail, on a thread of its own, and hands it to the cluster's writers.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use model::{Event, Name, Node, Subject, Table, Time};
use planner::{Config, Memory, Plan};
use report::{
    REASONS_KEY, STATE_KEY, STATUS_KEY, Status, events,
    log::{self, Causes, Level, Line},
};

use super::{
    PublisherOptions,
    inbox::{Inbox, Mail, News},
};
use crate::Monitor;

/// An unchanged ConfigMap is written this often: readers judge the status and the saved state by their age.
const HEARTBEAT: Duration = Duration::from_secs(45);
/// About what the event writer sends in one scan interval.
const STUCK_PODS_PER_PLAN: usize = 200;
/// What a ConfigMap's MiB leaves beside the largest saved state, and the most of it that the reasons take.
const ROOM_BESIDE_STATE: usize = 610 << 10;
const MAX_REASONS_BYTES: usize = 256 << 10;

pub(super) struct Scribe {
    options: PublisherOptions,
    config: Config,
    monitor: Arc<Monitor>,
    /// The controller's clock and ours at the start.
    started: (Time, Instant),
    /// The last plan, completed with the last survey.
    plan: Option<Plan>,
    surveyed: Option<Time>,
    /// The last memory, with the controller's clock and ours when it came.
    memory: Option<(Memory, Time, Instant)>,
    causes: Causes,
    refresh_error: Option<String>,
    stuck_pod_cursor: usize,
    written: Written,
}

/// What the ConfigMap holds.
struct Written {
    at: Instant,
    untimed: Status,
    timed: Status,
    reasons: String,
    reasons_limit: usize,
}

fn write_log(line: &Line) {
    match line.level {
        Level::Debug => tracing::debug!("{}", line.text),
        Level::Info => tracing::info!("{}", line.text),
        Level::Warn => tracing::warn!("{}", line.text),
    }
}

impl Scribe {
    pub(super) fn new(options: PublisherOptions, config: Config, monitor: Arc<Monitor>, now: Time) -> Self {
        if let Some(writer) = &options.status {
            let status = Status::initializing(now, "").write(options.status_format);
            writer.write([(STATUS_KEY, status), (REASONS_KEY, String::new())]);
        }
        let written = Written {
            at: Instant::now(),
            untimed: Status::default(),
            timed: Status::default(),
            reasons: String::new(),
            reasons_limit: MAX_REASONS_BYTES,
        };
        Self {
            options,
            config,
            monitor,
            started: (now, Instant::now()),
            plan: None,
            surveyed: None,
            memory: None,
            causes: Causes::default(),
            refresh_error: None,
            stuck_pod_cursor: 0,
            written,
        }
    }

    pub(super) fn run(mut self, inbox: &Inbox) {
        loop {
            let Mail { plan, surveyed, memory, refresh, news, lost_news, flushes, closed } =
                inbox.take(HEARTBEAT.saturating_sub(self.written.at.elapsed()));
            let planned = plan.is_some();
            self.surveyed = surveyed.or(self.surveyed);
            plan.into_iter().for_each(|(plan, nodes)| self.adopt(plan, &nodes));
            // The ConfigMap goes first, so that a log that blocks cannot hold this state back.
            let remembered = memory.is_some_and(|(memory, now)| self.remember(memory, now));
            let refreshed = refresh.and_then(|error| self.refreshed(error));
            self.save(planned, remembered || refreshed.is_some() || !flushes.is_empty());
            refreshed.iter().for_each(write_log);
            news.iter().for_each(|news| self.announce(news));
            if lost_news > 0 {
                tracing::warn!("{lost_news} steps were not reported, because the log could not keep up");
            }
            if planned {
                self.announce_plan();
            }
            flushes.into_iter().for_each(|done| _ = done.send(()));
            if closed {
                return;
            }
        }
    }

    fn adopt(&mut self, mut plan: Plan, nodes: &Table<Name, Arc<Node>>) {
        self.plan.iter_mut().for_each(|earlier| report::keep_survey(&mut plan, earlier));
        let gauges = report::Gauges::of(&plan, nodes, &self.config, self.options.per_group_metrics);
        self.monitor.metrics().show(gauges);
        self.plan = Some(plan);
    }

    /// Returns whether it has changed.
    fn remember(&mut self, memory: Memory, now: Time) -> bool {
        let changed = self.memory.as_ref().is_none_or(|(known, ..)| *known != memory);
        self.memory = Some((memory, now, Instant::now()));
        changed
    }

    /// Writes the ConfigMap if a new plan changes it, if that is `wanted` anyway, or if the heartbeat is due.
    fn save(&mut self, planned: bool, wanted: bool) {
        let (written, mut due) = (&mut self.written, wanted);
        due |= written.at.elapsed() >= HEARTBEAT;
        let Some(writer) = &self.options.status else {
            written.at = Instant::now();
            return;
        };
        if let Some(plan) = self.plan.as_ref().filter(|_| planned) {
            let (status, reasons) = (Status::of(plan), report::reasons(plan, written.reasons_limit));
            due |= status != written.untimed || reasons != written.reasons;
            (written.untimed, written.reasons) = (status, reasons);
        }
        if !due {
            return;
        }
        let mut keys = Vec::new();
        if let Some(plan) = &self.plan {
            written.timed =
                written.untimed.clone().timed(&written.timed, plan.time, self.surveyed.unwrap_or(plan.time));
            let status = written.timed.write(self.options.status_format);
            written.reasons_limit = MAX_REASONS_BYTES.min(ROOM_BESIDE_STATE.saturating_sub(status.len()));
            if written.reasons.len() > written.reasons_limit {
                written.reasons = report::reasons(plan, written.reasons_limit);
            }
            keys.extend([(STATUS_KEY, status), (REASONS_KEY, written.reasons.clone())]);
        } else {
            let (now, trouble) = (self.started.0 + self.started.1.elapsed(), self.refresh_error.as_deref());
            let status = Status::initializing(now, trouble.unwrap_or_default());
            keys.push((STATUS_KEY, status.write(self.options.status_format)));
        }
        keys.extend(self.memory.iter().map(|(memory, then, came)| (STATE_KEY, memory.save(*then + came.elapsed()))));
        writer.write(keys);
        written.at = Instant::now();
    }

    /// Returns the line to log, if the outcome is news.
    fn refreshed(&mut self, error: Option<provider::Error>) -> Option<Line> {
        let error = error.map(|error| format!("cannot read the cloud, and will keep trying: {error}"));
        let earlier = std::mem::replace(&mut self.refresh_error, error);
        let is_news = earlier.as_deref().map(log::gist) != self.refresh_error.as_deref().map(log::gist);
        is_news.then(|| match &self.refresh_error {
            Some(error) => Line::new(Level::Warn, error),
            None => Line::new(Level::Info, "the cloud can be read again"),
        })
    }

    fn announce(&self, news: &News) {
        let event = match news {
            News::Happening(happening) => {
                self.monitor.metrics().happened(happening);
                write_log(&log::of_happening(happening));
                return self.send(events::of_happening(happening));
            }
            News::Failure(failure) => {
                self.monitor.metrics().machines_failed(failure);
                Some(events::of_failure(failure))
            }
            News::Replacement(_) if self.options.dry_run => None,
            News::Replacement(status) => {
                self.monitor.metrics().replacing(status);
                events::of_replacement(status)
            }
        };
        event.iter().for_each(|event| write_log(&event.into()));
        self.send(event);
    }

    fn announce_plan(&mut self) {
        let Some(plan) = &self.plan else { return };
        self.causes.news(plan, self.options.dry_run).iter().for_each(write_log);
        if self.options.events.is_some() {
            let pods = events::of_stuck_pods(plan, &mut self.stuck_pod_cursor, STUCK_PODS_PER_PLAN);
            self.send(events::of_plan(plan).into_iter().chain(pods));
        }
    }

    fn send(&self, events: impl IntoIterator<Item = Event>) {
        let Some(writer) = &self.options.events else { return };
        let has_subject = |event: &Event| self.options.status.is_some() || event.subject != Subject::StatusConfigMap;
        events.into_iter().filter(has_subject).for_each(|event| writer.send(event));
    }
}
