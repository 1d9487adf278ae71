use report::Style;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Findings {
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    /// The controller cannot do its work, or not for some group.
    Fault,
}

impl Findings {
    pub fn pass(&mut self, message: String) {
        self.findings.push(Finding { level: Level::Ok, message, fix: None });
    }

    pub fn warn(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(Finding { level: Level::Warning, message: message.into(), fix: Some(fix.into()) });
    }

    pub fn fail(&mut self, message: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(Finding { level: Level::Fault, message: message.into(), fix: Some(fix.into()) });
    }

    /// Records an error as a fault.
    pub fn require<T>(&mut self, outcome: anyhow::Result<T>, fix: &str) -> Option<T> {
        outcome.inspect_err(|error| self.fail(format!("{error:#}"), fix)).ok()
    }

    pub fn count(&self) -> usize {
        self.findings.len()
    }

    pub fn has_faults(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == Level::Fault)
    }

    pub fn text(&self, style: Style) -> String {
        let lines = self.findings.iter().map(|Finding { level, message, fix }| {
            let (label, colour) = match level {
                Level::Ok => ("ok     ", 32),
                Level::Warning => ("warning", 33),
                Level::Fault => ("fault  ", 31),
            };
            let label = if style.colour { format!("\x1b[{colour}m{label}\x1b[0m") } else { label.to_owned() };
            let fix = fix.as_ref().map(|fix| format!("         Fix: {fix}\n")).unwrap_or_default();
            format!("{label}  {}\n{fix}", message.replace(char::is_control, " "))
        });
        lines.collect()
    }
}
