{{- if (.Values.podDisruptionBudget).enabled }}
apiVersion: policy/{{ ternary "v1" "v1beta1" (semverCompare ">=1.21.0-0" .Capabilities.KubeVersion.Version) }}
kind: PodDisruptionBudget
metadata: {{- include "autoscaler.metadata" . | nindent 2 }}
spec:
  # Not minAvailable, with which an only replica would block every drain of its node.
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "autoscaler.selector" . | nindent 6 }}
{{- end }}
