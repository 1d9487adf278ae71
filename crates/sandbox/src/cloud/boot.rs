//! How a machine becomes a node, in stages.

use std::sync::Arc;

use model::{
    CsiNode, Effect, Kind, Name, Node, ObjectKey, Taint, Template,
    decode::Body,
    well_known::{HOSTNAME, UNREADY_TAINTS},
};

use crate::{DISK_DRIVER, Delay, Event, Machine, World, agenda::Action};

const NOT_READY: &str = UNREADY_TAINTS[0];

/// What a group's nodes really are, whatever its provider says.
#[derive(Clone, Debug, Default)]
pub struct RealNode {
    /// A node that has finished booting.
    pub template: Template,
    /// How many volumes it can attach.
    pub attach_limit: Option<u32>,
    pub boot: Boot,
}

#[derive(Clone, Debug)]
pub struct Boot {
    /// From the launch until the Node exists. It is unready at first.
    pub registers: Delay,
    /// From then until it is ready.
    pub ready: Delay,
    /// From its being ready until it gets DaemonSet pods.
    pub daemons: Delay,
    pub late: Vec<Late>,
}

impl Default for Boot {
    fn default() -> Self {
        Self { registers: Delay::seconds(10, 25), ready: Delay::seconds(1, 8), daemons: Delay::NONE, late: Vec::new() }
    }
}

/// Something that a node still lacks when it turns ready, and for how long.
#[derive(Clone, Debug)]
pub struct Late {
    pub part: LatePart,
    pub after: Delay,
}

#[derive(Clone, Debug)]
pub enum LatePart {
    /// One of the template's labels.
    Label(Name),
    /// One of the template's resources, as a device plugin adds it.
    Resource(Name),
    /// The removal of a `NoSchedule` taint with which the node registers.
    Untainting(Name),
}

impl RealNode {
    /// A node of this kind that has finished booting.
    pub fn node(&self, name: &str) -> Node {
        let Template { labels, taints, capacity, allocatable, unschedulable, .. } = self.template.clone();
        let capacity = Arc::new(if capacity.is_empty() { allocatable.clone() } else { capacity });
        let allocatable = if allocatable.is_empty() { capacity.clone() } else { Arc::new(allocatable) };
        let mut node = Node { labels, taints, capacity, allocatable, unschedulable, ready: true, ..Node::default() };
        node.name = name.into();
        node.uid = node.name.clone();
        node.labels.insert(HOSTNAME, node.name.clone());
        node
    }
}

impl World {
    fn finished_node(&self, machine: &Machine) -> Node {
        let node = machine.real.node(&machine.name);
        Node { provider_id: machine.provider_id.clone(), created: machine.made, ..node }
    }

    pub(super) fn put_finished_node(&mut self, machine: &Machine) {
        self.put_node(self.finished_node(machine));
        self.install_disk_driver(machine);
    }

    /// Registers a second, ready Node for a machine that has one. Both get pods.
    pub fn add_twin_node(&mut self, name: &str) {
        let created = self.timestamp();
        let Some(machine) = self.machines.get_mut(name) else { return };
        if machine.has_kubelet && machine.twin.is_none() {
            let node = machine.real.node(&format!("{name}-twin"));
            machine.twin = Some(node.name.clone());
            let provider_id = machine.provider_id.clone();
            self.put_node(Node { provider_id, created, ..node });
        }
    }

    fn install_disk_driver(&mut self, machine: &Machine) {
        let drivers = vec![(DISK_DRIVER.into(), machine.real.attach_limit)];
        let key = ObjectKey::new("", machine.name.clone());
        self.put(Kind::CSINode, key, Some(Body::CsiNode(CsiNode { drivers })));
    }

    pub(crate) fn register_node(&mut self, name: &Name) {
        let Some(machine) = self.machines.get_mut(name) else { return };
        if machine.deleted.is_some() {
            return;
        }
        machine.listed.get_or_insert(self.now);
        machine.registered = Some(self.now);
        machine.has_kubelet = true;

        let machine = &self.machines[name];
        let boot = &machine.real.boot;
        let mut node = Node { created: self.timestamp(), ready: false, ..self.finished_node(machine) };
        node.taints.push(Taint::new(NOT_READY, "", Effect::NoSchedule));
        for late in &boot.late {
            match &late.part {
                LatePart::Label(label) => node.labels.retain(|key, _| key != &**label),
                LatePart::Resource(resource) => {
                    Arc::make_mut(&mut node.capacity).set(resource.clone(), 0);
                    Arc::make_mut(&mut node.allocatable).set(resource.clone(), 0);
                }
                LatePart::Untainting(key) => node.taints.push(Taint::new(key.clone(), "", Effect::NoSchedule)),
            }
        }
        self.later(boot.ready, name, Action::TurnReady);
        self.tell(Event::NodeRegistered(&node));
        self.put_node(node);
    }

    pub(crate) fn turn_ready(&mut self, name: &Name) {
        let Some(machine) = self.machines.get(name).cloned() else { return };
        if machine.deleted.is_some() {
            return;
        }
        if !machine.has_kubelet {
            // Booting goes on if the kubelet comes back.
            return self.later(Delay::exactly(5), name, Action::TurnReady);
        }
        self.change_node(name, |node| {
            node.ready = true;
            node.taints.retain(|taint| &*taint.key != NOT_READY);
        });
        self.install_disk_driver(&machine);
        let boot = machine.real.boot;
        self.later(boot.daemons, name, Action::AdmitDaemons);
        for Late { part, after } in boot.late {
            self.later(after, name, Action::Gain(part));
        }
    }

    /// Whether a Node has yet to turn ready for the first time.
    pub(crate) fn is_booting(node: &Node) -> bool {
        node.taint(NOT_READY).is_some()
    }

    pub(crate) fn gain(&mut self, name: &str, part: &LatePart) {
        let Some(machine) = self.machines.get(name) else { return };
        let finished = self.finished_node(machine);
        self.change_node(name, |node| match part {
            LatePart::Label(key) => {
                if let Some(value) = finished.labels.get(key) {
                    node.labels.insert(key.clone(), value);
                }
            }
            LatePart::Resource(resource) => {
                Arc::make_mut(&mut node.capacity).set(resource.clone(), finished.capacity.get(resource));
                Arc::make_mut(&mut node.allocatable).set(resource.clone(), finished.allocatable.get(resource));
            }
            LatePart::Untainting(key) => node.taints.retain(|taint| taint.key != *key),
        });
    }

    pub(crate) fn admit_daemons(&mut self, name: &str) {
        if let Some(machine) = self.machines.get_mut(name) {
            machine.admits_daemons = true;
            self.chores.daemon_sets = true;
            self.has_changed = true;
        }
    }
}
