//! Turns flags into the small settings of each crate, and refuses those that contradict each other.

mod capacity;
mod planning;
mod process;

use std::fmt::Display;

/// Flags that are well formed, but that cannot be obeyed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub fn flag(name: &str, value: impl Display, cause: impl Display) -> Self {
        Self(format!("--{name}={value}: {cause}"))
    }
}

/// Zero means no limit.
fn limit(count: u32) -> Option<u32> {
    (count > 0).then_some(count)
}

#[cfg(test)]
mod tests;
