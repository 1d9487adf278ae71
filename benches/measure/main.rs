//! Measures autoscalers from the outside, on the testbed. `docs/measuring.md` has the commands.
//!
//! Like the testbed, it panics when something goes wrong, and the ends of the logs are printed.

mod autoscaler;
mod bill;
mod cloud;
mod crowd;
mod figures;
mod speed;
mod trace;

use std::time::{Duration, Instant};

use clap::{Args, Parser};

use crate::{autoscaler::Contender, figures::Table};

#[derive(Parser)]
#[command(about = "Measures autoscalers on a real control plane, and prints each figure's median and range")]
enum Benchmark {
    /// Start-up, a minute of churn, and then single pods that need a node
    Steady(speed::Options),
    /// A cold start against five pending pods for each node
    Burst(speed::Options),
    /// The bill and the evictions under the real scheduler
    Bill(bill::Options),
    /// What the controller orders for a production trace
    Trace(trace::Options),
    /// What `simulate` plans for that trace
    Plan(trace::Options),
}

#[derive(Args)]
struct Field {
    /// How often each autoscaler is measured. The run's number seeds what is drawn at random
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// The number of the first run
    #[arg(long, default_value_t = 1)]
    first_run: u64,
    /// Each is one word: the path of a binary, and any flags for it
    #[arg(required = true, value_name = "AUTOSCALER", value_parser = Contender::parse)]
    contenders: Vec<Contender>,
}

impl Field {
    /// They take turns, so that a slow spell of the machine falls on all.
    async fn measure(&self, mut run: impl AsyncFnMut(&Contender, u64) -> figures::Figures) {
        let mut table = Table::new(self.contenders.iter().map(Contender::to_string).collect());
        for seed in (self.first_run..).take(self.runs as usize) {
            for (column, contender) in self.contenders.iter().enumerate() {
                let figures = run(contender, seed).await;
                eprintln!("Run {seed} of {contender}: {figures:?}");
                table.add(column, figures);
            }
        }
        print!("{table}");
    }
}

/// Like the testbed's `until`, with the patience that large clusters and slow autoscalers need.
async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    const PATIENCE: Duration = Duration::from_secs(900);
    let began = Instant::now();
    while !check().await {
        assert!(began.elapsed() < PATIENCE, "not seen in {PATIENCE:?}: {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::main]
async fn main() {
    match Benchmark::parse() {
        Benchmark::Steady(options) => speed::steady(options).await,
        Benchmark::Burst(options) => speed::burst(options).await,
        Benchmark::Bill(options) => bill::measure(options).await,
        Benchmark::Trace(options) => trace::order(options).await,
        Benchmark::Plan(options) => trace::plan(options).await,
    }
}
