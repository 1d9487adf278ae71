//! The real controller, on virtual time, against an in-memory cluster and cloud with seeded faults.
//!
//! `SEEDS=100000` sets how many seeds run. `SEED=123` replays one, and prints all that happens in it.

mod api;
mod cloud;
mod faults;
mod kubernetes;
mod run;
mod safety;
mod world;

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a whole number"))
}

#[test]
fn every_seed_stays_safe_and_settles() {
    let (first, count) = setting("SEED").map_or((0, setting("SEEDS").unwrap_or(300)), |seed| (seed, 1));
    let (next, totals, violations) = (AtomicU64::new(first), Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let worker = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < first + count && violations.lock().unwrap().len() < 12) {
            let outcome = run::run(seed, count == 1);
            outcome.log.iter().for_each(|line| println!("{line}"));
            violations.lock().unwrap().extend(outcome.violation.map(|violation| format!("SEED={seed}: {violation}")));
            let mut totals = totals.lock().unwrap();
            outcome.counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_insert(0) += count);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(worker);
        }
    });
    let (totals, violations) = (totals.into_inner().unwrap(), violations.into_inner().unwrap());
    println!("{count} seeds: {totals:#?}");
    assert!(violations.is_empty(), "{}", violations.join("\n"));
    for what in
        ["kills", "increases", "evictions", "nodes deleted", "failed machines deleted", "cancels", "replacements"]
    {
        assert!(count < 100 || totals.contains_key(what), "no seed led to any {what}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        let log = run::run(seed, true).log;
        assert!(log.len() > 20);
        assert_eq!(log, run::run(seed, true).log);
    }
}
