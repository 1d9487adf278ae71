# A small shop on four nodes, just as a sale begins.
#
#   cluster-autoscaler simulate -f examples/scenarios/shop.yaml
#
# The first document says what can be bought. The others are ordinary Kubernetes objects.
nodeGroups:
  - id: general
    min: 1
    max: 10
    price: 0.19 # per node and hour
    nodeSelector: {pool: general}
    template:
      allocatable: {cpu: 3900m, memory: 15Gi, pods: 110}
  - id: highmem
    max: 4
    price: 0.50
    nodeSelector: {pool: highmem}
    template:
      allocatable: {cpu: 7900m, memory: 62Gi, pods: 110}
  - id: batch
    max: 5
    price: 0.34
    nodeSelector: {pool: batch}
    template:
      allocatable: {cpu: 7900m, memory: 15Gi, pods: 110}
      taints:
        - {key: batch, effect: NoSchedule}
---
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: general-1, labels: {pool: general}}
    status: &general {allocatable: {cpu: 3900m, memory: 15Gi}}
  - metadata: {name: general-2, labels: {pool: general}}
    status: *general
  - metadata: {name: batch-1, labels: {pool: batch}}
    spec: &batch-only {taints: [{key: batch, effect: NoSchedule}]}
    status: &batch {allocatable: {cpu: 7900m, memory: 15Gi}}
  - metadata: {name: batch-2, labels: {pool: batch}}
    spec: *batch-only
    status: *batch
---
# What runs now. Last night's jobs have left batch-1 empty, and one of them still runs on batch-2.
apiVersion: v1
kind: PodList
items:
  - metadata: {name: web-1, ownerReferences: &web [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}
    spec:
      nodeName: general-1
      containers: &web-containers
        - {name: web, resources: {requests: {cpu: 1800m, memory: 2Gi}}}
  - metadata: {name: web-2, ownerReferences: *web}
    spec: {nodeName: general-1, containers: *web-containers}
  - metadata: {name: web-3, ownerReferences: *web}
    spec: {nodeName: general-2, containers: *web-containers}
  - metadata:
      name: invoices
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: invoices, controller: true}]
    spec:
      nodeName: batch-2
      tolerations: [{key: batch, operator: Exists}]
      containers:
        - {name: invoices, resources: {requests: {cpu: 500m, memory: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: invoices}
spec: {parallelism: 1}
---
# The sale needs eight more web pods, and a search index.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 11
  template:
    spec:
      containers:
        - {name: web, resources: {requests: {cpu: 1800m, memory: 2Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: search}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - {name: search, resources: {requests: {cpu: 2, memory: 48Gi}}}
---
# No group has a GPU.
apiVersion: v1
kind: Pod
metadata: {name: recommender}
spec:
  containers:
    - {name: train, resources: {limits: {cpu: 2, memory: 8Gi, nvidia.com/gpu: 1}}}
