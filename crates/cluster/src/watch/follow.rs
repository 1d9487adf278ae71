//! Lists and watches one kind, for ever.

use std::time::Duration;

use http::Method;
use model::{Kind, Listing};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::{Instant, sleep, timeout_at};

use super::sink::Sink;
use crate::{
    Client, Error, escape,
    list::{Freshness, with_query},
    pace::{Pauses, jittered},
    source::Source,
    stream::take,
};

/// How soon a kind that is forbidden or not served is tried again.
const RARELY: Duration = Duration::from_secs(300);
/// How soon an extra kind is, since its CRD or its rule often comes just after the flag that asks for it.
const SOON: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// A resumed watch first replays what was missed, or says that it cannot, and nothing marks the end of that.
/// It counts as current after a pause of `QUIET`, or after `CATCH_UP` if there is none.
const QUIET: Duration = Duration::from_millis(500);
const CATCH_UP: Duration = Duration::from_secs(5);
/// A watch that ends sooner than this has failed, however politely.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A server that has just started refuses everyone until it has read its roles. This many tries take over 11 s.
const REFUSALS_TO_BELIEVE: u32 = 8;
const KEPT_BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Follower {
    client: Client,
    source: Source,
    sink: Sink,
    /// The resource version that the store has reached. Empty before the first listing.
    version: String,
    next: Step,
    /// How many tries in a row have failed.
    failures: u32,
    pauses: Pauses,
    /// Of those failures, the latest that were for lack of a permission.
    refusals: u32,
    has_watched: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// List from the server's cache, which is fastest.
    List,
    /// List in pages, because the cache lags behind what we have seen or the stream was too long for the server.
    ListLatest,
    /// Watch from our version. The store is current.
    Watch,
    /// A watch has run its time. Make sure that our version still means something to the server, and watch again.
    Renew,
    /// A watch has failed. Make sure of the same, and resume.
    Reconnect,
    /// Watch from our version. The store may have missed changes.
    Resume,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Follower {
    pub(super) fn new(client: Client, source: Source, sink: Sink) -> Self {
        let version = String::new();
        Self {
            client,
            source,
            sink,
            version,
            next: Step::List,
            failures: 0,
            pauses: Pauses::new(),
            refusals: 0,
            has_watched: false,
        }
    }

    pub(super) async fn run(mut self) {
        loop {
            let outcome = match self.next {
                Step::List | Step::ListLatest => self.list().await,
                Step::Watch | Step::Resume => self.watch().await,
                Step::Renew | Step::Reconnect => self.check_version().await,
            };
            if let Err(error) = outcome {
                self.recover(error).await;
            }
        }
    }

    async fn list(&mut self) -> Result<(), Error> {
        let freshness = match self.next {
            Step::ListLatest => Freshness::Latest,
            _ => Freshness::NotOlderThan(if self.version.is_empty() { "0" } else { &self.version }),
        };
        let mut listing = Listing::default();
        let mut visit = |json: &str| self.sink.apply_listed(json, &mut listing);
        self.version = self.source.list(&self.client, freshness, &mut visit).await?;
        self.sink.sweep(&listing);
        self.next = Step::Watch;
        Ok(())
    }

    /// After etcd has been restored from a backup, our version lies in the server's future. A watch from there is
    /// accepted and stays silent, so the store would seem current for ever.
    async fn check_version(&mut self) -> Result<(), Error> {
        let present = self.source.present_version(&self.client).await?;
        let has_gone_back = match (present.parse::<u128>(), self.version.parse::<u128>()) {
            (Ok(present), Ok(ours)) => present < ours,
            _ => false,
        };
        self.next = if has_gone_back {
            tracing::warn!("the API server has gone back in time, so {} are listed anew", self.source.kind.plural());
            self.sink.mark_stale();
            Step::ListLatest
        } else if self.failures > 1 {
            // The server was away for a while. It may have been restored, and have passed our version since.
            Step::List
        } else if self.next == Step::Renew {
            Step::Watch
        } else {
            Step::Resume
        };
        Ok(())
    }

    /// Follows one watch request to its end. The server is asked to end it, so a connection that died in silence
    /// shows as one that does not end.
    async fn watch(&mut self) -> Result<(), Error> {
        let vital = matches!(self.source.kind, Kind::Pod | Kind::Node | Kind::PodDisruptionBudget);
        let length = jittered(self.client.deadline * if vital { 3 } else { 16 }).as_secs().max(2);
        let from = escape(&self.version).to_string();
        let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={length}&resourceVersion={from}");
        let path = with_query(&self.source.path(), &query);
        let mut body = self.client.send(Method::GET, &path, None, self.client.deadline).await?;
        let opened = Instant::now();
        let overdue = opened + Duration::from_secs(length) + self.client.deadline;
        self.has_watched = true;
        if self.next == Step::Watch {
            self.sink.mark_current();
        }
        let mut buffer = Vec::new();
        let outcome = loop {
            let resuming = self.next == Step::Resume;
            let limit = if resuming { Instant::now() + QUIET } else { overdue };
            let held = buffer.len();
            let read = timeout_at(limit, self.client.read_more(&mut body, &mut buffer)).await;
            let quiet = read.is_err();
            match read {
                Ok(Ok(true)) if buffer[held..].contains(&b'\n') => {
                    if let Err(error) = self.consume(&mut buffer) {
                        break Err(error);
                    }
                }
                Ok(Ok(true)) => {}
                Ok(Ok(false)) if opened.elapsed() >= SHORTEST_WATCH => break Ok(()),
                Ok(Ok(false)) => break Err(Error::new("the server ended the watch at once")),
                Ok(Err(error)) => break Err(error),
                Err(_) if resuming => {}
                Err(_) => break Err(self.client.silent()),
            }
            if resuming && (quiet || opened.elapsed() >= CATCH_UP) {
                self.next = Step::Watch;
                self.sink.mark_current();
            }
        };
        if opened.elapsed() >= SHORTEST_WATCH {
            self.failures = 0;
            self.refusals = 0;
            self.pauses = Pauses::new();
        }
        outcome?;
        self.next = if self.next == Step::Watch { Step::Renew } else { Step::Reconnect };
        Ok(())
    }

    /// Applies the whole events in `buffer`, and leaves the rest there.
    fn consume(&mut self, buffer: &mut Vec<u8>) -> Result<(), Error> {
        let mut rest = &buffer[..];
        // Resuming would meet the same malformed event again, so it is treated like a version that has expired.
        let unreadable = |error| Error { code: Some(410), ..error };
        while let Some(event) = take::<WatchEvent>(&mut rest).map_err(unreadable)? {
            let version = self.handle(&event)?;
            if !version.is_empty() {
                self.version = version;
            }
        }
        buffer.drain(..buffer.len() - rest.trim_ascii_start().len());
        if buffer.is_empty() {
            buffer.shrink_to(KEPT_BUFFER_BYTES);
        }
        Ok(())
    }

    /// Returns the event's resource version.
    fn handle(&self, event: &WatchEvent<'_>) -> Result<String, Error> {
        let json = event.object.get();
        if matches!(event.r#type, "ADDED" | "MODIFIED" | "DELETED") {
            let mut object = self.sink.decode(&self.source.as_v1(json));
            let version = std::mem::take(&mut object.resource_version);
            if event.r#type == "DELETED" {
                self.sink.delete(object);
            } else {
                self.sink.apply(object);
            }
            return Ok(version);
        }
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        if event.r#type == "BOOKMARK" {
            return Ok(object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned());
        }
        let code = object["code"].as_u64().and_then(|code| code.try_into().ok());
        Err(Error::refusal(code.unwrap_or(410), &object))
    }

    /// Records a failure, chooses the next step and waits for its time.
    async fn recover(&mut self, error: Error) {
        let was_listing = matches!(self.next, Step::List | Step::ListLatest);
        // A version expires in the ordinary course of things, but should not do so straight after each listing.
        let expired = error.code == Some(410) && (self.failures == 0 || self.next == Step::Resume);
        self.failures += 1;
        self.refusals = if error.is_forbidden() { self.refusals + 1 } else { 0 };
        self.next = match error.code {
            Some(410 | 504) | None if was_listing => Step::ListLatest,
            _ if was_listing => self.next,
            Some(404 | 410 | 504) => Step::List,
            _ => Step::Reconnect,
        };
        let is_gone = self.version.is_empty() || self.failures > REFUSALS_TO_BELIEVE;
        let believed = !self.has_watched || self.refusals >= REFUSALS_TO_BELIEVE;
        if error.is_forbidden() && self.source.kind.is_optional() && believed {
            self.next = Step::List;
            self.do_without(error).await;
        } else if self.source.is_unserved(&error) && self.source.kind.is_extra() && was_listing && is_gone {
            // Its objects go with its CRD. One answer may be a proxy's.
            self.version.clear();
            self.sink.mark_unserved();
            sleep(self.absence()).await;
        } else if self.source.is_unserved(&error) && self.version.is_empty() {
            // A kind that was served before is never taken for empty: that would drop budgets on a proxy's word.
            self.sink.mark_current();
            sleep(jittered(RARELY)).await;
        } else if expired {
            self.sink.mark_stale();
        } else {
            self.sink.mark_broken(self.source.explain("list and watch", error));
            self.pauses.wait().await;
        }
    }

    /// How long a kind that cannot be had is left alone.
    fn absence(&self) -> Duration {
        let kind = self.source.kind;
        jittered(if kind.is_extra() && !Kind::POD_GROUPS.contains(&kind) && !kind.is_about_devices() {
            SOON
        } else {
            RARELY
        })
    }

    /// Passes the time until a forbidden kind is tried again.
    async fn do_without(&mut self, refusal: Error) {
        let until = Instant::now() + self.absence();
        while self.source.kind == Kind::ConfigMap {
            match self.source.get_priorities(&self.client).await {
                Ok(found) => {
                    let mut listing = Listing::default();
                    if let Some(json) = found {
                        self.sink.apply_listed(&json, &mut listing);
                    }
                    self.sink.sweep(&listing);
                    self.sink.mark_current();
                }
                Err(error) if error.is_forbidden() => break,
                Err(error) => self.sink.mark_broken(self.source.explain("get", error)),
            }
            sleep(POLL_INTERVAL.min(self.client.deadline)).await;
            if Instant::now() >= until {
                return;
            }
        }
        self.sink.mark_forbidden(&self.source.explain("list and watch", refusal));
        tokio::time::sleep_until(until).await;
    }
}
