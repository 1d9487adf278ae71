//! A simulation together with the answers that take a decision of their own.

use model::Name;
use planner::Plan;
use serde::Serialize;

use crate::{
    Simulation, Style,
    style::{Page, Tone},
    to_json, to_yaml,
    words::{self, counted, some_of},
};

const PODS_NAMED: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct WhatIf<'a> {
    pub simulation: Simulation<'a>,
    /// The plan at the dearest step of the rollouts.
    pub surge: Option<&'a Plan>,
    /// The plan for the same pods if no group had a node, with a catalog on offer.
    pub bought_anew: Option<&'a Plan>,
}

/// What a plan buys.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Purchase<'a> {
    buy: Vec<Machines<'a>>,
    /// Of all groups' machines, per hour.
    price: f64,
    unschedulable: Vec<String>,
}

#[derive(Serialize)]
struct Machines<'a> {
    group: &'a Name,
    nodes: u32,
    /// Per node and hour.
    price: f64,
}

#[derive(Serialize)]
pub(crate) struct Section {
    pub title: &'static str,
    pub lines: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a, D> {
    #[serde(flatten)]
    simulation: D,
    #[serde(skip_serializing_if = "Option::is_none")]
    surge: Option<Purchase<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bought_anew: Option<Purchase<'a>>,
}

impl<'a> Purchase<'a> {
    fn of(plan: &'a Plan) -> Self {
        let price = |id: &Name| plan.groups.iter().find(|group| group.id == *id).map_or(0.0, |group| group.price);
        let buy =
            plan.scale_ups.iter().map(|up| Machines { group: &up.group, nodes: up.count(), price: price(&up.group) });
        let stuck = plan.unschedulable.iter().flat_map(|class| &class.pods).map(|pod| pod.key.to_string());
        Self { buy: buy.collect(), price: words::rounded(plan.cost.after), unschedulable: stuck.collect() }
    }

    fn section(&self, title: &'static str, comparison: String) -> Section {
        let mut lines = Vec::new();
        for Machines { group, nodes, price } in &self.buy {
            lines.push(format!(
                "{group}: buy {} at {} per node and hour",
                counted(nodes, "node"),
                words::price(*price)
            ));
        }
        if lines.is_empty() {
            lines.push("No node is bought.".to_owned());
        }
        if !self.unschedulable.is_empty() {
            lines.push(format!(
                "These pods fit nowhere, and are not priced: {}.",
                some_of(&self.unschedulable, PODS_NAMED)
            ));
        }
        lines.push(format!("Price per hour: {}, {comparison}.", words::price(self.price)));
        Section { title, lines }
    }
}

impl WhatIf<'_> {
    pub fn text(&self, style: Style) -> String {
        let mut text = self.simulation.text(style);
        for Section { title, lines } in self.sections() {
            let mut page = Page::new(style);
            page.heading(title);
            for line in lines {
                page.line(2, Tone::Plain, &line);
            }
            text = format!("{text}\n{}", page.finish());
        }
        text
    }

    pub fn json(&self) -> String {
        to_json(&self.document())
    }

    pub fn yaml(&self) -> String {
        to_yaml(&self.document())
    }

    pub fn html(&self) -> String {
        self.simulation.html_with(self.sections())
    }

    fn document(&self) -> impl Serialize {
        let simulation = self.simulation.document();
        Document { simulation, surge: self.surge.map(Purchase::of), bought_anew: self.bought_anew.map(Purchase::of) }
    }

    fn sections(&self) -> Vec<Section> {
        let after = words::price(self.simulation.plan.cost.after);
        let mut sections = Vec::new();
        if let Some(plan) = self.surge {
            let title = "During the rollout, while old and new pods run side by side";
            sections.push(Purchase::of(plan).section(title, format!("against {after} at its end")));
        }
        if let Some(plan) = self.bought_anew {
            let title = "The groups to have, if every node were bought anew";
            sections.push(Purchase::of(plan).section(title, format!("against {after} with the plan")));
        }
        sections
    }
}
