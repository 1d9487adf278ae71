# Spot with on-demand, as docs/spot.md describes it. Each pod fills a node.
#
#   cluster-autoscaler simulate -f examples/scenarios/spot.yaml
nodeGroups:
  - id: on-demand
    max: 20
    price: 0.19
    template:
      allocatable: &size {cpu: 3900m, memory: 15Gi, pods: 110}
      labels: {capacity-type: on-demand}
  - id: spot
    max: 20
    price: 0.06
    template:
      allocatable: *size
      labels: {capacity-type: spot}
---
# It runs wherever is cheapest.
apiVersion: apps/v1
kind: Deployment
metadata: {name: workers}
spec:
  replicas: 5
  template:
    spec:
      containers:
        - {name: worker, resources: {requests: {cpu: 3, memory: 4Gi}}}
---
# It must not be interrupted.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: database}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {capacity-type: on-demand}
      containers:
        - {name: database, resources: {requests: {cpu: 3, memory: 12Gi}}}
---
# Half of it outlives the loss of all spot machines.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
        - topologyKey: capacity-type
          maxSkew: 1
          minDomains: 2
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
      containers:
        - {name: web, resources: {requests: {cpu: 3, memory: 4Gi}}}
