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
              app.kubernetes.io/component: test
        - podSelector: {}
    - ports: [{port: 7071}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
  egress:
    # The API server, which no selector can name, and DNS for clusters that give it a host name.
    - ports:
        - {port: 443}
        - {port: 6443}
        - {port: 53}
        - {port: 53, protocol: UDP}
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
  clusterIP: None
  # No other pod can stand in for a session's owner, so its name must resolve whenever it has an address.
  publishNotReadyAddresses: true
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
      topologySpreadConstraints:
        - topologyKey: "topology.kubernetes.io/zone"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tensord
              app.kubernetes.io/instance: "tensord"
              app.kubernetes.io/component: server
        - topologyKey: "kubernetes.io/hostname"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tensord
              app.kubernetes.io/instance: "tensord"
              app.kubernetes.io/component: server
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
            - --message_memory_limit=256MiB
            - --drain_timeout=25s
            - --data_dir=/var/lib/tensord
            - --tokens_file=/etc/tensord/auth/tokens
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
          # Over HTTP, because the kubelet's gRPC probe cannot speak TLS.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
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
      volumes:
        - name: auth
          secret:
            secretName: "tensord-tokens"
            # The server sees the hashes, and never a token.
            items:
              - {key: tokens, path: tokens}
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
