//! A group's next node: `--node-groups` first, then what its nodes showed, then the provider's word.

use std::sync::Arc;

use model::{well_known::*, *};

use super::{NodeState, View};
use crate::{Skip, TemplateSource, TemplateStatus, memory::GroupMemory};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NewNode {
    pub node: Node,
    /// The DaemonSet and static pods that it will run.
    pub pods: Vec<Pod>,
    pub csi: Option<CsiNode>,
    pub source: TemplateSource,
}

impl NewNode {
    pub(crate) fn overhead(&self) -> Resources {
        let mut overhead = Resources::default();
        self.pods.iter().for_each(|pod| overhead.add(&pod.class.requests));
        overhead.set(PODS, self.pods.len() as i64);
        overhead
    }

    pub(super) fn status(&self, gpu_model: Option<&str>) -> TemplateStatus {
        let Node { labels, taints, capacity, allocatable, unschedulable, .. } = self.node.clone();
        let (capacity, allocatable) = (Arc::unwrap_or_clone(capacity), Arc::unwrap_or_clone(allocatable));
        TemplateStatus {
            source: self.source,
            node: Template { labels, taints, capacity, allocatable, unschedulable },
            overhead: self.overhead(),
            gpu_model: gpu_model.map(Name::from),
        }
    }
}

/// A kubelet's default, for a `--node-groups` template that gives only CPU and memory.
const DEFAULT_PODS: i64 = 110;

impl View<'_> {
    pub(super) fn new_node(&self, index: usize, state: &GroupMemory) -> Result<NewNode, Skip> {
        let promised = self.promised(index).map(complete);
        let mut source = TemplateSource::Provider;
        let mut template = match &state.learned {
            Some(learned) => {
                source = TemplateSource::Nodes;
                let mut template = learned.node.clone();
                // What the last node lacked must not rule its group out for ever.
                let forgiven = learned.orphaned.is_some_and(|at| self.now.since(at) > self.config.health.backoff_reset);
                if let Some(mut promised) = promised.filter(|_| forgiven) {
                    promised.labels.overlay(&template.labels);
                    promised.allocatable.overlay(&template.allocatable);
                    promised.capacity.overlay(&template.capacity);
                    template = promised;
                }
                Some(template)
            }
            None => promised,
        };
        template.iter_mut().for_each(|template| self.shrink_to_starting_nodes(index, state, template));
        if let Some(spec) = self.groups[index].spec.and_then(|spec| spec.template.as_ref()) {
            let template = template.get_or_insert_with(|| {
                let labels = self.groups[index].spec.and_then(|spec| spec.node_selector.clone()).unwrap_or_default();
                Template { labels, ..Template::default() }
            });
            if !spec.allocatable.is_empty() || !spec.capacity.is_empty() {
                source = TemplateSource::Configuration;
            }
            override_with(template, spec);
        }

        let Template { labels, taints, capacity, allocatable, unschedulable } = template.ok_or(Skip::NoTemplate)?;
        let lacks: Vec<Name> =
            [CPU, MEMORY, PODS].into_iter().filter(|r| allocatable.get(r) == 0).map(Name::from).collect();
        if !lacks.is_empty() {
            return Err(Skip::EmptyTemplate { lacks });
        }
        let node = Node {
            labels,
            taints,
            capacity: Arc::new(capacity),
            allocatable: Arc::new(allocatable),
            unschedulable: unschedulable && !self.config.nodes.scale_from_unschedulable,
            ready: true,
            ..Node::default()
        };
        let mut pods = self.daemons(index, &node);
        pods.extend(state.learned.iter().flat_map(|learned| &learned.static_pods).map(static_pod));
        Ok(NewNode { node, pods, csi: state.learned.as_ref().and_then(|learned| learned.csi.clone()), source })
    }

    /// One pod for each DaemonSet that would run on the node. A running one is the better model, since admission
    /// may have changed its requests.
    fn daemons(&self, index: usize, node: &Node) -> Vec<Pod> {
        let members = self.groups[index].members.iter().map(|member| &self.nodes[*member]);
        let sample = members.filter(|view| view.state == NodeState::Ready).max_by_key(|view| view.node.created);
        let running = sample.map_or(&[][..], |view| self.cluster.pods_on(&view.node.name));
        let label = |key: &str| if key == HOSTNAME { Some("") } else { node.labels.get(key) };
        let runs_here = |set: &&DaemonSet| {
            let class = &set.pod.class;
            set.only_on.is_none()
                && class.node_rules.selects("", label)
                && class.node_rules.untolerated(&node.taints).is_none()
                && class.requests.iter().all(|(resource, amount)| amount <= node.allocatable.get(resource))
        };
        let model = |set: &DaemonSet| {
            running.iter().find(|pod| !pod.is_terminating() && same_daemon(pod, &set.pod)).unwrap_or(&set.pod).clone()
        };
        self.cluster.daemon_sets.values().filter(runs_here).map(model).collect()
    }
}

pub(crate) fn same_daemon(a: &Pod, b: &Pod) -> bool {
    a.policy.owner == b.policy.owner && a.class.namespace == b.class.namespace
}

fn complete(mut template: Template) -> Template {
    if template.allocatable.is_empty() {
        template.allocatable = template.capacity.clone();
    } else if template.capacity.is_empty() {
        template.capacity = template.allocatable.clone();
    }
    for (stable, beta) in [(INSTANCE_TYPE, BETA_INSTANCE_TYPE), (ZONE, BETA_ZONE), (REGION, BETA_REGION)] {
        if let (Some(value), None) = (template.labels.get(stable).map(Name::from), template.labels.get(beta)) {
            template.labels.insert(beta, value);
        }
    }
    template
}

fn override_with(template: &mut Template, spec: &TemplateSpec) {
    template.labels.overlay(&spec.labels);
    if let Some(taints) = &spec.taints {
        template.taints.clone_from(taints);
    }
    template.capacity.overlay(&spec.capacity);
    template.allocatable.overlay(&spec.capacity);
    template.allocatable.overlay(&spec.allocatable);
    if template.allocatable.get(PODS) == 0 && template.allocatable.cpu() > 0 {
        template.allocatable.set(PODS, DEFAULT_PODS);
    }
    for (resource, amount) in template.allocatable.iter() {
        template.capacity.set(resource.clone(), amount.max(template.capacity.get(resource)));
    }
}

fn static_pod(requests: &Resources) -> Pod {
    let policy = PodPolicy {
        role: Role::Mirror,
        owner: None,
        safe_to_evict: None,
        local_volume: None,
        evict_daemon: None,
        scale_up_delay: Default::default(),
        grace: Default::default(),
        scheduler: Name::default(),
    };
    Pod {
        name: Name::default(),
        uid: Name::default(),
        created: Time::default(),
        deadline: None,
        state: PodState::Unprocessed,
        class: Arc::new(PodClass { requests: Arc::new(requests.clone()), ..PodClass::default() }),
        policy: Arc::new(policy),
    }
}
