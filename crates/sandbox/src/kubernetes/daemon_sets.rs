//! The controller of DaemonSets.

use std::sync::Arc;

use foldhash::HashSet;
use model::{Name, NodeTerm, Pod, Requirement, Selector};

use super::objects::node_of;
use crate::World;

impl World {
    /// Gives each node a pod of every DaemonSet that wants one there. The scheduler binds it.
    pub(super) fn run_daemon_sets(&mut self) {
        if !std::mem::take(&mut self.chores.daemon_sets) {
            return;
        }
        let cluster = self.cluster.clone();
        for (key, set) in cluster.daemon_sets.iter() {
            if !self.workloads.contains_key(&key.name) {
                continue;
            }
            let served: HashSet<Name> = self.pods_of(&key.name).filter_map(node_of).cloned().collect();
            let mut waiting: Vec<Pod> = self.pods_of(&key.name).filter(|pod| node_of(pod).is_none()).cloned().collect();
            for node in cluster.nodes.values() {
                if served.contains(&node.name) {
                    continue;
                }
                let rules = &set.pod.class.node_rules;
                let is_wanted = self.machine_of(&node.name).is_some_and(|machine| machine.admits_daemons)
                    && rules.selects(&node.name, |label| node.labels.get(label))
                    && rules.untolerated(&node.taints).is_none();
                if !is_wanted {
                    continue;
                }
                let name = Name::from(format!("{}-on-{}", key.name, node.name));
                match waiting.iter().position(|pod| pod.name == name) {
                    Some(at) => drop(waiting.remove(at)),
                    None => self.create_daemon(&key.name, name, &node.name),
                }
            }
            // Their nodes are gone, or no longer want them.
            for pod in waiting {
                self.remove_pod(&pod);
            }
        }
    }

    fn create_daemon(&mut self, app: &str, name: Name, node: &Name) {
        let mut pod = self.new_pod(app, Some(name));
        let pin = NodeTerm {
            labels: Selector::default(),
            name: vec![Requirement::equals("metadata.name".into(), node.clone())],
        };
        Arc::make_mut(&mut Arc::make_mut(&mut pod.class).node_rules).terms = Some(vec![pin]);
        self.put_pod(pod);
    }
}
