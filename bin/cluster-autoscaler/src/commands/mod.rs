//! The commands. `pause`, `resume` and `retire` write one annotation each, and the others change nothing.

mod cost;
mod doctor;
mod explain;
mod history;
mod pause;
mod progress;
mod record;
mod replay;
mod retire;
mod simulate;
mod snapshot;
mod status;
mod world;

use std::{
    collections::BTreeMap,
    env,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Context;
use clap::{Args, Subcommand, ValueEnum};
use clap_complete::Shell;
use cluster::{Client, Connection};
use report::Style;
use serde::Serialize;
use tracing::Level;

use crate::{
    command_line,
    flags::{self, Flags, Given},
    logging,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show what the autoscaler would do, to a live cluster or to files
    Simulate(simulate::Simulate),
    /// Say why a pod is pending, a node stays or went, or how a workload or a group fares
    Explain(explain::Explain),
    /// Show the state of the running autoscaler's node groups
    Status(status::Status),
    /// List what the autoscaler has bought, removed and replaced
    History(history::History),
    /// Show what is paid, requested and idle, and what keeps money from being saved
    Cost(cost::Cost),
    /// Stop the running autoscaler from changing anything
    Pause(pause::Pause),
    /// End a pause
    Resume,
    /// Have nodes replaced: buy, wait, drain
    Retire(retire::Retire),
    /// Check credentials, permissions and node groups
    Doctor(doctor::Doctor),
    /// Write a file from which `simulate` replays the cluster's state
    Snapshot(snapshot::Snapshot),
    /// Watch the cluster, and write how its workloads come, change and go
    Record(record::Record),
    /// Play a recording to the autoscaler, to see what other flags would save and disturb
    Replay(replay::Replay),
    /// List every flag
    Flags,
    /// Print the completions for a shell
    Completion { shell: Shell },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
}

/// For the commands that can also write a page.
#[derive(Clone, Copy, ValueEnum)]
enum PageFormat {
    Text,
    Json,
    Yaml,
    Html,
}

#[derive(Args)]
struct Output {
    /// The format of the output
    #[arg(short = 'o', long = "output", value_name = "format", default_value = "text")]
    format: Format,
}

impl Output {
    fn render<T: Serialize>(&self, value: &T, text: impl FnOnce(&T, Style) -> String) -> String {
        match self.format {
            Format::Text => text(value, style()),
            Format::Json => report::to_json(value),
            Format::Yaml => report::to_yaml(value),
        }
    }
}

impl Command {
    pub async fn run(self, given: &Given) -> anyhow::Result<ExitCode> {
        let flags = Flags::new(given)?;
        logging::start(&flags, Level::WARN)?;
        match self {
            Self::Simulate(command) => command.run(given).await?,
            Self::Explain(command) => command.run(given, &flags).await?,
            Self::Status(command) => command.run(&flags).await?,
            Self::History(command) => command.run(&flags).await?,
            Self::Cost(command) => command.run(given).await?,
            Self::Pause(command) => command.run(&flags).await?,
            Self::Resume => pause::resume(&flags).await?,
            Self::Retire(command) => command.run(given, &flags).await?,
            Self::Doctor(command) => return command.run(given, &flags).await,
            Self::Snapshot(command) => command.run(given).await?,
            Self::Record(command) => command.run(given).await?,
            Self::Replay(command) => command.run(given)?,
            Self::Flags => print(&flags::page())?,
            Self::Completion { shell } => print(&command_line::completions(shell))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Finds the cluster as kubectl does.
async fn connect(flags: &Flags) -> anyhow::Result<Client> {
    Ok(Connection { like_kubectl: true, ..flags.connection() }.connect().await?)
}

fn status_name(flags: &Flags) -> String {
    format!("ConfigMap {}/{}", flags.namespace, flags.status_config_map_name)
}

/// The data of the status ConfigMap, which has to exist.
async fn read_status(client: &Client, flags: &Flags) -> anyhow::Result<BTreeMap<String, String>> {
    let name = status_name(flags);
    let data = flags.status_config_map(client).read().await.with_context(|| format!("cannot read {name}"))?;
    data.with_context(|| {
        format!("{name} does not exist: no autoscaler runs, or it has another --namespace or --status-config-map-name")
    })
}

/// Ends the text with one line break.
fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", text.trim_end_matches('\n'))
}

/// Colours only on a terminal.
fn style() -> Style {
    let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let capable = io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|terminal| terminal != "dumb");
    let width = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    Style { colour: capable && !refused, width: width.unwrap_or(Style::default().width) }
}
