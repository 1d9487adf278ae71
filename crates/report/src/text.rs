//! A plan as text for people. Each section is bounded, however large the plan.

use std::collections::{BTreeMap, BTreeSet};

use model::Name;
use planner::{Host, Plan, Stay};

use crate::{
    Simulation, Style,
    style::{Page, Tone},
    words::{self, Why, counted, some_of},
};

/// The most entries in a section, and the most names or reasons in an entry.
const ENTRIES: usize = 12;
const NAMES: usize = 3;
const REASONS: usize = 6;

impl Simulation<'_> {
    pub fn text(&self, style: Style) -> String {
        let (plan, mut page) = (self.plan, Page::new(style));
        self.notes.iter().for_each(|note| page.line(0, Tone::Faint, note));
        section(&mut page, "Warnings", words::warnings(&plan.cluster).iter(), |page, why| {
            page.line(2, Tone::Bad, &why.to_string());
        });
        scale_ups(&mut page, plan);
        pending(&mut page, plan);
        section(&mut page, "Reserved room", plan.reservations.iter(), |page, it| {
            page.line(2, Tone::Plain, &format!("{} {}", it.subject, words::reservation_verdict(it)));
            page.reasons(4, &words::obstacles(&it.obstacles).collect::<Vec<_>>());
        });
        section(&mut page, "Turned down", words::turned_down(plan).iter(), |page, (subject, cause)| {
            page.line(2, Tone::Bad, &format!("{subject}: {cause}"));
        });
        if let Some(status) = &plan.replacement {
            page.heading("Consolidate");
            page.line(2, Tone::Notable, &format!("replace {}", words::replacement(&status.replacement)));
            page.reasons(4, &[words::stage(&status.stage)]);
        }
        if let Some(retirement) = &plan.retirement {
            page.heading("Retire");
            page.line(2, Tone::Notable, &format!("replace {}", words::retirement(retirement)));
            page.reasons(4, &[words::stage(&retirement.status.stage)]);
        }
        let held = plan.retiring.iter().filter_map(|it| Some((words::hold(it.hold.as_ref()?), &it.node)));
        grouped(&mut page, "Nodes that wait to be replaced", held);
        section(&mut page, "Scale down", plan.removals.iter(), |page, removal| {
            page.line(
                2,
                Tone::Notable,
                &format!("- {} ({}): {}", removal.node, removal.group, words::removal(removal)),
            );
        });
        remaining_nodes(&mut page, plan);
        page.heading(&summary(plan));
        page.line(0, Tone::Strong, &price(plan));
        page.finish()
    }
}

fn section<T>(page: &mut Page, title: &str, entries: impl ExactSizeIterator<Item = T>, show: impl Fn(&mut Page, T)) {
    let count = entries.len();
    if count > 0 {
        page.heading(title);
    }
    entries.take(ENTRIES).for_each(|entry| show(page, entry));
    if count > ENTRIES {
        page.line(2, Tone::Faint, &format!("and {} more; -o json lists all", count - ENTRIES));
    }
}

fn scale_ups(page: &mut Page, plan: &Plan) {
    section(page, "Scale up", plan.scale_ups.iter(), |page, step| {
        page.line(2, Tone::Good, &format!("+ {}", words::scale_up(step)));
        let is_bought = |host: &Host| matches!(host, Host::New { group, .. } if *group == step.group);
        let pods: Vec<_> = plan.placements.iter().filter(|to| is_bought(&to.host)).map(|to| &to.pod.key).collect();
        if !pods.is_empty() {
            page.line(4, Tone::Plain, &format!("{}: {}", counted(pods.len(), "pod"), some_of(pods, NAMES)));
        }
    });
}

fn pending(page: &mut Page, plan: &Plan) {
    let served = plan.placements.iter().filter_map(|placement| match placement.host {
        Host::Existing { .. } => Some((Why::new("there is room on existing nodes"), &placement.pod.key)),
        Host::OnOrder { .. } => Some((Why::new("there is room on nodes that are on order"), &placement.pod.key)),
        Host::New { .. } => None,
    });
    let ignored = plan.ignored.iter().map(|ignored| (words::ignored(&ignored.why), &ignored.pod.key));
    grouped(page, "Pending pods that get no new node", served.chain(ignored));
    section(page, "Pods that fit nowhere", plan.unschedulable.iter(), |page, class| {
        page.line(2, Tone::Bad, &some_of(class.pods.iter().map(|pod| &pod.key), NAMES));
        page.reasons(4, &words::unschedulable(class, REASONS));
    });
}

fn remaining_nodes(page: &mut Page, plan: &Plan) {
    let Some(survey) = &plan.survey else { return };
    let waiting = survey.unneeded.iter().filter_map(|node| Some((words::wait(node.wait.as_ref()?), &node.node)));
    grouped(page, "Unneeded nodes that wait", waiting);

    // Busy nodes differ only in their figures, so those above one threshold share an entry.
    let mut busy: BTreeMap<u64, (f64, f64, usize)> = BTreeMap::new();
    let due = plan.retiring.iter().map(|due| &due.node);
    let leaving: BTreeSet<&Name> = plan.removals.iter().map(|removal| &removal.node).chain(due).collect();
    let staying = || survey.staying.iter().filter(|node| !leaving.contains(&node.node));
    for node in staying() {
        if let Stay::Utilized { utilization, threshold } = &node.why {
            let (least, most, nodes) = busy.entry(threshold.to_bits()).or_insert((f64::MAX, 0.0, 0));
            (*least, *most, *nodes) = (least.min(utilization.ratio), most.max(utilization.ratio), *nodes + 1);
        }
    }
    let reason = |why: &Stay| match why {
        Stay::Utilized { threshold, .. } => match busy.get(&threshold.to_bits()) {
            Some(&(least, most, 2..)) => {
                let [least, most, threshold] = [least, most, *threshold].map(words::percent);
                let range = if least == most { least } else { format!("{least} to {most}") };
                Why::new(format!(
                    "{range} of each one's scarcest resource is requested, and the threshold is {threshold}"
                ))
            }
            _ => Why::new(words::stay(why).cause),
        },
        _ => words::stay(why),
    };
    let (routine, notable): (Vec<_>, Vec<_>) = staying().partition(|node| words::is_routine(&node.why));
    for (title, nodes) in [("Nodes that cannot be removed", notable), ("Nodes that stay", routine)] {
        grouped(page, title, nodes.into_iter().map(|node| (reason(&node.why), &node.node)));
    }
}

/// One entry for each reason, the commonest first.
fn grouped<N: std::fmt::Display>(page: &mut Page, title: &str, objects: impl Iterator<Item = (Why, N)>) {
    let mut by_reason: BTreeMap<Why, Vec<N>> = BTreeMap::new();
    objects.for_each(|(why, name)| by_reason.entry(why).or_default().push(name));
    let mut entries: Vec<_> = by_reason.into_iter().collect();
    entries.sort_by_cached_key(|(_, names)| (usize::MAX - names.len(), names[0].to_string()));
    section(page, title, entries.into_iter(), |page, (why, names)| {
        page.line(2, Tone::Plain, &some_of(names, NAMES));
        page.reasons(4, &[why]);
    });
}

/// The whole plan in one sentence.
pub(crate) fn summary(plan: &Plan) -> String {
    let added: u64 = plan.scale_ups.iter().map(|step| u64::from(step.count())).sum();
    let stuck: usize = plan.unschedulable.iter().map(|class| class.pods.len()).sum();
    let change = match (added, plan.removals.len()) {
        (0, 0) => "no node is added or removed".to_owned(),
        (_, 0) => format!("add {}", counted(added, "node")),
        (0, removed) => format!("remove {}", counted(removed, "node")),
        (_, removed) => format!("add {} and remove {removed}", counted(added, "node")),
    };
    match (plan.placements.len(), stuck) {
        (0, 0) => format!("Plan: {change}."),
        (placed, 0) => format!("Plan: {change}; {} placed.", counted(placed, "pending pod")),
        (placed, _) => format!("Plan: {change}; {placed} of {} placed.", counted(placed + stuck, "pending pod")),
    }
}

pub(crate) fn price(plan: &Plan) -> String {
    let label = if plan.cost.estimated { "Estimated price" } else { "Price" };
    format!("{label} per hour: {}", words::price_change(plan.cost.before, plan.cost.after))
}
