//! Evicts a tainted node's pods and waits for them to end. Pods are never deleted by force.

use std::{collections::BTreeMap, time::Duration};

use cluster::ApiError;
use model::{Name, Pod, Role};
use planner::{PodRef, Removal, RemovalCause};
use report::Happening;
use tokio::time::{Instant, sleep};

use super::{POLL, Stop, checks};
use crate::{DrainSettings, context::Context};

/// What a kubelet is given, beyond the grace period, to report a pod gone.
const HEADROOM: Duration = Duration::from_secs(30);

/// Returns the uids of the terminating pods that are not waited for any longer.
pub(super) async fn empty_node(context: &Context, removal: &Removal) -> Result<Vec<Name>, Stop> {
    let settings = &context.parts.settings.drain;
    let follows_another = removal.cause == RemovalCause::Consolidation;
    let mut pods = checks::pods_to_evict(context, removal, follows_another).await?;
    context.memory.borrow_mut().evicting(&removal.node);
    pods.sort_by(|a, b| planner::eviction_order(a).cmp(&planner::eviction_order(b)));

    let by_default =
        if removal.moves.is_empty() { settings.evict_daemons_from_empty } else { settings.evict_daemons_from_occupied };
    let is_evicted_daemon =
        |pod: &Pod| pod.policy.role == Role::Daemon && pod.policy.evict_daemon.unwrap_or(by_default);
    let daemons_in_bands = !settings.priority_bands.is_empty() && !removal.moves.is_empty();
    let (mut bands, mut daemons) = (BTreeMap::<_, Vec<Pod>>::new(), Vec::new());
    let had_volumes = pods.iter().any(|pod| is_drained(context, pod) && uses_volumes(pod));
    for pod in pods {
        if is_drained(context, &pod) || (daemons_in_bands && is_evicted_daemon(&pod)) {
            bands.entry(band(settings, &pod).0).or_default().push(pod);
        } else if is_evicted_daemon(&pod) {
            daemons.push(pod);
        }
    }

    let mut excused = Vec::new();
    for (at, pods) in bands.into_values().enumerate() {
        if at > 0 {
            checks::pods_to_evict(context, removal, true).await?;
        }
        evict_all(context, removal, &pods).await?;
        excused.extend(wait_until_gone(context, removal, &pods).await?);
    }
    wait_for_others(context, removal, had_volumes).await;
    // These go last, because the other pods may need their network and storage to shut down.
    for pod in &daemons {
        if let Err(error) = evict(context, pod).await {
            tracing::debug!("DaemonSet pod {} was not evicted: {error}", pod.key());
        }
    }
    Ok(excused)
}

/// Whether the machine must not go while the pod is there. No clock is consulted: ours may be wrong.
pub(super) fn is_drained(context: &Context, pod: &Pod) -> bool {
    pod.policy.role == Role::Ordinary && pod.class.priority >= context.parts.config.pods.expendable_cutoff
}

fn uses_volumes(pod: &Pod) -> bool {
    !pod.class.claims.is_empty() || !pod.class.disks.is_empty()
}

/// The highest band at or below the pod's priority, else the lowest, and the grace period that the pod gets there.
fn band(settings: &DrainSettings, pod: &Pod) -> (i32, Duration) {
    let bands = settings.priority_bands.iter();
    let own = bands.clone().filter(|(priority, _)| *priority <= pod.class.priority).max().or(bands.min());
    let (priority, cap) = own.map_or((0, settings.max_grace), |(priority, cap)| (*priority, Some(*cap)));
    (priority, cap.filter(|cap| !cap.is_zero()).map_or(pod.policy.grace, |cap| cap.min(pod.policy.grace)))
}

async fn evict(context: &Context, pod: &Pod) -> Result<(), ApiError> {
    context.check_leading()?;
    context.parts.api.evict(pod, band(&context.parts.settings.drain, pod).1).await
}

/// Gives up once no eviction has got through for `--max-pod-eviction-time`.
async fn evict_all(context: &Context, removal: &Removal, pods: &[Pod]) -> Result<(), Stop> {
    let mut waiting: Vec<&Pod> = pods.iter().filter(|pod| !pod.is_terminating()).collect();
    waiting.iter().for_each(|pod| context.tell(Happening::Evicting { pod: PodRef::from(*pod) }));
    let mut progress = Instant::now();
    loop {
        let mut refused = Vec::new();
        for pod in waiting {
            match evict(context, pod).await {
                _ if pod.policy.role == Role::Daemon => {}
                Ok(()) => {
                    progress = Instant::now();
                    context.tell(Happening::Evicted { pod: pod.into() });
                }
                Err(error) => refused.push((pod, error)),
            }
        }
        let Some((first, error)) = refused.first() else { return Ok(()) };
        if matches!(error, ApiError::Forbidden(_))
            || progress.elapsed() >= context.parts.settings.drain.max_eviction_time
        {
            for (pod, error) in &refused {
                context.tell(Happening::EvictionFailed { pod: PodRef::from(*pod), error: error.to_string() });
            }
            return Err(Stop::drain(format_args!("pod {} could not be evicted: {error}", first.key())));
        }
        sleep(checks::retry_pause(context)).await;
        // In the meantime a pod may have been protected, or its place taken.
        checks::pods_to_evict(context, removal, true).await?;
        waiting = refused.into_iter().map(|(pod, _)| pod).collect();
    }
}

/// Returns the uids of pods that will never be reported gone: their kubelet is dead, or they have long been stuck.
async fn wait_until_gone(context: &Context, removal: &Removal, pods: &[Pod]) -> Result<Vec<Name>, Stop> {
    let (parts, began) = (&context.parts, Instant::now());
    let allowed =
        |pod: &Pod| HEADROOM + if pod.is_terminating() { pod.policy.grace } else { band(&parts.settings.drain, pod).1 };
    let remains =
        |present: &[Pod], pod: &Pod| present.iter().any(|other| (&other.uid, &other.name) == (&pod.uid, &pod.name));
    let DrainSettings { priority_bands, max_grace, .. } = &parts.settings.drain;
    let cap = priority_bands.iter().map(|(_, cap)| *cap).max().or(*max_grace).filter(|cap| !cap.is_zero());
    let longest = cap.map_or(Duration::MAX, |cap| cap.saturating_add(HEADROOM));
    // The watch may lag or be broken, so the last word is a live read's.
    for round in 1u32.. {
        let is_awaited = |present: &[Pod]| {
            pods.iter().any(|pod| remains(present, pod) && began.elapsed() < allowed(pod).min(longest))
        };
        if round % 20 == 0 || !is_awaited(parts.store.cluster().pods_on(&removal.node)) {
            let present = checks::persist(|| parts.api.pods_on(&removal.node)).await.map_err(Stop::drain)?;
            if !is_awaited(&present) {
                let (now, is_alive) =
                    (context.now(), parts.store.cluster().nodes.get(&removal.node).is_some_and(|node| node.ready));
                let left: Vec<&Pod> =
                    pods.iter().filter(|pod| is_drained(context, pod) && remains(&present, pod)).collect();
                let is_stuck = |pod: &Pod| pod.is_long_terminating(now) && began.elapsed() >= allowed(pod);
                return match left.iter().find(|pod| is_alive && !is_stuck(pod)) {
                    Some(pod) => Err(Stop::drain(format_args!("pod {} has not ended in time", pod.key()))),
                    None => Ok(left.iter().map(|pod| pod.uid.clone()).collect()),
                };
            }
            sleep(POLL * 3).await;
        }
        sleep(POLL).await;
    }
    Ok(Vec::new())
}

/// Waits, for a limited time, until volumes have detached and other controllers have let go of the node.
async fn wait_for_others(context: &Context, removal: &Removal, had_volumes: bool) {
    let is_held = || {
        let cluster = context.parts.store.cluster();
        let still_in_use = cluster.pods_on(&removal.node).iter().any(uses_volumes);
        let detaching = |node: &model::Node| had_volumes && node.ready && node.volumes_attached > 0 && !still_in_use;
        cluster.nodes.get(&removal.node).is_some_and(|node| node.delays_deletion() || detaching(node))
    };
    let began = Instant::now();
    while is_held() && began.elapsed() < context.parts.settings.drain.deletion_delay_timeout {
        sleep(POLL).await;
    }
}
