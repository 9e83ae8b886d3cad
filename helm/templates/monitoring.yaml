{{- $labels := merge (include "allot.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: allot, namespace: {{ .Release.Namespace | quote }}, labels: {{ toJson $labels }}}
spec:
  selector:
    matchLabels: {{- include "allot.selector" . | nindent 6 }}
  endpoints:
  - port: metrics
    honorLabels: true # Otherwise Allot's own namespace would replace that of each reservation.
    authorization: {credentials: {name: allot-metrics-token, key: token}}
  {{- if not .Values.existingScheduler.enabled }}
  - port: scheduler
    scheme: https
    tlsConfig: {insecureSkipVerify: true} # kube-scheduler signs its own certificate at each start.
    authorization: {credentials: {name: allot-metrics-token, key: token}}
    relabelings:
    - {action: replace, targetLabel: job, replacement: allot-kube-scheduler}
  {{- end }}
---
# The scrape has its own account, so that it needs none of Prometheus's permissions, and sends no more privileged token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot-metrics
  {{- include "allot.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: allot-metrics-token
  {{- include "allot.metadata" . | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: allot-metrics}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: allot-metrics
  labels: {{- include "allot.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: allot-metrics-reader}
subjects:
- {kind: ServiceAccount, name: allot-metrics, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: allot, namespace: {{ .Release.Namespace | quote }}, labels: {{ toJson $labels }}}
spec: {{- include "allot.readLinkedFile" (list . "monitoring/alerts.yaml") | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: allot-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  allot.json: {{ include "allot.readLinkedFile" (list . "monitoring/dashboard.json") | quote }}
{{- end }}
