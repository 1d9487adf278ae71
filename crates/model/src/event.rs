use crate::{Name, ObjectKey, ObjectRef};

/// A Kubernetes Event to be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub subject: Subject,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Pod {
        key: ObjectKey,
        uid: Name,
    },
    Node {
        name: Name,
        uid: Name,
    },
    /// A CapacityBuffer or a ProvisioningRequest.
    Object(ObjectRef),
    StatusConfigMap,
    PriorityConfigMap,
    Lease,
}
