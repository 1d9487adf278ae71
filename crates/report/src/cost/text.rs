//! The cost report for a terminal, and the wording that the page shares with it.

use comfy_table::{CellAlignment, Table, presets::NOTHING};

use super::{CostReport, PossibleSaving, Row};
use crate::{
    Style,
    style::{Page, Tone},
    words::{one_line, percent, price, reservation_verdict, some_of},
};

const ROWS_SHOWN: usize = 25;
const SAVINGS_SHOWN: usize = 12;
pub(super) const SAVINGS_TITLE: &str = "What keeps money from being saved";
pub(super) const RESERVED_TITLE: &str = "What is idle on purpose";
pub(super) const NO_SAVINGS: &str = "No single change that was tried would lower the bill.";

impl CostReport {
    pub fn text(&self, style: Style) -> String {
        let mut page = Page::new(style);
        for note in &self.notes {
            page.line(0, Tone::Faint, note);
        }
        page.heading(&self.summary());
        if let Some(sentence) = self.planned() {
            page.line(0, Tone::Plain, &sentence);
        }
        table(&mut page, "GROUP", &self.groups);
        table(&mut page, "NAMESPACE", &self.namespaces);
        if !self.reservations.is_empty() {
            page.heading(RESERVED_TITLE);
            for line in self.reserved().take(ROWS_SHOWN) {
                page.line(2, Tone::Plain, &line);
            }
            left_out(&mut page, self.reservations.len(), ROWS_SHOWN);
        }

        page.heading(SAVINGS_TITLE);
        if self.savings.is_empty() {
            page.line(2, Tone::Plain, NO_SAVINGS);
        }
        for saving in self.savings.iter().take(SAVINGS_SHOWN) {
            page.line(2, Tone::Notable, &saving.headline());
            page.reasons(4, &saving.obstacles);
        }
        left_out(&mut page, self.savings.len(), SAVINGS_SHOWN);
        page.finish()
    }

    pub(super) fn summary(&self) -> String {
        let label = if self.estimated { "Estimated price" } else { "Price" };
        let [paid, requested, idle] = [self.total.paid, self.total.requested, self.total.idle].map(price);
        let share = if self.total.paid > 0.0 { self.total.idle / self.total.paid } else { 0.0 };
        format!(
            "{label} per hour: {paid} paid, {requested} requested, {idle} idle ({} of what is paid)",
            percent(share)
        )
    }

    pub(super) fn reserved(&self) -> impl Iterator<Item = String> {
        self.reservations.iter().map(|it| format!("{} {}", it.subject, reservation_verdict(it)))
    }

    pub(super) fn planned(&self) -> Option<String> {
        let saving = price(self.planned_saving);
        (self.planned_saving > 0.0).then(|| format!("The autoscaler will save {saving} per hour by itself."))
    }
}

impl PossibleSaving {
    pub(super) fn headline(&self) -> String {
        format!("{} per hour, on {}", price(self.saving), some_of(&self.nodes, 3))
    }
}

/// The titles of the columns, then the cells of each row.
pub(super) fn cells(title: &str, rows: &[Row]) -> Vec<Vec<String>> {
    let has_nodes = rows.iter().any(|row| row.nodes.is_some());
    let titles = [title].into_iter().chain(has_nodes.then_some("NODES")).chain(["PAID", "REQUESTED", "IDLE"]);
    let mut cells = vec![titles.map(str::to_owned).collect()];
    for Row { name, nodes, usage } in rows {
        let sums = [usage.paid, usage.requested, usage.idle].map(|sum| format!("{sum:.4}"));
        cells.push([one_line(name)].into_iter().chain(nodes.map(|count| count.to_string())).chain(sums).collect());
    }
    cells
}

fn table(page: &mut Page, title: &str, rows: &[Row]) {
    if rows.is_empty() {
        return;
    }
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(cells(title, &rows[..rows.len().min(ROWS_SHOWN)]));
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if position == 0 { CellAlignment::Left } else { CellAlignment::Right });
    }
    page.gap();
    for (position, line) in table.lines().enumerate() {
        page.verbatim(if position == 0 { Tone::Strong } else { Tone::Plain }, line.trim_end());
    }
    left_out(page, rows.len(), ROWS_SHOWN);
}

fn left_out(page: &mut Page, count: usize, shown: usize) {
    if count > shown {
        page.line(2, Tone::Faint, &format!("and {} more; -o json lists all", count - shown));
    }
}
