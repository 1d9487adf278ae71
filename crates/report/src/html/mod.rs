//! A plan as one self-contained page.

mod pods;

use std::collections::BTreeMap;

use model::{
    Name, Resources, Snapshot, format_amount,
    well_known::{CPU, GPU_RESOURCES, MEMORY, PODS},
};
use planner::{Host, Plan};
use serde::Serialize;

use crate::{
    Simulation,
    explain::{self, Verdict},
    text,
    what_if::Section,
    words::{self, Why},
};

/// The most machines of one group that are drawn before they exist.
const MACHINES_SHOWN: usize = 20_000;

/// All that the page's script shows. It only ever puts this into text nodes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    summary: String,
    price: String,
    notes: &'a [String],
    warnings: Vec<Why>,
    consolidation: Option<String>,
    sections: Vec<Section>,
    pods: pods::Pods,
    groups: Vec<Group<'a>>,
}

#[derive(Serialize)]
struct Group<'a> {
    /// `None` for the nodes that are in no group.
    id: Option<&'a str>,
    about: String,
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    fate: Fate,
    verdict: String,
    reasons: Vec<Why>,
    loads: Vec<Load>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum Fate {
    Added,
    Ordered,
    Removed,
    Blocked,
    Stays,
}

/// Shares of what is allocatable, and the same in words.
#[derive(Serialize)]
struct Load {
    resource: Name,
    before: f32,
    after: f32,
    text: String,
}

impl Simulation<'_> {
    pub fn html(&self) -> String {
        self.html_with(Vec::new())
    }

    pub(crate) fn html_with(&self, mut sections: Vec<Section>) -> String {
        let plan = self.plan;
        let lines = words::reserved_room(plan);
        if !lines.is_empty() {
            sections.push(Section { title: "Reserved room", lines });
        }
        let data = Data {
            summary: text::summary(plan),
            price: text::price(plan),
            notes: self.notes,
            warnings: words::warnings(&plan.cluster),
            consolidation: plan
                .replacement
                .as_ref()
                .map(|it| format!("Replace {}", words::replacement(&it.replacement))),
            sections,
            pods: pods::Pods::of(plan, self.snapshot),
            groups: groups(plan, self.snapshot),
        };
        // In JSON a `<` only occurs within strings, and without one nothing can end the script element.
        let data = serde_json::to_string(&data).unwrap_or_default().replace('<', "\\u003c");
        let (style, script) = (include_str!("page.css"), include_str!("page.js"));
        format!(include_str!("page.html"), style = style, script = script, data = data)
    }
}

/// What the pods that the plan expects on a node request, by the node's name.
fn arrivals(plan: &Plan, snapshot: &Snapshot) -> BTreeMap<String, Resources> {
    let pending = plan.placements.iter().map(|to| (to, snapshot.cluster.unbound_pods.get(&to.pod.key)));
    let moving = plan.removals.iter().flat_map(|removal| {
        let pods = snapshot.cluster.pods_on(&removal.node);
        removal.moves.iter().map(|to| (to, pods.iter().find(|pod| pod.key() == to.pod.key)))
    });
    let mut by_host: BTreeMap<String, Resources> = BTreeMap::new();
    for (to, pod) in pending.chain(moving) {
        if let Some(pod) = pod {
            by_host.entry(words::host_name(&to.host)).or_default().add(&pod.class.requests);
        }
    }
    by_host
}

fn fates(plan: &Plan) -> BTreeMap<&Name, (Fate, Verdict)> {
    let staying = plan.survey.iter().flat_map(|survey| &survey.staying).map(|it| {
        (&it.node, (if words::is_routine(&it.why) { Fate::Stays } else { Fate::Blocked }, explain::staying(&it.why)))
    });
    let unneeded = plan.survey.iter().flat_map(|survey| &survey.unneeded);
    let unneeded = unneeded.map(|it| (&it.node, (Fate::Stays, explain::unneeded(it))));
    let removed = plan.removals.iter().map(|it| (&it.node, (Fate::Removed, explain::removed(it))));
    let retiring = plan.retiring.iter().map(|it| {
        (&it.node, (if words::is_stuck(it) { Fate::Blocked } else { Fate::Stays }, explain::retiring(plan, it)))
    });
    let mut fates = BTreeMap::new();
    fates.extend(staying.chain(unneeded).chain(retiring).chain(removed));
    fates
}

fn groups<'a>(plan: &'a Plan, snapshot: &Snapshot) -> Vec<Group<'a>> {
    let (arrivals, mut fates) = (arrivals(plan, snapshot), fates(plan));
    let mut existing: BTreeMap<&Name, Node> = BTreeMap::new();
    for (name, node) in snapshot.cluster.nodes.iter() {
        let (fate, verdict) = fates.remove(name).unwrap_or((Fate::Stays, ("stays".to_owned(), Vec::new())));
        let held = explain::requested_on(snapshot, name);
        existing.insert(name, Node::new(name.to_string(), fate, verdict, &node.allocatable, &held, &arrivals));
    }
    let mut groups = Vec::new();
    for group in &plan.groups {
        let mut nodes: Vec<_> = group.nodes.iter().filter_map(|name| existing.remove(name)).collect();
        let removed = nodes.iter().filter(|node| node.fate == Fate::Removed).count() as u32;
        let bought = crate::status::bought(plan, group);
        let new = (1..=bought).map(|number| (Host::New { group: group.id.clone(), number }, Fate::Added, "is bought"));
        let ordered = (1..=group.on_order).map(|number| Host::OnOrder { group: group.id.clone(), number });
        let ordered = ordered.map(|host| (host, Fate::Ordered, "is on order, or still starting"));
        if let Some(template) = &group.template {
            let offered = [&template.node.allocatable, &template.node.capacity].into_iter().find(|it| !it.is_empty());
            nodes.extend(new.chain(ordered).take(MACHINES_SHOWN).map(|(host, fate, verdict)| {
                let (name, offered) = (words::host_name(&host), offered.unwrap_or(&template.node.allocatable));
                Node::new(name, fate, (verdict.to_owned(), Vec::new()), offered, &template.overhead, &arrivals)
            }));
        }
        nodes.sort_by_key(|node| node.fate);
        let after = group.target.saturating_add(bought).saturating_sub(removed);
        let size = if after == group.target { String::new() } else { format!("{} \u{2192} ", group.target) };
        let price = format!("{}{}", if group.price_estimated { "about " } else { "" }, words::price(group.price));
        let (after, min, max) = (words::counted(after, "node"), group.min, group.max);
        let about = format!("{size}{after} (min {min}, max {max}), {price} per node and hour");
        groups.push(Group { id: Some(&group.id), about, nodes });
    }
    if !existing.is_empty() {
        let about = words::counted(existing.len(), "node");
        groups.push(Group { id: None, about, nodes: existing.into_values().collect() });
    }
    groups
}

impl Node {
    fn new(
        name: String,
        fate: Fate,
        (verdict, reasons): Verdict,
        offered: &Resources,
        held: &Resources,
        arrivals: &BTreeMap<String, Resources>,
    ) -> Self {
        let arrivals = arrivals.get(&name);
        let loads = offered.iter().filter(|(resource, _)| &***resource != PODS).filter_map(|(resource, offered)| {
            let (held, arriving) = (held.get(resource), arrivals.map_or(0, |it| it.get(resource)));
            let (before, after) = match fate {
                Fate::Added | Fate::Ordered => (0, held.saturating_add(arriving)),
                Fate::Removed => (held, 0),
                Fate::Blocked | Fate::Stays => (held, held.saturating_add(arriving)),
            };
            let [old, new, all] = [before, after, offered].map(|amount| format_amount(resource, amount));
            let text =
                if before == after { format!("{new} of {all}") } else { format!("{old} \u{2192} {new} of {all}") };
            let share = |amount: i64| (amount as f32 / offered as f32 * 1000.0).round() / 1000.0;
            let matters =
                before > 0 || after > 0 || [CPU, MEMORY].iter().chain(&GPU_RESOURCES).any(|it| **it == **resource);
            matters.then(|| Load { resource: resource.clone(), before: share(before), after: share(after), text })
        });
        let loads = loads.collect();
        Self { name, fate, verdict, reasons, loads }
    }
}
