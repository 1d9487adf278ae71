//! Whether a pod's claims are bound to volumes that a node can reach, or can be.

mod binding;
mod capacity;
mod free;
mod sharing;

use std::cell::OnceCell;

use binding::{Assumptions, Waiting};
use capacity::Capacities;
use free::FreeVolumes;
use model::{
    Claim, ClaimUse, Cluster, Kind, Name, NodeTerm, ObjectKey, OptionalFilter, Pod, PodState, Selector, StorageClass,
    Volume,
    well_known::{BETA_REGION, BETA_ZONE, REGION, ZONE},
};
pub(crate) use sharing::ClaimTraits;
use sharing::Users;

use crate::{NodeId, Refusal, SimNode, Simulator, attach_limits::Attachments, profile::Profile};

/// Each label that puts a volume in a zone or region, with its stable spelling.
const ZONE_KEYS: [(&str, &str); 4] = [(BETA_ZONE, ZONE), (BETA_REGION, REGION), (ZONE, ZONE), (REGION, REGION)];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ClaimKey<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> From<&'a ObjectKey> for ClaimKey<'a> {
    fn from(key: &'a ObjectKey) -> Self {
        Self { namespace: &key.namespace, name: &key.name }
    }
}

/// Each index is made when the first pod needs it.
#[derive(Default)]
pub(crate) struct Volumes<'a> {
    pub attachments: OnceCell<Attachments<'a>>,
    users: OnceCell<Users<'a>>,
    free: Option<FreeVolumes<'a>>,
    capacities: OnceCell<Capacities<'a>>,
    assumed: Assumptions<'a>,
    /// The existing nodes whose [`SimNode::awaits_storage`] is set.
    awaiting_storage: Vec<NodeId>,
}

#[derive(Default)]
pub(crate) struct Needs<'a> {
    bound: Vec<Bound<'a>>,
    /// The first claim whose volume is missing, if that shows only on each node. `bound` ends before it.
    without_volume: Option<&'a Name>,
    /// Those that have a selected node, and then the smallest first.
    waiting: Vec<Waiting<'a>>,
    single_pod: Vec<ClaimKey<'a>>,
    /// Some driver of the cluster has to be on a node before its volumes may go there.
    pub may_need_driver: bool,
}

struct Bound<'a> {
    claim: &'a Name,
    volume: &'a Volume,
}

impl<'a> Needs<'a> {
    pub(crate) fn waits_for(&self, claim: ClaimKey) -> bool {
        self.waiting.iter().any(|waiting| ClaimKey::from(waiting.key) == claim)
    }

    pub(crate) fn has_single_pod_claim(&self) -> bool {
        !self.single_pod.is_empty()
    }

    pub(crate) fn node_terms(&self) -> impl Iterator<Item = &'a [NodeTerm]> {
        self.bound.iter().filter_map(|bound| bound.volume.node_terms.as_deref())
    }
}

fn selects(selector: &Selector, node: &SimNode) -> bool {
    selector.0.iter().all(|requirement| requirement.admits(node.label(&requirement.key)))
}

/// The scheduler shows a volume only the node's labels, so requirements on the name always hold.
fn reaches(volume: &Volume, node: &SimNode) -> bool {
    let matches = |term: &NodeTerm| !(term.labels.0.is_empty() && term.name.is_empty()) && selects(&term.labels, node);
    volume.node_terms.as_ref().is_none_or(|terms| terms.iter().any(matches))
}

fn in_zone(volume: &Volume, node: &SimNode) -> bool {
    let agrees = |(key, stable): &(&str, &str)| {
        // A malformed list is ignored.
        let Some(zones) = volume.labels.get(key).filter(|list| list.split("__").all(|zone| !zone.is_empty())) else {
            return true;
        };
        node.label(key).or_else(|| node.label(stable)).is_some_and(|own| zones.split("__").any(|zone| zone == own))
    };
    ZONE_KEYS.iter().all(agrees) || ZONE_KEYS.iter().all(|(key, _)| node.label(key).is_none())
}

fn reports_capacity(cluster: &Cluster, class: &StorageClass) -> bool {
    cluster.csi_drivers.get(&class.provisioner).is_some_and(|driver| driver.reports_capacity)
}

/// The class in which the successor of a running pod gets a fresh claim for this ephemeral volume. `None` if it cannot
/// be told where that claim would be served, and then the present volume stands for the next.
fn class_of_fresh_claim<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a StorageClass> {
    let class = cluster.storage_classes.get(&claim.storage.class)?;
    let is_in_doubt = cluster.forbidden.contains(&Kind::CSIDriver)
        || (cluster.forbidden.contains(&Kind::CSIStorageCapacity) && reports_capacity(cluster, class));
    (!is_in_doubt).then_some(class)
}

impl<'a> Simulator<'a> {
    /// Says that a node is too new for its storage drivers to have reported. Where they have not, it is taken to have
    /// room on its own disks, as a machine is that does not exist yet. Call it before any question.
    pub fn await_storage(&mut self, node: NodeId) {
        self.nodes[node.0].awaits_storage = true;
        self.volumes.awaiting_storage.push(node);
    }

    /// `None` for a pod without volumes that matter. An error holds for every node.
    pub(crate) fn volume_needs(&mut self, pod: &'a Pod) -> Result<Option<Needs<'a>>, Refusal> {
        let class = &*pod.class;
        if class.claims.is_empty() && class.disks.is_empty() {
            return Ok(None);
        }
        let cluster = self.cluster;
        let claim_of = |used: &ClaimUse| {
            cluster.claims.get_key_value(&ObjectKey::new(class.namespace.clone(), used.claim.clone()))
        };
        if let Some(used) = class.claims.iter().find(|used| used.owner.is_none() && claim_of(used).is_none()) {
            return Err(Refusal::ClaimNotFound { claim: used.claim.clone() });
        }
        let may_need_driver = cluster.csi_drivers.values().any(|driver| driver.is_required_on_node);
        let mut needs = Needs { may_need_driver, ..Needs::default() };
        let mut unbound = None;
        let mut missing = None;
        for used in &class.claims {
            let name = || used.claim.clone();
            let (key, claim) = claim_of(used).ok_or_else(|| Refusal::EphemeralClaimMissing { claim: name() })?;
            let goes_with_pod = used.owner.is_some() && used.owner == claim.owner_uid;
            if goes_with_pod
                && matches!(pod.state, PodState::Bound(_))
                && let Some(class) = class_of_fresh_claim(cluster, claim)
            {
                needs.waiting.push(self.fresh_claim(key, claim, class));
                continue;
            }
            if claim.lost {
                return Err(Refusal::ClaimLost { claim: name(), volume: claim.volume.clone().unwrap_or_default() });
            }
            if claim.deleting {
                return Err(Refusal::ClaimBeingDeleted { claim: name() });
            }
            if used.owner.is_some() && !goes_with_pod {
                return Err(Refusal::EphemeralClaimNotOwned { claim: name() });
            }
            if claim.storage.is_single_pod() && used.owner.is_none() {
                needs.single_pod.push(key.into());
            }
            let waits = cluster.storage_classes.get(&claim.storage.class).filter(|class| class.waits_for_consumer);
            match (&claim.volume, waits) {
                (Some(volume), _) if claim.bound => match cluster.volumes.get(volume) {
                    _ if needs.without_volume.is_some() => {}
                    Some(volume) => needs.bound.push(Bound { claim: &key.name, volume }),
                    None if cluster.scheduler_of(pod).skips_zone_prefilter => needs.without_volume = Some(&key.name),
                    None => {
                        missing.get_or_insert(Refusal::VolumeMissing { claim: name(), volume: volume.clone() });
                    }
                },
                (None, Some(class)) => needs.waiting.push(self.waiting_claim(key, claim, class)),
                _ => {
                    unbound.get_or_insert(Refusal::ClaimUnbound { claim: name() });
                }
            }
        }
        needs.waiting.sort_by_key(|waiting| waiting.selected_node.is_none().then_some(waiting.claim.storage.bytes));
        match unbound.or(missing) {
            Some(refusal) => Err(refusal),
            None => Ok(Some(needs)),
        }
    }

    /// `id` is `None` for a node that has not been added.
    pub(crate) fn claim_refusal(&self, profile: &Profile<'a>, node: &SimNode, id: Option<NodeId>) -> Option<Refusal> {
        let needs = profile.volumes.as_ref()?;
        let minds_zones = profile.scheduler.applies(OptionalFilter::VolumeZone);
        let first_outside = |is_within: fn(&Volume, &SimNode) -> bool| {
            needs.bound.iter().find(|bound| !is_within(bound.volume, node)).map(|bound| bound.claim.clone())
        };
        (first_outside(reaches).map(|claim| Refusal::VolumeAffinity { claim }))
            .or_else(|| needs.without_volume.map(|claim| Refusal::VolumeUnavailable { claim: claim.clone() }))
            .or_else(|| self.bind(needs, node, id).err())
            .or_else(|| first_outside(in_zone).filter(|_| minds_zones).map(|claim| Refusal::VolumeZone { claim }))
    }
}
