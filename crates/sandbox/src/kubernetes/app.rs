//! What a scenario says of a workload.

use std::{sync::Arc, time::Duration};

use model::{
    Kind, Name, ObjectKey, PodClass, PodPolicy, Requirement, Resources, Role, Selector,
    well_known::{DEFAULT_SCHEDULER, POD_TEMPLATE_HASH},
};

use crate::Delay;

/// Alike pods that a controller keeps up.
#[derive(Clone, Debug)]
pub struct App {
    /// No two apps share one, whatever their namespace.
    pub name: Name,
    /// A `StatefulSet` names its pods `NAME-0` and so on, and replaces one only once it has ended. A `DaemonSet`
    /// ignores `replicas`. Any other kind behaves as a `ReplicaSet`, which replaces a pod as soon as it is deleted.
    pub kind: Kind,
    pub replicas: u32,
    pub class: PodClass,
    /// Its role follows from `kind`, and so does its owner unless `keeps_owner` is set.
    pub policy: PodPolicy,
    /// Its pods may then have no controller, a custom one, or one that they share with another app.
    pub keeps_owner: bool,
    /// How many evictions a Job survives, if not any number.
    pub survives_evictions: Option<u32>,
    /// What admission adds to the requests of each pod, as a LimitRange or a sidecar's webhook does. A DaemonSet's own
    /// template does not show it.
    pub added_by_admission: Resources,
    /// Groups whose nodes the scheduler refuses its pods, by a rule that no object shows.
    pub refused_groups: Vec<Name>,
    /// Each pod has a claim of its own name.
    pub has_volume: bool,
    /// Its disruption budget.
    pub max_unavailable: Option<u32>,
    /// A ReplicaSet is that of a Deployment with the default strategy, and can be restarted.
    pub is_deployment: bool,
    /// How long a pod takes to turn ready, and to end if its grace period lets it.
    pub startup: Delay,
    pub shutdown: Delay,
}

impl App {
    /// In the namespace `default`, with the label `app=NAME`.
    pub fn new(kind: Kind, name: &str, replicas: u32, requests: Resources) -> Self {
        let class = PodClass {
            namespace: "default".into(),
            labels: [("app", name)].into_iter().collect(),
            requests: Arc::new(requests),
            ..PodClass::default()
        };
        let policy = PodPolicy {
            role: Role::Ordinary,
            owner: None,
            safe_to_evict: None,
            local_volume: None,
            evict_daemon: None,
            scale_up_delay: Duration::ZERO,
            grace: Duration::from_secs(30),
            scheduler: DEFAULT_SCHEDULER.into(),
            ..PodPolicy::default()
        };
        Self {
            name: name.into(),
            kind,
            replicas,
            class,
            policy,
            keeps_owner: false,
            survives_evictions: None,
            added_by_admission: Resources::default(),
            refused_groups: Vec::new(),
            has_volume: false,
            max_unavailable: None,
            is_deployment: false,
            startup: Delay::seconds(1, 5),
            shutdown: Delay::seconds(1, 5),
        }
    }

    /// The class that its pods really have.
    pub fn admitted_class(&self) -> PodClass {
        let mut class = self.class.clone();
        Arc::make_mut(&mut class.requests).add(&self.added_by_admission);
        class
    }

    /// The name of its Deployment, or else of its controller.
    pub fn workload_name(&self) -> Option<&str> {
        let owner = &self.policy.owner.as_ref()?.name;
        let hash = self.class.labels.get(POD_TEMPLATE_HASH);
        Some(hash.and_then(|hash| owner.strip_suffix(hash)?.strip_suffix('-')).unwrap_or(owner))
    }

    /// The key of its own budget.
    pub(super) fn key(&self) -> ObjectKey {
        ObjectKey::new(self.class.namespace.clone(), self.name.clone())
    }

    pub(super) fn selector(&self) -> Selector {
        Selector(self.class.labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone())).collect())
    }
}
