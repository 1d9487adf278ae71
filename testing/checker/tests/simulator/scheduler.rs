//! Asks the real kube-scheduler.
//!
//! An extender gets the nodes that passed every filter and turns each down by name. So nothing is ever bound, and
//! one attempt's failure message holds a verdict for every node. A scheduler is started anew for each cluster, once
//! all its objects are stored: it fills its caches before its first attempt, so it cannot miss one.

use std::{collections::BTreeMap, process::Command};

use axum::{Json, Router, routing::post};
use futures::future::join_all;
use serde_json::{Value, json};
use testbed::{ControlPlane, Options, Process, kubernetes_bin, kubernetes_minor, objects::merged, path_of, until_some};
use tokio::net::TcpListener;

use crate::{
    answers::{FITS, Scenario},
    generate::{Features, PROBE, SCHEDULER_CONFIG, namespaces},
};

/// What 1.36 has, but off.
const LATER_GATES: [&str; 3] =
    ["TaintTolerationComparisonOperators", "UserNamespacesHostNetworkSupport", "VolumeLimitScaling"];

pub struct Scheduler {
    plane: ControlPlane,
    flags: Vec<String>,
    extender_url: String,
}

async fn turn_down(Json(request): Json<Value>) -> Json<Value> {
    let feasible = request["NodeNames"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let failed: BTreeMap<&str, String> = feasible.map(|node| (node, format!("{FITS}{node}"))).collect();
    Json(json!({"NodeNames": [], "FailedAndUnresolvableNodes": failed}))
}

fn gates(features: Features) -> Vec<String> {
    let gates = [
        ("DRADeviceTaints", Features::TaintsAndExtendedResources),
        ("DRAExtendedResource", Features::TaintsAndExtendedResources),
        ("DRAPartitionableDevices", Features::Partitions),
        ("DRAConsumableCapacity", Features::Capacity),
    ];
    let wanted = gates.into_iter().filter(|(_, part)| [*part, Features::All].contains(&features));
    let mut wanted: Vec<&str> = wanted.map(|(gate, _)| gate).collect();
    if kubernetes_minor() >= 36 {
        wanted.extend(LATER_GATES);
    }
    wanted.into_iter().map(|gate| format!("--feature-gates={gate}=true")).collect()
}

impl Scheduler {
    pub async fn start() -> Self {
        Self::start_with(gates(Features::Default)).await
    }

    /// Its API server stores every field of dynamic resource allocation.
    pub async fn start_for_devices() -> Self {
        let runtime = "--runtime-config=resource.k8s.io/v1alpha3=true".to_owned();
        Self::start_with(gates(Features::All).into_iter().chain([runtime]).collect()).await
    }

    pub fn turn_on(&mut self, features: Features) {
        self.flags = gates(features);
    }

    async fn start_with(mut apiserver_flags: Vec<String>) -> Self {
        // Without these two, a pod may state its own priority and overhead.
        apiserver_flags.push("--disable-admission-plugins=Priority,RuntimeClass".to_owned());
        let plane = ControlPlane::start(Options { apiserver_flags, ..Options::default() }).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/filter", post(turn_down))).into_future());
        for namespace in &namespaces()[1..] {
            plane.create(namespace).await;
        }
        let allows_admin_access = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
        assert_eq!(plane.call("PATCH", "/api/v1/namespaces/default", Some(&allows_admin_access)).await.0, 200);
        Self { plane, flags: gates(Features::Default), extender_url: url }
    }

    /// `own` is the cluster's configuration, if it has one.
    fn configure(&self, own: Option<&Value>) {
        let asking = json!({"urlPrefix": self.extender_url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"});
        let mut extenders = own.and_then(|own| own["extenders"].as_array()).cloned().unwrap_or_default();
        extenders.push(asking);
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": SCHEDULER_CONFIG,
            "clientConnection": {"kubeconfig": self.plane.kubeconfig(), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": false},
            "percentageOfNodesToScore": 100,
            "extenders": extenders,
        });
        self.plane.write("scheduler.json", merged(own.cloned().unwrap_or_default(), config).to_string());
    }

    /// The scenario with the scheduler's answers, and its objects as they were stored. An error if one is not valid.
    pub async fn ask(&self, objects: Vec<Value>) -> Result<(Scenario, Vec<Value>), String> {
        self.configure(objects.iter().find(|object| object["kind"] == SCHEDULER_CONFIG));
        // Claims name the uids of pods, so pods go first.
        let (mut pods, mut rest): (Vec<Value>, Vec<Value>) = objects.iter().cloned().partition(|o| o["kind"] == "Pod");
        // So nothing is evicted, and a nominated pod keeps its nomination when it is turned down.
        pods.iter_mut().for_each(|pod| pod["spec"]["preemptionPolicy"] = "Never".into());
        let mut stored = join_all(pods.iter().map(|pod| self.store(pod))).await;
        for uid in rest.iter_mut().filter_map(|object| object.pointer_mut("/metadata/ownerReferences/0/uid")) {
            if let Some(owner) = stored.iter().flatten().find(|pod| pod["metadata"]["name"] == *uid) {
                *uid = owner["metadata"]["uid"].clone();
            }
        }
        stored.extend(join_all(rest.iter().map(|object| self.store(object))).await);
        let outcome = match stored.into_iter().collect() {
            Ok(stored) => Ok((self.answers().await, stored)),
            Err(refusal) => Err(refusal),
        };
        join_all(objects.iter().map(|object| self.remove(object))).await;
        outcome
            .map(|(answers, stored)| (Scenario { answers, objects, has_older_words: kubernetes_minor() < 34 }, stored))
    }

    /// The API server takes neither a status nor a deletion time with a new object.
    async fn store(&self, object: &Value) -> Result<Value, String> {
        if object["kind"] == SCHEDULER_CONFIG {
            return Ok(object.clone());
        }
        let path = path_of(object);
        let call = async |method, path: &str, body| match self.plane.call(method, path, body).await {
            (200..300, stored) => Ok(stored),
            (status, reply) => Err(format!("{method} {path}: {status} {}", reply["message"])),
        };
        let mut stored = call("POST", path.rsplit_once('/').unwrap().0, Some(object)).await?;
        let status = json!({"status": object["status"]});
        if object["status"].is_object() && object["kind"] != "Node" {
            stored = call("PATCH", &format!("{path}/status"), Some(&status)).await?;
        }
        if object["metadata"]["deletionTimestamp"].is_string() {
            stored = call("DELETE", &path, None).await?;
        }
        Ok(stored)
    }

    async fn remove(&self, object: &Value) {
        if object["kind"] == SCHEDULER_CONFIG {
            return;
        }
        let path = path_of(object);
        if object["metadata"]["finalizers"].is_array() {
            self.plane.call("PATCH", &path, Some(&json!({"metadata": {"finalizers": null}}))).await;
        }
        let (status, reply) = self.plane.call("DELETE", &format!("{path}?gracePeriodSeconds=0"), None).await;
        assert!(matches!(status, 200 | 404), "DELETE {path}: {reply}");
    }

    /// Each probe's failure message.
    async fn answers(&self) -> BTreeMap<String, String> {
        let mut command = Command::new(kubernetes_bin("kube-scheduler"));
        command.args(["--config=scheduler.json", "--secure-port=0"]).args(&self.flags).current_dir(self.plane.folder());
        let mut scheduler = Process::spawn(&mut command, &self.plane.folder().join("kube-scheduler.log"));
        let read = async || {
            assert_eq!(scheduler.status(), None, "kube-scheduler has ended");
            let pods = self.plane.list("/api/v1/pods?fieldSelector=spec.nodeName%3D").await;
            let mut answers = BTreeMap::new();
            for pod in &pods {
                let name = pod["metadata"]["name"].as_str()?;
                let message = pod["status"]["conditions"][0]["message"].as_str()?;
                if name.starts_with(PROBE) {
                    answers.insert(name.to_owned(), Scenario::filters_part(message).to_owned());
                }
            }
            Some(answers)
        };
        until_some("a verdict on every pod", read).await
    }
}
