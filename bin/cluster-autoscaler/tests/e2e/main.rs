//! The real binary on a real control plane, against a fake of each cloud.

mod chart;
mod clusterapi;
mod commands;
mod externalgrpc;
mod harness;
mod kce;
mod magnum;
mod scaling_groups;
mod simulate;
mod tencentcloud;
#[cfg(test)]
mod vsphere;
