//! A cluster and a cloud in memory, on virtual time, in which the real controller runs.
//!
//! A [`World`] holds the truth: what the cluster and the cloud really contain, whatever the controller has been told.
//! A scenario fills one with [`Pool`]s and [`App`]s, puts it in a [`Sandbox`], and lets time pass a second at a time.
//! Between two seconds it may change anything, and switch [`Faults`] on and off. The same seed and the same scenario
//! give the same run.
//!
//! The sandbox judges nothing. It tells every [`Event`] to the witnesses that the scenario has added.

mod agenda;
mod cloud;
mod delay;
mod event;
mod faults;
mod handle;
mod kubernetes;
mod process;
mod world;

use std::{convert::Infallible, pin::Pin, sync::Arc, time::Duration};

pub use cloud::{
    Boot, Departure, Fate, Habits, Identity, Late, LatePart, Machine, Pool, RealNode, Request, StockOut, Write,
};
use cluster::Store;
pub use delay::Delay;
pub use event::{Event, Loss};
pub use faults::{ClockSkew, Faults, Mishap, WatchFault};
pub use handle::Handle;
pub use kubernetes::{Amount, App, ControlPlane, DISK_DRIVER, Picking, Tolerance};
use parking_lot::MutexGuard;
use tokio::runtime::{Builder, Runtime};
pub use world::World;

/// The cluster and the cloud move on once in this time. The controller's own timers are exact.
pub const STEP: Duration = Duration::from_secs(1);

/// A world with the controller running in it. It brings its own runtime, so it cannot be used from async code.
pub struct Sandbox {
    /// Declared first, so that its tasks are dropped while their runtime still exists.
    controller: Pin<Box<dyn Future<Output = Infallible>>>,
    handle: Handle,
    store: Arc<Store>,
    runtime: Runtime,
}

impl Sandbox {
    /// The controller starts in the first step, with the world's `config` and `settings`.
    pub fn new(world: World) -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let handle = runtime.block_on(async { Handle::new(world) });
        let store = Arc::new(Store::new(false));
        let controller = Box::pin(process::keep_running(handle.clone(), store.clone()));
        Ok(Self { controller, handle, store, runtime })
    }

    /// The guard must be dropped before time passes.
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.handle.lock_between_steps()
    }

    /// Lets the cluster and the cloud do what is due, and then runs the controller for one [`STEP`].
    pub fn step(&mut self) {
        self.runtime.block_on(async {
            {
                let mut world = self.handle.lock();
                world.step();
                world.feed_watches(&self.store);
            }
            tokio::select! {
                biased;
                () = tokio::time::sleep(STEP) => {}
                never = &mut self.controller => match never {},
            }
            // Locking brings the world's clock up to date for the scenario.
            drop(self.handle.lock());
        });
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.world().now() + time;
        while self.world().now() < end {
            self.step();
        }
    }
}
