//! Keeps the last plan's nominations on their pods.
//!
//! The scheduler clears a nomination whenever it tries the pod in vain, as it does while the node is not ready. So each
//! is written again, without waiting for a decision. Nothing is ever taken off: the scheduler does that itself.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use cluster::ApiError;
use futures::{StreamExt, stream};
use model::{Name, Pod, PodState};
use planner::{Nomination, Plan};
use tokio::time::{Instant, sleep};

use crate::{decisions::Wakeups, kubernetes::ClusterAccess};

/// How often the watches' view is looked at while pods wait for machines, and while none does.
const POLL: Duration = Duration::from_millis(100);
const IDLE_POLL: Duration = Duration::from_secs(1);
const WRITES_AT_ONCE: usize = 8;
/// A round is short, so that it does not write what a newer plan no longer wants.
const WRITES_PER_ROUND: usize = 128;
const WRITES_PER_POD: u32 = 60;
const BETWEEN_WRITES_TO_POD: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const AFTER_DENIAL: Duration = Duration::from_secs(300);

pub(crate) struct Steerer<'a> {
    cluster: ClusterAccess<'a>,
    wakeups: &'a Wakeups,
    wanted: RefCell<Vec<Nomination>>,
    expects_nodes: Cell<bool>,
}

/// The writes to one pod so far.
struct Writes {
    count: u32,
    last: Instant,
}

struct Write {
    pod: Pod,
    node: Name,
}

impl<'a> Steerer<'a> {
    pub(crate) fn new(cluster: ClusterAccess<'a>, wakeups: &'a Wakeups) -> Self {
        Self { cluster, wakeups, wanted: RefCell::default(), expects_nodes: Cell::new(false) }
    }

    pub(crate) fn follow(&self, plan: &Plan) {
        self.wanted.replace(plan.nominations.clone());
        self.expects_nodes.set(!plan.scale_ups.is_empty() || plan.groups.iter().any(|group| group.on_order > 0));
    }

    pub(crate) async fn run(&self) -> Infallible {
        let mut by_uid = BTreeMap::new();
        let mut node_count = 0;
        loop {
            if !self.expects_nodes.get() && self.wanted.borrow().is_empty() {
                if self.cluster.watched().unbound_pods.is_empty() {
                    by_uid.clear();
                }
                sleep(IDLE_POLL).await;
                continue;
            }
            // A node may turn ready before the next scan, and its pods should be nominated by then.
            let nodes_now = self.cluster.watched().nodes.len();
            if nodes_now > std::mem::replace(&mut node_count, nodes_now) {
                self.wakeups.ask_for_decision();
            }
            let due = self.take_due(&mut by_uid);
            let pause = match self.write(&due).await {
                Ok(()) => POLL,
                Err(error) => {
                    tracing::warn!("pods are not steered for now: {error}");
                    if matches!(error, ApiError::Forbidden(_)) { AFTER_DENIAL } else { AFTER_FAILURE }
                }
            };
            sleep(pause).await;
        }
    }

    /// The writes to make now, which it counts as made.
    fn take_due(&self, by_uid: &mut BTreeMap<Name, Writes>) -> Vec<Write> {
        let pending = self.cluster.watched().unbound_pods;
        if by_uid.len() > 2 * pending.len() {
            let uids: BTreeSet<&Name> = pending.values().map(|pod| &pod.uid).collect();
            by_uid.retain(|uid, _| uids.contains(uid));
        }
        let mut due = Vec::new();
        for Nomination { pod: wanted, node } in self.wanted.borrow().iter() {
            let Some(pod) = pending.get(&wanted.key) else { continue };
            let earlier = by_uid.get(&pod.uid);
            let must_wait =
                earlier.is_some_and(|w| w.count >= WRITES_PER_POD || w.last.elapsed() < BETWEEN_WRITES_TO_POD);
            if pod.uid != wanted.uid || pod.state != PodState::Unschedulable || must_wait {
                continue;
            }
            let count = earlier.map_or(0, |earlier| earlier.count) + 1;
            by_uid.insert(pod.uid.clone(), Writes { count, last: Instant::now() });
            due.push(Write { pod: pod.clone(), node: node.clone() });
            if due.len() == WRITES_PER_ROUND {
                break;
            }
        }
        due
    }

    /// Stops at the first failure.
    async fn write(&self, due: &[Write]) -> Result<(), ApiError> {
        let calls = due.iter().map(|write| self.cluster.nominate(&write.pod, &write.node));
        let mut answers = stream::iter(calls).buffer_unordered(WRITES_AT_ONCE);
        while let Some(answer) = answers.next().await {
            answer?;
        }
        Ok(())
    }
}
