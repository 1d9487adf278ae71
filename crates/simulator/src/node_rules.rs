//! Taints, selectors and node affinity, judged once for each pair of a rule set and a class of nodes.

use foldhash::{HashMap, HashMapExt, HashSet};
use model::{
    Effect, NodeRules, NodeTerm, Operator, OptionalFilter, Requirement, SchedulerProfile, Taint,
    well_known::{DELETION_TAINT, UNSCHEDULABLE_TAINT},
};

use crate::{Class, Refusal, SimNode};

const SELECTED: u8 = 1;
const TAINTS_TOLERATED: u8 = 2;
/// The two above are about the pod's own rules, which spread reads. This one is its scheduler's verdict.
const ADMITTED: u8 = 4;

#[derive(Default)]
pub(crate) struct Verdicts<'a> {
    /// One node of each class. Nodes of a class agree in their taints, and in every label that some rule reads.
    samples: Vec<SimNode<'a>>,
    /// These labels would make each node a class of its own.
    node_naming_keys: Vec<&'a str>,
    judged: Vec<Judged<'a>>,
    /// With the name of the scheduler.
    by_rules: HashMap<(&'a NodeRules, &'a str), usize>,
    /// Rule sets that judge every class alike share an audience: a verdict for each class.
    audiences: Vec<Vec<u8>>,
    by_verdicts: HashMap<Vec<u8>, usize>,
}

struct Judged<'a> {
    rules: &'a NodeRules,
    scheduler: &'a SchedulerProfile,
    audience: usize,
    /// It reads a node's name, so whether it selects a node is judged node by node.
    reads_names: bool,
}

fn is_cordoned_off(rules: &NodeRules, scheduler: &SchedulerProfile, node: &SimNode) -> bool {
    node.node.unschedulable
        && scheduler.applies(OptionalFilter::NodeUnschedulable)
        && !rules.tolerates(UNSCHEDULABLE_TAINT, "", Effect::NoSchedule)
}

/// A requirement of the first term that the node does not meet.
fn unmet_in<'t>(terms: Option<&'t [NodeTerm]>, node: &SimNode) -> Option<&'t Requirement> {
    let first = terms?.first()?;
    (first.labels.0.iter().find(|requirement| !requirement.admits(node.label(&requirement.key))))
        .or_else(|| first.name.iter().find(|requirement| !requirement.admits(Some(node.name()))))
}

impl<'a> Verdicts<'a> {
    /// Sets each node's class.
    pub(crate) fn new<'n>(
        classes: &[Class<'a>],
        schedulers: &'a [SchedulerProfile],
        node_naming_keys: &[&'a str],
        nodes: impl Iterator<Item = &'n mut SimNode<'a>>,
    ) -> Self
    where
        'a: 'n,
    {
        let mut seen = HashSet::default();
        let distinct =
            classes.iter().map(|class| &*class.class.node_rules).filter(|rules| seen.insert(&raw const **rules));
        let added = schedulers.iter().flat_map(SchedulerProfile::label_requirements);
        let mut keys: HashSet<&str> = distinct
            .flat_map(NodeRules::label_requirements)
            .chain(added)
            .map(|requirement| &*requirement.key)
            .collect();
        keys.retain(|key| !node_naming_keys.contains(key));

        let mut samples = Vec::new();
        let mut known = HashMap::new();
        for node in nodes {
            let labels: Vec<_> = node.node.labels.pairs().filter(|(key, _)| keys.contains(key)).collect();
            let taints: Vec<&Taint> = node.node.taints.iter().filter(|taint| taint.is_hard()).collect();
            node.class = *known.entry((labels, taints, node.node.unschedulable)).or_insert_with(|| {
                samples.push(SimNode { pods: Vec::new(), nominated: Vec::new(), ..*node });
                samples.len() - 1
            });
        }
        Self { samples, node_naming_keys: node_naming_keys.to_vec(), ..Self::default() }
    }

    pub(crate) fn judge(&mut self, rules: &'a NodeRules, scheduler: &'a SchedulerProfile) -> usize {
        if let Some(&id) = self.by_rules.get(&(rules, &*scheduler.name)) {
            return id;
        }
        let reads_names = (rules.label_requirements().chain(scheduler.label_requirements()))
            .any(|requirement| self.node_naming_keys.contains(&&*requirement.key))
            || rules.terms.iter().chain(&scheduler.added_terms).flatten().any(|term| !term.name.is_empty());
        let verdict = |node: &SimNode| {
            let selected = reads_names || rules.selects(node.name(), |key| node.label(key));
            let tolerated = rules.untolerated(&node.node.taints).is_none();
            let admitted = selected
                && (reads_names || scheduler.selects(node.name(), |key| node.label(key)))
                && (tolerated || scheduler.untolerated(rules, &node.node.taints).is_none())
                && !is_cordoned_off(rules, scheduler, node);
            u8::from(selected) * SELECTED + u8::from(tolerated) * TAINTS_TOLERATED + u8::from(admitted) * ADMITTED
        };
        let verdicts: Vec<u8> = self.samples.iter().map(verdict).collect();
        let audience = *self.by_verdicts.entry(verdicts).or_insert_with_key(|verdicts| {
            self.audiences.push(verdicts.clone());
            self.audiences.len() - 1
        });
        self.judged.push(Judged { rules, scheduler, audience, reads_names });
        self.by_rules.insert((rules, &scheduler.name), self.judged.len() - 1);
        self.judged.len() - 1
    }

    pub(crate) fn audience(&self, rules: usize) -> usize {
        self.judged[rules].audience
    }

    /// `false` only if no rule set of this audience admits the node.
    pub(crate) fn audience_admits(&self, audience: usize, node: &SimNode) -> bool {
        self.audiences[audience][node.class] & ADMITTED != 0
    }

    pub(crate) fn admits(&self, rules: usize, node: &SimNode) -> bool {
        let Judged { scheduler, audience, reads_names, .. } = &self.judged[rules];
        self.audience_admits(*audience, node)
            && (!reads_names || (self.selects(rules, node) && scheduler.selects(node.name(), |key| node.label(key))))
    }

    pub(crate) fn selects(&self, rules: usize, node: &SimNode) -> bool {
        match &self.judged[rules] {
            Judged { rules, reads_names: true, .. } => rules.selects(node.name(), |key| node.label(key)),
            Judged { audience, .. } => self.audiences[*audience][node.class] & SELECTED != 0,
        }
    }

    pub(crate) fn tolerates_taints(&self, rules: usize, node: &SimNode) -> bool {
        let Judged { rules, audience, .. } = &self.judged[rules];
        self.audiences[*audience][node.class] & TAINTS_TOLERATED != 0
            && (!node.doomed || rules.tolerates(DELETION_TAINT, "", Effect::NoSchedule))
    }

    pub(crate) fn refusal(&self, id: usize, node: &SimNode) -> Option<Refusal> {
        let Judged { rules, scheduler, .. } = &self.judged[id];
        if is_cordoned_off(rules, scheduler, node) {
            return Some(Refusal::Cordoned);
        }
        if let Some(taint) = scheduler.untolerated(rules, &node.node.taints) {
            return Some(Refusal::Taint { taint: taint.clone() });
        }
        if !scheduler.selects(node.name(), |key| node.label(key)) {
            return Some(Refusal::AddedAffinity { unmet: unmet_in(scheduler.added_terms.as_deref(), node).cloned() });
        }
        (!self.selects(id, node)).then(|| {
            let unmet = rules.selector.0.iter().find(|requirement| !requirement.admits(node.label(&requirement.key)));
            Refusal::NodeAffinity { unmet: unmet.or_else(|| unmet_in(rules.terms.as_deref(), node)).cloned() }
        })
    }
}

/// Whether every term asks for two different node names at once.
pub(crate) fn terms_conflict(rules: &NodeRules) -> bool {
    let conflicts = |term: &NodeTerm| {
        let mut names = term.name.iter().filter(|requirement| requirement.operator == Operator::In);
        names.next().is_some_and(|first| names.any(|other| other.values != first.values))
    };
    rules.terms.as_ref().is_some_and(|terms| !terms.is_empty() && terms.iter().all(conflicts))
}
