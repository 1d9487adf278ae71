# See docs/providers/magnum.md.
cloudProvider: magnum
flags:
  cluster-name: CLUSTER_UUID
  nodes: ["0:5:default-worker"]
cloudConfig:
  secretName: cluster-autoscaler-cloud-config
# Only for a cloud config that names a ca-file.
secretMounts:
  /etc/kubernetes: ca-bundle
# On a control-plane node it keeps running when the workers go to zero.
nodeSelector: {node-role.kubernetes.io/control-plane: ""}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
  - {key: node-role.kubernetes.io/master, effect: NoSchedule}
