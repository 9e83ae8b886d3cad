{{- define "allot.container" -}}
name: allot
image: {{ include "allot.image" (dict "image" .Values.image "defaultTag" .Chart.AppVersion) }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args:
- serve
- --namespace={{ .Release.Namespace }}
- {{ print "--topology=" .Values.topology | quote }}
- --log-level={{ .Values.logLevel }}
- --metrics-listen=:{{ .Values.ports.metrics }}
- --webhook-listen=:{{ .Values.ports.webhook }}
- --webhook-service=allot
- --webhook-secret=allot-webhook
- --lease=allot
- --lease-duration={{ .Values.leaseDuration }}
- --pod-name=$(POD_NAME)
- --pod-uid=$(POD_UID)
- --pod-address=$(POD_IP)
{{- if .Values.existingScheduler.enabled }}
- --extender-listen=:{{ .Values.ports.extender }}
- --extender-cert=/etc/allot/extender/tls.crt
- --extender-key=/etc/allot/extender/tls.key
- --extender-client-ca=/etc/allot/extender/ca.crt
{{- else }}
- --extender-listen=127.0.0.1:{{ .Values.ports.extender }}
- --scheduler-lease=$(POD_NAME)
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
env:
- {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
{{- range .Values.extraEnv }}
- {{ toJson . }}
{{- end }}
ports:
- {name: metrics, containerPort: {{ .Values.ports.metrics }}}
- {name: webhook, containerPort: {{ .Values.ports.webhook }}}
{{- if .Values.existingScheduler.enabled }}
- {name: extender, containerPort: {{ .Values.ports.extender }}}
{{- end }}
{{- if or .Values.existingScheduler.enabled .Values.extraVolumeMounts }}
volumeMounts:
{{- if .Values.existingScheduler.enabled }}
- {name: extender, mountPath: /etc/allot/extender, readOnly: true}
{{- end }}
{{- range .Values.extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end }}
startupProbe: {httpGet: {path: /readyz, port: {{ .Values.ports.metrics }}}, periodSeconds: 1, failureThreshold: 600}
readinessProbe: {httpGet: {path: /readyz, port: {{ .Values.ports.metrics }}}, periodSeconds: 2, timeoutSeconds: 2}
livenessProbe: {httpGet: {path: /healthz, port: {{ .Values.ports.metrics }}}, timeoutSeconds: 5}
resources: {{ toJson .Values.resources }}
securityContext: {{ toJson .Values.securityContext }}
{{- end }}

{{- define "allot.schedulerContainer" -}}
{{- $image := .Values.scheduler.image -}}
name: kube-scheduler
image: {{ include "allot.image" (dict "image" $image "defaultTag" (include "allot.clusterVersion" .)) }}
imagePullPolicy: {{ $image.pullPolicy | default "IfNotPresent" }}
command: [kube-scheduler]
args:
- --config=/etc/allot/scheduler/config.yaml
- --secure-port={{ .Values.ports.scheduler }}
- --authentication-skip-lookup=true
# Allot holds this Lease unless it is the leader.
- --leader-elect-resource-namespace={{ .Release.Namespace }}
- --leader-elect-resource-name=$(POD_NAME)
{{- range .Values.scheduler.extraArgs }}
- {{ quote . }}
{{- end }}
env:
- {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
{{- range .Values.scheduler.extraEnv }}
- {{ toJson . }}
{{- end }}
ports:
- {name: scheduler, containerPort: {{ .Values.ports.scheduler }}}
volumeMounts:
- {name: scheduler, mountPath: /etc/allot/scheduler, readOnly: true}
{{- range .Values.scheduler.extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- /* Kubernetes 1.30 has neither /readyz nor /livez. */}}
{{- $probe := dict "scheme" "HTTPS" "path" "/healthz" "port" .Values.ports.scheduler | toJson }}
startupProbe: {httpGet: {{ $probe }}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 600}
readinessProbe: {httpGet: {{ $probe }}, periodSeconds: 2, timeoutSeconds: 5}
livenessProbe: {httpGet: {{ $probe }}, timeoutSeconds: 5}
# Both containers keep running until the Service has stopped sending admission reviews here.
lifecycle: {preStop: {sleep: {seconds: 3}}}
resources: {{ toJson .Values.scheduler.resources }}
securityContext: {{ toJson .Values.securityContext }}
{{- end }}
