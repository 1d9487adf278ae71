//! A workload in a file gets the pods that its controller would end up with.

use std::collections::{BTreeMap, HashSet};

use model::{Cluster, Kind, Name, ObjectKey, Pod, Resources};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Error, Inventory,
    daemons::Hosts,
    input::{FileKind, Object},
    inventory::{Manifest, key_of},
    json::{entry, items, set, set_default, text, typed},
    pods::{Identity, census, in_order_of_removal, node_of, ordinal},
    replicas::too_many_pods,
};

/// The most pods that all workloads together may stand for. Kubernetes supports 150,000 in a cluster.
pub const MAX_WORKLOAD_PODS: usize = 500_000;

pub(crate) struct Workload {
    pub identity: Identity,
    pub value: Value,
    kind: FileKind,
    spec: Spec,
}

#[derive(Deserialize)]
struct Counts {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    replicas: Option<u32>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    suspend: Option<bool>,
    ordinals: Option<Ordinals>,
}

#[derive(Deserialize)]
struct Ordinals {
    start: Option<u32>,
}

/// A pod that a workload lacks. Only a DaemonSet's has a node.
struct Missing {
    key: ObjectKey,
    node: Option<Name>,
}

impl Workload {
    /// StatefulSets go first, because only their pods need particular names.
    pub const KINDS: [FileKind; 7] = [
        FileKind::Read(Kind::StatefulSet),
        FileKind::Deployment,
        FileKind::Read(Kind::ReplicaSet),
        FileKind::Read(Kind::ReplicationController),
        FileKind::Read(Kind::Job),
        FileKind::CronJob,
        FileKind::Read(Kind::DaemonSet),
    ];

    fn new(Manifest { source, mut value }: Manifest) -> Result<Self, Error> {
        if let Some(prefix) = value["metadata"]["generateName"].as_str().map(str::to_owned) {
            set_default(&mut value, &["metadata", "name"], prefix.trim_end_matches('-'));
        }
        let own_key = key_of(&value);
        let mut kind = source.kind;
        if kind == FileKind::CronJob {
            kind = FileKind::Read(Kind::Job);
            value = job_of(&value);
        }
        let Counts { spec } = typed(&value).map_err(|cause| source.fault(&own_key, cause))?;
        Ok(Self { identity: Identity { kind: kind.name().into(), key: key_of(&value) }, value, kind, spec })
    }

    /// The kind that owns its pods. A Deployment gets a ReplicaSet of its own name.
    fn controller(&self) -> Kind {
        if let FileKind::Read(kind) = self.kind { kind } else { Kind::ReplicaSet }
    }

    pub fn can_roll_out(&self) -> bool {
        matches!(self.kind, FileKind::Deployment | FileKind::Read(Kind::StatefulSet | Kind::DaemonSet))
    }

    /// The Deployment that it belongs to.
    fn parent(&self) -> Option<Identity> {
        let kind = FileKind::Deployment.name();
        let owner = items(&self.value["metadata"]["ownerReferences"]).iter().find(|owner| owner["kind"] == kind)?;
        Some(Identity::new(kind, &self.identity.key.namespace, text(&owner["name"])))
    }

    /// How many pods a Job wants to run now.
    fn wanted_by_job(&self) -> u32 {
        let status = &self.value["status"];
        let ends = |c: &Value| matches!(text(&c["type"]), "Complete" | "Failed") && c["status"] == "True";
        let succeeded = status["succeeded"].as_u64().map_or(0, |count| u32::try_from(count).unwrap_or(u32::MAX));
        let left = match self.spec.completions {
            _ if self.spec.suspend == Some(true) || items(&status["conditions"]).iter().any(ends) => 0,
            Some(completions) => completions.saturating_sub(succeeded),
            None if succeeded > 0 => 0,
            None => u32::MAX,
        };
        self.spec.parallelism.unwrap_or(1).min(left)
    }

    fn ordinals(&self, wanted: u32) -> std::ops::Range<u64> {
        let first = self.spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).map_or(0, u64::from);
        first..first + u64::from(wanted)
    }

    /// A pod of it, without a name.
    fn template(&self) -> Option<Value> {
        let mut pod = self.value["spec"].get("template").filter(|template| !template.is_null())?.clone();
        let kind = self.controller();
        let key = &self.identity.key;
        let owner =
            json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": key.name, "controller": true});
        set(&mut pod, &["metadata", "namespace"], &*key.namespace);
        set(&mut pod, &["metadata", "ownerReferences"], [owner]);
        if kind == Kind::Job {
            for label in ["job-name", "batch.kubernetes.io/job-name"] {
                set_default(&mut pod, &["metadata", "labels", label], &*key.name);
            }
        }
        Some(pod)
    }
}

/// The next Job of a CronJob. It makes no pods if the CronJob is suspended, or has a Job running already.
fn job_of(cron_job: &Value) -> Value {
    let key = key_of(cron_job);
    let metadata = json!({"namespace": key.namespace, "name": format!("{}-next", key.name)});
    let mut job = json!({"metadata": metadata, "spec": cron_job["spec"]["jobTemplate"]["spec"]});
    if cron_job["spec"]["suspend"] == true || !items(&cron_job["status"]["active"]).is_empty() {
        set(&mut job, &["spec", "suspend"], true);
    }
    job
}

impl Inventory {
    /// Each is parsed twice, since as trees they would take many times the files' size.
    pub(crate) fn add_workloads(&mut self, objects: &[&Object], namespace: &str) -> Result<(), Error> {
        let mut latest = BTreeMap::<Identity, usize>::new();
        for (index, object) in objects.iter().enumerate() {
            let manifest = self.open(object, namespace)?;
            if object.kind == FileKind::CronJob && !self.load.peak {
                self.remark("These CronJobs run only with --peak", manifest.key());
                continue;
            }
            let identity = Workload::new(manifest)?.identity;
            if let Some(earlier) = latest.insert(identity.clone(), index) {
                self.note_template(identity.clone(), &objects[earlier].json);
            }
            if object.kind == FileKind::Read(Kind::ReplicaSet) {
                self.note_template(identity, &object.json);
            }
        }
        let is_loaded = self.load != crate::Load::default();
        if latest.is_empty() && !is_loaded {
            return Ok(());
        }

        let before = self.cluster.clone();
        let census = census(&before);
        let mut hosts = Hosts::new(&before.nodes);
        let mut room = MAX_WORKLOAD_PODS;
        let mut order: Vec<usize> = latest.values().copied().collect();
        order.sort_unstable();
        for object in order.into_iter().map(|index| objects[index]) {
            let workload = Workload::new(object.manifest(namespace)?)?;
            let fault = |cause| object.fault(&workload.identity.key, cause);
            self.add_controller(&workload).map_err(fault)?;
            if workload.parent().is_none_or(|parent| !latest.contains_key(&parent)) {
                let present = census.get(&workload.identity).map_or(&[][..], Vec::as_slice);
                room -= self.converge(&workload, present, &mut hosts, room).map_err(fault)?;
            }
        }
        if is_loaded {
            self.load_other_workloads(&census, |identity| latest.contains_key(identity), room)?;
        }
        self.note_overfull_nodes(&before);
        Ok(())
    }

    fn add_controller(&mut self, workload: &Workload) -> Result<(), String> {
        let mut object = workload.value.clone();
        if let Some(template) = object.pointer_mut("/spec/template") {
            self.rank(template);
            // Whether it would be refused is asked when its pods are made.
            let _ = self.apply_limit_ranges(template, &workload.identity.key.namespace);
        }
        self.add(workload.controller(), &object)
    }

    /// How many pods it wants. That of a DaemonSet means nothing.
    fn wanted(&mut self, workload: &Workload, present: usize) -> u32 {
        if !workload.value["metadata"]["deletionTimestamp"].is_null() {
            return 0;
        }
        if workload.controller() == Kind::Job {
            return workload.wanted_by_job();
        }
        let parent = workload.parent();
        let replicas = match workload.spec.replicas {
            // An earlier revision of a Deployment.
            Some(0) if parent.is_some() => return 0,
            Some(replicas) => replicas,
            // Applying a manifest without replicas leaves them alone.
            None if present > 0 => present as u32,
            None => self.pod_autoscalers.get(&workload.identity).map_or(1, |autoscaler| autoscaler.min),
        };
        self.under_load(parent.as_ref().unwrap_or(&workload.identity), replicas)
    }

    /// Removes the pods that a workload has too many, replaces the outdated and adds the missing. Returns how many it made.
    fn converge(
        &mut self,
        workload: &Workload,
        present: &[&Pod],
        hosts: &mut Hosts,
        room: usize,
    ) -> Result<usize, String> {
        let wanted = self.wanted(workload, present.len());
        let mut template = workload.template();
        let namespace = &workload.identity.key.namespace;
        let refusal = template.as_mut().and_then(|template| self.apply_limit_ranges(template, namespace).err());
        let outdated: HashSet<&Name> = self.outdated(workload, present).into_iter().map(|pod| &pod.name).collect();

        let mut ranked = in_order_of_removal(present, &self.cluster);
        ranked.sort_by_key(|pod| !outdated.contains(&pod.name));
        let (surplus, kept) = split_off_surplus(workload, ranked, wanted);
        if !surplus.is_empty() {
            self.remark("These workloads lose pods", format_args!("{} ({})", workload.identity, surplus.len()));
        }
        for pod in surplus {
            self.remove_pod(pod);
        }
        let (old, current): (Vec<&Pod>, Vec<&Pod>) = kept.into_iter().partition(|pod| outdated.contains(&pod.name));
        if let Some(cause) = refusal {
            if !old.is_empty() || self.missing_pods(workload, wanted, &current, hosts).next().is_some() {
                self.note_refusal(&workload.identity, &cause);
            }
            return Ok(0);
        }

        // A Deployment's old and new pods run side by side, so they need names of their own.
        let may_surge = workload.kind == FileKind::Deployment;
        if !may_surge {
            old.iter().for_each(|pod| self.remove_pod(pod));
        }
        let missing: Vec<_> = self.missing_pods(workload, wanted, &current, hosts).take(room + 1).collect();
        if missing.len() > room {
            return Err(too_many_pods());
        }
        if !old.is_empty() {
            self.remark(
                "These workloads have changed, and replace pods",
                format_args!("{} ({})", workload.identity, old.len()),
            );
        }
        if may_surge && !old.is_empty() {
            old.iter().for_each(|pod| self.remove_pod(pod));
            self.note_surge(workload, wanted, &old, missing.iter().map(|pod| pod.key.clone()).collect())?;
        }
        for pod in &missing {
            self.make_pod(workload, template.clone().ok_or("spec.template is missing")?, pod)?;
        }
        Ok(missing.len())
    }

    fn make_pod(&mut self, workload: &Workload, mut pod: Value, Missing { key, node }: &Missing) -> Result<(), String> {
        set(&mut pod, &["metadata", "name"], &*key.name);
        if let Some(node) = node {
            set(&mut pod, &["spec", "nodeName"], &**node);
        }
        for claim in items(&workload.value["spec"]["volumeClaimTemplates"]) {
            self.mount_claim(&mut pod, key, claim)?;
        }
        self.admit(Kind::Pod, pod).map_err(|cause| format!("spec.template: {cause}"))
    }

    fn missing_pods<'a>(
        &'a self,
        workload: &'a Workload,
        wanted: u32,
        present: &[&Pod],
        hosts: &mut Hosts,
    ) -> Box<dyn Iterator<Item = Missing> + 'a> {
        let identity = &workload.identity;
        let free = move |number: u64| {
            let key = identity.pod_key(number);
            (!self.has_pod(&key)).then_some(Missing { key, node: None })
        };
        match workload.controller() {
            Kind::StatefulSet => Box::new(workload.ordinals(wanted).filter_map(free)),
            Kind::DaemonSet => {
                let served: HashSet<_> = present.iter().filter_map(|pod| node_of(pod)).collect();
                let nodes =
                    self.cluster.daemon_sets.get(&identity.key).map(|daemon| hosts.of(daemon)).unwrap_or_default();
                let unserved: Vec<Name> =
                    nodes.iter().map(|node| node.name.clone()).filter(|name| !served.contains(name)).collect();
                Box::new(unserved.into_iter().map(|name| Missing { key: identity.pod_key(&name), node: Some(name) }))
            }
            _ => Box::new((1..).filter_map(free).take((wanted as usize).saturating_sub(present.len()))),
        }
    }

    /// Gives a StatefulSet's pod its own claim, in place of any volume of the template's name.
    fn mount_claim(&mut self, pod: &mut Value, key: &ObjectKey, template: &Value) -> Result<(), String> {
        let volume = text(&template["metadata"]["name"]);
        let claim = format!("{volume}-{}", key.name);
        set_default(pod, &["spec", "volumes"], Value::Array(Vec::new()));
        if let Some(Value::Array(volumes)) = entry(pod, &["spec", "volumes"]) {
            volumes.retain(|own| own["name"] != volume);
            volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
        }
        self.ensure_claim(template.clone(), &key.namespace, &claim)
    }

    /// A DaemonSet's pods are put on their nodes whether or not they fit.
    fn note_overfull_nodes(&mut self, before: &Cluster) {
        for node in before.nodes.values() {
            let is_overfull = |cluster: &Cluster| {
                let mut requested = Resources::default();
                for pod in cluster.pods_on(&node.name) {
                    requested.add(&pod.class.requests);
                }
                let offered = if node.allocatable.is_empty() { &node.capacity } else { &node.allocatable };
                requested.iter().any(|(resource, amount)| amount > offered.get(resource))
            };
            if is_overfull(&self.cluster) && !is_overfull(before) {
                let remark = "These nodes lack room for their new DaemonSet pods, which would wait or preempt others";
                self.remark(remark, &node.name);
            }
        }
    }
}

/// The pods that a workload has too many, and the others. `ranked` has those that go first at its beginning.
fn split_off_surplus<'p>(workload: &Workload, mut ranked: Vec<&'p Pod>, wanted: u32) -> (Vec<&'p Pod>, Vec<&'p Pod>) {
    match workload.controller() {
        Kind::StatefulSet => {
            let ordinals = workload.ordinals(wanted);
            ranked.into_iter().partition(|pod| ordinal(pod).is_some_and(|own| !ordinals.contains(&own)))
        }
        // A Job's pods go on when others have succeeded.
        Kind::DaemonSet | Kind::Job => (Vec::new(), ranked),
        _ => {
            let kept = ranked.split_off(ranked.len().saturating_sub(wanted as usize));
            (ranked, kept)
        }
    }
}
