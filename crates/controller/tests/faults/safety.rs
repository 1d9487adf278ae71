//! The promises: checked at every write, and once the faults have stopped.

use model::{Name, Node, Pod, Time, well_known::CORDONED};
use provider::Victim;

use crate::{
    cloud::{Fate, Machine, Pool, Write},
    kubernetes::is_protected,
    world::{PROVISION_TIME, World, seconds},
};

#[derive(Default)]
pub struct Witness {
    pub violation: Option<String>,
    pub last_write: Time,
    pub deleted_outside: Vec<Name>,
}

impl World {
    pub fn violate(&mut self, violation: String) {
        self.note(|| format!("VIOLATION: {violation}"));
        self.witness.violation.get_or_insert(violation);
    }

    /// The pool's size once the cloud has done all that it was asked.
    fn final_size(&self, pool: usize) -> i64 {
        let queued = self.queue.iter().filter(|queued| queued.pool == pool).map(|queued| match &queued.write {
            Write::Increase { count, excused, .. } => i64::from(*count) * i64::from(!excused),
            Write::Remove(ids) => -(ids.len() as i64),
            Write::Cancel(_) => 0,
        });
        self.pools[pool].alive().count() as i64 + queued.sum::<i64>()
    }

    /// A change from outside cannot be known until the next good read, and a slow request may not have shown.
    fn size_is_known(&self, pool: usize) -> bool {
        self.now().since(self.faults.resized[pool]) > seconds(120)
    }

    pub fn check_increase(&mut self, pool: usize, count: u32) {
        self.count("increases");
        self.witness.last_write = self.now();
        if self.final_size(pool) + i64::from(count) > self.pools[pool].max.into() && self.size_is_known(pool) {
            self.violate(format!("pool{pool} was asked to grow past its maximum"));
        }
    }

    /// A plan for `pending` pods buys no machine that those on their way would leave empty.
    pub fn check_purchase(&mut self, pending: usize, bought: &[(Name, u32)]) {
        let now = self.now();
        let in_time = |ordered: Time| now.since(ordered) + seconds(15) < PROVISION_TIME;
        let is_coming = |machine: &&Machine| {
            let is_starting = !machine.has_joined || (now < machine.starts && machine.fate == Fate::Boots);
            let is_sound =
                self.cluster.nodes.get(&machine.name).is_none_or(|node| node.ready && !node.has_deletion_taint());
            is_starting && is_sound && machine.fate != Fate::SoldOut && in_time(machine.ordered) && !machine.excused
        };
        let can_know = |pool: &Pool, machine: &Machine| {
            !machine.unsaved || pool.unreadable_until.max(machine.listed) + seconds(30) < now
        };
        let queued = self.queue.iter().map(|queued| match queued.write {
            Write::Increase { count, excused: false, .. } if self.size_is_known(queued.pool) => {
                count as usize * self.pools[queued.pool].slots
            }
            _ => 0,
        });
        // What the cloud does to the target at the same time can hide an order for a while.
        let known = self.pools.iter().enumerate().filter(|(pool, _)| self.size_is_known(*pool));
        let coming: usize = known
            .map(|(_, pool)| {
                pool.alive().filter(is_coming).filter(|machine| can_know(pool, machine)).count() * pool.slots
            })
            .chain(queued)
            .sum();
        let slots = |id: &Name| self.pools.iter().find(|pool| pool.id == *id).map_or(0, |pool| pool.slots);
        let new: usize = bought.iter().map(|(id, count)| slots(id) * *count as usize).sum();
        let largest = bought.iter().map(|(id, _)| slots(id)).max().unwrap_or(0);
        if coming + new - largest >= pending && self.faults.skew.1 + PROVISION_TIME < now {
            self.violate(format!("bought {bought:?} for {pending} pods, with room for {coming} on its way"));
        }
    }

    pub fn check_removal(&mut self, pool: usize, victims: &[Victim]) {
        self.witness.last_write = self.now();
        if self.final_size(pool) - (victims.len() as i64) < self.pools[pool].min.into() && self.size_is_known(pool) {
            self.violate(format!("pool{pool} was asked to shrink below its minimum"));
        }
        for Victim { instance, node, .. } in victims {
            self.count(if node.is_some() { "nodes deleted" } else { "failed machines deleted" });
            // An order that we do not know of, and that is not listed, makes a deletion look as if it never happened.
            let machines = &self.pools[pool].machines;
            let has_unlisted = machines.iter().any(|machine| self.now() < machine.listed);
            let lingering = machines.iter().find(|machine| machine.id() == *instance && machine.leaves.is_some());
            let is_masked =
                lingering.is_some_and(|machine| !self.size_is_known(pool) || (machine.unsaved && has_unlisted));
            if self.witness.deleted_outside.contains(instance) || (is_masked && node.is_none()) {
                continue;
            }
            let is_queued =
                self.queue.iter().any(|queued| matches!(&queued.write, Write::Remove(ids) if ids.contains(instance)));
            let Some(machine) = self.pools[pool].alive().find(|machine| machine.id() == *instance && !is_queued) else {
                return self.violate(format!("{instance} was deleted twice"));
            };
            let Some(live) = self.cluster.nodes.get(&machine.node_name()).cloned() else { continue };
            let is_running = |pod: &&Pod| live.ready || !pod.is_terminating();
            if let Some(pod) = self.cluster.pods_on(&live.name).iter().find(is_running) {
                self.violate(format!("{instance} was deleted under {}", pod.name));
            } else if node.is_none() || !live.has_deletion_taint() {
                self.violate(format!("{instance} was deleted without a drain, although it has a Node"));
            }
        }
    }

    pub fn check_eviction(&mut self, pod: &Pod) {
        self.witness.last_write = self.now();
        if is_protected(pod) {
            self.violate(format!("the protected pod {} was evicted", pod.name));
        }
    }

    pub fn check_node_deletion(&mut self, name: &str) {
        if self.is_running(name) {
            self.violate(format!("the Node {name} was deleted while its machine runs"));
        }
    }

    pub fn check_cordon(&mut self, node: &Node) {
        if self.faults.cordoned.contains(&node.name) && !node.unschedulable {
            self.violate(format!("an administrator's cordon of {} was undone", node.name));
        }
    }

    /// What keeps the cluster from counting as settled.
    pub fn unrest(&self) -> Option<String> {
        if let Some(pod) = self.cluster.unbound_pods.keys().next() {
            return Some(format!("{pod} is pending"));
        }
        let is_ours = |node: &Node| node.unschedulable && !self.faults.cordoned.contains(&node.name);
        let is_marked =
            |node: &Node| node.has_deletion_taint() || node.annotations.get(CORDONED).is_some() || is_ours(node);
        if let Some(node) = self.cluster.nodes.values().find(|node| is_marked(node) || !self.is_running(&node.name)) {
            return Some(format!("{} is left marked, or left behind", node.name));
        }
        // A Node that could be any machine keeps every machine without a Node from being deleted.
        let in_doubt = self.pools.iter().flat_map(Pool::alive).any(|machine| machine.fate == Fate::Anonymous);
        let is_waste = |machine: &&Machine| match machine.fate {
            Fate::Boots => self.cluster.pods_on(&machine.name).is_empty(),
            Fate::Anonymous => false,
            Fate::NeverJoins | Fate::NeverListed => !in_doubt,
            Fate::SoldOut => true,
        };
        let above_min = |pool: &&Pool| {
            pool.alive().filter(|machine| !in_doubt || machine.fate == Fate::Boots).count() as u32 > pool.min
        };
        let waste = self.pools.iter().filter(above_min).find_map(|pool| pool.alive().find(is_waste));
        (waste.map(|machine| format!("{} ({:?}) is paid for and unused", machine.name, machine.fate))).or((self
            .now()
            .since(self.witness.last_write)
            < seconds(45))
        .then(|| "it goes on buying or removing".to_owned()))
    }
}
