//! The text format that upstream wrote up to 1.29.

use super::{
    BACKOFF, Condition, Conditions, INITIALIZING, NodeCounts, RUNNING, Registered, Status, UNHEALTHY, Unready,
    parse_stamp, stamp,
};
use crate::words::one_line;

const HEADER: &str = "Cluster-autoscaler status at ";
const UNSET: &str = "0001-01-01 00:00:00 +0000 UTC";

pub(super) fn is_legacy(text: &str) -> bool {
    text.trim_start().starts_with(HEADER)
}

pub(super) fn write(status: &Status) -> String {
    let mut text = format!("{HEADER}{}:\n", status.time);
    let Some(cluster) = &status.cluster_wide else {
        return text + if status.message.is_empty() { INITIALIZING } else { &status.message };
    };
    text += &format!("Cluster-wide:\n{}", conditions(cluster));
    if !status.node_groups.is_empty() {
        text += "\nNodeGroups:\n";
    }
    for group in &status.node_groups {
        text += &format!("  Name:        {}\n{}\n", one_line(&group.name), conditions(group));
    }
    text
}

fn conditions(Conditions { health, scale_up, scale_down, .. }: &Conditions) -> String {
    let NodeCounts { registered, long_unregistered, .. } = health.node_counts.unwrap_or_default();
    let Registered { total, ready, not_started, unready, .. } = registered;
    let mut counts = format!(
        "ready={ready} unready={} (resourceUnready={}) notStarted={not_started} longNotStarted=0 registered={total} \
         longUnregistered={long_unregistered}",
        unready.total, unready.resource_unready
    );
    let mut growth = format!("ready={ready} registered={total}");
    if let (Some(target), Some(min), Some(max)) = (health.cloud_provider_target, health.min_size, health.max_size) {
        counts += &format!(" cloudProviderTarget={target} (minSize={min}, maxSize={max})");
        growth = format!("ready={ready} cloudProviderTarget={target}");
    }
    let scale_up_word = if scale_up.status == UNHEALTHY { BACKOFF } else { &scale_up.status };
    [
        condition("Health:", &health.status, &counts, health),
        condition("ScaleUp:", scale_up_word, &growth, scale_up),
        condition("ScaleDown:", &scale_down.status, &format!("candidates={}", scale_down.candidates), scale_down),
    ]
    .concat()
}

fn condition(label: &str, word: &str, figures: &str, times: &Condition) -> String {
    let [probe, transition] = [&times.last_probe_time, &times.last_transition_time]
        .map(|time| time.as_deref().map_or(UNSET.to_owned(), stamp));
    format!(
        "  {label:<12} {word} ({figures})\n{0:15}LastProbeTime:      {probe}\n{0:15}LastTransitionTime: {transition}\n",
        ""
    )
}

pub(super) fn parse(text: &str) -> Result<Status, String> {
    let mut lines = text.trim_start().lines().map(str::trim);
    let time = lines.next().unwrap_or_default().trim_start_matches(HEADER).trim_end_matches(':').to_owned();
    match lines.next().unwrap_or_default() {
        "Cluster-wide:" => {}
        message => {
            let message = if message == INITIALIZING { "" } else { message }.to_owned();
            return Ok(Status { time, autoscaler_status: INITIALIZING.to_owned(), message, ..Status::default() });
        }
    }
    let (mut cluster, mut groups, mut kind) = (Conditions::default(), Vec::new(), "");
    for (label, value) in lines.filter_map(|line| line.split_once(':')) {
        let value = value.trim();
        match label {
            "Name" => groups.push(Conditions { name: value.to_owned(), ..Conditions::default() }),
            "Health" | "ScaleUp" | "ScaleDown" => kind = label,
            _ => {}
        }
        let conditions = groups.last_mut().unwrap_or(&mut cluster);
        let condition = match kind {
            "ScaleUp" => &mut conditions.scale_up,
            "ScaleDown" => &mut conditions.scale_down,
            _ => &mut conditions.health,
        };
        let time = || parse_stamp(value).filter(|_| value != UNSET).map(|time| time.to_string());
        match label {
            "Health" => *condition = parse_health(value),
            "ScaleUp" | "ScaleDown" => *condition = parse_condition(value),
            "LastProbeTime" => condition.last_probe_time = time(),
            "LastTransitionTime" => condition.last_transition_time = time(),
            _ => {}
        }
    }
    if cluster.health.status.is_empty() {
        return Err("it lacks the cluster's `Health:` line".to_owned());
    }
    let autoscaler_status = RUNNING.to_owned();
    Ok(Status { time, autoscaler_status, cluster_wide: Some(cluster), node_groups: groups, ..Status::default() })
}

fn figure(line: &str, name: &str) -> Option<u32> {
    line.split([' ', '(', ')', ',']).find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}

fn parse_condition(line: &str) -> Condition {
    let candidates = figure(line, "candidates").unwrap_or(0);
    Condition { candidates, ..Condition::new(line.split(' ').next().unwrap_or_default()) }
}

fn parse_health(line: &str) -> Condition {
    let count = |name| figure(line, name).unwrap_or(0);
    let registered = Registered {
        total: count("registered"),
        ready: count("ready"),
        not_started: count("notStarted"),
        unready: Unready { total: count("unready"), resource_unready: count("resourceUnready") },
        ..Registered::default()
    };
    Condition {
        node_counts: Some(NodeCounts { registered, long_unregistered: count("longUnregistered"), unregistered: 0 }),
        cloud_provider_target: figure(line, "cloudProviderTarget"),
        min_size: figure(line, "minSize"),
        max_size: figure(line, "maxSize"),
        ..parse_condition(line)
    }
}
