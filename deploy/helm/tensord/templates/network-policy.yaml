{{- define "tensord.peer" -}}
- podSelector:
    matchLabels:
      {{- include "tensord.selector" . | nindent 6 }}
{{- end -}}

{{- define "tensord.apiServerEgress" -}}
egress:
  # The API server, which no selector can name, and DNS.
  - ports:
      {{- range .Values.networkPolicy.apiServerPorts }}
      - {port: {{ . }}}
      {{- end }}
      - {port: 53}
      - {port: 53, protocol: UDP}
{{- end -}}

{{- if .Values.networkPolicy.enabled -}}
{{- $policy := .Values.networkPolicy -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tensord.metadata" (list . "" "server") }}
spec:
  podSelector:
    matchLabels:
      {{- include "tensord.selector" (list . "server") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7070}]
      from:
        {{- include "tensord.peer" (list . "server") | nindent 8 }}
        {{- include "tensord.peer" (list . "test") | nindent 8 }}
        {{- with $policy.callers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with $policy.scrapers }}
    - ports: [{port: 7071}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- include "tensord.apiServerEgress" . | nindent 2 }}
    # Servers forward calls to each other.
    - ports: [{port: 7070}]
      to:
        {{- include "tensord.peer" (list . "server") | nindent 8 }}
{{- end }}
