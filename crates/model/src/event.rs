use crate::{Name, ObjectKey};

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
    Pod { key: ObjectKey, uid: Name },
    Node { name: Name, uid: Name },
    StatusConfigMap,
    PriorityConfigMap,
    Lease,
}
