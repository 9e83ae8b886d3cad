apiVersion: v1
kind: Service
metadata:
  name: allot
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  selector: {{- include "allot.selector" . | nindent 4 }}
  {{- with .Values.existingScheduler.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  ports:
  - {name: metrics, port: {{ .Values.ports.metrics }}}
  - {name: webhook, port: {{ .Values.ports.webhook }}}
  {{- if .Values.existingScheduler.enabled }}
  - {name: extender, port: {{ .Values.ports.extender }}}
  {{- else }}
  - {name: scheduler, port: {{ .Values.ports.scheduler }}}
  {{- end }}
---
# Allot populates and renews it. The chart creates it so that Allot needs no permission to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: allot-webhook
  {{- include "allot.metadata" . | nindent 2 }}
