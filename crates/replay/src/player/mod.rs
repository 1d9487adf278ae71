//! Plays a recording to the real controller.

mod caveats;
mod machines;
mod meter;
mod objects;
mod outages;
mod workloads;

use std::{io, time::Duration};

use controller::Settings;
use model::{Interner, Time};
use planner::Config;
use report::Outcome;
use sandbox::{Picking, Sandbox, World};

pub use self::caveats::{caveats, check_groups};
pub(crate) use self::objects::tolerance_of;
use self::{machines::Machines, meter::Meter, workloads::Workloads};
use crate::Recording;

/// A proposal has to stand for the unneeded time anyway, so finding it late adds a tenth to that on average.
const SEARCHES_PER_UNNEEDED_TIME: u32 = 5;

/// What a recording is played under.
#[derive(Clone)]
pub struct Setup {
    pub config: Config,
    pub settings: Settings,
    /// From the order of a machine until its node is ready, on average.
    pub boot_time: Duration,
    /// For the scheduler's ties, and for how long each thing takes.
    pub seed: u64,
    /// Whether every scan looks for a consolidation, as in a cluster. That takes many times as long.
    pub searches_at_every_scan: bool,
}

/// `progress` is told how many seconds have been played. It must not be called from async code.
pub fn play(recording: &Recording, setup: Setup, mut progress: impl FnMut(u32)) -> io::Result<Outcome> {
    let mut world = World::new(setup.seed, Time::from_seconds(recording.header.time.seconds()));
    world.control_plane.picking = Picking::ByScoreInterleaved;
    world.config = setup.config;
    if let Some(consolidation) = &mut world.config.consolidation
        && !setup.searches_at_every_scan
    {
        consolidation.search_period = Some(world.config.scale_down.unneeded_time / SEARCHES_PER_UNNEEDED_TIME);
    }
    world.settings = Settings { dry_run: false, ..setup.settings };
    world.gpu_label.clone_from(&recording.header.gpu_label);
    world.pool_labels.clone_from(&recording.header.pool_labels);
    let machines = Machines::new(recording, setup.boot_time);
    machines.add_planned_groups(&mut world);
    let mut workloads = Workloads::new(recording);
    let mut meter = Meter::new(&mut world, recording.seconds());
    let mut interner = Interner::default();

    let mut sandbox = Sandbox::new(world)?;
    let mut frames = recording.frames.iter().peekable();
    for second in 0..recording.seconds() {
        {
            let world = &mut *sandbox.world();
            while let Some(frame) = frames.next_if(|frame| frame.at <= second) {
                machines.apply(world, frame);
                objects::apply(world, frame, &mut interner);
                workloads.apply(world, frame, &mut interner);
            }
            workloads.end_rollouts(world);
        }
        sandbox.step();
        meter.measure(&mut sandbox.world(), second);
        progress(second + 1);
    }
    Ok(meter.finish())
}
