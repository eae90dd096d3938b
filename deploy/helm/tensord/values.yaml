# docs/kubernetes.md is the guide to these values.

image:
  # Required. Build deploy/Dockerfile, and push it where your nodes can pull it.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The name of the StatefulSet and the prefix of all else. By default it comes from the release.
fullnameOverride: ""
clusterDomain: cluster.local
# "[::]" where pods have IPv6 addresses only.
listenHost: 0.0.0.0

# Each session lives on one pod. Move a pod's sessions away before you lower this.
replicas: 3

# A pod computes on as many threads as its CPU limit, or without one its CPU request, rounded up.
resources:
  requests:
    cpu: 2
  limits:
    memory: 4Gi
# The share of the memory limit that tensors and work may take. The process needs up to a third more,
# so 75 is the most that always fits. With 0 the server reads the limit from its cgroup and takes 75%,
# which suits tools that change a pod's resources after Helm.
memoryPercent: 75
# The most that one session may take, such as 1GiB. By default, all of that share.
sessionMemoryLimit: ""
# Further flags for tensord, such as --handle_ttl=1m.
extraArgs: []

# A volume for each pod, on which named sessions outlive it.
persistence:
  enabled: true
  size: 10Gi
  # By default, the cluster's default class.
  storageClass: ""

auth:
  enabled: true
  # A Secret with the tokens file under the key `tokens`, and for `helm test` a token under
  # `admin-token`. By default the chart makes one, with an admin token and a write token.
  existingSecret: ""
  # Further lines for the chart's own tokens file, from `tensorctl token`. They hold only hashes.
  tokens: []

tls:
  # Turn it off only where a service mesh encrypts the traffic.
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt. By default the chart makes one.
  secretName: ""
  # Further DNS names and IP addresses for the chart's own certificate, such as the front's public name.
  extraHosts: []
  # Admit only callers with a certificate from the ca.crt of secretName.
  requireClientCertificate: false

shutdown:
  gracePeriodSeconds: 35
  # How long a pod goes on serving while Services drop it. Requests under way then get the rest of
  # the grace period, less 5 seconds for the exit.
  delaySeconds: 5

# The way in for callers outside the cluster: a plain Service, and a Gateway's route to it.
front:
  service:
    type: ClusterIP
    port: 7070
    annotations: {}
    loadBalancerSourceRanges: []
  gateway:
    enabled: false
    # As in a GRPCRoute.
    parentRefs: []
    hostnames: []
    # With tls.secretName: a ConfigMap with the ca.crt by which the Gateway verifies the pods.
    caConfigMap: ""

networkPolicy:
  enabled: true
  # Who may call the servers: by default, the pods of this namespace. Add a Gateway's pods, or
  # an ipBlock for the callers of a NodePort or a LoadBalancer.
  callers:
    - podSelector: {}
  # Who may read the metrics.
  scrapers:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # The ports of the API server itself and of its Service.
  apiServerPorts: [443, 6443]

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Pods spread evenly over the values of these labels, all of which every node must have. Where nodes
# have zones, pods also prefer different ones.
topologySpread:
  keys: [kubernetes.io/hostname]
  whenUnsatisfiable: ScheduleAnyway

# On OpenShift, set each to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

# For the server pods.
podAnnotations: {}
podLabels: {}
affinity: {}
# For those, and for the Job that makes the tokens and the certificate.
priorityClassName: ""
nodeSelector: {}
tolerations: []
