//! What is recorded of each step, and how that is stored.

use model::{Failure, Pause};
use report::{Happening, History, Intentions, Journal, RemovalFailure, Style};

use crate::sample::{NOW, small};

const VERSION_1: &str = include_str!("history-v1.jsonl");

#[test]
fn version_1_is_read_and_written_and_a_bad_line_costs_no_other() {
    let mut history = History::parse(&format!("{{\"time\": 3\n{VERSION_1}\nnot json"));
    assert_eq!(history.write(History::MAX_BYTES), VERSION_1);
    assert!(history.text(Style::default()).contains("In all: +0.19 per hour"));
    assert_eq!(history.explain_gone_node("old-7").unwrap().verdict, "was removed at 2025-03-04T02:00:00Z");
    assert_eq!(history.explain_gone_node("old"), None);

    history.keep_since("2025-03-04T02:00:00Z".parse().unwrap());
    assert_eq!(history.entries.iter().map(|entry| &entry.kind).collect::<Vec<_>>(), ["removal", "pause"]);
}

#[test]
fn the_oldest_entries_make_room() {
    let mut history = History::parse(VERSION_1);
    let (_, newer) = VERSION_1.split_once('\n').unwrap();
    assert_eq!(history.write(VERSION_1.len() - 1), newer);
    assert_eq!(history.entries.len(), 2);
}

#[test]
fn a_step_is_recorded_with_the_workloads_and_the_price_of_its_plan() {
    let sample = small();
    let mut journal = Journal::default();
    journal.intend(Intentions::of(&sample.plan, &sample.snapshot).unwrap());
    journal.record(&Happening::Increased { scale_up: sample.plan.scale_ups[0].clone(), pods: Vec::new() }, NOW);
    journal.record(&Happening::Removed(sample.plan.removals[0].clone()), NOW);

    let [purchase, removal] = [0, 1].map(|index| &journal.history.entries[index]);
    assert_eq!((purchase.price_change, removal.price_change), (Some(0.38), Some(-0.19)));
    assert_eq!(purchase.workloads, ["shop/web-1", "shop/web-2"]);
    assert_eq!(removal.workloads, ["shop/cache"]);
    assert!(removal.message.starts_with("removed node old-7 of group legacy: 12.8% of its cpu"), "{removal:?}");
}

#[test]
fn a_pause_is_recorded_once_however_often_the_process_restarts() {
    let mut journal = Journal::new(History::parse(VERSION_1));
    assert!(journal.follow_pause(Some(&Pause { by: "alice".into(), ..Pause::default() }), NOW).is_none());
    assert_eq!(journal.follow_pause(None, NOW).unwrap().reason, "Resumed");
    assert!(Journal::new(journal.history).follow_pause(None, NOW).is_none());
}

#[test]
fn a_failure_that_keeps_coming_takes_one_entry() {
    let mut journal = Journal::new(History::parse(VERSION_1));
    let scale_up = small().plan.scale_ups[0].clone();
    let failed = Happening::IncreaseFailed { scale_up, failure: Failure::default(), unknown: false };
    for _ in 0..1000 {
        journal.record(&failed, NOW);
    }
    assert_eq!(journal.history.entries.len(), 4);
    assert!(journal.history.text(Style::default()).contains("again 999 times"));
}

#[test]
fn a_node_that_went_after_a_lost_reply_is_known_to_have_been_removed() {
    let mut journal = Journal::default();
    let cause = RemovalFailure::OutcomeUnknown("timed out".into());
    journal.record(&Happening::RemovalFailed { removal: small().plan.removals[0].clone(), cause }, NOW);
    assert!(journal.history.explain_gone_node("old-7").unwrap().verdict.starts_with("was removed at"));
}
