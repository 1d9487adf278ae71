# See docs/providers/vsphere.md. Add --set-file cloudConfig.content=FILE, with a file like
# examples/vsphere/cloud-config.yaml.
cloudProvider: vsphere
secretEnv:
  VSPHERE_USER: {name: cluster-autoscaler-vsphere, key: user}
  VSPHERE_PASSWORD: {name: cluster-autoscaler-vsphere, key: password}
  VSPHERE_JOIN_TOKEN: {name: cluster-autoscaler-vsphere, key: join-token}
