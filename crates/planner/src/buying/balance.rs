//! Shares a purchase among similar groups.

use foldhash::HashMap;
use model::{Labels, Resources, well_known::*};
use simulator::{PodId, ShapeId};

use super::Buyer;
use crate::{Balancing, view::NewNode};

const IGNORED_LABELS: [&str; 7] = [
    HOSTNAME,
    ZONE,
    REGION,
    BETA_ZONE,
    BETA_REGION,
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
];

/// The labels by which our providers name a node's group or machine.
const POOL_LABELS: [&str; 5] = [
    "magnum.openstack.org/nodegroup",
    "cloud.tencent.com/auto-scaling-group-id",
    "cloud.tencent.com/node-instance-id",
    "topology.com.tencent.cloud.csi.cbs/zone",
    "topology.cinder.csi.openstack.org/zone",
];

fn are_similar(config: &Balancing, a: &NewNode, b: &NewNode) -> bool {
    if !config.labels.is_empty() {
        return config
            .labels
            .iter()
            .all(|key| a.node.labels.get(key).is_some_and(|value| b.node.labels.get(key) == Some(value)));
    }
    let within = |a: &Resources, b: &Resources, ratio: &dyn Fn(&str) -> f64| {
        a.iter().chain(b.iter()).all(|(name, _)| {
            (a.get(name) - b.get(name)).abs() as f64 <= ratio(name) * a.get(name).max(b.get(name)) as f64
        })
    };
    let free = |new: &NewNode| {
        let overhead = new.overhead();
        new.node.allocatable.iter().map(|(name, amount)| (name.clone(), amount - overhead.get(name))).collect()
    };
    let telling = |new: &NewNode| -> Labels {
        let is_ignored = |key: &str| {
            IGNORED_LABELS.contains(&key)
                || POOL_LABELS.contains(&key)
                || config.ignored_labels.iter().any(|ignored| ignored == key)
        };
        new.node
            .labels
            .iter()
            .filter(|(key, _)| !is_ignored(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    within(&a.node.capacity, &b.node.capacity, &|name| if name == MEMORY { config.memory_ratio } else { 0.0 })
        && within(&a.node.allocatable, &b.node.allocatable, &|_| config.allocatable_ratio)
        && within(&free(a), &free(b), &|_| config.free_ratio)
        && telling(a) == telling(b)
}

impl Buyer<'_, '_> {
    /// Hands the machines out one by one to the smallest similar group that their pods allow.
    pub(crate) fn balance(&mut self, config: &Balancing) {
        let groups = &self.view.groups;
        let mut pods = vec![Vec::new(); self.layout.machines.len()];
        for &(pod, node) in self.layout.seats.iter().filter(|(_, node)| node.0 >= self.first_new) {
            pods[node.0 - self.first_new].push(pod);
        }
        let mut similar: HashMap<usize, Vec<usize>> = HashMap::default();
        let (mut proposal, mut market) = (self.layout.clone(), self.base.1.clone());
        let mut options = Vec::new();
        for (machine, pods) in proposal.machines.iter().zip(&pods) {
            let home = machine.group;
            let peers = similar.entry(home).or_insert_with(|| {
                let node = |group: usize| {
                    groups[group].new_node.as_ref().ok().filter(|_| !groups[group].group.options.zero_or_max)
                };
                let is_peer =
                    |other: &usize| node(home).zip(node(*other)).is_some_and(|(a, b)| are_similar(config, a, b));
                market.open_groups().into_iter().filter(|other| *other != home).filter(is_peer).collect()
            });
            let peers = peers.iter().copied().filter(|peer| self.could_move(pods, home, *peer));
            options.push(std::iter::once(home).chain(peers).collect::<Vec<_>>());
        }
        // Machines that have no choice go first, so that the others even out what is left.
        let mut order: Vec<usize> = (0..options.len()).collect();
        order.sort_by_key(|machine| options[*machine].len());
        for machine in order {
            let open = options[machine].iter().copied().filter(|group| market.allows(self.view, *group));
            let Some(group) = open.min_by_key(|group| groups[*group].size.target + market.bought(*group)) else {
                return;
            };
            proposal.machines[machine].group = group;
            market.take(self.view, group);
        }
        self.try_layout(&proposal);
    }

    fn could_move(&mut self, pods: &[PodId], from: usize, to: usize) -> bool {
        let mut room = self.sim.room(ShapeId(to)).to_vec();
        pods.iter().all(|&pod| {
            let (keys, has_room) = (self.sim.domain_keys(pod), simulator::holds(&room, self.sim.request(pod)));
            self.sim.request(pod).iter().for_each(|&(resource, amount)| room[resource] -= amount);
            has_room
                && !self.has_failed(to, pod)
                && self.same_domains(&keys, from, to)
                && self.sim.suits(pod, ShapeId(to))
        })
    }
}
