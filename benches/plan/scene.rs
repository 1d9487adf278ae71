//! Large generated clusters.

use std::sync::Arc;

use model::{decode::decode_value, well_known::*, *};
use planner::Config;
use serde_json::{Value, json};

pub const NOW: Time = Time::from_seconds(1_800_000_000);
/// Workloads are spread over blocks of this many nodes.
const BLOCK: usize = 50;

pub struct Scene {
    pub snapshot: Snapshot,
    pub config: Config,
    pub random: fastrand::Rng,
    interner: Interner,
}

pub fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}

pub fn anti_affinity(app: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

pub fn zone_spread(app: &str) -> Value {
    let selector = json!({"matchLabels": {"app": app}});
    json!({"topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": ZONE, "labelSelector": selector}]})
}

/// Of every ten workloads one has anti-affinity and one is spread over zones.
pub fn usual_rules(app: &str, index: usize) -> Value {
    match index % 10 {
        0 => anti_affinity(app),
        1 => zone_spread(app),
        _ => json!({}),
    }
}

impl Scene {
    /// Empty nodes of 16 to 64 cores, shared among groups in three zones.
    pub fn new(nodes: usize, groups: usize) -> Self {
        let mut config = Config::default();
        (config.scale_up.max_nodes_per_request, config.limits.cores.max) = (None, i64::MAX);
        config.limits.memory_gib.max = i64::MAX;
        let mut scene = Self {
            snapshot: Snapshot::default(),
            config,
            random: fastrand::Rng::with_seed(1),
            interner: Interner::default(),
        };
        for index in 0..groups {
            let (cores, gib) = (16 + 16 * (index as i64 / 12 % 4), 64 + 32 * (index as i64 / 3 % 4));
            let allocatable: Resources =
                [(CPU, cores * 1000 - 100), (MEMORY, gib << 30), (PODS, 110)].into_iter().collect();
            let labels: Labels =
                [(ZONE, format!("zone-{}", index % 3)), ("pool", format!("group-{index}"))].into_iter().collect();
            let mut instances = Vec::new();
            for name in (index..nodes).step_by(groups).map(node_name) {
                let (id, mut labels) = (format!("cloud://{name}"), labels.clone());
                labels.insert(HOSTNAME, name.as_str());
                let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
                let metadata = json!({"name": name, "labels": labels});
                scene.add(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"providerID": id}, "status": status}));
                instances.push(Instance { id: id.into(), ..Instance::default() });
            }
            let (id, target) = (format!("group-{index}").into(), instances.len() as u32);
            let template = Some(Template { labels, allocatable, ..Template::default() });
            let group = Group { id, max: 100_000, target, instances, template, read_at: NOW, ..Group::default() };
            scene.snapshot.cloud.groups.push(Arc::new(group));
        }
        scene
    }

    pub fn add(&mut self, object: Value) {
        self.snapshot.cluster.apply(decode_value(&object, &mut self.interner).expect("a known kind"));
    }

    /// A ReplicaSet, with a pod on each node named and a pending one for each `None`.
    pub fn add_app(
        &mut self,
        app: &str,
        (millicores, mib): (u32, u32),
        mut spec: Value,
        nodes: impl Iterator<Item = Option<usize>>,
    ) {
        self.add(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": app}}));
        spec["containers"] =
            json!([{"resources": {"requests": {"cpu": format!("{millicores}m"), "memory": format!("{mib}Mi")}}}]);
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": true});
        let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let metadata = json!({"labels": {"app": app}, "ownerReferences": [owner]});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"conditions": [refused]}});
        for (index, node) in nodes.enumerate() {
            (pod["metadata"]["name"], pod["spec"]["nodeName"]) =
                (format!("{app}-{index}").into(), node.map(node_name).into());
            self.add(pod.clone());
        }
    }

    /// Puts 30 pods on each node, but only six on every `light`th.
    pub fn fill(mut self, millicores: u32, light: usize, rules: fn(&str, usize) -> Value) -> Self {
        let nodes = self.snapshot.cluster.nodes.len();
        for (first, slot) in (0..nodes).step_by(BLOCK).flat_map(|first| (0..30).map(move |slot| (first, slot))) {
            let app = format!("app-{first}-{slot}");
            let hosts = (first..nodes.min(first + BLOCK)).filter(|node| slot < 6 || (node + 1) % light != 0);
            self.add_app(&app, (millicores, 1024), rules(&app, slot), hosts.map(Some));
        }
        self
    }

    /// Adds workloads of `replicas` pending pods each, in sizes from 250m to 4 cores.
    pub fn pend(mut self, apps: usize, replicas: usize, rules: fn(&str, usize) -> Value) -> Self {
        for index in 0..apps {
            let app = format!("new-{index}");
            let size = if replicas == 1 {
                (self.random.u32(250..4000), self.random.u32(256..16_384))
            } else {
                (250 << self.random.u32(..5), 512 << self.random.u32(..5))
            };
            self.add_app(&app, size, rules(&app, index), std::iter::repeat_n(None, replicas));
        }
        self
    }
}
