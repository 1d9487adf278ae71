use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow};
use clap::Args;
use manifests::groups;
use replay::{Recording, Setup};
use report::{Outcome, Run};
use tracing::subscriber::{NoSubscriber, with_default};

use super::{PageFormat, print, progress::ProgressLine, record::parse_length, style};
use crate::{
    command_line,
    flags::{Flags, Given},
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Args)]
pub struct Replay {
    /// A file that `record` wrote, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "file", required_unless_present = "example")]
    file: Option<PathBuf>,
    /// Play a made-up day that is built in
    #[arg(long, conflicts_with = "file")]
    example: bool,
    /// Play it a second time, with these flags laid over the others
    #[arg(long, value_name = "flags", allow_hyphen_values = true, value_parser = command_line::parse_flags)]
    against: Option<Given>,
    /// Play only its beginning
    #[arg(long = "for", value_name = "duration", value_parser = parse_length)]
    length: Option<Duration>,
    /// How long a machine takes from its order until its node is ready
    #[arg(long, value_name = "duration", default_value = "90s", value_parser = parse_length)]
    boot_time: Duration,
    /// Another number breaks the scheduler's ties in another way
    #[arg(long, value_name = "number", default_value_t = 0)]
    seed: u64,
    /// Look for a consolidation at every scan, as in a cluster. It takes much longer
    #[arg(long)]
    every_scan: bool,
    /// The format of the output
    #[arg(short, long, value_name = "format", default_value = "text")]
    output: PageFormat,
}

impl Replay {
    pub fn run(self, given: &Given) -> anyhow::Result<()> {
        let mut recording = self.read()?;
        if let Some(length) = self.length {
            recording.truncate(length.as_secs() as u32);
        }
        let mut notes = recording.notes.clone();
        let boot_time = model::duration::format(self.boot_time);
        notes.push(format!("Machines are taken to be ready about {boot_time} after their order: see --boot-time."));

        let mut flag_sets = vec![given.clone()];
        flag_sets.extend(self.against.as_ref().map(|against| given.under(against)));
        let setups = flag_sets.iter().map(|given| self.setup(given, &recording, &mut notes));
        let outcomes = play_side_by_side(&recording, setups.collect::<anyhow::Result<_>>()?)?;
        let runs = flag_sets.iter().zip(outcomes).map(|(given, outcome)| Run { flags: given.to_string(), outcome });
        let replay = report::Replay {
            notes,
            start: recording.header.time,
            seconds: recording.seconds(),
            runs: runs.collect(),
            recorded: recording.recorded(),
        };
        Ok(print(&match self.output {
            PageFormat::Text => replay.text(style()),
            PageFormat::Json => replay.json(),
            PageFormat::Yaml => replay.yaml(),
            PageFormat::Html => replay.html(),
        })?)
    }

    fn read(&self) -> anyhow::Result<Recording> {
        let Some(path) = &self.file else { return Ok(replay::example::day(1)) };
        if path.as_os_str() == "-" {
            return Recording::read(io::stdin().lock()).map_err(|cause| anyhow!("standard input: {cause}"));
        }
        let file = File::open(path).with_context(|| path.display().to_string())?;
        Recording::read(file).map_err(|cause| anyhow!("{}: {cause}", path.display()))
    }

    fn setup(&self, given: &Given, recording: &Recording, notes: &mut Vec<String>) -> anyhow::Result<Setup> {
        let header = &recording.header;
        let given = given.over(&header.flags);
        let flags = Flags::new(&given)?;
        let file = flags.groups_file()?;
        replay::check_groups(recording, &file.node_groups).map_err(|cause| anyhow!("--node-groups: {cause}"))?;
        let mut config = flags.planner_config(groups::merge([header.node_groups.clone(), file.node_groups]))?;
        config.capacity.headroom = groups::merge_headroom([header.headroom.clone(), file.headroom]);
        let shortcut = (config.consolidation.is_some() && !self.every_scan)
            .then(|| "Consolidations are looked for less often than in a cluster: see --every-scan.".to_owned());
        for note in flags.warnings(&given).into_iter().chain(replay::caveats(recording, &config)).chain(shortcut) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        let of_profiles = "A replay has only the default scheduler: --scheduler-config-file plays no part.".to_owned();
        if flags.scheduler_config_file.is_some() && !notes.contains(&of_profiles) {
            notes.push(of_profiles);
        }
        Ok(Setup {
            config,
            settings: flags.controller_settings()?,
            boot_time: self.boot_time,
            seed: self.seed,
            searches_at_every_scan: self.every_scan,
        })
    }
}

/// Each on a thread of its own. The controller's log is dropped, since it would read as if it were about a real cluster.
fn play_side_by_side(recording: &Recording, setups: Vec<Setup>) -> anyhow::Result<Vec<Outcome>> {
    let played: Vec<AtomicU32> = setups.iter().map(|_| AtomicU32::new(0)).collect();
    let play = |setup, played: &AtomicU32| {
        let progress = |seconds| played.store(seconds, Ordering::Relaxed);
        with_default(NoSubscriber::default(), || replay::play(recording, setup, progress))
    };
    thread::scope(|scope| {
        let threads: Vec<_> =
            setups.into_iter().zip(&played).map(|(setup, played)| scope.spawn(move || play(setup, played))).collect();
        let mut line = ProgressLine::new();
        while !threads.iter().all(|thread| thread.is_finished()) {
            let slowest = played.iter().map(|seconds| seconds.load(Ordering::Relaxed)).min().unwrap_or(0);
            line.show_bar("Replaying", slowest, recording.seconds());
            thread::sleep(PROGRESS_INTERVAL);
        }
        let outcomes =
            threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("the replay failed, which is a bug")));
        outcomes.map(|outcome| Ok(outcome??)).collect()
    })
}
