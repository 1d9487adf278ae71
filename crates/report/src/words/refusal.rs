//! Why a pod does not fit a node.

use model::{format_amount, well_known::PODS};
use simulator::{Refusal, Shortfall};

use super::{Why, counted};

/// The node that refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refuser {
    NewNode,
    ExistingNode,
}

/// The scheduler's words, then the particulars.
pub fn refusal(refusal: &Refusal, by: Refuser) -> Why {
    if let Refusal::Resources { shortfalls } = refusal {
        let causes: Vec<_> = shortfalls.iter().map(|lack| shortfall(lack, by)).collect();
        return Why::new(causes.join("; ")).fix(match by {
            Refuser::NewNode => "lower the pod's requests, or add a group whose nodes offer that much",
            Refuser::ExistingNode => "lower the pod's requests, or make room on another node",
        });
    }
    let (detail, remedy) = particulars(refusal);
    let words = refusal.scheduler_reasons().join(", ");
    Why::new(if detail.is_empty() { words } else { format!("{words}: {detail}") }).fix(remedy)
}

fn shortfall(lack: &Shortfall, by: Refuser) -> String {
    let amount = |amount: i64| format_amount(&lack.resource, amount.max(0));
    let (reason, wants, free) = (lack.scheduler_reason(), amount(lack.wants), amount(lack.free));
    match (by, &*lack.resource == PODS) {
        (Refuser::NewNode, true) => format!("{reason}: a new node has room for no more"),
        (Refuser::ExistingNode, true) => format!("{reason}: there is room for no more"),
        (Refuser::NewNode, false) => format!("{reason}: wants {wants}, a new node offers {free}"),
        (Refuser::ExistingNode, false) => format!("{reason}: wants {wants}, {free} is free"),
    }
}

/// What the scheduler's words leave out, and the remedy.
fn particulars(refusal: &Refusal) -> (String, String) {
    use Refusal::*;
    let none = String::new;
    let of_claim = |claim| format!("claim {claim}");
    let by_key = |key| format!("by {key}");
    match refusal {
        Resources { .. } => (none(), none()),
        Cordoned => (none(), "uncordon the nodes, or describe the group's template in --node-groups".into()),
        Taint { taint } => (taint.to_string(), format!("add a toleration for {taint} to the pod")),
        NodeAffinity { unmet: Some(rule) } => {
            (format!("needs {rule}"), format!("label a group's nodes so that {rule} holds, or drop that rule"))
        }
        NodeAffinity { unmet: None } | ConflictingTerms => (none(), "correct the pod's node affinity".into()),
        AddedAffinity { unmet } => (
            unmet.as_ref().map_or_else(none, |rule| format!("needs {rule}")),
            "add a group that the scheduler's addedAffinity selects, or give the pod another schedulerName".into(),
        ),
        HostPort { port } => (format!("port {port}"), format!("use another host port than {port}, or none")),
        DiskInUse => (none(), "give each pod a disk of its own, or mount it read-only".into()),
        SinglePodClaimInUse { claim } => (of_claim(claim), format!("stop the other pod that uses claim {claim}")),
        AttachLimit { driver, limit } => (
            format!("{driver} attaches at most {}", counted(limit, "volume")),
            "use fewer volumes, or machines that attach more".into(),
        ),
        CsiDriverMissing { driver } => (none(), format!("run {driver} on the nodes of a group")),
        NodeFeatures { missing } => {
            (format!("needs {}", missing.join(", ")), "add a group whose kubelets have that feature on".into())
        }
        ClaimNotFound { claim } => (none(), format!("create claim {claim}")),
        ClaimBeingDeleted { claim } => (none(), format!("create claim {claim} again once it has gone")),
        ClaimLost { claim, volume } => (none(), format!("restore volume {volume}, or create claim {claim} anew")),
        EphemeralClaimMissing { .. } => (none(), "if this lasts, check kube-controller-manager".into()),
        EphemeralClaimNotOwned { claim } => (none(), format!("delete claim {claim}, or rename the pod's volume")),
        ClaimUnbound { claim } => {
            (of_claim(claim), "bind the claim, or use a class with volumeBindingMode: WaitForFirstConsumer".into())
        }
        VolumeMissing { claim, .. } | VolumeUnavailable { claim } => {
            (of_claim(claim), "restore the claim's volume".into())
        }
        VolumeAffinity { claim } | VolumeZone { claim } => {
            (of_claim(claim), "add a group where the claim's volume is, with the labels that it asks for".into())
        }
        NoVolumeToBind { claim } => {
            (of_claim(claim), "add a volume, or let the claim's class provision one for these nodes".into())
        }
        StorageFull { claim } => (of_claim(claim), "ask for a smaller volume, or add storage".into()),
        SpreadLabelMissing { key } => (key.to_string(), format!("give the group's nodes the label {key}")),
        Spread { key, skew, max_skew } => (
            format!("the skew by {key} would be {skew}, and maxSkew is {max_skew}"),
            format!("let a group grow in the emptiest {key}, or raise maxSkew to {skew}"),
        ),
        PodAffinity { key } => (by_key(key), "start the pods that it must run beside, or relax its affinity".into()),
        PodAntiAffinity { key } => (by_key(key), format!("add a group in another {key}, or relax its anti-affinity")),
        ExistingAntiAffinity { key } => {
            (by_key(key), format!("add a group in another {key}, or relax the other pods' anti-affinity"))
        }
        ResourceClaims => (
            "no DeviceClass, ResourceSlice or ResourceClaim has been seen".into(),
            "install the device's driver, and leave --enable-dynamic-resource-allocation on".into(),
        ),
        NoFreeDevices { class } => (
            format!("too few free devices of class {class} match"),
            "add a group whose nodes have such devices, or describe a group's devices in --node-groups".into(),
        ),
        ResourceClaimElsewhere { claim } => {
            (of_claim(claim), "make room where the claim's devices are, or give each pod a claim of its own".into())
        }
        ResourceClaimInUse { claim } => (of_claim(claim), "share each claim among at most 256 pods".into()),
        ResourceClaimNotFound { claim } => (none(), format!("create ResourceClaim {claim}")),
        ResourceClaimBeingDeleted { claim } => (none(), format!("create ResourceClaim {claim} again once it has gone")),
        ClaimTemplateNotFound { template } => (none(), format!("create ResourceClaimTemplate {template}")),
        DeviceClassNotFound { class, .. } => (none(), format!("install the driver that brings DeviceClass {class}")),
        DevicesInDoubt { cause } => {
            (cause.to_string(), "correct or simplify the claim, its class or the slices".into())
        }
        Forbidden { kind } => (none(), format!("let the autoscaler's role list and watch {}", kind.plural())),
    }
}
