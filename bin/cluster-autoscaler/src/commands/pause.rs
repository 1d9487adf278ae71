//! `pause` and `resume`. Each writes the annotation, and waits for the autoscaler to show that it has seen it.

use std::{env, time::Duration};

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};
use cluster::Client;
use model::{PauseScope, Time};
use planner::Memory;
use report::{STATE_KEY, words};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{connect, print, read_status, status_name};
use crate::{exit::Misuse, flags::Flags};

const PATIENCE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const SELF_REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

#[derive(Args)]
pub struct Pause {
    /// End the pause by itself after this time, as in 2h
    #[arg(long = "for", value_name = "duration", value_parser = model::duration::parse)]
    length: Option<Duration>,
    /// Go on buying nodes
    #[arg(long, value_name = "what")]
    only: Option<Only>,
    /// A note for whoever finds the autoscaler paused
    #[arg(long, value_name = "text", default_value = "", hide_default_value = true)]
    reason: String,
    /// Replace a pause that stops more, or lasts longer
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Only {
    Removal,
}

impl Pause {
    pub async fn run(self, flags: &Flags) -> anyhow::Result<()> {
        if self.length.is_some_and(|length| length.is_zero()) {
            return Err(Misuse("--for must be more than zero; leave it out to pause until `resume`".to_owned()).into());
        }
        let client = connect(flags).await?;
        let by = user_name(&client).await;
        let config_map = flags.status_config_map(&client);
        let wanted = model::Pause {
            only: self.only.map(|Only::Removal| PauseScope::Removal),
            // Rounded up to the second.
            until: self.length.map(|length| Time::from_seconds((crate::now() + length).seconds() + 1)),
            by,
            reason: self.reason,
        };
        let present = config_map.read_pause().await?.filter(|pause| pause.holds_at(crate::now()));
        if let Some(present) = present.filter(|present| is_weakened(present, &wanted)) {
            let words = words::pause(&present).cause;
            // An order to stop more must never be refused.
            let stops_more = wanted.stops_everything() && !present.stops_everything();
            if !self.force && !stops_more {
                bail!("{words}; this would weaken that pause, so it takes --force");
            }
            eprintln!("warning: this takes the place of another pause: {words}");
        }
        config_map.write_pause(Some(&wanted)).await.with_context(|| format!("cannot update {}", status_name(flags)))?;

        // Reading cuts a long reason short, so this is what the autoscaler will have.
        let pause = model::Pause::from_annotation(&wanted.to_annotation()).unwrap_or(wanted);
        // Whoever goes on after this command must not do so in the mistaken belief that all has stopped.
        if flags.write_status_configmap && !is_confirmed(&client, flags, Some(&pause)).await? {
            bail!(
                "the pause is written on {}, but no autoscaler has confirmed it. One that is down will obey when it is \
                 back. One of an older release, or with another --namespace or --status-config-map-name, will not",
                status_name(flags)
            );
        }
        Ok(print(&format!("Now {}.", words::pause(&pause).cause))?)
    }
}

pub async fn resume(flags: &Flags) -> anyhow::Result<()> {
    let client = connect(flags).await?;
    read_status(&client, flags).await?;
    let config_map = flags.status_config_map(&client);
    let lifted = config_map.read_pause().await?.filter(|pause| pause.holds_at(crate::now()));
    config_map.write_pause(None).await.with_context(|| format!("cannot update {}", status_name(flags)))?;
    let Some(lifted) = lifted else { return Ok(print("The autoscaler was not paused.")?) };
    if flags.write_status_configmap && !is_confirmed(&client, flags, None).await? {
        eprintln!("warning: no autoscaler has confirmed this yet");
    }
    Ok(print(&format!("Resumed. Until now: {}.", words::pause(&lifted).cause))?)
}

/// Who the API server takes us for. One older than 1.28 does not say, and the name of the local user stands in.
async fn user_name(client: &Client) -> String {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let answer = client.create(SELF_REVIEWS, &review).await.unwrap_or_default();
    match answer["status"]["userInfo"]["username"].as_str() {
        Some(name) => name.to_owned(),
        None => env::var("USER").unwrap_or_default(),
    }
}

fn is_weakened(present: &model::Pause, wanted: &model::Pause) -> bool {
    let ends_sooner = wanted.until.is_some_and(|until| present.holds_at(until));
    ends_sooner || (present.stops_everything() && !wanted.stops_everything())
}

/// Waits a while for the autoscaler's saved state to show the wanted pause.
async fn is_confirmed(client: &Client, flags: &Flags, wanted: Option<&model::Pause>) -> anyhow::Result<bool> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let data = read_status(client, flags).await?;
        let now = crate::now();
        if let Some((memory, _)) = data.get(STATE_KEY).and_then(|state| Memory::parse(state).ok())
            && memory.pause_at(now) == wanted.filter(|pause| pause.holds_at(now))
        {
            return Ok(true);
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(false)
}
