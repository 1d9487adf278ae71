//! What the flags of docs/capacity.md add to the role. The controller runs without any of it.

use cluster::Permission;
use model::Kind;

use super::Need;
use crate::flags::Flags;

const WATCH: &[&str] = &["list", "watch"];

pub(super) fn needs(flags: &Flags) -> Vec<Need<'static>> {
    let mut needs = Vec::new();
    if flags.read_pod_groups == Some(true) {
        let loss = "a gang is taken to need all the pods that it has";
        needs.extend(Kind::POD_GROUPS.map(|kind| need(WATCH, kind.group(), kind.plural(), loss)));
    }
    if flags.reads_pod_templates() {
        needs.push(need(WATCH, "", "podtemplates", "requests and buffers get no room"));
    }
    for kind in flags.answered_kinds() {
        needs.push(need(WATCH, kind.group(), kind.plural(), "they are ignored"));
    }
    if flags.dry_run {
        return needs;
    }
    for kind in flags.answered_kinds() {
        let status = match kind {
            Kind::ProvisioningRequest => "provisioningrequests/status",
            Kind::CapacityBuffer => "capacitybuffers/status",
            _ => "capacityquotas/status",
        };
        needs.push(need(&["get"], kind.group(), kind.plural(), "their status is not written"));
        needs.push(need(&["update"], kind.group(), status, "their status is not written"));
        if kind == Kind::ProvisioningRequest {
            needs.push(need(&["delete"], kind.group(), kind.plural(), "those that ended a week ago are left behind"));
        }
    }
    if flags.capacity_buffer_controller_enabled {
        needs.extend(of_buffer_controller(flags));
    }
    needs
}

fn of_buffer_controller(flags: &Flags) -> Vec<Need<'static>> {
    let mut needs = vec![
        need(&["get", "create", "update"], "", "podtemplates", "buffers may fail"),
        need(&["list"], "", "resourcequotas", "they do not limit buffers"),
    ];
    if flags.capacity_buffer_pod_dry_run_enabled {
        needs.push(need(&["create"], "", "pods", "no dry run shows what admission adds to a buffer's pods"));
    }
    for (group, resource) in [
        ("", "replicationcontrollers"),
        ("", "replicationcontrollers/scale"),
        ("apps", "deployments"),
        ("apps", "deployments/scale"),
        ("apps", "replicasets"),
        ("apps", "replicasets/scale"),
        ("apps", "statefulsets"),
        ("apps", "statefulsets/scale"),
        ("batch", "jobs"),
    ] {
        needs.push(need(&["get"], group, resource, "a buffer that refers to one may fail"));
    }
    needs
}

fn need(
    verbs: &'static [&'static str],
    group: &'static str,
    resource: &'static str,
    loss: &'static str,
) -> Need<'static> {
    Need { verbs, on: Permission { group, resource, ..Permission::default() }, optional: Some(loss) }
}
