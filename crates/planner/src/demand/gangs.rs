//! Pods that start only together. Machines are bought for enough of a gang to start, or for none of it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use foldhash::HashSet;
use model::{Cluster, GangRef, Kind, ObjectKey, Pod, PodState, Time};
use simulator::PodId;

use super::{Demand, Origin, expected::controller_of};
use crate::{
    Effort, IgnoreReason, NoScaleUp, Shortage, Skip, Unschedulable,
    buying::{Buyer, GrowthAllowance, MAX_OBSTACLES, obstacles, packing_order},
    reserve,
    scale_up::{self, Growth},
    view::View,
    world::{LIVE, LazyWorld, ORDERED},
};

/// So many times only the least important of the gangs that were left short gives way. After that all of them do.
const CAREFUL_ROUNDS: usize = 3;
/// Each round is a whole scale-up. The gangs that are still in doubt after the last wait for a later decision.
const MAX_ROUNDS: usize = 6;

/// The pod's gang. `None` if its group is known to let its pods start one by one.
pub(crate) fn gang_of<'p>(cluster: &Cluster, pod: &'p Pod) -> Option<&'p GangRef> {
    let gang = pod.policy.gang.as_ref()?;
    let is_gang = match cluster.pod_groups.get(&GangKey::of(pod, gang).in_cluster()) {
        Some(group) => group.min_members > 1,
        // Volcano gives every other workload a group of such a name, with the minimum that the workload names, or one.
        None if gang.kind == Kind::VolcanoPodGroup && gang.name.starts_with("podgroup-") => {
            controller_of(pod).and_then(|key| cluster.pod_creations.get(&key)).is_some_and(|it| it.is_gang)
        }
        None => true,
    };
    is_gang.then_some(gang)
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct GangKey {
    kind: Kind,
    key: ObjectKey,
}

impl GangKey {
    fn of(pod: &Pod, gang: &GangRef) -> Self {
        Self { kind: gang.kind, key: ObjectKey::new(pod.class.namespace.clone(), gang.name.clone()) }
    }

    fn of_member(cluster: &Cluster, pod: &Pod) -> Option<Self> {
        gang_of(cluster, pod).map(|gang| Self::of(pod, gang))
    }

    fn in_cluster(&self) -> (Kind, ObjectKey) {
        (self.kind, self.key.clone())
    }
}

/// A gang that has pending pods.
struct Gang {
    id: GangKey,
    /// The members that ask for a node.
    waiting: Vec<PodId>,
    /// How many of those have to get one for the gang to run.
    needed: u32,
    rank: Rank,
}

pub(crate) struct ShortGang {
    pub pods: Vec<PodId>,
    /// How many of them have to get a node.
    pub needed: u32,
}

/// Higher priority comes first, and then the older gang.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    priority: Reverse<i32>,
    created: Time,
}

/// Sets aside the gangs that could not start whatever is bought, so that they neither buy nor hold room.
pub(super) fn admit<'a>(view: &View<'a>, demand: &mut Demand<'a>, stop: &dyn Fn() -> bool) {
    let mut gangs = pending_gangs(view, demand);
    gangs.retain(|gang| {
        let present = gang.waiting.len() as u32;
        if present < gang.needed {
            let why = IgnoreReason::GangIncomplete { gang: gang.id.key.clone(), missing: gang.needed - present };
            demand.set_aside(&gang.waiting, &why);
        }
        present >= gang.needed
    });
    if gangs.is_empty() {
        return;
    }
    gangs.sort_by_key(|gang| gang.rank);
    let shortages = try_in_turn(view, demand, &gangs, stop);
    set_aside(demand, &mut gangs, shortages);

    // Other pods compete for the same limits, so the last word is that of scale-up itself.
    let effort = Effort { stop_packing: stop, ..Effort::FULL };
    for round in 1..=MAX_ROUNDS {
        if gangs.is_empty() {
            return;
        }
        let growth = scale_up::decide(view, demand, &mut world_with_orders(view, demand), &effort);
        let mut shortages = shortages_after(view, demand, &gangs, &growth);
        let Some(last) = shortages.iter().rposition(Option::is_some) else { return };
        if round <= CAREFUL_ROUNDS && !stop() {
            shortages[..last].fill(None);
        } else if round == MAX_ROUNDS {
            let shortage = shortages[last].clone();
            shortages.iter_mut().filter(|it| it.is_none()).for_each(|it| it.clone_from(&shortage));
        }
        set_aside(demand, &mut gangs, shortages);
    }
}

/// The simulator as the real scale-up will find it.
fn world_with_orders<'a>(view: &'a View<'a>, demand: &'a Demand<'a>) -> LazyWorld<'a> {
    let mut world = LazyWorld::new(view, demand);
    reserve::claim_orders(demand, &mut world);
    world
}

/// `shortages` has an entry for each gang.
fn set_aside(demand: &mut Demand, gangs: &mut Vec<Gang>, shortages: Vec<Option<Shortage>>) {
    for (gang, shortage) in std::mem::take(gangs).into_iter().zip(shortages) {
        match shortage {
            Some(shortage) => {
                demand.set_aside(&gang.waiting, &IgnoreReason::GangDoesNotFit { gang: gang.id.key, shortage });
                demand.short_gangs.push(ShortGang { pods: gang.waiting, needed: gang.needed });
            }
            None => gangs.push(gang),
        }
    }
}

#[derive(Default)]
struct Census {
    waiting: Vec<PodId>,
    /// The members that will ask for a node shortly, that the scheduler is making room for, and that have a node.
    imminent: u32,
    nominated: u32,
    bound: u32,
}

fn pending_gangs(view: &View, demand: &Demand) -> Vec<Gang> {
    let cluster = view.cluster;
    let mut censuses: BTreeMap<GangKey, Census> = BTreeMap::new();
    for want in demand.wants.iter().filter(|want| want.origin == Origin::Pending) {
        if let Some(id) = GangKey::of_member(cluster, want.pod) {
            censuses.entry(id).or_default();
        }
    }
    if censuses.is_empty() {
        return Vec::new();
    }
    for (id, want) in (0..).map(PodId).zip(&demand.wants) {
        let Some(census) = GangKey::of_member(cluster, want.pod).and_then(|id| censuses.get_mut(&id)) else { continue };
        match want.origin {
            Origin::Pending => census.waiting.push(id),
            Origin::Nominated => census.nominated += 1,
            Origin::Imminent => census.imminent += 1,
            Origin::Consuming | Origin::SetAside => {}
        }
    }
    for pod in cluster.pods().filter(|pod| !pod.is_terminating()) {
        if let Some(census) = GangKey::of_member(cluster, pod).and_then(|id| censuses.get_mut(&id)) {
            census.bound += u32::from(matches!(pod.state, PodState::Bound(_)));
        }
    }

    let mut gangs = Vec::new();
    for (id, Census { waiting, imminent, nominated, bound }) in censuses {
        let placed = nominated + bound;
        let minimum = match cluster.pod_groups.get(&id.in_cluster()) {
            Some(group) => group.min_members.saturating_sub(group.succeeded),
            // Members that run show that its minimum has been met.
            None if bound > 0 => 0,
            None => waiting.len() as u32 + imminent + nominated,
        };
        let members = waiting.iter().map(|id| demand.wants[id.0 as usize].pod);
        let ranks = members.map(|pod| Rank { priority: Reverse(pod.class.priority), created: pod.created });
        // Beyond its minimum a gang's pods are like any others.
        if let Some(rank) = ranks.min()
            && minimum > placed
        {
            gangs.push(Gang { id, waiting, needed: minimum - placed, rank });
        }
    }
    gangs
}

/// The gangs of which a scheduler has turned down some member. It may leave the others without a verdict, since it has
/// found room for them or did not get that far, but they wait just the same.
pub(super) struct Stuck(BTreeSet<GangKey>);

impl Stuck {
    pub(super) fn of(cluster: &Cluster) -> Self {
        let refused = cluster.unbound_pods.values().filter(|pod| pod.state == PodState::Unschedulable);
        Self(refused.filter_map(|pod| GangKey::of_member(cluster, pod)).collect())
    }

    pub(super) fn includes(&self, pod: &Pod) -> bool {
        pod.policy.gang.as_ref().is_some_and(|gang| self.0.contains(&GangKey::of(pod, gang)))
    }
}

/// Lets one gang after another take room and machines, as if no other pod were waiting. One that is short takes none.
fn try_in_turn<'a>(
    view: &'a View<'a>,
    demand: &'a Demand<'a>,
    gangs: &[Gang],
    stop: &dyn Fn() -> bool,
) -> Vec<Option<Shortage>> {
    let mut world = world_with_orders(view, demand);
    let sim = &mut world.get().sim;
    let mut allowance = GrowthAllowance::new(view);
    let mut shortages = Vec::new();
    for gang in gangs {
        let mark = sim.mark();
        let pods = packing_order(sim, view, &gang.waiting);
        let mut buyer = Buyer::new(sim, view, allowance.clone(), &[LIVE, ORDERED], stop);
        buyer.fill_room(&pods);
        buyer.buy(&pods, &[]);
        let unseated = buyer.unseated(&pods);
        let possible = (pods.len() - unseated.len()) as u32;
        match unseated.first() {
            Some(&stuck) if possible < gang.needed => {
                let obstacles = obstacles(view, buyer.sim, &buyer.allowance, stuck);
                shortages.push(Some(Shortage { needed: gang.needed, possible, obstacles }));
                sim.rollback(mark);
            }
            _ => {
                allowance = buyer.allowance;
                shortages.push(None);
            }
        }
    }
    shortages
}

fn shortages_after(view: &View, demand: &Demand, gangs: &[Gang], growth: &Growth) -> Vec<Option<Shortage>> {
    let stuck: Vec<&Unschedulable> = growth.unschedulable.iter().filter(|alike| !gets_more_soon(view, alike)).collect();
    let stuck_keys: HashSet<&ObjectKey> = stuck.iter().flat_map(|alike| &alike.pods).map(|pod| &pod.key).collect();
    let mut shortages = Vec::new();
    for gang in gangs {
        let members = gang.waiting.iter().map(|id| demand.wants[id.0 as usize].pod.key());
        let left_out: Vec<ObjectKey> = members.filter(|key| stuck_keys.contains(key)).collect();
        let possible = (gang.waiting.len() - left_out.len()) as u32;
        if possible >= gang.needed {
            shortages.push(None);
            continue;
        }
        let alike = stuck.iter().find(|alike| alike.pods.iter().any(|pod| left_out.first() == Some(&pod.key)));
        let reasons = alike.iter().flat_map(|alike| &alike.reasons);
        let obstacles = reasons.take(MAX_OBSTACLES).cloned().collect();
        shortages.push(Some(Shortage { needed: gang.needed, possible, obstacles }));
    }
    shortages
}

/// Whether these pods are only left for a later order, or wait for the one machine that is being tried.
fn gets_more_soon(view: &View, pods: &Unschedulable) -> bool {
    pods.reasons.iter().any(|reason| match reason.why {
        NoScaleUp::Skipped(Skip::RequestFull { .. }) => true,
        NoScaleUp::Skipped(Skip::Futile { until, .. }) => until <= view.now,
        _ => false,
    })
}
