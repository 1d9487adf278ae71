# Three zones, of which one has no node yet. A database keeps one replica in each zone, and the API is spread over them.
#
#   cluster-autoscaler simulate -f examples/scenarios/zones.yaml
nodeGroups:
  - id: zone-a
    max: 5
    price: 0.19
    nodeSelector: {topology.kubernetes.io/zone: a}
    template: &machine
      allocatable: {cpu: 3900m, memory: 15Gi, pods: 110}
  - id: zone-b
    max: 5
    price: 0.19
    nodeSelector: {topology.kubernetes.io/zone: b}
    template: *machine
  - id: zone-c
    max: 5
    price: 0.21
    nodeSelector: {topology.kubernetes.io/zone: c}
    template: *machine
---
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: a-1, labels: {topology.kubernetes.io/zone: a}}
    status: &machine {allocatable: {cpu: 3900m, memory: 15Gi}}
  - metadata: {name: b-1, labels: {topology.kubernetes.io/zone: b}}
    status: *machine
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: zonal
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
# It runs on every node, new ones included.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  template:
    spec:
      containers:
        - {name: logs, resources: {requests: {cpu: 200m, memory: 256Mi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  template:
    metadata:
      labels: {app: db}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
      containers:
        - {name: db, resources: {requests: {cpu: 2, memory: 8Gi}}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 6
  template:
    metadata:
      labels: {app: api}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          minDomains: 3
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: api}}
      containers:
        - {name: api, resources: {requests: {cpu: 750m, memory: 1Gi}}}
