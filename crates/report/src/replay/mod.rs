//! What came of playing a recording, under one set of flags or two.

mod plot;

use std::time::Duration;

use model::{Time, duration};
use serde::Serialize;

use crate::{
    Style,
    style::{Page, Tone},
    to_json, to_yaml,
    words::{self, one_line, some_of},
};

const WORKLOADS_NAMED: usize = 5;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    /// What was assumed, in whole sentences.
    pub notes: Vec<String>,
    #[serde(serialize_with = "as_text")]
    pub start: Time,
    pub seconds: u32,
    pub runs: Vec<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<Recorded>,
}

fn as_text<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&words::moment(*time))
}

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    /// Those that were given beyond the recording's.
    pub flags: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// Of all groups' machines, from each one's order to its deletion.
    pub bill: f64,
    /// The least that the pods on those machines could have cost.
    pub floor: f64,
    pub nodes_bought: u64,
    pub waits: Waits,
    pub evictions: u64,
    pub outages: Outages,
    pub samples: Vec<Sample>,
}

/// How many seconds new pods were without a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Waits {
    pub pods: u64,
    /// Those that did not get a node at once.
    pub waited: u64,
    pub median: u32,
    pub p99: u32,
    pub longest: u32,
    /// Those that still wait at the end. They count with their wait so far.
    pub unplaced: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outages {
    /// For how long any workload had no ready replica.
    pub seconds: u32,
    /// The longest first.
    pub workloads: Vec<Outage>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outage {
    pub workload: String,
    pub seconds: u32,
}

/// The time from `at` until the next sample. Prices are per hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub at: u32,
    /// These four are as at its end. `evictions` is a running total.
    pub price: f64,
    pub floor: f64,
    pub nodes: u32,
    pub evictions: u64,
    /// These two are the most that there were.
    pub pending: u32,
    pub workloads_down: u32,
}

/// What the cluster did while it was recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Recorded {
    pub bill: f64,
    pub evictions: u64,
    /// The price per hour from each second on.
    pub prices: Vec<(u32, f64)>,
}

const RUN_NAMES: [&str; 2] = ["A", "B"];

fn time(seconds: u32) -> String {
    duration::format(Duration::from_secs(seconds.into()))
}

impl Replay {
    pub fn json(&self) -> String {
        to_json(self)
    }

    pub fn yaml(&self) -> String {
        to_yaml(self)
    }

    pub fn text(&self, style: Style) -> String {
        let mut page = Page::new(style);
        for note in &self.notes {
            page.line(0, Tone::Faint, &format!("Note: {note}"));
        }
        page.heading(&self.title());
        for line in self.legend() {
            page.line(2, Tone::Plain, &line);
        }
        page.gap();
        let table = self.table();
        let width = |column: usize| table.iter().map(|row| row[column].len()).max().unwrap_or(0);
        for (index, row) in table.iter().enumerate() {
            let cells = row.iter().enumerate().skip(1).map(|(at, cell)| format!("   {cell:>0$}", width(at)));
            let line = format!("  {:1$}{2}", row[0], width(0), cells.collect::<String>());
            page.verbatim(if index == 0 { Tone::Strong } else { Tone::Plain }, line.trim_end());
        }
        let findings = self.findings();
        if !findings.is_empty() {
            page.gap();
        }
        for finding in findings {
            page.line(0, Tone::Plain, &finding);
        }
        page.finish()
    }

    fn title(&self) -> String {
        format!("Replay of {} from {}", time(self.seconds), words::moment(self.start))
    }

    fn named_runs(&self) -> impl Iterator<Item = (&'static str, &Run)> {
        RUN_NAMES.into_iter().zip(&self.runs)
    }

    fn legend(&self) -> Vec<String> {
        let line = |(name, run): (&str, &Run)| match run.flags.as_str() {
            "" => format!("{name}: the recording's flags"),
            flags => format!("{name}: {}", one_line(flags)),
        };
        self.named_runs().map(line).collect()
    }

    /// With a row of headings, and a column of labels.
    fn table(&self) -> Vec<Vec<String>> {
        let row = |label: &str, of_run: &dyn Fn(&Outcome) -> String, recorded: &dyn Fn(&Recorded) -> String| {
            let runs = self.runs.iter().map(|run| of_run(&run.outcome));
            [label.to_owned()].into_iter().chain(runs).chain(self.recorded.as_ref().map(recorded)).collect()
        };
        let unknown = &|_: &Recorded| String::new();
        let over_floor =
            |run: &Outcome| if run.floor > 0.0 { format!("{:.3}", run.bill / run.floor) } else { "-".to_owned() };
        let headings = [""].into_iter().chain(self.named_runs().map(|(name, _)| name));
        vec![
            headings.chain(self.recorded.as_ref().map(|_| "Recorded")).map(str::to_owned).collect(),
            row("Bill", &|run| words::price(run.bill), &|real| words::price(real.bill)),
            row("Floor", &|run| words::price(run.floor), unknown),
            row("Bill over the floor", &over_floor, unknown),
            row("Nodes bought", &|run| run.nodes_bought.to_string(), unknown),
            row("New pods", &|run| run.waits.pods.to_string(), unknown),
            row("Of those, had to wait", &|run| run.waits.waited.to_string(), unknown),
            row("Wait, median", &|run| time(run.waits.median), unknown),
            row("Wait, 99th percentile", &|run| time(run.waits.p99), unknown),
            row("Wait, longest", &|run| time(run.waits.longest), unknown),
            row("Evictions", &|run| run.evictions.to_string(), &|real| real.evictions.to_string()),
            row("Some workload had no ready replica", &|run| time(run.outages.seconds), unknown),
        ]
    }

    fn findings(&self) -> Vec<String> {
        let mut findings = Vec::new();
        if let [Run { outcome: a, .. }, Run { outcome: b, .. }] = &self.runs[..] {
            findings.push(format!(
                "From A to B: the bill {}, evictions {} -> {}.",
                words::price_change(a.bill, b.bill),
                a.evictions,
                b.evictions
            ));
        }
        for (name, Run { outcome, .. }) in self.named_runs() {
            if !outcome.outages.workloads.is_empty() {
                let each =
                    outcome.outages.workloads.iter().map(|it| format!("{} for {}", it.workload, time(it.seconds)));
                findings.push(format!("{name}: without a ready replica: {}.", some_of(each, WORKLOADS_NAMED)));
            }
            if outcome.waits.unplaced > 0 {
                let pods = words::counted(outcome.waits.unplaced, "pod");
                findings.push(format!("{name}: {pods} still had no node at the end, and nothing is billed for that."));
            }
        }
        findings
    }
}
