//! The expander's messages. Servers read nodes and pods from the old fields until 1.34, and from the new ones since.
//! An embedded message and its bytes look alike on the wire, so a request carries both.

use std::collections::BTreeMap;

use model::{ExpanderOption, ExpanderQuestion, Operator, Resources, format_amount};

use crate::wire::{
    GroupId, Metadata, Node, NodeSpec, NodeStatus, Quantity, Seconds, Taint, TextMap, messages, text_map,
};

pub const CALL: &str = "/grpcplugin.Expander/BestOptions";

messages! {
    Request {
        1 options: Vec<Choice> = (message, repeated),
        2 old_nodes: BTreeMap<String, Node> = (btree_map = "string, message"),
        3 nodes: BTreeMap<String, Node> = (btree_map = "string, message"),
    }
    /// The contract's `Option`.
    Choice {
        1 group: String = (string),
        2 node_count: i32 = (int32),
        4 old_pods: Vec<Pod> = (message, repeated),
        5 pods: Vec<Pod> = (message, repeated),
    }
    /// Of each option, only the group is read.
    Reply {
        1 options: Vec<GroupId> = (message, repeated),
    }
    /// Kubernetes' Pod.
    Pod {
        1 metadata: Option<PodMetadata> = (message, optional),
        2 spec: Option<PodSpec> = (message, optional),
    }
    PodMetadata {
        1 name: String = (string),
        3 namespace: String = (string),
        5 uid: String = (string),
        8 created: Option<Seconds> = (message, optional),
        11 labels: TextMap = (btree_map = "string, string"),
    }
    PodSpec {
        2 containers: Vec<Container> = (message, repeated),
        7 node_selector: TextMap = (btree_map = "string, string"),
        19 scheduler: String = (string),
        22 tolerations: Vec<Toleration> = (message, repeated),
        25 priority: Option<i32> = (int32, optional),
    }
    Container {
        1 name: String = (string),
        8 resources: Option<Requirements> = (message, optional),
    }
    Requirements {
        2 requests: BTreeMap<String, Quantity> = (btree_map = "string, message"),
    }
    Toleration {
        1 key: String = (string),
        2 operator: String = (string),
        3 value: String = (string),
        4 effect: String = (string),
    }
}

impl From<&ExpanderQuestion> for Request {
    fn from(question: &ExpanderQuestion) -> Self {
        let nodes: BTreeMap<_, _> = question.templates.iter().map(|(id, it)| (id.to_string(), node(it))).collect();
        Self { options: question.options.iter().map(choice).collect(), old_nodes: nodes.clone(), nodes }
    }
}

fn choice(option: &ExpanderOption) -> Choice {
    let pods: Vec<Pod> = option.pods.iter().map(pod).collect();
    let node_count = i32::try_from(option.machines).unwrap_or(i32::MAX);
    Choice { group: option.group.to_string(), node_count, old_pods: pods.clone(), pods }
}

fn node(node: &model::Node) -> Node {
    let taints = node.taints.iter().map(|taint| Taint {
        key: taint.key.to_string(),
        value: taint.value.to_string(),
        effect: format!("{:?}", taint.effect),
    });
    let (labels, annotations) = (text_map(&node.labels), text_map(&node.annotations));
    Node {
        metadata: Some(Metadata { name: node.name.to_string(), labels, annotations }),
        spec: Some(NodeSpec { taints: taints.collect(), ..NodeSpec::default() }),
        status: Some(NodeStatus { capacity: quantities(&node.capacity), allocatable: quantities(&node.allocatable) }),
    }
}

/// Only what decisions keep of it. One container has all its requests.
fn pod(pod: &model::Pod) -> Pod {
    let rules = &pod.class.node_rules;
    let equalities = rules.selector.0.iter().filter(|it| it.operator == Operator::In && it.values.len() == 1);
    let tolerations = rules.tolerations.iter().map(|toleration| Toleration {
        key: toleration.key.as_deref().unwrap_or_default().to_owned(),
        operator: if toleration.value.is_some() { "Equal" } else { "Exists" }.to_owned(),
        value: toleration.value.as_deref().unwrap_or_default().to_owned(),
        effect: toleration.effect.map(|effect| format!("{effect:?}")).unwrap_or_default(),
    });
    let tolerations = tolerations.chain(rules.numeric_tolerations.iter().map(|toleration| Toleration {
        key: toleration.key.to_string(),
        operator: if toleration.side.is_gt() { "Gt" } else { "Lt" }.to_owned(),
        value: toleration.bound.to_string(),
        effect: toleration.effect.map(|effect| format!("{effect:?}")).unwrap_or_default(),
    }));
    let mut requests = quantities(&pod.class.requests);
    requests.remove(model::well_known::PODS);
    Pod {
        metadata: Some(PodMetadata {
            name: pod.name.to_string(),
            namespace: pod.class.namespace.to_string(),
            uid: pod.uid.to_string(),
            created: Some(Seconds { seconds: pod.created.seconds(), nanos: 0 }),
            labels: text_map(&pod.class.labels),
        }),
        spec: Some(PodSpec {
            containers: vec![Container { name: "all".to_owned(), resources: Some(Requirements { requests }) }],
            node_selector: equalities.map(|it| (it.key.to_string(), it.values[0].to_string())).collect(),
            scheduler: pod.policy.scheduler.to_string(),
            tolerations: tolerations.collect(),
            priority: Some(pod.class.priority),
        }),
    }
}

fn quantities(resources: &Resources) -> BTreeMap<String, Quantity> {
    resources.iter().map(|(name, amount)| (name.to_string(), Quantity { text: format_amount(name, amount) })).collect()
}
