{{/* The StatefulSet and its headless Service. It is short enough for every suffix to fit. */}}
{{- define "tensord.name" -}}
{{- $fromRelease := ternary .Release.Name (print .Release.Name "-tensord") (contains "tensord" .Release.Name) -}}
{{- .Values.fullnameOverride | default $fromRelease | replace "." "-" | trunc 46 | trimSuffix "-" -}}
{{- end -}}

{{/* The headless Service's host. Each pod's is a subdomain of it, so clients trust it with their token. */}}
{{- define "tensord.host" -}}
{{ include "tensord.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "tensord.image" -}}
{{- $repository := required "set image.repository to where you pushed the image of deploy/Dockerfile" .Values.image.repository -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{- define "tensord.tokensSecret" -}}
{{ .Values.auth.existingSecret | default (print (include "tensord.name" .) "-tokens") }}
{{- end -}}

{{/* Empty without TLS. */}}
{{- define "tensord.tlsSecret" -}}
{{ if .Values.tls.enabled }}{{ .Values.tls.secretName | default (print (include "tensord.name" .) "-certificate") }}{{ end }}
{{- end -}}

{{/* These two are empty for false. */}}
{{- define "tensord.makesTokens" -}}
{{ if and .Values.auth.enabled (not .Values.auth.existingSecret) }}true{{ end }}
{{- end -}}

{{- define "tensord.makesCertificate" -}}
{{ if and .Values.tls.enabled (not .Values.tls.secretName) }}true{{ end }}
{{- end -}}

{{/* What the chart's certificate is for, as JSON. The Job fills in the namespace, which kustomize may change. */}}
{{- define "tensord.certificateHosts" -}}
{{- $name := include "tensord.name" . -}}
{{- $domain := print "$(POD_NAMESPACE).svc." .Values.clusterDomain -}}
{{- $hosts := list (printf "*.%s.%s" $name $domain) -}}
{{- range $service := list $name (print $name "-front") -}}
  {{- range list (print "." $domain) ".$(POD_NAMESPACE).svc" ".$(POD_NAMESPACE)" "" -}}
    {{- $hosts = append $hosts (print $service .) -}}
  {{- end -}}
{{- end -}}
{{- /* Loopback is for `kubectl port-forward`. */ -}}
{{ concat $hosts (list "localhost" "127.0.0.1" "::1") .Values.tls.extraHosts | toJson }}
{{- end -}}

{{/* Takes a list of the root context and a component. */}}
{{- define "tensord.selector" -}}
app.kubernetes.io/name: tensord
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* An object's metadata. Takes a list of the root context, the suffix of its name, and a component. */}}
{{- define "tensord.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "tensord.name" $root }}{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "tensord.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}
