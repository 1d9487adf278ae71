mod catalog;
mod loss;

use std::path::PathBuf;

use clap::Args;
use manifests::{Inventory, Load};
use model::Snapshot;
use planner::{Effort, Memory, Plan, Scenario, Search};
use report::{Simulation, WhatIf};

use self::{catalog::Offer, loss::Label};
use super::{
    PageFormat, print, style,
    world::{Sources, World},
};
use crate::flags::Given;

#[derive(Args)]
pub struct Simulate {
    #[command(flatten)]
    sources: Sources,
    /// Lose the nodes with this label, and the groups that would bring more of them
    #[arg(long, value_name = "label=value")]
    lose: Vec<Label>,
    /// Multiply the replicas of every workload
    #[arg(long, value_name = "factor", value_parser = parse_factor)]
    scale: Option<f64>,
    /// Take each HorizontalPodAutoscaler at its maximum, and each CronJob as running
    #[arg(long)]
    peak: bool,
    /// Offer machine types with prices: a CSV or YAML file, or `aws`
    #[arg(long, value_name = "file")]
    catalog: Option<PathBuf>,
    /// The format of the output
    #[arg(short, long, value_name = "format", default_value = "text")]
    output: PageFormat,
}

fn parse_factor(text: &str) -> Result<f64, &'static str> {
    let factor = text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor >= 0.0);
    factor.ok_or("write a number of 0 or more, such as 1.5")
}

impl Simulate {
    pub async fn run(self, given: &Given) -> anyhow::Result<()> {
        let offer = self.catalog.as_deref().map(Offer::read).transpose()?;
        let mut inventory = Inventory::default();
        inventory.load = Load { scale: self.scale, peak: self.peak };
        let mut world = self.sources.load(given, inventory).await?.with_readable_cloud()?.without_pause();

        let has_catalog = offer.is_some();
        if let Some(offer) = offer {
            offer.add_to(&mut world);
        }
        let price_before_loss = loss::lose(&mut world, &self.lose)?;
        let mut plan = world.scenario.plan();
        plan.cost.before = price_before_loss.unwrap_or(plan.cost.before);
        note_large_purchase(&mut world, &plan);

        let surge = dearest_step_of_rollouts(&world);
        let bought_anew = has_catalog.then(|| purchases(&world, &loss::without_nodes(&world), Memory::default()));
        let simulation = Simulation { plan: &plan, snapshot: &world.scenario.snapshot, notes: &world.notes };
        let what_if = WhatIf { simulation, surge: surge.as_ref(), bought_anew: bought_anew.as_ref() };
        Ok(print(&match self.output {
            PageFormat::Text => what_if.text(style()),
            PageFormat::Json => what_if.json(),
            PageFormat::Yaml => what_if.yaml(),
            PageFormat::Html => what_if.html(),
        })?)
    }
}

/// A decision that removes nothing.
fn purchases(world: &World, snapshot: &Snapshot, mut memory: Memory) -> Plan {
    let effort = Effort { search: Search::Never, ..Effort::FULL };
    planner::plan_with(snapshot, &mut memory, &world.scenario.config, world.scenario.now, &effort)
}

/// The groups' members, templates and prices, at no cost for packing pods.
fn survey(world: &World) -> Plan {
    let mut snapshot = world.scenario.snapshot.clone();
    snapshot.cluster.unbound_pods = Default::default();
    purchases(world, &snapshot, world.scenario.memory.clone())
}

fn dearest_step_of_rollouts(world: &World) -> Option<Plan> {
    let Scenario { snapshot, memory, .. } = &world.scenario;
    let steps = world.rollouts.steps(&snapshot.cluster).into_iter();
    let plans =
        steps.map(|cluster| purchases(world, &Snapshot { cluster, cloud: snapshot.cloud.clone() }, memory.clone()));
    let stuck = |plan: &Plan| plan.unschedulable.iter().map(|class| class.pods.len()).sum::<usize>();
    plans.max_by(|a, b| stuck(a).cmp(&stuck(b)).then(a.cost.after.total_cmp(&b.cost.after)))
}

fn note_large_purchase(world: &mut World, plan: &Plan) {
    if let Some(limit) = world.nodes_per_request
        && plan.scale_ups.iter().any(|step| step.count() > limit)
    {
        let note = format!("The controller buys these nodes in several rounds: --max-nodes-per-scaleup is {limit}.");
        world.notes.push(note);
    }
}
