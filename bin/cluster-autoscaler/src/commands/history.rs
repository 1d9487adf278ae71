use std::time::Duration;

use clap::Args;
use report::HISTORY_KEY;

use super::{Output, connect, print, read_status};
use crate::flags::Flags;

#[derive(Args)]
pub struct History {
    /// Only what happened within this time, as in 12h
    #[arg(long, value_name = "duration", value_parser = model::duration::parse)]
    since: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

impl History {
    pub async fn run(self, flags: &Flags) -> anyhow::Result<()> {
        let data = read_status(&connect(flags).await?, flags).await?;
        let mut history = report::History::parse(data.get(HISTORY_KEY).map_or("", String::as_str));
        if let Some(since) = self.since {
            history.keep_since(crate::now() - since);
        }
        Ok(print(&self.output.render(&history, report::History::text))?)
    }
}
