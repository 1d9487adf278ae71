//! Measures a run: the bill and its floor, the waits, the evictions and the outages.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use model::{Name, Pod, Resources, Role, well_known::PODS};
use parking_lot::Mutex;
use planner::{GroupStatus, Offer};
use report::{Outcome, Sample, Waits};
use sandbox::{Event, World};

use super::{machines::take_away, outages::OutageMeter};

/// The most points of a plot. The floor is worked out once for each.
const SAMPLES: u32 = 720;
const SECONDS_AN_HOUR: f64 = 3600.0;

/// What the sandbox has told.
#[derive(Default)]
struct Heard {
    /// The groups as the controller sees them.
    offers: BTreeMap<Name, Offer>,
    are_offers_current: bool,
    is_price_current: bool,
    evictions: u64,
    nodes_bought: u64,
}

impl Heard {
    fn hear(&mut self, event: &Event) {
        match event {
            Event::Planned { plan, .. } if !self.are_offers_current => {
                self.offers = plan.groups.iter().map(|group| (group.id.clone(), offer_of(group))).collect();
                self.are_offers_current = true;
                self.is_price_current = false;
            }
            Event::MachineMade(machine) => {
                self.nodes_bought += 1;
                self.are_offers_current &= self.offers.contains_key(&machine.group);
                self.is_price_current = false;
            }
            Event::WriteLands(_) => self.is_price_current = false,
            Event::Eviction { pod, is_allowed: true, .. } if is_counted(pod) => self.evictions += 1,
            _ => {}
        }
    }
}

fn offer_of(group: &GroupStatus) -> Offer {
    let mut room = Resources::default();
    if let Some(template) = &group.template {
        room = template.node.allocatable.clone();
        take_away(&mut room, &template.overhead);
    }
    Offer { room, price: group.price }
}

fn is_counted(pod: &Pod) -> bool {
    pod.policy.role == Role::Ordinary && !pod.is_terminating()
}

pub(super) struct Meter {
    heard: Arc<Mutex<Heard>>,
    seconds: u32,
    /// The present price per hour, and the number of machines.
    price: f64,
    nodes: u32,
    /// The sample that is being gathered.
    sample: Sample,
    /// How long each pod without a node has waited, by uid.
    waiting: HashMap<Name, u32>,
    waits: Vec<u32>,
    outages: OutageMeter,
    outcome: Outcome,
}

impl Meter {
    pub fn new(world: &mut World, seconds: u32) -> Self {
        let heard = Arc::<Mutex<Heard>>::default();
        let witness = heard.clone();
        world.add_witness(move |_, event| witness.lock().hear(event));
        Self {
            heard,
            seconds,
            price: 0.0,
            nodes: 0,
            sample: Sample::default(),
            waiting: HashMap::default(),
            waits: Vec::new(),
            outages: OutageMeter::default(),
            outcome: Outcome::default(),
        }
    }

    /// Counts the second that has just passed.
    pub fn measure(&mut self, world: &mut World, second: u32) {
        self.update_price(world);
        self.outcome.bill += self.price / SECONDS_AN_HOUR;
        self.measure_waits(world);
        self.outages.measure(world);
        self.sample.workloads_down = self.sample.workloads_down.max(self.outages.count());
        let end = second + 1;
        if end.is_multiple_of(self.seconds.div_ceil(SAMPLES)) || end == self.seconds {
            self.close_sample(world, end);
        }
    }

    fn update_price(&mut self, world: &World) {
        let mut heard = self.heard.lock();
        if std::mem::replace(&mut heard.is_price_current, true) {
            return;
        }
        self.price = 0.0;
        self.nodes = 0;
        for machine in world.machines().values().filter(|machine| machine.deleted.is_none()) {
            if let Some(offer) = heard.offers.get(&machine.group) {
                self.price += offer.price;
                self.nodes += 1;
            }
        }
    }

    /// The scheduler's turn comes a step after a pod is made, and that is no wait. Expendable pods are meant to wait.
    fn measure_waits(&mut self, world: &World) {
        let mut before = std::mem::take(&mut self.waiting);
        let cutoff = world.config.pods.expendable_cutoff;
        for pod in world.cluster().unbound_pods.values().filter(|pod| is_counted(pod) && pod.class.priority >= cutoff) {
            self.waiting.insert(pod.uid.clone(), before.remove(&pod.uid).map_or(0, |seconds| seconds + 1));
        }
        self.waits.extend(before.into_values());
        self.sample.pending = self.sample.pending.max(self.still_waiting());
    }

    fn still_waiting(&self) -> u32 {
        self.waiting.values().filter(|seconds| **seconds > 0).count() as u32
    }

    fn close_sample(&mut self, world: &World, end: u32) {
        let mut heard = self.heard.lock();
        heard.are_offers_current = false;
        let floor = planner::least_price(&requests_on_groups(world), heard.offers.values());
        self.outcome.floor += floor * f64::from(end - self.sample.at) / SECONDS_AN_HOUR;
        let gathered = std::mem::replace(&mut self.sample, Sample { at: end, ..Sample::default() });
        let sample = Sample { price: self.price, floor, nodes: self.nodes, evictions: heard.evictions, ..gathered };
        self.outcome.samples.push(sample);
    }

    pub fn finish(mut self) -> Outcome {
        let unplaced = self.still_waiting();
        self.waits.extend(self.waiting.into_values());
        self.waits.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (self.waits.len() * percent).div_ceil(100);
            self.waits.get(rank.saturating_sub(1)).copied().unwrap_or(0)
        };
        let waits = Waits {
            pods: self.waits.len() as u64,
            waited: self.waits.iter().filter(|seconds| **seconds > 0).count() as u64,
            median: percentile(50),
            p99: percentile(99),
            longest: percentile(100),
            unplaced,
        };
        let Heard { evictions, nodes_bought, .. } = *self.heard.lock();
        Outcome { waits, evictions, nodes_bought, outages: self.outages.finish(), ..self.outcome }
    }
}

/// What the pods on the groups' nodes request, apart from those that come with a node.
fn requests_on_groups(world: &World) -> Resources {
    let mut by_class = HashMap::<*const Resources, (&Resources, i64)>::default();
    for machine in world.machines().values().filter(|machine| world.pools()[&machine.group].is_in_our_care) {
        for pod in world.cluster().pods_on(&machine.name).iter().filter(|pod| is_counted(pod)) {
            by_class.entry(Arc::as_ptr(&pod.class.requests)).or_insert((&pod.class.requests, 0)).1 += 1;
        }
    }
    let mut total = Resources::default();
    for (requests, count) in by_class.into_values() {
        for (resource, amount) in requests.iter() {
            total.set(resource.clone(), total.get(resource).saturating_add(amount.saturating_mul(count)));
        }
        total.set(PODS, total.get(PODS) + count);
    }
    total
}
