//! The real binary on a real control plane, against a fake of each cloud.

#[allow(dead_code)]
mod harness;
