{{- if .Values.podDisruptionBudget.enabled -}}
{{- range $component, $suffix := dict "server" "" "front" "-front" }}
{{- if or (eq $component "server") $.Values.front.haproxy.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tensord.metadata" (list $ $suffix $component) }}
spec:
  maxUnavailable: {{ ternary $.Values.podDisruptionBudget.maxUnavailable 1 (eq $component "server") }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tensord.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
