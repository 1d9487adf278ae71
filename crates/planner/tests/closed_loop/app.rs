//! Workloads and groups, in few words.

use std::{sync::Arc, time::Duration};

use model::{well_known::*, *};

pub const ZONES: [&str; 3] = ["a", "b", "c"];
pub const DISKS: &str = "disks.example.com";
pub const POOL: &str = "pool";

/// Its id is also its `pool` label. A core costs 1.
pub fn group(id: &str, zone: &str, cores: i64) -> Group {
    let allocatable = [(CPU, cores * 1000), (MEMORY, cores << 32), (PODS, 110)].into_iter().collect();
    let labels = [(ZONE, zone), (POOL, id)].into_iter().collect();
    let template = Template { labels, allocatable, ..Template::default() };
    Group { id: id.into(), max: 100, price: Some(cores as f64), template: Some(template), ..Group::default() }
}

/// One in each zone, and named after it.
pub fn zonal_groups(cores: i64) -> Vec<Group> {
    ZONES.iter().map(|zone| group(zone, zone, cores)).collect()
}

/// Pods that a controller keeps up. They are named `NAME-0` and so on, and labelled `app=NAME`.
#[derive(Clone, Debug)]
pub struct App {
    pub name: Name,
    pub replicas: u32,
    pub class: PodClass,
    /// Each pod has a claim of its own, which is provisioned in the zone where it first runs.
    pub has_volume: bool,
    /// Its disruption budget.
    pub max_unavailable: Option<u32>,
}

pub fn app(name: &str, replicas: u32, millicores: i64) -> App {
    let class = PodClass {
        namespace: "default".into(),
        labels: [("app", name)].into_iter().collect(),
        requests: Arc::new([(CPU, millicores), (MEMORY, 1 << 28)].into_iter().collect()),
        ..PodClass::default()
    };
    App { name: name.into(), replicas, class, has_volume: false, max_unavailable: None }
}

pub fn pods_of(app: &str) -> Option<Selector> {
    Some(Selector(vec![Requirement::equals("app".into(), app.into())]))
}

fn term(app: &str, key: &str) -> PodTerm {
    PodTerm { key: key.into(), selector: pods_of(app), namespaces: vec!["default".into()], namespace_selector: None }
}

impl App {
    pub fn spread(self, key: &str) -> Self {
        self.spread_with(key, |_| {})
    }

    pub fn spread_with(mut self, key: &str, change: impl FnOnce(&mut Spread)) -> Self {
        let (key, selector) = (key.into(), pods_of(&self.name));
        let mut rule =
            Spread { key, max_skew: 1, min_domains: 1, selector, honors_affinity: true, honors_taints: false };
        change(&mut rule);
        self.class.spread.push(rule);
        self
    }

    pub fn near(mut self, app: &str, key: &str) -> Self {
        self.class.affinity.push(term(app, key));
        self
    }

    pub fn away_from(mut self, app: &str, key: &str) -> Self {
        self.class.anti_affinity.push(term(app, key));
        self
    }

    pub fn one_per(self, key: &str) -> Self {
        let name = self.name.clone();
        self.away_from(&name, key)
    }

    pub fn only_on(mut self, key: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.class.node_rules).selector.0.push(Requirement::equals(key.into(), value.into()));
        self
    }

    pub fn with_volume(self) -> Self {
        Self { has_volume: true, ..self }
    }

    pub fn with_budget(self, max_unavailable: u32) -> Self {
        Self { max_unavailable: Some(max_unavailable), ..self }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new("default", self.name.clone())
    }

    pub fn pod_key(&self, number: u32) -> ObjectKey {
        ObjectKey::new("default", format!("{}-{number}", self.name))
    }

    pub fn pod(&self, name: Name, kind: Kind, created: Time) -> Pod {
        let mut class = self.class.clone();
        class.claims.extend(self.has_volume.then(|| ClaimUse { claim: name.clone(), owner: None }));
        let policy = PodPolicy {
            role: if kind == Kind::DaemonSet { Role::Daemon } else { Role::Ordinary },
            owner: Some(Owner { kind: Some(kind), name: self.name.clone() }),
            safe_to_evict: None,
            local_volume: None,
            evict_daemon: None,
            scale_up_delay: Duration::ZERO,
            grace: Duration::from_secs(30),
            scheduler: DEFAULT_SCHEDULER.into(),
        };
        let (uid, state) = (format!("{name}@{}", created.0).into(), PodState::Unschedulable);
        Pod { name, uid, created, deadline: None, state, class: class.into(), policy: policy.into() }
    }
}
