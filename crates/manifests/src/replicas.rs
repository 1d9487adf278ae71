//! More or fewer replicas than the workloads ask for: `--scale` and `--peak`.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use model::{Kind, Pod, PodState};
use serde::Deserialize;

use crate::{
    Error, Inventory, MAX_WORKLOAD_PODS,
    input::FileKind,
    inventory::Manifest,
    json::typed,
    pods::{self, Identity, in_order_of_removal, ordinal},
};

/// How much is asked of the workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// Multiplies replicas, which are then rounded up.
    pub scale: Option<f64>,
    /// Each HorizontalPodAutoscaler is at its maximum, and each CronJob runs.
    pub peak: bool,
}

/// The HorizontalPodAutoscalers, by their targets.
pub(crate) type PodAutoscalers = BTreeMap<Identity, PodAutoscaler>;

pub(crate) struct PodAutoscaler {
    pub min: u32,
    max: u32,
    has_target: bool,
}

#[derive(Deserialize)]
struct Autoscaler {
    spec: AutoscalerSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AutoscalerSpec {
    scale_target_ref: Target,
    min_replicas: Option<u32>,
    max_replicas: u32,
}

#[derive(Deserialize)]
struct Target {
    kind: String,
    name: String,
}

impl Inventory {
    pub(crate) fn add_pod_autoscaler(&mut self, manifest: &Manifest) -> Result<(), Error> {
        let Autoscaler { spec } = typed(&manifest.value).map_err(|cause| manifest.fault(cause))?;
        let target = Identity::new(&spec.scale_target_ref.kind, &manifest.key().namespace, &spec.scale_target_ref.name);
        let autoscaler =
            PodAutoscaler { min: spec.min_replicas.unwrap_or(1), max: spec.max_replicas, has_target: false };
        self.pod_autoscalers.insert(target, autoscaler);
        Ok(())
    }

    /// The replicas of a workload under the load. Its autoscaler's maximum wins over the factor.
    pub(crate) fn under_load(&mut self, workload: &Identity, replicas: u32) -> u32 {
        if self.load.peak
            && let Some(autoscaler) = self.pod_autoscalers.get_mut(workload)
        {
            autoscaler.has_target = true;
            return autoscaler.max;
        }
        // In binary, 1.1 times 50 is a little over 55.
        self.load.scale.map_or(replicas, |factor| (f64::from(replicas) * factor - 1e-6).ceil() as u32)
    }

    /// Puts the load on the workloads of which only the pods are known, by copying the newest pod or removing some.
    pub(crate) fn load_other_workloads(
        &mut self,
        census: &HashMap<Identity, Vec<&Pod>>,
        is_in_files: impl Fn(&Identity) -> bool,
        mut room: usize,
    ) -> Result<(), Error> {
        let stateful = FileKind::Read(Kind::StatefulSet);
        let kinds = [FileKind::Deployment, stateful, FileKind::Read(Kind::ReplicationController)];
        for (workload, present) in census.iter().collect::<BTreeMap<_, _>>() {
            let owner_is_in_files = |pod: &&Pod| Identity::owner_of(pod).is_some_and(|owner| is_in_files(&owner));
            if !kinds.iter().any(|kind| workload.is(*kind))
                || is_in_files(workload)
                || present.iter().any(owner_is_in_files)
            {
                continue;
            }
            let Some(newest) = present.iter().max_by_key(|pod| pod.created) else { continue };
            let target = Identity::owner_of(newest).filter(|owner| self.pod_autoscalers.contains_key(owner));
            let wanted = self.under_load(target.as_ref().unwrap_or(workload), present.len() as u32) as usize;

            let mut victims = in_order_of_removal(present, &self.cluster);
            if workload.is(stateful) {
                victims.sort_by_key(|pod| Reverse(ordinal(pod)));
            }
            for pod in victims.into_iter().take(present.len().saturating_sub(wanted)) {
                self.remove_pod(pod);
            }
            let missing = wanted.saturating_sub(present.len());
            room = room.checked_sub(missing).ok_or_else(|| Error::at(workload, too_many_pods()))?;
            let free = (present.len()..).map(|number| workload.pod_key(number)).filter(|key| !self.has_pod(key));
            for key in free.take(missing).collect::<Vec<_>>() {
                pods::insert(&mut self.cluster, sibling(newest, key));
            }
        }
        Ok(())
    }

    pub(crate) fn note_idle_autoscalers(&mut self) {
        let idle = self.pod_autoscalers.iter().filter(|(_, autoscaler)| !autoscaler.has_target);
        let remark = if self.load.peak {
            "These targets of HorizontalPodAutoscalers have neither a manifest nor a pod to copy, so they do not peak"
        } else {
            "The HorizontalPodAutoscalers of these workloads are at their maximum only with --peak"
        };
        for target in idle.map(|(target, _)| target.clone()).collect::<Vec<_>>() {
            self.remark(remark, target);
        }
    }
}

pub(crate) fn too_many_pods() -> String {
    format!("the workloads ask for more than the limit of {MAX_WORKLOAD_PODS} pods")
}

/// A pending copy. It would get volumes of its own wherever it runs, so it is not tied to those of the original.
fn sibling(original: &Pod, key: model::ObjectKey) -> Pod {
    let mut class = original.class.clone();
    let own_suffix = format!("-{}", original.name);
    let is_own = |used: &model::ClaimUse| used.owner.is_some() || used.claim.ends_with(&own_suffix);
    if class.claims.iter().any(is_own) {
        Arc::make_mut(&mut class).claims.retain(|used| !is_own(used));
    }
    Pod { uid: key.to_string().into(), name: key.name, state: PodState::Unprocessed, class, ..original.clone() }
}
