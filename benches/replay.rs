//! How long `replay` takes for a day of about 500 nodes.

use std::time::Duration;

use planner::{Config, ConsolidationConfig};
use replay::{Setup, example, play};

const SHOPS: u32 = 25;

fn main() {
    divan::main();
}

#[divan::bench(args = [false, true], sample_count = 3, sample_size = 1)]
fn a_day_with_consolidation(bencher: divan::Bencher, is_on: bool) {
    let recording = example::day(SHOPS);
    let config = Config { consolidation: is_on.then(ConsolidationConfig::default), ..Config::default() };
    let setup = Setup {
        config,
        settings: Default::default(),
        boot_time: Duration::from_secs(90),
        seed: 0,
        searches_at_every_scan: false,
    };
    bencher.bench_local(|| play(&recording, setup.clone(), |_| {}).expect("a runtime"));
}
