//! Turns a pod's class into the checks that decide where it fits.

mod matching;

use foldhash::HashMap;
use matching::{ClassIndex, Repellers, doubts_namespaces, only_namespaces, term_matches};
use model::{
    ClaimUse, HostPort, InlineDisk, Kind, Name, NodeFeatures, OptionalFilter, Owner, Pod, PodClass, PodTerm, Resources,
    SchedulerProfile, Selector,
};

use crate::{
    Class, NodeId, PodId, ProfileId, Refusal, Request, SimNode, SimPod, Simulator,
    devices::NeedsId,
    node_rules::terms_conflict,
    topology::{Checks, Counter, ScopeRule, SpreadCheck},
    volumes::{ClaimTraits, Needs},
};

pub(crate) struct Profile<'a> {
    /// The first class that had this profile.
    pub class: &'a PodClass,
    pub scheduler: &'a SchedulerProfile,
    pub request: Request,
    pub rules: usize,
    pub checks: Checks<'a>,
    /// It is empty where the cluster's nodes declare none.
    pub features: NodeFeatures,
    pub volumes: Option<Needs<'a>>,
    pub devices: Option<NeedsId>,
    /// Why it fits no node at all.
    pub hopeless: Option<Refusal>,
    /// If its rules or volumes leave it only a few of the existing nodes, those, in order.
    pub pins: Option<Vec<NodeId>>,
    /// It never preempts, and there are expendable pods that may be in its way.
    pub sees_expendable: bool,
    /// If the names of its claims play no part, the first profile that differs from it only in those.
    pub first_with_such_claims: Option<ProfileId>,
}

/// All that a profile is made from. Labels matter only through the counters in `checks`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Likeness<'a> {
    requests: &'a Resources,
    /// It also stands for the scheduler.
    rules: usize,
    priority: i32,
    features: NodeFeatures,
    ports: &'a [HostPort],
    claims: Claims<'a>,
    disks: &'a [InlineDisk],
    has_resource_claims: bool,
    devices: Option<NeedsId>,
    sees_expendable: bool,
    checks: Checks<'a>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Claims<'a> {
    Named { namespace: &'a str, claims: &'a [ClaimUse] },
    Nameless(Vec<ClaimTraits<'a>>),
}

#[derive(PartialEq, Eq, Hash)]
struct CounterKey<'a> {
    counted: Counted<'a>,
    key: usize,
    scope: Option<usize>,
    with_expendable: bool,
}

/// Which pods a counter counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Counted<'a> {
    Selected {
        namespace: &'a Name,
        selector: Option<&'a Selector>,
    },
    Replicas(&'a Name, &'a Owner),
    MatchingAll(&'a [PodTerm]),
    /// The pods that have this anti-affinity term.
    Owners(usize),
}

#[derive(Default)]
pub(crate) struct Profiles<'a> {
    pub all: Vec<Profile<'a>>,
    by_likeness: HashMap<Likeness<'a>, ProfileId>,
    counter_ids: HashMap<CounterKey<'a>, usize>,
    index: Option<ClassIndex<'a>>,
    repellers: Option<Repellers<'a>>,
    /// The classes of each controller's pods, by its namespace.
    replicas: Option<HashMap<(&'a Name, &'a Owner), Vec<usize>>>,
}

impl<'a> Simulator<'a> {
    pub fn profile(&mut self, pod: PodId) -> ProfileId {
        match self.class(pod).profile {
            Some(profile) => profile,
            None => self.find_profile(pod),
        }
    }

    fn find_profile(&mut self, pod: PodId) -> ProfileId {
        let index = self.pods[pod.0 as usize].class as usize;
        let Class { class, scheduler, .. } = self.classes[index];
        let rules = self.node_rules.judge(&class.node_rules, scheduler);
        let likeness = Likeness {
            requests: &class.requests,
            rules,
            priority: class.priority,
            features: class.features,
            ports: &class.ports,
            claims: Claims::Named { namespace: &class.namespace, claims: &class.claims },
            disks: &class.disks,
            has_resource_claims: class.has_resource_claims,
            devices: self.classes[index].devices,
            sees_expendable: self.sees_expendable(class),
            checks: self.checks(index, rules),
        };
        let id = self.profiles.by_likeness.get(&likeness).copied().unwrap_or_else(|| {
            let id = ProfileId(self.profiles.all.len());
            let mut profile = self.make_profile(self.pod(pod), self.request(pod).clone(), &likeness);
            if !class.claims.is_empty()
                && let Some(needs) = &profile.volumes
                && let Some(traits) = self.claim_traits(class, needs)
            {
                let nameless = Likeness { claims: Claims::Nameless(traits), ..likeness.clone() };
                profile.first_with_such_claims = Some(*self.profiles.by_likeness.entry(nameless).or_insert(id));
            }
            self.profiles.all.push(profile);
            self.profiles.by_likeness.insert(likeness, id);
            id
        });
        self.classes[index].profile = Some(id);
        id
    }

    fn sees_expendable(&self, class: &PodClass) -> bool {
        class.never_preempts && !self.expendable.is_empty()
    }

    /// Beyond its class, the pod only says whether its ephemeral claims are made anew. Such a class has no other pod.
    fn make_profile(&mut self, pod: &'a Pod, request: Request, likeness: &Likeness<'a>) -> Profile<'a> {
        let class = &*pod.class;
        let (volumes, claim_problem) = match self.volume_needs(pod) {
            Ok(needs) => (needs, None),
            Err(refusal) => (None, Some(refusal)),
        };
        let scheduler = self.cluster.scheduler_of(pod);
        let in_doubt = scheduler.applies(OptionalFilter::InterPodAffinity)
            && class.affinity.iter().any(|term| doubts_namespaces(self.cluster, term));
        let hopeless = (terms_conflict(&class.node_rules).then_some(Refusal::ConflictingTerms))
            .or(claim_problem)
            .or(in_doubt.then_some(Refusal::Forbidden { kind: Kind::Namespace }))
            .or_else(|| self.doubt_about_devices(likeness));
        Profile {
            class,
            scheduler,
            request,
            rules: likeness.rules,
            checks: likeness.checks.clone(),
            features: Some(class.features)
                .filter(|it| !it.is_empty() && self.cluster.declares_features())
                .unwrap_or_default(),
            pins: self.pins(class, volumes.as_ref()),
            volumes,
            devices: likeness.devices,
            hopeless,
            sees_expendable: likeness.sees_expendable,
            first_with_such_claims: None,
        }
    }

    fn doubt_about_devices(&self, likeness: &Likeness) -> Option<Refusal> {
        if let Some(needs) = likeness.devices {
            let existing = (0..self.search.existing_nodes).map(NodeId);
            let admitted = existing.filter(|node| self.node_rules.admits(likeness.rules, &self.nodes[node.0]));
            return self.devices.failing_selector(needs, admitted);
        }
        let forbidden = || Kind::DEVICES.into_iter().find(|kind| self.cluster.forbidden.contains(kind));
        likeness
            .has_resource_claims
            .then(|| forbidden().map_or(Refusal::ResourceClaims, |kind| Refusal::Forbidden { kind }))
    }

    fn checks(&mut self, index: usize, rules: usize) -> Checks<'a> {
        let Class { class, scheduler, spread, replica_of, .. } = self.classes[index];
        let default_of = replica_of.filter(|_| class.spread.is_empty());
        let cluster = self.cluster;
        let mut checks = Checks::default();
        let spread_keys: Vec<usize> = spread.iter().map(|rule| self.topology.key(&rule.key, &self.nodes)).collect();
        let restricts_nodes = !class.node_rules.selector.0.is_empty() || class.node_rules.terms.is_some();
        for (rule, &key) in spread.iter().zip(&spread_keys) {
            let scope = ScopeRule {
                key,
                required_keys: spread_keys.clone(),
                selected_by: (rule.honors_affinity && restricts_nodes).then_some(rules),
                tolerated_by: rule.honors_taints.then_some(rules),
            };
            let scope = self.topology.scope(scope, &self.nodes, &self.node_rules);
            // An empty selector matches the pod itself, yet counts no other.
            let selector = rule.selector.as_ref().filter(|selector| !selector.0.is_empty());
            let counted = match default_of {
                Some(owner) => Counted::Replicas(&class.namespace, owner),
                None => Counted::Selected { namespace: &class.namespace, selector },
            };
            let counter = self.counter(class, counted, &rule.key, Some(scope));
            let counts_itself =
                default_of.is_some() || rule.selector.as_ref().is_some_and(|selector| selector.matches(&class.labels));
            checks.spread.push(SpreadCheck { rule, counter, counts_itself });
        }
        if !scheduler.applies(OptionalFilter::InterPodAffinity) {
            return checks;
        }
        for term in &class.affinity {
            checks.affinity.push(self.counter(class, Counted::MatchingAll(&class.affinity), &term.key, None));
        }
        checks.matches_own_affinity = class.affinity.iter().all(|term| term_matches(cluster, term, class));
        for term in &class.anti_affinity {
            checks.anti_affinity.push(self.counter(
                class,
                Counted::MatchingAll(std::slice::from_ref(term)),
                &term.key,
                None,
            ));
        }
        let repellers = self.profiles.repellers.get_or_insert_with(|| Repellers::new(&self.classes));
        for (id, term) in repellers.against(cluster, class) {
            checks.repelled_by.push(self.counter(class, Counted::Owners(id), &term.key, None));
        }
        checks
    }

    /// A counter for the pods of the class `reader`.
    fn counter(&mut self, reader: &PodClass, counted: Counted<'a>, key: &'a str, scope: Option<usize>) -> usize {
        let key = self.topology.key(key, &self.nodes);
        let with_expendable = self.sees_expendable(reader);
        let id = self.topology.counters.len();
        let known = *self.profiles.counter_ids.entry(CounterKey { counted, key, scope, with_expendable }).or_insert(id);
        if known != id {
            return known;
        }
        let mut classes = self.counted_classes(counted);
        classes.retain(|class| with_expendable || !self.classes[*class].is_expendable);
        self.topology.counters.push(Counter {
            key,
            scope,
            counts: Default::default(),
            has_subjects: !classes.is_empty(),
        });
        for class in classes {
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
            Counted::Selected { namespace, selector: Some(selector) } => {
                let index = profiles.index.get_or_insert_with(|| ClassIndex::new(classes));
                let mut found = index.candidates(classes, selector, Some(std::slice::from_ref(namespace)));
                found.retain(|id| {
                    let class = classes[*id].class;
                    class.namespace == *namespace && selector.matches(&class.labels)
                });
                found
            }
            Counted::MatchingAll(terms @ [first @ PodTerm { selector: Some(selector), .. }, ..]) => {
                let index = profiles.index.get_or_insert_with(|| ClassIndex::new(classes));
                let mut found = index.candidates(classes, selector, only_namespaces(first));
                found.retain(|id| terms.iter().all(|term| term_matches(cluster, term, classes[*id].class)));
                found
            }
            Counted::Replicas(namespace, owner) => {
                let replicas = profiles.replicas.get_or_insert_with(|| replicas_among(classes));
                replicas.get(&(namespace, owner)).cloned().unwrap_or_default()
            }
            Counted::Selected { .. } | Counted::MatchingAll(_) => Vec::new(),
            Counted::Owners(term) => profiles.repellers.as_ref().map(|all| all.owners(term)).unwrap_or_default(),
        }
    }
}

impl Profile<'_> {
    pub(crate) fn feature_refusal(&self, node: &SimNode) -> Option<Refusal> {
        if self.features.is_empty() {
            return None;
        }
        let missing = self.features.without(node.node.features?);
        (!missing.is_empty()).then(|| Refusal::NodeFeatures { missing: missing.into() })
    }
}

fn replicas_among<'a>(classes: &[Class<'a>]) -> HashMap<(&'a Name, &'a Owner), Vec<usize>> {
    let mut replicas: HashMap<_, Vec<usize>> = HashMap::default();
    for (id, &Class { class, replica_of, .. }) in classes.iter().enumerate() {
        if let Some(owner) = replica_of {
            replicas.entry((&class.namespace, owner)).or_default().push(id);
        }
    }
    replicas
}
