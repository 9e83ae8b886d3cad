{{- $existing := .Values.existingScheduler }}
{{- include "allot.validateValues" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: allot
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  {{- if $existing.enabled }}
  # kube-scheduler calls one address, and that must be the leader's.
  replicas: {{ min 1 .Values.replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- else if .Values.hostNetwork }}
  replicas: {{ .Values.replicas }}
  # A surge pod would need one more node on which the ports are free.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- else }}
  replicas: {{ .Values.replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- end }}
  selector:
    matchLabels: {{- include "allot.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "allot.labels" . | fromYaml) .Values.podLabels | toJson }}
      {{- $own := dict "kubectl.kubernetes.io/default-container" "allot" "checksum/scheduler" (include "allot.schedulerConfig" . | sha256sum) }}
      annotations: {{ merge $own .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: allot
      priorityClassName: {{ .Values.priorityClassName | default "allot" | quote }}
      {{- range $field := list "nodeName" "schedulerName" "nodeSelector" "tolerations" "affinity" "imagePullSecrets" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "allot.selector" . | nindent 18 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
      {{- $selector := dict "matchLabels" (include "allot.selector" $ | fromYaml) }}
      {{- range . }}
      - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $selector) | toJson }}
      {{- end }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- if $existing.enabled }}
      containers:
      - {{ include "allot.container" . | indent 8 | trim }}
      volumes:
      - name: extender
        secret: {secretName: {{ required "existingScheduler needs tlsSecret" $existing.tlsSecret | quote }}}
      {{- else }}
      # As a sidecar, Allot starts before kube-scheduler, whose Lease it must acquire first, and stops after it.
      initContainers:
      - {{ include "allot.container" . | indent 8 | trim }}
        restartPolicy: Always
      containers:
      - {{ include "allot.schedulerContainer" . | indent 8 | trim }}
      volumes:
      - {name: scheduler, configMap: {name: allot-scheduler}}
      {{- end }}
      {{- range .Values.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
{{- if not $existing.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: allot-scheduler
  {{- include "allot.metadata" . | nindent 2 }}
data:
  config.yaml: | {{- include "allot.schedulerConfig" . | nindent 4 }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: allot
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "allot.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: allot
  labels: {{- include "allot.labels" . | nindent 4 }}
value: 1000000000
description: Allot's own pods, which must find room on a full cluster.
{{- end }}
