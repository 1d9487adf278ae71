//! One kind's way into the store.

use std::{sync::Arc, time::Duration};

use model::{
    Change, Interner, Kind, Listing,
    decode::{Decoded, decode},
};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use crate::{Error, Store, Tap, error::Complaint};

/// How long the start waits for an extra kind that fails to list. A first decision would otherwise know no quota.
const PATIENCE_WITH_EXTRAS: Duration = Duration::from_secs(60);

pub(super) struct Sink {
    kind: Kind,
    store: Arc<Store>,
    interner: Arc<Mutex<Interner>>,
    tap: Tap,
    /// Counted down, and dropped, when the kind is first known.
    unlisted: Option<watch::Sender<usize>>,
    began: Instant,
    was_known: bool,
    complaint: Complaint,
}

impl Sink {
    /// Marks the kind as stale.
    pub(super) fn new(
        kind: Kind,
        store: Arc<Store>,
        interner: Arc<Mutex<Interner>>,
        tap: Tap,
        unlisted: watch::Sender<usize>,
    ) -> Self {
        let sink = Self {
            kind,
            store,
            interner,
            tap,
            unlisted: Some(unlisted),
            began: Instant::now(),
            was_known: false,
            complaint: Complaint::default(),
        };
        sink.mark_stale();
        sink
    }

    pub(super) fn decode(&self, json: &str) -> Decoded {
        let object = decode(self.kind, json, &mut self.interner.lock());
        (self.tap)(&object, json);
        object
    }

    /// A flaw is logged when it is first seen, not at every update of its object.
    pub(super) fn apply(&self, object: Decoded) {
        let mut warning = None;
        self.store.update(|cluster| {
            if let Some(flaw) = &object.flaw {
                let known = cluster.flaws.get(&(self.kind, object.key.clone()));
                if known.is_none_or(|known| known.message != *flaw) {
                    warning = Some(format!("{} {} cannot be decoded: {flaw}", self.kind, object.key));
                }
            }
            cluster.apply(object)
        });
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
        }
    }

    pub(super) fn delete(&self, object: Decoded) {
        self.store.update(|cluster| cluster.delete(object));
    }

    pub(super) fn apply_listed(&self, json: &str, listing: &mut Listing) {
        let object = self.decode(json);
        listing.note(&object);
        self.apply(object);
    }

    /// Only for a listing that is complete.
    pub(super) fn sweep(&self, listing: &Listing) {
        self.store.update(|cluster| cluster.sweep(self.kind, listing));
    }

    /// A stale kind stops scale-down, which quotas and pod groups are no reason for. The kinds that ask for room are
    /// one only until they have been listed, since that room is not known at all.
    pub(super) fn mark_stale(&self) {
        if self.kind == Kind::CapacityQuota || self.is_pod_group() {
            return;
        }
        let asks_for_room = matches!(self.kind, Kind::ProvisioningRequest | Kind::CapacityBuffer | Kind::PodTemplate);
        self.store.update(|cluster| {
            let kinds = if asks_for_room && self.was_known { &mut cluster.lagging } else { &mut cluster.stale };
            kinds.insert(self.kind);
            Change::None
        });
    }

    pub(super) fn mark_broken(&mut self, error: Error) {
        self.mark_stale();
        self.store.set_trouble(self.kind, Some(error.message.clone()));
        if self.is_pod_group() || (self.kind.is_extra() && self.began.elapsed() >= PATIENCE_WITH_EXTRAS) {
            self.stop_waiting();
        }
        self.complaint.raise(error.message);
    }

    pub(super) fn mark_current(&mut self) {
        self.complaint.settle(format_args!("{} are followed again", self.kind.plural()));
        self.mark_known(false);
    }

    pub(super) fn mark_forbidden(&mut self, error: &Error) {
        self.do_without(&error.message, true);
    }

    pub(super) fn mark_unserved(&mut self) {
        self.do_without(&format!("the cluster does not serve them: install the CRD of {}", self.kind), false);
    }

    fn do_without(&mut self, cause: &str, forbidden: bool) {
        // Most clusters have no gangs or devices. Where one does and the role is at fault, plans say so.
        if !self.is_pod_group() && !self.kind.is_about_devices() {
            self.complaint.raise(format!("going on without {}: {cause}", self.kind.plural()));
        }
        self.mark_known(forbidden);
        self.sweep(&Listing::default());
    }

    fn is_pod_group(&self) -> bool {
        Kind::POD_GROUPS.contains(&self.kind)
    }

    fn mark_known(&mut self, forbidden: bool) {
        self.was_known = true;
        self.store.update(|cluster| {
            cluster.stale.remove(&self.kind);
            cluster.lagging.remove(&self.kind);
            if forbidden {
                cluster.forbidden.insert(self.kind);
            } else {
                cluster.forbidden.remove(&self.kind);
            }
            Change::Routine
        });
        self.store.set_trouble(self.kind, None);
        self.stop_waiting();
    }

    fn stop_waiting(&mut self) {
        if let Some(unlisted) = self.unlisted.take() {
            unlisted.send_modify(|kinds| *kinds -= 1);
        }
    }
}
