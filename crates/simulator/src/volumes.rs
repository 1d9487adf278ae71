//! Whether a pod's claims are bound to volumes that a node can reach, or can be.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use model::{
    Claim, ClaimUse, Kind, Name, NodeTerm, ObjectKey, PodClass, Selector, StorageClass, Volume,
    well_known::{BETA_REGION, BETA_ZONE, REGION, ZONE},
};

use crate::{attach_limits::Attachments, changes::Undo, *};

/// Namespace and name.
pub(crate) type ClaimKey<'a> = (&'a str, &'a str);
type NamedVolume<'a> = (&'a str, &'a Volume);

#[derive(Default)]
pub(crate) struct Volumes<'a> {
    pub attachments: OnceCell<Attachments<'a>>,
    /// The classes that use each claim.
    users: OnceCell<HashMap<ClaimKey<'a>, Vec<usize>>>,
    /// By storage class and smallest first: the volumes that no claim holds. And those reserved for each claim.
    unclaimed: OnceCell<HashMap<&'a str, Vec<NamedVolume<'a>>>>,
    reserved: OnceCell<HashMap<&'a ObjectKey, Vec<NamedVolume<'a>>>>,
    /// What placed pods' waiting claims will get.
    assumed: HashMap<ClaimKey<'a>, Binding<'a>>,
    taken: HashSet<&'a str>,
}

#[derive(Clone, Copy)]
enum Binding<'a> {
    Volume(NamedVolume<'a>),
    ProvisionedFor(Option<NodeId>),
}

#[derive(Default)]
pub(crate) struct Needs<'a> {
    /// Each bound claim, with its volume.
    bound: Vec<(&'a Name, &'a Volume)>,
    /// Those that have a selected node, and then the smallest first.
    waiting: Vec<Waiting<'a>>,
    single_pod: Vec<ClaimKey<'a>>,
}

/// A claim that waits for its first consumer.
struct Waiting<'a> {
    key: &'a ObjectKey,
    claim: &'a Claim,
    class: &'a StorageClass,
}

impl<'a> Waiting<'a> {
    fn claim_key(&self) -> ClaimKey<'a> {
        (&self.key.namespace, &self.key.name)
    }

    fn could_hold(&self, volume: &Volume) -> bool {
        let (wanted, offered) = (&self.claim.storage, &volume.storage);
        !volume.deleting
            && offered.bytes >= wanted.bytes
            && (&offered.class, offered.block, &offered.attributes_class)
                == (&wanted.class, wanted.block, &wanted.attributes_class)
    }

    fn could_take(&self, volume: &Volume) -> bool {
        self.could_hold(volume)
            && self.claim.selector.matches(&volume.labels)
            && self.claim.storage.access_modes.iter().all(|mode| volume.storage.access_modes.contains(mode))
    }
}

impl<'a> Needs<'a> {
    pub(crate) fn waits(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(crate) fn node_terms(&self) -> impl Iterator<Item = &'a [NodeTerm]> {
        self.bound.iter().filter_map(|(_, volume)| volume.node_terms.as_deref())
    }
}

impl<'a> Volumes<'a> {
    pub(crate) fn assumed_volume(&self, claim: ClaimKey<'a>) -> Option<&'a Volume> {
        match self.assumed.get(&claim)? {
            Binding::Volume((_, volume)) => Some(volume),
            Binding::ProvisionedFor(_) => None,
        }
    }

    pub(crate) fn forget(&mut self, claim: ClaimKey<'a>) {
        if let Some(Binding::Volume((name, _))) = self.assumed.remove(&claim) {
            self.taken.remove(name);
        }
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
    const KEYS: [(&str, &str); 4] = [(BETA_ZONE, ZONE), (BETA_REGION, REGION), (ZONE, ZONE), (REGION, REGION)];
    let agrees = |(key, stable): &(&str, &str)| {
        // A malformed list is ignored.
        let Some(zones) = volume.labels.get(key).filter(|list| list.split("__").all(|zone| !zone.is_empty())) else {
            return true;
        };
        node.label(key).or_else(|| node.label(stable)).is_some_and(|own| zones.split("__").any(|zone| zone == own))
    };
    KEYS.iter().all(agrees) || KEYS.iter().all(|(key, _)| node.label(key).is_none())
}

impl<'a> Simulator<'a> {
    /// `None` for a pod without volumes that matter. An error holds for every node.
    pub(crate) fn volume_needs(&self, class: &'a PodClass) -> Result<Option<Needs<'a>>, Refusal> {
        let cluster = self.cluster;
        let claim_of = |used: &ClaimUse| {
            cluster.claims.get_key_value(&ObjectKey::new(class.namespace.clone(), used.claim.clone()))
        };
        if let Some(used) = class.claims.iter().find(|used| used.owner.is_none() && claim_of(used).is_none()) {
            return Err(Refusal::ClaimNotFound { claim: used.claim.clone() });
        }
        let (mut needs, mut unbound, mut missing) = (Needs::default(), None, None);
        for used in &class.claims {
            let name = || used.claim.clone();
            let (key, claim) = claim_of(used).ok_or_else(|| Refusal::EphemeralClaimMissing { claim: name() })?;
            if claim.lost {
                return Err(Refusal::ClaimLost { claim: name(), volume: claim.volume.clone().unwrap_or_default() });
            }
            if claim.deleting {
                return Err(Refusal::ClaimBeingDeleted { claim: name() });
            }
            if used.owner.is_some() && used.owner != claim.owner_uid {
                return Err(Refusal::EphemeralClaimNotOwned { claim: name() });
            }
            if claim.storage.is_single_pod() && used.owner.is_none() {
                needs.single_pod.push((&key.namespace, &key.name));
            }
            let waits = cluster.storage_classes.get(&claim.storage.class).filter(|class| class.waits_for_consumer);
            match (&claim.volume, waits) {
                (Some(volume), _) if claim.bound => match cluster.volumes.get(volume) {
                    Some(volume) => needs.bound.push((&key.name, volume)),
                    None => {
                        missing = missing.or(Some(Refusal::VolumeMissing { claim: name(), volume: volume.clone() }))
                    }
                },
                (None, Some(class)) => needs.waiting.push(Waiting { key, claim, class }),
                _ => unbound = unbound.or(Some(Refusal::ClaimUnbound { claim: name() })),
            }
        }
        needs.waiting.sort_by_key(|Waiting { claim, .. }| claim.selected_node.is_none().then_some(claim.storage.bytes));
        unbound.or(missing).map_or(Ok((!class.claims.is_empty() || !class.disks.is_empty()).then_some(needs)), Err)
    }

    pub(crate) fn single_pod_refusal(&self, class: &PodClass, needs: &Needs<'a>) -> Option<Refusal> {
        needs.single_pod.first()?;
        let users = self.volumes.users.get_or_init(|| {
            let mut users: HashMap<ClaimKey, Vec<usize>> = HashMap::default();
            for (id, Class { class, .. }) in self.classes.iter().enumerate() {
                for used in class.claims.iter().filter(|used| used.owner.is_none()) {
                    users.entry((&class.namespace, &used.claim)).or_default().push(id);
                }
            }
            users
        });
        // The scheduler skips this filter before it looks at nominated pods, unless the pod has a disk that may clash.
        let sees_nominees = class.disks.iter().any(|disk| !disk.identities.is_empty());
        let counts = |pod: &PodId| self.node_of(*pod).is_some() && (sees_nominees || !self.nominees.contains(pod));
        let runs = |class: &usize| self.classes[*class].members.iter().any(counts);
        let (_, claim) = needs.single_pod.iter().find(|claim| users.get(claim).into_iter().flatten().any(runs))?;
        Some(Refusal::SinglePodClaimInUse { claim: (*claim).into() })
    }

    /// `id` is `None` for a node that has not been added.
    pub(crate) fn claim_refusal(&self, needs: &Needs<'a>, node: &SimNode, id: Option<NodeId>) -> Option<Refusal> {
        let first_outside = |is_within: fn(&Volume, &SimNode) -> bool| {
            needs.bound.iter().find(|(_, volume)| !is_within(volume, node)).map(|(claim, _)| (*claim).clone())
        };
        (first_outside(reaches).map(|claim| Refusal::VolumeAffinity { claim }))
            .or_else(|| self.bind(needs, node, id).err())
            .or_else(|| first_outside(in_zone).map(|claim| Refusal::VolumeZone { claim }))
    }

    /// Reserves what a pod's waiting claims would get on this node, so that no other pod counts on it.
    pub(crate) fn assume_claims(&mut self, pod: PodId, node: NodeId) {
        if self.class(pod).class.claims.is_empty() {
            return;
        }
        let profile = self.profile(pod);
        let Some(needs) = &self.profiles.all[profile.0].volumes else { return };
        for (claim, binding) in self.bind(needs, &self.nodes[node.0], Some(node)).unwrap_or_default() {
            // A pod may name one claim twice.
            if self.volumes.assumed.contains_key(&claim) {
                continue;
            }
            if let Binding::Volume((name, _)) = binding {
                self.volumes.taken.insert(name);
            }
            self.volumes.assumed.insert(claim, binding);
            self.undo.push(Undo::ClaimAssumed(claim));
        }
    }

    /// The new bindings that would serve the waiting claims on this node.
    fn bind(
        &self,
        needs: &Needs<'a>,
        node: &SimNode,
        id: Option<NodeId>,
    ) -> Result<Vec<(ClaimKey<'a>, Binding<'a>)>, Refusal> {
        let is_elsewhere = |waiting: &&Waiting| waiting.claim.selected_node.iter().any(|name| &**name != node.name());
        if let Some(waiting) = needs.waiting.iter().find(is_elsewhere) {
            return Err(Refusal::NoVolumeToBind { claim: waiting.key.name.clone() });
        }
        let mut chosen = Vec::new();
        for waiting in &needs.waiting {
            let no_volume = || Refusal::NoVolumeToBind { claim: waiting.key.name.clone() };
            let binding = match (self.volumes.assumed.get(&waiting.claim_key()), &waiting.claim.selected_node) {
                (Some(Binding::Volume((_, volume))), _) if reaches(volume, node) => continue,
                (Some(Binding::ProvisionedFor(place)), _) if *place == id => continue,
                (Some(_), _) => return Err(no_volume()),
                (None, Some(_)) => None,
                (None, None) => self.existing_volume(waiting, node, &chosen).map(Binding::Volume),
            };
            if binding.is_none() {
                let StorageClass { provisioner, topologies, .. } = waiting.class;
                let allowed =
                    topologies.is_empty() || topologies.iter().any(|term| !term.0.is_empty() && selects(term, node));
                if provisioner.is_empty() || &**provisioner == "kubernetes.io/no-provisioner" || !allowed {
                    return Err(no_volume());
                }
                if !self.has_capacity(waiting, node) {
                    return Err(Refusal::StorageFull { claim: waiting.key.name.clone() });
                }
            }
            chosen.push((waiting.claim_key(), binding.unwrap_or(Binding::ProvisionedFor(id))));
        }
        Ok(chosen)
    }

    fn existing_volume(
        &self,
        waiting: &Waiting<'a>,
        node: &SimNode,
        chosen: &[(ClaimKey, Binding)],
    ) -> Option<NamedVolume<'a>> {
        let all = || self.cluster.volumes.iter().map(|(name, volume)| (&**name, &**volume));
        let reserved = self.volumes.reserved.get_or_init(|| {
            let mut by_claim: HashMap<&ObjectKey, Vec<NamedVolume>> = HashMap::default();
            all().for_each(|named| {
                named.1.claim.iter().for_each(|(key, _)| by_claim.entry(key).or_default().push(named))
            });
            by_claim
        });
        let for_this_claim =
            |volume: &Volume| volume.claim.iter().any(|(_, uid)| uid.is_empty() || *uid == waiting.claim.uid);
        let mut own = reserved.get(waiting.key).into_iter().flatten().copied();
        if let Some(own) = own.find(|(_, volume)| for_this_claim(volume) && waiting.could_hold(volume)) {
            return reaches(own.1, node).then_some(own);
        }
        let unclaimed = self.volumes.unclaimed.get_or_init(|| {
            let mut by_class: HashMap<&str, Vec<NamedVolume>> = HashMap::default();
            for named in all().filter(|(_, volume)| volume.claim.is_none() && volume.available) {
                by_class.entry(&named.1.storage.class).or_default().push(named);
            }
            by_class.values_mut().for_each(|volumes| volumes.sort_by_key(|(_, volume)| volume.storage.bytes));
            by_class
        });
        let is_free = |name: &str| {
            !self.volumes.taken.contains(name)
                && !chosen.iter().any(|(_, binding)| matches!(binding, Binding::Volume((other, _)) if *other == name))
        };
        let mut candidates = unclaimed.get(&*waiting.claim.storage.class)?.iter().copied();
        candidates.find(|(name, volume)| reaches(volume, node) && waiting.could_take(volume) && is_free(name))
    }

    /// Where the role may not read capacity it is taken to suffice: only pending pods have claims that wait.
    fn has_capacity(&self, waiting: &Waiting, node: &SimNode) -> bool {
        let (cluster, wanted) = (self.cluster, &waiting.claim.storage);
        !cluster.csi_drivers.get(&waiting.class.provisioner).is_some_and(|driver| driver.reports_capacity)
            || cluster.forbidden.contains(&Kind::CSIStorageCapacity)
            || cluster.storage_capacities.values().any(|capacity| {
                capacity.class == wanted.class
                    && capacity.largest_volume.is_some_and(|largest| largest >= wanted.bytes)
                    && capacity.topology.as_ref().is_some_and(|topology| selects(topology, node))
            })
    }
}
