//! A machine, from its order until it leaves the cloud's list.

use std::{collections::BTreeMap, time::Duration};

use model::{Name, Template, Time};

use crate::{Delay, Event, Identity, Loss, RealNode, StockOut, World, agenda::Action};

#[derive(Clone, Debug)]
pub struct Machine {
    /// Also the name of its Node.
    pub name: Name,
    pub group: Name,
    /// Its id in the cloud's list.
    pub instance: Name,
    /// What its Node has as `spec.providerID`.
    pub provider_id: Name,
    pub fate: Fate,
    pub real: RealNode,
    /// A second Node with the same providerID, as after a kubelet has been started again under another name.
    pub twin: Option<Name>,
    /// When the request that it answers was sent, and when the cloud got to that.
    pub ordered: Time,
    pub made: Time,
    /// The controller did not ask for it.
    pub is_from_outside: bool,
    pub listed: Option<Time>,
    pub registered: Option<Time>,
    /// A deleted machine runs nothing, but may stay listed for a while.
    pub deleted: Option<Time>,
    /// Its kubelet has registered, and still answers.
    pub has_kubelet: bool,
    /// The cloud refuses to delete it.
    pub is_protected: bool,
    pub(crate) admits_daemons: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Boots,
    /// It boots, but nothing tells that its Node is this machine's.
    Anonymous,
    /// It is listed with a failure.
    SoldOut,
    /// It is not listed until the group has stock again.
    AwaitsStock,
    NeverJoins,
    NeverListed,
}

impl Machine {
    /// The names that its Nodes have or would have.
    pub fn node_names(&self) -> impl Iterator<Item = &Name> {
        std::iter::once(&self.name).chain(&self.twin)
    }
}

impl World {
    pub fn machine_of(&self, node: &str) -> Option<&Machine> {
        let by_twin = || self.machines.values().find(|machine| machine.twin.as_deref() == Some(node));
        self.machines.get(node).or_else(by_twin)
    }

    /// By name, with deleted ones that are still listed.
    pub fn machines(&self) -> &BTreeMap<Name, Machine> {
        &self.machines
    }

    /// The machines of a group that have not been deleted.
    pub fn live_machines<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a Machine> {
        self.machines.values().filter(move |machine| &*machine.group == group && machine.deleted.is_none())
    }

    /// The machine that a provider means by an id: an instance's, or a claimed Node's providerID.
    pub fn machine_with_id(&self, id: &str) -> Option<&Machine> {
        self.machines.values().find(|machine| &*machine.instance == id || &*machine.provider_id == id)
    }

    /// Adds a machine that joined a day ago, and returns the name of its Node. `None` if there is no such group.
    pub fn add_node(&mut self, group: &str) -> Option<Name> {
        self.add_old_machine(group, |_| {})
    }

    /// Like [`World::add_node`], for a node that differs from its group's. No other may have its name.
    pub fn add_named_node(&mut self, group: &str, name: &Name, template: Template) -> Option<Name> {
        self.add_old_machine(group, |machine| {
            machine.name = name.clone();
            machine.real.template = template;
        })
    }

    fn add_old_machine(&mut self, group: &str, customize: impl FnOnce(&mut Machine)) -> Option<Name> {
        let long_ago = self.timestamp() - Duration::from_secs(86_400);
        let mut machine = self.new_machine(group, Fate::Boots, long_ago)?;
        customize(&mut machine);
        machine.made = long_ago;
        machine.listed = Some(long_ago);
        machine.registered = Some(long_ago);
        machine.is_from_outside = true;
        machine.has_kubelet = true;
        machine.admits_daemons = true;
        self.put_finished_node(&machine);
        let name = machine.name.clone();
        self.machines.insert(name.clone(), machine);
        Some(name)
    }

    /// Someone raises a group's target by one in the cloud's console.
    pub fn grow_from_outside(&mut self, group: &str) {
        self.make_machine(group, self.now, true);
    }

    /// Someone deletes a machine in the cloud's console, which lowers the target too.
    pub fn delete_from_outside(&mut self, name: &str) {
        self.lose_machine(name, Loss::DeletedOutside);
    }

    pub fn protect_machine(&mut self, name: &str) {
        if let Some(machine) = self.machines.get_mut(name) {
            machine.is_protected = true;
        }
    }

    fn new_machine(&mut self, group: &str, fate: Fate, ordered: Time) -> Option<Machine> {
        let mut serial = self.next_serial();
        while self.machines.contains_key(format!("{group}-{serial}").as_str()) {
            serial = self.next_serial();
        }
        let pool = self.pools.get_mut(group)?;
        let instance = format!("sandbox://i-{serial}");
        let provider_id = match pool.habits.identity {
            _ if fate == Fate::Anonymous => String::new(),
            Identity::SameId => instance.clone(),
            Identity::UpperCaseId => instance.to_uppercase(),
            Identity::SameTail => format!("sandbox://region/i-{serial}"),
            Identity::Named => String::new(),
            Identity::Claimed => format!("other://vm-{serial}"),
        };
        Some(Machine {
            name: format!("{group}-{serial}").into(),
            group: pool.described.id.clone(),
            instance: instance.into(),
            provider_id: provider_id.into(),
            fate,
            real: pool.odd_ones.pop_front().unwrap_or_else(|| pool.real.clone()),
            twin: None,
            ordered,
            made: self.now,
            is_from_outside: false,
            listed: None,
            registered: None,
            deleted: None,
            has_kubelet: false,
            is_protected: false,
            admits_daemons: false,
        })
    }

    pub(super) fn make_machine(&mut self, group: &str, ordered: Time, is_from_outside: bool) {
        let fate = self.draw_fate(group);
        let Some(mut machine) = self.new_machine(group, fate, ordered) else { return };
        machine.is_from_outside = is_from_outside;
        self.tell(Event::MachineMade(&machine));
        let name = machine.name.clone();
        self.machines.insert(name.clone(), machine);
        match fate {
            Fate::NeverListed => {}
            Fate::AwaitsStock => self.retry_launch(&name),
            Fate::Boots | Fate::Anonymous | Fate::SoldOut | Fate::NeverJoins => self.launch(&name),
        }
    }

    fn draw_fate(&mut self, group: &str) -> Fate {
        if let Some(pool) = self.pools.get(group)
            && self.now < pool.sold_out_until
        {
            return if pool.habits.stock_out == StockOut::LaunchFailure { Fate::AwaitsStock } else { Fate::SoldOut };
        }
        if !self.faults.bad_machines {
            return Fate::Boots;
        }
        match self.random.u8(..60) {
            0..4 => Fate::NeverJoins,
            4..7 => Fate::NeverListed,
            7 => Fate::Anonymous,
            _ => Fate::Boots,
        }
    }

    fn launch(&mut self, name: &Name) {
        let Some(machine) = self.machines.get(name) else { return };
        let boots = matches!(machine.fate, Fate::Boots | Fate::Anonymous);
        let pool = &self.pools[&machine.group];
        let listing = pool.habits.listing;
        let mut registers = machine.real.boot.registers;
        if self.faults.bad_machines && self.one_in(8) {
            let allowed = self.config.nodes.provision_time;
            registers = Delay::between(allowed / 4, allowed * 3 / 2);
        }
        if listing == Delay::NONE {
            self.list_machine(name);
        } else {
            self.later(listing, name, Action::List);
        }
        if boots {
            self.later(registers, name, Action::Register);
        }
    }

    pub(crate) fn retry_launch(&mut self, name: &Name) {
        let Some(machine) = self.machines.get_mut(name) else { return };
        let Some(pool) = self.pools.get_mut(&machine.group) else { return };
        if machine.fate != Fate::AwaitsStock {
            return;
        }
        if self.now < pool.sold_out_until {
            pool.failed_launches += 1;
            self.later(Delay::seconds(10, 30), name, Action::RetryLaunch);
        } else {
            self.launch_after_all(name);
        }
    }

    /// A machine that the cloud could not make so far is listed at once, and boots.
    pub(super) fn launch_after_all(&mut self, name: &Name) {
        if let Some(machine) = self.machines.get_mut(name) {
            machine.fate = Fate::Boots;
        }
        self.list_machine(name);
        self.launch(name);
    }

    pub(crate) fn list_machine(&mut self, name: &str) {
        if let Some(machine) = self.machines.get_mut(name) {
            machine.listed.get_or_insert(self.now);
        }
    }

    pub(super) fn lose_machine(&mut self, name: &str, cause: Loss) {
        if let Some(machine) = self.machines.get(name).cloned()
            && machine.deleted.is_none()
        {
            self.tell(Event::MachineLost { machine: &machine, cause });
            self.delete_machine(&machine.name);
        }
    }

    /// Does nothing to a machine that has been deleted already.
    pub(super) fn delete_machine(&mut self, name: &Name) {
        let Some(machine) = self.machines.get_mut(name) else { return };
        if machine.deleted.is_some() {
            return;
        }
        machine.deleted = Some(self.now);
        let lingering = self.pools[&machine.group].habits.lingering;
        self.stop_kubelet(name);
        // The cloud controller manager may notice before the machine leaves the list, or only then.
        if !self.leaves_nodes_behind && self.one_in(2) {
            self.delete_node(name);
        }
        self.later(lingering, name, Action::Leave);
    }

    pub(crate) fn leave_list(&mut self, name: &str) {
        let Some(machine) = self.machines.remove(name) else { return };
        if !self.leaves_nodes_behind {
            for node in machine.node_names() {
                self.delete_node(node);
            }
        }
    }
}
