# Three nodes that stay and two pods that stay pending, each for another reason.
nodeGroups:
  - {id: steady, max: 5, price: 1, nodeSelector: {pool: steady}}
  - id: spot
    max: 5
    price: 0.3
    template: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
  - {id: reserve, min: 1, max: 1, price: 0.5, nodeSelector: {pool: reserve}}
  - id: gpu
    max: 0
    price: 3
    template:
      allocatable: {cpu: 8, memory: 32Gi, pods: 110}
      taints: [{key: gpu, effect: NoSchedule}]
---
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: busy, labels: {pool: steady}}
    status: &size {allocatable: {cpu: 4, memory: 16Gi}}
  - metadata: {name: pinned, labels: {pool: steady}}
    status: *size
  - metadata: {name: spare, labels: {pool: reserve}}
    spec: {taints: [{key: reserve, effect: NoSchedule}]}
    status: *size
---
apiVersion: v1
kind: PodList
items:
  - metadata:
      name: cache-0
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cache, controller: true}]
    spec:
      nodeName: busy
      volumes: &scratch [{name: scratch, emptyDir: {}}]
      containers: &cache [{name: main, resources: {requests: {cpu: 3, memory: 12Gi}}}]
  - metadata:
      name: ledger-0
      namespace: bank
      annotations: &pinned {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: ledger, controller: true}]
    spec:
      nodeName: pinned
      containers: &ledger [{name: main, resources: {requests: {cpu: 1, memory: 4Gi}}}]
  - metadata: {name: wide}
    spec: {containers: [{name: main, resources: {requests: {cpu: 20}}}]}
  - metadata: {name: medium}
    spec: {containers: [{name: main, resources: {requests: {cpu: 6}}}]}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: cache, namespace: shop}
    spec: {replicas: 1, template: {spec: {volumes: *scratch, containers: *cache}}}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: ledger, namespace: bank}
    spec: {replicas: 1, template: {metadata: {annotations: *pinned}, spec: {containers: *ledger}}}
