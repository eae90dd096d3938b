{{- if and .Values.auth.enabled (not .Values.auth.existingSecret) -}}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "tensord.tokensSecret" .) -}}
{{- $token := dig "data" "admin-token" "" $installed | b64dec | default (randAlphaNum 43) -}}
{{- $entries := prepend .Values.auth.tokens (printf "sha256:%s default admin" (sha256sum $token)) -}}
apiVersion: v1
kind: Secret
{{ include "tensord.metadata" (list . "-tokens" "server") }}
data:
  admin-token: {{ b64enc $token }}
  tokens: {{ print (join "\n" $entries) "\n" | b64enc }}
{{- end }}
