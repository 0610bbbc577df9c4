image:
  # No image is published: build deploy/Dockerfile, push it, and name it here.
  repository: sketchd
  tag: "" # By default, the chart's appVersion.
  digest: "" # Such as sha256:…, which then decides what is pulled.
  pullPolicy: IfNotPresent
  pullSecrets: [] # The names of image pull Secrets.

# sketchd's configuration (docs/reference/configuration.md), without `auth` and `tls`, which are set below.
# Under `kafka` and each of `peers`, certificates and passwords are references to Secrets:
#   ssl: { ca: { secret: kafka-ca, key: ca.crt } }
#   sasl: { mechanism: scram-sha-512, username: sketchd, password: { secret: kafka-user, key: password } }
# So is an OAuth clientSecret. A tokenFile is a reference too, or { audience: AUDIENCE } for a service account token.
config:
  kafka:
    brokers: ["kafka:9092"]
    # `standbys` is 1 by default if there are at least two mergers, and otherwise 0.
  sources: {} # Write a source that has no settings as NAME: {}.
  sketches: {}

# Text files to put beside the configuration, by name, such as a source's .proto.
files: {}
# Sets config.kafka.rack for each pod, so that a standby is in another rack than its owner. One of:
#   zone    the node's zone, which Kubernetes 1.35 and later copy to the pod
#   node    the node's name
#   metadata.labels['NAME'] or metadata.annotations['NAME'], of the pod
rackFrom: ""

# These five are in Kubernetes' form, and apply to every role. Each role can add to them under its own name.
env: [] # Such as one for each ${NAME} in `config`.
envFrom: []
extraVolumes: []
extraVolumeMounts: []
initContainers: [] # One without a securityContext gets that of sketchd's container.

auth:
  # A Secret with the keys readToken, writeToken and clusterToken, each with one token on a line.
  # Each role mounts only the keys that it needs, and follows changes without a restart.
  secret: sketchd-tokens

tls:
  # A Secret with tls.crt, tls.key and ca.crt turns on TLS for HTTP, Redis clients and the calls to mergers.
  # The certificate must name NAME-query.NAMESPACE.svc and *.NAME-merger.NAMESPACE.svc.
  secret: ""

# The roles' identity, for aws-iam or a service account token. By default, the namespace's default account.
serviceAccount:
  create: false
  name: "" # With `create`, by default the release's name.
  annotations: {} # Such as eks.amazonaws.com/role-arn.

host: 0.0.0.0 # "::" where pods have IPv6 addresses.
logLevel: info
commonLabels: {} # For every object and pod. Selectors never have them.
podAnnotations: {}
podLabels: {}
# Each role's pods are spread over these topology keys, as far as the nodes allow.
spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]
# Set these to null where the platform assigns ids.
podIds: { runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }

# Each role also takes:
#   env, envFrom, extraVolumes, extraVolumeMounts, initContainers, podAnnotations and podLabels, on top of those above
#   annotations, for its Deployment or StatefulSet
#   nodeSelector, tolerations, affinity, priorityClassName and terminationGracePeriodSeconds
#   topologySpreadConstraints, in place of spreadOver. One without a labelSelector selects the role's pods.
# A process takes four fifths of its memory limit as its budget, `--memory`.
worker:
  replicas: 2 # Not used with KEDA.
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 1Gi }

merger:
  replicas: 2
  # Lookups are fastest while the Bloom filters fit: see docs/guides/sizing.md.
  resources:
    requests: { cpu: 500m, memory: 2Gi }
    limits: { memory: 2Gi }
  # With one standby, the mergers together hold each shard twice.
  storage: { size: 10Gi, className: "" }
  # How long the cluster's DNS may cache an address. With several mergers, a new pod waits this long before it starts.
  dnsCacheSeconds: 30

query:
  replicas: 2 # Not used with autoscaling.
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 1536Mi }
  redis: false # Also serve Redis clients, on port 6379.
  service: { type: ClusterIP, annotations: {} }
  # How long a terminating pod goes on serving. It must cover the time that your load balancer takes to drop it.
  preStopSeconds: 10
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    targetCPUUtilizationPercentage: 80 # Of the request.
    behavior: {}

# Runs if `config` has peers.
replicator:
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }

# Runs if `config` has a dedupe stage.
dedupe:
  replicas: 2
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 2Gi }
  storage: { size: 10Gi, className: "" }

# Leads to the query Service. Add the controller's namespace to networkPolicy.clients.
ingress:
  enabled: false
  className: ""
  annotations: {}
  hosts: [] # Such as { host: sketchd.example }. Its `paths` are by default [{ path: /, pathType: Prefix }].
  tls: [] # Such as { secretName: sketchd-example, hosts: [sketchd.example] }.

# A CronJob that writes NAME-TIME.backup to a volume.
# It also takes env, podAnnotations, podLabels, nodeSelector, tolerations, affinity and priorityClassName.
backup:
  enabled: false
  existingClaim: "" # A PersistentVolumeClaim of yours, with room for one backup more than `keep`.
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  suspend: false
  keep: 7 # Older backups are deleted once a new one is whole.
  activeDeadlineSeconds: 21600 # A job that hangs would otherwise block all later ones.
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 512Mi }

# Each list is a NetworkPolicy's `from`, and an empty one admits nobody.
networkPolicy:
  enabled: true
  # Who may reach the query pods. By default, this namespace.
  clients:
    - podSelector: {}
  # Who may reach every role, for /metrics and /v1/metrics.
  monitoring:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }

# Scrapes every role, and the gauges of outputs that have `metrics`. Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {} # The labels by which your Prometheus selects ServiceMonitors.
  tokenKey: readToken # The key of auth.secret that Prometheus sends. It must hold just one read token.

# Scales the workers on their lag. Needs KEDA 2.15 or later.
keda:
  enabled: false
  minReplicas: 2
  maxReplicas: 12
  lagPerWorker: 500000 # In records.

# Adds the source and the sketch "helm-test", so that `helm test` writes into none of yours.
helmTest:
  enabled: true
