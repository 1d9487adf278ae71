//! The contract's messages, with only the fields that are used. No field number was ever reused, so the old fields
//! (to 1.34) and the new ones (from 1.34.2) share one message. Requests of the same shape share a type.

use std::collections::BTreeMap;

pub const SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

/// The names of the calls.
pub mod call {
    pub const REFRESH: &str = "Refresh";
    pub const GROUPS: &str = "NodeGroups";
    pub const GROUP_FOR_NODE: &str = "NodeGroupForNode";
    pub const SIZE: &str = "NodeGroupTargetSize";
    pub const INSTANCES: &str = "NodeGroupNodes";
    pub const INCREASE: &str = "NodeGroupIncreaseSize";
    pub const DECREASE: &str = "NodeGroupDecreaseTargetSize";
    pub const DELETE: &str = "NodeGroupDeleteNodes";
    pub const GPU_LABEL: &str = "GPULabel";
    pub const TEMPLATE: &str = "NodeGroupTemplateNodeInfo";
    pub const OPTIONS: &str = "NodeGroupGetOptions";
    pub const PRICE: &str = "PricingNodePrice";
}

/// Values of [`InstanceStatus::state`].
pub mod state {
    pub const RUNNING: i32 = 1;
    pub const CREATING: i32 = 2;
    pub const DELETING: i32 = 3;
}

/// The [`ErrorInfo::class`] of a cloud that is out of stock or quota.
pub const OUT_OF_RESOURCES: i32 = 1;

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($number:literal $field:ident: $type:ty = ($($kind:tt)*),)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($kind)*, tag = $number)] pub $field: $type,)*
        }
    )*};
}

pub(crate) use messages;

pub(crate) type TextMap = BTreeMap<String, String>;

messages! {
    /// A request that names a group.
    GroupId {
        1 id: String = (string),
    }
    Group {
        1 id: String = (string),
        2 min: i32 = (int32),
        3 max: i32 = (int32),
    }
    Groups {
        1 groups: Vec<Group> = (message, repeated),
    }
    /// `ExternalGrpcNode`.
    NodeRef {
        1 provider_id: String = (string),
        2 name: String = (string),
        3 labels: TextMap = (btree_map = "string, string"),
        4 annotations: TextMap = (btree_map = "string, string"),
    }
    GroupForNodeRequest {
        1 node: Option<NodeRef> = (message, optional),
    }
    GroupForNode {
        1 group: Option<Group> = (message, optional),
    }
    Size {
        1 size: i32 = (int32),
    }
    Resize {
        1 delta: i32 = (int32),
        2 id: String = (string),
    }
    Delete {
        1 nodes: Vec<NodeRef> = (message, repeated),
        2 id: String = (string),
    }
    Instances {
        1 instances: Vec<Instance> = (message, repeated),
    }
    Instance {
        1 id: String = (string),
        2 status: Option<InstanceStatus> = (message, optional),
    }
    InstanceStatus {
        1 state: i32 = (int32),
        2 error: Option<ErrorInfo> = (message, optional),
    }
    ErrorInfo {
        1 code: String = (string),
        2 message: String = (string),
        3 class: i32 = (int32),
    }
    GpuLabel {
        1 label: String = (string),
    }
    /// Either field holds an encoded [`Node`].
    Template {
        1 old_node: Vec<u8> = (bytes = "vec"),
        2 node: Vec<u8> = (bytes = "vec"),
    }
    OptionsRequest {
        1 id: String = (string),
        2 defaults: Option<Options> = (message, optional),
    }
    OptionsReply {
        1 options: Option<Options> = (message, optional),
    }
    Options {
        1 utilization: f64 = (double),
        2 gpu_utilization: f64 = (double),
        3 old_unneeded: Option<Nanoseconds> = (message, optional),
        4 old_unready: Option<Nanoseconds> = (message, optional),
        5 old_provision: Option<Nanoseconds> = (message, optional),
        6 zero_or_max: bool = (bool),
        7 ignore_daemonsets: bool = (bool),
        8 unneeded: Option<Seconds> = (message, optional),
        9 unready: Option<Seconds> = (message, optional),
        10 provision: Option<Seconds> = (message, optional),
    }
    /// Kubernetes' Duration.
    Nanoseconds {
        1 nanos: i64 = (int64),
    }
    /// Protobuf's Duration and Timestamp, and Kubernetes' Time.
    Seconds {
        1 seconds: i64 = (int64),
        2 nanos: i32 = (int32),
    }
    PriceRequest {
        1 node: Option<NodeRef> = (message, optional),
        2 old_start: Option<Seconds> = (message, optional),
        3 old_end: Option<Seconds> = (message, optional),
        4 start: Option<Seconds> = (message, optional),
        5 end: Option<Seconds> = (message, optional),
    }
    Price {
        1 price: f64 = (double),
    }
    /// Kubernetes' Node.
    Node {
        1 metadata: Option<Metadata> = (message, optional),
        2 spec: Option<NodeSpec> = (message, optional),
        3 status: Option<NodeStatus> = (message, optional),
    }
    Metadata {
        1 name: String = (string),
        11 labels: TextMap = (btree_map = "string, string"),
        12 annotations: TextMap = (btree_map = "string, string"),
    }
    NodeSpec {
        3 provider_id: String = (string),
        4 unschedulable: bool = (bool),
        5 taints: Vec<Taint> = (message, repeated),
    }
    Taint {
        1 key: String = (string),
        2 value: String = (string),
        3 effect: String = (string),
    }
    NodeStatus {
        1 capacity: BTreeMap<String, Quantity> = (btree_map = "string, message"),
        2 allocatable: BTreeMap<String, Quantity> = (btree_map = "string, message"),
    }
    Quantity {
        1 text: String = (string),
    }
}

impl From<&str> for GroupId {
    fn from(id: &str) -> Self {
        Self { id: id.to_owned() }
    }
}

/// Labels and annotations go in full, because servers tell their nodes by them.
impl From<&model::Node> for NodeRef {
    fn from(node: &model::Node) -> Self {
        Self {
            provider_id: node.provider_id.to_string(),
            name: node.name.to_string(),
            labels: text_map(&node.labels),
            annotations: text_map(&node.annotations),
        }
    }
}

pub(crate) fn text_map(labels: &model::Labels) -> TextMap {
    labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}
