{{- /* The least that the chosen provider and flags need. A dry run only reads. */ -}}

{{- define "autoscaler.acts" -}}
{{- if not (include "autoscaler.isOn" (list .Values.flags "dry-run" false)) }}yes{{ end -}}
{{- end }}

{{- define "autoscaler.clusterRules" -}}
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers]
  verbs: [list, watch]
- {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
{{- if include "autoscaler.acts" . }}
- {apiGroups: [""], resources: [nodes], verbs: [get, update]}
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- if include "autoscaler.isOn" (list .Values.flags "steer-pods" false) }}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
{{- end }}
{{- if include "autoscaler.isOn" (list .Values.flags "surge-before-evict" false) }}
- {apiGroups: [apps], resources: [deployments], verbs: [get, update]}
{{- end }}
{{- if has .Values.cloudProvider (list "kce" "vsphere") }}
# Nothing else removes the Node of a deleted machine there.
- {apiGroups: [""], resources: [nodes], verbs: [delete]}
{{- end }}
{{- end }}
{{- end }}

{{- define "autoscaler.namespaceRules" -}}
{{- $flags := .Values.flags }}
{{- if contains "priority" (get $flags "expander" | toString) }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-priority-expander]
  verbs: [get, list, watch]
{{- end }}
{{- if and (include "autoscaler.acts" .) (include "autoscaler.isOn" (list $flags "write-status-configmap" true)) }}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ dig "status-config-map-name" "cluster-autoscaler-status" $flags | quote }}]
  verbs: [get, update]
{{- end }}
{{- if and (include "autoscaler.acts" .) (include "autoscaler.isOn" (list $flags "leader-elect" true)) }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ dig "leader-elect-resource-name" "cluster-autoscaler" $flags | quote }}]
  verbs: [get, update]
{{- end }}
{{- end }}

{{- /* With a cloud config, the Cluster API objects are in the cluster that it names. */ -}}
{{- define "autoscaler.clusterAPIRules" -}}
{{- $elsewhere := or .Values.cloudConfig.secretName .Values.cloudConfig.content (hasKey .Values.flags "cloud-config") }}
{{- if and (eq .Values.cloudProvider "clusterapi") (not $elsewhere) }}
{{- $group := dig "CAPI_GROUP" "cluster.x-k8s.io" .Values.env | quote }}
- {apiGroups: [{{ $group }}], resources: [machinedeployments, machinepools, machines, machinesets], verbs: [list]}
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [list]}
{{- if include "autoscaler.acts" . }}
- {apiGroups: [{{ $group }}], resources: [machines], verbs: [get, update]}
- apiGroups: [{{ $group }}]
  resources: [machinedeployments/scale, machinepools/scale, machinesets/scale]
  verbs: [update]
{{- end }}
{{- end }}
{{- end }}
