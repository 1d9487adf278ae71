//! The cost report as one self-contained page, which needs no script.

use super::{
    CostReport, Row,
    text::{NO_SAVINGS, RESERVED_TITLE, SAVINGS_TITLE, cells},
};

/// Text as the content of an element.
fn element(tag: &str, class: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<{tag} class=\"{class}\">{text}</{tag}>")
}

impl CostReport {
    pub fn html(&self) -> String {
        let mut body = element("h1", "", &self.summary());
        for note in &self.notes {
            body += &element("p", "faint", note);
        }
        if let Some(sentence) = self.planned() {
            body += &element("p", "", &sentence);
        }

        body += &format!("<div class=\"card blocked\">{}", element("h2", "", SAVINGS_TITLE));
        if self.savings.is_empty() {
            body += &element("p", "", NO_SAVINGS);
        }
        for saving in &self.savings {
            body += &format!("<div>{}", element("b", "", &saving.headline()));
            for why in &saving.obstacles {
                body += &element("p", "", &why.cause);
                body.extend(why.remedy.iter().map(|remedy| element("p", "fix", &format!("Fix: {remedy}"))));
            }
            body += "</div>";
        }
        body += "</div>";
        if !self.reservations.is_empty() {
            let lines: String = self.reserved().map(|line| element("p", "", &line)).collect();
            body += &format!("<div class=\"card\">{}{lines}</div>", element("h2", "", RESERVED_TITLE));
        }
        body += &table("GROUP", &self.groups);
        body += &table("NAMESPACE", &self.namespaces);
        format!(include_str!("page.html"), style = include_str!("../html/page.css"), body = body)
    }
}

/// Each row ends in a bar of what is requested and what is idle, to the scale of the dearest row.
fn table(title: &str, rows: &[Row]) -> String {
    let most = rows.iter().map(|row| row.usage.paid).fold(f64::MIN_POSITIVE, f64::max);
    let part = |class: &str, sum: f64| format!("<i class=\"{class}\" style=\"width: {:.1}%\"></i>", sum / most * 100.0);
    let cells = cells(title, rows);
    let titles: String = cells[0].iter().map(|title| element("th", "", title)).collect();
    let mut html = format!("<table><tr>{titles}<th></th></tr>\n");
    for (row, cells) in rows.iter().zip(&cells[1..]) {
        let cells: String = cells.iter().map(|cell| element("td", "", cell)).collect();
        let bar = part("kept", row.usage.requested) + &part("lost", row.usage.idle);
        html += &format!("<tr>{cells}<td><span class=\"bar\">{bar}</span></td></tr>\n");
    }
    html + "</table>"
}
