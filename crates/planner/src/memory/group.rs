//! What is remembered about one group.

use std::collections::BTreeMap;

use model::{CsiNode, Failure, Instance, Name, ObjectKey, Resources, Taint, Template, Time};

use super::{
    Boots, ClusterTime, Cooldowns, Deletion, DeletionState, Deletions, IncreaseEvent, IncreaseState, IncreaseStep,
    Lesson, MachineState, Outcomes, Reading, Unregistered,
    format::{saved_as_array, saved_structs},
    increase::Increase,
};
use crate::{Backoff, HealthConfig};

/// A cloud's message can be a whole page, and is saved with the backoff.
const MAX_MESSAGE_BYTES: usize = 500;

saved_structs! {
    pub(crate) struct GroupMemory {
        #[serde(flatten)]
        orders: Orders,
        #[serde(flatten)]
        deletions: Deletions,
        /// It is kept after it has run out, so that the next one is longer.
        backoff: Option<Backoff>,
        /// No write goes to the group until a read has begun after this.
        paused_until: Option<Time>,
        /// When machines were last given back, or may have been by an earlier process.
        repaired_at: Option<Time>,
        cooldowns: Cooldowns,
        #[serde(flatten)]
        template: TemplateMemory,
        /// How the machines on order were packed.
        packing: Vec<Bin>,
        outcomes: Outcomes,
        boots: Boots,
    }

    /// The machines that are on their way. [`crate::reconcile`] explains how they add up.
    pub(crate) struct Orders {
        /// Our increases that no read has shown yet, oldest first.
        #[serde(rename = "requests")]
        increases: Vec<Increase>,
        /// Machines that the target counts but the cloud does not list, oldest first.
        unlisted: Vec<Unlisted>,
        /// Listed machines without a Node, by instance id.
        unregistered: BTreeMap<Name, Unregistered>,
        /// The instances that had a Node at the last decision.
        #[serde(skip)]
        registered: Vec<Name>,
        /// How many of the group's nodes were starting at the last read.
        starting: u32,
        #[serde(rename = "lastSeen")]
        last_read: Option<LastRead>,
        /// How often in a row awaited machines left the target without our doing.
        vanishings: u32,
        /// When an order was last cancelled, until a read shows that.
        cancelled_at: Option<Time>,
        /// The id of the last launch failure that was counted.
        launch_failure: Name,
        /// When the newest stray was created, as of the last time that all this group's machines had Nodes. No later
        /// machine can be that Node or an older one.
        newest_stray: Option<ClusterTime>,
    }

    /// Unlisted machines that were first missed together.
    pub(crate) struct Unlisted {
        count: u32,
        since: Time,
        #[serde(rename = "judged")]
        is_given_up: bool,
    }

    pub(crate) struct TemplateMemory {
        /// The fingerprint of the provider's template.
        #[serde(rename = "promise")]
        provider_hash: Option<u32>,
        /// The release that made that fingerprint. It is empty for the first, which did not say.
        hashed_by: Name,
        /// When that template changed. Older nodes say nothing about the next one.
        #[serde(rename = "promiseChangedAt")]
        provider_changed_at: Option<ClusterTime>,
        learned: Option<Learned>,
        lesson: Option<Lesson>,
    }

    /// What a group's started nodes showed.
    pub(crate) struct Learned {
        node: Template,
        /// Taints that nothing but the nodes vouches for. They count only while those nodes are there.
        doubtful_taints: Vec<Taint>,
        /// Of the drivers that the nodes no longer show. They are expected again once the group has long been empty.
        lost_devices: Vec<model::DevicePool>,
        /// The requests of each static pod.
        static_pods: Vec<Resources>,
        admitted_daemons: Vec<AdmittedDaemon>,
        csi: Option<CsiNode>,
        /// When the newest of those nodes was created.
        newest: ClusterTime,
        /// Since when all this has rested on that one node.
        alone_since: Option<Time>,
        /// When the last of them went.
        orphaned: Option<Time>,
    }

    /// A DaemonSet whose pods request something else than it says.
    pub(crate) struct AdmittedDaemon {
        set: ObjectKey,
        /// What it said. Once it says something else, this entry no longer applies.
        declared: Resources,
        admitted: Resources,
    }

    /// Machines that were meant to hold the same pods.
    pub(crate) struct Bin {
        machines: u32,
        pods: Vec<PodCount>,
    }
}

saved_as_array! {
    /// What the last decision made of the cloud's read.
    struct LastRead {
        gross: i64,
        /// How many new machines were on their way.
        coming: u32,
    }
}

saved_as_array! {
    /// A number of alike pods.
    struct PodCount {
        fingerprint: u32,
        count: u32,
    }
}

impl GroupMemory {
    /// Whether the reply to a write was lost, and reads may be about to show its effect. Nothing is bought from the group
    /// meanwhile: an increase and a deletion would hide each other in the target. A deletion stays open for much longer
    /// than the settle time, but pods are not kept waiting for that.
    pub(crate) fn has_unsettled_lost_reply(&self, reading: &Reading) -> bool {
        let is_settling = |deletion: &Deletion| {
            matches!(deletion.state, DeletionState::ReplyLost { .. }) && !deletion.state.has_settled(reading)
        };
        self.orders.increases.iter().any(|increase| matches!(increase.state, IncreaseState::ReplyLost { .. }))
            || self.deletions.open.values().any(is_settling)
    }

    pub(crate) fn running_backoff(&self, now: Time) -> Option<&Backoff> {
        self.backoff.as_ref().filter(|backoff| now < backoff.until)
    }

    /// A failure during a backoff restarts it, and one after it doubles it.
    pub(crate) fn back_off(&mut self, mut failure: Failure, config: &HealthConfig, now: Time) {
        let length = match &self.backoff {
            Some(last) if now < last.until => last.until.since(last.failed_at),
            Some(last) => {
                last.until.since(last.failed_at).saturating_mul(2).min(config.max_backoff).max(config.initial_backoff)
            }
            None => config.initial_backoff,
        };
        if failure.message.len() > MAX_MESSAGE_BYTES {
            const MARK: &str = "<truncated>";
            failure.message.truncate(failure.message.floor_char_boundary(MAX_MESSAGE_BYTES - MARK.len()));
            failure.message.push_str(MARK);
        }
        self.backoff = Some(Backoff { failed_at: now, until: now + length, failure });
    }
}

impl Orders {
    /// Opens an increase, and returns its ticket.
    pub(crate) fn begin(&mut self, count: u32, gross_after: i64) -> u64 {
        let ticket = self.increases.iter().map(|increase| increase.ticket + 1).max().unwrap_or(0);
        let coming_by_increases = self.increases.last().map_or(0, |increase| increase.coming_after);
        let coming_by_read = self.last_read.as_ref().map_or(0, |read| read.coming);
        let coming_after = coming_by_increases.max(coming_by_read).saturating_add(count);
        self.increases.push(Increase { ticket, count, gross_after, coming_after, state: IncreaseState::Sending });
        ticket
    }

    /// Takes the increase at `position` one step further. If that ends it, later ones stop counting on what it
    /// did not bring.
    pub(crate) fn apply(&mut self, position: usize, event: IncreaseEvent) -> IncreaseStep {
        let step = self.increases[position].step(event);
        match step {
            IncreaseStep::Open(state) => self.increases[position].state = state,
            IncreaseStep::Shown { hidden } => {
                self.increases.remove(position);
                for later in &mut self.increases[position..] {
                    later.gross_after -= hidden;
                }
            }
            IncreaseStep::FellShort { missing } => {
                self.increases.remove(position);
                for later in &mut self.increases[position..] {
                    later.gross_after -= i64::from(missing);
                    later.coming_after = later.coming_after.saturating_sub(missing).max(later.count);
                }
            }
        }
        step
    }

    /// The state of a listed machine that has no Node.
    pub(crate) fn state_of(&self, instance: &Instance) -> MachineState {
        self.unregistered.get(&instance.id).map_or(MachineState::Awaited, |machine| machine.state)
    }

    pub(crate) fn unlisted_awaited(&self) -> u32 {
        self.unlisted.iter().filter(|batch| !batch.is_given_up).map(|batch| batch.count).sum()
    }

    pub(crate) fn unlisted_given_up(&self) -> u32 {
        self.unlisted.iter().filter(|batch| batch.is_given_up).map(|batch| batch.count).sum()
    }
}
