//! A cloud behind the external gRPC contract, which keeps books.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fake_externalgrpc::{FakeServer, Format};
use fastrand::Rng;
use model::{
    Group, Name, Node, Resources,
    well_known::{CPU, MEMORY, PODS},
};
use parking_lot::Mutex;
use planner::Offer;
use prost::Message;
use provider_externalgrpc::wire::{self, call};
use provider_testkit::in_memory::{self, ID_PREFIX, InMemory, Write};
use serde_json::json;
use testbed::{Api, ControlPlane, objects};
use tokio::{task::JoinSet, time::sleep};
use tonic::Status;

const GPU: &str = "nvidia.com/gpu";
const MIB: i64 = 1 << 20;
const MAX_SIZE: u32 = 10_000;
const NOT_READY: &str = "node.kubernetes.io/not-ready";
/// A machine registers after 4 to 14 s, and is ready 6 s later.
pub const MEAN_BOOT_TIME: &str = "15s";

pub fn amounts(millicores: i64, mib: i64, gpus: i64, pods: i64) -> Resources {
    let amounts = [(CPU, millicores), (MEMORY, mib * MIB), (GPU, gpus), (PODS, pods)];
    amounts.into_iter().filter(|(_, amount)| *amount > 0).collect()
}

/// An empty group. Its nodes keep 100m and 512 MiB for themselves, and its price is in step with their size.
pub fn group(id: &str, millicores: i64, mib: i64, gpus: i64) -> Group {
    let mut group = in_memory::group(id, 0, MAX_SIZE);
    let template = group.template.get_or_insert_default();
    template.capacity = amounts(millicores, mib, gpus, 110);
    template.allocatable = amounts(millicores - 100, mib - 512, gpus, 110);
    group.price = Some(millicores as f64 / 1000.0 * 0.033 + mib as f64 / 1024.0 * 0.0045 + gpus as f64);
    group
}

pub fn room(group: &Group) -> &Resources {
    &group.template.as_ref().expect("each group has a template").allocatable
}

/// The price of covering `wanted` with fractions of machines, of each of which `overhead` is taken.
pub fn floor(groups: &[Group], wanted: &Resources, overhead: &Resources) -> f64 {
    let offer = |group: &Group| {
        let room = room(group).iter().map(|(name, amount)| (name.clone(), amount - overhead.get(name))).collect();
        Offer { room, price: group.price.unwrap_or_default() }
    };
    planner::least_price(wanted, &groups.iter().map(offer).collect::<Vec<_>>())
}

pub struct Cloud {
    pub machines: Arc<InMemory>,
    pub server: FakeServer,
    /// When each request for machines came.
    orders: Arc<Mutex<Vec<Instant>>>,
    /// What booted machines have cost so far, from their order to their deletion.
    bill: Arc<Mutex<f64>>,
    tasks: JoinSet<()>,
}

impl Cloud {
    /// Machines that are ordered do not boot, unless [`Self::boot_machines`] is called.
    pub async fn start(groups: &[Group]) -> Self {
        let machines = Arc::new(InMemory::new(groups.to_vec()));
        let server = FakeServer::start(machines.clone(), Format::New).await;
        let orders = Arc::<Mutex<Vec<Instant>>>::default();
        let log = orders.clone();
        server.intercept(call::INCREASE, move |_: wire::Resize| {
            log.lock().push(Instant::now());
            None
        });
        server.intercept(call::OPTIONS, |(): ()| Some(Err(Status::unimplemented("no options"))));
        // Only upstream makes these calls.
        for name in ["Cleanup", "GetAvailableGPUTypes", "PricingPodPrice"] {
            server.intercept(name, |(): ()| Some(Ok(Vec::new())));
        }
        // The fake's own answer searches all machines, which would slow whoever asks about every node.
        server.intercept(call::GROUP_FOR_NODE, |request: wire::GroupForNodeRequest| {
            let instance = request.node.unwrap_or_default().provider_id;
            let owner = instance.strip_prefix(ID_PREFIX).and_then(|name| name.rsplit_once('-'));
            let group = owner.map(|(id, _)| wire::Group { id: id.to_owned(), min: 0, max: MAX_SIZE as i32 });
            Some(Ok(wire::GroupForNode { group: Some(group.unwrap_or_default()) }.encode_to_vec()))
        });
        Self { machines, server, orders, bill: Arc::default(), tasks: JoinSet::new() }
    }

    /// Those that lead an autoscaler to this cloud and that cluster.
    pub fn flags(&self, plane: &ControlPlane) -> [String; 3] {
        let config = plane.write("cloud-config", format!("address: {}\n", self.server.address()));
        [
            "--cloud-provider=externalgrpc".to_owned(),
            format!("--cloud-config={}", config.display()),
            format!("--kubeconfig={}", plane.kubeconfig().display()),
        ]
    }

    pub fn orders(&self) -> Vec<Instant> {
        self.orders.lock().clone()
    }

    pub fn machines_bought(&self) -> f64 {
        let count = |write: &Write| if let Write::Increase(_, count) = write { f64::from(*count) } else { 0.0 };
        self.machines.writes().iter().map(count).sum()
    }

    pub fn price(&self) -> f64 {
        price_of(&self.machines)
    }

    pub fn bill(&self) -> f64 {
        *self.bill.lock()
    }

    /// From now on machines join the cluster, and the Nodes of deleted ones go.
    pub fn boot_machines(&mut self, api: &Api, mut random: Rng) {
        let (machines, bill, api) = (self.machines.clone(), self.bill.clone(), api.clone());
        self.tasks.spawn(async move {
            let mut boots = BTreeMap::<Name, JoinSet<()>>::new();
            let mut last = Instant::now();
            loop {
                sleep(Duration::from_millis(100)).await;
                let passed = std::mem::replace(&mut last, Instant::now()).elapsed();
                *bill.lock() += price_of(&machines) * passed.as_secs_f64() / 3600.0;
                machines.settle();
                let mut gone = std::mem::take(&mut boots);
                for node in machines.nodes() {
                    let task = gone.remove(&node.name).unwrap_or_else(|| {
                        JoinSet::from_iter([boot(api.clone(), node.clone(), random.u64(4000..14_000))])
                    });
                    boots.insert(node.name.clone(), task);
                }
                for name in gone.into_keys() {
                    api.call("DELETE", &format!("/api/v1/nodes/{name}"), None).await;
                }
            }
        });
    }
}

fn price_of(machines: &InMemory) -> f64 {
    machines.groups().iter().map(|group| f64::from(group.target) * group.price.unwrap_or_default()).sum()
}

async fn boot(api: Api, node: Arc<Node>, millis_to_register: u64) {
    sleep(Duration::from_millis(millis_to_register)).await;
    let mut unready = objects::node_from(&node);
    unready["spec"]["taints"] = json!([{"key": NOT_READY, "effect": "NoSchedule"}]);
    unready["status"]["conditions"][0]["status"] = "False".into();
    let path = testbed::path_of(&api.create(&unready).await);
    sleep(Duration::from_secs(6)).await;
    api.call("PATCH", &format!("{path}/status"), Some(&json!({"status": objects::node_from(&node)["status"]}))).await;
    while let Some(mut stored) = api.find(&path).await {
        if let Some(taints) = stored["spec"]["taints"].as_array_mut() {
            taints.retain(|taint| taint["key"] != NOT_READY);
        }
        if api.call("PUT", &path, Some(&stored)).await.0 != 409 {
            break;
        }
    }
}

/// A node of no group that takes no pod, so that a cluster with empty groups is not without nodes.
pub async fn add_control_node(api: &Api) {
    let taint = json!({"spec": {"taints": [{"key": "control", "effect": "NoSchedule"}]}});
    api.create(&objects::merged(objects::node("control", "none://control", "1", "4Gi"), taint)).await;
}
