//! `/metrics` and `/health-check`, and the state behind them.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use cluster::{Events, Store};
use planner::{Plan, Skip};
use prometheus::{TEXT_FORMAT, TextEncoder, proto::MetricFamily};
use provider::{ErrorKind, Provider};
use report::{Metrics, counter_family};
use tokio::net::TcpListener;

use crate::health::{Health, HealthLimits, Phase};

/// What the process knows about its own work. It exists from the start, also on a standby.
pub struct Monitor {
    health: Mutex<Health>,
    metrics: Mutex<Metrics>,
    store: OnceLock<Arc<Store>>,
    leader: OnceLock<Leader>,
}

struct Leader {
    /// Weak, because the provider's wrapper holds the monitor.
    provider: std::sync::Weak<dyn Provider>,
    events: Option<Events>,
}

/// No holder of these locks leaves a value half changed, so a panic elsewhere need not spread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Monitor {
    pub fn new(limits: HealthLimits) -> Arc<Self> {
        let health = Mutex::new(Health::new(limits));
        Arc::new(Self { health, metrics: Mutex::default(), store: OnceLock::new(), leader: OnceLock::new() })
    }

    /// From now on, trouble with the store's watches shows in the health check.
    pub fn follow(&self, store: Arc<Store>) {
        if self.store.set(store).is_ok() && self.leader.get().is_none() {
            lock(&self.health).enter(Phase::Listing, Instant::now());
        }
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
        lock(&self.metrics)
    }

    pub(crate) fn lead(&self, provider: &Arc<dyn Provider>, events: Option<Events>) {
        self.leader.get_or_init(|| Leader { provider: Arc::downgrade(provider), events });
        lock(&self.health).enter(Phase::Starting, Instant::now());
    }

    pub(crate) fn refreshed(&self, took: Duration, error: Option<String>) {
        self.metrics().refreshed(took, error.is_some(), SystemTime::now().into());
        lock(&self.health).refreshed(error, Instant::now());
    }

    pub(crate) fn decided(&self, plan: &Plan, took: Duration) {
        let watches_work = self.watch_trouble().is_none();
        let sound = lock(&self.health).decided(no_readable_group(plan), watches_work, Instant::now());
        let mut metrics = self.metrics();
        metrics.decided(took, plan.survey.is_some(), sound, plan.time);
        if !watches_work {
            metrics.watch_was_broken();
        }
    }

    fn watch_trouble(&self) -> Option<String> {
        self.store.get()?.trouble()
    }

    /// A standby only has those of the process.
    fn families(&self) -> Vec<MetricFamily> {
        let mut families = process_families();
        if let Some(Leader { provider, events }) = self.leader.get() {
            families.extend(self.metrics().families(SystemTime::now().into()));
            let mut counters: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for counter in provider.upgrade().iter().flat_map(|provider| provider.counters()) {
                counters.entry((counter.name, counter.help)).or_default().push((counter.labels, counter.value));
            }
            let dropped = ("dropped_events_total", "Events that found no room in the queue, or could not be written.");
            counters.extend(events.iter().map(|events| (dropped, vec![(Vec::new(), events.dropped())])));
            families.extend(counters.into_iter().map(|((name, help), series)| counter_family(name, help, series)));
        }
        families
    }
}

/// One broken group is that group's trouble. All of them are the provider's.
fn no_readable_group(plan: &Plan) -> Option<String> {
    let errors = plan.groups.iter().map(|group| match &group.skip {
        Some(Skip::Unreadable { error }) => Some(error),
        _ => None,
    });
    errors.collect::<Option<Vec<_>>>()?.first().map(|error| format!("no group can be read: {error}"))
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

/// Serves plain HTTP until it is dropped.
pub async fn serve(listener: TcpListener, monitor: Arc<Monitor>) -> io::Result<()> {
    let routes = Router::new().route("/metrics", get(metrics)).route("/health-check", get(health_check));
    axum::serve(listener, routes.with_state(monitor)).await
}

async fn metrics(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    match TextEncoder::new().encode_to_string(&monitor.families()) {
        Ok(text) => Ok(([(CONTENT_TYPE, format!("{TEXT_FORMAT}; charset=utf-8"))], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}

async fn health_check(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    let watch_trouble = monitor.watch_trouble();
    let verdict = lock(&monitor.health).check(watch_trouble, Instant::now());
    (if verdict.healthy { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR }, verdict.body)
}
