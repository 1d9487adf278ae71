//! Decides what to buy and what to remove.
#![allow(dead_code)]

mod config;
mod memory;
mod plan;
mod reasons;

pub use config::*;
pub use memory::{Answer, Memory};
use model::{Snapshot, Time};
pub use plan::*;
pub use reasons::*;

/// Makes a whole decision. The same arguments always give the same plan.
pub fn plan(_snapshot: &Snapshot, _memory: &mut Memory, _config: &Config, now: Time) -> Plan {
    Plan { time: now, ..Plan::default() }
}
