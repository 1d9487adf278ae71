//! The devices that each node has published for itself.

use foldhash::HashMap;
use model::{Cluster, DevicePool, Node, PublishedPool, Reach, well_known::DEVICE_CLASS_RESOURCE_PREFIX};

/// It is empty unless the cluster [sees devices](Cluster::sees_devices).
#[derive(Default)]
pub(crate) struct NodeDevices<'a> {
    by_node: HashMap<&'a str, Vec<PublishedPool<'a>>>,
    /// Some devices belong to no single node.
    has_shared_pool: bool,
    /// Where those are that are not for all nodes alike.
    narrow_reaches: Vec<&'a Reach>,
    /// The extended resources that classes name.
    served: Vec<&'a str>,
}

impl<'a> NodeDevices<'a> {
    pub(super) fn of(cluster: &'a Cluster) -> Self {
        let mut devices = Self::default();
        if !cluster.sees_devices() {
            return devices;
        }
        for pool in cluster.published_pools() {
            match pool.node() {
                _ if !pool.is_usable() || pool.devices().next().is_none() => {}
                Some(node) => devices.by_node.entry(node).or_default().push(pool),
                None => {
                    devices.has_shared_pool = true;
                    let reaches = pool.devices().map(|(_, reach)| reach).filter(|reach| **reach != Reach::All);
                    devices.narrow_reaches.extend(reaches);
                }
            }
        }
        devices.narrow_reaches.dedup();
        devices.served = cluster.device_classes.values().filter_map(|it| it.extended_resource.as_deref()).collect();
        devices
    }

    /// Those that can be used, and are not empty.
    pub(crate) fn pools_of(&self, node: &Node) -> &[PublishedPool<'a>] {
        self.by_node.get(&*node.name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = &PublishedPool<'a>> {
        self.by_node.values().flatten()
    }

    /// Whether some device is published for the node: in a pool of its own, by its name or by its labels.
    pub(crate) fn has_any(&self, node: &Node) -> bool {
        let reaches = |reach: &&Reach| match reach {
            Reach::Node(name) => *name == node.name,
            Reach::Selected(terms) => terms.iter().any(|term| term.matches(&node.name, |key| node.labels.get(key))),
            Reach::All => false,
        };
        !self.pools_of(node).is_empty() || self.narrow_reaches.iter().any(reaches)
    }

    pub(crate) fn has_driver(&self, node: &Node, driver: &str) -> bool {
        self.pools_of(node).iter().any(|pool| &**pool.driver == driver)
    }

    /// Whether any device at all may be there for the node. Only the simulator can say if one suits a claim.
    pub(crate) fn may_reach(&self, node: &Node) -> bool {
        self.has_shared_pool || !self.pools_of(node).is_empty() || !node.expected_devices.is_empty()
    }

    /// Whether requests for the resource are left to the node's devices, so that its allocatable says nothing of them.
    pub(crate) fn may_serve(&self, node: &Node, resource: &str) -> bool {
        (self.served.contains(&resource) || resource.starts_with(DEVICE_CLASS_RESOURCE_PREFIX))
            && node.allocatable.get(resource) == 0
            && self.may_reach(node)
    }

    /// The GPUs that a node has published or is expected to.
    pub(crate) fn gpus(&self, node: &Node) -> i64 {
        let published: i64 = self.pools_of(node).iter().map(PublishedPool::gpus).sum();
        published.max(node.expected_devices.iter().map(DevicePool::gpus).sum())
    }
}
