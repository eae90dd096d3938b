{{- /* A container that runs tensorctl. Takes a list of the root context, a name and the arguments. */ -}}
{{- define "tensord.testStep" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
- name: {{ index . 1 }}
  image: {{ include "tensord.image" $root | quote }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  command: [tensorctl]
  args: {{ slice . 2 | toJson }}
  env:
    - {name: TENSORD_ADDRESS, value: {{ print (include "tensord.host" $root) ":7070" | quote }}}
    - {name: TENSORD_SESSION, value: helm-test}
    {{- if $values.auth.enabled }}
    - name: TENSORD_TOKEN
      valueFrom:
        secretKeyRef: {name: {{ include "tensord.tokensSecret" $root | quote }}, key: {{ if $values.auth.existingSecret }}admin{{ else }}write{{ end }}-token}
    {{- end }}
    {{- if $values.tls.enabled }}
    - {name: TENSORD_TLS_CA, value: /etc/tensord/tls/ca.crt}
    {{- else }}
    - {name: TENSORD_ALLOW_PLAINTEXT_TOKENS, value: "1"}
    {{- end }}
    {{- if $values.tls.requireClientCertificate }}
    - {name: TENSORD_TLS_CERT, value: /etc/tensord/tls/tls.crt}
    - {name: TENSORD_TLS_KEY, value: /etc/tensord/tls/tls.key}
    {{- end }}
  resources:
    requests: {cpu: 50m}
    limits: {memory: 128Mi}
  {{- include "tensord.containerSecurity" $root | nindent 2 }}
  {{- if $values.tls.enabled }}
  volumeMounts:
    - {name: tls, mountPath: /etc/tensord/tls, readOnly: true}
  {{- end }}
{{- end -}}

apiVersion: v1
kind: Pod
{{ include "tensord.metadata" (list . "-test" "test") }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "tensord.podBasics" . | nindent 2 }}
  # One caller multiplies, and another checks. The image has no shell, so a wrong product fails the
  # check by making its index out of range.
  initContainers:
    {{- include "tensord.testStep" (list . "multiply" "eval" "_m = [[1.0, 2.0], [3.0, 4.0]]" "square = _m @ _m") | nindent 4 }}
    {{- include "tensord.testStep" (list . "check" "eval" "_wrong = count_nonzero(square != [[7, 10], [15, 22]])" "square[None][_wrong]") | nindent 4 }}
  containers:
    {{- include "tensord.testStep" (list . "clean-up" "sessions" "--delete=helm-test") | nindent 4 }}
  {{- with include "tensord.tlsSecret" . }}
  volumes:
    - name: tls
      secret:
        secretName: {{ quote . }}
        {{- if not $.Values.tls.requireClientCertificate }}
        items:
          - {key: ca.crt, path: ca.crt}
        {{- end }}
  {{- end }}
