//! Decides once a tick, and carries the plan out as the controller would.

use std::fmt::Write;

use checker::edit;
use model::{well_known::*, *};
use planner::{Answer, Blame, Config, Memory, Plan, Removal, Repair};

use crate::world::{TICK, World};

/// Longer than all the waits of [`config`] together.
const QUIET_TICKS: u32 = 10;
const MAX_TICKS: u32 = 400;

/// The defaults, with every wait cut to two ticks.
pub fn config() -> Config {
    let mut config = Config { scan_interval: TICK, ..Config::default() };
    let down = &mut config.scale_down;
    for wait in [&mut down.unneeded_time, &mut down.delay_after_add, &mut down.delay_after_failure] {
        *wait = 2 * TICK;
    }
    down.recheck_timeout = 2 * TICK;
    config
}

pub struct Autoscaler {
    pub world: World,
    pub config: Config,
    /// The number of machines in each decision that bought any.
    pub purchases: Vec<u32>,
    pub removed: u32,
    /// What has happened, for the message of a failure.
    pub log: String,
    memory: Memory,
    /// Each with whether it has begun to evict.
    drains: Vec<(Removal, bool)>,
}

impl Autoscaler {
    pub fn new(world: World, config: Config) -> Self {
        let (purchases, removed, log, memory, drains) = Default::default();
        Self { world, config, purchases, removed, log, memory, drains }
    }

    /// A checked plan that is not carried out.
    pub fn decide(&mut self) -> Plan {
        let plan = planner::plan(&self.world.snapshot, &mut self.memory, &self.config, self.world.now);
        if let Err(fault) = checker::check(&self.world.snapshot, &self.config, &plan) {
            let moves = plan.removals.iter().flat_map(|removal| &removal.moves);
            for placement in plan.placements.iter().chain(moves) {
                self.note(format!("plans {} on {:?}", placement.pod.key.name, placement.host));
            }
            self.fail(&fault);
        }
        plan
    }

    /// Runs until nothing has happened for longer than any wait.
    pub fn settle(&mut self) {
        let mut quiet = 0;
        for _ in 0..MAX_TICKS {
            let before = self.log.len();
            self.tick();
            let is_quiet = self.log.len() == before && self.drains.is_empty() && self.world.is_still();
            quiet = if is_quiet { quiet + 1 } else { 0 };
            if quiet == QUIET_TICKS {
                return;
            }
        }
        self.fail("the cluster does not settle");
    }

    pub fn fail(&self, fault: &str) -> ! {
        let cluster = &self.world.snapshot.cluster;
        let names = |pods: &[Pod]| pods.iter().map(|pod| &*pod.name).collect::<Vec<_>>().join(" ");
        let nodes = cluster.nodes.keys().map(|node| format!("{node}: {}\n", names(cluster.pods_on(node))));
        panic!("{}{}pending: {}\n{fault}", self.log, nodes.collect::<String>(), names(&self.world.pending()));
    }

    fn note(&mut self, what: String) {
        writeln!(self.log, "{:>5}s {what}", self.world.now.seconds() % 100_000).unwrap();
    }

    fn tick(&mut self) {
        self.world.advance();
        let (plan, now) = (self.decide(), self.world.now);
        self.memory.begin(&plan);
        for scale_up in &plan.scale_ups {
            let ticket = self.memory.increasing(scale_up);
            (0..scale_up.count()).for_each(|_| drop(self.world.order(&scale_up.group)));
            self.memory.increased(&scale_up.group, ticket, &Answer::Done, &self.config, now);
            let pending = self.world.pending().len();
            self.note(format!(
                "buys {} of {}: {:?}, {pending} pending",
                scale_up.count(),
                scale_up.group,
                scale_up.cause
            ));
        }
        self.purchases.extend(plan.scale_ups.iter().map(|scale_up| scale_up.count()).reduce(|a, b| a + b));
        plan.repairs.iter().for_each(|repair| self.repair(repair));
        for removal in plan.removals {
            edit::taint_for_deletion(&mut self.world.snapshot.cluster, &removal.node, now);
            let pods: Vec<_> = removal.moves.iter().map(|moved| &moved.pod.key.name).collect();
            self.note(format!("taints {}: {:?} {pods:?}", removal.node, removal.cause));
            self.drains.push((removal, false));
        }
        self.world.schedule();
        for (removal, evicting) in std::mem::take(&mut self.drains) {
            self.drain(removal, evicting);
        }
    }

    fn repair(&mut self, repair: &Repair) {
        match repair {
            Repair::SoftTaint { node, present } => {
                let taint = Taint::new(SOFT_TAINT, self.world.now.seconds().to_string(), Effect::PreferNoSchedule);
                self.untaint(node, SOFT_TAINT);
                self.world.edit_taints(node, |taints| taints.extend(present.then_some(taint)));
            }
            other => self.fail(&format!("nothing is broken, but the plan holds {other:?}")),
        }
    }

    fn untaint(&mut self, node: &str, key: &str) {
        self.world.edit_taints(node, |taints| taints.retain(|taint| &*taint.key != key));
    }

    /// Takes one removal as far as it can go now.
    fn drain(&mut self, removal: Removal, evicting: bool) {
        let (Removal { node, group, instance, .. }, now) = (&removal, self.world.now);
        if !evicting {
            if let Err(stay) = planner::recheck(&self.world.snapshot, &self.memory, &self.config, &removal, now) {
                return self.give_up(&removal, format!("{stay:?}"));
            }
            self.memory.evicting(node);
        }
        let mut pods = self.world.snapshot.cluster.pods_on(node).to_vec();
        pods.retain(|pod| pod.policy.role == Role::Ordinary);
        pods.sort_by(|a, b| planner::eviction_order(a).cmp(&planner::eviction_order(b)));
        if pods.iter().filter(|pod| !self.evict(pod)).count() > 0 {
            let began = self.world.snapshot.cluster.nodes[node].taint(DELETION_TAINT).unwrap().value.parse().unwrap();
            if now.since(Time::from_seconds(began)) > 6 * TICK {
                return self.give_up(&removal, "a budget stays used up".to_owned());
            }
            return self.drains.push((removal, true));
        }
        let snapshot = &self.world.snapshot;
        if let [Err(stay)] = &planner::recheck_deletion(snapshot, &self.memory, &self.config, &[&removal], now)[..] {
            return self.give_up(&removal, format!("{stay:?}"));
        }
        self.memory.deleting(group, instance, Some(&snapshot.cluster.nodes[node]));
        self.world.delete(group, instance);
        self.memory.deleted(group, instance, &Answer::Done, now);
        self.removed += 1;
        self.note(format!("deletes {node}"));
    }

    /// `false` if its budget forbids that. Its replacement is scheduled at once.
    fn evict(&mut self, pod: &Pod) -> bool {
        let cluster = &mut self.world.snapshot.cluster;
        let budget = cluster.budgets.get(&ObjectKey::new("default", pod.class.labels.get("app").unwrap()));
        let is_allowed = budget.is_none_or(|budget| budget.disruptions_allowed > 0);
        if is_allowed {
            edit::take_pod(cluster, &pod.key());
            self.world.schedule();
        }
        is_allowed
    }

    fn give_up(&mut self, removal: &Removal, why: String) {
        self.untaint(&removal.node, DELETION_TAINT);
        self.memory.removal_failed(&removal.group, &removal.node, Blame::Node, self.world.now);
        self.note(format!("keeps {}: {why}", removal.node));
    }
}
