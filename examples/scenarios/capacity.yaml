# Headroom beside a ProvisioningRequest that is too large:
#   cluster-autoscaler simulate -f examples/scenarios/capacity.yaml --enable-provisioning-requests
nodeGroups:
  - {id: general, max: 5, price: 0.2, template: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}}
headroom:
  - {name: spare, replicas: 6, requests: {cpu: 1, memory: 1Gi}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: worker}
template:
  spec:
    containers: [{name: main, image: example.invalid/worker, resources: {requests: {cpu: 4}}}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: training}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets: [{podTemplateRef: {name: worker}, count: 8}]
