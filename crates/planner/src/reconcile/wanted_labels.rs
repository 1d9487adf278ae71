//! The labels that pending pods need a node to have.

use std::collections::BTreeSet;

use foldhash::HashSet;
use model::{Cluster, ObjectKey, PodClass, Requirement};

use crate::Config;

/// The keys that some pod without a node selects by, spreads by, or needs for a volume. Pods that room is reserved for
/// count too.
pub(super) fn of<'a>(cluster: &'a Cluster, config: &'a Config) -> BTreeSet<&'a str> {
    let mut keys: BTreeSet<&str> =
        config.capacity.headroom.iter().flat_map(|spec| spec.label_keys()).map(|key| &**key).collect();
    let templates = cluster.pod_templates.values().map(|template| &template.pod);
    let mut seen = HashSet::default();
    for pod in cluster.unbound_pods.values().chain(templates) {
        let (class, scheduler) = (&*pod.class, cluster.scheduler_of(pod));
        if !seen.insert((&raw const *class, &raw const *scheduler)) {
            continue;
        }
        let requirements = class
            .node_rules
            .label_requirements()
            .chain(scheduler.label_requirements())
            .chain(of_volumes(cluster, class));
        keys.extend(requirements.filter(|requirement| !requirement.admits(None)).map(|requirement| &*requirement.key));
        keys.extend(scheduler.spread_of(pod).iter().map(|spread| &*spread.key));
        keys.extend(class.affinity.iter().map(|term| &*term.key));
    }
    keys
}

fn of_volumes<'a>(cluster: &'a Cluster, class: &PodClass) -> Vec<&'a Requirement> {
    let mut requirements = Vec::new();
    for used in &class.claims {
        let Some(claim) = cluster.claims.get(&ObjectKey::new(class.namespace.clone(), used.claim.clone())) else {
            continue;
        };
        if let Some(volume) = claim.volume.as_ref().and_then(|name| cluster.volumes.get(name)) {
            requirements.extend(volume.node_terms.iter().flatten().flat_map(|term| &term.labels.0));
        } else if let Some(storage_class) = cluster.storage_classes.get(&claim.storage.class) {
            requirements.extend(storage_class.topologies.iter().flat_map(|topology| &topology.0));
        }
    }
    requirements
}
