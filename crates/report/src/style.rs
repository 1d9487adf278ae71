//! Lays text out for a terminal.

use crate::words::{Why, one_line};

/// How text for people is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    pub colour: bool,
    /// Lines are broken between words to fit. A longer name is kept whole.
    pub width: usize,
}

impl Default for Style {
    fn default() -> Self {
        Self { colour: false, width: 80 }
    }
}

/// The values are ANSI codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Notable = 33,
    Hint = 36,
}

/// Text under construction.
pub(crate) struct Page {
    style: Style,
    text: String,
}

impl Page {
    pub(crate) fn new(style: Style) -> Self {
        Self { style, text: String::new() }
    }

    pub(crate) fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub(crate) fn heading(&mut self, text: &str) {
        self.gap();
        self.line(0, Tone::Strong, text);
    }

    /// What does not fit the line goes on, indented by two more.
    pub(crate) fn line(&mut self, indent: usize, tone: Tone, text: &str) {
        let (mut line, mut is_blank) = (" ".repeat(indent), true);
        for word in one_line(text).split_whitespace() {
            if !is_blank && line.chars().count() + word.chars().count() >= self.style.width {
                self.verbatim(tone, &line);
                line = " ".repeat(indent + 2);
            } else if !is_blank {
                line.push(' ');
            }
            line.push_str(word);
            is_blank = false;
        }
        self.verbatim(tone, &line);
    }

    pub(crate) fn verbatim(&mut self, tone: Tone, line: &str) {
        if self.style.colour && tone != Tone::Plain {
            self.text += &format!("\x1b[{}m{line}\x1b[0m\n", tone as u8);
        } else {
            self.text.extend([line, "\n"]);
        }
    }

    /// Causes, each with its remedy. Neighbours with the same remedy share it.
    pub(crate) fn reasons(&mut self, indent: usize, reasons: &[Why]) {
        for alike in reasons.chunk_by(|a, b| a.remedy == b.remedy) {
            alike.iter().for_each(|why| self.line(indent, Tone::Plain, &why.cause));
            if let Some(remedy) = &alike[0].remedy {
                self.line(indent, Tone::Hint, &format!("Fix: {remedy}"));
            }
        }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }
}
