//! A made-up day of a web shop, for `replay --example` and the benchmark.

use std::collections::BTreeMap;

use fastrand::Rng;
use model::{
    Group, Kind, Name, Resources, Template, Time,
    well_known::{CPU, MEMORY, PODS},
};
use serde_json::{Value, json, value::to_raw_value};

use crate::{
    Frame, Header, Recording,
    format::{FirstNode, Object, Workload, WorkloadId},
};

/// A Monday, at midnight in UTC.
const START: Time = Time::from_seconds(1_767_571_200);
const HOUR: u32 = 3600;
const DAY: u32 = 24 * HOUR;
/// How often a service's replicas follow its traffic.
const RESCALE: u32 = 600;
/// The traffic at each full hour, in percent of the peak.
const TRAFFIC: [u32; 25] =
    [35, 28, 25, 25, 25, 28, 38, 55, 72, 82, 86, 90, 96, 90, 84, 82, 84, 90, 98, 100, 92, 74, 56, 43, 35];

/// Each with its CPUs, GiB and price. The first has the nodes of the start.
const GROUPS: [(&str, i64, i64, f64); 4] = [
    ("general-8", 8, 32, 0.384),
    ("general-4", 4, 16, 0.192),
    ("compute-16", 16, 32, 0.68),
    ("memory-8", 8, 64, 0.504),
];
/// Each with its millicores, MiB and replicas at the peak.
const SERVICES: [(&str, i64, i64, u32); 10] = [
    ("web", 500, 1024, 60),
    ("api", 1000, 2048, 30),
    ("search", 1000, 8192, 10),
    ("cart", 250, 512, 24),
    ("checkout", 500, 2048, 12),
    ("images", 2000, 2048, 8),
    ("recommend", 1500, 6144, 8),
    ("mail", 100, 256, 6),
    ("admin", 250, 1024, 1),
    ("metrics", 1000, 8192, 1),
];

/// The day of this many shops in one cluster. Each needs about 20 nodes at its peak.
pub fn day(shops: u32) -> Recording {
    let mut script = Script { frames: BTreeMap::new(), last_id: 0, nodes: Vec::new(), random: Rng::with_seed(1) };
    script.frame(0).groups = GROUPS.into_iter().map(|group| group_of(group, shops)).collect();
    script.add_object(Kind::DaemonSet, "kube-system", "logs", json!({"template": {"spec": containers(100, 256)}}));
    for shop in 1..=shops {
        let namespace = format!("shop-{shop}");
        for service in SERVICES {
            script.add_service(&namespace, service);
        }
        let budget = json!({"selector": {"matchLabels": {"app": "api"}}, "maxUnavailable": "20%"});
        script.add_object(Kind::PodDisruptionBudget, &namespace, "api", budget);
        let minute = script.random.u32(..30) * 60;
        for hour in (1..24).step_by(4) {
            script.add_job(&namespace, &format!("export-{hour}"), hour * HOUR + minute);
        }
    }
    script.frame(DAY - 1);
    let notes = vec!["The example is a made-up day of a web shop, with made-up prices.".to_owned()];
    Recording { header: Header::new(START), frames: script.frames.into_values().collect(), notes }
}

fn group_of((id, cpus, gib, price): (&str, i64, i64, f64), shops: u32) -> Group {
    let allocatable = Resources::from_iter([(CPU, cpus * 1000 - 100), (MEMORY, (gib - 1) << 30), (PODS, 110)]);
    let template = Template { labels: [("pool", id)].into_iter().collect(), allocatable, ..Template::default() };
    Group { id: id.into(), max: 50 * shops, price: Some(price), template: Some(template), ..Group::default() }
}

fn containers(millicores: i64, mib: i64) -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": format!("{millicores}m"), "memory": format!("{mib}Mi")}}}]})
}

struct Script {
    frames: BTreeMap<u32, Frame>,
    last_id: WorkloadId,
    /// The first nodes, with the millicores and MiB that each has left.
    nodes: Vec<(Name, i64, i64)>,
    random: Rng,
}

impl Script {
    fn frame(&mut self, at: u32) -> &mut Frame {
        self.frames.entry(at).or_insert_with(|| Frame { at, ..Frame::default() })
    }

    fn add_object(&mut self, kind: Kind, namespace: &str, name: &str, spec: Value) {
        let object = json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
        self.frame(0).objects.push(Object { kind, object, admitted: None });
    }

    fn workload(&mut self, kind: Kind, namespace: &str, name: &str, spec: Value) -> Workload {
        let owner = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": name, "controller": true});
        let metadata =
            json!({"namespace": namespace, "name": name, "labels": {"app": name}, "ownerReferences": [owner]});
        self.last_id += 1;
        Workload::new(self.last_id, to_raw_value(&json!({"metadata": metadata, "spec": spec})).unwrap_or_default())
    }

    fn add_service(&mut self, namespace: &str, (name, millicores, mib, peak): (&str, i64, i64, u32)) {
        let mut workload = self.workload(Kind::ReplicaSet, namespace, name, containers(millicores, mib));
        let id = workload.id;
        let mut replicas = self.replicas_at(0, peak);
        for _ in 0..replicas {
            *workload.nodes.entry(self.seat(millicores, mib)).or_default() += 1;
        }
        self.frame(0).workloads.push(workload);
        self.frame(0).replicas.insert(id, replicas);
        for at in (self.random.u32(1..RESCALE)..DAY).step_by(RESCALE as usize) {
            let wanted = self.replicas_at(at, peak);
            if std::mem::replace(&mut replicas, wanted) != wanted {
                self.frame(at).replicas.insert(id, wanted);
            }
        }
    }

    fn replicas_at(&mut self, at: u32, peak: u32) -> u32 {
        let (hour, into_hour) = ((at / HOUR) as usize, at % HOUR);
        let percent = (TRAFFIC[hour] * (HOUR - into_hour) + TRAFFIC[hour + 1] * into_hour) / HOUR;
        (peak * (percent + self.random.u32(..5)).min(100)).div_ceil(100)
    }

    /// The first node that has room, or a new one.
    fn seat(&mut self, millicores: i64, mib: i64) -> Name {
        if let Some((name, free_cpu, free_mib)) =
            self.nodes.iter_mut().find(|node| node.1 >= millicores && node.2 >= mib)
        {
            *free_cpu -= millicores;
            *free_mib -= mib;
            return name.clone();
        }
        let Group { id, template, .. } = group_of(GROUPS[0], 1);
        let name = Name::from(format!("first-{}", self.nodes.len() + 1));
        self.nodes.push((name.clone(), 7000 - millicores, 28_000 - mib));
        let node = FirstNode {
            name: name.clone(),
            group: Some(id),
            node: template.unwrap_or_default(),
            ..FirstNode::default()
        };
        self.frame(0).nodes.push(node);
        name
    }

    fn add_job(&mut self, namespace: &str, name: &str, at: u32) {
        let workload = self.workload(Kind::Job, namespace, name, containers(2000, 4096));
        let id = workload.id;
        self.frame(at).workloads.push(workload);
        self.frame(at).replicas.insert(id, 10);
        self.frame(at + 1200).replicas.insert(id, 3);
        self.frame(at + 1800).replicas.insert(id, 0);
    }
}
