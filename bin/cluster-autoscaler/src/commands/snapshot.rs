use clap::Args;
use manifests::Inventory;

use super::{print, world::Sources};
use crate::flags::Given;

#[derive(Args)]
pub struct Snapshot {
    #[command(flatten)]
    sources: Sources,
}

impl Snapshot {
    pub async fn run(self, given: &Given) -> anyhow::Result<()> {
        let world = self.sources.load(given, Inventory::keeping_objects()).await?;
        world.notes.iter().for_each(|note| eprintln!("note: {note}"));
        Ok(print(&serde_json::to_string_pretty(&world.capture)?)?)
    }
}
