apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot
  {{- include "allot.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot
  labels: {{- include "allot.labels" . | nindent 4 }}
rules:
# A victim is deleted when its disruption budget still blocks the eviction after maxReclaimDelay.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods/binding, pods/eviction, events], verbs: [create]}
# Reserved nodes are annotated, so that autoscalers keep them.
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [allot.dev], resources: [queues, nodelabels, reservations], verbs: [get, list, watch]}
# For the finalizer that keeps a deleted queue until it has drained.
- {apiGroups: [allot.dev], resources: [queues], verbs: [patch]}
- {apiGroups: [allot.dev], resources: [queues/status, nodelabels/status, reservations/status], verbs: [patch]}
# An annotation keeps a copy of the status, which a restore from a backup would drop.
- {apiGroups: [allot.dev], resources: [reservations], verbs: [patch]}
# For clients of the metrics port.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  resourceNames: [allot, allot-unqueued, zz-allot, allot-leader]
  verbs: [get, create, patch]
{{- $roles := list "allot" }}
{{- if not .Values.existingScheduler.enabled }}
{{- /* The cluster's own roles for kube-scheduler follow what its version needs. */}}
{{- $roles = concat $roles (list "system:kube-scheduler" "system:volume-scheduler") }}
{{- end }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ replace "system:" "allot-as-" . }}
  labels: {{- include "allot.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote . }}}
subjects:
- {kind: ServiceAccount, name: allot, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allot
  {{- include "allot.metadata" . | nindent 2 }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, patch]}
- {apiGroups: [""], resources: [secrets], resourceNames: [allot-webhook], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot
  {{- include "allot.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: allot}
subjects:
- {kind: ServiceAccount, name: allot, namespace: {{ .Release.Namespace | quote }}}
