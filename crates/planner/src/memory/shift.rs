//! Moves remembered times when our clock jumps.
//!
//! Every field of the memory must implement [`Shift`], so a new time cannot be forgotten.

use std::collections::{BTreeMap, BTreeSet};

use model::{CsiNode, DevicePool, Name, ObjectKey, Pause, Resources, Taint, Template, Time};
use serde::{Deserialize, Serialize};

use super::{ActiveRemoval, PodKinds, ReplacementCause, Startup};
use crate::{Backoff, Replacement};

pub(crate) trait Shift {
    /// Moves each time that was read from our clock.
    fn shift_by(&mut self, millis: i64);
}

/// A time that is only compared with the API server's timestamps, and so stays put when our clock jumps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ClusterTime(pub Time);

impl Shift for Time {
    fn shift_by(&mut self, millis: i64) {
        self.0 = self.0.saturating_add(millis);
    }
}

impl<T: Shift> Shift for Option<T> {
    fn shift_by(&mut self, millis: i64) {
        if let Some(value) = self {
            value.shift_by(millis);
        }
    }
}

impl<T: Shift> Shift for Vec<T> {
    fn shift_by(&mut self, millis: i64) {
        for value in self {
            value.shift_by(millis);
        }
    }
}

impl<K, V: Shift> Shift for BTreeMap<K, V> {
    fn shift_by(&mut self, millis: i64) {
        for value in self.values_mut() {
            value.shift_by(millis);
        }
    }
}

impl Shift for Backoff {
    fn shift_by(&mut self, millis: i64) {
        self.failed_at.shift_by(millis);
        self.until.shift_by(millis);
    }
}

impl Shift for Startup {
    fn shift_by(&mut self, millis: i64) {
        if let Self::Started(at) = self {
            at.shift_by(millis);
        }
    }
}

macro_rules! holds_no_time_of_ours {
    ($($type:ty),*) => {$(
        impl Shift for $type {
            fn shift_by(&mut self, _: i64) {}
        }
    )*};
}

holds_no_time_of_ours!(bool, u32, u64, i64, f64, Name, ObjectKey, BTreeSet<Name>, ClusterTime, Pause, DevicePool);
holds_no_time_of_ours!(Resources, Taint, PodKinds, Template, CsiNode, Replacement, ReplacementCause, ActiveRemoval);
