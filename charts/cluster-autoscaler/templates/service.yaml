apiVersion: v1
kind: Service
metadata: {{- include "autoscaler.metadata" . | nindent 2 }}
spec:
  selector: {{- include "autoscaler.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8085, targetPort: http}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge (include "autoscaler.metadata" . | fromYaml) (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "autoscaler.selector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
