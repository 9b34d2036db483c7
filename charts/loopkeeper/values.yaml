image:
  # Where `make images push REGISTRY=...` put the images. Required, unless both are named in full below.
  registry: ""
  # By default the chart's appVersion.
  tag: ""
  # Full references, which replace registry and tag for one image.
  control: ""
  sessionHost: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# loopkeeper's configuration, as in docs/reference/config.md. A change applies without a restart.
config: {}

checkConfig:
  # A short Job has the control image read the config, before an install or upgrade changes anything.
  enabled: true

# Names of existing Secrets. Each is read again when it changes, and may be created after the install.
secrets:
  # The operator's. Keys: `token`, or `appId` and `appKey`.
  github: loopkeeper-github
  # The operator's, for Gitea. Key: `token`.
  gitea: loopkeeper-gitea
  # The receiver's. Keys: `secret` for GitHub's webhook, `gitea` for Gitea's.
  webhook: loopkeeper-webhook
  # The harnesses'. One key for each environment variable, like ANTHROPIC_API_KEY and GH_TOKEN.
  harness: loopkeeper-harness

crds:
  # One release in a cluster owns the CRDs. Set this to false in the others.
  install: true

storage:
  # On each node, this release uses the subdirectory that is named for its namespace.
  # It must not be mounted noexec. On GKE's Container-Optimized OS, take /var/lib/toolbox/loopkeeper.
  hostPath: /var/lib/loopkeeper
  # A ReadWriteMany PersistentVolumeClaim for the session directories, so that they outlive a node.
  existingClaim: ""

# The nodes that run sessions. The node agent and the session host both go to each of them.
nodes:
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # Where SELinux is enforced, pods may use a hostPath only with {type: spc_t}. That is the default on OpenShift.
  seLinuxOptions: {}

logLevel: info

operator:
  # A second operator, which takes over when the first has not renewed its Lease for this long.
  standby: {enabled: false, leaseSeconds: 4}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  env: []
  extraVolumes: []
  extraVolumeMounts: []
  nodeSelector: {}
  # One operator works at a time, so it leaves a dead node sooner than the five minutes that pods get by default.
  tolerations:
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
  affinity: {}
  priorityClassName: ""

# Takes the forges' webhooks. Without it the operator still polls.
receiver:
  enabled: false
  replicas: 2
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  ingress:
    enabled: false
    host: ""
    className: ""
    # The name of a TLS Secret for the host.
    tlsSecret: ""
    annotations: {}
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

nodeAgent:
  maxUnavailable: 25%
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The container that people attach through.
  terminal:
    resources:
      requests: {cpu: 10m, memory: 48Mi}
      limits: {memory: 512Mi}

# Every harness of a node runs in this one pod. A change here applies to a node once you delete its pod.
sessionHost:
  # RollingUpdate replaces the pods at an upgrade, which restarts each harness that is not in a sandbox.
  updateStrategy: OnDelete
  # Read docs/operating.md before you set a memory limit.
  resources:
    requests: {cpu: 250m, memory: 1Gi}
  # Harnesses inherit these.
  env: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  # These two are for workload identity, by which a harness signs in to Bedrock, Vertex or Foundry.
  podLabels: {}
  serviceAccountAnnotations: {}
  # The runtime's default forbids user namespaces, which Codex's sandbox needs. See docs/security.md.
  seccompProfile: {type: RuntimeDefault}

admissionPolicy:
  # Confines each node agent to its own node, and the operator to sandbox pods and four annotations of a Node.
  enabled: true

# Keeps harnesses from private and link-local addresses. It needs a network plugin that enforces it.
networkPolicy:
  enabled: false
  # Add your pod, service and node ranges if they lie outside these.
  blockedRanges:
    - 10.0.0.0/8
    - 172.16.0.0/12
    - 192.168.0.0/16
    - 100.64.0.0/10
    - 169.254.0.0/16
    - fc00::/7
    - fe80::/10
  # NetworkPolicy egress rules for what harnesses need inside those ranges.
  extraEgress: []

# Both need the Prometheus Operator's CRDs.
monitoring:
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    labels: {}
