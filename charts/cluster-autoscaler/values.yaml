# providers/ holds a starting point for each cloud. No value takes a secret: name a Secret instead.

image:
  repository: cluster-autoscaler
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names of Secrets

# aws, clusterapi, externalgrpc, hetzner, kce, magnum, tencentcloud or vsphere
cloudProvider: ""

# Any other flag of docs/flags.md, without its dashes. A list repeats the flag. The role follows these.
flags: {}
#   nodes: ["1:10:workers"]
#   consolidation: true

# The file for --cloud-config: its content, as text or as YAML, or a Secret that holds it.
cloudConfig:
  # content: {address: "provider:8086"}
  secretName: ""
  secretKey: cloud-config

# The entries of the --node-groups file: bounds, prices and templates.
nodeGroups: []

# Room that is kept free for pods that have yet to come: see docs/capacity.md.
headroom: []
#   - {name: morning, replicas: 6, requests: {cpu: 1, memory: 1Gi}, during: [{days: Mon-Fri, hours: "08:45-11:00"}]}

# The priority expander's patterns by priority. They are read when flags.expander names `priority`.
priorities: {}
#   "20": [".*spot.*"]

env: {} # plain variables
secretEnv: {} # variables from Secrets, as in SECRET_KEY: {name: cloud-keys, key: key}
secretMounts: {} # folders from Secrets, as in /etc/grpc-client: grpc-client

# One replica acts, and the others stand by.
replicas: 1
# Lets one replica be evicted at a time.
podDisruptionBudget:
  enabled: true
resources:
  requests: {cpu: 100m, memory: 300Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}

# For a provider that runs as a sidecar, behind a socket.
extraContainers: []
extraVolumes: []
extraVolumeMounts: []

serviceAccount:
  create: true
  name: "" # the release's
  annotations: {}

rbac:
  create: true
  # For clusterapi with its objects in this cluster: their namespace. Empty grants access in all.
  clusterAPINamespace: ""

# Needs the Prometheus Operator's CRD.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The alerts of monitoring/alerts.yaml. They need that CRD too, and the series of the ServiceMonitor.
prometheusRule:
  enabled: false
  labels: {}

# monitoring/dashboard.json in a ConfigMap, with the label by which Grafana's sidecar finds it.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
