//! Which pods without a node ask for one.

use model::{Pod, PodState, Role};

use crate::{IgnoreReason, Ignored, view::View};

pub(crate) struct Unbound<'a> {
    pub pending: Vec<&'a Pod>,
    /// They buy nothing, but a scheduler is about to place them, so scale-down leaves them room.
    pub imminent: Vec<&'a Pod>,
    /// They hold room on their nodes.
    pub nominated: Vec<&'a Pod>,
    pub ignored: Vec<Ignored>,
}

impl<'a> Unbound<'a> {
    pub(crate) fn sort(view: &View<'a>) -> Self {
        let (pending, imminent, nominated, ignored) = Default::default();
        let mut unbound = Self { pending, imminent, nominated, ignored };
        for pod in view.cluster.unbound_pods.values() {
            let Some(why) = ignore(view, pod) else {
                unbound.pending.push(pod);
                continue;
            };
            match why {
                IgnoreReason::Nominated { .. } => unbound.nominated.push(pod),
                // After that long, nobody serves its scheduler's name.
                IgnoreReason::Unprocessed if view.now.since(pod.created) > std::time::Duration::from_secs(60) => {}
                IgnoreReason::Unprocessed | IgnoreReason::TooYoung { .. } => unbound.imminent.push(pod),
                _ => {}
            }
            unbound.ignored.push(Ignored { pod: pod.into(), why });
        }
        unbound
    }
}

fn ignore(view: &View, pod: &Pod) -> Option<IgnoreReason> {
    let (config, scheduler) = (&view.config.pods, &pod.policy.scheduler);
    let listed = |names: &[String]| names.iter().any(|name| **name == **scheduler);
    let delay = config.scale_up_delay.max(pod.policy.scale_up_delay);
    Some(match &pod.state {
        _ if pod.is_terminating() => IgnoreReason::Terminating,
        _ if view.is_expendable(pod) => {
            IgnoreReason::Expendable { priority: pod.class.priority, cutoff: config.expendable_cutoff }
        }
        PodState::Nominated(node) if view.cluster.nodes.contains_key(node) => {
            IgnoreReason::Nominated { node: node.clone() }
        }
        _ if !config.allowed_schedulers.is_empty() && !listed(&config.allowed_schedulers) => {
            IgnoreReason::SchedulerNotAllowed { scheduler: scheduler.clone() }
        }
        _ if pod.policy.role != Role::Ordinary => IgnoreReason::Daemon,
        PodState::Held | PodState::Bound(_) => IgnoreReason::Held,
        _ if view.config.skip_waiting => return None,
        PodState::Unprocessed if !listed(&config.bypassed_schedulers) => IgnoreReason::Unprocessed,
        // With no delay the clocks are not compared at all, since ours may be behind the API server's.
        _ if !delay.is_zero() && view.now <= pod.created + delay => {
            IgnoreReason::TooYoung { until: pod.created + delay }
        }
        _ => return None,
    })
}
