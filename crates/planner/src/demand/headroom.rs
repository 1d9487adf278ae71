//! The room that `headroom` in `--node-groups` asks for now.

use std::time::Duration;

use model::{HeadroomSpec, MAX_RESERVED_PODS, NodeRules, Period, Resources, Role, well_known::DEFAULT_SCHEDULER};

use super::Reservation;
use crate::{Phase, Purpose, reconcile::is_lasting, scale_up::would_hold, view::View};

pub(super) fn reservation(view: &View, spec: &HeadroomSpec) -> Reservation {
    let mut reservation = Reservation::new(Purpose::Headroom, format!("headroom/{}", spec.name));
    let Size { requests, count } = size(view, spec);
    reservation.add(spec.pod_class(requests), DEFAULT_SCHEDULER.into(), count.min(MAX_RESERVED_PODS));

    let next = spec.during.iter().filter_map(|window| window.current_or_next(view.now)).min();
    let Some(Period { start, end }) = next else { return reservation };
    let lead = lead_time(view, &reservation);
    if start <= view.now {
        reservation.phase = Phase::Active { until: Some(end) };
    } else if start <= view.now + lead {
        reservation.phase = Phase::Preparing { begins: start };
    } else {
        reservation.phase = Phase::Idle { begins: start };
        reservation.buys = false;
        // Room is held for longer than it takes to buy, so that none is given up only to be bought again. That also
        // keeps what was bought early, before the first boot showed how quick they are.
        if start > view.now + view.config.nodes.provision_time {
            reservation.sets.clear();
        }
    }
    reservation
}

/// How long before its hours a headroom buys: the slowest recent boot of the groups that could hold it, with a margin.
/// A group that has shown none is given all the time that it may take.
fn lead_time(view: &View, reservation: &Reservation) -> Duration {
    let mut longest = Duration::ZERO;
    for group in &view.groups {
        let Ok(new) = &group.new_node else { continue };
        if reservation.sets.iter().any(|set| would_hold(view, &new.node, &set.pod)) {
            longest = longest.max(match group.memory.boots.slowest() {
                Some(boot) => boot + boot / 4 + view.config.scan_interval.saturating_mul(2),
                None => group.group.options.provision_time.unwrap_or(view.config.nodes.provision_time),
            });
        }
    }
    longest
}

struct Size {
    /// Of each placeholder.
    requests: Resources,
    count: u32,
}

fn size(view: &View, spec: &HeadroomSpec) -> Size {
    let Some(percent) = spec.percent else {
        return Size { requests: spec.requests.clone(), count: spec.replicas.unwrap_or(0) };
    };
    let Size { requests: in_use, count: pods } = usage(view, &spec.node_rules());
    let share = |of: f64| (of * percent / 100.0 - 1e-9).ceil() as u32;
    if spec.requests.is_empty() {
        // Only what every node has is averaged. A tenth of a GPU would round up to a whole one for each placeholder.
        let common = in_use.iter().filter(|(resource, _)| !resource.contains('/'));
        let average = common.map(|(resource, total)| (resource.clone(), total / i64::from(pods.max(1))));
        return Size { requests: average.collect(), count: share(pods.into()) };
    }
    let counts = spec.requests.iter().map(|(resource, each)| share(in_use.get(resource) as f64 / each as f64));
    Size { requests: spec.requests.clone(), count: counts.max().unwrap_or(0) }
}

/// The total requests and the number of the pods on the nodes that the rules admit. DaemonSets do not count, or each
/// node that is bought would ask for more.
fn usage(view: &View, rules: &NodeRules) -> Size {
    let mut usage = Size { requests: Resources::default(), count: 0 };
    let scheduler = view.cluster.scheduler_named(DEFAULT_SCHEDULER);
    for node in view.cluster.nodes.values().filter(|node| scheduler.selects(&node.name, |key| node.labels.get(key))) {
        let mut lasting = node.taints.iter().filter(|taint| taint.is_hard() && is_lasting(taint, &view.config.nodes));
        if !rules.selector.matches(&node.labels) || !lasting.all(|it| rules.tolerates(&it.key, &it.value, it.effect)) {
            continue;
        }
        for pod in view.cluster.pods_on(&node.name) {
            if pod.policy.role == Role::Ordinary && !pod.is_terminating() && !view.config.pods.is_expendable(pod) {
                usage.requests.add(&pod.class.requests);
                usage.count += 1;
            }
        }
    }
    usage
}
