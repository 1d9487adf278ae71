use std::time::Duration;

use model::Time;
use tokio::time::Instant;

/// The time of day, kept steady by the monotonic clock.
pub(crate) struct Clock {
    anchor: (Time, Instant),
    last: Time,
}

/// A larger gap between the two clocks is a jump, not drift.
const JUMP: Duration = Duration::from_secs(2);

impl Clock {
    pub(crate) fn new(wall: Time) -> Self {
        Self { anchor: (wall, Instant::now()), last: wall }
    }

    /// The time, and by how many milliseconds the time of day has jumped since the last call. Jumps aside, each
    /// time is later than the one before, so that times also tell the order of events.
    pub(crate) fn read(&mut self, wall: Time) -> (Time, i64) {
        let steady = self.anchor.0 + self.anchor.1.elapsed();
        let jump = if wall.since(steady).max(steady.since(wall)) > JUMP { wall.0.saturating_sub(steady.0) } else { 0 };
        self.anchor.0.0 = self.anchor.0.0.saturating_add(jump);
        self.last = Time(steady.0.max(self.last.0 + 1).saturating_add(jump));
        (self.last, jump)
    }
}
