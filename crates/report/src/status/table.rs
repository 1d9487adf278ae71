//! The status as a table of groups.

use std::time::Duration;

use comfy_table::{Table, presets::NOTHING};
use model::{Time, duration};

use super::{BACKOFF, Conditions, NodeCounts, Status, UNHEALTHY, parse_stamp};
use crate::{
    Style,
    style::{Page, Tone},
    words::{Why, counted, one_line, some_of},
};

/// A running autoscaler writes its status at least once a minute.
const STALE_AFTER: Duration = Duration::from_secs(180);
const COLUMNS: [&str; 10] =
    ["GROUP", "READY", "TARGET", "MIN", "MAX", "HEALTH", "SCALE-UP", "ORDERED", "UNNEEDED", "DRAINS"];

impl Status {
    pub fn table(&self, style: Style, now: Time) -> String {
        let mut page = Page::new(style);
        let age = parse_stamp(&self.time).map(|time| Duration::from_secs(now.since(time).as_secs()));
        let written = age.map(|age| format!(", written {} ago", duration::format(age))).unwrap_or_default();
        page.heading(&format!("{}{written}. {}", self.autoscaler_status, self.message));
        if age.is_some_and(|age| age > STALE_AFTER) {
            page.line(0, Tone::Bad, "That is long ago: check that the autoscaler runs and may write its ConfigMap.");
        }
        if let Some(cluster) = &self.cluster_wide {
            page.line(0, tone(cluster), &cluster_line(cluster));
        }
        page.reasons(0, &self.notes);
        if !self.stuck.is_empty() {
            page.heading("Stuck workloads");
            for workload in &self.stuck {
                page.line(2, Tone::Bad, &workload.cause);
            }
            page.line(2, Tone::Hint, "Fix: see `cluster-autoscaler explain pod/NAMESPACE/NAME`");
        }
        if !self.node_groups.is_empty() {
            let mut table = Table::new();
            table.load_style(NOTHING).set_header(COLUMNS).add_rows(self.node_groups.iter().map(row));
            table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
            page.gap();
            let tones = [Tone::Strong].into_iter().chain(self.node_groups.iter().map(tone));
            table.lines().zip(tones).for_each(|(line, tone)| page.verbatim(tone, line.trim_end()));
        }
        let remarks: Vec<_> = self.node_groups.iter().flat_map(remarks).collect();
        if !remarks.is_empty() {
            page.gap();
            page.reasons(0, &remarks);
        }
        page.finish()
    }
}

fn tone(conditions: &Conditions) -> Tone {
    match () {
        () if conditions.health.status == UNHEALTHY => Tone::Bad,
        () if conditions.scale_up.status == BACKOFF => Tone::Notable,
        () => Tone::Plain,
    }
}

fn cluster_line(cluster: &Conditions) -> String {
    let NodeCounts { registered, long_unregistered, unregistered } = cluster.health.node_counts.unwrap_or_default();
    let others = [
        (registered.not_started, "starting"),
        (registered.unready.total, "unready"),
        (registered.suspended, "suspended"),
        (registered.being_deleted, "being deleted"),
        (unregistered, "not yet registered"),
        (long_unregistered, "long unregistered"),
        (cluster.scale_down.candidates, "unneeded"),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!(", {count} {state}"));
    let (health, nodes) = (&cluster.health.status, counted(registered.total, "node"));
    format!("Cluster: {health}, {} of {nodes} ready{}", registered.ready, others.collect::<String>())
}

/// What the status does not tell is shown as a dash.
fn row(group: &Conditions) -> [String; COLUMNS.len()] {
    let known = |count: Option<u32>| count.map_or("-".to_owned(), |count| count.to_string());
    let (health, activity) = (&group.health, group.activity.as_ref());
    [
        one_line(&group.name),
        health.node_counts.unwrap_or_default().registered.ready.to_string(),
        known(health.cloud_provider_target),
        known(health.min_size),
        known(health.max_size),
        one_line(&health.status),
        one_line(&group.scale_up.status),
        known(activity.map(|activity| activity.on_order)),
        group.scale_down.candidates.to_string(),
        known(activity.and_then(|activity| activity.draining.len().try_into().ok())),
    ]
}

fn remarks(group: &Conditions) -> impl Iterator<Item = Why> {
    let (name, activity) = (&group.name, group.activity.as_ref());
    let backoff = group.scale_up.backoff_info.as_ref().filter(|_| group.scale_up.status == BACKOFF);
    let backoff = backoff.map(|info| Why::new(format!("in backoff: {} {}", info.error_code, info.error_message)));
    let stopped = activity.and_then(|activity| activity.cannot_grow.clone()).or(backoff);
    let draining = activity.map(|activity| &activity.draining).filter(|nodes| !nodes.is_empty());
    let draining = draining.map(|nodes| Why::new(format!("{name} is draining {}", some_of(nodes, 5))));
    stopped.map(|why| why.about(format!("{name} cannot grow"))).into_iter().chain(draining)
}
