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
{{- if include "autoscaler.isOn" (list .Values.flags "enable-dynamic-resource-allocation" true) }}
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
{{- end }}
{{- include "autoscaler.capacityRules" . }}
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

{{- define "autoscaler.capacityRules" -}}
{{- $flags := .Values.flags }}
{{- $acts := include "autoscaler.acts" . }}
{{- $requests := include "autoscaler.isOn" (list $flags "enable-provisioning-requests" false) }}
{{- $fillsBuffers := include "autoscaler.isOn" (list $flags "capacity-buffer-controller-enabled" false) }}
{{- $buffers := or $fillsBuffers (include "autoscaler.isOn" (list $flags "capacity-buffer-pod-injection-enabled" false)) }}
{{- $quotas := include "autoscaler.isOn" (list $flags "capacity-quotas-enabled" false) }}
{{- if include "autoscaler.isOn" (list $flags "read-pod-groups" false) }}
- {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
{{- end }}
{{- if or $requests $buffers }}
- {apiGroups: [""], resources: [podtemplates], verbs: [list, watch]}
{{- end }}
{{- range $resource, $isOn := dict "provisioningrequests" $requests "capacitybuffers" $buffers "capacityquotas" $quotas }}
{{- if $isOn }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [{{ $resource }}], verbs: [get, list, watch]}
{{- if $acts }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [{{ $resource }}/status], verbs: [update]}
{{- end }}
{{- end }}
{{- end }}
{{- if and $acts $requests }}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [delete]}
{{- end }}
{{- if and $acts $fillsBuffers }}
- {apiGroups: [""], resources: [podtemplates], verbs: [get, create, update]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [get]}
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
{{- if include "autoscaler.isOn" (list $flags "capacity-buffer-pod-dry-run-enabled" true) }}
# Only dry runs are sent, but a role cannot say so.
- {apiGroups: [""], resources: [pods], verbs: [create]}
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
