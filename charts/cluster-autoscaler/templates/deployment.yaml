{{- $files := include "autoscaler.files" . }}
{{- if and (gt (int .Values.replicas) 1) (not (include "autoscaler.isOn" (list .Values.flags "leader-elect" true))) }}
{{- fail "with flags.leader-elect=false every replica would act: set replicas=1" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "autoscaler.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if not (include "autoscaler.isOn" (list .Values.flags "leader-elect" true)) }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "autoscaler.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "autoscaler.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/files" (sha256sum $files)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "autoscaler.serviceAccount" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: cluster-autoscaler
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "autoscaler.args" . | trim | nindent 12 }}
          env:
            {{- range $name, $value := .Values.env }}
            - {name: {{ quote $name }}, value: {{ include "autoscaler.text" $value | toJson }}}
            {{- end }}
            {{- range $name, $source := .Values.secretEnv }}
            - {name: {{ quote $name }}, valueFrom: {secretKeyRef: {{ toJson $source }}}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: http}
            timeoutSeconds: 5
          # Not the health check: a failing pod must stay in the Service, where its metrics are read.
          readinessProbe:
            tcpSocket: {port: http}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if $files }}
            - {name: files, mountPath: /etc/cluster-autoscaler, readOnly: true}
            {{- end }}
            {{- if .Values.cloudConfig.secretName }}
            - {name: cloud-config, mountPath: /etc/cloud-config, readOnly: true}
            {{- end }}
            {{- range $path, $_ := .Values.secretMounts }}
            - {name: secret-{{ sha256sum $path | trunc 8 }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- range .Values.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        {{- if $files }}
        - name: files
          configMap: {name: {{ include "autoscaler.name" . }}}
        {{- end }}
        {{- with .Values.cloudConfig.secretName }}
        - name: cloud-config
          secret:
            secretName: {{ quote . }}
            items: [{key: {{ quote $.Values.cloudConfig.secretKey }}, path: cloud-config}]
        {{- end }}
        {{- range $path, $secret := .Values.secretMounts }}
        - name: secret-{{ sha256sum $path | trunc 8 }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
