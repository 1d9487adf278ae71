//! The state behind `/metrics` and `/health-check`.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, Weak},
    time::{Duration, Instant, SystemTime},
};

use cluster::{Events, Store};
use model::Cloud;
use parking_lot::{Mutex, MutexGuard};
use planner::{Plan, Skip};
use prometheus::proto::MetricFamily;
use provider::{Counter, ErrorKind, Provider};
use report::{Metrics, counter_family};
use tokio::sync::SetOnce;

use crate::{
    health::{Health, HealthLimits, MissingPermission, Phase, Verdict},
    histograms,
};

/// What the process knows about its own work. It exists from the start, also on a standby.
pub struct Monitor {
    health: Mutex<Health>,
    metrics: Mutex<Metrics>,
    store: OnceLock<Arc<Store>>,
    leader: OnceLock<Leader>,
    leaves_nodes_behind: SetOnce<()>,
}

struct Leader {
    /// Weak, because the provider's wrapper holds the monitor.
    provider: Weak<dyn Provider>,
    events: Option<Events>,
}

impl Monitor {
    pub fn new(limits: HealthLimits) -> Arc<Self> {
        let health = Mutex::new(Health::new(limits));
        Arc::new(Self {
            health,
            metrics: Mutex::default(),
            store: OnceLock::new(),
            leader: OnceLock::new(),
            leaves_nodes_behind: SetOnce::new(),
        })
    }

    /// From now on, trouble with the store's watches shows in the health check.
    pub fn follow(&self, store: Arc<Store>) {
        if self.store.set(store).is_ok() && self.leader.get().is_none() {
            self.health.lock().enter(Phase::Listing, Instant::now());
        }
    }

    /// Replaces the permissions that the health check names as missing.
    pub fn show_missing(&self, permissions: Vec<MissingPermission>) {
        self.health.lock().missing_permissions = permissions;
    }

    /// Resolves once the cloud turns out to leave the Nodes of deleted machines to the controller, if it ever does.
    pub async fn must_delete_nodes(&self) {
        self.leaves_nodes_behind.wait().await;
    }

    /// For [`provider::with_deadlines`].
    pub fn provider_called(&self, call: &'static str, took: Duration, error: Option<ErrorKind>) {
        let result = match error {
            None => "ok",
            Some(ErrorKind::SoldOut) => "soldOut",
            Some(ErrorKind::Throttled) => "throttled",
            Some(ErrorKind::Denied) => "denied",
            Some(ErrorKind::Unknown) => "unknown",
            Some(ErrorKind::Other) => "other",
        };
        self.metrics().provider_called(call, result, took, SystemTime::now().into());
    }

    pub(crate) fn metrics(&self) -> MutexGuard<'_, Metrics> {
        self.metrics.lock()
    }

    pub(crate) fn lead(&self, provider: &Arc<dyn Provider>, events: Option<Events>) {
        self.leader.get_or_init(|| Leader { provider: Arc::downgrade(provider), events });
        self.health.lock().enter(Phase::Starting, Instant::now());
    }

    pub(crate) fn refreshed(&self, took: Duration, error: Option<String>) {
        self.metrics().refreshed(took, error.is_some(), SystemTime::now().into());
        self.health.lock().refreshed(error, Instant::now());
    }

    pub(crate) fn decided(&self, plan: &Plan, cloud: &Cloud, took: Duration) {
        if cloud.leaves_nodes_behind {
            let _was_known = self.leaves_nodes_behind.set(());
        }
        let watches_work = self.watch_trouble().is_none();
        let sound = self.health.lock().decided(no_readable_group(plan), watches_work, Instant::now());
        let mut metrics = self.metrics();
        metrics.decided(took, plan.survey.is_some(), sound, plan.time);
        if !watches_work {
            metrics.watch_was_broken();
        }
    }

    fn watch_trouble(&self) -> Option<String> {
        self.store.get()?.trouble()
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let watch_trouble = self.watch_trouble();
        let trouble_with_extras = self.store.get().and_then(|store| store.trouble_with_extras());
        let mut health = self.health.lock();
        health.trouble_with_extras = trouble_with_extras;
        health.check(watch_trouble, Instant::now())
    }

    /// All metrics. A standby has only those of the process.
    pub(crate) fn families(&self) -> Vec<MetricFamily> {
        let mut families = process_families();
        let Some(leader) = self.leader.get() else { return families };
        families.extend(self.metrics().families(SystemTime::now().into()));

        let mut counters = Vec::new();
        if let Some(provider) = leader.provider.upgrade() {
            families.extend(histograms::families(provider.histograms()));
            counters = provider.counters();
        }
        if let Some(events) = &leader.events {
            counters.push(Counter {
                name: "dropped_events_total",
                help: "Events that found no room in the queue, or could not be written.",
                labels: Vec::new(),
                value: events.dropped(),
            });
        }
        let mut by_name: BTreeMap<&str, Vec<Counter>> = BTreeMap::new();
        for counter in counters {
            by_name.entry(counter.name).or_default().push(counter);
        }
        for (name, counters) in by_name {
            let help = counters[0].help;
            let series: Vec<_> = counters.into_iter().map(|counter| (counter.labels, counter.value)).collect();
            families.push(counter_family(name, help, series));
        }
        families
    }
}

/// One broken group is that group's trouble. If all are broken, the trouble is the provider's.
fn no_readable_group(plan: &Plan) -> Option<String> {
    let mut first_error = None;
    for group in &plan.groups {
        let Some(Skip::Unreadable { error }) = &group.skip else { return None };
        first_error.get_or_insert(error);
    }
    first_error.map(|error| format!("no group can be read: {error}"))
}

#[cfg(target_os = "linux")]
fn process_families() -> Vec<MetricFamily> {
    use prometheus::{core::Collector, process_collector::ProcessCollector};
    ProcessCollector::for_self().collect()
}

#[cfg(not(target_os = "linux"))]
fn process_families() -> Vec<MetricFamily> {
    Vec::new()
}
