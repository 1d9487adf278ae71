//! Decides when to plan, and carries plans out.
//!
//! All of it runs as one task, so the memory is never shared between threads, and dropping that task stops every
//! drain and request at once. [`Controller::run`] builds the parts, and gives each only what it needs.

mod answers;
mod clock;
mod cloud;
mod cloud_cache;
mod consultation;
mod decisions;
mod health;
mod histograms;
mod increase;
mod kubernetes;
mod marks;
mod monitor;
mod observer;
mod pause;
mod publisher;
mod removal;
mod repairs;
mod restarts;
mod retry;
mod scans;
mod server;
mod settings;
mod state;
mod steering;

use std::{convert::Infallible, sync::Arc};

use cluster::{KubernetesApi, Store};
pub use health::{HealthLimits, MissingPermission};
use model::Time;
pub use monitor::Monitor;
pub use observer::Observer;
use planner::{Config, Memory};
use provider::{ExternalExpander, Provider};
pub use publisher::{Publisher, PublisherOptions};
pub use server::serve;
pub use settings::{DrainSettings, Settings};

use crate::{
    answers::Answerer,
    clock::Clock,
    cloud::CloudAccess,
    consultation::Consultant,
    decisions::{Decider, Executor, Wakeups},
    increase::Increaser,
    kubernetes::ClusterAccess,
    pause::PauseWatch,
    removal::{Drainer, Remover},
    repairs::{GroupRepairer, NodeRepairer},
    scans::Scanner,
    state::State,
    steering::Steerer,
};

/// The controller and all that it acts on. The store must have been listed once.
pub struct Controller {
    pub config: Config,
    pub settings: Settings,
    pub store: Arc<Store>,
    pub api: Arc<dyn KubernetesApi>,
    pub provider: Arc<dyn Provider>,
    pub observer: Arc<dyn Observer>,
    /// The time of day. It may jump.
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
    /// Asked before every write. `false` means that another process may be leading.
    pub may_act: Box<dyn Fn() -> bool + Send + Sync>,
}

/// Why a write was not sent when [`Controller::may_act`] said no.
const NOT_LEADING: &str = "this process is no longer sure that it leads";

impl Controller {
    /// Runs until it is dropped, which stops all its work. Planning blocks the calling thread, so in production
    /// this is the future of `block_on`, and watches and the Lease run on a worker thread.
    pub async fn run(self, memory: Memory) -> Infallible {
        self.run_with_expander(memory, None).await
    }

    /// Like [`Controller::run`], with the server for [`planner::Expander::Grpc`].
    pub async fn run_with_expander(
        mut self,
        memory: Memory,
        expander: Option<Arc<dyn ExternalExpander>>,
    ) -> Infallible {
        self.config.evictions = self.settings.drain.eviction_rules();
        let config = &self.config;
        let settings = &self.settings;
        let store = &*self.store;
        let observer = &*self.observer;

        let state = &State::new(memory, Clock::new(&*self.clock), observer);
        let cluster = ClusterAccess::new(store, &*self.api, &*self.may_act);
        let pause = PauseWatch { store, state };
        let cloud = &CloudAccess::new(self.provider.clone(), state, &*self.may_act, pause);
        let wakeups = &Wakeups::default();

        let node_repairer = &NodeRepairer::new(settings, state, cluster, observer);
        let drainer = Drainer { config, settings: &settings.drain, state, cluster, pause, observer };
        let executor = Executor {
            state,
            increaser: Increaser { config, state, cloud, wakeups, observer },
            remover: Remover::new(drainer, cloud, node_repairer),
            group_repairer: GroupRepairer { config, state, cluster, cloud, observer },
            node_repairer,
            steerer: Steerer::new(cluster, wakeups),
            answerer: Answerer::new(cluster),
        };
        let scanner = Scanner { interval: config.scan_interval, settings, state, store, cloud, wakeups, observer };
        let consultant = &Consultant::new(expander.as_deref(), state, wakeups);
        Decider { consultant, config, settings, state, store, pause, wakeups, observer }.run(&scanner, &executor).await
    }
}
