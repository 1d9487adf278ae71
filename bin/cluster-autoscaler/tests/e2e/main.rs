//! The real binary on a real control plane, against a fake of each cloud.

mod commands;
#[allow(dead_code)]
mod harness;
