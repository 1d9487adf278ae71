//! Buying for all pods of a production trace at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use clap::Args;
use model::{Group, Resources, well_known::PODS};
use serde_json::{Value, json};
use testbed::{ControlPlane, objects};

use crate::{
    Field,
    autoscaler::Contender,
    cloud::{self, amounts},
    crowd, speed,
};

/// Millicores, MiB and GPUs. A share of a GPU counts as a whole one.
type Size = [i64; 3];

#[derive(Args)]
pub struct Options {
    /// A CSV file with the columns cpu_milli, memory_mib and num_gpu
    #[arg(long, value_name = "FILE", value_parser = |path: &str| read_sizes(path.as_ref(), "num_gpu"))]
    pods: BTreeMap<Size, usize>,
    /// A CSV file with the columns cpu_milli, memory_mib and gpu. Each size becomes a group
    #[arg(long, value_name = "FILE", value_parser = |path: &str| read_sizes(path.as_ref(), "gpu"))]
    machines: BTreeMap<Size, usize>,
    /// Takes each pod this many times
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    times: u16,
    #[command(flatten)]
    field: Field,
}

/// How many rows have each size.
fn read_sizes(path: &Path, gpu_column: &str) -> Result<BTreeMap<Size, usize>, String> {
    let mut sizes = BTreeMap::new();
    for (index, row) in csv::Reader::from_path(path).map_err(|error| error.to_string())?.deserialize().enumerate() {
        let row: BTreeMap<String, String> = row.map_err(|error| error.to_string())?;
        let number = |column: &str| {
            let number = row.get(column).and_then(|text| text.parse::<u32>().ok());
            number.map(i64::from).ok_or_else(|| format!("line {}: {column} is not a whole number", index + 2))
        };
        *sizes.entry([number("cpu_milli")?, number("memory_mib")?, number(gpu_column)?]).or_default() += 1;
    }
    if sizes.is_empty() { Err("it has no rows".to_owned()) } else { Ok(sizes) }
}

impl Options {
    fn groups(&self) -> Vec<Group> {
        let group = |&[cpu, mib, gpus]: &Size| cloud::group(&format!("c{cpu}m{mib}g{gpus}"), cpu, mib, gpus);
        self.machines.keys().map(group).collect()
    }

    /// Each with its name, its pods' requests and their number.
    fn workloads(&self) -> impl Iterator<Item = (String, Resources, usize)> {
        self.pods.iter().enumerate().map(|(index, (&[cpu, mib, gpus], count))| {
            (format!("job{index}"), amounts(cpu, mib, gpus, 0), count * usize::from(self.times))
        })
    }

    fn floor(&self) -> f64 {
        let mut wanted = Resources::default();
        for (_, requests, count) in self.workloads() {
            (0..count).for_each(|_| wanted.add(&requests));
        }
        cloud::floor(&self.groups(), &wanted, &Resources::default())
    }
}

pub async fn order(options: Options) {
    let plane = ControlPlane::start(testbed::Options::default()).await;
    cloud::add_control_node(&plane).await;
    for (app, requests, count) in options.workloads() {
        crowd::add_replicas(&plane, &app, crowd::template(&app, &requests, json!({})), vec![None; count]).await;
    }
    let (groups, floor) = (options.groups(), options.floor());
    options.field.measure(async |contender, _| speed::cold_start(&plane, &groups, contender, floor).await).await;
}

pub async fn plan(options: Options) {
    let groups = options.groups();
    let mut pods = BTreeMap::new();
    let mut items = Vec::new();
    for (app, requests, count) in options.workloads() {
        let spec = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}});
        for name in (0..count).map(|number| format!("{app}-{number}")) {
            items.push(objects::namespaced("v1", "Pod", &name, spec.clone()));
            pods.insert(format!("default/{name}"), requests.clone());
        }
    }
    let specs = groups.iter().map(|group| {
        json!({"id": group.id, "max": 100_000, "price": group.price, "template": {"allocatable": cloud::room(group)}})
    });
    let folder = tempfile::tempdir().expect("cannot make a temporary folder");
    let write = |name: &str, document: Value| -> PathBuf {
        fs::write(folder.path().join(name), document.to_string()).expect("cannot write a file");
        folder.path().join(name)
    };
    let pods_file = write("pods.json", json!({"apiVersion": "v1", "kind": "List", "items": items}));
    let groups_file = write("groups.json", json!({"nodeGroups": specs.collect::<Vec<_>>()}));
    let files = [format!("--filename={}", pods_file.display()), format!("--node-groups={}", groups_file.display())];

    let run = async |contender: &Contender, _| {
        let began = Instant::now();
        let plan = contender.ask(&[
            "simulate",
            &files[0],
            &files[1],
            "--cores-total=0:100000000",
            "--memory-total=0:1000000000",
        ]);
        let seconds = began.elapsed().as_secs_f64();
        vec![("Price over the floor", checked_price(&plan, &groups, &pods) / options.floor()), ("Seconds", seconds)]
    };
    options.field.measure(run).await;
}

/// The price of the machines that a plan fills, after a check that it places each pod once, where there is room.
fn checked_price(plan: &Value, groups: &[Group], pods: &BTreeMap<String, Resources>) -> f64 {
    let mut unplaced: BTreeSet<&str> = pods.keys().map(String::as_str).collect();
    let mut loads = BTreeMap::<(&str, String), Resources>::new();
    for placement in plan["placements"].as_array().expect("the plan has no placements") {
        let [pod, group] = ["pod", "group"].map(|field| placement[field].as_str().unwrap_or_default());
        assert!(unplaced.remove(pod), "{pod} is placed twice");
        let load = loads.entry((group, placement["node"].to_string())).or_default();
        load.add(&pods[pod]);
        load.set(PODS, load.get(PODS) + 1);
    }
    assert!(unplaced.is_empty(), "{} pods are not placed", unplaced.len());
    let price = |((id, node), load): (&(&str, String), &Resources)| {
        let group = groups.iter().find(|group| &*group.id == *id).expect("the plan has an unknown group");
        assert!(load.iter().all(|(name, amount)| amount <= cloud::room(group).get(name)), "{node} is overfull");
        group.price.unwrap_or_default()
    };
    loads.iter().map(price).sum()
}
