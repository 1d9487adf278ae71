//! Tells how far long work has come.

use std::{
    fmt::Display,
    io::{IsTerminal, Write, stderr},
    time::{Duration, Instant},
};

const BAR_WIDTH: u64 = 30;
const ERASE_LINE: &str = "\r\x1b[K";

/// On a terminal it is one line that is rewritten, and erased when this is dropped. Short work shows nothing.
pub struct ProgressLine {
    due: Instant,
    terminal: bool,
    shown: bool,
}

impl ProgressLine {
    pub fn new() -> Self {
        let terminal = stderr().is_terminal();
        Self { due: Instant::now() + Self::pause(terminal), terminal, shown: false }
    }

    fn pause(terminal: bool) -> Duration {
        Duration::from_millis(if terminal { 300 } else { 10_000 })
    }

    pub fn show(&mut self, progress: cluster::ReadProgress) {
        self.show_text(format_args!("Listing {}: {} objects so far", progress.kind.plural(), progress.objects));
    }

    pub fn show_bar(&mut self, verb: &str, done: u32, whole: u32) {
        let share = |of: u64| (of * u64::from(done) / u64::from(whole.max(1))) as usize;
        let bar = "#".repeat(share(BAR_WIDTH));
        self.show_text(format_args!("{verb} [{bar:-<0$}] {1}%", BAR_WIDTH as usize, share(100)));
    }

    pub fn show_text(&mut self, text: impl Display) {
        if Instant::now() >= self.due {
            (self.due, self.shown) = (Instant::now() + Self::pause(self.terminal), true);
            let (start, end) = if self.terminal { (ERASE_LINE, "") } else { ("", "\n") };
            let _ = write!(stderr(), "{start}{text}{end}");
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.shown && self.terminal {
            let _ = write!(stderr(), "{ERASE_LINE}");
        }
    }
}
