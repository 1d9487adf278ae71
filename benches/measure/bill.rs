//! The bill and the evictions under the real scheduler, and how near a replay comes to them.

use std::{
    collections::BTreeSet,
    fs,
    path::PathBuf,
    pin::pin,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use clap::Args;
use fastrand::Rng;
use futures::StreamExt;
use model::{Group, Resources, well_known::HOSTNAME};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testbed::{Api, ControlPlane, Process, objects, until};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    Field,
    autoscaler::{Autoscaler, Contender},
    cloud::{self, Cloud, amounts},
    crowd,
    figures::Figures,
};

/// Timers of a few seconds, so that a run takes minutes.
const QUICK: [&str; 7] = [
    "--scan-interval=1s",
    "--scale-down-unneeded-time=3s",
    "--scale-down-delay-after-add=3s",
    "--scale-down-delay-after-delete=1s",
    "--scale-down-delay-after-failure=3s",
    "--unremovable-node-recheck-timeout=1s",
    "--node-delete-delay-after-taint=1s",
];
/// The bill counts as settled once nothing has happened for this long.
const QUIET: Duration = Duration::from_secs(30);
/// The pods of the workloads, without those of the DaemonSet.
const PODS: &str = "/api/v1/pods?labelSelector=app%21%3Dagent";

#[derive(Args)]
pub struct Options {
    /// One workload arrives each second, rather than all before the autoscaler starts
    #[arg(long)]
    gradual: bool,
    #[arg(long, default_value_t = 24, value_parser = clap::value_parser!(u32).range(1..))]
    workloads: u32,
    /// Records each run into this folder, and compares its replay with it. Each autoscaler must have those commands
    #[arg(long, value_name = "FOLDER")]
    replay: Option<PathBuf>,
    #[command(flatten)]
    field: Field,
}

struct Workload {
    name: String,
    millicores: i64,
    mib: i64,
    /// When it has grown, and when it has shrunk.
    replicas: [u32; 2],
}

fn draw_workload(index: u32, random: &mut Rng) -> Workload {
    let millicores = [250, 500, 1000, 1000, 2000, 3000][random.usize(..6)];
    let mib = millicores * (1024 << random.u8(..4)) / 1000;
    let grown = random.u32(4..=24);
    Workload { name: format!("app{index}"), millicores, mib, replicas: [grown, random.u32(1..=grown)] }
}

fn groups() -> Vec<Group> {
    let family = |(name, gib_a_core): (&'static str, i64)| {
        [4, 16, 32].map(|cores| cloud::group(&format!("{name}{cores}"), cores * 1000, (cores * gib_a_core) << 10, 0))
    };
    [("c", 2), ("m", 4), ("r", 8)].into_iter().flat_map(family).collect()
}

fn floor(workloads: &[Workload], stage: usize) -> f64 {
    let mut wanted = Resources::default();
    for workload in workloads {
        let count = i64::from(workload.replicas[stage]);
        wanted.add(&amounts(workload.millicores * count, workload.mib * count, 0, 0));
    }
    cloud::floor(&groups(), &wanted, &amounts(200, 256, 0, 0))
}

pub async fn measure(options: Options) {
    options.field.measure(async |contender, seed| run(&options, contender, seed).await).await;
}

async fn run(options: &Options, contender: &Contender, seed: u64) -> Figures {
    let mut random = Rng::with_seed(seed);
    let workloads: Vec<_> = (0..options.workloads).map(|index| draw_workload(index, &mut random)).collect();
    let first_pods: usize = workloads.iter().map(|workload| workload.replicas[0] as usize).sum();
    let plane = ControlPlane::start(testbed::Options::full()).await;
    let mut cloud = Cloud::start(&groups()).await;
    cloud.boot_machines(&plane, random);
    cloud::add_control_node(&plane).await;
    let critical = json!({"spec": {"template": {"spec": {"priorityClassName": "system-node-critical"}}}});
    plane.create(&objects::merged(objects::daemon_set("agent", "200m", "256Mi"), critical)).await;
    let uids = Arc::<Mutex<BTreeSet<String>>>::default();
    let _watch = JoinSet::from_iter([collect_uids(Api::clone(&plane), uids.clone())]);
    let evictions = || uids.lock().len().saturating_sub(first_pods) as f64;

    if !options.gradual {
        deploy(&plane, &workloads, Duration::ZERO).await;
        until("all pods turned down", async || plane.unschedulable_pods().await == first_pods).await;
    }
    let mut recorder = None;
    if let Some(folder) = &options.replay {
        recorder = Some(Recorder::start(contender, &plane, &cloud, folder.join(format!("run-{seed}.json"))).await);
    }
    let mut autoscaler = contender.start(&plane, &cloud, &QUICK);
    if options.gradual {
        deploy(&plane, &workloads, Duration::from_secs(1)).await;
    }
    settle(&mut autoscaler, &plane, &cloud, &uids).await;
    let mut figures = vec![
        ("Grown: price over the floor", cloud.price() / floor(&workloads, 0)),
        ("Grown: machines bought", cloud.machines_bought()),
        ("Grown: evictions", evictions()),
    ];
    for workload in &workloads {
        plane.scale(&workload.name, workload.replicas[1]).await;
    }
    settle(&mut autoscaler, &plane, &cloud, &uids).await;
    figures.extend([
        ("Shrunk: price over the floor", cloud.price() / floor(&workloads, 1)),
        ("Shrunk: machines bought in all", cloud.machines_bought()),
        ("Shrunk: evictions in all", evictions()),
    ]);

    if let Some(recorder) = recorder {
        let (bill, price, evictions) = (cloud.bill(), cloud.price(), evictions());
        let replayed = recorder.replay(contender).await;
        let number = |value: &Value| value.as_f64().expect("the replay lacks a figure");
        let last_sample = replayed["samples"].as_array().and_then(|samples| samples.last()).unwrap_or(&Value::Null);
        figures.extend([
            ("Replayed over real: the whole run's bill", number(&replayed["bill"]) / bill),
            ("Replayed over real: the last price", number(&last_sample["price"]) / price),
            ("Replayed: evictions in all", number(&replayed["evictions"])),
        ]);
        if evictions > 0.0 {
            figures.push(("Replayed over real: evictions", number(&replayed["evictions"]) / evictions));
        }
    }
    figures
}

/// Every sixth must spread over hosts.
async fn deploy(api: &Api, workloads: &[Workload], pause: Duration) {
    for (index, Workload { name, millicores, mib, replicas }) in workloads.iter().enumerate() {
        let deployment = objects::deployment(name, replicas[0], &format!("{millicores}m"), &format!("{mib}Mi"));
        let rules = if index % 6 == 0 { crowd::spread(name, HOSTNAME, 3) } else { json!({}) };
        api.create(&objects::merged(deployment, json!({"spec": {"template": {"spec": rules}}}))).await;
        sleep(pause).await;
    }
}

/// Each pod beyond the first ones replaces one that was evicted.
async fn collect_uids(api: Api, uids: Arc<Mutex<BTreeSet<String>>>) {
    loop {
        let request = http::Request::get(format!("{PODS}&watch=1")).body(Vec::new()).expect("a valid request");
        let mut events = pin!(api.client().request_events::<Value>(request).await.expect("cannot watch the pods"));
        while let Some(Ok(event)) = events.next().await {
            if let kube::core::WatchEvent::Added(pod) = event {
                uids.lock().insert(pod["metadata"]["uid"].to_string());
            }
        }
    }
}

/// Waits until no pod is pending, and neither the cloud nor the pods have changed for a while.
async fn settle(autoscaler: &mut Autoscaler, api: &Api, cloud: &Cloud, uids: &Mutex<BTreeSet<String>>) {
    let (mut last_counts, mut last_change) = ((0, 0), Instant::now());
    let is_settled = async || {
        sleep(Duration::from_secs(1)).await;
        let is_any_pending =
            !api.list(&format!("{PODS}&fieldSelector=status.phase%3DPending&limit=1")).await.is_empty();
        let counts = (cloud.machines.writes().len(), uids.lock().len());
        if std::mem::replace(&mut last_counts, counts) != counts || is_any_pending {
            last_change = Instant::now();
        }
        last_change.elapsed() > QUIET
    };
    autoscaler.until("a settled bill", is_settled).await;
}

struct Recorder {
    process: Process,
    file: PathBuf,
}

impl Recorder {
    /// Returns once the cluster's first state is written.
    async fn start(contender: &Contender, plane: &ControlPlane, cloud: &Cloud, file: PathBuf) -> Self {
        let emptied = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, ""));
        emptied.unwrap_or_else(|error| panic!("cannot write {}: {error}", file.display()));
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" > "$0""#]).arg(&file).arg(&contender.path).arg("record").args(QUICK);
        let mut process = Process::spawn(command.args(cloud.flags(plane)), &plane.folder().join("record.log"));
        let has_first_state = async || {
            assert_eq!(process.status(), None, "the recorder has ended");
            fs::read_to_string(&file).is_ok_and(|text| text.lines().count() > 1)
        };
        until("the recording's first state", has_first_state).await;
        Self { process, file }
    }

    /// Ends the recording, and returns the outcome of its replay under the run's own flags.
    async fn replay(mut self, contender: &Contender) -> Value {
        assert!(self.process.terminate().await.success(), "the recorder has failed");
        let file = format!("--filename={}", self.file.display());
        contender.ask(&[&["replay", &file, "--boot-time", cloud::MEAN_BOOT_TIME][..], &QUICK].concat())["runs"][0]
            .take()
    }
}
