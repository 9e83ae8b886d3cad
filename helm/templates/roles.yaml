apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-viewer
  labels:
    {{- include "allot.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [allot.dev], resources: [queues, nodelabels, reservations], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-booker
  labels:
    {{- include "allot.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [allot.dev]
  resources: [reservations]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-metrics-reader
  labels: {{- include "allot.labels" . | nindent 4 }}
rules:
# Access to /metrics also grants the status page.
- {nonResourceURLs: [/metrics, /v1/headroom], verbs: [get]}
