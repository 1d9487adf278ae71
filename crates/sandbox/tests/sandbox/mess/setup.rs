//! The groups and apps of one seed, and how they differ from what the controller is told.

use std::sync::Arc;

use fastrand::Rng;
use model::{
    Effect, Group, GroupSpec, Kind, Name, Taint, TemplateSpec,
    well_known::{CPU, MEMORY, NVIDIA_GPU, ZONE},
};
use sandbox::{App, Delay, Late, LatePart, Picking, Pool, RealNode, World};

use crate::{
    apps::{Rules, app_of_kind, daemon_set, group},
    judge::Judge,
    run::{seconds, world},
    seeds::pick,
};

/// Every group is described as having these three. Some pods need one of them.
const DISK_LABEL: &str = "example.com/disk";
const HUGE_PAGES: &str = "hugepages-2Mi";
const DEVICE: &str = NVIDIA_GPU;

/// How all the nodes of a group differ from its description.
#[derive(Clone, Copy, Debug)]
enum Difference {
    SlightlySmaller,
    HalfTheMemory,
    Larger,
    LacksLabel,
    OtherLabelValue,
    ForeignTaint,
    LacksDevice,
    LacksHugePages,
}

const DIFFERENCES: [Difference; 8] = [
    Difference::SlightlySmaller,
    Difference::HalfTheMemory,
    Difference::Larger,
    Difference::LacksLabel,
    Difference::OtherLabelValue,
    Difference::ForeignTaint,
    Difference::LacksDevice,
    Difference::LacksHugePages,
];

/// How one node differs from its siblings.
#[derive(Clone, Copy, Debug)]
pub enum Defect {
    DeadDevice,
    SpotWarning,
    NoCloudController,
}

pub const DEFECTS: [Defect; 3] = [Defect::DeadDevice, Defect::SpotWarning, Defect::NoCloudController];

impl Defect {
    pub fn spoil(self, mut node: RealNode) -> RealNode {
        let template = &mut node.template;
        match self {
            Self::DeadDevice => template.allocatable.set(DEVICE, template.allocatable.get(DEVICE) - 1),
            Self::SpotWarning => template.taints.push(Taint::new("example.com/spot-warning", "", Effect::NoSchedule)),
            Self::NoCloudController => {
                let key = "node.cloudprovider.kubernetes.io/uninitialized";
                template.taints.push(Taint::new(key, "true", Effect::NoSchedule));
                template.labels.retain(|key, _| key != ZONE);
            }
        }
        node
    }
}

/// Returns the world, and the apps that are yet to be deployed.
pub fn generate(seed: u64, judge: &mut Judge) -> (World, Vec<App>) {
    let mut world = world(seed, [], []);
    let random = &mut world.random.fork();
    world.config.scan_interval = seconds(30);
    world.config.nodes.provision_time = seconds(150);
    world.config.nodes.startup_time = seconds(150);
    world.config.scale_down.unready_time = seconds(120);
    world.control_plane.picking = pick(random, &[Picking::ByScore, Picking::AtRandom]);

    for index in 0..random.usize(1..=3) {
        add_group(&mut world, &format!("pool{index}"), random, judge);
    }
    if random.bool() {
        let mut agent = daemon_set("agent", pick(random, &[0, 100]));
        let added = pick(random, &[0, 200, 1000]);
        agent.added_by_admission.set(CPU, added);
        judge.note(
            &world,
            format_args!("SETUP: a DaemonSet asks for {:?}, and gets {added}m more", agent.class.requests),
        );
        world.deploy(agent);
    }
    if random.u8(..3) == 0 {
        let mut filler = app_of_kind(Kind::ReplicaSet, "expendable", 3, 1900).with_priority(-100);
        filler.shutdown = Delay::seconds(10, 120);
        filler.policy.grace = seconds(120);
        judge.note(&world, "SETUP: there are expendable pods");
        world.deploy(filler);
    }
    let apps = (0..random.usize(1..=3)).map(|index| app(&world, &format!("app{index}"), random)).collect();
    world.config.scale_up.steer_pods = random.u8(..4) == 0;
    (world, apps)
}

fn add_group(world: &mut World, id: &str, random: &mut Rng, judge: &mut Judge) {
    let cores = pick(random, &[4, 4, 8]);
    let price = Some(cores as f64 * (0.6 + random.f64()));
    let mut described = Group { max: 40, price, ..group(id, "a", cores) };
    let template = described.template.as_mut().unwrap();
    template.labels.insert(DISK_LABEL, "ssd");
    template.allocatable.set(HUGE_PAGES, 1 << 30);
    template.allocatable.set(DEVICE, 2);
    let mut pool = Pool::new(described);

    let difference = random.bool().then(|| pick(random, &DIFFERENCES));
    if let Some(difference) = difference {
        differ(&mut pool.real, difference);
    }
    for part in
        [LatePart::Label(DISK_LABEL.into()), LatePart::Resource(HUGE_PAGES.into()), LatePart::Resource(DEVICE.into())]
    {
        if random.u8(..4) == 0 {
            pool.real.boot.late.push(Late { part, after: Delay::seconds(5, 100) });
        }
    }
    let is_described_by_file = random.u8(..3) == 0;
    if is_described_by_file {
        let template = pool.described.template.take().unwrap();
        let spec = TemplateSpec { capacity: template.allocatable, labels: template.labels, ..TemplateSpec::default() };
        world.config.groups.push(GroupSpec { id: id.into(), template: Some(spec), ..GroupSpec::default() });
    }
    let size = pick(random, &[0, 0, 1, 3]);
    judge.note(
        world,
        format_args!(
            "SETUP: {id} has {size} nodes of {cores} cores at {:.1}; by file: {is_described_by_file}; {difference:?}; {:?}",
            pool.described.price.unwrap(),
            pool.real.boot.late.iter().map(|late| &late.part).collect::<Vec<_>>()
        ),
    );
    world.add_pool(pool);
    for _ in 0..size {
        world.add_node(id);
    }
}

fn differ(node: &mut RealNode, difference: Difference) {
    let template = &mut node.template;
    let room = &mut template.allocatable;
    match difference {
        Difference::SlightlySmaller => room.set(CPU, room.cpu() - 200),
        Difference::HalfTheMemory => room.set(MEMORY, room.memory() / 2),
        Difference::Larger => room.set(CPU, room.cpu() * 2),
        Difference::LacksLabel => template.labels.retain(|key, _| key != DISK_LABEL),
        Difference::OtherLabelValue => template.labels.insert(DISK_LABEL, "hdd"),
        Difference::ForeignTaint => template.taints.push(Taint::new("example.com/dedicated", "", Effect::NoSchedule)),
        Difference::LacksDevice => room.set(DEVICE, 0),
        Difference::LacksHugePages => room.set(HUGE_PAGES, 0),
    }
}

fn app(world: &World, name: &str, random: &mut Rng) -> App {
    let mut app = app_of_kind(Kind::ReplicaSet, name, random.u32(1..=3), pick(random, &[1500, 2500, 3500, 3900]));
    let requests = Arc::make_mut(&mut app.class.requests);
    match random.u8(..8) {
        0 => requests.set(MEMORY, 12 << 30),
        1 => requests.set(HUGE_PAGES, 1 << 29),
        2 | 3 => requests.set(DEVICE, 2),
        4 | 5 => app = app.only_on(DISK_LABEL, "ssd"),
        _ => {}
    }
    if random.u8(..4) == 0 {
        app.class.priority = 100;
    }
    app.class.never_preempts = random.u8(..4) == 0;
    if random.u8(..5) == 0 {
        let groups: Vec<&Name> = world.pools().keys().collect();
        app.refused_groups.push(pick(random, &groups).clone());
    }
    app
}
