{{- if .Values.rbac.create }}
{{- $name := include "autoscaler.name" . }}
{{- /* Names outside the release's namespace hold that namespace, so that two releases do not clash. */}}
{{- $wide := printf "%s:%s" .Release.Namespace $name }}
{{- $roles := list
  (dict "name" $wide "namespace" "" "rules" (include "autoscaler.clusterRules" .))
  (dict "name" $name "namespace" .Release.Namespace "rules" (include "autoscaler.namespaceRules" .))
  (dict "name" (printf "%s:clusterapi" $wide) "namespace" .Values.rbac.clusterAPINamespace "rules" (include "autoscaler.clusterAPIRules" .))
}}
{{- range $roles }}
{{- if .rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "autoscaler.labels" $ | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "autoscaler.serviceAccount" $ }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
