//! Files in, a cluster out.
#![allow(clippy::unwrap_used)]

mod catalogs;
mod changes;
mod forms;
mod fuzz;
mod groups;
mod snapshots;
mod workloads;

use manifests::{Input, Inventory};
use model::PodState;

fn apply(inventory: &mut Inventory, text: &str) -> Result<(), String> {
    let mut input = Input::default();
    input.read_text("file", text).and_then(|()| inventory.apply(&input, "default")).map_err(|error| error.to_string())
}

fn read(text: &str) -> Inventory {
    let mut inventory = Inventory::default();
    apply(&mut inventory, text).unwrap();
    inventory
}

fn refusal(text: &str) -> String {
    apply(&mut Inventory::default(), text).unwrap_err()
}

/// Each as `namespace/name` or `namespace/name@node`, sorted.
fn pods(inventory: &Inventory) -> Vec<String> {
    let describe = |pod: &model::Pod| match &pod.state {
        PodState::Bound(node) => format!("{}@{node}", pod.key()),
        _ => pod.key().to_string(),
    };
    let mut pods: Vec<_> = inventory.cluster.pods().map(describe).collect();
    pods.sort();
    pods
}
