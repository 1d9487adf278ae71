//! Renders what is in the inbox, on a thread of its own, and hands it to the cluster's writers.

use std::{sync::Arc, time::Instant};

use model::{Event, Name, Subject, Time};
use planner::{Config, Memory, Plan};
use report::{
    History, Journal, REASONS_KEY, STATE_KEY, STATUS_KEY, Status, Usage, events,
    log::{self, Causes, Level, Line},
};

use super::{
    PublisherOptions,
    config_map::Contents,
    inbox::{Decision, Inbox, Notice, TimedMemory},
    schedule::{Change, Schedule},
};
use crate::Monitor;

/// About what the event writer sends in one scan interval.
const STUCK_PODS_PER_PLAN: usize = 200;

pub(super) struct Renderer {
    inbox: Arc<Inbox>,
    options: PublisherOptions,
    config: Config,
    monitor: Arc<Monitor>,
    started: ClockReading,
    /// The last plan, completed with the last survey.
    plan: Option<Plan>,
    surveyed: Option<Time>,
    /// By group id, as of that survey.
    usages: Vec<(Name, Usage)>,
    journal: Journal,
    /// The stored history was read, so the journal's may take its place.
    stores_history: bool,
    memory: Option<Memory>,
    /// When `memory` was copied.
    remembered: ClockReading,
    causes: Causes,
    refresh_error: Option<String>,
    stuck_pod_cursor: usize,
    schedule: Schedule,
    contents: Contents,
}

/// What the controller's clock showed at some instant. This thread cannot ask that clock, and counts on from here.
#[derive(Clone, Copy)]
struct ClockReading {
    time: Time,
    taken: Instant,
}

impl ClockReading {
    fn new(time: Time) -> Self {
        Self { time, taken: Instant::now() }
    }

    fn now(self) -> Time {
        self.time + self.taken.elapsed()
    }
}

/// What is to be said about one notice.
#[derive(Default)]
struct Announcement {
    line: Option<Line>,
    events: Vec<Event>,
}

impl Announcement {
    /// An event whose message is also logged.
    fn of(event: Option<Event>) -> Self {
        Self { line: event.as_ref().map(Line::from), events: event.into_iter().collect() }
    }
}

fn write_log(line: &Line) {
    match line.level {
        Level::Debug => tracing::debug!("{}", line.text),
        Level::Info => tracing::info!("{}", line.text),
        Level::Warn => tracing::warn!("{}", line.text),
    }
}

impl Renderer {
    pub(super) fn new(
        inbox: Arc<Inbox>,
        options: PublisherOptions,
        history: Option<History>,
        config: Config,
        monitor: Arc<Monitor>,
        now: Time,
    ) -> Self {
        if let Some(writer) = &options.status {
            let status = Status::initializing(now, "").write(options.status_format);
            writer.write([(STATUS_KEY, status), (REASONS_KEY, String::new())]);
        }
        let schedule = Schedule::new(config.scan_interval, Instant::now());
        Self {
            inbox,
            options,
            config,
            monitor,
            started: ClockReading::new(now),
            plan: None,
            surveyed: None,
            usages: Vec::new(),
            stores_history: history.is_some(),
            journal: Journal::new(history.unwrap_or_default()),
            memory: None,
            remembered: ClockReading::new(now),
            causes: Causes::default(),
            refresh_error: None,
            stuck_pod_cursor: 0,
            schedule,
            contents: Contents::new(),
        }
    }

    /// Returns once the publisher has been dropped.
    pub(super) fn run(mut self) {
        loop {
            let pending = self.inbox.take(self.schedule.due().saturating_duration_since(Instant::now()));
            let has_new_plan = pending.decision.is_some();
            self.surveyed = pending.surveyed.or(self.surveyed);
            if let Some(usages) = pending.usages {
                self.usages = usages;
            }
            if let Some(decision) = pending.decision {
                self.adopt_decision(decision);
            }
            if let Some(memory) = pending.memory {
                self.adopt_memory(memory);
            }
            let refresh_line = pending.refresh.and_then(|outcome| self.adopt_refresh(outcome));
            let mut announcements: Vec<Announcement> = self.adopt_pause().into_iter().collect();
            announcements.extend(pending.notices.into_iter().map(|notice| self.adopt_notice(notice)));

            // The ConfigMap goes first, so that a log that blocks cannot hold this state back.
            if !pending.flushes.is_empty() || self.schedule.due() <= Instant::now() {
                self.write_config_map();
                self.schedule.written(Instant::now());
            }
            if let Some(line) = &refresh_line {
                write_log(line);
            }
            for Announcement { line, events } in announcements {
                if let Some(line) = &line {
                    write_log(line);
                }
                self.send(events);
            }
            if pending.lost_notices > 0 {
                tracing::warn!("{} steps were not reported, because the log could not keep up", pending.lost_notices);
            }
            if has_new_plan {
                self.announce_plan();
            }
            for flush in pending.flushes {
                // Whoever asked may have stopped waiting.
                let _ = flush.send(());
            }
            if pending.is_last {
                return;
            }
        }
    }

    fn adopt_decision(&mut self, mut decision: Decision) {
        if let Some(earlier) = &mut self.plan {
            report::keep_survey(&mut decision.plan, earlier);
        }
        let per_group = self.options.per_group_metrics;
        let gauges = report::Gauges::of(&decision.plan, &decision.nodes, &self.config, per_group);
        self.monitor.metrics().show(gauges.with_usage(&self.usages, per_group));
        if self.options.status.is_some() {
            for change in self.contents.adopt(&decision) {
                self.schedule.changed(change, Instant::now());
            }
        }
        self.plan = Some(decision.plan);
    }

    /// Counts it, and enters it in the history.
    fn adopt_notice(&mut self, notice: Notice) -> Announcement {
        let now = self.remembered.now();
        match notice {
            Notice::Happening(happening) => {
                self.monitor.metrics().happened(&happening);
                let line = self.journal.line(&happening);
                if self.journal.record(&happening, now) {
                    self.history_changed();
                }
                Announcement { line: Some(line), events: events::of_happening(&happening) }
            }
            Notice::Failure(failure) => {
                self.monitor.metrics().machines_failed(&failure);
                self.journal.record_failure(&failure, now);
                self.history_changed();
                Announcement::of(Some(events::of_failure(&failure)))
            }
            Notice::Intentions(intentions) => {
                if self.journal.intend(intentions) {
                    self.history_changed();
                }
                Announcement::default()
            }
            Notice::Replacement(_) | Notice::Retirement(_) if self.options.dry_run => Announcement::default(),
            Notice::Replacement(status) => {
                self.monitor.metrics().replacing(&status);
                Announcement::of(events::of_replacement(&status))
            }
            Notice::Retirement(retirement) => {
                self.monitor.metrics().retiring(&retirement);
                Announcement::of(events::of_retirement(&retirement))
            }
        }
    }

    fn adopt_pause(&mut self) -> Option<Announcement> {
        let plan = self.plan.as_ref()?;
        let event = self.journal.follow_pause(plan.cluster.pause.as_ref(), plan.time)?;
        self.history_changed();
        // While a pause holds it is among the plan's warnings, which are logged anyway.
        let line = (!event.warning).then(|| Line::from(&event));
        Some(Announcement { line, events: vec![event] })
    }

    /// Like the state, an entry is lost in a kill unless it has been written.
    fn history_changed(&mut self) {
        self.schedule.changed(Change::State, Instant::now());
    }

    fn adopt_memory(&mut self, copy: TimedMemory) {
        if self.memory.as_ref() != Some(&copy.memory) {
            self.schedule.changed(Change::State, Instant::now());
        }
        self.memory = Some(copy.memory);
        self.remembered = ClockReading::new(copy.time);
    }

    /// Returns a line for the log if this read of the cloud ended otherwise than the one before.
    fn adopt_refresh(&mut self, outcome: provider::Result<()>) -> Option<Line> {
        let error = outcome.err().map(|error| format!("cannot read the cloud, and will keep trying: {error}"));
        let earlier = std::mem::replace(&mut self.refresh_error, error);
        if earlier.as_deref().map(log::gist) == self.refresh_error.as_deref().map(log::gist) {
            return None;
        }
        self.schedule.changed(Change::Status, Instant::now());
        Some(match &self.refresh_error {
            Some(error) => Line::new(Level::Warn, error),
            None => Line::new(Level::Info, "the cloud can be read again"),
        })
    }

    fn write_config_map(&mut self) {
        let mut history = Some(&mut self.journal.history);
        if let Some(unstored) = history.take_if(|_| !self.stores_history || self.options.status.is_none()) {
            unstored.entries.clear();
        }
        let Some(writer) = &self.options.status else { return };
        let mut keys = Vec::new();
        if let Some(plan) = &self.plan {
            keys = self.contents.render(plan, self.surveyed.unwrap_or(plan.time), history, self.options.status_format);
        } else {
            let status = Status::initializing(self.started.now(), self.refresh_error.as_deref().unwrap_or_default());
            keys.push((STATUS_KEY, status.write(self.options.status_format)));
        }
        if let Some(memory) = &self.memory {
            keys.push((STATE_KEY, memory.save(self.remembered.now())));
        }
        writer.write(keys);
    }

    fn announce_plan(&mut self) {
        let Some(plan) = &self.plan else { return };
        for line in self.causes.news(plan, self.options.dry_run) {
            write_log(&line);
        }
        if self.options.events.is_some() {
            let pods = events::of_stuck_pods(plan, &mut self.stuck_pod_cursor, STUCK_PODS_PER_PLAN);
            self.send(events::of_plan(plan).into_iter().chain(pods));
        }
    }

    fn send(&self, events: impl IntoIterator<Item = Event>) {
        let Some(writer) = &self.options.events else { return };
        for event in events {
            if self.options.status.is_some() || event.subject != Subject::StatusConfigMap {
                writer.send(event);
            }
        }
    }
}
