//! The features that a kubelet declares from Kubernetes 1.35 on, and that a pod may need of it.

use serde::{Deserialize, Serialize};

use crate::{Cluster, Name};

/// A set of the features in [`Self::NAMES`]. It also knows whether there was any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Name>", into = "Vec<Name>")]
pub struct NodeFeatures(u8);

impl NodeFeatures {
    /// For a container with a restart rule whose action is `RestartAllContainers`.
    pub const RESTART_ALL_CONTAINERS: Self = Self(1);
    /// For a pod on the host's network that has `hostUsers: false`.
    pub const USER_NAMESPACES_ON_HOST_NETWORK: Self = Self(2);
    /// For a container with a volume mount that has `bindMountOptions`.
    pub const BIND_MOUNT_OPTIONS: Self = Self(4);
    const OTHER: Self = Self(128);
    const NAMES: [(Self, &str); 3] = [
        (Self::RESTART_ALL_CONTAINERS, "RestartAllContainersOnContainerExits"),
        (Self::USER_NAMESPACES_ON_HOST_NETWORK, "UserNamespacesHostNetworkSupport"),
        (Self::BIND_MOUNT_OPTIONS, "VolumeBindMountOptions"),
    ];

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::NAMES.into_iter().filter(move |(feature, _)| self.0 & feature.0 != 0).map(|(_, name)| name)
    }
}

impl From<Vec<Name>> for NodeFeatures {
    fn from(names: Vec<Name>) -> Self {
        let named =
            |name: &Name| Self::NAMES.iter().find(|(_, known)| *known == &**name).map_or(Self::OTHER, |it| it.0);
        names.iter().map(named).fold(Self::default(), Self::with)
    }
}

impl From<NodeFeatures> for Vec<Name> {
    fn from(features: NodeFeatures) -> Self {
        features.names().map(Name::from).collect()
    }
}

impl Cluster {
    /// Whether its API server stores declared features, so that its scheduler must be filtering by them.
    pub fn declares_features(&self) -> bool {
        self.nodes.values().any(|node| node.features.is_some_and(|features| !features.is_empty()))
    }
}
