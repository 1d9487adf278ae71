//! No eviction fails a Job, and no Job is moved to save money. `safe-to-evict: "true"` on its pods lifts both rules.

use std::collections::BTreeMap;

use model::{Cluster, Kind, Node, ObjectKey, Pod, Remark, SafeToEvict};

use super::{must_end_first, replicas::controller_of};
use crate::{Blocker, Config, Stay};

/// How many pods of each Job are evicted.
#[derive(Clone, Default)]
pub(super) struct JobEvictions(BTreeMap<ObjectKey, u32>);

impl JobEvictions {
    /// Counts the node's pods, and says if that is more than one of their Jobs survives.
    pub(super) fn add(&mut self, cluster: &Cluster, config: &Config, node: &Node, pods: &[Pod]) -> Result<(), Stay> {
        let mut verdict = Ok(());
        // The work on a node that is down is lost already.
        if !node.ready {
            return verdict;
        }
        for pod in pods {
            let Some(job) = protected_job(config, pod) else { continue };
            let Some(&Remark::SurvivesEvictions(most)) = cluster.remark(Kind::Job, job.clone()) else { continue };
            let evictions = self.0.entry(job.clone()).or_default();
            *evictions += 1;
            if *evictions > most && verdict.is_ok() {
                verdict = Err(Stay::Blocked { pod: pod.key(), blocker: Blocker::JobWouldFail { job: job.name } });
            }
        }
        verdict
    }
}

pub(super) fn check_none_runs(config: &Config, pods: &[Pod]) -> Result<(), Stay> {
    for pod in pods {
        if let Some(job) = protected_job(config, pod) {
            return Err(Stay::Blocked { pod: pod.key(), blocker: Blocker::RunningJob { job: job.name } });
        }
    }
    Ok(())
}

/// A pod that is safe to evict on completion is waited for, and so needs no protection here.
fn protected_job(config: &Config, pod: &Pod) -> Option<ObjectKey> {
    let is_job = pod.policy.owner.as_ref()?.kind == Some(Kind::Job);
    let has_agreed = matches!(pod.policy.safe_to_evict, Some(SafeToEvict::Yes | SafeToEvict::OnCompletion));
    if !is_job || has_agreed || pod.is_terminating() || !must_end_first(pod, config) {
        return None;
    }
    controller_of(pod).map(|(_, job)| job)
}
