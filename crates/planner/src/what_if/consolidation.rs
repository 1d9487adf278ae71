//! What consolidation saves in the end. A plan holds one replacement, so each is carried out on a copy before the next.

use std::{collections::BTreeMap, sync::Arc};

use model::{
    Cluster, Name, Node, PodState, Template,
    well_known::{HOSTNAME, OWN_NAME},
};

use super::{Saving, Scenario, nodes::NOISE};
use crate::{GroupStatus, Host, Placement, Plan, Removal, RemovalCause};

/// Each takes a whole decision.
const MAX_REPLACEMENTS: usize = 25;

impl Scenario {
    /// What it saves beyond the removal of unneeded nodes, with its default settings if it is off.
    pub fn consolidation_saving(&self) -> Option<Saving> {
        let mut trial = self.without_retirements();
        let config = trial.config.consolidation.take();
        let bill = trial.plan().cost.after;
        trial.config.consolidation = Some(config.unwrap_or_default());

        let mut saving = Saving { obstacles: Vec::new(), nodes: Vec::new(), per_hour: 0.0, may_be_more: true };
        let mut price_of_stand_ins = 0.0;
        for step in 0..MAX_REPLACEMENTS {
            let plan = trial.plan();
            let replaced: Vec<&Removal> =
                plan.removals.iter().filter(|removal| removal.cause == RemovalCause::Consolidation).collect();
            let per_hour = bill - plan.cost.after - price_of_stand_ins;
            if replaced.is_empty() || per_hour < saving.per_hour + NOISE {
                saving.may_be_more = false;
                break;
            }
            saving.per_hour = per_hour;
            saving.nodes.extend(replaced.iter().map(|removal| removal.node.clone()));
            let Some(price) = trial.replace(&plan, &replaced, step) else { break };
            price_of_stand_ins += price;
        }
        (!saving.nodes.is_empty()).then_some(saving)
    }

    /// Carries the plan's replacement out, and returns the price of its new machines. Those are stood in for by cordoned
    /// nodes in no group, so no later step counts on their room. `None` if a pod goes to a machine that is
    /// still on order, or has devices, whose claims would not follow it.
    fn replace(&mut self, plan: &Plan, replaced: &[&Removal], step: usize) -> Option<f64> {
        let mut pods = replaced.iter().flat_map(|removal| self.snapshot.cluster.pods_on(&removal.node));
        if pods.any(|pod| pod.class.has_resource_claims) {
            return None;
        }
        let status = |id: &Name| plan.groups.iter().find(|group| group.id == *id);
        let mut stand_ins = BTreeMap::new();
        let mut price = 0.0;
        for (id, count) in &plan.replacement.as_ref()?.replacement.buy {
            let group = status(id)?;
            price += group.price * f64::from(*count);
            self.widen_bounds(id, Some(group.min.saturating_sub(*count)), Some(group.max.saturating_sub(*count)));
            for number in 1..=*count {
                let node = stand_in(&group.template.as_ref()?.node, format!("new-{step}-{number}.{id}").into());
                stand_ins.insert(Host::New { group: id.clone(), number }, node.name.clone());
                Arc::make_mut(&mut self.snapshot.cluster.nodes).insert(node.name.clone(), Arc::new(node));
            }
        }
        for removal in replaced {
            for placement in &removal.moves {
                let to = match &placement.host {
                    Host::Existing { node, .. } => node,
                    other => stand_ins.get(other)?,
                };
                move_pod(&mut self.snapshot.cluster, placement, to);
            }
        }
        for removal in replaced {
            self.remove_node(removal, status(&removal.group)?);
        }
        Some(price)
    }

    fn remove_node(&mut self, removal: &Removal, status: &GroupStatus) {
        Arc::make_mut(&mut self.snapshot.cluster.nodes).remove(&removal.node);
        Arc::make_mut(&mut self.snapshot.cluster.bound_pods).remove(&removal.node);
        self.change_group(&removal.group, |group| {
            group.target = group.target.saturating_sub(1);
            group.instances.retain(|instance| instance.id != removal.instance);
            group.claimed_nodes.retain(|name| *name != removal.node);
            // What the group's nodes have taught must outlive them.
            if let Some(template) = &status.template {
                group.template = Some(template.node.clone());
            }
        });
    }
}

fn stand_in(template: &Template, name: Name) -> Node {
    let mut labels = template.labels.clone();
    labels.retain(|_, value| value != OWN_NAME);
    labels.insert(HOSTNAME, &*name);
    let allocatable = Arc::new(template.allocatable.clone());
    let capacity = if template.capacity.is_empty() { allocatable.clone() } else { Arc::new(template.capacity.clone()) };
    let taints = template.taints.clone();
    Node {
        uid: name.clone(),
        name,
        labels,
        taints,
        capacity,
        allocatable,
        ready: true,
        unschedulable: true,
        ..Node::default()
    }
}

fn move_pod(cluster: &mut Cluster, placement: &Placement, to: &Name) {
    let by_node = Arc::make_mut(&mut cluster.bound_pods);
    let key = &placement.pod.key;
    let taken = by_node.values_mut().find_map(|pods| {
        let position = pods.iter().position(|pod| pod.name == key.name && pod.class.namespace == key.namespace)?;
        Some(Arc::make_mut(pods).remove(position))
    });
    let Some(mut pod) = taken else { return };
    pod.state = PodState::Bound(to.clone());
    let pods = Arc::make_mut(by_node.entry(to.clone()).or_default());
    let position =
        pods.partition_point(|other| (&other.name, &other.class.namespace) < (&pod.name, &pod.class.namespace));
    pods.insert(position, pod);
}
