//! What a pod takes from its node: resources and host ports.

use std::collections::BTreeMap;

use super::{
    meta::{non_empty, wire},
    pod::{PodSpec, PodStatus},
};
use crate::{
    HostPort, Interner, Quantity, Resources,
    well_known::{CPU, MEMORY},
};

pub(super) type Quantities = BTreeMap<String, Quantity>;

wire! {
    struct Container {
        name: String,
        restart_policy: Option<String>,
        restart_policy_rules: Vec<RestartRule>,
        resources: Requirements,
        ports: Vec<Port>,
        #[serde(skip_serializing_if = "are_plain")]
        volume_mounts: Vec<Mount>,
    }
    struct Mount {
        bind_mount_options: Vec<String>,
    }
    struct ClaimedResources {
        resources: Quantities,
    }
    struct RestartRule {
        action: String,
    }
    struct Requirements {
        requests: Quantities,
        limits: Quantities,
    }
    struct Port {
        container_port: u16,
        host_port: u16,
        #[serde(rename = "hostIP")]
        host_ip: Option<String>,
        protocol: Option<String>,
    }
    struct ContainerStatus {
        name: String,
        resources: Option<Requirements>,
        allocated_resources: Quantities,
    }
}

fn are_plain(mounts: &[Mount]) -> bool {
    mounts.iter().all(|mount| mount.bind_mount_options.is_empty())
}

impl Container {
    pub(super) fn has_bind_mount_options(&self) -> bool {
        !are_plain(&self.volume_mounts)
    }

    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }

    /// A limit without a request is also the request.
    fn wanted(&self) -> Total<'_> {
        let Requirements { requests, limits } = &self.resources;
        Total::of(limits.iter().chain(requests))
    }

    /// While a resize is under way, the container holds the larger of its old and its new size.
    fn held<'a>(&'a self, status: &'a PodStatus) -> Total<'a> {
        let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        match statuses.find(|status| status.name == self.name) {
            Some(ContainerStatus { resources: Some(actual), allocated_resources, .. }) => {
                during_resize(self.wanted(), actual, allocated_resources, status)
            }
            _ => self.wanted(),
        }
    }
}

/// The largest of the three sizes. One that the node can never give does not count.
fn during_resize<'a>(
    wanted: Total<'a>,
    actual: &'a Requirements,
    allocated: &'a Quantities,
    status: &PodStatus,
) -> Total<'a> {
    let infeasible = status.condition("PodResizePending").is_some_and(|c| c.reason.as_deref() == Some("Infeasible"));
    let mut total = if infeasible { Total::default() } else { wanted };
    total.raise_to(&Total::of(&actual.requests));
    total.raise_to(&Total::of(allocated));
    total
}

#[derive(Clone, Default)]
struct Total<'a>(BTreeMap<&'a str, Quantity>);

impl<'a> Total<'a> {
    fn of(quantities: impl IntoIterator<Item = (&'a String, &'a Quantity)>) -> Self {
        Self(quantities.into_iter().map(|(name, quantity)| (name.as_str(), quantity.as_stored())).collect())
    }

    fn add(&mut self, other: &Self) {
        self.merge(other, Quantity::plus);
    }

    fn raise_to(&mut self, other: &Self) {
        self.merge(other, Quantity::max);
    }

    fn merge(&mut self, other: &Self, combine: fn(Quantity, Quantity) -> Quantity) {
        for (name, quantity) in &other.0 {
            let own = self.0.entry(name).or_default();
            *own = combine(*own, *quantity);
        }
    }
}

pub(super) fn requests(spec: &PodSpec, status: &PodStatus, interner: &mut Interner) -> Resources {
    let (mut total, mut sidecars, mut peak_at_start) = <(Total, Total, Total)>::default();
    spec.containers.iter().for_each(|container| total.add(&container.held(status)));
    for container in &spec.init_containers {
        if container.is_sidecar() {
            sidecars.add(&container.held(status));
        } else {
            let mut step = container.wanted();
            step.add(&sidecars);
            peak_at_start.raise_to(&step);
        }
    }
    total.add(&sidecars);
    total.raise_to(&peak_at_start);
    for claimed in &status.node_allocatable_resource_claim_statuses {
        total.add(&Total::of(&claimed.resources));
    }

    let at_pod_level = |name: &str| name == CPU || name == MEMORY || name.starts_with("hugepages-");
    for (name, limit) in spec.resources.limits.iter().filter(|(name, _)| at_pod_level(name)) {
        total.0.entry(name).or_insert(*limit);
    }
    let mut held = Total::of(&spec.resources.requests);
    if let Some(actual) = status.resources.as_ref().filter(|_| !held.0.is_empty()) {
        held = during_resize(held, actual, &status.allocated_resources, status);
    }
    for name in spec.resources.requests.keys().filter(|name| at_pod_level(name)) {
        total.0.insert(name, held.0.get(name.as_str()).copied().unwrap_or_default());
    }
    total.add(&Total::of(&spec.overhead));
    total.0.into_iter().map(|(name, quantity)| (interner.name(name), quantity)).collect()
}

pub(super) fn host_ports(spec: &PodSpec, interner: &mut Interner) -> Vec<HostPort> {
    let running = spec.containers.iter().chain(spec.init_containers.iter().filter(|container| container.is_sidecar()));
    let ports = running.flat_map(|container| &container.ports).filter_map(|port| {
        let number = if port.host_port == 0 && spec.host_network { port.container_port } else { port.host_port };
        (number > 0).then(|| HostPort {
            port: number,
            protocol: interner.name(non_empty(&port.protocol).unwrap_or("TCP")),
            address: non_empty(&port.host_ip).filter(|ip| *ip != "0.0.0.0").map(|ip| interner.name(ip)),
        })
    });
    ports.collect()
}
