//! Upstream's status, in its YAML and its older text format.

mod legacy;
mod table;

use std::{collections::BTreeMap, str::FromStr};

use model::{Pause, Time};
use planner::{GroupStatus, Halt, Plan};
use serde::{Deserialize, Serialize};

use crate::{
    REASONS_KEY, STATUS_KEY, events,
    reasons::{Activity, recorded_cluster, recorded_group},
    to_yaml,
    words::{MAX_ERROR_BYTES, Why, one_line, truncated},
};

/// With the saved state and the reasons, it must fit a ConfigMap's MiB.
const MAX_BYTES: usize = 540 << 10;
const RUNNING: &str = "Running";
const INITIALIZING: &str = "Initializing";
const UNHEALTHY: &str = "Unhealthy";
const BACKOFF: &str = "Backoff";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StatusFormat {
    #[default]
    Yaml,
    Text,
}

impl FromStr for StatusFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "yaml" => Ok(Self::Yaml),
            "text" => Ok(Self::Text),
            _ => Err(format!("{name:?} is not a status format: there are yaml and text")),
        }
    }
}

/// Declares parts of the status. Upstream's versions differ in what they leave out, so every field may be absent.
macro_rules! parts {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)*
        }
    )*};
}

parts! {
    struct Status {
        /// As Go prints a time.
        time: String,
        autoscaler_status: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        message: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        cluster_wide: Option<Conditions>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        node_groups: Vec<Conditions>,
        /// Only [`Status::read`] sets it, from the reasons.
        #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
        notes: Vec<Why>,
        /// The workloads whose pods stay pending. They too come from the reasons.
        #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
        stuck: Vec<Why>,
        /// Only [`Status::with_pause`] sets it.
        #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
        pause: Option<Pause>,
    }

    /// Of a group, or without a name of the cluster.
    struct Conditions {
        #[serde(skip_serializing_if = "String::is_empty")]
        name: String,
        health: Condition,
        scale_up: Condition,
        scale_down: Condition,
        /// Only [`Status::read`] sets it, from the reasons.
        #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
        activity: Option<Activity>,
    }

    /// Each kind of condition uses some of the fields.
    struct Condition {
        status: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        node_counts: Option<NodeCounts>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cloud_provider_target: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        min_size: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        max_size: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        backoff_info: Option<BackoffInfo>,
        #[serde(skip_serializing_if = "is_zero")]
        candidates: u32,
        /// RFC 3339, like the next.
        #[serde(skip_serializing_if = "Option::is_none")]
        last_probe_time: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        last_transition_time: Option<String>,
    }

    #[derive(Copy)]
    struct NodeCounts {
        registered: Registered,
        long_unregistered: u32,
        unregistered: u32,
    }

    #[derive(Copy)]
    struct Registered {
        total: u32,
        ready: u32,
        not_started: u32,
        suspended: u32,
        #[serde(skip_serializing_if = "is_zero")]
        being_deleted: u32,
        unready: Unready,
    }

    #[derive(Copy)]
    struct Unready {
        total: u32,
        resource_unready: u32,
    }

    struct BackoffInfo {
        error_code: String,
        error_message: String,
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// `2025-03-04 10:15:30.25 +0000 UTC`, from RFC 3339 in UTC.
fn stamp(time: &str) -> String {
    time.replacen('T', " ", 1).replacen('Z', " +0000 UTC", 1)
}

fn parse_stamp(stamp: &str) -> Option<Time> {
    let mut parts = stamp.split_whitespace();
    format!("{}T{}{}", parts.next()?, parts.next()?, parts.next()?).parse().ok()
}

/// How many machines the plan buys for a group.
pub(crate) fn bought(plan: &Plan, group: &GroupStatus) -> u32 {
    plan.scale_ups.iter().find(|step| step.group == group.id).map_or(0, |step| step.count())
}

impl Status {
    /// Before the first decision. `message` may say what holds that up.
    pub fn initializing(now: Time, message: &str) -> Self {
        let (time, message) = (stamp(&now.to_string()), truncated(&one_line(message), MAX_ERROR_BYTES));
        Self { time, autoscaler_status: INITIALIZING.to_owned(), message, ..Self::default() }
    }

    /// The state that a plan found, without times: two are equal unless something has changed.
    pub fn of(plan: &Plan) -> Self {
        if let Some(halt @ (Halt::NoNodes | Halt::NoReadyNodes)) = &plan.cluster.halt {
            let message = events::halt_message(halt).to_owned();
            return Self { autoscaler_status: INITIALIZING.to_owned(), message, ..Self::default() };
        }
        let mut candidates: BTreeMap<&str, u32> = BTreeMap::new();
        for node in plan.survey.iter().flat_map(|survey| &survey.unneeded) {
            *candidates.entry(&node.group).or_default() += 1;
        }
        let groups = plan.groups.iter().map(|group| Conditions {
            name: group.id.to_string(),
            health: Condition {
                cloud_provider_target: Some(group.target),
                min_size: Some(group.min),
                max_size: Some(group.max),
                ..Condition::health(group.healthy, group.counts)
            },
            scale_up: Condition::scale_up(group, bought(plan, group)),
            scale_down: Condition::scale_down(candidates.get(&*group.id).copied().unwrap_or(0)),
            activity: None,
        });
        let growing = !plan.scale_ups.is_empty() || plan.groups.iter().any(|group| group.on_order > 0);
        let cluster = Conditions {
            health: Condition::health(plan.cluster.halt.is_none(), plan.cluster.nodes),
            scale_up: Condition::new(if growing { "InProgress" } else { "NoActivity" }),
            scale_down: Condition::scale_down(candidates.values().sum()),
            ..Conditions::default()
        };
        let autoscaler_status = RUNNING.to_owned();
        Self { autoscaler_status, cluster_wide: Some(cluster), node_groups: groups.collect(), ..Self::default() }
    }

    /// Sets the times. A condition that is as it was in `earlier` keeps its transition time.
    pub fn timed(mut self, earlier: &Status, probed: Time, surveyed: Time) -> Self {
        self.time = stamp(&probed.to_string());
        let (probed, surveyed) = (probed.to_string(), surveyed.to_string());
        let before: BTreeMap<_, _> =
            earlier.cluster_wide.iter().chain(&earlier.node_groups).map(|it| (&it.name, it)).collect();
        for conditions in self.cluster_wide.iter_mut().chain(&mut self.node_groups) {
            let before = before.get(&conditions.name);
            conditions.health.set_times(before.map(|it| &it.health), &probed);
            conditions.scale_up.set_times(before.map(|it| &it.scale_up), &probed);
            conditions.scale_down.set_times(before.map(|it| &it.scale_down), &surveyed);
        }
        self
    }

    /// The text of the `status` key. Past about 700 groups the last are left out, and `message` says so.
    pub fn write(&self, format: StatusFormat) -> String {
        let text = match format {
            StatusFormat::Yaml => to_yaml(self),
            StatusFormat::Text => legacy::write(self),
        };
        if text.len() <= MAX_BYTES || self.node_groups.is_empty() {
            return text;
        }
        let mut shorter = self.clone();
        shorter.node_groups.truncate(self.node_groups.len() * (MAX_BYTES - 4096) / text.len());
        shorter.message = format!("Only the first {} node groups fit here.", shorter.node_groups.len());
        shorter.write(format)
    }

    /// Reads the data of a status ConfigMap, ours or that of any version of upstream.
    pub fn read(data: &BTreeMap<String, String>) -> Result<Self, String> {
        let text = data.get(STATUS_KEY).ok_or(format!("it has no key `{STATUS_KEY}`"))?;
        let parsed = if legacy::is_legacy(text) { legacy::parse(text) } else { parse_yaml(text) };
        let mut status =
            parsed.map_err(|error| format!("its key `{STATUS_KEY}` is not an autoscaler's status: {error}"))?;
        if let Some(reasons) = data.get(REASONS_KEY).filter(|_| status.cluster_wide.is_some()) {
            status.notes = recorded_cluster(reasons);
            status.stuck = crate::stuck::recorded(reasons);
            status.node_groups.iter_mut().for_each(|group| group.activity = recorded_group(reasons, &group.name));
        }
        Ok(status)
    }

    /// Adds the pause that the annotation asks for at present, which the autoscaler may not have seen yet.
    pub fn with_pause(mut self, pause: Option<Pause>) -> Self {
        if let Some(why) = pause.as_ref().map(crate::words::pause)
            && !self.notes.contains(&why)
        {
            self.notes.insert(0, why.about("not confirmed by the autoscaler yet"));
        }
        Self { pause, ..self }
    }
}

fn parse_yaml(text: &str) -> Result<Status, String> {
    let mut status: Status = model::document::parse(text)?;
    status.cluster_wide.take_if(|cluster| cluster.health.status.is_empty());
    if status.autoscaler_status.is_empty() { Err("it lacks `autoscalerStatus`".to_owned()) } else { Ok(status) }
}

impl Condition {
    fn new(status: &str) -> Self {
        Self { status: status.to_owned(), ..Self::default() }
    }

    fn health(healthy: bool, counts: planner::NodeCounts) -> Self {
        let registered = Registered {
            total: counts.registered,
            ready: counts.ready,
            not_started: counts.not_started,
            suspended: counts.suspended,
            being_deleted: counts.being_deleted,
            unready: Unready { total: counts.unready, resource_unready: counts.resource_unready },
        };
        let counts =
            NodeCounts { registered, long_unregistered: counts.long_unregistered, unregistered: counts.unregistered };
        Self { node_counts: Some(counts), ..Self::new(if healthy { "Healthy" } else { UNHEALTHY }) }
    }

    fn scale_up(group: &GroupStatus, bought: u32) -> Self {
        match &group.backoff {
            _ if group.on_order > 0 || bought > 0 => Self::new("InProgress"),
            _ if !group.healthy => Self::new(UNHEALTHY),
            Some(backoff) => {
                let error_code = truncated(&backoff.failure.code, MAX_ERROR_BYTES);
                let error_message = truncated(&backoff.failure.message, MAX_ERROR_BYTES);
                Self { backoff_info: Some(BackoffInfo { error_code, error_message }), ..Self::new(BACKOFF) }
            }
            None => Self::new("NoActivity"),
        }
    }

    fn scale_down(candidates: u32) -> Self {
        Self { candidates, ..Self::new(if candidates > 0 { "CandidatesPresent" } else { "NoCandidates" }) }
    }

    fn set_times(&mut self, earlier: Option<&Condition>, probed: &str) {
        let unchanged = earlier.filter(|earlier| earlier.status == self.status);
        self.last_probe_time = Some(probed.to_owned());
        self.last_transition_time =
            unchanged.and_then(|earlier| earlier.last_transition_time.clone()).or_else(|| Some(probed.to_owned()));
    }
}
