use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;
use report::Status as Report;

use super::{Format, Output, connect, print};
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
        let config_map = flags.status_config_map(&connect(flags).await?);
        let name = format!("ConfigMap {}/{}", flags.namespace, flags.status_config_map_name);
        let read = async || {
            let data = config_map.read().await.with_context(|| format!("cannot read {name}"))?.with_context(|| {
                format!("{name} does not exist: no autoscaler runs, or it has another --namespace or --status-config-map-name")
            })?;
            Report::read(&data).map_err(|cause| anyhow!("{name}: {cause}"))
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
