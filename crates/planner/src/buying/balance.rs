//! Shares a purchase among similar groups.

use foldhash::HashMap;
use model::{
    Labels, Resources,
    well_known::{ARCH, BETA_ARCH, BETA_OS, BETA_REGION, BETA_ZONE, HOSTNAME, MEMORY, OS, OWN_NAME, REGION, ZONE},
};
use simulator::PodId;

use super::Buyer;
use crate::{Balancing, index::GroupIdx, reconcile::NewNode, view::View};

const IGNORED_LABELS: [&str; 9] = [
    BETA_OS,
    BETA_ARCH,
    HOSTNAME,
    ZONE,
    REGION,
    BETA_ZONE,
    BETA_REGION,
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
];

/// What stands for [`model::Cloud::pool_labels`] where a cloud names none, as a file or a version 1 snapshot does not.
const DEFAULT_POOL_LABELS: [&str; 5] = [
    "magnum.openstack.org/nodegroup",
    "cloud.tencent.com/auto-scaling-group-id",
    "cloud.tencent.com/node-instance-id",
    "topology.com.tencent.cloud.csi.cbs/zone",
    "topology.cinder.csi.openstack.org/zone",
];

impl Buyer<'_, '_> {
    /// Hands the machines out one by one to the smallest similar group that their pods allow.
    pub(crate) fn balance(&mut self, config: &Balancing) {
        let options = self.options_of_machines(config);
        // Machines that have no choice go first, so that the others even out what is left.
        let mut order: Vec<usize> = (0..options.len()).collect();
        order.sort_by_key(|machine| options[*machine].len());

        let mut proposal = self.layout.clone();
        let mut allowance = self.start.allowance.clone();
        for machine in order {
            let open = options[machine].iter().copied().filter(|group| allowance.allows(self.view, *group));
            let size = |group: &GroupIdx| self.view.groups[*group].size.target + allowance.bought(*group);
            let Some(smallest) = open.min_by_key(size) else { return };
            proposal.machines[machine].group = smallest;
            allowance.take(self.view, smallest);
        }
        self.try_layout(&proposal);
    }

    /// For each machine, its own group and then the similar ones that would hold its pods.
    fn options_of_machines(&mut self, config: &Balancing) -> Vec<Vec<GroupIdx>> {
        let mut pods = vec![Vec::new(); self.layout.machines.len()];
        for seat in &self.layout.seats {
            if let Some(position) = self.machine_position(seat.node) {
                pods[position].push(seat.pod);
            }
        }
        let open = self.start.allowance.open_groups();
        let mut similar: HashMap<GroupIdx, Vec<GroupIdx>> = HashMap::default();
        let mut options = Vec::new();
        for (position, pods) in pods.iter().enumerate() {
            let home = self.layout.machines[position].group;
            let peers = similar.entry(home).or_insert_with(|| {
                open.iter()
                    .copied()
                    .filter(|other| *other != home && are_similar(self.view, config, home, *other))
                    .collect()
            });
            let mut groups = vec![home];
            groups.extend(peers.iter().copied().filter(|peer| self.could_move(pods, home, *peer)));
            options.push(groups);
        }
        options
    }

    fn could_move(&mut self, pods: &[PodId], from: GroupIdx, to: GroupIdx) -> bool {
        let mut room = self.sim.room(to.shape()).to_vec();
        for &pod in pods {
            let domain_keys = self.sim.domain_keys(pod);
            let could_move = simulator::holds(&room, self.sim.request(pod))
                && !self.has_failed(to, pod)
                && self.same_domains(&domain_keys, from, to)
                && self.suits(pod, to);
            if !could_move {
                return false;
            }
            for &(resource, amount) in self.sim.request(pod) {
                room[resource] -= amount;
            }
        }
        true
    }
}

/// The groups that a group is kept in balance with, and itself. Without `--balance-similar-node-groups` there are none.
pub(crate) fn similar_groups(view: &View, group: GroupIdx) -> Vec<GroupIdx> {
    let Some(config) = &view.config.scale_up.balancing else { return Vec::new() };
    view.groups.keys().filter(|other| *other == group || are_similar(view, config, group, *other)).collect()
}

fn are_similar(view: &View, config: &Balancing, a: GroupIdx, b: GroupIdx) -> bool {
    if view.groups[a].comes_whole() || view.groups[b].comes_whole() {
        return false;
    }
    let Ok(a) = &view.groups[a].new_node else { return false };
    let Ok(b) = &view.groups[b].new_node else { return false };
    if !config.labels.is_empty() {
        let agree = |key: &String| a.node.labels.get(key).is_some_and(|value| b.node.labels.get(key) == Some(value));
        return config.labels.iter().all(agree);
    }
    are_within(&a.node.capacity, &b.node.capacity, |name| if name == MEMORY { config.memory_ratio } else { 0.0 })
        && are_within(&a.node.allocatable, &b.node.allocatable, |_| config.allocatable_ratio)
        && are_within(&free(a), &free(b), |_| config.free_ratio)
        && device_counts(a) == device_counts(b)
        && telling_labels(view, config, a) == telling_labels(view, config, b)
}

/// Whether each resource differs by at most its ratio of the larger amount.
fn are_within(a: &Resources, b: &Resources, ratio: impl Fn(&str) -> f64) -> bool {
    a.iter().chain(b.iter()).all(|(name, _)| {
        let difference = (a.get(name) - b.get(name)).abs();
        difference as f64 <= ratio(name) * a.get(name).max(b.get(name)) as f64
    })
}

fn device_counts(new: &NewNode) -> Vec<(&str, usize)> {
    new.node.expected_devices.iter().map(|pool| (&*pool.driver, pool.devices.len())).collect()
}

fn free(new: &NewNode) -> Resources {
    let overhead = new.overhead();
    new.node.allocatable.iter().map(|(name, amount)| (name.clone(), amount - overhead.get(name))).collect()
}

/// The labels that say what kind of node it is, rather than where it is or which group it is in.
fn telling_labels(view: &View, config: &Balancing, new: &NewNode) -> Labels {
    let pool_labels = &view.cloud.pool_labels;
    let mut labels = new.node.labels.clone();
    let places = [new.node.labels.get(ZONE), new.node.labels.get(REGION)];
    labels.retain(|key, value| {
        // A template has these whether or not its group's nodes turn out to.
        let is_default = matches!((key, value), (OS, "linux") | (ARCH, "amd64"));
        if is_default || value == OWN_NAME || places.contains(&Some(value)) {
            return false;
        }
        let names_pool = if pool_labels.is_empty() {
            DEFAULT_POOL_LABELS.contains(&key)
        } else {
            pool_labels.iter().any(|label| &**label == key)
        };
        !(names_pool || IGNORED_LABELS.contains(&key) || config.ignored_labels.iter().any(|ignored| ignored == key))
    });
    labels
}
