//! What is remembered about replacing nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use model::{Name, Time};
use serde::{Deserialize, Serialize};

use super::{
    ClusterTime,
    format::{saved_as_array, saved_structs},
    outcomes::lengthened,
};
use crate::{RemovalCause, Replacement, ReplacementStatus, RetirementCause, ScaleUpCause, Stay};

/// How long a group or a node rests after a purchase for a retirement was in vain. It triples with each further one.
const FIRST_REST: Duration = Duration::from_secs(3 * 60);

saved_structs! {
    pub(crate) struct ReplacementMemory {
        /// Since when each node has been part of the proposal.
        proposed: BTreeMap<Name, Time>,
        active: Option<ActiveReplacement>,
        /// The replacements that began within the last hour.
        recent: Vec<PastReplacement>,
        #[serde(rename = "promised")]
        bill_floor: Option<BillFloor>,
        /// By group, where outdated nodes are replaced.
        templates: BTreeMap<Name, KnownTemplate>,
        /// By group, until one of its retirements succeeds.
        rests: BTreeMap<Name, Rest>,
        /// By node, for as long as it is due.
        node_rests: BTreeMap<Name, Rest>,
    }

    /// What a group's nodes are meant to be like.
    pub(crate) struct KnownTemplate {
        fingerprint: u32,
        /// When it was first seen. A node that has been ordered since is as good as the group can make one.
        since: ClusterTime,
        /// The labels, taints and resources in which the newest such node differs from it too.
        unkept: BTreeSet<Name>,
    }

    /// Follows retirements that bought a machine and then could not go on.
    pub(crate) struct Rest {
        failures: u32,
        until: Time,
    }

    pub(crate) struct ActiveReplacement {
        replacement: Replacement,
        cause: ReplacementCause,
        begun: Time,
        /// The removal of an old node has begun.
        draining: bool,
    }

    /// The lowest bill that a replacement has aimed at for a workload. Only a few may follow that aim no lower, which
    /// rules out cycles.
    pub(crate) struct BillFloor {
        /// A fingerprint of what all pods request.
        workload: u32,
        bill: f64,
        repeats: u32,
    }
}

saved_as_array! {
    struct PastReplacement {
        begun: Time,
        nodes: u32,
    }
}

/// Why nodes are replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ReplacementCause {
    /// Other machines hold their pods for less.
    #[default]
    Cheaper,
    Retirement(RetirementCause),
}

impl ReplacementCause {
    pub(crate) fn of_scale_ups(self) -> ScaleUpCause {
        match self {
            Self::Cheaper => ScaleUpCause::Consolidation,
            Self::Retirement(_) => ScaleUpCause::Retirement,
        }
    }

    pub(crate) fn of_removals(self) -> RemovalCause {
        match self {
            Self::Cheaper => RemovalCause::Consolidation,
            Self::Retirement(cause) => cause.into(),
        }
    }
}

impl ReplacementMemory {
    pub(super) fn begin(&mut self, status: &ReplacementStatus, cause: ReplacementCause, now: Time) {
        let replacement = status.replacement.clone();
        self.recent.push(PastReplacement { begun: now, nodes: replacement.nodes.len() as u32 });
        match &mut self.bill_floor {
            _ if cause != ReplacementCause::Cheaper => {}
            Some(floor) if !floor.is_beaten_by(status) => floor.repeats += 1,
            floor => *floor = Some(BillFloor { workload: status.workload, bill: status.bill_after, repeats: 0 }),
        }
        self.proposed.clear();
        self.active = Some(ActiveReplacement { replacement, cause, begun: now, draining: false });
    }

    /// A retirement could not go on for this reason. If its new machines do not hold the pods, their groups rest.
    /// Anything else is a trouble of the old nodes, which must not hold up their siblings.
    pub(crate) fn note_bought_in_vain(&mut self, replacement: &Replacement, why: &Stay, now: Time) {
        if matches!(why, Stay::NoPlace { .. }) {
            for (group, _) in &replacement.buy {
                self.rests.entry(group.clone()).or_default().lengthen(now);
            }
        } else if !replacement.buy.is_empty() {
            for node in &replacement.nodes {
                self.node_rests.entry(node.clone()).or_default().lengthen(now);
            }
        }
    }
}

impl Rest {
    fn lengthen(&mut self, now: Time) {
        self.until = now + lengthened(FIRST_REST, self.failures);
        self.failures = self.failures.saturating_add(1);
    }
}

impl BillFloor {
    fn is_beaten_by(&self, status: &ReplacementStatus) -> bool {
        status.workload != self.workload || status.bill_after < self.bill * (1.0 - 1e-6)
    }
}
