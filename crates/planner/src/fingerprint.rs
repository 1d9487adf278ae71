use std::hash::{Hash, Hasher};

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
