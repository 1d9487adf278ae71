{{- if (.Values.prometheusRule).enabled }}
{{- /* The Prometheus Operator names the job after the Service. */}}
{{- $own := printf "job=%q, namespace=%q" (include "autoscaler.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- merge (include "autoscaler.metadata" . | fromYaml) (dict "labels" (.Values.prometheusRule.labels | default dict)) | toYaml | nindent 2 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | replace `job="cluster-autoscaler"` $own | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "autoscaler.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "autoscaler.labels" . | fromYaml) (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  cluster-autoscaler.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
