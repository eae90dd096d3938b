{{/* What every pod's spec has. With tensord.containerSecurity, it meets the restricted profile. */}}
{{- define "tensord.podBasics" -}}
{{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") "fsGroupChangePolicy" "OnRootMismatch" -}}
enableServiceLinks: false
securityContext:
  {{- mergeOverwrite $security .Values.podSecurityContext | toYaml | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "tensord.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* The nodes that can run the image. */}}
{{- define "tensord.placement" -}}
{{- $given := dict -}}
{{- range $key := list "priorityClassName" "nodeSelector" "tolerations" -}}
  {{- with get $.Values $key }}{{ $_ := set $given $key . }}{{ end -}}
{{- end -}}
{{- with $given }}{{ toYaml . }}{{ end -}}
{{- end -}}

{{/* What is left of the grace period after the delay and the exit. */}}
{{- define "tensord.drainSeconds" -}}
{{ sub .Values.shutdown.gracePeriodSeconds (add .Values.shutdown.delaySeconds 5) }}
{{- end -}}

{{/* A share of the container's memory limit, in MiB. Takes a list of the root context and a percentage. */}}
{{- define "tensord.memoryMiB" -}}
{{- $limit := (first .).Values.resources.limits.memory -}}
{{- $unit := regexFind "[kKMGT]i?$" (toString $limit) -}}
{{- $sizes := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $bytes := mulf (trimSuffix $unit (toString $limit)) (get $sizes $unit) -}}
{{ divf (mulf $bytes (last .)) 100 1048576 | int64 }}
{{- end -}}
