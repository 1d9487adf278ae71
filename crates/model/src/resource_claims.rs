//! Dynamic resource allocation: what pods ask for, and what they have been given.

use std::sync::Arc;

use crate::{Name, NodeTerm, Quantities, Toleration};

/// An entry of a pod's `resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ResourceClaimUse {
    /// Other pods may name the same claim.
    Named(Name),
    /// Each pod gets a claim of its own. Its name is left out, so that alike pods stay one class: it is the one whose
    /// [`ResourceClaim::made_for`] has the pod's uid and this entry's name.
    FromTemplate { entry: Name, template: Name },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceClaim {
    pub spec: Arc<ClaimSpec>,
    pub made_for: Option<MadeFor>,
    pub deleting: bool,
    pub allocation: Option<Allocation>,
    /// The uids of its consumers. It is deallocated when the last one ends.
    pub reserved_for: Vec<Name>,
}

/// The pod that a claim was made for, and ends with.
#[derive(Clone, Debug, PartialEq)]
pub struct MadeFor {
    pub pod_uid: Name,
    /// `None` for the claim that the scheduler makes for a pod's extended resources.
    pub entry: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    pub requests: Vec<DeviceRequest>,
    pub constraints: Vec<DeviceConstraint>,
    /// A field of it that is not understood here.
    pub unknown_field: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    pub name: Name,
    /// The first that leads to a solution is taken. A request with `exactly` has one.
    pub alternatives: Vec<Alternative>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Alternative {
    /// `request/alternative`, or just the request's name.
    pub name: Name,
    pub class: Name,
    pub selectors: Vec<Name>,
    /// `None` asks for all that match.
    pub count: Option<u32>,
    /// It may take a device that is in use, and does not use it up.
    pub admin_access: bool,
    pub tolerations: Vec<Toleration>,
    pub capacity: Quantities,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceConstraint {
    /// The names of requests or alternatives. With none it is about all.
    pub requests: Vec<Name>,
    pub attribute: Name,
    /// Whether the devices' values must all differ, rather than all be the same.
    pub is_distinct: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    /// Without those that it has only admin access to.
    pub devices: Vec<AllocatedDevice>,
    /// Where its pods can run: one term must match. `None` is everywhere.
    pub node_terms: Option<Vec<NodeTerm>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocatedDevice {
    pub driver: Name,
    pub pool: Name,
    pub device: Name,
    /// `None` if the claim has the whole device.
    pub consumed: Option<Quantities>,
}
