# A large node that is nearly idle. Its pods fit on no other node, so only consolidation can save its price.
#
#   cluster-autoscaler simulate -f examples/scenarios/consolidation.yaml --consolidation
nodeGroups:
  - id: large
    max: 5
    price: 0.77
    nodeSelector: {pool: large}
  - id: small
    max: 10
    price: 0.10
    nodeSelector: {pool: small}
    template:
      allocatable: {cpu: 1900m, memory: 7Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: large-1, labels: {pool: large}}
status:
  allocatable: {cpu: 15900m, memory: 62Gi}
---
apiVersion: v1
kind: PodList
items:
  - metadata:
      name: wiki-1
      labels: {app: wiki}
      ownerReferences: &wiki [{apiVersion: apps/v1, kind: ReplicaSet, name: wiki, controller: true}]
    spec: &spec
      nodeName: large-1
      containers:
        - {name: wiki, resources: {requests: {cpu: 800m, memory: 3Gi}}}
  - metadata: {name: wiki-2, labels: {app: wiki}, ownerReferences: *wiki}
    spec: *spec
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: wiki}
spec: {replicas: 2}
---
# With `minAvailable: 2`, the node would stay.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: wiki}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: wiki}}
