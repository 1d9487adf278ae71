//! The life of the controller's process: serve HTTP, win the Lease, list the cluster, run, and hand over.

mod role;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap, convert::Infallible, future::pending, io, process::ExitCode, sync::Arc, time::Duration,
};

use anyhow::{Context, anyhow};
use cluster::{BufferController, Client, Events, Lease, LeaseOptions, StatusWriter, Store, Watches};
use controller::{Controller, Monitor, Publisher, PublisherOptions};
use model::Kind;
use planner::{Config, Memory};
use provider::{ExternalExpander, Provider};
use report::{HISTORY_KEY, History, SETTINGS_KEY, STATE_KEY};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::{JoinHandle, JoinSet},
    time::Instant,
};
use tracing::{Level, info, warn};

use crate::{
    flags::{Flags, Given},
    logging, now, providers,
    running::RecordedSettings,
    settings::Invalid,
};

const STANDBY_PROBE_INTERVAL: Duration = Duration::from_secs(10);
const STATUS_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// An upgrade may start the pod before it has replaced the role.
const DENIALS_ARE_RETRIED: Duration = Duration::from_secs(10);

/// What has to be wound up at the exit.
#[derive(Default)]
struct Duties {
    events: Option<Events>,
    lease: Option<Arc<Lease>>,
    publisher: Option<Arc<Publisher>>,
}

pub async fn run(given: &Given, stray_words: &[String]) -> anyhow::Result<ExitCode> {
    let mut flags = Flags::new(given)?;
    logging::start(&flags, Level::INFO)?;
    for warning in flags.warnings(given) {
        warn!("{warning}");
    }
    for word in stray_words.iter().filter(|word| !word.ends_with(crate::command_line::NAME)) {
        warn!("The word {word:?} belongs to no flag, and is ignored. A bool's value needs '=', as in --flag=false.");
    }
    if let Some(path) = flags.forget_missing_kubeconfig() {
        warn!("The kubeconfig {} does not exist, so the pod's service account is used.", path.display());
    }

    let mut duties = Duties::default();
    let stop = stop_signal()?;
    tokio::select! {
        Err(error) = work(given, &flags, &mut duties) => return Err(error),
        name = stop => info!("Stopping on {name}"),
    }
    // All work has been dropped, so the next leader may begin as soon as it can read our last state.
    if let Some(publisher) = duties.publisher {
        publisher.flush().await;
    }
    if let Some(lease) = duties.lease {
        lease.release().await;
        if let Some(events) = duties.events {
            events.flush().await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Ends only on bad configuration, when the Lease is lost, or when a background task has died. Without one of those
/// the process would go on half blind or half mute, and look healthy. A new one starts whole.
async fn work(given: &Given, flags: &Flags, duties: &mut Duties) -> anyhow::Result<Infallible> {
    let mut config = flags.whole_config()?;
    config.scale_up.seed = std::process::id().into();
    let settings = flags.controller_settings()?;
    let scheduler = flags.scheduler_config()?;
    scheduler.warnings.iter().for_each(|warning| warn!("{warning}"));
    let recorded_settings = RecordedSettings::write(given, flags)?;
    let lease_options = flags.lease_options()?;
    let expander = flags.grpc_expander()?;
    let provider = providers::connect(flags).await?.ok_or_else(|| {
        Invalid(format!("--cloud-provider is missing: choose {}. For the commands, see --help.", providers::names()))
    })?;
    let client = flags.connection().connect().await?;

    let monitor = Monitor::new(flags.health_limits());
    let store = Arc::new(Store::new(!config.pods.bypassed_schedulers.is_empty()));
    store.update(|cluster| {
        cluster.schedulers = scheduler.profiles;
        model::Change::None
    });
    monitor.follow(store.clone());
    let server = start_server(flags, &client, monitor.clone()).await?;
    let events = (!flags.dry_run).then(|| Events::start(&client, flags.event_options()));
    duties.events = events.clone();

    let parts = Parts {
        config,
        settings,
        recorded_settings,
        provider,
        expander,
        client: client.clone(),
        monitor: monitor.clone(),
        store,
    };
    tokio::select! {
        _ = server => Err(died("the HTTP server")),
        () = if_any(events.as_ref().map(Events::died)) => Err(died("the writer of events")),
        never = role::report_what_is_missing(flags, &client, &monitor) => Ok(never),
        outcome = win_and_lead(flags, parts, lease_options, duties) => outcome,
    }
}

/// What a standby has ready for the time when it leads.
struct Parts {
    config: Config,
    settings: controller::Settings,
    recorded_settings: String,
    provider: Arc<dyn Provider>,
    expander: Option<Arc<dyn ExternalExpander>>,
    client: Client,
    monitor: Arc<Monitor>,
    store: Arc<Store>,
}

async fn start_server(
    flags: &Flags,
    client: &Client,
    monitor: Arc<Monitor>,
) -> anyhow::Result<JoinHandle<io::Result<()>>> {
    let listener = listen(&flags.address).await.with_context(|| format!("--address={}", flags.address))?;
    let address = listener.local_addr()?;
    let api_server = client.server().to_owned();
    Ok(tokio::spawn(async move {
        let version = env!("CARGO_PKG_VERSION");
        info!("Cluster autoscaler {version} for {api_server}, with /metrics and /health-check on {address}");
        controller::serve(listener, monitor).await
    }))
}

async fn win_and_lead(
    flags: &Flags,
    parts: Parts,
    lease_options: Option<LeaseOptions>,
    duties: &mut Duties,
) -> anyhow::Result<Infallible> {
    if let Some(options) = lease_options
        && let Some(events) = duties.events.clone()
    {
        duties.lease = Some(Arc::new(stand_by(&parts.client, options, events, &parts.store).await?));
    }
    let lease = duties.lease.clone();
    let watches = Watches::start(&parts.client, parts.store.clone(), flags.selection());
    let lead = async {
        watches.listed().await;
        lead(flags, parts, duties).await
    };
    tokio::select! {
        biased;
        cause = if_any(lease.as_deref().map(Lease::lost)) => Err(anyhow!("lost the leadership: {cause}")),
        kind = watches.died() => Err(died(&format!("the watch of {}", kind.plural()))),
        outcome = lead => outcome,
    }
}

/// Runs the controller. The store must have been listed.
async fn lead(flags: &Flags, parts: Parts, duties: &mut Duties) -> anyhow::Result<Infallible> {
    let Parts { config, settings, recorded_settings, provider, expander, client, monitor, store } = parts;
    let status = flags.status_config_map(&client);
    // In a dry run, the ConfigMap belongs to the autoscaler that acts.
    let owns_status = flags.write_status_configmap && !flags.dry_run;
    let denials_end = Instant::now() + if owns_status { DENIALS_ARE_RETRIED } else { Duration::ZERO };
    store.set_pause(until_answered(denials_end, || status.read_pause()).await.unwrap_or_default());
    let mut memory = Memory::default();
    let mut history = None;
    if owns_status {
        match until_answered(denials_end, || status.read()).await.map(Option::unwrap_or_default) {
            Ok(data) => {
                history = Some(History::parse(data.get(HISTORY_KEY).map_or("", String::as_str)));
                memory = saved_memory(&data);
            }
            Err(error) => warn!("Timers start from zero, and this process adds nothing to the history: {error}"),
        }
    }
    let status_writer = owns_status.then(|| status.writer());
    let options = PublisherOptions {
        status_format: flags.status_format,
        per_group_metrics: flags.emit_per_nodegroup_metrics,
        dry_run: flags.dry_run,
        events: duties.events.clone(),
        status: status_writer.clone(),
    };
    let publisher = Publisher::with_history(options, history, &config, provider.clone(), monitor.clone(), now())?;
    duties.publisher = Some(publisher.clone());
    if let Some(writer) = &status_writer {
        writer.write([(SETTINGS_KEY, recorded_settings)]);
    }
    let mut pause_follower = JoinSet::new();
    let paused_store = store.clone();
    pause_follower.spawn(async move { status.follow_pause(&paused_store).await });
    let lease = duties.lease.clone();
    let may_act = move || lease.as_ref().is_none_or(|lease| lease.is_held());
    let buffers = (flags.capacity_buffer_controller_enabled && !flags.dry_run).then(|| BufferController {
        client: client.clone(),
        store: store.clone(),
        admits_templates: flags.capacity_buffer_pod_dry_run_enabled,
        may_act: Box::new(may_act.clone()),
    });
    let controller = Controller {
        config,
        settings,
        store,
        api: Arc::new(client),
        provider: provider::with_deadlines(provider, move |call, took, kind| monitor.provider_called(call, took, kind)),
        observer: publisher.clone(),
        clock: Box::new(now),
        may_act: Box::new(may_act),
    };
    tokio::select! {
        biased;
        () = publisher.died() => Err(died("the publisher of reports")),
        () = if_any(status_writer.as_ref().map(StatusWriter::died)) => Err(died("the writer of the status")),
        never = if_any(buffers.map(BufferController::run)) => Ok(never),
        _ = pause_follower.join_next() => Err(died("the reader of the pause")),
        never = controller.run_with_expander(memory, expander) => Ok(never),
    }
}

fn died(task: &str) -> anyhow::Error {
    anyhow!("{task} has died, which is a bug; stopping, so that a new process can take over")
}

/// Waits for the future, or for ever if there is none.
async fn if_any<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

/// Listens from now on, although the future is polled only later.
pub fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
            _ = quit.recv() => "SIGQUIT",
        }
    })
}

/// As in Go, an address without a host means every interface, with IPv6 where the machine has it.
async fn listen(address: &str) -> io::Result<TcpListener> {
    if !address.starts_with(':') {
        return TcpListener::bind(address).await;
    }
    match TcpListener::bind(format!("[::]{address}")).await {
        Ok(listener) => Ok(listener),
        Err(_) => TcpListener::bind(format!("0.0.0.0{address}")).await,
    }
}

/// Waits for the Lease. No watch runs yet, so a probe tells `/health-check` whether the API server can be reached.
async fn stand_by(client: &Client, options: LeaseOptions, events: Events, store: &Store) -> Result<Lease, Invalid> {
    let probe = async {
        loop {
            let failure = client.get("/version").await.err().filter(|error| !error.is_forbidden());
            store.set_trouble(Kind::Node, failure.map(|error| error.message));
            tokio::time::sleep(STANDBY_PROBE_INTERVAL).await;
        }
    };
    let lease = tokio::select! {
        lease = Lease::acquire(client, options, events) => lease.map_err(Invalid),
        never = probe => never,
    };
    store.set_trouble(Kind::Node, None);
    lease
}

/// Reads the status ConfigMap until the API server answers. To begin without an answer would be to ignore a pause.
/// A denial counts as an answer from `denials_end` on, since a role need not allow the read at all.
async fn until_answered<T, F>(denials_end: Instant, read: impl Fn() -> F) -> Result<T, cluster::Error>
where
    F: Future<Output = Result<T, cluster::Error>>,
{
    loop {
        match read().await {
            Err(error) if error.is_transient() || error.code == Some(401) || Instant::now() < denials_end => {
                warn!("Nothing is done until the status ConfigMap can be read: {error}")
            }
            outcome => return outcome,
        }
        tokio::time::sleep(STATUS_RETRY_PAUSE).await;
    }
}

/// Safety never rests on the saved state, so trouble with it only costs the timers.
fn saved_memory(data: &BTreeMap<String, String>) -> Memory {
    let Some(text) = data.get(STATE_KEY) else { return Memory::default() };
    Memory::restore(text, now()).unwrap_or_else(|cause| {
        warn!("Timers start from zero, as the saved state cannot be read: {cause}");
        Memory::default()
    })
}
