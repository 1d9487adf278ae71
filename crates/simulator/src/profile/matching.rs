//! Finds the classes that a selector matches, and the terms that match a class, without comparing all pairs.

use foldhash::HashMap;
use model::{Cluster, Kind, Operator, PodClass, PodTerm, Requirement, Selector, well_known::NAMESPACE_NAME};

use crate::Class;

/// Requirements that only objects with one of a few given labels can meet.
fn anchors(selector: &Selector) -> impl Iterator<Item = &Requirement> {
    selector.0.iter().filter(|requirement| requirement.operator == Operator::In)
}

/// Whether the term picks namespaces by labels that the role may not read.
pub(super) fn doubts_namespaces(cluster: &Cluster, term: &PodTerm) -> bool {
    cluster.forbidden.contains(&Kind::Namespace)
        && term.namespace_selector.iter().flat_map(|selector| &selector.0).any(|r| &*r.key != NAMESPACE_NAME)
}

/// A namespace in doubt matches, which for anti-affinity is the cautious answer.
pub(super) fn term_matches(cluster: &Cluster, term: &PodTerm, class: &PodClass) -> bool {
    let selects_namespace = |selector: &Selector| match cluster.namespaces.get(&class.namespace) {
        Some(labels) => selector.matches(labels),
        None => {
            let label = |key: &str| (key == NAMESPACE_NAME).then_some(&*class.namespace);
            doubts_namespaces(cluster, term) || selector.0.iter().all(|r| r.admits(label(&r.key)))
        }
    };
    term.selector.as_ref().is_some_and(|selector| selector.matches(&class.labels))
        && (term.namespaces.contains(&class.namespace)
            || term.namespace_selector.as_ref().is_some_and(selects_namespace))
}

/// Classes by label key and value. A key is indexed when a selector first asks for it.
#[derive(Default)]
pub(super) struct ClassIndex<'a>(HashMap<&'a str, HashMap<&'a str, Vec<usize>>>);

impl<'a> ClassIndex<'a> {
    pub(super) fn selected(
        &mut self,
        classes: &[Class<'a>],
        selector: Option<&'a Selector>,
        also: impl Fn(&PodClass) -> bool,
    ) -> Vec<usize> {
        let Some(selector) = selector else { return Vec::new() };
        for anchor in anchors(selector) {
            self.0.entry(&anchor.key).or_insert_with(|| {
                let mut by_value: HashMap<&str, Vec<usize>> = HashMap::default();
                for (id, class) in classes.iter().enumerate() {
                    class
                        .class
                        .labels
                        .get(&anchor.key)
                        .into_iter()
                        .for_each(|v| by_value.entry(v).or_default().push(id));
                }
                by_value
            });
        }
        let lists =
            |anchor: &'a Requirement| anchor.values.iter().filter_map(|value| self.0[&*anchor.key].get(&**value));
        let mut found: Vec<usize> =
            match anchors(selector).min_by_key(|anchor| lists(anchor).map(Vec::len).sum::<usize>()) {
                Some(anchor) => lists(anchor).flatten().copied().collect(),
                None => (0..classes.len()).collect(),
            };
        found.sort_unstable();
        found.dedup();
        found.retain(|id| also(classes[*id].class) && selector.matches(&classes[*id].class.labels));
        found
    }
}

/// Every anti-affinity term of any pod, with the classes that have it.
#[derive(Default)]
pub(super) struct Repellers<'a> {
    terms: Vec<(&'a PodTerm, Vec<usize>)>,
    by_anchor: HashMap<(&'a str, &'a str), Vec<usize>>,
    unanchored: Vec<usize>,
}

impl<'a> Repellers<'a> {
    pub(super) fn new(classes: &[Class<'a>]) -> Self {
        let mut all = Self::default();
        let mut ids: HashMap<&PodTerm, usize> = HashMap::default();
        for (owner, class) in classes.iter().enumerate() {
            for term in &class.class.anti_affinity {
                let id = *ids.entry(term).or_insert_with(|| all.add(term));
                if all.terms[id].1.last() != Some(&owner) {
                    all.terms[id].1.push(owner);
                }
            }
        }
        all
    }

    fn add(&mut self, term: &'a PodTerm) -> usize {
        let id = self.terms.len();
        self.terms.push((term, Vec::new()));
        let Some(selector) = &term.selector else { return id };
        let labels = |anchor: &'a Requirement| anchor.values.iter().map(|value| (&*anchor.key, &**value));
        let crowd = |anchor: &&'a Requirement| {
            labels(anchor).filter_map(|l| self.by_anchor.get(&l)).map(Vec::len).sum::<usize>()
        };
        match anchors(selector).min_by_key(crowd) {
            Some(anchor) => labels(anchor).for_each(|label| self.by_anchor.entry(label).or_default().push(id)),
            None => self.unanchored.push(id),
        }
        id
    }

    pub(super) fn against(&self, cluster: &Cluster, class: &'a PodClass) -> Vec<(usize, &'a PodTerm)> {
        let anchored = class.labels.iter().filter_map(|(key, value)| self.by_anchor.get(&(&**key, &**value))).flatten();
        let terms = anchored.chain(&self.unanchored).map(|&id| (id, self.terms[id].0));
        let mut terms: Vec<_> = terms.filter(|(_, term)| term_matches(cluster, term, class)).collect();
        // A selector may list a value twice.
        terms.dedup_by_key(|(id, _)| *id);
        terms
    }

    pub(super) fn owners(&self, term: usize) -> Vec<usize> {
        self.terms[term].1.clone()
    }
}
