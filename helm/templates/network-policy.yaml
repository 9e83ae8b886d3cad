{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $replicas := list (dict "podSelector" (dict "matchLabels" (include "allot.selector" . | fromYaml))) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allot
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "allot.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  # A follower forwards to the leader's webhook port.
  - ports: [{port: {{ .Values.ports.webhook }}}]
    from: {{ toJson $replicas }}
  - ports: [{port: {{ .Values.ports.webhook }}}]
    {{- with $policy.apiServerPeers }}
    from: {{ toJson . }}
    {{- end }}
  - ports:
    - port: {{ .Values.ports.metrics }}
    {{- if not .Values.existingScheduler.enabled }}
    - port: {{ .Values.ports.scheduler }}
    {{- end }}
    {{- with $policy.metricsPeers }}
    from: {{ toJson . }}
    {{- end }}
  {{- if .Values.existingScheduler.enabled }}
  - ports: [{port: {{ .Values.ports.extender }}}]
    {{- with $policy.extenderPeers }}
    from: {{ toJson . }}
    {{- end }}
  {{- end }}
  egress:
  - ports: [{port: {{ .Values.ports.webhook }}}]
    to: {{ toJson $replicas }}
  - {{ empty $policy.apiServerPeers | ternary dict (dict "to" $policy.apiServerPeers) | toJson }}
{{- end }}
