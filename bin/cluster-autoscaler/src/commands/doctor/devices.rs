//! Checks what dynamic resource allocation needs, where the cluster uses it.

use cluster::Permission;
use model::{Cluster, Kind};

use super::findings::Findings;
use crate::{flags::Flags, permissions::Need};

fn is_in_use(cluster: &Cluster) -> bool {
    cluster.sees_devices() || cluster.pods().any(|pod| pod.class.has_resource_claims)
}

/// The controller asks for none of these at its start, since most clusters can do without them.
pub fn needs(flags: &Flags, cluster: &Cluster) -> Vec<Need<'static>> {
    if !flags.enable_dynamic_resource_allocation || !is_in_use(cluster) {
        return Vec::new();
    }
    let need = |kind: Kind| Need {
        verbs: &["list", "watch"],
        on: Permission { group: kind.group(), resource: kind.plural(), ..Permission::default() },
        optional: Some(match kind {
            Kind::ResourceClaimTemplate => "a template is taken to hold what the claims that were made from it hold",
            Kind::DeviceTaintRule => "devices that a rule has tainted are taken to be usable",
            _ => "pods with resource claims buy nothing and keep their nodes",
        }),
    };
    Kind::DEVICES.into_iter().chain(Kind::DEVICE_DETAILS).map(need).collect()
}

pub fn check(flags: &Flags, cluster: &Cluster, findings: &mut Findings) {
    if !flags.enable_dynamic_resource_allocation && is_in_use(cluster) {
        findings.warn(
            "Some pods have resource claims, but devices are not read. They buy nothing and keep their nodes.",
            "Remove --enable-dynamic-resource-allocation=false.",
        );
    }
    let unusable = cluster.published_pools().into_iter().filter(|pool| !pool.is_usable());
    let names: Vec<model::Name> = unusable.map(|pool| format!("{}/{}", pool.driver, pool.name).into()).collect();
    if !names.is_empty() {
        findings.warn(
            format!("These pools of devices are incomplete or invalid: {}.", manifests::some_of(&names)),
            "Unless their drivers are still starting, look at those drivers' logs.",
        );
    }
}
