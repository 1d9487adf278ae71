//! One seed: faults for a while, then calm until all has settled.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use cluster::Store;
use controller::{Controller, Observer, Settings};
use model::{Change, Snapshot, Time};
use planner::{Memory, Plan, ReplacementStage, ScaleUpCause};
use report::Happening;
use tokio::time::{interval, sleep};

use crate::{
    cloud::Write,
    world::{Shared, World, seconds},
};

const STORMY_SECONDS: u32 = 180;
const CALM_SECONDS: u32 = 1200;

pub struct Outcome {
    pub violation: Option<String>,
    pub counts: BTreeMap<&'static str, u64>,
    pub log: Vec<String>,
}

pub fn run(seed: u64, logs: bool) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(async {
        let (world, store) = (World::generate(seed, logs), Arc::new(Store::new(false)));
        tokio::select! {
            biased;
            () = pass_time(&world, &store) => {}
            () = keep_controller_running(&world, &store) => {}
        }
        let mut world = world.lock();
        Outcome {
            violation: world.witness.violation.take(),
            counts: world.counts.clone(),
            log: world.log.take().unwrap_or_default(),
        }
    })
}

async fn pass_time(world: &Shared, store: &Store) {
    let mut ticks = interval(seconds(1));
    for second in 0..STORMY_SECONDS + CALM_SECONDS {
        ticks.tick().await;
        let mut world = world.lock();
        world.faults.active = second < STORMY_SECONDS;
        if world.faults.active {
            world.step_faults();
        }
        world.step_cloud();
        world.step_kubernetes();
        world.step_watches(store);
        if world.witness.violation.is_some()
            || (second > STORMY_SECONDS && second % 10 == 0 && world.unrest().is_none())
        {
            return;
        }
    }
    let mut world = world.lock();
    let unrest = world.unrest();
    unrest.into_iter().for_each(|unrest| world.violate(format!("it never settled: {unrest}")));
}

async fn keep_controller_running(shared: &Shared, store: &Arc<Store>) {
    loop {
        let (memory, config, kill) = {
            let mut world = shared.lock();
            let now = world.controller_time();
            let saved = world
                .saved
                .as_ref()
                .map(|(memory, at, _)| Memory::restore(&memory.save(*at), now).expect("its own state"));
            // A new process lists everything afresh.
            world.faults.watches = Default::default();
            store.update(|seen| {
                *seen = world.cluster.clone();
                Change::Routine
            });
            (saved.unwrap_or_default(), world.config.clone(), world.kill.clone())
        };
        let mut settings = Settings::default();
        (settings.drain.delay_after_taint, settings.drain.max_eviction_time) = (seconds(2), seconds(20));
        let (world, clock) = (Arc::new(shared.clone()), shared.clone());
        let controller = Controller {
            config,
            settings,
            store: store.clone(),
            api: world.clone(),
            provider: world.clone(),
            observer: world,
            clock: Box::new(move || clock.lock().controller_time()),
            may_act: Box::new(|| true),
        };
        tokio::select! {
            biased;
            () = kill.notified() => {}
            never = controller.run(memory) => match never {},
        }
        let downtime = shared.lock().after_kill();
        sleep(downtime).await;
    }
}

impl World {
    /// The one window: an order that was not saved, and that the cloud cannot show yet, may be placed again.
    fn after_kill(&mut self) -> Duration {
        self.count("kills");
        self.note(|| "KILLED".to_owned());
        let saved_at = self.saved.as_ref().map_or(Time(0), |(.., at)| *at);
        for queued in &mut self.queue {
            if let Write::Increase { sent, excused, .. } = &mut queued.write {
                *excused |= *sent >= saved_at;
                self.faults.resized[queued.pool] =
                    self.faults.resized[queued.pool].max(if *excused { *sent } else { Time(0) });
            }
        }
        for machine in self.pools.iter_mut().flat_map(|pool| &mut pool.machines) {
            machine.unsaved |= machine.changed >= saved_at;
        }
        Duration::from_millis(self.random.u64(200..8000))
    }
}

impl Observer for Shared {
    fn refreshed(&self, _: Duration, _: Option<&provider::Error>) {}

    fn planned(&self, plan: &Plan, snapshot: &Snapshot, _: Duration) {
        let mut world = self.lock();
        world.count("plans");
        world.note(|| {
            let groups: Vec<_> =
                plan.groups.iter().map(|group| (group.target, group.on_order, group.skip.is_some())).collect();
            let pending = plan.cluster.unschedulable_pods;
            format!(
                "plan: {pending} pending, (target, on order, skipped) {groups:?} {:?} {:?}",
                plan.repairs, plan.failures
            )
        });
        if plan.replacement.as_ref().is_some_and(|status| status.stage == ReplacementStage::Begun) {
            world.count("replacements");
        }
        let for_pods = plan.scale_ups.iter().filter(|scale_up| scale_up.cause == ScaleUpCause::PendingPods);
        let bought: Vec<_> = for_pods.map(|scale_up| (scale_up.group.clone(), scale_up.count())).collect();
        if !bought.is_empty() {
            world.check_purchase(plan.cluster.unschedulable_pods as usize, &bought);
        }
        let acts = !(plan.scale_ups.is_empty() && plan.removals.is_empty() && plan.placements.is_empty());
        if let Some(Err(fault)) = acts.then(|| checker::check(snapshot, &world.config, plan)) {
            world.violate(format!("the checker refuses a plan: {fault}"));
        }
    }

    fn happened(&self, happening: Happening) {
        self.lock().note(|| format!("{happening:?}").chars().take(400).collect());
    }

    /// A save takes a moment, so one that is followed by a kill is often lost.
    fn remember(&self, memory: &Memory, now: Time) {
        let mut world = self.lock();
        if world.now() >= world.faults.saves_fail_until && !(world.faults.kill_at_next_write && world.one_in(2)) {
            world.saved = Some((memory.clone(), now, world.now()));
        }
    }
}
