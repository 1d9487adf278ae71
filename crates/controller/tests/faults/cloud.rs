//! A cloud whose groups differ in how late, and in which order, they show a change.

use std::{sync::Arc, time::Duration};

use checker::edit;
use model::*;
use provider::{Error, ErrorKind, Provider, Result, Victim, async_trait};
use tokio::time::sleep;

use crate::world::{Shared, World, seconds};

pub struct Pool {
    pub id: Name,
    pub min: u32,
    pub max: u32,
    pub slots: usize,
    price: f64,
    template: Template,
    /// Those that count in the target, and deleted ones that are still listed.
    pub machines: Vec<Machine>,
    /// How long a new machine stays unlisted, and a deleted one listed, at most.
    listing_lag: u64,
    linger: u64,
    /// A deleted machine counts in the target for as long as it is listed.
    drops_target_late: bool,
    pub sold_out_until: Time,
    pub unreadable_until: Time,
}

pub struct Machine {
    pub name: Name,
    pub ordered: Time,
    pub listed: Time,
    pub fate: Fate,
    /// When its Node joins, and when that is ready for pods.
    pub joins: Time,
    pub starts: Time,
    pub has_joined: bool,
    /// Set once it is deleted: when it leaves the list.
    pub leaves: Option<Time>,
    pub changed: Time,
    /// The controller cannot be expected to know of it.
    pub excused: bool,
    /// A kill came between its order or deletion and the save, so only a read of its group can tell of it.
    pub unsaved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Boots,
    /// Its Node has no providerID, and a name that says nothing.
    Anonymous,
    SoldOut,
    NeverJoins,
    NeverListed,
}

pub struct Queued {
    at: Time,
    pub pool: usize,
    pub write: Write,
}

#[derive(Debug)]
pub enum Write {
    Increase { count: u32, sent: Time, excused: bool },
    Remove(Vec<Name>),
    Cancel(u32),
}

impl Machine {
    pub fn id(&self) -> Name {
        format!("sim://{}", self.name).into()
    }

    pub fn node_name(&self) -> Name {
        if self.fate == Fate::Anonymous { format!("host{}", self.name).into() } else { self.name.clone() }
    }
}

impl Pool {
    pub fn generate(index: usize, random: &mut fastrand::Rng) -> Self {
        let slots = [3, 4, 8][random.usize(..3)];
        let allocatable: Resources =
            [("cpu", slots as i64 * 1000), ("memory", 1 << 34), ("pods", 110)].into_iter().collect();
        Self {
            id: format!("pool{index}").into(),
            min: u32::from(random.u8(..3) == 0),
            // The first pool alone can hold every pod.
            max: if index == 0 { 30 } else { random.u32(3..8) },
            slots,
            price: slots as f64 * (0.6 + random.f64()),
            template: Template { capacity: allocatable.clone(), allocatable, ..Template::default() },
            machines: Vec::new(),
            listing_lag: [0, 0, 8][random.usize(..3)],
            linger: [0, 8, 100][random.usize(..3)],
            drops_target_late: random.u8(..4) == 0,
            sold_out_until: Time(0),
            unreadable_until: Time(0),
        }
    }

    pub fn alive(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.leaves.is_none())
    }

    fn read(&self, now: Time) -> Group {
        let instance = |machine: &Machine| Instance {
            id: machine.id(),
            state: if machine.has_joined { InstanceState::Running } else { InstanceState::Creating },
            failure: (machine.fate == Fate::SoldOut).then(|| Failure {
                sold_out: true,
                code: "SOLD_OUT".into(),
                message: String::new(),
            }),
            ..Instance::default()
        };
        let (id, template) = (self.id.clone(), Some(self.template.clone()));
        let group = Group { id, min: self.min, max: self.max, template, price: Some(self.price), ..Group::default() };
        if now < self.unreadable_until {
            return Group { error: Some("unreadable".to_owned()), ..group };
        }
        let target = if self.drops_target_late { self.machines.len() } else { self.alive().count() } as u32;
        Group {
            target,
            instances: self.machines.iter().filter(|machine| machine.listed <= now).map(instance).collect(),
            ..group
        }
    }
}

impl World {
    pub fn start_with_machines(&mut self, pool: usize, count: u32) {
        self.add_machines(pool, count, Time(0), true);
        for machine in &mut self.pools[pool].machines {
            (machine.listed, machine.joins, machine.starts) = Default::default();
        }
        self.step_cloud();
    }

    pub fn add_machines(&mut self, pool: usize, count: u32, ordered: Time, excused: bool) {
        for _ in 0..count {
            let fate = match if self.faults.active { self.random.u8(..60) } else { u8::MAX } {
                _ if self.now() < self.pools[pool].sold_out_until => Fate::SoldOut,
                0..4 => Fate::NeverJoins,
                4..7 => Fate::NeverListed,
                7 => Fate::Anonymous,
                _ => Fate::Boots,
            };
            let listed =
                if fate == Fate::NeverListed { Time(i64::MAX) } else { self.after(0, self.pools[pool].listing_lag) };
            let slowest = if self.faults.active && self.one_in(8) { 90 } else { 25 };
            let joins = self.after(9, slowest);
            let starts = joins + seconds(if self.one_in(3) { 12 } else { 0 });
            let name = self.name(&self.pools[pool].id.clone());
            self.note(|| format!("cloud: {name} is made: {fate:?}"));
            self.pools[pool].machines.push(Machine {
                name,
                ordered,
                listed,
                fate,
                joins,
                starts,
                has_joined: false,
                leaves: None,
                changed: ordered,
                excused,
                unsaved: false,
            });
        }
    }

    pub fn delete_machine(&mut self, pool: usize, id: &str) {
        let Pool { linger, drops_target_late, .. } = self.pools[pool];
        let now = self.now();
        let leaves = self.after(0, if drops_target_late { linger.min(8) } else { linger });
        let Some(machine) =
            self.pools[pool].machines.iter_mut().find(|machine| &*machine.id() == id && machine.leaves.is_none())
        else {
            return;
        };
        (machine.leaves, machine.changed) = (Some(leaves), now);
        let node = machine.node_name();
        if self.leaves_nodes || self.one_in(2) { self.lose_kubelet(&node) } else { self.delete_node(&node) }
    }

    pub fn is_running(&self, node: &str) -> bool {
        self.pools.iter().flat_map(Pool::alive).any(|machine| node.ends_with(&*machine.name))
    }

    pub fn step_cloud(&mut self) {
        let now = self.now();
        for Queued { pool, write, .. } in self.queue.extract_if(.., |queued| queued.at <= now).collect::<Vec<_>>() {
            self.apply(pool, write);
        }
        for pool in 0..self.pools.len() {
            for at in 0..self.pools[pool].machines.len() {
                let machine = &self.pools[pool].machines[at];
                if machine.leaves.is_some_and(|leaves| leaves <= now) && !self.leaves_nodes {
                    self.delete_node(&machine.node_name());
                } else if machine.leaves.is_none() && matches!(machine.fate, Fate::Boots | Fate::Anonymous) {
                    self.boot(pool, at);
                }
            }
            self.pools[pool].machines.retain(|machine| machine.leaves.is_none_or(|leaves| now < leaves));
        }
    }

    fn boot(&mut self, pool: usize, at: usize) {
        const NETWORK: &str = "example.com/network-not-ready";
        let (now, shouts) = (self.now(), self.pools[pool].slots == 4);
        let Pool { machines, template, .. } = &mut self.pools[pool];
        let machine = &mut machines[at];
        if !machine.has_joined && machine.joins <= now {
            machine.has_joined = true;
            let name = machine.node_name();
            let mut node = Node {
                uid: name.clone(),
                created: Time::from_seconds(machine.joins.seconds()),
                ..edit::node_like(template, &name)
            };
            node.provider_id = match machine.fate {
                Fate::Anonymous => "".into(),
                _ if shouts => machine.id().to_uppercase().into(),
                _ => machine.id(),
            };
            node.taints.extend((now < machine.starts).then(|| Taint::new(NETWORK, "", Effect::NoSchedule)));
            Arc::make_mut(&mut self.cluster.nodes).insert(name.clone(), Arc::new(node));
            self.note(|| format!("cloud: {name} joins"));
        } else if machine.starts <= now && now < machine.starts + seconds(2) {
            let name = machine.node_name();
            self.change_node(&name, |node| node.taints.retain(|taint| &*taint.key != NETWORK));
        }
    }

    fn apply(&mut self, pool: usize, write: Write) {
        let now = self.now();
        match write {
            Write::Increase { count, sent, excused } => {
                let room = self.pools[pool].max.saturating_sub(self.pools[pool].alive().count() as u32);
                self.add_machines(pool, count.min(room), sent, excused);
            }
            Write::Remove(ids) => ids.iter().for_each(|id| self.delete_machine(pool, id)),
            Write::Cancel(mut count) => {
                let machines = &mut self.pools[pool].machines;
                machines.retain(|machine| {
                    let is_cancelled = count > 0 && now < machine.listed;
                    count -= u32::from(is_cancelled);
                    !is_cancelled
                });
            }
        }
    }
}

impl Shared {
    async fn write(&self, group: &str, write: impl FnOnce(&mut World, usize) -> Write) -> Result<()> {
        let (reply, latency) = {
            let mut world = self.lock();
            let pool = world.pools.iter().position(|pool| &*pool.id == group).expect("a known group");
            let write = write(&mut world, pool);
            let mishap = if world.now() < world.faults.cloud_flaky_until { world.random.u8(..8) } else { u8::MAX };
            world.note(|| format!("cloud: {group} is sent {write:?}, mishap {mishap}"));
            let (lost, refused) = (Error::new(ErrorKind::Unknown, "lost"), |kind| Err(Error::new(kind, "refused")));
            let (takes_effect, reply) = match mishap {
                0 => (false, refused(ErrorKind::SoldOut)),
                1 => (false, refused(ErrorKind::Throttled)),
                2 => (false, Err(lost)),
                3 | 4 => (true, Err(lost)),
                _ => (true, Ok(())),
            };
            if takes_effect && matches!(mishap, 4 | 5) {
                let at = world.after(1, 8);
                world.queue.push(Queued { at, pool, write });
            } else if takes_effect {
                world.apply(pool, write);
            }
            world.after_write();
            (reply, Duration::from_millis(world.random.u64(5..if mishap < 8 { 4000 } else { 300 })))
        };
        sleep(latency).await;
        reply
    }
}

#[async_trait]
impl Provider for Shared {
    async fn refresh(&self, _: &[Arc<Node>]) -> Result<Cloud> {
        let (reply, latency) = {
            let mut world = self.lock();
            let now = world.now();
            let is_flaky = now < world.faults.cloud_flaky_until;
            let groups = world.pools.iter().map(|pool| Arc::new(pool.read(now))).collect();
            let gone_nodes = world.cluster.nodes.values().filter(|node| !node.ready && !world.is_running(&node.name));
            let gone_nodes = gone_nodes.map(|node| node.name.clone()).collect();
            let cloud = Cloud { groups, leaves_nodes_behind: world.leaves_nodes, gone_nodes, ..Cloud::default() };
            let reply = if is_flaky && world.one_in(4) { Err(Error::other("unreachable")) } else { Ok(cloud) };
            (reply, Duration::from_millis(world.random.u64(5..if is_flaky { 3000 } else { 100 })))
        };
        sleep(latency).await;
        reply
    }

    async fn increase(&self, group: &str, count: u32) -> Result<()> {
        self.write(group, |world, pool| {
            world.check_increase(pool, count);
            Write::Increase { count, sent: world.now(), excused: false }
        })
        .await
    }

    async fn remove(&self, group: &str, victims: &[Victim]) -> Result<()> {
        self.write(group, |world, pool| {
            world.check_removal(pool, victims);
            Write::Remove(victims.iter().map(|victim| victim.instance.clone()).collect())
        })
        .await
    }

    async fn cancel(&self, group: &str, count: u32) -> Result<()> {
        self.write(group, |world, _| {
            world.count("cancels");
            Write::Cancel(count)
        })
        .await
    }
}
