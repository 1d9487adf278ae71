# The autoscaler on vSphere, for a kubeadm cluster. See docs/providers/vsphere.md.
#
# Edit the ConfigMap, and create the Secret:
#
#   kubectl -n kube-system create secret generic cluster-autoscaler-vsphere \
#     --from-literal=user=autoscaler@vsphere.local --from-file=password=./password \
#     --from-literal=join-token="$(kubeadm token create --ttl 0)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-cloud-config
  namespace: kube-system
data:
  cloud-config: |
    cluster: prod
    vcenter:
      url: https://vcenter.example.com/sdk
      thumbprint: "2C:11:ED:D7:13:87:7D:B5:74:18:B8:1C:42:C2:56:1F:0D:B9:5B:B9"
    join:
      distribution: kubeadm
      server: 10.0.0.10:6443
      # As `kubeadm token create --print-join-command` shows it.
      caCertHash: sha256:0000000000000000000000000000000000000000000000000000000000000000
    groups:
      - id: workers
        max: 10
        template: ubuntu-24.04-kubeadm
        resourcePool: Cluster1/Resources
        cpus: 4
        memory: 16Gi
        disk: 80Gi
        labels:
          node-role.kubernetes.io/worker: ""
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cluster-autoscaler
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-autoscaler
rules:
  - apiGroups: [""]
    resources: [nodes]
    # delete is for the Node of a destroyed VM, where no cloud controller removes it.
    verbs: [get, list, watch, update, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cluster-autoscaler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-autoscaler}
subjects:
  - {kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cluster-autoscaler
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cluster-autoscaler
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-autoscaler}
subjects:
  - {kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cluster-autoscaler
  namespace: kube-system
spec:
  replicas: 1
  selector:
    matchLabels: {app: cluster-autoscaler}
  template:
    metadata:
      labels: {app: cluster-autoscaler}
    spec:
      serviceAccountName: cluster-autoscaler
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cluster-autoscaler
          image: cluster-autoscaler:0.1.0
          args:
            - --cloud-provider=vsphere
            - --cloud-config=/etc/cluster-autoscaler/cloud-config
          env:
            - name: VSPHERE_USER
              valueFrom:
                secretKeyRef: {name: cluster-autoscaler-vsphere, key: user}
            - name: VSPHERE_PASSWORD
              valueFrom:
                secretKeyRef: {name: cluster-autoscaler-vsphere, key: password}
            - name: VSPHERE_JOIN_TOKEN
              valueFrom:
                secretKeyRef: {name: cluster-autoscaler-vsphere, key: join-token}
          ports:
            - {name: http, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: http}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cloud-config, mountPath: /etc/cluster-autoscaler, readOnly: true}
      volumes:
        - name: cloud-config
          configMap: {name: cluster-autoscaler-cloud-config}
