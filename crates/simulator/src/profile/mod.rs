//! Turns a pod's class into the checks that decide where it fits.

mod matching;

use foldhash::HashMap;
use matching::{ClassIndex, Repellers, doubts_namespaces, term_matches};
use model::{ClaimUse, HostPort, InlineDisk, Kind, PodClass, PodTerm, Resources, Selector};

use crate::{
    node_rules::terms_conflict,
    topology::{Checks, Counter, ScopeRule, SpreadCheck},
    volumes::Needs,
    *,
};

pub(crate) struct Profile<'a> {
    /// The first class that had this profile.
    pub class: &'a PodClass,
    pub request: Request,
    pub rules: usize,
    pub checks: Checks<'a>,
    pub volumes: Option<Needs<'a>>,
    /// Why it fits no node at all.
    pub hopeless: Option<Refusal>,
    /// If its rules or volumes leave it only a few of the existing nodes, those, in order.
    pub pins: Option<Vec<NodeId>>,
}

/// All that a profile is made from. Labels matter only through the counters in `checks`.
#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a> {
    namespace: &'a str,
    requests: &'a Resources,
    rules: usize,
    priority: i32,
    ports: &'a [HostPort],
    claims: &'a [ClaimUse],
    disks: &'a [InlineDisk],
    has_resource_claims: bool,
    checks: Checks<'a>,
}

/// Which pods a counter counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted<'a> {
    Selected {
        namespace: &'a str,
        selector: Option<&'a Selector>,
    },
    MatchingAll(&'a [PodTerm]),
    /// The pods that have this anti-affinity term.
    Owners(usize),
}

#[derive(Default)]
pub(crate) struct Profiles<'a> {
    pub all: Vec<Profile<'a>>,
    by_likeness: HashMap<Likeness<'a>, ProfileId>,
    counter_ids: HashMap<(Counted<'a>, usize, Option<usize>), usize>,
    index: ClassIndex<'a>,
    repellers: Option<Repellers<'a>>,
    pub node_index: search::NodeIndex<'a>,
}

impl<'a> Simulator<'a> {
    pub fn profile(&mut self, pod: PodId) -> ProfileId {
        let index = self.pods[pod.0 as usize].class as usize;
        if let Some(profile) = self.classes[index].profile {
            return profile;
        }
        let class = self.classes[index].class;
        let rules = self.node_rules.judge(&class.node_rules);
        let likeness = Likeness {
            namespace: &class.namespace,
            requests: &class.requests,
            rules,
            priority: class.priority,
            ports: &class.ports,
            claims: &class.claims,
            disks: &class.disks,
            has_resource_claims: class.has_resource_claims,
            checks: self.checks(class, rules),
        };
        let id = self.profiles.by_likeness.get(&likeness).copied().unwrap_or_else(|| {
            let id = ProfileId(self.profiles.all.len());
            let profile = self.make_profile(index, rules, likeness.checks.clone());
            self.profiles.all.push(profile);
            self.profiles.by_likeness.insert(likeness, id);
            id
        });
        self.classes[index].profile = Some(id);
        id
    }

    fn make_profile(&mut self, index: usize, rules: usize, checks: Checks<'a>) -> Profile<'a> {
        let class = self.classes[index].class;
        let (volumes, claim_problem) = match self.volume_needs(class) {
            Ok(needs) => (needs, None),
            Err(refusal) => (None, Some(refusal)),
        };
        let in_doubt = class.affinity.iter().any(|term| doubts_namespaces(self.cluster, term));
        let hopeless = (terms_conflict(&class.node_rules).then_some(Refusal::ConflictingTerms))
            .or(claim_problem)
            .or(in_doubt.then_some(Refusal::Forbidden { kind: Kind::Namespace }))
            .or(class.has_resource_claims.then_some(Refusal::ResourceClaims));
        let pins = self.pins(class, volumes.as_ref());
        Profile { class, request: self.classes[index].request.clone(), rules, checks, volumes, hopeless, pins }
    }

    fn checks(&mut self, class: &'a PodClass, rules: usize) -> Checks<'a> {
        let cluster = self.cluster;
        let mut checks = Checks::default();
        let spread_keys: Vec<usize> =
            class.spread.iter().map(|rule| self.topology.key(&rule.key, &self.nodes)).collect();
        let restricts_nodes = !class.node_rules.selector.0.is_empty() || class.node_rules.terms.is_some();
        for (rule, &key) in class.spread.iter().zip(&spread_keys) {
            let scope = ScopeRule {
                key,
                required_keys: spread_keys.clone(),
                selected_by: (rule.honors_affinity && restricts_nodes).then_some(rules),
                tolerated_by: rule.honors_taints.then_some(rules),
            };
            let scope = self.topology.scope(scope, &self.nodes, &self.node_rules);
            // An empty selector matches the pod itself, yet counts no other.
            let selector = rule.selector.as_ref().filter(|selector| !selector.0.is_empty());
            let counter =
                self.counter(Counted::Selected { namespace: &class.namespace, selector }, &rule.key, Some(scope));
            let counts_itself = rule.selector.as_ref().is_some_and(|selector| selector.matches(&class.labels));
            checks.spread.push(SpreadCheck { rule, counter, counts_itself });
        }
        for term in &class.affinity {
            checks.affinity.push(self.counter(Counted::MatchingAll(&class.affinity), &term.key, None));
        }
        checks.matches_own_affinity = class.affinity.iter().all(|term| term_matches(cluster, term, class));
        for term in &class.anti_affinity {
            checks.anti_affinity.push(self.counter(Counted::MatchingAll(std::slice::from_ref(term)), &term.key, None));
        }
        let repellers = self.profiles.repellers.get_or_insert_with(|| Repellers::new(&self.classes));
        for (id, term) in repellers.against(cluster, class) {
            checks.repelled_by.push(self.counter(Counted::Owners(id), &term.key, None));
        }
        checks
    }

    fn counter(&mut self, counted: Counted<'a>, key: &'a str, scope: Option<usize>) -> usize {
        let key = self.topology.key(key, &self.nodes);
        if let Some(&id) = self.profiles.counter_ids.get(&(counted, key, scope)) {
            return id;
        }
        let id = self.topology.counters.len();
        self.topology.counters.push(Counter { key, scope, counts: Default::default() });
        self.profiles.counter_ids.insert((counted, key, scope), id);
        for class in self.counted_classes(counted) {
            self.classes[class].feeds.push(id);
            for member in &self.classes[class].members {
                if let SimPod { pod, node: Some(node), .. } = self.pods[member.0 as usize] {
                    self.topology.feed(&[id], pod, NodeId(node as usize), true);
                }
            }
        }
        id
    }

    fn counted_classes(&mut self, counted: Counted<'a>) -> Vec<usize> {
        let Self { profiles, classes, cluster, .. } = self;
        match counted {
            Counted::Selected { namespace, selector } => {
                profiles.index.selected(classes, selector, |class| &*class.namespace == namespace)
            }
            Counted::MatchingAll(terms) => {
                let selector = terms.first().and_then(|term| term.selector.as_ref());
                profiles
                    .index
                    .selected(classes, selector, |class| terms.iter().all(|t| term_matches(cluster, t, class)))
            }
            Counted::Owners(term) => profiles.repellers.as_ref().map(|all| all.owners(term)).unwrap_or_default(),
        }
    }
}
