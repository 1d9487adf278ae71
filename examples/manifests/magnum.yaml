# The autoscaler for a cluster of Magnum's Heat driver, with the names, role and flags that Magnum gives its own.
# If the cluster was made with auto_scaling_enabled=true, all this exists: change only the image.
# Otherwise fill in --cluster-name and --nodes, and create the two Secrets (docs/providers/magnum.md).
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cluster-autoscaler-account
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-autoscaler-role
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [""], resources: [pods/eviction, configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, update, patch]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get, update, patch, delete]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler]
    verbs: [get, update, patch, delete]
  - apiGroups: [""]
    resources: [pods, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cluster-autoscaler-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-autoscaler-role}
subjects:
  - {kind: ServiceAccount, name: cluster-autoscaler-account, namespace: kube-system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cluster-autoscaler
  namespace: kube-system
  labels: {app: cluster-autoscaler}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cluster-autoscaler}
  template:
    metadata:
      labels: {app: cluster-autoscaler}
    spec:
      serviceAccountName: cluster-autoscaler-account
      securityContext: {runAsUser: 1001}
      # On a control-plane node it keeps running when the workers go to zero.
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations:
        - operator: Exists
      containers:
        - name: cluster-autoscaler
          image: cluster-autoscaler:0.1.0
          command:
            - ./cluster-autoscaler
            - --alsologtostderr
            - --cloud-provider=magnum
            - --cluster-name=CLUSTER_UUID
            - --cloud-config=/config/cloud-config
            - --nodes=0:5:default-worker
            - --scale-down-unneeded-time=10m
            - --scale-down-delay-after-failure=3m
            - --scale-down-delay-after-add=10m
          ports:
            - {name: metrics, containerPort: 8085}
          resources:
            requests: {cpu: 100m, memory: 300Mi}
          volumeMounts:
            - {name: cloud-config, mountPath: /config, readOnly: true}
            - {name: ca-bundle, mountPath: /etc/kubernetes, readOnly: true}
      volumes:
        - name: cloud-config
          secret: {secretName: cluster-autoscaler-cloud-config}
        - name: ca-bundle
          secret: {secretName: ca-bundle}
