//! The groups and the first nodes, as a cloud in the sandbox.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use model::{
    Group, Name, Resources, Template,
    well_known::{HOSTNAME, OWN_NAME, PODS},
};
use planner::Config;
use sandbox::{Boot, Delay, Pool, World};

use crate::{Frame, Recording};

/// The group of the nodes that have none. No real group has an empty id.
const NO_GROUP: &str = "";
const LONGEST_UNREADY: Duration = Duration::from_secs(10);
const WIDEST_SPREAD: Duration = Duration::from_secs(15);
const ASSUMED_MAX: u32 = 1000;
const KUBELET_MAX_PODS: i64 = 110;

pub(super) struct Machines<'r> {
    boot: Boot,
    recorded_groups: BTreeSet<&'r Name>,
    /// What static pods take from a node of each group.
    reserved: BTreeMap<&'r Name, &'r Resources>,
}

impl<'r> Machines<'r> {
    pub fn new(recording: &'r Recording, boot_time: Duration) -> Self {
        let unready = LONGEST_UNREADY.min(boot_time * 2 / 5);
        let registers = boot_time - unready;
        let spread = WIDEST_SPREAD.min(registers / 2);
        let boot = Boot {
            registers: Delay::between(registers - spread, registers + spread),
            ready: Delay::between(unready, unready),
            ..Boot::default()
        };
        let frames = recording.frames.iter();
        let nodes = frames.clone().flat_map(|frame| &frame.nodes);
        Self {
            boot,
            recorded_groups: frames.flat_map(|frame| &frame.groups).map(|group| &group.id).collect(),
            reserved: nodes.filter_map(|node| Some((node.group.as_ref()?, &node.reserved))).collect(),
        }
    }

    /// Adds the groups that only the settings have, and one for the nodes in no group.
    pub fn add_planned_groups(&self, world: &mut World) {
        let mut unmanaged = Pool::new(Group { id: NO_GROUP.into(), ..Group::default() });
        unmanaged.is_in_our_care = false;
        world.add_pool(unmanaged);
        for spec in world.config.groups.clone() {
            if spec.template.is_some() && !self.recorded_groups.contains(&spec.id) {
                self.put_group(world, Group { id: spec.id, max: ASSUMED_MAX, ..Group::default() });
            }
        }
    }

    pub fn apply(&self, world: &mut World, frame: &Frame) {
        for group in &frame.groups {
            self.put_group(world, group.clone());
        }
        for first in &frame.nodes {
            let mut template = first.node.clone();
            take_away(&mut template.allocatable, &first.reserved);
            world.add_named_node(first.group.as_deref().unwrap_or(NO_GROUP), &first.name, template);
            world.change_node(&first.name, |node| node.annotations = first.annotations.clone());
        }
    }

    fn put_group(&self, world: &mut World, mut group: Group) {
        obey_settings(&mut group, &world.config);
        if let Some(template) = &mut group.template {
            template.labels.retain(|key, value| key != HOSTNAME && value != OWN_NAME);
            if let Some(reserved) = self.reserved.get(&group.id) {
                take_away(&mut template.allocatable, reserved);
            }
        }
        let mut pool = Pool::new(group);
        pool.real.boot = self.boot.clone();
        world.add_pool(pool);
    }
}

/// The planner lays its settings over what the cloud says. Here the cloud has to be as they say, too.
fn obey_settings(group: &mut Group, config: &Config) {
    let spec = config.groups.iter().find(|spec| spec.id == group.id);
    let flag = config.bounds.iter().rfind(|flag| flag.rest == *group.id);
    group.max = flag.map(|flag| flag.max).max(spec.and_then(|spec| spec.max)).unwrap_or(group.max);
    let Some(spec) = spec else { return };
    let Some(given) = &spec.template else { return };
    let Template { labels, taints, capacity, allocatable, .. } = group.template.get_or_insert_default();
    labels.overlay(&given.labels);
    if let Some(selector) = &spec.node_selector {
        labels.overlay(selector);
    }
    if let Some(given) = &given.taints {
        taints.clone_from(given);
    }
    allocatable.overlay(if given.allocatable.is_empty() { &given.capacity } else { &given.allocatable });
    if allocatable.get(PODS) == 0 {
        allocatable.set(PODS, KUBELET_MAX_PODS);
    }
    capacity.overlay(&given.capacity);
    for (resource, amount) in allocatable.iter() {
        capacity.set(resource.clone(), capacity.get(resource).max(amount));
    }
}

pub(super) fn take_away(amounts: &mut Resources, taken: &Resources) {
    for (resource, amount) in taken.iter() {
        amounts.set(resource.clone(), amounts.get(resource) - amount);
    }
}
