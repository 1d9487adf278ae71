use std::{sync::Arc, time::Duration};

use model::{decode::decode_value, *};
use planner::{Answer, Blocker, Config, Memory, Plan, Stay};
use serde_json::{Value, json};

pub struct Scene {
    pub snapshot: Snapshot,
    pub memory: Memory,
    pub config: Config,
    pub now: Time,
    interner: Interner,
    serial: u32,
}

pub const MINUTE: Duration = Duration::from_secs(60);

/// A group of size zero, whose nodes have four GiB a core.
pub fn group(id: &str, cores: i64, price: f64) -> Group {
    let allocatable = [("cpu", cores * 1000), ("memory", (cores * 4) << 30), ("pods", 110)].into_iter().collect();
    let template = Template { allocatable, labels: [("pool", id)].into_iter().collect(), ..Template::default() };
    Group { id: id.into(), max: 50, price: Some(price), template: Some(template), ..Group::default() }
}

/// Each group that grows, and by how much.
pub fn bought(plan: &Plan) -> Vec<(&str, u32)> {
    plan.scale_ups.iter().map(|scale_up| (&*scale_up.group, scale_up.count())).collect()
}

pub fn removed(plan: &Plan) -> Vec<&str> {
    plan.removals.iter().map(|removal| &*removal.node).collect()
}

pub fn stay<'p>(plan: &'p Plan, node: &str) -> Option<&'p Stay> {
    plan.survey.as_ref()?.staying.iter().find(|staying| &*staying.node == node).map(|staying| &staying.why)
}

/// What keeps a node, if a pod does.
pub fn blocker<'p>(plan: &'p Plan, node: &str) -> Option<&'p Blocker> {
    match stay(plan, node)? {
        Stay::Blocked { blocker, .. } => Some(blocker),
        _ => None,
    }
}

pub fn merge(base: &mut Value, changes: Value) {
    match changes {
        Value::Object(fields) => fields.into_iter().for_each(|(key, value)| merge(&mut base[key], value)),
        value => *base = value,
    }
}

impl Scene {
    pub fn new(groups: impl IntoIterator<Item = Group>) -> Self {
        let cloud = Cloud { groups: groups.into_iter().map(Arc::new).collect(), ..Cloud::default() };
        let (memory, config, interner) = Default::default();
        let snapshot = Snapshot { cloud, ..Snapshot::default() };
        Self { snapshot, memory, config, now: Time::from_seconds(1_800_000_000), interner, serial: 0 }
    }

    pub fn add(&mut self, object: Value) {
        self.snapshot.cluster.apply(decode_value(&object, &mut self.interner).expect("a known kind"));
    }

    pub fn group(&mut self, id: &str) -> &mut Group {
        Arc::make_mut(self.snapshot.cloud.groups.iter_mut().find(|group| &*group.id == id).expect("a known group"))
    }

    /// Lists a machine that has not joined, and counts it in the target.
    pub fn machine(&mut self, group: &str, name: &str) -> &mut Instance {
        let group = self.group(group);
        group.instances.push(Instance {
            id: format!("cloud://{name}").into(),
            state: InstanceState::Creating,
            ..Instance::default()
        });
        group.target = group.target.max(group.instances.len() as u32);
        group.instances.last_mut().expect("the new one")
    }

    /// A node like its group's template, created a day ago, with `changes` laid over it.
    pub fn node(&mut self, group: &str, name: &str, changes: Value) {
        let id = format!("cloud://{name}");
        self.group(group).instances.retain(|instance| *instance.id != id);
        self.machine(group, name).state = InstanceState::Running;
        let mut template = self.group(group).template.clone().unwrap_or_default();
        template.labels.insert(well_known::HOSTNAME, name);
        let created = (self.now - 1440 * MINUTE).to_string();
        let mut node = json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": template.labels, "creationTimestamp": created},
            "spec": {"providerID": id, "taints": template.taints},
            "status": {"allocatable": template.allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        merge(&mut node, changes);
        self.add(node);
    }

    /// A node that has just joined.
    pub fn young_node(&mut self, group: &str, name: &str, mut changes: Value) {
        merge(&mut changes, json!({"metadata": {"creationTimestamp": self.now.to_string()}}));
        self.node(group, name, changes);
    }

    pub fn delete_node(&mut self, group: &str, name: &str) {
        checker::edit::remove_node(&mut self.snapshot.cluster, name);
        let group = self.group(group);
        group.instances.retain(|instance| !instance.id.ends_with(name));
        group.target -= 1;
    }

    /// Pods of one ReplicaSet, which are pending unless `changes` names a node.
    pub fn pods(&mut self, count: u32, cpu: &str, changes: Value) {
        self.add(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "app"}}));
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "controller": true});
        for _ in 0..count {
            self.serial += 1;
            let mut pod = json!({
                "apiVersion": "v1", "kind": "Pod",
                "metadata": {"name": format!("pod-{}", self.serial), "uid": format!("uid-{}", self.serial), "ownerReferences": [owner], "creationTimestamp": self.now.to_string()},
                "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]},
                "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
            });
            merge(&mut pod, changes.clone());
            self.add(pod);
        }
    }

    pub fn pod_on(&mut self, node: &str, cpu: &str, mut changes: Value) {
        merge(&mut changes, json!({"spec": {"nodeName": node}}));
        self.pods(1, cpu, changes);
    }

    /// Does what the scheduler would with a pending pod.
    pub fn bind(&mut self, pod: &str, node: &str) {
        let cluster = &mut self.snapshot.cluster;
        let mut pod =
            Arc::make_mut(&mut cluster.unbound_pods).remove(&ObjectKey::new("default", pod)).expect("pending");
        pod.state = PodState::Bound(node.into());
        Arc::make_mut(Arc::make_mut(&mut cluster.bound_pods).entry(node.into()).or_default()).push(pod);
    }

    /// Plans after a wait, and has the cloud accept what the plan buys. Returns how many machines that is.
    pub fn buy_after(&mut self, wait: Duration) -> u32 {
        let plan = self.plan_after(wait);
        self.send(&plan, &Answer::Done);
        plan.scale_ups.iter().map(|scale_up| scale_up.count()).sum()
    }

    pub fn restart(&mut self) {
        self.memory = Memory::restore(&self.memory.save(self.now), self.now).expect("its own state");
    }

    /// Decides a second later, on a fresh read of the cloud.
    pub fn plan(&mut self) -> Plan {
        self.plan_after(Duration::from_secs(1))
    }

    pub fn plan_after(&mut self, wait: Duration) -> Plan {
        self.now = self.now + wait;
        self.snapshot.cloud.groups.iter_mut().for_each(|group| Arc::make_mut(group).read_at = self.now);
        let plan = planner::plan(&self.snapshot, &mut self.memory, &self.config, self.now);
        checker::check(&self.snapshot, &self.config, &plan).unwrap_or_else(|fault| panic!("{fault}: {plan:#?}"));
        plan
    }

    /// Sends a plan's requests. The cloud shows them only if they are `Done`.
    pub fn send(&mut self, plan: &Plan, answer: &Answer) {
        self.memory.begin(plan);
        for scale_up in &plan.scale_ups {
            let ticket = self.memory.increasing(scale_up);
            self.memory.increased(&scale_up.group, ticket, answer, &self.config, self.now);
            self.group(&scale_up.group).target += if *answer == Answer::Done { scale_up.count() } else { 0 };
        }
    }
}
