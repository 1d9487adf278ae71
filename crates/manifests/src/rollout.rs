//! Which pods a changed workload replaces, and what runs while it does.

use std::collections::HashMap;

use model::{Cluster, Kind, ObjectKey, Pod, PodClass, Resources, Role, decode::Body};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    Inventory,
    json::set,
    pods::{self, Identity, node_of, ordinal},
    workloads::Workload,
};

/// The rolling updates that run more pods than their Deployments end with.
#[derive(Clone, Default)]
pub struct Rollouts(Vec<Surge>);

#[derive(Clone)]
struct Surge {
    /// Those that go first come first.
    old: Vec<Pod>,
    new: Vec<ObjectKey>,
    max_surge: usize,
    max_unavailable: usize,
}

impl Rollouts {
    /// The cluster at the first and at the last step of all rollouts, given how it ends. One of the two needs the most.
    pub fn steps(&self, end: &Cluster) -> Vec<Cluster> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut first = end.clone();
        let mut last = end.clone();
        for surge in &self.0 {
            let retired = surge.max_unavailable.min(surge.old.len());
            let started = (surge.new.len() + surge.max_surge).saturating_sub(surge.old.len() - retired);
            restore(&mut first, &surge.old[retired..]);
            for key in surge.new.iter().skip(started) {
                pods::remove(&mut first, key.clone(), None);
            }
            let still_running = surge.max_surge.min(surge.old.len() - retired);
            restore(&mut last, &surge.old[surge.old.len() - still_running..]);
        }
        vec![first, last]
    }
}

fn restore(cluster: &mut Cluster, old: &[Pod]) {
    for pod in old {
        if node_of(pod).is_some_and(|node| cluster.nodes.contains_key(node)) {
            pods::insert(cluster, pod.clone());
        }
    }
}

#[derive(Deserialize)]
struct Controller<'a> {
    #[serde(borrow)]
    spec: ControllerSpec<'a>,
}

#[derive(Deserialize)]
struct ControllerSpec<'a> {
    replicas: Option<u32>,
    #[serde(borrow)]
    template: &'a RawValue,
}

impl Inventory {
    /// Keeps the template from which a controller's pods were made. The first to be noted counts.
    pub(crate) fn note_template(&mut self, controller: Identity, json: &str) {
        if let Ok(Controller { spec }) = serde_json::from_str(json)
            && spec.replicas != Some(0)
        {
            self.templates.entry(controller).or_insert_with(|| spec.template.get().into());
        }
    }

    /// The pods that the workload would replace.
    ///
    /// Admission changes pods, so its template is compared with the one that they were made from, if that is known.
    pub(crate) fn outdated<'p>(&mut self, workload: &Workload, present: &[&'p Pod]) -> Vec<&'p Pod> {
        let spec = &workload.value["spec"];
        let strategy = &spec["updateStrategy"];
        if present.is_empty() || !workload.can_roll_out() || spec["paused"] == true || strategy["type"] == "OnDelete" {
            return Vec::new();
        }
        let namespace = &workload.identity.key.namespace;
        let Some(new) = self.shape(spec["template"].clone(), namespace) else { return Vec::new() };
        let priority =
            spec["template"]["spec"]["priorityClassName"].as_str().and_then(|name| self.defaults.priority(name));
        let is_stored = !workload.value["status"]["observedGeneration"].is_null();
        let partition = strategy["rollingUpdate"]["partition"].as_u64();

        let mut earlier_shapes = HashMap::new();
        let mut outdated = Vec::new();
        for &pod in present.iter().filter(|pod| partition.is_none() || ordinal(pod) >= partition) {
            let Some(owner) = Identity::owner_of(pod) else { continue };
            let earlier = earlier_shapes.entry(owner).or_insert_with_key(|owner| {
                let template = self.templates.get(owner).or(self.templates.get(&workload.identity))?;
                self.shape(serde_json::from_str(template).ok()?, namespace)
            });
            let has_changed = match earlier.as_ref() {
                Some(earlier) => earlier.class != new.class || earlier.policy != new.policy,
                // What a stored workload lacks of its pods was added by admission.
                None if is_stored => asks_more(&new.class, pod),
                None => asks_more(&new.class, pod) || asks_less(&new.class, pod),
            };
            if has_changed || priority.is_some_and(|priority| priority != pod.class.priority) {
                outdated.push(pod);
                if earlier.as_ref().is_some_and(|earlier| exceeds(&pod.class.requests, &earlier.class.requests)) {
                    let remark = "The pods of these workloads request more than their template, as with an injected \
                                  sidecar, and the new pods are assumed not to";
                    self.remark(remark, &workload.identity);
                }
            }
        }
        outdated
    }

    /// A pod of a template, without what differs between a Deployment, its ReplicaSet and a snapshot.
    fn shape(&mut self, mut template: Value, namespace: &str) -> Option<Pod> {
        if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
            labels.remove("pod-template-hash");
        }
        set(&mut template, &["metadata", "name"], "template");
        set(&mut template, &["metadata", "namespace"], namespace);
        set(&mut template, &["spec", "priority"], 0);
        set(&mut template, &["spec", "preemptionPolicy"], Value::Null);
        // Whether it would be refused is asked when its pods are made.
        let _ = self.apply_limit_ranges(&mut template, namespace);
        match self.decode(Kind::Pod, &template.to_string()).body {
            Some(Body::Pod(pod)) => Some(pod),
            _ => None,
        }
    }

    /// Notes that a Deployment of `replicas` replaces `old` by `new`.
    pub(crate) fn note_surge(
        &mut self,
        workload: &Workload,
        replicas: u32,
        old: &[&Pod],
        new: Vec<ObjectKey>,
    ) -> Result<(), String> {
        let strategy = &workload.value["spec"]["strategy"];
        let hundredths = |field: &str| match &strategy["rollingUpdate"][field] {
            Value::Null => Ok(25 * u64::from(replicas)),
            value => {
                let count = value.as_u64().map(|count| count.min(u32::MAX.into()) * 100);
                let percent = value.as_str().and_then(|text| text.strip_suffix('%')?.parse::<u32>().ok());
                count.or(percent.map(|percent| u64::from(percent) * u64::from(replicas))).ok_or_else(|| {
                    format!("spec.strategy.rollingUpdate.{field}: {value} is neither a bare count nor a percentage")
                })
            }
        };
        let max_surge = hundredths("maxSurge")?.div_ceil(100) as usize;
        let max_unavailable = (hundredths("maxUnavailable")? / 100) as usize;
        if strategy["type"] != "Recreate" && max_surge > 0 {
            let old = old.iter().map(|&pod| pod.clone()).collect();
            self.rollouts.0.push(Surge { old, new, max_surge, max_unavailable });
        }
        Ok(())
    }
}

fn exceeds(one: &Resources, other: &Resources) -> bool {
    one.iter().any(|(resource, amount)| amount > other.get(resource))
}

fn asks_more(template: &PodClass, pod: &Pod) -> bool {
    let (wanted, present) = (&template.node_rules, &pod.class.node_rules);
    let tolerates_more = wanted.tolerations.iter().any(|own| !present.tolerations.contains(own))
        || wanted.numeric_tolerations.iter().any(|own| !present.numeric_tolerations.contains(own));
    // A bound DaemonSet pod does not keep its node rules.
    let has_rules = pod.policy.role == Role::Ordinary;
    needs_more(template, &pod.class) || has_rules && (tolerates_more || selects_more(template, &pod.class))
}

/// Tolerations do not count, because every cluster adds some.
fn asks_less(template: &PodClass, pod: &Pod) -> bool {
    needs_more(&pod.class, template) || selects_more(&pod.class, template)
}

/// The selectors of rules are not compared, because `matchLabelKeys` may have put a revision into them.
fn needs_more(one: &PodClass, other: &PodClass) -> bool {
    exceeds(&one.requests, &other.requests)
        || one.resource_claims.iter().any(|used| !other.resource_claims.contains(used))
        || one.ports.iter().any(|port| !other.ports.contains(port))
        || one.spread.iter().any(|own| !other.spread.iter().any(|it| it.key == own.key && it.max_skew == own.max_skew))
        || one.affinity.iter().any(|own| !other.affinity.iter().any(|it| it.key == own.key))
        || one.anti_affinity.iter().any(|own| !other.anti_affinity.iter().any(|it| it.key == own.key))
}

fn selects_more(one: &PodClass, other: &PodClass) -> bool {
    let [one, other] = [&one.node_rules, &other.node_rules];
    one.selector.0.iter().any(|own| !other.selector.0.contains(own)) || one.terms.is_some() && one.terms != other.terms
}
