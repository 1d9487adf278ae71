//! Keeps new pods off a node that is about to be drained.

use std::{cell::RefCell, collections::VecDeque, time::Duration};

use model::{Name, Node};
use planner::Removal;
use report::{Happening, RemovalFailure};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Drainer, POLL, Stop};
use crate::{marks, retry::with_retries};

const LAGS_ARE_KEPT: Duration = Duration::from_secs(3600);

pub(super) async fn taint(drainer: Drainer<'_>, removal: &Removal) -> Result<(), Stop> {
    let now = drainer.state.now();
    let cordon = drainer.settings.cordon;
    let edit = |node: &mut Node| {
        if node.uid == removal.uid {
            marks::taint_for_deletion(node, cordon, now);
            marks::set_retiring(node, removal.cause.is_retirement());
        }
    };
    match with_retries(|| drainer.cluster.edit_node(&removal.node, &edit)).await {
        Ok(Some(node)) if node.uid == removal.uid => {
            drainer.observer.happened(Happening::Tainted(removal.clone()));
            Ok(())
        }
        Ok(_) => Err(Stop::Gone),
        Err(error) => Err(Stop::Failed(RemovalFailure::Taint(error.to_string()))),
    }
}

/// The scheduler may bind pods to the node until it has seen the taint. This waits for the fixed delay or, with the
/// dynamic one, for twice as long as the slowest recent taint took to come back through our own watch.
pub(super) async fn await_scheduler(drainer: Drainer<'_>, node: &Name, lags: &TaintLags) {
    let settings = drainer.settings;
    if !settings.dynamic_delay_after_taint {
        sleep(settings.delay_after_taint).await;
        return;
    }
    let began = Instant::now();
    let is_unseen = || drainer.cluster.watched().nodes.get(node).is_some_and(|node| !node.has_deletion_taint());
    while is_unseen() && began.elapsed() < settings.max_eviction_time {
        sleep(POLL).await;
    }
    let slowest = lags.add_and_get_slowest(began.elapsed().max(POLL));
    sleep_until(began + slowest * 2).await;
}

/// How long the taints of the last hour took to come back through the watch, the slowest first.
#[derive(Default)]
pub(super) struct TaintLags(RefCell<VecDeque<Lag>>);

struct Lag {
    measured: Instant,
    length: Duration,
}

impl TaintLags {
    fn add_and_get_slowest(&self, length: Duration) -> Duration {
        let mut lags = self.0.borrow_mut();
        // An earlier lag that is no longer than this one can never be the slowest again.
        lags.retain(|earlier| earlier.length > length && earlier.measured.elapsed() < LAGS_ARE_KEPT);
        lags.push_back(Lag { measured: Instant::now(), length });
        lags.front().map_or(length, |slowest| slowest.length)
    }
}
