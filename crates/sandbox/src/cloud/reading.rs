//! What the provider reports.

use std::sync::Arc;

use model::{Cloud, Failure, Group, Instance, InstanceState, LaunchFailure, Node, NodeMatch};

use crate::{Departure, Fate, Identity, Machine, Pool, World};

fn sold_out() -> Failure {
    Failure { sold_out: true, code: "SOLD_OUT".to_owned(), message: "the group is sold out".to_owned() }
}

impl World {
    /// `nodes` are those that the controller has seen, which may be fewer than exist.
    pub(crate) fn read_cloud(&self, nodes: &[Arc<Node>]) -> Cloud {
        let mut gone_nodes = Vec::new();
        for node in nodes {
            if self.machine_of(&node.name).is_none() {
                gone_nodes.push(node.name.clone());
            }
        }
        let pools = self.pools.values().filter(|pool| pool.is_in_our_care);
        Cloud {
            groups: pools.map(|pool| Arc::new(self.read_group(pool, nodes))).collect(),
            gpu_label: self.gpu_label.clone(),
            pool_labels: self.pool_labels.clone(),
            request_lag: self.request_lag,
            leaves_nodes_behind: self.leaves_nodes_behind,
            gone_nodes,
        }
    }

    fn read_group(&self, pool: &Pool, nodes: &[Arc<Node>]) -> Group {
        let mut group = Group { target: 0, instances: Vec::new(), read_at: self.now, ..pool.described.clone() };
        if self.now < pool.unreadable_until {
            group.error = Some("the group cannot be read".to_owned());
            return group;
        }
        if self.now < pool.locked_until {
            group.locked = Some("the group is being upgraded".to_owned());
        }
        if pool.failed_launches > 0 {
            let id = pool.failed_launches.to_string().into();
            group.launch_failure = Some(LaunchFailure { id, failure: sold_out() });
        }
        for machine in self.machines.values().filter(|machine| machine.group == pool.described.id) {
            if machine.deleted.is_none() || pool.habits.departure == Departure::TargetDropsLast {
                group.target += 1;
            }
            if machine.listed.is_none() {
                continue;
            }
            let goes_by_name = matches!(pool.habits.identity, Identity::Named | Identity::Claimed);
            let is_node_shown = goes_by_name && nodes.iter().any(|node| node.name == machine.name);
            group.instances.push(instance(pool, machine, is_node_shown));
            if pool.habits.identity == Identity::Claimed && is_node_shown && machine.fate != Fate::Anonymous {
                group.claimed_nodes.push(machine.name.clone());
            }
        }
        group
    }
}

fn instance(pool: &Pool, machine: &Machine, is_node_shown: bool) -> Instance {
    let state = if machine.deleted.is_some() && pool.habits.departure == Departure::Announced {
        InstanceState::Deleting
    } else if machine.registered.is_some() {
        InstanceState::Running
    } else {
        InstanceState::Creating
    };
    let node = if pool.habits.identity != Identity::Named || !is_node_shown {
        NodeMatch::ById
    } else if machine.fate == Fate::Anonymous {
        NodeMatch::Ambiguous
    } else {
        NodeMatch::Named(machine.name.clone())
    };
    let is_booting = machine.fate == Fate::Boots && state == InstanceState::Creating && machine.deleted.is_none();
    Instance {
        id: machine.instance.clone(),
        state,
        failure: (machine.fate == Fate::SoldOut).then(sold_out),
        in_progress: pool.habits.shows_progress && is_booting,
        protected: machine.is_protected,
        node,
    }
}
