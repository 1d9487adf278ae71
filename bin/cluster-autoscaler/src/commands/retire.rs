//! Marks nodes for the autoscaler to replace.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use cluster::{Client, escape};
use manifests::Inventory;
use model::{Kind, document::closest, well_known::RETIRE};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{connect, explain::not_found, print, status_name, world::Sources};
use crate::{
    exit::Misuse,
    flags::{Flags, Given},
    running::Running,
};

const USAGE: &str = "write node/NAME, group/ID or -l SELECTOR";
/// How long an autoscaler that has only just started is given to record its groups.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Retire {
    /// node/NAME or group/ID
    #[arg(value_name = "OBJECT", required_unless_present = "selector", conflicts_with = "selector")]
    objects: Vec<String>,
    /// The nodes with these labels, as for kubectl
    #[arg(short = 'l', long, value_name = "selector")]
    selector: Option<String>,
    /// Take the mark off again
    #[arg(long)]
    undo: bool,
}

impl Retire {
    /// Every name is looked up before any node is marked, so that a mistake changes nothing.
    pub async fn run(self, given: &Given, flags: &Flags) -> anyhow::Result<()> {
        let mut names = Vec::new();
        let mut groups = Vec::new();
        for object in &self.objects {
            match object.split_once('/').filter(|(_, name)| !name.is_empty()) {
                Some(("node" | "nodes" | "no", name)) => names.push(name),
                Some(("group" | "groups", id)) => groups.push(id),
                _ => return Err(Misuse(format!("cannot retire {object:?}: {USAGE}")).into()),
            }
        }
        if self.selector.as_ref().is_some_and(|selector| selector.trim().is_empty()) {
            return Err(Misuse(format!("an empty selector would pick every node: {USAGE}")).into());
        }

        let client = connect(flags).await?;
        let mut nodes = BTreeSet::new();
        for name in names {
            if client.object(Kind::Node, "", name).await?.is_none() {
                let all = client.names_of_nodes("").await?;
                return Err(not_found("node", name, closest(name, all.iter().map(String::as_str))));
            }
            nodes.insert(name.to_owned());
        }
        if !groups.is_empty() {
            nodes.extend(members(&client, given, flags, &groups).await?);
        }
        if let Some(selector) = &self.selector {
            nodes.extend(client.names_of_nodes(selector).await?);
        }
        if nodes.is_empty() {
            bail!("no node matches");
        }

        let value = if self.undo { Value::Null } else { "true".into() };
        let patch = json!({"metadata": {"annotations": {RETIRE: value}}});
        for node in &nodes {
            match client.patch(&format!("/api/v1/nodes/{}", escape(node)), &patch).await {
                Ok(_) => {
                    print(&format!("node/{node} {}", if self.undo { "is no longer retired" } else { "is retired" }))?
                }
                Err(error) if error.is_not_found() => print(&format!("node/{node} has gone"))?,
                Err(error) => return Err(error).context(format!("cannot annotate node {node}")),
            }
        }
        if !self.undo {
            eprintln!(
                "note: `cluster-autoscaler status` shows how far their replacement has come, and what holds it up."
            );
        }
        Ok(())
    }
}

/// Groups that are merely inferred from labels are not good enough to retire nodes by.
async fn members(client: &Client, given: &Given, flags: &Flags, ids: &[&str]) -> anyhow::Result<Vec<String>> {
    if flags.cloud_provider.is_none() && flags.node_groups.is_none() {
        await_recorded_groups(client, flags).await?;
    }
    let plan = Sources::default().load(given, Inventory::default()).await?.with_readable_cloud()?.scenario.plan();
    let mut members = Vec::new();
    for id in ids {
        let group = plan.groups.iter().find(|group| &*group.id == *id);
        let group = group.ok_or_else(|| not_found("group", id, closest(id, plan.groups.iter().map(|it| &*it.id))))?;
        members.extend(group.nodes.iter().map(ToString::to_string));
    }
    Ok(members)
}

async fn await_recorded_groups(client: &Client, flags: &Flags) -> anyhow::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let data = flags.status_config_map(client).read().await?.unwrap_or_default();
        if Running::from_data(&data).is_some_and(|running| running.cloud.is_some() && running.settings.is_some()) {
            return Ok(());
        }
        sleep(POLL_INTERVAL).await;
    }
    Err(anyhow!(
        "no running autoscaler lists its groups in {}: give the provider's flags, or pick the nodes with -l",
        status_name(flags)
    ))
}
