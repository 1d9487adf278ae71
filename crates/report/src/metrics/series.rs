//! Builds Prometheus's families from plain values.

use std::{collections::VecDeque, time::Duration};

use model::Time;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType, Quantile, Summary,
};

const PREFIX: &str = "cluster_autoscaler_";
const BUCKETS: usize = 30;
const QUANTILES: [f64; 3] = [0.5, 0.9, 0.99];
const QUANTILE_WINDOW: Duration = Duration::from_secs(3600);
const QUANTILE_SAMPLES: usize = 1024;

pub(super) type Labels = Vec<(&'static str, String)>;

pub(super) fn labels(pairs: &[(&'static str, &str)]) -> Labels {
    pairs.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()
}

pub(super) fn family(name: &str, help: &str, kind: MetricType, metrics: Vec<Metric>) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(format!("{PREFIX}{name}"));
    family.set_help(help.to_owned());
    family.set_field_type(kind);
    family.set_metric(metrics);
    family
}

/// Labels are sorted by name, as Go's client sorts them.
fn metric(mut labels: Labels) -> Metric {
    labels.sort();
    let pairs = labels.into_iter().map(|(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.to_owned());
        pair.set_value(value);
        pair
    });
    Metric::from_label(pairs.collect())
}

pub(super) fn gauge_family(name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) -> MetricFamily {
    let metrics = series.into_iter().map(|(labels, value)| {
        let (mut metric, mut gauge) = (metric(labels), Gauge::default());
        gauge.set_value(value + 0.0);
        metric.set_gauge(gauge);
        metric
    });
    family(name, help, MetricType::GAUGE, metrics.collect())
}

/// `name` lacks the `cluster_autoscaler_` prefix.
pub fn counter_family(name: &str, help: &str, series: impl IntoIterator<Item = (Labels, u64)>) -> MetricFamily {
    let metrics = series.into_iter().map(|(labels, value)| {
        let (mut metric, mut counter) = (metric(labels), Counter::default());
        counter.set_value(value as f64);
        metric.set_counter(counter);
        metric
    });
    family(name, help, MetricType::COUNTER, metrics.collect())
}

/// How long something took. The `prometheus` crate has no summaries, and upstream's dashboards read one.
#[derive(Debug, Default)]
pub(super) struct Timings {
    count: u64,
    sum: f64,
    at_most: [u64; BUCKETS],
    recent: VecDeque<(Time, f64)>,
}

/// Upstream's buckets from 1.31 to 1.35.
fn bounds() -> impl Iterator<Item = f64> {
    std::iter::successors(Some(0.01), |bound| Some(bound * 1.5))
}

impl Timings {
    pub(super) fn observe(&mut self, took: Duration, now: Time) {
        let seconds = took.as_secs_f64();
        self.count += 1;
        self.sum += seconds;
        self.at_most.iter_mut().zip(bounds()).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
        if self.recent.len() == QUANTILE_SAMPLES {
            self.recent.pop_front();
        }
        self.recent.push_back((now, seconds));
    }

    pub(super) fn histogram(&self, labels: Labels) -> Metric {
        let buckets = self.at_most.iter().zip(bounds()).map(|(count, bound)| {
            let mut bucket = Bucket::default();
            bucket.set_cumulative_count(*count);
            bucket.set_upper_bound(bound);
            bucket
        });
        let (mut metric, mut histogram) = (metric(labels), Histogram::default());
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(self.count);
        histogram.set_sample_sum(self.sum);
        metric.set_histogram(histogram);
        metric
    }

    pub(super) fn summary(&self, labels: Labels, now: Time) -> Metric {
        let recent = self.recent.iter().filter(|(at, _)| now.since(*at) <= QUANTILE_WINDOW);
        let mut sorted: Vec<f64> = recent.map(|(_, seconds)| *seconds).collect();
        sorted.sort_by(f64::total_cmp);
        let quantiles = QUANTILES.map(|share| {
            let rank = (share * sorted.len() as f64).ceil() as usize;
            let mut quantile = Quantile::default();
            quantile.set_quantile(share);
            quantile.set_value(sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN));
            quantile
        });
        let (mut metric, mut summary) = (metric(labels), Summary::default());
        summary.set_quantile(quantiles.into());
        summary.set_sample_count(self.count);
        summary.set_sample_sum(self.sum);
        metric.set_summary(summary);
        metric
    }
}
