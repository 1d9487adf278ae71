use model::{Kind, Name, Requirement, Taint, well_known::PODS};
use serde::Serialize;

/// Why a pod does not fit a node: the first of the scheduler's filters to refuse it, with the particulars.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "filter", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Refusal {
    Cordoned,
    Taint {
        taint: Taint,
    },
    /// `unmet` is a requirement that the node fails. With several alternatives, it is from the first.
    NodeAffinity {
        unmet: Option<Requirement>,
    },
    /// Each term of the node affinity names nodes that exclude each other.
    ConflictingTerms,
    /// The affinity that the pod's scheduler adds to every pod.
    AddedAffinity {
        unmet: Option<Requirement>,
    },
    HostPort {
        port: u16,
    },
    Resources {
        shortfalls: Vec<Shortfall>,
    },
    DiskInUse,
    SinglePodClaimInUse {
        claim: Name,
    },
    AttachLimit {
        driver: Name,
        limit: u32,
    },
    ClaimNotFound {
        claim: Name,
    },
    ClaimBeingDeleted {
        claim: Name,
    },
    ClaimLost {
        claim: Name,
        volume: Name,
    },
    EphemeralClaimMissing {
        claim: Name,
    },
    EphemeralClaimNotOwned {
        claim: Name,
    },
    ClaimUnbound {
        claim: Name,
    },
    VolumeMissing {
        claim: Name,
        volume: Name,
    },
    VolumeAffinity {
        claim: Name,
    },
    NoVolumeToBind {
        claim: Name,
    },
    StorageFull {
        claim: Name,
    },
    VolumeZone {
        claim: Name,
    },
    SpreadLabelMissing {
        key: Name,
    },
    /// `skew` is what it would be with the pod on this node.
    Spread {
        key: Name,
        skew: u32,
        max_skew: u32,
    },
    PodAffinity {
        key: Name,
    },
    PodAntiAffinity {
        key: Name,
    },
    ExistingAntiAffinity {
        key: Name,
    },
    /// The pod has resource claims, and no object of dynamic resource allocation is known.
    ResourceClaims,
    /// `class` is that of a request that cannot be met, or else of the first.
    NoFreeDevices {
        class: Name,
    },
    ResourceClaimElsewhere {
        claim: Name,
    },
    /// It has as many consumers as a claim can have.
    ResourceClaimInUse {
        claim: Name,
    },
    ResourceClaimNotFound {
        claim: Name,
    },
    ResourceClaimBeingDeleted {
        claim: Name,
    },
    ClaimTemplateNotFound {
        template: Name,
    },
    DeviceClassNotFound {
        request: Name,
        class: Name,
    },
    /// Whether there are devices for the pod cannot be told.
    DevicesInDoubt {
        cause: Name,
    },
    /// The node does not declare these.
    NodeFeatures {
        missing: Vec<Name>,
    },
    /// The node lacks a driver that has `preventPodSchedulingIfMissing`.
    CsiDriverMissing {
        driver: Name,
    },
    /// [`Self::VolumeMissing`], as a profile without VolumeZone finds it.
    VolumeUnavailable {
        claim: Name,
    },
    /// The answer depends on a kind that the role may not read.
    Forbidden {
        kind: Kind,
    },
}

/// CPU is in millicores, all else in whole units.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Shortfall {
    pub resource: Name,
    pub wants: i64,
    pub free: i64,
}

impl Shortfall {
    pub fn scheduler_reason(&self) -> String {
        if &*self.resource == PODS { "Too many pods".to_owned() } else { format!("Insufficient {}", self.resource) }
    }
}

impl Refusal {
    /// The name of the scheduler's plugin.
    pub fn filter(&self) -> &'static str {
        use Refusal::*;
        match self {
            Cordoned => "NodeUnschedulable",
            Taint { .. } => "TaintToleration",
            NodeAffinity { .. } | ConflictingTerms | AddedAffinity { .. } => "NodeAffinity",
            HostPort { .. } => "NodePorts",
            Resources { .. } => "NodeResourcesFit",
            DiskInUse | SinglePodClaimInUse { .. } => "VolumeRestrictions",
            AttachLimit { .. } | CsiDriverMissing { .. } => "NodeVolumeLimits",
            NodeFeatures { .. } => "NodeDeclaredFeatures",
            VolumeZone { .. } => "VolumeZone",
            SpreadLabelMissing { .. } | Spread { .. } => "PodTopologySpread",
            PodAffinity { .. } | PodAntiAffinity { .. } | ExistingAntiAffinity { .. } => "InterPodAffinity",
            Forbidden { kind: Kind::Namespace } => "InterPodAffinity",
            Forbidden { kind } if kind.is_about_devices() => "DynamicResources",
            ResourceClaims
            | NoFreeDevices { .. }
            | ResourceClaimElsewhere { .. }
            | ResourceClaimInUse { .. }
            | ResourceClaimNotFound { .. }
            | ResourceClaimBeingDeleted { .. }
            | ClaimTemplateNotFound { .. }
            | DeviceClassNotFound { .. }
            | DevicesInDoubt { .. } => "DynamicResources",
            ClaimNotFound { .. }
            | ClaimBeingDeleted { .. }
            | ClaimLost { .. }
            | EphemeralClaimMissing { .. }
            | EphemeralClaimNotOwned { .. }
            | ClaimUnbound { .. }
            | VolumeMissing { .. }
            | VolumeUnavailable { .. }
            | VolumeAffinity { .. }
            | NoVolumeToBind { .. }
            | StorageFull { .. }
            | Forbidden { .. } => "VolumeBinding",
        }
    }

    /// The words of kube-scheduler 1.34, which scripts look for in events. Only resources give several.
    pub fn scheduler_reasons(&self) -> Vec<String> {
        use Refusal::*;
        let claim_is = |claim: &Name, state: &str| vec![format!("persistentvolumeclaim {claim:?} {state}")];
        let reason = match self {
            Resources { shortfalls } => return shortfalls.iter().map(Shortfall::scheduler_reason).collect(),
            ClaimNotFound { claim } => return claim_is(claim, "not found"),
            ClaimBeingDeleted { claim } => return claim_is(claim, "is being deleted"),
            ClaimLost { claim, volume } => {
                return claim_is(claim, &format!("bound to non-existent persistentvolume {volume:?}"));
            }
            EphemeralClaimNotOwned { claim } => return claim_is(claim, "was not created for the pod"),
            EphemeralClaimMissing { claim } => {
                &format!("waiting for ephemeral volume controller to create the persistentvolumeclaim {claim:?}")
            }
            Forbidden { kind } => &format!("the autoscaler may not read {}", kind.plural()),
            Cordoned => "node(s) were unschedulable",
            Taint { .. } => "node(s) had untolerated taint(s)",
            NodeAffinity { .. } => "node(s) didn't match Pod's node affinity/selector",
            AddedAffinity { .. } => "node(s) didn't match scheduler-enforced node affinity",
            ConflictingTerms => "pod affinity terms conflict",
            HostPort { .. } => "node(s) didn't have free ports for the requested pod ports",
            DiskInUse => "node(s) had no available disk",
            SinglePodClaimInUse { .. } => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            AttachLimit { .. } => "node(s) exceed max volume count",
            ClaimUnbound { .. } => "pod has unbound immediate PersistentVolumeClaims",
            VolumeMissing { volume, .. } => &format!("persistentvolume {volume:?} not found"),
            VolumeUnavailable { .. } => "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
            VolumeAffinity { .. } => "node(s) didn't match PersistentVolume's node affinity",
            NoVolumeToBind { .. } => "node(s) didn't find available persistent volumes to bind",
            StorageFull { .. } => "node(s) did not have enough free storage",
            VolumeZone { .. } => "node(s) had no available volume zone",
            SpreadLabelMissing { .. } => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            Spread { .. } => "node(s) didn't match pod topology spread constraints",
            PodAffinity { .. } => "node(s) didn't match pod affinity rules",
            PodAntiAffinity { .. } => "node(s) didn't match pod anti-affinity rules",
            ExistingAntiAffinity { .. } => "node(s) didn't satisfy existing pods anti-affinity rules",
            NodeFeatures { .. } => "node(s) didn't match Pod's required features",
            CsiDriverMissing { driver } => &format!("{driver} CSI driver is not installed on the node"),
            ResourceClaims => "dynamic resource allocation is not available",
            NoFreeDevices { .. } => "cannot allocate all claims",
            ResourceClaimElsewhere { .. } => "resourceclaim not available on the node",
            ResourceClaimInUse { .. } => "resourceclaim in use",
            ResourceClaimNotFound { claim } => &format!("resourceclaim {claim:?} not found"),
            ResourceClaimBeingDeleted { claim } => &format!("resourceclaim {claim:?} is being deleted"),
            ClaimTemplateNotFound { template } => &format!("resourceclaimtemplate {template:?} not found"),
            DeviceClassNotFound { request, class } => {
                &format!("request {request}: device class {class} does not exist")
            }
            DevicesInDoubt { .. } => "cannot tell whether the claims can be allocated",
        };
        vec![reason.to_owned()]
    }
}
