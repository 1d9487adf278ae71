//! Joins each step that the controller takes to the plan that called for it, for the log and the history.
//!
//! A [`Happening`] names pods and nodes. Their workloads, prices and causes are known only when the plan is made.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use model::{Event, Name, ObjectKey, Pause, Pod, Role, Snapshot, Time};
use planner::{Host, Plan, PodRef, Removal, ReplacementStage, ScaleUp, ScaleUpCause, ScaleUpFailure, Stay};

use crate::{
    Entry, Happening, History, RemovalFailure, events,
    history::{FAILURE, PAUSE, PURCHASE, REMOVAL, REPLACEMENT, RESUME},
    log::{self, Line},
    words::{self, counted},
};

const WORKLOADS_NAMED: usize = 5;
const NODES_NAMED: usize = 20;
/// No end is reported for a drain whose Node someone else deletes, so it is forgotten after this long.
const DRAINS_ARE_KEPT: Duration = Duration::from_secs(24 * 3600);

/// What is known about a plan's actions while it is made.
#[derive(Clone, Debug, Default)]
pub struct Intentions {
    /// By group.
    purchases: BTreeMap<Name, Purchase>,
    /// By node.
    drains: BTreeMap<Name, Drain>,
    /// For the replacements that begin or end with this plan.
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default)]
struct Purchase {
    workloads: Vec<String>,
    /// Of one node.
    price: f64,
}

#[derive(Clone, Debug, Default)]
struct Drain {
    begun: Time,
    pods: Vec<ObjectKey>,
    workloads: Vec<String>,
    cause: String,
    price: f64,
}

/// Those with the most pods first. A last item says how many are left out.
fn workloads<'p>(pods: impl Iterator<Item = &'p Pod>) -> Vec<String> {
    let mut counts: BTreeMap<ObjectKey, u32> = BTreeMap::new();
    for pod in pods.filter(|pod| pod.policy.role == Role::Ordinary) {
        *counts.entry(pod.workload_key()).or_default() += 1;
    }
    let mut ranked: Vec<&ObjectKey> = counts.keys().collect();
    ranked.sort_by_key(|workload| Reverse(counts[*workload]));
    let mut names: Vec<String> = ranked.iter().take(WORKLOADS_NAMED).map(ToString::to_string).collect();
    if ranked.len() > WORKLOADS_NAMED {
        names.push(format!("{} more", ranked.len() - WORKLOADS_NAMED));
    }
    names
}

impl Intentions {
    /// `None` for a plan that begins and ends nothing.
    pub fn of(plan: &Plan, snapshot: &Snapshot) -> Option<Self> {
        let cluster = &snapshot.cluster;
        let price = |id: &Name| plan.groups.iter().find(|group| group.id == *id).map_or(0.0, |group| group.price);
        let status = plan.replacement.as_ref().or(plan.retirement.as_ref().map(|retirement| &retirement.status));
        let replaced = status.map_or(&[][..], |status| &status.replacement.nodes);
        let of_replaced = || workloads(replaced.iter().flat_map(|node| cluster.pods_on(node)));

        let mut intentions = Self::default();
        for ScaleUp { group, cause, .. } in &plan.scale_ups {
            let is_bought = |host: &Host| matches!(host, Host::New { group: own, .. } if own == group);
            let served = plan.placements.iter().filter(|placement| is_bought(&placement.host));
            let workloads = match cause {
                ScaleUpCause::Consolidation | ScaleUpCause::Retirement => of_replaced(),
                _ => workloads(served.filter_map(|placement| cluster.unbound_pods.get(&placement.pod.key))),
            };
            intentions.purchases.insert(group.clone(), Purchase { workloads, price: price(group) });
        }
        for removal in &plan.removals {
            let pods = cluster.pods_on(&removal.node);
            let due = plan.retiring.iter().find(|due| due.node == removal.node && removal.cause.is_replacement());
            let drain = Drain {
                begun: plan.time,
                pods: pods.iter().map(Pod::key).collect(),
                workloads: workloads(pods.iter()),
                cause: due.map_or_else(|| words::removal_cause(removal), |due| words::due(&due.due)),
                price: price(&removal.group),
            };
            intentions.drains.insert(removal.node.clone(), drain);
        }
        let consolidation = plan.replacement.as_ref().and_then(events::of_replacement);
        if let Some(event) = consolidation.or_else(|| events::of_retirement(plan.retirement.as_ref()?)) {
            let is_abandoned = status.is_some_and(|status| status.stage == ReplacementStage::Abandoned);
            let entry = Entry::new(plan.time, if is_abandoned { FAILURE } else { REPLACEMENT }, &event.message);
            let nodes = replaced.iter().take(NODES_NAMED).cloned().collect();
            intentions.entries.push(Entry { nodes, workloads: of_replaced(), ..entry });
        }
        let is_empty = intentions.purchases.is_empty() && intentions.drains.is_empty() && intentions.entries.is_empty();
        (!is_empty).then_some(intentions)
    }
}

/// Keeps the [`History`]. [`Self::intend`] and [`Self::record`] return whether they added to it.
#[derive(Debug, Default)]
pub struct Journal {
    pub history: History,
    purchases: BTreeMap<Name, Purchase>,
    drains: BTreeMap<Name, Drain>,
    /// The words for the pause that was last recorded, until its end is.
    pause: Option<String>,
}

impl Journal {
    /// Goes on from what an earlier process recorded.
    pub fn new(history: History) -> Self {
        Self { pause: history.open_pause().map(str::to_owned), history, ..Self::default() }
    }

    pub fn intend(&mut self, intentions: Intentions) -> bool {
        self.purchases.extend(intentions.purchases);
        if let Some(now) = intentions.drains.values().map(|drain| drain.begun).max() {
            self.drains.retain(|_, drain| now.since(drain.begun) < DRAINS_ARE_KEPT);
        }
        self.drains.extend(intentions.drains);
        let adds = !intentions.entries.is_empty();
        self.history.entries.extend(intentions.entries);
        adds
    }

    /// Records a pause that has begun, changed or ended, and returns the event for that.
    pub fn follow_pause(&mut self, pause: Option<&Pause>, now: Time) -> Option<Event> {
        let event = events::of_pause(pause);
        let entry = Entry::new(now, if pause.is_some() { PAUSE } else { RESUME }, &event.message);
        let words = pause.map(|_| entry.message.clone());
        if words == self.pause {
            return None;
        }
        self.pause = words;
        self.history.add(entry);
        Some(event)
    }

    pub fn record_failure(&mut self, failure: &ScaleUpFailure, now: Time) {
        let entry = Entry::new(now, FAILURE, &events::of_failure(failure).message);
        self.history.add(Entry { group: Some(failure.group.clone()), ..entry });
    }

    /// The line for the log. It must be asked for before [`Self::record`], which forgets a drain that has ended.
    pub fn line(&self, happening: &Happening) -> Line {
        let line = log::of_happening(happening);
        let addition = match happening {
            Happening::Increasing(scale_up) => self.purchases.get(&scale_up.group).and_then(|purchase| {
                (!purchase.workloads.is_empty()).then(|| format!("; workloads: {}", purchase.workloads.join(", ")))
            }),
            Happening::Evicting { pod } | Happening::Evicted { pod } => self.origin(pod),
            _ => None,
        };
        Line::new(line.level, line.text + &addition.unwrap_or_default())
    }

    fn origin(&self, pod: &PodRef) -> Option<String> {
        let (node, drain) = self.drains.iter().find(|(_, drain)| drain.pods.contains(&pod.key))?;
        Some(format!(" from node {node}, which goes because {}", drain.cause))
    }

    pub fn record(&mut self, happening: &Happening, now: Time) -> bool {
        let logged = |kind| Entry::new(now, kind, &log::of_happening(happening).text);
        let entry = match happening {
            Happening::Increased { scale_up, .. } => {
                let entry = Entry::new(now, PURCHASE, &format!("grew {}", words::scale_up(scale_up)));
                self.of_purchase(scale_up, true, entry)
            }
            Happening::IncreaseFailed { scale_up, .. } => self.of_purchase(scale_up, false, logged(FAILURE)),
            Happening::Removed(removal) => {
                let drain = self.end_drain(removal);
                let Removal { node, group, moves, .. } = removal;
                let moved =
                    if moves.is_empty() { String::new() } else { format!("; {} moved", counted(moves.len(), "pod")) };
                let entry =
                    Entry::new(now, REMOVAL, &format!("removed node {node} of group {group}: {}{moved}", drain.cause));
                Entry { price_change: Some(-drain.price), ..of_drain(removal, drain, entry) }
            }
            // Most such deletions land, and nothing reports it when they do.
            Happening::RemovalFailed { removal, cause: RemovalFailure::OutcomeUnknown(error) } => {
                let drain = self.end_drain(removal);
                let Removal { node, group, .. } = removal;
                let message = format!(
                    "asked to remove node {node} of group {group}: {}; the reply was lost: {error}",
                    drain.cause
                );
                of_drain(removal, drain, Entry::new(now, REMOVAL, &message))
            }
            Happening::RemovalFailed { removal, cause } => {
                let drain = self.end_drain(removal);
                if crate::events::has_made_way(removal, cause) {
                    return false;
                }
                let message = match cause {
                    RemovalFailure::Needed(why @ (Stay::Paused { .. } | Stay::NoLongerRetired)) => {
                        format!("called off the removal of node {}: {}", removal.node, words::stay(why).cause)
                    }
                    _ => format!("{}; it was to go because {}", log::of_happening(happening).text, drain.cause),
                };
                of_drain(removal, drain, Entry::new(now, FAILURE, &message))
            }
            Happening::InstancesRemoved { group, instances, error, .. } => {
                self.of_refund(group, instances.len() as f64, error.is_none(), logged(FAILURE))
            }
            Happening::OrderCancelled { group, count, error } => {
                self.of_refund(group, f64::from(*count), error.is_none(), logged(FAILURE))
            }
            _ => return false,
        };
        self.history.add(entry);
        true
    }

    fn of_purchase(&self, scale_up: &ScaleUp, is_accepted: bool, entry: Entry) -> Entry {
        let Purchase { workloads, price } = self.purchases.get(&scale_up.group).cloned().unwrap_or_default();
        let price_change = is_accepted.then(|| words::rounded(price * f64::from(scale_up.count())));
        Entry { group: Some(scale_up.group.clone()), workloads, price_change, ..entry }
    }

    /// For machines that are given back because they never came. Only this process's purchases tell their price.
    fn of_refund(&self, group: &Name, count: f64, is_done: bool, entry: Entry) -> Entry {
        if !is_done {
            return Entry { group: Some(group.clone()), ..entry };
        }
        let price_change = self.purchases.get(group).map(|purchase| words::rounded(-purchase.price * count));
        Entry { kind: REMOVAL.to_owned(), group: Some(group.clone()), price_change, ..entry }
    }

    fn end_drain(&mut self, removal: &Removal) -> Drain {
        self.drains
            .remove(&removal.node)
            .unwrap_or_else(|| Drain { cause: words::removal_cause(removal), ..Drain::default() })
    }
}

fn of_drain(removal: &Removal, drain: Drain, entry: Entry) -> Entry {
    Entry { group: Some(removal.group.clone()), nodes: vec![removal.node.clone()], workloads: drain.workloads, ..entry }
}
