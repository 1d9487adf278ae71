//! The figures of several runs, as a table in Markdown.

use std::fmt::{self, Display};

/// Those of one run, each with its label.
pub type Figures = Vec<(&'static str, f64)>;

pub struct Table {
    headings: Vec<String>,
    /// Each with its label, and the values under each heading.
    rows: Vec<(&'static str, Vec<Vec<f64>>)>,
}

impl Table {
    pub fn new(headings: Vec<String>) -> Self {
        Self { headings, rows: Vec::new() }
    }

    pub fn add(&mut self, column: usize, figures: Figures) {
        for (label, value) in figures {
            let row = self.rows.iter().position(|(known, _)| *known == label).unwrap_or(self.rows.len());
            if row == self.rows.len() {
                self.rows.push((label, vec![Vec::new(); self.headings.len()]));
            }
            self.rows[row].1[column].push(value);
        }
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Median (range) | `{}` |", self.headings.join("` | `"))?;
        writeln!(f, "|---|{}", "--:|".repeat(self.headings.len()))?;
        for (label, columns) in &self.rows {
            writeln!(f, "| {label} | {} |", columns.iter().map(|values| cell(values)).collect::<Vec<_>>().join(" | "))?;
        }
        Ok(())
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn cell(values: &[f64]) -> String {
    let [Some(least), Some(most)] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick)) else {
        return String::new();
    };
    let [median, least, most] = [median(values), least, most].map(|value| {
        let scale = if value.abs() < 10.0 { 1000.0 } else { 10.0 };
        (value * scale).round() / scale
    });
    format!("{median} ({least} to {most})")
}
