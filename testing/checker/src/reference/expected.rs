//! Storage that does not exist yet, written into a cluster as it is expected to be.

use std::sync::Arc;

use model::{
    Claim, Cluster, Name, ObjectKey, Operator, Pod, Requirement, Selector, StorageCapacity, well_known::HOSTNAME,
};

/// The uid of a claim that [`renew_ephemeral_claims`] has made. It waits for its consumer whatever its class says.
pub(super) const FRESH: &str = "(fresh)";

/// Gives a pod that has left its node the ephemeral claims that its successor would get.
pub fn renew_ephemeral_claims(cluster: &mut Cluster, pod: &Pod) {
    for used in pod.class.claims.iter().filter(|used| used.owner.is_some()) {
        let key = ObjectKey::new(pod.class.namespace.clone(), used.claim.clone());
        let Some(old) = cluster.claims.get(&key).cloned() else { continue };
        if old.owner_uid != used.owner
            || &*old.uid == FRESH
            || !cluster.storage_classes.contains_key(&old.storage.class)
        {
            continue;
        }
        let fresh = Claim {
            uid: FRESH.into(),
            owner_uid: old.owner_uid.clone(),
            storage: old.storage.clone(),
            selector: old.selector.clone(),
            ..Claim::default()
        };
        Arc::make_mut(&mut cluster.claims).insert(key, Arc::new(fresh));
    }
}

/// Registers on a new node each driver that has to be there.
pub fn expect_drivers(cluster: &mut Cluster, node: &Name) {
    for (name, _) in cluster.csi_drivers.clone().iter().filter(|(_, driver)| driver.is_required_on_node) {
        let listed = &mut Arc::make_mut(&mut cluster.csi_nodes).entry(node.clone()).or_default().drivers;
        if listed.iter().all(|(own, _)| own != name) {
            listed.push((name.clone(), None));
        }
    }
}

/// Gives a new node boundless room in each class that is reported node by node or not at all, unless it has a report.
pub fn expect_local_storage(cluster: &mut Cluster, name: &Name) {
    let Some(hostname) = cluster.nodes.get(name).and_then(|node| node.labels.get(HOSTNAME)).map(Name::from) else {
        return;
    };
    for class in cluster.storage_classes.clone().keys() {
        let reports: Vec<&StorageCapacity> =
            cluster.storage_capacities.values().filter(|capacity| capacity.class == *class).collect();
        let named: Vec<&Name> = reports.iter().flat_map(|report| nodes_named(cluster, report)).collect();
        if named.contains(&name) || (named.is_empty() && !reports.is_empty()) {
            continue;
        }
        let topology = Some(Selector(vec![Requirement::equals(HOSTNAME.into(), hostname.clone())]));
        let boundless = StorageCapacity { class: class.clone(), topology, largest_volume: Some(i64::MAX) };
        Arc::make_mut(&mut cluster.storage_capacities).insert(ObjectKey::new(class.clone(), name.clone()), boundless);
    }
}

fn nodes_named<'a>(cluster: &Cluster, report: &'a StorageCapacity) -> Vec<&'a Name> {
    let requirements = report.topology.iter().flat_map(|topology| &topology.0);
    let mut named = Vec::new();
    for requirement in requirements.filter(|requirement| requirement.operator == Operator::In) {
        for value in &requirement.values {
            let label = cluster.nodes.get(value).and_then(|node| node.labels.get(&requirement.key));
            if &*requirement.key == HOSTNAME || label == Some(value) {
                named.push(value);
            }
        }
    }
    named
}
