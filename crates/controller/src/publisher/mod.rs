//! The production [`Observer`]: the log, events, metrics and the status ConfigMap.
//!
//! The controller's thread only copies what it has to tell into an inbox. A thread of its own renders that, so
//! neither a decision nor the watches wait for a report. Of plans and of the memory, the latest wins.

mod inbox;
mod scribe;
#[cfg(test)]
mod tests;

use std::{io, sync::Arc, time::Duration};

use cluster::{Events, StatusWriter};
use model::{Snapshot, Time};
use planner::{Config, Memory, Plan};
use provider::Provider;
use report::{Happening, StatusFormat};
use tokio::sync::oneshot;

use self::{
    inbox::{Inbox, News},
    scribe::Scribe,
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
}

impl Publisher {
    /// Writes the status `Initializing`, and leaves the saved state as it is until it is told the memory.
    pub fn start(
        mut options: PublisherOptions,
        config: &Config,
        provider: Arc<dyn Provider>,
        monitor: Arc<Monitor>,
        now: Time,
    ) -> io::Result<Arc<Self>> {
        if options.dry_run {
            (options.events, options.status) = (None, None);
        }
        monitor.lead(&provider, options.events.clone());
        let inbox = Arc::new(Inbox::default());
        let (scribe, its_inbox) = (Scribe::new(options.clone(), config.clone(), monitor.clone(), now), inbox.clone());
        std::thread::Builder::new().name("publisher".to_owned()).spawn(move || scribe.run(&its_inbox))?;
        Ok(Arc::new(Self { inbox, monitor, options }))
    }

    /// Waits a few seconds at most for all that was told so far to reach the cluster. Returns whether it did.
    pub async fn flush(&self) -> bool {
        let (done, rendered) = oneshot::channel();
        self.inbox.post(|mail| mail.flushes.push(done));
        let rendered = matches!(tokio::time::timeout(FLUSH_LIMIT, rendered).await, Ok(Ok(())));
        let (status, events) = tokio::join!(
            futures::future::OptionFuture::from(self.options.status.as_ref().map(StatusWriter::flush)),
            futures::future::OptionFuture::from(self.options.events.as_ref().map(Events::flush)),
        );
        rendered && status != Some(false) && events != Some(false)
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.inbox.post(|mail| mail.closed = true);
    }
}

impl Observer for Publisher {
    fn refreshed(&self, took: Duration, error: Option<&provider::Error>) {
        self.monitor.refreshed(took, error.map(ToString::to_string));
        let error = error.cloned();
        self.inbox.post(|mail| mail.refresh = Some(error));
    }

    fn planned(&self, plan: &Plan, snapshot: &Snapshot, took: Duration) {
        self.monitor.decided(plan, took);
        let (mut plan, nodes) = (plan.clone(), snapshot.cluster.nodes.clone());
        self.inbox.post(|mail| {
            // What only this plan says must not be lost if the next overtakes it.
            std::mem::take(&mut plan.failures).into_iter().for_each(|failure| mail.tell(News::Failure(failure)));
            plan.replacement.iter().for_each(|status| mail.tell(News::Replacement(status.clone())));
            if plan.survey.is_some() {
                mail.surveyed = Some(plan.time);
            }
            if let Some((overtaken, _)) = &mut mail.plan {
                report::keep_survey(&mut plan, overtaken);
            }
            mail.plan = Some((plan, nodes));
        });
    }

    fn happened(&self, happening: Happening) {
        self.inbox.post(|mail| mail.tell(News::Happening(happening)));
    }

    fn remember(&self, memory: &Memory, now: Time) {
        if self.options.status.is_some() {
            let memory = memory.clone();
            self.inbox.post(|mail| mail.memory = Some((memory, now)));
        }
    }
}
