{{- $name := include "tensord.name" . -}}
{{- $server := list . "server" -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "tensord.metadata" (list . "" "server") }}
  {{- with .Values.tls.extraHosts }}
  annotations:
    # Argo CD runs the Job that makes the certificate only if some other object changes.
    tensord.io/extra-hosts: {{ join "," . | quote }}
  {{- end }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}
  # No pod needs another in order to start. Updates still replace one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "tensord.selector" $server | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tensord.selector" $server | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ .Values.shutdown.gracePeriodSeconds }}
      {{- include "tensord.podBasics" . | nindent 6 }}
      {{- /* Zones are a preference, because the scheduler spreads nothing over nodes that lack any constraint's label. */}}
      {{- $selector := dict "matchLabels" (include "tensord.selector" $server | fromYaml) }}
      {{- $term := dict "topologyKey" "topology.kubernetes.io/zone" "labelSelector" $selector }}
      {{- $apart := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $term)) }}
      affinity:
        {{- mergeOverwrite (dict "podAntiAffinity" $apart) .Values.affinity | toYaml | nindent 8 }}
      topologySpreadConstraints:
        {{- range .Values.topologySpread.keys }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: {{ $.Values.topologySpread.whenUnsatisfiable }}
          labelSelector:
            {{- toYaml $selector | nindent 12 }}
        {{- end }}
      {{- with include "tensord.placement" . }}
      {{- nindent 6 . }}
      {{- end }}
      containers:
        - name: tensord
          image: {{ include "tensord.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [tensord]
          args:
            - --listen={{ .Values.listenHost }}:7070
            - --http_listen={{ .Values.listenHost }}:7071
            - --cluster={{ $name }}
            - --server_name=$(POD_NAME)
            - --advertise_address=$(POD_NAME).{{ $name }}.$(POD_NAMESPACE).svc.{{ .Values.clusterDomain }}:7070
            - --threads=$(POD_CPUS)
            {{- if .Values.memoryPercent }}
            - --memory_limit={{ include "tensord.memoryMiB" (list . .Values.memoryPercent) }}MiB
            {{- end }}
            {{- with .Values.sessionMemoryLimit }}
            - --session_memory_limit={{ . }}
            {{- end }}
            - --drain_timeout={{ include "tensord.drainSeconds" . }}s
            {{- if .Values.persistence.enabled }}
            - --data_dir=/var/lib/tensord
            {{- end }}
            {{- if include "tensord.makesTokens" . }}
            - --tokens_file=/etc/tensord/auth/tokens,/etc/tensord/auth/listed-tokens
            {{- else if .Values.auth.enabled }}
            - --tokens_file=/etc/tensord/auth/tokens
            {{- else if not .Values.tls.requireClientCertificate }}
            - --allow_unauthenticated
            {{- end }}
            {{- if .Values.tls.enabled }}
            - --tls_cert=/etc/tensord/tls/tls.crt
            - --tls_key=/etc/tensord/tls/tls.key
            - --tls_cluster_ca=/etc/tensord/tls/ca.crt
            {{- else if .Values.auth.enabled }}
            - --allow_plaintext_tokens
            {{- end }}
            {{- if .Values.tls.requireClientCertificate }}
            - --tls_client_ca=/etc/tensord/tls/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_CPUS
              valueFrom:
                resourceFieldRef:
                  resource: {{ if dig "limits" "cpu" "" .Values.resources }}limits{{ else }}requests{{ end }}.cpu
          ports:
            - name: grpc
              containerPort: 7070
            - name: http
              containerPort: 7071
          # Over HTTP, because the kubelet's gRPC probe cannot speak TLS. Patient, because a pod
          # that is not ready has no name, and no other can stand in for it.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 15
          # Patient, because a restart loses the sessions that are not durable. It passes while
          # the volume loads, so no startup probe has to guess how long that takes.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          {{- with .Values.shutdown.delaySeconds | int }}
          lifecycle:
            preStop:
              sleep:
                seconds: {{ . }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "tensord.containerSecurity" . | nindent 10 }}
          volumeMounts:
            {{- if .Values.persistence.enabled }}
            - name: data
              mountPath: /var/lib/tensord
            {{- end }}
            {{- if .Values.auth.enabled }}
            - name: auth
              mountPath: /etc/tensord/auth
              readOnly: true
            {{- end }}
            {{- if .Values.tls.enabled }}
            - name: tls
              mountPath: /etc/tensord/tls
              readOnly: true
            {{- end }}
      volumes:
        {{- if .Values.auth.enabled }}
        - name: auth
          # The server sees the hashes, and never a token.
          projected:
            sources:
              - secret:
                  name: {{ include "tensord.tokensSecret" . | quote }}
                  items:
                    - {key: {{ if .Values.auth.existingSecret }}tokens{{ else }}entries{{ end }}, path: tokens}
              {{- if include "tensord.makesTokens" . }}
              - secret:
                  name: {{ $name }}-listed-tokens
                  items:
                    - {key: entries, path: listed-tokens}
              {{- end }}
        {{- end }}
        {{- with include "tensord.tlsSecret" . }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
              - {key: ca.crt, path: ca.crt}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ toJson .Values.persistence.size }}
  {{- end }}
