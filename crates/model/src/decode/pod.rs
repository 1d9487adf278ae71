use std::time::Duration;

use super::{
    Body, Wire,
    meta::{Condition, Meta, TextMap, Timestamp, labels, non_empty, wire},
    requests::{ClaimedResources, Container, ContainerStatus, Quantities, Requirements, host_ports, requests},
    resource_claims::{PodClaim, claim_uses},
    rules::{Affinity, PodAffinity, WireSpread, WireToleration, equalities},
    storage::PodVolume,
};
use crate::{well_known::*, *};

/// How much of a scheduler's message is kept.
const MAX_MESSAGE_BYTES: usize = 600;

wire! {
    struct WirePod {
        metadata: Meta,
        spec: PodSpec,
        status: PodStatus,
    }
    struct PodSpec {
        node_name: Option<String>,
        scheduler_name: Option<String>,
        priority: i32,
        preemption_policy: Option<String>,
        termination_grace_period_seconds: Option<i64>,
        host_network: bool,
        host_users: Option<bool>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Requirements,
        overhead: Quantities,
        node_selector: TextMap,
        affinity: Affinity,
        tolerations: Vec<WireToleration>,
        topology_spread_constraints: Vec<WireSpread>,
        volumes: Vec<PodVolume>,
        scheduling_gates: Vec<Named>,
        resource_claims: Vec<PodClaim>,
        scheduling_group: Option<SchedulingGroup>,
    }
    struct SchedulingGroup {
        pod_group_name: String,
    }
    struct Named {
        name: String,
    }
    struct PodStatus {
        phase: Option<String>,
        start_time: Option<Timestamp>,
        nominated_node_name: Option<String>,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<PodClaim>,
        resources: Option<Requirements>,
        allocated_resources: Quantities,
        node_allocatable_resource_claim_statuses: Vec<ClaimedResources>,
    }
}

impl PodStatus {
    pub(super) fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }
}

impl Wire for WirePod {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn node(&self) -> Option<&str> {
        non_empty(&self.spec.node_name)
    }

    fn remark(&self, interner: &mut Interner) -> Option<Remark> {
        if self.node().is_none() {
            let message = non_empty(&self.status.condition("PodScheduled")?.message)?;
            return Some(Remark::NotScheduled(
                interner.name(&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]),
            ));
        }
        let is_ready = self.status.condition("Ready").is_some_and(|ready| ready.status == "True");
        // A manifest has no phase, and stands for a healthy pod.
        match self.status.phase.as_deref()? {
            "Pending" => Some(Remark::NotStarted),
            _ if !is_ready => Some(Remark::NotReady),
            _ => None,
        }
    }

    fn into_body(self, key: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let ended = matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed"));
        (!ended).then(|| Body::Pod(self.pod(key, interner)))
    }
}

impl WirePod {
    pub(super) fn pod(&self, key: &ObjectKey, interner: &mut Interner) -> Pod {
        let (uid, policy) = (self.metadata.uid(), self.policy(key, interner));
        let class = self.class(key, &uid, policy.role, interner);
        Pod {
            name: key.name.clone(),
            uid,
            created: self.metadata.created(),
            deadline: self.metadata.deletion_timestamp.map(|time| time.0),
            state: self.state(interner),
            class: interner.classes.share(class),
            policy: interner.policies.share(policy),
        }
    }

    fn state(&self, interner: &mut Interner) -> PodState {
        if let Some(node) = self.node() {
            return PodState::Bound(interner.name(node));
        }
        if let Some(node) = non_empty(&self.status.nominated_node_name) {
            return PodState::Nominated(interner.name(node));
        }
        match self.status.condition("PodScheduled").map(|c| (c.status.as_str(), non_empty(&c.reason))) {
            _ if !self.spec.scheduling_gates.is_empty() => PodState::Held,
            // Volcano calls those members of a stuck gang `Schedulable` that it found room for, and `Undetermined` those
            // that it did not get to.
            Some(("False", Some("Unschedulable" | "Schedulable"))) => PodState::Unschedulable,
            None | Some(("False", None | Some("Undetermined"))) => PodState::Unprocessed,
            Some(_) => PodState::Held,
        }
    }

    fn class(&self, key: &ObjectKey, uid: &Name, role: Role, interner: &mut Interner) -> PodClass {
        let (spec, own) = (&self.spec, &self.metadata.labels);
        // A DaemonSet pins each pod to its node. Once bound it never moves, and without the pin its pods are alike.
        let stays = role != Role::Ordinary && self.node().is_some();
        let node_rules = if stays { NodeRules::default() } else { self.node_rules(interner) };
        let requests = requests(spec, &self.status, interner);
        let resource_claims = claim_uses(&spec.resource_claims, &self.status.resource_claim_statuses, interner);
        let mut terms = |rules: &Option<PodAffinity>| {
            rules.as_ref().map(|rules| rules.terms(&key.namespace, own, interner)).unwrap_or_default()
        };
        PodClass {
            affinity: terms(&spec.affinity.pod_affinity),
            anti_affinity: terms(&spec.affinity.pod_anti_affinity),
            namespace: key.namespace.clone(),
            labels: labels(own, interner),
            priority: spec.priority,
            never_preempts: spec.preemption_policy.as_deref() == Some("Never"),
            features: self.features(),
            requests: interner.resources.share(requests),
            node_rules: interner.node_rules.share(node_rules),
            ports: host_ports(spec, interner),
            spread: spec.topology_spread_constraints.iter().filter_map(|rule| rule.spread(own, interner)).collect(),
            claims: spec.volumes.iter().filter_map(|volume| volume.claim(&key.name, uid)).collect(),
            disks: spec.volumes.iter().filter_map(PodVolume::inline_disk).collect(),
            has_resource_claims: !resource_claims.is_empty(),
            resource_claims,
        }
    }

    fn features(&self) -> NodeFeatures {
        let containers = || self.spec.containers.iter().chain(&self.spec.init_containers);
        let mut features = NodeFeatures::default();
        if containers().any(|container| container.has_bind_mount_options()) {
            features = features.with(NodeFeatures::BIND_MOUNT_OPTIONS);
        }
        if containers().flat_map(|it| &it.restart_policy_rules).any(|rule| rule.action == "RestartAllContainers") {
            features = features.with(NodeFeatures::RESTART_ALL_CONTAINERS);
        }
        if self.spec.host_network && self.spec.host_users == Some(false) {
            features = features.with(NodeFeatures::USER_NAMESPACES_ON_HOST_NETWORK);
        }
        features
    }

    fn node_rules(&self, interner: &mut Interner) -> NodeRules {
        let affinity = self.spec.affinity.node_affinity.as_ref();
        let required = affinity.and_then(|rules| rules.required_during_scheduling_ignored_during_execution.as_ref());
        NodeRules {
            selector: equalities(&self.spec.node_selector, interner),
            terms: required.map(|selector| selector.terms(interner)),
            tolerations: self.spec.tolerations.iter().filter_map(|wire| wire.toleration(interner)).collect(),
            numeric_tolerations: self.spec.tolerations.iter().filter_map(|wire| wire.numeric(interner)).collect(),
        }
    }

    fn policy(&self, key: &ObjectKey, interner: &mut Interner) -> PodPolicy {
        let meta = &self.metadata;
        let controller = meta.controller();
        let role = if meta.annotation(MIRROR_POD).is_some() || meta.annotation(POD_SOURCE).is_some_and(|s| s != "api") {
            Role::Mirror
        } else if controller.is_some_and(|owner| owner.kind == "DaemonSet")
            || meta.annotation(DAEMONSET_POD) == Some("true")
        {
            Role::Daemon
        } else {
            Role::Ordinary
        };
        let disposable = meta.annotation(SAFE_TO_EVICT_LOCAL_VOLUMES).unwrap_or_default();
        let mut local = self.spec.volumes.iter().filter(|volume| volume.is_local()).map(|volume| volume.name.as_str());
        PodPolicy {
            role,
            owner: controller.filter(|_| role != Role::Mirror).map(|owner| Owner {
                kind: Kind::identify(&owner.api_version, &owner.kind).filter(|kind| kind.replaces_pods()),
                name: interner.name(&owner.name),
            }),
            safe_to_evict: match meta.annotation(SAFE_TO_EVICT) {
                Some("true") => Some(SafeToEvict::Yes),
                Some("false") => Some(SafeToEvict::No),
                Some("on-completion") => Some(SafeToEvict::OnCompletion),
                _ => None,
            },
            local_volume: local
                .find(|name| !disposable.split(',').any(|n| n.trim() == *name))
                .map(|n| interner.name(n)),
            evict_daemon: meta.annotation(ENABLE_DS_EVICTION).map(|value| value == "true"),
            scale_up_delay: meta
                .annotation(POD_SCALE_UP_DELAY)
                .and_then(|text| duration::parse(text).ok())
                .unwrap_or_default(),
            grace: Duration::from_secs(
                self.spec.termination_grace_period_seconds.unwrap_or(30).clamp(0, 1 << 31) as u64
            ),
            scheduler: interner.name(non_empty(&self.spec.scheduler_name).unwrap_or(DEFAULT_SCHEDULER)),
            do_not_disrupt: self.do_not_disrupt(),
            soft_rules: self.soft_rules(&key.namespace, interner),
            gang: self.gang(interner),
            consumes_request: meta
                .annotation(CONSUMES_REQUEST)
                .or(meta.annotation(OLD_CONSUMES_REQUEST))
                .map(|name| interner.name(name)),
            is_placeholder: false,
        }
    }

    fn gang(&self, interner: &mut Interner) -> Option<GangRef> {
        let links = [
            (Kind::PodGroup, self.spec.scheduling_group.as_ref().map(|group| &group.pod_group_name)),
            (Kind::VolcanoPodGroup, self.metadata.annotations.get(VOLCANO_GROUP)),
            (Kind::CoschedulingPodGroup, self.metadata.labels.get(COSCHEDULING_GROUP)),
        ];
        for (kind, name) in links {
            if let Some(name) = name.filter(|name| !name.is_empty()) {
                return Some(GangRef { kind, name: interner.name(name) });
            }
        }
        None
    }

    /// The annotation's duration counts from the pod's start.
    fn do_not_disrupt(&self) -> Option<Duration> {
        let text = self.metadata.annotation(DO_NOT_DISRUPT)?;
        if text == "true" {
            return Some(Duration::MAX);
        }
        let protection = duration::parse(text).ok()?;
        let wait = self.status.start_time.map_or(Duration::MAX, |start| start.0.since(self.metadata.created()));
        Some(wait.saturating_add(protection))
    }

    fn soft_rules(&self, namespace: &Name, interner: &mut Interner) -> Vec<SoftRule> {
        let own = &self.metadata.labels;
        let constraints = self.spec.topology_spread_constraints.iter();
        let mut rules: Vec<SoftRule> =
            constraints.filter_map(|rule| rule.soft_rule(namespace, own, interner)).collect();
        if let Some(anti_affinity) = &self.spec.affinity.pod_anti_affinity {
            rules.extend(anti_affinity.soft_rules(namespace, own, interner));
        }
        rules
    }
}
