use crate::{Pod, Selector};

/// A ReplicaSet, ReplicationController, StatefulSet or Job: something that replaces an evicted pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Controller {
    pub replicas: Option<u32>,
}

/// How a [`Controller`] makes its pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodCreation {
    /// How many pods it wants to have now, if it makes them without waiting for one another. Otherwise zero.
    pub parallel_pods: u32,
    /// It asks Volcano to start its pods together.
    pub is_gang: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    /// The pod that it puts on a node, with the tolerations that its controller adds.
    pub pod: Pod,
    /// Set where the template names one node.
    pub only_on: Option<crate::Name>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    /// `None` matches nothing.
    pub selector: Option<Selector>,
    pub disruptions_allowed: u32,
}
