//! Jobs, and how many evictions each survives.

use super::{
    Body, Wire,
    meta::{Meta, wire},
};
use crate::{Controller, Interner, ObjectKey, PodCreation, Remark};

const DEFAULT_BACKOFF_LIMIT: u32 = 6;
/// What a container exits with when it fails on SIGTERM, or when SIGKILL or SIGTERM ends it.
const EXIT_CODES_OF_EVICTION: [i32; 3] = [1, 137, 143];

wire! {
    struct WireJob {
        metadata: Meta,
        spec: JobSpec,
        status: JobStatus,
    }
    struct JobSpec {
        parallelism: Option<u32>,
        completions: Option<u32>,
        suspend: Option<bool>,
        backoff_limit: Option<u32>,
        backoff_limit_per_index: Option<u32>,
        active_deadline_seconds: Option<i64>,
        pod_failure_policy: FailurePolicy,
    }
    struct FailurePolicy {
        rules: Vec<FailureRule>,
    }
    struct FailureRule {
        action: String,
        on_exit_codes: Option<ExitCodes>,
        on_pod_conditions: Vec<ConditionPattern>,
    }
    struct ExitCodes {
        operator: String,
        values: Vec<i32>,
    }
    struct ConditionPattern {
        r#type: String,
        status: Option<String>,
    }
    struct JobStatus {
        succeeded: u32,
        failed: u32,
        terminating: u32,
        uncounted_terminated_pods: UncountedPods,
    }
    struct UncountedPods {
        failed: Vec<String>,
    }
}

impl Wire for WireJob {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn remark(&self, _: &mut Interner) -> Option<Remark> {
        self.evictions_survived().map(Remark::SurvivesEvictions)
    }

    fn into_body(self, _: &ObjectKey, _: &mut Interner) -> Option<Body> {
        Some(Body::Controller(Controller { replicas: None }))
    }

    fn pod_creation(&self) -> PodCreation {
        PodCreation { parallel_pods: self.parallel_pods(), is_gang: self.metadata.asks_for_gang() }
    }
}

impl WireJob {
    fn parallel_pods(&self) -> u32 {
        if self.spec.suspend == Some(true) || self.metadata.deletion_timestamp.is_some() {
            return 0;
        }
        let parallelism = self.spec.parallelism.unwrap_or(1);
        match self.spec.completions {
            Some(completions) => parallelism.min(completions.saturating_sub(self.status.succeeded)),
            // A work queue gets no new pod after its first success.
            None if self.status.succeeded > 0 => 0,
            None => parallelism,
        }
    }

    /// `None` for any number. The first rule of the failure policy that matches a pod decides.
    fn evictions_survived(&self) -> Option<u32> {
        // Work that begins again may run past the deadline.
        if self.spec.active_deadline_seconds.is_some() {
            return Some(0);
        }
        for rule in &self.spec.pod_failure_policy.rules {
            match rule.action.as_str() {
                "FailJob" | "FailIndex" if rule.may_match_eviction() => return Some(0),
                "Count" if rule.may_match_eviction() => break,
                "Ignore" if rule.matches_every_eviction() => return None,
                _ => {}
            }
        }
        // All failures so far may have been those of one index.
        let limits = [self.spec.backoff_limit, self.spec.backoff_limit_per_index];
        let limit = limits.into_iter().flatten().min().unwrap_or(DEFAULT_BACKOFF_LIMIT);
        let uncounted = self.status.uncounted_terminated_pods.failed.len() as u32;
        // Under some policies a pod counts as failed only once it has ended.
        let failed = self.status.failed.saturating_add(uncounted).saturating_add(self.status.terminating);
        Some(limit.saturating_sub(failed))
    }
}

impl FailureRule {
    fn matches_every_eviction(&self) -> bool {
        let is_disruption = |pattern: &ConditionPattern| {
            pattern.r#type == "DisruptionTarget" && pattern.status.as_deref().is_none_or(|status| status == "True")
        };
        self.on_pod_conditions.iter().any(is_disruption)
    }

    fn may_match_eviction(&self) -> bool {
        let Some(codes) = &self.on_exit_codes else { return self.matches_every_eviction() };
        EXIT_CODES_OF_EVICTION.iter().any(|code| codes.values.contains(code) == (codes.operator == "In"))
    }
}
