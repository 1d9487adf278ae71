//! The gauges. They are made anew from each plan, so a series lasts no longer than what it describes.

use std::{collections::BTreeMap, sync::Arc};

use model::{Name, Node, well_known::*};
use planner::{Config, GroupStatus, IgnoreReason, Plan, ReplacementStage, RetirementCause, Span, Stay, Wait};
use prometheus::proto::MetricFamily;

use super::series::{gauge_family, labels};
use crate::{Usage, words};

const GIB: f64 = (1u64 << 30) as f64;

fn single(name: &str, help: &str, value: impl Into<f64>) -> MetricFamily {
    gauge_family(name, help, [(Vec::new(), value.into())])
}

pub(super) fn by<L: AsRef<str>, V: Into<f64>>(
    name: &str,
    help: &str,
    label: &'static str,
    series: impl IntoIterator<Item = (L, V)>,
) -> MetricFamily {
    gauge_family(name, help, series.into_iter().map(|(key, value)| (labels(&[(label, key.as_ref())]), value.into())))
}

fn tally<K: Ord>(keys: impl Iterator<Item = K>) -> BTreeMap<K, u32> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

pub(super) fn cluster(plan: &Plan, nodes: &BTreeMap<Name, Arc<Node>>, config: &Config) -> Vec<MetricFamily> {
    let (cluster, counts, limits) = (&plan.cluster, plan.cluster.nodes, &config.limits);
    let states = [
        ("ready", counts.ready),
        ("unready", counts.unready),
        ("notStarted", counts.not_started),
        ("unregistered", counts.unregistered),
        ("longUnregistered", counts.long_unregistered),
        ("suspended", counts.suspended),
    ];
    let groups = [("autoscaled", plan.groups.len() as f64), ("autoprovisioned", 0.0)];
    let pods = [("unschedulable", cluster.unschedulable_pods), ("scheduler_unprocessed", cluster.unprocessed_pods)];
    let stuck: usize = plan.unschedulable.iter().map(|class| class.pods.len()).sum();
    let refused = plan.ignored.iter().filter(|it| matches!(it.why, IgnoreReason::RefusedByScheduler { .. })).count();
    let futile = plan.groups.iter().filter(|group| group.futility.is_some()).count();
    let most: f64 = plan.groups.iter().map(|group| f64::from(group.max)).sum();
    let most = limits.max_nodes.map_or(most, |limit| most.min(limit.into()));
    let span = |span: Span, unit: f64| [("minimum", span.min as f64 * unit), ("maximum", span.max as f64 * unit)];
    let taints = nodes.values().flat_map(|node| &node.taints).map(|taint| taint_type(&taint.key, config));
    let price = [("before", plan.cost.before), ("after", plan.cost.after)];
    vec![
        single("cluster_safe_to_autoscale", "1 while the cluster is healthy.", cluster.halt.is_none()),
        by("nodes_count", "Nodes by state.", "state", states),
        by("node_groups_count", "Node groups.", "node_group_type", groups),
        by("unschedulable_pods_count", "Pods without a node.", "type", pods),
        single("unhelpable_pods", "Pending pods for which no group can add a node.", stuck as f64),
        single(
            "refused_pods",
            "Pending pods that seem to fit a node, but that their scheduler refuses.",
            refused as f64,
        ),
        single(
            "futile_node_groups",
            "Groups that are paused for pods that their last node did not help.",
            futile as f64,
        ),
        single("max_nodes_count", "The most nodes that the groups may have.", most),
        single("cluster_cpu_current_cores", "CPU capacity of the nodes.", cluster.millicores as f64 / 1000.0),
        single("cluster_memory_current_bytes", "Memory capacity of the nodes.", cluster.memory_bytes as f64),
        by("cpu_limits_cores", "The bounds of --cores-total.", "direction", span(limits.cores, 1.0)),
        by("memory_limits_bytes", "The bounds of --memory-total.", "direction", span(limits.memory_gib, GIB)),
        by("node_taints_count", "Taints on all nodes.", "type", tally(taints)),
        by("hourly_price", "The price of all groups' machines, before and after the last plan.", "when", price),
        single("hourly_price_estimated", "1 if some group has no real price.", plan.cost.estimated),
    ]
}

/// What an operator has asked for.
pub(super) fn orders(plan: &Plan) -> Vec<MetricFamily> {
    let pause = plan.cluster.pause.as_ref();
    let about_pause = pause.map(|pause| {
        let scope = if pause.stops_everything() { "all" } else { "removal" };
        let until = pause.until.map(|until| words::moment(until).to_string()).unwrap_or_default();
        (labels(&[("scope", scope), ("by", &pause.by), ("until", &until)]), 1.0)
    });
    let causes = [RetirementCause::Retired, RetirementCause::Outdated, RetirementCause::Expired];
    let due = causes.map(|cause| {
        let nodes = plan.retiring.iter().filter(|node| node.due.cause() == cause);
        (words::retirement_cause(cause), nodes.count() as f64)
    });
    let stuck = plan.retiring.iter().filter(|node| words::is_stuck(node)).count();
    vec![
        single("paused", "1 while an operator's pause holds.", pause.is_some()),
        gauge_family("pause_info", "What is paused, by whom and until when.", about_pause),
        by("retiring_nodes", "Nodes that are due to be replaced.", "cause", due),
        single(
            "stuck_retirements",
            "Such nodes that something protects, or for which none can be bought.",
            stuck as f64,
        ),
    ]
}

/// `usages` are by group id.
pub(super) fn idle(usages: &[(Name, Usage)], per_group: bool) -> Vec<MetricFamily> {
    let total: f64 = usages.iter().map(|(_, usage)| usage.idle).sum();
    let mut families = vec![single("idle_hourly_price", "The part of the hourly price that no pod requests.", total)];
    if per_group {
        let each = usages.iter().map(|(id, usage)| (id, usage.idle));
        families.push(by("node_group_idle_hourly_price", "The same for all the group's nodes.", "node_group", each));
    }
    families
}

fn taint_type<'a>(key: &'a str, config: &Config) -> &'a str {
    let nodes = &config.nodes;
    let listed = |keys: &[String]| keys.iter().any(|listed| listed == key);
    let has_startup_prefix = || nodes.startup_taint_prefixes.iter().any(|prefix| key.starts_with(prefix));
    match () {
        () if PASSING_TAINTS.contains(&key) => key,
        () if key.starts_with(IGNORE_TAINT_PREFIX) => IGNORE_TAINT_PREFIX,
        () if key.starts_with(STARTUP_TAINT_PREFIX) || listed(&nodes.startup_taints) || has_startup_prefix() => {
            "startup-taint"
        }
        () if key.starts_with(STATUS_TAINT_PREFIX) || listed(&nodes.status_taints) => "status-taint",
        () => "other",
    }
}

pub(super) fn scale_down(plan: &Plan) -> Vec<MetricFamily> {
    let Some(survey) = &plan.survey else { return Vec::new() };
    let waiting = || survey.unneeded.iter().filter_map(|node| node.wait.as_ref());
    let reasons = survey.staying.iter().map(|node| stay_number(&node.why)).chain(waiting().filter_map(wait_number));
    let reasons = tally(reasons).into_iter().map(|(number, count)| (number.to_string(), count));
    let held = waiting().filter(|wait| **wait == Wait::RestOfGroup).count();
    let open =
        plan.replacement.iter().filter(|it| !matches!(it.stage, ReplacementStage::Done | ReplacementStage::Abandoned));
    let (before, after, nodes) = open.map(|it| &it.replacement).next().map_or((0.0, 0.0, 0), |replacement| {
        (replacement.price_before, replacement.price_after, replacement.nodes.len())
    });
    vec![
        single("unneeded_nodes_count", "Nodes that are unneeded.", survey.unneeded.len() as f64),
        by("unremovable_nodes_count", "Nodes that stay, by upstream's number for the reason.", "reason", reasons),
        single("scale_down_in_cooldown", "1 during a cluster-wide cooldown.", survey.cooldown.is_some()),
        single("pending_node_deletions", "Nodes that wait for the rest of their zero-or-max group.", held as f64),
        single("consolidation_nodes", "Nodes in the replacement that is proposed or under way.", nodes as f64),
        by(
            "consolidation_hourly_price",
            "The price of those nodes, and of the nodes that replace them.",
            "when",
            [("before", before), ("after", after)],
        ),
    ]
}

/// As upstream numbers them since 1.32.
fn stay_number(why: &Stay) -> u8 {
    match why {
        Stay::DisabledByAnnotation | Stay::Protected | Stay::GroupProtected { .. } => 1,
        Stay::UnreadyRemovalOff => 2,
        Stay::NotInGroup => 3,
        Stay::MinSize { .. } => 6,
        Stay::RestOfGroupStays => 8,
        Stay::BelowLimit { .. } => 9,
        Stay::BeingDeleted => 10,
        Stay::Utilized { .. } => 11,
        Stay::ScaleDownOff
        | Stay::Paused { .. }
        | Stay::NoLongerRetired
        | Stay::Halted { .. }
        | Stay::Starting
        | Stay::Receives { .. }
        | Stay::GroupOptsOut
        | Stay::HeldForReplacement => 12,
        Stay::RecentlyFailed { .. } => 13,
        Stay::NoPlace { .. } | Stay::Reserved { .. } => 14,
        Stay::Blocked { .. } => 15,
        Stay::StaleWatch { .. }
        | Stay::GroupUnreadable { .. }
        | Stay::Undecodable { .. }
        | Stay::SharedMachine { .. } => 16,
    }
}

fn wait_number(why: &Wait) -> Option<u8> {
    match why {
        Wait::Timer { unready: false, .. } => Some(4),
        Wait::Timer { unready: true, .. } => Some(5),
        Wait::Parallelism => Some(7),
        Wait::RestOfGroup => Some(8),
        Wait::Completion { .. } => Some(18),
        Wait::Cooldown { .. } | Wait::Budget { .. } | Wait::GroupBusy | Wait::Hours | Wait::HourlyCap { .. } => None,
    }
}

pub(super) fn groups(groups: &[GroupStatus]) -> Vec<MetricFamily> {
    let each = |name, help, value: fn(&GroupStatus) -> f64| {
        by(name, help, "node_group", groups.iter().map(|group| (&group.id, value(group))))
    };
    let backoff = groups.iter().map(|group| {
        let reason = group.backoff.as_ref().map_or("", |backoff| super::error_code(&backoff.failure, "unknown"));
        (labels(&[("node_group", &group.id), ("reason", reason)]), group.backoff.is_some().into())
    });
    vec![
        each("node_group_min_count", "The group's minimum size.", |group| group.min.into()),
        each("node_group_max_count", "The group's maximum size.", |group| group.max.into()),
        each("node_group_target_count", "The group's target size.", |group| group.target.into()),
        each("node_group_healthiness", "1 while the group is healthy.", |group| group.healthy.into()),
        each("node_group_hourly_price", "The price of one of the group's nodes.", |group| group.price),
        gauge_family("node_group_backoff_status", "1 while the group is in backoff for this error code.", backoff),
    ]
}
