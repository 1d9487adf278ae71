//! The simulation of messy clusters: each seed makes groups, nodes and pods that differ from their descriptions.
//!
//! Whatever the difference, the machines bought in vain are bounded, and every pod that could run does.

mod incidents;
mod promises;
mod setup;

use std::{collections::BTreeSet, time::Duration};

use crate::{
    judge::Judge,
    run::{Run, START, seconds},
    seeds,
};

const SEEDS_IN_CI: u64 = 100;
/// Apps are deployed and incidents happen within this time.
const EVENTFUL: Duration = seconds(600);
/// By then every pod that could run must. It spans a group's first two pauses, of 10 and 30 minutes, but not its third.
const HORIZON: Duration = seconds(90 * 60);
/// A run ends early once all is well and nothing has been written for this long.
const QUIET: Duration = seconds(300);
const INCIDENT_INTERVAL: Duration = seconds(30);

const EXPECTED: [&str; 6] =
    ["kills", "increases", "preemptions", "nodes deleted", "machines bought in vain", "pods that no group can run"];

fn play(seed: u64, mut judge: Judge) -> Run {
    let (mut world, undeployed) = setup::generate(seed, &mut judge);
    let mut script = incidents::Script { undeployed, groups_with_defect: BTreeSet::new() };
    let purchases = promises::Purchases::follow(&mut world);
    let mut run = Run::with_judge(world, judge);
    while run.judge().violation.is_none() {
        let elapsed = run.world().now().since(START);
        if elapsed < EVENTFUL {
            incidents::strike(&run, &mut script, elapsed + INCIDENT_INTERVAL >= EVENTFUL);
        } else {
            let world = run.world();
            let mut judge = run.judge();
            let is_quiet = elapsed > EVENTFUL + QUIET && world.now().since(judge.last_write) > QUIET;
            let is_over = elapsed >= HORIZON
                || (is_quiet && promises::all_pods_run(&world) && promises::leftover_mark(&world).is_none());
            if is_over {
                promises::check(&world, &purchases, &mut judge);
                break;
            }
        }
        run.sandbox.run_for(INCIDENT_INTERVAL);
    }
    run
}

#[test]
fn every_mess_costs_little_and_its_pods_run() {
    seeds::play_all(SEEDS_IN_CI, &EXPECTED, play);
}

/// Each of these once bought or evicted in a loop, in a way that too few seeds bring about for CI to meet it.
#[test]
fn rare_messes_hold() {
    for seed in [8003340, 8003745, 8012920, 9015500, 9016871, 9018570, 9077583] {
        assert_eq!(play(seed, Judge::default()).judge().violation, None, "SEED={seed}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    seeds::assert_replays(play);
}
