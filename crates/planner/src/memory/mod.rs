//! All that outlives a decision.
//!
//! [`crate::plan`] keeps it in step with what it observes. Whoever carries a plan out calls [`Memory::begin`], and
//! then reports each outcome. Losing it only restarts timers: safety rests on the cluster and the cloud.

mod outcomes;
mod saved;

use std::collections::BTreeMap;

use model::{CsiNode, Name, ObjectKey, Resources, Template, Time};
pub use outcomes::{Answer, Blame};
use serde::{Deserialize, Serialize};

use crate::{Backoff, Replacement};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares the parts of the saved state. A field that is absent has its default, and a default is not written.
macro_rules! state {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $visibility struct $name {
            $($(#[$attribute])* #[serde(skip_serializing_if = "is_default")] pub(crate) $field: $type,)*
        }
    )*};
}

state! {
    pub struct Memory {
        groups: BTreeMap<Name, GroupMemory>,
        /// Since when each node has been unneeded, without a break.
        unneeded: BTreeMap<Name, Time>,
        /// A search has run, so a node without a timer was needed then.
        surveyed: bool,
        /// Nodes that are young enough to count as starting, and when each started.
        young: BTreeMap<Name, Option<Time>>,
        /// Removals that this process is carrying out. After a restart the Nodes' taints tell of them.
        #[serde(skip)]
        drains: BTreeMap<Name, Drain>,
        /// When each node's removal failed. It is not saved: an old entry would explain away a later deletion's mark.
        #[serde(skip)]
        failed_removals: BTreeMap<Name, Time>,
        cooldowns: Cooldowns,
        consolidation: ConsolidationMemory,
    }

    pub(crate) struct Drain {
        group: Name,
        evicts: bool,
        /// It has passed its last check.
        evicting: bool,
        budgets: Vec<ObjectKey>,
    }

    /// When each last happened.
    pub(crate) struct Cooldowns {
        add: Option<Time>,
        delete: Option<Time>,
        failure: Option<Time>,
    }

    pub(crate) struct GroupMemory {
        /// Our increases that no read has shown yet, oldest first.
        requests: Vec<Request>,
        /// Our deletions, by instance, until both the machine and its Node have gone.
        deletions: BTreeMap<Name, Deletion>,
        /// How many machines we have taken from the target. The target plus this is the *gross size*, which our
        /// own removals do not change, so that they cannot hide an increase.
        taken: i64,
        /// At the last decision: the gross size that reads showed, and how many new machines were on their way.
        last_seen: Option<(i64, u32)>,
        /// How often in a row expected machines left the target without our doing.
        vanishings: u32,
        /// Listed machines without a Node.
        unregistered: BTreeMap<Name, Unregistered>,
        /// When the newest Node in no group was created, as of the last time that all this group's machines had
        /// Nodes. No later machine can be one of those. It is in the API server's time, which ours need not match.
        newest_stray: Option<Time>,
        /// How many of its nodes were starting at the last read.
        starting: u32,
        /// Machines that the target counts but the cloud does not list, oldest first.
        unlisted: Vec<Unlisted>,
        /// Kept after it has run out, so that the next one is longer.
        backoff: Option<Backoff>,
        launch_failure: Name,
        /// No write goes to the group until a read has begun after this.
        paused_until: Option<Time>,
        /// When a repair was last tried.
        repaired_at: Option<Time>,
        cooldowns: Cooldowns,
        /// The fingerprint of the provider's template.
        promise: Option<u32>,
        /// When that template changed. Older nodes teach nothing.
        promise_changed_at: Option<Time>,
        learned: Option<Learned>,
        /// How the machines on order were packed.
        packing: Vec<Bin>,
    }

    pub(crate) struct Request {
        id: u64,
        count: u32,
        /// The gross size once it shows.
        expects: i64,
        /// How many new machines are on their way once it shows, which holds even if others have left the group.
        coming: u32,
        answered: Option<Time>,
        unknown: bool,
    }

    pub(crate) struct Deletion {
        /// The Node's name and uid.
        node: Option<(Name, Name)>,
        answered: Option<Time>,
        unknown: bool,
        /// The target has been seen to drop.
        counted: bool,
    }

    pub(crate) struct Unregistered {
        since: Time,
        /// It is a new machine, not an old one that has lost its Node.
        saw_it_appear: bool,
        /// When the cloud last had work under way for it.
        progress: Option<Time>,
        /// It has failed or timed out, and its group was backed off for it.
        judged: bool,
    }

    pub(crate) struct Unlisted {
        count: u32,
        since: Time,
        judged: bool,
    }

    /// What a group's started nodes showed.
    pub(crate) struct Learned {
        node: Template,
        /// The requests of each static pod.
        static_pods: Vec<Resources>,
        csi: Option<CsiNode>,
        /// When the newest of those nodes was created.
        newest: Time,
        /// When the last of them went.
        orphaned: Option<Time>,
    }

    /// Machines that hold the same pods: each a fingerprint and a count.
    pub(crate) struct Bin {
        machines: u32,
        pods: Vec<(u32, u32)>,
    }

    pub(crate) struct ConsolidationMemory {
        /// Since when each node has been part of the proposal.
        proposed: BTreeMap<Name, Time>,
        active: Option<ActiveReplacement>,
        /// When nodes were replaced within the last hour, and how many.
        recent: Vec<(Time, u32)>,
        promised: Option<Promise>,
    }

    /// The lowest bill that a replacement has promised for a workload. Only a few may follow that promise no
    /// less, which rules out cycles.
    pub(crate) struct Promise {
        workload: u32,
        bill: f64,
        repeats: u32,
    }

    pub(crate) struct ActiveReplacement {
        replacement: Replacement,
        begun: Time,
        draining: bool,
    }
}

impl Memory {
    pub(crate) fn group(&mut self, id: &Name) -> &mut GroupMemory {
        self.groups.entry(id.clone()).or_default()
    }

    /// Moves every remembered time, so that a jump of the clock neither shortens nor stretches a wait.
    pub fn shift(&mut self, millis: i64) {
        let shift = |time: &mut Time| time.0 = time.0.saturating_add(millis);
        let Self { groups, unneeded, failed_removals, cooldowns, consolidation, young, .. } = self;
        young.values_mut().flatten().for_each(shift);
        unneeded.values_mut().chain(failed_removals.values_mut()).chain(cooldowns.times()).for_each(shift);
        consolidation.proposed.values_mut().for_each(shift);
        consolidation.recent.iter_mut().map(|(time, _)| time).for_each(shift);
        consolidation.active.iter_mut().map(|active| &mut active.begun).for_each(shift);
        for group in groups.values_mut() {
            group.requests.iter_mut().flat_map(|request| &mut request.answered).for_each(shift);
            group.deletions.values_mut().flat_map(|deletion| &mut deletion.answered).for_each(shift);
            for machine in group.unregistered.values_mut() {
                machine.progress.iter_mut().chain([&mut machine.since]).for_each(shift);
            }
            group.unlisted.iter_mut().map(|batch| &mut batch.since).for_each(shift);
            group.backoff.iter_mut().flat_map(|backoff| [&mut backoff.failed_at, &mut backoff.until]).for_each(shift);
            group.paused_until.iter_mut().chain(&mut group.repaired_at).chain(group.cooldowns.times()).for_each(shift);
            group.learned.iter_mut().flat_map(|learned| &mut learned.orphaned).for_each(shift);
        }
    }
}

impl Cooldowns {
    fn times(&mut self) -> impl Iterator<Item = &mut Time> {
        [&mut self.add, &mut self.delete, &mut self.failure].into_iter().flatten()
    }
}
