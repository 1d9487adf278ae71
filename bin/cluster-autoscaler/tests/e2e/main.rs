//! The real binary on a real control plane, against a fake of each cloud.

mod commands;
mod externalgrpc;
mod harness;
mod simulate;
