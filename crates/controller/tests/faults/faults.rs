//! What goes wrong, and what operators do meanwhile.

use model::{Name, Time};

use crate::world::World;

#[derive(Default)]
pub struct Faults {
    pub active: bool,
    pub api_flaky_until: Time,
    pub cloud_flaky_until: Time,
    pub saves_fail_until: Time,
    /// Of nodes, pods and budgets.
    pub watches: [Watch; 3],
    /// How far the controller's clock is off, and until when.
    pub skew: (i64, Time),
    pub kill_at_next_write: bool,
    /// When each pool was last changed from outside.
    pub resized: [Time; 3],
    pub cordoned: Vec<Name>,
}

#[derive(Clone, Copy, Default)]
pub struct Watch {
    pub until: Time,
    /// It is known to be broken, as opposed to lagging in silence.
    pub is_noticed: bool,
}

impl World {
    pub fn controller_time(&self) -> Time {
        let (now, (skew, until)) = (self.now(), self.faults.skew);
        if now < until { Time(now.0 + skew) } else { now }
    }

    pub fn after_write(&mut self) {
        if self.faults.kill_at_next_write && self.one_in(2) {
            self.faults.kill_at_next_write = false;
            self.kill.notify_one();
        }
    }

    /// Called once a second.
    pub fn step_faults(&mut self) {
        let (pool, roll) = (self.random.usize(..self.pools.len()), self.random.u16(..240));
        if roll < 30 {
            self.note(|| format!("fault {roll} in pool{pool}"));
        }
        match roll {
            0..12 => {
                let app = self.random.usize(..self.apps.len());
                self.rescale(app);
            }
            12 => self.kill.notify_one(),
            13..16 => self.faults.kill_at_next_write = true,
            16 => self.faults.api_flaky_until = self.after(2, 30),
            17..20 => self.faults.cloud_flaky_until = self.after(5, 60),
            20 => self.faults.saves_fail_until = self.after(5, 60),
            21 | 22 => {
                let is_noticed = roll == 22;
                let (watch, until) = (self.random.usize(..3), self.after(2, if is_noticed { 90 } else { 20 }));
                self.faults.watches[watch] = Watch { until, is_noticed };
            }
            23 => self.pools[pool].sold_out_until = self.after(10, 120),
            24 => self.pools[pool].unreadable_until = self.after(5, 60),
            25 if self.one_in(2) => {
                let skew = self.random.i64(-7_200_000..7_200_000);
                self.faults.skew = (skew, self.after(5, 60));
            }
            26 if (self.pools[pool].machines.len() as u32) < self.pools[pool].max => {
                self.faults.resized[pool] = self.now();
                self.add_machines(pool, 1, self.now(), true);
            }
            27..30 => self.meddle(pool, roll),
            _ => {}
        }
    }

    /// A machine is deleted in the console, dies, or is cordoned.
    fn meddle(&mut self, pool: usize, roll: u16) {
        let machines: Vec<_> =
            self.pools[pool].alive().filter(|machine| machine.has_joined).map(|m| (m.id(), m.node_name())).collect();
        let above_min = machines.len() as u32 > self.pools[pool].min;
        let Some((id, node)) = self.random.choice(machines) else { return };
        if roll == 27 && above_min {
            self.faults.resized[pool] = self.now();
            self.witness.deleted_outside.push(id.clone());
            self.delete_machine(pool, &id);
        } else if roll == 28 {
            self.lose_kubelet(&node);
        } else if roll == 29 && self.cluster.nodes.get(&node).is_some_and(|node| !node.has_deletion_taint()) {
            self.change_node(&node, |node| node.unschedulable = true);
            self.faults.cordoned.push(node);
        }
    }
}
