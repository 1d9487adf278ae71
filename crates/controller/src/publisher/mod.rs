//! The production [`Observer`]: the log, events, metrics and the status ConfigMap.
//!
//! The controller's thread only copies what it has to tell into an inbox. A thread of its own renders that, so
//! neither a decision nor the watches wait for a report. Of plans and of the memory, the latest wins.

mod config_map;
mod inbox;
mod renderer;
mod schedule;
#[cfg(test)]
mod tests;

use std::{io, sync::Arc, time::Duration};

use cluster::{Events, StatusWriter};
use futures::future::OptionFuture;
use model::{Snapshot, Time};
use planner::{Config, Memory, Plan};
use provider::Provider;
use report::{Happening, History, Intentions, StatusFormat, Usage};
use tokio::sync::{oneshot, watch};

use self::{
    inbox::{Decision, Inbox, Notice, TimedMemory},
    renderer::Renderer,
};
use crate::{Monitor, Observer};

/// The longest that an exit waits for the rendering thread.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct PublisherOptions {
    pub status_format: StatusFormat,
    /// `--emit-per-nodegroup-metrics`.
    pub per_group_metrics: bool,
    /// Nothing is written to the cluster, and the log says what each plan would do.
    pub dry_run: bool,
    pub events: Option<Events>,
    /// `None` for `--write-status-configmap=false`, which also silences the ConfigMap's events.
    pub status: Option<StatusWriter>,
}

pub struct Publisher {
    inbox: Arc<Inbox>,
    monitor: Arc<Monitor>,
    options: PublisherOptions,
    /// Nothing is ever sent. The rendering thread holds the sender, so the channel closes when it ends.
    renderer_alive: watch::Receiver<()>,
}

impl Publisher {
    /// Writes the status `Initializing`, and leaves the saved state as it is until it is told the memory.
    pub fn start(
        options: PublisherOptions,
        config: &Config,
        provider: Arc<dyn Provider>,
        monitor: Arc<Monitor>,
        now: Time,
    ) -> io::Result<Arc<Self>> {
        Self::with_history(options, Some(History::default()), config, provider, monitor, now)
    }

    /// Like [`Self::start`], but goes on from what earlier processes recorded. `None` says that their history could not
    /// be read, and it is then never written over.
    pub fn with_history(
        mut options: PublisherOptions,
        history: Option<History>,
        config: &Config,
        provider: Arc<dyn Provider>,
        monitor: Arc<Monitor>,
        now: Time,
    ) -> io::Result<Arc<Self>> {
        if options.dry_run {
            options.events = None;
            options.status = None;
        }
        monitor.lead(&provider, options.events.clone());
        let inbox = Arc::new(Inbox::default());
        let renderer = Renderer::new(inbox.clone(), options.clone(), history, config.clone(), monitor.clone(), now);
        let (alive, renderer_alive) = watch::channel(());
        std::thread::Builder::new().name("publisher".to_owned()).spawn(move || {
            let _alive = alive;
            renderer.run();
        })?;
        Ok(Arc::new(Self { inbox, monitor, options, renderer_alive }))
    }

    /// Resolves if the rendering thread has died. Nothing is logged, reported or saved from then on.
    pub async fn died(&self) {
        let _closed = self.renderer_alive.clone().changed().await;
    }

    /// Waits a few seconds at most for all that was told so far to reach the cluster. Returns whether it did.
    pub async fn flush(&self) -> bool {
        let (done, rendered) = oneshot::channel();
        self.inbox.post(|pending| pending.flushes.push(done));
        let rendered = matches!(tokio::time::timeout(FLUSH_LIMIT, rendered).await, Ok(Ok(())));
        let (status, events) = tokio::join!(
            OptionFuture::from(self.options.status.as_ref().map(StatusWriter::flush)),
            OptionFuture::from(self.options.events.as_ref().map(Events::flush)),
        );
        rendered && status != Some(false) && events != Some(false)
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.inbox.post(|pending| pending.is_last = true);
    }
}

impl Observer for Publisher {
    fn refreshed(&self, took: Duration, error: Option<&provider::Error>) {
        self.monitor.refreshed(took, error.map(ToString::to_string));
        let outcome = error.cloned().map_or(Ok(()), Err);
        self.inbox.post(|pending| pending.refresh = Some(outcome));
    }

    fn planned(&self, plan: &Plan, snapshot: &Snapshot, took: Duration) {
        self.monitor.decided(plan, &snapshot.cloud, took);
        // What needs the bound pods is worked out here. Holding on to them would make the watches copy their table.
        let intentions = if self.options.dry_run { None } else { Intentions::of(plan, snapshot) };
        let usages = plan.survey.is_some().then(|| {
            let ids = plan.groups.iter().map(|group| group.id.clone());
            ids.zip(Usage::of_groups(plan, &snapshot.cluster)).collect()
        });
        let mut plan = plan.clone();
        self.inbox.post(|pending| {
            // What only this plan says must not be lost if the next overtakes it.
            for failure in std::mem::take(&mut plan.failures) {
                pending.add(Notice::Failure(failure));
            }
            if let Some(status) = &plan.replacement {
                pending.add(Notice::Replacement(status.clone()));
            }
            if let Some(retirement) = &plan.retirement {
                pending.add(Notice::Retirement(retirement.clone()));
            }
            if let Some(intentions) = intentions {
                pending.add(Notice::Intentions(intentions));
            }
            if plan.survey.is_some() {
                pending.surveyed = Some(plan.time);
                pending.usages = usages;
            }
            if let Some(overtaken) = &mut pending.decision {
                report::keep_survey(&mut plan, &mut overtaken.plan);
            }
            pending.decision = Some(Decision {
                plan,
                nodes: snapshot.cluster.nodes.clone(),
                unbound_pods: snapshot.cluster.unbound_pods.clone(),
                cloud: snapshot.cloud.clone(),
            });
        });
    }

    fn happened(&self, happening: Happening) {
        self.inbox.post(|pending| pending.add(Notice::Happening(happening)));
    }

    fn remember(&self, memory: &Memory, now: Time) {
        if self.options.status.is_some() {
            let memory = TimedMemory { memory: memory.clone(), time: now };
            self.inbox.post(|pending| pending.memory = Some(memory));
        }
    }
}
