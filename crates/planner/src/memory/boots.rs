//! How long a group takes from an order to a node that takes pods.

use std::time::Duration;

use model::Time;

use super::format::saved_structs;

/// How many boots are remembered.
const KEPT: usize = 8;

saved_structs! {
    pub(crate) struct Boots {
        /// The machines on order, oldest first. They are taken to come in that order.
        under_way: Vec<Launch>,
        /// How long the latest took, oldest first.
        seconds: Vec<u32>,
    }

    pub(crate) struct Launch {
        count: u32,
        /// `None` if they were not seen to be ordered.
        ordered: Option<Time>,
    }
}

/// What one decision shows of a group.
pub(crate) struct BootEvidence {
    /// The nodes that have just finished starting.
    pub started: u32,
    /// The machines that are still on order.
    pub on_order: u32,
    /// Whether we have just asked for machines.
    pub has_ordered: bool,
}

impl Boots {
    pub(crate) fn slowest(&self) -> Option<Duration> {
        self.seconds.iter().max().map(|seconds| Duration::from_secs((*seconds).into()))
    }

    pub(crate) fn follow(&mut self, evidence: &BootEvidence, now: Time) {
        if evidence.started > 0
            && let Some(Launch { ordered: Some(ordered), .. }) = self.under_way.first()
        {
            self.seconds.push(u32::try_from(now.since(*ordered).as_secs()).unwrap_or(u32::MAX));
            self.seconds.drain(..self.seconds.len().saturating_sub(KEPT));
        }
        self.drop_oldest(evidence.started);

        let known = self.under_way.iter().map(|launch| launch.count).fold(0, u32::saturating_add);
        self.drop_oldest(known.saturating_sub(evidence.on_order));
        if evidence.on_order > known {
            self.under_way
                .push(Launch { count: evidence.on_order - known, ordered: evidence.has_ordered.then_some(now) });
        }
    }

    fn drop_oldest(&mut self, mut count: u32) {
        for launch in &mut self.under_way {
            let dropped = count.min(launch.count);
            launch.count -= dropped;
            count -= dropped;
        }
        self.under_way.retain(|launch| launch.count > 0);
    }
}
