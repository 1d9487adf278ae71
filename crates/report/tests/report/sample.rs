//! A small cluster with a plan that has something of everything, and a large one.

use model::{Effect, Failure, Interner, ObjectKey, Resources, Snapshot, Taint, Template, Time, decode::decode_value};
use planner::*;
use report::Simulation;
use serde_json::{Value, json};
use simulator::{Refusal, Shortfall};

/// 2025-03-04T10:15:30.25Z.
pub const NOW: Time = Time(1_741_083_330_250);
pub const LATER: Time = Time(NOW.0 + 300_000);

pub struct Sample {
    pub plan: Plan,
    pub snapshot: Snapshot,
}

pub fn pod(name: &str) -> PodRef {
    PodRef { key: ObjectKey::new("shop", name), uid: format!("uid-{name}").into() }
}

pub fn cpu(ratio: f64) -> Utilization {
    Utilization { resource: "cpu".into(), ratio }
}

pub fn group(id: &str, nodes: &[&str], max: u32) -> GroupStatus {
    let (size, allocatable) = (nodes.len() as u32, [("cpu", 3900), ("memory", 15 << 30)].into_iter().collect());
    let node = Template { allocatable, ..Template::default() };
    GroupStatus {
        id: id.into(),
        max,
        target: size,
        healthy: true,
        counts: NodeCounts { registered: size, ready: size, ..NodeCounts::default() },
        nodes: nodes.iter().map(|&name| name.into()).collect(),
        price: 0.19,
        template: Some(TemplateStatus {
            source: TemplateSource::Provider,
            node,
            overhead: Resources::default(),
            gpu_model: None,
        }),
        ..GroupStatus::default()
    }
}

pub fn stuck(pods: &[&str], reasons: impl IntoIterator<Item = (&'static str, NoScaleUp)>) -> Unschedulable {
    let reasons = reasons.into_iter().map(|(group, why)| GroupReason { group: group.into(), why }).collect();
    Unschedulable { pods: pods.iter().map(|name| pod(name)).collect(), reasons, more_groups: 0 }
}

pub fn short_of_cpu(wants: i64) -> NoScaleUp {
    NoScaleUp::Refused(Refusal::Resources { shortfalls: vec![Shortfall { resource: "cpu".into(), wants, free: 3900 }] })
}

pub fn removal(node: &str, moves: Vec<Placement>) -> Removal {
    Removal {
        node: node.into(),
        uid: "uid".into(),
        group: "legacy".into(),
        instance: format!("cloud://{node}").into(),
        cause: if moves.is_empty() { RemovalCause::Empty } else { RemovalCause::Underutilized },
        utilization: cpu(0.128),
        moves,
        budgets: Vec::new(),
        makes_way_for: None,
    }
}

fn staying(node: &str, group: &str, why: Stay) -> Staying {
    Staying { node: node.into(), group: Some(group.into()), why }
}

fn busy(node: &str, group: &str, ratio: f64) -> Staying {
    staying(node, group, Stay::Utilized { utilization: cpu(ratio), threshold: 0.5 })
}

impl Sample {
    pub fn simulation(&self) -> Simulation<'_> {
        Simulation { plan: &self.plan, snapshot: &self.snapshot, notes: &[] }
    }

    fn add(&mut self, object: &Value) {
        self.snapshot.cluster.apply(decode_value(object, &mut Interner::default()).expect("a known kind"));
    }

    fn add_pod(&mut self, name: &str, node: &str, millicores: u32) {
        let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{}Mi", millicores * 3)});
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "resources": {"requests": requests}}]});
        self.add(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "shop"}, "spec": spec}),
        );
    }

    fn add_node(&mut self, name: &str, pod: &str, millicores: u32) {
        let status = json!({"allocatable": {"cpu": "3900m", "memory": "15Gi", "pods": "110"}});
        let spec = json!({"taints": [{"key": "dedicated", "effect": "PreferNoSchedule"}]});
        self.add(
            &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec, "status": status}),
        );
        self.add_pod(pod, name, millicores);
    }
}

pub fn small() -> Sample {
    let mut sample = Sample { plan: Plan::default(), snapshot: Snapshot::default() };
    let nodes = [
        ("general-a", "api", 2500),
        ("general-b", "db", 3500),
        ("old-7", "cache", 500),
        ("old-8", "queue", 300),
        ("old-9", "cron", 100),
    ];
    nodes.into_iter().for_each(|(node, pod, millicores)| sample.add_node(node, pod, millicores));
    let pending =
        [("web-1", 3000), ("web-2", 3000), ("web-3", 3000), ("huge-1", 8000), ("huge-2", 8000), ("spare", 10)];
    pending.into_iter().for_each(|(name, millicores)| sample.add_pod(name, "", millicores));

    let failure = Failure { sold_out: true, code: "QUOTA".into(), message: "no cores left".into() };
    let gpu = GroupStatus {
        skip: Some(Skip::Backoff { until: LATER, code: failure.code.clone(), message: failure.message.clone() }),
        backoff: Some(Backoff { failed_at: NOW, until: LATER, failure }),
        ..group("gpu", &[], 4)
    };
    let tainted = Refusal::Taint { taint: Taint::new("pool", "legacy", Effect::NoSchedule) };
    let reasons = [
        ("general", short_of_cpu(8000)),
        ("gpu", NoScaleUp::Skipped(gpu.skip.clone().expect("set above"))),
        ("legacy", NoScaleUp::Refused(tainted)),
    ];
    let place = |name, host| Placement { pod: pod(name), host };
    let blocker = Blocker::Budget { budget: ObjectKey::new("shop", "queue") };
    let unneeded = |node: &str, ratio, wait| Unneeded {
        node: node.into(),
        group: "legacy".into(),
        since: NOW,
        utilization: cpu(ratio),
        wait,
    };
    let general_a = Host::Existing { node: "general-a".into(), group: Some("general".into()) };
    sample.plan = Plan {
        time: NOW,
        cluster: ClusterStatus {
            nodes: NodeCounts { registered: 5, ready: 5, ..NodeCounts::default() },
            millicores: 20_000,
            unschedulable_pods: 6,
            ..ClusterStatus::default()
        },
        groups: vec![
            GroupStatus { min: 1, target: 3, on_order: 1, ..group("general", &["general-a", "general-b"], 20) },
            gpu,
            group("legacy", &["old-7", "old-8", "old-9"], 5),
        ],
        scale_ups: vec![ScaleUp { group: "general".into(), from: 3, to: 5, max: 20, cause: ScaleUpCause::PendingPods }],
        placements: vec![
            place("web-1", Host::New { group: "general".into(), number: 1 }),
            place("web-2", Host::New { group: "general".into(), number: 2 }),
            place("web-3", Host::OnOrder { group: "general".into(), number: 1 }),
        ],
        unschedulable: vec![stuck(&["huge-1", "huge-2"], reasons)],
        ignored: vec![Ignored { pod: pod("spare"), why: IgnoreReason::Expendable { priority: -20, cutoff: -10 } }],
        survey: Some(Survey {
            unneeded: vec![
                unneeded("old-7", 0.128, None),
                unneeded("old-9", 0.026, Some(Wait::Timer { until: LATER, unready: false })),
            ],
            staying: vec![
                busy("general-a", "general", 0.641),
                busy("general-b", "general", 0.897),
                staying("old-8", "legacy", Stay::Blocked { pod: pod("queue").key, blocker }),
            ],
            cooldown: None,
        }),
        removals: vec![removal("old-7", vec![place("cache", general_a)])],
        cost: Cost { before: 0.19 * 6.0, after: 0.19 * 7.0, estimated: false },
        ..Plan::default()
    };
    sample
}

/// Ten groups. Every fiftieth node is blocked, another is removed, and the stuck pods all differ.
pub fn large(nodes: u32, stuck_pods: u32) -> Sample {
    let mut sample = Sample { plan: Plan { time: NOW, ..Plan::default() }, snapshot: Snapshot::default() };
    let (mut survey, mut members) = (Survey::default(), vec![Vec::new(); 10]);
    for number in 0..nodes {
        let (name, job, id) = (format!("node-{number}"), format!("job-{number}"), format!("pool-{}", number % 10));
        let millicores = if number % 49 < 2 { 400 } else { 2000 + number * 37 % 1900 };
        sample.add_node(&name, &job, millicores);
        match number % 49 {
            0 => survey.staying.push(staying(
                &name,
                &id,
                Stay::Blocked { pod: pod(&job).key, blocker: Blocker::NotReplicated },
            )),
            1 => sample.plan.removals.push(removal(&name, Vec::new())),
            _ => survey.staying.push(busy(&name, &id, f64::from(millicores) / 3900.0)),
        }
        members[number as usize % 10].push(name);
    }
    let groups = members.iter().enumerate().map(|(number, nodes)| {
        group(&format!("pool-{number}"), &nodes.iter().map(String::as_str).collect::<Vec<_>>(), 1000)
    });
    let different = |number| stuck(&[&format!("big-{number}")], [("pool-0", short_of_cpu(4000 + i64::from(number)))]);
    (sample.plan.groups, sample.plan.survey) = (groups.collect(), Some(survey));
    sample.plan.unschedulable = (0..stuck_pods).map(different).collect();
    sample
}
