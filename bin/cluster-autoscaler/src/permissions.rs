//! The permissions that the controller needs, and whether a role has them.

mod capacity;

use cluster::{Client, Permission};
use model::Kind;
use serde_json::json;

use crate::flags::Flags;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// Verbs on one resource.
pub struct Need<'a> {
    pub verbs: &'static [&'static str],
    pub on: Permission<'a>,
    /// What is lost without it. `None` if the controller cannot do without.
    pub optional: Option<&'static str>,
}

impl Need<'_> {
    /// Says that `who` lacks these of its verbs, and what follows from that.
    pub fn complaint(&self, who: &str, verbs: &[&str]) -> String {
        let lack = format!("{who} may not {} {}", verbs.join(", "), self.on.resource);
        match self.optional {
            Some(loss) => format!("{lack}, so {loss}."),
            None => format!("{lack}."),
        }
    }

    /// Gives the rule that grants these of its verbs.
    pub fn fix(&self, verbs: &[&str]) -> String {
        let Permission { group, resource, namespace, name, .. } = self.on;
        let role = if namespace.is_empty() { "ClusterRole".to_owned() } else { format!("Role in {namespace}") };
        let names = if name.is_empty() { String::new() } else { format!(", resourceNames: [{name}]") };
        let rule =
            format!("{{apiGroups: [\"{group}\"], resources: [{resource}]{names}, verbs: [{}]}}", verbs.join(", "));
        format!("Add this rule to the autoscaler's {role}: {rule}")
    }
}

pub fn needs(flags: &Flags, deletes_nodes: bool) -> Vec<Need<'_>> {
    let core = |resource| Permission { resource, ..Permission::default() };
    let required = |verbs, on| Need { verbs, on, optional: None };
    let optional = |verbs, on, loss| Need { verbs, on, optional: Some(loss) };
    let own = |on| Permission { namespace: &flags.namespace, ..on };

    let mut needs = Vec::new();
    for &kind in Kind::ALL.iter().filter(|kind| **kind != Kind::ConfigMap) {
        let group = kind.api_version().rsplit_once('/').map_or("", |(group, _)| group);
        let loss = kind.is_optional().then_some("rules that depend on them are not simulated");
        needs.push(Need { verbs: &["list", "watch"], on: Permission { group, ..core(kind.plural()) }, optional: loss });
    }
    if flags.selection().scope.priority_namespace.is_some() {
        let on = Permission { name: model::well_known::PRIORITY_CONFIG_MAP, ..own(core("configmaps")) };
        needs.push(optional(&["list", "watch"], on, "the priority expander may not see its ConfigMap"));
    }
    needs.extend(capacity::needs(flags));
    if flags.dry_run {
        return needs;
    }
    needs.push(required(&["get", "update"], core("nodes")));
    needs.push(required(&["create"], core("pods/eviction")));
    needs.push(optional(&["create", "patch"], core("events"), "events are lost"));
    if flags.steer_pods {
        needs.push(optional(&["patch"], core("pods/status"), "pods are not steered"));
    }
    if flags.surge_before_evict {
        let on = Permission { group: "apps", ..core("deployments") };
        needs.push(optional(&["get", "update"], on, "nodes with a Deployment's only replica cannot be drained"));
    }
    if deletes_nodes {
        needs.push(optional(&["delete"], core("nodes"), "the Nodes of deleted machines are left behind"));
    }
    if flags.write_status_configmap {
        let (on, loss) =
            (own(core("configmaps")), "there is no status, history or pause, and timers start again at a restart");
        needs.push(optional(&["create"], on, loss));
        needs.push(optional(&["get", "update"], Permission { name: &flags.status_config_map_name, ..on }, loss));
    }
    if flags.leader_elect {
        let on = Permission { group: "coordination.k8s.io", ..own(core("leases")) };
        needs.push(required(&["create"], on));
        needs.push(required(&["get", "update"], Permission { name: &flags.leader_elect_resource_name, ..on }));
    }
    needs
}

/// Whose permissions are checked.
pub enum Identity<'a> {
    Own,
    ServiceAccount { namespace: &'a str, name: &'a str },
}

impl Identity<'_> {
    /// The verbs of a need that it lacks. A review stores nothing.
    pub async fn lacks(&self, client: &Client, need: &Need<'_>) -> Result<Vec<&'static str>, cluster::Error> {
        let mut lacking = Vec::new();
        for &verb in need.verbs {
            if !self.may(client, Permission { verb, ..need.on }).await? {
                lacking.push(verb);
            }
        }
        Ok(lacking)
    }

    async fn may(&self, client: &Client, permission: Permission<'_>) -> Result<bool, cluster::Error> {
        let Self::ServiceAccount { namespace, name } = self else { return client.allows(permission).await };
        let (resource, subresource) = permission.resource.split_once('/').unwrap_or((permission.resource, ""));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": format!("system:serviceaccount:{namespace}:{name}"),
                "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
                "resourceAttributes": {
                    "verb": permission.verb, "group": permission.group, "resource": resource, "subresource": subresource,
                    "namespace": permission.namespace, "name": permission.name,
                },
            },
        });
        Ok(client.create(REVIEWS, &review).await?["status"]["allowed"] == true)
    }
}
