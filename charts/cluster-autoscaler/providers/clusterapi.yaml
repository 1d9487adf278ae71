# See docs/providers/clusterapi.md. This is for a cluster that holds its own Cluster API objects. If another cluster
# holds them, put a kubeconfig for that one into a Secret and name it in cloudConfig.secretName.
cloudProvider: clusterapi
flags:
  node-group-auto-discovery: clusterapi:namespace=default,clusterName=CLUSTER_NAME
rbac:
  clusterAPINamespace: default
