//! A Kubernetes cluster autoscaler.

fn main() {}
