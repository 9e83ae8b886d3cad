{{/* A cluster has one Allot, so names do not depend on the release. */}}

{{- define "allot.selector" -}}
app.kubernetes.io/name: allot
{{- end }}

{{- define "allot.standardLabels" -}}
{{ include "allot.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "allot.labels" -}}
{{ merge (include "allot.standardLabels" . | fromYaml) .Values.commonLabels | toYaml }}
{{- end }}

{{- define "allot.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "allot.labels" . | nindent 2 }}
{{- end }}

{{/* Takes an image's values and its default tag. A values file makes a float of a numeric tag. */}}
{{- define "allot.image" -}}
{{- $tag := .image.tag | default .defaultTag }}
{{- printf "%s:%v" .image.repository (kindIs "string" $tag | ternary $tag (int64 $tag)) | quote }}
{{- end }}

{{/* Managed clusters report versions such as v1.33.2-gke.100, and Argo CD passes v1.34. Neither is an image's tag. */}}
{{- define "allot.clusterVersion" -}}
{{- $version := regexFind "[0-9]+[.][0-9]+([.][0-9]+)?" .Capabilities.KubeVersion.Version | semver }}
{{- printf "v%d.%d.%d" $version.Major $version.Minor $version.Patch }}
{{- end }}

{{/* Takes the root context and a path behind one of the chart's symbolic links, which Flux's GitRepository drops. */}}
{{- define "allot.readLinkedFile" -}}
{{- (first .).Files.Get (last .) | required (printf "the chart lacks %s: its symbolic links were dropped, so install the output of helm package" (last .)) }}
{{- end }}

{{/* What `allot scheduler-config` prints, apart from the election. A test compares the two. */}}
{{- define "allot.stockSchedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {qps: 5000, burst: 5000}
leaderElection: {leaderElect: true, leaseDuration: 10s, renewDeadline: 7s, retryPeriod: 500ms}
parallelism: 2
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 1
profiles:
- schedulerName: allot
  percentageOfNodesToScore: 1
  plugins:
    postFilter: {disabled: [{name: DefaultPreemption}]}
    preScore: {disabled: [{name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}]}
    score: {disabled: [{name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}]}
extenders:
- urlPrefix: http://127.0.0.1:{{ .Values.ports.extender }}
  filterVerb: filter
  prioritizeVerb: prioritize
  preemptVerb: preempt
  bindVerb: bind
  weight: 1
  nodeCacheCapable: true
  httpTimeout: 30s
  ignorable: false
{{- end }}

{{- define "allot.schedulerConfig" -}}
{{ mergeOverwrite (include "allot.stockSchedulerConfig" . | fromYaml) .Values.scheduler.config | toYaml }}
{{- end }}
