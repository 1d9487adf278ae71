mod groups;

use std::{
    io::{self, IsTerminal, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::bail;
use clap::Args;
use cluster::{Store, Watches};
use manifests::Inventory;
use model::{Cluster, duration};
use parking_lot::Mutex;
use replay::{Header, MAX_BYTES, MAX_DURATION, Recorder};
use serde::Serialize;
use tokio::time::{MissedTickBehavior, interval};

use self::groups::GroupReader;
use super::{
    connect,
    progress::ProgressLine,
    world::{Sources, World},
};
use crate::{
    exit::Misuse,
    flags::{Flags, Given},
    serve::stop_signal,
};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a watch may fail to start.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Record {
    /// Stop after this time, rather than when interrupted
    #[arg(long = "for", value_name = "duration", value_parser = parse_length)]
    length: Option<Duration>,
    /// Ignore the flags and groups of the autoscaler that runs in the cluster
    #[arg(long)]
    from_scratch: bool,
}

pub(super) fn parse_length(text: &str) -> Result<Duration, String> {
    let length = duration::parse(text).map_err(|error| error.to_string())?;
    if !(SAMPLE_INTERVAL..=MAX_DURATION).contains(&length) {
        return Err(format!("write a time from 1s to {}h", MAX_DURATION.as_secs() / 3600));
    }
    Ok(length)
}

impl Record {
    pub async fn run(self, given: &Given) -> anyhow::Result<()> {
        if io::stdout().is_terminal() {
            return Err(Misuse("send the recording to a file: cluster-autoscaler record > day.json".to_owned()).into());
        }
        let mut sources = Sources::default();
        sources.from_scratch = self.from_scratch;
        let world = sources.load(given, Inventory::default()).await?.with_readable_cloud()?;
        world.notes.iter().for_each(|note| eprintln!("note: {note}"));
        let flags = Flags::new(&given.over(&world.capture.flags))?;
        let client = connect(&flags).await?;
        let mut header = header_of(&world);
        let groups = GroupReader::new(world, &client, &flags);

        let recorder = Arc::new(Mutex::new(Recorder::default()));
        let store = Arc::new(Store::new(false));
        let tapped = recorder.clone();
        let tap = Arc::new(move |object: &_, json: &str| tapped.lock().note(object, json));
        let watches = Watches::start_with_tap(&client, store.clone(), flags.selection(), tap);
        until_listed(&watches, &store).await?;
        let first = store.cluster();
        groups.read(&first, &recorder).await?;

        let stop = stop_signal()?;
        header.time = crate::now();
        write_line(&header)?;
        tokio::select! {
            biased;
            outcome = self.write_frames(first, &store, &recorder) => outcome?,
            _ = stop => {}
            kind = watches.died() => bail!("the watch of {} has died, which is a bug", kind.plural()),
            never = groups.follow(&store, &recorder) => match never {},
        }
        let last = recorder.lock().finish();
        write_line(&last)?;
        Ok(())
    }

    /// `first` is the cluster whose nodes the recorder has been told the groups of.
    async fn write_frames(&self, first: Cluster, store: &Store, recorder: &Mutex<Recorder>) -> io::Result<()> {
        let length = self.length.unwrap_or(MAX_DURATION).as_secs() as u32;
        let mut line = ProgressLine::new();
        let mut ticks = interval(SAMPLE_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let start = ticks.tick().await;
        let mut second = 0;
        let mut cluster = first;
        let mut bytes = 0;
        loop {
            let frame = recorder.lock().sample(second, &cluster);
            bytes += frame.as_ref().map_or(Ok(0), write_line)?;
            if bytes >= MAX_BYTES {
                eprintln!("note: The recording ends here, since a replay reads only {} GiB.", MAX_BYTES >> 30);
                return Ok(());
            }
            if second + 1 >= length {
                return Ok(());
            }
            if io::stderr().is_terminal() {
                match self.length {
                    Some(_) => line.show_bar("Recording", second, length),
                    None => line.show_text(format_args!("Recorded {second} s. Ctrl-C ends the recording.")),
                }
            }
            ticks.tick().await;
            second = (start.elapsed().as_secs() as u32).min(length - 1);
            cluster = store.cluster();
        }
    }
}

fn header_of(world: &World) -> Header {
    let mut header = Header::new(world.scenario.now);
    header.flags.clone_from(&world.capture.flags);
    // The recorded groups have these bounds already.
    header.flags.remove("nodes");
    header.node_groups.clone_from(&world.capture.node_groups);
    header.headroom.clone_from(&world.capture.headroom);
    header.gpu_label.clone_from(&world.scenario.snapshot.cloud.gpu_label);
    header.pool_labels.clone_from(&world.scenario.snapshot.cloud.pool_labels);
    header
}

/// Returns its length. Standard output is flushed at each line's end, so a kill loses no whole line.
fn write_line(value: &impl Serialize) -> io::Result<u64> {
    let line = serde_json::to_string(value)? + "\n";
    io::stdout().write_all(line.as_bytes())?;
    Ok(line.len() as u64)
}

async fn until_listed(watches: &Watches, store: &Store) -> anyhow::Result<()> {
    loop {
        let is_listed = tokio::time::timeout(PATIENCE, watches.listed()).await.is_ok();
        match store.trouble() {
            Some(trouble) => bail!("{trouble}"),
            None if is_listed => return Ok(()),
            None => {}
        }
    }
}
