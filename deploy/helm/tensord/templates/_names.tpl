{{/* The StatefulSet and its headless Service. It is short enough for every suffix to fit. */}}
{{- define "tensord.name" -}}
{{- $fromRelease := ternary .Release.Name (print .Release.Name "-tensord") (contains "tensord" .Release.Name) -}}
{{- .Values.fullnameOverride | default $fromRelease | replace "." "-" | trunc 46 | trimSuffix "-" -}}
{{- end -}}

{{/* The headless Service's host. Each pod's is a subdomain of it, so clients trust it with their token. */}}
{{- define "tensord.host" -}}
{{ include "tensord.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "tensord.frontHost" -}}
{{ include "tensord.name" . }}-front.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "tensord.image" -}}
{{- $repository := required "set image.repository to where you pushed the image of deploy/Dockerfile" .Values.image.repository -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{- define "tensord.tokensSecret" -}}
{{ .Values.auth.existingSecret | default (print (include "tensord.name" .) "-tokens") }}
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
