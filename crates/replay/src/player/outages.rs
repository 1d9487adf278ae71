//! For how long workloads had no ready replica.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use model::{Kind, Name};
use report::{Outage, Outages};
use sandbox::{App, World};

/// Replicas that stand in for each other. The ReplicaSets of a Deployment are one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Service {
    namespace: Name,
    name: Name,
    kind: Kind,
}

impl Service {
    /// `None` for pods that do work and end, and for those of a DaemonSet.
    pub fn of(app: &App) -> Option<Self> {
        let serves = matches!(app.kind, Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet);
        let name = app.workload_name().filter(|_| serves)?.into();
        Some(Self { namespace: app.class.namespace.clone(), name, kind: app.kind })
    }
}

pub(super) fn is_serving(world: &World, app: &App) -> bool {
    world.pods_of(&app.name).any(|pod| !pod.is_terminating() && world.is_ready(pod))
}

#[derive(Default)]
pub(super) struct OutageMeter {
    service_of_app: BTreeMap<Name, Service>,
    apps: BTreeMap<Service, BTreeSet<Name>>,
    /// Those that have had a ready replica since they last wanted none. The time before that is a wait, not an outage.
    have_served: BTreeSet<Service>,
    down: BTreeSet<Service>,
    seconds_down: BTreeMap<Service, u32>,
    seconds_with_any_down: u32,
}

impl OutageMeter {
    /// Counts one second.
    pub fn measure(&mut self, world: &mut World) {
        let changed: BTreeSet<Service> =
            world.take_changed_apps().into_iter().filter_map(|app| self.follow(world, app)).collect();
        for service in changed {
            let apps = || self.apps[&service].iter().filter_map(|name| world.app(name));
            self.down.remove(&service);
            if apps().all(|app| app.replicas == 0) {
                self.have_served.remove(&service);
            } else if apps().any(|app| is_serving(world, app)) {
                self.have_served.insert(service);
            } else if self.have_served.contains(&service) {
                self.down.insert(service);
            }
        }
        for service in &self.down {
            *self.seconds_down.entry(service.clone()).or_default() += 1;
        }
        self.seconds_with_any_down += u32::from(!self.down.is_empty());
    }

    /// Keeps up which apps each service has, and returns the service of this one.
    fn follow(&mut self, world: &World, name: Name) -> Option<Service> {
        let Some(app) = world.app(&name) else {
            let service = self.service_of_app.remove(&name)?;
            self.apps.get_mut(&service)?.remove(&name);
            return Some(service);
        };
        let service = Service::of(app)?;
        self.apps.entry(service.clone()).or_default().insert(name.clone());
        self.service_of_app.insert(name, service.clone());
        Some(service)
    }

    pub fn count(&self) -> u32 {
        self.down.len() as u32
    }

    pub fn finish(self) -> Outages {
        let outage =
            |(it, seconds): (Service, u32)| Outage { workload: format!("{}/{}", it.namespace, it.name), seconds };
        let mut workloads: Vec<Outage> = self.seconds_down.into_iter().map(outage).collect();
        workloads.sort_by_key(|outage| Reverse(outage.seconds));
        Outages { seconds: self.seconds_with_any_down, workloads }
    }
}
