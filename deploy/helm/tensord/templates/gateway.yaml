{{- if .Values.front.gateway.enabled -}}
{{- $gateway := .Values.front.gateway -}}
{{- $service := print (include "tensord.name" .) "-front" -}}
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
{{ include "tensord.metadata" (list . "" "front") }}
spec:
  parentRefs: {{ toJson $gateway.parentRefs }}
  {{- with $gateway.hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - backendRefs:
        - {name: {{ $service }}, port: {{ .Values.front.service.port }}}
{{- if .Values.tls.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
{{ include "tensord.metadata" (list . "-front" "front") }}
spec:
  targetRefs:
    - {group: "", kind: Service, name: {{ $service }}}
  validation:
    hostname: {{ include "tensord.host" . }}
    caCertificateRefs:
      - {group: "", kind: ConfigMap, name: {{ $gateway.caConfigMap | default (include "tensord.tlsSecret" .) | quote }}}
{{- end }}
{{- end }}
