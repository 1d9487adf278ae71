//! The cluster's objects, kept up one change at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    sync::Arc,
};

use foldhash::{HashSet, quality::FixedState};
use serde::Serialize;

use crate::{
    decode::{Body, Decoded},
    *,
};

/// Copied only when it is changed while a clone of the cluster still holds it.
pub type Table<K, V> = Arc<BTreeMap<K, V>>;

/// Cloning takes constant time.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub nodes: Table<Name, Arc<Node>>,
    /// By node, whether or not that Node exists. Each list is sorted by name, then namespace.
    pub bound_pods: Table<Name, Arc<Vec<Pod>>>,
    pub unbound_pods: Table<ObjectKey, Pod>,
    pub namespaces: Table<Name, Labels>,
    /// The `priorities` text of priority expander ConfigMaps.
    pub priorities: Table<ObjectKey, Name>,
    pub controllers: Table<(Kind, ObjectKey), Controller>,
    /// Of the controllers that want some pods at once.
    pub pod_creations: Table<(Kind, ObjectKey), PodCreation>,
    pub daemon_sets: Table<ObjectKey, DaemonSet>,
    pub budgets: Table<ObjectKey, Budget>,
    pub claims: Table<ObjectKey, Arc<Claim>>,
    pub volumes: Table<Name, Arc<Volume>>,
    pub storage_classes: Table<Name, StorageClass>,
    pub csi_nodes: Table<Name, CsiNode>,
    pub csi_drivers: Table<Name, CsiDriver>,
    pub storage_capacities: Table<ObjectKey, StorageCapacity>,
    pub attachments: Table<Name, Attachment>,
    pub pod_templates: Table<ObjectKey, PodTemplate>,
    pub requests: Table<ObjectKey, ProvisioningRequest>,
    pub buffers: Table<ObjectKey, CapacityBuffer>,
    pub quotas: Table<Name, CapacityQuota>,
    pub pod_groups: Table<(Kind, ObjectKey), PodGroup>,
    pub device_classes: Table<Name, DeviceClass>,
    pub resource_slices: Table<Name, Arc<ResourceSlice>>,
    pub resource_claims: Table<ObjectKey, Arc<ResourceClaim>>,
    pub claim_templates: Table<ObjectKey, Arc<ClaimSpec>>,
    pub device_taint_rules: Table<Name, DeviceTaintRule>,
    /// From `--scheduler-config-file`. See [`Cluster::scheduler_of`].
    pub schedulers: Arc<[SchedulerProfile]>,
    /// What is worth knowing about a few objects, and would only take room in all the others.
    pub remarks: Table<(Kind, ObjectKey), Remark>,
    /// Objects that could not be decoded.
    pub flaws: Table<(Kind, ObjectKey), Flaw>,
    /// Optional kinds that the role may not read.
    pub forbidden: BTreeSet<Kind>,
    /// Kinds whose watch is broken or still listing, so that their objects may be out of date.
    pub stale: BTreeSet<Kind>,
    /// Requests, buffers and PodTemplates, if their watch has broken since they were listed. Plans go by what was last
    /// known of them.
    pub lagging: BTreeSet<Kind>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Flaw {
    pub message: String,
    /// The node that the object is, or runs on.
    pub node: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remark {
    /// The scheduler's own words on why a pod has no node.
    NotScheduled(Name),
    /// A pod has a node, but is still in the phase `Pending`.
    NotStarted,
    /// A pod runs, but is not ready.
    NotReady,
    /// A budget lets the pods that are not ready be evicted, however few disruptions it allows.
    LetsUnreadyPodsGo,
    /// A Job survives the eviction of this many pods and no more. One that ignores evictions has no remark.
    SurvivesEvictions(u32),
    /// A ReplicaSet has the only replica of this Deployment, whose rollouts may start a second pod.
    MaySurge { deployment: Name },
}

/// What an update means for the next decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// No kept field changed.
    None,
    /// It can wait for the next scan.
    Routine,
    /// A pod has begun to wait for a scheduler's verdict.
    UnprocessedPod,
    /// A pod has turned unschedulable, or a ProvisioningRequest has come that nobody has answered.
    UnschedulablePod,
}

/// The objects that one full listing held. Listing updates the cluster in place, so it takes no second copy.
#[derive(Debug, Default)]
pub struct Listing(HashSet<u64>);

impl Listing {
    pub fn note(&mut self, object: &Decoded) {
        self.0.insert(Self::identity(&object.key.namespace, &object.key.name, object.node.as_deref()));
    }

    fn has(&self, namespace: &str, name: &str, node: Option<&str>) -> bool {
        self.0.contains(&Self::identity(namespace, name, node))
    }

    fn identity(namespace: &str, name: &str, node: Option<&str>) -> u64 {
        FixedState::default().hash_one((namespace, name, node))
    }
}

impl Cluster {
    pub fn pods_on(&self, node: &str) -> &[Pod] {
        self.bound_pods.get(node).map_or(&[], |pods| pods)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.bound_pods.values().flat_map(|pods| pods.iter()).chain(self.unbound_pods.values())
    }

    pub fn remark(&self, kind: Kind, key: ObjectKey) -> Option<&Remark> {
        self.remarks.get(&(kind, key))
    }

    /// Adds or updates an object. A change of its remark or its [`PodCreation`] alone calls for no decision.
    pub fn apply(&mut self, object: Decoded) -> Change {
        let Decoded { kind, key, node, body, remark, pod_creation, flaw, .. } = object;
        set(&mut self.remarks, (kind, key.clone()), if body.is_some() { remark } else { None });
        if kind.replaces_pods() {
            let is_kept = body.is_some() && pod_creation != PodCreation::default();
            set(&mut self.pod_creations, (kind, key.clone()), is_kept.then_some(pod_creation));
        }
        let flaw = flaw.map(|message| Flaw {
            message,
            node: if kind == Kind::Node { Some(key.name.clone()) } else { node.clone() },
        });
        let flaw_change = set(&mut self.flaws, (kind, key.clone()), flaw);
        flaw_change.max(self.store(kind, key, node, body))
    }

    /// Removes an object, given its last state.
    pub fn delete(&mut self, object: Decoded) -> Change {
        self.apply(Decoded { body: None, flaw: None, ..object })
    }

    /// Removes the objects of a kind that a complete listing did not hold.
    pub fn sweep(&mut self, kind: Kind, listing: &Listing) -> Change {
        let mut missing = Vec::new();
        self.each_object(kind, |namespace, name, node| {
            if !listing.has(namespace, name, node.map(|node| &**node)) {
                missing.push((ObjectKey::new(namespace, name), node.cloned()));
            }
        });
        let change = if missing.is_empty() { Change::None } else { Change::Routine };
        for (key, node) in missing {
            // The listing may hold a newer pod of the same name, on another node or on none.
            let flaw_key = (kind, key.clone());
            if self.flaws.get(&flaw_key).is_some_and(|flaw| kind != Kind::Pod || flaw.node == node) {
                set(&mut self.flaws, flaw_key, None);
            }
            if node.is_none() || !self.unbound_pods.contains_key(&key) {
                set(&mut self.remarks, (kind, key.clone()), None);
                set(&mut self.pod_creations, (kind, key.clone()), None);
            }
            match node {
                Some(node) => self.store_bound(&key, node, None),
                None => self.store(kind, key, None, None),
            };
        }
        change
    }

    fn store(&mut self, kind: Kind, key: ObjectKey, node: Option<Name>, body: Option<Body>) -> Change {
        macro_rules! put {
            ($table:ident, $key:expr, $variant:ident) => {
                set(&mut self.$table, $key, if let Some(Body::$variant(value)) = body { Some(value) } else { None })
            };
        }
        match kind {
            Kind::Pod => self.store_pod(key, node, if let Some(Body::Pod(pod)) = body { Some(pod) } else { None }),
            Kind::Node => put!(nodes, key.name, Node),
            Kind::Namespace => put!(namespaces, key.name, Namespace),
            Kind::ConfigMap => put!(priorities, key, Priorities),
            Kind::PersistentVolume => put!(volumes, key.name, Volume),
            Kind::PersistentVolumeClaim => put!(claims, key, Claim),
            Kind::DaemonSet => put!(daemon_sets, key, DaemonSet),
            Kind::ReplicationController | Kind::ReplicaSet | Kind::StatefulSet | Kind::Job => {
                put!(controllers, (kind, key), Controller)
            }
            Kind::PodDisruptionBudget => put!(budgets, key, Budget),
            Kind::StorageClass => put!(storage_classes, key.name, StorageClass),
            Kind::CSINode => put!(csi_nodes, key.name, CsiNode),
            Kind::CSIDriver => put!(csi_drivers, key.name, CsiDriver),
            Kind::CSIStorageCapacity => put!(storage_capacities, key, StorageCapacity),
            Kind::VolumeAttachment => put!(attachments, key.name, Attachment),
            Kind::DeviceClass => put!(device_classes, key.name, DeviceClass),
            Kind::ResourceSlice => put!(resource_slices, key.name, ResourceSlice),
            Kind::ResourceClaim => put!(resource_claims, key, ResourceClaim),
            Kind::ResourceClaimTemplate => put!(claim_templates, key, ClaimTemplate),
            Kind::DeviceTaintRule => put!(device_taint_rules, key.name, DeviceTaintRule),
            Kind::PodTemplate => put!(pod_templates, key, PodTemplate),
            Kind::ProvisioningRequest => {
                let is_unanswered = matches!(&body, Some(Body::Request(request)) if request.conditions.0.is_empty());
                let change = put!(requests, key, Request);
                if is_unanswered && change != Change::None { Change::UnschedulablePod } else { change }
            }
            Kind::CapacityBuffer => put!(buffers, key, Buffer),
            Kind::CapacityQuota => put!(quotas, key.name, Quota),
            Kind::PodGroup | Kind::VolcanoPodGroup | Kind::CoschedulingPodGroup => {
                put!(pod_groups, (kind, key), PodGroup)
            }
        }
    }

    fn store_pod(&mut self, key: ObjectKey, node: Option<Name>, pod: Option<Pod>) -> Change {
        if let Some(node) = node {
            return self.store_bound(&key, node, pod).max(set(&mut self.unbound_pods, key, None));
        }
        let urgency = match pod.as_ref().filter(|pod| !pod.is_terminating()).map(|pod| &pod.state) {
            Some(PodState::Unschedulable) => Change::UnschedulablePod,
            Some(PodState::Unprocessed) => Change::UnprocessedPod,
            _ => Change::Routine,
        };
        if set(&mut self.unbound_pods, key, pod) == Change::None { Change::None } else { urgency }
    }

    fn store_bound(&mut self, key: &ObjectKey, node: Name, pod: Option<Pod>) -> Change {
        let present = self.pods_on(&node);
        let place = present.binary_search_by(|pod| (&pod.name, &pod.class.namespace).cmp(&(&key.name, &key.namespace)));
        if place.ok().map(|at| &present[at]) == pod.as_ref() {
            return Change::None;
        }
        let table = Arc::make_mut(&mut self.bound_pods);
        let pods = Arc::make_mut(table.entry(node.clone()).or_default());
        match (place, pod) {
            (Ok(at), Some(pod)) => pods[at] = pod,
            (Ok(at), None) => drop(pods.remove(at)),
            (Err(at), Some(pod)) => {
                // Doubling would leave a third of the largest table unused.
                if pods.len() == pods.capacity() {
                    pods.reserve_exact(4);
                }
                pods.insert(at, pod);
            }
            (Err(_), None) => {}
        }
        if pods.is_empty() {
            table.remove(&node);
        }
        Change::Routine
    }

    /// Calls `visit` with the namespace, name and, for a bound pod, the node of each object of a kind.
    fn each_object(&self, kind: Kind, mut visit: impl FnMut(&str, &str, Option<&Name>)) {
        for ((_, key), flaw) in self.flaws.iter().filter(|((flawed, _), _)| *flawed == kind) {
            visit(&key.namespace, &key.name, flaw.node.as_ref().filter(|_| kind == Kind::Pod));
        }
        macro_rules! names {
            ($table:ident) => {
                self.$table.keys().for_each(|name| visit("", name, None))
            };
        }
        macro_rules! keys {
            ($table:ident) => {
                self.$table.keys().for_each(|key| visit(&key.namespace, &key.name, None))
            };
        }
        match kind {
            Kind::Pod => {
                keys!(unbound_pods);
                for (node, pods) in self.bound_pods.iter() {
                    pods.iter().for_each(|pod| visit(&pod.class.namespace, &pod.name, Some(node)));
                }
            }
            Kind::ReplicationController | Kind::ReplicaSet | Kind::StatefulSet | Kind::Job => {
                let of_kind = self.controllers.keys().filter(|(own, _)| *own == kind);
                of_kind.for_each(|(_, key)| visit(&key.namespace, &key.name, None));
            }
            Kind::Node => names!(nodes),
            Kind::Namespace => names!(namespaces),
            Kind::ConfigMap => keys!(priorities),
            Kind::PersistentVolume => names!(volumes),
            Kind::PersistentVolumeClaim => keys!(claims),
            Kind::DaemonSet => keys!(daemon_sets),
            Kind::PodDisruptionBudget => keys!(budgets),
            Kind::StorageClass => names!(storage_classes),
            Kind::CSINode => names!(csi_nodes),
            Kind::CSIDriver => names!(csi_drivers),
            Kind::CSIStorageCapacity => keys!(storage_capacities),
            Kind::VolumeAttachment => names!(attachments),
            Kind::DeviceClass => names!(device_classes),
            Kind::ResourceSlice => names!(resource_slices),
            Kind::ResourceClaim => keys!(resource_claims),
            Kind::ResourceClaimTemplate => keys!(claim_templates),
            Kind::DeviceTaintRule => names!(device_taint_rules),
            Kind::PodTemplate => keys!(pod_templates),
            Kind::ProvisioningRequest => keys!(requests),
            Kind::CapacityBuffer => keys!(buffers),
            Kind::CapacityQuota => names!(quotas),
            Kind::PodGroup | Kind::VolcanoPodGroup | Kind::CoschedulingPodGroup => {
                for (_, key) in self.pod_groups.keys().filter(|(own, _)| *own == kind) {
                    visit(&key.namespace, &key.name, None);
                }
            }
        }
    }
}

/// Leaves a shared table alone unless the value differs.
fn set<K: Ord + Clone, V: PartialEq + Clone>(table: &mut Table<K, V>, key: K, value: Option<V>) -> Change {
    if table.get(&key) == value.as_ref() {
        return Change::None;
    }
    match value {
        Some(value) => Arc::make_mut(table).insert(key, value),
        None => Arc::make_mut(table).remove(&key),
    };
    Change::Routine
}
