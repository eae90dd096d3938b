{{- /* Refuses the combinations of values that the schema cannot. It renders nothing. */ -}}
{{- $front := .Values.front -}}
{{- if lt (include "tensord.drainSeconds" . | int) 1 -}}
  {{- fail "shutdown.gracePeriodSeconds must exceed shutdown.delaySeconds by more than 5, to leave time to drain" -}}
{{- end -}}
{{- if and .Values.memoryPercent (lt (include "tensord.memoryMiB" (list . .Values.memoryPercent) | int) 16) -}}
  {{- fail "memoryPercent of resources.limits.memory leaves under 16 MiB for tensors; is the limit's unit missing?" -}}
{{- end -}}
{{- if not (or (dig "limits" "cpu" "" .Values.resources) (dig "requests" "cpu" "" .Values.resources)) -}}
  {{- fail "set resources.requests.cpu or resources.limits.cpu, which give the number of threads" -}}
{{- end -}}
{{- if and .Values.auth.tokens (or .Values.auth.existingSecret (not .Values.auth.enabled)) -}}
  {{- fail "auth.tokens has no effect with auth.existingSecret or without auth.enabled" -}}
{{- end -}}
{{- if and .Values.tls.secretName (not .Values.tls.enabled) -}}
  {{- fail "tls.secretName has no effect without tls.enabled" -}}
{{- end -}}
{{- if and .Values.tls.extraHosts (not (include "tensord.makesCertificate" .)) -}}
  {{- fail "tls.extraHosts has no effect with tls.secretName or without tls.enabled" -}}
{{- end -}}
{{- if and .Values.tls.requireClientCertificate (not .Values.tls.secretName) -}}
  {{- fail "tls.requireClientCertificate needs tls.secretName" -}}
{{- end -}}
{{- if and .Values.tls.requireClientCertificate $front.gateway.enabled -}}
  {{- fail "tls.requireClientCertificate cannot go with a Gateway, which would hide callers' certificates: use tokens" -}}
{{- end -}}
{{- if or (dig "haproxy" "enabled" false $front) .Values.networkPolicy.frontCallers -}}
  {{- fail "any pod answers any call, so the chart has no HAProxy: set front.haproxy.enabled=false, and move networkPolicy.frontCallers to networkPolicy.callers. The Service of the front keeps its address, and shows the servers' certificate" -}}
{{- end -}}
{{- $shutsOut := and .Values.networkPolicy.enabled (ne $front.service.type "ClusterIP") -}}
{{- range .Values.networkPolicy.callers }}{{ if .ipBlock }}{{ $shutsOut = false }}{{ end }}{{ end -}}
{{- if $shutsOut -}}
  {{- fail "the NetworkPolicy would shut out the callers of front.service: add their addresses to networkPolicy.callers, or {ipBlock: {cidr: 0.0.0.0/0}} for anyone" -}}
{{- end -}}
{{- if and $front.gateway.enabled (not $front.gateway.parentRefs) -}}
  {{- fail "front.gateway.parentRefs must name a Gateway" -}}
{{- end -}}
{{- if and $front.gateway.enabled .Values.tls.secretName (not $front.gateway.caConfigMap) -}}
  {{- fail "with tls.secretName, the Gateway needs front.gateway.caConfigMap to verify the pods" -}}
{{- end -}}
