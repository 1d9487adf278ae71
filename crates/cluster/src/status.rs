//! The status ConfigMap. The rate limit never applies to it.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use jiff::Timestamp;
use model::{Kind, Pause, well_known::PAUSED};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    Client, Error, Store,
    error::Complaint,
    pace::Pauses,
    source::{collection, object_path},
};

const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";
/// The longest that an exit waits for a background writer.
pub(crate) const FLUSH_LIMIT: Duration = Duration::from_secs(3);

/// Existing roles may get the ConfigMap, but not watch it. At this pace a pause still acts within a second.
const PAUSE_POLL: Duration = Duration::from_millis(500);
const PAUSE_POLL_WHILE_FORBIDDEN: Duration = Duration::from_secs(5);

type Data = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct StatusConfigMap {
    client: Client,
    namespace: String,
    name: String,
}

/// Writes in the background, until every clone is dropped.
#[derive(Clone, Debug)]
pub struct StatusWriter {
    wanted: watch::Sender<Wanted>,
    /// The last revision that the server took.
    written: watch::Receiver<u64>,
}

#[derive(Clone, Debug, Default)]
struct Wanted {
    data: Data,
    revision: u64,
}

impl StatusConfigMap {
    pub fn new(client: &Client, namespace: &str, name: &str) -> Self {
        Self { client: client.with_rate_limit(None), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// Its data, or `None` if it does not exist.
    pub async fn read(&self) -> Result<Option<Data>, Error> {
        let found = self.client.object(Kind::ConfigMap, &self.namespace, &self.name).await?;
        Ok(found.map(|mut object| serde_json::from_value(object["data"].take()).unwrap_or_default()))
    }

    /// What its annotation says, whether or not that has expired. Without the ConfigMap there is no pause.
    pub async fn read_pause(&self) -> Result<Option<Pause>, Error> {
        let found = self.client.for_metadata().object(Kind::ConfigMap, &self.namespace, &self.name).await?;
        Ok(found.and_then(|object| Pause::from_annotation(object["metadata"]["annotations"][PAUSED].as_str()?)))
    }

    /// Sets the annotation, or takes it off. For a pause the ConfigMap is created if need be.
    pub async fn write_pause(&self, pause: Option<&Pause>) -> Result<(), Error> {
        let Some(pause) = pause else {
            let lift = |object: &mut Value| {
                let annotations = object["metadata"]["annotations"].as_object_mut();
                Ok(annotations.is_some_and(|annotations| annotations.remove(PAUSED).is_some()))
            };
            return self.client.modify(&self.path(), lift).await.map(drop);
        };
        let set = |object: &mut Value| annotate(object, PAUSED, pause.to_annotation());
        match self.update_or_create(set).await {
            // A controller that has just started created it first.
            Err(error) if error.is_conflict() => self.update_or_create(set).await,
            outcome => outcome,
        }
    }

    /// Keeps the store's pause up to date. While the ConfigMap cannot be read, the last known pause stands.
    pub async fn follow_pause(&self, store: &Store) -> Infallible {
        let mut complaint = Complaint::default();
        loop {
            let mut interval = PAUSE_POLL;
            match self.read_pause().await {
                Ok(pause) => {
                    complaint.settle(format_args!("a pause can be seen again"));
                    store.set_pause(pause);
                }
                Err(error) => {
                    complaint.raise(format!("a pause, or its end, cannot be seen: {error}"));
                    if error.is_forbidden() {
                        interval = PAUSE_POLL_WHILE_FORBIDDEN;
                    }
                }
            }
            tokio::time::sleep(interval).await;
        }
    }

    /// Writes nothing until it is given a key.
    pub fn writer(&self) -> StatusWriter {
        let (wanted, changes) = watch::channel(Wanted::default());
        let (progress, written) = watch::channel(0);
        tokio::spawn(self.clone().keep_up(changes, progress));
        StatusWriter { wanted, written }
    }

    async fn keep_up(self, mut changes: watch::Receiver<Wanted>, written: watch::Sender<u64>) {
        let mut complaint = Complaint::default();
        let mut pauses = Pauses::new();
        while changes.changed().await.is_ok() {
            let wanted = changes.borrow_and_update().clone();
            match self.write(&wanted.data).await {
                Ok(()) => {
                    pauses = Pauses::new();
                    complaint.settle(format_args!("the status ConfigMap is written again"));
                    written.send_replace(wanted.revision);
                }
                Err(_) if written.is_closed() => return,
                Err(error) => {
                    complaint.raise(format!("cannot write ConfigMap {}/{}: {error}", self.namespace, self.name));
                    pauses.wait().await;
                    changes.mark_changed();
                }
            }
        }
    }

    async fn write(&self, data: &Data) -> Result<(), Error> {
        let fill = |object: &mut Value| {
            for (key, text) in data {
                object["data"][key] = text.as_str().into();
            }
            annotate(object, LAST_UPDATED, go_stamp(Timestamp::now()));
        };
        self.update_or_create(fill).await
    }

    async fn update_or_create(&self, edit: impl Fn(&mut Value)) -> Result<(), Error> {
        let change = |object: &mut Value| {
            edit(object);
            Ok(true)
        };
        if self.client.modify(&self.path(), change).await?.is_none() {
            let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}});
            edit(&mut object);
            self.client.create(&collection("v1", Some(&self.namespace), "configmaps"), &object).await?;
        }
        Ok(())
    }

    fn path(&self) -> String {
        object_path(Kind::ConfigMap, &self.namespace, &self.name)
    }
}

fn annotate(object: &mut Value, key: &str, value: String) {
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.insert(key.to_owned(), value.into());
    object["metadata"]["annotations"] = annotations.into();
}

impl StatusWriter {
    /// Sets these keys, and returns at once. Only the latest text of each key is written.
    pub fn write(&self, keys: impl IntoIterator<Item = (impl Into<String>, String)>) {
        self.wanted.send_modify(|wanted| {
            wanted.data.extend(keys.into_iter().map(|(key, text)| (key.into(), text)));
            wanted.revision += 1;
        });
    }

    /// Resolves if the background task has died. Nothing is written from then on.
    pub async fn died(&self) {
        // The task holds the sender, so the channel closes when it ends.
        let _closed = self.written.clone().wait_for(|_| false).await.map(drop);
    }

    /// Waits up to 3 s for all that was set so far to be written. Returns whether it was.
    pub async fn flush(&self) -> bool {
        let revision = self.wanted.borrow().revision;
        let mut written = self.written.clone();
        let caught_up = written.wait_for(|written| *written >= revision);
        matches!(tokio::time::timeout(FLUSH_LIMIT, caught_up).await, Ok(Ok(_)))
    }
}

/// As Go prints a time.
fn go_stamp(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stamp_drops_trailing_zeros() {
        let stamp = |text: &str| super::go_stamp(text.parse().unwrap());
        assert_eq!(stamp("2025-03-04T10:15:30.250Z"), "2025-03-04 10:15:30.25 +0000 UTC");
        assert_eq!(stamp("2025-03-04T10:15:30Z"), "2025-03-04 10:15:30 +0000 UTC");
    }
}
