//! Disruption budgets: their controller, and how the API server judges an eviction by them.

use std::collections::BTreeSet;

use model::{
    Budget, Kind, Name, ObjectKey, Pod, PodCreation, Remark, Selector,
    decode::{Body, Decoded},
};

use super::workloads::app_name;
use crate::{App, World};

/// What a budget asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(u32),
    /// Of the replicas, rounded up.
    Percent(u32),
}

impl Amount {
    fn of(self, replicas: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => replicas.saturating_mul(percent).div_ceil(100),
        }
    }
}

pub(crate) struct DisruptionBudget {
    selector: Selector,
    tolerance: Tolerance,
    /// Those that it selects. Some may have gone.
    apps: BTreeSet<Name>,
}

impl DisruptionBudget {
    fn selects(&self, key: &ObjectKey, app: &App) -> bool {
        key.namespace == app.class.namespace && self.selector.matches(&app.class.labels)
    }
}

/// How many of a budget's pods are healthy, and how many it wants.
struct Health {
    current: u32,
    desired: u32,
}

impl Health {
    fn is_met(&self) -> bool {
        self.desired > 0 && self.current >= self.desired
    }
}

impl World {
    /// Adds or replaces a budget, which may cover several apps.
    pub fn set_budget(&mut self, key: ObjectKey, selector: Selector, tolerance: Tolerance) {
        let mut budget = DisruptionBudget { selector, tolerance, apps: BTreeSet::new() };
        for (name, workload) in &mut self.workloads {
            workload.budgets.remove(&key);
            if budget.selects(&key, &workload.app) {
                workload.budgets.insert(key.clone());
                budget.apps.insert(name.clone());
            }
        }
        self.budgets.insert(key.clone(), budget);
        self.chores.budgets.insert(key);
        self.has_changed = true;
    }

    pub fn remove_budget(&mut self, key: &ObjectKey) {
        self.budgets.remove(key);
        for workload in self.workloads.values_mut() {
            workload.budgets.remove(key);
        }
        self.put(Kind::PodDisruptionBudget, key.clone(), None);
    }

    /// Puts a new app under the budgets that select it, and under its own.
    pub(super) fn put_under_budgets(&mut self, name: &Name) {
        let Some(workload) = self.workloads.get_mut(name) else { return };
        for (key, budget) in self.budgets.iter_mut().filter(|(key, budget)| budget.selects(key, &workload.app)) {
            workload.budgets.insert(key.clone());
            budget.apps.insert(name.clone());
        }
        if let Some(count) = workload.app.max_unavailable {
            let (key, selector) = (workload.app.key(), workload.app.selector());
            self.set_budget(key, selector, Tolerance::MaxUnavailable(Amount::Count(count)));
        }
    }

    fn health(&self, budget: &DisruptionBudget) -> Health {
        let expected = |app: &App| match app.kind {
            Kind::DaemonSet => self.pods_of(&app.name).count() as u32,
            _ => app.replicas,
        };
        let replicas = budget.apps.iter().filter_map(|name| self.app(name)).map(expected).sum();
        let desired = match budget.tolerance {
            Tolerance::MinAvailable(amount) => amount.of(replicas),
            Tolerance::MaxUnavailable(amount) => replicas.saturating_sub(amount.of(replicas)),
        };
        let pods = budget.apps.iter().flat_map(|name| self.pods_of(name));
        Health { current: pods.filter(|pod| self.is_ready(pod) && !pod.is_terminating()).count() as u32, desired }
    }

    pub(super) fn update_budgets(&mut self) {
        for key in std::mem::take(&mut self.chores.budgets) {
            let Some(budget) = self.budgets.get(&key) else { continue };
            let health = self.health(budget);
            let disruptions_allowed = health.current.saturating_sub(health.desired);
            self.apply(Decoded {
                kind: Kind::PodDisruptionBudget,
                key,
                resource_version: String::new(),
                node: None,
                body: Some(Body::Budget(Budget { selector: Some(budget.selector.clone()), disruptions_allowed })),
                remark: health.is_met().then_some(Remark::LetsUnreadyPodsGo),
                pod_creation: PodCreation::default(),
                flaw: None,
            });
        }
    }

    /// As with the default `unhealthyPodEvictionPolicy`, an unready pod may go while its budget is met without it. A
    /// pod with two budgets may never.
    pub fn budget_allows_eviction(&self, pod: &Pod) -> bool {
        let mut keys = self.workloads.get(app_name(pod)).into_iter().flat_map(|workload| &workload.budgets);
        let Some(key) = keys.next().filter(|_| !pod.is_terminating()) else { return true };
        let health = self.health(&self.budgets[key]);
        let is_spare = !self.is_ready(pod) && health.is_met();
        keys.next().is_none() && (is_spare || health.current > health.desired)
    }
}
