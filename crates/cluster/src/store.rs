use std::collections::BTreeMap;

use model::{Change, Cluster, Kind, Pause};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

/// The latest known state of the cluster, shared between the watches and the controller.
#[derive(Debug, Default)]
pub struct Store {
    state: Mutex<State>,
    arrival: Notify,
    pause: watch::Sender<Option<Pause>>,
    /// Pods that no scheduler has judged count as waiting, as they do when a scheduler is bypassed.
    counts_unprocessed: bool,
}

#[derive(Debug, Default)]
struct State {
    cluster: Cluster,
    waiting: Option<Waiting>,
    troubles: BTreeMap<Kind, String>,
}

/// When the first and the last pod turned unschedulable, of those that no decision has seen.
#[derive(Clone, Copy, Debug)]
pub struct Waiting {
    pub first: Instant,
    pub last: Instant,
}

impl Store {
    pub fn new(counts_unprocessed: bool) -> Self {
        Self { counts_unprocessed, ..Self::default() }
    }

    /// Applies changes under the lock, so `change` must be quick. Decode before calling.
    pub fn update(&self, change: impl FnOnce(&mut Cluster) -> Change) {
        let mut state = self.state.lock();
        let change = change(&mut state.cluster);
        if change == Change::UnschedulablePod || (change == Change::UnprocessedPod && self.counts_unprocessed) {
            let now = Instant::now();
            match &mut state.waiting {
                Some(waiting) => waiting.last = now,
                None => {
                    state.waiting = Some(Waiting { first: now, last: now });
                    self.arrival.notify_one();
                }
            }
        }
    }

    pub fn cluster(&self) -> Cluster {
        self.state.lock().cluster.clone()
    }

    /// The cluster, for a decision that will serve all the pods that wait.
    pub fn take(&self) -> Cluster {
        let mut state = self.state.lock();
        state.waiting = None;
        state.cluster.clone()
    }

    pub fn waiting(&self) -> Option<Waiting> {
        self.state.lock().waiting
    }

    /// Resolves when [`Store::waiting`] may have turned from `None` to `Some`. For one listener only.
    pub async fn arrival(&self) {
        self.arrival.notified().await;
    }

    /// Records what the pause annotation says, whether or not that has expired.
    pub fn set_pause(&self, pause: Option<Pause>) {
        if *self.pause.borrow() != pause {
            self.pause.send_replace(pause);
        }
    }

    /// What the pause annotation says, and each change of that.
    pub fn pause(&self) -> watch::Receiver<Option<Pause>> {
        self.pause.subscribe()
    }

    /// Records why a kind cannot be listed or watched, or with `None` that it can again.
    pub fn set_trouble(&self, kind: Kind, trouble: Option<String>) {
        let mut state = self.state.lock();
        match trouble {
            Some(trouble) => state.troubles.insert(kind, trouble),
            None => state.troubles.remove(&kind),
        };
    }

    /// One cause for which the cluster cannot be followed, if there is any.
    pub fn trouble(&self) -> Option<String> {
        self.first_trouble(|kind| !kind.is_extra())
    }

    /// The same for the extra kinds, without which the rest of the work goes on.
    pub fn trouble_with_extras(&self) -> Option<String> {
        self.first_trouble(Kind::is_extra)
    }

    fn first_trouble(&self, counts: impl Fn(Kind) -> bool) -> Option<String> {
        self.state.lock().troubles.iter().find(|(kind, _)| counts(**kind)).map(|(_, trouble)| trouble.clone())
    }
}
