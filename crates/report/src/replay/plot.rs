//! A replay as one self-contained page, without scripts.

use model::Time;

use super::{Replay, Sample};

/// The size of a plot's area, and the room for its labels.
const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 150.0;
const LEFT: f64 = 56.0;
const TOP: f64 = 8.0;
/// The spacings of the marks on the time axis, in seconds.
const TIME_STEPS: [u32; 11] = [10, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 86_400, 345_600];
const MOST_TIME_MARKS: u32 = 10;

/// A value that holds from each second until the next.
struct Line {
    label: String,
    /// Its classes in the style sheet.
    class: String,
    points: Vec<(u32, f64)>,
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn paragraphs(class: &str, lines: &[String]) -> String {
    lines.iter().map(|line| format!("<p class=\"{class}\">{}</p>\n", escaped(line))).collect()
}

impl Replay {
    pub fn html(&self) -> String {
        let mut prices = self.lines("", |sample| sample.price);
        prices.extend(self.lines("floor", |sample| sample.floor).into_iter().take(1));
        if let Some(recorded) = &self.recorded {
            prices.push(Line { label: "Recorded".into(), class: "recorded".into(), points: recorded.prices.clone() });
        }
        let body = [
            format!("<h1>{}</h1>\n", self.title()),
            paragraphs("", &self.legend()),
            paragraphs("faint", &self.notes),
            self.html_table(),
            paragraphs("", &self.findings()),
            self.plot("Price per hour", &prices),
            self.plot("Nodes", &self.lines("", |sample| sample.nodes.into())),
            self.plot("Pods that wait for a node", &self.lines("", |sample| sample.pending.into())),
            self.plot("Evictions so far", &self.lines("", |sample| sample.evictions as f64)),
            self.plot("Workloads without a ready replica", &self.lines("", |sample| sample.workloads_down.into())),
        ];
        include_str!("page.html").replace("{body}", &body.concat())
    }

    fn html_table(&self) -> String {
        let mut html = String::from("<table>\n");
        for (index, row) in self.table().iter().enumerate() {
            let tag = |column| if index == 0 || column == 0 { "th" } else { "td" };
            let cells = row.iter().enumerate().map(|(column, cell)| format!("<{0}>{cell}</{0}>", tag(column)));
            html += &format!("<tr>{}</tr>\n", cells.collect::<String>());
        }
        html + "</table>\n"
    }

    /// One for each run.
    fn lines(&self, kind: &str, value: fn(&Sample) -> f64) -> Vec<Line> {
        let line = |(name, run): (&str, &super::Run)| Line {
            label: format!("{name} {kind}").trim_end().to_owned(),
            class: format!("{name} {kind}"),
            points: run.outcome.samples.iter().map(|sample| (sample.at, value(sample))).collect(),
        };
        self.named_runs().map(line).collect()
    }

    fn plot(&self, title: &str, lines: &[Line]) -> String {
        let highest = lines.iter().flat_map(|line| &line.points).map(|(_, value)| *value).fold(0.0, f64::max);
        let half = round_up(highest / 2.0);
        let x = |second: u32| LEFT + WIDTH * f64::from(second) / f64::from(self.seconds);
        let y = |value: f64| TOP + HEIGHT * (1.0 - value / (2.0 * half));

        let mut shapes = String::new();
        for value in [0.0, half, 2.0 * half] {
            let (label, y) = ((value * 1e6).round() / 1e6, y(value));
            shapes += &format!(r#"<path class="grid" d="M{LEFT} {y:.1}h{WIDTH}"/>"#);
            shapes += &format!(r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, LEFT - 6.0, y + 4.0);
        }
        for (second, label) in self.time_marks() {
            let below = TOP + HEIGHT + 18.0;
            shapes += &format!(r#"<text x="{:.1}" y="{below}" text-anchor="middle">{label}</text>"#, x(second));
        }
        let mut keys = String::new();
        for Line { label, class, points } in lines {
            let first = points.first().map_or(0.0, |(_, value)| *value);
            let changes = points.windows(2).filter(|pair| pair[0].1 != pair[1].1);
            let steps: String = changes.map(|pair| format!("H{:.1}V{:.1}", x(pair[1].0), y(pair[1].1))).collect();
            shapes += &format!(r#"<path class="{class}" d="M{LEFT} {:.1}{steps}H{}"/>"#, y(first), LEFT + WIDTH);
            keys += &format!(r#"<span class="{class}">{label}</span>"#);
        }
        let view = format!("0 0 {} {}", LEFT + WIDTH + 30.0, TOP + HEIGHT + 26.0);
        format!("<h2>{title} {keys}</h2>\n<svg viewBox=\"{view}\" role=\"img\" aria-label=\"{title}\">{shapes}</svg>\n")
    }

    /// Round times of day in UTC, each as its second of the replay.
    fn time_marks(&self) -> Vec<(u32, String)> {
        let step = TIME_STEPS.into_iter().find(|step| self.seconds / step < MOST_TIME_MARKS).unwrap_or(self.seconds);
        let first = (-self.start.seconds()).rem_euclid(step.into()) as u32;
        let part = match step {
            ..60 => 11..19,
            60..86_400 => 11..16,
            _ => 5..10,
        };
        let label = |second: u32| {
            let moment = Time::from_seconds(self.start.seconds() + i64::from(second)).to_string();
            moment.get(part.clone()).unwrap_or_default().to_owned()
        };
        (first..=self.seconds).step_by(step as usize).map(|second| (second, label(second))).collect()
    }
}

/// To a number with one digit that is not zero.
fn round_up(value: f64) -> f64 {
    if value <= 0.0 || value == 0.5 {
        return 1.0;
    }
    let unit = 10f64.powf(value.log10().floor());
    (value / unit).ceil() * unit
}
