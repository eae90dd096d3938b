{{- define "tensord.monitoringLabels" -}}
{{- with .labels }}
    {{- toYaml . | nindent 4 }}
{{- end }}
{{- end -}}

{{- $monitoring := .Values.monitoring -}}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "tensord.metadata" (list . "" "monitoring") }}
{{- include "tensord.monitoringLabels" $monitoring.serviceMonitor }}
spec:
  selector:
    matchLabels:
      {{- include "tensord.selector" (list . "server") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitoring.serviceMonitor.interval }}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tensord.metadata" (list . "" "monitoring") }}
{{- include "tensord.monitoringLabels" $monitoring.alerts }}
spec:
  {{- /* The file is not a template, since Prometheus uses the same braces. */}}
  {{- $selector := printf "namespace=%q,job=%q" .Release.Namespace (include "tensord.name" .) }}
  {{- .Files.Get "files/alerts.yaml" | replace "SELECTOR" $selector | replace "REPLICAS" (toString .Values.replicas) | trim | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tensord.metadata" (list . "-dashboard" "monitoring") }}
{{- include "tensord.monitoringLabels" $monitoring.dashboard }}
data:
  tensord.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
