//! Time, CPU and memory on a large cluster.

use std::time::{Duration, Instant};

use clap::Args;
use fastrand::Rng;
use model::{Group, Name, well_known::ZONE};
use provider_testkit::in_memory::InMemory;
use serde_json::json;
use testbed::{ControlPlane, objects, path_of};
use tokio::time::{interval, sleep};

use crate::{
    Field,
    autoscaler::Contender,
    cloud::{self, Cloud, amounts},
    crowd,
    figures::{Figures, median},
};

const TIERS: usize = 4;
const ZONES: [&str; 3] = ["a", "b", "c"];
/// Each workload has a pod on every node of one block, or on all but its light ones.
const BLOCK: usize = 50;
const LIGHT_IN_A_BLOCK: usize = 5;
const PODS_ON_A_NODE: usize = 30;
const PODS_ON_A_LIGHT_NODE: usize = 6;
/// Whole cores that pods can use on a new node, and on a light one.
const NEW_CORES: usize = 15;
const LIGHT_CORES: usize = 12;

#[derive(Args)]
pub struct Options {
    /// A multiple of 50
    #[arg(long, default_value_t = 1000, value_parser = whole_blocks)]
    nodes: usize,
    #[command(flatten)]
    field: Field,
}

fn whole_blocks(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|nodes: &usize| *nodes > 0 && nodes.is_multiple_of(BLOCK)).ok_or("write a multiple of 50")
}

/// The nodes are dealt to the groups in turn, and each tier has a group in each zone.
async fn large_cluster(nodes: usize) -> (ControlPlane, Vec<Group>) {
    let count = TIERS * ZONES.len();
    let group = |index: usize| {
        let mut group = cloud::group(&format!("g{index}"), 16_000, 64 << 10, 0);
        group.target = (index..nodes).step_by(count).count() as u32;
        let labels = &mut group.template.get_or_insert_default().labels;
        labels.insert("tier", format!("t{}", index % TIERS));
        labels.insert(ZONE, ZONES[index % ZONES.len()]);
        group
    };
    let groups: Vec<Group> = (0..count).map(group).collect();
    let plane = ControlPlane::start(testbed::Options::default()).await;
    for node in InMemory::new(groups.clone()).nodes() {
        plane.create(&objects::node_from(&node)).await;
    }
    for first in (0..nodes).step_by(BLOCK) {
        eprintln!("Filling nodes: {first} of {nodes}");
        for slot in 0..PODS_ON_A_NODE {
            let app = format!("app{slot}-{first}");
            let rules = match slot % 10 {
                0 => crowd::apart(&app),
                1 => crowd::spread(&app, ZONE, 2),
                _ => json!({}),
            };
            let hosts = (first..first + BLOCK).filter(|index| slot < PODS_ON_A_LIGHT_NODE || !is_light(*index));
            let names = hosts.map(|index| Some(Name::from(format!("g{}-{}", index % count, index / count + 1))));
            let template = crowd::template(&app, &amounts(500, 1024, 0, 0), rules);
            crowd::add_replicas(&plane, &app, template, names.collect()).await;
        }
    }
    (plane, groups)
}

fn is_light(node: usize) -> bool {
    node % BLOCK >= BLOCK - LIGHT_IN_A_BLOCK
}

pub async fn steady(Options { nodes, field }: Options) {
    let (plane, groups) = large_cluster(nodes).await;
    let run = async |contender: &Contender, seed| {
        let cloud = Cloud::start(&groups).await;
        let began = Instant::now();
        let mut autoscaler = contender.start(&plane, &cloud, &[]);
        autoscaler.until("a status that counts every node", async || crowd::status_counts(&plane, nodes).await).await;
        let start_up = began.elapsed().as_secs_f64();

        let (began, cpu, calls) = (Instant::now(), autoscaler.cpu_seconds(), cloud.server.calls().len());
        churn(&plane).await;
        let minutes = began.elapsed().as_secs_f64() / 60.0;
        let (cpu, calls) = (autoscaler.cpu_seconds() - cpu, cloud.server.calls().len() - calls);

        let mut random = Rng::with_seed(seed);
        let large_pods: Vec<_> = (0..7).map(|number| objects::pod(&format!("large-{number}"), "15", "1Gi")).collect();
        let mut reactions = Vec::new();
        for pod in &large_pods {
            sleep(Duration::from_millis(random.u64(2000..6000))).await;
            plane.create(pod).await;
            let (began, earlier) = (Instant::now(), cloud.orders().len());
            crowd::turn_down(&plane, pod).await;
            autoscaler.until("an order", async || cloud.orders().len() > earlier).await;
            reactions.push((cloud.orders()[earlier] - began).as_secs_f64());
        }
        let figures = vec![
            ("Seconds from an unschedulable pod to the order: median of 7", median(&reactions)),
            ("The slowest of those", reactions.iter().copied().fold(0.0, f64::max)),
            ("CPU seconds a minute", cpu / minutes),
            ("Peak memory in MiB", autoscaler.peak_mib()),
            ("Calls to the cloud a minute", calls as f64 / minutes),
            ("Seconds from the start to the first full status", start_up),
        ];
        drop(autoscaler);
        for pod in &large_pods {
            plane.delete(&path_of(pod)).await;
        }
        crowd::tidy(&plane).await;
        figures
    };
    field.measure(run).await;
}

/// For a minute, each second: a pod starts, eight change in a way that does not matter, and the first ends.
async fn churn(plane: &ControlPlane) {
    let mut ticks = interval(Duration::from_millis(100));
    for second in 0..60 {
        let mut brief = objects::pod(&format!("brief-{second}"), "100m", "64Mi");
        brief["spec"]["nodeName"] = format!("g{}-1", second % (TIERS * ZONES.len())).into();
        ticks.tick().await;
        plane.create(&brief).await;
        for number in 0..8 {
            ticks.tick().await;
            let path = format!("/api/v1/namespaces/default/pods/app{}-0-{number}", second % PODS_ON_A_NODE);
            plane.patch(&path, &json!({"metadata": {"annotations": {"churn": fastrand::u64(..).to_string()}}})).await;
        }
        ticks.tick().await;
        plane.delete(&format!("{}?gracePeriodSeconds=0", path_of(&brief))).await;
    }
}

pub async fn burst(Options { nodes, field }: Options) {
    let (plane, groups) = large_cluster(nodes).await;
    let mut random = Rng::with_seed(field.first_run);
    let mut cores = [0; TIERS];
    for index in 0..100 {
        let app = format!("new{index}");
        let (size, gib, replicas) = (random.usize(1..=4), 1 << random.u8(..4), nodes / 20);
        let mut rules = match index % 5 {
            0 => crowd::apart(&app),
            1 => crowd::spread(&app, ZONE, 1),
            _ => json!({}),
        };
        rules["nodeSelector"] = json!({"tier": format!("t{}", index % TIERS)});
        let template = crowd::template(&app, &amounts(size as i64 * 1000, gib << 10, 0, 0), rules);
        crowd::add_replicas(&plane, &app, template, vec![None; replicas]).await;
        cores[index % TIERS] += size * replicas;
    }
    for node in (0..nodes).filter(|node| is_light(*node)) {
        cores[node % TIERS] = cores[node % TIERS].saturating_sub(LIGHT_CORES);
    }
    let fewest_machines: usize = cores.iter().map(|cores| cores.div_ceil(NEW_CORES)).sum();
    let floor = fewest_machines as f64 * groups[0].price.unwrap_or_default();
    field.measure(async |contender, _| cold_start(&plane, &groups, contender, floor).await).await;
}

/// What is ordered for the pending pods until the orders stop, or for ten minutes from the first. No machine boots.
pub async fn cold_start(plane: &ControlPlane, groups: &[Group], contender: &Contender, floor: f64) -> Figures {
    let cloud = Cloud::start(groups).await;
    let (began, price_before) = (Instant::now(), cloud.price());
    let mut autoscaler = contender.start(plane, &cloud, &[]);
    autoscaler.until("an order", async || !cloud.orders().is_empty()).await;
    let first = cloud.orders()[0];
    let last = || cloud.orders().pop().unwrap_or(first);
    let is_finished = || last().elapsed() > Duration::from_secs(40).max(2 * (first - began));
    autoscaler.until("the last order", async || is_finished() || first.elapsed().as_secs() > 600).await;

    let over_floor = (cloud.price() - price_before) / floor;
    assert!(over_floor > 1.0 - 1e-9 || !is_finished(), "what was ordered cannot hold the pods: {over_floor}");
    let figures = vec![
        ("Seconds to the first order", (first - began).as_secs_f64()),
        ("Seconds to the last order", (last() - began).as_secs_f64()),
        ("Finished (1) or cut off (0)", f64::from(is_finished())),
        ("Orders", cloud.orders().len() as f64),
        ("Machines", cloud.machines_bought()),
        ("Price over the floor", over_floor),
        ("Peak memory in MiB", autoscaler.peak_mib()),
    ];
    drop(autoscaler);
    crowd::tidy(plane).await;
    figures
}
