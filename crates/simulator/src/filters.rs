//! The scheduler's filters, in its order.

use model::{HostPort, InlineDisk, OptionalFilter, PodClass, well_known::PODS};

use crate::{
    NodeId, PodId, ProfileId, Refusal, ShapeId, Shelf, Shortfall, Simulator, holds, profile::Profile, volumes::Needs,
};

impl<'a> Simulator<'a> {
    /// Whether the scheduler could put a pod that has no node on this one.
    pub fn fits(&mut self, pod: PodId, node: NodeId) -> bool {
        let profile = self.profile(pod);
        self.profile_fits(profile, pod, node)
    }

    /// Why not, or `None` if it fits.
    pub fn refusal(&mut self, pod: PodId, node: NodeId) -> Option<Refusal> {
        let profile = self.profile(pod);
        let explain = |sim: &Self| sim.explain(&sim.profiles.all[profile.0], node);
        self.with_nominated(profile, pod, node, explain).flatten().or_else(|| explain(self))
    }

    /// Why a pod would not fit a new node of this shape, or `None` if it would.
    pub fn refusal_on_new(&mut self, pod: PodId, shape: ShapeId) -> Option<Refusal> {
        let mark = self.mark();
        let node = self.add_node(shape, Shelf::CLOSED);
        let refusal = self.refusal(pod, node);
        self.rollback(mark);
        refusal
    }

    /// Like the scheduler, asks both without the node's nominated pods and with them.
    pub(crate) fn profile_fits(&mut self, profile: ProfileId, pod: PodId, node: NodeId) -> bool {
        let passes = |sim: &Self| sim.passes(&sim.profiles.all[profile.0], node);
        passes(self) && self.with_nominated(profile, pod, node, passes).unwrap_or(true)
    }

    /// The same checks as [`Simulator::explain`], cheapest first.
    fn passes(&self, profile: &Profile<'a>, node: NodeId) -> bool {
        holds(self.free(node), &profile.request)
            && (!profile.sees_expendable || self.has_room_beside_expendable(profile, node))
            && profile.hopeless.is_none()
            && self.node_rules.admits(profile.rules, &self.nodes[node.0])
            && self.topology.violation(&profile.checks, node).is_none()
            && self.clashing_port(profile, node).is_none()
            && profile.feature_refusal(&self.nodes[node.0]).is_none()
            && self.volume_refusal(profile, node).is_none()
            && self.device_refusal(profile, node).is_none()
    }

    fn explain(&self, profile: &Profile<'a>, node: NodeId) -> Option<Refusal> {
        (profile.hopeless.clone())
            .or_else(|| self.devices.problem(profile.devices?))
            .or_else(|| self.node_rules.refusal(profile.rules, &self.nodes[node.0]))
            .or_else(|| self.clashing_port(profile, node).map(|port| Refusal::HostPort { port: port.port }))
            .or_else(|| self.shortfalls(profile, node))
            .or_else(|| self.volume_refusal(profile, node))
            .or_else(|| self.topology.violation(&profile.checks, node).map(|failed| self.topology.describe(failed)))
            .or_else(|| self.device_refusal(profile, node))
            .or_else(|| profile.feature_refusal(&self.nodes[node.0]))
    }

    fn device_refusal(&self, profile: &Profile, node: NodeId) -> Option<Refusal> {
        self.devices.refusal(profile.devices?, node, &self.nodes[node.0])
    }

    fn has_room_beside_expendable(&self, profile: &Profile, node: NodeId) -> bool {
        profile.request.iter().all(|&(resource, wants)| wants <= self.free_for(true, node, resource))
    }

    fn shortfalls(&self, profile: &Profile, node: NodeId) -> Option<Refusal> {
        let mut shortfalls = Vec::new();
        for &(resource, wants) in &profile.request {
            let free = self.free_for(profile.sees_expendable, node, resource);
            if wants > free {
                shortfalls.push(Shortfall { resource: self.resources[resource].into(), wants, free: free.max(0) });
            }
        }
        shortfalls.sort_by_key(|shortfall| &*shortfall.resource != PODS);
        (!shortfalls.is_empty()).then_some(Refusal::Resources { shortfalls })
    }

    fn clashing_port(&self, profile: &Profile<'a>, node: NodeId) -> Option<&'a HostPort> {
        let used = || self.neighbours(profile, node).flat_map(|other| &other.ports);
        profile.class.ports.iter().find(|port| used().any(|used| used.clashes(port)))
    }

    fn volume_refusal(&self, profile: &Profile<'a>, node: NodeId) -> Option<Refusal> {
        let needs = profile.volumes.as_ref()?;
        let applies = |filter| profile.scheduler.applies(filter);
        (applies(OptionalFilter::VolumeRestrictions).then(|| self.sharing_refusal(profile, needs, node)).flatten())
            .or_else(|| applies(OptionalFilter::NodeVolumeLimits).then(|| self.attach_refusal(profile, needs, node))?)
            .or_else(|| self.claim_refusal(profile, &self.nodes[node.0], Some(node)))
    }

    fn sharing_refusal(&self, profile: &Profile<'a>, needs: &Needs<'a>, node: NodeId) -> Option<Refusal> {
        let clash = |a: &InlineDisk, b: &InlineDisk| {
            !(a.shareable && b.shareable) && a.identities.iter().any(|identity| b.identities.contains(identity))
        };
        let in_use = |disk| self.neighbours(profile, node).flat_map(|other| &other.disks).any(|used| clash(disk, used));
        (profile.class.disks.iter().any(in_use).then_some(Refusal::DiskInUse))
            .or_else(|| self.single_pod_refusal(profile, needs))
    }

    /// The classes of the pods on a node that such a pod would have to live with.
    pub(crate) fn neighbours(&self, profile: &Profile, node: NodeId) -> impl Iterator<Item = &'a PodClass> {
        let expendable = if profile.sees_expendable { self.expendable.on(node) } else { &[] };
        self.nodes[node.0].pods.iter().chain(expendable).map(|pod| self.class(*pod).class)
    }
}
