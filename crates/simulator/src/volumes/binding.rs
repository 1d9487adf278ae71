//! What a claim that waits for its first consumer would get on a node.

use foldhash::HashMap;
use model::{Claim, Kind, ObjectKey, StorageClass, StorageShape, Volume};
use smallvec::SmallVec;

use super::{
    Capacities, ClaimKey, FreeVolumes, Needs, Volumes,
    free::{FreeId, could_hold},
    reaches, reports_capacity, selects,
};
use crate::{NodeId, PodId, Refusal, SimNode, Simulator, changes::Undo, pins::MAX_PINS};

pub(super) struct Waiting<'a> {
    pub key: &'a ObjectKey,
    pub claim: &'a Claim,
    class: &'a StorageClass,
    /// It is the claim that a moved pod's successor will get, and `claim` only shows what that will ask for.
    pub is_fresh: bool,
    pub selected_node: Option<&'a str>,
    /// A volume that is set aside for it, so that it takes no other.
    pub reserved: Option<&'a Volume>,
    /// All the free volumes that it could take on any node, if they are few.
    few_volumes: Option<Vec<FreeId>>,
    /// Whether a new volume depends on the capacity that the driver reports.
    needs_capacity: bool,
}

impl Waiting<'_> {
    fn can_be_provisioned(&self) -> bool {
        !matches!(&*self.class.provisioner, "" | "kubernetes.io/no-provisioner")
    }

    fn allows_topology(&self, node: &SimNode) -> bool {
        let topologies = &self.class.topologies;
        topologies.is_empty() || topologies.iter().any(|term| !term.0.is_empty() && selects(term, node))
    }
}

#[derive(Clone, Copy)]
enum Binding<'a> {
    Reserved(&'a Volume),
    Free(&'a Volume, FreeId),
    Provisioned(Disks<'a>, i64),
}

/// A node's disks for one storage class. The node is `None` if it has not been added.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Disks<'a> {
    class: &'a str,
    node: Option<NodeId>,
}

pub(super) struct Choice<'a> {
    claim: ClaimKey<'a>,
    binding: Binding<'a>,
}

/// What the waiting claims of placed pods will get.
#[derive(Default)]
pub(super) struct Assumptions<'a> {
    bindings: HashMap<ClaimKey<'a>, Binding<'a>>,
    provisioned_bytes: HashMap<Disks<'a>, i128>,
}

impl<'a> Volumes<'a> {
    pub(crate) fn is_assumed(&self, claim: ClaimKey<'a>) -> bool {
        self.assumed.bindings.contains_key(&claim)
    }

    /// Whether none of the claims has yet to be given a volume or a node.
    pub(crate) fn is_settled(&self, needs: &Needs<'a>) -> bool {
        needs.waiting.iter().all(|waiting| self.is_assumed(waiting.key.into()))
    }

    /// Whether no placed pod has given any of the claims a volume or a node.
    pub(crate) fn is_untouched(&self, needs: &Needs<'a>) -> bool {
        !needs.waiting.iter().any(|waiting| self.is_assumed(waiting.key.into()))
    }

    pub(crate) fn assumed_volume(&self, claim: ClaimKey<'a>) -> Option<&'a Volume> {
        match *self.assumed.bindings.get(&claim)? {
            Binding::Reserved(volume) | Binding::Free(volume, _) => Some(volume),
            Binding::Provisioned(..) => None,
        }
    }

    pub(crate) fn forget(&mut self, claim: ClaimKey<'a>) {
        if let Some(binding) = self.assumed.bindings.remove(&claim) {
            self.set_taken(binding, false);
        }
    }

    fn set_taken(&mut self, binding: Binding<'a>, is_taken: bool) {
        match binding {
            Binding::Reserved(_) => {}
            Binding::Free(_, id) => {
                if let Some(free) = &mut self.free {
                    free.set_taken(id, is_taken);
                }
            }
            Binding::Provisioned(disks, bytes) => {
                let bytes = i128::from(bytes);
                *self.assumed.provisioned_bytes.entry(disks).or_default() += if is_taken { bytes } else { -bytes };
            }
        }
    }
}

impl<'a> Simulator<'a> {
    pub(super) fn waiting_claim(
        &mut self,
        key: &'a ObjectKey,
        claim: &'a Claim,
        class: &'a StorageClass,
    ) -> Waiting<'a> {
        let cluster = self.cluster;
        let free = self.volumes.free.get_or_insert_with(|| FreeVolumes::new(cluster));
        let is_for_it = |volume: &&Volume| {
            volume.claim.as_ref().is_some_and(|(_, uid)| uid.is_empty() || *uid == claim.uid)
                && could_hold(volume, &claim.storage)
        };
        let reserved = free.reserved_for(key).find(is_for_it);
        Waiting {
            key,
            claim,
            class,
            is_fresh: false,
            selected_node: claim.selected_node.as_deref(),
            reserved,
            few_volumes: free.few_for(claim),
            // Where the role may not read capacity, a pending pod is better served by a guess than by waiting.
            needs_capacity: reports_capacity(cluster, class) && !cluster.forbidden.contains(&Kind::CSIStorageCapacity),
        }
    }

    pub(super) fn fresh_claim(&mut self, key: &'a ObjectKey, like: &'a Claim, class: &'a StorageClass) -> Waiting<'a> {
        Waiting { is_fresh: true, selected_node: None, reserved: None, ..self.waiting_claim(key, like, class) }
    }

    /// Reserves what a pod's waiting claims would get on this node, so that no other pod counts on it.
    pub(crate) fn assume_claims(&mut self, pod: PodId, node: NodeId) {
        if self.class(pod).class.claims.is_empty() {
            return;
        }
        let profile = self.profile(pod);
        let Some(needs) = &self.profiles.all[profile.0].volumes else { return };
        for Choice { claim, binding } in self.bind(needs, &self.nodes[node.0], Some(node)).unwrap_or_default() {
            // A pod may name one claim twice.
            if !self.volumes.is_assumed(claim) {
                self.volumes.set_taken(binding, true);
                self.volumes.assumed.bindings.insert(claim, binding);
                self.undo.push(Undo::ClaimAssumed(claim));
            }
        }
    }

    /// The new bindings that would serve the waiting claims on this node.
    pub(super) fn bind(
        &self,
        needs: &Needs<'a>,
        node: &SimNode,
        id: Option<NodeId>,
    ) -> Result<SmallVec<[Choice<'a>; 2]>, Refusal> {
        let no_volume = |waiting: &Waiting| Refusal::NoVolumeToBind { claim: waiting.key.name.clone() };
        let is_elsewhere = |waiting: &&Waiting| waiting.selected_node.is_some_and(|name| name != node.name());
        if let Some(waiting) = needs.waiting.iter().find(is_elsewhere) {
            return Err(no_volume(waiting));
        }
        let mut chosen: SmallVec<[Choice; 2]> = SmallVec::new();
        for waiting in &needs.waiting {
            let claim = ClaimKey::from(waiting.key);
            match self.volumes.assumed.bindings.get(&claim) {
                Some(Binding::Reserved(volume) | Binding::Free(volume, _)) if reaches(volume, node) => continue,
                Some(Binding::Provisioned(disks, _)) if disks.node == id => continue,
                Some(_) => return Err(no_volume(waiting)),
                None => {}
            }
            if let Some(binding) = self.existing_volume(waiting, node, &chosen) {
                chosen.push(Choice { claim, binding });
                continue;
            }
            if !waiting.can_be_provisioned() || !waiting.allows_topology(node) {
                return Err(no_volume(waiting));
            }
            let disks = Disks { class: &waiting.claim.storage.class, node: id };
            if waiting.needs_capacity && !self.has_capacity(waiting, node, disks, &chosen) {
                return Err(Refusal::StorageFull { claim: waiting.key.name.clone() });
            }
            chosen.push(Choice { claim, binding: Binding::Provisioned(disks, waiting.claim.storage.bytes) });
        }
        Ok(chosen)
    }

    fn existing_volume(&self, waiting: &Waiting<'a>, node: &SimNode, chosen: &[Choice]) -> Option<Binding<'a>> {
        if waiting.selected_node.is_some() {
            return None;
        }
        // The scheduler seeks a second volume for a claim that a pod names twice.
        let has_had_it = |choice: &Choice| {
            matches!(choice.binding, Binding::Reserved(_)) && choice.claim == ClaimKey::from(waiting.key)
        };
        if let Some(volume) = waiting.reserved.filter(|_| !chosen.iter().any(has_had_it)) {
            return reaches(volume, node).then_some(Binding::Reserved(volume));
        }
        let free = self.volumes.free.as_ref()?;
        let is_unchosen =
            |id: FreeId| !chosen.iter().any(|choice| matches!(choice.binding, Binding::Free(_, other) if other == id));
        let id = match &waiting.few_volumes {
            Some(few) => {
                few.iter().copied().find(|&id| reaches(free.volume(id), node) && !free.is_taken(id) && is_unchosen(id))
            }
            None => free.smallest_for(waiting.claim, node, is_unchosen),
        }?;
        Some(Binding::Free(free.volume(id), id))
    }

    fn capacities(&self) -> &Capacities<'a> {
        self.volumes.capacities.get_or_init(|| Capacities::new(self.cluster, &self.node_naming_keys))
    }

    /// The scheduler holds each claim against the reported capacity on its own. A running pod is moved only if its
    /// claim also fits beside the others that go to the same disks, and never to a node on a guess.
    fn has_capacity(&self, waiting: &Waiting, node: &SimNode, disks: Disks<'a>, chosen: &[Choice<'a>]) -> bool {
        let wanted = &waiting.claim.storage;
        let capacities = self.capacities();
        let may_guess = node.shape.is_some() || (node.awaits_storage && !waiting.is_fresh);
        if may_guess && capacities.has_yet_to_report(&wanted.class, node) {
            return true;
        }
        let mut spoken_for = 0;
        if waiting.is_fresh {
            spoken_for = self.volumes.assumed.provisioned_bytes.get(&disks).copied().unwrap_or(0);
            for choice in chosen {
                if let Binding::Provisioned(other, bytes) = choice.binding
                    && other == disks
                {
                    spoken_for += i128::from(bytes);
                }
            }
        }
        capacities.suffice(wanted, node, spoken_for)
    }

    /// The existing nodes on which the waiting claims might be served, if one of the claims leaves only a few.
    pub(crate) fn nodes_for_waiting_claims(&mut self, needs: &Needs<'a>) -> Option<Vec<NodeId>> {
        needs.waiting.iter().find_map(|waiting| self.nodes_for(waiting))
    }

    fn nodes_for(&mut self, waiting: &Waiting<'a>) -> Option<Vec<NodeId>> {
        if let Some(name) = waiting.selected_node {
            return Some(self.node_named(name).into_iter().collect());
        }
        let free = self.volumes.free.as_ref()?;
        let volumes: Vec<&'a Volume> = match waiting.reserved {
            Some(volume) => vec![volume],
            None => waiting.few_volumes.as_ref()?.iter().map(|id| free.volume(*id)).collect(),
        };
        let mut nodes = Vec::new();
        if waiting.can_be_provisioned() {
            if !waiting.needs_capacity {
                return None;
            }
            nodes = self.nodes_with_capacity(&waiting.claim.storage)?;
        }
        for volume in volumes {
            nodes.extend(self.few_nodes_reaching(volume.node_terms.as_deref()?)?);
        }
        Some(nodes)
    }

    fn nodes_with_capacity(&mut self, wanted: &StorageShape) -> Option<Vec<NodeId>> {
        if self.volumes.awaiting_storage.len() > MAX_PINS {
            return None;
        }
        let mut nodes = self.volumes.awaiting_storage.clone();
        for topology in self.capacities().few_topologies(wanted)? {
            nodes.extend(self.few_nodes(topology)?);
        }
        Some(nodes)
    }
}
