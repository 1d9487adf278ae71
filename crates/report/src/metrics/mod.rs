//! Upstream's metrics under their names and labels, and ours for prices and consolidation.

mod gauges;
mod series;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use model::{Failure, Name, Node, Time, well_known::GPU_RESOURCES};
use planner::{
    Config, GroupStatus, Limit, Plan, RemovalCause, ReplacementStage, ReplacementStatus, Retirement, ScaleUpFailure,
};
use prometheus::proto::{MetricFamily, MetricType};
pub use series::counter_family;
use series::{Labels, Timings, family, labels};

use crate::{Happening, Usage, events, words};

/// Clouds choose their error codes, so a counter takes only this many different ones.
const MAX_SERIES: usize = 200;

/// A name and its help.
type Counter = (&'static str, &'static str);

const ERRORS: Counter = ("errors_total", "Failed reads of the cloud, and decisions made while a watch was broken.");
const SCALED_UP: Counter = ("scaled_up_nodes_total", "Nodes requested.");
const SCALED_UP_GPU: Counter = ("scaled_up_gpu_nodes_total", "GPU nodes requested.");
const SCALED_DOWN: Counter = ("scaled_down_nodes_total", "Nodes deleted.");
const SCALED_DOWN_GPU: Counter = ("scaled_down_gpu_nodes_total", "GPU nodes deleted.");
const FAILED: Counter = ("failed_scale_ups_total", "Scale-ups that failed.");
const FAILED_GPU: Counter = ("failed_gpu_scale_ups_total", "Scale-ups of GPU groups that failed.");
const FAILED_NODES: Counter = ("failed_node_creations_total", "Nodes in scale-ups that failed.");
const EVICTED: Counter = ("evicted_pods_total", "Pods evicted by drains.");
const UNREGISTERED: Counter = ("old_unregistered_nodes_removed_count", "Machines deleted because they never joined.");
const SKIPPED: Counter = ("skipped_scale_events_count", "Decisions in which a cluster limit held a change back.");
const CONSOLIDATIONS: Counter = ("consolidations_total", "Replacements of nodes by cheaper ones.");
const CONSOLIDATED: Counter = ("consolidated_nodes_total", "Nodes deleted because cheaper ones took their place.");
const RETIREMENTS: Counter = ("retirements_total", "Replacements of retired, outdated and expired nodes.");
const CLOUD_CALLS: Counter = ("provider_calls_total", "Calls to the provider.");

const CLOUD_ERROR: &str = "cloudProviderError";
const API_ERROR: &str = "apiCallError";

/// What has been counted so far, and the gauges of the last plan.
#[derive(Debug)]
pub struct Metrics {
    gauges: Vec<MetricFamily>,
    counters: BTreeMap<Counter, BTreeMap<Labels, u64>>,
    timings: BTreeMap<&'static str, Timings>,
    activity: BTreeMap<&'static str, Time>,
    /// The resource and model of each group whose nodes have GPUs.
    gpus: BTreeMap<Name, Labels>,
}

/// What one plan means for the metrics. It is worked out apart from them, so that their lock is held briefly.
#[derive(Debug)]
pub struct Gauges {
    families: Vec<MetricFamily>,
    gpus: BTreeMap<Name, Labels>,
    binding_limits: Vec<Limit>,
}

impl Gauges {
    /// The plan should hold the last survey.
    pub fn of(plan: &Plan, nodes: &BTreeMap<Name, Arc<Node>>, config: &Config, per_group: bool) -> Self {
        let groups = if per_group { gauges::groups(&plan.groups) } else { Vec::new() };
        let families = [gauges::cluster(plan, nodes, config), gauges::scale_down(plan), gauges::orders(plan), groups];
        Self {
            families: families.into_iter().flatten().collect(),
            gpus: plan.groups.iter().filter_map(gpu_labels).collect(),
            binding_limits: events::binding_limits(plan).into_iter().cloned().collect(),
        }
    }

    /// Adds the idle price, from each group's id and usage.
    pub fn with_usage(mut self, usages: &[(Name, Usage)], per_group: bool) -> Self {
        self.families.extend(gauges::idle(usages, per_group));
        self
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            gauges: Vec::new(),
            counters: BTreeMap::new(),
            timings: BTreeMap::new(),
            activity: BTreeMap::new(),
            gpus: BTreeMap::new(),
        };
        // Series that start at zero, so that `rate` and `increase` see their first step.
        let errors = [CLOUD_ERROR, API_ERROR, "internalError", "transientError", "configurationError"];
        let from_zero: [(Counter, _, &[&str]); 5] = [
            (ERRORS, "type", &errors),
            (SCALED_DOWN, "reason", &["empty", "underutilized", "unready"]),
            (FAILED, "reason", &[CLOUD_ERROR, API_ERROR, "timeout"]),
            (EVICTED, "eviction_result", &["succeeded", "failed"]),
            (CONSOLIDATIONS, "stage", &["begun", "done", "abandoned"]),
        ];
        for (counter, label, values) in from_zero {
            values.iter().for_each(|value| metrics.add(counter, &[(label, value)], 0));
        }
        for counter in [SCALED_UP, UNREGISTERED, CONSOLIDATED] {
            metrics.add(counter, &[], 0);
        }
        for reason in ["CpuResourceLimit", "MemoryResourceLimit"] {
            metrics.add(SKIPPED, &[("direction", "up"), ("reason", reason)], 0);
            metrics.add(SKIPPED, &[("direction", "down"), ("reason", reason)], 0);
        }
        metrics
    }
}

fn error_code<'a>(failure: &'a Failure, otherwise: &'a str) -> &'a str {
    if failure.code.is_empty() { otherwise } else { &failure.code[..failure.code.floor_char_boundary(100)] }
}

fn counted_stage(stage: &ReplacementStage) -> Option<&'static str> {
    match stage {
        ReplacementStage::Begun => Some("begun"),
        ReplacementStage::Done => Some("done"),
        ReplacementStage::Abandoned => Some("abandoned"),
        _ => None,
    }
}

fn gpu_labels(group: &GroupStatus) -> Option<(Name, Labels)> {
    let template = group.template.as_ref()?;
    let offers =
        |resource: &&str| template.node.allocatable.get(resource).max(template.node.capacity.get(resource)) > 0;
    let resource = GPU_RESOURCES.into_iter().find(offers)?;
    let model = template.gpu_model.as_deref().unwrap_or("generic");
    Some((group.id.clone(), labels(&[("gpu_resource_name", resource), ("gpu_name", model)])))
}

impl Metrics {
    fn add(&mut self, counter: Counter, pairs: &[(&'static str, &str)], count: u64) {
        self.add_labelled(counter, labels(pairs), count);
    }

    fn add_labelled(&mut self, counter: Counter, mut labels: Labels, count: u64) {
        let series = self.counters.entry(counter).or_default();
        if series.len() >= MAX_SERIES && !series.contains_key(&labels) {
            labels.iter_mut().for_each(|(_, value)| "other".clone_into(value));
        }
        *series.entry(labels).or_default() += count;
    }

    /// Counts on `plain`, and for a group with GPUs on `gpu` too.
    fn add_nodes(&mut self, [plain, gpu]: [Counter; 2], group: &str, pairs: &[(&'static str, &str)], count: u64) {
        self.add(plain, pairs, count);
        if let Some(model) = self.gpus.get(group) {
            self.add_labelled(gpu, [labels(pairs), model.clone()].concat(), count);
        }
    }

    pub fn show(&mut self, gauges: Gauges) {
        (self.gauges, self.gpus) = (gauges.families, gauges.gpus);
        for limit in gauges.binding_limits {
            let reason = match limit {
                Limit::Cores { .. } => "CpuResourceLimit",
                Limit::MemoryGib { .. } => "MemoryResourceLimit",
                Limit::Nodes { .. } | Limit::Gpus { .. } | Limit::Quota { .. } => continue,
            };
            self.add(SKIPPED, &[("direction", "up"), ("reason", reason)], 1);
        }
    }

    /// One decision was made. It is sound if the cloud could be read and no watch was broken.
    pub fn decided(&mut self, took: Duration, searched: bool, sound: bool, now: Time) {
        for function in ["main", if searched { "findUnneeded" } else { "scaleUp" }] {
            self.timings.entry(function).or_default().observe(took, now);
        }
        let activities = ["main", "autoscaling", "scaleUp"].into_iter();
        let activities = activities.chain(searched.then_some("scaleDown")).chain(sound.then_some("mainSuccessful"));
        self.activity.extend(activities.map(|activity| (activity, now)));
    }

    pub fn watch_was_broken(&mut self) {
        self.add(ERRORS, &[("type", API_ERROR)], 1);
    }

    pub fn refreshed(&mut self, took: Duration, failed: bool, now: Time) {
        self.timings.entry("cloudProviderRefresh").or_default().observe(took, now);
        self.add(ERRORS, &[("type", CLOUD_ERROR)], failed.into());
    }

    pub fn provider_called(&mut self, call: &str, result: &str, took: Duration, now: Time) {
        self.add(CLOUD_CALLS, &[("call", call), ("result", result)], 1);
        let function = match call {
            "increase" => "scaleUp:increase",
            "remove" => "scaleDown:nodeDeletion",
            _ => return,
        };
        self.timings.entry(function).or_default().observe(took, now);
    }

    pub fn machines_failed(&mut self, failed: &ScaleUpFailure) {
        self.scale_up_failed(&failed.group, failed.count, error_code(&failed.failure, CLOUD_ERROR));
    }

    fn scale_up_failed(&mut self, group: &str, nodes: u32, reason: &str) {
        self.add_nodes([FAILED, FAILED_GPU], group, &[("reason", reason)], 1);
        self.add(FAILED_NODES, &[("reason", reason)], nodes.into());
    }

    /// For each plan that holds the replacement itself, not one that has kept it from an earlier plan.
    pub fn replacing(&mut self, status: &ReplacementStatus) {
        if let Some(stage) = counted_stage(&status.stage) {
            self.add(CONSOLIDATIONS, &[("stage", stage)], 1);
        }
    }

    /// The same for a retirement.
    pub fn retiring(&mut self, retirement: &Retirement) {
        if let Some(stage) = counted_stage(&retirement.status.stage) {
            self.add(RETIREMENTS, &[("cause", words::retirement_cause(retirement.cause)), ("stage", stage)], 1);
        }
    }

    pub fn happened(&mut self, happening: &Happening) {
        match happening {
            Happening::Increased { scale_up, .. } => {
                self.add_nodes([SCALED_UP, SCALED_UP_GPU], &scale_up.group, &[], scale_up.count().into());
            }
            // One of unknown outcome is counted once reads have shown that it failed.
            Happening::IncreaseFailed { scale_up, unknown: false, .. } => {
                self.scale_up_failed(&scale_up.group, scale_up.count(), CLOUD_ERROR);
            }
            Happening::Removed(removal) => {
                let reason = match removal.cause {
                    RemovalCause::Empty => "empty",
                    RemovalCause::Unready => "unready",
                    RemovalCause::Underutilized | RemovalCause::Consolidation => "underutilized",
                    RemovalCause::Retired => "retired",
                    RemovalCause::Outdated => "outdated",
                    RemovalCause::Expired => "expired",
                };
                self.add_nodes([SCALED_DOWN, SCALED_DOWN_GPU], &removal.group, &[("reason", reason)], 1);
                self.add(CONSOLIDATED, &[], (removal.cause == RemovalCause::Consolidation).into());
            }
            Happening::Evicted { .. } => self.add(EVICTED, &[("eviction_result", "succeeded")], 1),
            Happening::EvictionFailed { .. } => self.add(EVICTED, &[("eviction_result", "failed")], 1),
            Happening::InstancesRemoved { instances, failed: false, error: None, .. } => {
                self.add(UNREGISTERED, &[], instances.len() as u64);
            }
            _ => {}
        }
    }

    /// Every family that has a series.
    pub fn families(&self, now: Time) -> Vec<MetricFamily> {
        let counters = self.counters.iter().map(|((name, help), series)| counter_family(name, help, series.clone()));
        let timings = || self.timings.iter().map(|(function, timings)| (labels(&[("function", function)]), timings));
        let histograms = timings().map(|(labels, timings)| timings.histogram(labels)).collect();
        let summaries = timings().map(|(labels, timings)| timings.summary(labels, now)).collect();
        let activity = self.activity.iter().map(|(activity, time)| (activity, time.seconds() as f64));
        let others = [
            family("function_duration_seconds", "How long the work took.", MetricType::HISTOGRAM, histograms),
            family("function_duration_quantile_seconds", "The same, in the last hour.", MetricType::SUMMARY, summaries),
            gauges::by("last_activity", "When each kind of work was last done, in Unix seconds.", "activity", activity),
        ];
        let families = self.gauges.iter().cloned().chain(counters).chain(others);
        families.filter(|family| !family.get_metric().is_empty()).collect()
    }
}
