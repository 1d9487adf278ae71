use serde::{Deserialize, Serialize};

use crate::{Labels, Name, NodeTerm, ObjectKey, Selector};

/// A disk as attach limits count it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk {
    pub driver: Name,
    pub handle: Name,
    /// Declared with an in-tree plugin. It counts for the pods that use it, but not for a VolumeAttachment.
    pub in_tree: bool,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub uid: Name,
    pub owner_uid: Option<Name>,
    pub storage: StorageShape,
    pub volume: Option<Name>,
    pub bound: bool,
    pub lost: bool,
    pub deleting: bool,
    pub selected_node: Option<Name>,
    pub selector: Selector,
}

/// What a claim asks for, or a volume offers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageShape {
    pub class: Name,
    pub bytes: i64,
    pub access_modes: Vec<Name>,
    pub block: bool,
    pub attributes_class: Name,
}

impl StorageShape {
    pub fn is_single_pod(&self) -> bool {
        self.access_modes.iter().any(|mode| &**mode == "ReadWriteOncePod")
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub labels: Labels,
    pub storage: StorageShape,
    pub node_terms: Option<Vec<NodeTerm>>,
    /// The claim that it is reserved for, and that claim's uid if known.
    pub claim: Option<(ObjectKey, Name)>,
    pub available: bool,
    pub deleting: bool,
    pub disk: Option<Disk>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageClass {
    pub provisioner: Name,
    /// The driver whose attach limit a new volume counts against.
    pub driver: Name,
    pub waits_for_consumer: bool,
    /// One must match the node, unless there is none.
    pub topologies: Vec<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiNode {
    /// Each driver, with the most volumes that it can attach.
    pub drivers: Vec<(Name, Option<u32>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsiDriver {
    pub reports_capacity: bool,
    /// The scheduler keeps pods with its volumes off the nodes whose CSINode does not list it.
    pub is_required_on_node: bool,
}

/// A CSIStorageCapacity.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageCapacity {
    pub class: Name,
    /// `None` selects no node.
    pub topology: Option<Selector>,
    pub largest_volume: Option<i64>,
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub node: Name,
    pub driver: Name,
    pub volume: Option<Name>,
}
