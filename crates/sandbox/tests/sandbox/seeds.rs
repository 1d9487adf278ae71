//! Runs a simulation for many seeds.
//!
//! `SEEDS=100000` sets how many run, and `FIRST_SEED` where they begin. `SEED=123` replays one with its trace.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::{
    judge::{Judge, Tally},
    run::Run,
};

/// A run stops early once this many seeds have failed.
const MOST_FAILURES: usize = 40;

/// No excuse may be needed more than once in this many seeds, so that a new fault cannot hide behind one.
const SEEDS_PER_EXCUSE: u64 = 8;

/// Plays one seed to its end or to its first violation.
type Play = fn(u64, Judge) -> Run;

pub fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// `expected` is what the seeds must bring about between them, or the checks of it prove nothing.
pub fn play_all(seeds_in_ci: u64, expected: &[&str], play: Play) {
    if let Some(seed) = setting("SEED") {
        let run = play(seed, Judge::with_trace());
        println!("{}", run.account());
        println!("{}", run.judge().tally);
        return assert_eq!(run.judge().violation, None);
    }
    let first = setting("FIRST_SEED").unwrap_or(0);
    let seeds = first..first + setting("SEEDS").unwrap_or(seeds_in_ci);
    let next = AtomicU64::new(first);
    let total = Mutex::new(Tally::default());
    let failures = Mutex::new(Vec::new());
    let work = || {
        while failures.lock().len() < MOST_FAILURES {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if !seeds.contains(&seed) {
                return;
            }
            let run = play(seed, Judge::default());
            let mut judge = run.judge();
            judge.tally.count("seeds");
            total.lock().add(&judge.tally);
            if let Some(violation) = &judge.violation {
                failures.lock().push(format!("SEED={seed}: {violation}"));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });

    let total = total.into_inner();
    println!("{total}");
    let failures = failures.into_inner();
    assert!(failures.is_empty(), "{} seeds failed:\n{}", failures.len(), failures.join("\n"));
    if total.get("seeds") >= seeds_in_ci {
        for what in expected {
            assert!(total.get(what) > 0, "no seed led to any {what}");
        }
        for (excuse, count) in total.excused() {
            assert!(count * SEEDS_PER_EXCUSE <= total.get("seeds"), "{excuse:?} was needed {count} times");
        }
    }
}

pub fn assert_replays(play: Play) {
    for seed in 0..3 {
        let account = play(seed, Judge::with_trace()).account();
        assert!(account.lines().count() > 10);
        assert_eq!(account, play(seed, Judge::with_trace()).account());
    }
}
