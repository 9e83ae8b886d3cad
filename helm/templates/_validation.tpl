{{/* The rules that values.schema.json cannot express. Without them, Helm would report success while the pods crash. */}}
{{- define "allot.validateValues" -}}
{{- include "allot.validateTopology" .Values.topology }}
{{- if ne (len .Values.ports) (values .Values.ports | toStrings | uniq | len) }}
{{- fail (printf "ports must all differ: %s" (toJson .Values.ports)) }}
{{- end }}
{{- if not .Values.existingScheduler.enabled }}
{{- include "allot.validateSchedulerConfig" . }}
{{- else if not (or .Values.nodeName .Values.schedulerName) }}
{{- fail "existingScheduler needs nodeName or schedulerName: the extended scheduler cannot place Allot while Allot is down" }}
{{- end }}
{{- end }}

{{/* Follows the parser of `allot serve --topology`. A test compares the two. */}}
{{- define "allot.validateTopology" -}}
{{- $reservedNames := list "node" "partition" "any" }}
{{- $names := list }}
{{- range $level := regexSplit "[,;\n]" . -1 }}
{{- if trim $level }}
{{- if not (regexMatch "^[^=]*[^=\\s][^=]*=[^=]*[^=\\s][^=]*$" $level) }}
{{- fail (printf "topology: expected LEVEL=NODE_LABEL, not %q" $level) }}
{{- end }}
{{- $name := splitList "=" $level | first | trim | lower }}
{{- if has $name (concat $reservedNames $names) }}
{{- fail (printf "topology: there already is a level %q" $name) }}
{{- end }}
{{- $names = append $names $name }}
{{- end }}
{{- end }}
{{- if gt (len $names) 8 }}
{{- fail "topology: more than 8 levels" }}
{{- end }}
{{- end }}

{{- define "allot.validateSchedulerConfig" -}}
{{- $config := include "allot.schedulerConfig" . | fromYaml }}
{{- $ownExtender := (include "allot.stockSchedulerConfig" . | fromYaml).extenders | first }}
{{- $hasProfile := false }}
{{- range $config.profiles }}
{{- $hasProfile = or $hasProfile (eq (.schedulerName | default "") "allot") }}
{{- end }}
{{- if not $hasProfile }}
{{- fail "scheduler.config.profiles replaces the chart's list, so it needs an entry with schedulerName: allot" }}
{{- end }}
{{- $hasExtender := false }}
{{- range $config.extenders }}
{{- $hasExtender = or $hasExtender (and (eq (.filterVerb | default "") "filter") (eq (.bindVerb | default "") "bind") (not .ignorable) (regexMatch (printf ":%v/?$" $.Values.ports.extender) .urlPrefix)) }}
{{- end }}
{{- if not $hasExtender }}
{{- fail (printf "scheduler.config.extenders replaces the chart's list, and no max holds without %s" (toJson $ownExtender)) }}
{{- end }}
{{- if gt (int $config.podInitialBackoffSeconds) (int $config.podMaxBackoffSeconds) }}
{{- fail (printf "scheduler.config.podInitialBackoffSeconds exceeds podMaxBackoffSeconds, which is %v" $config.podMaxBackoffSeconds) }}
{{- end }}
{{- /* dateModify is the one function that parses a duration. */}}
{{- $epoch := toDate "2006-01-02" "2000-01-01" }}
{{- $nanoseconds := dict }}
{{- range $key := list "leaseDuration" "renewDeadline" "retryPeriod" }}
{{- $_ := set $nanoseconds $key ((dateModify (get $config.leaderElection $key) $epoch).Sub $epoch).Nanoseconds }}
{{- end }}
{{- if not (and (gt $nanoseconds.leaseDuration $nanoseconds.renewDeadline) (gt (mul 5 $nanoseconds.renewDeadline) (mul 6 $nanoseconds.retryPeriod)) (gt $nanoseconds.retryPeriod 0)) }}
{{- fail (printf "scheduler.config.leaderElection needs leaseDuration > renewDeadline > 1.2 * retryPeriod > 0: %s" (toJson $config.leaderElection)) }}
{{- end }}
{{- end }}
