use std::{hash::Hash, sync::Arc};

use foldhash::HashSet;

use crate::{ClaimSpec, Name, NodeRules, PodClass, PodPolicy, Resources};

/// Makes equal values share one allocation.
#[derive(Debug, Default)]
pub struct Interner {
    names: HashSet<Name>,
    pub(crate) resources: Pool<Resources>,
    pub(crate) node_rules: Pool<NodeRules>,
    pub(crate) classes: Pool<PodClass>,
    pub(crate) policies: Pool<PodPolicy>,
    pub(crate) claim_specs: Pool<ClaimSpec>,
    size_after_sweep: usize,
}

impl Interner {
    pub fn name(&mut self, text: &str) -> Name {
        self.names.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.names.insert(name.clone());
            name
        })
    }

    /// How many values are held.
    pub fn size(&self) -> usize {
        self.names.len()
            + self.resources.0.len()
            + self.node_rules.0.len()
            + self.classes.0.len()
            + self.policies.0.len()
            + self.claim_specs.0.len()
    }

    /// Drops values that nothing uses any more, once enough may have gathered to be worth a pass.
    pub(crate) fn sweep_if_grown(&mut self) {
        if self.size() < self.size_after_sweep + self.size_after_sweep / 4 + 1024 {
            return;
        }
        // Holders go before what they hold.
        self.classes.sweep();
        self.policies.sweep();
        self.claim_specs.sweep();
        self.node_rules.sweep();
        self.resources.sweep();
        self.names.retain(|name| Arc::strong_count(name) > 1);
        self.size_after_sweep = self.size();
    }
}

#[derive(Debug)]
pub(crate) struct Pool<T>(HashSet<Arc<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(HashSet::default())
    }
}

impl<T: Eq + Hash> Pool<T> {
    pub(crate) fn share(&mut self, value: T) -> Arc<T> {
        self.0.get(&value).cloned().unwrap_or_else(|| {
            let shared = Arc::new(value);
            self.0.insert(shared.clone());
            shared
        })
    }

    fn sweep(&mut self) {
        self.0.retain(|value| Arc::strong_count(value) > 1);
    }
}
