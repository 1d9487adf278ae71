//! The simulator against the real kube-scheduler, and against the reference. And the checker against bad plans.
#![cfg(test)]

mod answers;
mod devices;
mod differential;
mod generate;
mod profiles;
mod property;
mod scheduler;
mod shrink;
mod tally;

use model::{
    Cluster, Interner,
    decode::{SchedulerConfig, decode_value},
};
use serde_json::Value;

/// `TEST_SEEDS` seeds, or else the usual number, from `TEST_FIRST_SEED` on.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number of seeds"));
    let first = number("TEST_FIRST_SEED").unwrap_or(0);
    first..first + number("TEST_SEEDS").unwrap_or(usual)
}

fn cluster_of(objects: &[Value]) -> Cluster {
    let (mut cluster, mut interner) = (Cluster::default(), Interner::default());
    for object in generate::namespaces().iter().chain(objects) {
        if object["kind"] == generate::SCHEDULER_CONFIG {
            cluster.schedulers = SchedulerConfig::parse(&object.to_string()).unwrap().profiles;
            continue;
        }
        let decoded = decode_value(object, &mut interner).expect("a kind that decisions read");
        assert_eq!(decoded.flaw, None, "{object}");
        cluster.apply(decoded);
    }
    cluster
}
