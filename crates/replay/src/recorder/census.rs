//! Counts the pods by workload, and tells what the workloads did from what an autoscaler did to them.

use std::{
    collections::{BTreeMap, hash_map::Entry},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use model::{
    Cluster, Kind, Labels, Name, NodeRules, ObjectKey, Operator, Pod, PodPolicy, PodState, Remark, Resources, Role,
    decode::{Body, Decoded, reduce},
};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{Noted, remove_fields, shutdowns::Shutdowns};
use crate::{
    Frame,
    format::{Workload, WorkloadId},
};

/// What the pods of one workload share. Claims and labels are not among it, since each pod may have its own.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Shape {
    namespace: Name,
    /// Of a pod without a controller.
    name: Option<Name>,
    policy: Arc<PodPolicy>,
    requests: Arc<Resources>,
    node_rules: Arc<NodeRules>,
    priority: i32,
}

impl Shape {
    fn of(pod: &Pod) -> Self {
        Self {
            namespace: pod.class.namespace.clone(),
            name: pod.policy.owner.is_none().then(|| pod.name.clone()),
            policy: pod.policy.clone(),
            requests: pod.class.requests.clone(),
            node_rules: pod.class.node_rules.clone(),
            priority: pod.class.priority,
        }
    }

    fn controller(&self) -> Option<(Kind, ObjectKey)> {
        let owner = self.policy.owner.as_ref()?;
        Some((owner.kind?, ObjectKey::new(self.namespace.clone(), owner.name.clone())))
    }
}

struct Tracked {
    shape: Shape,
    pins: Labels,
    /// Those of its first pod.
    labels: Labels,
    /// As last written.
    replicas: u32,
    has_startup: bool,
    has_shutdown: bool,
}

/// A pod as of the last sample.
struct Seen {
    pod: Pod,
    workload: WorkloadId,
    /// When it was first seen on a node, until it is ready. Not for the pods that had a node at the start.
    starting_since: Option<u32>,
}

#[derive(Default)]
pub(super) struct Census {
    originals: HashMap<Shape, Noted<Box<RawValue>>>,
    /// By shape and pins. Those of one list differ in labels that some selector reads.
    ids: HashMap<(Shape, Labels), Vec<WorkloadId>>,
    workloads: BTreeMap<WorkloadId, Tracked>,
    last_id: WorkloadId,
    /// By uid.
    pods: HashMap<Name, Seen>,
    /// The nodes that had a removal's taint at the last sample.
    draining: HashSet<Name>,
    /// Likewise those on which the scheduler was making room.
    preempting: HashSet<Name>,
    shutdowns: Shutdowns,
}

impl Census {
    pub fn note(&mut self, object: &Decoded, json: &str) {
        let Some(Body::Pod(pod)) = &object.body else { return };
        if pod.policy.role != Role::Ordinary {
            return;
        }
        let shape = Shape::of(pod);
        if let Some(known) = self.originals.get_mut(&shape) {
            known.is_fresh = true;
        } else if let Ok(mut original) = reduce(Kind::Pod, json) {
            remove_fields(&mut original, &["/spec/nodeName", "/spec/schedulingGates", "/spec/resourceClaims"]);
            self.originals.extend(to_raw_value(&original).ok().map(|value| (shape, Noted { value, is_fresh: true })));
        }
    }

    pub fn sample(&mut self, cluster: &Cluster, is_first: bool, frame: &mut Frame) {
        let mut gone = std::mem::take(&mut self.pods);
        let mut live = BTreeMap::<WorkloadId, u32>::new();
        for pod in cluster.pods().filter(|pod| is_demand(pod)) {
            let before = gone.remove(&pod.uid);
            let kept = before.as_ref().filter(|before| is_unchanged(&before.pod, pod)).map(|before| before.workload);
            let Some(workload) = kept.or_else(|| self.workload_of(cluster, pod, frame)) else { continue };
            *live.entry(workload).or_default() += 1;

            let had_node = is_first || before.as_ref().is_some_and(|before| node_of(&before.pod).is_some());
            let since = if had_node { before.and_then(|it| it.starting_since) } else { node_of(pod).map(|_| frame.at) };
            let starting_since = since.filter(|since| !self.notes_startup(cluster, pod, workload, *since, frame));
            self.pods.insert(pod.uid.clone(), Seen { pod: pod.clone(), workload, starting_since });
        }
        if is_first {
            self.place_first_pods(cluster, frame);
        }
        // A pod that has yet to start has nothing to wind down.
        for seen in gone.values().filter(|seen| seen.starting_since.is_none()) {
            if let Some(workload) = self.workloads.get_mut(&seen.workload).filter(|workload| !workload.has_shutdown) {
                workload.has_shutdown = self.shutdowns.follow(cluster, &seen.pod, seen.workload, frame.at);
            }
        }
        self.shutdowns.write_finished(cluster, frame);
        let ended = self.count_ends(cluster, gone.values(), frame);
        self.write_replicas(self.wanted(cluster, live), &ended, frame);

        let in_use: HashSet<&Shape> = self.workloads.values().map(|workload| &workload.shape).collect();
        let held: HashSet<Shape> = cluster.unbound_pods.values().filter(|pod| !is_demand(pod)).map(Shape::of).collect();
        self.originals.retain(|shape, noted| {
            std::mem::take(&mut noted.is_fresh) || in_use.contains(shape) || held.contains(shape)
        });
    }

    /// Adds the workload to the frame if it is new. `None` if no pod like this one has been noted.
    fn workload_of(&mut self, cluster: &Cluster, pod: &Pod, frame: &mut Frame) -> Option<WorkloadId> {
        let identity = (Shape::of(pod), pins_of(cluster, pod));
        let is_selected_alike = |id: &&WorkloadId| is_selected_as(cluster, pod, &self.workloads[*id].labels);
        if let Some(id) = self.ids.get(&identity).and_then(|ids| ids.iter().find(is_selected_alike)) {
            return Some(*id);
        }
        let (shape, pins) = identity.clone();
        let labels = pod.class.labels.clone();
        let mut original: Value = serde_json::from_str(self.originals.get(&shape)?.value.get()).ok()?;
        original["metadata"]["labels"] = json!(labels);
        let original = to_raw_value(&original).ok()?;
        self.last_id += 1;
        let mut workload = Workload { pins: pins.clone(), ..Workload::new(self.last_id, original) };
        if let Some(controller) = shape.controller() {
            let is_single = cluster.controllers.get(&controller).is_some_and(|found| found.replicas == Some(1));
            match cluster.remarks.get(&controller) {
                Some(Remark::SurvivesEvictions(count)) => workload.survives_evictions = Some(*count),
                Some(Remark::MaySurge { .. }) => {}
                _ => workload.cannot_surge = is_single,
            }
        }
        frame.workloads.push(workload);
        self.ids.entry(identity).or_default().push(self.last_id);
        self.workloads.insert(
            self.last_id,
            Tracked { shape, pins, labels, replicas: 0, has_startup: false, has_shutdown: false },
        );
        Some(self.last_id)
    }

    /// Returns whether the pod is ready. If it is its workload's first to turn so, the frame gets the time that it took.
    fn notes_startup(&mut self, cluster: &Cluster, pod: &Pod, id: WorkloadId, since: u32, frame: &mut Frame) -> bool {
        let is_ready = cluster.remark(Kind::Pod, pod.key()).is_none();
        if is_ready
            && let Some(workload) = self.workloads.get_mut(&id)
            && !std::mem::replace(&mut workload.has_startup, true)
        {
            frame.startups.insert(id, frame.at - since);
        }
        is_ready
    }

    fn place_first_pods(&self, cluster: &Cluster, frame: &mut Frame) {
        let mut by_id: HashMap<_, _> = frame.workloads.iter_mut().map(|workload| (workload.id, workload)).collect();
        for seen in self.pods.values() {
            if let Some(node) = node_of(&seen.pod).filter(|node| cluster.nodes.contains_key(*node))
                && let Some(workload) = by_id.get_mut(&seen.workload)
            {
                *workload.nodes.entry(node.clone()).or_default() += 1;
            }
        }
    }

    /// How many pods of each workload have ended by themselves. Those on a node in removal count as evictions instead.
    fn count_ends<'s>(
        &mut self,
        cluster: &Cluster,
        gone: impl Iterator<Item = &'s Seen>,
        frame: &mut Frame,
    ) -> BTreeMap<WorkloadId, u32> {
        let tainted = cluster.nodes.values().filter(|node| node.has_deletion_taint());
        let were_draining = std::mem::replace(&mut self.draining, tainted.map(|node| node.name.clone()).collect());
        let nominated = cluster.unbound_pods.values().filter_map(|pod| match &pod.state {
            PodState::Nominated(node) => Some(node.clone()),
            _ => None,
        });
        let were_preempting = std::mem::replace(&mut self.preempting, nominated.collect());
        let mut ended = BTreeMap::new();
        for seen in gone {
            match node_of(&seen.pod) {
                Some(node) if self.draining.contains(node) || were_draining.contains(node) => frame.evictions += 1,
                // Preemptions, and what becomes of a node, are for the replay to decide.
                Some(node) if self.preempting.contains(node) || were_preempting.contains(node) => {}
                Some(node) if cluster.nodes.get(node).is_none_or(|node| node.unschedulable || !node.ready) => {}
                _ => *ended.entry(seen.workload).or_default() += 1,
            }
        }
        ended
    }

    /// The pods that exist, and those that a controller has lost and will make again. Its `replicas` alone would count
    /// pods that a quota refuses, or that a StatefulSet has yet to get to.
    fn wanted(&self, cluster: &Cluster, mut counts: BTreeMap<WorkloadId, u32>) -> BTreeMap<WorkloadId, u32> {
        let mut by_controller = BTreeMap::<(Kind, ObjectKey), Vec<(WorkloadId, u32)>>::new();
        for (id, workload) in &self.workloads {
            counts.entry(*id).or_default();
            if let Some(controller) = workload.shape.controller() {
                by_controller.entry(controller).or_default().push((*id, workload.replicas));
            }
        }
        for (controller, written) in by_controller {
            let Some(replicas) = cluster.controllers.get(&controller).and_then(|found| found.replicas) else {
                continue;
            };
            let before: u32 = written.iter().map(|(_, count)| count).sum();
            let mut lost = before.min(replicas).saturating_sub(written.iter().map(|(id, _)| counts[id]).sum());
            for (id, before) in written {
                let restored = before.saturating_sub(counts[&id]).min(lost);
                *counts.entry(id).or_default() += restored;
                lost -= restored;
            }
        }
        counts
    }

    fn write_replicas(
        &mut self,
        wanted: BTreeMap<WorkloadId, u32>,
        ended: &BTreeMap<WorkloadId, u32>,
        frame: &mut Frame,
    ) {
        for (id, replicas) in wanted {
            let Some(workload) = self.workloads.get_mut(&id) else { continue };
            let before = std::mem::replace(&mut workload.replicas, replicas);
            let restarts = ended.get(&id).unwrap_or(&0).saturating_sub(before.saturating_sub(replicas));
            if restarts > 0 {
                frame.restarts.insert(id, restarts);
            }
            if replicas != before {
                frame.replicas.insert(id, replicas);
            }
            if replicas == 0
                && let Some(Tracked { shape, pins, .. }) = self.workloads.remove(&id)
                && let Entry::Occupied(mut alike) = self.ids.entry((shape, pins))
            {
                alike.get_mut().retain(|other| *other != id);
                if alike.get().is_empty() {
                    alike.remove();
                }
            }
        }
    }
}

fn is_demand(pod: &Pod) -> bool {
    pod.policy.role == Role::Ordinary && !pod.is_terminating() && pod.state != PodState::Held
}

fn is_unchanged(one: &Pod, other: &Pod) -> bool {
    let is_shared = Arc::ptr_eq(&one.class, &other.class) && Arc::ptr_eq(&one.policy, &other.policy);
    is_shared || (Shape::of(one) == Shape::of(other) && one.class.labels == other.class.labels)
}

/// Whether every budget, and each of the pod's own rules, selects it just as it would with those other labels.
fn is_selected_as(cluster: &Cluster, pod: &Pod, other: &Labels) -> bool {
    let class = &pod.class;
    let budgets = cluster.budgets.iter().filter(|(key, _)| key.namespace == class.namespace);
    let mut selectors = budgets
        .map(|(_, budget)| &budget.selector)
        .chain(class.spread.iter().map(|spread| &spread.selector))
        .chain(class.affinity.iter().chain(&class.anti_affinity).map(|term| &term.selector))
        .flatten();
    class.labels == *other || selectors.all(|selector| selector.matches(&class.labels) == selector.matches(other))
}

fn node_of(pod: &Pod) -> Option<&Name> {
    if let PodState::Bound(node) = &pod.state { Some(node) } else { None }
}

/// The labels that a node must have to reach the pod's volumes, where those allow only one value.
fn pins_of(cluster: &Cluster, pod: &Pod) -> Labels {
    let mut pins = Labels::default();
    for used in pod.class.claims.iter().filter(|used| used.owner.is_none()) {
        let claim = cluster.claims.get(&ObjectKey::new(pod.class.namespace.clone(), used.claim.clone()));
        let volume = claim.and_then(|claim| cluster.volumes.get(claim.volume.as_ref()?));
        let Some([term]) = volume.and_then(|volume| volume.node_terms.as_deref()) else { continue };
        for requirement in term.labels.0.iter().filter(|requirement| requirement.operator == Operator::In) {
            if let [value] = &requirement.values[..] {
                pins.insert(requirement.key.clone(), value.clone());
            }
        }
    }
    pins
}
