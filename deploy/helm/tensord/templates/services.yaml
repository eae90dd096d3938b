{{- $front := .Values.front -}}
apiVersion: v1
kind: Service
{{ include "tensord.metadata" (list . "" "server") }}
spec:
  # It gives callers their address and each pod its name, so it lists only the pods that serve.
  clusterIP: None
  selector:
    {{- include "tensord.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
    - {name: http, port: 7071, targetPort: http}
---
apiVersion: v1
kind: Service
{{ include "tensord.metadata" (list . "-front" "front") }}
  {{- with $front.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $front.service.type }}
  {{- with $front.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "tensord.selector" (list . "server") | nindent 4 }}
  ports:
    - name: grpc
      port: {{ $front.service.port }}
      targetPort: grpc
      {{- if $front.gateway.enabled }}
      appProtocol: {{ ternary "https" "kubernetes.io/h2c" .Values.tls.enabled }}
      {{- end }}
