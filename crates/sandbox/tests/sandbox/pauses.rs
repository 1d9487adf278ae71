//! What a pause stops, and what follows it.

use model::{Name, Pause, PauseScope};
use sandbox::{App, Delay, Pool};

use crate::{
    apps::{Rules, app, group},
    run::{Run, add_node, seconds, world},
};

/// A node that stays, and an unneeded one whose two pods have to leave in turn. Returns the latter's name too.
fn with_unneeded_node() -> (Run, Name) {
    let web = App { startup: Delay::exactly(30), ..app("web", 2, 500).with_budget(1) };
    let mut world = world(0, [Pool::new(group("a", "a", 8))], [web, app("anchor", 1, 4500)]);
    add_node(&mut world, "a", &["anchor-0"]);
    let node = add_node(&mut world, "a", &["web-0", "web-1"]);
    (Run::new(world), node)
}

fn set_pause(run: &Run, pause: Option<Pause>) {
    run.judge().set_pause(&mut run.world(), pause);
}

fn machines(run: &Run) -> usize {
    run.world().machines().len()
}

#[test]
fn a_drain_is_rolled_back_within_a_second_and_begins_anew_afterwards() {
    let (mut run, node) = with_unneeded_node();
    run.until("a pod is evicted", |run| run.judge().tally.get("evictions") == 1);
    set_pause(&run, Some(Pause::default()));
    run.pass(seconds(1));
    let restored = run.world().cluster().nodes[&node].clone();
    assert!(!restored.has_removal_marks() && !restored.unschedulable, "{}", run.account());

    run.pass(seconds(600));
    assert_eq!((machines(&run), run.judge().tally.get("evictions")), (2, 1));
    set_pause(&run, None);
    run.until("the node has gone", |run| machines(run) == 1);
}

#[test]
fn a_pause_outlives_a_restart_without_saved_state_and_ends_by_itself() {
    let (mut run, _) = with_unneeded_node();
    let until = run.world().now() + seconds(300);
    run.world().faults.saves_fail_until = until;
    set_pause(&run, Some(Pause { until: Some(until), ..Pause::default() }));
    run.world().deploy(app("large", 1, 7500));
    run.pass(seconds(100));
    run.world().kill_controller();
    run.pass(seconds(199));
    assert_eq!((machines(&run), run.pending_pods()), (2, 1));
    run.pass(seconds(3));
    assert_eq!(run.judge().purchases, [1]);
}

#[test]
fn a_pause_of_removal_still_buys() {
    let (mut run, _) = with_unneeded_node();
    set_pause(&run, Some(Pause { only: Some(PauseScope::Removal), ..Pause::default() }));
    run.world().deploy(app("large", 1, 7500));
    run.pass(seconds(900));
    assert_eq!((machines(&run), run.pending_pods(), run.judge().tally.get("evictions")), (3, 0, 0));
}
