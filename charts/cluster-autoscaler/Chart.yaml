apiVersion: v2
name: cluster-autoscaler
description: Adds nodes for pending pods and removes nodes that are not needed
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.19.0-0"
