//! The real binary on a real control plane, against a fake of each cloud.

mod aws;
mod capacity;
mod chart;
mod clusterapi;
mod commands;
mod credentials;
mod devices;
mod externalgrpc;
mod grpc_expander;
mod harness;
#[cfg(test)]
mod hetzner;
mod kce;
mod kueue;
mod magnum;
mod monitoring;
mod published_roles;
mod real_programs;
mod runbook;
mod scaling_groups;
mod scheduler_config;
mod simulate;
mod tencentcloud;
#[cfg(test)]
mod vsphere;
