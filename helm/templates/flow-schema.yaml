{{- if .Values.flowSchema.enabled }}
# Otherwise Lease renewals share one flow with the account's bindings, and queue behind them under overload.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: allot-leader-election
  labels: {{- include "allot.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200 # That of the built-in workload-leader-election.
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {name: allot, namespace: {{ .Release.Namespace | quote }}}}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: [{{ .Release.Namespace | quote }}]
      verbs: [get, create, update, patch]
{{- end }}
