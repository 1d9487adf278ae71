use std::hash::{Hash, Hasher};

use model::{PodClass, ResourceClaimUse};

/// A hash that is the same in every process, for values that saved state refers to. It is FNV-1a.
pub(crate) fn fingerprint(value: impl Hash) -> u32 {
    struct Fnv(u32);
    impl Hasher for Fnv {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = bytes.iter().fold(self.0, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193));
        }
        fn finish(&self) -> u64 {
            self.0.into()
        }
    }
    let mut hasher = Fnv(0x811c_9dc5);
    value.hash(&mut hasher);
    hasher.0
}

/// Tells pods apart by the templates of their resource claims too. Pods without claims keep the fingerprints that
/// earlier releases saved.
pub(crate) fn with_claim_templates(plain: u32, class: &PodClass) -> u32 {
    class.resource_claims.iter().fold(plain, |so_far, used| match used {
        ResourceClaimUse::FromTemplate { template, .. } => fingerprint((so_far, template)),
        ResourceClaimUse::Named(_) => fingerprint(so_far),
    })
}

#[cfg(test)]
mod tests {
    use model::NodeRules;

    use super::fingerprint;

    #[test]
    fn plain_node_rules_keep_the_fingerprint_that_saved_state_has() {
        // No requirement, no terms, and no toleration.
        assert_eq!(fingerprint(NodeRules::default()), fingerprint((0_usize, 0_isize, 0_usize)));
    }
}
