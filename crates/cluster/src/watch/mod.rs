//! Keeps the [`Store`] current: one task for each kind lists it, then follows its changes.

mod follow;
mod sink;

use std::{collections::BTreeMap, sync::Arc};

use futures::future::select_all;
use model::{Interner, Kind, decode::Decoded};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::{follow::Follower, sink::Sink};
use crate::{Client, Selection, Store, task::Task};

/// Is shown each object and its JSON before the store is, also one that has been deleted.
pub type Tap = Arc<dyn Fn(&Decoded, &str) + Send + Sync>;

/// The running watches. Dropping this stops them.
#[derive(Debug)]
pub struct Watches {
    /// How many kinds have yet to be listed.
    unlisted: watch::Sender<usize>,
    tasks: BTreeMap<Kind, Task>,
}

impl Watches {
    pub fn start(client: &Client, store: Arc<Store>, selection: impl Into<Selection>) -> Self {
        Self::start_with_tap(client, store, selection, Arc::new(|_, _| {}))
    }

    pub fn start_with_tap(client: &Client, store: Arc<Store>, selection: impl Into<Selection>, tap: Tap) -> Self {
        let selection = selection.into();
        let interner = Arc::new(Mutex::new(Interner::default()));
        let unlisted = watch::Sender::new(selection.sources().count());
        let mut tasks = BTreeMap::new();
        for source in selection.sources() {
            let kind = source.kind;
            let sink = Sink::new(kind, store.clone(), interner.clone(), tap.clone(), unlisted.clone());
            tasks.insert(kind, Task::spawn(Follower::new(client.clone(), source, sink).run()));
        }
        Self { unlisted, tasks }
    }

    /// Resolves, with its kind, if a watch has died. The store then goes out of date without saying so.
    pub async fn died(&self) -> Kind {
        let ends = self.tasks.iter().map(|(kind, task)| {
            Box::pin(async move {
                task.ended().await;
                *kind
            })
        });
        select_all(ends).await.0
    }

    /// Resolves once every kind has been listed, or found to be forbidden and optional, or not served.
    /// Until then, [`Store::trouble`] says what is in the way.
    pub async fn listed(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.unlisted.subscribe().wait_for(|kinds| *kinds == 0).await;
    }
}
