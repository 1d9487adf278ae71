//! Turns queued events into API calls.

use std::{collections::HashMap, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use jiff::Timestamp;
use model::{Event, ObjectRef, Subject, well_known::PRIORITY_CONFIG_MAP};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    EventKey, EventOptions,
    queue::{Queue, Queued},
    recent::Recent,
};
use crate::{Client, Error, RateLimit, error::Complaint, escape, pace::BACKOFF, source::collection};

const RATE: RateLimit = RateLimit { per_second: 20.0, burst: 50 };
const RETRIES: ExponentialBuilder = BACKOFF.with_min_delay(Duration::from_millis(400)).with_max_times(4);
const COMPONENT: &str = "cluster-autoscaler";
/// With a dot and a suffix, within the 253 bytes of a name.
const MAX_PREFIX_BYTES: usize = 230;

pub(super) struct Writer {
    client: Client,
    options: EventOptions,
    /// Written events, so that an equal one only raises the count.
    series: Recent<Series>,
    /// Of the ConfigMaps and the Lease. `kubectl describe` finds events by uid.
    uids: HashMap<Subject, Value>,
}

#[derive(Clone, Copy)]
struct Series {
    suffix: u64,
    count: u32,
}

impl Writer {
    pub(super) fn new(client: &Client, options: EventOptions) -> Self {
        let given = client.pacer.as_ref().map(|pacer| pacer.limit).filter(|limit| limit.per_second < RATE.per_second);
        let client = client.with_rate_limit(Some(given.unwrap_or(RATE)));
        Self { client, options, series: Recent::new(4096), uids: HashMap::new() }
    }

    pub(super) async fn run(mut self, queue: watch::Sender<Queue>) {
        let mut changes = queue.subscribe();
        let mut complaint = Complaint::default();
        while changes.wait_for(|queue| queue.unfinished > 0).await.is_ok() {
            let mut next = None;
            queue.send_modify(|queue| next = queue.pop());
            let Some(Queued { event, at }) = next else { return };
            let outcome = self.write(&event, at).await;
            match &outcome {
                Ok(()) => complaint.settle(format_args!("events are written again")),
                // The server's own words would differ for each namespace.
                Err(error) if error.is_forbidden() => {
                    complaint.raise("the role needs the permission to create and patch events".to_owned());
                }
                Err(error) if error.is_transient() => complaint.raise(format!("cannot write events: {error}")),
                Err(error) => tracing::debug!("a {} event was refused: {error}", event.reason),
            }
            queue.send_modify(|queue| queue.finish(outcome.is_ok()));
        }
    }

    async fn write(&mut self, event: &Event, at: Timestamp) -> Result<(), Error> {
        let subject = self.reference(&event.subject).await;
        let key = EventKey { subject: &event.subject, reason: event.reason, message: Some(&event.message) };
        // The name and count are fixed before the first try, so a lost reply cannot make two events of one.
        let series = match self.series.get(key) {
            Some(series) => Series { count: series.count.saturating_add(1), ..series },
            None => Series { suffix: at.as_nanosecond() as u64, count: 1 },
        };
        let send = || self.send(event, &subject, series, at);
        send.retry(RETRIES).when(Error::is_transient).await?;
        self.series.insert(key, series);
        Ok(())
    }

    async fn send(&self, event: &Event, subject: &Value, series: Series, at: Timestamp) -> Result<(), Error> {
        let events = collection("v1", Some(subject["namespace"].as_str().unwrap_or("default")), "events");
        let prefix = subject["name"].as_str().unwrap_or_default();
        let prefix = prefix[..prefix.floor_char_boundary(MAX_PREFIX_BYTES)].trim_end_matches(['.', '-']);
        let name = format!("{prefix}.{:x}", series.suffix);
        let time = format!("{at:.0}");
        if series.count > 1 {
            let patch = json!({"count": series.count, "lastTimestamp": time});
            match self.client.patch(&format!("{events}/{}", escape(&name)), &patch).await {
                // The server drops an event after an hour.
                Err(error) if error.is_not_found() => {}
                outcome => return outcome.map(drop),
            }
        }
        let object = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": subject,
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": series.count,
        });
        match self.client.create(&events, &object).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    async fn reference(&mut self, subject: &Subject) -> Value {
        let (api_version, kind, plural, name) = match subject {
            Subject::Pod { key, uid } => {
                return json!({"apiVersion": "v1", "kind": "Pod", "namespace": key.namespace, "name": key.name, "uid": uid});
            }
            Subject::Node { name, uid } => return json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}),
            Subject::Object(ObjectRef { kind, key, uid }) => {
                return json!({
                    "apiVersion": kind.api_version(), "kind": kind.name(),
                    "namespace": key.namespace, "name": key.name, "uid": uid,
                });
            }
            Subject::StatusConfigMap => {
                ("v1", "ConfigMap", "configmaps", self.options.status_config_map.as_deref().unwrap_or_default())
            }
            Subject::PriorityConfigMap => ("v1", "ConfigMap", "configmaps", PRIORITY_CONFIG_MAP),
            Subject::Lease => ("coordination.k8s.io/v1", "Lease", "leases", &*self.options.lease),
        };
        let namespace = &self.options.namespace;
        let path = format!("{}/{}", collection(api_version, Some(namespace), plural), escape(name));
        if !self.uids.contains_key(subject)
            && let Ok(Some(object)) = self.client.get(&path).await
        {
            self.uids.insert(subject.clone(), object["metadata"]["uid"].clone());
        }
        let uid = self.uids.get(subject);
        json!({"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid})
    }
}
