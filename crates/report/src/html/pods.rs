//! Every pod, for the page's search.

use std::collections::{BTreeMap, BTreeSet};

use model::{ObjectKey, Snapshot};
use planner::Plan;
use serde::Serialize;

use crate::words::{self, Why};

const REASONS_PER_POD: usize = 20;

/// Pods are named as `namespace/name`, and each is in one of the lists.
#[derive(Serialize)]
pub(super) struct Pods {
    /// By node. Those on a node that is removed end with it.
    running: BTreeMap<String, Vec<String>>,
    seated: Vec<Seated>,
    pending: Vec<Pending>,
}

/// A pod that the plan gives a new place.
#[derive(Serialize)]
struct Seated {
    name: String,
    /// `None` if it is pending.
    from: Option<String>,
    to: String,
}

#[derive(Serialize)]
struct Pending {
    names: Vec<String>,
    reasons: Vec<Why>,
}

impl Pods {
    pub fn of(plan: &Plan, snapshot: &Snapshot) -> Self {
        let mut listed = BTreeSet::<&ObjectKey>::new();
        let mut seated = Vec::new();
        let moves = plan.removals.iter().flat_map(|removal| removal.moves.iter().map(|to| (Some(&removal.node), to)));
        for (from, to) in plan.placements.iter().map(|to| (None, to)).chain(moves) {
            listed.insert(&to.pod.key);
            let from = from.map(ToString::to_string);
            seated.push(Seated { name: to.pod.key.to_string(), from, to: words::host_name(&to.host) });
        }

        let mut pending = Vec::new();
        for class in &plan.unschedulable {
            listed.extend(class.pods.iter().map(|pod| &pod.key));
            let names = class.pods.iter().map(|pod| pod.key.to_string()).collect();
            pending.push(Pending { names, reasons: words::unschedulable(class, REASONS_PER_POD) });
        }
        let mut ignored = BTreeMap::<Why, Vec<String>>::new();
        for it in &plan.ignored {
            if listed.insert(&it.pod.key) {
                ignored.entry(words::ignored(&it.why)).or_default().push(it.pod.key.to_string());
            }
        }
        pending.extend(ignored.into_iter().map(|(why, names)| Pending { names, reasons: vec![why] }));
        let left_out = snapshot.cluster.unbound_pods.keys().filter(|key| !listed.contains(key));
        let names: Vec<_> = left_out.map(ToString::to_string).collect();
        if !names.is_empty() {
            pending.push(Pending { names, reasons: plan.cluster.halt.iter().map(words::halt).collect() });
        }

        let mut running = BTreeMap::new();
        for (node, pods) in snapshot.cluster.bound_pods.iter() {
            let staying = pods.iter().map(model::Pod::key).filter(|key| !listed.contains(key));
            running.insert(node.to_string(), staying.map(|key| key.to_string()).collect());
        }
        Self { running, seated, pending }
    }
}
