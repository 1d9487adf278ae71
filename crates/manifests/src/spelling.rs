//! Finds fields that Kubernetes does not have, in the parts of a manifest that bear on scheduling.

use model::{Kind, document::closest};
use serde_json::Value;

use crate::input::FileKind;

/// A type of Kubernetes 1.36, or a list of it.
struct Schema {
    /// The fields whose content is not checked.
    plain: &'static str,
    nested: &'static [(&'static str, &'static Schema)],
}

const fn plain(plain: &'static str) -> Schema {
    Schema { plain, nested: &[] }
}

const TOP: &str = "apiVersion kind status";
const METADATA: Schema = plain(
    "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName generation \
     labels managedFields name namespace ownerReferences resourceVersion selfLink uid",
);
const EXPRESSION: Schema = plain("key operator values");
const SELECTOR: Schema = Schema { plain: "matchLabels", nested: &[("matchExpressions", &EXPRESSION)] };
/// Names with a slash are those of devices, and huge pages come in many sizes.
const AMOUNTS: Schema = plain("cpu memory ephemeral-storage");
const RESOURCES: Schema = Schema { plain: "claims", nested: &[("limits", &AMOUNTS), ("requests", &AMOUNTS)] };
const CONTAINER: Schema = Schema {
    plain: "args command env envFrom image imagePullPolicy lifecycle livenessProbe name readinessProbe resizePolicy \
            restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath \
            terminationMessagePolicy tty volumeDevices volumeMounts workingDir",
    nested: &[("ports", &plain("containerPort hostIP hostPort name protocol")), ("resources", &RESOURCES)],
};
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NODE_TERM: Schema =
    Schema { plain: "", nested: &[("matchExpressions", &EXPRESSION), ("matchFields", &EXPRESSION)] };
const NODE_TERMS: Schema = Schema { plain: "", nested: &[("nodeSelectorTerms", &NODE_TERM)] };
const NODE_AFFINITY: Schema = Schema { plain: PREFERRED, nested: &[(REQUIRED, &NODE_TERMS)] };
const POD_TERM: Schema = Schema {
    plain: "matchLabelKeys mismatchLabelKeys namespaces topologyKey",
    nested: &[("labelSelector", &SELECTOR), ("namespaceSelector", &SELECTOR)],
};
const POD_AFFINITY: Schema = Schema { plain: PREFERRED, nested: &[(REQUIRED, &POD_TERM)] };
const AFFINITY: Schema = Schema {
    plain: "",
    nested: &[("nodeAffinity", &NODE_AFFINITY), ("podAffinity", &POD_AFFINITY), ("podAntiAffinity", &POD_AFFINITY)],
};
const SPREAD: Schema = Schema {
    plain: "matchLabelKeys maxSkew minDomains nodeAffinityPolicy nodeTaintsPolicy topologyKey whenUnsatisfiable",
    nested: &[("labelSelector", &SELECTOR)],
};
const POD_SPEC: Schema = Schema {
    plain: "activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks \
            ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride \
            imagePullSecrets nodeName nodeSelector os overhead preemptionPolicy priority priorityClassName \
            readinessGates resourceClaims restartPolicy runtimeClassName schedulerName schedulingGates schedulingGroup \
            securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain \
            terminationGracePeriodSeconds volumes workloadRef",
    nested: &[
        ("affinity", &AFFINITY),
        ("containers", &CONTAINER),
        ("initContainers", &CONTAINER),
        ("resources", &RESOURCES),
        ("tolerations", &plain("effect key operator tolerationSeconds value")),
        ("topologySpreadConstraints", &SPREAD),
    ],
};
const POD: Schema = Schema { plain: TOP, nested: &[("metadata", &METADATA), ("spec", &POD_SPEC)] };
const STRATEGY: Schema =
    Schema { plain: "type", nested: &[("rollingUpdate", &plain("maxSurge maxUnavailable partition"))] };
/// The fields of all kinds of workload together.
const WORKLOAD_SPEC: Schema = Schema {
    plain: "activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy \
            manualSelector maxFailedIndexes minReadySeconds ordinals parallelism paused \
            persistentVolumeClaimRetentionPolicy podFailurePolicy podManagementPolicy podReplacementPolicy \
            progressDeadlineSeconds replicas revisionHistoryLimit selector serviceName successPolicy suspend \
            ttlSecondsAfterFinished volumeClaimTemplates",
    nested: &[("strategy", &STRATEGY), ("template", &POD), ("updateStrategy", &STRATEGY)],
};
const WORKLOAD: Schema = Schema { plain: TOP, nested: &[("metadata", &METADATA), ("spec", &WORKLOAD_SPEC)] };
const CRON_SPEC: Schema = Schema {
    plain: "concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds successfulJobsHistoryLimit \
            suspend timeZone",
    nested: &[("jobTemplate", &WORKLOAD)],
};
const BUDGET_SPEC: Schema =
    Schema { plain: "maxUnavailable minAvailable unhealthyPodEvictionPolicy", nested: &[("selector", &SELECTOR)] };
const NODE_SPEC: Schema = Schema {
    plain: "configSource externalID podCIDR podCIDRs providerID unschedulable",
    nested: &[("taints", &plain("effect key timeAdded value"))],
};
const HPA_SPEC: Schema =
    plain("behavior maxReplicas metrics minReplicas scaleTargetRef targetCPUUtilizationPercentage");
const LIMIT_RANGE_SPEC: Schema =
    Schema { plain: "", nested: &[("limits", &plain("default defaultRequest max maxLimitRequestRatio min type"))] };

/// The path of each unknown field, with the known one that was probably meant.
pub(crate) fn unknown_fields(kind: FileKind, object: &Value) -> Vec<String> {
    let spec = match kind {
        FileKind::Read(Kind::Pod) => &POD_SPEC,
        FileKind::Read(Kind::Node) => &NODE_SPEC,
        FileKind::Read(Kind::PodDisruptionBudget) => &BUDGET_SPEC,
        FileKind::Read(kind) if kind.replaces_pods() => &WORKLOAD_SPEC,
        FileKind::Deployment => &WORKLOAD_SPEC,
        FileKind::CronJob => &CRON_SPEC,
        FileKind::PodAutoscaler => &HPA_SPEC,
        FileKind::LimitRange => &LIMIT_RANGE_SPEC,
        _ => return Vec::new(),
    };
    let mut found = Vec::new();
    check(TOP, &[("metadata", &METADATA), ("spec", spec)], object, "", &mut found);
    found
}

fn check(plain: &str, nested: &[(&str, &Schema)], value: &Value, path: &str, found: &mut Vec<String>) {
    if let Value::Array(items) = value {
        for item in items {
            check(plain, nested, item, path, found);
        }
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        if let Some((_, schema)) = nested.iter().find(|(name, _)| name == key) {
            check(schema.plain, schema.nested, field, &format!("{path}{key}."), found);
            continue;
        }
        let is_device = plain == AMOUNTS.plain && (key.contains('/') || key.starts_with("hugepages-"));
        if is_device || plain.split(' ').any(|name| name == key) {
            continue;
        }
        let known = plain.split(' ').chain(nested.iter().map(|(name, _)| *name));
        let hint = closest(key, known).map(|meant| format!(" (did you mean `{meant}`?)"));
        found.push(format!("{path}{key}{}", hint.unwrap_or_default()));
    }
}
