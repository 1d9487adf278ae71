//! The fault simulation: each seed makes a small cluster, throws faults at it for a while, and lets it come to rest.

mod operator;
mod rest;
mod setup;
mod weather;

use crate::{judge::Judge, run::Run, seeds};

const SEEDS_IN_CI: u64 = 300;
const STORMY_SECONDS: u32 = 180;
const CALM_SECONDS: u32 = 2400;

/// What the seeds must bring about between them, or the checks of it prove nothing.
const EXPECTED: [&str; 20] = [
    "kills",
    "increases",
    "purchases checked against the orders",
    "cancels",
    "evictions",
    "evictions of DaemonSet pods",
    "evictions that a budget refused",
    "preemptions",
    "nodes deleted",
    "failed machines deleted",
    "leftover Nodes deleted",
    "deletions that landed late",
    "replacements",
    "retired nodes removed",
    "outdated nodes removed",
    "expired nodes removed",
    "drains that a pause rolled back",
    "writes that a pause of removal allows",
    "plans during a halt",
    "plans with the leadership in doubt",
];

fn play(seed: u64, judge: Judge) -> Run {
    let mut run = Run::with_judge(setup::generate(seed), judge);
    for second in 0..STORMY_SECONDS + CALM_SECONDS {
        {
            let world = run.world();
            let mut judge = run.judge();
            if judge.violation.is_some() {
                break;
            }
            if second > STORMY_SECONDS && second % 10 == 0 && rest::unrest(&world, &judge).is_none() {
                break;
            }
            if second + 1 == STORMY_SECONDS + CALM_SECONDS
                && let Some(unrest) = rest::unrest(&world, &judge)
            {
                judge.violate(format!("it never came to rest: {unrest}"));
            }
        }
        if second < STORMY_SECONDS {
            weather::storm(&run);
        } else {
            weather::calm(&run);
        }
        run.sandbox.step();
    }
    count_machines_kept_in_doubt(&run);
    run
}

fn count_machines_kept_in_doubt(run: &Run) {
    let world = run.world();
    for machine in world.machines().values() {
        if machine.deleted.is_none() && rest::is_kept_in_doubt(&world, machine) {
            run.judge().tally.count("unchecked: unused machines that some Node could be");
        }
    }
}

#[test]
fn every_seed_stays_safe_and_comes_to_rest() {
    seeds::play_all(SEEDS_IN_CI, &EXPECTED, play);
}

#[test]
fn a_seed_replays_exactly() {
    seeds::assert_replays(play);
}
