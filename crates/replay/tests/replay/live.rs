//! A cluster that a test edits by hand, with a recorder on it.

use std::{sync::Arc, time::Duration};

use model::{
    Cloud, Cluster, Group, Instance, Interner, Kind, NodeMatch, Snapshot, Time,
    decode::{Decoded, decode},
};
use planner::{Config, Memory};
use replay::{Header, Recorder, Recording, Setup};
use report::Outcome;
use serde_json::{Value, json};

const START: Time = Time::from_seconds(1_767_571_200);

pub struct Live {
    cluster: Cluster,
    interner: Interner,
    recorder: Recorder,
    second: u32,
    pub text: String,
}

impl Live {
    /// The group `a` has these nodes of 4 CPUs, each in a zone of its name, at 3.6 an hour.
    pub fn with_nodes(names: &[&str]) -> Self {
        let text = format!("{}\n", json!(Header::new(START)));
        let mut live = Self {
            cluster: Cluster::default(),
            interner: Interner::default(),
            recorder: Recorder::default(),
            second: 0,
            text,
        };
        for name in names {
            live.put(Kind::Node, node(name));
        }
        let instance = |name: &&str| Instance {
            id: (*name).into(),
            node: NodeMatch::Named((*name).into()),
            ..Instance::default()
        };
        let instances: Vec<_> = names.iter().map(instance).collect();
        let target = names.len() as u32;
        let group =
            Group { id: "a".into(), max: 9, target, instances, price: Some(3.6), read_at: START, ..Group::default() };
        let cloud = Cloud { groups: vec![Arc::new(group)], ..Cloud::default() };
        let snapshot = Snapshot { cluster: live.cluster.clone(), cloud };
        let plan = planner::plan(&snapshot, &mut Memory::default(), &Config::default(), START);
        live.recorder.note_groups(&snapshot.cloud, &plan.groups);
        live
    }

    pub fn delete_group(&mut self) {
        self.recorder.close_missing_groups(&Cloud::default());
    }

    fn decode(&mut self, kind: Kind, object: &Value) -> Decoded {
        let json = object.to_string();
        let decoded = decode(kind, &json, &mut self.interner);
        assert_eq!(decoded.flaw, None);
        self.recorder.note(&decoded, &json);
        decoded
    }

    pub fn put(&mut self, kind: Kind, object: Value) {
        let decoded = self.decode(kind, &object);
        self.cluster.apply(decoded);
    }

    pub fn delete(&mut self, kind: Kind, object: Value) {
        let decoded = self.decode(kind, &object);
        self.cluster.delete(decoded);
    }

    /// A controller, and a pod of it on each of the nodes. An empty name stands for no node.
    pub fn run(&mut self, kind: Kind, name: &str, cpu: &str, nodes: &[&str]) {
        self.put(kind, json!({"metadata": {"name": name}, "spec": {"replicas": nodes.len()}}));
        for (number, node) in nodes.iter().enumerate() {
            self.put(Kind::Pod, pod(kind, name, number, cpu, node));
        }
    }

    /// Takes one sample, and returns its frame.
    pub fn sample(&mut self) -> Value {
        let frame = self.recorder.sample(self.second, &self.cluster);
        self.second += 1;
        self.text.extend(frame.iter().map(|frame| format!("{}\n", json!(frame))));
        json!(frame)
    }

    pub fn pass(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.sample();
        }
    }

    pub fn recording(&self) -> Recording {
        Recording::read(format!("{}{}", self.text, json!(self.recorder.finish())).as_bytes()).expect("it opens")
    }

    pub fn play(&self) -> Outcome {
        play(&self.recording(), |_| {})
    }
}

/// With a minute to boot, and a minute for which a node must be unneeded.
pub fn play(recording: &Recording, adjust: impl FnOnce(&mut Config)) -> Outcome {
    let minute = Duration::from_secs(60);
    let mut config = Config::default();
    config.scale_down.unneeded_time = minute;
    config.scale_down.delay_after_add = minute;
    adjust(&mut config);
    let setup =
        Setup { config, settings: Default::default(), boot_time: minute, seed: 0, searches_at_every_scan: false };
    replay::play(recording, setup, |_| {}).expect("a runtime")
}

pub fn node(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"zone": name}},
        "status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// An owner named `web-h1` is a ReplicaSet of the Deployment `web`.
pub fn pod(kind: Kind, owner: &str, number: usize, cpu: &str, node: &str) -> Value {
    let name = format!("{owner}-{number}");
    let (app, hash) = owner.split_once('-').unwrap_or((owner, "none"));
    let reference = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": owner, "controller": true});
    json!({
        "metadata": {"name": name, "uid": name, "labels": {"app": app, "pod-template-hash": hash}, "ownerReferences": [reference]},
        "spec": {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": cpu}}}]},
    })
}
