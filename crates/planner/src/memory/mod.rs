//! All that outlives a decision.
//!
//! Three things change it. [`crate::reconcile`] follows our writes and machines through what the cloud shows. Whoever
//! carries a plan out reports each step ([`reports`]). And the other phases return notes, such as timers, which
//! [`crate::decision`] stores. Safety does not rest on it, but on the marks on Nodes and on the cloud.

mod advice;
mod boots;
mod deletion;
mod format;
mod group;
mod increase;
mod machine;
mod outcomes;
mod reading;
mod replacements;
mod reports;
mod requests;
mod saved;
mod shift;
mod successors;

use std::collections::{BTreeMap, BTreeSet};

use advice::Advice;
pub use advice::Question;
pub(crate) use boots::{BootEvidence, Boots};
pub(crate) use deletion::{
    Deletion, DeletionEvent, DeletionEvidence, DeletionState, Deletions, MachineSight, NodeSight,
};
use format::saved_structs;
pub(crate) use group::{
    AdmittedDaemon, Bin, GroupMemory, LastRead, Learned, Orders, PodCount, TemplateMemory, Unlisted,
};
pub(crate) use increase::{IncreaseEvent, IncreaseState, IncreaseStep};
pub(crate) use machine::{MachineEvidence, MachineState, Unregistered};
use model::{Name, ObjectKey, Pause, Time};
pub(crate) use outcomes::{
    Doubt, FIRST_PAUSE, Lesson, Outcomes, PodKind, PodKinds, SchedulerMemory, Setback, Unpredictable,
};
pub(crate) use reading::Reading;
pub(crate) use replacements::{ActiveReplacement, KnownTemplate, ReplacementCause, ReplacementMemory};
pub use reports::{Answer, Blame};
pub(crate) use requests::RequestsMemory;
use serde::{Deserialize, Serialize};
pub(crate) use shift::ClusterTime;
use shift::Shift;
use successors::LateSuccessor;

saved_structs! {
    /// What one decision leaves for the next.
    pub struct Memory {
        groups: BTreeMap<Name, GroupMemory>,
        /// Since when each node has been unneeded, without a break.
        unneeded: BTreeMap<Name, Time>,
        /// Whether a search has run, so that a node without a timer is known to have been needed then.
        surveyed: bool,
        /// The groups' nodes that are still within their start-up time.
        young: BTreeMap<Name, Startup>,
        /// The removals that this process is carrying out, by node. After a restart the Nodes' marks tell of them.
        #[serde(skip)]
        removals: BTreeMap<Name, ActiveRemoval>,
        /// When each node's removal failed. It is not saved: an old entry would explain away a later deletion's mark.
        #[serde(skip)]
        failed_removals: BTreeMap<Name, Time>,
        /// How often each node has been kept after its pods had begun to leave.
        #[serde(skip)]
        wasted_drains: BTreeMap<Name, u32>,
        /// The nodes that had marks of ours while they were in a group, for as long as they keep any.
        marked: BTreeSet<Name>,
        schedulers: SchedulerMemory,
        late_successors: Vec<LateSuccessor>,
        /// When each workload last had a pod on a node in removal, if that was just now.
        #[serde(skip)]
        moved: BTreeMap<ObjectKey, Time>,
        /// The nodes that have had their one chance to make way for a pod that never preempts.
        made_way: BTreeSet<Name>,
        /// The node that each pending pod is steered to. After a restart the pods' nominations tell of them.
        #[serde(skip)]
        steered: BTreeMap<ObjectKey, Name>,
        cooldowns: Cooldowns,
        #[serde(rename = "consolidation")]
        replacements: ReplacementMemory,
        #[serde(skip)]
        requests: RequestsMemory,
        #[serde(skip)]
        advice: Advice,
        /// The operator's pause, as the controller last saw it. The annotation has the last word after a restart.
        pause: Option<Pause>,
    }

    /// When each kind of action that delays scale-down last happened.
    pub(crate) struct Cooldowns {
        add: Option<Time>,
        delete: Option<Time>,
        failure: Option<Time>,
    }
}

/// How far a young node has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Startup {
    Started(Time),
    Starting,
}

/// A removal, from the plan that began it until the cloud has been asked to delete the machine.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ActiveRemoval {
    pub group: Name,
    pub stage: RemovalStage,
    pub moves_pods: bool,
    /// The budget of each pod to evict that has one.
    pub budgets: Vec<ObjectKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RemovalStage {
    /// The node is being tainted, and has yet to pass [`crate::recheck`].
    Begun,
    /// Its pods are leaving, and have first claim on free room.
    Evicting,
    /// It is empty and waits for the cloud, so it holds up no other drain.
    Drained,
}

impl Memory {
    pub(crate) fn group(&mut self, id: &Name) -> &mut GroupMemory {
        self.groups.entry(id.clone()).or_default()
    }

    /// Moves every remembered time, so that a jump of the clock neither shortens nor stretches a wait.
    pub fn shift(&mut self, millis: i64) {
        self.shift_by(millis);
    }

    /// For a simulation whose groups are not the ones that this memory was made with.
    pub fn forget_groups(&mut self) {
        self.groups.clear();
        self.replacements = ReplacementMemory::default();
    }

    /// The next decisions obey this pause until it ends.
    pub fn set_pause(&mut self, pause: Option<Pause>) {
        self.pause = pause;
    }

    /// The pause that holds at that time.
    pub fn pause_at(&self, now: Time) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| pause.holds_at(now))
    }

    /// Whether an increase has yet to show. A deletion waits for that, or neither could be told from the target.
    pub fn is_increasing(&self, group: &str) -> bool {
        self.groups.get(group).is_some_and(|group| !group.orders.increases.is_empty())
    }

    /// Whether the node is being drained, or its machine deleted.
    pub fn is_removing(&self, node: &str) -> bool {
        let mut deleted = self.groups.values().flat_map(|group| group.deletions.nodes());
        self.removals.contains_key(node) || deleted.any(|deleted| &*deleted.name == node)
    }

    /// The nodes of a group whose removal is under way.
    pub fn draining<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a Name> {
        self.removals.iter().filter(move |(_, removal)| &*removal.group == group).map(|(node, _)| node)
    }
}
