//! CapacityQuotas: limits on the nodes that a selector picks.

use std::collections::BTreeMap;

use model::{CapacityQuota, Cluster, Kind, Name, Node, ObjectKey, ObjectRef, QuotaSpec, Selector};

use crate::{Config, Finding, Limit, StatusUpdate, reconcile::NodeState, view::View};

/// What a quota calls the number of nodes.
const NODES: &str = "nodes";

/// One limit of one quota.
#[derive(Debug)]
pub(crate) struct QuotaLimit {
    quota: Name,
    selector: Selector,
    resource: Name,
    pub max: i64,
}

impl QuotaLimit {
    /// Those of every well-formed quota. None waits for its `Valid` condition, which we may not be able to write.
    pub(crate) fn all(cluster: &Cluster, config: &Config) -> Vec<Self> {
        let mut limits = Vec::new();
        if !config.capacity.quotas {
            return limits;
        }
        for (name, quota) in cluster.quotas.iter() {
            let Ok(QuotaSpec { selector, limits: maximums }) = &quota.spec else { continue };
            for (resource, &max) in maximums {
                limits.push(Self { quota: name.clone(), selector: selector.clone(), resource: resource.clone(), max });
            }
        }
        limits
    }

    /// What the node counts for against it.
    pub(crate) fn amount(&self, node: &Node) -> i64 {
        if !self.selector.matches(&node.labels) {
            0
        } else if &*self.resource == NODES {
            1
        } else {
            // A template may state a device only as allocatable.
            node.capacity.get(&self.resource).max(node.allocatable.get(&self.resource))
        }
    }

    pub(crate) fn as_limit(&self) -> Limit {
        Limit::Quota { name: self.quota.clone(), resource: self.resource.clone(), value: self.max }
    }
}

/// For each quota whose status is out of date.
pub(crate) fn updates(view: &View) -> Vec<StatusUpdate> {
    if !view.config.capacity.quotas {
        return Vec::new();
    }
    view.cluster.quotas.iter().filter_map(|(name, quota)| update(view, name, quota)).collect()
}

fn update(view: &View, name: &Name, quota: &CapacityQuota) -> Option<StatusUpdate> {
    let findings = match &quota.spec {
        Ok(_) => [Finding::QuotaValid, Finding::QuotaCounted],
        Err(cause) => [Finding::QuotaMalformed { cause: cause.clone() }, Finding::QuotaNotCounted],
    };
    let news = findings.into_iter().filter(|finding| !finding.is_among(&quota.conditions));
    let statements: Vec<_> = news.map(|finding| finding.stated_at(view.now)).collect();

    let mut used = BTreeMap::new();
    for limit in view.quotas.iter().filter(|limit| limit.quota == *name) {
        let nodes = view.nodes.iter().filter(|node| node.state != NodeState::Going);
        used.insert(limit.resource.clone(), nodes.map(|node| limit.amount(node.node)).fold(0, i64::saturating_add));
    }
    if statements.is_empty() && used == quota.used {
        return None;
    }
    let object = ObjectRef { kind: Kind::CapacityQuota, key: ObjectKey::new("", name.clone()), uid: quota.uid.clone() };
    Some(StatusUpdate { object, statements, used: Some(used) })
}
