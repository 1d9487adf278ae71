//! The four filters on volumes.

use std::collections::BTreeSet;

use model::{
    Claim, ClaimUse, Cluster, Disk, InlineDisk, Kind, Name, Node, NodeTerm, ObjectKey, Pod, PodClass, PodState,
    Selector, StorageCapacity, Volume,
    well_known::{BETA_REGION, BETA_ZONE, REGION, ZONE},
};

use super::{expected::FRESH, selects_labels};

fn key_of(class: &PodClass, used: &ClaimUse) -> ObjectKey {
    ObjectKey::new(class.namespace.clone(), used.claim.clone())
}

/// Those that exist.
fn claims<'a>(cluster: &'a Cluster, class: &'a PodClass) -> impl Iterator<Item = (ObjectKey, &'a Claim)> {
    let keys = class.claims.iter().map(|used| key_of(class, used));
    keys.filter_map(|key| cluster.claims.get(&key).map(|claim| (key, &**claim)))
}

fn volume_of<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a Volume> {
    cluster.volumes.get(claim.volume.as_ref()?).map(|volume| &**volume)
}

pub(super) fn claims_are_usable(cluster: &Cluster, class: &PodClass, scheduler: &model::SchedulerProfile) -> bool {
    class.claims.iter().all(|used| {
        let Some(claim) = cluster.claims.get(&key_of(class, used)) else { return false };
        let waits = &*claim.uid == FRESH
            || cluster.storage_classes.get(&claim.storage.class).is_some_and(|class| class.waits_for_consumer);
        !claim.lost
            && !claim.deleting
            && (used.owner.is_none() || used.owner == claim.owner_uid)
            && if claim.bound {
                volume_of(cluster, claim).is_some() || scheduler.skips_zone_prefilter
            } else {
                waits && claim.volume.is_none()
            }
    })
}

pub(super) fn may_share(cluster: &Cluster, class: &PodClass, neighbours: &[Pod]) -> bool {
    let disk_is_taken = |disk: &InlineDisk| {
        neighbours.iter().flat_map(|pod| &pod.class.disks).any(|other| {
            disk.identities.iter().any(|id| other.identities.contains(id)) && !(disk.shareable && other.shareable)
        })
    };
    // A nominated pod holds such a claim only against pods that also have a disk to check.
    let has_disks = class.disks.iter().any(|disk| !disk.identities.is_empty());
    let claim_is_taken = |used: &ClaimUse| {
        let on_nodes = cluster.nodes.keys().flat_map(|node| cluster.pods_on(node));
        let mut placed = on_nodes.filter(|pod| has_disks || matches!(pod.state, PodState::Bound(_)));
        used.owner.is_none()
            && cluster.claims.get(&key_of(class, used)).is_some_and(|claim| claim.storage.is_single_pod())
            && placed.any(|pod| pod.class.namespace == class.namespace && pod.class.claims.contains(used))
    };
    !class.disks.iter().any(disk_is_taken) && !class.claims.iter().any(claim_is_taken)
}

pub(super) fn has_drivers(cluster: &Cluster, class: &PodClass, node: &Node) -> bool {
    let listed = || cluster.csi_nodes.get(&node.name).into_iter().flat_map(|csi| &csi.drivers);
    cluster.csi_drivers.iter().filter(|(_, driver)| driver.is_required_on_node).all(|(name, _)| {
        listed().any(|(own, _)| own == name) || disks(cluster, class).iter().all(|disk| disk.driver != *name)
    })
}

pub(super) fn within_attach_limits(cluster: &Cluster, class: &PodClass, node: &Node) -> bool {
    let Some(csi) = cluster.csi_nodes.get(&node.name) else { return true };
    csi.drivers.iter().all(|(driver, limit)| {
        let Some(limit) = limit else { return true };
        let handles = |class: &PodClass| -> BTreeSet<Name> {
            disks(cluster, class).into_iter().filter(|disk| disk.driver == *driver).map(|disk| disk.handle).collect()
        };
        let mut present: BTreeSet<Name> = cluster.pods_on(&node.name).iter().flat_map(|p| handles(&p.class)).collect();
        let new = handles(class).difference(&present).count();
        for attachment in cluster.attachments.values().filter(|a| a.node == node.name && a.driver == *driver) {
            let disk = attachment.volume.as_ref().and_then(|name| cluster.volumes.get(name)?.disk.as_ref());
            present.extend(disk.filter(|disk| !disk.in_tree).map(|disk| disk.handle.clone()));
        }
        new == 0 || present.len() + new <= *limit as usize
    })
}

/// A claim without a volume stands for the disk that it will get.
fn disks(cluster: &Cluster, class: &PodClass) -> Vec<Disk> {
    let claimed = claims(cluster, class).filter_map(|(key, claim)| match volume_of(cluster, claim) {
        Some(volume) => volume.disk.clone(),
        None => cluster.storage_classes.get(&claim.storage.class).map(|class| Disk {
            driver: class.driver.clone(),
            handle: format!("for {key}").into(),
            in_tree: false,
        }),
    });
    claimed.chain(class.disks.iter().filter_map(|disk| disk.attaches_as.clone())).collect()
}

/// A volume's terms see only the node's labels.
fn reaches(volume: &Volume, node: &Node) -> bool {
    let matches = |term: &NodeTerm| *term != NodeTerm::default() && selects_labels(&term.labels, &node.labels);
    volume.node_terms.as_ref().is_none_or(|terms| terms.iter().any(matches))
}

pub(super) fn reaches_bound(cluster: &Cluster, class: &PodClass, node: &Node) -> bool {
    claims(cluster, class).all(|(_, claim)| volume_of(cluster, claim).map_or(!claim.bound, |it| reaches(it, node)))
}

pub(super) fn in_zones(cluster: &Cluster, class: &PodClass, node: &Node) -> bool {
    let label = |key| node.labels.get(key);
    let own = [
        (ZONE, label(ZONE)),
        (REGION, label(REGION)),
        (BETA_ZONE, label(BETA_ZONE).or(label(ZONE))),
        (BETA_REGION, label(BETA_REGION).or(label(REGION))),
    ];
    let admits = |volume: &Volume| {
        own.iter().all(|(key, own)| {
            let listed: Vec<&str> = volume.labels.get(key).unwrap_or_default().split("__").collect();
            listed.contains(&"") || own.is_some_and(|own| listed.contains(&own))
        })
    };
    own.iter().all(|(_, value)| value.is_none())
        || claims(cluster, class).filter_map(|(_, claim)| volume_of(cluster, claim)).all(admits)
}

/// For each claim that waits for its first consumer, the volume that it would take on this node, or `None` for one
/// that would be provisioned. `None` altogether if some claim can have neither.
pub(crate) fn bindings(cluster: &Cluster, pod: &Pod, node: &Node) -> Option<Vec<(ObjectKey, Option<Name>)>> {
    let mut waiting: Vec<_> = claims(cluster, &pod.class).filter(|(_, claim)| claim.volume.is_none()).collect();
    waiting.sort_by_key(|(_, claim)| claim.storage.bytes);
    let mut chosen = Vec::new();
    for (key, claim) in waiting {
        let volume = match &claim.selected_node {
            Some(selected) if *selected != node.name => return None,
            Some(_) => None,
            None => existing_volume(cluster, &key, claim, node, &chosen),
        };
        if volume.is_none() && !can_provision(cluster, claim, node) {
            return None;
        }
        chosen.push((key, volume));
    }
    Some(chosen)
}

fn existing_volume(
    cluster: &Cluster,
    key: &ObjectKey,
    claim: &Claim,
    node: &Node,
    chosen: &[(ObjectKey, Option<Name>)],
) -> Option<Name> {
    let wanted = &claim.storage;
    let suitable = cluster.volumes.iter().filter(|(name, volume)| {
        let offered = &volume.storage;
        !chosen.iter().any(|(_, taken)| taken.as_ref() == Some(name))
            && !volume.deleting
            && offered.class == wanted.class
            && offered.bytes >= wanted.bytes
            && offered.block == wanted.block
            && offered.attributes_class == wanted.attributes_class
    });
    let is_reserved = |volume: &Volume| {
        &*claim.uid != FRESH && volume.claim.iter().any(|(to, uid)| to == key && (uid.is_empty() || *uid == claim.uid))
    };
    if let Some((name, volume)) = suitable.clone().find(|(_, volume)| is_reserved(volume)) {
        return reaches(volume, node).then(|| name.clone());
    }
    let free = suitable.filter(|(_, volume)| {
        volume.claim.is_none()
            && volume.available
            && selects_labels(&claim.selector, &volume.labels)
            && wanted.access_modes.iter().all(|mode| volume.storage.access_modes.contains(mode))
            && reaches(volume, node)
    });
    free.min_by_key(|(_, volume)| volume.storage.bytes).map(|(name, _)| name.clone())
}

fn can_provision(cluster: &Cluster, claim: &Claim, node: &Node) -> bool {
    let Some(class) = cluster.storage_classes.get(&claim.storage.class) else { return false };
    let admits = |term: &Selector| !term.0.is_empty() && selects_labels(term, &node.labels);
    let suffices = |capacity: &StorageCapacity| {
        capacity.class == claim.storage.class
            && capacity.topology.iter().any(|topology| selects_labels(topology, &node.labels))
            && capacity.largest_volume >= Some(claim.storage.bytes)
    };
    let capacity_is_known = cluster.csi_drivers.get(&class.provisioner).is_some_and(|driver| driver.reports_capacity)
        && !cluster.forbidden.contains(&Kind::CSIStorageCapacity);
    !matches!(&*class.provisioner, "" | "kubernetes.io/no-provisioner")
        && (class.topologies.is_empty() || class.topologies.iter().any(admits))
        && (!capacity_is_known || cluster.storage_capacities.values().any(suffices))
}
