//! Would this pod fit this node, and if not, why?

mod refusal;

pub use refusal::{Refusal, Shortfall};
