# --cloud-config for --cloud-provider=vsphere. docs/providers/vsphere.md describes every key.
# The account and the join token come from VSPHERE_USER, VSPHERE_PASSWORD and VSPHERE_JOIN_TOKEN.
cluster: prod
vcenter:
  url: https://vcenter.example.com/sdk
  datacenter: DC1
  thumbprint: "2C:11:ED:D7:13:87:7D:B5:74:18:B8:1C:42:C2:56:1F:0D:B9:5B:B9"
join:
  distribution: rke2
  server: 10.0.0.10:9345
cloudInit:
  timezone: Etc/UTC
groups:
  - id: general
    max: 20
    template: ubuntu-24.04-rke2
    folder: kubernetes/prod
    resourcePool: Cluster1/Resources/kubernetes
    datastore: vsanDatastore
    cpus: 4
    memory: 16Gi
    disk: 80Gi
    labels:
      node-role.kubernetes.io/worker: "true"

  - id: batch
    max: 10
    template: ubuntu-24.04-rke2
    linked: true
    folder: kubernetes/prod
    resourcePool: Cluster1/Resources/kubernetes
    cpus: 16
    memory: 32Gi
    disk: 40Gi
    reserved: {cpu: 200m, memory: 2Gi}
    taints: ["dedicated=batch:NoSchedule"]
    networks:
      - portGroup: Kubernetes
        addresses: 10.0.0.100-10.0.0.119/24
        gateway: 10.0.0.1
    nameservers: [10.0.0.2]
    options:
      scaleDownUnneededTime: 2m
