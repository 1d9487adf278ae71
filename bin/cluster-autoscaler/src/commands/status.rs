use std::time::Duration;

use anyhow::anyhow;
use clap::Args;
use report::Status as Report;

use super::{Format, Output, connect, print, read_status, status_name};
use crate::flags::Flags;

/// Existing roles may get the ConfigMap, but not watch it.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Status {
    /// Go on, and print the status again whenever it changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub async fn run(self, flags: &Flags) -> anyhow::Result<()> {
        let client = connect(flags).await?;
        let read = async || {
            let data = read_status(&client, flags).await?;
            let report = Report::read(&data).map_err(|cause| anyhow!("{}: {cause}", status_name(flags)))?;
            let pause = flags.status_config_map(&client).read_pause().await?;
            anyhow::Ok(report.with_pause(pause.filter(|pause| pause.holds_at(crate::now()))))
        };
        let render = |report: &Report| self.output.render(report, |report, style| report.table(style, crate::now()));

        let mut shown = read().await?;
        print(&render(&shown))?;
        if !self.watch {
            return Ok(());
        }
        let mut complaint = String::new();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match read().await.map_err(|error| format!("{error:#}")) {
                Ok(report) if report == shown => complaint.clear(),
                Ok(report) => {
                    let separator = if self.output.format == Format::Yaml { "---\n" } else { "\n" };
                    print(&format!("{separator}{}", render(&report)))?;
                    shown = report;
                }
                Err(error) if error == complaint => {}
                Err(error) => {
                    eprintln!("warning: {error}");
                    complaint = error;
                }
            }
        }
    }
}
