//! Which pods a drain evicts, in which order, and with what grace period.

use std::{collections::BTreeMap, time::Duration};

use model::{Cluster, Name, Pod, Role};
use serde::Serialize;

use super::replicas::surging_deployment;
use crate::{Config, PodRef, Removal, eviction_order};

/// The longest that a drained machine is kept for DaemonSet pods that go last, so that they can flush what they hold.
const LONGEST_DAEMON_WAIT: Duration = Duration::from_secs(60);

/// The settings that shape a [`Drain`]. Defaults are those of the flags. A cap of zero is no cap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvictionRules {
    /// The longest grace period. `None` leaves each pod its own.
    pub max_grace: Option<Duration>,
    /// If there are any, they replace `max_grace`, and each is a wave of its own.
    pub priority_bands: Vec<PriorityBand>,
    /// Whether DaemonSet pods are evicted from a node that has no pod to move. A pod's annotation overrides it.
    pub evict_daemons_from_empty: bool,
    /// The same for a node that has pods to move.
    pub evict_daemons_from_occupied: bool,
}

/// The pods from one priority up to that of the next band. The lowest band also takes all pods below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PriorityBand {
    pub priority: i32,
    pub max_grace: Duration,
}

/// How one node is emptied. Pods that it does not name go down with the machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    pub node: Name,
    /// A wave is evicted in order, and has ended before the next begins. None is empty.
    pub waves: Vec<Vec<PodEviction>>,
    /// Whether a pod of the waves has a volume that should detach before the machine goes.
    pub awaits_volumes: bool,
    /// DaemonSet pods that go last, because the other pods may need their network and storage to shut down.
    pub daemons: Vec<PodEviction>,
}

/// One pod of a [`Drain`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodEviction {
    pub pod: PodRef,
    /// It is ending already, so it is only waited for.
    pub is_terminating: bool,
    /// The time that it has to end. A pod that is ending already keeps its own.
    pub grace: Duration,
    /// How much of `grace` the drain waits for. It is less for a pod that was ending already, and for a
    /// DaemonSet pod that goes last.
    pub wait: Duration,
    /// Whether the removal fails if the pod cannot be evicted or does not end.
    pub must_end: bool,
    /// The Deployment that is restarted in place of the eviction, so that the pod's successor is ready first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surge: Option<Name>,
}

/// Like [`plan_drain`], but counts the devices that pods claim, and names the pods that `--surge-before-evict` applies to.
pub fn plan_drain_in(cluster: &Cluster, removal: &Removal, pods: &[Pod], config: &Config) -> Drain {
    let mut in_order: Vec<&Pod> = pods.iter().collect();
    in_order.sort_by_cached_key(|pod| super::evacuation::eviction_order_in(cluster, pod));
    let mut drain = drain_in_order(removal, in_order, config);
    for pod in pods {
        if let Some(deployment) = surging_deployment(cluster, config, pod)
            && let Some(eviction) = drain.waves.iter_mut().flatten().find(|eviction| eviction.pod.key == pod.key())
            && eviction.must_end
        {
            eviction.surge = Some(deployment.clone());
        }
    }
    drain
}

/// The drain of a removal's node, given the pods that are on it.
pub fn plan_drain(removal: &Removal, pods: &[Pod], config: &Config) -> Drain {
    let mut in_order: Vec<&Pod> = pods.iter().collect();
    in_order.sort_by_key(|pod| eviction_order(pod));
    drain_in_order(removal, in_order, config)
}

fn drain_in_order(removal: &Removal, in_order: Vec<&Pod>, config: &Config) -> Drain {
    let rules = &config.evictions;
    let is_occupied = !removal.moves.is_empty();
    let evicts_daemons = if is_occupied { rules.evict_daemons_from_occupied } else { rules.evict_daemons_from_empty };
    // Whoever sets bands has said in which order pods go, so there DaemonSet pods go by their priority too.
    let daemons_join_waves = is_occupied && !rules.priority_bands.is_empty();

    let mut drain = Drain { node: removal.node.clone(), ..Drain::default() };
    let mut waves: BTreeMap<Option<PriorityBand>, Vec<PodEviction>> = BTreeMap::new();
    for pod in in_order {
        let must_end = must_end_first(pod, config);
        let is_evicted_daemon = pod.policy.role == Role::Daemon && pod.policy.evict_daemon.unwrap_or(evicts_daemons);
        let is_in_the_way = pod.policy.role == Role::Ordinary && removal.makes_way_for.is_some();
        if must_end || is_in_the_way || (is_evicted_daemon && daemons_join_waves) {
            waves.entry(rules.band_of(pod)).or_default().push(rules.eviction_of(pod, must_end));
        } else if is_evicted_daemon {
            let eviction = rules.eviction_of(pod, must_end);
            drain.daemons.push(PodEviction { wait: eviction.wait.min(LONGEST_DAEMON_WAIT), ..eviction });
        }
        if must_end && uses_volumes(pod) {
            drain.awaits_volumes = true;
        }
    }
    drain.waves = waves.into_values().collect();
    drain
}

/// Whether the machine must not go while the pod is there. Unlike [`crate::holds_node`] this consults no clock, which
/// may be wrong: only a drain that has itself waited for a stuck pod may pass over it.
pub fn must_end_first(pod: &Pod, config: &Config) -> bool {
    pod.policy.role == Role::Ordinary && pod.class.priority >= config.pods.expendable_cutoff
}

/// Whether the pod keeps a volume attached to its node.
pub fn uses_volumes(pod: &Pod) -> bool {
    !pod.class.claims.is_empty() || !pod.class.disks.is_empty()
}

impl EvictionRules {
    fn eviction_of(&self, pod: &Pod, must_end: bool) -> PodEviction {
        let grace;
        let wait;
        if pod.is_terminating() {
            let longest_cap = self.priority_bands.iter().map(|band| band.max_grace).max().or(self.max_grace);
            grace = pod.policy.grace;
            wait = capped(grace, longest_cap);
        } else {
            let own_cap = self.band_of(pod).map(|band| band.max_grace).or(self.max_grace);
            grace = capped(pod.policy.grace, own_cap);
            wait = grace;
        }
        PodEviction { pod: pod.into(), is_terminating: pod.is_terminating(), grace, wait, must_end, surge: None }
    }

    /// The highest band at or below the pod's priority, or else the lowest. `None` if there are no bands.
    fn band_of(&self, pod: &Pod) -> Option<PriorityBand> {
        let reached = self.priority_bands.iter().filter(|band| band.priority <= pod.class.priority);
        reached.max().or(self.priority_bands.iter().min()).copied()
    }
}

impl Default for EvictionRules {
    fn default() -> Self {
        Self {
            max_grace: Some(Duration::from_secs(600)),
            priority_bands: Vec::new(),
            evict_daemons_from_empty: false,
            evict_daemons_from_occupied: true,
        }
    }
}

fn capped(grace: Duration, cap: Option<Duration>) -> Duration {
    match cap {
        Some(cap) if !cap.is_zero() => grace.min(cap),
        _ => grace,
    }
}
