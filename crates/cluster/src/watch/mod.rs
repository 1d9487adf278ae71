//! Keeps the [`Store`] current: one task for each kind lists it, then follows its changes.

mod follow;
mod sink;

use std::sync::{Arc, Mutex};

use model::Interner;
use tokio::{sync::watch, task::JoinSet};

use self::{follow::Follower, sink::Sink};
use crate::{Client, Scope, Store};

/// The running watches. Dropping this stops them.
#[derive(Debug)]
pub struct Watches {
    /// How many kinds have yet to be listed.
    unlisted: watch::Sender<usize>,
    _tasks: JoinSet<()>,
}

impl Watches {
    pub fn start(client: &Client, store: Arc<Store>, scope: &Scope) -> Self {
        let interner = Arc::new(Mutex::new(Interner::default()));
        let unlisted = watch::Sender::new(scope.sources().count());
        let tasks = scope.sources().map(|source| {
            let sink = Sink::new(source.kind, store.clone(), interner.clone(), unlisted.clone());
            Follower::new(client.clone(), source, sink).run()
        });
        let tasks = tasks.collect();
        Self { unlisted, _tasks: tasks }
    }

    /// Resolves once every kind has been listed, or found to be forbidden and optional, or not served.
    /// Until then, [`Store::trouble`] says what is in the way.
    pub async fn listed(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.unlisted.subscribe().wait_for(|kinds| *kinds == 0).await;
    }
}
