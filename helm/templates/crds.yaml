{{- /* Helm never upgrades what is in a chart's crds/ directory, so these are templates. */}}
{{- if .Values.crds.enabled }}
{{- $_ := include "allot.readLinkedFile" (list . "definitions/queues.yaml") }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $annotations := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $owner := dict "meta.helm.sh/release-name" $.Release.Name "meta.helm.sh/release-namespace" $.Release.Namespace }}
{{- $previousOwner := pick (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name | dig "metadata" "annotations" dict) "meta.helm.sh/release-name" "meta.helm.sh/release-namespace" }}
{{- /*
Helm rejects a CRD that an uninstalled release left behind, but checks no ownership of hooks. So that CRD is applied once
as a hook, which names the new owner. Helm 3 cannot apply a hook to an existing object. A release that still exists
stops the install before any hook, since it owns the ClusterRoles.
*/}}
{{- if and $previousOwner (not (deepEqual $previousOwner $owner)) (semverCompare ">=4.0.0-0" $.Capabilities.HelmVersion.Version) }}
{{- $annotations = merge $annotations $owner (dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "never") }}
{{- end }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $annotations "labels" (include "allot.labels" $ | fromYaml))) | toYaml }}
{{- end }}
{{- end }}
