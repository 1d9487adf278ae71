//! Which events are written, and in what order.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;
use model::{Event, Subject};
use tokio::time::Instant;

use super::recent::Recent;

const REPEAT_AFTER: Duration = Duration::from_secs(300);
const LANE_CAPACITY: usize = 2000;
const MAX_MESSAGE_BYTES: usize = 2048;
/// More than can be written and queued in `REPEAT_AFTER`.
const REMEMBERED: usize = 14_000;

#[derive(Debug)]
pub(super) struct Queue {
    /// The most urgent first. Each has room of its own, so that a flood in one leaves the others alone.
    lanes: [VecDeque<(Event, Timestamp)>; 3],
    /// When each event was last let through. `None` lets repeats through.
    admitted: Option<Recent<Instant>>,
    /// Queued, or being written.
    pub(super) unfinished: usize,
    pub(super) dropped: u64,
}

impl Queue {
    pub(super) fn new(record_duplicates: bool) -> Self {
        let admitted = (!record_duplicates).then(|| Recent::new(REMEMBERED));
        Self { lanes: Default::default(), admitted, unfinished: 0, dropped: 0 }
    }

    /// Returns whether the event was queued.
    pub(super) fn push(&mut self, mut event: Event, now: Instant) -> bool {
        let key = (&event.subject, event.reason, (event.subject == Subject::StatusConfigMap).then_some(&event.message));
        if self.admitted.as_ref().and_then(|admitted| admitted.get(key)).is_some_and(|at| now < at + REPEAT_AFTER) {
            return false;
        }
        let lane = &mut self.lanes[match (&event.subject, event.reason) {
            (Subject::Pod { .. }, "NotTriggerScaleUp" | "TriggeredScaleUp") => 2,
            (Subject::Pod { .. }, _) => 1,
            _ => 0,
        }];
        if lane.len() >= LANE_CAPACITY {
            self.dropped += 1;
            return false;
        }
        if let Some(admitted) = &mut self.admitted {
            admitted.insert(key, now);
        }
        event.message.truncate(event.message.floor_char_boundary(MAX_MESSAGE_BYTES));
        event.message.shrink_to_fit();
        lane.push_back((event, Timestamp::now()));
        self.unfinished += 1;
        true
    }

    /// The next event to write, with the time at which it happened.
    pub(super) fn pop(&mut self) -> Option<(Event, Timestamp)> {
        self.lanes.iter_mut().find_map(VecDeque::pop_front)
    }

    pub(super) fn finish(&mut self, written: bool) {
        self.unfinished -= 1;
        self.dropped += u64::from(!written);
        if self.unfinished == 0 {
            self.lanes = Default::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use model::ObjectKey;

    use super::*;

    fn event(subject: Subject, reason: &'static str, message: &str) -> Event {
        Event { subject, warning: false, reason, message: message.to_owned() }
    }

    fn pod(number: usize) -> Subject {
        Subject::Pod { key: ObjectKey::new("default", format!("web-{number}")), uid: "uid".into() }
    }

    #[test]
    fn a_repeat_waits_five_minutes() {
        let (mut queue, now) = (Queue::new(false), Instant::now());
        assert!(queue.push(event(pod(1), "ScaleDown", "a"), now));
        assert!(!queue.push(event(pod(1), "ScaleDown", "b"), now + Duration::from_secs(299)));
        assert!(queue.push(event(pod(1), "ScaleDownFailed", "a"), now));
        assert!(queue.push(event(pod(2), "ScaleDown", "a"), now));
        assert!(queue.push(event(pod(1), "ScaleDown", "a"), now + Duration::from_secs(300)));
        assert_eq!(queue.dropped, 0);
    }

    #[test]
    fn status_events_repeat_by_message_unless_duplicates_are_wanted() {
        for (record_duplicates, expected) in [(false, [true, true, false]), (true, [true; 3])] {
            let mut queue = Queue::new(record_duplicates);
            let push = |text| queue.push(event(Subject::StatusConfigMap, "ScaledUpGroup", text), Instant::now());
            assert_eq!(["a", "b", "a"].map(push), expected);
        }
    }

    #[test]
    fn a_flood_of_pod_events_is_cut_and_overtaken() {
        let (mut queue, now) = (Queue::new(false), Instant::now());
        for number in 0..10_000 {
            queue.push(event(pod(number), "NotTriggerScaleUp", &"é".repeat(1500)), now);
        }
        queue.push(event(pod(0), "ScaleDown", ""), now);
        queue.push(event(Subject::StatusConfigMap, "ScaledUpGroup", ""), now);
        assert_eq!(queue.dropped, 8000);
        let next = [(); 3].map(|()| queue.pop().unwrap().0).map(|event| (event.reason, event.message.len()));
        assert_eq!(next, [("ScaledUpGroup", 0), ("ScaleDown", 0), ("NotTriggerScaleUp", MAX_MESSAGE_BYTES)]);
        // One that was dropped is not a repeat.
        assert!(queue.push(event(pod(9_999), "NotTriggerScaleUp", ""), now));
    }
}
