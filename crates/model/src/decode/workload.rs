//! Controllers, budgets, namespaces and the priority ConfigMap.

use super::{
    Body, Wire,
    meta::{Meta, OwnerReference, labels, non_empty, wire},
    pod::WirePod,
    rules::{WireSelector, WireToleration},
};
use crate::*;

wire! {
    struct WireController {
        metadata: Meta,
        spec: ControllerSpec,
    }
    struct ControllerSpec {
        replicas: Option<u32>,
        /// A StatefulSet has one or both of these two, and no other kind has either.
        pod_management_policy: Option<String>,
        service_name: Option<String>,
    }
    struct WireDaemonSet {
        metadata: Meta,
        spec: DaemonSetSpec,
    }
    struct DaemonSetSpec {
        template: WirePod,
    }
    struct WireBudget {
        metadata: Meta,
        spec: BudgetSpec,
        status: BudgetStatus,
    }
    struct BudgetSpec {
        selector: Option<WireSelector>,
        unhealthy_pod_eviction_policy: Option<String>,
    }
    struct BudgetStatus {
        disruptions_allowed: i32,
        observed_generation: i64,
        current_healthy: Option<i32>,
        desired_healthy: Option<i32>,
    }
    struct WireNamespace {
        metadata: Meta,
    }
    struct WirePriorities {
        metadata: Meta,
        data: PriorityData,
    }
    struct PriorityData {
        priorities: String,
    }
}

impl Wire for WireController {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn remark(&self, interner: &mut Interner) -> Option<Remark> {
        let owner = self.metadata.controller().filter(|owner| owner.kind == "Deployment")?;
        let most_pods: u32 = self.metadata.annotation(well_known::MAX_REPLICAS)?.parse().ok()?;
        let may_surge = owner.api_version.starts_with("apps/") && self.spec.replicas == Some(1) && most_pods > 1;
        may_surge.then(|| Remark::MaySurge { deployment: interner.name(&owner.name) })
    }

    fn into_body(self, _: &ObjectKey, _: &mut Interner) -> Option<Body> {
        Some(Body::Controller(Controller { replicas: self.spec.replicas }))
    }

    fn pod_creation(&self) -> PodCreation {
        PodCreation { parallel_pods: self.parallel_pods(), is_gang: self.metadata.asks_for_gang() }
    }
}

impl WireController {
    fn parallel_pods(&self) -> u32 {
        let spec = &self.spec;
        let is_stateful = spec.pod_management_policy.is_some() || spec.service_name.is_some();
        let is_ordered = is_stateful && spec.pod_management_policy.as_deref() != Some("Parallel");
        if is_ordered || self.metadata.deletion_timestamp.is_some() { 0 } else { spec.replicas.unwrap_or(0) }
    }
}

impl Wire for WireDaemonSet {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, key: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let mut template = self.spec.template;
        let only_on = non_empty(&template.spec.node_name).map(Name::from);
        template.spec.node_name = None;
        let tolerated =
            ["not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
        for condition in tolerated.into_iter().chain(template.spec.host_network.then_some("network-unavailable")) {
            let effect = if matches!(condition, "not-ready" | "unreachable") { "NoExecute" } else { "NoSchedule" };
            template.spec.tolerations.push(WireToleration {
                key: Some(format!("node.kubernetes.io/{condition}")),
                operator: Some("Exists".to_owned()),
                value: None,
                effect: Some(effect.to_owned()),
            });
        }
        template.metadata.owner_references = vec![OwnerReference {
            api_version: Kind::DaemonSet.api_version().to_owned(),
            kind: Kind::DaemonSet.name().to_owned(),
            name: key.name.to_string(),
            uid: String::new(),
            controller: true,
        }];
        Some(Body::DaemonSet(DaemonSet { pod: template.pod(key, interner), only_on }))
    }
}

impl Wire for WireBudget {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    /// For a pod that is not ready, the API server does not ask whether the status has caught up with the spec.
    fn remark(&self, _: &mut Interner) -> Option<Remark> {
        let always = self.spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow");
        let desired = self.status.desired_healthy.unwrap_or(0);
        let is_met = desired > 0 && self.status.current_healthy.unwrap_or(0) >= desired;
        (always || is_met).then_some(Remark::LetsUnreadyPodsGo)
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        // The API server refuses evictions until the status has caught up with the spec.
        let current = self.status.observed_generation >= self.metadata.generation.unwrap_or(0);
        Some(Body::Budget(Budget {
            selector: self.spec.selector.map(|wire| wire.selector(interner)),
            disruptions_allowed: if current { self.status.disruptions_allowed.max(0) as u32 } else { 0 },
        }))
    }
}

impl Wire for WireNamespace {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, key: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let mut labels = labels(&self.metadata.labels, interner);
        labels.insert(interner.name(well_known::NAMESPACE_NAME), key.name.clone());
        Some(Body::Namespace(labels))
    }
}

impl Wire for WirePriorities {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, key: &ObjectKey, _: &mut Interner) -> Option<Body> {
        (&*key.name == well_known::PRIORITY_CONFIG_MAP).then(|| Body::Priorities(self.data.priorities.into()))
    }
}
