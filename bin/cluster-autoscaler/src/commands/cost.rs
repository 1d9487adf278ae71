use clap::Args;
use manifests::Inventory;
use report::CostReport;

use super::{PageFormat, print, style, world::Sources};
use crate::flags::Given;

#[derive(Args)]
pub struct Cost {
    #[command(flatten)]
    sources: Sources,
    /// The format of the output
    #[arg(short, long, value_name = "format", default_value = "text")]
    output: PageFormat,
}

impl Cost {
    pub async fn run(self, given: &Given) -> anyhow::Result<()> {
        let world = self.sources.load(given, Inventory::default()).await?.with_readable_cloud()?.without_pause();
        let report = CostReport::of(&world.scenario, world.notes);
        Ok(print(&match self.output {
            PageFormat::Text => report.text(style()),
            PageFormat::Json => report::to_json(&report),
            PageFormat::Yaml => report::to_yaml(&report),
            PageFormat::Html => report.html(),
        })?)
    }
}
