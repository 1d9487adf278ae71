{{- define "autoscaler.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "autoscaler.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "autoscaler.labels" -}}
{{ include "autoscaler.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "autoscaler.metadata" -}}
name: {{ include "autoscaler.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "autoscaler.labels" . | nindent 2 }}
{{- end }}

{{- define "autoscaler.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "autoscaler.name" .) | quote -}}
{{- end }}

{{- /* A value as text. Printing a large number would give 1e+06. */ -}}
{{- define "autoscaler.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end }}

{{- /* Not empty if a flag is true as Go reads it. Takes a list of the flags, the name and the default. */ -}}
{{- define "autoscaler.isOn" -}}
{{- if has (dig (index . 1) (index . 2) (index . 0) | toString) (list "1" "t" "T" "true" "TRUE" "True") }}on{{ end -}}
{{- end }}

{{- /* The files of the ConfigMap, as a YAML map. */ -}}
{{- define "autoscaler.files" -}}
{{- with .Values.cloudConfig.content }}
cloud-config: {{ ternary . (toYaml .) (kindIs "string" .) | toJson }}
{{- end }}
{{- if .Values.headroom }}
node-groups.yaml: {{ dict "nodeGroups" .Values.nodeGroups "headroom" .Values.headroom | toYaml | toJson }}
{{- else if .Values.nodeGroups }}
node-groups.yaml: {{ dict "nodeGroups" .Values.nodeGroups | toYaml | toJson }}
{{- end }}
{{- end }}

{{- define "autoscaler.args" -}}
{{- $values := .Values }}
{{- $own := dict "cloud-provider" $values.cloudProvider "namespace" .Release.Namespace "address" ":8085" }}
{{- if and $values.cloudConfig.secretName $values.cloudConfig.content }}
{{- fail "set cloudConfig.secretName or cloudConfig.content, not both" }}
{{- else if $values.cloudConfig.secretName }}
{{- $_ := set $own "cloud-config" "/etc/cloud-config/cloud-config" }}
{{- else if $values.cloudConfig.content }}
{{- $_ := set $own "cloud-config" "/etc/cluster-autoscaler/cloud-config" }}
{{- end }}
{{- if or $values.nodeGroups $values.headroom }}
{{- $_ := set $own "node-groups" "/etc/cluster-autoscaler/node-groups.yaml" }}
{{- end }}
{{- range $name, $value := $own }}
{{- if hasKey $values.flags $name }}
{{- fail (printf "remove flags.%s: the chart sets --%s=%s" $name $name $value) }}
{{- end }}
- {{ printf "--%s=%s" $name $value | toJson }}
{{- end }}
{{- range $name, $value := $values.flags }}
{{- range ternary $value (list $value) (kindIs "slice" $value) }}
- {{ printf "--%s=%s" $name (include "autoscaler.text" .) | toJson }}
{{- end }}
{{- end }}
{{- end }}
