//! The real binary on a real control plane, against a fake of each cloud.

mod commands;
mod externalgrpc;
#[allow(dead_code)]
mod harness;
mod simulate;
