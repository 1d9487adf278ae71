//! A pod's rules in the plain terms of bin packing. They guide a packer; only [`Simulator::fits`] decides.

use crate::{PodId, Shape, ShapeId, Simulator, holds, profile::Profile};

/// Something of which one node can hold only so many pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Token {
    Counter(usize),
    Port(u16),
}

impl<'a> Simulator<'a> {
    fn profile_of(&mut self, pod: PodId) -> (&Self, &Profile<'a>) {
        let profile = self.profile(pod);
        (self, &self.profiles.all[profile.0])
    }

    /// Whether a new node of this shape could ever take the pod. `false` is certain; other pods are left aside,
    /// except for the devices that they hold.
    pub fn suits(&mut self, pod: PodId, shape: ShapeId) -> bool {
        let (sim, profile) = self.profile_of(pod);
        let (Shape { node, free, .. }, devices) = (&sim.shapes[shape.0], profile.devices);
        let suits_otherwise = holds(free, &profile.request)
            && profile.hopeless.is_none()
            && sim.node_rules.admits(profile.rules, node)
            && profile.feature_refusal(node).is_none()
            && profile.checks.affinity.iter().all(|counter| sim.topology.counters[*counter].has_subjects)
            && sim.claim_refusal(profile, node, None).is_none();
        let node = &self.shapes[shape.0].node;
        suits_otherwise && devices.is_none_or(|needs| self.devices.refusal_on_new(needs, shape, node).is_none())
    }

    /// Whether placing other pods can make a node fit that did not.
    pub fn depends_on_others(&mut self, pod: PodId) -> bool {
        let (_, profile) = self.profile_of(pod);
        !profile.checks.spread.is_empty() || !profile.checks.affinity.is_empty()
    }

    /// Whether it must share a node with some other pod.
    pub fn needs_company(&mut self, pod: PodId) -> bool {
        let (sim, profile) = self.profile_of(pod);
        profile.checks.affinity.iter().any(|counter| sim.topology.key_of(*counter).is_per_node)
    }

    /// Whether `other` is a pod that this one has affinity to.
    pub fn seeks(&mut self, pod: PodId, other: PodId) -> bool {
        let (sim, profile) = self.profile_of(pod);
        profile.checks.affinity.iter().any(|counter| sim.class(other).feeds.contains(counter))
    }

    /// The counts of the pods that this one has affinity to. It [seeks](Self::seeks) those that are in one of them.
    pub fn sought_counts(&mut self, pod: PodId) -> Vec<Token> {
        let (_, profile) = self.profile_of(pod);
        profile.checks.affinity.iter().copied().map(Token::Counter).collect()
    }

    /// The counts that the pod is in, of those that some pod with a profile reads.
    pub fn counted_in(&self, pod: PodId) -> impl Iterator<Item = Token> {
        self.class(pod).feeds.iter().copied().map(Token::Counter)
    }

    /// Each token that the pod takes, with how many pods that take it a node may hold as things stand.
    pub fn tokens(&mut self, pod: PodId) -> Vec<(Token, u32)> {
        let (sim, profile) = self.profile_of(pod);
        let spread =
            profile.checks.spread.iter().map(|check| (check.counter, sim.topology.floor(check) + check.rule.max_skew));
        let apart = profile.checks.anti_affinity.iter().map(|counter| (*counter, 1));
        let counts_itself =
            |counter: &usize| sim.topology.key_of(*counter).is_per_node && sim.class(pod).feeds.contains(counter);
        let counted = spread.chain(apart).filter(|(counter, _)| counts_itself(counter));
        let ports = profile.class.ports.iter().map(|port| (Token::Port(port.port), 1));
        let mut tokens: Vec<_> = counted.map(|(counter, most)| (Token::Counter(counter), most)).chain(ports).collect();
        tokens.sort_unstable();
        tokens.dedup_by_key(|(token, _)| *token);
        tokens
    }

    /// The label keys, wider than one node, by which the pod's place matters to it or to a pod with a profile.
    pub fn domain_keys(&mut self, pod: PodId) -> Vec<&'a str> {
        let (sim, profile) = self.profile_of(pod);
        let keys =
            profile.checks.counters().chain(sim.class(pod).feeds.iter().copied()).map(|c| sim.topology.key_of(c));
        let mut keys: Vec<&str> = keys.filter(|key| !key.is_per_node).map(|key| key.name).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}
