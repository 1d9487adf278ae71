{{- with include "autoscaler.files" . }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "autoscaler.metadata" $ | nindent 2 }}
data: {{- trim . | nindent 2 }}
{{- end }}
{{- with .Values.priorities }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-expander
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "autoscaler.labels" $ | nindent 4 }}
data:
  priorities: |
    {{- range $priority, $patterns := . }}
    {{ $priority }}: {{ toJson $patterns }}
    {{- end }}
{{- end }}
