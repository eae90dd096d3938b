# Generated from deploy/helm/tensord by `./dev generate`. Do not edit.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tensord
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tensord
      app.kubernetes.io/instance: "tensord"
      app.kubernetes.io/component: server
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7070}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: tensord
              app.kubernetes.io/instance: "tensord"
              app.kubernetes.io/component: server
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: tensord
              app.kubernetes.io/instance: "tensord"
              app.kubernetes.io/component: test
        - podSelector: {}
    - ports: [{port: 7071}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
  egress:
    # The API server, which no selector can name, and DNS.
    - ports:
        - {port: 443}
        - {port: 6443}
        - {port: 53}
        - {port: 53, protocol: UDP}
    # Servers forward calls to each other.
    - ports: [{port: 7070}]
      to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: tensord
              app.kubernetes.io/instance: "tensord"
              app.kubernetes.io/component: server
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tensord
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tensord
      app.kubernetes.io/instance: "tensord"
      app.kubernetes.io/component: server
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tensord
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tensord
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
rules:
  # A Lease records the owner of each named session. RBAC cannot narrow this by label or prefix.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  # A pod's names are released only if it neither exists nor is about to.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [apps]
    resources: [statefulsets]
    resourceNames: [tensord]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tensord
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tensord
subjects:
  - kind: ServiceAccount
    name: tensord
    namespace: "tensord"
---
apiVersion: v1
kind: Service
metadata:
  name: tensord
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
spec:
  # It gives callers their address and each pod its name, so it lists only the pods that serve.
  clusterIP: None
  selector:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
    - {name: http, port: 7071, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: tensord-front
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: front
    app.kubernetes.io/version: "0.1.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
  ports:
    - name: grpc
      port: 7070
      targetPort: grpc
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tensord
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: server
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 3
  serviceName: tensord
  # No pod needs another in order to start. Updates still replace one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: tensord
      app.kubernetes.io/instance: "tensord"
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/instance: tensord
        app.kubernetes.io/name: tensord
    spec:
      serviceAccountName: tensord
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: server
                  app.kubernetes.io/instance: tensord
                  app.kubernetes.io/name: tensord
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      topologySpreadConstraints:
        - topologyKey: "kubernetes.io/hostname"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: server
              app.kubernetes.io/instance: tensord
              app.kubernetes.io/name: tensord
      containers:
        - name: tensord
          image: "tensord:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [tensord]
          args:
            - --listen=0.0.0.0:7070
            - --http_listen=0.0.0.0:7071
            - --cluster=tensord
            - --server_name=$(POD_NAME)
            - --advertise_address=$(POD_NAME).tensord.$(POD_NAMESPACE).svc.cluster.local:7070
            - --threads=$(POD_CPUS)
            - --drain_timeout=25s
            - --data_dir=/var/lib/tensord
            - --tokens_file=/etc/tensord/auth/tokens
            - --tls_cert=/etc/tensord/tls/tls.crt
            - --tls_key=/etc/tensord/tls/tls.key
            - --tls_cluster_ca=/etc/tensord/tls/ca.crt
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
                  resource: requests.cpu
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
          lifecycle:
            preStop:
              sleep:
                seconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 4Gi
            requests:
              cpu: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/tensord
            - name: auth
              mountPath: /etc/tensord/auth
              readOnly: true
            - name: tls
              mountPath: /etc/tensord/tls
              readOnly: true
      volumes:
        - name: auth
          # The server sees the hashes, and never a token.
          projected:
            sources:
              - secret:
                  name: "tensord-tokens"
                  items:
                    - {key: tokens, path: tokens}
        - name: tls
          secret:
            secretName: "tensord-certificate"
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
              - {key: ca.crt, path: ca.crt}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: "10Gi"
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tensord-secrets
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: secrets
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tensord
      app.kubernetes.io/instance: "tensord"
      app.kubernetes.io/component: secrets
  policyTypes: [Ingress, Egress]
  egress:
    # The API server, which no selector can name, and DNS.
    - ports:
        - {port: 443}
        - {port: 6443}
        - {port: 53}
        - {port: 53, protocol: UDP}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tensord-secrets
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: secrets
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tensord-secrets
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: secrets
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["tensord-certificate"]
    verbs: [create, patch, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["tensord-certificate"]
    verbs: [create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tensord-secrets
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: secrets
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tensord-secrets
subjects:
  - kind: ServiceAccount
    name: tensord-secrets
    namespace: "tensord"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tensord-secrets-93277752
  namespace: "tensord"
  labels:
    app.kubernetes.io/name: tensord
    app.kubernetes.io/instance: "tensord"
    app.kubernetes.io/component: secrets
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tensord
        app.kubernetes.io/instance: "tensord"
        app.kubernetes.io/component: secrets
        # A mesh's sidecar would keep the Job from ending.
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      serviceAccountName: tensord-secrets
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: make-certificate
          image: "tensord:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [tensord]
          args:
            - make-certificate
            - tensord-certificate
            - '*.tensord.$(POD_NAMESPACE).svc.cluster.local'
            - tensord.$(POD_NAMESPACE).svc.cluster.local
            - tensord.$(POD_NAMESPACE).svc
            - tensord.$(POD_NAMESPACE)
            - tensord
            - tensord-front.$(POD_NAMESPACE).svc.cluster.local
            - tensord-front.$(POD_NAMESPACE).svc
            - tensord-front.$(POD_NAMESPACE)
            - tensord-front
            - localhost
            - 127.0.0.1
            - ::1
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 50m}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
