//! One decision, phase by phase. Each phase returns a value, and the plan is put together from those.

use std::collections::BTreeMap;

use model::{Name, Snapshot, Time};

use crate::{
    Config, Expander, Memory, Plan, Removal, ReplacementStatus, Retirement, Retiring, ScaleUp, ScaleUpFailure, Survey,
    demand::Demand,
    disruption::{Disruption, Pacing, Screening, follow_moves, plan_drain_in},
    memory::ReplacementMemory,
    quotas,
    reconcile::reconcile,
    repairs, replacement,
    reserve::{self, Reserves},
    scale_down::{self, UnneededNode, Verdicts},
    scale_up::{self, Growth},
    status, steering,
    view::View,
    world::LazyWorld,
};

/// How much of a decision to make.
pub struct Effort<'e> {
    /// Whether to search for unneeded nodes, after serving the pending pods.
    pub search: Search,
    /// Asked now and then. Once it says so the search is dropped, and the plan has no survey.
    pub stop_search: &'e dyn Fn() -> bool,
    /// Once it says so, the best packing so far is bought.
    pub stop_packing: &'e dyn Fn() -> bool,
}

/// When a decision looks for nodes to remove or replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    Never,
    /// Only if it buys nothing, so that a purchase never waits for the search.
    UnlessBuying,
    Always,
}

impl Effort<'_> {
    pub const FULL: Effort<'static> =
        Effort { search: Search::Always, stop_search: &|| false, stop_packing: &|| false };

    fn searches_after(&self, growth: &Growth) -> bool {
        match self.search {
            Search::Never => false,
            Search::UnlessBuying => growth.scale_ups.is_empty(),
            Search::Always => true,
        }
    }
}

/// Makes a whole decision, and brings the memory up to date with the snapshot.
pub fn plan(snapshot: &Snapshot, memory: &mut Memory, config: &Config, now: Time) -> Plan {
    plan_with(snapshot, memory, config, now, &Effort::FULL)
}

/// Like [`plan`], but makes only as much of the decision as `effort` says.
pub fn plan_with(snapshot: &Snapshot, memory: &mut Memory, config: &Config, now: Time, effort: &Effort) -> Plan {
    let snapshot = steering::hide_own_nominations(snapshot, memory, config);
    let mut observed = reconcile(&snapshot, memory, config, now);
    let failures = std::mem::take(&mut observed.failures);
    let mut view = View::new(observed, memory);
    let is_held = awaits_expander(&view, effort);
    if is_held {
        view.hold_purchases();
    }
    let demand = Demand::of(&view, effort.stop_packing);

    let mut world = LazyWorld::new(&view, &demand);
    let (mut growth, mut reserves) = grow(&view, &demand, &mut world, effort);
    let mut shrinkage = None;
    if !is_held && effort.searches_after(&growth) {
        shrinkage = replace_and_scale_down(&view, &demand, &mut world, &growth, effort.stop_search);
    }
    drop(world);

    let growth_notes = std::mem::take(&mut growth.notes);
    let reserve_notes = std::mem::take(&mut reserves.notes);
    let search_notes = shrinkage.as_ref().map(|shrinkage| shrinkage.notes.clone());
    let plan = assemble(&view, failures, demand, growth, reserves, shrinkage);
    growth_notes.store(memory);
    reserve_notes.store(memory);
    memory.advice.conclude(is_held, config.scan_interval, now);
    let making_way = plan.removals.iter().filter(|removal| removal.makes_way_for.is_some());
    memory.made_way.extend(making_way.map(|removal| removal.node.clone()));
    follow_moves(&snapshot.cluster, &plan, config, memory);
    memory.steered = steering::remember(&plan.nominations);
    if let Some(notes) = search_notes {
        notes.store(memory);
    }
    plan
}

/// The two phases that buy for the demand.
fn grow<'a>(view: &View<'a>, demand: &Demand, world: &mut LazyWorld<'a>, effort: &Effort) -> (Growth, Reserves) {
    reserve::claim_orders(demand, world);
    let mut growth = scale_up::decide(view, demand, world, effort);
    let reserves = reserve::decide(view, demand, world, &mut growth, effort);
    (growth, reserves)
}

/// Buys on trial, to see whether that comes to a choice that the `grpc` expander's server has yet to make.
fn awaits_expander<'a>(view: &'a View<'a>, effort: &Effort) -> bool {
    let is_asked = view.config.scale_up.expanders.contains(&Expander::Grpc) && !view.config.skip_waiting;
    if !is_asked || !view.memory.advice.may_hold(view.now) {
        return false;
    }
    let demand = Demand::of(view, effort.stop_packing);
    grow(view, &demand, &mut LazyWorld::new(view, &demand), effort);
    view.question.borrow().as_ref().is_some_and(|question| question.holds_purchases)
}

/// What the search for nodes to remove or replace decided.
struct Shrinkage {
    survey: Survey,
    removals: Vec<Removal>,
    replacement: Option<ReplacementStatus>,
    retirement: Option<Retirement>,
    retiring: Vec<Retiring>,
    /// The machines that a replacement buys.
    scale_ups: Vec<ScaleUp>,
    notes: SearchNotes,
}

/// The two phases that move running pods. `None` if `stop` cut them short, and then nothing comes of either.
fn replace_and_scale_down<'a>(
    view: &'a View<'a>,
    demand: &Demand,
    world: &mut LazyWorld<'a>,
    growth: &Growth,
    stop: &dyn Fn() -> bool,
) -> Option<Shrinkage> {
    let screening = Screening::of(view);
    if screening.candidates.is_empty() && !replacement::is_in_use(view) {
        return Some(every_node_stays(view, screening, growth));
    }
    let mut disruption = Disruption::begin(view, demand, world.get(), growth, &screening.candidates);

    let replacing = replacement::advance(&mut disruption, growth);
    let mut verdicts = scale_down::decide(&mut disruption, replacing.withhold_nodes(screening), stop)?;
    let unneeded = verdicts.unneeded.iter().map(|node| node.departure.candidate.group);
    let mut replacing = replacement::propose(&mut disruption, demand, growth, unneeded, replacing, stop)?;
    replacement::name_what_binds(view, &mut verdicts.stays);
    let retirement = replacing.take_retirement();

    let replaced = replacing.departures.into_iter().map(|departure| UnneededNode { departure, wait: None });
    verdicts.unneeded.splice(0..0, replaced);
    let due = verdicts.unneeded.iter().filter(|node| node.wait.is_none());
    let removals = due.map(|node| disruption.removal(&node.departure)).collect();
    let survey = scale_down::survey(view, verdicts, disruption.pacing.cluster_cooldown());
    let notes = SearchNotes { timers: scale_down::next_timers(view, &survey), replacements: replacing.memory };
    Some(Shrinkage {
        survey,
        removals,
        replacement: replacing.status,
        retirement,
        retiring: replacing.retiring,
        scale_ups: replacing.scale_ups,
        notes,
    })
}

/// The usual case in a busy cluster, which needs no simulator.
fn every_node_stays(view: &View, screening: Screening, growth: &Growth) -> Shrinkage {
    let cooldown = Pacing::new(view, &growth.scale_ups).cluster_cooldown();
    let survey = scale_down::survey(view, Verdicts { unneeded: Vec::new(), stays: screening.stays }, cooldown);
    let timers = scale_down::next_timers(view, &survey);
    let notes = SearchNotes { timers, replacements: view.memory.replacements.clone() };
    Shrinkage {
        survey,
        removals: Vec::new(),
        replacement: None,
        retirement: None,
        retiring: Vec::new(),
        scale_ups: Vec::new(),
        notes,
    }
}

/// Puts the phases' values together, and adds the repairs, which must not get in the way of any of them.
fn assemble(
    view: &View,
    failures: Vec<ScaleUpFailure>,
    demand: Demand,
    growth: Growth,
    reserves: Reserves,
    shrinkage: Option<Shrinkage>,
) -> Plan {
    let mut plan = Plan {
        time: view.now,
        cluster: status::cluster(view),
        groups: status::groups(view),
        scale_ups: growth.scale_ups,
        placements: growth.placements,
        nominations: growth.nominations,
        unschedulable: growth.unschedulable,
        ignored: demand.ignored.into_iter().chain(growth.ignored).collect(),
        failures: failures.into_iter().chain(growth.failures).collect(),
        reservations: reserves.statuses,
        status_updates: reserves.updates.into_iter().chain(quotas::updates(view)).collect(),
        outdated_requests: reserves.outdated,
        question: view.question.take(),
        ..Plan::default()
    };
    plan.cluster.priority_problems = growth.priority_problems;

    let mut node_repairs = Vec::new();
    if let Some(Shrinkage { survey, removals, replacement, retirement, retiring, scale_ups, notes }) = shrinkage {
        node_repairs = repairs::of_nodes(view, &survey, &notes.timers);
        for removal in &removals {
            plan.drains.push(plan_drain_in(view.cluster, removal, view.cluster.pods_on(&removal.node), view.config));
        }
        plan.scale_ups.extend(scale_ups);
        plan.survey = Some(survey);
        plan.removals = removals;
        plan.replacement = replacement;
        plan.retirement = retirement;
        plan.retiring = retiring;
    }
    plan.repairs = repairs::of_groups(view, &plan.scale_ups);
    plan.repairs.extend(node_repairs);
    plan.cost = status::cost(view, &plan.scale_ups, &plan.removals);
    plan
}

/// What a search leaves for the next decision, whether or not this plan is carried out.
#[derive(Clone)]
struct SearchNotes {
    timers: BTreeMap<Name, Time>,
    replacements: ReplacementMemory,
}

impl SearchNotes {
    fn store(self, memory: &mut Memory) {
        memory.unneeded = self.timers;
        memory.surveyed = true;
        memory.replacements = self.replacements;
    }
}
